import clarabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import gram
from samples import KERNELS, sample
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from svmith import NullSolutionWarning, SparseSVC

LINE = np.array([[0.0], [1.0], [2.0]])


def design(K, y, multi_class, weights):
    """The paper's A and b, written out row by row."""
    rows = []
    for j, label in enumerate(y):
        if multi_class == "rest":
            rows.append((j, np.where(y == label, 1, -1)))
        else:
            rows += [(j, (y == label) * 1 - (y == c)) for c in np.unique(y) if c != label]
    roots = np.sqrt([weights[j] for j, _ in rows])
    return np.array([K[j] * signs for j, signs in rows]) * roots[:, None], roots


def all_alphas(model, count):
    alpha = np.zeros(count)
    alpha[model.support_] = model.alpha_
    return alpha


def assert_solves(model, A, b):
    alpha = all_alphas(model, A.shape[1])
    value, pull = ((A @ alpha - b) ** 2).sum(), A.T @ (b - A @ alpha)
    assert (model.alpha_ > 0).all()
    assert alpha.sum() <= model.D * (1 + 1e-9)
    assert model.objective_ == pytest.approx(value, abs=1e-7 * b @ b)
    assert 2 * (model.D * max(pull.max(), 0) - pull @ alpha) < 1e-4 * b @ b
    return value


def interior_point_value(A, b, D):
    size, settings = A.shape[1], clarabel.DefaultSettings()
    settings.verbose = False
    bounds = sparse.csc_matrix(np.vstack([-np.eye(size), np.ones(size)]))
    P, cones = sparse.csc_matrix(np.triu(2 * A.T @ A)), [clarabel.NonnegativeConeT(size + 1)]
    limits = np.append(np.zeros(size), D)
    solver = clarabel.DefaultSolver(P, -2 * A.T @ b, bounds, limits, cones, settings)
    return solver.solve().obj_val + b @ b


@pytest.mark.parametrize(
    ("labels", "multi_class", "D", "alpha", "objective"),
    [
        ("ABC", "one", 1, np.array([144, 119, 144]) / 407, 3023 / 814),
        ("ABC", "rest", 1, np.array([744, 625, 744]) / 2113, 5184 / 2113),
        ("AAB", "one", 1, np.array([673, 0, 161]) / 834, None),
        ("AAB", "rest", 0.6, [0.6, 0, 0], None),
        ("AAB", "one", np.inf, [8 / 45, 17 / 9, 88 / 45], 0.0),
    ],
)
def test_worked_examples(labels, multi_class, D, alpha, objective):
    model = SparseSVC(gamma=np.log(2), D=D, multi_class=multi_class).fit(LINE, list(labels))
    assert_allclose(all_alphas(model, 3), alpha, atol=1e-8)
    assert objective is None or model.objective_ == pytest.approx(objective, abs=1e-8)


@pytest.mark.parametrize(
    ("multi_class", "objective", "support"),
    [("rest", 65.219906, [7, 71, 82, 104]), ("one", 121.593192, [7, 97, 99, 104, 128])],
)
def test_iris_example(multi_class, objective, support):
    X, y = load_iris(return_X_y=True)
    model = SparseSVC(gamma=1, D=2, multi_class=multi_class).fit(X, y)
    assert model.objective_ == pytest.approx(objective, abs=1e-6)
    assert_array_equal(model.support_, support)
    assert_array_equal(model.centers_, X[support])
    assert (model.predict(X) != y).sum() == 8


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("classes", "multi_class"), [(2, "one"), (4, "one"), (4, "rest")])
@pytest.mark.filterwarnings("ignore::svmith.NullSolutionWarning")
def test_reaches_the_optimum_of_a_qp_solver(kernel, classes, multi_class):
    X, y = sample("SVC", 60, classes=classes, zeros=0.3)
    weights = np.random.default_rng(0).uniform(0.2, 3, 60)
    model = SparseSVC(kernel=kernel, gamma=0.3, D=6, multi_class=multi_class, class_weight={0: 2})
    model.fit(sparse.csr_array(X), y, weights)
    K = gram(X, X, kernel, 0.3)
    A, b = design(K, y, multi_class, weights * np.where(y == 0, 2, 1))
    assert assert_solves(model, A, b) == pytest.approx(interior_point_value(A, b, 6), rel=1e-6)
    scores = K @ (all_alphas(model, 60)[:, None] * np.eye(classes)[y])
    expected = scores[:, 1] - scores[:, 0] if classes == 2 else scores
    assert_allclose(model.decision_function(X), expected, atol=1e-9)


