"""The one dual solver. The five formulations differ only in the problem that they state."""

import copy
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from svmith.kernels import Indices
from svmith.kernels.source import KernelSource
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import fan_out, thread_count
from svmith.solvers import linear
from svmith.solvers.problems import DualProblem, DualSolution, Scales, Solutions
from svmith.solvers.resolution import resolves
from svmith.solvers.routes import SAMPLED, KernelRoutes
from svmith.solvers.runner import Runner
from svmith.solvers.twins import MERGED, find_twins

Result = TypeVar("Result")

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
        deadline: Deadline | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.source, self.tol, self.max_iter = source, float(tol), max_iter
        self.deadline, self.n_jobs = deadline or Deadline(), n_jobs
        self._runner = Runner(source, max_iter, shrinking, self.deadline, n_jobs)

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
        if len(sizes) == 1:
            return [function(0)]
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
        twins = find_twins(self.source, problem, np.array([0, len(problem.rows)]))
        routes, merged = KernelRoutes(self._runner, self.tol), twins.merged if twins else problem
        if self.source.kernel.name == "linear":
            path = linear.solve_path(routes, merged, scales)
        else:
            path = routes.solve_path(merged, scales)
        if not twins:
            return path
        return [
            one._replace(coef=twins.spread(one.coef, scale), gradient=one.gradient[twins.places])
            for one, scale in zip(path, scales, strict=True)
        ]

    def solve_batch(
        self,
        problems: DualProblem,
        starts: Indices,
        scales: Scales = (1.0,),
        splits: Indices | None = None,
    ) -> Solutions:
        """`solve_path` for problems that lie end to end from `starts`, with `splits` if any."""
        longest, plain = int((starts[1:] - starts[:-1]).max()), self.source.kernel.name != "linear"
        if splits is not None:
            plain &= longest < MERGED  # only `solve_path` merges or samples a split problem
        elif len(scales) == 1:
            plain &= longest < SAMPLED
        if plain and resolves(self.source, problems.reach * scales[-1], longest, self.tol):
            return self._run(problems, starts, scales, splits)
        if self.source.kernel.name == "linear":
            routes = KernelRoutes(self._runner, self.tol)
            if found := linear.solve_small(routes, problems, starts, scales, splits):
                return found
        each = [None] * (len(starts) - 1) if splits is None else splits.tolist()
        parts = map(problems.part, map(slice, starts[:-1], starts[1:]), each)
        return Solutions.gather([self.solve_path(part, scales) for part in parts])

    def _run(
        self, problems: DualProblem, starts: Indices, scales: Scales, splits: Indices | None
    ) -> Solutions:
        """All problems in one run of SMO."""
        twins = find_twins(self.source, problems, starts) if splits is None else None
        if not twins:
            return self._runner.run(problems, starts, scales, self.tol, splits=splits)
        found = self._runner.run(twins.merged, twins.starts, scales, self.tol)
        coef = np.array(list(map(twins.spread, found.coef, scales)))
        return found._replace(starts=starts, coef=coef, gradient=found.gradient[:, twins.places])
