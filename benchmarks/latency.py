"""Time `predict` on one row beside scikit-learn, with the same support vectors on both sides.

scikit-learn fits each model, and `from_sklearn` converts it. The two take turns, on 50 held-out
rows passed one at a time, and the best round of each is kept.
"""

import argparse
from dataclasses import replace
from statistics import geometric_mean

import pandas as pd
import sklearn.svm

import svmith
from benchmarks.cases import CASES
from benchmarks.datasets import add_data_option
from benchmarks.tables import figure, ratio, table
from benchmarks.timing import best_time

NAMES = [
    *("iris", "diabetes", "vehicle", "spambase", "madelon", "usps", "letter", "magic"),
    *("svr-kin8nm", "oneclass-magic", "poly-magic", "linear-magic", "sparse-a9a", "sparse-reuters"),
]
MOST_ROWS = 8000  # so that scikit-learn's fits end soon


def race(name, data, as_frame):
    """The number of support vectors, then svmith's and scikit-learn's seconds for one row."""
    case = CASES[name]
    split, params = replace(case, rows=case.rows or MOST_ROWS).prepare(data)
    X, X_test = split.X, split.X_test
    if as_frame:
        X, X_test = (pd.DataFrame(part).add_prefix("x") for part in (X, X_test))
    theirs = getattr(sklearn.svm, case.estimator)(**params).fit(X, split.y)
    rows = [X_test[at : at + 1] for at in range(min(50, X_test.shape[0]))]

    def seconds(model):
        return best_time(lambda: [model.predict(row) for row in rows])[0] / len(rows)

    ours = svmith.from_sklearn(theirs)
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(3)]
    return len(theirs.support_), *map(min, zip(*rounds, strict=True))


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    data = parser.parse_args().data
    names = NAMES if data else ["synthetic-narrow", "synthetic-classes"]
    rows, ratios = [], []
    for name, as_frame in [*((name, False) for name in names), (names[1], True)]:
        count, ours, theirs = race(name, data, as_frame)
        ratios.append(theirs / ours)
        times = figure(ours * 1e6), figure(theirs * 1e6), ratio(ratios[-1])
        rows.append([name + ", as a data frame" * as_frame, f"{count:,}", *times])
    print(table(["Case", "Support vectors", "svmith (µs)", "scikit-learn (µs)", "Ratio"], rows))
    print(f"\nGeometric mean {ratio(geometric_mean(ratios))}, minimum {ratio(min(ratios))}.")


if __name__ == "__main__":
    main()
