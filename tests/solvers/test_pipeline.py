"""Each step of the solver's pipeline, judged by the KKT conditions."""

import warnings

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from oracles import assert_optimal, duals, gram, kkt_violation
from samples import ESTIMATORS, make, outputs, sample
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from svmith.kernels import Kernel, source
from svmith.kernels.source import KernelSource
from svmith.runtime.deadline import Deadline
from svmith.solvers import initial, presolve, solve, thresholds
from svmith.solvers.problem import (
    DualProblem,
    c_svc_problem,
    nu_svc_problem,
    nu_svr_problem,
    one_class_problem,
    svr_problem,
)
from svmith.solvers.solve import DualSolver


def spy(monkeypatch, owner, name):
    """The results of the calls of a function."""
    results, function = [], getattr(owner, name)

    def recorded(*args):
        results.append(function(*args))
        return results[-1]

    monkeypatch.setattr(owner, name, recorded)
    return results


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_start_from_a_sample_reaches_the_optimum_with_weights(name, monkeypatch):
    monkeypatch.setattr(thresholds, "SAMPLED_PROBLEM", 1500)
    monkeypatch.setattr(thresholds, "SAMPLED_NU_PROBLEM", 1000)
    guesses = spy(monkeypatch, initial, "start_from_sample")
    X, y = sample(name, 1700 if name.endswith("SVR") else 3100, 2)
    weight = np.random.default_rng(0).lognormal(size=len(y))
    model = make(name, gamma=0.5, nu=0.3).fit(X, y, weight)
    assert any(guesses)
    assert_optimal(model, X, y, weight)


def test_a_start_from_a_sample_gives_held_out_rows_their_values(monkeypatch):
    monkeypatch.setattr(thresholds, "SAMPLED_PROBLEM", 2000)
    guesses = spy(monkeypatch, initial, "start_from_sample")
    X, y = sample("SVC", 3300, 2)
    signs, costs = 2.0 * y - 1, 1.0 * (np.arange(len(y)) % 3 > 0)
    solver = DualSolver(KernelSource(Kernel("rbf", 0.5), X))
    found = solver.solve(c_svc_problem(np.arange(len(y)), signs, costs))
    used = found.coef[0] != 0
    assert any(guesses)
    assert not used[costs == 0].any()
    expected = signs - gram(X, X[used], gamma=0.5) @ found.coef[0, used]
    np.testing.assert_allclose(found.gradient[0], expected, atol=1e-3)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_a_cache_that_wraps_changes_nothing(name, monkeypatch):
    caches = spy(monkeypatch, source, "make_cache")
    X, y = sample(name, 700, 90)
    model = make(name, gamma=0.01, C=10, cache_size=0.9).fit(X, y)
    assert caches[0].state[:, 2].max() > 2 * caches[0].owners.shape[1]
    uncached = make(name, gamma=0.01, C=10, cache_size=0.01).fit(X, y)
    np.testing.assert_array_equal(model.dual_coef_, uncached.dual_coef_)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(("rows", "zeros"), [(150, 0.0), (700, 0.0), (700, 0.8), (1700, 0.0)])
