"""The table among the records of a text file or a sheet: its names, rows and decimal marks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import Any

from svmith.data.cells import decimal_votes, is_gap, is_number, mostly_numbers
from svmith.data.readers.layout import COMMENT, Record, find_layout
from svmith.data.table import ReadOptions, check_width

TOTAL = re.compile(r"\W*((grand )?totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
_HEAD_CELLS = 50_000
_HUNDREDS = re.compile(r"[1-9]\d\d")
MARKED = re.compile(r"\d[.,]\d")
_FEW_THOUSAND = re.compile(r"\d\.\d{3}")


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
        head = _take_head(records())
        if not head:
            raise ValueError(f"'{name}' is empty. Give a file that holds a table.")
        check_width(max(len(cells) for _, cells in head), f"'{name}'")
        self.layout = find_layout(head, options.header, options.like.get("names"))
        self.names = self.layout.names
        self.notes += self.layout.notes
        self.text = options.text_positions(self.names)
        # With one column, a spreadsheet saves an empty cell as a blank line. A file in which
        # every row is followed by one is merely double-spaced.
        lines = [line for line, _ in head[max(0, self.layout.start - 1) :]]
        single_spaced = len(lines) < 4 or any(b - a == 1 for a, b in pairwise(lines))
        self._blanks_are_gaps = len(self.names) == 1 and single_spaced
        self.head = list(self._rows(iter(head), []))
        if not self.head:
            raise ValueError(
                f"'{name}' has a header on line {head[-1][0]} but no rows under it. If that line "
                "is data, give --no-header."
            )
        self.habits: dict[str, Any] = {"names": self.names[:50] if self.layout.header else []}
        self.unmarked: set[int] = set()  # columns whose mark is open, and not needed in the head
        self.marks = self._decimal_marks(options)
        self.decimal = max(self.marks)  # a point, unless every column has commas

    def rows(self) -> Iterator[Record]:
        """Yield each row of data, as wide as the table. Skipped lines go into the notes."""
        return self._rows(self.records(), self.notes)

    def settle(self, columns: set[int]) -> None:
        """Judge `unmarked` columns, in which a mark has now turned up, by all their rows."""
        self.unmarked -= columns
        doubts: dict[int, dict[str, int]] = {j: {} for j in columns}
        for line, cells in self.rows():
            for j, seen in list(doubts.items()):
                if MARKED.search(cell := cells[j].strip()) or _HUNDREDS.fullmatch(cell):
                    seen.setdefault(cell, line)
                    if (vote := decimal_votes([cell]))["."] or vote[","]:
                        del doubts[j]
                    if vote[","] and not self._commas_list:
                        self.marks[j] = ","
                        self.habits.setdefault("decimal", ",")
                        self.notes += ["decimal commas"] * ("decimal commas" not in self.notes)
            if not doubts:
                return
        for j, seen in doubts.items():
            if self.habits.get("decimal") == ",":
                self.marks[j] = ","
            else:
                self._refuse_doubt(seen)

    def _rows(self, records: Iterator[Record], notes: list[str]) -> Iterator[Record]:
        left, width = self.layout.left, len(self.names)
        skipped: list[int] = []
        held: list[Record] = []  # a row of totals is data after all if more rows follow
        totals = 0
        if self._blanks_are_gaps:
            records = self._with_blanks(records)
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

    def _with_blanks(self, records: Iterator[Record]) -> Iterator[Record]:
        """Add an empty record for each blank line between the table's first and last."""
        top, after = self.layout.start - bool(self.layout.header), 0
        for number, (line, cells) in enumerate(records):
            if number > top:
                yield from ((blank, [""] * len(cells)) for blank in range(after, line))
            yield line, cells
            after = line + 1 + (cells[0].count("\n") if self.delimiter else 0)

    def _decimal_marks(self, options: ReadOptions) -> list[str]:
        """Return each column's decimal mark: its own if it shows one, or else the file's."""
        columns = list(zip(*(cells for _, cells in self.head), strict=True))
        votes = [decimal_votes(column) for column in columns]
        # Text such as "1,2" among words says nothing about numbers.
        votes = [
            vote if not vote[","] + vote["?"] or mostly_numbers(column) else Counter()
            for vote, column in zip(votes, columns, strict=True)
        ]
        # 1.234.567 may be a code, so it speaks for its own column only.
        typed = [(vote, "".join(cells)) for vote, cells in zip(votes, columns, strict=True)]
        point, comma = (any(vote[mark] and mark in text for vote, text in typed) for mark in ".,")
        # A sheet's own numbers are spelled with points.
        shown = "." if point or self.delimiter is None else "," if comma else None
        told = options.decimal or (None if comma and not point else options.like.get("decimal"))
        usual = told or shown or "."
        self._points_likely = bool(shown) or self.delimiter == ","
        self._commas_list = self.delimiter == "," and point  # "1,2" is then a list
        if self._commas_list:
            votes = [Counter({".": vote["."]}) for vote in votes]
        marks = ["." if vote["."] else "," if vote[","] else usual for vote in votes]
        if not told and usual == "." and (self.delimiter or comma):
            for j, (vote, column) in enumerate(zip(votes, columns, strict=True)):
                if vote["."] or vote[","] or j in self.text:
                    continue
                if not MARKED.search("\0".join(column)):
                    self.unmarked.add(j)
                    continue
                seen: dict[str, int] = {}
                for line, cells in self.head:
                    seen.setdefault(cells[j].strip(), line)
                self._refuse_doubt(seen)
        if "," in marks:
            self.notes.append("decimal commas")
        if options.decimal or (shown and self.delimiter):
            self.habits["decimal"] = usual
        return marks

    def _refuse_doubt(self, lines: dict[str, int]) -> None:
        """Refuse 1.234 among numbers such as 950, and 1,234 where nothing shows its meaning."""
        in_doubt = _FEW_THOUSAND.fullmatch if self._points_likely else MARKED.search
        cell = next(filter(in_doubt, lines), "")
        if is_number(cell) and ("," in cell or any(map(_HUNDREDS.fullmatch, lines))):
            raise ValueError(
                f"In '{cell}' on line {lines[cell]:,} of '{self.name}', the sign may mark decimals "
                "or thousands. Give --decimal , or --decimal . to say which sign marks decimals in "
                "such numbers."
            )


def _take_head(records: Iterator[Record]) -> list[Record]:
    """Return enough of the first records to judge a file by."""
    head, n_cells = [], 0
    for record in records:
        head.append(record)
        n_cells += len(record[1])
        if len(head) >= 1000 or (n_cells > _HEAD_CELLS and len(head) >= 12):
            break
    return head
