"""A grid's rows as columns of numbers and text, split and converted by DuckDB.

DuckDB needs a file that holds nothing but rows from some line on. Where the user's file has more
(comments, totals, ragged rows, another dialect), or is a sheet, it gets a copy of the grid's rows.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.cells import GAPS, plain_numbers, typed, whole_if_possible
from svmith.data.columns import as_text_column
from svmith.data.readers import duck
from svmith.data.readers.grid import MARKED, TOTAL, Grid
from svmith.data.readers.source import Source
from svmith.data.table import Table, as_frame, require_room

_MAX_RETRIES = 3
_BUFFERED_ROWS = 1400  # DuckDB takes the memory of so many, however short the table
_FEW_VALUES = 30
_CODED_COLUMNS = 100  # beyond this, planning the query costs more than coding saves
_ROWS = (
    "read_csv($path, columns = $columns, delim = $delimiter, skip = $skip, nullstr = $gaps, "
    "decimal_separator = $decimal, max_line_size = $longest, buffer_size = $buffer, "
    "quote = '\"', escape = '\"', header = false, auto_detect = false, compression = 'none', "
    "hive_partitioning = false)"
)
_LONGEST, _BUFFER = 2_000_000, 32_000_000  # DuckDB's defaults, in bytes

Block = list[NDArray[Any]]


class _File(NamedTuple):
    path: Path
    delimiter: str
    skip: int
    longest: int = _LONGEST


class _NotOnlyRows(Exception):
    pass


class _OtherMark(Exception):
    pass


def read_tables(source: Source, grid: Grid, block_rows: int | None) -> Iterator[Table]:
    """Yield the grid's rows in blocks, or all in one table."""
    cells = list(zip(*(row for _, row in grid.head), strict=True))
    head = [typed(x, None if j in grid.text else grid.marks[j]) for j, x in enumerate(cells)]
    plain = (j for j, x in enumerate(cells) if plain_numbers(x, grid.decimal) is not None)
    numeric = {j for j in plain if head[j].dtype != object and grid.marks[j] == grid.decimal}
    n_rows = 0.0
    if grid.delimiter and not block_rows:
        n_rows = source.size * len(grid.head) / sum(len(",".join(x)) + 1 for _, x in grid.head)
    require_room(source.name, (n_rows + _BUFFERED_ROWS) * len(head))
    done = 0
    for find_file in (_in_place, _copy):
        try:
            file = find_file(source, grid)
            for block in _blocks(file, grid, head, set(numeric), block_rows, done):
                if find_file is _in_place and not _are_rows(block, grid, [] if done else head):
                    raise _NotOnlyRows
                start, done = done, done + len(block[0])
                lines = partial(_lines, source, grid, start, done)
                yield Table(as_frame(grid.names, block), grid.notes, grid.habits, find_lines=lines)
            if done:
                return
        except _NotOnlyRows as error:
            cause = str(error).partition("\n")[0]
    raise ValueError(f"'{source.name}' cannot be split into cells ({cause}). Save it again.")


def _in_place(source: Source, grid: Grid) -> _File:
    """The user's file, unless its first and last rows show that DuckDB would misread it."""
    if grid.delimiter in (None, " ") or grid.layout.left or len(grid.names) == 1:
        raise _NotOnlyRows
    with source.path.open("rb") as stream:
        stream.seek(max(0, source.size - (1 << 16)))
        last = stream.read().decode(errors="replace").rstrip().rpartition("\n")[2]
    if TOTAL.fullmatch(last.lstrip(" ").partition(grid.delimiter)[0]):
        raise _NotOnlyRows
    return _File(source.path, str(grid.delimiter), grid.head[0][0] - 1)


def _copy(source: Source, grid: Grid) -> _File:
    """Going through the grid's rows also names any faulty one by its line."""
    path = source.new_file()
    with path.open("w", encoding="utf-8", newline="") as stream:
        write = csv.writer(stream, delimiter="\t", quoting=csv.QUOTE_ALL).writerow
        write(["DuckDB takes the first line break for the one that ends rows."])
        longest = max(write(cells) for _, cells in grid.rows())
    return _File(path, "\t", 1, max(_LONGEST, 4 * longest))


def _lines(source: Source, grid: Grid, start: int, end: int) -> NDArray[np.int64]:
    """The lines on which these rows start."""
    first = grid.head[0][0]
    line_a_row = grid.delimiter and not start and grid.head[-1][0] == first - 1 + len(grid.head)
    if line_a_row and source.count_lines() == first - 1 + end:
        return np.arange(first, first + end)
    return np.array([line for line, _ in islice(grid.rows(), start, end)])


