"""The target column: classes or a quantity, and its values ready to fit."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.data.cells import as_text, match_categories
from svmith.data.columns import Text, as_column, as_text_column
from svmith.data.roles import as_flag

MAX_CLASSES = 1000
TASKS = ("classification", "regression")
_FEW_CLASSES = 10
_SOME_CLASSES = 50
_CLASS_NAME = re.compile(r"(.*[ _])?(class|category|type|species)([ _]?(id|code))?", re.IGNORECASE)


class Target(NamedTuple):
    """A target column. `values[known]` is ready to fit."""

    values: NDArray[Any]  # labels as typed or numbers; None or NaN where missing
    known: NDArray[np.bool_]
    task: str  # "classification" or "regression"
    reason: str  # why that task
    doubts: Sequence[str] = ()  # guesses to tell the user of, each with the flag that settles it


def read_target(
    values: Any, task: str | None = None, name: str = "y", decimal: str | None = None
) -> Target:
    """Return a target's values, as classes or numbers, and the task that they imply.

    Parameters
    ----------
    values : array-like
        The column, with None or NaN for a missing value. Labels stay as typed; spellings of one
        label (``Yes`` and ``yes``, ``1`` and ``1.0``) are joined under the most common one.
    task : {"classification", "regression"}, optional
        By default text or a few whole numbers mean classes.
    name : str
        The column's name, for messages.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are held as text.
    """
    if task not in (None, *TASKS):
        raise ValueError(f"--task {task} is unknown. Choose classification or regression.")
    column = as_column(values)
    doubt = ""
    if isinstance(column, Text):
        numbers, bad, _, doubt = column.numbers(decimal)
    elif column.dtype.kind == "M":
        raise ValueError(f"The target '{name}' holds dates. Choose another column with --target.")
    else:
        numbers = np.asarray(column, dtype=np.float64)
        bad = np.zeros(len(column), dtype=bool)
    reason = "as asked"
    if task is None:
        task, reason = _task(column, numbers, bad, name)
    if task == "classification":
        return _classes(as_text_column(column, [""]), name, reason)
    if (bad := bad | np.isinf(numbers)).any():
        row = int(bad.argmax())
        raise ValueError(
            f"The target '{name}' holds '{as_text_column(column, ['']).strings()[row]}' in row "
            f"{row + 1:,}, where regression needs a finite number. Correct or empty that cell, "
            "or give --task classification."
        )
    known = ~np.isnan(numbers)
    distinct = np.unique(numbers[known])
    few = len(distinct) <= min(_SOME_CLASSES, known.sum() / 5)
    doubts = [f"'{name}' {doubt}. If that is wrong, write the numbers in full."] if doubt else []
    if reason != "as asked" and few and (distinct == distinct.round()).all():
        doubts.append(
            f"'{name}' holds {len(distinct)} different whole numbers, which are taken for a "
            "quantity. If they are classes, give --task classification."
        )
    return Target(numbers, known, task, reason, doubts)


def match_labels(labels: Any, classes: Sequence[Any]) -> NDArray[np.intp]:
    """Return each label's position in `classes` however it is spelled (``1`` for ``+1``), or -1."""
    text = as_text_column(labels, [""])
    return text.spread(match_categories(text.values, [as_text(x) for x in classes]), -1)


def _task(
    column: Any, numbers: NDArray[np.float64], bad: NDArray[np.bool_], name: str
) -> tuple[str, str]:
    known = numbers[~np.isnan(numbers)]
    distinct = np.unique(known)
    n_distinct = len(distinct)
    if isinstance(column, Text):
        if column.declared:
            return "classification", "its type is categorical"
        # A few words among many different numbers are slips, which regression will point out.
        if bad.any() and (n_distinct <= _FEW_CLASSES or bad.sum() > len(known) / 10):
            return "classification", "it holds text"
        padded = (value[0] == "0" and value[1:].isdigit() for value in column.values)
        if n_distinct <= len(known) / 5 and any(padded):
            return "classification", "it holds codes with leading zeros"
    if n_distinct <= 2:
        return "classification", "it has no more than two values"
    if (distinct != np.round(distinct)).any() or np.isinf(distinct).any():
        return "regression", "it holds numbers with fractions"
    flag = "(to overrule: --task regression)"
    if n_distinct <= _FEW_CLASSES and n_distinct < len(known):
        return "classification", f"it holds only {n_distinct} different whole numbers {flag}"
    if n_distinct <= len(known) / 5 and _CLASS_NAME.fullmatch(name):
        return "classification", f"it is named as a class, with {n_distinct} whole numbers {flag}"
    if n_distinct <= _SOME_CLASSES and distinct[0] in (0, 1) and np.ptp(distinct) < n_distinct:
        # Numbered classes are of like size, while counts and scores thin out in their tails.
        sizes = np.unique(known, return_counts=True)[1]
        if sizes.min() >= max(5, sizes.max() / 3):
            return "classification", f"it numbers {n_distinct} groups of similar size {flag}"
    return "regression", f"it holds {n_distinct:,} different numbers"


def _classes(text: Text, name: str, reason: str) -> Target:
    joined = text.joined_spellings()
    doubts = (
        [f"'{name}' {joined}. If they differ, give {as_flag(name, 'category')}."] if joined else []
    )
    text = text.merged()
    n_classes = len(text.values)
    known = text.codes >= 0
    if n_classes > MAX_CLASSES or n_classes > max(_SOME_CLASSES, 0.75 * known.sum()):
        raise ValueError(
            f"The target '{name}' has {n_classes:,} different values in {known.sum():,} rows: too "
            f"many for classes (the limit is {MAX_CLASSES:,}, and they must repeat). Choose "
            "another column with --target, or give --task regression if it is a quantity."
        )
    return Target(text.strings(), known, "classification", reason, doubts)
