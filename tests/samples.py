"""Seeded rows and targets for the five estimators."""

import numpy as np

import svmith

CLASSIFIERS = ["SVC", "NuSVC"]
REGRESSORS = ["SVR", "NuSVR"]
ESTIMATORS = [*CLASSIFIERS, *REGRESSORS, "OneClassSVM"]
CONVEX_KERNELS = ["linear", "poly", "rbf"]
KERNELS = [*CONVEX_KERNELS, "sigmoid"]


def sample(name, rows=80, columns=4, *, classes=2, seed=0, zeros=0.0):
    """Overlapping classes, or a noisy curve for a regressor, with a share of zero entries."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(rows) % classes
    X = rng.normal(size=(rows, columns)) + 0.5
    X[np.arange(rows), labels % columns] += 2.5
    X[rng.random(X.shape) < zeros] = 0.0
    if name in REGRESSORS:
        return X, np.sin(X[:, 0]) + X[:, -1] / 2 + rng.normal(scale=0.2, size=rows)
    return X, labels


def make(name, library=svmith, **params):
    """The estimator called `name`, given those of `params` that any of the five shares with it."""
    factory = getattr(library, name)
    known = factory().get_params()
    return factory(**{k: v for k, v in params.items() if k in known or k not in ("C", "nu")})


def outputs(model, X):
    """A model's continuous outputs: decision values, or a regressor's predictions."""
    return getattr(model, "decision_function", model.predict)(X)
