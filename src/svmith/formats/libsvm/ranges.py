"""Linear scaling of features and labels, and the range file that records it."""

import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.readers.libsvm_rows import MAX_INDEX
from svmith.data.readers.source import Source
from svmith.formats.libsvm.text import (
    BLOCK_VALUES,
    Examples,
    compacted,
    format_numbers,
    format_rows,
    spread,
)
from svmith.preprocessing.scaling import Vector, column_ranges

Limits = tuple[float, float]


class Ranges(NamedTuple):
    """Each feature in `indices` is mapped from its `low` and `high` to `limits`, the rest to 0."""

    limits: Limits
    indices: NDArray[Any]  # rising
    low: Vector
    high: Vector
    labels: tuple[Limits, Limits] | None = None  # their limits, then their range

    def with_first_of(self, other: Ranges) -> Ranges:
        """Put the first feature of `other` before these."""
        return self._replace(
            indices=np.append(other.indices[0], self.indices),
            low=np.append(other.low[0], self.low),
            high=np.append(other.high[0], self.high),
        )


def measure_ranges(examples: Examples, limits: Limits) -> Ranges:
    """The ranges of the features that vary. A pair that is left out counts as 0.

    svm-scale makes one exception, which is kept here: a row without index 0 has no such feature.
    """
    indices, (X,) = compacted(examples.X)
    low, high = column_ranges(X)
    if indices[0] == 0:
        listed = X.data[X.indices == 0]
        low[0], high[0] = listed.min(), listed.max()
    varies = low < high
    return Ranges(limits, indices[varies], low[varies], high[varies])


def write_ranges(ranges: Ranges, stream: IO[str]) -> None:
    if ranges.labels:
        stream.writelines(["y\n", *map(format_numbers, ranges.labels)])
    table = np.column_stack([ranges.indices, ranges.low, ranges.high]).tolist()
    stream.writelines(["x\n", *map(format_numbers, [ranges.limits, *table])])


def read_ranges(path: str) -> Ranges:
    before, found, after = "".join(Source(path).lines()).partition("x")
    try:
        words = before.split()
        numbers = np.array(after.split(), np.float64)
        ends = np.array(words[1:], np.float64).reshape(2 * bool(words), 2)
        lower, upper = numbers[:2].tolist()
        table = numbers[2:].reshape(-1, 3)
        indices, low, high = table[np.unique(table[:, 0], return_index=True)[1]].T
        sound: Any = (
            found and words[:1] in ([], ["y"]) and np.isfinite([*numbers, *ends.flat]).all()
        )
        sound = sound and np.array_equal(indices, indices.round().clip(0, MAX_INDEX))
    except ValueError:
        sound = False
    if not sound:
        raise ValueError(
            f"'{path}' is not a range file: that has the line x, a line with the two limits, and "
            "a line 'index minimum maximum' for each feature. Give a file that option -s wrote."
        )
    varies = low != high
    labels = (tuple(ends[0]), tuple(ends[1])) if words else None
    return Ranges((lower, upper), indices[varies].astype(int), low[varies], high[varies], labels)


def _mapped(values: Vector, limits: Limits, low: Any, high: Any) -> Vector:
    lower, upper = limits
    with np.errstate(all="ignore"):
        between = lower + (upper - lower) * (values - low) / (high - low)
    mapped = np.where(values == low, lower, np.where(values == high, upper, between))
    if not np.isfinite(mapped).all():
        raise ValueError(
            "A scaled value is not finite: a range is empty, or the values are too large for "
            "float64. Check the range file and the data."
        )
    return mapped


def scaled_text(examples: Examples, ranges: Ranges) -> Iterator[str]:
    """Yield the scaled rows as blocks of lines, without the pairs that come to 0."""
    limits, indices, low, high, labels = ranges
    y = _mapped(examples.y, labels[0], *labels[1]) if labels else examples.y
    X = examples.X.copy()
    X.resize(len(y), max(X.shape[1], indices.max(initial=0) + 1))
    X = X[:, indices]
    # Only the columns in which 0 becomes another number have to be filled in.
    fills = (_mapped(np.zeros(len(indices)), limits, low, high) != 0) & (indices > 0)
    filled = np.flatnonzero(fills)
    step = max(1, BLOCK_VALUES // (len(filled) + X.nnz // len(y) + 1))
    count = 0
    for first in range(0, len(y), step):
        block = X[first : first + step]
        dense = _mapped(block[:, filled].toarray(), limits, low[filled], high[filled])
        at = block.indices
        block.data = np.where(fills[at], 0, _mapped(block.data, limits, low[at], high[at]))
        rest = spread(dense, filled)
        block = block + sparse.csr_matrix((rest.data, rest.indices, rest.indptr), block.shape)
        count += block.nnz
        yield from format_rows(y[first : first + step, None], spread(block, indices), "%g")
    if count > 2 * examples.X.nnz:
        warnings.warn(
            f"Scaling turned {examples.X.nnz:,} pairs into {count:,}. If no value is negative, "
            "-l 0 keeps the rows sparse.",
            stacklevel=2,
        )
