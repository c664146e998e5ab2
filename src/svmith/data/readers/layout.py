"""Finding the table among a file's first rows: titles, the header, units, empty columns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from svmith.data.cells import BOUND, MISSING, is_missing, is_number, parse_numbers
from svmith.data.dates import is_date
from svmith.data.names import match_names, numbered_names, unique_names
from svmith.data.table import ReadOptions

Record = tuple[int, list[str]]  # the line on which a row starts, and its cells
COMMENT = re.compile(r"\s*(#|;;|%|//|```)")
_HASH = re.compile(r"# (?!of )(?=.)")
_BODY_CELLS = 4000
# The words of a row of types and of Orange's row of flags, with the role that each declares.
_TYPES = (
    dict.fromkeys(("c", "continuous"), "number")
    | dict.fromkeys(("d", "discrete", "category", "categorical", "nominal", "factor"), "category")
    | dict.fromkeys(("s", "string", "str", "text", "object"), "string")
    | dict.fromkeys(("", "t", "time", "date", "datetime", "bool", "boolean", "numeric"), "")
    | dict.fromkeys(("number", "real", "float", "double", "float64", "int", "integer", "int64"), "")
)
_FLAGS = {"": "", "class": "target", "c": "target", "weight": "weight", "w": "weight"}
_FLAGS |= dict.fromkeys(("meta", "m", "ignore", "i"), "ignore")


class Layout(NamedTuple):
    """Where the table is."""

    names: list[str]
    header: list[str] | None  # the header's cells as typed
    end: int  # the last line that comes before the rows of data
    left: int  # how many empty columns come before the first
    notes: list[str]
    starts_with_measure: bool  # whether the first column holds numbers or dates
    caption: Sequence[str] = ()  # the cells of a row of units
    types: Mapping[str, str] = {}  # by name, the values of `_TYPES` that are declared
    flags: Mapping[str, str] = {}  # the same for `_FLAGS`


def has_text(record: Record) -> bool:
    return bool("".join(record[1]).strip())


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Return the most common number of cells; on a tie, that of the earlier row."""
    counts = Counter(len(cells) for cells in rows if not COMMENT.match(cells[0]))
    if len(counts) > 1 and len(rows) < 10:  # titles may outnumber the rows of a tiny table
        del counts[1]
    return counts.most_common(1)[0][0] if counts else len(rows[0])


def find_layout(head: Sequence[Record], options: ReadOptions) -> Layout:
    """Find the table in the first records."""
    lines, rows = map(list, zip(*filter(has_text, head), strict=True))
    width = usual_width(rows)
    body = _Body(rows, width)
    header = options.header
    known = options.like.get("names")  # of an earlier file; empty if that had no header
    if header is None and known == [] and not body.measures:
        header = False
    top, has_header = _find_top(rows, body, header, [x for x in known or () if not is_number(x)])
    if options.every_row and not has_header:
        while top and len(rows[top - 1]) == width and not body.words(rows[top - 1]):
            top -= 1
    notes = [f"skipped {_span(lines[0], lines[top - 1])} above the table"] if top else []
    if not has_header:
        used = max(_used_width(cells) for cells in rows[top:]) if len(rows) > 5 else width
        names = numbered_names(min(width, used))
        # Rows of bare separators just above the first full one are rows too.
        above = [line for line, cells in head if line < lines[top] and not cells]
        end = max([0, *lines[:top], *above])
        return Layout(names, None, end, 0, [*notes, "no header"], 0 in body.measures)
    notes.append(f"header on line {lines[top]}")
    start = top + 1
    declared = _declarations(rows[start : start + 2], body)
    caption: list[str] = []
    if declared:
        notes.append(f"types on {_span(lines[start], lines[start + len(declared) - 1])}")
        start += len(declared)
    elif start < len(rows) - 1 and rows[start] != rows[top] and body.is_caption(rows[start]):
        # Among rows to predict, only the training file's caption is none, if that file is known.
        earlier = options.like.get("caption")
        is_sure = len(set(body.words(rows[start]))) > 1 and earlier is None
        if not options.every_row or is_sure or rows[start] == earlier:
            notes.append(f"skipped line {lines[start]}, a second header or a row of units")
            caption = rows[start]
            start += 1
    typed = _uncommented(rows[top], width)
    if len(typed) == width - 1 and _starts_with_row_names(rows[start:]):
        typed = ["", *typed]
    filled = [j for j, name in enumerate(typed) if name.strip() or body.has_values(j, start)]
    left = min(filled, default=0)
    names = unique_names(typed[left : max(filled, default=0) + 1])
    by_name = (dict(zip(names, words[left:], strict=False)) for words in declared)
    end = lines[start - 1]
    return Layout(names, rows[top], end, left, notes, left in body.measures, caption, *by_name)


