"""The choices that held-out rows decide for a small model: gamma, C, and how far centers move."""

from functools import partial

import numpy as np

from svmith.data.blocks import RowBlocks
from svmith.data.sampling import ranks_within
from svmith.kernels import Kernel, Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.descent import Descent
from svmith.solvers.reduced_set.greedy import grow
from svmith.solvers.reduced_set.improve import MANY_ROWS, can_move, move, refit, thinned
from svmith.solvers.reduced_set.objective import SmallModel, hessian
from svmith.solvers.reduced_set.temperature import fit_sharpness, probabilities

_HELD_OUT_ROWS = (20, 8192)
_GAMMA_STEP, _GAMMA_STEPS = 3.0, 8
_PILOT_CENTERS, _PILOT_MOVE, _USUAL_PILOTS = 512, 60, 3
_C_STEP, _C_STEPS, _PASSES_PER_C = 4.0, 5, 25
_MOVES = (8, 32, 40, 40, 40, 40)  # passes over the rows
_WORTHWHILE_GAIN = 5e-4  # of the objective, in a pass
_SLIGHT_GAIN = 5e-5  # in the held-out Brier score, in a pass
_CHEAP_PASS = 2**21  # kernel values
_COSTLY_PASS = 2**26  # kernel values, from which half as many passes are made
_COSTLY_HESSIAN = 1024  # centers, from which a Hessian costs more than a fresh one saves


def affordable_passes(usual: int, model: SmallModel, rows: RowBlocks) -> int:
    return usual // 2 if len(model.coef) * rows.size > _COSTLY_PASS else usual


