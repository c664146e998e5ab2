"""The rows that encoders read. Several encoders may share a column, which is parsed once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.cells import MISSING, match_categories
from svmith.data.columns import Columns, Text, as_text_column, dense, sparse_columns
from svmith.data.measures import Measure, read_measure
from svmith.data.missing import without_missing
from svmith.data.roles import Role
from svmith.preprocessing.scaling import Vector, column_ranges

Positions = NDArray[np.intp]
VERBATIM = "verbatim"  # the spelling of categories that match letter for letter, as in scikit-learn


class Inputs:
    """A user's columns with their roles, which are none for a plain matrix of numbers."""

    def __init__(
        self, columns: Columns, roles: Sequence[Role], as_sparse: bool = False, strict: bool = True
    ) -> None:
        self.columns = columns
        self.roles = roles
        self.as_sparse = as_sparse  # whether the outputs will be joined as a CSR matrix
        self.strict = strict  # whether an unreadable cell is refused, unless training had some too
        self.n_rows = columns.shape[0]
        self.measures: dict[int, Measure] = {}
        self._categories: dict[int, tuple[Text, Positions]] = {}

    @property
    def has_unreadable_cells(self) -> bool:
        """Whether the columns that were read so far had any."""
        return any(len(measure.unreadable) for measure in self.measures.values())

    def positions(self, *kinds: str) -> Positions:
        """Return the positions of the columns whose role is one of these kinds."""
        return np.flatnonzero([role.kind in kinds for role in self.roles])

    def text(self, position: int) -> Text:
        """Return one column as text."""
        column = without_missing(self.columns.get(position), self.roles[position].missing)
        return as_text_column(column, [""])

    def categories(self, position: int, levels: list[str]) -> tuple[Text, Positions]:
        """Return a column as text, and each value's place among the levels, or -1.

        A word such as NA is missing unless it is one of the levels.
        """
        if position not in self._categories:
            column = self.columns.get(position)
            text = column if isinstance(column, Text) else self.text(position)
            role = self.roles[position]
            if role.spelling == VERBATIM:
                places = pd.Index([level.strip() for level in levels]).get_indexer(text.values)
            else:
                text = text.without(MISSING.union(role.missing or ()).difference(levels))
                places = match_categories(text.values, levels)
            self._categories[position] = text, places
        return self._categories[position]

    def numbers(self, positions: Positions) -> Any:
        """Return the columns at the sorted positions as a new float64 matrix.

        A date is its days since 1970, and a missing value is NaN. Sparse columns give a CSR
        matrix. An infinite cell is refused.
        """
        given = self.columns.matrix
        if given is not None and any(role.missing for role in self.roles):
            given = None  # declared codes are taken out column by column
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
        if position in self.measures:
            return self.measures[position].values
        role = self.roles[position] if self.roles else Role(self.columns.name(position), "number")
        measure = self.measures[position] = read_measure(self.columns, position, role)
        if len(measure.unreadable) and self.strict and not role.strays:
            raise ValueError(
                f"Column '{role.name}' holds '{measure.example}' in row "
                f"{self.columns.row_number(measure.unreadable[0]):,}, where the model expects a "
                f"{role.kind}. Correct that cell, or leave it empty."
            )
        return measure.values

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
