"""Which rows are held out."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from svmith.data.sampling import assign_folds
from svmith.kernels import Indices, Vector
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.target import Target

_FOLDS = 5
_ENOUGH_ROWS, _MOST_ROWS = 1000, 10_000  # to hold out
_ENOUGH_GROUPS = 20
_ENOUGH_PER_CLASS = 100  # held-out rows outside the largest class
_FIRST_PERIOD = 0.4  # the share of the rows, earliest first, that is only ever trained on


class Split(NamedTuple):
    train: Indices
    test: Indices


def default_splits(examples: Examples) -> list[Split]:
    """Return as many of five folds as it takes for a precise score. Huge tables hold out less.

    With times, all five periods are scored, because periods differ more than rows do.
    """
    count = max(_FOLDS, examples.size // _MOST_ROWS)
    if examples.times is not None:
        is_huge = count > _FOLDS  # then the last period alone is all that can be afforded
        return _folds(examples, 1, 1 - 1 / count) if is_huge else _folds(examples, _FOLDS)
    if examples.groups is not None:
        count = min(count, max(_FOLDS, len(np.unique(examples.groups)) // 200))
    chosen: list[Split] = []
    folds = _assign(examples, count)
    for fold in range(count):
        chosen += usable(
            examples, [Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))]
        )
        held = examples.take(np.concatenate([np.empty(0, np.intp), *(x.test for x in chosen)]))
        n_rare = held.size - np.bincount(held.y, minlength=1).max() if held.n_classes else held.size
        is_enough = held.size >= _ENOUGH_ROWS and n_rare >= _ENOUGH_PER_CLASS
        if (is_enough or held.size >= _MOST_ROWS / 2) and len(
            np.unique(held.units)
        ) >= _ENOUGH_GROUPS:
            break
    return chosen


def _assign(examples: Examples, count: int) -> Indices:
    numeric = not examples.n_classes
    return assign_folds(examples.y, count, numeric=numeric, groups=examples.units, seed=None)


def _folds(examples: Examples, count: int, first_period: float = _FIRST_PERIOD) -> list[Split]:
    """Folds that keep copies and groups together, or that follow each other, the latest first."""
    parts = periods = None
    if examples.times is None:
        parts = _assign(examples, count)
    else:
        periods = _periods(examples.times, count, first_period)
        if examples.groups is not None:
            groups = np.unique(examples.groups, return_inverse=True)[1]
            middles = np.bincount(groups, examples.times) / np.bincount(groups)
            ranks = middles.argsort(kind="stable").argsort().astype(float)
            parts = _periods(ranks[groups], count, first_period)
    splits = []
    for fold in reversed(range(count)):
        train, test = np.ones((2, examples.size), bool)
        if parts is not None:
            train &= parts != fold
            test &= parts == fold
        if periods is not None:
            train &= periods < fold
            test &= periods == fold
        splits.append(Split(np.flatnonzero(train), np.flatnonzero(test)))
    return usable(examples, splits)


def asked_splits(
    cv: Any, examples: Examples, rows: Indices, target: Target, groups: Any
) -> list[Split]:
    """The folds of a number, a splitter or a list. Merged copies follow their first row.

    `rows` holds each example's number in the user's X.
    """
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise ValueError(f"cv must be at least 2 folds, or a splitter. Got {cv} instead.")
        return _folds(examples, min(int(cv), examples.size))
    numbers = np.arange(len(target.y))
    splits = []
    splitter = check_cv(cv, target.y, classifier=bool(examples.n_classes))
    for parts in splitter.split(numbers[:, None], target.y, groups):
        train, test = (np.flatnonzero(np.isin(rows, numbers[part])) for part in parts)
        splits.append(_kept_apart(examples, np.setdiff1d(train, test), test))
    return usable(examples, splits)


def _kept_apart(examples: Examples, train: Indices, test: Indices) -> Split:
    """A user's split, which must keep the promises of `groups` and `times`."""
    groups, times = examples.groups, examples.times
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ValueError(
            "cv trains and tests on rows of the same group. Give a number of folds, or a splitter "
            "such as GroupKFold."
        )
    if times is None or not len(test):
        return Split(train, test)
    if (times[train] > times[test].min()).any():
        raise ValueError(
            "cv trains on rows that are later than those it tests. Give a number of folds, or "
            "TimeSeriesSplit with the rows in order of time."
        )
    return Split(train[times[train] < times[test].min()], test)


def usable(examples: Examples, splits: list[Split]) -> list[Split]:
    """The splits with something to learn and to test, less test rows that have a training copy."""
    kept = []
    for train, test in splits:
        test = test[~np.isin(examples.points[test], examples.points[train])]
        if len(test) and len(train) > 1 and (np.ptp(examples.y[train]) or not examples.n_classes):
            kept.append(Split(train, test))
    return kept


def _periods(times: Vector, count: int, first_period: float) -> Indices:
    """-1 for the first period, then 0 to `count` - 1. Equal times share a period."""
    distinct = np.unique(times)
    starts = np.quantile(times, np.linspace(first_period, 1, count + 1)[:-1], method="higher")
    starts = starts.clip(distinct[min(1, len(distinct) - 1)])
    return np.searchsorted(starts, times, side="right") - 1
