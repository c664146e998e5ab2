"""The columns that hold numbers or dates, gathered into one matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.columns import Column, Columns, Text, as_days, as_text_column, sparse_columns
from svmith.data.dates import date_order, parse_dates
from svmith.data.roles import Role

_TRUTH = {"true": "1", "false": "0"}


def read_measures(
    columns: Columns, positions: NDArray[np.intp], roles: Sequence[Role], first_row: int = 0
) -> Any:
    """Return the columns at the sorted `positions` as a new float64 matrix, with NaN for gaps.

    Sparse columns give a CSR matrix. A cell that is infinite or not of its column's kind is
    refused by column and row.
    """
    n_rows = columns.shape[0]
    if sparse.issparse(columns.matrix):
        matrix = _select(columns.matrix, positions)
    elif columns.matrix is not None:
        whole = len(positions) == columns.shape[1]
        chosen = columns.matrix if whole else columns.matrix.take(positions, axis=1)
        matrix = chosen.astype(np.float64, order="C", copy=whole)
    else:
        parts = []
        for j in positions.tolist():
            role = roles[j] if roles else Role(columns.name(j), "number")
            parts.append(_measure(columns.get(j), role, first_row))
        if any(isinstance(part, pd.arrays.SparseArray) for part in parts):
            matrix = sparse_columns(parts, n_rows)
        else:
            matrix = np.array(parts, dtype=np.float64).reshape(len(parts), n_rows).T.copy()
    if np.isinf(matrix.data if sparse.issparse(matrix) else matrix).any():
        rows, outputs = (abs(matrix) == np.inf).nonzero()
        raise ValueError(
            f"Column '{columns.name(positions[outputs[0]])}' holds an infinite value in row "
            f"{first_row + rows[0] + 1:,}. Replace infinity with a number, or leave the cell empty."
        )
    return matrix


def _select(matrix: sparse.csr_matrix, positions: NDArray[np.intp]) -> sparse.csr_matrix:
    """Take columns at a cost that follows the stored entries, however wide the matrix is."""
    if matrix.shape[1] <= max(matrix.nnz, 1 << 16):
        return matrix[:, positions]
    places = np.searchsorted(positions, matrix.indices)
    kept = np.append(positions, -1)[places] == matrix.indices
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    shape = (matrix.shape[0], len(positions))
    return sparse.csr_matrix((matrix.data[kept], places[kept], starts), shape)


def _measure(column: Column, role: Role, first_row: int) -> Any:
    is_date = role.kind == "date"
    if not isinstance(column, Text) and is_date == (column.dtype.kind == "M"):
        return as_days(column) if is_date else column
    text = as_text_column(column if isinstance(column, Text) else pd.Series(column))
    if is_date:
        days, odd = parse_dates(text.values, role.spelling or date_order(text.values, role.name))
        values, bad = text.spread(days, np.nan), text.spread(odd, False)
    else:
        spelled = text._replace(values=[_TRUTH.get(x.lower(), x) for x in text.values])
        values, bad = spelled.numbers(role.spelling)
    if bad.any() and not role.strays:
        row = int(bad.argmax())
        raise ValueError(
            f"Column '{role.name}' holds '{text.values[text.codes[row]][:60]}' in row "
            f"{first_row + row + 1:,}, where the model expects a {role.kind}. Correct that cell, "
            "or leave it empty."
        )
    return values