def _declarations(rows: Sequence[list[str]], body: _Body) -> list[list[str]]:
    """Return what a row of types declares, and then a row of flags, for those that are there."""
    types, flags = ([cell.strip().lower() for cell in x] for x in [*rows, [], []][:2])
    has_flags = any(flags) and set(flags) <= set(_FLAGS) and ("" in flags or "class" in flags)
    if has_flags:  # Orange may list the values of a category in place of its type
        types = ["d" if " " in word else word for word in types]
    if len(types) != body.width or not set(types) <= set(_TYPES):
        return []
    roles = [_TYPES[word] for word in types]
    if has_flags:
        return [roles, [_FLAGS[word] for word in flags]]
    return [roles] if body.measures and all(types[j] for j in body.measures) else []


class _Body:
    """What the columns hold, judged from rows that are past any title."""

    def __init__(self, rows: Sequence[list[str]], width: int) -> None:
        self.all_rows = rows
        self.width = width
        full = [cells for cells in rows if len(cells) == width] or [[""] * width]
        later = full[min(len(full) // 2, 30) :][: max(10, _BODY_CELLS // width)]
        columns = [[x for x in column if not is_missing(x)] for column in zip(*later, strict=True)]
        self.n_used = sum(map(bool, columns))
        self.measures = [
            j
            for j, cells in enumerate(columns)
            if 2 * sum(map(is_measure, cells[:15])) > len(cells[:15])
        ]
        self.texts = sorted(set(range(width)) - set(self.measures))

    def below(self, cells: list[str], column: int) -> list[str]:
        """Return a column's cells in the other rows."""
        return [row[column] for row in self.all_rows if len(row) > column and row != cells]

    def has_values(self, column: int, start: int) -> bool:
        return any(cells[column].strip() for cells in self.all_rows[start:] if len(cells) > column)

    def is_full(self, cells: list[str]) -> bool:
        enough = n_filled(cells) >= 0.6 * self.n_used and len(cells) >= self.width - 1
        return enough and (len(cells) > 1 or self.width == 1)

    def is_remark(self, cells: list[str]) -> bool:
        """Tell a comment from a row that starts with ``#ff0000``, ``#N/A`` or ``% fat``."""
        if not COMMENT.match(cells[0]) or cells[0].strip() in MISSING:
            return False
        fits = len(cells) == self.width and n_filled(cells) > 1
        return not fits or bool(_HASH.match(cells[0]))

    def words(self, cells: list[str]) -> list[str]:
        """Return the row's text in columns of numbers or dates that have no such text below."""
        shift = len(cells) == self.width - 1
        over = ((j, cells[j - shift]) for j in self.measures if 0 <= j - shift < len(cells))
        return [
            cell
            for j, cell in over
            if not (is_missing(cell) or is_measure(cell) or cell in self.below(cells, j))
        ]

    def n_recurring(self, cells: list[str]) -> int:
        """Count the row's cells that other rows have too, in columns of text."""
        texts = (j for j in self.texts[:50] if j < len(cells) and cells[j].strip())
        return sum(cells[j] in self.below(cells, j) for j in texts)

    def is_caption(self, cells: list[str]) -> bool:
        """Tell whether a row under the header is more of it: units, or the real names."""
        if len(cells) != self.width or any(map(is_measure, cells)) or self.n_recurring(cells):
            return False
        if any(map(BOUND.match, cells)):
            return False
        if all(is_missing(cells[j]) for j in self.texts):
            dashes = any(cells[j].strip() not in MISSING for j in self.measures)
            return bool(self.words(cells) or (dashes and self.texts))
        return len(self.words(cells)) >= max(2, len(self.measures) / 2)

    def is_header(self, cells: list[str]) -> bool:
        n_words = len(self.words(cells))
        n_recurring = self.n_recurring(cells)
        numbers = [j for j, cell in enumerate(cells) if is_measure(cell)]
        if not numbers:
            marked = any(cell.strip() in (MISSING | {"-"}) - {""} for cell in cells)
            return bool(n_words) or not (marked or 3 * n_recurring >= max(1, len(self.texts)))
        if 2 * n_words > len(self.measures):
            return True
        return not n_recurring and self._are_headings(cells, numbers, n_words)

    def _are_headings(self, cells: list[str], columns: list[int], n_words: int) -> bool:
        """Tell numbers that head columns (0, 1, 2; years; wavelengths) from a row of data."""
        values = parse_numbers([cells[j] for j in columns], ".")[0]
        steps = np.diff(values)
        if not ((steps > 0).all() or (steps < 0).all()):
            return False
        if n_words or (len(values) >= 5 and values[0] in (0, 1) and (steps == 1).all()):
            return True
        if len(self.all_rows) < 6 or len(values) < 2:
            return False
        others = [parse_numbers(self.below(cells, j), ".")[0] for j in columns[:20]]
        others = [x[~np.isnan(x)] for x in others]
        if values[0] == 0 and (steps == 1).all() and any(cell == "0" for cell in cells):
            fractions = [(x % 1 != 0).mean() > 0.8 for x in others if len(x)]
            if 2 * sum(fractions) > len(fractions):
                return True
        even = len(values) >= 8 or np.allclose(steps, steps[0])
        return even and all(
            len(x) and not x.min() - np.ptp(x) <= value <= x.max() + np.ptp(x)
            for value, x in zip(values, others, strict=False)
        )


def _find_top(
    rows: Sequence[list[str]], body: _Body, header: bool | None, known: Sequence[str]
) -> tuple[int, bool]:
    """Return the index of the table's first record, and whether that is a header."""
    if header is not False and known:
        for index, cells in enumerate(rows[:100]):
            found = match_names(known, [cell.strip() for cell in cells])
            if 2 * found.count(None) < len(found):
                return index, True
    top = next(
        (i for i, cells in enumerate(rows) if body.is_full(cells) and not body.is_remark(cells)), 0
    )
    if header is not False and body.is_header(rows[top]):
        # A title or a row of groups may be nearly as full as the names below it.
        while top + 2 < len(rows) and _outranks(rows[top + 1], rows[top], body):
            top += 1
        return top, True
    above = _uncommented(rows[top - 1], body.width)
    # A header may be commented out, or leave many columns unnamed.
    names = above if n_filled(above) > 1 else ["", *above[1:]]
    if top and header is not False and len(above) == body.width and body.words(names):
        return top - 1, True
    # Short rows above are data, to be refused as ragged, unless they read as titles.
    while top and not _is_title(rows[top - 1], body):
        top -= 1
    return top, bool(header)


def _outranks(lower: list[str], upper: list[str], body: _Body) -> bool:
    if any(map(is_measure, lower)) or body.n_recurring(lower) or not body.is_full(lower):
        return False
    if body.measures and 2 * len(body.words(lower)) <= len(body.measures):
        return False
    if len(lower) == body.width != len(upper):
        return bool(body.measures)
    return len(set(lower) - {""}) > len(set(upper) - {""}) and bool(upper[0] or not upper[-1])


def _is_title(cells: list[str], body: _Body) -> bool:
    if body.is_remark(cells):
        return True
    has_data = any(is_measure(cell) or cell.strip() in MISSING - {""} for cell in cells)
    return not has_data and not body.n_recurring(cells)


def _uncommented(cells: list[str], width: int) -> list[str]:
    """Drop the ``#`` that NumPy puts before a header."""
    if cells[0] == "#" and len(cells) == width + 1:
        return cells[1:]
    return [_HASH.sub("", cells[0]) if _HASH.match(cells[0]) else cells[0], *cells[1:]]


def _starts_with_row_names(rows: Sequence[list[str]]) -> bool:
    """Tell whether a header that is one name short leaves out the first column, as R's does."""
    first = [cells[0] for cells in rows]
    if not any(cells[-1].strip() for cells in rows):
        return False
    return not any(map(is_number, first)) or (
        len(set(first)) == len(first) > 1 and all(map(str.isdigit, first))
    )


def is_measure(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def n_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _used_width(cells: list[str]) -> int:
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _span(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first} to {last}"
