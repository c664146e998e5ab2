"""A file as rows to learn from: its target, weights, groups and times, and how it was read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.columns import as_text_column
from svmith.data.measures import read_times
from svmith.data.names import listing
from svmith.data.reading import load_table
from svmith.data.roles import Role, as_flag, column_roles
from svmith.data.table import Table
from svmith.data.targets import Target

Record = dict[str, Any]
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_TARGET_ROLES = (None, "number", "category")


class Training(NamedTuple):
    """Every row of a file. Those without a target or a weight are not `used`."""

    X: Any
    y: NDArray[Any]
    used: NDArray[np.bool_]
    weights: NDArray[np.float64] | None
    groups: pd.Series | None
    times: pd.Series | None
    lines: NDArray[np.int64] | None
    declarations: Record  # the estimator's `roles` and `missing`
    source: Record  # what a model keeps, to read later files as this one was read
    record: Record

    def take(self, rows: NDArray[np.intp]) -> Any:
        """Some rows of X."""
        return self.X.iloc[rows] if isinstance(self.X, pd.DataFrame) else self.X[rows]

    def column_record(self, roles: Sequence[Role]) -> Record:
        """What each named column of the file is used for, given X's roles."""
        found = {role.name: _describe(role) for role in roles}
        found |= {name: {"role": role} for name, role in self.source["set_aside"].items()}
        plain = {"role": "number", "reason": "", "flag": None}
        columns = [{"name": x} | plain | found.get(x, {}) for x in self.source["columns"] or []]
        return {"columns": columns}


def _describe(role: Role) -> Record:
    """A role, with the flag that overrules it if it is a guess in doubt."""
    if not role.instead:
        return {"role": role.kind, "reason": role.reason}
    flag = as_flag(role.name, role.instead)
    return {"role": role.kind, "reason": f"{role.reason} (to overrule: {flag})", "flag": flag}


def read_training(
    path: str,
    options: Mapping[str, Any],
    target: str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    roles: Sequence[str] = (),
) -> Training:
    """Read a file with the `options` of `read_table`.

    The target defaults to the one that the file declares, or else to the last column. A
    search for outliers needs none, and only sets it aside.
    """
    asked_roles = dict(map(_split_role, roles))
    as_typed: list[str | int] = [x for x, role in asked_roles.items() if role != "number"]
    as_typed += with_parts(ignore)
    if task not in ("regression", "outliers"):
        as_typed.append(-1 if target is None else target)
    if group is not None:
        as_typed.append(group)
    table = load_table(path, text=as_typed, **options)
    last = None if task == "outliers" and table.matrix is None else -1
    chosen = table.special.get("target", last) if target is None else target
    name: Any = None if chosen is None else table.find(chosen)
    asked = {"weight": weight or table.special.get("weight"), "group": group, "time": time}
    special = {flag: table.find(column) for flag, column in asked.items() if column is not None}
    ignored = find_columns(table, ignore)
    for flag, column in [*special.items(), *(("ignore", column) for column in ignored)]:
        if column == name:
            raise ValueError(
                f"'{name}' cannot be both the target{' (the last column)' * (target is None)} and "
                f"given to --{flag}. Choose the target with --target."
            )
    declared = {x: role for x, role in table.roles.items() if x != special.get("time")}
    if declared.get(name) not in _TARGET_ROLES:
        del declared[name]
    declared |= {table.find(column): role for column, role in asked_roles.items()}
    set_aside = dict.fromkeys(ignored, "ignored") | {x: flag for flag, x in special.items()}
    is_named = table.matrix is None
    if is_named and name is not None and time is None and set(table.names) <= {name, *set_aside}:
        raise ValueError(
            f"'{path}' has no column to learn from beside the target '{name}'. It was read as "
            f"{table.description}, with the columns {listing(table.names)}. If that is wrong, "
            "give --delimiter or --format."
        )
    weightless = _weightless(table, special.get("weight"))
    found = _read_target(table, name, task, declared.get(name), weightless)
    weights = table.weights
    if "weight" in special:
        given = np.nan_to_num(read_numbers(table, special["weight"], "weight", found.known))
        weights = given if weights is None else given * weights
    used = found.known if weights is None else found.known & (weights > 0)
    times = None
    if column := special.get("time", ""):
        table.frame[column] = table.frame[column].where(used)
        frame = table.features()[[column]]
        (role,) = column_roles(frame, {column: declared[column]} if column in declared else None)
        times = pd.Series(read_times(frame, role), name=column)
        if role.kind == "date" and column not in ignored:
            del set_aside[column]  # its weekday, season and hour serve as inputs
    set_aside |= {} if name is None else {name: "target"}
    X = table.features(set_aside)
    is_blank = ~found.known & ~weightless
    y, classes = _values(found, used, name)
    record = {
        "data": path,
        "reading": table.description,
        "rows": int(used.sum()),
        "rows_without_target": int(is_blank.sum()),
        "rows_without_weight": int((~is_blank & ~used).sum()),
        "features": X.shape[1],
        "target": name,
        "target_is_default": target is None and is_named and chosen == -1,
        "task": found.task,
        "task_reason": found.reason,
        "classes": classes,
        "doubts": list(found.doubts),
    }
    source = {
        "target": name,
        "columns": table.names if is_named else None,
        "set_aside": set_aside,
        "dialect": table.dialect,
        "missing": options.get("missing"),
    }
    groups = table.frame[special["group"]] if "group" in special else None
    declarations = {}
    if is_named:
        declarations["roles"] = {x: role for x, role in declared.items() if x in X.columns} or None
        declarations["missing"] = _missing_in(X, table, options.get("missing"))
    lines = table.lines()
    return Training(X, y, used, weights, groups, times, lines, declarations, source, record)


