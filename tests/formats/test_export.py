import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from libsvm import svmutil
from libsvm_samples import needs_tools, real, rows, write
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone, is_classifier

import svmith
from svmith.cli.app import main
from svmith.estimators.base import adopt_model, model_of
from svmith.training.model import DecisionRule, PositiveTarget

NEW = np.random.default_rng(5).normal(size=(600, 5)).astype(np.float32)
FIVE = [7, -2, 9, 4, 0]
MODELS = [
    (svmith.SVC(), ["no", "yes"]),
    (svmith.SVC(C=1e4, gamma=0.01), [1.0, 2.0, 3.0]),
    (svmith.SVC(kernel="linear", decision_function_shape="ovo"), FIVE),
    (svmith.SVC(kernel="poly", degree=2, coef0=1), FIVE),
    (svmith.SVC(probability=True, class_weight={True: 3}), [True, False]),
    (svmith.SVC(probability=True), FIVE),
    (svmith.NuSVC(kernel="sigmoid", gamma=0.05), ["+1", "-1"]),
    (svmith.SVR(kernel="linear"), []),
    (svmith.SVR(epsilon=99), []),
    (svmith.NuSVR(), []),
    (svmith.OneClassSVM(), []),
    (svmith.SVCCV([1, 10], [0.1], cv=2), ["a", "b", "c"]),
    (svmith.SVRCV([1, 10], [0.1], cv=2), []),
    (svmith.PrunedSVC(), [0, 1, 2]),
    (svmith.SparseSVC(max_centers=8, C=1), [0, 1]),
    (svmith.SparseSVC(max_centers=8, C=1), FIVE),
    (svmith.SparseSVC(max_centers=4, C=1, kernel="linear"), [0, 1, 2]),
    (svmith.SparseSVC(D=20, gamma=0.5), [0, 1]),
    (svmith.SparseSVC(D=20, gamma=0.5), [0, 1, 2]),
    (svmith.SparseSVCCV(gammas=[0.2], cv=2, max_centers=6), [0, 1, 2]),
    (svmith.SparseSVR(max_centers=8, C=1), []),
]


def run_onnx(path, X):
    onnx.checker.check_model(str(path), full_check=True)
    session = onnxruntime.InferenceSession(str(path))
    dtype = np.float64 if session.get_inputs()[0].type == "tensor(double)" else np.float32
    feed = X if isinstance(X, dict) else {"X": np.asarray(X, dtype)}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_same_answers(outputs, model, X):
    first, *_ = outputs.values()
    if "value" in outputs:
        assert_allclose(first, model.predict(X), atol=1e-3)
        return
    assert first.tolist() == model.predict(X).tolist()
    if not hasattr(model, "plan_"):
        assert_allclose(outputs["scores"], model.decision_function(X), atol=1e-3)
    assert ("probabilities" in outputs) == hasattr(model, "predict_proba")
    if "probabilities" in outputs:
        assert_allclose(outputs["probabilities"], model.predict_proba(X), atol=1e-4)


def assert_same_in_libsvm(written, model, X, scaled=None):
    theirs = svmutil.svm_load_model(written[0])
    scaled = X.astype(float) if scaled is None else scaled
    found, expected = np.array(svmutil.svm_predict([], scaled, theirs, "-q")[0]), model.predict(X)
    if not is_classifier(model):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-3)
        return
    numbers = model.classes_
    if written[-1].endswith(".labels"):
        table = pd.read_csv(written[-1])
        assert table["label"].tolist() == model.classes_.tolist()
        numbers = table["number"].to_numpy()
    numbers = numbers.astype(float)
    expected = numbers[np.searchsorted(model.classes_, expected)]
    if hasattr(model, "predict_proba"):
        labels, _, shares = map(np.array, svmutil.svm_predict([], scaled, theirs, "-q -b 1"))
        ours = model.predict_proba(X)
        assert_allclose(shares[:, [theirs.get_labels().index(x) for x in numbers]], ours, atol=5e-3)
        clear = np.diff(np.sort(ours))[:, -1] > 0.01  # LIBSVM's coupling is approximate
        assert_array_equal(labels[clear], numbers[ours.argmax(axis=1)][clear])
        if len(numbers) > 2 and hasattr(getattr(model, "best_estimator_", model), "probA_"):
            return
    assert_array_equal(found, expected)


@pytest.mark.parametrize(("model", "labels"), MODELS, ids=str)
def test_both_runtimes_give_the_models_answers(model, labels, tmp_path):
    model = clone(model).fit(*rows(labels))
    svmith.export(model, tmp_path / "m.onnx")
    assert_same_answers(run_onnx(tmp_path / "m.onnx", NEW), model, NEW)
    assert_same_in_libsvm(svmith.export(model, tmp_path / "m", "libsvm"), model, NEW)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_a_model_of_sparse_rows_is_exported(kernel, tmp_path):
    X, y = rows(FIVE)
    model = svmith.SVC(kernel=kernel).fit(sparse.csr_array(X), y)
    svmith.export(model, tmp_path / "m.onnx")
    assert_same_answers(run_onnx(tmp_path / "m.onnx", NEW), model, NEW)
    assert_same_in_libsvm(svmith.export(model, tmp_path / "m.model"), model, NEW)


