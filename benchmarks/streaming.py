"""Time and peak memory of `svmith predict` and `svmith evaluate` as the file grows.

The CSV file has 12 numeric columns, and the model is fitted on 2,000 rows. Each figure is one run
of the whole command, imports included.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.tables import figure, table
from benchmarks.timing import isolated, peak_megabytes

BLOCK = 100_000


def write_rows(path: Path, n_rows: int) -> None:
    """Twelve numbers and a class. The same block of rows repeats."""
    X = np.random.default_rng(0).normal(size=(min(n_rows, BLOCK), 12))
    text = io.StringIO()
    np.savetxt(text, np.c_[X, X[:, 0] * X[:, 1] > X[:, 2]], ["%.3f"] * 12 + ["%d"], ",")
    with path.open("w") as stream:
        stream.write(",".join([*(f"x{j}" for j in range(12)), "class\n"]))
        stream.writelines([text.getvalue()] * (n_rows // len(X)))


def measure(*arguments: object) -> tuple[float, float]:
    """The seconds and megabytes of one command, imports included."""
    start = time.perf_counter()
    from svmith.cli.app import main

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        if status := main(list(map(str, arguments))):
            raise RuntimeError(f"svmith {arguments[0]} ended with status {status}.")
    return time.perf_counter() - start, peak_megabytes()


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7])
    results = []
    with tempfile.TemporaryDirectory() as folder:
        data, model, out = (Path(folder, name) for name in ("rows.csv", "model", "out.csv"))
        write_rows(data, 2000)
        isolated(measure, "fit", data, "-o", model, "--C", 4, "--gamma", 0.05)
        for n_rows in parser.parse_args().rows:
            write_rows(data, n_rows)
            for name, *flags in (["predict", "-o", out], ["evaluate"]):
                seconds, megabytes = isolated(measure, name, model, data, *flags)
                results.append([f"`{name}`", f"{n_rows:,}", figure(seconds), f"{megabytes:.0f}"])
    print(table(["Command", "Rows", "Seconds", "Peak MiB"], results))


if __name__ == "__main__":
    main()