class Chooser:
    """A sample, split into rows to train on and rows to judge by. A tiny one holds none out."""

    def __init__(self, sample: RowBlocks, random: np.random.Generator) -> None:
        self.random, self.training, self.held_out = random, sample, None
        self._known: tuple[Centers, Vector] | None = None  # the loss's Hessian at C = 1
        stride = max(5, sample.size // _HELD_OUT_ROWS[1])
        held = ranks_within(sample.strata) % stride == stride - 1
        if held.sum() >= _HELD_OUT_ROWS[0]:
            self.held_out = sample.take(np.flatnonzero(held))
            training = sample.take(np.flatnonzero(~held))
            scale = sample.weights.sum() / training.weights.sum()
            self.training = training._replace(weights=training.weights * scale)

    def curvature(self, model: SmallModel, rows: RowBlocks, *, fresh: bool = True) -> Vector:
        """The model's Hessian. That of the same centers is rescaled if a `fresh` one is costly."""
        centers, fresh = model.centers, fresh and len(model.coef) <= _COSTLY_HESSIAN
        if fresh or self._known is None or self._known[0] is not centers:
            residuals = model.residuals(model.scores(rows), rows)
            self._known = centers, hessian(centers, rows, residuals, self.random)
        return model.curvature(self._known[1])

    def errors(self, model: SmallModel) -> Vector:
        """Each held-out row's weighted squared error, in its target or its probabilities."""
        rows = self.held_out
        if rows is None:
            return np.zeros(1)
        scores = model.scores(rows)
        if rows.n_classes:
            scores = probabilities(scores, fit_sharpness(scores, rows.targets, rows.weights))
            scores[np.arange(rows.size), rows.targets] -= 1
        else:
            scores -= rows.targets[:, None]
        return rows.weights * (scores * scores).sum(axis=1)

    def grow(self, empty: SmallModel, count: int, deadline: Deadline) -> tuple[SmallModel, bool]:
        """Give a model up to `count` centers. False if time ended that early."""
        model, loss_hessian, finished = grow(empty, self.training, count, self.random, deadline)
        self._known = model.centers, loss_hessian
        return model, finished

    def move(
        self, model: SmallModel, rows: RowBlocks, passes: int, deadline: Deadline
    ) -> tuple[SmallModel, Descent]:
        rows = thinned(rows, model, self.random)
        return move(model, rows, self.curvature(model, rows), passes=passes, deadline=deadline)

    def choose_gamma(
        self, empty: SmallModel, count: int, deadline: Deadline
    ) -> tuple[Kernel, bool]:
        """Step gamma up, or else down, by quick pilot fits. False if time ended that early.

        Pilots move their centers, as fixed ones favor a kernel that is about 3 times too wide.
        When they stop, a wider kernel has more left to gain, so a step up must be clear-cut.
        """
        start = best = empty.centers.kernel
        if self.held_out is None or deadline.expired:
            return best, not deadline.expired
        slot = deadline.remaining / _USUAL_PILOTS

        def pilot(kernel: Kernel, count: int, growth: Deadline) -> tuple[SmallModel, bool]:
            limit = Deadline(slot, deadline)
            model = empty._replace(centers=Centers.among(kernel, self.training, np.arange(0)))
            model, grown = self.grow(model, count, growth)
            if can_move(model):
                model = self.move(model, self.training, _PILOT_MOVE, limit)[0]
            return model, grown and not limit.expired

        # If time is short, the first pilot sets a size that the others can afford.
        model, finished = pilot(start, min(count, _PILOT_CENTERS), Deadline(slot / 2, deadline))
        errors, count = self.errors(model), len(model.centers.numbers)
        for factor, needed in ((_GAMMA_STEP, 2), (1 / _GAMMA_STEP, 1)):
            trial, misses = start, 0
            for _ in range(_GAMMA_STEPS):
                if deadline.remaining < slot / 2:
                    return best, False
                trial = trial._replace(gamma=trial.gamma * factor)
                trial_errors = self.errors(pilot(trial, count, deadline)[0])
                if (advantage := _advantage(trial_errors, errors)) >= needed:
                    best, errors, misses = trial, trial_errors, 0
                    continue
                # Kernels that are all far too wide score alike, so look one step further.
                misses += 1
                if advantage < -1 or misses == 2 or factor < 1:
                    break
            if best is not start:
                break
        return best, finished

    def choose_C(self, model: SmallModel, evidence: float, deadline: Deadline) -> SmallModel:
        """Step C up, or else down, for as long as the held-out rows gain.

        A step up must gain by `evidence` standard errors.
        """
        if self.held_out is None or deadline.expired:
            return model
        rows = thinned(self.training, model, self.random)
        solve = partial(
            refit, passes=affordable_passes(_PASSES_PER_C, model, rows), deadline=deadline
        )
        best = start = solve(model, rows, self.curvature(model, rows))[0]
        errors = self.errors(best)
        for factor, needed in ((_C_STEP, evidence), (1 / _C_STEP, 0.5)):
            for _ in range(_C_STEPS):
                if deadline.expired:
                    return best
                trial = best._replace(C=best.C * factor)
                trial = solve(trial, rows, self.curvature(trial, rows, fresh=False))[0]
                trial_errors = self.errors(trial)
                if _advantage(trial_errors, errors) < needed:
                    break
                best, errors = trial, trial_errors
            if best is not start:
                break
        return best

    def move_centers(self, model: SmallModel, deadline: Deadline) -> SmallModel:
        """Move the centers while the objective gains and the held-out rows do not object."""
        least, stalls = self.errors(model), 0
        cheap = len(model.coef) * self.training.size <= _CHEAP_PASS
        for passes in _MOVES:
            if deadline.expired or stalls == 2:
                break
            trial, found = self.move(model, self.training, passes, deadline)
            errors = self.errors(trial)
            idle = found.gain < _WORTHWHILE_GAIN * passes
            if idle and cheap and passes == _MOVES[0]:  # under a wide kernel, moves start slowly
                continue
            if idle or _advantage(errors, least) < -2:
                break
            stalls = stalls + 1 if self._stalled(errors, least, passes) else 0
            model, least = trial, min(least, errors, key=np.sum)
        return model

    def _stalled(self, errors: Vector, least: Vector, passes: int) -> bool:
        """Whether a move gained only noise or, where passes are costly, next to nothing."""
        rows = self.held_out
        if rows is None:
            return False
        slight = (least - errors).sum() < _SLIGHT_GAIN * passes * rows.weights.sum()
        costly = rows.n_classes and self.training.size > MANY_ROWS
        return bool(_advantage(errors, least) < 0.5 or (costly and slight))


def _advantage(errors: Vector, rival: Vector) -> float:
    """By how many standard errors one model's errors are below another's on the same rows."""
    gains = rival - errors
    return float(gains.sum() / max(np.sqrt(gains @ gains), 1e-3 * rival.sum(), 1e-300))
