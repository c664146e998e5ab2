"""Saved and exported pipelines are judged by the scikit-learn pipeline that they came from."""

import io
import pickle

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from command import output, refusal, written
from libsvm import svmutil
from libsvm_samples import needs_tools, real, rows, write
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as steps
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_selector
from sklearn.compose import make_column_transformer as by_column
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline as chain

import svmith
import svmith.skl2onnx
from svmith.estimators.stored.schema import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories")

TYPES = {"float": np.float32, "double": np.float64, "string": object}
NUMBERS = ["size", "rate", "code"]


def run(graph, X):
    """The graph's outputs, given one matrix or named columns of the types that it asks for."""
    graph = graph if isinstance(graph, onnx.ModelProto) else onnx.load(graph)
    onnx.checker.check_model(graph, full_check=True)
    session, feed = onnxruntime.InferenceSession(graph.SerializeToString()), {}
    for x in session.get_inputs():
        dtype = TYPES[x.type[7:-1]]
        given = X[[x.name]] if x.name in getattr(X, "columns", ()) else X
        given = given.astype(object).fillna("").astype(str) if dtype is object else given
        feed[x.name] = np.asarray(given, dtype)
    return session.run(None, feed)


def input_types(path):
    return {x.name: x.type[7:-1] for x in onnxruntime.InferenceSession(path).get_inputs()}


def table(seed, count=150):
    rng = np.random.default_rng(seed)
    cities = ["Oslo", "oslo", " Lima", "NA", "Bern", "Graz", np.nan]
    frame = pd.DataFrame(
        {
            "city": rng.choice(np.array(cities, object), count, p=[0.2] * 4 + [0.03, 0.03, 0.14]),
            "size": np.where(rng.random(count) < 0.1, np.nan, rng.integers(100, 900, count)),
            "remark": "unused",
            "floor": rng.integers(1, 4, count),
            "rate": rng.integers(-64, 64, count) / 64,
            "lift": rng.random(count) < 0.5,
            "code": rng.integers(-1, 9, count).astype(float),
        }
    )
    y = frame["rate"] + (frame["city"] == "Oslo") + frame["floor"] / 2 + rng.normal(0, 0.3, count)
    return frame, pd.qcut(y, 3, ["low", "mid", "top"]).astype(str)


def one_hot(**options):
    return steps.OneHotEncoder(**{"handle_unknown": "ignore", "sparse_output": False} | options)


PREPARATIONS = {
    "usual": by_column(
        (chain(SimpleImputer(strategy="most_frequent"), one_hot()), ["city"]),
        (chain(SimpleImputer(add_indicator=True), steps.StandardScaler()), NUMBERS),
    ),
    "reordered and repeated": by_column(
        (steps.MinMaxScaler((-1, 2), clip=True), ["code", "rate"]),
        (one_hot(drop="if_binary"), ["lift", "floor", "city"]),
        ("passthrough", ["rate"]),
        (chain(steps.RobustScaler(), SimpleImputer(strategy="constant", fill_value=2)), [1]),
    ),
    "rare categories": by_column(
        (one_hot(min_frequency=12, handle_unknown="infrequent_if_exist", drop="first"), [0, 3]),
        (steps.MaxAbsScaler(clip=True), slice("rate", "rate")),
    ),
    "markers": by_column(
        (chain(SimpleImputer(missing_values=-1, add_indicator=True), svmith.ColumnScaler()), [-1]),
        (chain(SimpleImputer(missing_values=2, strategy="most_frequent"), one_hot()), ["floor"]),
        (steps.StandardScaler(), []),
    ),
    "remainder and weights": chain(
        by_column(
            ("drop", ["city", "remark", "size"]),
            (svmith.LearnedScaler(), make_column_selector("rate|code")),
            remainder="passthrough",
        ).set_params(transformer_weights={"learnedscaler": 0.5}),
        "passthrough",
        svmith.MeanAbsScaler(),
    ),
    "sparse": chain(
        by_column((one_hot(sparse_output=True), ["city", "floor", "code"]), sparse_threshold=1),
        steps.StandardScaler(with_mean=False),
    ),
    "frames": chain(
        by_column((one_hot(), ["city"]), (SimpleImputer(), NUMBERS)),
        by_column((steps.StandardScaler(), [8, 3, 1, 7, 2])),
    ).set_output(transform="pandas"),
}


