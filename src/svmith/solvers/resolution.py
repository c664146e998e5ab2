"""What float64 can resolve: with huge multipliers or kernel values, rounding hides violations."""

import math

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.source import KernelSource
from svmith.solvers.problems import DualProblem, DualSolution

_EPSILON = 2.0**-53
_LEAST_TOL = 1e-3  # rounding below this is tolerated at any tol


def noise(source: KernelSource, rows: Indices, coef: Vector) -> float:
    """The gradient's rounding error at these multipliers, for a row of magnitude 1."""
    with np.errstate(over="ignore"):
        return _EPSILON * math.sqrt(((coef * source.magnitudes[rows]) ** 2).sum())


def resolves(source: KernelSource, reach: float, n_variables: int, tol: float) -> bool:
    """Whether any multipliers up to `reach` leave the gradient's rounding tolerable."""
    return reach * _EPSILON * math.sqrt(n_variables) * source.largest**2 <= max(tol, _LEAST_TOL)


def widest_bounds(source: KernelSource, rows: Indices, tol: float) -> Vector:
    """The bounds up to which the rounding is tolerable at a typical row."""
    magnitudes = np.maximum(source.magnitudes[rows], 1e-8 * source.typical)
    return max(tol, _LEAST_TOL) / (_EPSILON * math.sqrt(len(rows)) * source.typical * magnitudes)


def may_hide(source: KernelSource, problem: DualProblem, found: DualSolution, tol: float) -> bool:
    """Whether rounding could hide a violation in a solution."""
    errors = 4 * noise(source, problem.rows, found.coef) * source.magnitudes[problem.rows]
    second = np.arange(len(errors)) >= (problem.split or len(errors))
    slack = np.abs(found.gradient - found.levels[second * 1])
    return bool((errors - slack)[problem.low < problem.high].max(initial=0) > max(tol, _LEAST_TOL))
