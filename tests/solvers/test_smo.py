"""The compiled solver's parts, called directly: the Newton step and the working set."""

import numpy as np
import pytest
from numba import njit
from oracles import gram

from svmith.solvers.smo import state
from svmith.solvers.smo.newton import newton_move
from svmith.solvers.smo.working_set import select_working_set


@njit(_nrt=False)
def call_newton(K, stride, gradient, count, split, work):
    return newton_move(K, stride, gradient, count, split, 1e-12, work)


@njit(_nrt=False)
def call_selection(active, buckets, chosen, before, n_active, split, is_coupled):
    return select_working_set(active, buckets, chosen, before, n_active, split, is_coupled)


def newton_step(count, split, room):
    """Returns the kernel and the gradient of some free variables, their groups, and their move."""
    rng = np.random.default_rng(count)
    X = rng.normal(size=(128, 6))
    K, gradient = gram(X, X, gamma=0.3), rng.normal(size=128)
    free = np.sort(rng.choice(128, count, replace=False))
    work = state.make_subproblem(128, np.float64).newton
    work.free[:count] = free
    work.vectors[state.LEAST_MOVE], work.vectors[state.MOST_MOVE] = -room, room
    call_newton(K.ravel(), 128, gradient, count, split, work)
    groups = np.array([np.arange(count) < split, np.arange(count) >= split], float)
    move = work.vectors[state.MOVE, :count]
    return K[np.ix_(free, free)], gradient[free], groups[groups.any(axis=1)], move


SHAPES = [(3, 3), (9, 4), (32, 32), (33, 1), (101, 60)]


@pytest.mark.parametrize(("count", "split"), SHAPES)
def test_a_newton_step_with_room_solves_the_kkt_system(count, split):
    H, gradient, groups, move = newton_step(count, split, 1e9)
    system = np.block([[H, groups.T], [groups, np.zeros((len(groups),) * 2)]])
    expected = np.linalg.solve(system, np.r_[gradient, np.zeros(len(groups))])
    np.testing.assert_allclose(move, expected[:count], atol=1e-7)


@pytest.mark.parametrize(("count", "split"), SHAPES[1:])
def test_a_newton_step_holds_variables_at_their_bounds_and_optimizes_the_rest(count, split):
    H, gradient, groups, move = newton_step(count, split, 1.0)
    assert np.abs(move).max() == 1.0
    np.testing.assert_allclose(groups @ move, 0, atol=1e-12)
    assert gradient @ move - move @ H @ move / 2 > 0
    for group in groups.astype(bool):
        left = (gradient - H @ move)[group & (np.abs(move) < 1)]
        np.testing.assert_allclose(left, left[:1].sum(), atol=1e-7)


@pytest.mark.parametrize("is_coupled", [False, True])
@pytest.mark.parametrize(("n", "split"), [(50, 50), (50, 20), (65, 65), (777, 777), (3001, 1200)])
def test_a_working_set_holds_each_groups_worst_pair_and_the_last_free_variables(
    n, split, is_coupled
):
    rng = np.random.default_rng(n)
    gradient = rng.normal(size=n)
    kind = rng.choice(["low", "high", "free"], n, p=[0.45, 0.45, 0.1])
    active = np.full((4, n + 136), 1e9)  # what lies past the end must not be chosen
    active[state.ACTIVE_GRADIENT, :n] = gradient
    active[state.ACTIVE_RISE, :n] = np.where(kind == "high", state.BARRED, 0)
    active[state.ACTIVE_FALL, :n] = np.where(kind == "low", state.BARRED, 0)
    before = np.flatnonzero(kind == "free")[:5]
    chosen, buckets = np.empty(64, np.intp), np.empty((2, state.BUCKETS_PER_PICK * 64 + 64))
    count, n_first, violation = call_selection(
        active, buckets, chosen, before, n, split, is_coupled
    )
    chosen = chosen[:count]
    assert len(set(chosen)) == count > 0.7 * min(n, 64)
    assert (chosen[:n_first] < split).all()
    assert ((split <= chosen[n_first:]) & (chosen[n_first:] < n)).all()
    assert set(before) <= set(chosen)
    gaps = []
    for group in (np.arange(split), np.arange(split, n))[: 1 + (split < n)]:
        rises, falls = group[kind[group] != "high"], group[kind[group] != "low"]
        top, bottom = rises[gradient[rises].argmax()], falls[gradient[falls].argmin()]
        assert {top, bottom} <= set(chosen)
        gaps.append(gradient[top] - gradient[bottom])
    assert violation == max(gaps)
