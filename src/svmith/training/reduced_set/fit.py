"""The most accurate model that can be found with a given number of centers.

Gamma and C are chosen, and centers selected and moved, on a sample of bounded size, of which a
part is held out to compare models. The centers then move on a larger sample, and the weights are
fitted to all rows.
"""

from typing import NamedTuple

import numpy as np

from svmith.data.blocks import RowBlocks, Span
from svmith.kernels import Kernel, Vector
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import single_threaded_blas
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.movement import can_move
from svmith.solvers.reduced_set.objective import ReducedSet, count_outputs
from svmith.solvers.reduced_set.weights import fit_weights
from svmith.training.model import KernelModel
from svmith.training.reduced_set.calibration import calibrate_scores
from svmith.training.reduced_set.tuning import HoldOutTuner, affordable_passes

MOST_CENTERS = 6000  # the selection holds matrices of about (1.5 x centers)^2 numbers
_USUAL_CENTERS = 650  # the most that are taken unasked

_LEAST_SAMPLE = 25_000
_SAMPLE_ROWS_PER_CENTER = 64
_SAMPLE_VALUES = 2**27  # rows x centers
_LARGER_SAMPLE = 6  # times the rows
_LARGER_SAMPLE_ENTRIES = 2**22  # of X

# These three are in units of `_unit_C`.
_FIRST_C = 5.0
_FIRST_ROUGH_C = 12.0  # the Laplacian and Matern kernels penalize the same function more
_LARGEST_C = 1e12
_FIRST_PASSES = 25
_LAST_MOVE_PASSES = 30  # for each time that the larger sample holds the smaller, up to three
_FINAL_PASSES = 60


class ReducedFit(NamedTuple):
    """A model, and the value of its objective at `C`. `finished` is false if it was cut short."""

    model: KernelModel
    objective: float
    C: float | None
    finished: bool


def fit_reduced_classifier(
    rows: RowBlocks,
    kernel: Kernel,
    centers: int | Centers | None,
    *,
    class_weights: Vector | None = None,
    C: float | None = None,
    search_gamma: bool = False,
    seed: int = 0,
    deadline: Deadline | None = None,
) -> ReducedFit:
    """Fit a calibrated classifier of the classes 0, 1, ... with the squared hinge loss.

    Parameters
    ----------
    rows
        Rows with their class numbers. Their weights already include `class_weights`.
    kernel
        With `search_gamma`, the search starts from its gamma.
    centers
        At most this many centers; or these centers; or None for a number that suits the rows.
    class_weights
        Each class's factor in the weights. Probabilities leave it out, and decisions keep it.
    C
        None chooses it on held-out rows.
    """
    with single_threaded_blas():
        search = _Search(rows, kernel, centers, C, 0.0, seed, deadline or Deadline())
        found, objective = search.run(search_gamma)
        # Rows that a model was fitted to flatter it, so they serve only if none were held out.
        scored, sample = search.before_final_fit, search.tuner.held_out
        if sample is None:
            scored, sample = found, search.sample
        calibration = calibrate_scores(scored.scores(sample), sample, class_weights)
    expansion, support = found.centers.expansion(rows.X, found.weights, found.coef[0])
    model = KernelModel(
        "scores", expansion, np.arange(rows.n_classes), calibration, support=support
    )
    return ReducedFit(model, objective, found.C, search.finished)


def fit_reduced_regressor(
    rows: RowBlocks,
    kernel: Kernel,
    centers: int | None,
    *,
    span: Span | None = None,
    C: float | None = None,
    epsilon: float = 0.0,
    search_gamma: bool = False,
    seed: int = 0,
    deadline: Deadline | None = None,
) -> ReducedFit:
    """Fit a regressor, whose loss is the square of the error beyond `epsilon`.

    The arguments are those of `fit_reduced_classifier`. Give `span` only if it has already reduced
    the rows' targets.
    """
    if span is None:
        span = Span.of(rows.targets[rows.weights > 0])
        rows = rows._replace(targets=span.reduce(rows.targets))
    scale = float(span.scale)
    with single_threaded_blas():
        search = _Search(rows, kernel, centers, C, epsilon / scale, seed, deadline or Deadline())
        found, objective = search.run(search_gamma)
    intercept = found.coef[0] * scale + span.middle
    expansion, support = found.centers.expansion(rows.X, found.weights * scale, intercept)
    model = KernelModel("regression", expansion, support=support)
    return ReducedFit(model, objective * scale * scale, found.C, search.finished)


