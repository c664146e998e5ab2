"""Small models against the exact SVM and against Nystroem + LinearSVC.

python -m benchmarks.sparse accuracy --data DIR   a tenth of the exact SVM's support vectors
python -m benchmarks.sparse regression --data DIR the same for SparseSVR, against RidgeCV
python -m benchmarks.sparse speed --data DIR      times to fit and to predict
python -m benchmarks.sparse gamma --data DIR      the chosen gamma against fixed ones
python -m benchmarks.sparse rows                  time and memory up to a million rows
python -m benchmarks.sparse sizes --data DIR      a plot of accuracy against model size

Each set is standardized as a whole (sparse columns are only scaled), and a fifth is held out. For
accuracy, regression and speed, gamma is 1 / columns for all, and small models get a tenth of the
exact SVM's support vectors. The exact SVM and LinearSVC have C = 10. svmith chooses its C on the
training rows, which favors it wherever 10 is a poor value.

accuracy, regression: test accuracy or R2 in %. Noise is two standard errors of the difference,
paired by test row. Where a fifth is under 1,000 rows, each fifth is held out in turn.

speed: svmith's time is the best of the fits that start within 3 s, after a warm-up. The baseline
runs once, with LinearSVC on one core, and is stopped after 20 s or 2.2 times svmith's time,
whichever is longer. Predict is 2,000 rows against scikit-learn's SVC, fitted to the exact SVM's
support vectors. On covtype it gets a third of them, so that ratio is a lower bound.

gamma: 50 centers, at multiples of 1 / columns. The search's rules were tuned with these sets in
view.

rows: 12 synthetic columns, with the choice of gamma included. Each time is one fit under
tracemalloc, which measures the peak.
"""

import argparse
import tracemalloc
from functools import partial

import joblib
import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.preprocessing import StandardScaler

import svmith
from benchmarks import sparse_peers as peers
from benchmarks.datasets import Split, add_data_option, load
from benchmarks.tables import figure, ratio, row, table
from benchmarks.timing import best_time, isolated

LARGE = ["ijcnn1-train", "cod-rna-train", "adult", "covtype-93k"]
SMALLER = ["svmguide1-train", "svmguide3-train", "spambase", "madelon", "magic", "optdigits"]
SMALLER += ["pendigits", "usps-train", "letter", "shuttle"]
SETS = {
    "accuracy": [*SMALLER, *LARGE, "a9a-train", "w8a", "reuters-train"],
    "regression": ["abalone-rings", "cadata", "cpu_act", "cpusmall", "kin8nm", "wine-quality"],
    "speed": LARGE,
    "gamma": ["spambase", "magic", "letter", "ijcnn1-train", "reuters-train", "cpu_act", "kin8nm"],
    "sizes": ["spambase", "optdigits"],
}
FEW_TEST_ROWS = 1000  # below this, each fifth of a set is held out in turn
PREDICTED_ROWS = 2000
PEER_ROWS = 15_000  # of more support vectors scikit-learn gets a part, which only speeds it up
GAMMA_FACTORS, GAMMA_CENTERS = (1 / 9, 1 / 3, 1, 3, 9), 50


def split_of(options, name):
    """A standardized set and its gamma. `NAME:ROWS` keeps that many rows."""
    stem, _, rows = name.partition(":")
    split = load(options.data, stem, int(rows) if rows else None)
    if sparse.issparse(split.X):  # the RBF kernel cannot tell that the means stay
        scale = StandardScaler(with_mean=False).fit(sparse.vstack(split[::2])).transform
        split = split._replace(X=scale(split.X), X_test=scale(split.X_test))
    return split, 1 / split.X.shape[1]


