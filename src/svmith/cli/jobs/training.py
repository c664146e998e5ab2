"""A file as rows to learn from: its target, weights, groups and times, and how it was read."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.columns import as_text_column
from svmith.data.names import listing
from svmith.data.reading import load_table
from svmith.data.roles import Role, column_roles
from svmith.data.table import Table
from svmith.data.targets import Target

Record = dict[str, Any]
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")


class Training(NamedTuple):
    """Every row of a file. Those without a target or a weight are not `used`."""

    X: Any
    y: NDArray[Any]
    used: NDArray[np.bool_]
    weights: NDArray[np.float64] | None
    groups: pd.Series | None
    times: pd.Series | None
    lines: NDArray[np.int64] | None
    source: Record  # what a model keeps, to read later files as this one was read
    record: Record

    def take(self, rows: NDArray[np.intp]) -> Any:
        """Some rows of X."""
        return self.X.iloc[rows] if isinstance(self.X, pd.DataFrame) else self.X[rows]

    def columns(self, roles: Sequence[Role]) -> list[Record]:
        """What each named column of the file is used for, given the roles of X's."""
        found = {role.name: (role.kind, role.reason) for role in roles}
        found |= {name: (role, "") for name, role in self.source["set_aside"].items()}
        names = self.source["columns"] or []
        parts = ((name, *found.get(name, ("number", ""))) for name in names)
        return [{"name": name, "role": role, "reason": reason} for name, role, reason in parts]


def read_training(
    path: str,
    options: Mapping[str, Any],
    target: str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
) -> Training:
    """Read a file with the `options` of `read_table`. The target defaults to the last column."""
    chosen: str | int = -1 if target is None else target
    as_typed = [chosen] * (task != "regression") + ([] if group is None else [group])
    table = load_table(path, text=as_typed, **options)
    name = table.find(chosen)
    asked = {"weight": weight, "group": group, "time": time}
    special = {role: table.find(column) for role, column in asked.items() if column is not None}
    ignored = find_columns(table, ignore)
    for flag, column in [*special.items(), *(("ignore", column) for column in ignored)]:
        if column == name:
            raise ValueError(
                f"'{name}' cannot be both the target{' (the last column)' * (target is None)} and "
                f"given to --{flag}. Choose the target with --target."
            )
    set_aside = dict.fromkeys(ignored, "ignored") | {x: role for role, x in special.items()}
    if "time" in special and special["time"] not in ignored:
        (role,) = column_roles(table.frame[[special["time"]]])
        if role.kind == "date":  # its weekday, season and hour still serve as inputs
            del set_aside[role.name]
    X = table.features([name, *set_aside])
    if not X.shape[1]:
        raise ValueError(
            f"'{path}' has no column to learn from beside the target '{name}'. It was read as "
            f"{table.description}, with the columns {listing(table.names)}. If that is wrong, "
            "give --delimiter or --format."
        )
    found = table.target(name, task)
    weights = read_numbers(table, special["weight"], "weight") if "weight" in special else None
    used = found.known if weights is None else found.known & (weights > 0)
    y, classes = _values(found, used, name)
    record = {
        "data": path,
        "reading": table.description,
        "rows": int(used.sum()),
        "rows_without_target": int((~found.known).sum()),
        "rows_without_weight": int((found.known & ~used).sum()),
        "features": X.shape[1],
        "target": name,
        "target_is_default": target is None and table.matrix is None,
        "task": found.task,
        "task_reason": found.reason,
        "classes": classes,
    }
    source = {
        "target": name,
        "columns": table.names if table.matrix is None else None,
        "set_aside": set_aside | {name: "target"},
        "habits": table.habits,
    }
    groups, times = (table.frame[special[x]] if x in special else None for x in ("group", "time"))
    return Training(X, y, used, weights, groups, times, table.lines(), source, record)


def find_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """The names of columns that are given one at a time, or several with commas between."""
    words = (word for x in columns for word in ([x] if table.has(x) else x.split(",")))
    return list(dict.fromkeys(table.find(word) for word in words))


def read_numbers(table: Table, name: str, role: str, gaps: bool = False) -> NDArray[np.float64]:
    """A column that must hold finite numbers, or with `gaps` may be empty."""
    column = table.frame[name]
    if pd.api.types.is_numeric_dtype(column):
        values, bad = column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    else:
        values, bad = as_text_column(column).numbers(table.habits.get("decimal"))
    if (bad := bad | (np.isinf(values) if gaps else ~np.isfinite(values))).any():
        cell = column.iloc[row := int(bad.argmax())]
        raise ValueError(
            f"The {role} '{name}' {'is empty' if pd.isna(cell) else f'holds {str(cell)!r}'} in row "
            f"{table.first_row + row + 1:,}. Put a finite number in that cell."
        )
    return values


def _values(target: Target, used: NDArray[np.bool_], name: str) -> tuple[Any, list[Record]]:
    """The target as the estimators take it, and the size of each class."""
    if not used.any():
        raise ValueError(
            f"No row has {'a positive weight' if target.known.any() else f'a value of {name!r}'}. "
            "Fill in the column, or choose another."
        )
    codes, distinct = pd.factorize(target.values)
    if not np.ptp(codes[used]):
        what = "value" if target.task == "regression" else "class"
        raise ValueError(
            f"The target '{name}' has only one {what}, '{distinct[codes[used][0]]}', so there is "
            f"nothing to learn. Add rows of another {what}, or choose a column with --target."
        )
    if target.task == "regression":
        return target.values, []
    labels = distinct.tolist()
    if all(map(_WHOLE_NUMBER.fullmatch, labels)):  # these print as they were typed
        labels = list(map(int, labels))
    sizes = np.bincount(codes[used], minlength=len(labels)).tolist()
    classes = [{"label": x, "rows": n} for x, n in sorted(zip(labels, sizes, strict=True)) if n]
    return np.array([*labels, None], object)[codes], classes