def test_a_whole_mirrored_kernel_changes_nothing(name, rows, zeros, monkeypatch):
    grams = spy(monkeypatch, source.Gram, "complete")
    X, y = sample(name, rows, 150, zeros=zeros)
    model = make(name, gamma=0.01, C=10).fit(X, y)
    assert grams
    uncached = make(name, gamma=0.01, C=10, cache_size=0.01, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(model.dual_coef_, uncached.dual_coef_)


def test_a_wide_problem_with_few_supports_computes_only_their_rows(monkeypatch):
    grams = spy(monkeypatch, source.Gram, "complete")
    y = np.arange(2000) % 2
    X = np.random.default_rng(0).normal(size=(2000, 100)) + 3 * y[:, None]
    assert_optimal(make("SVC", gamma=1e-3, C=10).fit(X, y), X, y)
    assert not grams


@pytest.mark.parametrize("zeros", [0.0, 0.9])
@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_small_linear_pairs_in_one_run_equal_those_solved_alone(name, zeros, monkeypatch):
    X, _ = sample("SVC", 300, 40, zeros=zeros)
    X[:, :2], y = np.random.default_rng(1).normal(5, size=(300, 2)), X[:, 2:7].argmax(axis=1)
    interior = spy(monkeypatch, solve, "solve_interior")
    model = make(name, kernel="linear", tol=1e-7, nu=0.12, decision_function_shape="ovo").fit(X, y)
    assert not interior
    monkeypatch.setattr(thresholds, "least_smo_cycles", lambda *_: np.inf)
    alone = make(name, kernel="linear", tol=1e-7, nu=0.12, decision_function_shape="ovo").fit(X, y)
    assert len(interior) >= 10
    np.testing.assert_allclose(model.coef_, alone.coef_, atol=1e-4)
    np.testing.assert_allclose(model.decision_function(X), alone.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_many_free_multipliers_in_a_growing_block(name):
    X, y = sample(name, 900, 3)
    y = np.random.default_rng(0).permutation(y)
    assert_optimal(make(name, gamma=2.0, C=1e3).fit(X, y), X, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "nu"),
    [(name, 1) for name in ESTIMATORS] + [("NuSVC", 0.6), ("NuSVR", 0.6), ("OneClassSVM", 0.6)],
)
def test_interior_points_solve_every_form(name, nu, container, monkeypatch):
    monkeypatch.setattr(solve, "interior_cycles", lambda features: 1.0)  # no time for SMO
    solutions = spy(monkeypatch, solve, "solve_interior")
    X, y = sample(name, 160, 40, zeros=0.9)
    X[:, :3] = sample(name, 160, 40)[0][:, :3]
    model = make(name, kernel="linear", nu=nu).fit(container(X), y)
    has_one_feasible_point = nu == 1 and name in ("NuSVC", "OneClassSVM")
    assert solutions or has_one_feasible_point
    assert_optimal(model, X, y)
    assert np.isfinite(outputs(model, X)).all()


@pytest.mark.parametrize("kernel", [Kernel("rbf", 0.5), Kernel("linear")])
@pytest.mark.parametrize("rows", [40, 800])
def test_a_batch_with_empty_one_sided_and_tiny_problems(kernel, rows):
    X, y = sample("SVC", rows)
    signs, positive = 2.0 * y - 1, np.flatnonzero(y)
    parts = [[], positive, [positive[0], y.argmin()], np.arange(rows), [], [y.argmin()], []]
    members = np.concatenate(parts).astype(np.intp)
    starts, Cs = np.cumsum([0, *map(len, parts)]), [0.1, 1.0, 10.0]
    solver = DualSolver(KernelSource(kernel, X), tol=1e-6)
    problems = c_svc_problem(members, signs[members], np.ones(len(members)), starts)
    found = solver.solve(problems, Cs)
    assert (found.stop == "tol").all()
    np.testing.assert_array_equal(found.intercept[:, [1, 5]], [[1, -1]] * 3)
    for at in (2, 3):
        part = members[starts[at] : starts[at + 1]]
        alone = solver.solve(c_svc_problem(part, signs[part], np.full(len(part), Cs[-1])))
        np.testing.assert_allclose(found.select([at]).gradient[2:], alone.gradient, atol=1e-3)


def test_time_that_ends_before_the_full_gradient_leaves_the_samples_model(monkeypatch):
    guesses = spy(monkeypatch, initial, "start_from_sample")
    monkeypatch.setattr(Deadline, "expired", property(lambda deadline: bool(guesses)))
    X, _ = sample("OneClassSVM", 5000, 300)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = make("OneClassSVM", max_time=60, cache_size=1).fit(X)
    assert 0.3 < (model.predict(X[:200]) < 0).mean() < 0.7


@pytest.mark.parametrize("gamma", [1e-8, 1e-7, 1e-6, 1e-5])
def test_a_gap_without_free_variables_is_certified(gamma):
    # Every multiplier ends at a bound, and float32's error bound is about as wide as the gap.
    for number in range(20):
        rng = np.random.default_rng(number)
        signs = np.tile([1.0, -1.0], 150)
        X = rng.normal(size=(300, 10)) + 0.4 * signs[:, None]
        problem = c_svc_problem(np.arange(300), signs, np.full(300, 1e4))
        solver = DualSolver(KernelSource(Kernel("rbf", gamma), X))
        for start in (None, 1e4 * signs):
            assert solver.solve(problem._replace(start=start)).stop == "tol"


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_far_outliers_under_a_polynomial_kernel_meet_tol_or_warn(name):
    for first in range(2):
        X, y = sample(name, 300, 3)
        X[first : first + 3] *= 1e4
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = make(name, kernel="poly", gamma=6e-5, C=600.0).fit(X, y)
        if model.fit_status_:
            assert "ill-conditioned" in str(caught[0].message)
        else:
            assert_optimal(model, X, y)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("zeros", [0.0, 0.9])
def test_repeated_rows_are_solved_as_one(name, kernel, zeros, monkeypatch):
    merges, rng = spy(monkeypatch, presolve, "merge_duplicates"), np.random.default_rng(0)
    X, y = sample(name, 150, 30, zeros=zeros)
    picks = rng.integers(0, 150, 1200)
    X, y = X[picks], y[np.where(rng.random(1200) < 0.1, picks[::-1], picks)]
    weight = rng.choice([1.0, 0.3], 1200, p=[0.9, 0.1])
    model = make(name, kernel=kernel, gamma=0.1, nu=0.7).fit(X, y, weight)
    assert len(merges[0].merged.rows) < 0.6 * len(merges[0].given.rows)
    assert_optimal(model, X, y, weight)
    stored = make(name, kernel=kernel, gamma=0.1, nu=0.7).fit(sparse.csr_array(X), y, weight)
    np.testing.assert_array_equal(stored.dual_coef_.toarray(), model.dual_coef_)


def test_repeated_rows_follow_a_path_in_a_batch(monkeypatch):
    X, y = sample("SVC", 100)
    X, signs = np.tile(X, (24, 1)), np.tile(2.0 * y - 1, 24)
    starts, Cs = np.array([0, 1100, 2400]), [0.01, 0.3, 10.0]
    problems = c_svc_problem(np.arange(2400), signs, 1.0 * (np.arange(2400) % 7 > 0), starts)
    solver = DualSolver(KernelSource(Kernel("rbf", 0.5), X), tol=1e-6)
    merged = solver.solve(problems, Cs)
    monkeypatch.setattr(presolve, "merge_duplicates", lambda *_: None)
    plain = solver.solve(problems, Cs)
    np.testing.assert_allclose(merged.gradient, plain.gradient, atol=1e-3)
    expected = signs[:1100] - merged.coef[:, :1100] @ gram(X[:1100], X[:1100], gamma=0.5)
    np.testing.assert_allclose(merged.gradient[:, :1100], expected, atol=1e-5)
    assert (np.abs(merged.coef) <= np.outer(Cs, problems.high - problems.low)).all()


def test_a_block_that_pauses_for_the_deadline_keeps_its_gradient_whole():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(384, 4)), rng.integers(0, 2, 384)
    assert_optimal(make("SVC", C=1e8, gamma=0.03).fit(X, y), X, y)


