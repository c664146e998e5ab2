"""Time and memory of each estimator and command at 10 times the rows, columns and classes.

Each job runs twice in a process of its own. The first run loads the compiled code that a table of
its size needs, and the second is timed. Memory is the rise in the process's peak during the first
run, over a run on a tiny table, so it includes that code.

An exact fit's work is rows times support vectors, so 10 times the rows can cost 100 times as much.
`svmith compare` samples its tables down to 2,500 rows.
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
from sklearn.datasets import dump_svmlight_file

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
    "SparseSVCCV": {"gammas": GRID["gammas"], "cv": 3, "max_centers": 50},
    "ColumnScaler": {},
    "MeanAbsScaler": {},
}
FUNCTIONS = ("null_solution", "repair_null_solution", "prune", "confusion_degree")
# The words in capitals are files in the run's folder.
COMMANDS = {
    "fit": "fit CSV -o OUT",
    "predict": "predict MODEL CSV -o OUT",
    "evaluate": "evaluate MODEL CSV",
    "check": "check CSV",
    "compare": "compare CSV",
    "export --format onnx": "export MODEL --format onnx -o OUT",
    "export --format libsvm": "export MODEL --format libsvm -o OUT",
    "libsvm train": "libsvm train SVM OUT",
    "libsvm predict": "libsvm predict SVM SVM_MODEL OUT",
    "libsvm scale": "libsvm scale SVM",
    "libsvm grid": "libsvm grid -log2c -1,3,2 -log2g -8,-6,2 -v 3 -out null SVM",
}
MODELS = {
    "MODEL": "fit CSV -o MODEL --C 1 --gamma 0.01 --scale standard",
    "SVM_MODEL": "libsvm train SVM SVM_MODEL",
}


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
        model = getattr(svmith, name)(**ESTIMATORS[name])
        method = "transform" if "Scaler" in name else "predict"
        return lambda: getattr(model.fit(X, target), method)(X)
    if name in FUNCTIONS:
        return lambda: getattr(svmith, name)(X, y)
    table = pd.DataFrame(X).add_prefix("x").assign(label=[f"c{code}" for code in y])
    table.to_csv(Path(folder, "CSV"), index=False)
    dump_svmlight_file(X.round(5), y, str(Path(folder, "SVM")), zero_based=False)
    for word in MODELS.keys() & COMMANDS[name].split():
        _run(MODELS[word], folder)
    return lambda: _run(COMMANDS[name], folder)


def _run(command, folder):
    from svmith.cli.app import main

    files = ("CSV", "SVM", "OUT", *MODELS)
    if main([str(Path(folder, word)) if word in files else word for word in command.split()]):
        raise RuntimeError(f"svmith {command} failed.")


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
        before = peak_megabytes()
        with time_limit(limit):
            job()
        megabytes = peak_megabytes() - before
        with time_limit(limit):
            start = time.perf_counter()
            job()
            return time.perf_counter() - start, megabytes


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="estimators, functions or commands"
    )
    parser.add_argument("--timeout", type=float, default=120.0, help="seconds for one run")
    args = parser.parse_args()
    preload("svmith.tuning.cv", "svmith.tuning.auto.estimators", "pandas")
    print(table(["Seconds (added MB)", *SHAPES]))
    for name in args.names or [*ESTIMATORS, *FUNCTIONS, *COMMANDS]:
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
        print(row([f"`svmith {name}`" if name in COMMANDS else f"`{name}`", *cells]), flush=True)


if __name__ == "__main__":
    main()
