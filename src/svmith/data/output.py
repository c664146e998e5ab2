"""Output files: written whole or not at all, and CSV that a spreadsheet shows as text."""

import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![+-]*$|(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$)")
_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def check_outputs(
    outputs: Iterable[str | None], inputs: Iterable[str], standard_output: bool = True
) -> None:
    """Before any work, refuse outputs that would replace an input or each other, or must fail."""
    paths = (path if os.path.exists(path) else os.path.expanduser(path) for path in inputs)
    taken = dict.fromkeys(paths, "an input of this command")
    for output in outputs:
        if output == "-" and not standard_output:
            raise ValueError("This output cannot go to standard output. Give a file name.")
        if output is None or output == "-":
            continue
        for other, role in taken.items():
            if _same_file(output, other):
                raise ValueError(f"Cannot write '{output}': it is {role}. Choose another name.")
            if os.path.isdir(other) and _is_within(output, other):
                raise ValueError(
                    f"Cannot write '{output}': it is inside the input folder '{other}'. Choose a "
                    "place outside it."
                )
        _require_place(output)
        taken[output] = "another output of this command"


def _require_place(path: str | os.PathLike[str]) -> None:
    if os.path.isdir(path) or not path:
        raise IsADirectoryError(f"Cannot write '{path}': it is a folder. Give a file name.")
    if not _STREAM.fullmatch(os.fspath(path)) and not Path(os.path.realpath(path)).parent.is_dir():
        raise FileNotFoundError(f"Cannot write '{path}': its folder does not exist. Create it.")


def _is_within(output: str, folder: str) -> bool:
    """Whether the output, or the file that it links to, lies in a folder."""
    places = (os.path.dirname(output), output)
    return any(Path(os.path.realpath(x)).is_relative_to(os.path.realpath(folder)) for x in places)


def _same_file(output: str, other: str) -> bool:
    if not os.path.exists(output):
        return os.path.realpath(output) == os.path.realpath(other)
    if not os.path.isfile(output):
        return False
    try:
        source = os.fstat(0) if other == "-" else os.stat(other)
    except OSError:
        return False
    return os.path.samestat(os.stat(output), source)


@contextmanager
def whole_file(path: str | os.PathLike[str], mode: str = "w") -> Iterator[IO[Any]]:
    """Open a file that takes the place of `path` only if the block ends without an error.

    Parameters
    ----------
    path : path-like
        Where the output belongs. A link is followed; a device or pipe is written directly.
    mode : {"w", "wb"}
        Text is UTF-8, and its line ends are written as given.
    """
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    _require_place(path)
    if _STREAM.fullmatch(os.fspath(path)) or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, mode.replace("w", "a"), **text) as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    if not all(os.access(place, os.W_OK) for place in (target, target.parent) if place.exists()):
        raise PermissionError(f"Cannot write '{path}': permission denied. Choose another place.")
    # The work goes into a file without a name, so that even a killed run leaves nothing behind.
    with tempfile.TemporaryFile(dir=target.parent) as content:
        with open(content.fileno(), mode, closefd=False, **text) as stream:
            yield stream
        content.seek(0)
        _replace(target, content)


def _replace(target: Path, content: IO[bytes]) -> None:
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            shutil.copyfileobj(content, stream)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_csv(
    blocks: Iterable[Mapping[str, Any]], path: str | os.PathLike[str] | None = None
) -> int:
    """Write blocks of rows as one CSV table, and return the number of rows.

    Text that a spreadsheet would run as a formula gets an apostrophe in front; signed numbers
    such as ``+1`` stay as typed. Missing values become empty cells.

    Parameters
    ----------
    blocks : iterable of dict or pandas.DataFrame
        Each maps the same column names to columns of equal length.
    path : path-like, optional
        Written whole or not at all. None or ``"-"`` is standard output.
    """
    if path is None or os.fspath(path) == "-":
        return _write_blocks(blocks, sys.stdout)
    with whole_file(path) as stream:
        return _write_blocks(blocks, stream)


def _write_blocks(blocks: Iterable[Mapping[str, Any]], stream: IO[str]) -> int:
    n_rows = 0
    for number, block in enumerate(blocks):
        if number == 0:
            stream.write(",".join(_text_cell(str(name)) for name in block) + "\n")
        # A lone empty cell would be a blank line, which readers skip.
        empty = '""' if len(block.keys()) == 1 else ""
        columns = [_cells(block[name], empty) for name in block]
        if columns[0]:
            stream.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")
        n_rows += len(columns[0])
    return n_rows


def _cells(column: Any, empty: str) -> list[str]:
    import numpy as np
    import pandas as pd

    codes, values = pd.factorize(pd.Series(column, copy=False))
    if values.dtype.kind in "fiub":
        spelled = list(map(str, values.tolist()))
    else:
        spelled = [_text_cell(str(value)) or empty for value in values.tolist()]
    return np.array([*spelled, empty], dtype=object)[codes].tolist()


def _text_cell(text: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
