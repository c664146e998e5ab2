"""The two tables and the figure of Xiao and Cai (2009), beside the published numbers.

With --race, times `svmith compare --protocol paper` against scikit-learn instead.

DIR/uci/ holds the paper's 14 sets as CSV files, with the label last and missing values set to the
median. Cells are Q in %, unscaled and then scaled to [-1, 1], from one draw of the folds. The
checks allow 1 point on the KNN means and the scaled SVM mean, 2 on the unscaled SVM mean, and 3 on
each iris and wine cell.

In the race, svmith's time is the whole command in a new process, with compiled code already cached.
The peer uses the same folds and all cores, with SVC, KNeighborsClassifier and a SciPy PNN that
shares its distances; its start-up is not counted.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import svmith
from benchmarks import tables
from benchmarks.normalization_peer import peer_scores

CLASSIFIERS, METHODS = ("knn", "pnn", "svm"), ("none", "symmetric")
# Table 1: Q in % for each classifier, unscaled and then scaled.
PUBLISHED = {
    "auto-mpg": (81.6, 83.2, 82.7, 85.6, 84.2, 90.4),
    "breast-w": (96.6, 96.6, 97.4, 97.4, 97.1, 97.3),
    "clean1": (85.1, 83.0, 87.0, 88.0, 85.1, 96.2),
    "diabetes": (70.4, 72.9, 73.6, 77.2, 74.8, 78.5),
    "flag": (81.1, 82.8, 78.4, 82.9, 86.7, 88.4),
    "glass": (89.1, 89.5, 91.9, 90.4, 92.1, 92.3),
    "hayes-roth": (74.2, 71.4, 84.8, 84.3, 90.4, 90.6),
    "heart-cleveland": (81.3, 83.6, 78.5, 82.5, 85.3, 87.9),
    "heart-statlog": (66.7, 78.9, 68.9, 83.7, 73.7, 84.8),
    "iris": (97.3, 96.9, 98.2, 98.0, 98.0, 98.4),
    "segment": (98.7, 98.8, 99.0, 99.2, 99.0, 99.4),
    "sonar": (82.7, 83.1, 88.9, 90.9, 92.3, 92.8),
    "vehicle": (83.1, 85.4, 82.8, 85.3, 89.5, 92.9),
    "wine": (80.1, 97.4, 85.0, 98.5, 91.9, 99.2),
}
PUBLISHED_MEANS = {  # Table 2
    ("pnn", "standard"): (85.5, 88.9),
    ("svm", "standard"): (88.3, 92.1),
    ("pnn", "wide"): (85.8, 89.1),
    ("svm", "wide"): (90.1, 92.2),
}
FURTHER = [digit * 10.0**power for power in range(-5, 3) for digit in range(1, 10)] + [1000]
TABLE_1_GRIDS = {"knn": None, "pnn": "wide", "svm": "standard"}
# The points by which our figures may differ from Table 1. The folds are not the paper's.
TOLERANCES = {
    ("mean", "knn", "none"): 1,
    ("mean", "knn", "symmetric"): 1,
    ("mean", "svm", "none"): 2,
    ("mean", "svm", "symmetric"): 1,
} | {(name, c, m): 3 for name in ("iris", "wine") for c in CLASSIFIERS for m in METHODS}


def load(paths):
    frames = {path.stem: pd.read_csv(path) for path in paths}
    return {name: (frame.iloc[:, :-1], frame.iloc[:, -1]) for name, frame in frames.items()}


def mean_q(study, **fields):
    return 100 * np.mean([result.accuracy for result in study.select(**fields)])


def arrow(unscaled, scaled):
    return f"{unscaled:.1f} → {scaled:.1f}"


def print_table_1(study):
    """Print it, and return the cells that are outside their tolerance."""
    header = [f"{c.upper()}, {who}" for c in CLASSIFIERS for who in ("paper", "ours")]
    print(tables.table(["Data", *header]))
    misses = []
    for name, figures in (PUBLISHED | {"mean": np.mean([*PUBLISHED.values()], axis=0)}).items():
        cells, which = [], {} if name == "mean" else {"data": name}
        for classifier, theirs in zip(CLASSIFIERS, np.reshape(figures, (3, 2)), strict=True):
            which |= {"classifier": classifier, "grid": TABLE_1_GRIDS[classifier]}
            ours = [mean_q(study, normalization=method, **which) for method in METHODS]
            cells += [arrow(*theirs), arrow(*ours)]
            for method, gap in zip(METHODS, ours - theirs, strict=True):
                if abs(gap) > TOLERANCES.get((name, classifier, method), np.inf):
                    misses.append(f"{name}, {classifier}, {method}: {gap:+.2f} points")
        print(tables.row([name, *cells]))
    return misses


def print_table_2(study, further):
    ends = {
        (entry["classifier"], entry["grid"], entry["normalization"]): entry["at_ends"]
        for entry in study.gamma_distribution()
    }
    print(tables.table(["Classifier", "Grid", "Paper", "Ours", "Best gamma at an end, ours"]))
    for (name, grid), theirs in PUBLISHED_MEANS.items():
        ours = [mean_q(study, classifier=name, grid=grid, normalization=m) for m in METHODS]
        shares = " → ".join(f"{ends[name, grid, method]:.0%}" for method in METHODS)
        print(tables.row([name.upper(), grid, arrow(*theirs), arrow(*ours), shares]))
    ours = [mean_q(further, normalization=m) for m in METHODS]
    print(tables.row(["PNN", "wide, continued to 1,000", "", arrow(*ours), ""]))


def draw_figure(study, path):
    """Figure 1: how often each gamma of the wide grid was a fold's best."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    entries = [entry for entry in study.gamma_distribution() if entry["grid"] == "wide"]
    for panel, entry in zip(panels.T.flat, entries, strict=True):
        scaled = entry["normalization"] != "none"
        shares = 100 * np.array(entry["counts"]) / sum(entry["counts"])
        panel.bar(range(len(shares)), shares, color="#1f6fb2" if scaled else "#777777")
        panel.set_xticks(range(0, len(shares), 9), [f"{gamma:g}" for gamma in entry["gammas"][::9]])
        title = f"{entry['classifier'].upper()}, {'scaled to [-1, 1]' if scaled else 'unscaled'}"
        panel.set_title(title, fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Best gamma", fontsize=10)
    figure.supylabel("% of folds", fontsize=10)
    figure.savefig(path)


def run_command(paths):
    """The seconds that the whole command takes in a new process, and its JSON."""
    command = [sys.executable, "-m", "svmith", "compare", *paths, "--protocol", "paper", "--json"]
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - start, json.loads(output)


def race(paths, limit):
    run_command(paths[-1:])  # compiles what is not yet compiled
    ours, outcome = run_command(paths)
    print(f"svmith took {ours:.1f} s.", file=sys.stderr)
    data = load(paths)
    summaries = svmith.compare(data, protocol="paper", classifiers="knn").tables
    problems = {x.data: (*data[x.data], np.array(x.folds)) for x in summaries}
    theirs, scores = peer_scores(problems, outcome["grids"], limit * ours)
    stopped = len(scores) < len(outcome["results"])
    gaps = [
        100 * abs(x["accuracy"] - scores[key])
        for x in outcome["results"]
        if (key := (x["data"], x["classifier"], x["normalization"])) in scores
    ]
    header = [
        "svmith, s",
        "scikit-learn, s",
        "Ratio",
        "Cells compared",
        "Equal",
        "Largest gap in Q",
    ]
    times = [tables.figure(ours), "> " * stopped + tables.figure(theirs)]
    agreement = [len(gaps), sum(gap < 1e-9 for gap in gaps), f"{max(gaps, default=np.nan):.2f}"]
    print(tables.table(header, [[*times, tables.ratio(theirs / ours, stopped), *agreement]]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds uci/")
    parser.add_argument("--figure", default="best_gamma.png", help="where to write the figure")
    parser.add_argument("--seed", type=int, default=0, help="for the folds of the tables")
    parser.add_argument("--race", action="store_true")
    parser.add_argument("--limit", type=float, default=30, help="the ratio that ends a race")
    arguments = parser.parse_args()
    paths = [arguments.data / "uci" / f"{name}.csv" for name in PUBLISHED]
    if arguments.race:
        race(paths, arguments.limit)
        return
    data, options = load(paths), {"protocol": "paper", "random_state": arguments.seed}
    study = svmith.compare(data, grid=["standard", "wide"], **options)
    misses = print_table_1(study)
    print()
    print_table_2(study, svmith.compare(data, classifiers="pnn", gammas=FURTHER, **options))
    draw_figure(study, arguments.figure)
    print(f"\n{len(TOLERANCES) - len(misses)} of {len(TOLERANCES)} checks are within tolerance.")
    for miss in misses:
        print(f"Outside: {miss}")


if __name__ == "__main__":
    main()
