"""Rows of ``index:value`` pairs, as LIBSVM's programs read and write them.

In this package, a matrix holds the feature with index j in column j, unless it is compacted.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.cells import parse_numbers
from svmith.data.readers.libsvm_rows import all_rows
from svmith.data.readers.source import Source

BLOCK_VALUES = 1 << 18


class Examples(NamedTuple):
    """The rows of a data file."""

    name: str
    y: NDArray[np.float64]
    X: sparse.csr_matrix
    lines: Any  # of each row in the file

    def refuse(self, rows: NDArray[Any], fault: str) -> None:
        """Raise an error about the first of `rows`, if there is one."""
        if len(rows):
            raise ValueError(f"Line {self.lines[rows[0]]:,} of '{self.name}' {fault}")


def read_examples(path: str) -> Examples:
    """Read a data file, in which every row has a number for its label."""
    source = Source(path)
    source.decode("utf-8")
    lines, labels, X = all_rows(source)
    y = parse_numbers(labels, ".")[0]
    examples = Examples(path, y, X, lines)
    examples.refuse(
        np.flatnonzero(~np.isfinite(y)),
        "does not start with a number. Each line needs a label, then index:value pairs; if the "
        "label is unknown, write 0.",
    )
    examples.refuse(
        np.searchsorted(X.indptr, np.flatnonzero(~np.isfinite(X.data)), "right") - 1,
        "holds NaN or infinity. Write a number there, or leave the pair out for 0.",
    )
    return examples


def compacted(*matrices: Any) -> tuple[NDArray[Any], list[sparse.csr_matrix]]:
    """The indices in use, and the matrices with only those columns (at least one)."""
    indices = np.concatenate([matrix.indices for matrix in matrices])
    few = indices.max(initial=0) < len(indices)  # then counting is quicker than sorting
    used = np.flatnonzero(np.bincount(indices)) if few else np.unique(indices)
    used = used if len(used) else np.ones(1, used.dtype)
    return used, [
        sparse.csr_matrix(
            (matrix.data, np.searchsorted(used, matrix.indices), matrix.indptr),
            (matrix.shape[0], len(used)),
        )
        for matrix in matrices
    ]


def spread(matrix: Any, indices: NDArray[Any]) -> sparse.csr_matrix:
    """Undo `compacted`: move each column to its entry in the rising `indices`."""
    matrix = sparse.csr_matrix(matrix)
    shape = matrix.shape[0], indices.max(initial=0) + 1
    return sparse.csr_matrix((matrix.data, indices[matrix.indices], matrix.indptr), shape)


def format_rows(heads: NDArray[np.float64], X: sparse.csr_matrix, spec: str) -> Iterator[str]:
    """Yield lines in blocks: each row of `heads` in full, then its pairs in the format `spec`."""
    step = max(1, BLOCK_VALUES * len(heads) // max(1, X.nnz + heads.size))
    head = "%.17g " * heads.shape[1]
    pair = f"%d:{spec} "
    for first in range(0, len(heads), step):
        block = X[first : first + step]
        rows = zip(
            heads[first : first + step].tolist(), np.diff(block.indptr).tolist(), strict=True
        )
        template = "".join([f"{head % tuple(numbers)}{pair * count}\n" for numbers, count in rows])
        fields: list[Any] = [0] * (2 * block.nnz)
        fields[::2] = block.indices.tolist()
        fields[1::2] = block.data.tolist()
        yield template % tuple(fields)


def format_numbers(numbers: Sequence[float] | NDArray[Any], *words: str) -> str:
    """One line of `words`, then numbers in full."""
    return " ".join([*words, *(f"{number + 0:.17g}" for number in numbers)]) + "\n"
