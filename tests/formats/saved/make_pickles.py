"""Pickle small models with their answers, for later releases to open.

Files that exist are left alone. Those named v1 were written by svmith 0.1.0.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel

import svmith

METHODS = ("predict", "decision_function", "predict_proba", "score_samples")
ATTRIBUTES = ("support_", "n_support_", "intercept_", "probA_", "probB_", "classes_")


def cases(folder):
    """Each model's name, the fitted model, and rows to predict."""
    wine = pd.read_csv(Path(__file__).parents[3] / "examples" / "wine.csv")
    numbers = wine.select_dtypes("float").to_numpy()[:, :5]
    numbers = ((numbers - numbers.mean(axis=0)) / numbers.std(axis=0)).round(2)
    X, new = numbers[::3, :4], numbers[1::9, :4]
    values, labels = numbers[::3, 4], wine.iloc[::3, -1].astype(str).to_numpy(str)
    first = labels == labels[0]
    codes = np.array([7, -2, 4])[np.unique(labels, return_inverse=True)[1]]
    weighted = {"probability": True, "class_weight": {labels[0]: 9}}
    path = Path(folder) / "model"
    svmith.export(svmith.SparseSVC(max_centers=6).fit(X, codes), path, "libsvm")
    many = np.random.default_rng(0).normal(size=(1100, 2)).round(2)
    return [
        ("SVC", svmith.SVC(**weighted).fit(X, labels), new),
        ("SVC-binary", svmith.SVC(probability=True).fit(X, first), new),
        ("SVC-sparse", svmith.SVC(kernel="linear").fit(sparse.csr_array(X), labels), new),
        ("SVC-function", svmith.SVC(kernel=laplacian_kernel).fit(X, labels), new),
        (
            "SVC-function-narrowed",
            svmith.SVC(kernel=laplacian_kernel).fit(many, many[:, 0] > 1.5),
            1.5 * new[:, :2],
        ),
        ("SVC-precomputed", svmith.SVC(kernel="precomputed").fit(X @ X.T, labels), new[:4] @ X.T),
        ("SVC-from-sklearn", svmith.from_sklearn(svm.SVC(probability=True).fit(X, labels)), new),
        ("SVC-from-libsvm", svmith.from_libsvm(path), new),
        ("NuSVC", svmith.NuSVC(kernel="poly", coef0=1, break_ties=True).fit(X, labels), new),
        ("SVR", svmith.SVR().fit(sparse.csr_matrix(X), values), new),
        ("NuSVR", svmith.NuSVR(kernel=laplacian_kernel).fit(X, values), new),
        ("OneClassSVM", svmith.OneClassSVM(nu=0.2).fit(X), new),
    ]


def main(version, folder):
    for name, model, rows in cases(folder):
        path = Path(__file__).with_name(f"v{version}-pickled-{name}.pickle")
        if path.exists():
            continue
        path.write_bytes(pickle.dumps(model))
        answers = {x: getattr(model, x)(rows).tolist() for x in METHODS if hasattr(model, x)}
        answers |= {x: getattr(model, x).tolist() for x in ATTRIBUTES if hasattr(model, x)}
        path.with_suffix(".json").write_text(json.dumps({"rows": rows.tolist(), **answers}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])  # the format's version, and a folder for scratch files
