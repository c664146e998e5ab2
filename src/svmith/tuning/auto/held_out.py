"""Held-out values, and what is learned from them: the best setting, its calibration and its costs.

The held-out rows are cut into blocks of whole groups or periods. Differences between blocks give
standard errors. For the stated score, each block is answered by the setting, calibration and costs
that other blocks chose, so no row is scored by a choice that it took part in.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from svmith.data.sampling import restore_class_totals
from svmith.kernels import Indices, Vector
from svmith.training.calibration import fit_calibration, pairwise_margins
from svmith.training.model import Calibration, KernelModel, PositiveTarget
from svmith.training.pairs import pair_classes, pair_numbers, pair_signs
from svmith.training.probability import pairwise_probabilities
from svmith.training.score_calibration import fit_score_calibration
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.fitting import Fit
from svmith.tuning.auto.scores import SQUARED_ERRORS, Score, decide
from svmith.tuning.auto.settings import Setting

_MARGIN = 1.0  # standard errors
_BLOCKS = 20
_PARTS = 5  # into which the blocks are joined, to be answered together
_ERROR_BLOCKS = 40  # of the stated score's jackknife
_UNSEEN_SCORE = -2.0  # of a class that the training rows lacked, where the margin lies at -1

Mask = NDArray[np.bool_]


class ScoreLink(NamedTuple):
    """The calibration of a score for each of three or more classes, as opposed to each pair."""

    calibration: Calibration


Link = Calibration | ScoreLink | PositiveTarget | None  # from a model's functions to its outputs


class Trial(NamedTuple):
    """A setting's fit on each split, and its functions at all held-out rows, end to end."""

    setting: Setting
    fits: list[Fit]
    values: Vector  # a small classifier gives its own probabilities instead


class Answers(NamedTuple):
    outputs: Vector
    predicted: NDArray[Any]


def baseline(train: Examples, n_rows: int) -> Vector:
    """Return the outputs of a model that ignores the columns: the classes' shares, or the mean."""
    if not train.n_classes:
        return np.full(n_rows, np.average(train.y, weights=train.weights))
    totals = np.bincount(train.y, train.weights, train.n_classes)
    return np.tile(totals / totals.sum(), (n_rows, 1))


def held_out_values(fit: Fit, test: Examples, n_jobs: int | None) -> Vector:
    """Return the fit's functions at the test rows, laid out for all of the table's classes."""
    model: KernelModel = fit.model
    X = test.matrix() if model.expansion.kernel.is_precomputed else test.prepared(fit.plan)
    values = model.expansion.values(X, accuracy=fit.tol, n_jobs=n_jobs)
    k, present = test.n_classes, model.classes
    if not k:
        return values[:, 0]
    if model.kind == "scores" and model.calibration is None and k > 2:
        scores = np.full((test.size, k), _UNSEEN_SCORE)
        scores[:, present] = values if len(present) > 2 else values * [-1, 1]
        return scores
    if model.kind == "scores" and model.calibration is not None:
        probabilities = np.zeros((test.size, k))
        probabilities[:, present] = model.probabilities(values)
        return probabilities
    if len(present) == k:
        return values
    # A class that the training rows lacked loses to every class that they had.
    has_positive, has_negative = (np.isin(side, present) for side in pair_classes(k))
    whole = np.tile(1.0 * has_positive - has_negative, (test.size, 1))
    first, second = (present[side] for side in pair_classes(len(present)))
    whole[:, pair_numbers(first, second, k)] = values * pair_signs(first, second, k)
    return whole


def apply_link(link: Link, values: Vector, n_classes: int, shift: Any) -> Vector:
    """Return the probabilities or predictions for held-out values."""
    if isinstance(link, ScoreLink):
        return softmax(values * link.calibration.slope + link.calibration.offset, axis=1)
    if isinstance(link, Calibration):
        return pairwise_probabilities(values * link.slope + link.offset, n_classes)
    return values if link is None else link._replace(shift=shift).invert(values)


