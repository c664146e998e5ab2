"""`AutoSVC` on raw text, beside TF-IDF of words and characters with scikit-learn's `LinearSVC`.

accuracy: both learn from four fifths of a table and are tested on the rest. svmith gets every
column, and its time includes tuning, calibration and the held-out score. The peer gets the text
columns joined, and is not tuned. The error is that of the difference, on paired rows.

memory: the peak of a process that fits 200,000 documents, each made of the halves of two reviews.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import svmith
from benchmarks.datasets import add_data_option
from benchmarks.linear import FEATURES
from benchmarks.tables import figure, ratio, row, table
from benchmarks.timing import isolated, peak_megabytes, time_limit

NAMES = ["sms-spam", "hotel-reviews-zh", "banking77", "clothing-reviews"]


def read(data, name):
    frame = pd.read_parquet(Path(data, "text", f"{name}.parquet"))
    return frame.drop(columns="class"), frame["class"]


def joined(X):
    return (X["title"].fillna("") + " " if "title" in X else "") + X["text"].fillna("")


def race(data, name, seed):
    X, X_test, y, y_test = train_test_split(*read(data, name), test_size=0.2, random_state=seed)
    svmith.AutoSVC().fit(X[:600], y[:600])
    words = (TfidfVectorizer(sublinear_tf=True, **options) for options in FEATURES.values())
    peer = make_pipeline(make_union(*words), LinearSVC())
    hits, seconds = [], []
    for model, train, test in (svmith.AutoSVC(), X, X_test), (peer, joined(X), joined(X_test)):
        time.sleep(0.1)
        with time_limit(120):
            start = time.perf_counter()
            model.fit(train, y)
            seconds.append(time.perf_counter() - start)
        hits.append((model.predict(test) == y_test).to_numpy(float))
    gain = hits[0] - hits[1]
    difference = f"{100 * gain.mean():+.2f} ± {100 * gain.std() / len(gain) ** 0.5:.2f}"
    scores = [f"{each.mean():.2%}" for each in hits]
    return [name, *scores, difference, *map(figure, seconds), ratio(seconds[1] / seconds[0])]


def many_documents(data, count=200_000):
    X, y = read(data, "clothing-reviews")
    texts, y = X["text"].dropna().to_numpy(object), y[X["text"].notna()].to_numpy()
    random = np.random.default_rng(0)
    firsts = random.integers(len(y), size=count)
    seconds = np.empty_like(firsts)
    for label in np.unique(y):
        own = y[firsts] == label
        seconds[own] = random.choice(np.flatnonzero(y == label), own.sum())
    pairs = zip(texts[firsts], texts[seconds], strict=True)
    X = pd.DataFrame({"text": [a[: len(a) // 2] + b[len(b) // 2 :] for a, b in pairs]})
    model = svmith.AutoSVC().fit(X, y[firsts])
    fitted = model.best_estimator_.shape_fit_[0]
    sizes = [f"{x:,}" for x in (count, X["text"].str.len().sum(), fitted)]
    return [*sizes, figure(peak_megabytes() / 1024)]


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "memory"])
    parser.add_argument("--seed", type=int, default=0, help="of the split; svmith was tuned on 1")
    add_data_option(parser)
    args = parser.parse_args()
    if args.part == "memory":
        header = ["Documents", "Characters", "Distinct rows in the last fit", "Peak memory (GiB)"]
        print(table(header, [isolated(many_documents, args.data)]))
        return
    print(
        table(["Set", "svmith", "Peer", "Difference (points)", "svmith (s)", "Peer (s)", "Ratio"])
    )
    for name in NAMES:
        print(row(isolated(race, args.data, name, args.seed)), flush=True)


if __name__ == "__main__":
    main()
