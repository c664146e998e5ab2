"""Any supported file as a table, whole or in blocks."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from svmith.data.cells import MISSING, decimal_mark, typed
from svmith.data.columns import Text, as_column, as_text_column
from svmith.data.dates import ORDERS, as_timestamps, parse_dates
from svmith.data.missing import missing_by_column, missing_codes, without_missing
from svmith.data.names import match_names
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
_TYPED = ("parquet", "json", "arff")  # these mark missing values, so the word NA is a value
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
    missing : list or dict, optional
        The values that stand for a missing one, in all columns or by column. Numbers add to the
        usual words such as ``NA``. Words replace those, so ``[""]`` makes ``NA`` a value.
    like : dict, optional
        The `Table.dialect` of an earlier file, which settle what this one leaves in doubt.
    every_row : bool, default=False
        Keep the rows that hold only missing values, as for a file of rows to predict.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers or text, with NaN or None where missing. Sparse files stay sparse.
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
            table.dialect["encoding"] = source.encoding
            table.notes += [note] * (note not in table.notes)
        if order := settings.date_order or settings.like.get("date_order"):
            table.dialect["date_order"] = order
        if settings.date_order:
            _convert_dates(table, settings.date_order, settings.text_positions(table.names))
        table.dialect["typed"] = kind in _TYPED
        if settings.missing is not None:
            _mark_missing(table, settings, [] if kind in _TYPED else MISSING)
        _match_percentages(table, settings.like)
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


def _mark_missing(table: Table, options: ReadOptions, usual: Collection[str]) -> None:
    """Apply `options.missing`. The reader has left every word but the empty one in place."""
    as_typed = options.text_positions(table.names)
    if table.matrix is not None:
        (declared,) = missing_by_column(options.missing, ["features"])
        table.matrix.data[np.isin(table.matrix.data, missing_codes(declared))] = np.nan
    for position, declared in enumerate(missing_by_column(options.missing, table.names)):
        name = table.names[position]
        column = without_missing(as_column(table.frame[name]), declared, usual)
        if isinstance(column, Text) and column.declared:
            table.frame[name] = pd.Categorical(column.strings())
        elif isinstance(column, Text):  # the rest may be numbers
            mark = decimal_mark(column.values, table.dialect.get("decimal"))
            cells = column.spread(np.array(column.values, dtype=object), "").tolist()
            values, unit = typed(cells, None if position in as_typed else mark, [""])
            table.frame[name] = pd.Series(values, dtype=values.dtype)
            table.units |= {name: unit} if unit else {}
        elif declared:
            table.frame[name] = column


def _match_percentages(table: Table, like: Mapping[str, Any]) -> None:
    """Put percentages on the scale of an earlier file: a workbook holds 0.45 where text has 45%."""
    table.dialect["percentages"] = [name for name, unit in table.units.items() if unit == "%"]
    for earlier, now, factor in (
        ("percentages", "fractions", 100),
        ("fractions", "percentages", 0.01),
    ):
        names = [x for x in table.dialect.get(now, []) if table.frame[x].dtype.kind in "if"]
        for name, position in zip(names, match_names(names, like.get(earlier, [])), strict=True):
            if position is not None:
                table.frame[name] *= factor
                table.units.pop(name, None)


def _convert_dates(table: Table, order: str, keep: set[int]) -> None:
    for position, (name, column) in enumerate(table.frame.items()):
        if position not in keep and pd.api.types.is_string_dtype(column.dtype):
            text = as_text_column(column)
            if text.values and not parse_dates(text.values[:20], order).bad.any():
                dates = parse_dates(text.values, order)
                # The century of a short year takes all rows to tell, so it is left to the model.
                if not (dates.bad | dates.short).any():
                    table.frame[name] = as_timestamps(text.spread(dates.days, np.nan))
