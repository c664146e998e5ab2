"""From rows of typed cells, out of a text file or a sheet, to columns of numbers and text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.data.cells import GAPS, decimal_votes, is_gap, is_number, parse_numbers, plain_numbers
from svmith.data.columns import as_text_column
from svmith.data.layout import COMMENT, Record, find_layout
from svmith.data.table import ReadOptions, Table, as_frame, check_width

TOTAL = re.compile(r"\W*((grand )?totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
BLOCK_CELLS = 1 << 19
_HEAD_CELLS = 50_000
_CODE = re.compile(r"\0 *(?:0\d+|\d{16,}) *(?=\0)")  # a float would lose zeros or digits
_FRACTION = re.compile(r"[.,eE]")


class Grid:
    """A table found among records, which can be gone through more than once."""

    def __init__(
        self,
        records: Callable[[], Iterator[Record]],
        name: str,
        options: ReadOptions,
        notes: list[str],
        delimiter: str | None = None,
    ) -> None:
        self.records, self.name, self.notes, self.delimiter = records, name, notes, delimiter
        head = take_head(records())
        if not head:
            raise ValueError(f"'{name}' is empty. Give a file that holds a table.")
        check_width(max(len(cells) for _, cells in head), f"'{name}'")
        self.layout = find_layout(head, options.header, options.like.get("names"))
        self.names = self.layout.names
        self.notes += self.layout.notes
        self.text = options.text_positions(self.names)
        self.head = list(self._rows(iter(head), []))
        if not self.head:
            raise ValueError(
                f"'{name}' has a header on line {head[-1][0]} but no rows under it. If that line "
                "is data, give --no-header."
            )
        self.habits: dict[str, Any] = {"names": self.names[:50] if self.layout.header else []}
        self.marks = self._decimal_marks(options)

    def rows(self) -> Iterator[Record]:
        """Yield each row of data, as wide as the table. Skipped lines go into the notes."""
        return self._rows(self.records(), self.notes)

    def lines(self, start: int, end: int) -> list[int]:
        """Return the lines on which these rows start, by going through the records again."""
        return [line for line, _ in islice(self.rows(), start, end)]

    def blocks(self, block_rows: int | None, skip: int = 0) -> Iterator[Table]:
        """Yield the rows after the first `skip` in blocks, or all in one table."""
        size = max(1, BLOCK_CELLS // len(self.names))
        if block_rows:
            for rows in batches(islice(self.rows(), skip, None), min(size, block_rows)):
                yield self.table(self.columns(rows), np.array([line for line, _ in rows]).copy)
            return
        lines, parts = [], []
        for rows in batches(self.rows(), size):
            lines.append(np.array([line for line, _ in rows]))
            parts.append(self.columns(rows))
        columns = list(zip(*parts, strict=True))
        if mixed := {j for j, x in enumerate(columns) if len({p.dtype == object for p in x}) > 1}:
            self.text |= mixed
            yield from self.blocks(None)
        else:
            yield self.table(map(np.concatenate, columns), lambda: np.concatenate(lines))

    def columns(self, rows: Sequence[Record]) -> list[NDArray[Any]]:
        """Return the rows' columns, each as numbers if it can be."""
        columns = zip(*(cells for _, cells in rows), strict=True)
        return [typed(x, None if j in self.text else self.marks[j]) for j, x in enumerate(columns)]

    def table(self, columns: Iterable[NDArray[Any]], find_lines: Callable[[], Any]) -> Table:
        """Wrap columns with what is known of the file."""
        return Table(as_frame(self.names, columns), self.notes, self.habits, find_lines=find_lines)

    def _rows(self, records: Iterator[Record], notes: list[str]) -> Iterator[Record]:
        left, width = self.layout.left, len(self.names)
        skipped: list[int] = []
        held: list[Record] = []  # a row of totals is data after all if more rows follow
        totals = 0
        for line, cells in islice(records, self.layout.start, None):
            if held:
                yield self._fitted(*held.pop())
            if cells == self.layout.header or (len(cells) < width and COMMENT.match(cells[0])):
                skipped.append(line)
            elif len(cells[0]) < 14 and TOTAL.fullmatch(cells[0]):
                totals += 1
                held.append((line, cells))
            elif len(cells) == width and not left:
                yield line, cells
            else:
                yield self._fitted(line, cells)
        if held and not (totals == 1 and self._are_totals(*held[0])):
            yield self._fitted(*held.pop())
        remarks = [f"skipped line {line}, a row of totals" for line, _ in held]
        if skipped:
            remarks.append(
                f"skipped {len(skipped):,} comments or repeated headers, from line {skipped[0]}"
            )
        notes += [remark for remark in remarks if remark not in notes]

    def _are_totals(self, line: int, cells: list[str]) -> bool:
        first_line = next(islice(self.records(), self.layout.start, None))[0]
        return line > first_line and all(is_gap(cell) or is_number(cell) for cell in cells[1:])

    def _fitted(self, line: int, cells: list[str]) -> Record:
        left, right = self.layout.left, self.layout.left + len(self.names)
        if len(cells) < right or "".join(cells[:left] + cells[right:]).strip():
            shown = (self.delimiter or ",").join(cells)
            raise ValueError(
                f"Line {line:,} of '{self.name}' has {len(cells) - left} cells where the table "
                f"has {len(self.names)} columns: {shown[:80]!r}. Correct that line, or give "
                "--delimiter if the cells are split wrongly."
            )
        return line, cells[left:right]

    def _decimal_marks(self, options: ReadOptions) -> list[str]:
        """Return each column's decimal mark: its own if it shows one, or else the file's."""
        if options.decimal:
            self.habits["decimal"] = options.decimal
            return [options.decimal] * len(self.names)
        columns = list(zip(*(cells for _, cells in self.head), strict=True))
        votes = [decimal_votes(column) for column in columns]
        # Text such as "1,2" among words says nothing about numbers.
        votes = [
            vote if not vote[","] + vote["?"] or _mostly_numbers(column) else Counter()
            for vote, column in zip(votes, columns, strict=True)
        ]
        point, comma = (any(vote[mark] for vote in votes) for mark in ".,")
        if self.delimiter == "," and point:
            return ["."] * len(votes)
        usual = "." if point else "," if comma else options.like.get("decimal")
        if self.delimiter is None:  # a sheet's own numbers are spelled with points
            usual = "."
        marks = ["." if vote["."] else "," if vote[","] else usual or "." for vote in votes]
        if not usual and self.delimiter != ",":
            for vote, column in zip(votes, columns, strict=True):
                self._refuse_doubt(column, "," if vote["?"] else ".")
        if "," in marks:
            self.notes.append("decimal commas")
        if point != comma and self.delimiter:
            self.habits["decimal"] = usual
        return marks

    def _refuse_doubt(self, column: Sequence[str], mark: str) -> None:
        """Refuse 1,234 where nothing shows its meaning, and 1.234 among numbers such as 950."""
        marked = [row for row, cell in enumerate(column) if mark in cell]
        if not marked or not is_number(column[marked[0]]):
            return
        if mark == "," or any(len(cell) == 3 and cell.isdigit() for cell in column):
            raise ValueError(
                f"In '{column[marked[0]]}' on line {self.head[marked[0]][0]} of '{self.name}', "
                f"the '{mark}' may mark decimals or thousands. Give --decimal , or --decimal . "
                "to say which sign marks decimals."
            )


