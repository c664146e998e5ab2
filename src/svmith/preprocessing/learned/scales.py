"""From training rows to the preprocessing steps and the kernel that the labels call for."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.columns import dense
from svmith.data.sampling import restore_class_totals, stratified_sample
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.preprocessing.interfaces import Step
from svmith.preprocessing.learned.ascent import Effort, Labelled, crowding, maximize_likelihood
from svmith.preprocessing.piecewise import fit_rank_maps
from svmith.preprocessing.scaling import Scaling
from svmith.runtime.deadline import Deadline

KERNELS = ("laplacian", "matern", "rbf", "linear")
MOST_ROWS = 10_000  # that the batches are drawn from
MOST_COLUMNS = 1000  # that get a weight other than 0
_QUICK, _THOROUGH = Effort(20, 300), Effort(30, 500)
_BATCH_SHARE = 1 / 12  # a large table's fit takes long enough to warrant larger batches
_WIDTH_EFFORT = Effort(8, 250)  # two numbers are quicker to learn than one for each column
_ROWS_PER_CLASS = 200  # that a rare class keeps in a sample
_ROWS_PER_SCREENED_COLUMN = 4
_FEWEST_SCREENED = 20


class LearnedKernel(NamedTuple):
    """A kernel, the steps that prepare its rows, and the regularization that suits them."""

    steps: list[Step]
    kernel: Kernel
    ridge: float  # 1 / (2 C), for a squared loss
    error: float  # the expected size of a regression's errors
    weights: Vector | None = None  # of the columns, if they were learned


def sample_rows(data: Labelled) -> Labelled:
    """Return a bounded sample of rows that are in random order, with each class's total weight."""
    codes = data.y if data.n_classes else np.zeros(len(data.y), np.intp)
    quota = min(_ROWS_PER_CLASS, MOST_ROWS // max(1, data.n_classes) + 1)
    rows = stratified_sample(codes, MOST_ROWS, min_per_class=quota, seed=None)
    if len(rows) == len(codes):
        return data
    totals = np.bincount(codes, data.weights) * len(rows) / len(codes)
    weights = restore_class_totals(codes[rows], data.weights[rows], totals)
    return data.take(rows)._replace(weights=weights)


class ScaleLearner:
    """Learns column weights for any number of kernels, from rows that are in random order.

    `sources` says which of the user's columns each column of X encodes. The first `n_numbers`
    columns are quantities, which get a rank map.
    """

    def __init__(self, data: Labelled, sources: Indices, n_numbers: int) -> None:
        data = sample_rows(data)
        self._n_columns = data.X.shape[1]
        self._kept = _screen(data, sources)
        self._maps = fit_rank_maps(data.X, self._kept[self._kept < n_numbers], data.weights)
        local_maps = self._maps._replace(columns=np.arange(len(self._maps.columns)))
        rows = local_maps.apply(dense(data.X[:, self._kept]).astype(np.float64), copy=False)
        self._data = data._replace(X=(rows - rows[0]).astype(np.float32))
        self._sources = np.unique(sources[self._kept], return_inverse=True)[1]

    def learn(self, name: str, seed: int, deadline: Deadline, *, thorough: bool) -> LearnedKernel:
        """Learn the weights for the kernel with this name, quickly or for a final model."""
        n_steps, batch_rows = _THOROUGH if thorough else _QUICK
        n_rows, n_columns = self._data.X.shape
        n_steps = int(n_steps * crowding(n_columns))
        effort = Effort(n_steps, max(batch_rows, int(_BATCH_SHARE * n_rows)))
        found = maximize_likelihood(Kernel(name), self._data, self._sources, effort, seed, deadline)
        weights = np.zeros(self._n_columns)
        weights[self._kept] = found.weights
        steps: list[Step] = [self._maps, Scaling("learned", np.zeros(self._n_columns), weights)]
        kernel, ridge = _absorb(name, found.factor, found.ridge)
        return LearnedKernel(steps, kernel, ridge, found.error, weights)


def learn_width(name: str, data: Labelled, seed: int, deadline: Deadline) -> LearnedKernel:
    """Learn only gamma and the regularization, for rows that are scaled already."""
    data = sample_rows(data)
    if sparse.issparse(data.X):
        data = data._replace(X=sparse.csr_array(data.X))
    found = maximize_likelihood(Kernel(name), data, None, _WIDTH_EFFORT, seed, deadline)
    return LearnedKernel([], *_absorb(name, found.factor, found.ridge), found.error)


def _absorb(name: str, factor: float, ridge: float) -> tuple[Kernel, float]:
    """Move a factor on all columns into gamma or, where there is none, into the ridge."""
    kernel = Kernel(name)
    if kernel.is_linear:
        return Kernel(name, 0.0), ridge / factor**2
    return Kernel(name, factor**2 if kernel.is_gaussian else factor), ridge


def _screen(data: Labelled, sources: Indices) -> Indices:
    """The columns to learn from: all, unless they outnumber the rows or are too many to afford.

    The likelihood cannot find a few useful columns among so many. Their correlations can (Fan and
    Lv, Sure independence screening for ultrahigh dimensional feature space, 2008).
    """
    n_rows, n_columns = data.X.shape
    count = MOST_COLUMNS
    if len(np.unique(sources)) > max(n_rows, _FEWEST_SCREENED):
        count = min(count, max(_FEWEST_SCREENED, n_rows // _ROWS_PER_SCREENED_COLUMN))
    if n_columns <= count:
        return np.arange(n_columns)
    return np.sort(np.argsort(-_explained_shares(data), kind="stable")[:count])


def _explained_shares(data: Labelled) -> Vector:
    """The share of each column's variance that the classes, or a line in the target, explain."""
    shares = data.weights / data.weights.sum()
    X: Matrix = sparse.csr_array(data.X) if sparse.issparse(data.X) else data.X - data.X[0]
    X = X / (abs(X).max() or 1.0)
    means = shares @ X
    variances = shares @ X**2 - means**2
    if data.n_classes:
        codes = np.unique(data.y, return_inverse=True)[1]
        totals = np.bincount(codes, shares)
        members = sparse.csr_array(
            (shares / np.sqrt(totals[codes]), (codes, np.arange(len(codes))))
        )
        sums: NDArray[Any] = members @ X
        explained = (sums**2).sum(axis=0) - means**2
    else:
        centered = data.y - shares @ data.y
        explained = ((shares * centered) @ X) ** 2 / ((shares @ centered**2) or 1.0)
    return explained / np.where(variances > 0, variances, np.inf)