def test_a_small_problem_keeps_its_start_beside_a_large_one():
    X, y = sample("SVC", 600, 3)
    signs, starts = 2.0 * np.random.default_rng(0).permutation(y) - 1, np.array([0, 100, 600])
    problems = c_svc_problem(np.arange(600), signs, np.full(600, 1e4), starts)
    solver = DualSolver(KernelSource(Kernel("rbf", 0.05), X))
    start = solver.solve(problems).coef[0]
    found = solver.solve(problems._replace(start=start)).select([0])
    expected = signs[:100] - gram(X[:100], X[:100], gamma=0.05) @ found.coef[0]
    np.testing.assert_allclose(found.gradient[0], expected, atol=1e-3)


@pytest.mark.parametrize("zeros", [0.0, 0.9])
def test_rows_that_share_only_a_huge_fill_value_are_not_merged(zeros):
    X, _ = sample("SVC", 1500, 40, zeros=zeros)
    X[:700, 0] = 1e20
    X[1000:] = X[700]
    originals = KernelSource(Kernel("rbf", 0.1), X).originals
    np.testing.assert_array_equal(X[originals], X)
    assert len(set(originals)) <= 1000


def assert_solved(K, problem, found, tol, path=(1.0,)):
    """Each solution is feasible, has the true gradient, and meets the KKT conditions."""
    assert (found.stop == "tol").all()
    for point, C in enumerate(path):
        for number in range(len(problem.sizes)):
            one, solution = problem.select([number]), found.select([number])
            coef, low, high = solution.coef[point], C * one.low, C * one.high
            assert ((coef >= low * (1 + 1e-12)) & (coef <= high * (1 + 1e-12))).all()
            gradient = one.linear - K[np.ix_(one.rows, one.rows)] @ coef
            np.testing.assert_allclose(solution.gradient[point], gradient, atol=30 * tol)
            if one.ridge is not None:
                gradient = gradient - one.ridge / C * coef
            for group in range(1 if one.splits is None else 2):
                own = one.groups == group
                total = 0.0 if one.sums is None else C * one.sums[0, group]
                assert abs(coef[own].sum() - total) <= 1e-9 * np.abs(coef).sum()
                rises = own & (coef < high * (1 - 1e-12))
                falls = own & (coef > low * (1 - 1e-12))
                top = gradient[rises].max(initial=-np.inf)
                bottom = gradient[falls].min(initial=np.inf)
                assert top - bottom <= 1.001 * tol
                assert top - tol <= solution.group_intercepts[point, 0, group] <= bottom + tol


