import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from libsvm import svmutil
from libsvm_samples import rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmith

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
NEW = np.random.default_rng(5).normal(size=(2000, 5))


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("source", "labels"),
    [
        (svm.SVC(), ["no", "yes"]),
        (svm.SVC(kernel="linear", decision_function_shape="ovo"), [3, 1, 2, 9]),
        (svm.SVC(kernel="poly", coef0=1, break_ties=True, class_weight="balanced"), [3, 1, 2, 9]),
        (svm.NuSVC(kernel="sigmoid", gamma=0.05), [True, False]),
        (svm.SVR(kernel="linear"), []),
        (svm.NuSVR(gamma="auto"), []),
        (svm.OneClassSVM(), []),
    ],
    ids=str,
)
def test_from_sklearn_keeps_answers_and_attributes(source, labels, container, tmp_path):
    X, y = rows(labels)
    source.fit(container(X), y)
    svmith.save(svmith.from_sklearn(source), tmp_path / "model")
    model = svmith.load(tmp_path / "model")
    assert type(model) is getattr(svmith, type(source).__name__)
    for name in ("predict", "decision_function", "score_samples"):
        if hasattr(source, name):
            compare = assert_array_equal if labels and name == "predict" else assert_allclose
            found, expected = getattr(model, name)(NEW), getattr(source, name)(NEW)
            compare(found, expected, **({} if compare is assert_array_equal else {"atol": 1e-9}))
    for name in ("support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "coef_"):
        if hasattr(source, name):
            assert_allclose(dense(getattr(model, name)), dense(getattr(source, name)), atol=1e-9)
    assert model.gamma == source.gamma


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2, 3]])
def test_a_calibrated_import_votes_until_it_is_fitted_again(labels):
    X, y = rows(labels)
    source = svm.SVC(probability=True, class_weight={0: 4}, random_state=0).fit(X, y)
    model = svmith.from_sklearn(source)
    assert_allclose(model.predict_proba(NEW), source.predict_proba(NEW), atol=5e-3)
    assert_array_equal(model.predict(NEW), source.predict(NEW))
    assert (model.predict(NEW) != model.predict_proba(NEW).argmax(axis=1)).any()
    assert_array_equal(
        model.fit(X, y).predict(NEW),
        (model.predict_proba(NEW) * model.class_weight_).argmax(axis=1),
    )


def test_from_sklearn_takes_kernels_pipelines_and_searches():
    X, y = rows([0, 1, 2])
    source = svm.SVC(kernel="precomputed").fit(X @ X.T, y)
    assert_array_equal(svmith.from_sklearn(source).predict(NEW @ X.T), source.predict(NEW @ X.T))
    search = GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), {"svc__C": [1, 9]}).fit(X, y)
    pipeline = svmith.from_sklearn(search)
    assert isinstance(pipeline[-1], svmith.SVC)
    assert isinstance(search.best_estimator_[-1], svm.SVC)
    assert_array_equal(pipeline.predict(NEW), search.predict(NEW))


def test_from_sklearn_refuses_the_rest():
    X, y = rows([0, 1])
    for source, message in [
        (svm.SVC(), "not fitted"),
        (StandardScaler().fit(X), "cannot convert a StandardScaler"),
        (svm.SVC(kernel=lambda A, B: A @ B.T).fit(X, y), "callable kernel"),
    ]:
        with pytest.raises(ValueError, match=message):
            svmith.from_sklearn(source)


def trained(path, labels, flags):
    X, y = rows(labels)
    svmutil.svm_save_model(str(path), svmutil.svm_train(y.astype(float), X, f"-q {flags}"))
    return svmutil.svm_load_model(str(path))


@pytest.mark.parametrize(
    ("labels", "flags"),
    [([1, -1], "-b 1"), ([7, 2, 9, 4, 0], "-b 1 -t 0"), ([7, 2], "-s 1"), ([], "-s 3 -b 1")],
)
def test_from_libsvm_sorts_classes_and_keeps_votes(labels, flags, tmp_path):
    source = trained(tmp_path / "model", labels, flags)
    svmith.save(svmith.from_libsvm(tmp_path / "model"), tmp_path / "saved")
    model = svmith.load(tmp_path / "saved")
    assert_allclose(model.predict(NEW), svmutil.svm_predict([], NEW, source, "-q")[0], atol=1e-9)
    if labels and "-b 1" in flags:
        assert model.classes_.tolist() == sorted(labels)
        shares = np.array(svmutil.svm_predict([], NEW, source, "-q -b 1")[2])
        assert_allclose(model.predict_proba(NEW), shares[:, np.argsort(labels)], atol=5e-3)


def test_from_libsvm_takes_the_number_of_columns(tmp_path):
    source, wide = trained(tmp_path / "model", [], "-s 3"), np.hstack([NEW, NEW[:, :2]])
    found = svmith.from_libsvm(tmp_path / "model", 7).predict(wide)
    assert_allclose(found, svmutil.svm_predict([], wide, source, "-q")[0], atol=1e-9)
    with pytest.raises(ValueError, match="uses 5 columns"):
        svmith.from_libsvm(tmp_path / "model", 4)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("libsvm") / "model"
    trained(path, [3, 1, 2], "-b 1 -t 1")
    return path


@given(st.data())
def test_a_damaged_model_is_refused_or_still_predicts(sound, data):
    lines = [line.split() for line in sound.read_text().splitlines()]
    words = lines[data.draw(st.integers(0, 16))]
    damage = st.sampled_from(["", "x", "-1", "nan", "0.5", "9" * 30, "2", "9999999999:1", "3 3"])
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(damage)
    path = sound.with_name("damaged")
    path.write_text("\n".join(map(" ".join, lines)))
    try:
        outcome = svmith.from_libsvm(path).predict(NEW[:5]).shape
    except ValueError as error:
        outcome = str(error)
    assert outcome == (5,) or "LIBSVM model" in outcome


def test_a_truncated_model_is_refused(sound, tmp_path):
    (tmp_path / "short").write_text("\n".join(sound.read_text().splitlines()[:-1]))
    with pytest.raises(ValueError, match=r"damaged: it has \d+ support vectors instead of"):
        svmith.from_libsvm(tmp_path / "short")
