"""The checks of a table: suspect rows on injected label noise beside cleanlab, and their time.

cleanlab is no dependency of the project; install it to get its columns.

detection: means over 24 public sets of up to 3,000 rows, with a share of the labels changed to a
random other class. cleanlab runs `find_label_issues` at its defaults, on 5-fold probabilities.
svmith's thresholds were chosen on these sets.
"""

import argparse
import warnings
from importlib.util import find_spec

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from benchmarks.datasets import add_data_option, load
from benchmarks.pruning import row, scramble, table
from benchmarks.timing import best_time
from svmith.analysis.checks.label_noise import estimate_label_noise
from svmith.analysis.findings import check_data

SETS = (
    "abalone auto-mpg breast-w clean1 diabetes glass heart-statlog iris segment sonar thyroid "
    "vehicle wine yeast adult cod-rna-train ijcnn1-train letter magic optdigits pendigits "
    "spambase svmguide1-train usps-train"
)


def _cleanlab(model):
    def suspects(X, y):
        from cleanlab.filter import find_label_issues

        probabilities = cross_val_predict(model, X, y, cv=5, method="predict_proba")
        return np.flatnonzero(find_label_issues(y, probabilities, n_jobs=1))

    return suspects


def detection(data):
    """Means over the sets, each cut to 3,000 rows. A finder that lists nothing scores 0."""
    finders = {"svmith": lambda X, y: estimate_label_noise(X, y).rows}
    if find_spec("cleanlab"):
        finders["cleanlab, logistic regression"] = _cleanlab(LogisticRegression())
        finders["cleanlab, 10 neighbors"] = _cleanlab(KNeighborsClassifier(10))
    splits = [load(data, name, rows=3750) for name in SETS.split()]
    table("Labels changed", "Finder", "Rows listed", "Precision", "Recall", "F1")
    for share in (0, 0.05, 0.2):
        noisy = [scramble(split.y, share, np.random.default_rng(1)) for split in splits]
        for name, finder in finders.items():
            scores = []
            for (X, y, _, _), labels in zip(splits, noisy, strict=True):
                wrong, found = labels != y, finder(X, labels)
                sizes = len(found), wrong.sum(), (len(found) + wrong.sum()) / 2
                scores.append([len(found) / len(y), *wrong[found].sum() / np.maximum(sizes, 1)])
            listed, *rest = np.mean(scores, axis=0)
            row(f"{share:.0%}", name, f"{listed:.1%}", *(f"{x:.2f}" if share else "" for x in rest))
        alarms = sum(estimate_label_noise(s.X, y).noisy for s, y in zip(splits, noisy, strict=True))
        row(f"{share:.0%}", f"svmith warns on {alarms} of {len(splits)} sets", *[""] * 4)


def _large_cases(data):
    rng = np.random.default_rng(0)
    for name in ["iris", "segment", "magic", "adult", "covtype-93k"] if data else []:
        yield name, *load(data, name)[:2]
    for rows, columns, classes in ((10**6, 20, 2), (10**6, 20, 100), (5000, 5000, 3)):
        y = (classes * rng.random(rows) ** 2).astype(int)
        yield "dense", rng.normal(size=(rows, columns)) + rng.normal(size=(classes, columns))[y], y
    X = sparse.random_array((200_000, 10**6), density=5e-5, rng=rng, format="csr")
    yield "sparse", normalize(X), rng.integers(0, 100, X.shape[0])


def speed(data):
    table("Set", "Rows x columns", "Classes", "All checks (s)")
    check_data(*load(None, "synthetic-narrow")[:1] * 2, np.arange(16_000) % 3)  # loads the code
    for name, X, y in _large_cases(data):
        seconds, _ = best_time(lambda X=X, y=y: check_data(X, X, y), budget=0.3)
        row(name, f"{X.shape[0]:,} x {X.shape[1]:,}", y.max() + 1, f"{seconds:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("part", choices=["detection", "speed"], nargs="?", default="detection")
    args = parser.parse_args()
    if not args.data and args.part == "detection":
        parser.error("detection needs --data DIR")
    warnings.simplefilter("ignore")
    {"detection": detection, "speed": speed}[args.part](args.data)


if __name__ == "__main__":
    main()
