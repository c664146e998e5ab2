"""A grid's rows as columns of numbers and text.

`typed` says what a cell means. For a long file, DuckDB splits the rows and converts the plain
numbers, and hands every other cell back as text. It reads the user's file if a scan shows that to
hold nothing but regular rows, and otherwise a copy of the grid's rows.
"""

import csv
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.cells import MISSING, as_text, plain_numbers, typed, whole_if_possible
from svmith.data.columns import as_text_column
from svmith.data.readers import duck
from svmith.data.readers.grid import Grid
from svmith.data.readers.regular import RegularFile, scan
from svmith.data.readers.source import Source, batches
from svmith.data.table import Table, as_frame, require_room

_FEW_ROWS = 2000  # below this, planning DuckDB's query costs more than it saves
_FEW_VALUES = 30
_CODED_COLUMNS = 100  # beyond this, planning the query costs more than coding saves
_ROWS = (
    "read_csv($path, columns = $columns, delim = $delimiter, skip = $skip, "
    "max_line_size = $longest, buffer_size = $buffer, quote = '\"', escape = '\"', "
    "header = false, auto_detect = false, compression = 'none', hive_partitioning = false)"
)
_LONGEST, _BUFFER = 2_000_000, 32_000_000  # DuckDB's defaults, in bytes

Typed = tuple[NDArray[Any], str]  # a column and its unit


def read_tables(source: Source, grid: Grid, block_rows: int | None) -> Iterator[Table]:
    """Yield the grid's rows in blocks, or all in one table."""
    n_rows = source.size * len(grid.head) / sum(len(",".join(x)) + 1 for _, x in grid.head)
    if grid.delimiter and not block_rows:
        require_room(source.name, n_rows * len(grid.names))
    if grid.delimiter is None or n_rows < _FEW_ROWS:
        for batch in batches(grid.rows(), block_rows):
            lines, rows = zip(*batch, strict=True)
            cells = dict(enumerate(zip(*rows, strict=True)))
            grid.settle(cells)
            columns = [_typed(grid, j, column) for j, column in cells.items()]
            yield _table(grid, columns, partial(list, lines))
        return
    file = scan(source, grid) or _copy(source, grid)
    start = 0
    for columns in _blocks(file, grid, block_rows):
        end = start + len(columns[0][0])
        yield _table(grid, columns, partial(_lines, source, file, grid, start, end))
        start = end


def _table(grid: Grid, columns: list[Typed], find_lines: Any) -> Table:
    frame = as_frame(grid.names, (values for values, _ in columns))
    units = {name: unit for name, (_, unit) in zip(grid.names, columns, strict=True) if unit}
    roles = dict(grid.layout.roles)
    return Table(frame, grid.notes, grid.dialect, find_lines=find_lines, units=units, roles=roles)


def _missing(grid: Grid) -> frozenset[str]:
    """Declared missing values are applied later, to the words that are left in place here."""
    return MISSING if grid.options.missing is None else frozenset([""])


def _typed(grid: Grid, j: int, cells: Sequence[str]) -> Typed:
    grid.settle({j: cells})
    return typed(cells, None if j in grid.text else grid.marks[j], _missing(grid))


def _copy(source: Source, grid: Grid) -> RegularFile:
    """Going through the grid's rows also names any faulty one by its line."""
    path = source.new_file()
    with path.open("w", encoding="utf-8", newline="") as stream:
        write = csv.writer(stream, delimiter="\t", quoting=csv.QUOTE_ALL).writerow
        write(["DuckDB takes the first line break for the one that ends rows."])
        longest = max(write(cells) for _, cells in grid.rows())
    return RegularFile(path, "\t", 1, 4 * longest, has_underscores=True, has_line_a_row=False)


def _lines(_: Source, file: RegularFile, grid: Grid, start: int, end: int) -> Any:
    """The lines on which these rows start. Holding the source keeps its temporary files."""
    if file.has_line_a_row:
        return np.arange(start, end) + file.skip + 1
    return [line for line, _ in islice(grid.rows(), start, end)]


