"""The lines of LIBSVM text as sparse rows, with index j in column j."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.readers.source import Source, batches

MAX_INDEX = 100_000_000
_BLOCK_ROWS = 5000
_COLON_SPACE = re.compile(r":\s+")  # LIBSVM reads "1: 2" as "1:2"
_QUERY = re.compile(r"^qid:\S*")

Line = tuple[int, str, str]  # its number, the label, and the pairs


class Rows(NamedTuple):
    lines: NDArray[np.int64]
    labels: Sequence[str]  # as typed; empty where a line has none
    matrix: sparse.csr_matrix


def split_lines(source: Source) -> Iterator[Line]:
    """Yield the lines that hold more than a comment."""
    for number, line in enumerate(source.lines(), 1):
        if words := (line := line.partition("#")[0].strip()).split(None, 1):
            label, pairs = ("", line) if ":" in words[0] else (words[0], "".join(words[1:]))
            yield number, label, _QUERY.sub("", pairs) if pairs[:1] == "q" else pairs


def row_blocks(source: Source) -> Iterator[Rows]:
    """Yield the file's rows in blocks, each as wide as its own highest index needs."""
    for batch in batches(split_lines(source), _BLOCK_ROWS):
        lines, labels, _ = zip(*batch, strict=True)
        yield Rows(np.array(lines), labels, _parse(batch, source.name))


def all_rows(source: Source) -> Rows:
    """Return the file's rows."""
    if not (blocks := list(row_blocks(source))):
        raise ValueError(f"'{source.name}' has no rows. Give a file that holds a table.")
    lines, labels, matrices = zip(*blocks, strict=True)
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    labels = tuple(label for block in labels for label in block)
    return Rows(np.concatenate(lines), labels, sparse.vstack(matrices, "csr"))


def parse_pairs(texts: Sequence[str]) -> sparse.csr_matrix:
    """Return a row for each text of ``index:value`` pairs. A ValueError names what is there."""
    joined = _COLON_SPACE.sub(":", " ".join(texts))
    words = ["0:0", *joined.split()]  # the first sets the width of all
    try:
        indices, values = np.loadtxt(words, delimiter=":", comments=None, ndmin=2)[1:].T
    except ValueError:
        raise ValueError("a word that is not two numbers around a colon") from None
    if indices.max(initial=0) > MAX_INDEX:
        raise ValueError(f"an index past the limit of {MAX_INDEX:,}")
    if not np.array_equal(indices, indices.round().clip(0)):
        raise ValueError("an index that is negative or not whole")
    starts = np.cumsum([0, *(text.count(":") for text in texts)])
    shape = len(texts), int(indices.max(initial=0)) + 1
    matrix = sparse.csr_matrix((values.copy(), indices.astype(np.int32), starts), shape)
    if not matrix.has_canonical_format:
        raise ValueError("indices that do not rise")
    return matrix


def _parse(lines: Sequence[Line], name: str) -> sparse.csr_matrix:
    try:
        return parse_pairs([pairs for _, _, pairs in lines])
    except ValueError as error:
        fault = error
    if len(lines) > 1:  # halve the lines until the faulty one is known
        _parse(lines[: len(lines) // 2], name)
        _parse(lines[len(lines) // 2 :], name)
    raise ValueError(
        f"Line {lines[0][0]:,} of '{name}' has {fault}: {lines[0][2][:60]!r}. LIBSVM text needs "
        "index:value pairs, with rising indices that are numbered from 1."
    )
