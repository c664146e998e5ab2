"""Held-out values of settings on one sample of rows, each computed once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Kernel, Matrix, Vector, kernel_matrix
from svmith.kernels.kernel import squared_norms
from svmith.preprocessing.encoders.one_hot import OneHot
from svmith.runtime.threads import fan_out
from svmith.training.grid import Fold, PathResult, evaluate_grid
from svmith.training.solving import Formulation, SolverOptions
from svmith.tuning.auto.budget import Budget, fit_cost, row_cost
from svmith.tuning.auto.duels import to_duels
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.setting import Setting, class_weights, power_of_two, trusted_rows
from svmith.tuning.auto.splits import Split

_TOL = 0.02  # far below the sampling error of held-out values
# For each row and rival class. A setting that needs more is too slow to be worth having.
_STEPS, _CROWDED_STEPS = 150, 20


class Scaled(NamedTuple):
    X: Matrix
    distance: float  # the typical squared one between two rows
    width: float  # the work of one kernel value


class _Path(NamedTuple):
    """Settings that differ only in their rising C, and the fits that they lack."""

    settings: list[Setting]
    fits: list[int]


def target_unit(examples: Examples) -> float:
    """About the standard deviation of a regression target, wild values aside; 1 for classes."""
    if examples.n_classes or not (span := np.ptp(examples.y)):
        return 1.0
    y, weights = (examples.y - examples.y[0]) / span, examples.weights
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    middle = np.ptp(np.quantile(y, [0.01, 0.99], method="inverted_cdf", weights=weights))
    return power_of_two(span * min(np.sqrt(variance), middle or np.inf))


class Trials:
    """Any number of searches draw on these, each through its own splits.

    Splits with the same training rows are one fit. A setting's `values` are the duels or
    predictions of every fit's held-out rows, end to end, and NaN where it is not solved. `y`
    numbers only the classes that are `present` in the sample. `nested` trials cover a whole small
    table, and serve the search of each of its folds. `crowding` is how many times too slow the
    final fit would be, if the search were as generous as on a small table.
    """

    def __init__(
        self,
        examples: Examples,
        splits: Sequence[Split],
        budget: Budget,
        n_jobs: int | None,
        *,
        nested: bool = False,
        crowding: float = 1.0,
    ) -> None:
        self.examples, self.budget, self.n_jobs, self.nested = examples, budget, n_jobs, nested
        self._plan, self._encoded = examples.plan, examples.plan.encode(examples.columns())
        self.present, self.y, self.unit = np.empty(0, np.intp), examples.y, target_unit(examples)
        if examples.n_classes:
            self.present, self.y = np.unique(examples.y, return_inverse=True)
        self.crowding = crowding
        self.reserve = 0.0  # the seconds of the budget that are kept for later searches
        self._max_steps = int(max(_STEPS / self.crowding, _CROWDED_STEPS) * max(examples.size, 500))
        merged: dict[bytes, Split] = {}
        for train, test in splits:
            earlier = merged.get(train.tobytes(), Split(train, test))
            merged[train.tobytes()] = Split(train, np.union1d(earlier.test, test))
        self._fits, self._numbers = [*merged.values()], {key: at for at, key in enumerate(merged)}
        self._fit_of = np.arange(len(merged)).repeat([len(fit.test) for fit in self._fits])
        self.values: dict[Setting, NDArray[Any]] = {}
        self._tried: dict[Setting, set[int]] = defaultdict(set)
        self._scaled: dict[str, Scaled] = {}
        self._folds: dict[tuple[int, float, str], Fold] = {}
        self._seconds: dict[Setting, float] = defaultdict(float)

    def locate(self, splits: Sequence[Split]) -> tuple[set[int], Indices]:
        """The splits' fits, and the places of their test rows in `values`."""
        fits = [self._numbers[split.train.tobytes()] for split in splits]
        places = [
            self._fit_of.searchsorted(at) + self._fits[at].test.searchsorted(split.test)
            for at, split in zip(fits, splits, strict=True)
        ]
        return set(fits), np.concatenate([np.empty(0, np.intp), *places])

    def seconds(self, setting: Setting) -> float:
        """What the path through a setting cost on one split."""
        return self._seconds.get(setting.at(0.0), np.inf)

    @property
    def is_sparse(self) -> bool:
        """Whether the rows are like word counts, which come scaled as they should be."""
        return (
            not self._plan.encoder(OneHot) and row_cost(self._encoded) < self._encoded.shape[1] / 2
        )

    def scaled(self, scale: str) -> Scaled:
        if scale not in self._scaled:
            plan = self._plan.scaled(self._encoded, scale, self.examples.weights)
            X = plan.apply_steps(self._encoded)
            some = X[:1000]
            with np.errstate(over="ignore"):
                squares = squared_norms(some[1:] - some[:-1])
            squares = squares[squares > 0]
            distance = power_of_two(np.median(squares) if len(squares) else 1.0)
            self._scaled[scale] = Scaled(X, distance, row_cost(X))
        return self._scaled[scale]

    def costs(self, balance: float, rows: Indices) -> Vector:
        """The weights of some rows in a fit on them."""
        weights = self.examples.weights[rows]
        if not len(self.present):
            return weights
        factors, codes = self.examples.factors[self.present], self.y[rows]
        return weights * class_weights(factors, codes, weights, balance)[codes]

    def lacking(self, settings: Sequence[Setting], fits: set[int]) -> _Path | None:
        gaps = {setting: gap for setting in settings if (gap := fits - self._tried[setting])}
        return _Path([*gaps], sorted(set.union(*gaps.values()))) if gaps else None

    def solve(self, paths: Sequence[Sequence[Setting]], fits: set[int] | None = None) -> None:
        """Add to `values` while the budget lasts. Each path's settings differ only in a rising C.

        `fits` defaults to all.
        """
        wanted = set(range(len(self._fits))) if fits is None else fits
        lacking = [path for settings in paths if (path := self.lacking(settings, wanted))]
        together = [lacking] if self.nested and lacking else [[path] for path in lacking]
        for batch in together:
            if (before := self.budget.remaining) <= self.reserve:
                return
            for path, found in zip(batch, fan_out(self._follow, batch, self.n_jobs), strict=True):
                self._keep(path, found)
            for settings, solved in batch:
                spent = (before - self.budget.remaining) / len(batch) / len(solved)
                self._seconds[settings[0].at(0.0)] += spent

    def _follow(self, path: _Path) -> list[PathResult]:
        setting, k = path.settings[0], len(self.present)
        epsilon = setting.epsilon / self.unit
        X, kernel = self.scaled(setting.scale).X, Kernel(setting.kernel, setting.gamma)
        if self.nested and kernel.name == "linear" and setting.scale != "none":
            # The linear solvers' set-up outlasts plain steps on so few, well-scaled rows.
            X, kernel = kernel_matrix(kernel, X, X, n_jobs=1), Kernel("precomputed")
        y = self.y if k else (self.y - np.median(self.y)) / self.unit
        options = SolverOptions(
            tol=_TOL if k else min(_TOL, max(1e-3, epsilon / 4)),
            max_iter=self._max_steps,
            n_jobs=self.n_jobs,
            deadline=self.budget.deadline,
        )
        folds = [self._fold(setting, at) for at in path.fits]
        Cs = [stage.C / self.unit for stage in path.settings]
        return evaluate_grid(
            X, y, k or None, [kernel], folds, Cs, Formulation(epsilon=epsilon), options
        )[0]

    def _keep(self, path: _Path, found: list[PathResult]) -> None:
        k, width = len(self.present), self.scaled(path.settings[0].scale).width
        values = np.concatenate([result.values for result in found])
        if k:
            rows = np.concatenate([self._fits[at].test for at in path.fits])
            values = to_duels(values, self.y[rows], k)
        else:
            values = values[:, :, 0] * self.unit + np.median(self.y)
        counts = [len(result.values) for result in found]
        # The final fit starts cold, so it takes about the steps of the whole path up to its C.
        slow = np.cumsum([result.n_iter for result in found], axis=1) > self._max_steps * max(
            k - 1, 1
        )
        values[(slow | ~np.array([result.converged for result in found])).repeat(counts, 0)] = (
            np.nan
        )
        shape = len(path.settings), len(self._fit_of), *values.shape[2:]
        spread = np.full(shape, np.nan, values.dtype)
        spread[:, np.bincount(path.fits, minlength=len(self._fits))[self._fit_of] > 0] = (
            values.swapaxes(0, 1)
        )
        for setting, new in zip(path.settings, spread, strict=True):
            old = self.values.setdefault(setting, new)
            np.copyto(old, new, where=np.isnan(old))
            self._tried[setting].update(path.fits)
        for at, result in zip(path.fits, found, strict=True):
            n_support, n_iter = result.n_support.sum(), result.n_iter.sum()
            self.budget.charge(fit_cost(len(self._fits[at].train), k, n_support, n_iter, width))

    def _fold(self, setting: Setting, at: int) -> Fold:
        key = at, setting.balance, setting.scale * setting.denoise
        if key not in self._folds:
            (train, test), weights = self._fits[at], np.zeros(len(self.y))
            weights[train] = self.costs(setting.balance, train)
            if setting.denoise:
                X = self.scaled(setting.scale).X[train]
                weights[train] *= trusted_rows(X, self.y[train], self.n_jobs)
            self._folds[key] = Fold(weights, test)
        return self._folds[key]
