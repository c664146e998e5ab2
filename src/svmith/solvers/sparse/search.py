"""The most accurate model that can be found with a given number of centers.

Centers are selected, C is chosen and the centers are moved on a sample of bounded size, with a
part of it held out as the judge. The weights are then fitted to all rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from svmith.kernels import Kernel, Vector
from svmith.runtime.watch import Watch
from svmith.solvers.sparse.blocks import RowBlocks, ranks_within
from svmith.solvers.sparse.centers import Centers
from svmith.solvers.sparse.descent import Descent
from svmith.solvers.sparse.greedy import grow
from svmith.solvers.sparse.improve import MANY_ROWS, can_move, model_hessian, move, refit, thinned
from svmith.solvers.sparse.objective import SmallModel, count_outputs
from svmith.solvers.sparse.temperature import fit_sharpness, probabilities

MOST_CENTERS = 6000  # the selection holds matrices of about (1.5 x centers)^2 numbers
_LEAST_SAMPLE, _SAMPLE_ROWS_PER_CENTER, _SAMPLE_VALUES = 25_000, 64, 2**27
_HELD_OUT_ROWS = (20, 8192)
_FIRST_C, _LARGEST_C, _C_STEP, _C_STEPS = 5.0, 1e12, 4.0, 5
_MOVES, _LAST_MOVE = (8, 32, 40, 40, 40, 40), 30  # passes over the rows
_WORTHWHILE_GAIN = 5e-4  # of the objective, in a pass
_SLIGHT_GAIN = 5e-5  # in the held-out Brier score, in a pass
_PASSES_PER_C, _FINAL_PASSES = 25, 60
_COSTLY_PASS = 2**26  # kernel values, from which half as many passes are made


class SmallFit(NamedTuple):
    """`sharpness` turns scores into probabilities. `finished` is false if time ran out."""

    model: SmallModel
    objective: float
    sharpness: float
    finished: bool


def fit_small_model(
    rows: RowBlocks,
    kernel: Kernel,
    centers: int | Centers | None,
    *,
    C: float | None,
    epsilon: float = 0.0,
    seed: int,
    watch: Watch,
) -> SmallFit:
    """Fit with the given centers, with at most that many, or with a number that suits the rows."""
    count = len(centers.numbers) if isinstance(centers, Centers) else centers
    size = min(_SAMPLE_ROWS_PER_CENTER * count, _SAMPLE_VALUES // count) if count else 0
    sample, is_everything = rows.sample(max(size, _LEAST_SAMPLE), seed)
    count = min(count or int(4 * np.sqrt(sample.size)) + 16, MOST_CENTERS)
    if count >= sample.size and not isinstance(centers, Centers):
        centers = Centers.among(kernel, sample, np.arange(sample.size))
    search = _Search(sample, np.random.default_rng(seed))

    nothing = Centers.among(kernel, sample, np.empty(0, np.intp))
    first = centers if isinstance(centers, Centers) else nothing
    coef = np.zeros((len(first.numbers) + 1, count_outputs(rows)))
    unit = _unit_C(kernel, sample)
    model = SmallModel(first, coef, min(C or _FIRST_C * unit, _LARGEST_C * unit), epsilon)
    finished = True
    if first is nothing:
        model, finished = grow(model, search.training, count, search.random, _share(watch, 0.5))
    else:
        curvature = model_hessian(model, search.training, search.random)
        model, _ = refit(model, search.training, curvature, passes=_PASSES_PER_C, watch=Watch())
    movable = first is nothing and can_move(model)
    if C is None:
        # A C that suits fixed centers may overfit once they move, so a rise must be clear-cut.
        model = search.choose_C(model, 3.0 if movable else 1.0, part := _share(watch, 0.3))
        finished = finished and not part.expired
    moved = False
    if movable:
        before, model = model, search.move_centers(model, part := _share(watch, 0.6))
        moved, finished = model is not before, finished and not part.expired
        if moved and C is None:
            model = search.choose_C(model, 1.5, _share(watch, 0.3))
    sharpness = search.sharpness(model)

    if moved and search.held_out is not None:
        model, _ = search.move(model, sample, _LAST_MOVE, _share(watch, 0.4))
    curvature = model_hessian(model, sample, search.random)
    everything = sample if is_everything or watch.expired else rows
    model, found = refit(
        model, everything, curvature, passes=_passes(_FINAL_PASSES, model, everything), watch=watch
    )
    if rows.n_classes and sharpness is None:
        sharpness = fit_sharpness(model.scores(sample), sample.targets, sample.weights)
    return SmallFit(model, found.value, sharpness or 1.0, finished and not watch.expired)


def _share(watch: Watch, share: float) -> Watch:
    return Watch(share * watch.remaining, watch)


def _passes(usual: int, model: SmallModel, rows: RowBlocks) -> int:
    return usual // 2 if len(model.coef) * rows.size > _COSTLY_PASS else usual


def _unit_C(kernel: Kernel, sample: RowBlocks) -> float:
    """A C that does not depend on the scale of the weights or of the kernel."""
    some = Centers.among(kernel, sample, np.arange(min(sample.size, 64)))
    return float(1 / (sample.weights.mean() * some.penalty().diagonal().mean()))


class _Search:
    """The choices that rows held out from a sample decide. A tiny sample holds none out."""

    def __init__(self, sample: RowBlocks, random: np.random.Generator) -> None:
        self.random, self.training, self.held_out = random, sample, None
        strata = sample.targets if sample.n_classes else np.zeros(sample.size, np.intp)
        stride = max(5, sample.size // _HELD_OUT_ROWS[1])
        held = ranks_within(strata) % stride == stride - 1
        if held.sum() >= _HELD_OUT_ROWS[0]:
            self.held_out = sample.take(np.flatnonzero(held))
            training = sample.take(np.flatnonzero(~held))
            scale = sample.weights.sum() / training.weights.sum()
            self.training = training._replace(weights=training.weights * scale)

    def sharpness(self, model: SmallModel) -> float | None:
        rows = self.held_out
        if rows is None or not rows.n_classes:
            return None
        return fit_sharpness(model.scores(rows), rows.targets, rows.weights)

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

    def move(
        self, model: SmallModel, rows: RowBlocks, passes: int, watch: Watch
    ) -> tuple[SmallModel, Descent]:
        rows = thinned(rows, model, self.random)
        curvature = model_hessian(model, rows, self.random)
        return move(model, rows, curvature, passes=passes, watch=watch)

    def choose_C(self, model: SmallModel, evidence: float, watch: Watch) -> SmallModel:
        """Step C up, or else down, for as long as the held-out rows gain.

        A step up must gain by `evidence` standard errors.
        """
        if self.held_out is None or watch.expired:
            return model
        rows = thinned(self.training, model, self.random)
        curvature = model_hessian(model, rows, self.random)
        solve = partial(refit, passes=_passes(_PASSES_PER_C, model, rows), watch=watch)
        best = start = solve(model, rows, curvature)[0]
        penalty = np.pad(model.centers.penalty(), (1, 0))
        curvature -= penalty  # what is left is proportional to C
        errors = self.errors(best)
        for factor, needed in ((_C_STEP, evidence), (1 / _C_STEP, 0.5)):
            for _ in range(_C_STEPS):
                if watch.expired:
                    return best
                trial = best._replace(C=best.C * factor)
                trial = solve(trial, rows, curvature * (trial.C / start.C) + penalty)[0]
                trial_errors = self.errors(trial)
                if _advantage(trial_errors, errors) < needed:
                    break
                best, errors = trial, trial_errors
            if best is not start:
                break
        return best

    def move_centers(self, model: SmallModel, watch: Watch) -> SmallModel:
        """Move the centers while the objective gains and the held-out rows do not object."""
        least, stalls = self.errors(model), 0
        for passes in _MOVES:
            if watch.expired or stalls == 2:
                break
            trial, found = self.move(model, self.training, passes, watch)
            errors = self.errors(trial)
            if found.gain < _WORTHWHILE_GAIN * passes or _advantage(errors, least) < -2:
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
