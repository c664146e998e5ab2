"""Save a small model of each kind with its answers, for later releases to open.

Files that exist are left alone: they stand for what users already have.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import svmith
from svmith.estimators.stored.schema import VERSION

METHODS = ("predict", "decision_function", "predict_proba", "predict_interval", "transform")


def cases():
    """Each model's name, the model, its rows and its target."""
    random = np.random.default_rng(0)
    codes = np.arange(60) % 3
    X = (random.normal(0, 0.7, (60, 3)) + np.eye(3)[codes] * 2).round(2)
    labels, values = np.array(["ash", "érable", "007"])[codes], X[:, 0] * X[:, 1] + X[:, 2]
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        soil=random.choice(["clay", "sand"], 60),
        day=(np.datetime64("2020-01-01") + random.integers(0, 900, 60)).astype(str),
    )
    frame.loc[::7, "b"] = np.nan
    words = np.array(["Tall grey", "feuille ROUGE", "秘密的 7"])[codes]
    notes = frame[["a"]].assign(note=[f"{x}, seen on day {at}!" for at, x in enumerate(words)])
    grid = {"Cs": [1, 10], "gammas": [0.1, 1], "cv": 3}
    columns = make_column_transformer(
        (OneHotEncoder(drop="first"), ["soil"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["c", "a", "b"]),
    )
    return [
        ("SVC", svmith.SVC(probability=True, class_weight={"ash": 2}), X, labels),
        ("SVC-linear-sparse", svmith.SVC(kernel="linear"), sparse.csr_array(X), codes == 1),
        ("NuSVC", svmith.NuSVC(kernel="poly", coef0=1), X, codes),
        ("SVR", svmith.SVR(), X, values),
        ("NuSVR", svmith.NuSVR(), X, values),
        ("OneClassSVM", svmith.OneClassSVM(nu=0.2), X, None),
        ("LinearSVC", svmith.LinearSVC(probability=True), X, labels),
        ("LinearSVC-l1", svmith.LinearSVC("l1"), sparse.csr_array(X), codes == 1),
        ("LinearSVR", svmith.LinearSVR(), X, values),
        ("LinearSVCCV", svmith.LinearSVCCV([0.1, 1], cv=3), X, labels),
        ("LinearSVRCV", svmith.LinearSVRCV([0.1, 1], cv=3), X, values),
        ("PrunedSVC", svmith.PrunedSVC(), X, labels),
        ("SVCCV", svmith.SVCCV(**grid), X, labels),
        ("SVRCV", svmith.SVRCV(**grid), X, values),
        ("SparseSVC", svmith.SparseSVC(max_centers=6), X, labels),
        ("SparseSVC-published", svmith.SparseSVC(D=1.0), X, labels),
        ("SparseSVCCV", svmith.SparseSVCCV(gammas=[0.5], cv=3), X, labels),
        ("SparseSVR", svmith.SparseSVR(max_centers=6), X, values),
        ("AutoSVC", svmith.AutoSVC(), frame, labels),
        ("AutoSVC-small", svmith.AutoSVC(max_centers=6), frame, labels),
        ("AutoSVC-text", svmith.AutoSVC(), notes, labels),
        ("AutoSVR", svmith.AutoSVR(), frame, values),
        ("AutoSVR-log", svmith.AutoSVR(target_transform="log"), frame, np.exp(values)),
        ("AutoSVC-threshold", svmith.AutoSVC(threshold=0.2), frame, codes == 1),
        ("FittedPipeline", make_pipeline(columns, svmith.SVC()), frame, labels),
        ("AutoSVR-intervals", svmith.AutoSVR(), frame, values),
        ("AutoOneClassSVM", svmith.AutoOneClassSVM(), frame, None),
        ("PNNClassifier", svmith.PNNClassifier(), X, labels),
        ("MeanAbsScaler", svmith.MeanAbsScaler(), X, None),
        ("LearnedScaler", svmith.LearnedScaler(), X, labels),
        ("ColumnScaler", svmith.ColumnScaler(), X, None),
    ]


def main():
    for name, model, X, y in cases():
        path = Path(__file__).with_name(f"v{VERSION}-{name}.svmith")
        if path.exists():
            continue
        svmith.save(model.fit(X, y), path)
        if isinstance(X, pd.DataFrame):
            rows = X[:5].assign(a=X["a"][:5] + 0.5)
            stored = rows.astype(object).where(rows.notna(), None).to_dict("list")
        else:
            stored = rows = ((X.toarray() if sparse.issparse(X) else X)[:5] + 0.5).tolist()
        answers = {x: getattr(model, x)(rows).tolist() for x in METHODS if hasattr(model, x)}
        path.with_suffix(".json").write_text(json.dumps({"rows": stored, **answers}) + "\n")


if __name__ == "__main__":
    main()
