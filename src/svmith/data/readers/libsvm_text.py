"""LIBSVM text as a table: a label, then ``index:value`` pairs, on each line."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from svmith.data.cells import typed
from svmith.data.dates import is_date
from svmith.data.readers.libsvm_rows import Rows, all_rows, row_blocks, split_lines
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table, as_frame

_PAIR = re.compile(r"\d+:([-+]?[\d.]+(e[-+]?\d+)?|nan|[-+]?inf)", re.IGNORECASE)
_LABEL = re.compile(r"[^,;|]*|[-+]?[\d.]+(,[-+]?\d+)+")
_LISTS = "some rows have several labels, and each such list is a class of its own"


def looks_like(source: Source) -> bool:
    """Tell whether the file starts as LIBSVM text does."""
    rows = list(islice(split_lines(source), 200))
    heads = [(label, pairs.split(None, 3)[:3]) for _, label, pairs in rows if pairs]
    good = sum(_is_label(label) and all(map(_PAIR.fullmatch, head)) for label, head in heads)
    return 2 * good > len(heads) and (not rows[0][2] or ":" in rows[0][2])


def _is_label(word: str) -> bool:
    """Tell a label from the start of a row of text that ends in a time, such as 12:30."""
    return bool(_LABEL.fullmatch(word)) and not is_date(word)


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows as a sparse matrix, beside a frame that holds the column ``label``."""
    first = options.like.get("first_index")
    width = options.like.get("width", 0)
    parts: Iterable[Rows] = row_blocks(source)
    if first is None or not block_rows:
        parts = [whole := all_rows(source)]
        if first is None:
            first = 0 if (whole.matrix.indices == 0).any() else 1
            width = max(1, whole.matrix.shape[1] - first)
    notes = [f"LIBSVM text, indices from {first}"]
    dialect = {"first_index": first, "width": width}
    mark = None if options.text else "."
    spellings: dict[frozenset[str], str] = {}  # 2,1 is the same list as 1,2
    for lines, labels, matrix in parts:
        if first and (matrix.indices == 0).any():
            raise ValueError(
                f"'{source.name}' counts its indices from 0, but the model's training file "
                "counted from 1. Write both files the same way."
            )
        matrix.resize(matrix.shape[0], first + width)
        matrix = matrix[:, first:]
        if "," in "".join(labels):
            notes[1:] = [_LISTS]
            lists = [spellings.setdefault(frozenset(x.split(",")), x) for x in labels]
            column: Any = pd.Categorical(typed(lists, None)[0])
        else:
            column = typed(labels, mark)[0]
        for start in range(0, len(lines), size := block_rows or len(lines)):
            span = slice(start, start + size)
            frame = as_frame(["label"], [column[span]])
            block = matrix if size >= len(lines) else matrix[span]
            yield Table(frame, notes, dialect, block, find_lines=lines[span].copy)
