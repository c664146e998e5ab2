"""The exact SVC on rows in Dask partitions, by the add-back loop.

This process solves on a working set. The workers check their partitions against that solution,
and send only the rows that violate the KKT conditions. Early scans look at a growing random share
of the rows, so that a rough model does not call in far more rows than the final one needs.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from svmith.data.blocks import RowBlocks
from svmith.data.partitions.collection import Part
from svmith.estimators.classifiers import SVC
from svmith.estimators.dask.rows import PartitionedRows, Reader, merge
from svmith.kernels import Indices, KernelExpansion, Matrix, Vector
from svmith.runtime.deadline import Deadline
from svmith.runtime.memory import require_memory
from svmith.solvers.add_back import add_back, violators
from svmith.solvers.problem import DualSolution, c_svc_problem
from svmith.solvers.solve import DualSolver

_FIRST_ROWS, _FIRST_CLASS_ROWS = 4096, 256
_GROWTH = 6  # of the share of rows that a scan looks at
_NEAR = 0.1  # rows this close to the margin come along with violators, which saves scans
_COPIES = 4  # of the working set, that a fit holds at its peak


def fit_partitioned(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Fit `model` to a Dask collection or a Parquet folder."""
    deadline = model._start()
    rows = PartitionedRows(model, X, y, sample_weight, labels=True)
    loop = _Loop(model, rows, deadline)
    _, solution = add_back(loop.solve, loop.scan, loop.variables(loop.held))
    fitted = loop.fitted
    if model._calibrates:
        fitted.probability, fitted.stands_for = True, loop.stands_for()
        loop.solve(loop.variables(loop.held), solution.coef[0])
    own = ("classes_", "class_weight_", "shape_fit_")
    learned = ("_model", *(name for name in vars(fitted) if name.endswith("_")))
    vars(model).update({name: vars(fitted)[name] for name in learned if name not in own})
    support = loop.held.places(fitted.support_.astype(np.intp))
    model.support_ = support.astype(np.int32) if rows.size < 2**31 else support
    model.n_iter_ = loop.steps.astype(np.int32)
    for caught in loop.caught:
        warnings.warn(caught.message, stacklevel=4)
    if loop.cut_short:
        model.fit_status_ = 1
        warnings.warn(
            f"The fit stopped at max_time={model.max_time}, before every row was checked. The "
            f"model is that of {loop.held.size:,} of the {rows.size:,} rows. Raise max_time.",
            ConvergenceWarning,
            stacklevel=4,
        )


class _WorkingSetSVC(SVC):
    """Fits rows in memory, from the multipliers `start`, which are laid out as in `dual_coef_`."""

    _spreads = False
    start: Vector | None
    stands_for: Vector  # how many rows each one represents, in the fit of probabilities
    codes: Indices

    def _make_solver(
        self, X: Matrix, weights: Vector, kept: Indices, deadline: Deadline, *, shift: bool = True
    ) -> tuple[DualSolver, Indices]:
        self._kept = kept
        return super()._make_solver(X, weights, kept, deadline, shift=shift)

    def _solve_pairs(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector, starts: Indices
    ) -> DualSolution:
        problems = c_svc_problem(rows, signs, min(self.C, 1e200) * weights, starts)
        if self.start is not None:
            places = self._kept[rows]
            own = self.codes[places]
            other = (own[starts[:-1]] + own[starts[1:] - 1]).repeat(np.diff(starts)) - own
            problems = problems._replace(start=self.start[other - (other > own), places])
        return solver.solve(problems)

    def _sigmoid_weights(self, rows: Indices, weights: Vector) -> Vector:
        return weights * self.stands_for[self._kept[rows]]


