"""JSON Lines, or one JSON array of rows."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from svmith.data.cells import as_text, typed
from svmith.data.columns import as_text_column
from svmith.data.names import unique_names
from svmith.data.readers.source import Source, batches
from svmith.data.table import ReadOptions, Table, as_frame

MAX_DEPTH = 20
_MAX_EMPTY_CELLS = 200_000_000
# Numbers stay as typed until their column's kind is known.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows. Nested objects become columns such as ``size.width``."""
    note, rows = _rows(source)
    keys: dict[str, None] = {}
    if block_rows:  # a key may first occur in the last row
        keys = dict.fromkeys(key for _, row in _rows(source)[1] for key in row)
    for block in batches(rows, block_rows and min(block_rows, 20_000)):
        keys = keys or dict.fromkeys(chain.from_iterable(row for _, row in block))
        if len(keys) * len(block) - sum(len(row) for _, row in block) > _MAX_EMPTY_CELLS:
            raise ValueError(
                f"The rows of '{source.name}' have {len(keys):,} different keys and share few of "
                "them. Give the rows the same keys, or save sparse data as LIBSVM text."
            )
        names = unique_names(list(keys))
        text = options.text_positions(names)
        columns = (
            _column([row.get(key) for _, row in block], j in text) for j, key in enumerate(keys)
        )
        lines = np.array([line for line, _ in block])
        yield Table(as_frame(names, columns), [note], find_lines=lines.copy if lines[0] else None)


def _column(values: list[Any], keep_text: bool) -> Any:
    if keep_text:
        return as_text_column(values).strings()
    return typed([x if type(x) is str else as_text(x) for x in values], ".")


def _rows(source: Source) -> tuple[str, Iterator[tuple[int, dict[str, Any]]]]:
    lines = ((number, line) for number, line in enumerate(source.lines(), 1) if line.strip())
    first = next(lines, (1, ""))
    opening = first[1].strip()
    if opening[:1] + opening[-1:] == "{}":
        rows = ((n, _flat(_decode(x, n, source), n, source)) for n, x in chain([first], lines))
        return "JSON Lines", rows
    document = _decode("".join(source.lines()), 1, source)
    if isinstance(document, dict):  # {"data": [...]}
        lists = [value for value in document.values() if isinstance(value, list)]
        document = lists[0] if len(lists) == 1 else [document]
    listed = document if isinstance(document, list) else [document]
    return "JSON", ((0, _flat(row, 0, source)) for row in listed)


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
