"""The routes to a dual solution with a kernel: plain SMO, from a sample, or within rounding."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.solvers.coarse import guess, thinned
from svmith.solvers.problems import DualProblem, DualSolution, Scales
from svmith.solvers.resolution import may_hide, resolves, widest_bounds
from svmith.solvers.runner import Runner

SAMPLED = 10_000  # rows, from which a start from a sample pays
_SAMPLE_TOL = 0.1


class KernelRoutes(NamedTuple):
    runner: Runner
    tol: float

    def solve_path(self, problem: DualProblem, scales: Scales) -> list[DualSolution]:
        """Solve with the bounds held to what float64 can resolve, and tell if that binds."""
        resolved = self._resolves(problem, scales)
        if not resolved and problem.start is None:
            limit = widest_bounds(self.runner.source, problem.rows, self.tol)
            return [self._within(problem.scaled(scale, limit), limit) for scale in scales]
        if len(scales) == 1 and (problem.start is None or not problem.is_warm):
            solutions = [self._from_sample(problem.scaled(scales[0], math.inf))]
        else:
            solutions = self.smo(problem, scales)
        if resolved:
            return solutions
        # Bounds cannot be lowered under a start, so all that can be done is to say so.
        pairs = zip(scales, solutions, strict=True)
        return [self._judged(problem.scaled(scale, math.inf), found) for scale, found in pairs]

    def smo(
        self,
        problem: DualProblem,
        scales: Scales = (1.0,),
        max_cycles: float = math.inf,
        dormant: NDArray[np.bool_] | None = None,
    ) -> list[DualSolution]:
        """The compiled solver alone."""
        starts = np.array([0, len(problem.rows)])
        if not self._resolves(problem, scales):  # it may never end: give up in good time
            max_cycles = min(max_cycles, 2e9 + 2000.0 * len(problem.rows) ** 2)
        solutions = self.runner.run(problem, starts, scales, self.tol, max_cycles, dormant)
        return [solutions.one(stage, 0) for stage in range(len(scales))]

    def _resolves(self, problem: DualProblem, scales: Scales) -> bool:
        return resolves(self.runner.source, problem.reach * scales[-1], len(problem.rows), self.tol)

    def _from_sample(self, problem: DualProblem) -> DualSolution:
        """Solve a large problem from the solution on a sample, and that one likewise."""
        if not self._sample_pays(problem):
            return self.smo(problem)[0]
        coarse = self._replace(tol=max(self.tol, _SAMPLE_TOL))._from_sample(thinned(problem))
        if coarse.stop == "max_time":
            return coarse
        found = guess(problem, coarse) if coarse.stop == "tol" else None
        if found:
            problem = problem._replace(start=found.start)
        solution = self.smo(problem, dormant=found.dormant if found else None)[0]
        if solution.stop == "max_time" and solution.violation > 1:  # worse than the sample's
            return coarse._replace(stop="max_time", violation=solution.violation)
        return solution._replace(n_iter=solution.n_iter + coarse.n_iter)

    def _sample_pays(self, problem: DualProblem) -> bool:
        """A start that is merely feasible is costly to undo, and a rare side has few supports."""
        fewest = SAMPLED if problem.start is None else SAMPLED / 4
        if len(problem.rows) < fewest or self.runner.max_iter >= 0:
            return False
        rarer = min(np.count_nonzero(problem.high), np.count_nonzero(problem.low))
        n_rows = np.count_nonzero(np.bincount(problem.rows, problem.low < problem.high))
        return bool(n_rows >= fewest and (problem.start is not None or rarer >= 1000))

    def _within(self, problem: DualProblem, limit: Vector) -> DualSolution:
        found = self.smo(problem)[0]
        if found.stop == "tol" and (np.abs(found.coef) >= limit).any():
            return found._replace(stop="conditioning")
        return self._judged(problem, found)

    def _judged(self, problem: DualProblem, found: DualSolution) -> DualSolution:
        """Finish from a fresh gradient, and withdraw `tol` if rounding could hide a violation.

        Large passing moves leave their rounding in a running gradient, above all at far outliers.
        """
        if found.stop != "tol":
            return found
        again = self.smo(problem._replace(start=found.coef))[0]
        found = again._replace(n_iter=found.n_iter + again.n_iter)
        hidden = found.stop == "tol" and may_hide(self.runner.source, problem, found, self.tol)
        return found._replace(stop="conditioning") if hidden else found
