"""svmith and its peers behind one interface: `measure` times a contender on a case."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import sklearn.svm
from scipy import sparse

from benchmarks.datasets import Split
from benchmarks.judge import Solution, solution_of
from benchmarks.timing import best_time, peak_megabytes, time_limit

# The likeliest winners come first, so that the others can be stopped early.
PEERS = {
    "intelex64": "sklearnex.svm",
    "intelex32": "sklearnex.svm",
    "scikit-learn": "sklearn.svm",
    "LIBSVM": "libsvm.svmutil",
}
_WARM_UP_ROWS = 300


class Measurement(NamedTuple):
    """Seconds for a fit and for predicting the held-out rows, and what the fit found."""

    fit: float
    predict: float
    solution: Solution
    megabytes: float


def peers_for(estimator: str, params: dict[str, Any]) -> list[str]:
    """The installed peers that have a solver of their own for this fit."""
    kernel = params["kernel"]
    unable = {"LIBSVM"} if callable(kernel) else set()
    if callable(kernel) or kernel == "precomputed" or estimator == "OneClassSVM":
        unable |= {"intelex64", "intelex32"}
    return [p for p in PEERS if p not in unable and find_spec(PEERS[p].partition(".")[0])]


def measure(
    contender: str, estimator: str, params: dict[str, Any], split: Split, limit: float
) -> Measurement:
    """Warm up, then time. For `timing.isolated`: a fit longer than `limit` ends the process."""
    if contender == "svmith":
        # Its solver depends on the data's size, so only the whole fit loads the code to be timed.
        run = _Estimator("svmith", estimator, params, split)
        with time_limit(limit + 120):  # room to compile
            run.predict(run.fit())
    else:
        warnings.simplefilter("ignore")
        trial = _peer(contender, estimator, params, _sample(split, params))
        with time_limit(limit + 5):
            trial.predict(trial.fit())
        run = _peer(contender, estimator, params, split)
    megabytes = peak_megabytes()

    def fit():
        with time_limit(limit):
            return best_time(run.fit, repeats=1)

    fits = [fit()]
    while len(fits) < 30 and sum(seconds for seconds, _ in fits) < 0.4:
        fits.append(fit())
    seconds, model = min(fits, key=lambda pair: pair[0])
    predict, _ = best_time(lambda: run.predict(model), repeats=30, budget=0.2)
    return Measurement(seconds, predict, run.solution(model), megabytes)


def measure_liblinear(
    estimator: str, params: dict[str, Any], split: Split, limit: float
) -> tuple[float, np.ndarray, float]:
    """Seconds, weights and intercept of LinearSVC or LinearSVR, given the same loss and C."""
    warnings.simplefilter("ignore")
    options = {"C": params.get("C", 1.0), "random_state": 0}
    if estimator == "SVC":
        model = sklearn.svm.LinearSVC(loss="hinge", **options)
    else:
        model = sklearn.svm.LinearSVR(epsilon=params.get("epsilon", 0.1), **options)
    with time_limit(limit):
        model.fit(*_sample(split, params)[:2])
        seconds, _ = best_time(lambda: model.fit(split.X, split.y))
    return seconds, model.coef_.ravel(), float(model.intercept_[0])


def import_megabytes() -> float:
    """The memory of a process that has only imported svmith's estimators."""
    import_module("svmith").SVC()
    return peak_megabytes()


def _sample(split, params):
    """A few rows for a warm-up."""
    rows = slice(_WARM_UP_ROWS)
    columns = rows if params["kernel"] == "precomputed" else slice(None)
    return Split(split.X[rows, columns], split.y[rows], split.X_test[:9, columns], split.y_test[:9])


def _peer(name, estimator, params, split):
    if name == "LIBSVM":
        return _Libsvm(estimator, params, split)
    if name == "intelex32":
        split = split._replace(X=split.X.astype("f4"), X_test=split.X_test.astype("f4"))
    return _Estimator(PEERS[name], estimator, params, split)


class _Estimator:
    """A class with the interface of `sklearn.svm`."""

    solution = staticmethod(solution_of)

    def __init__(self, module, estimator, params, split):
        self.factory = getattr(import_module(module), estimator)
        self.params, self.split = params, split

    def fit(self):
        return self.factory(**self.params).fit(self.split.X, self.split.y)

    def predict(self, model):
        method = model.predict_proba if self.params.get("probability") else model.predict
        return method(self.split.X_test)


class _Libsvm:
    """LIBSVM's own binding. Rows are put into its format beforehand, outside the timing."""

    TYPES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")
    KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")

    def __init__(self, estimator, params, split):
        self.api = import_module("libsvm.svmutil")
        self.binding = import_module("libsvm.svm")
        self.binding.jit_enabled = False  # compiling its converter takes longer than running it
        self.probability = params.get("probability", False)
        flags = {
            "s": self.TYPES.index(estimator),
            "t": self.KERNELS.index(params["kernel"]),
            "c": params.get("C", 1.0),
            "g": params["gamma"],
            "d": params.get("degree", 3),
            "r": params.get("coef0", 0.0),
            "n": params.get("nu", 0.5),
            "p": params.get("epsilon", 0.1),
            "e": params["tol"],
            "b": int(self.probability),
            "m": params.get("cache_size", 200),
        }
        self.flags = "-q " + " ".join(f"-{flag} {value}" for flag, value in flags.items())
        self.train = self._problem(split.X, split.y, params["kernel"] == "precomputed")
        self.test = self._problem(split.X_test, split.y_test, params["kernel"] == "precomputed")

    def _problem(self, X, y, precomputed):
        if precomputed:  # rows start with their number, and are read by position: store zeros too
            X = np.c_[np.arange(1, len(X) + 1), np.where(X == 0, np.finfo(float).tiny, X)]
        return self.api.svm_problem(y.astype(float), sparse.csr_matrix(X), isKernel=precomputed)

    def fit(self):
        return self.api.svm_train(self.train, self.api.svm_parameter(self.flags))

    def predict(self, model):
        library, rows = self.binding.libsvm, self.test.x[: self.test.l]
        if self.probability:
            out = np.ctypeslib.as_ctypes(np.empty(model.get_nr_class()))
            return [library.svm_predict_probability(model, row, out) for row in rows]
        return [library.svm_predict(model, row) for row in rows]

    def solution(self, model):
        support, coef = np.array(model.get_sv_indices()) - 1, np.array(model.get_sv_coef()).T
        return Solution(support, coef, -np.array(model.rho[:1]))
