"""What `svm-predict` does: predictions as its output file has them, and their scores."""

from typing import IO

import numpy as np

from svmith.formats.libsvm.model import LibsvmModel
from svmith.formats.libsvm.text import Examples, compacted
from svmith.kernels import Vector

MARKS = 10  # of a one-class model with probabilities
_BLOCK_ROWS = 1 << 14


def has_probabilities(content: LibsvmModel) -> bool:
    return bool(content.model.calibration or len(content.noise) or len(content.marks))


def laplace_note(scale: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale}"
    )


def predict(content: LibsvmModel, examples: Examples, probability: bool) -> Vector:
    """For each row its prediction and then, if asked for and not in regression, probabilities."""
    model = content.model
    if len(model.classes) == 1:
        return np.tile([model.classes[0], 1.0][: 1 + probability], (len(examples.y), 1))
    centers = model.expansion.centers
    X = examples.X
    if model.expansion.kernel.is_precomputed:
        if (needed := centers.max(initial=0)) >= X.shape[1]:
            raise ValueError(
                f"The model needs each row's kernel value with training row {needed:,}, but the "
                f"indices in '{examples.name}' end at {X.shape[1] - 1:,}. Give all those values."
            )
        X = X[:, np.append(centers, 0)].toarray()
        centers = np.arange(len(centers))
    else:
        centers, X = compacted(centers, X)[1]
    model = model.with_expansion(centers=centers)
    if model.kind == "regression":
        return model.predict(X, accuracy=1e-9)[:, None]  # they are printed in full
    if model.kind == "one_class":
        values = model.decision_function(X, accuracy=1e-6 if probability else np.inf)
        labels = np.where(values > 0, 1.0, -1.0)  # to LIBSVM, the boundary lies outside
        inside = (np.searchsorted(content.marks, values, "right") / MARKS).clip(0.001, 0.999)
        return np.column_stack([labels, inside, 1 - inside] if probability else [labels])
    if not probability:
        return model.predict(X)[:, None].astype(float)
    chances = model.predict_proba(X, accuracy=1e-6)
    return np.column_stack([model.classes[chances.argmax(axis=1)], chances])


def write_predictions(content: LibsvmModel, table: Vector, stream: IO[str]) -> None:
    """Write what `predict` returned."""
    if table.shape[1] > 1:
        labels = " ".join(map(str, content.model.classes))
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
            "Squared correlation coefficient": float((a @ b) ** 2 / ((a @ a) * (b @ b))),
        }
