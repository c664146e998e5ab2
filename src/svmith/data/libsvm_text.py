"""LIBSVM text: a label, then ``index:value`` pairs, on each line."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from svmith.data.cells import typed
from svmith.data.source import Source, batches
from svmith.data.table import ReadOptions, Table, as_frame

MAX_INDEX = 100_000_000
_BLOCK_ROWS = 10_000
_PAIR = re.compile(r"(\d+|qid):([-+]?[\d.]+(e[-+]?\d+)?|nan|[-+]?inf)", re.IGNORECASE)

Row = tuple[int, str, str]  # line, label, pairs


def looks_like(source: Source) -> bool:
    """Tell whether the file starts as LIBSVM text does."""
    rows = list(islice(_rows(source), 200))
    heads = [pairs.split(None, 3)[:3] for _, label, pairs in rows if pairs and ";" not in label]
    good = sum(all(map(_PAIR.fullmatch, head)) for head in heads)
    return 2 * good > len(heads) and (not rows[0][2] or ":" in rows[0][2])


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows as a sparse matrix, beside a frame that holds the column ``label``."""
    parts: Any = ((rows, _parse(rows, source)) for rows in batches(_rows(source), _BLOCK_ROWS))
    first, width = options.like.get("first_index"), options.like.get("width", 0)
    if first is None or not block_rows:
        parts = [([row[:2] for row in rows], matrix) for rows, matrix in parts]
        if not parts:
            return
        end = max(matrix.shape[1] for _, matrix in parts)
        for _, matrix in parts:
            matrix.resize(matrix.shape[0], end)
        whole = sparse.vstack([matrix for _, matrix in parts], "csr")
        parts = [([row for rows, _ in parts for row in rows], whole)]
        if first is None:
            first = 0 if (whole.indices == 0).any() else 1
            width = max(1, end - first)
    notes, habits = [f"LIBSVM text, indices from {first}"], {"first_index": first, "width": width}
    mark = None if options.text else "."
    for rows, matrix in parts:
        if first and (matrix.indices == 0).any():
            raise ValueError(
                f"'{source.name}' counts its indices from 0, but the model's training file "
                "counted from 1. Write both files the same way."
            )
        matrix.resize(matrix.shape[0], first + width)
        matrix = matrix[:, first:]
        for start in range(0, len(rows), size := block_rows or len(rows)):
            lines, labels, *_ = zip(*rows[start : start + size], strict=True)
            frame = as_frame(["label"], [typed(labels, mark)])
            block = matrix if size >= len(rows) else matrix[start : start + size]
            yield Table(frame, notes, habits, block, find_lines=np.array(lines).copy)


def _rows(source: Source) -> Iterator[Row]:
    for number, line in enumerate(source.lines(), 1):
        if words := (line := line.partition("#")[0].strip()).split(None, 1):
            labeled = ":" not in words[0]
            yield (number, words[0], "".join(words[1:])) if labeled else (number, "", line)


def _parse(rows: Sequence[Row], source: Source) -> sparse.csr_matrix:
    """Return the rows' pairs, with index j in column j."""
    from sklearn.datasets import load_svmlight_file

    text = "".join(f"0 {pairs}\n" for _, _, pairs in rows).encode()
    try:
        matrix = sparse.csr_matrix(load_svmlight_file(io.BytesIO(text), zero_based=True)[0])
        if matrix.shape[1] <= MAX_INDEX + 1:
            return matrix
        fault = f"an index past the limit of {MAX_INDEX:,}"
    except OverflowError:
        fault = f"an index past the limit of {MAX_INDEX:,}"
    except ValueError as error:
        fault = f"a fault ({error})"
    if len(rows) > 1:  # halve the rows until the line is known
        _parse(rows[: len(rows) // 2], source)
        _parse(rows[len(rows) // 2 :], source)
    raise ValueError(
        f"Line {rows[0][0]:,} of '{source.name}' has {fault}: {rows[0][2][:60]!r}. LIBSVM text "
        "needs index:value pairs, with rising indices that are numbered from 1."
    )
