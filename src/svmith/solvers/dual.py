"""The one dual solver. The five formulations differ only in the problem that they state."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector
from svmith.kernels.features import Features
from svmith.kernels.source import KernelSource
from svmith.runtime.threads import fan_out, thread_count
from svmith.runtime.watch import Watch
from svmith.solvers.coarse import guess, thinned
from svmith.solvers.interior import interior_cycles, solve_interior
from svmith.solvers.problems import DualProblem, DualSolution, Solutions
from svmith.solvers.runner import Runner

Result = TypeVar("Result")
Scales = Sequence[float] | Vector

_EPSILON = 2.0**-53
_HARD_MARGIN = 1e15  # stands for any larger bound in the interior-point method
_SAMPLED = 18_000  # variables, from which a start from a sample pays
_SAMPLE_TOL = 0.1
LARGE = 8000  # variables, from which one problem keeps all threads busy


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
        self.watch, self.n_jobs = watch or Watch(), n_jobs
        self._runner = Runner(source, max_iter, shrinking, self.watch, n_jobs)

    def with_tol(self, tol: float) -> "DualSolver":
        """A solver that shares all else with this one."""
        other = copy.copy(self)
        other.tol = float(tol)
        return other

    def release(self) -> None:
        """Free the working memory and the source's cache."""
        self._runner.spaces.clear()
        self.source.release()

    def map(self, function: Callable[[int], Result], sizes: Sequence[int]) -> list[Result]:
        """`function(i)` for tasks whose largest problems have `sizes[i]` variables.

        A few large problems go one at a time, with all threads on each. Others get a thread each.
        """
        order = sorted(range(len(sizes)), key=lambda at: -sizes[at])
        n_large = sum(size >= LARGE for size in sizes)
        n_large *= n_large < 2 * thread_count(self.n_jobs)
        results = [function(at) for at in order[:n_large]]
        results += fan_out(function, order[n_large:], self.n_jobs)
        return [results[at] for at in np.argsort(order)]

    def solve(self, problem: DualProblem) -> DualSolution:
        return self.solve_path(problem, [1.0])[0]

    def solve_path(self, problem: DualProblem, scales: Scales) -> list[DualSolution]:
        """Solve with the bounds and start times each of the rising `scales`, in turn."""
        if self.source.kernel.name == "linear":
            return self._solve_linear(problem, scales)
        return self._solve_kernel(problem, scales)

    def solve_batch(
        self, problems: DualProblem, starts: Indices, scales: Scales = (1.0,)
    ) -> Solutions:
        """`solve_path` for problems of one group each, which lie end to end from `starts`."""
        plain = self.source.kernel.name != "linear" and self._is_resolved(problems, starts, scales)
        if plain and (len(starts) > 2 or len(scales) > 1 or len(problems.rows) < _SAMPLED):
            return self._runner.run(problems, starts, np.asarray(scales, float), self.tol)
        spans = map(slice, starts[:-1], starts[1:])
        return Solutions.gather([self.solve_path(problems.part(span), scales) for span in spans])

    def _run_smo(
        self,
        problem: DualProblem,
        scales: Scales,
        max_cycles: float = math.inf,
        dormant: NDArray[np.bool_] | None = None,
    ) -> list[DualSolution]:
        starts, factors = np.array([0, len(problem.rows)]), np.asarray(scales, float)
        if not self._is_resolved(problem, starts, scales):  # it may never end: give up in good time
            max_cycles = min(max_cycles, 2e9 + 2000.0 * len(problem.rows) ** 2)
        solutions = self._runner.run(problem, starts, factors, self.tol, max_cycles, dormant)
        return [solutions.one(stage, 0) for stage in range(len(scales))]

    def _run_from_sample(self, problem: DualProblem) -> DualSolution:
        """Solve a large problem from the solution on a sample, and that one likewise."""
        fewest = _SAMPLED if problem.start is None else _SAMPLED / 6
        sides = np.count_nonzero(problem.high), np.count_nonzero(problem.low)
        few_supports = problem.start is None and min(sides) < 1000
        if sum(sides) < fewest or few_supports or self.max_iter >= 0:
            return self._run_smo(problem, [1.0])[0]
        thin = thinned(problem)
        coarse = self.with_tol(max(self.tol, _SAMPLE_TOL))._run_from_sample(thin)
        if coarse.stop == "max_time":
            return coarse
        found = guess(problem, coarse) if coarse.stop == "tol" else None
        if found:
            problem = problem._replace(start=found.start)
        solution = self._run_smo(problem, [1.0], dormant=found.dormant if found else None)[0]
        # Cut short early, or before its gradient was computed, it is worse than the sample's.
        if solution.stop == "max_time" and (
            solution.violation > 1 or (solution.gradient == problem.linear).all()
        ):
            violation = max(solution.violation, coarse.violation)
            return coarse._replace(stop="max_time", violation=violation)
        return solution._replace(n_iter=solution.n_iter + coarse.n_iter)

    @property
    def _tolerable_noise(self) -> float:
        return max(self.tol, 1e-3)

    def _is_resolved(self, problem: DualProblem, starts: Indices, scales: Scales) -> bool:
        """Whether float64 can resolve the gradient, whatever the multipliers within the bounds."""
        reach = max(problem.high.max(initial=0), -problem.low.min(initial=0)) * scales[-1]
        blur = _EPSILON * math.sqrt((starts[1:] - starts[:-1]).max()) * self.source.largest**2
        return bool(reach * blur <= self._tolerable_noise)

    def _noise(self, problem: DualProblem) -> Vector:
        """The gradient's rounding error, for each unit of multipliers like each variable's."""
        source = self.source
        magnitudes = np.maximum(source.magnitudes[problem.rows], 1e-8 * source.typical)
        return _EPSILON * math.sqrt(len(magnitudes)) * source.typical * magnitudes

    def _blur(self, problem: DualProblem, solution: DualSolution) -> float:
        """The gradient's rounding error at a solution."""
        return math.sqrt(((solution.coef * self._noise(problem)) ** 2).mean())

    def _judged(self, problem: DualProblem, found: DualSolution) -> DualSolution:
        """Finish from a fresh gradient, and withdraw `tol` if rounding could hide a violation.

        Large passing moves leave their rounding in a running gradient, above all at far outliers.
        """
        if found.stop != "tol":
            return found
        again = self._run_smo(problem._replace(start=found.coef), [1.0])[0]
        found = again._replace(n_iter=found.n_iter + again.n_iter)
        magnitudes = self.source.magnitudes[problem.rows]
        noise = 4 * _EPSILON * magnitudes * math.sqrt(((found.coef * magnitudes) ** 2).sum())
        second = np.arange(len(noise)) >= (problem.split or len(noise))
        slack = np.abs(found.gradient - found.levels[second * 1])
        hidden = (noise - slack)[problem.low < problem.high].max(initial=0) > self._tolerable_noise
        return found._replace(stop="conditioning") if hidden and found.stop == "tol" else found

    def _solve_kernel(self, problem: DualProblem, scales: Scales) -> list[DualSolution]:
        """Solve with the bounds held to what float64 can resolve, and tell if that binds."""
        whole = np.array([0, len(problem.rows)])
        resolved = self._is_resolved(problem, whole, scales)
        if resolved or problem.start is not None:
            if len(scales) == 1 and (problem.start is None or not problem.is_warm):
                solutions = [self._run_from_sample(problem.scaled(scales[0], math.inf))]
            else:
                solutions = self._run_smo(problem, scales)
            # Bounds cannot be lowered under a start, so all that can be done is to say so.
            if resolved:
                return solutions
            pairs = zip(scales, solutions, strict=True)
            return [self._judged(problem.scaled(scale, math.inf), found) for scale, found in pairs]
        limit, solutions = self._tolerable_noise / self._noise(problem), []
        for scale in scales:
            solution = self._run_smo(problem.scaled(scale, limit), [1.0])[0]
            held = solution.stop == "tol" and (np.abs(solution.coef) >= limit).any()
            solutions.append(
                solution._replace(stop="conditioning")
                if held
                else self._judged(problem.scaled(scale, limit), solution)
            )
        return solutions

    def _solve_linear(self, problem: DualProblem, scales: Scales) -> list[DualSolution]:
        """SMO, for as long as the interior-point method would take; then that method.

        Its result is handed back to SMO, which makes the support vectors exact, unless the
        columns' scales leave w beyond what the multipliers can express in float64.
        """
        features = Features(self.source, problem.rows)
        if not (problem.high.any() and problem.low.any()) and problem.start is None:  # one class
            return [_uncentered(features, s) for s in self._run_smo(problem, scales)]
        budget = interior_cycles(features)
        if budget == math.inf:
            return [_uncentered(features, s) for s in self._solve_kernel(problem, scales)]
        noise, allowed = self._noise(problem), 0.03 * self.tol
        blur = float((np.maximum(problem.high, -problem.low) * noise).mean())
        n, cost = len(problem.rows), self.source.cost
        quick = n / 30 * (cost * (n / 2 + 2000) + 1e5) < budget  # about a round for each 30 rows
        sound = [scale for scale in scales if quick and scale * blur <= allowed]
        tried = self._run_smo(problem, sound, budget) if sound else []
        solutions = list(takewhile(lambda solution: solution.stop != "conditioning", tried))
        for scale in scales[len(solutions) :]:
            scaled = problem.scaled(scale, _HARD_MARGIN)
            solution = solve_interior(features, scaled, self.tol, self.max_iter, self.watch)
            blur = self._blur(problem, solution)
            if solution.stop in ("tol", "conditioning") and blur <= allowed:
                exact = self._run_smo(scaled._replace(start=solution.coef), [1.0], 3 * budget)[0]
                if exact.stop == "tol":
                    solution = exact._replace(n_iter=exact.n_iter + solution.n_iter)
            if np.abs(solution.coef).max() >= _HARD_MARGIN:
                solution = solution._replace(stop="conditioning")
            solutions.append(solution)
        return [_uncentered(features, solution) for solution in solutions]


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