def _blocks(
    file: _File, grid: Grid, head: Block, numeric: set[int], block_rows: int | None, done: int
) -> Iterator[Block]:
    """A `numeric` column may later show a spelling that only `typed` knows. Then it gets those."""
    import duckdb

    for attempt in count():
        try:
            for block in _query(file, grid, head, numeric, block_rows, done):
                done += len(block[0])
                yield block
            return
        except _OtherMark:
            numeric = {j for j in numeric if grid.marks[j] == grid.decimal}
        except duckdb.Error as error:
            if not (numeric and (failed := re.search(r'converting column "c(\d+)"', str(error)))):
                raise _NotOnlyRows(str(error)) from None
            numeric = numeric - {int(failed[1])} if attempt < _MAX_RETRIES else set()


def _query(
    file: _File, grid: Grid, head: Block, numeric: set[int], block_rows: int | None, done: int
) -> Iterator[Block]:
    arguments = {
        "path": duck.literal(file.path),
        "columns": {f"c{j}": "DOUBLE" if j in numeric else "VARCHAR" for j in range(len(head))},
        "delimiter": file.delimiter,
        "skip": file.skip,
        "decimal": grid.decimal,
        "gaps": sorted(GAPS),
        "longest": file.longest,
        "buffer": max(_BUFFER, 2 * file.longest),
    }
    # Making a Python string for each cell is slow. So the usual values of a column come back as
    # small numbers, in one more column, and only the others as text.
    texts = [j for j, column in enumerate(head) if column.dtype == object][:_CODED_COLUMNS]
    usual = {j: x for j in texts if 0 < len(x := as_text_column(head[j]).values) <= _FEW_VALUES}
    arguments |= {f"usual{j}": values for j, values in usual.items()}
    query = f"FROM {_ROWS}"
    if usual:
        places = (f"coalesce(list_position($usual{j}, c{j}), 0)::TINYINT AS p{j}" for j in usual)
        others = (f"if(p{j} = 0, c{j}, NULL) AS c{j}" for j in usual)
        query = f"SELECT * REPLACE ({','.join(others)}) FROM (SELECT *, {','.join(places)} {query})"
    with duck.connect() as connection:
        result = connection.execute(query + f" OFFSET {done}" * bool(done), arguments)
        for block in duck.fetch(result, block_rows):
            codes = dict(zip(usual, block[len(head) :], strict=True))
            del block[len(head) :]
            if late := {
                j for j in grid.unmarked if head[j].dtype != object and _doubtful(block[j])
            }:
                grid.settle(late)
                if any(grid.marks[j] != grid.decimal for j in late & numeric):
                    raise _OtherMark
            for j, like in enumerate(head):
                if j in usual:
                    column = np.array([None, *usual[j]], dtype=object)[codes[j]]
                    rest = np.flatnonzero(codes[j] == 0)
                    column[rest] = as_text_column(block[j][rest]).strings()
                    block[j] = column
                elif like.dtype == object:
                    block[j] = as_text_column(block[j]).strings()
                elif j not in numeric:
                    cells = np.where(pd.isna(block[j]), "", block[j]).tolist()
                    block[j] = typed(cells, grid.marks[j])
                elif like.dtype.kind == "i":
                    block[j] = whole_if_possible(block[j])
            yield block


def _doubtful(column: NDArray[Any]) -> bool:
    """Whether text holds a mark, or numbers hold fractions that could all be thousands."""
    if column.dtype == object:
        return any(map(MARKED.search, as_text_column(column).values))
    fractions = np.abs(column[column > np.floor(column)])
    return bool(len(fractions) and ((fractions > 1) & (fractions.round(3) == fractions)).all())


def _are_rows(block: Block, grid: Grid, head: Block) -> bool:
    """Whether a block starts as `head` does, and has no row of bare separators or of names."""
    ordered = sorted(zip(block, grid.names, strict=True), key=lambda x: x[0].dtype == object)
    column, name = ordered[0]
    odd = np.flatnonzero(pd.isna(column) | (column == name if column.dtype == object else False))
    for column, name in ordered[1:]:
        odd = odd[pd.isna(column[odd]) | (column[odd].astype(object) == name)]
    return not len(odd) and all(map(_starts_alike, block, head))


def _starts_alike(column: NDArray[Any], expected: NDArray[Any]) -> bool:
    if column.dtype == object and expected.dtype != object:  # text came later
        return True
    size = min(len(column), len(expected))
    floats = expected.dtype != object
    return size > 0 and np.array_equal(column[:size], expected[:size], equal_nan=floats)
