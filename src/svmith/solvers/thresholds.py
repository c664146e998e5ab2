"""The thresholds at which the solver changes its method, each with its reason.

They affect the time and the memory of a solve, but not the tolerance that its result meets. Sizes
count the variables of one problem, unless they say otherwise.
"""

import numpy as np

from svmith.kernels.source import FEW_VARIABLES, KernelSource
from svmith.solvers.problem import DualProblem

# Presolve
MERGED_PROBLEM = 1000  # from here, merging duplicate rows can repay the search for them

# The initial point
SAMPLED_PROBLEM = 10_000  # rows; from here, a solve on a sample saves more than it costs
SAMPLED_NU_PROBLEM = 2500  # sooner with fixed sums, as a merely feasible start is costly to undo
SAMPLED_RARER_SIDE = 1000  # with fewer of one sign, there are few support vectors to find
SAMPLE_STRIDE = 6  # one variable in so many is kept, so a sample has 1/36 of the kernel matrix
SAMPLE_FEWEST = 200  # of either sign are kept, so that a rare class still shapes the boundary
SAMPLE_TOL = 0.1  # the sample's own error is larger than this
BOUNDED_TIES = 3  # so many equal multipliers in an earlier solution were at their bounds
LARGEST_GROWTH = 30  # of the bounds; beyond it, most of those multipliers would have to come back
READMISSION_TOL = 0.4  # below this violation, the errors in a guessed start are what is left
ESTIMATED_SUPPORT = 1500  # rows; up to here, the whole kernel matrix costs less than an estimate

# SMO
LARGEST_WORKING_SET = 1536  # its kernel matrix takes 19 MB, and Newton steps grow with the cube
SMALL_PROBLEM = 4000  # up to here, a phase's set-up costs more than its shrinking saves
THREADED_WORK = 2e7  # variables^2 x the cost of a kernel value; from here, helpers pay their start
LARGE_PROBLEM = 8000  # from here, one problem keeps all threads busy
RIDGE_WORKING_SET = 512  # with a ridge most variables are free, so no working set can hold them
KEPT_WORKSPACE = 50_000  # up to here, allocating a workspace anew would show in the time


def whole_problem_size(n_points: int) -> int:
    """Up to this size, one float64 working set holds a whole problem.

    Its kernel matrix is computed once for a whole path, so a longer path repays a larger one.
    """
    return 900 if n_points > 2 else FEW_VARIABLES


def first_working_set(source: KernelSource, problem: DualProblem) -> int:
    """Larger working sets take fewer rounds, but their own kernel must stay a small share."""
    n = problem.longest
    if source.is_stored:
        return 64
    if problem.ridge is not None:
        return RIDGE_WORKING_SET if n > SMALL_PROBLEM else RIDGE_WORKING_SET // 2
    return 128 if n < SMALL_PROBLEM or source.layout.n_dense > 100 else 256


def phase_reduction(n: int) -> float:
    """The share of the violation that a phase leaves. Short phases shrink more often."""
    return 0.25 if n > SMALL_PROBLEM else 0.1


def patience(source: KernelSource, problem: DualProblem) -> float:
    """How many working sets' worth of repeated moves make the working set grow.

    Growth pays later where a larger block is costly to fill, and where rows lie so far apart that
    they are only weakly coupled. With a ridge, a few sweeps over all variables are normal.
    """
    n = problem.longest
    if problem.ridge is not None:
        return 10 * n / RIDGE_WORKING_SET
    if source.is_stored:
        return 8.0
    rounds = max(1.5, float(source.cost) / 50)
    if source.kernel.is_gaussian and n > FEW_VARIABLES:
        return max(rounds, min(float(np.median(source.norms[:: n // 64])) / 4, 16.0))
    return rounds


def hopeless_cycles(n: int) -> float:
    """Where rounding may keep SMO from ever ending, it gives up after a second and more."""
    return 2e9 + 2000.0 * n**2


def least_smo_cycles(source: KernelSource, n: int) -> float:
    """Even an easy problem takes about one round of SMO for each 30 variables."""
    return n / 30 * (source.cost * (n / 2 + 2000) + 1e5)
