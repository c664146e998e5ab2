"""A user's file, pipe or compressed file as a plain local file that can be read more than once."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, Any

MAX_LINE_CHARACTERS = 1 << 26
MAX_UNPACKED_BYTES = 1 << 28  # an archive may pass this size or the ratio below, but not both
MAX_UNPACKED_RATIO = 200
_ARCHIVES: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_CHUNK = 1 << 16
_UTF8 = ("ascii", "utf-8", "utf-8-sig")
_UNICODE = (*_UTF8, "utf-16", "utf-16-le", "utf-16-be")


class Source:
    """The bytes to read. Temporary copies last as long as this object."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._scratch: Path | None = None
        path = os.fspath(path)
        self.name = "standard input" if path == "-" else path
        self.path = Path(path if os.path.exists(path) else os.path.expanduser(path)).absolute()
        self.suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", self.name.lower())).suffix
        self.encoding: str | None = None
        if path == "-":
            self._spool(sys.stdin.buffer)
        elif not self.path.exists():
            raise FileNotFoundError(f"There is no file '{self.name}'. Check the name and folder.")
        elif self.path.is_dir():
            return
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self._spool(pipe)
        for signature, open_archive in _ARCHIVES.items():
            if re.match(signature, self.start(10)):
                self._unpack(open_archive)
        if not self.start(1):
            raise ValueError(f"'{self.name}' is empty. Give a file that holds a table.")

    @property
    def size(self) -> int:
        """The number of bytes, once unpacked."""
        return self.path.stat().st_size

    def start(self, size: int) -> bytes:
        """Return the first bytes."""
        with self.path.open("rb") as stream:
            return stream.read(size)

    def decode(self, encoding: str | None, earlier: str | None = None) -> None:
        """Make the file UTF-8, from the given encoding or else a guess.

        After an `earlier` file in a code page, the guess is between Unicode and that one.
        """
        try:
            self.encoding = codecs.lookup(encoding or self._guess_encoding(earlier)).name
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {encoding} is unknown. Use a name such as utf-8, cp1252 or utf-16."
            ) from None
        if self.encoding in _UTF8:
            self.encoding = "utf-8"
            return
        with (
            self.path.open(encoding=self.encoding, newline="") as original,
            self._replacement().open("w", encoding="utf-8", newline="") as copy,
        ):
            try:
                shutil.copyfileobj(original, copy, _CHUNK)
            except UnicodeError:
                raise self._undecodable() from None

    def lines(self) -> Iterator[str]:
        """Yield the lines of the decoded file, with their ends."""
        with self.path.open(encoding="utf-8-sig", newline="") as stream:
            try:
                for line in iter(partial(stream.readline, MAX_LINE_CHARACTERS), ""):
                    if len(line) == MAX_LINE_CHARACTERS:
                        raise ValueError(
                            f"'{self.name}' has a line past the limit of {MAX_LINE_CHARACTERS:,} "
                            "characters. Save it with one row a line."
                        )
                    yield line
            except UnicodeError:
                raise self._undecodable() from None

    def new_file(self) -> Path:
        """Return the path for a temporary file."""
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="svmith-"))
            weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        return self._scratch / str(len(os.listdir(self._scratch)))

    def check_unpacked(self, size: int, packed_size: int) -> None:
        """Refuse an archive that holds far more than any table packs into its size."""
        if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_size):
            raise ValueError(
                f"'{self.name}' unpacks to over {MAX_UNPACKED_RATIO} times its size, which is "
                "past the limit. If you trust it, save it as an uncompressed CSV file."
            )

    def _guess_encoding(self, earlier: str | None) -> str:
        import chardet

        with self.path.open("rb", _CHUNK) as stream:  # the first accent may come very late
            accented = next(filterfalse(bytes.isascii, iter(partial(stream.read, 4096), b"")), b"")
            sample = accented + stream.read(4 * _CHUNK) or self.start(4096)
        page = earlier if earlier and not earlier.startswith("utf") else None
        allowed = [*_UNICODE, page] if page else None
        guess = chardet.detect(sample, include_encodings=allowed, no_match_encoding=page)
        return guess["encoding"] or "utf-8"

    def _undecodable(self) -> ValueError:
        return ValueError(
            f"'{self.name}' is not {self.encoding} text. Name its encoding with "
            "--encoding (cp1252 and utf-16 are common), or its kind with --format."
        )

    def _replacement(self) -> Path:
        self.path = self.new_file()
        return self.path

    def _spool(self, stream: IO[bytes]) -> None:
        with self._replacement().open("wb") as copy:
            shutil.copyfileobj(stream, copy, _CHUNK)

    def _unpack(self, open_archive: Callable[[Path], Any]) -> None:
        packed_size = self.size
        with open_archive(self.path) as archive, self._replacement().open("wb") as copy:
            try:
                while chunk := archive.read(_CHUNK):
                    self.check_unpacked(copy.tell(), packed_size)
                    copy.write(chunk)
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                raise ValueError(
                    f"'{self.name}' cannot be unpacked ({error}). Copy or pack it again."
                ) from None


def batches(items: Iterable[Any], size: int | None) -> Iterator[list[Any]]:
    """Yield lists of `size` items, or one list of all."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
