"""The rows that encoders read. Several encoders may share a column, which is parsed once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.columns import Columns, Text, as_text_column, dense, sparse_columns
from svmith.data.measures import read_measure
from svmith.data.roles import Role
from svmith.preprocessing.scaling import Vector, column_ranges

Positions = NDArray[np.intp]


class Inputs:
    """A user's columns with their roles, which are none for a plain matrix of numbers."""

    def __init__(self, columns: Columns, roles: Sequence[Role], as_sparse: bool = False) -> None:
        self.columns = columns
        self.roles = roles
        self.as_sparse = as_sparse  # whether the outputs will be joined as a CSR matrix
        self.n_rows = columns.shape[0]
        self._measures: dict[int, Any] = {}

    def positions(self, *kinds: str) -> Positions:
        """Return the positions of the columns whose role is one of these kinds."""
        return np.flatnonzero([role.kind in kinds for role in self.roles])

    def text(self, position: int) -> Text:
        """Return one column as text."""
        return as_text_column(self.columns.get(position))

    def numbers(self, positions: Positions) -> Any:
        """Return the columns at the sorted positions as a new float64 matrix.

        A date is its days since 1970, and a missing value is NaN. Sparse columns give a CSR
        matrix. A cell that is infinite, or not of its column's kind, is refused.
        """
        given = self.columns.matrix
        if sparse.issparse(given):
            matrix = _select_sparse(given, positions)
        elif given is None:
            matrix = self._stack([self._measure(position) for position in positions.tolist()])
        elif len(positions) == given.shape[1]:
            matrix = given.astype(np.float64, order="C")
        else:
            matrix = given.take(positions, axis=1).astype(np.float64, order="C", copy=False)
        if np.isinf(matrix.data if sparse.issparse(matrix) else matrix).any():
            rows, outputs = (abs(matrix) == np.inf).nonzero()
            raise ValueError(
                f"Column '{self.columns.name(positions[outputs[0]])}' holds an infinite value in "
                f"row {self.columns.row_number(rows[0]):,}. Replace infinity with a number, or "
                "leave the cell empty."
            )
        return matrix

    def _measure(self, position: int) -> Any:
        if position not in self._measures:
            columns = self.columns
            role = self.roles[position] if self.roles else Role(columns.name(position), "number")
            self._measures[position] = read_measure(columns.get(position), role, columns.row_number)
        return self._measures[position]

    def _stack(self, parts: list[Any]) -> Any:
        if any(isinstance(part, pd.arrays.SparseArray) for part in parts):
            return sparse_columns(parts, self.n_rows)
        return np.array(parts, dtype=np.float64).reshape(len(parts), self.n_rows).T.copy()


class NumberSummary(NamedTuple):
    """The columns of numbers or dates that vary among the training rows."""

    columns: Positions
    medians: Vector
    missing_shares: Vector
    is_sparse: bool


class TrainingInputs(Inputs):
    """Rows to learn an encoding from. Each has a positive weight; None means 1 for all."""

    def __init__(self, columns: Columns, roles: Sequence[Role], weights: Vector | None) -> None:
        super().__init__(columns, roles)
        self.weights = weights

    @cached_property
    def summary(self) -> NumberSummary:
        """What the encoders of numbers and dates all need to know."""
        if self.roles:
            positions = self.positions("number", "date")
        elif sparse.issparse(self.columns.matrix):
            positions = np.unique(self.columns.matrix.indices).astype(np.intp)
        else:
            positions = np.arange(self.columns.shape[1])
        values = self.numbers(positions)
        low, high = column_ranges(values)
        varies = low < high
        if not varies.all():
            positions = positions[varies]
            values = values[:, varies]
        medians, missing_shares = _medians(values, self.weights)
        return NumberSummary(positions, medians, missing_shares, sparse.issparse(values))


def _select_sparse(matrix: sparse.csr_matrix, positions: Positions) -> sparse.csr_matrix:
    """Take columns at a cost that follows the stored entries, however wide the matrix is."""
    if matrix.shape[1] <= max(matrix.nnz, 1 << 16):
        return matrix[:, positions]
    places = np.searchsorted(positions, matrix.indices)
    kept = np.append(positions, -1)[places] == matrix.indices
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    shape = (matrix.shape[0], len(positions))
    return sparse.csr_matrix((matrix.data[kept], places[kept], starts), shape)


def _medians(values: Any, weights: Vector | None) -> tuple[Vector, Vector]:
    """Return each column's lower median and share of missing values.

    A sparse column without missing values gets 0, which keeps it sparse when it is imputed.
    """
    medians = np.zeros(values.shape[1])
    missing_shares = np.zeros(values.shape[1])
    outputs: Any = range(values.shape[1])
    if sparse.issparse(values):
        outputs = np.unique(values.indices[np.isnan(values.data)])
        values = values.tocsc()
    for output in outputs:
        column = dense(values[:, output : output + 1]).ravel()
        missing = np.isnan(column)
        known = column[~missing]
        if weights is None:
            middle = (len(known) - 1) // 2
            known.partition(middle)
            medians[output] = known[middle]
            missing_shares[output] = (len(column) - len(known)) / len(column)
        else:
            order = known.argsort()
            cumulative = weights[~missing][order].cumsum()
            medians[output] = known[order[cumulative.searchsorted(cumulative[-1] / 2)]]
            missing_shares[output] = weights[missing].sum() / weights.sum()
    return medians, missing_shares
