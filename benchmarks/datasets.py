"""The benchmarks' data: public sets from a folder, and seeded synthetic sets that need none."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file, make_classification, make_friedman1
from sklearn.preprocessing import normalize, scale


class Split(NamedTuple):
    """Training rows and held-out rows. Classes are integers from 0; targets are floats."""

    X: np.ndarray | sparse.csr_matrix
    y: np.ndarray
    X_test: np.ndarray | sparse.csr_matrix
    y_test: np.ndarray


def clusters(rows, columns, informative, classes):
    return make_classification(
        rows, columns, n_informative=informative, n_classes=classes, flip_y=0.03, random_state=0
    )


def documents(rows, words, length):
    """Unit-length word counts with Zipf frequencies, labeled by a noisy linear rule."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(10, words + 10)
    columns = rng.choice(words, rows * length, p=frequency / frequency.sum())
    counts = (np.ones(len(columns)), (np.arange(len(columns)) // length, columns))
    X = normalize(sparse.csr_matrix(counts, shape=(rows, words)))
    score = X @ rng.normal(size=words) + rng.normal(scale=0.3, size=rows)
    return X, (score > np.median(score)).astype(int)


def _rings(rows, columns):
    """Two classes in alternating shells around the origin, with a few labels flipped."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, ((2 * np.linalg.norm(X, axis=1)).astype(int) + (rng.random(rows) < 0.01)) % 2


def _one_hot(rows, columns, levels):
    """Categories of uneven frequency, labeled by a noisy sum of their effects."""
    rng = np.random.default_rng(0)
    codes = (levels * rng.random((rows, columns)) ** 2).astype(int)
    score = rng.normal(size=(columns, levels))[np.arange(columns), codes].sum(axis=1)
    score += rng.normal(size=rows)
    return np.eye(levels)[codes].reshape(rows, -1), (score > np.median(score)).astype(int)


SYNTHETIC = {
    "synthetic-narrow": lambda: clusters(20_000, 12, 8, 2),
    "synthetic-wide": lambda: clusters(5_000, 400, 30, 2),
    "synthetic-classes": lambda: clusters(10_000, 20, 12, 8),
    "synthetic-regression": lambda: make_friedman1(10_000, noise=1.0, random_state=0),
    "synthetic-sparse": lambda: documents(5_000, 20_000, 60),
    "synthetic-rings": lambda: _rings(375_000, 2),
    "synthetic-one-hot": lambda: _one_hot(12_000, 15, 20),
    "synthetic-100-classes": lambda: clusters(10_000, 30, 20, 100),
    "synthetic-1000-columns": lambda: clusters(5_000, 1_000, 40, 2),
    "synthetic-10000-columns": lambda: clusters(1_000, 10_000, 40, 2),
}


def add_data_option(parser: argparse.ArgumentParser) -> None:
    """Give a benchmark's command line the `--data DIR` option."""
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="folder that holds bench/ and uci/"
    )


def read(data: Path | None, name: str):
    """All rows of a set as `X, y`, unscaled and in the file's order.

    `name` is a key of `SYNTHETIC`, or the stem of `bench/NAME.parquet`, `bench/NAME.svm.gz` or
    `uci/NAME.csv` under `data`. A table's last column is the label, or a regression target if it
    is called `target`.
    """
    if name in SYNTHETIC:
        return SYNTHETIC[name]()
    if data is None:
        raise ValueError(f"The set {name!r} is read from a file: pass --data DIR.")
    if (path := Path(data, "bench", f"{name}.svm.gz")).exists():
        X, labels = load_svmlight_file(path)
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)  # 32-bit indices
        return X, np.unique(labels, return_inverse=True)[1]
    if (path := Path(data, "bench", f"{name}.parquet")).exists():
        frame = pd.read_parquet(path)
    else:
        frame = pd.read_csv(Path(data, "uci", f"{name}.csv"))
    last = frame.iloc[:, -1]
    y = last.to_numpy(float) if last.name == "target" else pd.factorize(last, sort=True)[0]
    return frame.iloc[:, :-1].to_numpy(float), y


def load(data: Path | None, name: str, rows: int | None = None, standardize: bool = True) -> Split:
    """Shuffle a set, keep its first `rows` rows and hold out a fifth of them.

    `standardize` applies to dense columns and to a regression target; sparse rows stay as they are.
    """
    X, y = read(data, name)
    order = np.random.RandomState(0).permutation(len(y))[:rows]
    X, y = X[order], y[order]
    if not sparse.issparse(X):
        X = np.ascontiguousarray(scale(X) if standardize else X)
    if standardize and y.dtype.kind == "f":
        y = scale(y)
    cut = int(0.8 * len(y))
    return Split(X[:cut], y[:cut], X[cut:], y[cut:])