class _Search:
    """The stages of one fit. Each may use a share of the time that is left."""

    before_final_fit: ReducedSet  # the last model that has not seen the held-out rows

    def __init__(
        self,
        rows: RowBlocks,
        kernel: Kernel,
        centers: int | Centers | None,
        C: float | None,
        epsilon: float,
        seed: int,
        deadline: Deadline,
    ) -> None:
        self.rows = rows
        self.kernel = kernel
        self.C = C
        self.epsilon = epsilon
        self.seed = seed
        self.deadline = deadline
        self.finished = True
        self.given = centers if isinstance(centers, Centers) else None
        count = len(centers.numbers) if isinstance(centers, Centers) else centers
        sample_size, larger_size = _sample_sizes(count or _USUAL_CENTERS, rows.X.shape[1])
        self.larger, self.larger_is_all = rows.sample(larger_size, seed)
        self.sample = self.larger
        if self.larger.size > sample_size:
            self.sample = self.larger.sample(sample_size, seed)[0]
        usual = min(int(4 * self.sample.size**0.5) + 16, _USUAL_CENTERS)
        self.count = min(count or usual, MOST_CENTERS)
        self.tuner = HoldOutTuner(self.sample, seed)

    def run(self, search_gamma: bool) -> tuple[ReducedSet, float]:
        """Return the model and its objective."""
        if search_gamma and self.kernel.is_shift_invariant and self.given is None:
            # The pilots have random draws of their own, so that the gamma found repeats the fit.
            pilots = HoldOutTuner(self.sample, self.seed)
            self.kernel, self.finished = pilots.tune_gamma(
                self.kernel, self._empty_model, self.count, self._share(0.35)
            )
        model, movable = self._first_model()
        if self.C is None:
            # A C that suits fixed centers may overfit once they move, so a rise must be clear-cut.
            limit = self._share(0.3)
            model = self.tuner.tune_C(model, 3.0 if movable else 1.0, limit)
            self.finished &= not limit.expired
        unmoved = model
        if movable:
            limit = self._share(0.5)
            model = self.tuner.move_until_stalled(model, limit)
            self.finished &= not limit.expired
        has_moved = model is not unmoved
        if has_moved and self.C is None:
            model = self.tuner.tune_C(model, 1.5, self._share(0.3))
        self.before_final_fit = model
        if has_moved and self.tuner.held_out is not None:
            passes = _LAST_MOVE_PASSES * min(self.larger.size // self.sample.size, 3)
            model, _ = self.tuner.move(model, self.larger, passes, self._share(0.6))
        return self._final_fit(model)

    def _first_model(self) -> tuple[ReducedSet, bool]:
        """A model with all its centers, and whether they may move."""
        tuner = self.tuner
        if self.given is None and self.count < self.sample.size:
            empty = self._empty_model(self.kernel)
            model, selected = tuner.select(empty, self.count, self._share(0.5))
            self.finished &= selected
            return model, can_move(model)
        model = self._zero_model(
            self.given or Centers.among(self.kernel, self.sample, np.arange(self.sample.size))
        )
        hessian = tuner.hessian(model, tuner.training)
        # Any model beats none, so this step ignores the deadline.
        model, _ = fit_weights(
            model, tuner.training, hessian, passes=_FIRST_PASSES, deadline=Deadline()
        )
        return model, False

    def _final_fit(self, model: ReducedSet) -> tuple[ReducedSet, float]:
        if self.larger_is_all:
            rows = self.larger
        else:
            rows = self.sample if self.deadline.expired else self.rows
        passes = affordable_passes(_FINAL_PASSES, model, rows)
        hessian = self.tuner.hessian(model, self.sample)
        model, found = fit_weights(model, rows, hessian, passes=passes, deadline=self.deadline)
        self.finished &= not self.deadline.expired
        return model, float(found.value)

    def _empty_model(self, kernel: Kernel) -> ReducedSet:
        return self._zero_model(Centers.among(kernel, self.sample, np.arange(0)))

    def _zero_model(self, centers: Centers) -> ReducedSet:
        kernel = centers.kernel
        is_rough = kernel.is_shift_invariant and not kernel.is_gaussian
        unit = self._unit_C(kernel, centered=is_rough)
        first = _FIRST_ROUGH_C if is_rough else _FIRST_C
        coef = np.zeros((len(centers.numbers) + 1, count_outputs(self.rows)))
        C = min(self.C or first * unit, _LARGEST_C * unit)
        return ReducedSet(centers, coef, C, self.epsilon)

    def _unit_C(self, kernel: Kernel, *, centered: bool) -> float:
        """1 / (a row's weight x its squared norm in feature space, from the mean if `centered`)."""
        gram = Centers.among(kernel, self.sample, np.arange(min(self.sample.size, 64))).penalty
        norm = gram.diagonal().mean()
        if centered:
            norm = max(norm - gram.mean(), 0.01 * norm)
        return float(1 / (self.sample.weights.mean() * norm))

    def _share(self, share: float) -> Deadline:
        return Deadline(share * self.deadline.remaining, self.deadline)


def _sample_sizes(n_centers: int, n_columns: int) -> tuple[int, int]:
    """The rows on which choices are made, and those on which the centers move last."""
    wanted = min(_SAMPLE_ROWS_PER_CENTER * n_centers, _SAMPLE_VALUES // n_centers)
    size = max(wanted, _LEAST_SAMPLE)
    return size, max(size, min(_LARGER_SAMPLE * wanted, _LARGER_SAMPLE_ENTRIES // n_columns))
