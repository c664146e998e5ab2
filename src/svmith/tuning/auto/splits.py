"""Which rows are held out: for the score, and inside each training part for the search."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from svmith.kernels import Indices
from svmith.tuning.auto.examples import Examples, Target

FOLDS, INNER_FOLDS = 5, 4
_MOST_HELD_OUT = 10_000
_LEAST_GROUPS = 5  # held out, for a score that has a standard error
_FIRST_PERIOD = 0.4  # the share of the rows, earliest first, that is only ever trained on


class Split(NamedTuple):
    train: Indices
    test: Indices


class Folds:
    """Rows dealt into folds that keep copies and groups together, or that follow each other."""

    def __init__(self, examples: Examples, count: int, first_period: float = _FIRST_PERIOD) -> None:
        self.examples, self.count = examples, count
        self.parts = self.periods = None
        if examples.times is None:
            self.parts = _deal(examples, count)
            return
        self.periods = _periods(examples.times, count, first_period)
        if examples.groups is not None:
            groups = np.unique(examples.groups, return_inverse=True)[1]
            middles = np.bincount(groups, examples.times) / np.bincount(groups)
            ranks = middles.argsort(kind="stable").argsort().astype(float)
            self.parts = _periods(ranks[groups], count, first_period)

    def split(self, fold: int, also: int | None = None) -> Split:
        """Test on one fold, and train on neither that nor `also`."""
        train, test = np.ones((2, self.examples.size), bool)
        if self.parts is not None:
            train &= (self.parts != fold) & (self.parts != also)
            test &= self.parts == fold
        if self.periods is not None:
            train &= self.periods < fold
            test &= self.periods == fold
        return Split(np.flatnonzero(train), np.flatnonzero(test))

    def splits(self) -> list[Split]:
        return usable(self.examples, [self.split(fold) for fold in reversed(range(self.count))])

    def nested(self) -> list[tuple[Split, list[Split]]]:
        """Each fold's split, with the splits that search its training rows.

        A model that leaves out two folds serves the search for either, which halves the work.
        """
        found = []
        for fold in range(self.count):
            others = range(self.count if self.periods is None else fold)
            inner = usable(self.examples, [self.split(at, fold) for at in others if at != fold])
            for outer in usable(self.examples, [self.split(fold)]):
                found.append((outer, inner or inner_splits(self.examples, outer.train)))
        return found


def search_splits(examples: Examples) -> list[Split]:
    """Folds for a search. Within a single group or time, plain folds are better than none."""
    plain = examples._replace(groups=None, times=None)
    return Folds(examples, INNER_FOLDS).splits() or Folds(plain, INNER_FOLDS).splits()


def inner_splits(examples: Examples, train: Indices) -> list[Split]:
    splits = search_splits(examples.take(train))
    return [Split(train[split.train], train[split.test]) for split in splits]


def hold_out(examples: Examples) -> list[Split]:
    """A fifth of the rows, or as many as give a precise score. Few groups take further folds."""
    count = max(FOLDS, examples.size // _MOST_HELD_OUT)
    if examples.times is not None:
        return Folds(examples, 1, 1 - 1 / count).splits() or Folds(examples, FOLDS).splits()[:1]
    if (groups := examples.groups) is not None:
        count = min(count, max(FOLDS, len(np.unique(groups)) // 200))
        splits = Folds(examples, count).splits()
        splits.sort(key=lambda split: abs(len(split.test) - examples.size / count))
        held = np.cumsum([len(np.unique(groups[split.test])) for split in splits])
        return splits[: held.searchsorted(_LEAST_GROUPS) + 1]
    folds = Folds(examples, count)
    candidates = (usable(examples, [folds.split(fold)]) for fold in range(count))
    return next(filter(None, candidates), [])


def asked_splits(cv: Any, examples: Examples, target: Target, groups: Any) -> list[Split]:
    """The folds of a number, a splitter or a list. Merged copies follow their first row."""
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise ValueError(f"cv must be at least 2 folds, or a splitter. Got {cv} instead.")
        return Folds(examples, min(int(cv), examples.size)).splits()
    numbers, splits = np.arange(len(target.y)), []
    splitter = check_cv(cv, target.y, classifier=bool(examples.n_classes))
    for parts in splitter.split(numbers[:, None], target.y, groups):
        train, test = (np.flatnonzero(np.isin(examples.rows, numbers[part])) for part in parts)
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


def _deal(examples: Examples, count: int) -> Indices:
    """Deal the units in turn: by class, or along the target, and the large ones first."""
    _, firsts, units, sizes = np.unique(
        examples.units, return_index=True, return_inverse=True, return_counts=True
    )
    strata = examples.y[firsts]
    if not examples.n_classes:
        strata = np.searchsorted(np.quantile(strata, np.arange(0.1, 1, 0.1)), strata)
    parts = np.empty(len(firsts), np.intp)
    parts[np.lexsort((firsts, -sizes, strata))] = np.arange(len(firsts)) % count
    return parts[units]


def _periods(times: np.ndarray, count: int, first_period: float) -> Indices:
    """-1 for the first period, then 0 to `count` - 1. Equal times share a period."""
    distinct = np.unique(times)
    starts = np.quantile(times, np.linspace(first_period, 1, count + 1)[:-1], method="higher")
    starts = starts.clip(distinct[min(1, len(distinct) - 1)])
    return np.searchsorted(starts, times, side="right") - 1
