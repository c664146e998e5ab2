"""Scores of predictions that arrive in blocks, in memory that does not grow with the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
_SAMPLE_VALUES = 1 << 21


class Sample:
    """A seeded, uniform sample of the rows of some arrays, in order. It is all of a few rows."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.parts = list[Any]()
        self._keys = np.empty(0)
        self._random = np.random.default_rng(0)

    def add(self, *arrays: Any) -> None:
        keys = self._random.random(arrays[0].shape[0])
        new = np.flatnonzero(keys < (self._keys.max() if len(self._keys) == self.size else 1))
        keys = np.concatenate([self._keys, keys[new]])
        parts = [array[new] for array in arrays]
        if self.parts:
            parts = [_stacked(*pair) for pair in zip(self.parts, parts, strict=True)]
        kept = np.sort(np.argpartition(keys, min(self.size, len(keys)) - 1)[: self.size])
        self._keys = keys[kept]
        self.parts = [part[kept] for part in parts]


def _stacked(first: Any, second: Any) -> Any:
    if sparse.issparse(first):
        return sparse.vstack([first, second], "csr")
    return np.concatenate([first, second])


class ClassMetrics:
    """Counts by true and predicted class. The code -1 is a true label that the model lacks."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self.labels = list(labels)
        self.counts = np.zeros((len(labels) + 1, len(labels)), np.int64)
        self.sample = Sample(min(_SAMPLE_VALUES // len(labels), 200_000))
        self._loss = 0.0

    def add(self, true: Array, predicted: Array, probabilities: Array | None = None) -> None:
        np.add.at(self.counts, (true, predicted), 1)
        if probabilities is not None and (known := np.flatnonzero(true >= 0)).size:
            self._loss -= np.log(np.maximum(probabilities[known, true[known]], 1e-15)).sum()
            self.sample.add(true[known], probabilities[known])

    def scores(self) -> dict[str, Any]:
        counts = self.counts[:-1]
        n_rows = int(self.counts.sum())
        hits = counts.diagonal()
        sizes = counts.sum(axis=1)
        calls = self.counts.sum(axis=0)
        accuracy = hits.sum() / n_rows
        n_unknown = int(self.counts[-1].sum())
        scores: dict[str, Any] = {
            "rows": n_rows,
            "accuracy": float(accuracy),
            "standard_error": float(np.sqrt(accuracy * (1 - accuracy) / n_rows)),
            "baseline": float(sizes.max() / n_rows),
            # Labels that the model lacks count as one more class, of which it finds no row.
            "balanced_accuracy": float(
                (hits / np.maximum(sizes, 1)).sum() / ((sizes > 0).sum() + (n_unknown > 0))
            ),
            "rows_of_unknown_classes": n_unknown,
        }
        if self.sample.parts:
            scores["log_loss"] = float(self._loss / sizes.sum())
            scores["roc_auc"] = _mean_auc(*self.sample.parts)
        classes = [
            {
                "label": label,
                "rows": int(size),
                "precision": float(hit / called) if called else None,
                "recall": float(hit / size) if size else None,
                "f1": float(2 * hit / (size + called)) if size + called else None,
            }
            for label, hit, size, called in zip(self.labels, hits, sizes, calls, strict=True)
        ]
        return scores | {"classes": classes, "confusion": counts.tolist()}


def _mean_auc(true: Array, probabilities: Array) -> float | None:
    """Each class against the rest, averaged over the classes that occur."""
    from sklearn.metrics import roc_auc_score

    present = np.unique(true)
    if len(present) < 2:
        return None
    present = present[-1:] if probabilities.shape[1] == 2 else present
    return float(np.mean([roc_auc_score(true == c, probabilities[:, c]) for c in present]))


class ValueMetrics:
    """Sums of a regression's errors."""

    def __init__(self) -> None:
        self.sample = Sample(2000)
        self._n_rows = 0
        self._mean = self._spread = self._absolute = self._squares = 0.0

    def add(self, true: Array, predicted: Array) -> None:
        # Merging each block's own mean and spread keeps a large offset from costing digits.
        total = self._n_rows + len(true)
        shift = true.mean() - self._mean
        self._spread += true.var() * len(true) + shift**2 * self._n_rows * len(true) / total
        self._mean = self._mean + shift * len(true) / total
        self._n_rows = total
        self._absolute += np.abs(true - predicted).sum()
        self._squares += np.square(true - predicted).sum()
        self.sample.add(true, predicted)

    def scores(self) -> dict[str, Any]:
        return {
            "rows": self._n_rows,
            "r2": float(1 - self._squares / self._spread) if self._spread else None,
            "baseline": 0.0,
            "rmse": float(np.sqrt(self._squares / self._n_rows)),
            "mae": float(self._absolute / self._n_rows),
            "baseline_rmse": float(np.sqrt(self._spread / self._n_rows)),
        }