class HeldOut:
    """The held-out rows of some splits, end to end."""

    def __init__(self, examples: Examples, tests: Sequence[Indices], score: Score) -> None:
        self.rows = examples.take(np.concatenate(tests))
        self.score = score
        self.counted = np.ones(self.rows.size, bool)  # the rows whose losses choose a setting
        self.blocks = _blocks(self.rows, _BLOCKS)
        self._lengths = [len(test) for test in tests]
        self._n_distinct = len(np.unique(np.concatenate(tests)))  # a user's folds may overlap
        self._baseline = baseline(examples, self.rows.size)
        self._outputs: dict[Setting, Vector] = {}
        self._losses: dict[Setting, Vector] = {}

    def link(self, trial: Trial, mask: Mask | None = None) -> Link:
        """Fit what turns a trial's functions into probabilities or predictions."""
        rows = self.rows
        weights = rows.weights if mask is None else rows.weights * mask
        if rows.n_classes:
            if trial.setting.small:
                return None
            if mask is not None and rows.times is None:
                # A class that the masked rows hold more of is rarer in the rest, so the rest's
                # own shares would give a model without signal a score below chance.
                totals = np.bincount(rows.y, rows.weights)
                weights[mask] = restore_class_totals(rows.y[mask], weights[mask], totals)
            if trial.setting.candidate.one_vs_rest and rows.n_classes > 2:
                return ScoreLink(fit_score_calibration(trial.values, rows.y, weights))
            margins = pairwise_margins(trial.values, rows.y, rows.n_classes)
            return fit_calibration(margins, rows.y, weights)
        transform = trial.setting.candidate.target_transform
        if transform != "log":
            return None if transform == "none" else PositiveTarget(is_log=False)
        # The exponential of a mean logarithm is below the mean. This factor makes up for that
        # (Duan, Smearing estimate, 1983), unless the score wants the median.
        factor, weights = 1.0, weights * self.counted
        if weights.any() and self.score.name in SQUARED_ERRORS:
            grown = PositiveTarget(is_log=True).invert(trial.values)
            factor = float(weights @ (rows.y + self._shifts(trial)) / (weights @ grown))
        return PositiveTarget(True, factor)

    def outputs(self, trial: Trial) -> Vector:
        """Return a trial's outputs, under the link that all held-out rows give."""
        if trial.setting not in self._outputs:
            self._outputs[trial.setting] = self._apply(trial, self.link(trial), slice(None))
        return self._outputs[trial.setting]

    def costs(self, outputs: Vector, mask: Mask | slice = slice(None)) -> Vector | None:
        if not self.rows.n_classes:
            return None
        return self.score.costs(
            self.rows.y[mask], outputs[mask], self.rows.weights[mask], self._baseline[0]
        )

    def losses(self, trial: Trial) -> Vector:
        """Return each block's share of the loss by which settings are compared.

        For classes that is the Brier score, whatever the requested score: the best probabilities
        give the best decisions, and they tell settings apart on far fewer rows.
        """
        if trial.setting not in self._losses:
            self._losses[trial.setting] = self._block_losses(self.outputs(trial))
        return self._losses[trial.setting]

    def relative_losses(self, trial: Trial) -> Vector:
        """Return each block's mean squared error, over the overall one of the baseline."""
        weights = self.rows.weights * self.counted
        errors = weights * self._squared_errors(self.outputs(trial))
        unit = np.average(self._squared_errors(self._baseline), weights=weights + 1e-300) or 1.0
        return np.bincount(self.blocks, errors) / np.bincount(self.blocks, weights + 1e-300) / unit

    def choose(self, trials: Sequence[Trial], blocks: Mask | slice = slice(None)) -> Trial:
        """Return the first trial whose loss is within one standard error of the least.

        Earlier trials are the likelier ones, so luck alone does not displace them (the
        one-standard-error rule of Breiman et al., Classification and Regression Trees, 1984).
        """
        losses = np.array([self.losses(trial)[blocks] for trial in trials])
        totals = losses.sum(axis=1)
        if not losses.size or not np.isfinite(totals).any():
            return trials[0]
        with np.errstate(invalid="ignore"):
            excess = losses - losses[np.where(np.isfinite(totals), totals, np.inf).argmin()]
            errors = excess.std(axis=1) * np.sqrt(losses.shape[1])
            return trials[int((excess.sum(axis=1) <= _MARGIN * errors).argmax())]

    def parts(self) -> list[tuple[Mask, Mask]]:
        """Return, for each part, the blocks that it may learn from and its own rows."""
        n_blocks = self.blocks.max() + 1
        parts = np.arange(n_blocks) * _PARTS // n_blocks
        may_teach = np.not_equal if self.rows.times is None else np.less
        return [(may_teach(parts, part), (parts == part)[self.blocks]) for part in np.unique(parts)]

    def cross_fit(self, trials: Sequence[Trial]) -> Answers:
        """Answer each part of the rows with the choices that the others make, or the earlier."""
        rows = self.rows
        outputs = np.empty_like(self.outputs(trials[0]))
        predicted = np.empty_like(rows.y)
        for others, own in self.parts():
            mask = others[self.blocks]
            trial = self.choose(trials, others)
            outputs[own] = self._apply(trial, self.link(trial, mask), own)
            predicted[own] = decide(outputs[own], self.costs(self.outputs(trial), mask))
        return Answers(outputs, predicted)

    def score_of(self, answers: Answers) -> float:
        return self.score(self.rows.y, *answers, self.rows.weights)

    def error_of(self, answers: Answers, n_train: int) -> float:
        """Return the standard error of the score, for models of `n_train` rows.

        The jackknife sees only how held-out rows vary. The factor allows for the training rows
        too (Nadeau and Bengio, Inference for the generalization error, 2003).
        """
        factor = np.sqrt(1 + self._n_distinct / n_train)
        blocks = self.blocks if self.rows.times is not None else _blocks(self.rows, _ERROR_BLOCKS)
        error = self.score.standard_error(blocks, self.rows.y, *answers, self.rows.weights)
        return float(factor * error)

    def plain_answers(self, trial: Trial) -> Answers:
        """Return a trial's answers with the calibration and costs that suit these very rows."""
        outputs = self.outputs(trial)
        return Answers(outputs, decide(outputs, self.costs(outputs)))

    def _apply(self, trial: Trial, link: Link, rows: Mask | slice) -> Vector:
        return apply_link(link, trial.values[rows], self.rows.n_classes, self._shifts(trial)[rows])

    def _shifts(self, trial: Trial) -> Any:
        return np.repeat([fit.shift for fit in trial.fits], self._lengths)

    def _block_losses(self, outputs: Vector) -> Vector:
        rows = self.rows
        weights = rows.weights * self.counted
        if rows.n_classes or self.score.name in SQUARED_ERRORS:
            return np.bincount(self.blocks, weights * self._squared_errors(outputs))
        # The jackknife's pseudo-values split any other score among the blocks.
        arrays = rows.y, outputs, outputs, weights
        rests = self.score.without_each(self.blocks, *arrays)
        return rests * (len(rests) - 1) / len(rests) - self.score(*arrays)

    def _squared_errors(self, outputs: Vector) -> Vector:
        rows = self.rows
        if rows.n_classes:
            return (outputs**2).sum(axis=1) - 2 * outputs[np.arange(rows.size), rows.y] + 1
        return ((outputs - rows.y) / (np.ptp(rows.tame) or 1.0)) ** 2


def _blocks(rows: Examples, count: int) -> Indices:
    """Cut the rows into up to `count` blocks of whole units, or of whole times in their order."""
    units = rows.units if rows.times is None or rows.groups is not None else rows.times
    ranks = np.unique(units, return_inverse=True)[1]
    if rows.times is not None and rows.groups is not None:
        middles = np.bincount(ranks, rows.times) / np.bincount(ranks)
        ranks = middles.argsort(kind="stable").argsort()[ranks]
    n_units = int(ranks.max()) + 1
    return ranks * min(count, n_units) // n_units