def test_a_precomputed_kernel_is_exported(tmp_path):
    X, y = rows(FIVE)
    model = svmith.SVC(kernel="precomputed").fit(X @ X.T, y)
    kernel = (NEW[:99] @ X.T).astype(np.float32)
    svmith.export(model, tmp_path / "m.onnx")
    assert_same_answers(run_onnx(tmp_path / "m.onnx", kernel), model, kernel)
    numbered = [[0, *row] for row in kernel.tolist()]
    assert_same_in_libsvm(svmith.export(model, tmp_path / "m.model"), model, kernel, numbered)


@pytest.mark.parametrize("count", [0, 1, 2, 1777, 5003])
def test_onnx_takes_any_number_of_rows(count, tmp_path):
    model = svmith.SVC(break_ties=True).fit(*rows(FIVE))
    svmith.export(model, tmp_path / "m.onnx")
    X = np.resize(NEW, (count, 5))
    labels = run_onnx(tmp_path / "m.onnx", X)["label"]
    assert_array_equal(labels, np.resize(model.predict(NEW), count))


def test_onnx_is_exact_far_from_the_origin_and_from_every_center(tmp_path):
    X, y = rows([0, 1, 2])
    for model, trained, new in [
        (svmith.SVC(gamma=0.2), X + 1e7, (NEW + 1e7).astype(np.float32)),
        (svmith.SparseSVC(D=20, gamma=0.5), X, 100 * NEW),
    ]:
        svmith.export(model.fit(trained, y), tmp_path / "m.onnx")
        assert_same_answers(run_onnx(tmp_path / "m.onnx", new), model, new)


def test_an_imported_model_keeps_its_votes_in_both_formats(tmp_path):
    X, y = rows(FIVE)
    source, path = svmutil.svm_train(y.astype(float), X, "-q -b 1 -t 0"), str(tmp_path / "m.model")
    svmutil.svm_save_model(path, source)
    expected, model = svmutil.svm_predict([], NEW, source, "-q")[0], svmith.from_libsvm(path)
    svmith.export(model, path), svmith.export(model, tmp_path / "m.onnx")
    assert svmutil.svm_predict([], NEW, svmutil.svm_load_model(path), "-q")[0] == expected
    assert run_onnx(tmp_path / "m.onnx", NEW)["label"].tolist() == expected


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    X, y = rows([0, 1, 2])
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(y), 4_000_000))], "csr")
    for model, name, message in [
        (svmith.SVC(), "m.onnx", "not fitted"),
        (svm.SVC().fit(X, y), "m.onnx", "from_sklearn"),
        (svmith.MeanAbsScaler().fit(X), "m.onnx", "MeanAbsScaler cannot be exported"),
        (svmith.SVC(kernel=lambda A, B: A @ B.T).fit(X, y), "m.onnx", "callable kernel"),
        (svmith.SVCCV([1], [1], refit=False).fit(X, y), "m.onnx", "refit=True"),
        (svmith.SVC(break_ties=True).fit(X, y), "m.model", "break_ties"),
        (svmith.SVC(gamma=1).fit(wide, y), "m.onnx", "holds 2 GB"),
        (svmith.SVC().fit(X, y), "m.bin", "names no format"),
    ]:
        with pytest.raises(ValueError, match=message):
            svmith.export(model, tmp_path / name)
    assert not list(tmp_path.iterdir())


