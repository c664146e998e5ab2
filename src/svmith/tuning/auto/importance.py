"""Which of the user's columns a fitted model depends on."""

import numpy as np

from svmith.data.columns import dense
from svmith.kernels import Matrix, Vector, kernel_gradient, kernel_matrix
from svmith.training.model import KernelModel
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.fitting import Fit

_ROWS = 200
_MOST_CENTERS = 20_000
_MOST_CELLS = 2e7  # of the centers, in the columns that are looked at


def column_weights(fit: Fit) -> Vector:
    """Return the root mean square of the learned weights of each input's encoded columns."""
    sources = fit.plan.sources
    weights = np.ones(len(sources)) if fit.learned.weights is None else fit.learned.weights
    counts = np.bincount(sources, minlength=fit.plan.n_inputs)
    return np.sqrt(np.bincount(sources, weights**2, len(counts)) / counts.clip(1))


def feature_importances(fit: Fit, examples: Examples) -> Vector:
    """Return each input's share of the variation of the decision functions.

    An encoded column counts for its variance times the mean square of the functions' slope along
    it (Sobol and Kucherenko, Derivative based global sensitivity measures, 2009). The n-grams of a
    text vary together, so a text counts for the variance of its whole term.
    """
    X = examples.sample(_ROWS).prepared(fit.plan)
    squares = X.multiply(X) if hasattr(X, "multiply") else X**2
    means = np.ravel(X.mean(axis=0))
    variances = np.maximum(np.ravel(squares.mean(axis=0)) - means**2, 0)
    parts = variances * _squared_slopes(fit.model, X, variances)
    by_input = np.bincount(fit.plan.sources, parts, fit.plan.n_inputs)
    for encoder in fit.plan.texts:
        is_own = fit.plan.sources == encoder.column
        by_input[encoder.column] = (X @ (fit.model.expansion.coef * is_own).T).var(0).sum()
    return by_input / (by_input.sum() or 1.0)


def _squared_slopes(model: KernelModel, X: Matrix, variances: Vector) -> Vector:
    expansion = model.expansion
    if expansion.coef is not None and not expansion.weights.shape[0]:
        return np.einsum("ij,ij->j", expansion.coef, expansion.coef)
    if expansion.kernel.is_linear:
        return (dense(expansion.weights.T @ expansion.centers) ** 2).sum(axis=0)
    n_centers, n_functions = expansion.weights.shape
    slopes = np.zeros(X.shape[1])
    if not n_centers:
        return slopes
    X = X[: max(10, _ROWS * _MOST_CENTERS // 10 // n_centers)]
    # With random signs, the square of the functions' sum is on average the sum of their squares.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (n_functions, X.shape[0]))
    pair_weights = np.ascontiguousarray((expansion.weights @ signs).T)
    columns = np.argsort(-variances, kind="stable")[: int(_MOST_CELLS // n_centers) + 1]
    columns = np.sort(columns[variances[columns] > 0])
    if len(columns):
        K = kernel_matrix(expansion.kernel, X, expansion.centers)
        sides = dense(X[:, columns]), dense(expansion.centers[:, columns])
        slopes[columns] = (kernel_gradient(expansion.kernel, *sides, pair_weights, K) ** 2).mean(
            axis=0
        )
    return slopes
