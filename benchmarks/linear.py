"""Time `LinearSVC` and `LinearSVR` beside scikit-learn and LIBLINEAR's multi-core version.

Every contender starts at its default tolerance, which is tightened tenfold, up to four times, until
its objective is within 1e-3 of the best that any has found. A peer that never gets there keeps its
last time, as a lower bound. LIBLINEAR runs its solvers for the objective with and without threads,
on input that is already in its own form. The fastest peer counts, and one that takes a second
longer than another is stopped. svmith's solvers were tuned on the set `tuning`.
"""

import argparse
import os
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
import sklearn.svm
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import svmith
from benchmarks import datasets
from benchmarks.tables import figure, ratio, row, table
from benchmarks.timing import isolated, preload, time_limit

L1, HINGE = {"penalty": "l1"}, {"loss": "hinge"}
FEATURES = {
    "words": {"ngram_range": (1, 2)},
    "characters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}
SETS = {
    "fresh": [
        ("sms-spam words", {}),
        ("hotel-reviews-zh characters", {}),
        ("banking77 words", {}),
        ("banking77 characters", {}),
        ("reuters-train", {}),
        ("million-documents", {}),
        ("thousand-rows", {}),
        ("ijcnn1-train", {}),
        ("letter", {}),
        ("usps-train", {}),
        ("synthetic-1000-columns", {}),
        ("synthetic-10000-columns", {}),
        ("million-rows", {}),
        ("sms-spam characters", L1),
        ("banking77 words", L1),
        ("spambase", L1),
        ("reuters-train", HINGE),
        ("cod-rna-train", HINGE),
        ("cadata", {}),
    ],
    "tuning": [
        ("clothing-reviews words", {}),
        ("clothing-reviews characters", {}),
        ("synthetic-sparse", {}),
        ("a9a-train", {}),
        ("w8a", {}),
        ("svmguide3-train", {}),
        ("magic", {}),
        ("pendigits", {}),
        ("covtype-93k", {}),
        ("madelon", {}),
        ("clothing-reviews words", L1),
        ("optdigits", L1),
        ("clothing-reviews words", HINGE),
        ("magic", HINGE),
        ("cpu_act", {}),
    ],
}
SYNTHETIC = {
    "thousand-rows": lambda: datasets.clusters(1000, 30, 10, 2),
    "million-rows": lambda: datasets.clusters(10**6, 20, 10, 2),
    "million-documents": lambda: datasets.documents(10**6, 200_000, 30),
}
TIMEOUT = 20.0


def load(data, name):
    """The rows and targets of a case. Dense columns are standardized."""
    if name in SYNTHETIC:
        return SYNTHETIC[name]()
    if " " not in name:
        return datasets.load(data, name)[:2]
    stem, features = name.split()
    frame = pd.read_parquet(Path(data, "text", f"{stem}.parquet"))
    text = frame[max(frame, key=lambda column: frame[column].astype(str).str.len().sum())]
    X = TfidfVectorizer(sublinear_tf=True, **FEATURES[features]).fit_transform(text.fillna(""))
    return X.sorted_indices(), pd.factorize(frame.iloc[:, -1], sort=True)[0]


def objective(X, y, params, W):
    """The primal objective, in float64, of weights whose last row holds the intercepts."""
    scores = X @ W[:-1] + W[-1]
    if y.dtype.kind == "f":
        losses = np.abs(y - scores[:, 0])
    else:
        signs = np.where(y[:, None] == np.arange(y.max() + 1)[-W.shape[1] :], 1, -1)
        losses = np.maximum(1 - signs * scores, 0) ** (1 if params == HINGE else 2)
    return losses.sum() + (np.abs(W).sum() if params == L1 else (W**2).sum() / 2)


def estimator(library, X, y, params):
    """The default tolerance, a function that fits at a tolerance, and one that reads weights."""
    kind = library.LinearSVR if y.dtype.kind == "f" else library.LinearSVC
    return (
        1e-4,
        lambda tol: kind(**params, tol=tol, random_state=0).fit(X, y),
        lambda model: np.vstack([np.atleast_2d(model.coef_).T, model.intercept_]),
    )


def liblinear(flags, X, y):
    from liblinear import liblinearutil

    solver = int(flags.split()[1])
    problem = liblinearutil.problem(y, sparse.csr_matrix(X), bias=1)

    def weights(model):
        labels = [] if solver == 13 else model.get_labels()
        count = len(labels) if len(labels) > 2 else 1
        W = np.ctypeslib.as_array(model.w, (X.shape[1] + 1, count))
        return W[:, np.argsort(labels)] if count > 1 else W * (-1 if labels[:1] == [0] else 1)

    options = f"{flags} -B 1 -p 0 -q -e "
    default = 0.01 if solver in (2, 5) else 0.1
    return default, lambda tol: liblinearutil.train(problem, options + str(tol)), weights


def measure(name, X, y, params, goal, limit):
    """The seconds and the objective at the first tolerance that reaches the goal."""
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if name in ("svmith", "scikit-learn"):
        tol, fit, weights = estimator(svmith if name == "svmith" else sklearn.svm, X, y, params)
    else:
        tol, fit, weights = liblinear(name, X, y)

    def timed():
        time.sleep(0.1)
        with time_limit(limit):
            start = time.perf_counter()
            model = fit(tol)
            return time.perf_counter() - start, model

    if name == "svmith":
        timed()
    before = np.inf
    for attempt in range(5):
        seconds, model = timed()
        value = objective(X, y, params, weights(model))
        if value <= goal or value == before or attempt == 4:  # equal at the peer's max_iter
            break
        tol /= 10
        before = value
    repeats = min(3, int(0.4 / seconds))
    return min([seconds] + [timed()[0] for _ in range(repeats)]), value


def race(data, name, params):
    """One row of the table, and the ratio."""
    X, y = load(data, name)
    threads = f"-m {os.cpu_count()}"
    if y.dtype.kind == "f":
        solvers = ["-s 13"]
    elif params:
        solver = "-s 5" if params == L1 else "-s 3"
        solvers = [solver, f"{solver} {threads}"]
    else:  # the dual solvers do not converge on dense rows that outnumber the columns
        duals = ["-s 1", f"-s 1 {threads}"] if sparse.issparse(X) or len(X) < X.shape[1] else []
        solvers = [*duals, f"-s 2 {threads}"]
    ours, value = isolated(measure, "svmith", X, y, params, np.inf, 120)  # it may have to compile
    peers = {}
    limit = TIMEOUT
    for peer in (*solvers, "scikit-learn"):
        try:
            peers[peer] = isolated(measure, peer, X, y, params, value * 1.001, limit)
        except TimeoutError:
            peers[peer] = limit, np.inf
        if peers[peer][1] <= value * 1.001:
            limit = min(limit, peers[peer][0] + 1)
    best = min(value, *(found for _, found in peers.values()))
    reached = [peer for peer in peers if peers[peer][1] <= best * 1.001]
    fastest = min(reached or peers, key=lambda peer: peers[peer][0])

    def cell(*names):
        peer = min([x for x in names if x in reached] or names, key=lambda x: peers[x][0])
        return ("" if peer in reached else "> ") + figure(peers[peer][0] * 1000)

    speed = peers[fastest][0] / ours if value <= best * 1.001 else np.nan
    kind = "regression" if y.dtype.kind == "f" else f"{y.max() + 1} classes"
    cells = [", ".join([name, *params.values()]), f"{X.shape[0]:,} x {X.shape[1]:,}, {kind}"]
    cells += [figure(ours * 1000), cell("scikit-learn"), cell(*solvers)]
    return [*cells, ratio(speed, not reached), f"{value / best - 1:.0e}"], speed


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    datasets.add_data_option(parser)
    args = parser.parse_args()
    preload("benchmarks.datasets", "sklearn.feature_extraction.text", "svmith.estimators.linear")
    times = [f"{name} (ms)" for name in ("svmith", "scikit-learn", "LIBLINEAR")]
    print(table(["Case", "Size", *times, "Ratio", "svmith above the best objective"]))
    ratios = []
    for name, params in SETS[args.set]:
        cells, speed = race(args.data, name, params)
        ratios.append(speed)
        print(row(cells), flush=True)
    print(f"\nGeometric mean {ratio(geometric_mean(ratios))}, minimum {ratio(min(ratios))}.")


if __name__ == "__main__":
    main()
