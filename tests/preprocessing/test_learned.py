import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmith import SVC, SVR, LearnedScaler
from svmith.kernels import Kernel
from svmith.preprocessing.learned.likelihood import GaussianObservations, likelihood_gradient
from svmith.preprocessing.piecewise import fit_rank_maps
from svmith.runtime.lapack import invert_definite


@parametrize_with_checks([LearnedScaler()])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


def test_the_inverse_is_numpys_and_an_indefinite_matrix_has_none():
    A = np.random.default_rng(0).normal(size=(37, 50))
    assert_allclose(invert_definite(A @ A.T), np.linalg.inv(A @ A.T), atol=1e-5)
    assert invert_definite(np.array([[1.0, 2.0], [2.0, 1.0]])) is None


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("rbf", gp.RBF([0.5**0.5] * 3)), ("matern", gp.Matern([3**0.5] * 3, nu=1.5))],
)
def test_the_gradient_is_that_of_scikit_learns_gaussian_process(name, oracle):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 3)).astype(np.float32)
    observations = GaussianObservations(np.sin(X[:, :1]) + X[:, 1:2], np.ones(60))
    y = observations.targets[:, 0].astype(float)
    covariance = oracle + gp.WhiteKernel(0.3)
    amplitude = y @ np.linalg.solve(covariance(X), y) / 60
    process = GaussianProcessRegressor(gp.ConstantKernel(amplitude) * covariance, optimizer=None)
    _, expected = process.fit(X, y).log_marginal_likelihood(process.kernel_.theta, True)
    arguments = Kernel(name), X, np.arange(60), observations, 0.3, None
    found = likelihood_gradient(*arguments, by_column=True)
    assert_allclose([*-found.columns, found.noise], expected[1:], rtol=2e-3, atol=2e-3)
    width = likelihood_gradient(*arguments, by_column=False).columns
    assert width == pytest.approx(found.columns.sum(), rel=0.02, abs=0.1)


@seed(0)
@settings(max_examples=40, deadline=None)
@given(
    arrays(np.float64, st.tuples(st.integers(1, 50), st.just(2)), elements=st.floats(-1e300, 1e300))
)
def test_a_rank_map_is_finite_and_keeps_the_order(X):
    mapped = fit_rank_maps(X, np.arange(2), np.ones(len(X))).apply(X)
    assert np.isfinite(mapped).all()
    assert (np.diff(np.take_along_axis(mapped, X.argsort(axis=0), axis=0), axis=0) > -1e-9).all()


def test_a_nearly_constant_column_spans_no_more_than_others():
    X = 1.0 * (np.arange(1000)[:, None] < 3)
    assert np.ptp(fit_rank_maps(X, np.arange(1), np.ones(1000)).apply(X)) == pytest.approx(12**0.5)


def test_a_far_cell_leaves_the_others_their_spread():
    X = np.random.default_rng(0).normal(size=(200, 1))
    X[0] = 1e12
    assert fit_rank_maps(X, np.arange(1), np.ones(200)).apply(X)[1:].std() > 0.9


@pytest.mark.parametrize("kernel", ["laplacian", "matern", "rbf", "linear"])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_useful_columns_get_the_largest_weights(kernel, n_classes):
    X = np.random.default_rng(0).normal(size=(300, 10))
    y = X[:, 2] + X[:, 5]
    if n_classes:
        y = np.digitize(y, np.linspace(-2, 2, n_classes + 1)[1:-1])
    assert set(np.argsort(LearnedScaler(kernel).fit(X, y).weights_)[-2:]) == {2, 5}


def test_the_learned_gamma_and_c_give_a_good_svm():
    X = np.random.default_rng(0).normal(size=(1000, 15))
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    scaler = LearnedScaler("matern").fit(X[:500], y[:500])
    options = {"gamma": scaler.gamma_, "C": scaler.C_, "loss": "squared_epsilon_insensitive"}
    model = make_pipeline(scaler, SVR(kernel="matern", epsilon=0.01, **options))
    assert model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.9
    assert SVR().fit(X[:500], y[:500]).score(X[500:], y[500:]) < 0.3


def test_sparse_rows_stay_sparse_and_give_the_same_distances():
    X = sparse.random_array((200, 12), density=0.4, rng=0, format="csr")
    y = X[:, [0, 1]].sum(axis=1) > 0.4
    thin, full = (LearnedScaler().fit_transform(rows, y) for rows in (X, X.toarray()))
    assert sparse.issparse(thin)
    assert thin.nnz <= X.nnz
    assert_allclose(np.diff(thin.toarray(), axis=0), np.diff(full, axis=0), rtol=0.02, atol=0.01)


def test_groups_keep_a_subjects_fingerprint_from_looking_useful():
    random = np.random.default_rng(0)
    groups = np.arange(400) % 40
    X = np.c_[random.normal(size=(40, 3))[groups], random.normal(size=400)]
    y = X[:, 3] + 2 * random.normal(size=40)[groups]
    plain, grouped = (LearnedScaler().fit(X, y, groups=g).weights_ for g in (None, groups))
    assert grouped.argmax() == 3 != plain.argmax()


def test_in_a_pipeline_it_learns_nothing_from_noise():
    X, y = np.random.default_rng(0).normal(size=(560, 800)), np.arange(560) % 2
    model = make_pipeline(LearnedScaler(), SVC(kernel="laplacian")).fit(X[:60], y[:60])
    assert np.count_nonzero(model[0].weights_) == 20
    assert model.score(X[60:], y[60:]) == pytest.approx(0.5, abs=0.07)
