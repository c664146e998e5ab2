"""Every check of a table, in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmith.analysis.checks import columns as column_checks
from svmith.analysis.checks import labels as label_checks
from svmith.analysis.checks import leaks
from svmith.analysis.checks.finding import Finding
from svmith.analysis.checks.missing_codes import missing_codes
from svmith.analysis.checks.null_solutions import null_splits
from svmith.analysis.inputs import LINEAR, Labeled, as_rows, weigh
from svmith.analysis.null.solution import WeightedProblem
from svmith.data.roles import Role
from svmith.kernels import Matrix
from svmith.runtime.deadline import Deadline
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
    plain_svm: bool = True,
    n_jobs: int | None = None,
    deadline: Deadline | None = None,
) -> list[Finding]:
    """Find what is wrong with a table. The work is bounded, and the result repeats exactly.

    Parameters
    ----------
    encoded, scaled : ndarray or CSR matrix of float64, shape (n_samples, n_outputs)
        The rows before and after scaling: ``plan_.encode(X)`` and ``plan_.transform(X)``.
    y : array-like of shape (n_samples,)
        Labels or numbers, none of them missing.
    task : {"classification", "regression"}, default="classification"
    roles, sources
        ``plan_.roles`` and ``plan_.sources``, so that findings name the user's own columns.
    lines : array-like of shape (n_samples,), optional
        Each row's line in its file.
    class_weight, sample_weight
        Those of the fit. They enter the null-solution test only.
    plain_svm : bool, default=True
        Also note what troubles only a plain `SVC` or `SVR`: null solutions and unscaled columns.
        The Auto estimators handle both, so they leave these findings out.
    n_jobs : int, optional
        Threads; all usable cores by default.
    deadline : Deadline, optional
        The searches for mislabeled rows and null solutions do not start, or go on, after it.
        A result that it cuts short may not repeat.

    Returns
    -------
    list of Finding
        Warnings first, then notes.
    """
    deadline = deadline or Deadline()
    sources = np.arange(encoded.shape[1]) if sources is None else np.asarray(sources)
    lines = None if lines is None else np.asarray(lines)
    columns = column_checks.EncodedColumns(as_rows(encoded), roles, sources)
    found: list[Finding] = []
    with single_threaded_blas():
        if not encoded.shape[1]:  # there is only text
            if task != "regression":
                found += label_checks.class_sizes(_classes(encoded, y))
            found += column_checks.unused_columns(roles)
            return _warnings_first(found)
        if task == "regression":
            found += leaks.target_leaks(columns, np.asarray(y, dtype=float))
        else:
            data = _classes(as_rows(scaled), y)
            if len(data.labels) > 1:
                found += leaks.label_leaks(columns, data.codes, data.labels)
                if not deadline.expired:
                    found += label_checks.mislabeled_rows(data, lines, n_jobs)
                found += label_checks.conflicting_duplicates(data, lines)
                if plain_svm:
                    row_weights, class_weights = weigh(data, class_weight, sample_weight)
                    penalties = row_weights * class_weights[data.codes]
                    problem = WeightedProblem(data, LINEAR, penalties, class_weights)
                    found += null_splits(problem, deadline)
            found += label_checks.class_sizes(data)
        found += missing_codes(columns, np.asarray(y, float) if task == "regression" else None)
        found += column_checks.unused_columns(roles)
        found += column_checks.hidden_ids(columns)
        if plain_svm:
            found += column_checks.dominant_scales(columns)
    return _warnings_first(found)


def given_text(found: list[Finding], roles: Sequence[Role]) -> list[Finding]:
    """Revise the findings for a model that uses text, without which its rows were compared."""
    outdated = {"mislabeled_rows", "unused_columns"}
    unused = [x for x in column_checks.unused_columns(roles) if x["kind"] in outdated]
    return [item for item in found if item["kind"] not in outdated] + unused


def _warnings_first(found: list[Finding]) -> list[Finding]:
    return sorted(found, key=lambda item: item["importance"] != "warning")


def _classes(X: Matrix, y: Any) -> Labeled:
    codes, labels = pd.factorize(np.asarray(y), sort=True)  # np.unique is slow on text
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]
    return Labeled(X, codes, [x if isinstance(x, str | int | float) else str(x) for x in plain])
