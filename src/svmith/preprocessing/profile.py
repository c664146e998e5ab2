"""What the training columns were like, and how new rows differ from them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.names import listing
from svmith.data.roles import Role
from svmith.preprocessing.encoders.one_hot import OneHot
from svmith.preprocessing.inputs import Inputs, Positions
from svmith.preprocessing.invariants import require, require_numbers, require_sorted_positions
from svmith.preprocessing.scaling import Vector, column_ranges

MIN_ROWS = 20  # fewer rows may all be unusual by chance
_MIN_UNREADABLE = 3  # where training had none, so many are no chance
_ORDERS = {"dmy": " with the day first", "mdy": " with the month first"}
_WHOLE = 0.9  # this share of a column's values stands for the column


class Profile(NamedTuple):
    """The range and the share of missing values of each column of numbers or dates.

    A column's unit is in its `Role`, and its levels are in the `OneHot` encoder.
    """

    columns: Positions
    low: Vector
    high: Vector
    rising: NDArray[np.bool_]  # a counter or a time, which later rows will exceed
    missing_shares: Vector
    unseen_shares: Vector  # for each column of categories, the share that is too rare for a level

    @classmethod
    def fit(cls, inputs: Inputs, columns: Positions, one_hot: OneHot | None) -> Profile:
        values = inputs.numbers(columns)
        low, high = column_ranges(values)
        rising = np.zeros(len(columns), dtype=bool)
        if not sparse.issparse(values):
            rising = ~(values[1:] < values[:-1]).any(axis=0) & (
                (values[1:] > values[:-1]).sum(axis=0) > 2
            )
        missing_shares = _count(values, np.isnan(_entries(values))) / inputs.n_rows
        unseen = [
            n_unseen / max(n_known, 1) for _, n_known, n_unseen, _ in _unseen(inputs, one_hot)
        ]
        return cls(columns, low, high, rising, missing_shares, np.array(unseen, np.float64))

    def check(self, n_inputs: int, one_hot: OneHot | None) -> None:
        require_sorted_positions(self.columns, n_inputs)
        for numbers in (self.low, self.high, self.missing_shares):
            require_numbers(numbers, self.columns.shape, "the profile")
        require(self.rising.shape == self.columns.shape, "the profile is miscounted")
        require_numbers(
            self.unseen_shares, (len(one_hot.columns) if one_hot else 0,), "the profile"
        )

    def far_limits(self) -> tuple[Vector, Vector]:
        """Return the values beyond which a column has more likely changed its unit than drifted.

        They lie half the range, and a quarter of the limit itself, beyond each limit. A tenth of
        the least value of a positive column is far too.
        """
        half = self.high / 2 - self.low / 2
        lower = self.low - np.maximum(half, np.abs(self.low) / 4)
        upper = self.high + np.maximum(half, np.abs(self.high) / 4)
        lower = np.where(self.low > 0, np.maximum(lower, self.low / 10), lower)
        return lower, np.where(self.rising, np.inf, upper)


class Difference(NamedTuple):
    """One way in which a column of new rows is unlike the training rows."""

    # A "column" is unlike as a whole, so that its answers mean little. "cells" were lost, and
    # "rows" are merely unusual.
    extent: Literal["column", "cells", "rows"]
    message: str


class Comparison:
    """Counts, over any number of blocks, how new rows differ from a profile."""

    def __init__(self, profile: Profile, one_hot: OneHot | None, roles: Sequence[Role]) -> None:
        self.profile = profile
        self.one_hot = one_hot
        self.roles = roles
        self.n_rows = 0
        self._numbers = np.zeros((4, len(profile.columns)))  # missing, outside, far, fractions
        self._known: Counter[int] = Counter()  # of categories, by position
        self._odd: Counter[int] = Counter()  # unreadable cells or unseen categories
        self._examples: dict[int, str] = {}
        self._name: Callable[[int], str] = str

    def add(self, inputs: Inputs) -> None:
        """Count a block of rows, which the encoders have read."""
        profile = self.profile
        self.n_rows += inputs.n_rows
        self._name = inputs.columns.name
        values = inputs.numbers(profile.columns)
        entries = _entries(values)
        at = values.indices if sparse.issparse(values) else slice(None)
        outside = (entries < profile.low[at]) | (entries > profile.high[at])
        self._numbers[0] += _count(values, np.isnan(entries))
        if outside.any():
            lower, upper = profile.far_limits()
            self._numbers[1] += _count(values, outside)
            self._numbers[2] += _count(values, (entries < lower[at]) | (entries > upper[at]))
        if any(role.unit == "%" for role in self.roles):
            self._numbers[3] += _count(values, (np.abs(entries) <= 1) & (entries != 0))
        for position, measure in inputs.measures.items():
            if len(measure.unreadable):
                self._odd[position] += len(measure.unreadable)
                row = inputs.columns.row_number(measure.unreadable[0])
                self._examples.setdefault(position, f"'{measure.example}' in row {row:,}")
        for position, n_known, n_unseen, example in _unseen(inputs, self.one_hot):
            self._known[position] += n_known
            if n_unseen:
                self._odd[position] += n_unseen
                self._examples.setdefault(position, f"'{example}'")

    def differences(self) -> list[Difference]:
        """Return what sets apart the rows so far."""
        return [*self._in_numbers(), *self._in_categories()]

    def _in_numbers(self) -> Iterator[Difference]:
        profile = self.profile
        missing, outside, far, fractions = self._numbers
        known = self.n_rows - missing
        is_far = (known >= MIN_ROWS) & (outside >= _WHOLE * known) & (far >= known / 2)
        is_small = (known >= MIN_ROWS) & (fractions >= _WHOLE * known) & (profile.high > 10)
        is_empty = self._is_nearly_empty(known) & (profile.missing_shares < 0.5)
        has_far = far > (1 - _WHOLE) * known
        is_odd = np.isin(profile.columns, list(self._odd)) if self._odd else False
        for index in np.flatnonzero(has_far | is_small | is_empty | is_odd).tolist():
            position = int(profile.columns[index])
            role = self.roles[position] if self.roles else Role("", "number")
            column = f"Column '{self._name(position)}'"
            span = f"{profile.low[index]:g} to {profile.high[index]:g}"
            if self._odd[position]:
                yield self._unreadable(position, role, known[index], profile.missing_shares[index])
            elif is_empty[index]:
                yield self._empty(position, known[index])
            if is_small[index] and role.unit == "%":
                yield Difference(
                    "column",
                    f"{column} held percentages from {span} in training, but holds fractions.",
                )
            elif has_far[index] and role.kind == "number":
                yield Difference(
                    "column" if is_far[index] else "rows",
                    f"{column} ran from {span} in training, but {self._share(far[index])} a value "
                    "far outside that range.",
                )

    def _unreadable(self, position: int, role: Role, n_read: int, share: float) -> Difference:
        """`share` is that of missing values in training, which includes its stray words."""
        n_odd = self._odd[position]
        enough = MIN_ROWS if role.strays else np.clip(self.n_rows / 2, _MIN_UNREADABLE, MIN_ROWS)
        is_lost = n_odd >= max(enough, _WHOLE * (n_odd + n_read))
        is_usual = role.strays and share > 0.5
        expected = role.kind + (f" in {role.unit}" if role.unit not in (None, "", "?") else "")
        if role.spelling in _ORDERS:
            expected += f"{_ORDERS[role.spelling]}, unless given --date-order"
        return Difference(
            "column" if is_lost and not is_usual else "cells",
            f"Column '{self._name(position)}' holds {self._examples[position]}, where the model "
            f"expects a {expected}. {self._share(n_odd)} such a cell, read as missing.",
        )

    def _is_nearly_empty(self, n_known: Any) -> Any:
        return (self.n_rows >= MIN_ROWS) & (self.n_rows - n_known >= _WHOLE * self.n_rows)

    def _empty(self, position: int, n_known: float) -> Difference:
        return Difference(
            "cells",
            f"Column '{self._name(position)}' is empty in {self.n_rows - n_known:,.0f} of "
            f"{self.n_rows:,} rows, unlike in training.",
        )

    def _in_categories(self) -> Iterator[Difference]:
        if self.one_hot is None:
            return
        for index, position in enumerate(self.one_hot.columns.tolist()):
            column = f"Column '{self._name(position)}'"
            n_known = self._known[position]
            if n_unseen := self._odd[position]:
                judged = n_known >= MIN_ROWS and self.profile.unseen_shares[index] < 1 / 3
                yield Difference(
                    "column" if judged and n_unseen >= _WHOLE * n_known else "rows",
                    f"{column} holds categories that the model does not know, such as "
                    f"{self._examples[position]}: {self._share(n_unseen)} one. It knows "
                    f"{listing(self.one_hot.levels[index]) or 'none'}.",
                )
            elif self._is_nearly_empty(n_known) and not self.one_hot.has_missing[index]:
                yield self._empty(position, n_known)

    def _share(self, count: float) -> str:
        return f"{count:,.0f} of {self.n_rows:,} rows {'has' if count == 1 else 'have'}"


def _unseen(inputs: Inputs, one_hot: OneHot | None) -> Iterator[tuple[int, int, int, str]]:
    """Yield each category column's position, rows with a value, unseen ones, and an example."""
    for position, levels in (
        zip(one_hot.columns.tolist(), one_hot.levels, strict=True) if one_hot else ()
    ):
        text, places = inputs.categories(position, levels)
        counts = text.counts()
        unseen = np.where(places < 0, counts, 0)
        example = text.values[unseen.argmax()][:60] if unseen.any() else ""
        yield position, int(counts.sum()), int(unseen.sum()), example


def _entries(values: Any) -> NDArray[np.float64]:
    return np.asarray(values.data if sparse.issparse(values) else values)


def _count(values: Any, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Count the chosen ones among `_entries`, in each column."""
    if sparse.issparse(values):
        return np.bincount(values.indices[chosen], minlength=values.shape[1])
    return np.count_nonzero(chosen, axis=0) if chosen.any() else np.zeros(values.shape[1], np.intp)
