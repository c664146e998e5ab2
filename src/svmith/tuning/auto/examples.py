"""The training rows in random order, with what is known about which of them belong together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.columns import as_text_column, dense
from svmith.data.measures import read_times
from svmith.data.sampling import hash_rows, restore_class_totals, stratified_sample
from svmith.kernels import Indices, Matrix, Vector
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.tuning.auto.table import EncodedText, Table
from svmith.tuning.auto.target import Target, tame_range

_MOST_COPIES = 5000  # rows that counts are spread over, unless there are many distinct rows
_MOST_COARSE_COLUMNS = 30  # more than that allow too many combinations for all to recur
_COVERAGE = 0.9  # of new rows that must be repeats, for repeats to count as natural
_MANY_POINTS, _FEW_SINGLES = 10, 0.05
_PER_ROW = ("rows", "y", "weights", "points", "groups", "times")


@dataclass(frozen=True)
class Examples:
    """Some rows of a table. The fields before `rows`, and `texts`, concern the whole."""

    X: Matrix
    plan: Preprocessor
    class_weights: Vector  # empty for regression
    tame: tuple[float, float]  # a regression target outside this range is wild
    rows: Indices  # in X
    y: NDArray[Any]
    weights: Vector
    points: Indices  # shared by rows that are copies of each other
    groups: Indices | None
    times: Vector | None
    texts: Mapping[int, EncodedText]

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    @property
    def units(self) -> Indices:
        """Numbers that are shared by rows which are not independent of each other."""
        return self.points if self.groups is None else self.groups

    @property
    def is_wild(self) -> NDArray[np.bool_]:
        return (self.y < self.tame[0]) | (self.y > self.tame[1])

    def matrix(self) -> Matrix:
        """Return a copy of these rows, encoded but not scaled."""
        return self.X[self.rows]

    def prepared(self, plan: Preprocessor) -> Matrix:
        """Return these rows as the model of a plan sees them."""
        texts = [self.texts[encoder.column].rows.take(self.rows) for encoder in plan.texts]
        return plan.finish(self.matrix(), texts)

    def plan_with(self, texts: tuple[int, ...]) -> Preprocessor:
        """Return the plan with the text columns at these positions."""
        encoders = [self.texts[position].encoder for position in texts]
        return self.plan.with_texts(encoders) if texts else self.plan

    def take(self, places: Indices) -> Examples:
        parts = {name: getattr(self, name) for name in _PER_ROW}
        return replace(self, **{name: x[places] for name, x in parts.items() if x is not None})

    def sample(self, size: int) -> Examples:
        """Return about `size` rows. Rare classes get extra rows, and keep their share of weight."""
        if size >= self.size:
            return self
        codes = self.y if self.n_classes else np.zeros(self.size, np.intp)
        quota = size // (6 * max(1, self.n_classes)) + 1
        sample = self.take(places := stratified_sample(codes, size, min_per_class=quota, seed=None))
        totals = np.bincount(codes, self.weights) * len(places) / self.size
        return replace(sample, weights=restore_class_totals(codes[places], sample.weights, totals))

    def merged(self) -> Examples:
        """Return neighboring rows that agree in everything as one, with their total weight."""
        keys = [key for key in (self.points, self.y, self.groups, self.times) if key is not None]
        differs = np.any([key[1:] != key[:-1] for key in keys], axis=0)
        firsts = np.flatnonzero(np.append(True, differs))
        weights = np.add.reduceat(self.weights, firsts)
        return replace(
            self.take(firsts), rows=np.minimum.reduceat(self.rows, firsts), weights=weights
        )

    def as_independent(self, seed: int) -> Examples:
        """Return the rows in a new order, with none counting as a copy of another."""
        order = np.random.default_rng(seed).permutation(self.size)
        return replace(self.take(order), points=np.arange(self.size))

    def with_repeats(self) -> Examples:
        """Return each row as often as its weight says, or in that proportion if that is often."""
        share = min(1.0, max(_MOST_COPIES, 5 * self.size) / self.weights.sum())
        counts = np.ceil(share * self.weights - 1e-9).astype(np.intp).clip(1)
        places = np.arange(self.size).repeat(counts)
        return replace(self.take(places), weights=(self.weights / counts)[places])


def gather(table: Table, target: Target, groups: Any, times: Any, seed: int) -> Examples:
    """Shuffle a table's rows by their hashes, so that their order in X plays no part.

    The copies of a row end up next to each other.
    """
    y = target.y[table.rows]
    n_rows = len(target.y)
    if groups is not None:
        groups = as_text_column(_one_each("groups", groups, n_rows)).merged().ranks()
        groups = np.unique(groups[table.rows], return_inverse=True)[1]  # gaps make one group
        if not groups.any():
            raise ValueError(
                "All rows are in one group, so none can be held out. Give at least two groups."
            )
    if times is not None:
        times = _moments(_one_each("times", times, n_rows), table.rows)
    hashes = hash_rows(table.X, seed=seed)
    for text in table.texts.values():
        hashes = hash_rows(np.column_stack([hashes >> 32, hashes % 2**32, text.ranks]), seed=seed)
    points = np.unique(hashes, return_inverse=True)[1]
    weights = target.weights[table.rows]
    keys = [key for key in (weights, times, groups, y, points) if key is not None]
    rows = np.arange(len(y))
    examples = Examples(
        table.X,
        table.plan,
        target.class_weights,
        (-np.inf, np.inf),
        rows,
        y,
        weights,
        points,
        groups,
        times,
        table.texts,
    ).take(np.lexsort(keys))
    if examples.n_classes:
        return examples
    return replace(examples, tame=tame_range(examples.merged().y))


def repeats_are_natural(examples: Examples) -> bool:
    """Whether new rows will repeat these, because the table holds nearly every likely row.

    Likely rows are made up by drawing each column's value from a row of its own. Holding out
    the repeats of such a table together would test the model on cases that never occur.
    """
    n_points = int(examples.points.max()) + 1
    sources = examples.plan.sources[: examples.X.shape[1]]
    has_repeats = n_points < examples.size or examples.weights.max() > 1
    if examples.texts or not has_repeats or len(np.unique(sources)) > _MOST_COARSE_COLUMNS:
        return False
    if _is_oversampled(examples):
        return False
    X = examples.matrix()
    free: list[Indices] = []  # each column once, however many encode the same distinctions
    for source in np.unique(sources):
        codes = pd.factorize(hash_rows(dense(X[:, np.flatnonzero(sources == source)])))[0]
        if 2 * (codes.max() + 1) > n_points > _MOST_COARSE_COLUMNS:
            return False  # a column of measurements
        if 2 * (codes.max() + 1) > n_points or not any(np.array_equal(codes, x) for x in free):
            free.append(codes)
    known = np.column_stack(free)
    shares = examples.weights / examples.weights.sum()
    donors = np.random.default_rng(0).choice(examples.size, (1000, len(free)), p=shares)
    made_up = np.take_along_axis(known, donors, axis=0)
    return bool(np.isin(hash_rows(made_up), hash_rows(known)).mean() >= _COVERAGE)


def _is_oversampled(examples: Examples) -> bool:
    """Whether merged rows have counts that independent draws would hardly give.

    If chance decides the target, and many points lack a class, then many others have it just once.
    Copying leaves the points that lack it, and removes the single ones.
    """
    sizes = np.bincount(examples.points)
    codes = examples.y if examples.n_classes else np.zeros(examples.size, np.intp)
    is_mixed = sizes[examples.points] > 1
    n_mixed = np.bincount(codes, is_mixed)
    n_single = np.bincount(codes, is_mixed & (examples.weights <= 1))
    labels = pd.factorize(examples.y)[0]
    n_lacking = np.zeros(len(n_mixed))
    np.maximum.at(n_lacking, codes, len(sizes) - np.bincount(labels)[labels])
    is_telling = np.minimum(n_mixed, n_lacking) >= _MANY_POINTS
    return bool((is_telling & (n_single < _FEW_SINGLES * n_mixed)).any())


def _one_each(name: str, values: Any, n_rows: int) -> pd.Series:
    if np.shape(values) != (n_rows,):
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but X has {n_rows} rows. Pass one for each row."
        )
    return pd.Series(values)


def _moments(times: pd.Series, rows: Indices) -> Vector:
    moments = read_times(times)[rows]
    if np.isnan(moments).any():
        raise ValueError(
            f"The time of row {rows[np.isnan(moments).argmax()] + 1:,} is missing. Fill it in, or "
            "remove the row."
        )
    if not np.ptp(moments):
        raise ValueError("All rows have the same time, so none is later. Give times that vary.")
    return moments