def _split_role(entry: str) -> tuple[str, str]:
    column, _, role = entry.rpartition("=")
    if not column:
        raise ValueError(f"--as cannot use '{entry}'. Give COL=ROLE, such as zip=category.")
    return column, role


def _weightless(table: Table, weight: str | None) -> NDArray[np.bool_]:
    """The rows whose weight plainly leaves them out, so that their target is not read."""
    weights = np.ones(len(table)) if table.weights is None else table.weights
    if weight is not None:
        weights = weights * pd.to_numeric(table.frame[weight].astype(object), errors="coerce")
    return np.asarray(weights <= 0)


def _read_target(
    table: Table, name: str, task: str | None, role: str | None, unread: NDArray[np.bool_]
) -> Target:
    """The target, whose role says what the task is unless that is given."""
    if task == "outliers":
        return Target(np.zeros(len(table)), np.ones(len(table), bool), task, "as asked")
    if role not in _TARGET_ROLES:
        raise ValueError(
            f"The target '{name}' cannot have the role '{role}'. Give it number or category, or "
            "choose another with --target."
        )
    column = table.frame[name].mask(unread) if unread.any() else table.frame[name]
    table.frame[name] = column.astype("category") if role == "category" else column
    return table.target(name, task or ("regression" if role == "number" else None))


def _missing_in(X: pd.DataFrame, table: Table, missing: Mapping[Any, Any] | None) -> Any:
    """The values that the model itself is to take for missing in its inputs."""
    if missing is None:
        return [] if table.dialect["typed"] else None
    named = {x and table.find(x): values for x, values in missing.items()}
    return {x: values for x, values in named.items() if x is None or x in X.columns}


def with_parts(columns: Sequence[str]) -> list[str]:
    """Every name that `find_columns` may look for."""
    return [*columns, *(word for column in columns for word in column.split(","))]


def find_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """The names of columns that are given one at a time, or several with commas between."""
    words = (word for x in columns for word in ([x] if table.has(x) else x.split(",")))
    return list(dict.fromkeys(table.find(word) for word in words))


def read_numbers(table: Table, name: str, role: str, required: Any = True) -> NDArray[np.float64]:
    """A column of finite numbers. The rows in which one is not `required` may be empty."""
    column = table.frame[name]
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        bad = np.zeros(len(column), dtype=bool)
    else:
        values, bad, *_ = as_text_column(column).numbers(table.dialect.get("decimal"))
    bad = (bad | np.isinf(values)) if required is False else ~np.isfinite(values) & required
    if bad.any():
        row = int(bad.argmax())
        cell = column.iloc[row]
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
    if target.task == "outliers":
        return target.values, []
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
