"""The values that a user declares as missing, with ``missing=`` or ``--missing``.

Numbers such as -200 add to the usual words. Words replace those, so that NA can be a value.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmith.data.cells import MISSING, as_text, decimal_mark, is_number, parse_numbers
from svmith.data.columns import Column, Text, as_column
from svmith.data.names import find_column, locate_column

Declared = tuple[str, ...] | None


def missing_by_column(missing: Any, names: Sequence[str], strict: bool = False) -> list[Declared]:
    """Return the values that are declared for each column.

    `missing` lists them for all columns, or maps columns to lists; the key None stands for all.
    """
    find = find_column if strict else locate_column
    by_column: dict[Any, Any] = dict(missing) if isinstance(missing, Mapping) else {None: missing}
    common = _spelled(by_column.pop(None, None))
    own = {find(column, names): _spelled(values) or () for column, values in by_column.items()}
    return [own[j] + (common or ()) if j in own else common for j in range(len(names))]


def _spelled(values: Any) -> Declared:
    if values is None:
        return None
    listed = values if pd.api.types.is_list_like(values) else [values]
    return tuple(as_text(value).strip() for value in listed)


def missing_codes(declared: Declared) -> list[float]:
    """Return the numbers among the declared values."""
    numbers = [text for text in declared or () if is_number(text)]
    return parse_numbers(numbers, decimal_mark(numbers)).values.tolist() if numbers else []


def without_missing(column: Column, declared: Declared, usual: Collection[str] = MISSING) -> Any:
    """Return a column in which the declared values, or else the `usual` words, are missing."""
    codes = missing_codes(declared)
    if isinstance(column, Text):
        words = {"", *(declared or ())}
        if not column.declared and (declared is None or 0 < len(codes) == len(declared)):
            words.update(usual)
        if codes:
            numbers = parse_numbers(column.values, decimal_mark(column.values)).values
            words.update(column.values[index] for index in np.flatnonzero(np.isin(numbers, codes)))
        return column.without(words)
    if not codes or column.dtype.kind == "M":
        return column
    values = np.asarray(column)
    is_code = np.isin(values, np.array(codes, np.result_type(values, np.float32)))
    return np.where(is_code, np.nan, values) if is_code.any() else column


def mask_missing(y: Any, missing: Any) -> Any:
    """Return a target with None or NaN in place of the values that are declared for all columns."""
    declared = _spelled(missing.get(None) if isinstance(missing, Mapping) else missing)
    if not declared or np.ndim(y) != 1:
        return y
    values = np.asarray(y)
    column = without_missing(as_column(values), declared, usual=())
    if values.dtype.kind == "f":
        return column
    masked = column.codes < 0 if isinstance(column, Text) else pd.isna(column)
    return np.where(masked, np.array(None), values) if masked.any() else y
