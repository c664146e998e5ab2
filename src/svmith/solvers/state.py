"""The records that the compiled dual solver works on."""

from typing import NamedTuple

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.operator import KernelOperator
from svmith.kernels.tiles import Scratch
from svmith.solvers.block import Block

# How a solve ends. After IMPRECISE or STALLED in float32, float64 takes over.
PENDING, CONVERGED, OUT_OF_STEPS, OUT_OF_TIME, IMPRECISE, STALLED = range(6)
# Columns of `State.variables`, after the block's COEF, LOW and HIGH. SLOPE is the gradient, and
# ERROR a bound on its rounding error, infinite if it is yet to be computed. UNIT and SIZE are the
# row's shares of that bound. A variable whose ERROR is DORMANT is ignored until the others are
# nearly solved, and its gradient is computed then.
DORMANT = -1.0
SLOPE, ERROR, LINEAR, UNIT, SIZE = range(3, 8)
# Entries of `State.tally`. LEVEL and GAP, a signed violation, have one for either group.
STATUS, STEPS, VIOLATION, LEVEL = range(4)
STAGE, BLOCK_SIZE, COUPLED, CYCLES, GAP = range(5, 10)
TALLY = GAP + 2
SUMMARY = 5  # the entries up to here are kept for each stage


class State(NamedTuple):
    """One problem, and how far it has been solved."""

    rows: Indices
    split: int  # the first variable of the second group
    variables: Vector
    tally: Vector


class Batch(NamedTuple):
    """Problems end to end, and their results at each stage of a path of growing bounds."""

    starts: Indices
    splits: Indices
    rows: Indices
    variables: Vector
    tallies: Vector
    ratios: Vector  # of each later stage's bounds to those before
    coef: Vector  # stages x variables
    gradient: Vector
    summaries: Vector  # stages x problems x SUMMARY


class Settings(NamedTuple):
    tol: float
    waking_tol: float  # the violation at which dormant variables wake
    phase_cut: float  # the share of the violation that a phase leaves
    patience: float  # blocks' worth of repeated moves, after which the block grows
    max_steps: float  # for each stage of a problem
    max_cycles: float
    shrinking: bool
    deadline_id: np.uintp


class Workspace(NamedTuple):
    """One thread's memory for solving."""

    operator: KernelOperator
    scratch: Scratch
    block: Block
    buckets: Vector
    chosen: Indices  # rows: the block, as places among the active variables; the block before
    numbers: Vector  # rows for the active variables: gradient, two bars, old coef; then weights
    lists: Indices  # rows: active then resting variables, their places in the sums, moved rows
    cycles: Vector  # since the deadline was last consulted
