"""Small models against the exact SVM and against Nystroem + LinearSVC.

python -m benchmarks.sparse accuracy --data DIR   a tenth of the exact SVM's support vectors
python -m benchmarks.sparse speed --data DIR      the same, with times to fit and to predict
python -m benchmarks.sparse regression --data DIR SparseSVR, against Nystroem + RidgeCV
python -m benchmarks.sparse rows                  time and memory up to a million rows
python -m benchmarks.sparse sizes --data DIR      a plot of accuracy against model size
"""

import argparse
import tracemalloc

import joblib
import numpy as np
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

import svmith
from benchmarks.datasets import add_data_option, load
from benchmarks.tables import figure, ratio, row, table
from benchmarks.timing import best_time, isolated, time_limit

C = 10
LARGE = ["ijcnn1-train", "cod-rna-train", "adult", "covtype-93k"]
SMALLER = ["svmguide1-train", "svmguide3-train", "spambase", "madelon", "magic", "optdigits"]
SMALLER += ["pendigits", "usps-train", "letter", "shuttle"]
SETS = {
    "accuracy": SMALLER + LARGE,
    "speed": LARGE,
    "regression": ["abalone-rings", "cadata", "cpu_act", "cpusmall", "kin8nm", "wine-quality"],
    "sizes": ["spambase", "optdigits"],
}
PREDICTED_ROWS = 2000
PEER_ROWS = 15_000  # of more support vectors scikit-learn gets a part, which only speeds it up


def split_of(options, name):
    """A set and its gamma. `NAME:ROWS` keeps that many rows."""
    stem, _, rows = name.partition(":")
    split = load(options.data, stem, int(rows) if rows else None)
    return split, 1 / split.X.shape[1]


def exact_svm(split, gamma):
    """The exact SVM's test score and support vectors."""
    factory = svmith.SVR if split.y.dtype.kind == "f" else svmith.SVC
    model = factory(C=C, gamma=gamma).fit(split.X, split.y)
    return model.score(split.X_test, split.y_test), model.support_


def scikit_learn_svm(X, y, gamma):
    return svm.SVC(C=C, gamma=gamma).fit(X, y)


def random_centers(split, gamma, size, limit):
    """The baseline's time to fit and its test score."""
    regression = split.y.dtype.kind == "f"
    linear = RidgeCV(np.logspace(-4, 1, 6)) if regression else svm.LinearSVC(C=C)
    model = make_pipeline(Nystroem(gamma=gamma, n_components=size, random_state=0), linear)
    with time_limit(limit):
        seconds, _ = best_time(lambda: model.fit(split.X, split.y))
    return seconds, model.score(split.X_test, split.y_test)


def small_model(split, gamma, size):
    factory = svmith.SparseSVR if split.y.dtype.kind == "f" else svmith.SparseSVC
    return best_time(lambda: factory(max_centers=size, gamma=gamma).fit(split.X, split.y))


def compare(options):
    header = ["Set", "Rows", "Centers", "Exact SVM", "Nystroem", "svmith"]
    if options.part == "speed":
        header += ["Nystroem fit (s)", "svmith fit (s)", "Fit", "Predict"]
    print(table(header))
    cached, scores = joblib.Memory(options.cache, verbose=0).cache, []
    svmith.SparseSVC(max_centers=5).fit(*make_classification(random_state=0))  # the warm-up
    for name in options.sets:
        split, gamma = split_of(options, name)
        exact, support = cached(exact_svm)(split, gamma)
        size = len(support) // 10
        try:
            their_time, theirs = isolated(random_centers, split, gamma, size, options.limit)
        except TimeoutError:
            their_time, theirs = options.limit, np.nan
        our_time, model = small_model(split, gamma, size)
        scores.append(100 * np.array([exact, theirs, model.score(split.X_test, split.y_test)]))
        cells = [name, f"{len(split.y):,}", f"{model.n_centers_:,}"]
        cells += ["timed out" if np.isnan(score) else f"{score:.2f}" for score in scores[-1]]
        if options.part == "speed":
            # The support vectors alone have the same optimum, and take scikit-learn less time.
            some = support[:: -(-len(support) // PEER_ROWS)]
            peer = cached(scikit_learn_svm)(split.X[some], split.y[some], gamma)
            batch, stopped = split.X_test[:PREDICTED_ROWS], np.isnan(theirs)
            slow, fast = (best_time(lambda m=m, X=batch: m.predict(X))[0] for m in (peer, model))
            cells += ["> " * int(stopped) + figure(their_time), figure(our_time)]
            cells += [
                ratio(their_time / our_time, stopped),
                ratio(slow / fast, len(some) < len(support)),
            ]
        print(row(cells), flush=True)
    exact, theirs, ours = np.transpose(scores)
    print(f"\nPoints over the exact SVM, on average: {np.mean(ours - exact):+.2f}")
    if not np.isnan(theirs).all():
        print(f"Points over Nystroem, where it finished: {np.nanmean(ours - theirs):+.2f}")


def grow_rows(_):
    X, y = make_classification(
        1_020_000, 12, n_informative=8, n_clusters_per_class=8, flip_y=0.03, random_state=0
    )
    print(table(["Model", "Rows", "Fit (s)", "Peak beyond X (MB)", "Accuracy"]))
    for model in (svmith.SparseSVC(max_centers=500), svmith.SparseSVC(D=256, n_candidates=1000)):
        model.fit(X[:300], y[:300])
        for rows in (10_000, 100_000, 1_000_000):
            tracemalloc.start()
            seconds, _ = best_time(lambda m=model, n=rows: m.fit(X[:n], y[:n]), repeats=1)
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
        exact, support = joblib.Memory(options.cache, verbose=0).cache(exact_svm)(split, gamma)
        models = (small_model(split, gamma, size)[1] for size in sizes)
        ours = [100 * model.score(split.X_test, split.y_test) for model in models]
        theirs = [100 * isolated(random_centers, split, gamma, n, options.limit)[1] for n in sizes]
        axes.semilogx(sizes, ours, "o-", label="SparseSVC")
        axes.semilogx(sizes, theirs, "s--", label="Nystroem + LinearSVC")
        axes.semilogx(len(support), 100 * exact, "k*", markersize=11, label="Exact SVM")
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
    parser.add_argument("--limit", type=float, default=300, help="seconds for one baseline fit")
    parser.add_argument("--cache", metavar="DIR", help="keep the exact SVMs here between runs")
    parser.add_argument("--output", default="sparse-sizes.png", help="the plot's file")
    options = parser.parse_args()
    default = SETS.get(options.part) if options.data else ["synthetic-narrow"]
    options.sets = options.sets or default
    {"rows": grow_rows, "sizes": plot_sizes}.get(options.part, compare)(options)


if __name__ == "__main__":
    main()
