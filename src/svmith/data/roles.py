"""The role of each column, judged from its name and values and never from the labels."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.cells import BOUND, decimal_mark, is_missing, is_number
from svmith.data.columns import Column, Columns, Text, as_columns, as_text_column
from svmith.data.dates import (
    ORDERS,
    POSIX_LAST_YEAR,
    count_dates,
    date_order,
    parse_dates,
    year_range,
)
from svmith.data.missing import Declared, missing_by_column, without_missing
from svmith.data.names import find_column

USED = ("number", "category", "date")
_SET_ASIDE = {"id": "id", "index": "index", "text": "text", "ignore": "ignored"}
_FEW_VALUES = 20
_SENTENCE = 4  # words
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
_SUBJECT = re.compile(r"(patient|subject|participant|person|speaker|user|customer|client)( name)?")
_COUNTER = re.compile(r"no|nr|number|num|index|idx|row|key|obs|record|sn|s no|sr no|sl no|column 1")
_NAMELESS = re.compile(r"column \d+")
_POSTAL = re.compile(r"(.* )?(zip|zip ?code|post ?code|postal code)")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_REMARK = re.compile(r"(.* )?(comment|note|remark|description|review|text|message)s?")


class Role(NamedTuple):
    """What a column is. Numbers, categories and dates are used; the rest are set aside.

    A search may find that a column of "text" helps, and then uses it under the kind "words".
    """

    name: str
    kind: str  # "number", "category", "date", "id", "index", "text", "constant" or "ignored"
    reason: str = ""  # why it is set aside, or what else a user should know
    spelling: str | None = None  # a decimal mark, a date order or format, or "exact" for categories
    strays: bool = False  # a few cells are not numbers or dates, and count as missing
    utc: bool = False  # times are read in UTC, and not on the clock of each cell's own offset
    unit: str | None = None  # of the numbers; None takes any one unit, and no bounds
    last_year: int = POSIX_LAST_YEAR  # that two digits can stand for
    missing: Declared = None  # the values that the user declared as missing
    instead: str = ""  # the role to declare if the guess that `reason` tells of is wrong

    @property
    def used(self) -> bool:
        """Whether the model sees the column."""
        return self.kind in (*USED, "words")


def column_roles(X: Any, roles: Mapping[Any, str] | None = None, missing: Any = None) -> list[Role]:
    """Return the role of each column of a data frame or an array.

    A column of numbers is an id only if its name says so too, or if it comes first in a file
    without a header. A plain matrix of numbers, which may have millions of columns, needs no
    roles and gets an empty list unless something is declared.

    `roles` overrules the guess for some columns, given by name or by number from 1. `missing`
    lists the values that stand for a missing one, or maps columns to such lists.
    """
    columns = as_columns(X)
    if columns.matrix is not None and not roles and missing is None:
        return []
    if sparse.issparse(columns.matrix):
        raise ValueError(
            "A sparse matrix takes no roles or missing values. Drop the columns that you do not "
            "want, and store NaN for a missing value."
        )
    names = [columns.name(position) for position in range(columns.shape[1])]
    declared = {find_column(column, names): kind for column, kind in (roles or {}).items()}
    if columns.matrix is not None:
        declared = dict.fromkeys(range(len(names)), "number") | declared
    return [
        _column_role(columns, position, declared.get(position), values)
        for position, values in enumerate(missing_by_column(missing, names, strict=True))
    ]


def as_flag(name: str, kind: str) -> str:
    """Return the flag that gives a column a role."""
    return f"--as {shlex.quote(f'{name}={kind}')}"


def _column_role(columns: Columns, position: int, declared: str | None, missing: Declared) -> Role:
    name = columns.name(position)
    column = without_missing(columns.get(position), missing)
    if declared is not None:
        role = _declared_role(name, declared, column, columns.date_order)
    else:
        # A lone column is all there is to learn from, whatever it is called.
        telling = columns.names is not None and columns.shape[1] > 1
        role = _guessed_role(name, _words(name) if telling else "?", column, columns.date_order)
    return role._replace(unit=role.unit or columns.units.get(position, ""), missing=missing)


def _declared_role(name: str, declared: str, column: Column, order: str | None) -> Role:
    kind, _, spelling = str(declared).partition(":")
    if declared in _SET_ASIDE:
        return Role(
            name, _SET_ASIDE[kind], f"is {'text' if kind == 'text' else 'set aside'}, as declared"
        )
    if kind not in USED or (spelling and (kind != "date" or not _is_format(spelling))):
        raise ValueError(
            f"The role '{declared}' of '{name}' is unknown. Choose one of "
            f"{', '.join([*USED, *_SET_ASIDE])}, or a date with its format, such as date:%d/%m/%Y."
        )
    if kind == "category":
        return Role(name, kind, spelling="exact")
    if not isinstance(column, Text) and (kind == "date") == (column.dtype.kind == "M"):
        return _guessed_role(name, "?", column, order) if kind == "date" else Role(name, kind)
    text = as_text_column(column)
    if kind == "date":
        compact = "%Y%m%d" if "".join(text.values).isdigit() else None
        role, values, bad = _as_dates(name, text, spelling or compact or order)
    else:
        role, values, bad = _as_numbers(name, "?", text._replace(declared=False))
    if bad.any() and np.isnan(values).all():
        raise ValueError(
            f"Column '{name}' is declared as {declared}, but holds cells such as "
            f"'{text.values[text.codes[bad.argmax()]][:60]}'. Give another role or format."
        )
    return _with_strays(role._replace(kind=kind), text, bad)._replace(instead="")


def _is_format(spelling: str) -> bool:
    return spelling in ORDERS or "%" in spelling


def names_subject(name: str) -> bool:
    """Whether a column's name says that it identifies something, such as a patient."""
    words = _words(name)
    return bool(_ID.fullmatch(words) or _SUBJECT.fullmatch(words))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _guessed_role(name: str, words: str, column: Column, order: str | None) -> Role:
    if isinstance(column, Text):
        spelled = None if column.declared else _spelled_role(name, words, column, order)
        return spelled or _text_role(name, words, column)
    if isinstance(column, pd.arrays.SparseArray):
        zero = [0.0] * (column.sp_index.npoints < len(column))
        return _number_role(name, "?", np.append(column.sp_values, zero))
    if isinstance(column, pd.arrays.DatetimeArray):
        stamps = column.dropna().unique()
        if len(stamps) < 2:
            return _constant(name, len(stamps))
        return _date_role(name, stamps.min().year, stamps.max().year)
    return _number_role(name, words, column)


