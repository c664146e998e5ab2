"""The less traveled routes: a start from a sample, a full cache, interior points, odd batches."""

import warnings

import numpy as np
import pytest
from oracles import assert_optimal, gram
from samples import ESTIMATORS, make, outputs, sample
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from svmith.kernels import Kernel, source
from svmith.kernels.source import KernelSource
from svmith.runtime.deadline import Deadline
from svmith.solvers import dual, linear, routes
from svmith.solvers.problems import c_svc_problem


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
    for module in (routes, dual):
        monkeypatch.setattr(module, "SAMPLED", 1500 if name in ("SVC", "SVR") else 4000)
    guesses = spy(monkeypatch, routes, "guess")
    X, y = sample(name, 1700 if name.endswith("SVR") else 3100, 2)
    weight = np.random.default_rng(0).lognormal(size=len(y))
    model = make(name, gamma=0.5, nu=0.3).fit(X, y, weight)
    assert any(guesses)
    assert_optimal(model, X, y, weight)


def test_a_start_from_a_sample_gives_held_out_rows_their_values(monkeypatch):
    monkeypatch.setattr(routes, "SAMPLED", 2000)
    guesses = spy(monkeypatch, routes, "guess")
    X, y = sample("SVC", 3300, 2)
    signs, costs = 2.0 * y - 1, 1.0 * (np.arange(len(y)) % 3 > 0)
    solver = dual.DualSolver(KernelSource(Kernel("rbf", 0.5), X))
    found = solver.solve(c_svc_problem(np.arange(len(y)), signs, costs))
    used = found.coef != 0
    assert any(guesses)
    assert not used[costs == 0].any()
    expected = signs - gram(X, X[used], gamma=0.5) @ found.coef[used]
    np.testing.assert_allclose(found.gradient, expected, atol=1e-3)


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
    batches = spy(monkeypatch, linear, "solve_small")
    model = make(name, kernel="linear", tol=1e-7, nu=0.12, decision_function_shape="ovo").fit(X, y)
    assert any(batches)
    monkeypatch.setattr(linear, "solve_small", lambda *_: None)
    alone = make(name, kernel="linear", tol=1e-7, nu=0.12, decision_function_shape="ovo").fit(X, y)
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
    monkeypatch.setattr(linear, "interior_cycles", lambda features: 1.0)  # no time for SMO
    solutions = spy(monkeypatch, linear, "solve_interior")
    X, y = sample(name, 160, 40, zeros=0.9)
    X[:, :3] = sample(name, 160, 40)[0][:, :3]
    model = make(name, kernel="linear", nu=nu).fit(container(X), y)
    assert solutions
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
    solver = dual.DualSolver(KernelSource(kernel, X), tol=1e-6)
    problems = c_svc_problem(members, signs[members], np.ones(len(members)))
    found = solver.solve_batch(problems, starts, Cs)
    assert (found.stop == "tol").all()
    np.testing.assert_array_equal(found.levels[:, [1, 5], 0], [[1, -1]] * 3)
    for at in (2, 3):
        part = members[starts[at] : starts[at + 1]]
        alone = solver.solve(c_svc_problem(part, signs[part], np.full(len(part), Cs[-1])))
        np.testing.assert_allclose(found.one(2, at).gradient, alone.gradient, atol=1e-3)


def test_time_that_ends_before_the_full_gradient_leaves_the_samples_model(monkeypatch):
    guesses = spy(monkeypatch, routes, "guess")
    monkeypatch.setattr(Deadline, "expired", property(lambda deadline: bool(guesses)))
    X, _ = sample("OneClassSVM", 5000, 300)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = make("OneClassSVM", max_time=60, cache_size=1).fit(X)
    assert 0.3 < (model.predict(X[:200]) < 0).mean() < 0.7


@pytest.mark.parametrize("gamma", [1e-8, 1e-7, 1e-6, 1e-5])
def test_a_gap_without_free_variables_is_certified(gamma):
    # Every multiplier ends at a bound, and float32's error bound is about as wide as the gap.
    for seed in range(20):
        rng = np.random.default_rng(seed)
        signs = np.tile([1.0, -1.0], 150)
        X = rng.normal(size=(300, 10)) + 0.4 * signs[:, None]
        problem = c_svc_problem(np.arange(300), signs, np.full(300, 1e4))
        solver = dual.DualSolver(KernelSource(Kernel("rbf", gamma), X))
        for start in (None, 1e4 * signs):
            assert solver.solve(problem._replace(start=start)).stop == "tol"


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_far_outliers_under_a_polynomial_kernel_meet_tol_or_warn(name):
    for seed in range(2):
        X, y = sample(name, 300, 3)
        X[seed : seed + 3] *= 1e4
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
    merges, rng = spy(monkeypatch, dual, "find_twins"), np.random.default_rng(0)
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
    problems = c_svc_problem(np.arange(2400), signs, 1.0 * (np.arange(2400) % 7 > 0))
    starts, Cs = np.array([0, 1100, 2400]), [0.01, 0.3, 10.0]
    solver = dual.DualSolver(KernelSource(Kernel("rbf", 0.5), X), tol=1e-6)
    merged = solver.solve_batch(problems, starts, Cs)
    monkeypatch.setattr(dual, "find_twins", lambda *_: None)
    plain = solver.solve_batch(problems, starts, Cs)
    np.testing.assert_allclose(merged.gradient, plain.gradient, atol=1e-3)
    expected = signs[:1100] - merged.coef[:, :1100] @ gram(X[:1100], X[:1100], gamma=0.5)
    np.testing.assert_allclose(merged.gradient[:, :1100], expected, atol=1e-5)
    assert (np.abs(merged.coef) <= np.outer(Cs, problems.high - problems.low)).all()


def test_a_block_that_pauses_for_the_watch_keeps_its_gradient_whole():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(384, 4)), rng.integers(0, 2, 384)
    assert_optimal(make("SVC", C=1e8, gamma=0.03).fit(X, y), X, y)


def test_a_small_problem_keeps_its_start_beside_a_large_one():
    X, y = sample("SVC", 600, 3)
    signs, starts = 2.0 * np.random.default_rng(0).permutation(y) - 1, np.array([0, 100, 600])
    problems = c_svc_problem(np.arange(600), signs, np.full(600, 1e4))
    solver = dual.DualSolver(KernelSource(Kernel("rbf", 0.05), X))
    start = solver.solve_batch(problems, starts).coef[0]
    found = solver.solve_batch(problems._replace(start=start), starts).one(0, 0)
    expected = signs[:100] - gram(X[:100], X[:100], gamma=0.05) @ found.coef
    np.testing.assert_allclose(found.gradient, expected, atol=1e-3)


@pytest.mark.parametrize("zeros", [0.0, 0.9])
def test_rows_that_share_only_a_huge_fill_value_are_not_merged(zeros):
    X, _ = sample("SVC", 1500, 40, zeros=zeros)
    X[:700, 0] = 1e20
    X[1000:] = X[700]
    originals = KernelSource(Kernel("rbf", 0.1), X).originals
    np.testing.assert_array_equal(X[originals], X)
    assert len(set(originals)) <= 1000
