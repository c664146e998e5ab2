"""What small models are compared with: the exact SVM, and Nystroem features with a linear model."""

import numpy as np
from scipy import linalg
from sklearn import svm
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

import svmith
from benchmarks.timing import best_time, time_limit

C = 10


def is_regression(split):
    return split.y.dtype.kind == "f"


def exact_svm(split, gamma):
    """The exact SVM's predictions and support vectors."""
    factory = svmith.SVR if is_regression(split) else svmith.SVC
    model = factory(C=C, gamma=gamma).fit(split.X, split.y)
    return model.predict(split.X_test), model.support_


def scikit_learn_svm(X, y, gamma):
    return svm.SVC(C=C, gamma=gamma).fit(X, y)


def _baseline(split, gamma, size):
    linear = RidgeCV(np.logspace(-4, 1, 6)) if is_regression(split) else svm.LinearSVC(C=C)
    return make_pipeline(Nystroem(gamma=gamma, n_components=size, random_state=0), linear)


def baseline_seconds(split, gamma, size, limit):
    """The baseline's time to fit. For use under `isolated`."""
    model = _baseline(split, gamma, size)
    with time_limit(limit):
        return best_time(lambda: model.fit(split.X, split.y))[0]


def baseline_predictions(split, gamma, size, newton):
    """With `newton`, LinearSVC's objective is minimized by `_newton` instead."""
    model = _baseline(split, gamma, size)
    if not newton:
        return model.fit(split.X, split.y).predict(split.X_test)
    model[0].fit(split.X)
    F, F_test = (
        np.pad(model[0].transform(X), ((0, 0), (0, 1)), constant_values=1) for X in split[::2]
    )
    gram, classes = F.T @ F, np.unique(split.y)
    outputs = classes if len(classes) > 2 else classes[1:]
    scores = np.array([F_test @ _newton(F, gram, 2.0 * (split.y == c) - 1) for c in outputs])
    return classes[scores.argmax(axis=0) if len(classes) > 2 else (scores[0] > 0).astype(int)]


def _newton(F, gram, signs):
    """Minimize |w|^2 / 2 + C |max(0, 1 - signs F w)|^2. `gram` is F'F."""

    def objective(w, scores):
        return w @ w / 2 + C * np.square(np.maximum(1 - signs * scores, 0)).sum()

    w, scores, active = np.zeros(F.shape[1]), np.zeros(len(F)), np.ones(len(F), bool)
    while True:
        hessian = 2 * C * gram + np.eye(len(w))
        step = linalg.cho_solve(linalg.cho_factor(hessian), 2 * C * (signs * active) @ F) - w
        change, before = F @ step, objective(w, scores)
        length = min(
            2.0 ** np.arange(-12, 3), key=lambda t: objective(w + t * step, scores + t * change)
        )
        w, scores = w + length * step, scores + length * change
        if before - objective(w, scores) < 1e-6 * before:
            return w
        was, active = active, signs * scores < 1
        entering, leaving = F[active & ~was], F[was & ~active]
        gram = gram + entering.T @ entering - leaving.T @ leaving
