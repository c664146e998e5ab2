"""The most accurate model that can be found with a given number of centers.

Gamma and C are chosen, and centers selected and moved, on a sample of bounded size with a part of
it held out as the judge. The centers then move on a larger sample, and the weights are fitted to
all rows.
"""

import copy
from typing import NamedTuple

import numpy as np

from svmith.data.blocks import RowBlocks
from svmith.kernels import Kernel
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.choices import Chooser, affordable_passes
from svmith.solvers.reduced_set.improve import can_move, refit
from svmith.solvers.reduced_set.objective import SmallModel, count_outputs
from svmith.solvers.reduced_set.temperature import fit_sharpness

MOST_CENTERS = 6000  # the selection holds matrices of about (1.5 x centers)^2 numbers
_USUAL_CENTERS = 650  # the most that are taken unasked
_LEAST_SAMPLE, _SAMPLE_ROWS_PER_CENTER, _SAMPLE_VALUES = 25_000, 64, 2**27
_LARGER_SAMPLE, _LARGER_SAMPLE_ENTRIES = 6, 2**22  # times the rows; entries of X
_FIRST_C, _LARGEST_C = 5.0, 1e12
_FIRST_PASSES, _LAST_MOVE, _FINAL_PASSES = 25, 30, 60
_MOST_MOVES = 3  # times `_LAST_MOVE`, where the larger sample is as many times larger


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
    search_gamma: bool = False,
    seed: int,
    deadline: Deadline,
) -> SmallFit:
    """Fit with the given centers, with at most that many, or with a number that suits the rows."""
    count = len(centers.numbers) if isinstance(centers, Centers) else centers
    sample_size, larger_size = _sample_sizes(count or _USUAL_CENTERS, rows.X.shape[1])
    larger, is_everything = rows.sample(larger_size, seed)
    sample = larger.sample(sample_size, seed)[0] if larger.size > sample_size else larger
    count = min(count or min(int(4 * sample.size**0.5) + 16, _USUAL_CENTERS), MOST_CENTERS)
    chooser = Chooser(sample, np.random.default_rng(seed))

    def blank(centers: Centers) -> SmallModel:
        unit = _unit_C(centers.kernel, sample)
        coef = np.zeros((len(centers.numbers) + 1, count_outputs(rows)))
        return SmallModel(centers, coef, min(C or _FIRST_C * unit, _LARGEST_C * unit), epsilon)

    def first_rows(count: int) -> Centers:
        return Centers.among(kernel, sample, np.arange(count))

    finished, movable = True, False
    if search_gamma and kernel.name == "rbf" and not isinstance(centers, Centers):
        pilots = copy.copy(chooser)  # with draws of their own, so that `gamma_` repeats the fit
        pilots.random = np.random.default_rng(seed)
        kernel, finished = pilots.choose_gamma(blank(first_rows(0)), count, _share(deadline, 0.35))
    if isinstance(centers, Centers) or count >= sample.size:
        model = blank(centers if isinstance(centers, Centers) else first_rows(sample.size))
        curvature = chooser.curvature(model, chooser.training)
        model, _ = refit(
            model, chooser.training, curvature, passes=_FIRST_PASSES, deadline=Deadline()
        )
    else:
        model, grown = chooser.grow(blank(first_rows(0)), count, _share(deadline, 0.5))
        finished, movable = finished and grown, can_move(model)
    if C is None:
        # A C that suits fixed centers may overfit once they move, so a rise must be clear-cut.
        model = chooser.choose_C(model, 3.0 if movable else 1.0, part := _share(deadline, 0.3))
        finished = finished and not part.expired
    moved = False
    if movable:
        before, model = model, chooser.move_centers(model, part := _share(deadline, 0.5))
        moved, finished = model is not before, finished and not part.expired
        if moved and C is None:
            model = chooser.choose_C(model, 1.5, _share(deadline, 0.3))
    sharpness = None if chooser.held_out is None else _sharpness(model, chooser.held_out)

    if moved and chooser.held_out is not None:
        passes = _LAST_MOVE * min(larger.size // sample.size, _MOST_MOVES)
        model, _ = chooser.move(model, larger, passes, _share(deadline, 0.6))
    everything = larger if is_everything else sample if deadline.expired else rows
    passes = affordable_passes(_FINAL_PASSES, model, everything)
    curvature = chooser.curvature(model, sample)
    model, found = refit(model, everything, curvature, passes=passes, deadline=deadline)
    sharpness = sharpness or _sharpness(model, sample)
    return SmallFit(model, found.value, sharpness, finished and not deadline.expired)


def _sample_sizes(n_centers: int, n_columns: int) -> tuple[int, int]:
    """The rows on which choices are made, and those on which the centers move last."""
    wanted = min(_SAMPLE_ROWS_PER_CENTER * n_centers, _SAMPLE_VALUES // n_centers)
    size = max(wanted, _LEAST_SAMPLE)
    return size, max(size, min(_LARGER_SAMPLE * wanted, _LARGER_SAMPLE_ENTRIES // n_columns))


def _sharpness(model: SmallModel, rows: RowBlocks) -> float:
    return fit_sharpness(model.scores(rows), rows.targets, rows.weights) if rows.n_classes else 1.0


def _share(deadline: Deadline, share: float) -> Deadline:
    return Deadline(share * deadline.remaining, deadline)


def _unit_C(kernel: Kernel, sample: RowBlocks) -> float:
    """A C that does not depend on the scale of the weights or of the kernel."""
    some = Centers.among(kernel, sample, np.arange(min(sample.size, 64)))
    return float(1 / (sample.weights.mean() * some.penalty.diagonal().mean()))
