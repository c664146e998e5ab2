import numpy as np
import sklearn.svm
from numpy.testing import assert_allclose
from oracles import gram
from sklearn.datasets import make_moons

from svmith.kernels import Kernel
from svmith.kernels.source import KernelSource
from svmith.solvers.problem import c_svc_problem, svr_problem
from svmith.solvers.solve import DualSolver
from svmith.training.constraint_generation import solve_from_subset

X, Y = make_moons(600, noise=0.2, random_state=0)
SIGNS, KERNEL, TOL = 2.0 * Y - 1, Kernel("rbf", 1.0), 1e-6


def test_a_small_working_set_grows_to_the_full_optimum():
    problem = c_svc_problem(np.arange(600), SIGNS, np.ones(600))
    solver = DualSolver(KernelSource(KERNEL, X), tol=TOL)
    members, solution = solve_from_subset(solver, problem, np.arange(60))
    values = gram(X, X) @ solution.coef[0] + solution.intercept[0]
    peer = sklearn.svm.SVC(gamma=1.0, tol=TOL).fit(X, Y)
    assert len(members) < 450
    assert_allclose(values, peer.decision_function(X), atol=1e-4)


def test_regression_from_a_subset():
    problem = svr_problem(np.arange(600), np.sin(X[:, 0]), np.ones(600), 0.1)
    solver = DualSolver(KernelSource(KERNEL, X), tol=TOL)
    _, solution = solve_from_subset(solver, problem, np.arange(0, 1200, 50))
    values = gram(X, X) @ solution.coef.reshape(2, -1).sum(axis=0) + solution.intercept[0]
    peer = sklearn.svm.SVR(gamma=1.0, tol=TOL).fit(X, np.sin(X[:, 0]))
    assert_allclose(values, peer.predict(X), atol=1e-4)
