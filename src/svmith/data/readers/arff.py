"""Weka's ARFF, dense and sparse."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from svmith.data.cells import parse_numbers, typed
from svmith.data.columns import sparse_frame
from svmith.data.names import unique_names
from svmith.data.readers.source import Source, batches
from svmith.data.table import ReadOptions, Table, as_frame, check_width

_WORD = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD}[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_FIRST_LEVEL = re.compile(rf"\{{\s*({_WORD}[^,}}]*)")
_NUMERIC = ("numeric", "real", "integer")

Lines = Iterator[tuple[int, str]]


class _Attribute(NamedTuple):
    name: str
    numeric: bool
    first_level: str | None  # of a nominal attribute: what a sparse row leaves out


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows. Nominal attributes are categorical; sparse rows give sparse columns."""
    stripped = enumerate(map(str.strip, source.lines()), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = _header(lines, source)
    names = unique_names([attribute.name for attribute in attributes])
    text = options.text_positions(names)
    for block in batches(lines, block_rows):
        is_sparse = any(line[0] == "{" for _, line in block)
        rows = _split(block, len(names), is_sparse, source)
        if is_sparse:
            frame = _sparse_rows(rows, attributes, names, source)
        else:
            columns = zip(*([cell or "" for cell in row] for row in rows), strict=True)
            kept = (j in text for j in range(len(names)))
            frame = as_frame(names, map(_column, columns, attributes, kept))
        numbers = np.array([number for number, _ in block])
        yield Table(frame, ["sparse ARFF" if is_sparse else "ARFF"], find_lines=numbers.copy)


def _header(lines: Lines, source: Source) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            check_width(len(attributes), f"'{source.name}'")
            return attributes
        if (parts := _ATTRIBUTE.fullmatch(line)) and not parts[2].lower().startswith("relational"):
            level = _FIRST_LEVEL.match(parts[2])
            numeric = parts[2].lower().startswith(_NUMERIC)
            first_level = _unquoted(level[1].strip()) if level else None
            attributes.append(_Attribute(_unquoted(parts[1]), numeric, first_level))
        elif line[0] == "@" and not line.lower().startswith(("@relation", "@input", "@output")):
            raise ValueError(
                f"Line {number:,} of '{source.name}' does not declare a numeric, nominal, string "
                f"or date attribute: {line[:60]!r}. Correct that line."
            )
    raise ValueError(
        f"'{source.name}' lacks the @attribute and @data lines of an ARFF file. Add them, or "
        "name its real kind with --format."
    )


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[:1] in ("'", '"') else word


def _split(block: list[tuple[int, str]], width: int, is_sparse: bool, source: Source) -> list[Any]:
    """Return each row's cells as typed: a list, or a dict by position for a sparse row."""
    import arff

    # Declared as strings, cells come back unconverted; liac-arff would cut 1.5 to an integer.
    header = ["@relation r", *(f"@attribute a{j} string" for j in range(width)), "@data"]
    rows: list[Any] = []
    layout = arff.LOD_GEN if is_sparse else arff.DENSE_GEN
    try:
        for row in arff.load(chain(header, (line for _, line in block)), return_type=layout)[
            "data"
        ]:
            rows.append(row)
    except (arff.ArffException, ValueError):
        number, line = block[len(rows)]
        raise ValueError(
            f"Line {number:,} of '{source.name}' does not fit the {width} declared attributes: "
            f"{line[:60]!r}. Correct that line."
        ) from None
    return rows


def _column(cells: Any, attribute: _Attribute, keep_text: bool) -> Any:
    column = typed(cells, "." if attribute.numeric and not keep_text else None)
    return column if attribute.first_level is None else pd.Categorical(column)


def _sparse_rows(
    rows: list[dict[int, Any]], attributes: list[_Attribute], names: list[str], source: Source
) -> pd.DataFrame:
    cells = ["" if cell is None else cell for row in rows for cell in row.values()]
    columns = np.fromiter(chain.from_iterable(rows), np.intp, len(cells))
    values, bad = parse_numbers(cells, ".")
    # A word that is present or not, declared as {0, 1}, is as good as a number.
    wordy = set(columns[bad | (values != 1)].tolist()) | {len(names) - 1}
    numeric = np.array(
        [x.numeric or (x.first_level == "0" and j not in wordy) for j, x in enumerate(attributes)]
    )
    if (bad := bad & numeric[columns]).any():
        raise ValueError(
            f"'{source.name}' has '{cells[bad.argmax()]}' in the numeric attribute "
            f"'{names[columns[bad.argmax()]]}'. Correct that value, or write ? for a gap."
        )
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_matrix((values, columns, starts), shape=(len(rows), len(names)))
    frame = sparse_frame(matrix, names)
    for j in np.flatnonzero(~numeric).tolist():
        absent = attributes[j].first_level
        frame[names[j]] = _column([row.get(j, absent) or "" for row in rows], attributes[j], True)
    return frame
