"""Every check of a table, in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from svmith.analysis.checks import columns as column_checks
from svmith.analysis.checks import labels as label_checks
from svmith.analysis.checks.finding import Finding
from svmith.analysis.inputs import LINEAR, Labeled, as_rows, weigh
from svmith.analysis.null.check import null_splits
from svmith.analysis.null.solution import Problem
from svmith.data.roles import Role
from svmith.kernels import Matrix
from svmith.runtime.threads import single_threaded_blas


def check_data(
    encoded: Matrix,
    scaled: Matrix,
    y: Any,
    *,
    task: str = "classification",
    roles: Sequence[Role] = (),
    sources: Any = None,
    lines: Any = None,
    class_weight: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> list[Finding]:
    """Find what is wrong with a table. The work is bounded, and the result repeats exactly.

    Parameters
    ----------
    encoded, scaled : ndarray or CSR matrix of float64, shape (n_samples, n_outputs)
        The rows before and after scaling: ``plan.encode(X)`` and ``plan.transform(X)``.
    y : array-like of shape (n_samples,)
        Labels or numbers, without gaps.
    task : {"classification", "regression"}
    roles, sources
        ``plan.roles`` and ``plan.sources``, so that findings name the user's own columns.
    lines : array-like of shape (n_samples,), optional
        Each row's line in its file.
    class_weight, sample_weight
        Those of the fit. They enter the null-solution test only.
    n_jobs : int, optional

    Returns
    -------
    list of Finding
        Warnings first, then notes. Clean data gets no warning.
    """
    encoded, scaled = as_rows(encoded), as_rows(scaled)
    sources = np.arange(encoded.shape[1]) if sources is None else np.asarray(sources)
    lines = None if lines is None else np.asarray(lines)
    columns = column_checks.Encoded(encoded, roles, sources)
    with single_threaded_blas():
        if task == "regression":
            found = [*column_checks.leaks(columns, np.asarray(y, dtype=float), classes=False)]
        else:
            data = _classes(scaled, y)
            found = [*label_checks.class_sizes(data)]
            if len(data.labels) > 1:
                row_weights, weights = weigh(data, class_weight, sample_weight)
                found = [
                    *column_checks.leaks(columns, data.codes, classes=True),
                    *label_checks.mislabeled_rows(data, lines, n_jobs),
                    *label_checks.conflicting_duplicates(data, lines),
                    *null_splits(Problem(data, LINEAR, row_weights * weights[data.codes], weights)),
                    *found,
                ]
        found += [*column_checks.unused_columns(roles), *column_checks.hidden_ids(columns)]
        found += column_checks.dominant_scales(columns)
    return sorted(found, key=lambda item: item["importance"] != "warning")


def _classes(X: Matrix, y: Any) -> Labeled:
    import pandas as pd

    codes, labels = pd.factorize(np.asarray(y), sort=True)  # np.unique is slow on text
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]
    return Labeled(X, codes, [x if isinstance(x, str | int | float) else str(x) for x in plain])
