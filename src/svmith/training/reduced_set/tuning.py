"""The choices that held-out rows decide for a reduced set: gamma, C, and how far centers move.

Two models are compared by their squared errors on the same rows, in standard errors of the
difference. For a classifier that is the Brier score, which varies less than accuracy does.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from svmith.data.blocks import RowBlocks
from svmith.data.sampling import ranks_within
from svmith.kernels import Kernel, Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.greedy import select_centers
from svmith.solvers.reduced_set.lbfgs import Minimum
from svmith.solvers.reduced_set.movement import can_move, move_centers
from svmith.solvers.reduced_set.objective import ReducedSet, loss_hessian
from svmith.solvers.reduced_set.weights import MANY_ROWS, fit_weights, subsample_easy_rows
from svmith.training.model import class_scores
from svmith.training.reduced_set.calibration import fit_inverse_temperature

_FEWEST_HELD_OUT = 20
_MOST_HELD_OUT = 8192

_GAMMA_STEP = 3.0
_GAMMA_STEPS = 8
_PILOT_CENTERS = 512
_PILOT_PASSES = 60
_USUAL_PILOTS = 3

_C_STEP = 4.0
_C_STEPS = 5
_PASSES_PER_C = 25

_MOVES = (8, 32, 40, 40, 40, 40)  # passes over the rows between looks at the held-out ones
_WORTHWHILE_GAIN = 5e-4  # of the objective, in a pass
_SLIGHT_GAIN = 5e-5  # in the held-out Brier score, in a pass
_CHEAP_PASS = 2**21  # kernel values
_COSTLY_PASS = 2**26  # kernel values, from which half as many passes are made
_COSTLY_HESSIAN = 1024  # centers, from which a Hessian costs more than a fresh one saves


def affordable_passes(usual: int, model: ReducedSet, rows: RowBlocks) -> int:
    return usual // 2 if len(model.coef) * rows.size > _COSTLY_PASS else usual


class HoldOutTuner:
    """A shuffled sample, split into `training` and `held_out` rows. A tiny one holds none out."""

    def __init__(self, sample: RowBlocks, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.training = sample
        self.held_out: RowBlocks | None = None
        self._last_hessian: tuple[Centers, Vector] | None = None  # of the loss, at C = 1
        stride = max(5, sample.size // _MOST_HELD_OUT)
        is_held = ranks_within(sample.strata) % stride == stride - 1
        if is_held.sum() >= _FEWEST_HELD_OUT:
            self.held_out = sample.take(np.flatnonzero(is_held))
            training = sample.take(np.flatnonzero(~is_held))
            scale = sample.weights.sum() / training.weights.sum()
            self.training = training._replace(weights=training.weights * scale)

    def hessian(self, model: ReducedSet, rows: RowBlocks, *, fresh: bool = True) -> Vector:
        """The model's Hessian. That of the same centers is rescaled if a `fresh` one is costly."""
        centers = model.centers
        fresh = fresh and len(model.coef) <= _COSTLY_HESSIAN
        if fresh or self._last_hessian is None or self._last_hessian[0] is not centers:
            residuals = model.residuals(model.scores(rows), rows)
            self._last_hessian = centers, loss_hessian(centers, rows, residuals, self.random)
        return model.hessian(self._last_hessian[1])

    def select(self, empty: ReducedSet, count: int, deadline: Deadline) -> tuple[ReducedSet, bool]:
        """Give a model up to `count` centers. The flag is false if time ended that early."""
        model, hessian, finished = select_centers(
            empty, self.training, count, self.random, deadline
        )
        self._last_hessian = model.centers, hessian
        return model, finished

    def move(
        self, model: ReducedSet, rows: RowBlocks, passes: int, deadline: Deadline
    ) -> tuple[ReducedSet, Minimum]:
        rows = subsample_easy_rows(rows, model, self.random)
        hessian = self.hessian(model, rows)
        return move_centers(model, rows, hessian, passes=passes, deadline=deadline)

    def tune_gamma(
        self,
        start: Kernel,
        empty_model: Callable[[Kernel], ReducedSet],
        count: int,
        deadline: Deadline,
    ) -> tuple[Kernel, bool]:
        """Step gamma up, or else down, by quick pilot fits. The flag is false if time ran out.

        Pilots move their centers, as fixed ones favor a kernel that is about 3 times too wide.
        When they stop, a wider kernel has more left to gain, so a step up must be clear-cut.
        """
        best = start
        if self.held_out is None or deadline.expired:
            return best, not deadline.expired
        pilot_time = deadline.remaining / _USUAL_PILOTS

        def pilot(kernel: Kernel, count: int, selection: Deadline) -> tuple[ReducedSet, bool]:
            limit = Deadline(pilot_time, deadline)
            model, selected = self.select(empty_model(kernel), count, selection)
            if can_move(model):
                model = self.move(model, self.training, _PILOT_PASSES, limit)[0]
            return model, selected and not limit.expired

        # If time is short, the first pilot sets a size that the others can afford.
        first_limit = Deadline(pilot_time / 2, deadline)
        model, finished = pilot(start, min(count, _PILOT_CENTERS), first_limit)
        errors = self._errors(model)
        count = len(model.weights)

        for factor, evidence in ((_GAMMA_STEP, 2), (1 / _GAMMA_STEP, 1)):
            trial = start
            misses = 0
            for _ in range(_GAMMA_STEPS):
                if deadline.remaining < pilot_time / 2:
                    return best, False
                trial = trial._replace(gamma=trial.gamma * factor)
                trial_errors = self._errors(pilot(trial, count, deadline)[0])
                advantage = _advantage(trial_errors, errors)
                if advantage >= evidence:
                    best, errors = trial, trial_errors
                    misses = 0
                    continue
                # Kernels that are all far too wide score alike, so look one step further.
                misses += 1
                if advantage < -1 or misses == 2 or factor < 1:
                    break
            if best is not start:
                break
        return best, finished

    def tune_C(self, model: ReducedSet, evidence: float, deadline: Deadline) -> ReducedSet:
        """Step C up, or else down, for as long as the held-out rows gain.

        A step up must gain by `evidence` standard errors.
        """
        if self.held_out is None or deadline.expired:
            return model
        rows = subsample_easy_rows(self.training, model, self.random)
        passes = affordable_passes(_PASSES_PER_C, model, rows)

        def solve(trial: ReducedSet, *, fresh: bool) -> ReducedSet:
            hessian = self.hessian(trial, rows, fresh=fresh)
            return fit_weights(trial, rows, hessian, passes=passes, deadline=deadline)[0]

        best = start = solve(model, fresh=True)
        errors = self._errors(best)
        for factor, needed in ((_C_STEP, evidence), (1 / _C_STEP, 0.5)):
            for _ in range(_C_STEPS):
                if deadline.expired:
                    return best
                trial = solve(best._replace(C=best.C * factor), fresh=False)
                trial_errors = self._errors(trial)
                if _advantage(trial_errors, errors) < needed:
                    break
                best, errors = trial, trial_errors
            if best is not start:
                break
        return best

    def move_until_stalled(self, model: ReducedSet, deadline: Deadline) -> ReducedSet:
        """Move the centers while the objective falls, with early stopping on the held-out rows."""
        least = self._errors(model)
        n_stalls = 0
        is_cheap = len(model.coef) * self.training.size <= _CHEAP_PASS
        for passes in _MOVES:
            if deadline.expired or n_stalls == 2:
                break
            trial, found = self.move(model, self.training, passes, deadline)
            errors = self._errors(trial)
            is_idle = found.gain < _WORTHWHILE_GAIN * passes
            if is_idle and is_cheap and passes == _MOVES[0]:
                continue  # under a wide kernel, moves start slowly
            if is_idle or _advantage(errors, least) < -2:
                break
            n_stalls = n_stalls + 1 if self._has_stalled(errors, least, passes) else 0
            model = trial
            least = min(least, errors, key=np.sum)
        return model

    def _errors(self, model: ReducedSet) -> Vector:
        """Each held-out row's weighted squared error, in its target or its probabilities."""
        rows = self.held_out
        if rows is None:
            return np.zeros(1)
        scores = model.scores(rows)
        if rows.n_classes:
            slope = fit_inverse_temperature(scores, rows.targets, rows.weights)
            errors = special.softmax(slope * class_scores(scores), axis=1)
            errors[np.arange(rows.size), rows.targets] -= 1
        else:
            errors = scores - rows.targets[:, None]
        return rows.weights * np.vecdot(errors, errors)

    def _has_stalled(self, errors: Vector, least: Vector, passes: int) -> bool:
        """Whether a move gained only noise or, where passes are costly, next to nothing."""
        rows = self.held_out
        if rows is None:
            return False
        is_slight = (least - errors).sum() < _SLIGHT_GAIN * passes * rows.weights.sum()
        is_costly = rows.n_classes and self.training.size > MANY_ROWS
        return bool(_advantage(errors, least) < 0.5 or (is_costly and is_slight))


def _advantage(errors: Vector, rival: Vector) -> float:
    """By how many standard errors one model's errors are below another's on the same rows."""
    gains = rival - errors
    return float(gains.sum() / np.max([np.sqrt(gains @ gains), 1e-3 * rival.sum(), 1e-300]))
