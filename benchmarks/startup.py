"""Time what a new user waits for: the first run with its compilation, and later starts.

A first run has an empty NUMBA_CACHE_DIR, and is timed once. wine.csv has 178 rows and needs only
float64; digits.csv has 1,797 and needs both precisions.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from sklearn.datasets import load_digits

from benchmarks.tables import figure, table
from benchmarks.timing import best_time

WINE = Path(__file__).parents[1] / "examples" / "wine.csv"
COMMAND = [sys.executable, "-m", "svmith"]
FIRST_SVC = (
    "import svmith, sklearn.datasets as d; X, y = d.load_digits(return_X_y=True);"
    "svmith.SVC().fit(X, y).predict(X)"
)


def seconds(command: list, cache: Path, repeats: int = 5) -> float:
    """The best wall time of a command whose compiled code is kept in `cache`."""
    options = {"env": {**os.environ, "NUMBA_CACHE_DIR": str(cache)}, "capture_output": True}

    def run() -> None:
        done = subprocess.run(command, timeout=300, text=True, **options)
        if done.returncode:
            sys.exit(done.stderr)

    return best_time(run, repeats, budget=4.0)[0]


def main() -> None:
    """Print one table."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cache, model = Path(folder, "cache"), Path(folder, "wine.svmith")
        fit, svc = [*COMMAND, "fit", WINE, "-o", model], [sys.executable, "-c", FIRST_SVC]
        digits = Path(folder, "digits.csv")
        load_digits(as_frame=True).frame.to_csv(digits, index=False)
        larger = [*COMMAND, "fit", digits, "-o", Path(folder, "digits.svmith")]
        predict = [*COMMAND, "predict", model, WINE]
        imports = [sys.executable, "-c", "import sklearn.svm, numba"]
        times = {
            "`import sklearn.svm, numba`": seconds(imports, cache),
            "`svmith --help`": seconds([*COMMAND, "--help"], cache),
            "`svmith fit wine.csv`, first run": seconds(fit, cache, repeats=1),
            "`svmith fit wine.csv`, later": seconds(fit, cache),
            "`svmith predict`, first run after that": seconds(predict, cache, repeats=1),
            "`svmith predict`, later": seconds(predict, cache),
            "`svmith fit digits.csv`, first run": seconds(larger, Path(folder, "new"), repeats=1),
            "`svmith fit digits.csv`, later": seconds(larger, Path(folder, "new")),
            "`SVC` on the digits, first run": seconds(svc, Path(folder, "other"), repeats=1),
            "`SVC` on the digits, later": seconds(svc, Path(folder, "other")),
        }
    base = next(iter(times.values()))
    rows = [[name, figure(time), figure(time / base, 2)] for name, time in times.items()]
    print(table(["Command", "Seconds", "Relative to the import"], rows))


if __name__ == "__main__":
    main()
