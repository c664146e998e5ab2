"""Time `svmith libsvm` against LIBSVM's own programs, as whole commands on the same files.

Needs svm-train, svm-predict, svm-scale and svm-grid on PATH (Debian: libsvm-tools).

The flags are the defaults, the columns lie in [-1, 1], and the solver is already compiled. Each
time is the best of two runs, or one run where that takes over 3 s.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sklearn.datasets import dump_svmlight_file
from sklearn.preprocessing import minmax_scale

from benchmarks.datasets import SYNTHETIC, add_data_option, read
from benchmarks.tables import figure, ratio, row, table
from benchmarks.timing import best_time

PROGRAMS = ("train", "predict", "scale", "grid")
TEST_ROWS, GRID_ROWS = 10_000, 1_000
_RESULTS = {
    "train": lambda out: "objective " + re.findall(r"obj = (\S+),", out)[-1],
    "predict": lambda out: re.findall(r"= (\S+)", out)[0],
    "scale": lambda out: f"{len(out):,} bytes",
    "grid": lambda out: f"best {out.split()[-1]}%",
}


def write_files(data: Path | None, name: str, folder: Path) -> None:
    """Columns scaled to [-1, 1] unless they already lie there, as LIBSVM's guide advises."""
    X, y = read(data, name)
    X = X if abs(X).max() <= 1 else minmax_scale(X, (-1, 1)).round(6)
    for file, count in (("train", len(y)), ("test", TEST_ROWS), ("sample", GRID_ROWS)):
        rows = slice(0, None, max(1, len(y) // count))
        dump_svmlight_file(X[rows][:count], y[rows][:count], str(folder / file), zero_based=False)


def run(command: list[str], folder: Path, timeout: float, repeats: int) -> tuple[float, str | None]:
    """The best wall time and the output, which is None if the time ran out."""
    options = {"cwd": folder, "capture_output": True, "text": True, "check": True}
    try:
        seconds, done = best_time(
            lambda: subprocess.run(command, timeout=timeout, **options), repeats, budget=3.0
        )
    except subprocess.TimeoutExpired:
        return timeout, None
    return seconds, done.stdout


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--sets", nargs="+", help="default: ijcnn1-train and cod-rna-train")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one peer run")
    options = parser.parse_args()
    if not (trainer := shutil.which("svm-train")):
        sys.exit("svm-train is not on PATH. Install LIBSVM's programs.")
    arguments = {
        "train": ["train", "model"],
        "predict": ["test", "ours", "predictions"],
        "scale": ["train"],
        "grid": ["-svmtrain", trainer, "-gnuplot", "null", "-out", "null", "sample"],
    }
    default = ["ijcnn1-train", "cod-rna-train"] if options.data else [next(iter(SYNTHETIC))]
    svmith = [sys.executable, "-m", "svmith", "libsvm"]
    print(table(["Set", "Program", "svmith (s)", "LIBSVM (s)", "Ratio", "svmith", "LIBSVM"]))
    for name in options.sets or default:
        with tempfile.TemporaryDirectory() as scratch:
            write_files(options.data, name, folder := Path(scratch))
            run([*svmith, "train", "train", "ours"], folder, 600, 1)  # also compiles
            for program in options.programs:
                ours, out = run([*svmith, program, *arguments[program]], folder, 600, 2)
                peer = [f"svm-{program}", *arguments[program]]
                theirs, peer_out = run(peer, folder, options.timeout, 2)
                results = [_RESULTS[program](x) if x else "stopped" for x in (out, peer_out)]
                times = figure(ours, 2), figure(theirs, 2), ratio(theirs / ours, not peer_out)
                print(row([name.removesuffix("-train"), program, *times, *results]), flush=True)


if __name__ == "__main__":
    main()
