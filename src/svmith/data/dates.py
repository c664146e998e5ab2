"""Dates and times in their usual formats, parsed by pandas, as days since 1970.

Cells are grouped by their shape, which is their punctuation with ``0`` for a digit and ``a`` for
a letter. Each group is tried only in the few formats that have its shape.
"""

import re
import string
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, lru_cache
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.cells import is_missing

ORDERS = ("dmy", "mdy")
POSIX_LAST_YEAR = 2068
# %1 and %2 are the day and the month, in the column's order. %Y also stands for %y, and %b for %B.
_DAYS = (
    *("%1/%2/%Y", "%1-%2-%Y", "%1.%2.%Y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y"),
    *("%d %b %Y", "%d/%b/%Y", "%d%b%Y", "%d. %b %Y", "%b %d %Y", "%b-%d-%Y", "%Y-%b-%d"),
    *("%Y/%b/%d", "%Y %b %d", "%b %Y", "%b-%Y", "%Y-%m", "%Y/%m", "%m/%Y"),
)
_HALF_DAYS = ("%I:%M %p", "%I:%M%p", "%I:%M:%S %p", "%I:%M:%S%p")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%H.%M.%S", *_HALF_DAYS)
_ZONES = ("", "%z", " %z", " UTC", " GMT", " UTC%z", " GMT%z")
_LOG_FORMATS = ("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S UTC %Y", "%a %b %d %H:%M:%S %z %Y")
_SHAPES = str.maketrans(string.digits + string.ascii_letters + "+", "0" * 10 + "a" * 52 + "-")
_NOT_DATES = ("0.0.00", "00.0.00", "0.00.00", "0000-0", "0000/0", "0/0000")  # versions and codes
_ORNAMENTS = re.compile(r"(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b\.?|(?<=[a-z])\.|,(?= )", re.IGNORECASE)
_DURATION = re.compile(r"-?0{1,5}:00(:00(\.0+)?)?")


class Dates(NamedTuple):
    """Cells as dates."""

    days: NDArray[np.float64]  # NaN where a cell is missing or `bad`
    bad: NDArray[np.bool_]
    short: NDArray[np.bool_]  # whether the year has only two digits


@lru_cache(4096)
def is_date(text: str) -> bool:
    """Tell whether a cell is a date or a time, with day and month in either order."""
    shape = text.strip().translate(_SHAPES)
    if "0" not in shape or not (_DURATION.fullmatch(shape) or _formats(_tidy(text), "dmy")):
        return False  # without the cost of a call to pandas
    return count_dates([text]) == 1


def count_dates(texts: Sequence[str]) -> int:
    """Count the cells that are dates or missing, with day and month in either order."""
    others = np.array(texts, dtype=object)
    for order in ORDERS:
        others = others[parse_dates(others.tolist(), order).bad] if len(others) else others
    return len(texts) - len(others)


def parse_dates(
    texts: Sequence[str], spelling: str | None, utc: bool = False, last_year: int = POSIX_LAST_YEAR
) -> Dates:
    """Return each cell's days since 1970, on its own clock or in UTC.

    `spelling` is one of `ORDERS`, or a format of `strptime` to try before the usual ones. A year
    of two digits lies in the hundred years up to `last_year`. A time alone is a duration.
    """
    cells = np.array([text.strip() for text in texts], dtype=object)
    days = np.full(len(cells), np.nan)
    short = np.zeros(len(cells), dtype=bool)

    def fill(rows: NDArray[np.intp], formats: Sequence[str]) -> None:
        for form in formats:
            if len(rows := rows[np.isnan(days[rows])]):
                days[rows] = _parse(cells[rows], form, utc, last_year)
                short[rows] = "%y" in form

    if spelling and spelling not in ORDERS:
        fill(np.arange(len(cells)), [spelling])
    for shape, rows in _by_shape(cells):
        if _DURATION.fullmatch(shape):
            clocks = cells[rows] + ":00" * (shape.count(":") == 1)
            days[rows] = pd.to_timedelta(clocks, errors="coerce").total_seconds() / 86400
        elif formats := _formats(_tidy(cells[rows[0]]), "mdy" if spelling == "mdy" else "dmy"):
            if "aa" in shape or ", " in shape:
                cells[rows] = [_tidy(cell) for cell in cells[rows]]
            fill(rows, formats)
    bad = np.isnan(days)
    short[bad] = False
    bad[bad] = [not is_missing(cell) for cell in cells[bad]]
    return Dates(days, bad, short)


def date_order(texts: Sequence[str], column: str) -> str | None:
    """Return ``"dmy"`` or ``"mdy"`` as the cells show, or None if their format needs neither.

    Raises ValueError when both orders fit every cell and give other dates.
    """
    # The times of day would only add to the cells to parse.
    days = (text.partition(" ")[0].rstrip(",") for text in texts if text[:1].isdigit())
    cells = [day for day in dict.fromkeys(days) if not day[:3].isdigit()]
    day_first, month_first = (parse_dates(cells, order).days for order in ORDERS)
    n_day_first = (np.isnan(month_first) > np.isnan(day_first)).sum()
    n_month_first = (np.isnan(day_first) > np.isnan(month_first)).sum()
    if n_day_first and n_month_first:
        raise ValueError(
            f"Column '{column}' has dates with the day first ({n_day_first}) and with the month "
            f"first ({n_month_first}). Write them all as year-month-day."
        )
    if n_day_first or n_month_first:
        return "dmy" if n_day_first else "mdy"
    if not (differ := np.abs(day_first - month_first) > 0).any():
        return None
    if "." in (example := cells[differ.argmax()])[:3]:  # no country writes month.day.year
        return "dmy"
    raise ValueError(
        f"Column '{column}' has dates such as {example}, and none shows whether the day or "
        "the month comes first. Give --date-order dmy or --date-order mdy (date_order= in "
        "read_table), or write them as year-month-day."
    )


