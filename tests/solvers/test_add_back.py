import numpy as np
import sklearn.svm
from numpy.testing import assert_allclose
from oracles import gram
from sklearn.datasets import make_moons

from svmith.kernels import Kernel
from svmith.kernels.source import KernelSource
from svmith.solvers.add_back import add_back, solve_from_subset, violators
from svmith.solvers.problem import c_svc_problem, svr_problem
from svmith.solvers.solve import DualSolver

X, Y = make_moons(600, noise=0.2, random_state=0)
SIGNS, KERNEL, TOL = 2.0 * Y - 1, Kernel("rbf", 1.0), 1e-6


def test_partitions_scanned_apart_reach_the_full_optimum():
    def solve(members, start):
        problem = c_svc_problem(np.arange(len(members)), SIGNS[members], np.ones(len(members)))
        solver = DualSolver(KernelSource(KERNEL, X[members]), tol=TOL)
        return solver.solve(problem._replace(start=start))

    def values(members, solution, rows):
        return gram(X[rows], X[members]) @ solution.coef[0] + solution.intercept[0]

    def scan(members, solution):
        found = []
        for partition in np.split(np.arange(600), 4):
            rows = np.setdiff1d(partition, members)
            excess, signs = SIGNS[rows] - values(members, solution, rows), SIGNS[rows]
            found.append(rows[violators(excess, signs, signs, TOL, limit=10)])
        return np.concatenate(found)

    members, solution = add_back(solve, scan, np.arange(20))
    peer = sklearn.svm.SVC(gamma=1.0, tol=TOL).fit(X, Y)
    assert len(members) < 300
    assert_allclose(values(members, solution, ...), peer.decision_function(X), atol=1e-4)


def test_regression_from_a_subset():
    problem = svr_problem(np.arange(600), np.sin(X[:, 0]), np.ones(600), 0.1)
    solver = DualSolver(KernelSource(KERNEL, X), tol=TOL)
    _, solution = solve_from_subset(solver, problem, np.arange(0, 1200, 50))
    values = gram(X, X) @ solution.coef.reshape(2, -1).sum(axis=0) + solution.intercept[0]
    peer = sklearn.svm.SVR(gamma=1.0, tol=TOL).fit(X, np.sin(X[:, 0]))
    assert_allclose(values, peer.predict(X), atol=1e-4)
