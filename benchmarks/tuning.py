"""Time SVCCV and SVRCV beside GridSearchCV, on a 9 x 7 grid with 5 folds.

C runs from 2^-3 to 2^13 and gamma from 2^-8 to 2^4 over the number of columns, in steps of 4x.
GridSearchCV gets all cores: as processes over scikit-learn, and as scikit-learn-intelex's own
threads. Nobody refits. A peer that is stopped at the timeout makes the ratio a lower bound.

A peer is also stopped once it has lost to the other. The gap is the largest difference in any
setting's mean score.
"""

import argparse
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import svmith
from benchmarks import datasets
from benchmarks.tables import figure, ratio, row, table
from benchmarks.timing import best_time, isolated, peak_megabytes, time_limit

CASES = [
    f"{name}:{rows}"
    for rows, names in {
        300: ("magic", "pendigits", "kin8nm"),
        1000: ("magic", "pendigits", "letter", "kin8nm"),
        3000: ("magic", "pendigits"),
        10_000: ("cod-rna-train", "pendigits"),
    }.items()
    for name in names
]
CS, FOLDS = 2.0 ** np.arange(-3, 14, 2), 5


def _search(module, X, y, Cs, gammas, splits):
    kind = "SVR" if y.dtype.kind == "f" else "SVC"
    if module == "svmith":
        search = getattr(svmith, f"{kind}CV")(Cs, gammas, cv=splits, refit=False)
    else:
        model, grid = getattr(import_module(module), kind)(), {"C": Cs, "gamma": gammas}
        n_jobs = -1 if module == "sklearn.svm" else None
        search = GridSearchCV(model, grid, cv=splits, refit=False, n_jobs=n_jobs)
    return search.fit(X, y).cv_results_["mean_test_score"]


def measure(module, X, y, limit):
    """Seconds, mean scores and peak megabytes. For `timing.isolated`."""
    gammas = 2.0 ** np.arange(-8, 5, 2) / X.shape[1]
    splits = list((KFold if y.dtype.kind == "f" else StratifiedKFold)(FOLDS).split(X, y))
    few = [(train[:1000], test[:100]) for train, test in splits[:2]]
    _search(module, X, y, CS[[0, 1, 8]] if module == "svmith" else CS[:2], gammas[:2], few)
    with time_limit(limit):
        seconds, scores = best_time(lambda: _search(module, X, y, CS, gammas, splits))
    return seconds, scores, peak_megabytes()


def race(case, data, timeout):
    """One line of the table."""
    name, rows = case.split(":")
    split = datasets.load(data, name, int(rows))
    X, y = np.r_[split.X, split.X_test], np.r_[split.y, split.y_test]
    ours, scores, megabytes = isolated(measure, "svmith", X, y, 600)
    cells, fastest, finished, gap = [], timeout, False, "-"
    for module in ("sklearn.svm", "sklearnex.svm"):
        try:
            if not find_spec(module.partition(".")[0]):
                cells.append("-")
                continue
            seconds, theirs, _ = isolated(measure, module, X, y, fastest + 1)
        except TimeoutError:
            cells.append(f"> {figure(fastest)}")
            continue
        except RuntimeError:
            cells.append("failed")
            continue
        if not finished:
            gap = figure(np.abs(scores - theirs).max(), 1)
        cells.append(figure(seconds))
        fastest, finished = min(fastest, seconds), True
    kind = "regression" if y.dtype.kind == "f" else f"{len(set(y))} classes"
    speedup = ratio(fastest / ours, not finished)
    return [name, f"{len(y):,}", kind, figure(ours), *cells, speedup, gap, f"{megabytes:.0f}"]


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("cases", nargs="*", metavar="SET:ROWS", help=f"default: {' '.join(CASES)}")
    parser.add_argument("--timeout", type=float, default=600.0, help="seconds for a peer's search")
    args = parser.parse_args()
    header = ["Set", "Rows", "Target", "svmith (s)", "scikit-learn (s)", "intelex (s)", "Ratio"]
    print(table([*header, "Largest score gap", "Peak MB"]))
    for case in args.cases or (CASES if args.data else ["synthetic-narrow:1000"]):
        print(row(race(case, args.data, args.timeout)), flush=True)


if __name__ == "__main__":
    main()
