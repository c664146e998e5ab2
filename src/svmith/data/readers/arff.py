"""Weka's ARFF, dense and sparse."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from svmith.data.cells import parse_numbers, typed
from svmith.data.columns import sparse_frame
from svmith.data.dates import as_timestamps, parse_dates
from svmith.data.names import listing, unique_names
from svmith.data.readers.source import Source, batches
from svmith.data.table import ReadOptions, Table, as_frame, check_width

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# As in Weka, any run of commas and white space parts two tokens, and % starts a comment.
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
_SPECIAL = re.compile(r"""['"%{]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "EEEE": "%A", "M": "%m"}
_JAVA_FIELDS |= {"y": "%Y", "d": "%d", "D": "%j", "E": "%a", "H": "%H", "h": "%I", "m": "%M"}
_JAVA_FIELDS |= {"s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z", "z": "%Z"}

Lines = Iterator[tuple[int, str]]


class _Attribute(NamedTuple):
    name: str
    kind: str  # "numeric", "nominal", "string" or "date"
    details: list[str]  # the levels, of which a sparse row leaves out the first; or a date format


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows. Nominal attributes are categorical; sparse rows give sparse columns."""
    stripped = enumerate(map(str.strip, source.lines()), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = _header(lines, source)
    names = unique_names([attribute.name for attribute in attributes])
    text = options.text_positions(names)
    for block in batches(lines, block_rows):
        split = (_row(number, line, len(names), source) for number, line in block)
        rows, weights = zip(*split, strict=True)
        if any(isinstance(row, dict) for row in rows):
            notes = ["sparse ARFF"]
            frame = _sparse_rows(rows, attributes, names, source)
        else:
            notes = ["ARFF"]
            kept = (j in text for j in range(len(names)))
            frame = as_frame(
                names, map(_column, zip(*rows, strict=True), attributes, kept, strict=False)
            )
        table = Table(frame, notes, find_lines=np.array([number for number, _ in block]).copy)
        if set(weights) != {1}:
            table.weights = np.array(weights)
            notes.append("with the weights of its rows")
        for name, (_, kind, levels) in zip(names, attributes, strict=True):
            if kind == "nominal" and frame[name].dtype == "category":
                others = sorted(set(frame[name].cat.categories) - set(map(str.strip, levels)))
                notes += [f"'{name}' has undeclared values: {listing(others)}"] if others else []
        yield table


def _header(lines: Lines, source: Source) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        keyword, name, kind, *details = [*_tokens(line), "", "", ""]
        keyword, kind = keyword.lower(), kind.lower().partition("[")[0]
        if keyword == "@data" and attributes:
            check_width(len(attributes), f"'{source.name}'")
            return attributes
        if keyword == "@attribute" and kind == "{" and "}" in details:
            levels = [_value(level) for level in details[: details.index("}")]]
            attributes.append(_Attribute(_value(name), "nominal", levels))
        elif keyword == "@attribute" and kind in ("numeric", "real", "integer", "string", "date"):
            kind = kind if kind in ("string", "date") else "numeric"
            attributes.append(_Attribute(_value(name), kind, [_value(details[0])]))
        elif line[0] == "@" and not keyword.startswith(("@relation", "@input", "@output")):
            raise ValueError(
                f"Line {number:,} of '{source.name}' does not declare a numeric, nominal, string "
                f"or date attribute: {line[:60]!r}. Correct that line."
            )
    raise ValueError(
        f"'{source.name}' lacks the @attribute and @data lines of an ARFF file. Add them, or "
        "name its real kind with --format."
    )


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _value(token: str) -> str:
    """Return what a token says, which is "" for a missing value."""
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return "" if token == "?" else token


def _row(number: int, line: str, width: int, source: Source) -> tuple[Any, float]:
    """Return a row's cells, as a list or for a sparse row a dict by position, and its weight."""
    weight = 1.0
    if _SPECIAL.search(line):
        cells = _tokens(line)
        if (
            len(cells) > 3
            and cells[-3::2] == ["{", "}"]
            and re.fullmatch(r"[\d.]+([eE][-+]?\d+)?", cells[-2])
        ):
            weight = float(cells[-2])
            del cells[-3:]
        if cells[:1] + cells[-1:] == ["{", "}"] and len(cells) % 2 == 0:
            pairs = dict(zip(cells[1:-1:2], cells[2:-1:2], strict=True))
            if all(key.isdecimal() and int(key) < width for key in pairs):
                return {int(key): _value(cell) for key, cell in pairs.items()}, weight
            cells = []
        cells = list(map(_value, cells))
    else:
        cells = ["" if cell == "?" else cell for cell in line.replace(",", " ").split()]
    if len(cells) != width and line.count(",") == width - 1 and line[0] != "{":
        # Other writers leave a missing value empty, and words with spaces unquoted.
        cells = [_value(cell.strip()) for cell in line.split(",")]
    if len(cells) != width:
        raise ValueError(
            f"Line {number:,} of '{source.name}' does not fit the {width} declared attributes: "
            f"{line[:60]!r}. Correct that line."
        )
    return cells, weight


def _column(cells: Sequence[str], attribute: _Attribute, keep_text: bool) -> Any:
    if attribute.kind == "date" and not keep_text:
        # Java puts a year of two digits at most 20 years ahead.
        form = _strptime_format(attribute.details[0])
        dates = parse_dates(cells, form, last_year=date.today().year + 20)
        if not dates.bad.any():
            return as_timestamps(dates.days)
    is_numeric = attribute.kind == "numeric" and not keep_text
    column = typed(cells, "." if is_numeric else None, missing=[""])[0]
    return pd.Categorical(column) if attribute.kind == "nominal" else column


def _strptime_format(pattern: str) -> str:
    """Translate a pattern of Java's SimpleDateFormat."""

    def translate(match: re.Match[str]) -> str:
        if match[1] is not None:
            return match[1]
        return _JAVA_FIELDS.get(match[0]) or _JAVA_FIELDS.get(match[2], match[0])

    return re.sub(r"'([^']*)'|([a-zA-Z])\2*", translate, pattern or "yyyy-MM-dd'T'HH:mm:ss")


def _sparse_rows(
    given: Sequence[Any], attributes: list[_Attribute], names: list[str], source: Source
) -> pd.DataFrame:
    rows = [row if isinstance(row, dict) else dict(enumerate(row)) for row in given]
    cells = [cell for row in rows for cell in row.values()]
    columns = np.fromiter(chain.from_iterable(rows), np.intp, len(cells))
    values, bad, *_ = parse_numbers(cells, ".")
    # A word that is present or not, declared as {0, 1}, is as good as a number.
    numeric = np.array([x.kind == "numeric" or x.details == ["0", "1"] for x in attributes])
    numeric[-1] = attributes[-1].kind == "numeric"
    if (bad := bad & numeric[columns]).any():
        raise ValueError(
            f"'{source.name}' has '{cells[bad.argmax()]}' in the numeric attribute "
            f"'{names[columns[bad.argmax()]]}'. Correct that value, or write ? if it is missing."
        )
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_matrix((values, columns, starts), shape=(len(rows), len(names)))
    frame = sparse_frame(matrix, names)
    for j in np.flatnonzero(~numeric).tolist():
        absent = "".join(attributes[j].details[:1]) if attributes[j].kind == "nominal" else ""
        frame[names[j]] = _column([row.get(j, absent) for row in rows], attributes[j], False)
    return frame
