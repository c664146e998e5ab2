"""The records and the memory that the compiled solver works on.

Related scratch vectors are rows of one array, because each array in a tuple adds to the time of
compilation and of every call.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from svmith.kernels import Indices, Vector
from svmith.kernels.operator import KernelOperator
from svmith.kernels.tiles.tile import Scratch, make_scratch
from svmith.runtime.simd import aligned_empty

# The status of a problem. From IMPRECISE on, a float32 run hands over to float64.
RUNNING, CONVERGED, OUT_OF_STEPS, OUT_OF_CYCLES, OUT_OF_TIME, IMPRECISE, STALLED = range(7)
# The status of a variable's gradient. A STALE one must be computed afresh. A SCREENED_OUT variable
# is ignored until the others are nearly solved, and then becomes STALE.
CURRENT, STALE, SCREENED_OUT = range(3)

# A "barrier" is added to a gradient before a search for the largest. It is 0, or BARRED if the
# variable may not move in the direction that the search is for.
BARRED = -1e36
BUCKETS_PER_PICK = 4  # for the selection of a working set
MOST_CONSTRAINTS = 192  # in one Newton step

VARIABLE = np.dtype(  # one cache line
    [
        ("coef", np.float64),
        ("low", np.float64),
        ("high", np.float64),
        ("linear", np.float64),
        ("gradient", np.float64),
        ("error", np.float64),  # a bound on the error that float32 has left in the gradient
        ("unit", np.float64),  # this and `size` are the row's shares of it: see kernels.rounding
        ("size", np.float32),
        ("status", np.int32),
    ],
    align=True,
)
PROGRESS = np.dtype(
    [
        ("status", np.intp),
        ("point", np.intp),  # of the C path
        ("steps", np.intp),  # taken at this point
        ("cycles", np.float64),  # an estimate of the processor's work so far
        ("cycle_limit", np.float64),
        ("violation", np.float64),
        ("intercepts", np.float64, 2),  # for each group
        ("gaps", np.float64, 2),  # each group's violation, which is negative if there is slack
        ("working_set_size", np.intp),
        ("is_coupled", np.bool_),  # whether the working set had to grow to hold the free variables
    ],
    align=True,
)


class State(NamedTuple):
    """One problem, and how far it has been solved."""

    rows: Indices
    split: int  # the first variable of the second group
    variables: NDArray[Any]  # of VARIABLE
    ridge: Vector  # added to the kernel's diagonal, and so part of the gradient; empty if none
    progress: Any  # a PROGRESS


class Batch(NamedTuple):
    """Problems end to end, and their results at each point of the C path."""

    offsets: Indices
    splits: Indices
    rows: Indices
    variables: Any
    ridge: Vector
    progress: NDArray[Any]
    magnitudes: Vector  # of the kernel's rows
    ratios: Vector  # of each later point's bounds to those before
    coef: Vector  # points x variables
    gradient: Vector
    outcomes: NDArray[Any]  # points x problems, of PROGRESS


class Settings(NamedTuple):
    """The numbers that steer one run. `solvers.thresholds` gives the reasons for most."""

    tol: float
    readmission_tol: float  # the violation at which screened-out variables return
    phase_reduction: float  # the share of the violation that a phase leaves
    patience: float  # working sets' worth of repeated moves, after which the working set grows
    negligible: float  # a change of multipliers times magnitudes that no gradient would notice
    max_steps: float  # this and the next hold for each point of each problem
    max_cycles: float
    shrinking: bool
    deadline_id: np.uintp


# Rows of `Subproblem.box`.
COEF, LOW, HIGH = range(3)
# Rows of `Subproblem.vectors`. RISE and FALL are barriers, and the second group's follow them.
GRADIENT, HALF_DIAGONAL, RISE, FALL = 0, 1, 2, 4
# Rows of `NewtonWork.vectors`. The move must lie between the last two.
RESIDUAL, DIRECTION, MOVE, LEAST_MOVE, MOST_MOVE = range(5)
# Rows of `Workspace.lists`.
ORDER = 0  # the active variables from the front, and the shrunk ones from the back
PLACES = 1  # of the targets' results in `operator.sums`
TERM_ROWS = 2  # of a weighted kernel sum
WORKING_SET, LAST_WORKING_SET = 3, 4  # as places among the active variables
# Rows of `Workspace.vectors`.
ACTIVE_GRADIENT, ACTIVE_RISE, ACTIVE_FALL = range(3)
OLD_COEF = 3  # the active multipliers at the start of the phase
TERM_WEIGHTS = 4
# Rows of `Workspace.buckets`.
BEST_SCORE, BEST_PLACE = range(2)


class NewtonWork(NamedTuple):
    """Memory for a Newton step."""

    free: Indices  # the free variables, group by group
    factor: Vector  # the Cholesky factor U
    basis: Vector  # the orthonormal rows U^-T c
    vectors: Vector


class Subproblem(NamedTuple):
    """The dual on a working set. Its kernel matrix lies in the operator's block."""

    box: Vector
    vectors: NDArray[Any]  # in the kernel's precision
    epsilon: float  # of that precision
    newton: NewtonWork


class Workspace(NamedTuple):
    """One thread's memory for solving."""

    operator: KernelOperator
    scratch: Scratch
    subproblem: Subproblem
    lists: Indices
    vectors: Vector
    buckets: Vector
    unreported: Vector  # one number: the cycles since the deadline was last checked


def make_subproblem(size: int, dtype: DTypeLike) -> Subproblem:
    """Allocate for up to `size` variables, a multiple of 64."""
    basis_at = (size + 4) * (size + 8)
    vectors_at = basis_at + MOST_CONSTRAINTS * (size + 8)
    memory = aligned_empty(vectors_at + 5 * size, np.float64)  # one call, for the sake of tiny fits
    newton = NewtonWork(
        free=np.empty(size, np.intp),
        factor=memory[:basis_at],
        basis=memory[basis_at:vectors_at],
        vectors=memory[vectors_at:].reshape(5, size),
    )
    vectors = aligned_empty(6 * size, dtype).reshape(6, size)
    return Subproblem(np.empty((3, size)), vectors, float(np.finfo(dtype).eps), newton)


def make_workspace(operator: KernelOperator, n_variables: int, size: int, dtype: type) -> Workspace:
    """Allocate for problems of up to `n_variables`, and working sets of up to `size`."""
    padded = n_variables // 64 * 64 + 136  # vector loads may run past the end
    return Workspace(
        operator=operator,
        scratch=make_scratch(operator.rows),
        subproblem=make_subproblem(size, dtype),
        lists=np.empty((5, padded), np.intp),
        vectors=aligned_empty(5 * padded, np.float64).reshape(5, padded),
        buckets=np.empty((2, BUCKETS_PER_PICK * size + 64)),
        unreported=np.zeros(1),
    )
