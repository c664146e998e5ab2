"""Running the compiled solver: its memory, its two precisions and its helper threads."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.kernels.operator import admit_helpers, dismiss_helpers
from svmith.kernels.source import KernelSource
from svmith.kernels.tiles.tile import make_scratch
from svmith.runtime.deadline import Deadline
from svmith.runtime.memory import reuse_freed_pages
from svmith.runtime.threads import helpers, thread_count
from svmith.solvers import thresholds
from svmith.solvers.problem import DualProblem, DualSolution
from svmith.solvers.smo import state
from svmith.solvers.smo.path import run_paths
from svmith.solvers.smo.state import Batch, Settings, Workspace

ONE_POINT = np.ones(1)  # the path of a problem that is solved as it stands
_STOPS = np.full(state.STALLED + 1, "conditioning")  # by status
_STOPS[state.CONVERGED] = "tol"
_STOPS[state.OUT_OF_TIME] = "max_time"

reuse_freed_pages()


class SMO:
    """Runs SMO on batches of problems. Each calling thread keeps a workspace of its own."""

    def __init__(
        self,
        source: KernelSource,
        max_iter: int,
        shrinking: bool,
        deadline: Deadline,
        n_jobs: int | None,
    ) -> None:
        self.source = source
        self.max_iter = max_iter
        self.shrinking = bool(shrinking)
        self.deadline = deadline
        self.n_jobs = n_jobs
        self.workspaces: dict[Any, Workspace] = {}

    def run(
        self,
        problem: DualProblem,
        tol: float,
        path: Vector = ONE_POINT,
        *,
        max_cycles: float = math.inf,
        screened_out: NDArray[np.bool_] | None = None,
        reuse: bool = False,
        float32: bool = True,
    ) -> DualSolution:
        """Solve from `problem.start`, which must be feasible, along a path that begins at 1.

        The path leaves a ridge as it is, so a problem with one must take a single point.
        `max_cycles` limits the work on each point of each problem. Variables that are
        `screened_out` stay at their start until the others are nearly solved. `reuse` says that
        most of the kernel matrix will be read. `float32` allows that precision to do the work for
        as long as its error bound permits; float64 then finishes.
        """
        source = self.source
        batch = self._make_batch(problem, path, screened_out)
        longest = problem.longest
        is_whole = longest <= thresholds.whole_problem_size(len(path))
        first_size = longest if is_whole else thresholds.first_working_set(source, problem)
        batch.progress["working_set_size"] = first_size
        batch.progress["cycle_limit"] = max_cycles
        settings = self._settings(problem, tol, longest, max_cycles)
        # With every multiplier at its upper bound, no violation would bound the intercept's error.
        is_pinned = problem.start is not None and (problem.start == problem.high).all()
        if float32 and not (is_whole or is_pinned) and source.allows_float32:
            batch.variables["unit"] = source.units[batch.rows]
            batch.variables["size"] = source.sizes[batch.rows]
            self._run_in(np.float32, batch, settings, longest, reuse)
            batch.variables["unit"] = 0
        if is_whole or batch.progress["point"].min() < len(path):
            self._run_in(np.float64, batch, settings, longest, reuse)

        if problem.ridge is not None:
            batch.gradient[:] += problem.ridge * batch.coef
        outcomes = batch.outcomes
        violation = outcomes["violation"]
        stop = _STOPS.take(outcomes["status"])
        if self.max_iter >= 0:  # else the limit on steps is the solver's own
            stop[outcomes["status"] == state.OUT_OF_STEPS] = "max_iter"
        if settings.tol > tol:
            stop[(violation >= tol) & (stop == "tol")] = "conditioning"
        intercepts = outcomes["intercepts"]
        if problem.splits is None:
            intercepts[:, :, 1] = intercepts[:, :, 0]
        steps = outcomes["steps"]
        return DualSolution(
            problem.offsets, batch.coef, batch.gradient, intercepts, steps, violation, stop
        )

    def _make_batch(
        self, problem: DualProblem, path: Vector, screened_out: NDArray[np.bool_] | None
    ) -> Batch:
        n_problems = len(problem.offsets) - 1
        variables = np.zeros(len(problem.rows), state.VARIABLE)
        variables["low"] = problem.low
        variables["high"] = problem.high
        variables["gradient"] = variables["linear"] = problem.linear
        if problem.start is not None:
            variables["coef"] = problem.start
            variables["status"] = state.STALE
        fixed = problem.low == problem.high
        ignored = fixed if screened_out is None else fixed | screened_out
        np.copyto(variables["status"], state.SCREENED_OUT, where=ignored)
        splits = problem.sizes if problem.splits is None else problem.splits
        return Batch(  # the compiled entry does not check these types
            offsets=np.ascontiguousarray(problem.offsets, np.intp),
            splits=np.ascontiguousarray(splits, np.intp),
            rows=np.ascontiguousarray(problem.rows, np.intp),
            variables=variables,
            ridge=np.ascontiguousarray(() if problem.ridge is None else problem.ridge, float),
            progress=np.zeros(n_problems, state.PROGRESS),
            magnitudes=np.ascontiguousarray(self.source.magnitudes, float),
            ratios=path[1:] / path[:-1],
            coef=np.empty((len(path), len(variables))),
            gradient=np.empty((len(path), len(variables))),
            outcomes=np.empty((len(path), n_problems), state.PROGRESS),
        )

    def _settings(self, problem: DualProblem, tol: float, n: int, max_cycles: float) -> Settings:
        # Below this floor, steps are lost in the rounding of the gradient.
        floor = 1e-14 * (float(np.abs(problem.linear).max(initial=0)) or 100.0)
        return Settings(
            tol=float(max(tol, floor)),
            readmission_tol=thresholds.READMISSION_TOL,
            phase_reduction=thresholds.phase_reduction(n),
            patience=thresholds.patience(self.source, problem),
            negligible=max(1e-4 * tol, floor) / max(self.source.largest, 1.0),
            max_steps=float(self.max_iter if self.max_iter >= 0 else max(1e7, 1000 * n)),
            max_cycles=float(max_cycles),
            shrinking=self.shrinking,
            deadline_id=np.uintp(id(self.deadline)),
        )

    def _run_in(self, dtype: type, batch: Batch, settings: Settings, n: int, reuse: bool) -> None:
        """Run the compiled solver in one precision, on problems of up to `n` variables."""
        key = threading.get_ident(), dtype
        space = self.workspaces.get(key)
        if space is None or len(space.operator.targets) < n:
            room = n if space is None else n + n // 4
            size = min(thresholds.LARGEST_WORKING_SET, room // 64 * 64 + 64)
            operator = self.source.operator(dtype, room, size + 16, self.deadline, reuse=reuse)
            space = self.workspaces[key] = state.make_workspace(operator, room, size, dtype)
        in_float64 = True if dtype is np.float64 else None

        def assist() -> None:
            own = space._replace(scratch=make_scratch(space.operator.rows))
            run_paths(dtype, own, batch, settings, in_float64, True)

        admit_helpers(space.operator)
        is_worthwhile = n * n * self.source.cost > thresholds.THREADED_WORK
        with helpers(thread_count(self.n_jobs) - 1 if is_worthwhile else 0, assist):
            try:
                run_paths(dtype, space, batch, settings, in_float64, False)
            finally:
                dismiss_helpers(space.operator)
        if n > thresholds.KEPT_WORKSPACE:
            del self.workspaces[key]
