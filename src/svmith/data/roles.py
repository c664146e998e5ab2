"""The role of each column, judged from its name and values and never from the labels."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.cells import decimal_mark, is_gap, is_number
from svmith.data.columns import Column, Text, as_columns
from svmith.data.dates import date_order, is_date, parse_dates

USED = ("number", "category", "date")
_FEW_VALUES = 20
_SAMPLE = 200
_MOSTLY = 0.9
_YEARS = range(1500, 2100)

# These match a name in lower case, with single spaces between its words.
_INDEX = re.compile(r"(unnamed( \d+)*|index level \d+|level 0|row ?names?)?")
_ID = re.compile(
    r"(.* )?(id|uuid|guid|identifier)|id .*|(row|user|customer|passenger|patient|sample|record)id"
    r"|(row|record|sample|serial|case|patient|customer|account|invoice|ticket|hospital|phone|"
    r"employee|subject)( code)? (number|no|nr|num)"
)
_COUNTER = re.compile(r"no|nr|number|num|index|idx|row|key|obs|record|sn|s no|sr no|sl no|column 1")
_NAMELESS = re.compile(r"column \d+")
_POSTAL = re.compile(r"(.* )?(zip|zip ?code|post ?code|postal code)")
_REMARK = re.compile(r"(.* )?(comment|note|remark|description|review|text|message)s?")


class Role(NamedTuple):
    """What a column is. Numbers, categories and dates are used; the rest are set aside."""

    name: str
    kind: str  # "number", "category", "date", "id", "index", "text" or "constant"
    reason: str = ""  # why it is set aside, or what else a user should know
    spelling: str | None = None  # of text: the decimal mark, or the order "dmy" or "mdy"
    strays: bool = False  # a few cells are not numbers or dates, and count as gaps
    utc: bool = False  # times are read in UTC, and not on the clock of each cell's own offset

    @property
    def used(self) -> bool:
        """Whether the model sees the column."""
        return self.kind in USED


def column_roles(X: Any) -> list[Role]:
    """Return the role of each column of a data frame or an array.

    A column of numbers is an id only if its name says so too, or if it comes first in a file
    without a header. A plain matrix of numbers, which may have millions of columns, needs no
    roles and gets an empty list.
    """
    columns = as_columns(X)
    if columns.matrix is not None:
        return []
    names = [columns.name(position) for position in range(columns.shape[1])]
    # A lone column is all there is to learn from, whatever it is called.
    telling = columns.names is not None and len(names) > 1
    return [
        _role(name, _words(name) if telling else "?", columns.get(position))
        for position, name in enumerate(names)
    ]


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _role(name: str, words: str, column: Column) -> Role:
    if isinstance(column, Text):
        return _text_role(name, words, column)
    if isinstance(column, pd.arrays.SparseArray):
        zero = [0.0] * (column.sp_index.npoints < len(column))
        return _number_role(name, "?", np.append(column.sp_values, zero))
    if column.dtype.kind == "M":
        return _constant(name, pd.Series(column).nunique()) or Role(name, "date")
    return _number_role(name, words, column)


def _constant(name: str, n_distinct: int) -> Role | None:
    if n_distinct > 1:
        return None
    return Role(name, "constant", "has only one value" if n_distinct else "has no values")


def _number_role(name: str, words: str, column: NDArray[Any]) -> Role:
    known = column[~np.isnan(column)]
    if not len(known) or (known.min() == known.max() and np.isfinite(known[0])):
        if 0 < len(known) < len(column):
            return Role(name, "category", "has one value and gaps")
        return Role(name, "constant", "has only one value" if len(known) else "has no values")
    named = [pattern.fullmatch(words) for pattern in (_INDEX, _COUNTER, _ID, _POSTAL, _NAMELESS)]
    if not any(named) or not (np.isfinite(known) & (known == np.round(known))).all():
        return Role(name, "number")
    is_index, is_counter, is_id, is_postal, is_nameless = named
    n_distinct = len(np.unique(known))
    unique = n_distinct == len(column)
    if is_index and unique:
        return Role(name, "index", "is a saved row index: unnamed, with unique whole numbers")
    consecutive = unique and np.ptp(known) == len(known) - 1 and int(known.min()) not in _YEARS
    if is_counter and consecutive and len(known) >= 10:
        return Role(name, "id", "numbers the rows")
    if is_id and (unique or n_distinct > max(_FEW_VALUES, len(known) / 5)):
        return _named_id(name, n_distinct, len(known))
    if is_id or is_postal:
        return Role(name, "category", "is named as a code")
    if is_nameless and known.min() >= 1000 and n_distinct > _MOSTLY * len(known) > _FEW_VALUES:
        # Ids come first. Amounts of six digits are mostly rounded, and ids are not.
        if is_counter and np.median(known) >= 100_000 and np.mean(known % 10 == 0) < 0.3:
            reason = f"looks like an id: {n_distinct:,} long whole numbers in {len(known):,} rows"
            return Role(name, "id", f"{reason}; to use it, add a header")
        if known.min() >= 10_000:
            return Role(name, "number", "may be an id: if so, leave it out with --ignore")
    return Role(name, "number")


def _named_id(name: str, n_distinct: int, n_known: int) -> Role:
    return Role(name, "id", f"is named as an id, with {n_distinct:,} values in {n_known:,} rows")


def _text_role(name: str, words: str, text: Text) -> Role:
    if not text.declared and (role := _spelled_role(name, words, text)):
        return role
    text = text.merged()
    counts, n_distinct = text.counts(), len(text.values)
    n_known = int(counts.sum())
    if role := _constant(name, n_distinct + (0 < n_known < len(text.codes))):
        return role
    sample = text.values[:_SAMPLE]
    n_words = np.mean([len(value.split()) for value in sample])
    unique = n_distinct == n_known >= 10
    if _ID.fullmatch(words) and (unique or n_distinct > max(_FEW_VALUES, n_known / 5)):
        return _named_id(name, n_distinct, n_known)
    if _REMARK.fullmatch(words) and n_words >= 3 and n_distinct > 5 and counts.min() == 1:
        return Role(name, "text", "is free text")
    varied = n_distinct > max(_FEW_VALUES, n_known / 2) and counts[counts >= 5].sum() < n_known / 4
    if not (unique or varied):
        return Role(name, "category")
    spread = f"{n_distinct:,} different values in {n_known:,} rows"
    if 2 * sum(map(is_number, sample)) > len(sample):
        return Role(name, "text", f"mixes numbers with codes or with several units: {spread}")
    if n_words > 1.05:
        return Role(name, "text", f"is free text: {spread}")
    return Role(name, "id", f"looks like an id: {spread}")


def _spelled_role(name: str, words: str, text: Text) -> Role | None:
    """Return the role of text that spells numbers or dates, or None for other text."""
    sample = [value for value in text.values[:_SAMPLE] if not is_gap(value)]
    spelling: str | None
    if 2 * sum(map(is_number, sample)) > len(sample):
        spelling = decimal_mark(text.values)
        values, bad = text.numbers(spelling)
        role = _number_role(name, words, values)
    elif 2 * sum(map(is_date, sample)) > len(sample):
        spelling = date_order(text.values, name)
        days, odd = parse_dates(text.values, spelling)
        values, bad = text.spread(days, np.nan), text.spread(odd, False)
        role = _constant(name, len(np.unique(days[~np.isnan(days)]))) or Role(name, "date")
    else:
        return None
    if not bad.any():
        return role._replace(spelling=spelling)
    known = values[~np.isnan(values)]
    n_distinct, n_words = len(np.unique(known)), len(np.unique(text.codes[bad]))
    slips = n_distinct > 5 and len(known) >= _MOSTLY * (len(known) + bad.sum())
    # A word such as "unknown" or "<0.1" may stand in for any share of a measurement.
    stand_ins = n_distinct > 10 and (n_words <= 5 or (known != np.round(known)).any())
    # Otherwise these are codes, or a short scale with a word in it: 1, 2, 3, "more".
    if role.kind not in ("number", "date") or not (slips or stand_ins):
        return None
    example = text.values[text.codes[bad.argmax()]]
    reason = f"has text such as '{example[:40]}' in {bad.sum():,} of its rows, read as gaps"
    return Role(name, role.kind, reason, spelling, strays=True)
