"""The one way to solve a dual: presolve, initial point, SMO, verify, postsolve.

1. Presolve merges duplicate rows, and caps bounds that float64 cannot resolve.
2. The initial point is zero, the given start made feasible, or a guess from a sample.
3. SMO solves the whole batch along the C path.
4. Verify confirms each solution where rounding could have faked it. With a linear kernel, what
   fails here, or takes SMO too long, goes through steps 3 and 4 again from an interior point.
5. Postsolve restates the solutions for the rows as they were given.
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svmith.kernels import Vector
from svmith.kernels.features import Features
from svmith.kernels.source import KernelSource
from svmith.runtime.deadline import Deadline
from svmith.solvers import initial, linear, presolve, thresholds
from svmith.solvers.interior_point import HARD_MARGIN, interior_cycles, solve_interior
from svmith.solvers.problem import DualProblem, DualSolution, Path
from svmith.solvers.smo.driver import ONE_POINT, SMO
from svmith.solvers.verify import (
    SAFE_SHARE,
    may_hide_violation,
    tolerable_rounding,
    verify,
    withdraw,
    worst_rounding,
)


class _Segment(NamedTuple):
    """A stretch of the C path that one run of SMO can follow."""

    problem: DualProblem  # at the first point, with its bounds capped
    path: Vector  # relative to the first point
    rounding: float  # the `worst_rounding` at the first point, without the cap
    max_cycles: float
    cap: Vector | None = None  # on the size of each multiplier


class DualSolver:
    """Solves problems on one kernel source, from any number of threads.

    The result is the same for any `n_jobs`. Judged in float64, its KKT violation is below `tol`
    unless its `stop` says otherwise.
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
        self.source = source
        self.tol = float(tol)
        self.max_iter = max_iter
        self.deadline = deadline or Deadline()
        self.n_jobs = n_jobs
        self._smo = SMO(source, max_iter, shrinking, self.deadline, n_jobs)
        self._reuse: bool | None = None  # the first batch stands for all

    def solve(self, problem: DualProblem, path: Path = (1.0,)) -> DualSolution:
        """Solve each problem of a batch, with C (and the start) times each of `path` in turn."""
        source = self.source
        path = np.asarray(path, float)
        duplicates = presolve.merge_duplicates(source, problem)
        if duplicates:
            problem = duplicates.merged
        features = None
        if source.has_features:
            longest = problem.sizes.argmax()
            features = Features(source, problem.rows[slice(*problem.offsets[longest:][:2])])

        parts: list[DualSolution] = []
        for segment in self._segments(problem, path, features):
            if self._reuse is None:
                self._reuse = initial.reads_most_of_kernel(self._smo, segment.problem, len(path))
            if parts and problem.sums is None and (parts[-1].stop[-1] == "tol").all():
                warm = segment.problem._replace(start=parts[-1].coef[-1])
                segment = segment._replace(problem=warm)
            parts.append(self._run_smo(segment))
            self._verify(segment, parts[-1], strict=bool(features and features.is_narrow))
        found = DualSolution.along_path(parts)

        if features and features.is_narrow:
            found = linear.with_directions(source, features, problem, found)
            for point, number in zip(*np.nonzero(found.stop == "conditioning"), strict=True):
                single = problem.select([number]).scaled(path[point])
                own = features if len(problem.sizes) == 1 else Features(source, single.rows)
                found.n_iter[point, number] = 0
                found.at_point(point).assign([number], self._from_interior_point(single, own))
        if features:
            found = linear.uncenter(source, features, problem, found)
        return duplicates.restore(found, path) if duplicates else found

    def _segments(
        self, problem: DualProblem, path: Vector, features: Features | None
    ) -> Iterator[_Segment]:
        """Cap the bounds, and limit SMO's work.

        SMO follows a path by scaling the bounds alone. So points come one by one if they need a
        cap, or if a ridge or the sums change with C.
        """
        source = self.source
        max_cycles = math.inf
        if features:  # SMO may take as long as the interior-point method would
            max_cycles = interior_cycles(features)
            if thresholds.least_smo_cycles(source, features.shape[0]) >= max_cycles:
                max_cycles = 0.0
        has_alternative = max_cycles < math.inf
        tolerable = SAFE_SHARE * self.tol if has_alternative else tolerable_rounding(self.tol)
        factors = path.tolist()
        n_plain = 0
        if problem.ridge is None and (problem.sums is None or len(path) == 1):
            rounding = worst_rounding(source, problem)
            n_plain = sum(rounding * factor <= tolerable for factor in factors)
        if n_plain:
            first = factors[0]
            yield _Segment(
                problem.scaled(first), path[:n_plain] / first, rounding * first, max_cycles
            )
        for factor in factors[n_plain:]:
            scaled = problem.scaled(factor)
            cap = presolve.implied_bounds(scaled)
            rounding = worst_rounding(source, presolve.cap_bounds(scaled, cap))
            if rounding > tolerable:
                max_cycles = 0.0 if has_alternative else thresholds.hopeless_cycles(problem.longest)
                cap = np.minimum(cap, presolve.widest_bounds(source, scaled, self.tol))
            yield _Segment(presolve.cap_bounds(scaled, cap), ONE_POINT, rounding, max_cycles, cap)

    def _run_smo(self, segment: _Segment) -> DualSolution:
        """Run SMO from the initial point. For a large problem, samples of it come first."""
        problem, path, _, max_cycles, _ = segment
        is_unlimited = self.max_iter < 0 and max_cycles == math.inf
        samples = initial.samples_of(problem) if is_unlimited and len(path) == 1 else []
        found: DualSolution | None = None
        for stage in [*samples, problem]:
            coarse = found
            screened_out = None
            if coarse and (coarse.stop == "tol").all():
                started, screened_out = initial.start_from_sample(stage, coarse)
            else:
                started = initial.make_feasible(stage)
            found = self._smo.run(
                started,
                self.tol if stage is problem else max(self.tol, thresholds.SAMPLE_TOL),
                path,
                max_cycles=max_cycles,
                screened_out=screened_out,
                reuse=bool(self._reuse),
            )
            if coarse:
                found.n_iter[:] += coarse.n_iter
            if samples and (found.stop == "max_time").any():
                if coarse and found.violation.max() > 1:  # worse than the sample's solution
                    found = coarse._replace(violation=found.violation)
                found.stop[:] = "max_time"
                break
        assert found is not None
        return found

    def _verify(self, segment: _Segment, found: DualSolution, *, strict: bool) -> None:
        """Change the stop to "conditioning" where a cap binds or `tol` cannot be confirmed.

        If `strict`, another method can take over, so little rounding need be tolerated.
        """
        hidden = 4 * SAFE_SHARE * self.tol if strict else tolerable_rounding(self.tol)
        for point, ratio in enumerate(segment.path.tolist()):
            is_safe = segment.rounding * ratio <= SAFE_SHARE * self.tol
            if is_safe and segment.cap is None:
                continue
            problem = segment.problem.scaled(ratio)
            here = found.at_point(point)
            if not is_safe:
                max_cycles = min(segment.max_cycles, thresholds.hopeless_cycles(problem.longest))
                verify(self._smo, problem, here, self.tol, max_cycles)
                withdraw(here, may_hide_violation(self.source, problem, here, hidden))
            if segment.cap is not None:
                withdraw(here, problem.any_of(np.abs(here.coef[0]) >= segment.cap))

    def _from_interior_point(self, problem: DualProblem, features: Features) -> DualSolution:
        """Solve one linear problem by the interior-point method, and let SMO finish.

        SMO makes the set of support vectors exact. It is left out where the columns' scales put
        w beyond what the multipliers can express in float64.
        """
        problem = presolve.cap_bounds(
            problem, presolve.implied_bounds(problem).clip(0, HARD_MARGIN)
        )
        found = solve_interior(features, problem, self.tol, self.max_iter, self.deadline)
        stop = found.stop.item()
        is_blurred = may_hide_violation(self.source, problem, found, 4 * SAFE_SHARE * self.tol)
        if stop == "conditioning" or (stop == "tol" and not is_blurred.item()):
            started = problem._replace(start=found.coef[0])
            rounding = worst_rounding(self.source, problem)
            segment = _Segment(started, ONE_POINT, rounding, 3 * interior_cycles(features))
            exact = self._run_smo(segment)
            self._verify(segment, exact, strict=stop == "tol")
            if exact.stop.item() == "tol":
                found.assign([0], linear.with_directions(self.source, features, problem, exact))
        withdraw(found, problem.any_of(np.abs(found.coef[0]) >= HARD_MARGIN))
        return found

    def with_tol(self, tol: float) -> DualSolver:
        """Return a solver that shares all else with this one."""
        other = copy.copy(self)
        other.tol = float(tol)
        return other

    def release(self) -> None:
        """Free the working memory and the source's cache."""
        self._smo.workspaces.clear()
        self.source.release()