@given(st.integers(0, 1000), st.integers(-12, 6), st.integers(0, 10), st.integers(2, 4))
@pytest.mark.filterwarnings("ignore::svmith.NullSolutionWarning", "error:The path ran out")
def test_survives_duplicates_ties_and_singular_kernels(seed, log_gamma, log_D, classes):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(4, size=(50, 2)).astype(float), np.arange(50) % classes
    model = SparseSVC(gamma=2.0**log_gamma, D=2.0**log_D).fit(X, y)
    assert_solves(model, *design(gram(X, X, gamma=model.gamma), y, "one", np.ones(50)))


@pytest.mark.parametrize(("kernel", "rank"), [("linear", 2), ("poly", 4)])
def test_a_singular_kernel_needs_no_more_centers_than_its_rank(kernel, rank):
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    X[:, 0] += y
    model = SparseSVC(kernel=kernel, gamma=0.3, D=100).fit(X, y)
    A, b = design(gram(X, X, kernel, 0.3), y, "one", np.ones(200))
    assert np.linalg.matrix_rank(A) == rank >= model.n_centers_
    assert assert_solves(model, A, b) == pytest.approx(interior_point_value(A, b, 100), rel=1e-6)


@pytest.mark.parametrize("refit", [False, True])
def test_with_D_gamma_is_scale_unless_it_is_given(refit):
    X = np.random.default_rng(0).uniform(0, 6, (300, 2))
    model = SparseSVC(D=8, refit=refit).fit(X, X.astype(int).sum(axis=1) % 2)
    assert model.gamma_ == pytest.approx(1 / (2 * X.var()))


def test_a_pool_limits_the_centers_but_not_the_rows():
    X, y = sample("SVC", 700, classes=3)
    model = SparseSVC(gamma=0.3, D=5, n_candidates=40).fit(X, y)
    A, b = design(gram(X, X, gamma=0.3), y, "one", np.ones(700))
    residual = A @ all_alphas(model, 700) - b
    assert model.objective_ == pytest.approx(residual @ residual)
    assert np.ptp(A[:, model.support_].T @ residual) < 1e-5


def test_null_solution_names_cause_and_remedy():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(NullSolutionWarning, match="alpha = 0.*outweigh.*multi_class='one'.*gamma"):
        model = SparseSVC(gamma=0.01, D=2, multi_class="rest").fit(X, y)
    assert not model.predict(X).any()
    assert_allclose(model.predict_proba(X), 1 / 3)


@pytest.mark.parametrize("labels", ["ABC", "AAB"])
def test_far_rows_go_to_the_nearest_center(labels):
    model = SparseSVC(gamma=1, D=1).fit(LINE, list(labels))
    far = np.array([[-1e4], [-15], [15], [100], [1e4]])
    expected = [labels[0]] * 2 + [labels[-1]] * 3
    assert model.predict(far).tolist() == expected
    assert model.classes_[model.predict_proba(far).argmax(axis=1)].tolist() == expected


def test_max_centers_ends_the_path_and_refit_keeps_its_centers():
    X, y = sample("SVC", 300, classes=3)
    plain = SparseSVC(gamma=0.02, D=3, max_centers=4).fit(X, y)
    refitted = SparseSVC(gamma=0.02, D=3, max_centers=4, refit=True).fit(X, y)
    assert len(plain.support_) <= 4
    assert_array_equal(refitted.centers_, plain.centers_)
    assert refitted.alpha_.shape == (len(plain.support_), 3)
    assert refitted.score(X, y) > plain.score(X, y)


def test_out_of_time_gives_a_feasible_model_and_says_so():
    X, y = sample("SVC", 1500)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SparseSVC(D=5, n_candidates=100, max_time=1e-9).fit(X, y)
    assert model.alpha_.sum() <= 5 + 1e-9
    assert model.score(X, y) > 0.8
