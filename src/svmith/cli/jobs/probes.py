"""Small experiments that explain a model, each with bounded work and a fixed seed."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.cli.jobs.training import Training
from svmith.data.columns import dense
from svmith.kernels import Kernel, Matrix
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.tuning.auto.refits import refits
from svmith.tuning.scoring import CLASS_METRICS, VALUE_METRICS

Array = NDArray[Any]
_MOST_COLUMNS, _SHUFFLED_ROWS = 600, 150_000  # the rows are shared among the columns
_MOST_CENTERS = 400


class Probe(NamedTuple):
    """Results of refitting the chosen setting on some rows, and testing it on others."""

    scoring: str
    drops: dict[str, float]
    small: dict[int, float]  # by number of centers
    exact: tuple[int, float]
    n_rows: int


def plain_scoring(sizes: list[int]) -> str:
    """A score of predictions that suits classes of these sizes; with none, a regression."""
    return "r2" if not sizes else "balanced_accuracy" if max(sizes) > 5 * min(sizes) else "accuracy"


def _score(scoring: str, y: Array, predicted: Array, weights: Array) -> float:
    metric = (CLASS_METRICS | VALUE_METRICS)[scoring]
    return float(metric(y[:, None], predicted[:, None], weights / weights.sum())[0])


def column_drops(
    predict: Any, plan: Preprocessor, X: Matrix, y: Array, weights: Array, scoring: str
) -> dict[str, float]:
    """The fall in score when the encoded outputs of each input are shuffled among the rows."""
    sources, random = plan.sources, np.random.default_rng(0)
    inputs = np.unique(sources)
    if not 1 < len(inputs) <= _MOST_COLUMNS or len(y) < 2:
        return {}
    # Few rows are repeated, which averages several shuffles.
    count = min(_SHUFFLED_ROWS // len(inputs), 2000, (1 << 24) // plan.row_size)
    rows = np.resize(random.permutation(len(y)), count)
    X, y, weights = X[rows] if plan.texts else dense(X[rows]), y[rows], weights[rows]
    whole, drops = _score(scoring, y, predict(X), weights), {}
    for source in inputs.tolist():
        order = random.permutation(count)
        name = plan.names[source] if plan.names else f"feature {source + 1}"
        if plan.texts:
            own = X @ sparse.diags_array(1.0 * (sources == source))
            predicted = predict(X - own + own[order])
        else:
            kept = X[:, (outputs := np.flatnonzero(sources == source))]
            X[:, outputs] = kept[order]
            predicted = predict(X)
            X[:, outputs] = kept
        drops[name] = whole - _score(scoring, y, predicted, weights)
    return drops


def probe(model: Any, training: Training) -> Probe | None:
    """Column importance and the cost of small models, on folds like those of the fit."""
    scoring = plain_scoring([entry["rows"] for entry in training.record["classes"]])
    drops, scores, sizes = defaultdict(list), defaultdict(list), list[int]()
    given = training.X, training.y, training.weights, training.groups, training.times
    for fold in refits(model, *given):
        exact = fold.fit()
        X = exact.plan.apply_steps(fold.test.matrix())
        y, weights = fold.test.y, fold.test.weights
        sizes = sizes or _sizes(exact.n_centers, exact.model.expansion.kernel)
        for size, fit in ({0: exact} | {size: fold.fit(size) for size in sizes[1:]}).items():
            scores[size].append(_score(scoring, y, fit.model.predict(X), weights))
        for name, drop in column_drops(
            exact.model.predict, exact.plan, X, y, weights, scoring
        ).items():
            drops[name].append(drop)
    if not sizes:
        return None
    means = {size: float(np.mean(values)) for size, values in scores.items()}
    whole, falls = means.pop(0), {name: float(np.mean(values)) for name, values in drops.items()}
    return Probe(scoring, falls, means, (sizes[0], whole), exact.n_rows)


def _sizes(n_support: int, kernel: Kernel) -> list[int]:
    """The exact model's size, then round numbers of centers well below it."""
    limit = min(n_support / 2, _MOST_CENTERS) if kernel.is_shift_invariant else 0
    return [n_support, *[size for size in (3, 10, 30, 100, 300) if size <= limit][-4:]]


def project(X: Matrix) -> tuple[Array, float] | None:
    """Rows on their first two principal directions, and the share of variance that those hold."""
    from sklearn.decomposition import PCA

    if sparse.issparse(X):
        X = X[:, np.unique(X.indices)]
        X = X.toarray() if min(X.shape) < 10 else X
    if min(X.shape) < 2 or not dense(X.max(axis=0) - X.min(axis=0)).any():
        return None
    analysis = PCA(2, random_state=0)
    return analysis.fit_transform(X), float(analysis.explained_variance_ratio_.sum())
