"""Large, regular CSV files, split by DuckDB as the grid's first rows prescribe."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data import duck
from svmith.data.cells import GAPS
from svmith.data.columns import as_text_column
from svmith.data.grid import TOTAL, Grid, typed, whole_if_possible
from svmith.data.source import Source

MIN_BYTES = 1 << 20  # a smaller file is split before DuckDB has started
_MAX_COLUMNS = 5000
_MAX_RETRIES = 3
_FEW_VALUES = 30
_ROWS = (
    "read_csv($path, columns = $columns, delim = $delimiter, skip = $skip, nullstr = $gaps, "
    "decimal_separator = $decimal, quote = '\"', escape = '\"', header = false, "
    "auto_detect = false, compression = 'none', hive_partitioning = false)"
)

Block = list[NDArray[Any]]


class IrregularError(Exception):
    """The rest of the file must be read row by row, which explains any fault by its line."""


def read_columns(source: Source, grid: Grid, block_rows: int | None) -> Iterator[Block]:
    """Yield the columns that the grid would give, whole or in blocks, or raise `IrregularError`."""
    if not _is_suitable(source, grid):
        raise IrregularError
    import duckdb

    head = grid.columns(grid.head)
    spelled = {j for j, column in enumerate(head) if column.dtype == object}
    path = source.with_tabs() if grid.delimiter == " " else source.path
    done = 0
    for _ in range(1 + _MAX_RETRIES):
        try:
            for block in _query(path, grid, head, spelled, block_rows, done):
                if _has_odd_row(block, grid) or not (done or all(map(_starts_alike, block, head))):
                    raise IrregularError
                done += len(block[0])
                yield block
            return
        except duckdb.Error as error:
            # A column of numbers may hold a spelling that only our own parser knows.
            if not (failed := re.search(r'converting column "c(\d+)"', str(error))):
                break
            spelled.add(int(failed[1]))
    raise IrregularError


def _is_suitable(source: Source, grid: Grid) -> bool:
    size = source.path.stat().st_size
    if size < MIN_BYTES or grid.layout.left:
        return False
    if grid.delimiter == " " and any(" " in cell for _, cells in grid.head for cell in cells):
        return False
    with source.path.open("rb") as stream:
        stream.seek(max(0, size - (1 << 16)))
        last = stream.read().decode(errors="replace").rstrip().rpartition("\n")[2]
    is_total = TOTAL.fullmatch(last.lstrip(" ").partition(grid.delimiter or ",")[0])
    return 1 < len(grid.names) <= _MAX_COLUMNS and not is_total


def _query(
    path: Path, grid: Grid, head: Block, spelled: set[int], block_rows: int | None, skip: int
) -> Iterator[Block]:
    arguments = {
        "path": duck.literal(path),
        "columns": {f"c{j}": "VARCHAR" if j in spelled else "DOUBLE" for j in range(len(head))},
        "delimiter": "\t" if grid.delimiter == " " else grid.delimiter,
        "skip": grid.head[0][0] - 1,
        "decimal": max((x for j, x in enumerate(grid.marks) if j not in spelled), default="."),
        "gaps": sorted(GAPS),
    }
    # Making a Python string for each cell is slow. So the usual values of a column come back as
    # small numbers, in one more column, and only the others as text.
    usual = {
        j: values
        for j in sorted(spelled)
        if head[j].dtype == object
        and 0 < len(values := as_text_column(head[j]).values) <= _FEW_VALUES
    }
    arguments |= {f"usual{j}": values for j, values in usual.items()}
    picks = [f"if(p{j} = 0, c{j}, NULL)" if j in usual else f"c{j}" for j in range(len(head))]
    picks = [f"{pick} AS out{j}" for j, pick in enumerate(picks)] + [f"p{j}" for j in usual]
    places = [f"coalesce(list_position($usual{j}, c{j}), 0)::TINYINT AS p{j}" for j in usual]
    query = f"SELECT {', '.join(picks)} FROM (SELECT {', '.join(['*', *places])} FROM {_ROWS})"
    with duck.connect() as connection:
        result = connection.execute(query + f" OFFSET {skip}" * bool(skip), arguments)
        for block in duck.fetch(result, block_rows):
            codes = dict(zip(usual, block[len(head) :], strict=True))
            del block[len(head) :]
            for j, like in enumerate(head):
                if j in usual:
                    column = np.array([None, *usual[j]], dtype=object)[codes[j]]
                    others = np.flatnonzero(codes[j] == 0)
                    column[others] = as_text_column(block[j][others]).strings()
                    block[j] = column
                elif like.dtype == object:
                    block[j] = as_text_column(block[j]).strings()
                elif j in spelled:
                    cells = np.where(pd.isna(block[j]), "", block[j]).tolist()
                    block[j] = typed(cells, grid.marks[j])
                elif like.dtype.kind == "i":
                    block[j] = whole_if_possible(block[j])
            yield block


def _starts_alike(column: NDArray[Any], expected: NDArray[Any]) -> bool:
    if column.dtype == object and expected.dtype != object:  # text came later
        return True
    size = min(len(column), len(expected))
    floats = expected.dtype != object
    return size > 0 and np.array_equal(column[:size], expected[:size], equal_nan=floats)


def _has_odd_row(block: Block, grid: Grid) -> bool:
    """Tell whether a row may be bare separators or a repeated header, which the grid skips."""
    ordered = sorted(zip(block, grid.names, strict=True), key=lambda x: x[0].dtype == object)
    column, name = ordered[0]
    odd = np.flatnonzero(pd.isna(column) | (column == name if column.dtype == object else False))
    for column, name in ordered[1:]:
        odd = odd[pd.isna(column[odd]) | (column[odd].astype(object) == name)]
    return len(odd) > 0
