"""A column of numbers or dates, read as its role says."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd

from svmith.data.columns import Column, Text, as_days, as_text_column
from svmith.data.dates import date_order, parse_dates
from svmith.data.roles import Role

_TRUTH = {"true": "1", "false": "0"}


def read_measure(column: Column, role: Role, row_number: Callable[[int], int]) -> Any:
    """Return a column's numbers, or its days since 1970, with NaN for missing values."""
    is_date = role.kind == "date"
    if not isinstance(column, Text) and is_date == (column.dtype.kind == "M"):
        return as_days(column, role.utc) if is_date else column
    text = as_text_column(column if isinstance(column, Text) else pd.Series(column))
    if is_date:
        order = role.spelling or date_order(text.values, role.name)
        days, odd = parse_dates(text.values, order, role.utc)
        values, bad = text.spread(days, float("nan")), text.spread(odd, False)
    else:
        spelled = text._replace(values=[_TRUTH.get(x.lower(), x) for x in text.values])
        values, bad = spelled.numbers(role.spelling)
    if bad.any() and not role.strays:
        row = int(bad.argmax())
        raise ValueError(
            f"Column '{role.name}' holds '{text.values[text.codes[row]][:60]}' in row "
            f"{row_number(row):,}, where the model expects a {role.kind}. Correct that cell, "
            "or leave it empty."
        )
    return values
