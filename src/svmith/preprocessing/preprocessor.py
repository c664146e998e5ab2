"""The fitted preprocessing plan: from a user's columns to the matrix that a kernel sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.cells import match_categories
from svmith.data.columns import Columns, as_columns, as_text_column, dense
from svmith.data.measures import read_measures
from svmith.data.names import listing, match_columns, numbered_names
from svmith.data.roles import Role, column_roles
from svmith.preprocessing.scaling import Scaling, Vector, column_ranges, fit_scaling, weighted_rows

MAX_LEVELS = 1000  # of one column; rarer categories count as unseen
_FEW_LEVELS = 20
_FLAG_SHARE = 0.05
_DENSE_CELLS = 1 << 24
_YEAR, _WEEK, _DAY = 365.2425, 7.0, 1.0

Positions = NDArray[np.intp]


class Levels(NamedTuple):
    """One category column. An unseen value is 0 in all of its outputs."""

    column: int
    values: list[str]  # one output for each
    gap: bool  # and then one for gaps


@dataclass(frozen=True, eq=False)
class Plan:
    """How to encode, impute and scale rows. Make one with `fit_plan`.

    The outputs are, in order:

    1. the inputs at `numbers` (a date is its days since 1970), with `fill` in their gaps;
    2. for each of `flagged`, 1 where that output had a gap;
    3. for each of `waves`, the sine and cosine of 2 pi x that output / its entry in `periods`;
    4. for each of `categories`, its 0/1 columns.

    Only the first group is scaled.
    """

    names: list[str] | None  # of all inputs; None if columns match by position
    n_inputs: int
    roles: list[Role]  # one for each input; empty for a plain matrix of numbers
    numbers: Positions
    fill: Vector
    flagged: Positions
    waves: Positions
    periods: Vector
    categories: list[Levels]
    sparse: bool  # whether the output is a CSR matrix
    scaling: Scaling

    @property
    def sources(self) -> Positions:
        """For each output, the position of the input that it comes from."""
        derived = self.numbers[np.concatenate([self.flagged, self.waves.repeat(2)])]
        hot = [np.full(len(x.values) + x.gap, x.column) for x in self.categories]
        return np.concatenate([self.numbers, derived, *hot])

    @property
    def text_columns(self) -> list[str]:
        """The columns to read from a file as text, so that categories match as typed."""
        return [self.roles[levels.column].name for levels in self.categories]

    def transform(self, X: Any, first_row: int = 0) -> Any:
        """Return rows encoded, imputed and scaled. Messages count rows from `first_row` + 1."""
        return self.scaling.apply(self.encode(X, first_row), copy=False)

    def encode(self, X: Any, first_row: int = 0) -> Any:
        """Return rows encoded and imputed, but not scaled, as a new float64 matrix."""
        columns = self._match(as_columns(X))
        numbers = read_measures(columns, self.numbers, self.roles, first_row)
        if sparse.issparse(numbers) and not self.sparse:
            numbers = numbers.toarray()
        flags = np.isnan(dense(numbers[:, self.flagged]))
        if sparse.issparse(numbers):
            gaps = np.isnan(numbers.data)
            numbers.data[gaps] = self.fill[numbers.indices[gaps]]
        else:
            np.copyto(numbers, self.fill, where=np.isnan(numbers))
        if not (len(self.flagged) or len(self.waves) or self.categories):
            return sparse.csr_matrix(numbers) if self.sparse else numbers
        angles = dense(numbers[:, self.waves]) * (2 * np.pi / self.periods)
        waves = np.dstack([np.sin(angles), np.cos(angles)]).reshape(
            len(angles), 2 * len(self.waves)
        )
        parts = [numbers, flags, waves, *(self._one_hot(columns, x) for x in self.categories)]
        if self.sparse:
            return sparse.hstack([sparse.csr_matrix(x) for x in parts], "csr", np.float64)
        return np.hstack(parts, dtype=np.float64)

    def rescaled(self, encoded: Any, method: str, sample_weight: Any = None) -> Plan:
        """Return this plan with another scaling, fitted to rows that `encode` gave.

        ``plan.scaling.apply(encoded)`` then scales them without encoding again.
        """
        return replace(self, scaling=fit_scaling(encoded, method, sample_weight, len(self.numbers)))

    def _match(self, columns: Columns) -> Columns:
        """Return the given columns in the plan's order."""
        if self.names is None or columns.names is None:
            if columns.shape[1] != self.n_inputs:
                raise ValueError(
                    f"X has {columns.shape[1]} features, but the model is expecting "
                    f"{self.n_inputs} features as input. Give the columns that it was fitted on."
                )
            return columns
        if columns.names == self.names:
            return columns
        _refuse_repeats(columns.names)
        found = match_columns(self.names, columns.names)
        absent = [self.names[j] for j in np.unique(self.sources) if found[j] is None]
        if absent and columns.names == numbered_names(columns.shape[1]):
            raise ValueError(
                f"The data has {columns.shape[1]} columns and no header, but the model expects "
                f"{self.n_inputs}: {listing(self.names)}. Give those in order, or add a header."
            )
        if absent:
            raise ValueError(
                f"The model needs the column{'s' * (len(absent) > 1)} {listing(absent)}, which the "
                f"data lacks. It has {listing(columns.names)}. Add or rename the columns."
            )
        at = {position: place for position, place in enumerate(found) if place is not None}
        shape = (columns.shape[0], self.n_inputs)
        return Columns(self.names, shape, None, lambda position: columns.get(at[position]))

    def _one_hot(self, columns: Columns, levels: Levels) -> Any:
        text, width = as_text_column(columns.get(levels.column)), len(levels.values) + levels.gap
        places = match_categories(text.values, levels.values)
        codes = text.spread(places, width - 1 if levels.gap else -1)
        if not self.sparse:
            return codes[:, np.newaxis] == np.arange(width)
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), width))


