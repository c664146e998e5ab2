import numpy as np
import pytest
import sklearn.svm
from scipy import sparse

from svmith import null_solution, repair_null_solution

X3, Y3 = np.array([[1.0], [0.0], [4.0]]), np.array([1, -1, -1])


def buried(seed, scale=1.0):
    """A small class in the middle of a large one."""
    rng = np.random.default_rng(seed)
    y = (np.arange(130) < 18).astype(int)
    return scale * (rng.normal(size=(130, 2)) * [1, 5] + 0.3 * y[:, None]), y


def refit(X, y, repair, **options):
    weights = repair.class_weight and {c: min(w, 1e6) for c, w in repair.class_weight.items()}
    model = sklearn.svm.SVC(kernel="linear", class_weight=weights, **options)
    return model.fit(X[repair.keep], y[repair.keep])


def test_worked_example():
    reweighted, dropped = repair_null_solution(X3, Y3), repair_null_solution(X3, Y3, "drop")
    assert (reweighted.class_weight, reweighted.keep.all()) == ({-1: 1, 1: 2}, True)
    assert (dropped.class_weight, dropped.keep.tolist()) == (None, [True, False, True])
    for repair in (reweighted, dropped):
        model = refit(X3, Y3, repair)
        assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((-2 / 3, 5 / 3), abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("method", "class_weight", "scale", "C"),
    [
        ("reweight", None, 1, 1),
        ("reweight", {0: 3}, 1e-2, 0.01),
        ("drop", None, 1, 1),
        ("drop", {0: np.inf}, 1, 1),
    ],
)
def test_refit_predicts_both_classes(seed, method, class_weight, scale, C):
    X, y = buried(seed, scale)
    assert null_solution(X, y, class_weight).is_null
    rows = sparse.csr_matrix(X) if seed == 0 else X
    repair = repair_null_solution(rows, y, method, class_weight=class_weight, C=C)
    assert repair.keep[y == 1].all()
    predicted = refit(X, y, repair, C=C).predict(X[repair.keep])
    assert set(predicted) == {0, 1}
    if class_weight == {0: np.inf}:
        assert not predicted[y[repair.keep] == 0].any()


def test_drop_removes_only_the_rows_in_the_way():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(20, 2)) + 4, rng.normal(size=(100, 2)), [[30, 0], [0, 30]]]
    repair = repair_null_solution(X, np.arange(122) < 20, "drop", class_weight={False: np.inf})
    assert set(np.flatnonzero(~repair.keep)) <= {120, 121}
    assert not repair.keep.all()


@pytest.mark.parametrize("method", ["reweight", "drop"])
def test_many_classes(method):
    X, y = buried(0)
    X, y = np.r_[X, X[:40] + 30], np.r_[y, [2] * 40]
    repair = repair_null_solution(X, y, method)
    assert repair.repaired == [(0, 1)]
    assert set(refit(X, y, repair).predict(X)) == {0, 1, 2}


def test_healthy_problem_is_unchanged():
    repair = repair_null_solution([[5], [0], [4]], Y3)
    assert (repair.class_weight, repair.keep.all(), repair.repaired) == (None, True, [])


@pytest.mark.parametrize("method", ["reweight", "drop"])
def test_says_when_the_centroids_coincide(method):
    with pytest.raises(ValueError, match="same centroid"):
        repair_null_solution([[2], [0], [4]], Y3, method)


def test_says_when_a_method_cannot_work():
    with pytest.raises(ValueError, match='method="drop"'):
        repair_null_solution(X3, Y3, class_weight={-1: np.inf})
    with pytest.raises(ValueError, match="Raise C"):
        repair_null_solution(X3, Y3, "drop", class_weight={-1: np.inf}, C=1e-6)
