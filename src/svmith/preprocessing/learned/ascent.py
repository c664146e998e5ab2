"""Stochastic gradient ascent on the marginal likelihood, for a kernel's width and column weights.

A column's weight is a product: one factor for all columns, one for its source column, and one of
its own. A prior holds the logarithms of the last two near 0. Its tails grow heavier with the rows,
so a small table learns little, while on a large one a column that clearly matters can go far. Every
step costs the same, however many rows there are.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.data.columns import dense
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.preprocessing.learned.likelihood import (
    GaussianObservations,
    Observations,
    ProbitObservations,
    likelihood_gradient,
)
from svmith.runtime.deadline import Deadline

_COMMON, _NOISE, _SHARED, _N_GLOBAL = range(4)  # the first parameters
_RATE = 0.5
_FIRST_NOISE = 0.2  # relative to the kernel's diagonal
# The prior's precision at its center, for a noise level, a source column and a column's own factor.
_NOISE_PRECISION, _SOURCE_PRECISION, _OWN_PRECISION = 1.0, 7.0, 14.0
_PRIOR_ROWS = 200  # beyond these, the prior yields at a logarithm of sqrt(_PRIOR_ROWS / rows)
_LEAST_NOISE = 1e-4  # that a float32 Cholesky factor can resolve
# With less noise, the kernel would narrow to fit the steps of the classes' 0/1 columns.
_LEAST_CLASS_NOISE = 0.05
_FEW_COLUMNS, _MOST_CROWDING = 80, 2.5
_PROBIT_RIDGE = 3.0  # the squared hinge's ridge that matches a probit's noise of 1
_N_NEIGHBORHOODS = 8


class Labelled(NamedTuple):
    """Rows with their labels. `y` holds class numbers if `n_classes` is not 0."""

    X: Matrix
    y: NDArray[Any]
    n_classes: int
    weights: Vector
    groups: Indices | None

    def take(self, rows: Indices) -> Labelled:
        groups = None if self.groups is None else self.groups[rows]
        return Labelled(self.X[rows], self.y[rows], self.n_classes, self.weights[rows], groups)


class Effort(NamedTuple):
    n_steps: int
    batch_rows: int


class Estimate(NamedTuple):
    """What the likelihood says about the SVM to fit."""

    weights: Vector  # of the columns, with a root mean square of 1
    factor: float  # on the weighted rows, at which the kernel has gamma = 1
    ridge: float  # to add to the kernel's diagonal, for a row of weight 1
    error: float  # the root mean square of the leave-one-out errors of a regression


def crowding(n_columns: int) -> float:
    """Return a factor from 1 up, on the number of steps and on the weight of the prior's tails.

    Of many columns, often few matter, and their gradients take longer to stand out from the rest.
    """
    return float(np.clip(np.sqrt(n_columns / _FEW_COLUMNS), 1, _MOST_CROWDING))


def maximize_likelihood(
    kernel: Kernel,
    data: Labelled,
    sources: Indices | None,
    effort: Effort,
    seed: int,
    deadline: Deadline,
) -> Estimate:
    """Learn the width, the noise and, given each column's `sources`, the columns' weights.

    `sources` numbers the user's columns from 0. With them, X must be a float32 array. The
    kernel's own gamma should be 1.
    """
    batches = _Batches(data, np.random.default_rng(seed))
    unit = 1.0 if data.n_classes else float(np.ptp(data.y)) or 1.0
    observations = _observe(data, batches.chances(effort.batch_rows), unit)
    parameters = _Parameters(kernel, data, sources)
    adam = _Adam(len(parameters.logs), effort.n_steps)
    squared_errors = []
    for step in range(effort.n_steps):
        if deadline(0.0):
            break
        # Early steps need only a rough direction, and a batch's cost grows with its cube.
        size = int(effort.batch_rows * min(1.0, 0.5 + step / effort.n_steps))
        weights = parameters.weights
        batch = batches.draw(size, weights)
        rows = data.X[batch] * (weights[0] if sources is None else weights.astype(np.float32))
        shared = None
        if data.groups is not None:
            groups = data.groups[batch]
            shared = np.float32(parameters.shared) * np.equal.outer(groups, groups)
        found = likelihood_gradient(
            kernel,
            rows,
            batch,
            observations,
            parameters.noise,
            shared,
            by_column=sources is not None,
        )
        if found is None:
            parameters.raise_noise()
            continue
        squared_errors.append(found.squared_error)
        n_batches = 1 / batches.chances(size)[batch].mean()
        gradient = parameters.gradient(found.columns, found.noise, found.shared, n_batches)
        parameters.move(adam.step(gradient))

    ridge = parameters.noise * (_PROBIT_RIDGE if data.n_classes == 2 else 1.0)
    if data.groups is not None:  # a new group's own effect is noise
        ridge += parameters.shared
    factor = float(np.sqrt(np.mean(parameters.weights**2)))
    error = unit * float(np.sqrt(np.mean(squared_errors[-5:] or 0.01))) or unit
    return Estimate(parameters.weights / factor, factor, ridge * data.weights.mean(), error)


class _Parameters:
    """The logarithms that are learned: three global ones, then the sources', then the columns'."""

    def __init__(self, kernel: Kernel, data: Labelled, sources: Indices | None) -> None:
        self._sources = sources
        counts = (0, 0) if sources is None else (int(sources.max()) + 1, len(sources))
        self._first_own = _N_GLOBAL + counts[0]
        precisions = 0.0, _NOISE_PRECISION, _SOURCE_PRECISION, _OWN_PRECISION
        self._precisions = np.repeat(precisions, (1, 2, *counts))
        self._tail = min(1.0, _PRIOR_ROWS / len(data.y) / crowding(counts[1]))
        self._least_noise = _LEAST_CLASS_NOISE if data.n_classes > 2 else _LEAST_NOISE
        self._start = np.zeros(len(self._precisions))
        common = 1 / _typical_distance(kernel, data.X)
        self._start[:_N_GLOBAL] = np.log([common, _FIRST_NOISE, _FIRST_NOISE])
        self.logs = self._start.copy()

    @property
    def weights(self) -> Vector:
        """One for each column, or one for all."""
        logs = self.logs
        if self._sources is None:
            return np.exp(logs[:1])
        return np.exp(logs[_COMMON] + logs[_N_GLOBAL + self._sources] + logs[self._first_own :])

    @property
    def noise(self) -> float:
        return float(np.exp(self.logs[_NOISE]))

    @property
    def shared(self) -> float:
        """The variance of the effect that the rows of a group share."""
        return float(np.exp(self.logs[_SHARED]))

    def gradient(self, columns: Vector, noise: float, shared: float, n_batches: float) -> Vector:
        """Return the gradient of the log posterior, given that of one batch's likelihood."""
        parts: list[Any] = [[columns.sum(), noise, shared]]
        if self._sources is not None:
            parts += [np.bincount(self._sources, columns), columns]
        change = self.logs - self._start
        prior = self._precisions * change / (1 + change**2 / self._tail)  # Student's t
        return n_batches * np.concatenate(parts) - prior

    def move(self, step: Vector) -> None:
        self.logs += step
        self.logs[_NOISE] = max(self.logs[_NOISE], np.log(self._least_noise))

    def raise_noise(self) -> None:
        """Keep the noise above a level at which the factorization failed."""
        self.logs[_NOISE] += 1
        self._least_noise = self.noise


