"""AutoSVC against the LIBSVM guide's recipe and gradient boosting, and on a million rows.

python -m benchmarks.auto accuracy --data DIR
python -m benchmarks.auto speed --data DIR [--timeout SECONDS]
python -m benchmarks.auto million
"""

import argparse
import time
from functools import partial

import numpy as np
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from benchmarks import datasets, tables, timing
from svmith import SVCCV, AutoSVC

CS, GAMMAS = 2.0 ** np.arange(-5, 16, 2), 2.0 ** np.arange(-15, 4, 2)
SMALLER_BENCH_SETS = ["svmguide1-train", "svmguide3-train", "spambase", "optdigits"]
REPEATED_UP_TO = 1500  # rows; such sets are scored on all five folds, and larger ones on one


def outer_splits(data, name):
    X, y = datasets.read(data, name)
    order = np.random.RandomState(0).permutation(len(y))
    X, y = X[order], y[order]
    splits = [datasets.Split(X[a], y[a], X[b], y[b]) for a, b in KFold(5).split(X)]
    return splits if len(y) <= REPEATED_UP_TO else splits[:1]


def recipe(search):
    return make_pipeline(MinMaxScaler((-1, 1)), search)


def mean_accuracy(model, splits):
    return 100 * np.mean([model.fit(s.X, s.y).score(s.X_test, s.y_test) for s in splits])


def accuracy(data, names):
    """The recipe runs through SVCCV here, which gives GridSearchCV's scores in far less time."""
    models = AutoSVC(), recipe(SVCCV(CS, GAMMAS)), HistGradientBoostingClassifier(random_state=0)
    print(tables.table(["Set", "AutoSVC", "Recipe", "Boosting"]))
    scores = []
    for name in names:
        splits = outer_splits(data, name)
        scores.append([mean_accuracy(model, splits) for model in models])
        print(tables.row([name, *(f"{score:.1f}" for score in scores[-1])]), flush=True)
    print(tables.row(["Mean", *(f"{score:.2f}" for score in np.mean(scores, axis=0))]))
    train, test = (datasets.read(data, f"svmguide1-{part}") for part in ("train", "test"))
    print(f"\nsvmguide1, on its own test set: {AutoSVC().fit(*train).score(*test):.2%}")


def score_until(deadline, model, X, y):
    if time.time() > deadline:
        raise TimeoutError
    return model.score(X, y)


def time_recipe(X, y, timeout):
    """Its seconds on all cores, and whether it was stopped."""
    GridSearchCV(svm.SVC(), {"C": CS}, n_jobs=-1).fit(X[:60], np.arange(60) % 2)  # starts workers
    began, stopped = time.time(), False
    scoring, grid = partial(score_until, began + timeout), {"C": CS, "gamma": GAMMAS}
    search = GridSearchCV(svm.SVC(), grid, scoring=scoring, n_jobs=-1, error_score="raise")
    try:
        recipe(search).fit(X, y)
    except TimeoutError:
        stopped = True
    return time.time() - began, stopped


def speed(data, names, timeout):
    AutoSVC().fit(*datasets.read(data, "vehicle"))  # loads the compiled code
    print(tables.table(["Set", "Rows", "AutoSVC, s", "Recipe, s", "Ratio"]))

    def show(name, rows, ours, theirs, stopped):
        peer = ("> " if stopped else "") + tables.figure(theirs)
        cells = [name, rows, tables.figure(ours), peer, tables.ratio(theirs / ours, stopped)]
        print(tables.row(cells), flush=True)

    results = []
    for name in names:
        X, y, _, _ = outer_splits(data, name)[0]
        ours = timing.best_time(partial(AutoSVC().fit, X, y), repeats=1)[0]
        results.append((ours, *time_recipe(X, y, timeout)))
        show(name, f"{len(y):,}", *results[-1])
    show("Total", "", *np.sum(results, axis=0))


def million(seconds):
    """Two overlapping classes of 24 clusters each, with 2% of the labels scrambled."""
    X, y = make_classification(
        1_100_000,
        12,
        n_informative=12,
        n_redundant=0,
        n_clusters_per_class=24,
        class_sep=1.5,
        flip_y=0.02,
        random_state=0,
    )
    (X, X_test), (y, y_test) = np.split(X, [1_000_000]), np.split(y, [1_000_000])
    exact = AutoSVC().fit(X[:20_000], y[:20_000])
    AutoSVC(max_centers=20).fit(X[:3000], y[:3000])  # loads the small model's compiled code
    took, model = timing.best_time(partial(AutoSVC(max_time=seconds).fit, X, y), repeats=1)
    print(f"max_time={seconds:g}: {took:.1f} s, at most {timing.peak_megabytes():,.0f} MiB")
    print(f"Test accuracy {model.score(X_test, y_test):.2%}; cv_score_ {model.cv_score_:.2%}")
    print(f"Tuned exact SVM on 20,000 rows: {exact.score(X_test, y_test):.2%}")
    print(*model.notes_, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["accuracy", "speed", "million"])
    datasets.add_data_option(parser)
    parser.add_argument("--sets", nargs="+", help="default: uci/ and the smaller bench sets")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one peer run")
    parser.add_argument("--max-time", type=float, default=60, help="for the million rows")
    args = parser.parse_args()
    if args.part == "million":
        return million(args.max_time)
    if args.data is None:
        parser.error(f"{args.part} reads its sets from files: pass --data DIR")
    uci = sorted(path.stem for path in (args.data / "uci").glob("*.csv"))
    names = args.sets or [*uci, *SMALLER_BENCH_SETS]
    names.sort(key=lambda name: len(datasets.read(args.data, name)[1]))
    if args.part == "accuracy":
        return accuracy(args.data, names)
    return speed(args.data, names, args.timeout)


if __name__ == "__main__":
    main()
