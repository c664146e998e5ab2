"""How svmith's loops are compiled, and kept on disk for the next process."""

import gc
import hashlib
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from typing import Any, TypeVar

from numba import extending, njit, typeof, types
from numba.core import caching, codegen, compiler, event
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

Function = TypeVar("Function", bound=Callable[..., Any])

intrinsic: Any = extending.intrinsic  # its stubs describe the definition, not the call

NOTICE = "Compiling the solver for this processor. This happens once, and takes under a minute."


class _Compilations(event.Listener):
    """Times the compiler, so that deadlines can leave it out."""

    def __init__(self) -> None:
        self.seconds, self.since, self.depth, self.collecting = 0.0, 0.0, 0, True
        self.waiting: list[Callable[[], object]] = []
        self.announce: Callable[[str], object] | None = _tell_terminal

    def on_start(self, _: object) -> None:
        if self.depth == 0:
            self.since, self.collecting = time.monotonic(), gc.isenabled()
            gc.disable()  # the compiler makes millions of objects, and frees few
        self.depth += 1

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.seconds += time.monotonic() - self.since
            if self.collecting:
                gc.enable()


def _tell_terminal(message: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"svmith: {message}", file=sys.stderr)


_compilations = _Compilations()
event.register("numba:compile", _compilations)


def announce_compilation(announce: Callable[[str], object]) -> None:
    """Send the one notice of a first compilation to `announce`, terminal or not."""
    _compilations.announce = announce


@contextmanager
def on_first_compilation(start: Callable[[], object]) -> Iterator[None]:
    """Call `start` if, within this block, a function turns out not to be on disk."""
    _compilations.waiting = [start]
    try:
        yield
    finally:
        _compilations.waiting = []


def clock() -> float:
    """Monotonic seconds that stand still during compilation."""
    now = _compilations.since if _compilations.depth else time.monotonic()
    return now - _compilations.seconds


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


@cache
def _fingerprint(name: str) -> str:
    """A hash of a module's source and of every svmith module that it imports names from."""
    module: Any = sys.modules[name]
    homes = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    used = sorted(home for home in homes - {name} if home.startswith("svmith."))
    source = module.__loader__.get_source(name) or ""
    return _digest(source, *map(_fingerprint, used))


class _DiskCache(caching.FunctionCache):
    """numba's cache, which on its own misses an edit to a callee in another file."""

    def _choose_file(self, signature: Any, context: Any) -> None:
        # A file for each specialization, so that processes can write different ones at once.
        variant = _digest(signature, context.codegen().magic_tuple())
        name = f"{self._impl.filename_base}.{_fingerprint(self._py_func.__module__)}.{variant}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, 0)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._choose_file(signature, context)
        found = super().load_overload(signature, context)
        if found is None and _compilations.announce:
            announce, _compilations.announce = _compilations.announce, None
            announce(NOTICE)
        if found is None and _compilations.waiting:
            _compilations.waiting.pop()()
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


def inner(function: Function, fastmath: set[str] | None = None) -> Function:
    """Let compiled code call a function that makes no array. Python cannot call it."""

    @cache
    def specialize(*kinds: Any) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.fastmath = False, "numpy", fastmath or False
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
