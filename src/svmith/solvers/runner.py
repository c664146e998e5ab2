"""Running the compiled solver: its memory, its two precisions and its helper threads."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector
from svmith.kernels.operator import admit_helpers, dismiss_helpers
from svmith.kernels.source import FEW_VARIABLES, KernelSource
from svmith.kernels.tiles import make_scratch
from svmith.runtime.deadline import Deadline
from svmith.runtime.memory import reuse_freed_pages
from svmith.runtime.simd import aligned_empty
from svmith.runtime.threads import helpers, thread_count
from svmith.solvers import state as s
from svmith.solvers.block import COEF, HIGH, LOW, make_block
from svmith.solvers.path import run_paths
from svmith.solvers.problems import DualProblem, Scales, Solutions
from svmith.solvers.selection import BUCKETS_PER_PICK

_LARGEST_BLOCK = 1536
_TEAM_WORK = 2e7  # variables^2 x cost, from which helper threads pay for their start
_WAKING_TOL = 0.4  # below this, the errors in a guessed start are what is left to fix
_WHOLE_PATH = 900  # variables, up to which one float64 block serves a whole path of C
_REUSED = 50_000  # variables, up to which a workspace is kept for the next problem
_FEW_ROWS = 1500  # up to which a wide kernel is always computed whole
_SMALL = 4000  # variables, up to which a phase's set-up matters more than its shrinking

reuse_freed_pages()


def _make_batch(
    problem: DualProblem,
    starts: Indices,
    scales: Vector,
    dormant: NDArray[np.bool_] | None,
    splits: Indices | None,
) -> s.Batch:
    rows, starts = (np.ascontiguousarray(numbers, np.intp) for numbers in (problem.rows, starts))
    sizes, variables = starts[1:] - starts[:-1], np.zeros((len(rows), 8))
    variables[:, LOW], variables[:, HIGH] = problem.low * scales[0], problem.high * scales[0]
    variables[:, s.SLOPE] = variables[:, s.LINEAR] = problem.linear
    if problem.start is not None:
        variables[:, COEF], variables[:, s.ERROR] = problem.start * scales[0], np.inf
    held = problem.low == problem.high
    variables[held if dormant is None else held | dormant, s.ERROR] = s.DORMANT
    if splits is None:
        splits = sizes if problem.split is None else np.array([problem.split])
    return s.Batch(
        starts,
        np.array(splits, np.intp),
        rows,
        variables,
        np.zeros((len(sizes), s.TALLY)),
        scales[1:] / scales[:-1],
        np.empty((len(scales), len(rows))),
        np.empty((len(scales), len(rows))),
        np.empty((len(scales), len(sizes), s.SUMMARY)),
    )


class Runner:
    """Solves batches of problems on one source. Each calling thread keeps its own workspace."""

    def __init__(
        self,
        source: KernelSource,
        max_iter: int,
        shrinking: bool,
        deadline: Deadline,
        n_jobs: int | None,
    ) -> None:
        self.source, self.max_iter, self.shrinking = source, max_iter, bool(shrinking)
        self.deadline, self.n_jobs = deadline, n_jobs
        names = {s.CONVERGED: "tol", s.OUT_OF_TIME: "max_time"}
        names |= {s.OUT_OF_STEPS: "max_iter"} if max_iter >= 0 else {}
        self._stops = np.array([names.get(status, "conditioning") for status in range(6)], "U12")
        self.reuse: bool | None = None
        self.spaces: dict[Any, s.Workspace] = {}

    def run(
        self,
        problem: DualProblem,
        starts: Indices,
        scales: Scales,
        tol: float,
        max_cycles: float = math.inf,
        dormant: NDArray[np.bool_] | None = None,
        splits: Indices | None = None,
    ) -> Solutions:
        """Solve the problems from `starts` on, with the bounds times each of `scales` in turn."""
        source, scales = self.source, np.asarray(scales, float)
        batch = _make_batch(problem, starts, scales, dormant, splits)
        longest, stages = int((starts[1:] - starts[:-1]).max()), len(scales)
        whole = longest <= (_WHOLE_PATH if stages > 2 else FEW_VARIABLES)
        batch.tallies[:, s.BLOCK_SIZE] = longest if whole else self._first_block(longest)
        # Below this floor, steps are lost in the rounding of the gradient.
        floor = 1e-14 * (float(np.abs(problem.linear).max(initial=0)) or 100.0)
        settings = self._settings(max(tol, floor), longest, max_cycles)
        if self.reuse is None:
            self.reuse = source.is_wide and (
                whole or stages > 1 or self._touches_most(problem.part(slice(*starts[:2])), scales)
            )
        if not whole and source.allows_float32:
            batch.variables[:, s.UNIT] = source.units[batch.rows]
            batch.variables[:, s.SIZE] = source.sizes[batch.rows]
            self._run_in(np.float32, batch, settings, longest)
            batch.variables[:, s.UNIT] = 0
        if whole or batch.tallies[:, s.STAGE].min() < stages:
            self._run_in(np.float64, batch, settings, longest)
        return self._solutions(batch, tol)

    def _settings(self, tol: float, n: int, max_cycles: float) -> s.Settings:
        source, patience = self.source, max(1.5, float(self.source.cost) / 50)
        if source.is_stored:
            patience = 8.0
        elif source.kernel.is_gaussian and n > FEW_VARIABLES:  # far rows are weakly coupled
            patience = max(patience, min(float(np.median(source.norms[:: n // 64])) / 4, 16.0))
        return s.Settings(
            tol=float(tol),
            waking_tol=_WAKING_TOL,
            phase_cut=0.25 if n > _SMALL else 0.1,
            patience=patience,
            max_steps=float(self.max_iter if self.max_iter >= 0 else max(1e7, 1000 * n)),
            max_cycles=float(max_cycles),
            shrinking=self.shrinking,
            deadline_id=np.uintp(id(self.deadline)),
        )

    def _touches_most(self, problem: DualProblem, scales: Vector) -> bool:
        """Whether the solver will need over half of the kernel, judged on a sample if in doubt."""
        if len(self.source.norms) <= _FEW_ROWS or not self.source.holds_all(np.float32):
            return self.source.holds_all(np.float32)
        problem = problem.part(np.flatnonzero(problem.low < problem.high))
        if problem.start is not None:
            return bool(4 * np.count_nonzero(problem.start) > len(np.unique(problem.rows)))
        problem = problem.part(np.flatnonzero(problem.rows % 7 == 0))
        rows, numbers = np.unique(problem.rows, return_inverse=True)
        if len(rows) < 10:
            return True
        runner = Runner(self.source.part(rows), 10 * len(numbers), True, self.deadline, self.n_jobs)
        found = runner.run(problem._replace(rows=numbers), np.array([0, len(numbers)]), scales, 0.1)
        return bool(2 * np.count_nonzero(found.coef) > len(rows))

    def _first_block(self, n: int) -> int:
        """Larger blocks take fewer rounds, but their own kernel must stay a small share of each."""
        if self.source.is_stored:
            return 64
        return 128 if n < _SMALL or self.source.layout.n_dense > 100 else 256

    def _solutions(self, batch: s.Batch, tol: float) -> Solutions:
        summaries = batch.summaries
        status, steps, violation = (summaries[:, :, at] for at in (s.STATUS, s.STEPS, s.VIOLATION))
        stop = self._stops[status.astype(np.intp)]
        if violation.max() >= tol:
            stop[(violation >= tol) & (stop == "tol")] = "conditioning"
            stop[(steps < self.max_iter) & (stop == "max_iter")] = "conditioning"
        levels = summaries[:, :, s.LEVEL : s.LEVEL + 2]
        return Solutions(
            batch.starts, batch.coef, batch.gradient, levels, steps.astype(np.intp), violation, stop
        )

    def _run_in(self, dtype: type, batch: s.Batch, settings: s.Settings, n: int) -> None:
        key = threading.get_ident(), dtype
        if key not in self.spaces or len(self.spaces[key].operator.targets) < n:
            self.spaces[key] = self._make_space(dtype, n + n // 4 if key in self.spaces else n)
        space = self.spaces[key]

        def assist() -> None:
            own = space._replace(scratch=make_scratch(space.operator.rows))
            run_paths(dtype, own, batch, settings, True)

        admit_helpers(space.operator)
        worthwhile = n * n * self.source.cost > _TEAM_WORK
        with helpers(thread_count(self.n_jobs) - 1 if worthwhile else 0, assist):
            try:
                run_paths(dtype, space, batch, settings, False)
            finally:
                dismiss_helpers(space.operator)
        if n > _REUSED:
            del self.spaces[key]

    def _make_space(self, dtype: type, n: int) -> s.Workspace:
        size, padded = min(_LARGEST_BLOCK, n // 64 * 64 + 64), n // 64 * 64 + 136
        operator = self.source.operator(dtype, n, size + 16, self.deadline, reuse=bool(self.reuse))
        return s.Workspace(
            operator,
            make_scratch(operator.rows),
            make_block(size, dtype),
            np.empty((2, BUCKETS_PER_PICK * size + 64)),
            np.empty((2, size), np.intp),
            aligned_empty(5 * padded, np.float64).reshape(5, padded),
            np.empty((3, padded), np.intp),
            np.zeros(1),
        )
