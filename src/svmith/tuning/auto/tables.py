"""A whole table, encoded once and checked. Rows with the weight 0 take no part."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.analysis.findings import Finding, check_data
from svmith.data.columns import Columns
from svmith.data.roles import Role, column_roles
from svmith.kernels import Matrix, Vector
from svmith.preprocessing.preprocessor import Preprocessor, fit_preprocessor
from svmith.runtime.memory import require_memory

_BYTES_PER_ENTRY, _BYTES_PER_ROW = 30, 250  # at the peak of a fit


class Encoded(NamedTuple):
    """Every row of a table under a plan that does not scale."""

    plan: Preprocessor
    X: Matrix
    weights: Vector

    def findings(
        self, y: NDArray[Any], task: str, lines: Any, class_weight: Any, n_jobs: int | None
    ) -> list[Finding]:
        """What is wrong with the rows. Findings count only those that have a weight."""
        plan, X, weights = self
        kept = np.flatnonzero(weights)
        if len(kept) < len(y):
            X, lines = X[kept], kept + 1 if lines is None else np.asarray(lines)[kept]
        return check_data(
            X,
            plan.scaled(X, "standard").apply_steps(X),
            y[kept],
            task=task,
            roles=plan.roles,
            sources=plan.sources,
            lines=lines,
            class_weight=class_weight,
            sample_weight=weights[kept],
            n_jobs=n_jobs,
        )


def encode(columns: Columns, weights: Vector, roles: Any = None, missing: Any = None) -> Encoded:
    """Refuses a table whose working copies would not fit in memory."""
    n_rows = columns.shape[0]
    roles = column_roles(
        columns if weights.all() else columns.take(np.flatnonzero(weights)), roles, missing
    )
    if not weights.all():  # a row that is not used must not stop the fit
        columns = columns.take(np.where(weights > 0, np.arange(n_rows), weights.argmax()))
    _require_room(columns, _stored(columns, roles))
    plan = fit_preprocessor(columns, weights if np.ptp(weights) else None, roles)
    if not plan.sparse:  # categories and dates widen it
        _require_room(columns, n_rows * len(plan.sources))
    return Encoded(plan, plan.encode(columns), weights)


def _stored(columns: Columns, roles: list[Role]) -> int:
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