def typed(cells: Sequence[str], decimal: str | None) -> NDArray[Any]:
    """Return cells as whole numbers, numbers or text. Without a decimal mark, always as text."""
    joined = "\0" + "\0".join(cells) + "\0"
    if decimal and not _CODE.search(joined):
        values = plain_numbers(cells, decimal)
        if values is None and _mostly_numbers(cells):
            values, bad = parse_numbers(cells, decimal)
            values = None if bad.any() else values
        if values is not None:
            return values if _FRACTION.search(joined) else whole_if_possible(values)
    return as_text_column(np.array(cells, dtype=object)).strings()


def whole_if_possible(values: NDArray[np.float64]) -> NDArray[Any]:
    """Return the values as int64 if that loses nothing."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if (whole == values).all() else values


def take_head(records: Iterator[Record]) -> list[Record]:
    """Return enough of the first records to judge a file by."""
    head, n_cells = [], 0
    for record in records:
        head.append(record)
        n_cells += len(record[1])
        if len(head) >= 1000 or (n_cells > _HEAD_CELLS and len(head) >= 12):
            break
    return head


def batches(items: Iterable[Any], size: int | None) -> Iterator[list[Any]]:
    """Yield lists of `size` items, or one list of all."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def _mostly_numbers(cells: Sequence[str]) -> bool:
    known = list(islice((cell for cell in cells if cell not in GAPS and not is_gap(cell)), 20))
    return 2 * sum(map(is_number, known)) > len(known)
