"""A grid's rows as columns of numbers and text.

`typed` says what a cell means. For a long file, DuckDB splits the rows and converts the plain
numbers, and hands every other cell back as text. It reads the user's file if a scan shows that to
hold nothing but regular rows, and otherwise a copy of the grid's rows.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.cells import MISSING, as_text, plain_numbers, typed, whole_if_possible
from svmith.data.columns import as_text_column
from svmith.data.readers import duck
from svmith.data.readers.grid import Grid
from svmith.data.readers.regular import SIGNS, RegularFile, scan
from svmith.data.readers.source import Source, batches
from svmith.data.roles import USED
from svmith.data.table import Table, as_frame, require_room

_FEW_ROWS = 2000  # below this, planning DuckDB's query costs more than it saves
_FEW_VALUES = 30
_CODED_COLUMNS = 100  # beyond this, planning the query costs more than coding saves
_ROWS = (
    "read_csv($path, columns = $columns, delim = $delimiter, skip = $skip, nullstr = $missing, "
    "max_line_size = $longest, buffer_size = $buffer, quote = '\"', escape = '\"', "
    "header = false, auto_detect = false, compression = 'none', hive_partitioning = false)"
)
_LONGEST, _BUFFER = 2_000_000, 32_000_000  # DuckDB's defaults, in bytes

Typed = tuple[NDArray[Any], str]  # a column and its unit


class Others(NamedTuple):
    """The cells of one column that DuckDB hands back as text."""

    rows: NDArray[np.intp] = np.empty(0, np.intp)
    cells: Sequence[str] = ()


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
    table = Table(frame, grid.notes, grid.dialect, find_lines=find_lines, units=units)
    table.roles = {x: role for x, role in grid.layout.types.items() if role in USED}
    for name, flag in grid.layout.flags.items():
        if flag == "ignore":
            table.roles[name] = flag
        elif flag:
            table.special[flag] = name
    return table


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
    return RegularFile(path, "\t", 1, 4 * longest, set(SIGNS), has_line_a_row=False)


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
    # Making a Python string for each cell is slow, so a column's usual values come back as codes.
    texts = [j for j, column in enumerate(head) if column.dtype == object][:_CODED_COLUMNS]
    usual = {j: x for j in texts if len(x := sorted(set(cells[j]))) <= _FEW_VALUES}
    longest = max(_LONGEST, file.longest + 2)
    arguments = {f"usual{j}": values for j, values in usual.items()} | {
        "path": duck.literal(file.path),
        "columns": {f"c{j}": "VARCHAR" for j in range(len(head))},
        "delimiter": file.delimiter,
        "skip": file.skip,
        # Each word slows the parser. Those that first occur later come back as text.
        "missing": sorted({""} | _missing(grid).intersection(chain.from_iterable(cells))),
        "longest": longest,
        "buffer": max(_BUFFER, 2 * longest),
    }

    def finish(j: int, column: NDArray[Any], others: Others) -> Typed:
        if j in whole:
            values, unit = _merge(grid, j, column, others)
            is_whole = whole[j] and values.dtype.kind == "f"
            return whole_if_possible(values) if is_whole else values, unit
        if j in usual:
            values = typed(["", *usual[j]], None, _missing(grid))[0][column]
            values[others.rows] = as_text_column(others.cells, _missing(grid)).strings()
            return values, ""
        if head[j].dtype == object:
            return as_text_column(column, _missing(grid)).strings(), ""
        return _typed(grid, j, np.where(pd.isna(column), "", column).tolist())

    try:
        with duck.connect() as connection:
            result = connection.execute(_query(file, grid, whole, list(usual)), arguments)
            for *columns, listed in duck.fetch(result, block_rows):
                others = _other_cells(listed)
                grid.settle({j: others[j].cells for j in others if j in whole})
                yield [finish(j, x, others.get(j, Others())) for j, x in enumerate(columns)]
    except duckdb.Error as error:
        for _ in grid.rows():  # to name the faulty line
            pass
        raise ValueError(f"'{grid.name}' cannot be split into cells. Save it again.") from error


def _query(file: RegularFile, grid: Grid, whole: dict[int, bool], coded: list[int]) -> str:
    """Select each column as text, a number or a code, and then what `_other_cells` reads."""
    inner = ["*"]
    outer = [f"c{j}" for j in range(len(grid.names))]
    odd = ["NULL"]  # for each column of numbers, its cell if that is to come back as text
    listed = ["NULL"]
    for j in coded:
        inner.append(f"list_position($usual{j}, c{j})::TINYINT AS v{j}")
        outer[j] = f"coalesce(v{j}, 0)"
        listed.append(f"CASE WHEN v{j} IS NULL THEN '{j}:' || hex(c{j}) || ' ' END")
    groups = defaultdict(list)
    for j, is_whole in whole.items():
        value, test = _number_rule(grid.marks[j], file.signs, is_whole or j in grid.unmarked)
        inner.append(f"{value.format(c=f'c{j}')} AS v{j}")
        outer[j] = f"v{j}"
        odd.append(f"CASE WHEN {test.format(c=f'c{j}', v=f'v{j}')} THEN c{j} END")
        groups[test.format(c="c", v=value.format(c="c"))].append(j)
    # Lists are quick to plan but slow to run, so they serve only the rows that have an odd cell.
    rare = ", ".join(listed)
    for test, group in groups.items():
        cells = ", ".join(f"c{j}" for j in group)
        entry = f"CASE WHEN {test} THEN {group}[i] || ':' || hex(c) || ' ' END"
        listed.append(f"array_to_string(list_transform([{cells}], lambda c, i: {entry}), '')")
    outer.append(
        f"CASE WHEN coalesce({', '.join(odd)}) IS NOT NULL THEN concat({', '.join(listed)}) "
        f"WHEN coalesce({rare}) IS NOT NULL THEN concat({rare}) END"
    )
    return f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM {_ROWS})"


def _number_rule(mark: str, signs: set[str], may_be_code: bool) -> tuple[str, str]:
    """Return how to cast a cell {c} to its value {v}, and when `typed` may read it otherwise."""
    spelled = "{c}" if mark == "." else "replace({c}, ',', '.')"
    tests = ["{v} IS NULL", *(f"contains({{c}}, '{sign}')" for sign in sorted(signs - {mark}))]
    if may_be_code:  # 007, a long code, or 1.234 that may be thousands
        tests += ["{v} >= 1e15", "{v} >= 1 AND {c} < '1'"]
        tests += ["contains({c}, '.') AND {c} LIKE '%.___' AND abs({v}) >= 1"] * ("." in signs)
    return f"TRY_CAST({spelled} AS DOUBLE)", " OR ".join(tests)


def _other_cells(listed: NDArray[Any]) -> dict[int, Others]:
    """Return the cells that came back as neither a number nor a code, by column."""
    rows = np.flatnonzero(pd.notna(listed))
    codes, distinct = pd.factorize(listed[rows])
    found: dict[int, NDArray[Any]] = defaultdict(partial(np.full, len(distinct), None))
    for code, entries in enumerate(distinct):
        for entry in entries.split():
            column, _, encoded = entry.partition(":")
            found[int(column)][code] = bytes.fromhex(encoded).decode()
    places = {j: np.flatnonzero(pd.notna(cells)[codes]) for j, cells in found.items()}
    return {j: Others(rows[at], found[j][codes[at]].tolist()) for j, at in places.items()}


def _merge(grid: Grid, j: int, numbers: NDArray[Any], others: Others) -> Typed:
    """Join a column's plain numbers and its other cells, as if `typed` had read them all."""
    if not others.cells:
        return numbers, ""
    values, unit = _typed(grid, j, others.cells)
    if values.dtype != object and not unit:
        numbers = numbers.copy()
        numbers[others.rows] = values
        return numbers, ""
    spelled = ["" if x != x else as_text(x).replace(".", grid.marks[j]) for x in numbers.tolist()]
    cells = np.array(spelled, dtype=object)
    cells[others.rows] = others.cells
    return _typed(grid, j, cells.tolist())