def random_problem(form, X, rng):
    """One problem of a formulation on most of the rows, with uneven weights."""
    rows = np.flatnonzero(rng.random(len(X)) < 0.9)
    weights = rng.choice([1.0, 0.3, 0.0], len(rows), p=[0.8, 0.15, 0.05])
    y = np.sin(X[rows, 0]) + (rng.random(len(rows)) < 0.1)
    signs = np.where(y > np.median(y), 1.0, -1.0)
    if form == "one-class":
        return one_class_problem(rows, weights, 0.3)
    if form == "nu-SVR":
        return nu_svr_problem(rows, y, weights, 0.4)
    if form == "nu-SVC":
        order, ends = np.argsort(signs), np.array([0, len(rows)])
        return nu_svc_problem(rows[order], signs[order], weights[order], ends, 0.4)
    is_svr = form.endswith("SVR")
    problem = svr_problem(rows, y, weights, 0.1) if is_svr else c_svc_problem(rows, signs, weights)
    if form.startswith(("squared", "Huber")):
        return problem.with_squared_loss(np.inf if form.startswith("squared") else 0.5)
    return problem


FORMS = ["SVC", "SVR", "nu-SVC", "nu-SVR", "one-class", "squared SVC", "squared SVR", "Huber SVR"]


@pytest.mark.parametrize("form", FORMS)
@seed(0)
@settings(max_examples=8, deadline=None)
@given(number=st.integers(0, 10**6))
def test_any_batch_path_and_start_reach_the_optimum(form, number):
    rng = np.random.default_rng(number)
    n_rows = rng.choice([40, 250, 500, 1300], p=[0.4, 0.3, 0.2, 0.1])
    X = rng.normal(size=(n_rows, 3))
    if rng.random() < 0.4:
        X = X[rng.integers(0, n_rows // 3, n_rows)]
    name = rng.choice(["rbf", "linear"])
    problem = DualProblem.join([random_problem(form, X, rng) for _ in range(rng.integers(1, 4))])
    if rng.random() < 0.5:
        start = rng.normal(scale=rng.choice([0.1, 100]), size=len(problem.rows))
        problem = problem._replace(start=start * (rng.random(len(start)) < 0.5))
    path = [[1.0], [20.0], [0.01, 0.3, 5.0]][rng.integers(3)]
    source = KernelSource(Kernel(name, 0.5), X + 1, shift=form != "one-class")
    found = DualSolver(source).solve(problem, path)
    assert_solved(gram(X + 1, X + 1, name, 0.5), problem, found, 1e-3, path)


@pytest.mark.parametrize("form", FORMS[-3:])
def test_interior_points_solve_squared_losses(form, monkeypatch):
    monkeypatch.setattr(solve, "interior_cycles", lambda features: 1.0)  # no time for SMO
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    problem = random_problem(form, X, rng)
    found = DualSolver(KernelSource(Kernel("linear"), X)).solve(problem, [0.1, 10.0])
    assert_solved(X @ X.T, problem, found, 1e-3, [0.1, 10.0])


def test_a_squared_loss_without_a_tube_is_kernel_ridge_regression():
    X, y = sample("SVR", 500)
    X, y, K = np.tile(X, (2, 1)), np.tile(y, 2), np.tile(gram(X, X, gamma=0.3), (2, 2))
    problem = svr_problem(np.arange(1000), y, np.full(1000, 2.0), 0.0).with_squared_loss()
    found = DualSolver(KernelSource(Kernel("rbf", 0.3), X), tol=1e-7).solve(problem)
    bordered = np.block([[K + np.eye(1000) / 4, np.ones((1000, 1))], [np.ones(1000), 0]])
    ours = np.r_[found.coef.reshape(2, -1).sum(axis=0), found.intercept[0]]
    np.testing.assert_allclose(ours, np.linalg.solve(bordered, np.r_[y, 0]), atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_a_solution_is_a_start_that_needs_few_steps(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    problem, solver = random_problem(form, X, rng), DualSolver(KernelSource(Kernel("rbf", 1.0), X))
    cold = solver.solve(problem)
    assert solver.solve(problem._replace(start=cold.coef[0])).n_iter.item() == 0


def test_a_start_goes_together_with_capped_bounds():
    X, y = sample("SVC", 120)
    X[:, 2] += 8 * y
    problem = c_svc_problem(np.arange(120), 2.0 * y - 1, np.full(120, 1e200))
    start = np.where(np.arange(120) % 9 == 0, problem.high, np.nan)
    found = DualSolver(KernelSource(Kernel("rbf", 0.1), X)).solve(problem._replace(start=start))
    assert_solved(gram(X, X, gamma=0.1), problem, found, 1e-3)


def test_filling_a_light_group_is_exact_beside_a_heavy_one():
    rows = np.arange(10)
    problems = [one_class_problem(rows, np.full(10, unit), 0.25) for unit in (1e30, 1e-30)]
    start = initial.make_feasible(DualProblem.join(problems)).start
    expected = np.outer([1e30, 1e-30], [1, 1, 0.5] + [0] * 7)
    np.testing.assert_allclose(start, expected.ravel(), rtol=1e-14)


@pytest.mark.parametrize("path", [[0.01], [0.01, 0.02, 0.04]])
@pytest.mark.parametrize("rows", [150, 600, 1100])
def test_a_multiplier_that_only_rounding_keeps_off_its_bound_is_not_free(rows, path):
    # With balanced weights and a small C, every multiplier belongs at its bound.
    for number in range(25):
        rng = np.random.default_rng(number)
        y = (rng.random(rows + number) < 0.15) * 1
        X, signs = rng.normal(size=(len(y), 5)) + 0.7 * y[:, None], 2.0 * y - 1
        problem = c_svc_problem(np.arange(len(y)), signs, len(y) / (2 * np.bincount(y))[y])
        found = DualSolver(KernelSource(Kernel("rbf", 0.002), X)).solve(problem, path)
        coef = path[0] * (problem.low + problem.high)
        gradient = signs - gram(X, X, gamma=0.002) @ coef
        np.testing.assert_array_equal(found.coef[0], coef)
        middle = (gradient[y == 1].min() + gradient[y == 0].max()) / 2
        assert found.intercept[0, 0] == pytest.approx(middle, abs=1e-4)


@pytest.mark.parametrize("far", [1e6, 999_999_999.0, 1e12])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_linear_fit_with_far_cells_reaches_the_optimum(name, far):
    def objective(model, X, y):
        values = outputs(model, X)
        slack = 1 - y * values if name == "SVC" else np.abs(y - values) - 0.1
        return np.sum(model.coef_**2) / 2 + np.maximum(slack, 0).sum()

    for number in range(20, 26):
        rng = np.random.default_rng(number)
        X = rng.normal(size=(200, 10))
        y = X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=200)
        y = np.sign(y) if name == "SVC" else y
        X[:2, 9] = far
        # A weight of 0 for the far column is feasible, and so bounds the optimum.
        bound = objective(make(name, sklearn.svm, kernel="linear").fit(X[:, :9], y), X[:, :9], y)
        assert objective(make(name, kernel="linear").fit(X, y), X, y) < 1.002 * bound


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_polynomial_fit_with_far_rows_reaches_the_optimum(copies):
    for number in range(3):
        rng = np.random.default_rng(number)
        X = np.tile(rng.normal(size=(500, 20)), (copies, 1))
        y = X @ rng.normal(size=20) > 0
        model = make("SVC", kernel="poly", degree=5, gamma=5e-6, coef0=0.5, C=1000)
        (dual,) = duals(model.fit(X + 1000, y), X + 1000, y)
        assert kkt_violation(dual) < 1.05 * model.tol  # the judge rounds too


@pytest.mark.parametrize("name", ["rbf", "linear"])
@pytest.mark.filterwarnings("error")
def test_a_squared_loss_at_a_huge_c_gives_the_hard_margin(name):
    X, y = sample("SVC", 80)
    X[:, 2] += 8 * y
    problem = c_svc_problem(np.arange(80), 2.0 * y - 1, np.full(80, 1e200)).with_squared_loss()
    found = DualSolver(KernelSource(Kernel(name, 0.1), X)).solve(problem)
    assert_solved(gram(X, X, name, 0.1), problem, found, 1e-3)


@pytest.mark.parametrize("form", ["SVC", "nu-SVC", "one-class"])
def test_a_batch_starts_from_samples_of_each_problem(form, monkeypatch):
    monkeypatch.setattr(thresholds, "SAMPLED_PROBLEM", 1000)
    monkeypatch.setattr(thresholds, "SAMPLED_NU_PROBLEM", 1000)
    monkeypatch.setattr(thresholds, "SAMPLED_RARER_SIDE", 100)
    guesses, rng = spy(monkeypatch, initial, "start_from_sample"), np.random.default_rng(0)
    X = rng.normal(size=(2600, 2))
    problem = DualProblem.join([random_problem(form, X[:n], rng) for n in (30, 2600, 1500)])
    found = DualSolver(KernelSource(Kernel("rbf", 0.5), X)).solve(problem)
    assert guesses
    assert_solved(gram(X, X, gamma=0.5), problem, found, 1e-3)


def test_a_linear_batch_with_too_many_columns_for_w_is_uncentered():
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=(40, 3100)) * (rng.random((40, 3100)) < np.linspace(0, 2, 3100))
    problem = DualProblem.join([random_problem("SVR", X, rng) for _ in range(2)])
    found = DualSolver(KernelSource(Kernel("linear"), X)).solve(problem, [1e-4, 1.0])
    assert found.direction is None
    assert_solved(X @ X.T, problem, found, 1e-3, [1e-4, 1.0])


def test_the_intercept_meets_tol_where_only_one_point_is_feasible():
    X = np.random.default_rng(0).normal(size=(1100, 30))
    assert_optimal(make("OneClassSVM", nu=1, gamma=0.003, tol=1e-7).fit(X), X, X[:, 0])
