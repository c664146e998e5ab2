"""The fits that `benchmarks.fits` times. `CASES[name].prepare(data)` gives one to work with."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import datasets


@dataclass(frozen=True)
class Case:
    """One estimator with its parameters on one set. Gamma defaults to 1 / columns."""

    dataset: str
    estimator: str = "SVC"
    params: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None  # training and held-out rows together
    standardize: bool = True
    whole: bool = False

    def prepare(self, data: Path | None) -> tuple[datasets.Split, dict[str, Any]]:
        """The rows, and the keyword arguments for the estimator."""
        split = datasets.load(data, self.dataset, self.rows, self.standardize)
        if self.whole:
            X, y = np.r_[split.X, split.X_test], np.r_[split.y, split.y_test]
            split = datasets.Split(X, y, X[:5000], y[:5000])
        params = {"kernel": "rbf", "gamma": 1 / split.X.shape[1], "tol": 1e-3, **self.params}
        gram = partial(rbf_kernel, gamma=params["gamma"])
        if params["kernel"] == "callable":
            params["kernel"] = gram
        elif params["kernel"] == "precomputed":
            split = split._replace(X=gram(split.X), X_test=gram(split.X_test, split.X))
        return split, params


def _case(dataset, estimator="SVC", *, rows=None, standardize=True, **params):
    return Case(dataset, estimator, params, rows, standardize)


GROUPS = {
    # SVC with the RBF kernel on dense, standardized data.
    "rbf": {
        "magic-800": _case("magic", rows=800),
        "diabetes": _case("diabetes"),
        "vehicle": _case("vehicle", C=10),
        "spambase": _case("spambase", C=10),
        "madelon": _case("madelon"),
        "pendigits": _case("pendigits", C=10),
        "usps": _case("usps-train", C=10),
        "letter": _case("letter", C=10),
        "shuttle": _case("shuttle", C=10),
        "magic": _case("magic"),
        "magic-C100": _case("magic", C=100),
        "ijcnn1": _case("ijcnn1-train", C=10),
        "cod-rna": _case("cod-rna-train"),
        "adult": _case("adult"),
    },
    # The other estimators, kernels and kinds of input.
    "family": {
        "nusvc-magic": _case("magic", "NuSVC", nu=0.35),
        "nusvc-pendigits": _case("pendigits", "NuSVC", nu=0.1),
        "svr-cadata": _case("cadata", "SVR"),
        "svr-kin8nm": _case("kin8nm", "SVR"),
        "svr-cpu_act": _case("cpu_act", "SVR", C=10),
        "nusvr-kin8nm": _case("kin8nm", "NuSVR"),
        "oneclass-magic": _case("magic", "OneClassSVM", nu=0.1),
        "poly-magic": _case("magic", kernel="poly", coef0=1.0),
        "sigmoid-spambase": _case("spambase", kernel="sigmoid", gamma=0.002, coef0=-1.0, C=10),
        "precomputed-magic": _case("magic", rows=5000, kernel="precomputed"),
        "callable-magic": _case("magic", rows=5000, kernel="callable"),
        "sparse-a9a": _case("a9a-train", rows=20_000, gamma=0.05),
        "sparse-w8a": _case("w8a", gamma=0.05, C=10),
        "sparse-reuters": _case("reuters-train", gamma=1.0),
        "linear-magic": _case("magic", kernel="linear"),
        "linear-unscaled": _case("magic", rows=2000, standardize=False, kernel="linear"),
        "linear-reuters": _case("reuters-train", kernel="linear"),
        "linear-svr-cpu_act": _case("cpu_act", "SVR", kernel="linear"),
        "C1e4-magic": _case("magic", rows=8000, C=1e4, gamma=0.005),
        "proba-spambase": _case("spambase", C=10, probability=True, random_state=0),
        "proba-pendigits": _case("pendigits", C=10, probability=True, random_state=0),
    },
    # The ends of each range: rows, columns, classes and C.
    "range": {
        "iris": _case("iris", rows=125),
        "sonar": _case("sonar", C=10),
        "clean1": _case("clean1", C=10),
        "yeast": _case("yeast", C=10),
        "segment": _case("segment", C=100),
        "optdigits": _case("optdigits"),
        "wine-quality": _case("wine-quality", "SVR"),
        "nusvr-cadata": _case("cadata", "NuSVR", C=10),
        "svmguide1-C0.01": _case("svmguide1-train", C=0.01),
        "svmguide1-C1e5": _case("svmguide1-train", C=1e5),
        "ijcnn1-C0.01": _case("ijcnn1-train", C=0.01),
        "2-columns": _case("synthetic-rings", rows=40_000, C=10),
        "1000-columns": _case("synthetic-1000-columns"),
        "10000-columns": _case("synthetic-10000-columns"),
        "100-classes": _case("synthetic-100-classes"),
        "nusvc-letter-1200": _case("letter", "NuSVC", rows=1200, nu=0.25),
        "linear-letter-1200": _case("letter", rows=1200, kernel="linear"),
        "one-hot": _case("synthetic-one-hot", standardize=False, gamma=0.05),
    },
    # Whole sets, with no rows held out: predictions are timed on the first 5,000.
    "large": {
        "cod-rna-272k": Case("cod-rna-test", whole=True),
        "covtype-93k": Case("covtype-93k", whole=True),
    },
    # These need no files.
    "synthetic": {
        "synthetic-narrow": _case("synthetic-narrow"),
        "synthetic-wide": _case("synthetic-wide"),
        "synthetic-classes": _case("synthetic-classes"),
        "synthetic-regression": _case("synthetic-regression", "SVR"),
        "synthetic-sparse": _case("synthetic-sparse", gamma=1.0),
    },
}
CASES = {name: case for group in GROUPS.values() for name, case in group.items()}
