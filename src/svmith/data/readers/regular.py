"""A quick scan for whether a text file holds nothing but rows, which any parser splits alike."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from svmith.data.readers.grid import TOTAL, Grid
from svmith.data.readers.source import Source

SIGNS = frozenset("_.")
_CHUNK = 1 << 19
_THREADS = 2  # more would wait for the one that reads


class RegularFile(NamedTuple):
    path: Path
    delimiter: str
    skip: int  # the lines above the rows
    longest: int  # no row has more bytes
    signs: set[str]  # those of `SIGNS` that occur in the rows
    has_line_a_row: bool  # without blank lines or line breaks in cells


def scan(source: Source, grid: Grid) -> RegularFile | None:
    """Describe the file, or return None if it has more than regular rows under its header."""
    delimiter = str(grid.delimiter).encode()
    width = len(grid.names)
    if len(delimiter) > 1 or delimiter == b" " or grid.layout.left or width == 1:
        return None
    skip = grid.head[0][0] - 1
    n_rows = n_lines = longest = 0
    signs: set[str] = set()
    with source.path.open("rb") as stream, ThreadPoolExecutor(_THREADS) as pool:
        above = [line.removeprefix(b"\xef\xbb\xbf") for line in islice(stream, skip + 1)]
        end = b"\r\n" if above[-1].endswith(b"\r\n") else b"\n"
        if len(above) <= skip or any(_measure(line, delimiter, end) is None for line in above):
            return None
        name = max(grid.layout.header or [""], key=len).encode()
        header = next((line for line in reversed(above[:-1]) if name and name in line), None)
        last = above[-1]
        stream.seek(-len(last), 1)
        check = partial(_check, delimiter=delimiter, end=end, width=width, header=header)
        for chunk, lengths, n_breaks in pool.map(check, _chunks(stream), buffersize=4 * _THREADS):
            if lengths is None:
                return None
            n_rows += len(lengths)
            n_lines += n_breaks
            longest = max(longest, int(lengths.max(initial=0)))
            signs |= {sign for sign in SIGNS if ord(sign) in chunk}
            last = chunk if len(lengths) else last
    first, *rest = last.rstrip(b"\r\n").rpartition(b"\n")[2].split(delimiter)
    if TOTAL.fullmatch(first.decode(errors="replace")) or not any(rest):  # totals or a footnote
        return None
    return RegularFile(source.path, delimiter.decode(), skip, longest, signs, n_rows == n_lines)


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the rest of the file in pieces that end with a line, outside quotes."""
    while chunk := stream.read(_CHUNK) + stream.readline():
        is_open = b'"' in chunk and np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord('"')) % 2
        while is_open and (line := stream.readline()) and len(chunk) < 4 * _CHUNK:
            chunk += line
            is_open ^= line.count(b'"') % 2
        yield chunk


def _check(
    chunk: bytes, delimiter: bytes, end: bytes, width: int, header: bytes | None
) -> tuple[bytes, Any, int]:
    """Return the chunk, the bytes in each row or None if any is irregular, and its lines."""
    measured = _measure(chunk if chunk.endswith(b"\n") else chunk + end, delimiter, end)
    if measured is None:
        return chunk, None, 0
    lengths, n_delimiters, n_breaks = measured
    # Searching for the header holds the GIL, so first see whether any line is as long.
    has_header = header and (lengths == len(header)).any() and header.rstrip() in chunk
    lengths = lengths[lengths > len(end)]
    is_ragged = n_delimiters != len(lengths) * (width - 1) or (lengths < width + len(end)).any()
    return chunk, None if has_header or is_ragged else lengths, n_breaks


def _measure(chunk: bytes, delimiter: bytes, end: bytes) -> tuple[Any, int, int] | None:
    """Return the bytes in each record, and the numbers of separators and of line breaks.

    Return None if a quote is out of place, or a record has another `end`.
    """
    data = np.frombuffer(chunk, np.uint8)
    is_delimiter = data == ord(delimiter)
    returns = np.flatnonzero(data == ord("\r")) if b"\r" in chunk else np.empty(0, np.intp)
    breaks = ends = np.flatnonzero(data == ord("\n"))
    if b'"' in chunk:
        quotes = np.flatnonzero(data == ord('"'))
        is_border = np.isin(np.arange(256), list(delimiter + b'"\r\n'))
        before, after = quotes[::2] - 1, quotes[1::2] + 1
        if len(quotes) % 2 or not is_border[data.take(np.append(before, after), mode="wrap")].all():
            return None
        spans = np.diff(quotes, prepend=0, append=len(data))
        outside = np.repeat(np.arange(len(spans)) % 2 == 0, spans)
        is_delimiter &= outside
        returns = returns[outside[returns]]
        ends = ends[outside[ends]]
    if not np.array_equal(returns, ends - 1 if len(end) > 1 else []):
        return None
    return np.diff(ends, prepend=-1), int(np.count_nonzero(is_delimiter)), len(breaks)
