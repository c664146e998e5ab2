"""AutoSVR's 90% prediction intervals against split conformal intervals around CatBoost.

python -m benchmarks.intervals tables|fresh --data DIR

Both get the training rows of `benchmarks.real_tables`, on its regression tables. CatBoost is fitted
at its defaults on three quarters of them, and the others give the quantile of its absolute errors.
Widths are means over the test rows, and the mean of their ratios is geometric. The widest and the
narrowest third of svmith's intervals show whether the widths follow the errors. One constant was
chosen on every other regression table of `tables`, and none on `fresh`.
"""

import argparse
import math
import warnings

import numpy as np
from scipy.stats import gmean

from benchmarks import boosting, datasets, real_tables, tables, timing
from benchmarks.real_tables import Table
from svmith import AutoSVR

COVERAGE = 0.9


def split_conformal(train: Table, test: Table) -> np.ndarray:
    """For `timing.isolated`."""
    model, X, X_test = boosting.peer("CatBoost", train, test)
    cut = 3 * len(X) // 4
    with timing.time_limit(600):
        model.fit(X.iloc[:cut], train.y[:cut])
    errors = np.sort(abs(model.predict(X.iloc[cut:]) - train.y[cut:]))
    reach = errors[math.ceil(COVERAGE * (len(errors) + 1)) - 1]
    return model.predict(X_test)[:, None] + [-reach, reach]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("group", choices=["tables", "fresh"])
    datasets.add_data_option(parser)
    args = parser.parse_args()
    if args.data is None and args.group != "fresh":
        parser.error(f"{args.group} is read from files: pass --data DIR")
    timing.preload("benchmarks.boosting", "catboost")
    shares = ["Covered", "Narrowest third", "Widest third", "CatBoost covers"]
    print(tables.table(["Table", "Test rows", *shares, "Width over CatBoost's"]))
    results = []
    for name in real_tables.names(args.data, args.group):
        train, test = real_tables.load(args.data, name)
        if train.n_classes:
            continue
        with warnings.catch_warnings(action="ignore"):  # about test rows unlike the training rows
            ours = AutoSVR().fit(train.X, train.y).predict_interval(test.X, COVERAGE)
        theirs = timing.isolated(split_conformal, train, test)
        hits, peer_hits = ((x[:, 0] <= test.y) & (test.y <= x[:, 1]) for x in (ours, theirs))
        widths = ours[:, 1] - ours[:, 0]
        narrow, _, wide = np.array_split(hits[widths.argsort(kind="stable")], 3)
        found = [x.mean() for x in (hits, narrow, wide, peer_hits)]
        results.append([*found, widths.mean() / np.diff(theirs).mean()])
        cells = [*(f"{x:.1%}" for x in found), f"{results[-1][-1]:.2f}"]
        print(tables.row([name.rsplit(".", 1)[0], f"{len(hits):,}", *cells]), flush=True)
    *found, ratios = np.transpose(results)
    print(tables.row(["**Mean**", "", *(f"{x.mean():.1%}" for x in found), f"{gmean(ratios):.2f}"]))


if __name__ == "__main__":
    main()
