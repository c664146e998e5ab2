"""From one of the five estimators to its parts, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from svmith.estimators.base import sparse_like
from svmith.estimators.classifiers import SVC, NuSVC
from svmith.estimators.regressors import SVR, NuSVR, OneClassSVM
from svmith.formats.parts import Parts

ESTIMATORS: dict[str, Any] = {kind.__name__: kind for kind in (SVC, NuSVC, OneClassSVM, SVR, NuSVR)}


def parts_of(model: Any) -> Parts:
    """The parts of one of the five estimators."""
    kind = next(name for name, estimator in ESTIMATORS.items() if isinstance(model, estimator))
    if kind not in ("SVC", "NuSVC"):
        return Parts(kind, model._expansion)
    sigmoids = (model.probA_, model.probB_) if model._calibrates else ()
    return Parts(kind, model._expansion, model.classes_, *sigmoids)


def assemble(parts: Parts, n_features: int, **parameters: Any) -> Any:
    """A fitted estimator that predicts what its source did, a classifier by its pairs' vote."""
    expansion, kernel = parts.expansion, parts.expansion.kernel
    model: Any = ESTIMATORS[parts.kind](
        kernel=kernel.name, gamma=kernel.gamma, degree=kernel.degree, coef0=kernel.coef0
    )
    centers, counts, dual_coef = parts.by_class()
    if k := len(parts.classes):
        model.probability, model.classes_ = bool(len(parts.prob_a)), parts.classes
        model.probA_, model.probB_ = parts.prob_a, parts.prob_b
        model.class_weight_, model._voting_order = np.ones(k), np.arange(k)
    if kernel.name == "precomputed":
        support, vectors = expansion.centers[centers], np.empty((0, 0))
    elif np.array_equal(centers, np.arange(expansion.centers.shape[0])):
        support, vectors = centers, expansion.centers
    else:
        support, vectors = centers, expansion.centers[centers]
    if kernel.name == "linear" and expansion.coef is None:
        coef = sparse.csr_array(expansion.weights.T) @ expansion.centers
        expansion = replace(expansion, coef=coef)
    model.support_, model.support_vectors_ = support.astype(np.int32), vectors
    model.dual_coef_ = sparse_like(vectors, dual_coef) if sparse.issparse(vectors) else dual_coef
    model.n_support_, model.intercept_ = counts.astype(np.int32), expansion.intercept
    if parts.kind == "OneClassSVM":
        model.offset_ = -expansion.intercept
    model.n_features_in_, model.fit_status_ = int(n_features), 0
    model._expansion, model._gamma = expansion, kernel.gamma
    vars(model).update(parameters)
    return model
