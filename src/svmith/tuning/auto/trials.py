"""Held-out values of settings on one sample of rows, each computed once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.analysis.feature_space import squared_norms
from svmith.estimators.plan import Plan
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.tuning.auto.budget import Budget, fit_cost, row_cost
from svmith.tuning.auto.duels import to_duels
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.setting import Setting, class_weights, power_of_two, trusted_rows
from svmith.tuning.auto.splits import Split
from svmith.tuning.grid import Fold, Grid

_TOL = 0.02  # far below the sampling error of held-out values
_STEPS_PER_ROW = 150  # a setting that needs more is too slow to be worth having
_FEW_ROWS, _FEW_CLASSES = 500, 10  # up to here the interpreter takes more time than the solver


def target_unit(examples: Examples) -> float:
    """About the standard deviation of a regression target; 1 for classes."""
    if examples.n_classes or not (span := np.ptp(examples.y)):
        return 1.0
    y, weights = (examples.y - examples.y[0]) / span, examples.weights
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return power_of_two(span * np.sqrt(variance))


class Trials:
    """Any number of searches draw on these, each through its own splits.

    Splits with the same training rows share their fits. `y` numbers only the classes that are
    `present` in the sample.
    """

    def __init__(
        self,
        examples: Examples,
        plan: Plan,
        splits: Sequence[Split],
        budget: Budget,
        n_jobs: int | None,
    ) -> None:
        self.examples, self.budget, self.unit = examples, budget, target_unit(examples)
        self.n_jobs = n_jobs if examples.size > _FEW_ROWS else 1
        self._plan, self._encoded = plan, plan.encode(examples.columns())
        self.present, self.y = np.empty(0, np.intp), examples.y
        if examples.n_classes:
            self.present, self.y = np.unique(examples.y, return_inverse=True)
        self._held: dict[bytes, Indices] = {}
        for train, test in splits:
            self._held[train.tobytes()] = np.union1d(self._held.get(train.tobytes(), test), test)
        self._scaled: dict[str, tuple[Matrix, float]] = {}
        self._trusted: dict[tuple[str, bytes], Vector] = {}
        self._values: dict[tuple[Setting, bytes], NDArray[Any] | None] = {}
        self._seconds: dict[Setting, float] = {}

    def seconds(self, setting: Setting) -> float:
        """What the path through a setting cost on one split."""
        return self._seconds.get(setting._replace(C=0.0), np.inf)

    @property
    def is_sparse(self) -> bool:
        """Whether the rows are like word counts, which come scaled as they should be."""
        return not self._plan.categories and row_cost(self._encoded) < self._encoded.shape[1] / 2

    def scaled(self, scale: str) -> tuple[Matrix, float]:
        """The rows, and the typical squared distance between two of them."""
        if scale not in self._scaled:
            plan = self._plan.rescaled(self._encoded, scale, self.examples.weights)
            X = plan.scaling.apply(self._encoded)
            some = X[:1000]
            with np.errstate(over="ignore"):
                squares = squared_norms(some[1:] - some[:-1])
            squares = squares[squares > 0]
            self._scaled[scale] = X, power_of_two(np.median(squares) if len(squares) else 1.0)
        return self._scaled[scale]

    def costs(self, balance: float, rows: Indices) -> Vector:
        """The weights of some rows in a fit on them."""
        weights = self.examples.weights[rows]
        if not len(self.present):
            return weights
        factors, codes = self.examples.factors[self.present], self.y[rows]
        return weights * class_weights(factors, codes, weights, balance)[codes]

    def values(
        self, setting: Setting, Cs: Sequence[float], splits: Sequence[Split]
    ) -> dict[float, NDArray[Any]]:
        """For each C that could be solved, the duels or predictions of the splits' test rows."""
        keys = [split.train.tobytes() for split in splits]
        at = {C: setting._replace(C=C) for C in Cs}
        gaps = [(C, key) for C in Cs for key in keys if (at[C], key) not in self._values]
        if gaps and self.budget.remaining > 0:
            lacking = list(dict.fromkeys(key for _, key in gaps))
            path = sorted({C for C, _ in gaps})
            if len(Cs) > 1 and len(self.y) <= _FEW_ROWS and len(self.present) <= _FEW_CLASSES:
                # A longer path is cheaper than a second one.
                path = [path[0] / 16, path[0] / 4, *path, path[-1] * 4]
            self._solve(setting, path, lacking)
        places = [self._held[key].searchsorted(s.test) for key, s in zip(keys, splits, strict=True)]
        found = {}
        for C in Cs:
            parts: list[Any] = [self._values.get((at[C], key)) for key in keys]
            if all(part is not None for part in parts):
                found[C] = np.concatenate([x[p] for x, p in zip(parts, places, strict=True)])
        return found

    def _solve(self, setting: Setting, Cs: list[float], keys: list[bytes]) -> None:
        before, k = self.budget.remaining, len(self.present)
        X, middle = self.scaled(setting.scale)[0], 0 if k else np.median(self.y)
        grid = Grid(
            X,
            self.y if k else (self.y - middle) / self.unit,
            k or None,
            tol=_TOL if k else min(_TOL, max(1e-3, setting.epsilon / self.unit / 4)),
            max_iter=_STEPS_PER_ROW * max(len(self.y), 500),
            n_jobs=self.n_jobs,
            watch=self.budget.watch,
        )
        folds = [Fold(self._weights(setting, key), self._held[key]) for key in keys]
        kernel, epsilon = Kernel(setting.kernel, setting.gamma), setting.epsilon / self.unit
        paths = grid.evaluate([kernel], folds, np.divide(Cs, self.unit), epsilon=epsilon)[0]
        width = row_cost(X)
        for key, fold, path in zip(keys, folds, paths, strict=True):
            if k:
                values = to_duels(path.values, self.y[fold.test], k)
            else:
                values = path.values[:, :, 0] * self.unit + middle
            for stage, C in enumerate(Cs):
                solved = values[:, stage] if path.converged[stage] else None
                self._values.setdefault((setting._replace(C=C), key), solved)
            n_rows = int(np.count_nonzero(fold.weights))
            self.budget.charge(fit_cost(n_rows, k, path.n_support.sum(), path.n_iter.sum(), width))
        path_key, spent = setting._replace(C=0.0), (before - self.budget.remaining) / len(keys)
        self._seconds[path_key] = self._seconds.get(path_key, 0.0) + spent

    def _weights(self, setting: Setting, key: bytes) -> Vector:
        train, weights = np.frombuffer(key, np.intp), np.zeros(len(self.y))
        weights[train] = self.costs(setting.balance, train)
        if setting.denoise:
            if (setting.scale, key) not in self._trusted:
                X = self.scaled(setting.scale)[0][train]
                self._trusted[setting.scale, key] = trusted_rows(X, self.y[train], self.n_jobs)
            weights[train] *= self._trusted[setting.scale, key]
        return weights