@pytest.mark.parametrize("name", PREPARATIONS)
def test_a_pipeline_keeps_its_answers_in_a_file_in_onnx_and_in_the_command(name, tmp_path):
    pipeline = chain(clone(PREPARATIONS[name]), svmith.SVC(probability=True)).fit(*table(0))
    new, y = table(1)
    new.loc[:2, "city"] = ["OSLO", "Rome", "bern"]
    new.loc[3, ["floor", "rate"]] = 7, 3.0
    svmith.save(pipeline, tmp_path / "m")
    loaded = pickle.loads(pickle.dumps(svmith.load(tmp_path / "m")))
    encoded = sparse.csr_array(loaded.plan_.transform(new[new.columns[::-1]])).toarray()
    expected = pipeline[:-1].transform(new)
    expected = expected.toarray() if sparse.issparse(expected) else np.asarray(expected, float)
    assert_allclose(encoded, expected, atol=1e-12)
    assert is_classifier(loaded)
    assert loaded.score(new, y) == pipeline.score(new, y)

    output("export", tmp_path / "m", "-o", tmp_path / "m.onnx")
    labels, chances, scores = run(tmp_path / "m.onnx", new)
    assert_array_equal(labels, pipeline.predict(new))
    assert_allclose(chances, pipeline.predict_proba(new), atol=1e-4)
    assert_allclose(scores, pipeline.decision_function(new), atol=1e-3)

    printed = output("predict", tmp_path / "m", written(new, tmp_path / "new.csv"), "--proba")
    assert_allclose(pd.read_csv(io.StringIO(printed)).iloc[:, 1:], chances, atol=1e-4)


@pytest.mark.parametrize(
    "last",
    [
        svmith.SVR(),
        svmith.OneClassSVM(),
        svmith.LinearSVC(),
        svmith.SVCCV([1, 9], [0.1], cv=2),
        svmith.PNNClassifier(),
    ],
    ids=str,
)
def test_any_model_may_end_a_pipeline(last, tmp_path):
    X, y = rows([0, 1, 2])
    pipeline = chain(steps.StandardScaler(), clone(last)).fit(9 * X, y)
    svmith.save(pipeline, tmp_path / "m")
    loaded = svmith.load(tmp_path / "m")
    for method in ("predict", "decision_function", "predict_proba", "score_samples"):
        assert hasattr(loaded, method) == hasattr(pipeline, method)
        if hasattr(loaded, method):
            assert_allclose(getattr(loaded, method)(X), getattr(pipeline, method)(X), atol=1e-5)
    with pytest.raises(ValueError, match="Fit the Pipeline"):
        loaded.fit(X, y)


def test_a_loaded_pipeline_refuses_what_the_pipeline_refused(tmp_path):
    frame, y = table(0)
    columns = by_column((steps.OneHotEncoder(drop="first"), ["city"]), ("passthrough", ["rate"]))
    svmith.save(chain(columns, svmith.SVC()).fit(frame, y), tmp_path / "m")
    new = written(frame.assign(city="Rome"), tmp_path / "new.csv")
    assert "unknown category 'Rome' in row 1" in refusal("predict", tmp_path / "m", new)
    with pytest.raises(ValueError, match="NaN"):
        svmith.load(tmp_path / "m").predict(frame.assign(rate=np.nan))


