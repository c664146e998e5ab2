"""One table of the normalization study: its labels, its folds, and its scaled splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmith.data.columns import as_columns
from svmith.data.roles import column_roles
from svmith.data.sampling import assign_folds, stratified_sample
from svmith.data.targets import read_target
from svmith.kernels import Indices
from svmith.preprocessing.learned.ascent import Labelled
from svmith.preprocessing.learned.scales import ScaleLearner
from svmith.preprocessing.preprocessor import Preprocessor, fit_preprocessor
from svmith.runtime.deadline import Deadline
from svmith.tuning.study.records import TableSummary
from svmith.tuning.study.sweeps import Split

MOST_CLASSES = 100


class StudyTable:
    """Labeled rows, in stratified folds that every classifier and problem shares."""

    def __init__(
        self, name: str, X: Any, y: Any, n_folds: int, max_rows: int | None, seed: int, score: str
    ) -> None:
        self.name = name
        self.n_folds = n_folds
        columns = as_columns(X)
        n_rows = columns.shape[0]
        labels = _class_numbers(y)
        if len(labels) != n_rows:
            raise ValueError(
                f"It has {n_rows} rows but {len(labels)} labels. Give one for each row."
            )
        order = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
        if max_rows is not None:
            order = order[stratified_sample(labels[order], max_rows, min_per_class=0)]
        folds = np.full(n_rows, -1)
        folds[order] = assign_folds(labels[order], n_folds, seed=None)
        used = np.sort(order)
        self.folds = folds[used]
        self.codes = np.unique(labels[used], return_inverse=True)[1]
        sizes = np.bincount(self.codes)
        _check_sizes(sizes, n_folds)
        self.n_classes = len(sizes)
        self.against_rest = score == "q" and len(sizes) > 2
        self._columns = columns.take(used) if len(used) < n_rows else columns
        self._roles = column_roles(self._columns)
        self._preprocessors: dict[tuple[int, ...], Preprocessor] = {}
        self._preprocessor((0,))  # so that a table with no usable column is refused before any work
        set_aside = [role.name for role in self._roles if not role.used]
        shares = sizes / len(used)
        baseline = np.maximum(shares, 1 - shares).mean() if self.against_rest else shares.max()
        self.summary = TableSummary(
            data=name,
            rows=n_rows,
            unlabeled=int((labels < 0).sum()),
            used=len(used),
            columns=self._columns.shape[1] - len(set_aside),
            set_aside=set_aside,
            classes=self.n_classes,
            baseline=float(baseline),
            folds=folds.tolist(),
        )

    def split(self, held_out: Sequence[int], normalization: str) -> tuple[Split, Indices]:
        """The rows, encoded and scaled by the other folds alone; and the fold of each test row."""
        preprocessor = self._preprocessor(tuple(held_out))
        is_test = np.isin(self.folds, held_out)
        n_train = int(np.count_nonzero(~is_test))
        order = np.argsort(is_test, kind="stable")
        X = preprocessor.encode(self._columns)[order]
        if normalization == "learned":
            y = self.codes[order[:n_train]]
            data = Labelled(X[:n_train], y, self.n_classes, np.ones(n_train), None)
            learner = ScaleLearner(data, preprocessor.sources, len(preprocessor.numbers))
            steps = learner.learn("rbf", 0, Deadline(), thorough=False).steps
        else:
            steps = preprocessor.scaled(X[:n_train], normalization).steps
        X = preprocessor.with_steps(*steps).apply_steps(X, copy=False)
        split = Split(X, self.codes[order], n_train, self.n_classes, self.against_rest)
        return split, self.folds[is_test]

    def _preprocessor(self, held_out: tuple[int, ...]) -> Preprocessor:
        if held_out not in self._preprocessors:
            is_train = ~np.isin(self.folds, held_out)
            self._preprocessors[held_out] = fit_preprocessor(self._columns, is_train, self._roles)
        return self._preprocessors[held_out]


def _class_numbers(y: Any) -> Indices:
    """Each row's class from 0, or -1 for an empty label."""
    if np.ndim(y) != 1:
        raise ValueError(f"Its labels have the shape {np.shape(y)}. Give one label for each row.")
    target = read_target(y)
    if target.task == "regression":
        numbers = target.values[target.known]
        if (numbers != numbers.round()).any():
            raise ValueError(
                f"Its target is a quantity: {target.reason}. The study needs a column of classes."
            )
    return pd.factorize(target.values, sort=True)[0]


def _check_sizes(sizes: Indices, n_folds: int) -> None:
    if not 2 <= len(sizes) <= MOST_CLASSES:
        raise ValueError(
            f"Its target has {len(sizes):,} class{'es' * (len(sizes) != 1)}, and the study takes 2 "
            f"to {MOST_CLASSES}. Choose another target, or merge the rare classes."
        )
    if sizes.sum() < 2 * n_folds:
        raise ValueError(
            f"It has {sizes.sum()} labeled rows, and {n_folds} folds need at least {2 * n_folds}. "
            "Give more rows, or use fewer folds."
        )
