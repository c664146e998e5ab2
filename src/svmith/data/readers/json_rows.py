"""JSON Lines, or one JSON document of rows or of columns."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from svmith.data.cells import as_text, typed
from svmith.data.names import unique_names
from svmith.data.readers.source import Source, batches
from svmith.data.table import ReadOptions, Table, as_frame

MAX_DEPTH = 20
_MAX_EMPTY_CELLS = 200_000_000
_CONSTANTS = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
# Numbers stay as typed until their column's kind is known.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=_CONSTANTS.get, strict=False
)


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows. Nested objects become columns such as ``size.width``."""
    note, rows = _rows(source)
    # A key may first occur in the last row.
    keys = _keys(_rows(source)[1]) if block_rows else []
    for block in batches(rows, block_rows and min(block_rows, 20_000)):
        keys = keys or _keys(block)
        if len(keys) * len(block) - sum(len(row) for _, row in block) > _MAX_EMPTY_CELLS:
            raise ValueError(
                f"The rows of '{source.name}' have {len(keys):,} different keys and share few of "
                "them. Give the rows the same keys, or save sparse data as LIBSVM text."
            )
        names = unique_names(keys)
        text = options.text_positions(names)
        table = Table(pd.DataFrame(), [note])
        columns = []
        for j, key in enumerate(keys):
            cells = [x if type(x := row.get(key)) is str else as_text(x) for _, row in block]
            # JSON has null for a missing value, so the string "NA" is a value.
            column, unit = typed(cells, None if j in text else ".", missing=[""])
            columns.append(column)
            table.units |= {names[j]: unit} if unit else {}
        table.frame = as_frame(names, columns)
        lines = np.array([line for line, _ in block])
        table.find_lines = lines.copy if lines[0] else None
        yield table


def _keys(rows: Iterable[tuple[int, dict[str, Any]]]) -> list[str]:
    """Return all keys in the order of the fullest row, so that a gap cannot move one to the end."""
    orders = sorted(dict.fromkeys(tuple(row) for _, row in rows), key=len, reverse=True)
    return list(dict.fromkeys(chain.from_iterable(orders)))


def _rows(source: Source) -> tuple[str, Iterator[tuple[int, dict[str, Any]]]]:
    lines = ((number, line) for number, line in enumerate(source.lines(), 1) if line.strip())
    head = list(islice(lines, 2))
    opening = head[0][1].strip() if head else ""
    if len(head) > 1 and opening[:1] + opening[-1:] == "{}":
        rows = ((n, _flat(_decode(x, n, source), n, source)) for n, x in chain(head, lines))
        return "JSON Lines", rows
    document = _decode("".join(source.lines()), 1, source)
    return "JSON", ((0, _flat(row, 0, source)) for row in _listed(document))


def _listed(document: Any) -> list[Any]:
    """Return a document's rows, whichever of the layouts of pandas' `to_json` it has."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    lists = [part for part in parts if isinstance(part, list)]
    names: Any = document.get("columns")
    rows: Any = document.get("data")
    is_split = isinstance(names, list) and isinstance(rows, list)
    if is_split and all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return [dict(zip(map(as_text, names), row, strict=True)) for row in rows]
    if len(tables := [x for x in lists if x and isinstance(x[0], dict)]) == 1:  # {"data": [...]}
        return tables[0]
    if len(parts) > 1 and len(lists) == len(parts) and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(map(str.isdigit, document)) and not all(map(str.isdigit, parts[0])):
            return parts
        if all(map(str.isdigit, parts[0])) or len(parts[0]) > max(len(parts), 5):
            return [{name: part[key] for name, part in document.items()} for key in parts[0]]
        if len(parts) > 5:
            return parts
    return [document]


def _decode(text: str, line: int, source: Source) -> Any:
    try:
        return _DECODER.decode(text.rstrip())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Line {line + error.lineno - 1:,} of '{source.name}' is not valid JSON "
            f"({error.msg}). Correct that line, or name the file's kind with --format."
        ) from None
    except RecursionError:
        raise _too_deep(source) from None


def _flat(row: Any, line: int, source: Source, depth: int = 0) -> dict[str, Any]:
    if not isinstance(row, dict):
        where = f"Line {line:,}" if line else "A row"
        raise ValueError(
            f"{where} of '{source.name}' is not an object. Write rows as {{\"column\": value}}."
        )
    if depth > MAX_DEPTH:
        raise _too_deep(source)
    if {dict, list}.isdisjoint(map(type, row.values())):
        return row
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, list):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, dict):
            flat |= {f"{key}.{k}": x for k, x in _flat(value, line, source, depth + 1).items()}
        else:
            flat[key] = value
    return flat


def _too_deep(source: Source) -> ValueError:
    return ValueError(
        f"'{source.name}' nests values past the limit of {MAX_DEPTH} levels. Flatten its rows."
    )