def year_range(dates: Dates) -> tuple[int, int]:
    """Return the first and last year of some dates, with a century for years of two digits.

    Those are taken to lie as close together as they can, and to begin by next year.
    """
    known = dates.days[dates.short if dates.short.any() else ~np.isnan(dates.days)]
    years = np.unique(known.astype("M8[D]").astype("M8[Y]")).astype(int) + 1970
    if not dates.short.any():
        return int(years[0]), int(years[-1])
    steps = np.diff(years, append=years[0] + 100)
    first = int(np.roll(years, -1)[steps.argmax()])
    first -= 100 * (first > datetime.now().year + 1)
    return first, first + 100 - int(steps.max())


def as_days(dates: Any, utc: bool = False) -> NDArray[np.float64]:
    """Return pandas timestamps as days since 1970, on their own clock or in UTC."""
    if dates.tz is not None:
        dates = dates.tz_convert(None) if utc else dates.tz_localize(None)
    return (dates.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s") / 86400


def as_timestamps(days: NDArray[np.float64]) -> Any:
    """Return days since 1970 as pandas timestamps, to the millisecond."""
    return pd.to_datetime((days * 86_400_000).round(), unit="ms")


def _parse(cells: NDArray[Any], form: str, utc: bool, last_year: int) -> NDArray[np.float64]:
    stamps = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    if "%z" in form and not utc:  # pandas keeps no offsets that differ, so skip over them
        before, _, after = form.partition("%z")
        clocks = [cell[: cell.rindex(" ", 0, -5)] + cell[-5:] for cell in cells] if after else cells
        local = pd.to_datetime(clocks, format=before.rstrip() + after, errors="coerce", exact=False)
        stamps = local.where(stamps.notna())
    if "%y" in form:
        stamps = stamps.where(stamps.year <= last_year, stamps - pd.DateOffset(years=100))
        stamps = stamps.where(stamps.year > last_year - 100, stamps + pd.DateOffset(years=100))
    if form in ("%Y-%m", "%Y/%m", "%m/%Y"):  # 4711-03 is a code
        stamps = stamps.where((stamps.year >= 1800) & (stamps.year < 2200))
    days = as_days(stamps.array)
    return days if "%y" in form.lower() else days - as_days(pd.array([datetime(1900, 1, 1)]))


def _tidy(cell: str) -> str:
    """Drop what no format allows for: ``Sept. 3rd, 2020`` becomes ``Sep 3 2020``."""
    return " ".join(_ORNAMENTS.sub("", cell).split())


def _by_shape(cells: NDArray[Any]) -> Iterator[tuple[str, NDArray[np.intp]]]:
    joined = "\0".join(cells).translate(_SHAPES).split("\0")
    apart = joined if len(joined) == len(cells) else [cell.translate(_SHAPES) for cell in cells]
    codes, shapes = pd.factorize(np.array(apart, dtype=object))
    groups = np.split(codes.argsort(), np.bincount(codes).cumsum())
    return zip(shapes, groups, strict=False)


def _outline(text: str) -> str:
    """Return the shape with one symbol for each run of digits, letters or spaces."""
    return "".join(symbol for symbol, _ in groupby(text.translate(_SHAPES)))


def _formats(cell: str, order: str) -> list[str]:
    """Return the usual formats that could spell a cell, the likeliest first."""
    if len(cell) > 60 or cell.translate(_SHAPES) in _NOT_DATES:
        return []
    first, second = ("%d", "%m") if order == "dmy" else ("%m", "%d")
    found: list[str] = []
    for form in _outlines().get(_outline(cell), ()):
        form = form.replace("%1", first).replace("%2", second)
        spelled = [form, form.replace("%b", "%B")]
        spelled += [x.replace("%a", "%A") for x in spelled]
        if "%d" in form.partition("%Y")[0]:
            spelled += [x.replace("%Y", "%y") for x in spelled]
        found += dict.fromkeys(spelled)
    return found


@cache
def _outlines() -> dict[str, list[str]]:
    """Map each outline to the formats that have it."""
    sample = datetime(2001, 2, 3)

    def outline(form: str, offset: str = "") -> str:
        form = form.replace("%1", "%d").replace("%2", "%m")
        return _outline(sample.strftime(form.replace("%z", offset)))

    times = {("", "")}
    for joint, clock, zone, offset in product(" T:", _CLOCKS, _ZONES, ("+01", "+01:00", "Z")):
        times.add((joint + clock + zone, outline(joint + clock + zone, offset)))
    formats: dict[str, list[str]] = {}
    for day in (*_DAYS, *(f"%a {day}" for day in _DAYS)):
        start = outline(day)
        for time, end in sorted(times):
            formats.setdefault(start + end, []).append(day + time)
    for form in (*_LOG_FORMATS, *_HALF_DAYS):
        formats.setdefault(outline(form, "+01"), []).append(form)
    return formats
