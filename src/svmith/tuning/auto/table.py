"""The rows to learn from, encoded once and without their labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.analysis.findings import Finding, check_data
from svmith.data.columns import Columns
from svmith.data.roles import Role, column_roles
from svmith.estimators.kernel_function import KernelFunction
from svmith.estimators.validation.inputs import is_finite
from svmith.kernels import Indices, Matrix, Vector
from svmith.preprocessing.encoders.ngrams import Ngrams
from svmith.preprocessing.encoders.numbers import Numbers
from svmith.preprocessing.inputs import Inputs
from svmith.preprocessing.preprocessor import Preprocessor, fit_preprocessor
from svmith.preprocessing.row_slices import RowSlices
from svmith.runtime.memory import require_memory

_BYTES_PER_ENTRY, _BYTES_PER_ROW = 30, 250  # at the peak of a fit


class EncodedText(NamedTuple):
    """A text column that a model may use."""

    encoder: Ngrams
    rows: RowSlices
    ranks: Indices  # of each row's text in sorted order, which tell copies from other rows


class Table(NamedTuple):
    """The rows that have a weight. For a precomputed kernel, X is the kernel between them."""

    rows: Indices  # their numbers in the user's X
    columns: Columns
    plan: Preprocessor
    X: Matrix
    kernel_function: KernelFunction | None = None
    texts: Mapping[int, EncodedText] = {}  # by position; neither `plan` nor X holds them

    def findings(self, y: NDArray[Any], task: str, lines: Any, **options: Any) -> list[Finding]:
        """Check the rows. `y` and `lines` cover all of the user's rows."""
        found = check_data(
            self.X,
            self.plan.scaled(self.X, "standard").apply_steps(self.X),
            y[self.rows],
            task=task,
            roles=self.plan.roles,
            sources=self.plan.sources,
            lines=self.rows + 1 if lines is None else np.asarray(lines)[self.rows],
            **options,
        )
        # Rows that agree in X may still differ in their text.
        return [x for x in found if not (self.texts and x["kind"] == "conflicting_duplicates")]

    def through(self, function: Any, scale: str, weights: Vector, n_jobs: int | None) -> Table:
        """Return the table with a kernel function's matrix in place of its rows."""
        plan = self.plan.scaled(self.X, scale, weights[self.rows])
        kernel_function = KernelFunction(function, plan.apply_steps(self.X))
        return Table(self.rows, self.columns, plan, kernel_function.gram(n_jobs), kernel_function)


def encode_table(
    columns: Columns,
    weights: Vector,
    roles: Any = None,
    missing: Any = None,
    *,
    with_text: bool = False,
    n_jobs: int | None = None,
) -> Table:
    """Encode the rows that have a weight, unless their working copies would not fit in memory."""
    rows = np.flatnonzero(weights)
    if len(rows) < len(weights):
        columns = columns.take(rows)
    roles = column_roles(columns, roles, missing)
    _require_room(columns, _stored_entries(columns, roles))
    texts = _encode_texts(Inputs(columns, roles), n_jobs) if with_text else {}
    plan = fit_preprocessor(columns, weights[rows], roles, has_text=bool(texts))
    if not plan.sparse:  # categories and dates widen it
        _require_room(columns, len(rows) * len(plan.sources))
    return Table(rows, columns, plan, plan.encode(columns), texts=texts)


def _encode_texts(inputs: Inputs, n_jobs: int | None) -> dict[int, EncodedText]:
    texts = {}
    for position in inputs.positions("text").tolist():
        encoder, rows = Ngrams.fit_transform(inputs, position, n_jobs)
        if rows.width:
            texts[position] = EncodedText(encoder, rows, inputs.text(position).present().ranks())
    return texts


def precomputed_table(columns: Columns, weights: Vector) -> Table:
    """Take the columns as the kernel between the rows."""
    K, n_rows = columns.matrix, columns.shape[0]
    if K is None or sparse.issparse(K) or K.shape[1] != n_rows or not is_finite(K):
        raise ValueError(
            f"A precomputed kernel must be a dense, square matrix of finite numbers; X has the "
            f"shape {columns.shape}. Pass the kernel between all training rows, as an array."
        )
    rows = np.flatnonzero(weights)
    plan = Preprocessor(None, n_rows, [], [Numbers(np.arange(n_rows), np.zeros(n_rows))], False)
    return Table(rows, columns, plan, np.asarray(K[np.ix_(rows, rows)], np.float64))


def _stored_entries(columns: Columns, roles: list[Role]) -> int:
    """The least number of entries that the encoded rows will have."""
    if columns.matrix is not None:
        return int(columns.matrix.size)
    used = [position for position, role in enumerate(roles) if role.used]
    if used and isinstance(columns.get(used[len(used) // 2]), pd.arrays.SparseArray):
        return 0
    return columns.shape[0] * len(used)


def _require_room(columns: Columns, n_entries: int) -> None:
    n_rows, n_columns = columns.shape
    require_memory(
        _BYTES_PER_ENTRY * n_entries + _BYTES_PER_ROW * n_rows,
        f"Learning from {n_rows:,} rows of {n_columns:,} columns",
        "Use a sample of the rows or fewer columns, or SparseSVC(max_centers=...) on a folder of "
        "Parquet files or a Dask array, which it reads block by block.",
    )
