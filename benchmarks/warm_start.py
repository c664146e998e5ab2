"""Time a refit with `warm_start=True` beside a cold fit, after the last 1% of the rows arrive.

Columns are standardized, and all parameters but those named have their defaults. Each time is the
best of three. The gap is the largest difference between the two models on held-out rows.
"""

import argparse
import copy
import time

import numpy as np
from scipy.stats import gmean
from sklearn.base import clone

import svmith
from benchmarks import datasets
from benchmarks.tables import figure, ratio, row, table

CASES = [
    (svmith.SVC(), "cod-rna-train", 50_000),
    (svmith.SVC(C=10), "magic", None),
    (svmith.SVC(class_weight="balanced"), "ijcnn1-train", 30_000),
    (svmith.SVC(C=10), "letter", None),
    (svmith.SVC(), "a9a-train", 15_000),
    (svmith.SVC(C=10), "usps-train", None),
    (svmith.NuSVC(nu=0.4), "magic", None),
    (svmith.SVR(), "cadata", None),
    (svmith.NuSVR(), "kin8nm", None),
    (svmith.OneClassSVM(nu=0.1), "cod-rna-train", 50_000),
]


def _fit(model, X, y):
    """The seconds and the outcome of fitting a copy of the model."""
    times = []
    for _ in range(3):
        fitted = copy.copy(model)
        time.sleep(0.1)
        start = time.perf_counter()
        fitted.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times), fitted


def _outputs(model, X):
    if hasattr(model, "classes_"):
        model.set_params(decision_function_shape="ovo")
    return getattr(model, "decision_function", model.predict)(X)


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    data = parser.parse_args().data
    print(table(["Model", "Set", "Rows", "Cold (s)", "Warm (s)", "Ratio", "Gap"]))
    ratios = []
    for model, name, rows in CASES:
        X, y, X_test, _ = datasets.load(data, name, rows)
        before = round(len(y) / 1.01)
        earlier = clone(model).set_params(warm_start=True).fit(X[:before], y[:before])
        (cold, first), (warm, second) = _fit(model, X, y), _fit(earlier, X, y)
        gap = np.abs(_outputs(first, X_test[:500]) - _outputs(second, X_test[:500])).max()
        ratios.append(cold / warm)
        cells = figure(cold), figure(warm), ratio(cold / warm), figure(gap, 1)
        print(row([f"`{model}`", name, f"{len(y):,}", *cells]), flush=True)
    print(f"\nGeometric mean: {ratio(gmean(ratios))}.")


if __name__ == "__main__":
    main()