def table(seed, count=150):
    """Numbers that float32 holds, gaps, categories, dates, an id and a constant."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(count) + 1000,
            "size": rng.integers(1000, 9000, count).astype(float),
            "same": 3.0,
            "label": rng.integers(-64, 64, count) / 1024,
            "_0": rng.choice(["Zürich", "Oslo", "New York", None], count),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, count), "D"),
        }
    )
    y = frame["size"] / 2000 + 20 * frame["label"] + (frame["_0"] == "Oslo")
    frame.loc[rng.random(count) < 0.1, "size"] = np.nan
    return frame, y + 0.3 * rng.normal(size=count)


def fit_auto(frame, y, classes, **options):
    if not classes:
        return svmith.AutoSVR(**options).fit(frame, 100 * y + 5000)
    return svmith.AutoSVC(**options).fit(frame, pd.qcut(y, len(classes), classes).astype(str))


AUTO = [
    (["no", "yes"], {}),
    (["é", "b", "c"], {}),
    (["1", "02", "3"], {"max_centers": 6}),
    ([], {}),
]


@pytest.mark.parametrize(("classes", "options"), AUTO)
def test_onnx_holds_the_preprocessing(classes, options, tmp_path):
    model, new = fit_auto(*table(0), classes, **options), table(1)[0]
    new.loc[:3, "_0"] = ["OSLO", "Lima", "?", "new york"]
    svmith.export(model, tmp_path / "m.onnx")
    feed = {name: new[[name]].to_numpy(np.float32) for name in ("size", "label")} | {
        "_0": new[["_0"]].fillna("").to_numpy(object),
        "day": (new[["day"]] - pd.Timestamp(0)).to_numpy() / np.timedelta64(1, "D"),
    }
    outputs = run_onnx(tmp_path / "m.onnx", feed)
    assert_same_answers(outputs, model, new)
    with pytest.raises(ValueError, match=r"'_0'.*'day'.*ONNX"):
        svmith.export(model, tmp_path / "m.model")


@needs_tools
@pytest.mark.parametrize(("classes", "options"), AUTO)
def test_the_command_writes_files_for_the_real_programs(classes, options, tmp_path, capsys):
    (frame, y), new = table(0), table(1)[0].iloc[:, :4].dropna()
    model, saved, path = (
        fit_auto(frame.iloc[:, :4], y, classes, **{"scale": "standard"} | options),
        tmp_path / "s",
        tmp_path / "m",
    )
    svmith.save(model, saved)
    assert main(["export", str(saved), "--format", "libsvm", "-o", str(path)]) == 0
    out, err = capsys.readouterr()
    assert "svm-scale -r" in err
    data = write(tmp_path / "data", new.to_numpy(), np.zeros(len(new)))
    (tmp_path / "scaled").write_text(real("scale", "-r", f"{path}.range", data))
    scaled = svmutil.svm_read_problem(str(tmp_path / "scaled"))[1]
    assert_same_in_libsvm(out.splitlines(), model, new, scaled)
    real("predict", tmp_path / "scaled", path, tmp_path / "out")
    expected = svmutil.svm_predict([], scaled, svmutil.svm_load_model(str(path)), "-q")[0]
    assert_allclose(np.loadtxt(tmp_path / "out"), expected)

    assert main(["export", str(saved), "-o", f"{path}.onnx"]) == 0
    assert_same_answers(run_onnx(f"{path}.onnx", new), model, new)
    facts = {
        entry.key: json.loads(entry.value) for entry in onnx.load(f"{path}.onnx").metadata_props
    }
    assert facts["columns"] == list(new)
    assert main(["export", str(saved), "--format", "onnx", "-o", str(saved)]) == 2


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2]])
@pytest.mark.parametrize("model", [svmith.SVC(probability=True), svmith.SparseSVC(max_centers=8)])
def test_costs_decide_in_memory_in_a_file_and_in_both_runtimes(model, labels, tmp_path):
    costs = np.array([1.0, 6.0, 0.5])[: len(labels)]
    record = model_of(clone(model).fit(*rows(labels)))
    model = adopt_model(clone(model), replace(record, rule=DecisionRule(True, costs)))
    chances = model.predict_proba(NEW)
    assert_array_equal(model.predict(NEW), (chances * costs).argmax(axis=1))
    assert (model.predict(NEW) != chances.argmax(axis=1)).any()
    svmith.save(model, tmp_path / "m")
    assert_array_equal(svmith.load(tmp_path / "m").predict(NEW), model.predict(NEW))
    svmith.export(model, tmp_path / "m.onnx")
    assert_same_answers(run_onnx(tmp_path / "m.onnx", NEW), model, NEW)
    written = svmith.export(model, tmp_path / "m.model")
    assert_same_in_libsvm(written, model, NEW)
    voted = svmutil.svm_predict([], NEW.astype(float), svmutil.svm_load_model(written[0]), "-q")[0]
    assert np.mean(voted == model.predict(NEW)) > 0.9


def test_a_model_of_the_log_target_predicts_in_the_targets_units(tmp_path):
    plain = svmith.SVR().fit(*rows([]))
    model = adopt_model(
        svmith.SVR(), replace(model_of(plain), target=PositiveTarget(True, 1.2, 1.0))
    )
    assert_allclose(model.predict(NEW), (1.2 * np.exp(plain.predict(NEW)) - 1).clip(0))
    svmith.save(model, tmp_path / "m")
    assert_array_equal(svmith.load(tmp_path / "m").predict(NEW), model.predict(NEW))
    svmith.export(model, tmp_path / "m.onnx")
    assert_same_answers(run_onnx(tmp_path / "m.onnx", NEW), model, NEW)
    with pytest.raises(ValueError, match="target-transform none"):
        svmith.export(model, tmp_path / "m.model")