def _blocks(file: RegularFile, grid: Grid, block_rows: int | None) -> Iterator[list[Typed]]:
    import duckdb

    cells = list(zip(*(row for _, row in grid.head), strict=True))
    head = [_typed(grid, j, column)[0] for j, column in enumerate(cells)]
    whole = {  # for each column of plain numbers, whether they are whole
        j: column.dtype.kind == "i"
        for j, column in enumerate(head)
        if column.dtype != object and plain_numbers(cells[j], grid.marks[j]) is not None
    }
    # Making a Python string for each cell is slow. So the usual values of a column come back as
    # small numbers, in one more column, and only the others as text.
    texts = [j for j, column in enumerate(head) if column.dtype == object][:_CODED_COLUMNS]
    usual = {j: x for j in texts if len(x := sorted(set(cells[j]))) <= _FEW_VALUES}
    longest = max(_LONGEST, file.longest + 2)
    arguments = {f"usual{j}": values for j, values in usual.items()} | {
        "path": duck.literal(file.path),
        "columns": {f"c{j}": "VARCHAR" for j in range(len(head))},
        "delimiter": file.delimiter,
        "skip": file.skip,
        "longest": longest,
        "buffer": max(_BUFFER, 2 * longest),
        "missing": sorted(MISSING),
    }
    try:
        with duck.connect() as connection:
            result = connection.execute(_query(file, grid, whole, list(usual)), arguments)
            for block in duck.fetch(result, block_rows):
                others = _other_cells(block.pop())
                grid.settle({j: late.values() for j, late in others.items()})
                codes = dict(zip(usual, block[len(head) :], strict=True))
                columns = []
                for j, column in enumerate(block[: len(head)]):
                    if j in whole:
                        values, unit = _merge(grid, j, column, others.get(j, {}))
                        is_whole = whole[j] and values.dtype.kind == "f"
                        columns.append((whole_if_possible(values) if is_whole else values, unit))
                    elif j in usual:
                        values = typed(["", *usual[j]], None, _missing(grid))[0][codes[j]]
                        rest = np.flatnonzero(codes[j] == 0)
                        values[rest] = as_text_column(column[rest], _missing(grid)).strings()
                        columns.append((values, ""))
                    elif head[j].dtype == object:
                        columns.append((as_text_column(column, _missing(grid)).strings(), ""))
                    else:
                        columns.append(
                            _typed(grid, j, np.where(pd.isna(column), "", column).tolist())
                        )
                yield columns
    except duckdb.Error as error:
        for _ in grid.rows():  # to name the faulty line
            pass
        raise ValueError(f"'{grid.name}' cannot be split into cells. Save it again.") from error


def _query(file: RegularFile, grid: Grid, whole: dict[int, bool], coded: list[int]) -> str:
    """Select each column, then the codes of the `coded` ones, then what `_other_cells` reads."""
    inner = [f"coalesce(list_position($usual{j}, c{j}), 0)::TINYINT AS p{j}" for j in coded]
    outer = [f"c{j}" for j in range(len(grid.names))] + [f"p{j}" for j in coded]
    for j in coded:
        outer[j] = f"if(p{j} = 0, c{j}, NULL)"
    others = []
    for j, is_whole in whole.items():
        spelled = f"c{j}" if grid.marks[j] == "." else f"replace(c{j}, ',', '.')"
        inner.append(f"TRY_CAST({spelled} AS DOUBLE) AS v{j}")
        outer[j] = f"v{j}"
        # These are the cells that `typed` may read otherwise than DuckDB does.
        tests = [f"v{j} IS NULL AND NOT list_contains($missing, c{j})"]
        if file.has_underscores:
            tests.append(f"contains(c{j}, '_')")
        if grid.marks[j] == ",":
            tests.append(f"contains(c{j}, '.')")
        if is_whole or j in grid.unmarked:  # 007, a long code, or 1.234 that may be thousands
            tests.append(
                f"v{j} >= 1e15 OR v{j} >= 1 AND c{j} < '1' OR c{j} LIKE '%.___' AND abs(v{j}) >= 1"
            )
        others.append(f"CASE WHEN {' OR '.join(tests)} THEN '{j}:' || hex(c{j}) || ' ' END")
    outer.append(f"nullif(concat({', '.join([*others, '$missing[1]'])}), '')")
    return f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(['*', *inner])} FROM {_ROWS})"


def _other_cells(listed: NDArray[Any]) -> dict[int, dict[int, str]]:
    """Return the cells that are no plain numbers, by column and row."""
    cells: dict[int, dict[int, str]] = {}
    for row in np.flatnonzero(pd.notna(listed)).tolist():
        for entry in listed[row].split():
            column, _, encoded = entry.partition(":")
            cells.setdefault(int(column), {})[row] = bytes.fromhex(encoded).decode()
    return cells


def _merge(grid: Grid, j: int, numbers: NDArray[Any], others: dict[int, str]) -> Typed:
    """Join a column's plain numbers and its other cells, as if `typed` had read them all."""
    if not others:
        return numbers, ""
    values, unit = _typed(grid, j, list(others.values()))
    if values.dtype != object and not unit:
        numbers = numbers.copy()
        numbers[list(others)] = values
        return numbers, ""
    cells = ["" if x != x else as_text(x).replace(".", grid.marks[j]) for x in numbers.tolist()]
    for row, cell in others.items():
        cells[row] = cell
    return _typed(grid, j, cells)
