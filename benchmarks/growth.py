"""Time and memory of each estimator and command at 10 times the rows, columns and classes.

Each figure is from one run in a process of its own, after a warm-up on the smallest table.
Memory is the rise in the process's peak over that warm-up.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import svmith
from benchmarks.tables import figure, row, table
from benchmarks.timing import isolated, peak_megabytes, preload, time_limit

SHAPES = {
    "2,000 x 10, 2 classes": (2000, 10, 2),
    "10x rows": (20_000, 10, 2),
    "10x columns": (2000, 100, 2),
    "10x classes": (2000, 10, 20),
}
GRID = {"Cs": [0.5, 2, 8], "gammas": [0.003, 0.01], "cv": 3}
ESTIMATORS = {
    **{name: {} for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")},
    **{name: {} for name in ("PrunedSVC", "PNNClassifier", "AutoSVC", "AutoSVR")},
    "SVCCV": GRID,
    "SVRCV": GRID,
    "SparseSVC": {"max_centers": 50},
    "SparseSVR": {"max_centers": 50},
}
COMMANDS = ["fit", "predict", "evaluate", "check", "compare", "export"]


def _table(rows, columns, classes):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, columns))
    X[:, :10] += rng.normal(scale=0.7, size=(classes, 10))[y]
    return X, y


def _job(name, shape, folder):
    """A function that does the work once."""
    X, y = _table(*shape)
    if name in ESTIMATORS:
        target = np.sin(X[:, 0]) + 0.3 * X[:, 1] if "SVR" in name else y
        return lambda: getattr(svmith, name)(**ESTIMATORS[name]).fit(X, target).predict(X)
    from svmith.cli.app import main

    data, model, out = (str(Path(folder, part)) for part in ("rows.csv", "model.svmith", "out"))
    pd.DataFrame(X).add_prefix("x").assign(label=[f"c{code}" for code in y]).to_csv(
        data, index=False
    )
    arguments = {
        "fit": [data, "-o", model],
        "predict": [model, data, "-o", out],
        "evaluate": [model, data],
        "export": [model, "--format", "onnx", "-o", out],
    }.get(name, [data])
    if name in ("predict", "evaluate", "export"):
        main(["fit", data, "-o", model, "--C", "1", "--gamma", "0.01", "--scale", "standard"])

    def command():
        if main([name, *arguments]):
            raise RuntimeError(f"svmith {name} failed.")

    return command


def measure(name, shape, limit):
    """Seconds and added megabytes. For `timing.isolated`."""
    warnings.simplefilter("ignore")
    quiet = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(quiet),
        contextlib.redirect_stderr(quiet),
    ):
        _job(name, (330, 10, 3), folder)()
        job = _job(name, shape, folder)
        before, start = peak_megabytes(), time.perf_counter()
        with time_limit(limit):
            job()
        return time.perf_counter() - start, peak_megabytes() - before


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="estimators or commands")
    parser.add_argument("--timeout", type=float, default=120.0, help="seconds for one run")
    args = parser.parse_args()
    preload("svmith.tuning.cv", "svmith.tuning.auto", "pandas")
    print(table(["Seconds (added MB)", *SHAPES]))
    for name in args.names or [*ESTIMATORS, *COMMANDS]:
        cells = []
        for shape in SHAPES.values():
            if shape[2] > 2 and ("SVR" in name or name == "OneClassSVM"):
                cells.append("-")
                continue
            try:
                seconds, megabytes = isolated(measure, name, shape, args.timeout)
                cells.append(f"{figure(seconds, 2)} ({megabytes:.0f})")
            except TimeoutError:
                cells.append(f"> {figure(args.timeout)}")
        print(row([f"`{name}`" if name in ESTIMATORS else f"`svmith {name}`", *cells]), flush=True)


if __name__ == "__main__":
    main()
