"""How svmith's loops are compiled, and kept on disk for the next process."""

import hashlib
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from numba import njit
from numba.core import caching, event

NOTICE = "Compiling the solver for this processor. This happens once, and takes under a minute."


class _Compilations(event.Listener):
    """Times the compiler, so that deadlines can leave it out."""

    def __init__(self) -> None:
        self.seconds, self.since, self.depth = 0.0, 0.0, 0
        self.announce: Callable[[str], object] | None = _tell_terminal

    def on_start(self, _: object) -> None:
        if self.depth == 0:
            self.since = time.monotonic()
        self.depth += 1

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.seconds += time.monotonic() - self.since


def _tell_terminal(message: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"svmith: {message}", file=sys.stderr)


_compilations = _Compilations()
event.register("numba:compile", _compilations)


def announce_compilation(announce: Callable[[str], object]) -> None:
    """Send the one notice of a first compilation to `announce`, terminal or not."""
    _compilations.announce = announce


def clock() -> float:
    """Monotonic seconds that stand still during compilation."""
    now = _compilations.since if _compilations.depth else time.monotonic()
    return now - _compilations.seconds


@cache
def _fingerprint(name: str) -> str:
    """A hash of a module's source and of every svmith module that it imports names from."""
    module: Any = sys.modules[name]
    homes = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    used = sorted(home for home in homes - {name} if home.startswith("svmith."))
    source = module.__loader__.get_source(name) or ""
    return hashlib.sha256("".join([source, *map(_fingerprint, used)]).encode()).hexdigest()[:12]


class _DiskCache(caching.FunctionCache):
    """numba's cache, which on its own misses an edit to a callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        name = f"{self._impl.filename_base}.{_fingerprint(function.__module__)}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, 0)

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)
        if found is None and _compilations.announce:
            announce, _compilations.announce = _compilations.announce, None
            announce(NOTICE)
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk must not fail a fit
            super().save_overload(signature, compiled)


def jit(function: Callable[..., Any] | None = None, *, allocates: bool = True) -> Any:
    """Compile a function that Python calls: on first use, without the GIL, cached on disk.

    `allocates=False` drops reference counting from a function that makes no array.
    """
    if function is None:
        return lambda function: jit(function, allocates=allocates)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": allocates}
    dispatcher: Any = njit(**options)(function)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher._cache = _DiskCache(function)
    return dispatcher


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls, and that makes no array."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return njit(error_model="numpy", **options)(function)  # type: ignore[call-overload]
