"""AutoSVC against the LIBSVM guide's recipe, on random labels, and on a million rows.

python -m benchmarks.auto speed --data DIR [--limit RATIO]
python -m benchmarks.auto probabilities --data DIR
python -m benchmarks.auto noise
python -m benchmarks.auto million

speed: the recipe scales to [-1, 1], then searches C = 2^-5..2^15 and gamma = 2^-15..2^3 in steps of
4x on 5 folds. It runs in GridSearchCV on all cores, with its workers already started, and is
stopped at 60 times AutoSVC's time. Runs under a second are the best of up to three. AutoSVC's time
includes its checks, held-out score and calibration, which the recipe does not give.

probabilities: the mean probability stated for the predicted class, beside how often it is right, on
the other rows of each set (5,000 rows in all at most). The peer is scikit-learn's
SVC(probability=True) at the same setting.

noise: means over 60 tables of 100 rows with random labels, as they are and with each row four
times. The true accuracy is 50%.

million: synthetic data of 12 columns and 48 overlapping clusters, with a limit of 60 s. The
command's time includes its start, reading the CSV file and saving the model.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from benchmarks import datasets, tables, timing
from svmith import AutoSVC, load

CS, GAMMAS = 2.0 ** np.arange(-5, 16, 2), 2.0 ** np.arange(-15, 4, 2)
SMALLER_BENCH_SETS = ["svmguide1-train", "svmguide3-train", "spambase", "optdigits"]
MANY_CLASSES = [("letter", 500), ("letter", 2600), ("optdigits", 300), ("pendigits", 2000)]
MANY_CLASSES += [("yeast", 500), ("segment", 300), ("vehicle", 400)]


def training_rows(data, name):
    """Four fifths of a set's rows, shuffled."""
    X, y = datasets.read(data, name)
    rows = np.random.RandomState(0).permutation(len(y))[: len(y) * 4 // 5]
    return X[rows], y[rows]


def recipe(search):
    return make_pipeline(MinMaxScaler((-1, 1)), search)


def score_until(deadline, model, X, y):
    if time.time() > deadline:
        raise TimeoutError
    return model.score(X, y)


def time_recipe(X, y, timeout):
    """Its seconds on all cores, and whether it was stopped."""
    GridSearchCV(svm.SVC(), {"C": CS}, n_jobs=-1).fit(X[:60], np.arange(60) % 2)  # starts workers

    def is_stopped():
        scoring, grid = partial(score_until, time.time() + timeout), {"C": CS, "gamma": GAMMAS}
        search = GridSearchCV(svm.SVC(), grid, scoring=scoring, n_jobs=-1, error_score="raise")
        try:
            recipe(search).fit(X, y)
        except TimeoutError:
            return True
        return False

    return timing.best_time(is_stopped, repeats=3)


def speed(data, names, limit):
    """The recipe is stopped at `limit` times AutoSVC's time, which makes a ratio a lower bound."""
    for name in ("vehicle", "optdigits"):  # loads the compiled code
        AutoSVC().fit(*training_rows(data, name))
    print(tables.table(["Set", "Rows", "AutoSVC, s", "Recipe, s", "Ratio"]))

    def show(name, rows, ours, theirs, stopped):
        peer = ("> " if stopped else "") + tables.figure(theirs)
        cells = [name, rows, tables.figure(ours), peer, tables.ratio(theirs / ours, stopped)]
        print(tables.row(cells), flush=True)

    results = []
    for name in names:
        X, y = training_rows(data, name)
        ours = timing.best_time(partial(AutoSVC().fit, X, y), repeats=3)[0]
        results.append((ours, *time_recipe(X, y, limit * ours)))
        show(name, f"{len(y):,}", *results[-1])
    ours, theirs, stopped = np.transpose(results)
    show("Total", "", ours.sum(), theirs.sum(), stopped.any())
    show("Geometric mean", "", gmean(ours), gmean(theirs), stopped.any())


def probabilities(data):
    """The peer is LIBSVM's calibration, in scikit-learn, at the setting that AutoSVC chose."""
    columns = ["Right", "Stated", "Log loss", "LIBSVM: stated", "LIBSVM: log loss"]
    print(tables.table(["Set", "Classes", "Rows", *columns]))
    for name, n_rows in MANY_CLASSES:
        X, y = datasets.read(data, name)
        train, test = np.split(np.random.RandomState(0).permutation(len(y))[:5000], [n_rows])
        ours = AutoSVC(kernel="rbf", class_weight=None).fit(X[train], y[train])
        test, best = test[np.isin(y[test], ours.classes_)], ours.best_params_
        peer = svm.SVC(C=best["C"], gamma=best["gamma"], probability=True, random_state=0)
        rows = ours.plan_.transform(X)
        cells = [f"{ours.score(X[test], y[test]):.1%}"]
        peer.fit(rows[train], y[train])
        for found in ours.predict_proba(X[test]), peer.predict_proba(rows[test]):
            loss = log_loss(y[test], found, labels=ours.classes_)
            cells += [f"{found.max(axis=1).mean():.1%}", f"{loss:.3f}"]
        print(tables.row([name, len(ours.classes_), f"{n_rows:,}", *cells]), flush=True)


def noise():
    """Labels that the columns say nothing about, so that an honest score is 50%."""
    print(tables.table(["Copies", "`cv_score_`", "Its spread", "`cv_error_`", "Best of `trials_`"]))
    for copies in 1, 4:
        found = []
        for random in map(np.random.default_rng, range(60)):
            X, y = random.normal(size=(100, 10)), random.permutation(100) % 2
            model = AutoSVC().fit(X.repeat(copies, axis=0), y.repeat(copies))
            found.append([model.cv_score_, model.cv_error_, max(model.scaling_scores_.values())])
        score, error, best = np.mean(found, axis=0)
        spread = np.std(found, axis=0)[0]
        print(tables.row([copies, *(f"{x:.1%}" for x in (score, spread, error, best))]))


def in_python(X, y, seconds):
    """The time taken, the peak MiB with the data's own, and the model."""
    took, model = timing.best_time(partial(AutoSVC(max_time=seconds).fit, X, y), repeats=1)
    return took, timing.peak_megabytes(), model


def by_command(X, y, seconds):
    """The same from a CSV file in a new process, with start-up, reading and saving."""
    with tempfile.TemporaryDirectory() as folder:
        data, model = str(Path(folder, "rows.csv")), str(Path(folder, "model.svmith"))
        duckdb.from_df(pd.DataFrame(X.round(6)).add_prefix("x").assign(y=y)).write_csv(data)
        command = [
            sys.executable,
            "-m",
            "svmith",
            "fit",
            data,
            "-o",
            model,
            "--max-time",
            str(seconds),
        ]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        took = timing.best_time(run, repeats=1)[0]
        return took, timing.peak_megabytes(resource.RUSAGE_CHILDREN), load(model)


WAYS = {"python": in_python, "command": by_command}


def million(seconds, ways):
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
    exact = AutoSVC().fit(X[:20_000], y[:20_000]).score(X_test, y_test)
    AutoSVC(max_centers=20).fit(X[:3000], y[:3000])  # loads the small model's compiled code
    print(f"Tuned exact SVM on 20,000 rows: {exact:.2%}\n")
    print(tables.table(["Through", "Seconds", "Peak MiB", "Test accuracy", "`cv_score_`"]))
    notes = []
    for way in ways:
        took, megabytes, model = WAYS[way](X, y, seconds)
        scores = f"{model.score(X_test, y_test):.2%}", f"{model.cv_score_:.2%}"
        print(tables.row([way, f"{took:.1f}", f"{megabytes:,.0f}", *scores]), flush=True)
        notes += [f"- {way}: {note}" for note in model.notes_]
    print("", *notes, sep="\n")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["speed", "probabilities", "noise", "million"])
    datasets.add_data_option(parser)
    parser.add_argument("--sets", nargs="+", help="default: uci/ and the smaller bench sets")
    parser.add_argument("--limit", type=float, default=60, help="the ratio that ends a race")
    parser.add_argument("--max-time", type=float, default=60, help="for the million rows")
    parser.add_argument("--through", nargs="+", choices=WAYS, default=WAYS, help="likewise")
    args = parser.parse_args()
    if args.part == "million":
        return million(args.max_time, args.through)
    if args.part == "noise":
        return noise()
    if args.data is None:
        parser.error(f"{args.part} reads its sets from files: pass --data DIR")
    if args.part == "probabilities":
        return probabilities(args.data)
    uci = sorted(path.stem for path in (args.data / "uci").glob("*.csv"))
    names = args.sets or [*uci, *SMALLER_BENCH_SETS]
    names.sort(key=lambda name: len(datasets.read(args.data, name)[1]))
    return speed(args.data, names, args.limit)


if __name__ == "__main__":
    main()
