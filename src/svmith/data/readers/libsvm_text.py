"""LIBSVM text as a table: a label, then ``index:value`` pairs, on each line."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import pandas as pd

from svmith.data.cells import typed
from svmith.data.readers.libsvm_rows import Rows, all_rows, row_blocks, split_lines
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table, as_frame

_PAIR = re.compile(r"\d+:([-+]?[\d.]+(e[-+]?\d+)?|nan|[-+]?inf)", re.IGNORECASE)
_LISTS = "some rows have several labels, and each such list is a class of its own"


def looks_like(source: Source) -> bool:
    """Tell whether the file starts as LIBSVM text does."""
    rows = list(islice(split_lines(source), 200))
    heads = [pairs.split(None, 3)[:3] for _, label, pairs in rows if pairs and ";" not in label]
    good = sum(all(map(_PAIR.fullmatch, head)) for head in heads)
    return 2 * good > len(heads) and (not rows[0][2] or ":" in rows[0][2])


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
    for lines, labels, matrix in parts:
        if first and (matrix.indices == 0).any():
            raise ValueError(
                f"'{source.name}' counts its indices from 0, but the model's training file "
                "counted from 1. Write both files the same way."
            )
        matrix.resize(matrix.shape[0], first + width)
        matrix = matrix[:, first:]
        has_lists = "," in "".join(labels)
        if has_lists and _LISTS not in notes:
            notes.append(_LISTS)
        for start in range(0, len(lines), size := block_rows or len(lines)):
            span = slice(start, start + size)
            column = (
                pd.Categorical(typed(labels[span], None)[0])
                if has_lists
                else typed(labels[span], mark)[0]
            )
            frame = as_frame(["label"], [column])
            block = matrix if size >= len(lines) else matrix[span]
            yield Table(frame, notes, dialect, block, find_lines=lines[span].copy)
