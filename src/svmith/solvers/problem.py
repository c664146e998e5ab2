"""The general dual, its solution, and the five formulations as cases of it.

    maximize    linear'b - b'(K + diag(ridge))b / 2
    subject to  low <= b <= high,  and a fixed sum of b within each of one or two groups.

A multiplier b[i] carries its sign: for a classifier it is y[i] * alpha[i]. The ridge is 0 except
for a squared loss. The formulations are those of Chang and Lin, "LIBSVM: a library for support
vector machines", ACM TIST 2(3), 2011.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector

Path = Sequence[float] | Vector  # a C path: rising factors on C


class DualProblem(NamedTuple):
    """A batch of duals on one kernel, whose variables lie end to end.

    A variable with low = high = 0 takes no part, but its gradient is returned. That is how
    held-out rows get their decision values.
    """

    rows: Indices  # the kernel's row for each variable
    linear: Vector
    low: Vector  # at most 0
    high: Vector  # at least 0
    offsets: Indices  # problem p has the variables offsets[p]:offsets[p + 1]
    splits: Indices | None = None  # the size of each problem's first group, if there are two
    sums: Vector | None = None  # problems x 2: the sum of b in each group, if it is not 0
    start: Vector | None = None  # a guess at b, which need not be feasible
    ridge: Vector | None = None  # finite; where it is positive, the bounds may be infinite

    @property
    def sizes(self) -> Indices:
        """The number of variables in each problem."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def longest(self) -> int:
        """The number of variables in the largest problem."""
        return len(self.rows) if len(self.offsets) == 2 else int(max(self.sizes.tolist()))

    @property
    def group_offsets(self) -> Indices:
        """As `offsets`, with two groups for each problem. The second may be empty."""
        offsets = self.offsets.repeat(2)[1:]
        if self.splits is not None:
            offsets[1::2] = self.offsets[:-1] + self.splits
        return offsets

    @property
    def groups(self) -> Indices:
        """Each variable's group: 2p or 2p + 1 in problem p."""
        edges = self.group_offsets
        return np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])

    def any_of(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Tell for each problem whether `mask` holds for any of its variables."""
        return np.diff(np.flatnonzero(mask).searchsorted(self.offsets)) > 0

    def select(self, problems: Sequence[int] | Indices) -> DualProblem:
        """Return a batch of only these problems."""
        variables, offsets = _variables_of(self.offsets, problems)
        return DualProblem(
            self.rows[variables],
            self.linear[variables],
            self.low[variables],
            self.high[variables],
            offsets,
            None if self.splits is None else self.splits[problems],
            None if self.sums is None else self.sums[problems],
            None if self.start is None else self.start[variables],
            None if self.ridge is None else self.ridge[variables],
        )

    def scaled(self, factor: float) -> DualProblem:
        """Return the problems at one point of a C path."""
        if factor == 1:
            return self
        return self._replace(
            low=self.low * factor,
            high=self.high * factor,
            sums=None if self.sums is None else self.sums * factor,
            start=None if self.start is None else self.start * factor,
            ridge=None if self.ridge is None else self.ridge / factor,
        )

    def with_squared_loss(self, huber: float = math.inf) -> DualProblem:
        """Turn C-SVC or epsilon-SVR into the problem that charges cost * slack^2.

        Beyond a slack of `huber`, the loss goes on as a straight line.
        """
        costs = self.high - self.low
        ridge = np.where(costs > 0, 0.5 / np.maximum(costs, 1e-30), 0.0)
        reach = 2 * huber * np.where(costs > 0, costs, 1.0)
        low, high = np.where(self.low < 0, -reach, 0.0), np.where(self.high > 0, reach, 0.0)
        return self._replace(low=low, high=high, ridge=ridge)

    @classmethod
    def join(cls, batches: Sequence[DualProblem]) -> DualProblem:
        """Lay batches of one formulation end to end."""
        return cls(**_joined(batches, axis=0))


class DualSolution(NamedTuple):
    """The solutions of a batch at each point of a C path.

    A gradient may keep an error from float32, but never one that could hide a KKT violation.
    """

    offsets: Indices  # as in the problem
    coef: Vector  # points x variables: the multipliers b
    gradient: Vector  # points x variables: linear - Kb, without the ridge
    group_intercepts: Vector  # points x problems x 2: the multiplier of each group's sum
    n_iter: Indices  # points x problems, as are the next two
    violation: Vector
    stop: NDArray[np.str_]  # "tol", or what prevented it: "max_iter", "max_time", "conditioning"
    direction: Vector | None = None  # points x problems x columns: w, for a narrow linear kernel

    @property
    def intercept(self) -> Vector:
        """The constant of each decision function, as points x problems."""
        return (self.group_intercepts[:, :, 0] + self.group_intercepts[:, :, 1]) / 2

    def select(self, problems: Sequence[int] | Indices) -> DualSolution:
        """Return a copy of only these problems' solutions."""
        variables, offsets = _variables_of(self.offsets, problems)
        by_problem: list[Any] = [None if x is None else x[:, problems] for x in self[3:]]
        return DualSolution(
            offsets, self.coef[:, variables], self.gradient[:, variables], *by_problem
        )

    def assign(self, problems: Sequence[int] | Indices, part: DualSolution) -> None:
        """Overwrite these problems' solutions with `part`, and add its steps to theirs."""
        variables, _ = _variables_of(self.offsets, problems)
        self.coef[:, variables] = part.coef
        self.gradient[:, variables] = part.gradient
        self.group_intercepts[:, problems] = part.group_intercepts
        self.n_iter[:, problems] += part.n_iter
        self.violation[:, problems] = part.violation
        self.stop[:, problems] = part.stop
        if self.direction is not None:
            self.direction[:, problems] = part.direction

    def at_point(self, point: int) -> DualSolution:
        """Return a view of one point of the path."""
        return self._points(slice(point, point + 1))

    def _points(self, span: slice) -> DualSolution:
        fields: list[Any] = [None if field is None else field[span] for field in self[1:]]
        return DualSolution(self.offsets, *fields)

    def until_still(self) -> DualSolution:
        """Leave out the last points of the path, if they only repeat the one before."""
        compared = self.group_intercepts, self.coef, self.stop
        last = len(self.coef) - 1
        while last > 0 and not self.n_iter[last].any():
            if not all((field[last] == field[last - 1]).all() for field in compared):
                break
            last -= 1
        return self._points(slice(last + 1))

    @classmethod
    def join(cls, batches: Sequence[DualSolution]) -> DualSolution:
        """Lay the solutions of several batches end to end."""
        return batches[0] if len(batches) == 1 else cls(**_joined(batches, axis=1))

    @classmethod
    def along_path(cls, parts: Sequence[DualSolution]) -> DualSolution:
        """Join one batch's solutions on successive stretches of a path."""
        if len(parts) == 1:
            return parts[0]
        return cls(**_joined(parts, axis=0))._replace(offsets=parts[0].offsets)


def _variables_of(offsets: Indices, problems: Sequence[int] | Indices) -> tuple[Indices, Indices]:
    """Return the variables of some problems, and the offsets of a batch of those alone."""
    firsts = offsets[problems]
    sizes = offsets[1:][problems] - firsts
    packed = np.concatenate([[0], sizes.cumsum()])
    return np.arange(packed[-1]) + (firsts - packed[:-1]).repeat(sizes), packed


def _joined(batches: Sequence[Any], axis: int) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, parts in zip(batches[0]._fields, zip(*batches, strict=True), strict=True):
        if name == "offsets":
            fields[name] = np.concatenate([[0], *map(np.diff, parts)]).cumsum()
        elif all(part is not None for part in parts):
            fields[name] = np.concatenate(parts, axis)
    return fields


def c_svc_problem(
    rows: Indices, signs: Vector, costs: Vector, offsets: Indices | None = None
) -> DualProblem:
    """State C-SVC, as one problem unless `offsets` are given. A cost is C times a row's weight."""
    bounds = signs * costs
    if offsets is None:
        offsets = np.array([0, len(rows)])
    return DualProblem(rows, signs, np.minimum(bounds, 0), np.maximum(bounds, 0), offsets)


def nu_svc_problem(
    rows: Indices, signs: Vector, weights: Vector, offsets: Indices, nu: float
) -> DualProblem:
    """State nu-SVC. In each problem, the rows of either class must lie together."""
    firsts = offsets[:-1]
    in_first_class = signs == signs[firsts].repeat(offsets[1:] - firsts)
    totals = np.add.reduceat(weights, firsts)
    lighter = (totals - np.abs(np.add.reduceat(signs * weights, firsts))) / 2
    sums = signs[firsts] * np.minimum(nu * totals / 2, lighter)  # the minimum is against rounding
    return c_svc_problem(rows, signs, weights, offsets)._replace(
        linear=np.zeros(len(rows)),
        splits=np.add.reduceat(in_first_class, firsts, dtype=np.intp),
        sums=sums[:, None] * [1.0, -1.0],
    )


def svr_problem(rows: Indices, y: Vector, costs: Vector, epsilon: float) -> DualProblem:
    """State epsilon-SVR. A row has one variable that pulls the function up, and one for down."""
    zeros = np.zeros(len(rows))
    return DualProblem(
        rows=np.concatenate([rows, rows]),
        linear=np.concatenate([y - epsilon, y + epsilon]),
        low=np.concatenate([zeros, -costs]),
        high=np.concatenate([costs, zeros]),
        offsets=np.array([0, 2 * len(rows)]),
    )


def nu_svr_problem(rows: Indices, y: Vector, costs: Vector, nu: float) -> DualProblem:
    """State nu-SVR, in which the upward and the downward variables each have a fixed sum."""
    total = nu * costs.sum() / 2
    problem = svr_problem(rows, y, costs, 0.0)
    return problem._replace(splits=np.array([len(rows)]), sums=np.array([[total, -total]]))


def one_class_problem(rows: Indices, weights: Vector, nu: float) -> DualProblem:
    """State the one-class SVM."""
    zeros = np.zeros(len(rows))
    sums = np.array([[nu * weights.sum(), 0.0]])
    return DualProblem(rows, zeros, zeros, weights, np.array([0, len(rows)]), sums=sums)
