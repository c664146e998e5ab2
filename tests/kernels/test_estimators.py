"""The kernels that LIBSVM lacks, through each kind of estimator and format."""

import dask.array as da
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_optimal, gram
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.model_selection import KFold, cross_val_score

import svmith
from svmith.kernels.definitions import DEFINITIONS

pytestmark = pytest.mark.parametrize(
    "kernel", [each.name for each in DEFINITIONS if each.libsvm_number is None]
)


def table(n_rows, n_categorical=3, seed=0):
    """Three numbers, then one-hot columns. The values are exact in float32."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n_rows, 3)).astype(np.float32).astype(float)
    levels = rng.integers(12, size=(n_categorical, n_rows))
    X = np.hstack([numbers, *np.eye(12)[levels]])
    return X, 2 * numbers[:, 0] + np.sin(2 * numbers[:, 1]) + 0.3 * rng.normal(size=n_rows)


def labels(model, target):
    return target if is_regressor(model) else np.digitize(target, [-1, 1])


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize(("n_rows", "n_categorical"), [(60, 0), (700, 3), (700, 25)])
def test_a_fit_is_optimal_and_the_same_on_sparse_rows(kernel, name, n_rows, n_categorical):
    X, target = table(n_rows, n_categorical)
    model = getattr(svmith, name)(kernel=kernel, gamma=0.4 / (1 + n_categorical) ** 0.7)
    y = labels(model, target)
    assert_optimal(model.fit(X, y), X, y)
    rows = sparse.csr_array(X)
    assert_array_equal(clone(model).fit(rows, y).predict(rows), model.predict(X))


@pytest.mark.parametrize("n_categorical", [0, 25])
def test_a_grid_search_scores_as_separate_fits_do(kernel, n_categorical):
    X, y = table(150, n_categorical)
    gammas = [0.01, 0.05]
    search = svmith.SVRCV([3.0], gammas, kernel=kernel, cv=KFold(3), scoring="r2").fit(X, y)
    models = [svmith.SVR(kernel=kernel, C=3.0, gamma=gamma) for gamma in gammas]
    expected = max(cross_val_score(model, X, y, cv=KFold(3)).mean() for model in models)
    assert search.best_score_ == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("n_categorical", [0, 3])
@pytest.mark.parametrize(
    "model",
    [
        svmith.SVC(probability=True),
        svmith.SVR(),
        svmith.PrunedSVC(),
        svmith.SparseSVC(max_centers=20),
        svmith.SparseSVC(D=20),
        svmith.SparseSVCCV(max_centers=20, cv=2),
        svmith.SparseSVR(max_centers=20),
    ],
    ids=str,
)
def test_a_model_learns_and_keeps_its_answers_in_each_format(
    kernel, model, n_categorical, tmp_path
):
    (X, target), (new, new_target) = table(300, n_categorical), table(200, n_categorical, seed=1)
    model = clone(model).set_params(kernel=kernel).fit(X, labels(model, target))
    assert model.score(new, labels(model, new_target)) > 0.55
    new[0] *= 2.0**20
    new[1] = 0
    new[2, -1] = -0.5
    svmith.save(model, tmp_path / "m.svmith")
    assert_array_equal(svmith.load(tmp_path / "m.svmith").predict(new), model.predict(new))

    (path,) = svmith.export(model, tmp_path / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    answers = onnxruntime.InferenceSession(path).run(None, {"X": new.astype(np.float32)})
    assert_allclose(answers[0], model.predict(new), atol=1e-3)

    with pytest.raises(ValueError, match=f"(?i)LIBSVM has no {kernel} kernel.*ONNX.*kernel='rbf'"):
        svmith.export(model, tmp_path / "m.model", "libsvm")
    assert not (tmp_path / "m.model").exists()


def test_the_analyses_agree_with_the_precomputed_matrix(kernel):
    X, target = table(120)
    y, K = target > 0, gram(X, X, kernel, 0.2)
    assert_allclose(
        svmith.confusion_degree(X, y, kernel=kernel, gamma=0.2),
        svmith.confusion_degree(K, y, kernel="precomputed"),
    )
    assert not svmith.null_solution(X, y, kernel=kernel, gamma=0.2).is_null


def test_partitions_give_the_kernel_and_the_answers_of_rows_in_memory(kernel):
    X, target = table(400)
    X[200:] += 1  # so that the partitions' own means differ
    y = target > 0
    whole = svmith.SVC(kernel=kernel, tol=1e-5).fit(X, y)
    parts = clone(whole).fit(da.from_array(X, (100, -1)), da.from_array(y, 100))
    assert_allclose(parts.decision_function(X), whole.decision_function(X), atol=1e-3)
