"""The table among the records of a text file or a sheet: its names, rows and decimal marks."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import dropwhile, pairwise
from typing import Any

from svmith.data.cells import decimal_votes, is_missing, is_number, mostly_numbers
from svmith.data.names import first_few
from svmith.data.readers.layout import COMMENT, Record, find_layout, has_text, is_measure, n_filled
from svmith.data.table import ReadOptions, check_width

TOTAL = re.compile(r"\W*((grand )?totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
_HEAD_CELLS = 50_000
_MAX_HELD = 50
_HUNDREDS = re.compile(r"[1-9]\d\d")
_MARKED = re.compile(r"\d[.,]\d")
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
        self.records = records
        self.name = name
        self.options = options
        self.notes = notes
        self.delimiter = delimiter  # None for a sheet
        head = _take_head(records())
        if not any(map(has_text, head)):
            raise ValueError(f"'{name}' is empty. Give a file that holds a table.")
        check_width(max(len(cells) for _, cells in head), f"'{name}'")
        self.layout = find_layout(head, options)
        self.names = self.layout.names
        self.notes += self.layout.notes
        types = self.layout.types
        self.text = options.text_positions(self.names)
        self.text |= {j for j, x in enumerate(self.names) if types.get(x) in ("category", "string")}
        self.dialect: dict[str, Any] = {
            "names": self.names[:50] if self.layout.header else [],
            "caption": list(self.layout.caption),
        }
        # With one column, a spreadsheet saves an empty cell as a blank line. A file in which
        # every row is followed by one is merely double-spaced.
        lines = [line for line, cells in head if cells and line >= self.layout.end]
        single_spaced = len(lines) < 4 or any(b - a == 1 for a, b in pairwise(lines))
        self._blanks_are_rows = len(self.names) == 1 and single_spaced
        self.head = list(self._rows(iter(head), []))
        if not self.head:
            raise ValueError(
                f"'{name}' has a header on line {self.layout.end} but no rows under it. If that "
                "line is data, give --no-header."
            )
        self.unmarked: set[int] = set()  # columns whose mark is open, and not needed in the head
        self.marks = self._decimal_marks(options)

    def rows(self) -> Iterator[Record]:
        """Yield each row of data, as wide as the table. Skipped lines go into the notes."""
        return self._rows(self.records(), self.notes)

    def settle(self, later: Mapping[int, Iterable[str]]) -> None:
        """Judge the `unmarked` columns by all their rows, if these cells of theirs show a mark."""
        columns = {j for j in later if j in self.unmarked and _MARKED.search("\0".join(later[j]))}
        if not columns:
            return
        self.unmarked -= columns
        doubts: dict[int, dict[str, int]] = {j: {} for j in columns}
        for line, cells in self.rows():
            for j, seen in list(doubts.items()):
                if _MARKED.search(cell := cells[j].strip()) or _HUNDREDS.fullmatch(cell):
                    seen.setdefault(cell, line)
                    if (vote := decimal_votes([cell]))["."] or vote[","]:
                        del doubts[j]
                    if vote[","] and not self._commas_list:
                        self.marks[j] = ","
                        self.dialect.setdefault("decimal", ",")
                        self.notes += ["decimal commas"] * ("decimal commas" not in self.notes)
            if not doubts:
                return
        for j, seen in doubts.items():
            if self.dialect.get("decimal") == ",":
                self.marks[j] = ","
            else:
                self._refuse_doubt(seen)

    def _rows(self, records: Iterator[Record], notes: list[str]) -> Iterator[Record]:
        width = len(self.names)
        left = self.layout.left
        skipped: list[int] = []
        held: list[Record] = []  # blank rows, lone cells and totals, until the next row tells
        n_totals = 0
        for line, cells in dropwhile(lambda record: record[0] <= self.layout.end, records):
            first = cells[left] if len(cells) > left else ""
            is_total = len(first) < 14 and TOTAL.fullmatch(first)
            n_totals += bool(is_total)
            if cells == self.layout.header:
                yield from self._release(self._without_notes(held, skipped))
                held = []
                skipped.append(line)
            elif len(cells) < width and COMMENT.match(first):
                skipped.append(line)
            elif is_total or (
                (len(cells) < width or not cells[-1].strip() or not first.strip())
                and n_filled(cells) < 2
            ):
                held.append((line, cells))
                if len(held) > _MAX_HELD and has_text(held[-1]):
                    yield from self._release(held)
                    held = []
            else:
                if held:
                    yield from self._release(held)
                    held = []
                yield (
                    (line, cells) if len(cells) == width and not left else self._fitted(line, cells)
                )
        while held and not held[-1][1]:  # blank lines that end the file
            held.pop()
        held = self._without_notes(held, skipped)
        remarks = []
        last = next(filter(has_text, reversed(held)), None)
        if last and n_totals == 1 and self._are_totals(*last):
            held.remove(last)
            self.dialect["totals"] = True
            remarks.append(f"skipped line {last[0]}, a row of totals")
        yield from self._release(held)
        if skipped:
            lines = first_few([f"{line:,}" for line in sorted(skipped)[:5]], len(skipped))
            plural = "s" * (len(skipped) > 1)
            remarks.append(f"skipped notes or repeated headers on line{plural} {lines}")
        notes += [remark for remark in remarks if remark not in notes]

    def _release(self, held: list[Record]) -> Iterator[Record]:
        """Yield those of the records that are rows."""
        right = self.layout.left + len(self.names)
        for line, cells in held:
            if has_text((line, cells)):
                yield self._fitted(line, cells)
            elif self._blanks_are_rows or (self.options.every_row and len(cells) >= right):
                yield line, [""] * len(self.names)

    def _without_notes(self, held: list[Record], skipped: list[int]) -> list[Record]:
        """Take out the lone cells that end a table: footnotes, or the title of its next part."""
        may_be_rows = self.options.every_row and not self.layout.starts_with_measure
        blank = None
        for index, (_, cells) in enumerate(held):
            if not n_filled(cells):
                blank = index if blank is None else blank
                continue
            set_off = blank is not None and not (may_be_rows and held[blank][1])
            lone = len(self.names) > 1 and all(n_filled(x) < 2 for _, x in held[index:])
            word = cells[min(self.layout.left, len(cells) - 1)]
            if lone and not (is_measure(word) or is_missing(word)) and (set_off or len(cells) == 1):
                skipped += [record[0] for record in held[index:] if has_text(record)]
                return held[: index if blank is None else blank]
            blank = None
        return held

    def _are_totals(self, line: int, cells: list[str]) -> bool:
        first, *others = cells[self.layout.left :]
        if not TOTAL.fullmatch(first) or not all(is_missing(x) or is_number(x) for x in others):
            return False
        if not (self.options.like.get("totals", True) or self.layout.starts_with_measure):
            return False
        rows = (x for x in self.records() if x[0] > self.layout.end and has_text(x))
        return line > next(rows)[0]

    def _fitted(self, line: int, cells: list[str]) -> Record:
        left = self.layout.left
        right = left + len(self.names)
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
                if not _MARKED.search("\0".join(column)):
                    self.unmarked.add(j)
                    continue
                seen: dict[str, int] = {}
                for line, cells in self.head:
                    seen.setdefault(cells[j].strip(), line)
                self._refuse_doubt(seen)
        if "," in marks:
            self.notes.append("decimal commas")
        if options.decimal or (shown and self.delimiter):
            self.dialect["decimal"] = usual
        return marks

    def _refuse_doubt(self, lines: dict[str, int]) -> None:
        """Refuse 1.234 among numbers such as 950, and 1,234 where nothing shows its meaning."""
        in_doubt = _FEW_THOUSAND.fullmatch if self._points_likely else _MARKED.search
        cell = next(filter(in_doubt, lines), "")
        if is_number(cell) and ("," in cell or any(map(_HUNDREDS.fullmatch, lines))):
            raise ValueError(
                f"In '{cell}' on line {lines[cell]:,} of '{self.name}', the sign may mark decimals "
                "or thousands. Give --decimal , or --decimal . to say which sign marks decimals in "
                "such numbers."
            )


def _take_head(records: Iterator[Record]) -> list[Record]:
    """Return enough of the first records to judge a file by."""
    head = []
    n_rows = n_cells = 0
    for record in records:
        head.append(record)
        n_rows += has_text(record)
        n_cells += len(record[1])
        if n_rows >= 1000 or (n_cells > _HEAD_CELLS and n_rows >= 12):
            break
    return head