class _Loop:
    """The two steps of the add-back loop. A row has a variable for each class but its own."""

    def __init__(self, model: SVC, rows: PartitionedRows, deadline: Deadline) -> None:
        self.model, self.rows, self.deadline = model, rows, deadline
        self.fitted = _WorkingSetSVC(**model.get_params(deep=False))
        by_label = dict(zip(model.classes_.tolist(), rows.factors.tolist(), strict=True))
        gamma = rows.kernel(model).gamma
        self.fitted.set_params(gamma=gamma, class_weight=by_label, probability=False)
        self.share = min(1.0, _FIRST_ROWS / rows.counts.sum())
        shares = np.maximum(self.share, _FIRST_CLASS_ROWS / rows.counts)
        self.held = merge(rows.parts.map(partial(_draw, rows.read, shares)))
        self.drawn = self.held.targets
        self.steps: Any = 0
        self.cut_short, self.caught = False, list[warnings.WarningMessage]()

    def variables(self, rows: RowBlocks) -> Indices:
        others = rows.n_classes - 1
        return (rows.places(np.arange(rows.size))[:, None] * others + np.arange(others)).ravel()

    def stands_for(self) -> Vector:
        """The first draw is a fair sample of each class, which later additions are not."""
        counts = (self.rows.counts / np.bincount(self.drawn))[self.drawn]
        return np.pad(counts, (0, self.held.size - len(counts)))

    def solve(self, members: Indices, start: Vector | None) -> DualSolution:
        fitted, held, model = self.fitted, self.held, self.model
        fitted.start = None if start is None else start.reshape(held.size, -1).T
        fitted.codes = held.targets
        fitted.max_time = model.max_time and max(self.deadline.remaining, 1e-3)
        weights = held.weights / self.rows.factors[held.targets]
        with warnings.catch_warnings(record=True) as self.caught:  # only the last round's count
            warnings.simplefilter("always")
            fitted.fit(held.X, model.classes_[held.targets], weights)
        self.steps = self.steps + fitted.n_iter_.astype(np.int64)
        coef = np.zeros((held.size, held.n_classes - 1))
        layout = fitted.dual_coef_
        coef[fitted.support_] = (layout if isinstance(layout, np.ndarray) else layout.toarray()).T
        if model.verbose:
            print(f"[svmith] {held.size} of {self.rows.size} rows are in the working set")
        stop, nothing = "stopped" if fitted.fit_status_ else "tol", np.empty(0)
        return DualSolution(
            members[:0],
            coef.reshape(1, -1),
            nothing,
            nothing,
            members[:0],
            nothing,
            np.array([[stop]]),
        )

    def scan(self, members: Indices, solution: DualSolution) -> Indices:
        parts, held = self.rows.parts, self.held
        if held.size == self.rows.counts.sum():
            return members[:0]
        numbers = np.sort(held.places(np.arange(held.size)))
        # Each partition is told which of its rows are here already.
        taken = [
            (own - first).astype(np.uint32)
            for own, first in zip(
                np.split(numbers, numbers.searchsorted(parts.starts[1:-1])),
                parts.starts[:-1],
                strict=True,
            )
        ]
        while not self.deadline.expired:
            before = self.share
            self.share = 1.0 if before * _GROWTH > 0.7 else before * _GROWTH
            self._check_room(len(self.fitted.support_) * self.share / before)
            expansion, tol = self.fitted._model.expansion, self.model.tol
            look = partial(_candidates, self.rows.read, expansion, self.share, tol)
            added = merge(parts.map(look, taken))
            if added.size or self.share == 1:
                self.held = merge([held, added])
                return self.variables(added)
        self.cut_short = True
        return members[:0]

    def _check_room(self, n_support: float) -> None:
        X = self.held.X
        each = 8 * X.shape[1] if isinstance(X, np.ndarray) else 12 * X.nnz / X.shape[0]
        needed = n_support * (_COPIES * each + 200 + 40 * self.rows.n_classes)
        job = f"The exact model heads for {n_support:,.0f} support vectors or more. That"
        require_memory(needed, job, "Use SparseSVC, whose size does not grow with the rows.")


def _within(rows: RowBlocks, part: Part, shares: Vector | float) -> Any:
    """Whether each row is in a random share of its class. A larger share includes a smaller."""
    return (np.random.default_rng(part.first).random(rows.size) < shares) & (rows.weights > 0)


def _draw(read: Reader, shares: Vector, part: Part) -> RowBlocks:
    rows = read(part)
    return rows.take(np.flatnonzero(_within(rows, part, shares[rows.targets])))


def _candidates(
    read: Reader, expansion: KernelExpansion, share: float, tol: float, part: Part, taken: Indices
) -> RowBlocks:
    """Of a share of the rows not yet `taken`: the violators, and the nearest others."""
    rows = read(part)
    looked = _within(rows, part, share)
    looked[taken] = False
    places, k = np.flatnonzero(looked), rows.n_classes
    first, second = np.triu_indices(k, 1) if k > 2 else ([1], [0])
    shortfall = np.empty(len(places))  # of each row's least margin, from 1
    for code in np.unique(rows.targets[places]):
        signs = np.equal(first, code) - np.equal(second, code).astype(float)
        members, pairs = rows.targets[places] == code, np.flatnonzero(signs)
        shortfall[members] = _shortfalls(
            _outputs(expansion, pairs), signs[pairs], rows.X[places[members]], tol
        )
    low, high = np.zeros(len(places)), np.ones(len(places))
    count = len(violators(shortfall, low, high, tol, len(places)))
    return rows.take(
        places[violators(shortfall + _NEAR, low, high, tol, 2 * count + 64 * bool(count))]
    )


def _outputs(expansion: KernelExpansion, which: Indices) -> KernelExpansion:
    """Some of an expansion's functions, on the centers that those use."""
    if len(which) == len(expansion.intercept):
        return expansion
    coef = None if expansion.coef is None else expansion.coef[which]
    weights = expansion.weights[:, which]
    used = np.unique(weights.nonzero()[0])
    centers, intercept = expansion.centers[used], expansion.intercept[which]
    return KernelExpansion(expansion.kernel, centers, weights[used], intercept, coef)


def _shortfalls(expansion: KernelExpansion, signs: Vector, X: Matrix, tol: float) -> Vector:
    """1 less each row's least margin: to within `_NEAR`, and exact where that leaves a doubt."""

    def at(rows: Matrix, accuracy: float) -> Vector:
        return expansion.values(
            rows, accuracy=accuracy, n_jobs=1, then=lambda values: 1 - (values * signs).min(axis=1)
        )

    rough = _NEAR / 4
    shortfall = at(X, rough)
    if len(doubtful := np.flatnonzero(np.abs(shortfall - tol / 2) < rough)):
        shortfall[doubtful] = at(X[doubtful], 0.0)
    return shortfall
