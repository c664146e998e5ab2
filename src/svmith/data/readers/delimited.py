"""CSV, TSV and space-aligned text: the separator, and the records in which to find the table."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from svmith.data.cells import is_number
from svmith.data.readers.grid import Grid
from svmith.data.readers.grid_columns import read_tables
from svmith.data.readers.layout import COMMENT, Record, has_text, usual_width
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_HINT = re.compile(r'"?sep=(.)"?\s*')
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the table in a text file."""
    delimiter = _delimiter(source, options)
    notes = [f"text separated by {_DELIMITERS.get(delimiter, repr(delimiter))}"]

    def records() -> Iterator[Record]:
        return split(source.lines(), delimiter, source.name)

    return read_tables(source, Grid(records, source.name, options, notes, delimiter), block_rows)


def split(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Record]:
    """Yield the records; a blank line has no cells. A space stands for any run of white space."""
    if delimiter == " ":
        for number, line in enumerate(lines, 1):
            yield number, _split_quoted(line) if '"' in line else line.split()
        return
    raw: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            raw.append(line)
            yield line

    number = 1
    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True):
            if len(raw) > 1:  # a stray quote must not swallow the rows below it
                tidy = (line.rstrip() + "\n" for line in raw)
                next(csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True))
            if not (number == 1 and _HINT.fullmatch(raw[0])):
                yield number, cells if len(cells) > 1 or raw[0].strip() else []
            number += len(raw)
            raw.clear()
    except csv.Error:
        raise ValueError(
            f"Line {number:,} of '{name}' opens a quote that is not closed, or has a cell past the "
            f"limit of {csv.field_size_limit():,} characters: {raw[0][:60]!r}. Correct that line."
        ) from None


def _split_quoted(line: str) -> list[str]:
    return [bare or quoted.replace('""', '"') for quoted, bare in _SPACED_CELL.findall(line)]


def _delimiter(source: Source, options: ReadOptions) -> str:
    if options.delimiter is not None:
        delimiter = _WORDS.get(options.delimiter.lower(), options.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(
                f"--delimiter {options.delimiter!r} is not usable. Give one character, or the "
                "word tab or space."
            )
        return delimiter
    if options.format == "tsv":
        return "\t"
    first = next(source.lines(), "")
    if hint := _HINT.fullmatch(first):
        return hint[1]
    fits = {delimiter: _fit(source, delimiter) for delimiter in _DELIMITERS}
    tab_share, tab_width, _ = fits["\t"]
    share, width, _ = fits[" "]
    if tab_width == width > 1 and tab_share < share == 1:  # aligned with runs of tabs
        return " "
    # Spaces also occur inside cells, so they must do clearly better than the rest.
    scores = {
        delimiter: share + numeric / 2 - 0.3 * (delimiter == " ")
        for delimiter, (share, width, numeric) in fits.items()
        if width > 1 and share >= (0.6 if delimiter == " " else 0.3)
    }
    if first.strip() in (options.like.get("names") or ()):  # one known column, such as of times
        scores.pop(" ", None)
    return max(scores, key=scores.__getitem__, default=",")


def _fit(source: Source, delimiter: str) -> tuple[float, int, float]:
    """Return the share of rows of the usual width, that width, and the share of numeric cells."""
    records: list[Record] = []
    try:
        for record in islice(filter(has_text, split(source.lines(), delimiter, source.name)), 200):
            records.append(record)
            if len(records) >= 12 and len(records) * len(record[1]) > 20_000:
                break
    except ValueError:  # the rows so far must do; the reader will report the fault
        pass
    rows = [cells for _, cells in records if not COMMENT.match(cells[0])]
    if not (rows := rows or [cells for _, cells in records]):
        return 0.0, 1, 0.0
    width = usual_width(rows)
    usual = [cells for cells in rows if len(cells) == width]
    sample = [cell for cells in usual[-8:] for cell in cells[:30]]
    return len(usual) / len(rows), width, sum(map(is_number, sample)) / max(1, len(sample))
