"""The exact classifier on rows in Dask partitions, by constraint generation.

This process solves on a working set. The workers check their partitions against that solution,
and send only the rows that violate the KKT conditions. Early scans look at a growing random share
of the rows, so that a rough model does not call in far more rows than the final one needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.data.blocks import RowBlocks
from svmith.data.partitions.collection import Part, Partitions, stack
from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.runtime.memory import require_memory
from svmith.training.classification import LabeledRows, fit_classifier
from svmith.training.constraint_generation import violators
from svmith.training.model import KernelModel
from svmith.training.pairs import pair_numbers, pair_signs, rivals
from svmith.training.solving import Formulation, SolverOptions

Reader = Callable[[Part], RowBlocks]

_FIRST_ROWS = 4096
_FIRST_CLASS_ROWS = 256
_GROWTH = 6  # of the share of rows that a scan looks at
_NEAR = 0.1  # rows this close to the margin come along with violators, which saves scans
_COPIES = 4  # of the working set, that a fit holds at its peak


class LabeledPartitions(NamedTuple):
    """Training rows that stay with their workers."""

    parts: Partitions
    read: Reader  # gives class numbers, and weights that include the class weights
    classes: NDArray[Any]
    counts: NDArray[Any]  # the rows of each class
    class_weights: Vector


def fit_partitioned_classifier(
    data: LabeledPartitions,
    kernel: Kernel,
    formulation: Formulation,
    options: SolverOptions,
    *,
    calibration_seed: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> KernelModel:
    """Fit C-SVC as `fit_classifier` would in memory. `progress` gets each working set's size.

    If time runs out before every row is checked, the report has NaN for the violation.
    """
    n_rows = data.counts.sum()
    share = min(1.0, _FIRST_ROWS / n_rows)
    shares = np.maximum(share, _FIRST_CLASS_ROWS / data.counts)
    working = drawn = merge(data.parts.map(partial(_draw, data.read, shares)))
    model: Any = None
    n_iter = 0
    is_checked = True
    while True:
        weights = working.weights / data.class_weights[working.targets]
        rows = LabeledRows(working.X, working.targets, data.classes, weights, data.class_weights)
        model = fit_classifier(rows, kernel, formulation, options, start=model)
        n_iter += model.report.n_iter
        if progress:
            progress(working.size)
        if working.size == n_rows or (model.report.stop != "tol").any():
            break
        added, share = _scan(data, working, model, share, options)
        is_checked = added is not None
        if added is None or added.size == 0:
            break
        working = merge([working, added])

    if calibration_seed is not None:
        # The first draw is a fair sample of each class, which later additions are not.
        stands_for = np.zeros(working.size)
        stands_for[: drawn.size] = (data.counts / np.bincount(drawn.targets))[drawn.targets]
        model = fit_classifier(
            rows,
            kernel,
            formulation,
            options,
            start=model,
            calibration_seed=calibration_seed,
            calibration_weights=weights * stands_for,
        )
        n_iter += model.report.n_iter
    report = model.report._replace(n_iter=n_iter)
    if not is_checked:
        stop = np.full(len(report.stop), "max_time")
        report = report._replace(stop=stop, violation=report.violation * np.nan)
    return replace(model, support=working.places(model.support), report=report)


def merge(blocks: Sequence[RowBlocks]) -> RowBlocks:
    """Return the rows of all blocks, in their order."""
    targets, weights, numbers = (
        np.concatenate([getattr(block, name) for block in blocks])
        for name in ("targets", "weights", "numbers")
    )
    X = stack([block.X for block in blocks])
    return RowBlocks(X, targets, weights, blocks[0].n_classes, None, numbers)


def _scan(
    data: LabeledPartitions,
    working: RowBlocks,
    model: KernelModel,
    share: float,
    options: SolverOptions,
) -> tuple[RowBlocks | None, float]:
    """Look at growing shares of the rows until some violate, or all have been seen.

    Returns the rows to add, or None if time ran out, and the last share.
    """
    # Each partition is told which of its rows are here already.
    starts = data.parts.starts
    numbers = np.sort(working.places(np.arange(working.size)))
    by_part = np.split(numbers, numbers.searchsorted(starts[1:-1]))
    taken = [(own - first).astype(np.uint32) for own, first in zip(by_part, starts, strict=False)]
    while not (options.deadline and options.deadline.expired):
        larger = 1.0 if share * _GROWTH > 0.7 else share * _GROWTH
        _require_room(working, model.expansion.weights.shape[0] * larger / share)
        share = larger
        look = partial(_candidates, data.read, model.expansion, share, options.tol)
        added = merge(data.parts.map(look, taken))
        if added.size or share == 1:
            return added, share
    return None, share


def _require_room(working: RowBlocks, n_support: float) -> None:
    X = working.X
    row_bytes = 8 * X.shape[1] if isinstance(X, np.ndarray) else 12 * X.nnz / X.shape[0]
    needed = n_support * (_COPIES * row_bytes + 200 + 40 * working.n_classes)
    job = f"The exact model heads for {n_support:,.0f} support vectors or more. That"
    require_memory(needed, job, "Use SparseSVC, whose size does not grow with the rows.")


def _within(rows: RowBlocks, part: Part, shares: Vector | float) -> Any:
    """Whether each row is in a random share of its class. A larger share includes a smaller."""
    return (np.random.default_rng(part.first).random(rows.size) < shares) & (rows.weights > 0)


def _draw(read: Reader, shares: Vector, part: Part) -> RowBlocks:
    rows = read(part)
    return rows.take(np.flatnonzero(_within(rows, part, shares[rows.targets])))


def _candidates(
    read: Reader, expansion: KernelExpansion, share: float, tol: float, part: Part, taken: Indices
) -> RowBlocks:
    """Of a share of the rows not yet `taken`, return the violators and the nearest others."""
    rows = read(part)
    looked = _within(rows, part, share)
    looked[taken] = False
    places = np.flatnonzero(looked)
    shortfall = np.empty(len(places))  # of each row's least margin, from 1
    codes = np.unique(rows.targets[places]).astype(np.intp)
    for code, others in zip(codes, rivals(codes, rows.n_classes), strict=True):
        members = rows.targets[places] == code
        own_pairs = _some_functions(expansion, pair_numbers(code, others, rows.n_classes))
        signs = pair_signs(code, others, rows.n_classes)
        shortfall[members] = _shortfalls(own_pairs, signs, rows.X[places[members]], tol)
    count = len(violators(shortfall, tol, len(places)))
    limit = 2 * count + 64 if count else 0
    return rows.take(places[violators(shortfall + _NEAR, tol, limit)])


def _some_functions(expansion: KernelExpansion, which: Indices) -> KernelExpansion:
    """Return some of an expansion's functions, on the centers that those use."""
    if len(which) == len(expansion.intercept):
        return expansion
    coef = None if expansion.coef is None else expansion.coef[which]
    weights = expansion.weights[:, which]
    used = np.unique(weights.nonzero()[0])
    return KernelExpansion(
        expansion.kernel, expansion.centers[used], weights[used], expansion.intercept[which], coef
    )


def _shortfalls(expansion: KernelExpansion, signs: Vector, X: Matrix, tol: float) -> Vector:
    """Return 1 minus each row's least margin: roughly, and exactly where that leaves a doubt."""

    def at(rows: Matrix, accuracy: float) -> Vector:
        return expansion.values(
            rows, accuracy=accuracy, n_jobs=1, then=lambda values: 1 - (values * signs).min(axis=1)
        )

    rough = _NEAR / 4
    shortfall = at(X, rough)
    if len(doubtful := np.flatnonzero(np.abs(shortfall - tol / 2) < rough)):
        shortfall[doubtful] = at(X[doubtful], 0.0)
    return shortfall
