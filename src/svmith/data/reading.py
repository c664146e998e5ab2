"""Any supported file as a table, whole or in blocks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from svmith.data.columns import as_text_column
from svmith.data.dates import ORDERS, parse_dates
from svmith.data.readers import arff, delimited, json_rows, libsvm_text, parquet, spreadsheet
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table, require_room

BLOCK_ROWS = 1 << 16
_READERS = {
    "csv": delimited.read,
    "tsv": delimited.read,
    "excel": spreadsheet.read,
    "parquet": parquet.read,
    "json": json_rows.read,
    "arff": arff.read,
    "libsvm": libsvm_text.read,
}
FORMATS = tuple(_READERS)
_ALIASES = {"xlsx": "excel", "xls": "excel", "jsonl": "json", "svmlight": "libsvm"}
# These readers hold text until the end. Their memory, in a table's cells for each byte of the file:
_CELLS_PER_BYTE = {"json": 0.9, "arff": 1.0, "libsvm": 0.25}
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a table from any supported file, as people save it.

    The kind of file, its encoding, separator, decimal mark, titles and header are found from
    its content. The keywords settle what a file leaves in doubt.

    Parameters
    ----------
    path : path-like
        CSV, TSV, space-aligned text, Excel, Parquet (or a folder of it), JSON Lines, ARFF or
        LIBSVM text, plain or packed with gzip, bzip2 or xz. ``"-"`` is standard input.
    format : {"csv", "tsv", "excel", "parquet", "json", "arff", "libsvm"}, optional
        The kind of file.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.
    encoding : str, optional
        The text encoding, such as ``"cp1252"``.
    delimiter : str, optional
        One character, ``"tab"``, or ``"space"`` for any run of white space.
    decimal : {".", ","}, optional
        The decimal mark.
    header : bool, optional
        Whether the table's first row names the columns.
    date_order : {"dmy", "mdy"}, optional
        How to read 01/02/2024. If given, columns of dates become datetime columns.
    text : sequence of str or int, optional
        Columns to keep as typed, by name or by number from 1 (-1 is the last).
    like : dict, optional
        The `Table.habits` of an earlier file, which settle what this one leaves in doubt.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers or text, with NaN or None for gaps. Sparse files give sparse columns.
        ``frame.attrs["description"]`` says how the file was read.

    Raises
    ------
    ValueError
        If the file is damaged or in doubt. The message names the line or the option.
    OSError
        If it cannot be opened.
    """
    table = load_table(path, **options)
    frame = table.to_frame()
    frame.attrs["description"] = table.description
    return frame


def load_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Read a whole file, with the keywords of `read_table`, and keep what is known about it."""
    (table,) = read_blocks(path, None, **options)
    return table


def read_blocks(
    path: str | os.PathLike[str], rows: int | None = BLOCK_ROWS, **options: Any
) -> Iterator[Table]:
    """Yield a file in order, in tables of at most `rows` rows, with the keywords of `read_table`.

    Memory stays constant, except for a workbook, a JSON array, and LIBSVM text without ``like=``.
    """
    settings = _checked(options)
    source = Source(path)
    kind = settings.format or _binary_format(source)
    if kind not in ("excel", "parquet"):
        source.decode(settings.encoding, settings.like.get("encoding"))
        kind = kind or _text_format(source, settings)
    if not rows and kind in _CELLS_PER_BYTE:
        require_room(source.name, source.size * _CELLS_PER_BYTE[kind])
    first_row = 0
    for table in _READERS[kind](source, settings, rows):
        if not len(table):
            continue
        if source.encoding not in (None, "utf-8"):
            note = f"encoding {source.encoding}" + " (a guess)" * (not settings.encoding)
            table.habits["encoding"] = source.encoding
            table.notes += [note] * (note not in table.notes)
        if order := settings.date_order or settings.like.get("date_order"):
            table.habits["date_order"] = order
            _convert_dates(table, order, settings.text_positions(table.names))
        table.first_row = first_row
        first_row += len(table)
        yield table
    if not first_row:
        raise ValueError(f"'{source.name}' has no rows. Give a file that holds a table.")


def _checked(options: dict[str, Any]) -> ReadOptions:
    settings = ReadOptions(**{key: value for key, value in options.items() if value is not None})
    kind = settings.format and _ALIASES.get(settings.format.lower(), settings.format.lower())
    for flag, value, choices in (
        ("--format", kind, FORMATS),
        ("--decimal", settings.decimal, (".", ",")),
        ("--date-order", settings.date_order, ORDERS),
    ):
        if value is not None and value not in choices:
            raise ValueError(f"{flag} {value} is unknown. Choose one of: {' '.join(choices)}")
    text = [settings.text] if isinstance(settings.text, str | int) else settings.text
    return replace(settings, format=kind, text=text)


def _binary_format(source: Source) -> str | None:
    if source.path.is_dir() or source.suffix == ".parquet":
        return "parquet"
    return _SIGNATURES.get(source.start(4))


def _text_format(source: Source, options: ReadOptions) -> str:
    lines = [line.strip() for line in islice(source.lines(), 20)]
    if sum(line.count("\0") for line in lines) > 2 + sum(map(len, lines)) / 500:
        raise ValueError(
            f"'{source.name}' is not a table that svmith can read. Save it in one of these "
            f"formats: {', '.join(FORMATS)}. If it is text, give --encoding."
        )
    if options.delimiter:
        return "csv"
    first = next((x for x in map(str.strip, source.lines()) if x and x[0] != "%"), "")
    if source.suffix == ".arff" or first.lower().startswith(("@relation", "@attribute")):
        return "arff"
    opening = "".join(first[:100].split())
    if source.suffix in (".json", ".jsonl") or opening in "[{" or opening[:2] in ("[{", '{"'):
        return "json" if first else "csv"
    if source.suffix in (".svm", ".libsvm", ".svmlight") or libsvm_text.looks_like(source):
        return "libsvm"
    return "csv"


def _convert_dates(table: Table, order: str, keep: set[int]) -> None:
    for position, (name, column) in enumerate(table.frame.items()):
        if position not in keep and pd.api.types.is_string_dtype(column.dtype):
            text = as_text_column(column)
            if text.values and not parse_dates(text.values[:20], order)[1].any():
                days, bad = parse_dates(text.values, order)
                if not bad.any():
                    milliseconds = (text.spread(days, float("nan")) * 86_400_000).round()
                    table.frame[name] = pd.to_datetime(milliseconds, unit="ms")
