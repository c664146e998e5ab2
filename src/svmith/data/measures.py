"""A column of numbers or dates, read as its role says."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.cells import BOUND, unit_factor
from svmith.data.columns import Columns, Text, as_columns, as_text_column
from svmith.data.dates import ORDERS, Dates, as_days, date_order, parse_dates
from svmith.data.missing import without_missing
from svmith.data.roles import Role, column_roles

_TRUTH = {"true": "1", "false": "0"}


class Measure(NamedTuple):
    """A column's numbers, or its days since 1970."""

    values: Any  # NaN where a cell is missing or unreadable
    unreadable: NDArray[np.intp] = np.empty(0, np.intp)  # the rows
    example: str = ""  # the first such cell


def read_measure(columns: Columns, position: int, role: Role) -> Measure:
    """Read one column. A cell in another unit than the role's is unreadable."""
    column = without_missing(columns.get(position), role.missing)
    is_date = role.kind == "date"
    if not isinstance(column, Text) and is_date == (column.dtype.kind == "M"):
        if is_date:
            return Measure(as_days(column, role.utc))
        unit = columns.units.get(position, "")
        factor = 1.0 if role.unit is None else unit_factor(unit, role.unit)
        if not np.isnan(factor):
            return Measure(column if factor == 1 else column * factor)
        rows = np.flatnonzero(~np.isnan(column))
        return Measure(column * factor, rows, f"{np.nanmax(column):g} {unit}")
    text = as_text_column(column if isinstance(column, Text) else pd.Series(column), [""])
    if is_date:
        dates = _read_dates(text.values, role, columns.date_order)
        values = text.spread(dates.days, np.nan)
        bad = text.spread(dates.bad, False)
    else:
        cells = [_TRUTH.get(cell.lower(), cell) for cell in text.values]
        if role.unit is not None:
            cells = [BOUND.sub("", cell) for cell in cells]
        values, bad, unit, _ = Text(text.codes, cells).numbers(role.spelling, role.unit or None)
        if role.unit == "":
            values *= unit_factor(unit, "")
    rows = np.flatnonzero(bad)
    return Measure(values, rows, text.values[text.codes[rows[0]]][:60] if len(rows) else "")


def _read_dates(cells: list[str], role: Role, given_order: str | None) -> Dates:
    is_format = "%" in (role.spelling or "")
    spelling = role.spelling if is_format else given_order or role.spelling
    spelling = spelling or date_order(cells, role.name)
    dates = parse_dates(cells, spelling, role.utc, role.last_year)
    if dates.bad.any() and spelling in ORDERS:
        # If every cell fits the other order, even those that fit this one mean another day.
        swapped = parse_dates(cells, "mdy" if spelling == "dmy" else "dmy")
        if not swapped.bad.any():
            return dates._replace(days=np.full(len(cells), np.nan), bad=~np.isnan(swapped.days))
    return dates


def read_times(times: Any, role: Role | None = None) -> NDArray[np.float64]:
    """Return numbers or dates of any spelling as numbers in the order of time, or NaN.

    `times` is one column or a frame of one column, and `role` overrules the guess of its role.
    """
    frame = times if isinstance(times, pd.DataFrame) else pd.Series(times).to_frame()
    if frame.dtypes.iloc[0] == "category":
        frame = frame.astype(object)
    columns = as_columns(frame)
    found = role or column_roles(columns)[0]
    if found.kind == "category" or (isinstance(columns.get(0), Text) and not found.used):
        raise ValueError(
            f"The times must be numbers or dates that vary, but begin with '{frame.iloc[0, 0]}'. "
            "Give another column."
        )
    return np.asarray(read_measure(columns, 0, found._replace(utc=True)).values, np.float64)
