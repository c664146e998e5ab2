"""Pruning: the paper's shares and sweeps, what denoising gains, and whether pruning saves time.

paper: the shares of rows dropped, on unscaled columns. The sweep gives the share of the abalone
rows kept by the lens that L neighbors then drop; the paper reports about 40%.

denoise: test accuracy of the RBF SVM at C=100, and the points that denoise=True adds, as means of
three 50/50 splits of up to 4,000 standardized rows. Scrambled training labels get a random other
class.

speed: SVC's time over the variant's, so above 1 is a saving. RBF, C=10, and the largest class
against the rest.
"""

import argparse
import warnings
from itertools import combinations

import numpy as np

from benchmarks.datasets import add_data_option, load, read
from benchmarks.timing import best_time
from svmith import SVC, PrunedSVC, confusion_degree, prune

DENOISE_SETS = (
    "breast-w clean1 diabetes heart-statlog iris segment sonar thyroid vehicle wine yeast "
    "cod-rna-train letter magic optdigits pendigits spambase svmguide1-train"
)
TIMED_SETS = "spambase magic w8a shuttle cod-rna-train ijcnn1-test cod-rna-test"


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n{'| --- ' * len(headings)}|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def scramble(y, share, rng):
    """Give a share of the rows a random other class."""
    count = y.max() + 1
    return np.where(rng.random(len(y)) < share, (y + rng.integers(1, count, len(y))) % count, y)


def paper(data):
    """Shares of rows dropped, on unscaled columns."""
    X, y = read(data, "iris")
    cases = {
        f"iris, classes {a} and {b}": (X[np.isin(y, (a, b))], y[np.isin(y, (a, b))])
        for a, b in combinations(range(3), 2)
    }
    cases["iris, all classes"] = X, y
    X, y = read(data, "abalone-sex")
    X, y = cases["abalone, M against F"] = X[y != 1], y[y != 1]  # labels sort as F, I, M
    table("Rows dropped", "Lens", "Slab")
    for name, case in cases.items():
        row(name, *(f"{1 - prune(*case, rule).keep.mean():.0%}" for rule in ("lens", "slab")))
    keep, counts = prune(X, y).keep, (1, 2, 3, 4, 5, 7, 10, 15)
    degrees = [confusion_degree(X[keep], y[keep], count) for count in counts]
    table("Abalone's survivors dropped", *(f"L = {count}" for count in counts))
    for epsilon in (0, 1, 3, 10, 30):
        row(f"epsilon = {epsilon}", *(f"{(each < -epsilon).mean():.0%}" for each in degrees))


def denoise(data):
    """Test accuracy at C = 100 on up to 2,000 training rows, over three splits."""
    table("Set", "Clean: SVC", "Gain", "20% scrambled: SVC", "Gain")
    means = []
    for name in DENOISE_SETS.split():
        split, scores = load(data, name, rows=4000), []
        X, y = np.r_[split.X, split.X_test], np.r_[split.y, split.y_test]
        for seed in range(3):
            rng = np.random.default_rng(seed)
            train, test = np.array_split(rng.permutation(len(y)), 2)
            scores.append(
                [
                    model.fit(X[train], labels).score(X[test], y[test])
                    for labels in (y[train], scramble(y, 0.2, rng)[train])
                    for model in (SVC(C=100), PrunedSVC(C=100, denoise=True))
                ]
            )
        means.append(100 * np.mean(scores, axis=0))
        _gains(name, *means[-1])
    _gains("Mean", *np.mean(means, axis=0))


def _gains(name, clean, clean_pruned, noisy, noisy_pruned):
    row(
        name,
        f"{clean:.1f}",
        f"{clean_pruned - clean:+.2f}",
        f"{noisy:.1f}",
        f"{noisy_pruned - noisy:+.2f}",
    )


def speed(data):
    """RBF, C = 10, the largest class against the rest. A ratio above 1 is a saving."""
    table(
        "Set",
        "Rows",
        "Support",
        "SVC (s)",
        "PrunedSVC",
        "No sample start",
        "Unchecked",
        "Accuracy: SVC, unchecked",
    )
    for name in TIMED_SETS.split():
        X, y, X_test, y_test = load(data, name)
        largest, gamma = np.bincount(y).argmax(), 1 / X.shape[1]
        y, y_test = y == largest, y_test == largest
        models = [
            kind(C=10, gamma=gamma, **extra)
            for kind, extra in ((SVC, {}), (PrunedSVC, {}), (PrunedSVC, {"add_back": False}))
        ]
        full, safe, unchecked = (_seconds(model.fit, X, y) for model in models)
        # A limit on the iterations turns the start from a sample off.
        plain = _seconds(SVC(C=10, gamma=gamma, max_iter=10**9).fit, X, y)
        row(
            name,
            f"{len(y):,}",
            f"{len(models[0].support_) / len(y):.1%}",
            f"{full:.3f}",
            *(f"{ratio:.2f}x" for ratio in (full / safe, full / plain, full / unchecked)),
            ", ".join(f"{model.score(X_test, y_test):.1%}" for model in models[::2]),
        )


def neighbors(data):
    table("Rows x columns", "confusion_degree (s)")
    for columns in (3, 10, 50):
        X = np.random.default_rng(0).normal(size=(100_000, columns))
        row(f"100,000 x {columns}", f"{_seconds(confusion_degree, X, X[:, 0] > 0):.1f}")


def _seconds(function, *arguments):
    return best_time(lambda: function(*arguments), repeats=30, budget=0.5)[0]


def main():
    parts = {part.__name__: part for part in (paper, denoise, speed, neighbors)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_data_option(parser)
    parser.add_argument("part", choices=parts, nargs="?", default="paper")
    args = parser.parse_args()
    if not args.data and args.part != "neighbors":
        parser.error(f"{args.part} needs --data DIR")
    warnings.simplefilter("ignore")
    PrunedSVC().fit(*load(None, "synthetic-narrow", 2000)[:2])  # loads the compiled code
    parts[args.part](args.data)


if __name__ == "__main__":
    main()