def folds_of(split):
    if len(split.y_test) >= FEW_TEST_ROWS or sparse.issparse(split.X):
        return [split]
    X, y = np.vstack(split[::2]), np.concatenate(split[1::2])
    masks = (5 * np.arange(len(y)) // len(y) == fold for fold in range(5))
    return [Split(X[~held], y[~held], X[held], y[held]) for held in masks]


def small_model(split, gamma, size):
    factory = svmith.SparseSVR if peers.is_regression(split) else svmith.SparseSVC
    return factory(max_centers=size, gamma=gamma).fit(split.X, split.y)


def baseline(options, split, gamma, size):
    newton = not peers.is_regression(split) and len(split.y) * size > options.newton_above
    return options.cached(peers.baseline_predictions)(split, gamma, size, newton)


def points(split, predictions):
    """Each test row's points, whose mean is the accuracy or R^2 in percent."""
    truth = split.y_test
    if peers.is_regression(split):
        return 100 * (1 - (predictions - truth) ** 2 / truth.var())
    return 100.0 * (predictions == truth)


def compare_scores(options):
    header = ["Set", "Rows", "Centers", "Exact SVM", "Nystroem", "svmith", "Over Nystroem", "Noise"]
    print(table(header))
    scores = []
    for name in options.sets:
        whole, gamma = split_of(options, name)
        folds = []
        for split in folds_of(whole):
            exact, support = options.cached(peers.exact_svm)(split, gamma)
            size = len(support) // 10
            ours = small_model(split, gamma, size).predict(split.X_test)
            folds.append(
                points(split, np.array([exact, baseline(options, split, gamma, size), ours]))
            )
        each = np.hstack(folds)
        scores.append(each.mean(axis=1))
        gains = each[2] - each[1]
        cells = [name, f"{len(split.y):,}", f"{size:,}", *(f"{score:.2f}" for score in scores[-1])]
        cells += [f"{gains.mean():+.2f}", f"{2 * gains.std() / len(gains) ** 0.5:.2f}"]
        print(row(cells), flush=True)
    exact, theirs, ours = np.mean(scores, axis=0)
    print(
        f"\nOn average: {ours - exact:+.2f} over the exact SVM, {ours - theirs:+.2f} over Nystroem"
    )


def compare_times(options):
    print(table(["Set", "Nystroem fit (s)", "svmith fit (s)", "Fit", "Predict"]))
    for name in options.sets:
        split, gamma = split_of(options, name)
        support = options.cached(peers.exact_svm)(split, gamma)[1]
        size = len(support) // 10
        small_model(split._replace(X=split.X[:500], y=split.y[:500]), gamma, 80)  # the warm-up
        ours, model = best_time(partial(small_model, split, gamma, size), budget=3)
        limit, stopped = max(options.limit, 2.2 * ours), False
        try:
            theirs = isolated(peers.baseline_seconds, split, gamma, size, limit)
        except TimeoutError:
            theirs, stopped = limit, True
        # The support vectors alone have the same optimum, and take scikit-learn less time.
        some = support[:: -(-len(support) // PEER_ROWS)]
        peer = options.cached(peers.scikit_learn_svm)(split.X[some], split.y[some], gamma)
        batch = split.X_test[:PREDICTED_ROWS]
        slow, fast = (best_time(partial(fit.predict, batch))[0] for fit in (peer, model))
        cells = [name, "> " * stopped + figure(theirs), figure(ours), ratio(theirs / ours, stopped)]
        print(row([*cells, ratio(slow / fast, len(some) < len(support))]), flush=True)


def compare_gammas(options):
    print(table(["Set", *(f"{figure(f, 2)}x" for f in GAMMA_FACTORS), "Chosen", "Its factor"]))
    for name in options.sets:
        split, gamma = split_of(options, name)
        gammas = [*(gamma * factor for factor in GAMMA_FACTORS), None]
        models = [small_model(split, each, GAMMA_CENTERS) for each in gammas]
        scores = (f"{100 * model.score(split.X_test, split.y_test):.2f}" for model in models)
        print(row([name, *scores, figure(models[-1].gamma_ / gamma, 2)]), flush=True)


def grow_rows(_):
    X, y = make_classification(
        1_020_000, 12, n_informative=8, n_clusters_per_class=8, flip_y=0.03, random_state=0
    )
    print(table(["Model", "Rows", "Fit (s)", "Peak beyond X and y (MB)", "Accuracy"]))
    for model in (svmith.SparseSVC(max_centers=200), svmith.SparseSVC(D=256, n_candidates=1000)):
        model.fit(X[:1000], y[:1000])
        for rows in (10_000, 100_000, 300_000, 1_000_000):
            tracemalloc.start()
            seconds, _ = best_time(partial(model.fit, X[:rows], y[:rows]), repeats=1)
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            score = f"{100 * model.score(X[-20_000:], y[-20_000:]):.2f}"
            print(
                row([f"`{model}`", f"{rows:,}", figure(seconds), figure(peak), score]), flush=True
            )


def plot_sizes(options):
    from matplotlib.figure import Figure

    plot, sizes = Figure((3.6 * len(options.sets), 3.2), layout="constrained"), [8, 24, 72, 216]
    for axes, name in zip(np.ravel(plot.subplots(1, len(options.sets))), options.sets, strict=True):
        split, gamma = split_of(options, name)
        exact, support = options.cached(peers.exact_svm)(split, gamma)
        ours = [small_model(split, gamma, size).predict(split.X_test) for size in sizes]
        theirs = [baseline(options, split, gamma, size) for size in sizes]
        exact, ours, theirs = (
            points(split, np.array(p)).mean(axis=-1) for p in (exact, ours, theirs)
        )
        axes.semilogx(sizes, ours, "o-", label="SparseSVC")
        axes.semilogx(sizes, theirs, "s--", label="Nystroem + LinearSVC")
        axes.semilogx(len(support), exact, "k*", markersize=11, label="Exact SVM")
        axes.set(title=name, xlabel="Centers or support vectors", ylabel="Test accuracy (%)")
        axes.grid(alpha=0.3)
        print(name, np.round([ours, theirs], 2).tolist(), flush=True)
    plot.axes[0].legend(loc="lower right")
    plot.savefig(options.output)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=[*SETS, "rows"])
    add_data_option(parser)
    parser.add_argument("--sets", nargs="+", help="names of sets, each as NAME or NAME:ROWS")
    parser.add_argument(
        "--limit", type=float, default=20, help="seconds for a timed baseline; at least 2.2x ours"
    )
    parser.add_argument(
        "--newton-above",
        type=float,
        default=1e8,
        help="rows x centers from which the untimed baseline takes Newton steps",
    )
    parser.add_argument("--cache", metavar="DIR", help="keep the peers' fits here between runs")
    parser.add_argument("--output", default="sparse-sizes.png", help="the plot's file")
    options = parser.parse_args()
    default = SETS.get(options.part) if options.data else ["synthetic-narrow"]
    options.sets = options.sets or default
    options.cached = joblib.Memory(options.cache, verbose=0).cache
    parts = {
        "speed": compare_times,
        "gamma": compare_gammas,
        "rows": grow_rows,
        "sizes": plot_sizes,
    }
    parts.get(options.part, compare_scores)(options)


if __name__ == "__main__":
    main()
