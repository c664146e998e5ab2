"""Dates in their usual spellings, as days since 1970."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from svmith.data.cells import is_gap

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {name[:n]: number for number, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, 9)}
_TIME = (
    r"(?:(?:,? +|t)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR, _DAY, _NAME = r"(?P<y>\d{4}|\d\d)", r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?"
_SPELLINGS = [
    re.compile(_WEEKDAY + spelling + _TIME, re.ASCII)
    for spelling in (
        r"(?P<y>\d{4})(?P<by>[-/.])(?P<m>\d\d?|[a-z]{3})(?P=by)(?P<d>\d\d?)",
        rf"(?P<first>\d\d?)(?P<by>[-/.])(?P<second>\d\d?)(?P=by){_YEAR}",
        rf"{_DAY}\.?[- /]?{_NAME},?[- /]?{_YEAR}",
        rf"{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
        rf"{_NAME}[- ](?P<y>\d{{4}})",
        r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)",
    )
]
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
ORDERS = ("dmy", "mdy")


def is_date(text: str) -> bool:
    """Tell whether a cell is a date, with day and month in either order."""
    return any(_days(text, order) is not None for order in ORDERS)


def parse_dates(
    texts: Sequence[str], order: str | None, utc: bool = True
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return days since 1970 (NaN for the others), and which are neither date nor gap."""
    days = np.array([_days(text, order, utc) for text in texts], dtype=np.float64)
    bad = np.isnan(days)
    bad[bad] = [not is_gap(texts[index]) for index in np.flatnonzero(bad).tolist()]
    return days, bad


def date_order(texts: Sequence[str], column: str) -> str | None:
    """Return ``"dmy"`` or ``"mdy"`` as the cells show, or None if their spelling needs neither.

    Raises ValueError when both orders fit every cell and give other dates.
    """
    doubtful = None
    votes = dict.fromkeys(ORDERS, 0)
    for text in texts:
        if not _ISO.match(text) and (parts := _SPELLINGS[1].fullmatch(text.strip().lower())):
            first, second = int(parts["first"]), int(parts["second"])
            if max(first, second) > 12:
                votes["dmy" if first > 12 else "mdy"] += 1
            elif first != second:
                doubtful = parts
    if all(votes.values()):
        raise ValueError(
            f"Column '{column}' has {votes['dmy']} dates with the day first and {votes['mdy']} "
            "with the month first. Write them all as year-month-day."
        )
    if any(votes.values()):
        return "dmy" if votes["dmy"] else "mdy"
    if doubtful is None:
        return None
    if doubtful["by"] == ".":  # no country writes month.day.year
        return "dmy"
    raise ValueError(
        f"Column '{column}' has dates such as {doubtful[0]}, and none shows whether the day or "
        "the month comes first. Give --date-order dmy or --date-order mdy (date_order= in "
        "read_table), or write them as year-month-day."
    )


def _days(text: str, order: str | None, utc: bool = True) -> float | None:
    if clock := _CLOCK.fullmatch(text.strip()):  # a time of day or a duration, without a date
        return (
            _hour(clock[1], clock[4]) * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
        ) / 86400
    iso = text if _ISO.match(text) and text[-1].isdigit() else _as_iso(text, order)
    try:
        moment = datetime.fromisoformat(iso)
    except ValueError:
        return None
    return (moment if utc and moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / 86400


def _hour(digits: str, half: str | None) -> int:
    return int(digits) % 12 + 12 * (half.lower() == "pm") if half else int(digits)


def _as_iso(text: str, order: str | None) -> str:
    text = text.strip().lower()
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        return ""
    parts = match.groupdict()
    year, month, day = int(parts["y"]), parts.get("m", ""), parts.get("d", "1")
    if "first" in parts:
        if parts["by"] == "." and len(parts["y"]) + len(parts["first"] + parts["second"]) < 6:
            return ""  # a version number, such as 1.2.10
        day, month = (parts["first"], parts["second"])[:: -1 if order == "mdy" else 1]
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # the POSIX rule
    hour = _hour(parts["hour"] or "0", parts["half"])
    time = f"{hour:02}{parts['rest'] or ':00'}{parts['zone'] or ''}"
    return f"{year:04}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{time}"
