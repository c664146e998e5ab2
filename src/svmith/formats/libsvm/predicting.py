"""What `svm-predict` does: predictions as its output file has them, and their scores."""

from __future__ import annotations

from functools import partial
from typing import IO

import numpy as np

from svmith.estimators.pairs import vote
from svmith.estimators.probability import probabilities
from svmith.formats.libsvm.model import file_sign
from svmith.formats.libsvm.text import Examples, compacted
from svmith.formats.parts import Parts
from svmith.kernels import Vector

MARKS = 10  # of a one-class model with probabilities
_BLOCK_ROWS = 1 << 14


def has_probabilities(parts: Parts) -> bool:
    return bool(len(parts.prob_a) or len(parts.marks))


def laplace_note(scale: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale}"
    )


def predict(parts: Parts, examples: Examples, probability: bool) -> Vector:
    """For each row its prediction and then, if asked for and not in regression, probabilities."""
    if len(parts.classes) == 1:
        return np.tile([parts.classes[0], 1.0][: 1 + probability], (len(examples.y), 1))
    centers, X = parts.expansion.centers, examples.X
    if parts.expansion.kernel.name == "precomputed":
        if (needed := centers.max(initial=0)) >= X.shape[1]:
            raise ValueError(
                f"The model needs each row's kernel value with training row {needed:,}, but the "
                f"indices in '{examples.name}' end at {X.shape[1] - 1:,}. Give all those values."
            )
        X, centers = X[:, np.append(centers, 0)].toarray(), np.arange(len(centers))
    else:
        centers, X = compacted(centers, X)[1]
    values = partial(parts.with_expansion(centers=centers).expansion.values, X)
    k = len(parts.classes)
    if parts.regresses:
        return values(accuracy=1e-9)  # they are printed in full
    if not k:
        found = values(accuracy=1e-6 if probability else np.inf)[:, 0]
        inside = (np.searchsorted(parts.marks, found, "right") / MARKS).clip(0.001, 0.999)
        shares = [inside, 1 - inside] if probability else []
        return np.column_stack([np.where(found > 0, 1.0, -1.0), *shares])
    if not probability:
        return parts.classes[values(accuracy=np.inf, then=lambda x: vote(x, k)), None].astype(float)
    A, B = parts.prob_a, parts.prob_b * file_sign(k)
    likely = values(accuracy=1e-6, then=lambda x: probabilities(x, A, B, k))
    return np.column_stack([parts.classes[likely.argmax(axis=1)], likely])


def write_predictions(parts: Parts, table: Vector, stream: IO[str]) -> None:
    """Write what `predict` returned."""
    if table.shape[1] > 1:
        labels = " ".join(map(str, parts.classes))
        stream.write(f"labels {labels}\n" if labels else "label normal outlier\n")
    line = "%.17g" + " %g" * (table.shape[1] - 1) + "\n"
    for first in range(0, len(table), _BLOCK_ROWS):
        block = table[first : first + _BLOCK_ROWS]
        stream.write(line * len(block) % tuple(block.ravel().tolist()))


def regression_scores(y: Vector, predicted: Vector) -> dict[str, float]:
    """By their names in the result lines. The correlation of a constant is NaN."""
    a, b = y - y.mean(), predicted - predicted.mean()
    with np.errstate(all="ignore"):
        return {
            "Mean squared error": ((y - predicted) ** 2).mean(),
            "Squared correlation coefficient": (a @ b) ** 2 / ((a @ a) * (b @ b)),
        }