def fit_plan(
    X: Any,
    sample_weight: Any = None,
    scaling: str = "standard",
    roles: Sequence[Role] | None = None,
) -> Plan:
    """Learn from the training rows, without labels, how to encode, impute and scale.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Raw rows, which may hold text, dates and gaps.
    sample_weight : array-like, optional
        In medians and scalings a weight of k counts as k copies, and 0 leaves the row out.
    scaling : {"standard", "none", "symmetric", "unit", "meanabs"}
        To try several, fit with ``"none"``, call `Plan.encode` once, then `Plan.rescaled`.
    roles : sequence of Role, optional
        By default ``column_roles(X)``. For a fold, pass the roles of the whole table.
    """
    columns = as_columns(X)
    n_rows, n_inputs = columns.shape
    if not n_rows or not n_inputs:
        raise ValueError(
            f"Found {n_rows} sample(s) and {n_inputs} feature(s) (shape={columns.shape}) while a "
            "minimum of 1 is required. Give a table with rows and columns."
        )
    _refuse_repeats(columns.names or [])
    roles = list(column_roles(columns) if roles is None else roles)
    kept, weights = weighted_rows(np.arange(n_rows), sample_weight)
    if roles:
        numbers = np.flatnonzero([role.kind in ("number", "date") for role in roles])
    elif sparse.issparse(columns.matrix):
        numbers = np.unique(columns.matrix.indices).astype(np.intp)
    else:
        numbers = np.arange(n_inputs)
    values = weighted_rows(read_measures(columns, numbers, roles), sample_weight)[0]
    low, high = column_ranges(values)
    if not (varies := low < high).all():
        numbers, values = numbers[varies], values[:, varies]
    fill, gap_shares = _medians(values, weights)
    waves = [
        (output, period)
        for output, position in enumerate(numbers if roles else [])
        if roles[position].kind == "date"
        for period in _periods(dense(values[:, [output]]).ravel())
    ]
    categories = [
        _levels(columns, position, kept, weights)
        for position, role in enumerate(roles)
        if role.kind == "category"
    ]
    n_hot = sum(len(levels.values) + levels.gap for levels in categories)
    if not len(numbers) + n_hot:
        raise ValueError(_nothing_to_learn(roles, n_rows))
    mostly_zeros = n_hot > 4 * (len(numbers) + len(categories)) and n_hot * n_rows > _DENSE_CELLS
    plan = Plan(
        names=columns.names,
        n_inputs=n_inputs,
        roles=roles,
        numbers=numbers,
        fill=fill,
        flagged=np.flatnonzero(gap_shares >= _FLAG_SHARE),
        waves=np.array([output for output, _ in waves], dtype=np.intp),
        periods=np.array([period for _, period in waves], dtype=np.float64),
        categories=categories,
        sparse=sparse.issparse(values) or mostly_zeros,
        scaling=Scaling("none", np.empty(0), np.empty(0)),
    )
    del values
    encoded = np.empty((0, len(plan.sources))) if scaling == "none" else plan.encode(columns)
    return plan.rescaled(encoded, scaling, sample_weight)


def _refuse_repeats(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        ordered = sorted(names)
        name = next(a for a, b in pairwise(ordered) if a == b)
        raise ValueError(f"More than one column is called '{name}'. Give each its own name.")


def _medians(values: Any, weights: Vector | None) -> tuple[Vector, Vector]:
    """Return each column's lower median and share of gaps. Sparse columns without gaps get 0."""
    medians, gap_shares = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    outputs: Any = range(values.shape[1])
    if sparse.issparse(values):
        outputs, values = np.unique(values.indices[np.isnan(values.data)]), values.tocsc()
    for output in outputs:
        column = dense(values[:, output : output + 1]).ravel()
        known = ~np.isnan(column)
        column = column[known]
        if weights is None:
            middle = (len(column) - 1) // 2
            column.partition(middle)
            medians[output], gap_shares[output] = column[middle], (~known).sum() / len(known)
        else:
            medians[output] = np.quantile(
                column, 0.5, method="inverted_cdf", weights=weights[known]
            )
            gap_shares[output] = weights[~known].sum() / weights.sum()
    return medians, gap_shares


def _periods(days: Vector) -> list[float]:
    """Return the cycles that the dates go round more than once, and are fine enough to show."""
    distinct = np.unique(days[~np.isnan(days)])
    span, step = np.ptp(distinct), np.diff(distinct).min()
    return [period for period in (_YEAR, _WEEK, _DAY) if span > 1.5 * period and step < period / 2]


def _levels(columns: Columns, position: int, kept: Positions, weights: Vector | None) -> Levels:
    text = as_text_column(columns.get(position))
    text = text._replace(codes=text.codes[kept]).merged()
    shares, chosen = text.counts(weights), np.arange(len(text.values))
    if len(chosen) > _FEW_LEVELS:  # among many, a value seen once teaches nothing about new rows
        chosen = chosen[(text.counts() > 1) | (shares >= 2)]
    ranked = sorted(chosen.tolist(), key=lambda index: (-shares[index], text.values[index]))
    values = sorted(text.values[index] for index in ranked[:MAX_LEVELS])
    return Levels(position, values, bool((text.codes < 0).any()))


def _nothing_to_learn(roles: Sequence[Role], n_rows: int) -> str:
    reasons = "; ".join(f"'{role.name}' {role.reason or 'is constant'}" for role in roles[:8])
    return (
        f"No column is left to learn from in these {n_rows} sample(s): "
        f"{reasons or 'every column is constant'}. Add columns of measurements or categories."
    )
