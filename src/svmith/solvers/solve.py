"""The one dual solver. The five formulations differ only in the problem that they state."""

from typing import Any

import numpy as np

from svmith.solvers import dual, problems
from svmith.solvers.problem import DualProblem, DualSolution, Path


class DualSolver(dual.DualSolver):
    """Solves batches of problems on one kernel source."""

    def with_tol(self, tol: float) -> Any:
        return super().with_tol(tol)

    def solve(self, problem: DualProblem, path: Path = (1.0,)) -> DualSolution:  # type: ignore[override]
        """Solve each problem at each point of the C path."""
        start, edges = problem.start, problem.group_offsets
        if start is None and problem.sums is not None:
            start = np.zeros(len(problem.rows))
            for first, last, total in zip(edges, edges[1:], problem.sums.ravel(), strict=False):
                room = (problem.high - problem.low)[first:last]
                start[first:last] = np.sign(total) * problems._fill(room, abs(total))
        flat = problems.DualProblem(*problem[:4], start, None, problem.start is not None)
        found = self.solve_batch(flat, problem.offsets, path, problem.splits)
        if problem.splits is None:
            found.levels[:, :, 1] = found.levels[:, :, 0]
        return DualSolution(*found)
