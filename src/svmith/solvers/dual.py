"""The one dual solver. The five formulations differ only in the problem that they state."""

import copy
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from svmith.kernels import Vector
from svmith.kernels.features import Features
from svmith.kernels.operator import DISMISSED, KernelOperator
from svmith.kernels.source import KernelSource
from svmith.kernels.tiles import Scratch, make_scratch
from svmith.runtime.simd import aligned_empty
from svmith.runtime.threads import fan_out, helpers, thread_count
from svmith.runtime.watch import Watch
from svmith.solvers import smo
from svmith.solvers.block import COEF, HIGH, LOW, make_block
from svmith.solvers.interior import interior_cycles, solve_interior
from svmith.solvers.problems import DualProblem, DualSolution
from svmith.solvers.selection import BUCKETS_PER_PICK

Result = TypeVar("Result")

_EPSILON = 2.0**-53
_LARGE = 8000  # variables, from which one problem keeps all threads busy
_LARGEST_BLOCK = 1536
_TEAM_WORK = 2e7  # variables^2 x cost, from which helper threads pay for their start
K = {"inner": 0.1, "grow": 4.0, "phase": 0.25, "noise": 30.0, "q": 256, "f32": True}
LAST: list[Vector] = []


class DualSolver:
    """Solves problems on one kernel source, from any number of threads.

    The result is the same for any `n_jobs`. Judged in float64, its KKT violation is below `tol`
    unless `stop` says otherwise: float32 tiles do the work for as long as their rounding bound
    allows, and then float64 ones check and finish it.
    """

    def __init__(
        self,
        source: KernelSource,
        *,
        tol: float = 1e-3,
        max_iter: int = -1,
        shrinking: bool = True,
        watch: Watch | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.source, self.tol, self.max_iter = source, float(tol), max_iter
        self.shrinking, self.watch, self.n_jobs = bool(shrinking), watch or Watch(), n_jobs
        self._spaces: dict[Any, tuple[KernelOperator, Scratch, smo.Workspace]] = {}

    def with_tol(self, tol: float) -> "DualSolver":
        """A solver that shares all else with this one."""
        other = copy.copy(self)
        other.tol = float(tol)
        return other

    def release(self) -> None:
        """Free the working memory and the source's cache."""
        self._spaces.clear()
        self.source.release()

    def solve(self, problem: DualProblem) -> DualSolution:
        return self.solve_path(problem, [1.0])[0]

    def solve_path(
        self, problem: DualProblem, scales: Sequence[float] | Vector
    ) -> list[DualSolution]:
        """Solve with the bounds and start times each of the rising `scales`, in turn."""
        if self.source.kernel.name == "linear":
            return self._solve_linear(problem, scales)
        return self._solve_kernel(problem, scales)

    def map(self, function: Callable[[int], Result], sizes: Sequence[int]) -> list[Result]:
        """`function(i)` for tasks that solve problems of `sizes[i]` variables.

        Large problems go one at a time, with all threads on each. Small ones get a thread each.
        """
        order = sorted(range(len(sizes)), key=lambda at: -sizes[at])
        n_large = sum(size >= _LARGE for size in sizes)
        n_jobs = self.n_jobs if sum(sizes) > 1500 else 1
        results = [function(at) for at in order[:n_large]] + fan_out(
            function, order[n_large:], n_jobs
        )
        return [results[at] for at in np.argsort(order)]

    def _noise(self, problem: DualProblem) -> Vector:
        """The gradient's float64 rounding error, if all multipliers were as large as each one."""
        source = self.source
        magnitudes = np.maximum(source.magnitudes[problem.rows], 1e-8 * source.typical)
        return _EPSILON * math.sqrt(len(magnitudes)) * source.typical * magnitudes

    def _solve_kernel(
        self, problem: DualProblem, scales: Sequence[float] | Vector
    ) -> list[DualSolution]:
        """Solve with the bounds held to what float64 can resolve, and tell if that binds."""
        reach = max(problem.high.max(), -problem.low.min()) * scales[-1]
        blur = _EPSILON * math.sqrt(len(problem.rows)) * self.source.largest**2
        allowed = max(self.tol, 1e-3)
        if reach * blur <= allowed or problem.split or problem.start is not None:
            return self._run_smo(problem, scales)
        limit, solutions = allowed / self._noise(problem), []
        for scale in scales:
            low, high = (
                np.maximum(problem.low * scale, -limit),
                np.minimum(problem.high * scale, limit),
            )
            solution = self._run_smo(problem._replace(low=low, high=high), [1.0])[0]
            held = solution.stop == "tol" and (np.abs(solution.coef) >= limit).any()
            solutions.append(solution._replace(stop="conditioning") if held else solution)
        return solutions

    def _solve_linear(
        self, problem: DualProblem, scales: Sequence[float] | Vector
    ) -> list[DualSolution]:
        """SMO, for as long as the interior-point method would take; then that method.

        Its result is handed back to SMO, which makes the support vectors exact, unless the
        columns' scales leave w beyond what the multipliers can express in float64.
        """
        features = Features(self.source, problem.rows)
        budget = interior_cycles(features)
        if budget == math.inf:
            return [_uncentered(features, s) for s in self._solve_kernel(problem, scales)]
        costs = np.maximum(problem.high, -problem.low)
        noise, allowed = float(np.median(costs * self._noise(problem))), 0.03 * self.tol
        sound = [scale for scale in scales if scale * noise <= allowed]
        solutions = self._run_smo(problem, sound, budget) if sound else []
        if solutions and solutions[-1].stop == "conditioning":
            solutions = [solution for solution in solutions if solution.stop == "tol"]
        for scale in scales[len(solutions) :]:
            start = None if problem.start is None else problem.start * scale
            low, high = (
                np.maximum(problem.low * scale, -1e15),
                np.minimum(problem.high * scale, 1e15),
            )
            scaled = problem._replace(low=low, high=high, start=start)
            solution = solve_interior(features, scaled, self.tol, self.max_iter, self.watch)
            blur = np.linalg.norm(solution.coef * self._noise(problem)) / math.sqrt(len(costs))
            if solution.stop in ("tol", "conditioning") and blur <= allowed:
                exact = self._run_smo(scaled._replace(start=solution.coef), [1.0], 3 * budget)[0]
                if exact.stop == "tol":
                    solution = exact._replace(n_iter=exact.n_iter + solution.n_iter)
            if np.abs(solution.coef).max() >= 1e15:
                solution = solution._replace(stop="conditioning")
            solutions.append(solution)
        return [_uncentered(features, solution) for solution in solutions]

    def _run_smo(
        self, problem: DualProblem, scales: Sequence[float] | Vector, max_cycles: float = math.inf
    ) -> list[DualSolution]:
        n, stages, source = len(problem.rows), len(scales), self.source
        factors = np.asarray(scales, float)
        variables, tally = np.zeros((8, n)), np.zeros(20)
        variables[LOW], variables[HIGH] = problem.low, problem.high
        variables[smo.SLOPE] = variables[smo.LINEAR] = problem.linear
        if problem.start is not None:
            variables[COEF], variables[smo.ERROR] = problem.start, np.inf
        variables[:3] *= factors[0]
        tally[smo.BLOCK_SIZE] = K["q"]
        tally[11:14] = K["inner"], K["grow"], K["phase"]
        tally[17] = K["noise"]
        state = smo.State(problem.rows, problem.split or n, variables, tally)
        coefs, gradients = np.empty((2, stages, n))
        path = smo.Path(factors[1:] / factors[:-1], coefs, gradients, np.empty((stages, 5)))
        max_steps = self.max_iter if self.max_iter >= 0 else max(1e7, 1000 * n)
        settings = smo.Settings(
            self.tol, float(max_steps), max_cycles, self.shrinking, np.uintp(id(self.watch))
        )
        status = smo.IMPRECISE
        if source.allows_float32 and K["f32"]:
            variables[smo.UNIT], variables[smo.SIZE] = (
                source.units[problem.rows],
                source.sizes[problem.rows],
            )
            status = self._run(np.float32, state, settings, path)
            variables[smo.UNIT] = 0
        LAST[:] = [tally.copy()]
        if status in (smo.IMPRECISE, smo.STALLED):
            status = self._run(np.float64, state, settings, path)
        LAST.append(tally)
        reached = int(tally[smo.STAGE])
        stop = {smo.CONVERGED: "tol", smo.OUT_OF_TIME: "max_time"}.get(status, "conditioning")
        if status == smo.OUT_OF_STEPS and 0 <= self.max_iter <= tally[smo.STEPS]:
            stop = "max_iter"
        return [
            _solution(path, min(stage, reached), "tol" if stage < reached else stop)
            for stage in range(stages)
        ]

    def _run(self, dtype: type, state: smo.State, settings: smo.Settings, path: smo.Path) -> int:
        n = len(state.rows)
        key = threading.get_ident(), dtype
        if key not in self._spaces or len(self._spaces[key][0].targets) < n:
            self._spaces[key] = self._make_space(dtype, n + n // 4 if key in self._spaces else n)
        operator, scratch, space = self._spaces[key]

        def assist() -> None:
            smo.run_smo(operator, make_scratch(operator.rows), space, state, settings, path, True)

        worthwhile = n * n * self.source.cost > _TEAM_WORK
        operator.board[DISMISSED] = 0
        with helpers(thread_count(self.n_jobs) - 1 if worthwhile else 0, assist):
            try:
                return int(smo.run_smo(operator, scratch, space, state, settings, path, False))
            finally:
                operator.board[DISMISSED] = 1

    def _make_space(self, dtype: type, n: int) -> tuple[KernelOperator, Scratch, smo.Workspace]:
        size, padded = min(_LARGEST_BLOCK, -(-n // 64) * 64), n // 64 * 64 + 136
        operator = self.source.operator(dtype, n, size + 16)
        numbers = aligned_empty(5 * padded, np.float64).reshape(5, padded)
        space = smo.Workspace(
            make_block(size, dtype),
            np.empty((2, BUCKETS_PER_PICK * size + 64)),
            np.empty((2, size), np.intp),
            numbers,
            np.empty((3, padded), np.intp),
        )
        return operator, make_scratch(operator.rows), space


def _solution(path: smo.Path, stage: int, stop: str) -> DualSolution:
    steps, *edges = path.summary[stage].tolist()
    levels = [
        (top + bottom) / 2 if math.isfinite(top + bottom) else min(top, bottom, key=abs)
        for top, bottom in zip(edges[:2], edges[2:], strict=True)
    ]
    violation = max(0.0, edges[0] - edges[2], edges[1] - edges[3])
    coef, gradient = path.coef[stage], path.gradient[stage]
    return DualSolution(coef, gradient, np.array(levels), int(steps), violation, stop)


def _uncentered(features: Features, solution: DualSolution) -> DualSolution:
    """A solution on centered rows, for the rows as they were given."""
    w = features.combine(solution.coef) if solution.direction is None else solution.direction
    direction = features.in_columns(w)
    shift = (direction * features.center).sum()
    return solution._replace(
        gradient=solution.gradient - shift,
        levels=solution.levels - shift,
        direction=direction if features.is_narrow else None,
    )