class Doubling(steps.StandardScaler):
    def transform(self, X):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([PCA(2), svmith.SVC()], r"'pca' \(PCA\)"),
        ([by_column((chain(steps.Normalizer()), [0, 1])), svmith.SVC()], "'normalizer'"),
        ([steps.FunctionTransformer(np.sin), svmith.SVC()], "'functiontransformer'"),
        ([Doubling(), svmith.SVC()], "'doubling'"),
        ([steps.StandardScaler(), one_hot(), svmith.SVC()], "only an imputer"),
        ([steps.StandardScaler(), SimpleImputer(missing_values=0), svmith.SVC()], "input columns"),
        ([by_column((one_hot(), [0]), ("passthrough", [0])), svmith.SVC()], "'column 1' in two"),
        ([steps.StandardScaler(), svm.SVC()], "from_sklearn"),
    ],
)
def test_other_steps_are_refused_by_name(parts, message, tmp_path):
    pipeline = chain(*parts).fit(*rows([0, 1]))
    for store in (svmith.save, svmith.export):
        with pytest.raises(ValueError, match=message):
            store(pipeline, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@needs_tools
def test_a_scaled_pipeline_runs_in_libsvm(tmp_path):
    X, y = rows([3, 1, 2])
    columns = by_column((steps.StandardScaler(), [0, 1]), ("passthrough", [3]))
    pipeline = svmith.from_sklearn(chain(columns, svm.SVC()).fit(X, y))
    model, ranges = svmith.export(pipeline, tmp_path / "m.model")
    (tmp_path / "scaled").write_text(real("scale", "-r", ranges, write(tmp_path / "data", X, y)))
    scaled = svmutil.svm_read_problem(str(tmp_path / "scaled"))[1]
    labels = svmutil.svm_predict([], scaled, svmutil.svm_load_model(model), "-q")[0]
    assert_array_equal(labels, pipeline.predict(X))
    with pytest.raises(ValueError, match="cannot reorder"):
        svmith.export(chain(by_column(("passthrough", [1, 0])), svmith.SVC()).fit(X, y), model)


def test_an_export_removes_the_files_of_an_earlier_one(tmp_path):
    path = tmp_path / "m.model"
    for format in ("libsvm", "onnx"):
        named = chain(steps.StandardScaler(), svmith.SVC()).fit(*rows(["cat", "dog"]))
        assert len(svmith.export(named, path)) == 3
        svmith.export(svmith.SVC().fit(*rows([0, 1])), path, format)
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "model",
    [
        svmith.SVC(gamma=1e-3),
        chain(steps.StandardScaler(), svmith.SVC()),
        chain(steps.MinMaxScaler(), svmith.LinearSVC()),
        chain(svmith.LearnedScaler(), svmith.SVC(kernel="laplacian")),
        svmith.AutoSVC(kernel="rbf", scale="standard", C=1, gamma=1, check=False),
    ],
    ids=str,
)
def test_unix_times_get_float64(model, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "m.onnx"
    X = np.column_stack([rng.normal(size=200), rng.uniform(0, 600, 200)])
    y = X[:, 1] > 300
    svmith.export(clone(model).fit(X, y), path)
    assert input_types(path) == {"X": "float"}
    X[:, 1] += 1.7e9
    model = clone(model).fit(X, y)
    svmith.export(model, path)
    assert input_types(path) == {"X": "double"}
    assert_array_equal(run(path, X)[0], model.predict(X))


def test_only_the_column_that_needs_it_gets_float64(tmp_path):
    frame, y = table(0)
    frame["code"] += 1.7e9
    pipeline = chain(clone(PREPARATIONS["usual"]), svmith.SVC()).fit(frame, y)
    svmith.export(pipeline, tmp_path / "m.onnx")
    expected = {"city": "string", "size": "float", "rate": "float", "code": "double"}
    assert input_types(tmp_path / "m.onnx") == expected


def quick(name):
    model = getattr(svmith, name)()
    fixed = {"C": 1, "gamma": 0.2, "Cs": [1], "gammas": [0.2], "max_centers": 8, "check": False}
    if name.startswith("Auto"):
        fixed |= {"max_centers": None, "kernel": "rbf", "scale": "standard"}
    return model.set_params(**{key: fixed[key] for key in fixed.keys() & model.get_params()})


@pytest.mark.parametrize("opset", [13, None])
@pytest.mark.parametrize("name", sorted(set(ESTIMATORS) & set(svmith.__all__)))
def test_skl2onnx_converts_every_estimator_inside_a_pipeline(name, opset):
    model = quick(name)
    X, y = rows(["a", "b", "c"] if is_classifier(model) else [])
    X = X.astype(np.float32 if opset else np.float64)
    after = [svmith.SVR()] if hasattr(model, "transform") else []
    pipeline = chain(PCA(4), model, *after).fit(X, y)
    options = {"zipmap": False} if is_classifier(model) else None
    first, *others = run(skl2onnx.to_onnx(pipeline, X[:1], options=options, target_opset=opset), X)
    if is_classifier(model):
        assert_array_equal(first, pipeline.predict(X))
        scores = getattr(pipeline, "predict_proba", None) or pipeline.decision_function
        assert_allclose(others[0], scores(X), atol=1e-3)
    elif others:
        assert_allclose(others[0].ravel(), pipeline.decision_function(X), atol=1e-3)
        clear = np.abs(others[0].ravel()) > 1e-3
        assert_array_equal(first.ravel()[clear], pipeline.predict(X)[clear])
    else:
        assert_allclose(first, pipeline.predict(X)[:, None], atol=1e-3)


@pytest.mark.parametrize(
    ("labels", "is_raw"), [([0, 1], False), ([0, 1], True), ([0.0, 1.0, 2.0], False)]
)
@pytest.mark.parametrize("name", ["SVC", "LinearSVC", "SVR", "OneClassSVM"])
def test_skl2onnx_gives_the_outputs_of_scikit_learns_model(name, labels, is_raw):
    X, y = rows(labels)
    X = X.astype(np.float32)
    source = getattr(svm, name)().fit(X, y)
    options = {"raw_scores": True} if is_raw and is_classifier(source) else None
    models = source, svmith.from_sklearn(source)
    theirs, ours = (skl2onnx.to_onnx(model, X[:1], options=options) for model in models)
    assert [x.name for x in ours.graph.output] == [x.name for x in theirs.graph.output]
    new = {"X": rows(labels, seed=1)[0].astype(np.float32)}
    sessions = (onnxruntime.InferenceSession(x.SerializeToString()) for x in (ours, theirs))
    for found, expected in zip(*(session.run(None, new) for session in sessions), strict=True):
        assert_allclose(found, expected, atol=1e-3, strict=True)


def test_skl2onnx_maps_probabilities_by_label_and_takes_named_columns():
    frame, y = table(0)
    frame = (
        frame[["city", "rate", "floor"]]
        .fillna("")
        .replace(" Lima", "Lima")
        .astype({"floor": float})
    )
    for model, X in [
        (quick("AutoSVC"), frame),
        (svmith.PNNClassifier(distance="plain"), frame.iloc[:, 1:]),
    ]:
        labels, chances = run(skl2onnx.to_onnx(model.fit(X, y), X[:1]), X)
        assert_array_equal(labels, model.predict(X))
        assert_allclose(pd.DataFrame(chances)[model.classes_], model.predict_proba(X), atol=1e-4)
    with pytest.raises(ValueError, match="opset 13"):
        skl2onnx.to_onnx(model, X[:1], target_opset=12)


@pytest.mark.parametrize("kind", [svmith.LinearSVC, svmith.SVC])
def test_skl2onnx_converts_one_against_rest_around_our_estimators(kind):
    y = np.arange(90) % 3
    X = (np.random.default_rng(0).normal(size=(90, 3)) + 3 * np.eye(3)[y]).astype(np.float32)
    model = OneVsRestClassifier(kind()).fit(X, y)
    graph = skl2onnx.to_onnx(model, X[:1], options={"zipmap": False, "raw_scores": False})
    assert_array_equal(run(graph, X)[0], model.predict(X))
