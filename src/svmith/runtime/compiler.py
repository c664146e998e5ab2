"""How svmith's loops are compiled, and kept on disk for the next process.

This module builds on numba's internals, so `pyproject.toml` caps numba at the tested version.
"""

import gc
import hashlib
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba import extending, njit, typeof, types
from numba.core import caching, codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

intrinsic: Any = extending.intrinsic  # its stubs describe the definition, not the call

NOTICE = "Compiling the solver for this processor. This happens once, and takes under a minute."


class _Compilations:
    """The state of svmith's own compilations. numba runs only one at a time."""

    def __init__(self) -> None:
        self.seconds = 0.0  # in those that have ended
        self.since: float | None = None  # when the current one began
        self.on_first: Callable[[], object] | None = None
        self.announce: Callable[[str], object] | None = _tell_terminal

    @contextmanager
    def running(self) -> Iterator[None]:
        """Stop the `clock`, and the garbage collector: numba makes many objects, and frees few."""
        if self.since is not None:  # a callee of the function that is being compiled
            yield
            return
        was_collecting = gc.isenabled()
        gc.disable()
        self.since = time.monotonic()
        try:
            yield
        finally:
            self.seconds += time.monotonic() - self.since
            self.since = None
            if was_collecting:
                gc.enable()

    def report_miss(self) -> None:
        """Call, once each, those who asked to know that a function is not on disk."""
        if announce := self.announce:
            self.announce = None
            announce(NOTICE)
        if on_first := self.on_first:
            self.on_first = None
            on_first()


def _tell_terminal(message: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"svmith: {message}", file=sys.stderr)


_compilations = _Compilations()


def announce_compilation(announce: Callable[[str], object]) -> None:
    """Send the one notice of a first compilation to `announce`, terminal or not."""
    _compilations.announce = announce


@contextmanager
def on_first_compilation(start: Callable[[], object]) -> Iterator[None]:
    """Call `start` if, within this block, a function turns out not to be on disk."""
    _compilations.on_first = start
    try:
        yield
    finally:
        _compilations.on_first = None


def clock() -> float:
    """Monotonic seconds that stand still during compilation."""
    return (_compilations.since or time.monotonic()) - _compilations.seconds


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


@cache
def _fingerprint(name: str) -> str:
    """A hash of a module's source, and of the svmith modules whose code or constants it imports."""
    module: Any = sys.modules[name]
    source = module.__loader__.get_source(name) or ""
    homes = set(re.findall(r"^from (svmith\S+) import", source, re.MULTILINE))
    for value in list(vars(module).values()):
        is_module = isinstance(value, ModuleType)
        homes.add(value.__name__ if is_module else str(getattr(value, "__module__", "")))
    # A package only passes names on, and those were traced to their own modules above.
    used = [
        home
        for home in sorted(homes - {name})
        if home.startswith("svmith.") and not hasattr(sys.modules[home], "__path__")
    ]
    return _digest(source, *map(_fingerprint, used))


class _CheckedFile(caching.IndexDataCacheFile):
    """One compiled function after its checksum. A damaged or unreadable file counts as absent."""

    def load(self, key: Any) -> Any:
        try:
            content = Path(self._data_path(self._data_name(1))).read_bytes()
        except OSError:
            return None
        if content[:32] != hashlib.sha256(content[32:]).digest():
            return None
        saved_key, data = pickle.loads(content[32:])
        return data if saved_key == key else None

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        with self._open_for_write(self._data_path(self._data_name(1))) as file:
            file.write(hashlib.sha256(content).digest() + content)


class _DiskCache(caching.FunctionCache):
    """numba's cache, which on its own misses an edit to a callee in another file."""

    def _choose_file(self, signature: Any, context: Any) -> None:
        # A file for each specialization, so that processes can write different ones at once.
        variant = _digest(signature, context.codegen().magic_tuple(), numba.__version__)
        name = f"{self._impl.filename_base}.{_fingerprint(self._py_func.__module__)}.{variant}"
        self._cache_file = _CheckedFile(self._cache_path, name, 0)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._choose_file(signature, context)
        found = super().load_overload(signature, context)
        if found is None:
            _compilations.report_miss()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._choose_file(signature, compiled.target_context)
        with suppress(OSError):  # a full disk must not fail a fit
            super().save_overload(signature, compiled)


class _WholeProgram(codegen.JITCodeLibrary):
    """Code whose callees are private to it, so that LLVM may drop their unused arguments."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN6svmith"):
                function.linkage = "internal"
        super()._optimize_final_module()


class _Pipeline(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *others: Any) -> None:
        library = _WholeProgram(target.codegen(), "svmith")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)

    def compile_extra(self, function: Any) -> Any:
        with _compilations.running():
            return super().compile_extra(function)

    # CPython keeps frames in 16 kB chunks, which it maps and unmaps each time that calls cross
    # an edge: a million times in one compilation. This large frame leaves a chunk half empty.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=2**16)


def jit(function: Callable[..., Any] | None = None, *, allocates: bool = True) -> Any:
    """Compile a function that Python calls: on first use, without the GIL, cached on disk.

    `allocates=False` drops reference counting from a function that makes no array.
    """
    if function is None:
        return lambda function: jit(function, allocates=allocates)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": allocates}
    dispatcher: Any = njit(pipeline_class=_Pipeline, **options)(function)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher._cache = _DiskCache(function)
    return dispatcher


def keyed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jit` for a function that makes no array, called as `function(key, *arguments)`.

    Equal keys promise arguments of equal types. That spares numba's look at each of them, which
    takes longer than predicting a row.
    """
    dispatcher = jit(function, allocates=False)
    entries: dict[object, Callable[..., Any]] = {}

    def call(key: object, *arguments: Any) -> Any:
        if key not in entries:
            kinds = [typeof(argument) for argument in arguments]
            writable = [k.copy(readonly=False) if isinstance(k, types.Array) else k for k in kinds]
            entries[key] = dispatcher.compile(tuple(writable))
        return entries[key](*arguments)

    return wraps(function)(call)


class _LinkOnly(codegen.JITCodeLibrary):
    """Code that is optimized and assembled once, inside its caller.

    numba would do both anew at each level of calls, which triples the time to compile.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inner[Function: Callable[..., Any]](
    function: Function, fastmath: set[str] | None = None
) -> Function:
    """Let compiled code call a function that makes no array. Python cannot call it."""

    @cache
    def specialize(*kinds: Any) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt = False
        flags.error_model = "numpy"
        flags.fastmath = fastmath or False
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _LinkOnly(target.codegen(), function.__name__)
        return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library)

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: Any, _: Any) -> Any:
            return specialize(*map(types.unliteral, kinds)).signature

    infer_global(function, types.Function(Template))

    @extending.lower_builtin(function, types.VarArg(types.Any))
    def _call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compiled = specialize(*signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, args)

    return function