def _observe(data: Labelled, chances: Vector, unit: float) -> Observations:
    weights = data.weights / data.weights.mean()
    if data.n_classes == 2:
        share = np.average(data.y, weights=chances * weights)
        return ProbitObservations(data.y == 1, weights, float(np.clip(share, 1e-3, 1 - 1e-3)))
    if data.n_classes:
        return GaussianObservations(np.equal.outer(data.y, np.unique(data.y)), weights)
    return GaussianObservations(data.y[:, None] / unit, weights)


def _typical_distance(kernel: Kernel, X: Matrix) -> float:
    """The median distance between unequal rows, in the kernel's own metric."""
    some = X[:: X.shape[0] // 500 + 1].astype(np.float64)
    others = some[np.roll(np.arange(some.shape[0]), some.shape[0] // 2)]
    power = 1 if kernel.metric == "manhattan" else 2
    distances = (abs(some - others) ** power).sum(axis=1) ** (1 / power)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


class _Batches:
    """Draws rows, half of them at random and half as the neighborhoods of a few random ones.

    Random rows alone would lie further apart than the table's, and favor too wide a kernel.
    A rare class gets more than its share of a batch, or there would be little to learn from it.
    """

    def __init__(self, data: Labelled, random: np.random.Generator) -> None:
        self._X = data.X
        self._squares = data.X**2
        self._random = random
        shares = np.bincount(data.y)[data.y] ** -0.5 if data.n_classes else np.ones(len(data.y))
        self._shares = shares / shares.sum()

    def chances(self, size: int) -> Vector:
        """Return about each row's probability of being in a batch of this size."""
        if len(self._shares) <= size:
            return np.ones(len(self._shares))
        return np.minimum(1.0, size * self._shares)

    def draw(self, size: int, weights: Vector) -> Indices:
        """Return a batch. Neighbors are those under the columns' present `weights`."""
        n_rows, n_columns = self._X.shape
        if n_rows <= size:
            return np.arange(n_rows)
        keys = self._random.exponential(size=n_rows) / self._shares  # the smallest are drawn
        seeds = np.argpartition(keys, _N_NEIGHBORHOODS)[:_N_NEIGHBORHOODS]
        squares = np.broadcast_to(weights**2, n_columns).astype(self._X.dtype)
        distances = self._squares @ squares - 2 * (dense(self._X[seeds]) * squares) @ self._X.T
        count = size // (2 * _N_NEIGHBORHOODS)
        keys[np.argpartition(distances, count, axis=1)[:, :count]] = 0.0
        return np.argpartition(keys, size)[:size]


class _Adam:
    """Adam's steps (Kingma and Ba, 2015), which shrink to 0 over the second half of the run."""

    def __init__(self, size: int, n_steps: int) -> None:
        self._mean, self._square = np.zeros((2, size))
        self._n_steps = n_steps
        self._count = 0

    def step(self, gradient: Vector) -> Vector:
        self._count += 1
        self._mean += 0.2 * (gradient - self._mean)
        self._square += 0.05 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.95**self._count)) + 1e-9
        if len(size) > _N_GLOBAL:  # columns with weak gradients move little
            size[_N_GLOBAL:] += 1.5 * size[_N_GLOBAL:].mean()
        rate = _RATE * min(1.0, 2.2 * (1 - self._count / (self._n_steps + 2)))
        return rate * self._mean / (1 - 0.8**self._count) / size
