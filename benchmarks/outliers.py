"""AutoOneClassSVM against IsolationForest, both at their defaults.

python -m benchmarks.outliers accuracy --data DIR
python -m benchmarks.outliers million

accuracy: the ROC AUC on DIR/outliers/*.parquet, sets of ADBench with the label `outlier`. Each
detector is fitted on all rows without the labels, and ranks those rows. Figures are means over
three seeds. The detector's constants were chosen on every other set, from the first. The last
column is the share of half of the rows that is flagged after a fit on the others, for a chosen 5%.

million: the seconds to fit and score a million seeded rows of 18 numbers and 2 categories, in
Python and through the command, from and to CSV.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from benchmarks import datasets, tables, timing
from svmith import AutoOneClassSVM


def accuracy(data: Path) -> None:
    print(tables.table(["Set", "Rows", "svmith", "IsolationForest", "New rows flagged"]))
    results = []
    for path in sorted(data.glob("outliers/*.parquet")):
        frame = pd.read_parquet(path).sample(frac=1, random_state=0)
        y, X = frame.pop("outlier"), frame.to_numpy(float)
        areas = [
            [
                roc_auc_score(y, -kind(random_state=seed).fit(X).score_samples(X))
                for seed in range(3)
            ]
            for kind in (AutoOneClassSVM, IsolationForest)
        ]
        with warnings.catch_warnings(action="ignore"):  # about rows unlike the training rows
            flagged = np.mean(AutoOneClassSVM().fit(X[::2]).predict(X[1::2]) < 0)
        results.append(np.mean(areas, axis=1))
        cells = [*(f"{x:.3f}" for x in results[-1]), f"{flagged:.1%}"]
        print(tables.row([path.stem, f"{len(y):,}", *cells]), flush=True)
    for label, part in (("tuned", results[::2]), ("other", results[1::2]), ("all", results)):
        means = (f"{x:.3f}" for x in np.mean(part, axis=0))
        print(tables.row([f"**Mean of {label} sets**", "", *means, ""]))


def million() -> None:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_t(5, (10**6, 18)).round(3)).add_prefix("x")
    frame["shop"] = random.choice(list("abcdefghij"), len(frame))
    frame["paid"] = random.choice(["card", "cash"], len(frame))
    AutoOneClassSVM().fit(frame[:5000]).predict(frame[:5000])  # loads the compiled code

    def command(*words: object) -> float:
        line = [sys.executable, "-m", "svmith", *map(str, words)]
        return timing.best_time(lambda: subprocess.run(line, check=True, capture_output=True), 1)[0]

    fit, model = timing.best_time(lambda: AutoOneClassSVM().fit(frame), 1)
    rows = [("Python", fit, timing.best_time(lambda: model.decision_function(frame), 1)[0])]
    with tempfile.TemporaryDirectory() as folder:
        table, saved, scores = (Path(folder, name) for name in ("rows.csv", "model", "scores.csv"))
        duckdb.from_df(frame).write_csv(str(table))
        fit = command("fit", table, "--task", "outliers", "-o", saved)
        rows.append(("The command", fit, command("predict", saved, table, "-o", scores)))
    cells = [[name, *(tables.figure(x, 2) for x in seconds)] for name, *seconds in rows]
    print(tables.table(["Through", "Fit, s", "Score, s"], cells))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["accuracy", "million"])
    datasets.add_data_option(parser)
    args = parser.parse_args()
    if args.part == "million":
        million()
    elif args.data is None:
        parser.error("the sets are read from files: pass --data DIR")
    else:
        accuracy(args.data)


if __name__ == "__main__":
    main()