def _date_role(name: str, first_year: int, last_year: int) -> Role:
    """Later years of two digits will be those of the hundred years around these."""
    return Role(name, "date", last_year=int(first_year + last_year + 100) // 2)


def _constant(name: str, n_values: int) -> Role:
    return Role(name, "constant", "has only one value" if n_values else "has no values")


def _number_role(name: str, words: str, column: NDArray[Any]) -> Role:
    known = column[~np.isnan(column)]
    if not len(known) or (known.min() == known.max() and np.isfinite(known[0])):
        if 0 < len(known) < len(column):
            return Role(name, "category", "has one value, and missing values")
        return _constant(name, len(known))
    named = [pattern.fullmatch(words) for pattern in (_INDEX, _COUNTER, _ID, _POSTAL, _NAMELESS)]
    if not any(named) or not (np.isfinite(known) & (known == np.round(known))).all():
        return Role(name, "number")
    is_index, is_counter, is_id, is_postal, is_nameless = named
    n_distinct = len(np.unique(known))
    unique = n_distinct == len(column)
    if is_index and unique:
        reason = "is a saved row index: unnamed, with unique whole numbers"
        return Role(name, "index", reason, instead="number")
    consecutive = unique and np.ptp(known) == len(known) - 1 and int(known.min()) not in _YEARS
    if is_counter and consecutive and len(known) >= 10:
        return Role(name, "id", "numbers the rows", instead="number")
    if is_id and (unique or n_distinct > max(_FEW_VALUES, len(known) / 5)):
        return _named_id(name, n_distinct, len(known), "number")
    if is_id or is_postal:
        return Role(name, "category", "is named as a code", instead="number")
    if is_nameless and known.min() >= 1000 and n_distinct > _MOSTLY * len(known) > _FEW_VALUES:
        # Ids come first. Amounts of six digits are mostly rounded, and ids are not.
        if is_counter and np.median(known) >= 100_000 and np.mean(known % 10 == 0) < 0.3:
            reason = f"looks like an id: {n_distinct:,} long whole numbers in {len(known):,} rows"
            return Role(name, "id", reason, instead="number")
        if known.min() >= 10_000:
            return Role(name, "number", "may be an id", instead="id")
    return Role(name, "number")


def _named_id(name: str, n_distinct: int, n_known: int, instead: str) -> Role:
    reason = f"is named as an id, with {n_distinct:,} values in {n_known:,} rows"
    return Role(name, "id", reason, instead=instead)


def _text_role(name: str, words: str, text: Text) -> Role:
    joined = text.joined_spellings()
    text = text.merged()
    counts = text.counts()
    n_distinct = len(text.values)
    n_known = int(counts.sum())
    if n_distinct + (0 < n_known < len(text.codes)) < 2:
        return _constant(name, n_distinct)
    sample = text.values[:_SAMPLE]
    n_words = np.mean([len(x.split()) + len(_UNSPACED.findall(x)) / 4 for x in sample])
    unique = n_distinct == n_known >= 10
    if _ID.fullmatch(words) and (unique or n_distinct > max(_FEW_VALUES, n_known / 5)):
        return _named_id(name, n_distinct, n_known, "category")
    if _REMARK.fullmatch(words) and n_words >= 3 and n_distinct > 5 and counts.min() == 1:
        return Role(name, "text", "is free text", instead="category")
    varied = n_distinct > max(_FEW_VALUES, n_known / 2) and counts[counts >= 5].sum() < n_known / 4
    # Sentences stay free text if some were copied, or if one stock answer fills many rows.
    varied |= n_words >= _SENTENCE and (counts < 5).sum() > max(_FEW_VALUES, n_distinct / 2)
    if not (unique or varied):
        return Role(name, "category", joined, instead="category" if joined else "")
    if 2 * sum(map(is_number, sample)) > len(sample):
        kind, reason = "text", "mixes numbers with codes or with several units"
    elif n_words > 1.05:
        kind, reason = "text", "is free text"
    else:
        kind, reason = "id", "looks like an id"
    reason += f": {n_distinct:,} different values in {n_known:,} rows"
    return Role(name, kind, reason, instead="category")


def _spelled_role(name: str, words: str, text: Text, order: str | None) -> Role | None:
    """Return the role of text that spells numbers or dates, or None for other text."""
    only_digits = "".join(text.values).isdigit()
    text = text.without([text.values[index] for index in np.flatnonzero(text.counts() == 0)])
    sample = [value for value in text.values[:_SAMPLE] if not is_missing(value)]
    if 2 * sum(map(is_number, sample)) > len(sample):
        role, values, bad = _as_numbers(name, words, text)
    elif 2 * count_dates(sample) > len(sample):
        role, values, bad = _as_dates(name, text, order)
    else:
        return None
    if only_digits and not role.reason:
        return role._replace(reason="holds digits as text, read as numbers", instead="category")
    if not bad.any():
        return role
    known = values[~np.isnan(values) & ~bad]
    n_distinct = len(np.unique(known))
    n_words = len(np.unique(text.codes[bad]))
    slips = n_distinct > 5 and len(known) >= _MOSTLY * (len(known) + bad.sum())
    # A word such as "unknown" or "<0.1" may stand in for any share of a measurement.
    stand_ins = n_distinct > 10 and (n_words <= 5 or (known != np.round(known)).any())
    # Otherwise these are codes, or a short scale with a word in it: 1, 2, 3, "more".
    if role.kind not in ("number", "date") or not (slips or stand_ins):
        return None
    return _with_strays(role, text, bad)


def _as_numbers(name: str, words: str, text: Text) -> tuple[Role, NDArray[Any], NDArray[np.bool_]]:
    """Return the role of text read as numbers, its values, and which rows hold no plain number."""
    mark = decimal_mark(text.values)
    values, bad, unit, doubt = text.numbers(mark)
    role = _number_role(name, words, values)._replace(spelling=mark, unit=unit)
    if doubt:
        role = role._replace(reason=doubt, instead="category")
    return role, values, bad


def _as_dates(
    name: str, text: Text, spelling: str | None
) -> tuple[Role, NDArray[Any], NDArray[np.bool_]]:
    """Return the role of text read as dates, its days, and which rows hold no date."""
    spelling = spelling or date_order(text.values, name)
    dates = parse_dates(text.values, spelling)
    n_distinct = len(np.unique(dates.days[~np.isnan(dates.days)]))
    role = _constant(name, n_distinct)
    if n_distinct > 1:
        first, last = year_range(dates)
        role = _date_role(name, first, last)._replace(spelling=spelling)
        if dates.short.any():
            reason = f"has years of two digits, read as {first} to {last}"
            role = role._replace(reason=reason, instead="date:FORMAT")
    return role, text.spread(dates.days, np.nan), text.spread(dates.bad, False)


def _with_strays(role: Role, text: Text, bad: NDArray[np.bool_]) -> Role:
    """Say how the `bad` rows are read: a bound as its number, and other text as missing."""
    is_bound = [bool(BOUND.match(x)) and is_number(BOUND.sub("", x)) for x in text.values]
    bounds = bad & text.spread(np.array(is_bound, dtype=bool), False)
    strays = bad & ~bounds
    reasons = [role.reason] if role.reason else []
    for rows, what, how in ((bounds, "bounds", "the bound"), (strays, "text", "missing")):
        if rows.any():
            example = text.values[text.codes[rows.argmax()]][:40]
            reasons.append(
                f"has {what} such as '{example}' in {rows.sum():,} of its rows, read as {how}"
            )
    instead = role.instead or "category"
    return role._replace(reason="; ".join(reasons), strays=bool(strays.any()), instead=instead)
