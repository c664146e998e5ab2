"""The svmith command: its list of subcommands, and what happens when one ends badly."""

import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from svmith import __version__
from svmith.cli.messages import COMMAND_LINE, say

# Each is the function of that name in the module `svmith.cli.NAME`, which must import numerics
# only inside its functions.
COMMANDS: tuple[str, ...] = ("fit", "predict", "evaluate", "check", "compare", "export", "libsvm")
# These take their arguments as one unparsed list, because LIBSVM's flags break the usual rules.
_RAW_COMMANDS = ("libsvm",)
_BAD_INPUT = 2


def run() -> int:
    """`main` as a process of its own."""
    # Imports make half a million objects that all stay. Searching them for garbage, as they load
    # and again at exit, would take a quarter of a short run.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    COMMAND_LINE.set(arguments)
    try:
        with _stoppable(), _plain_output():
            status = _dispatch(arguments)
            sys.stdout.flush()
            return status if isinstance(status, int) else 0
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as interrupt:
        say("svmith: interrupted.")
        return 128 + (interrupt.args or [signal.SIGINT])[0]
    except MemoryError as error:
        say(f"svmith: error: {str(error) or 'Out of memory. Use fewer rows or columns.'}")
    except (ValueError, OSError) as error:
        say(f"svmith: error: {error}")
    return _BAD_INPUT


def _command(name: str) -> Any:
    return getattr(import_module(f"svmith.cli.{name}"), name)


def _dispatch(arguments: list[str]) -> object:
    first = arguments[0] if arguments else ""
    if first in _RAW_COMMANDS:
        return _command(first)(arguments[1:])

    from cyclopts import App, CycloptsError, Parameter

    app = App(
        name="svmith",
        help="From a raw table to a tuned, checked, small support vector machine.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), show_default=False),
    )
    for order, name in enumerate([first] if first in COMMANDS else COMMANDS):
        app.command(_command(name), name=name, sort_key=order)
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        topic = f"svmith {first}" if first in COMMANDS else "svmith"
        raise ValueError(f"{str(error).strip()} See '{topic} --help'.") from None
    return command(*bound.args, **bound.kwargs)


@contextmanager
def _plain_output() -> Iterator[None]:
    """Write UTF-8, and show each warning as one line."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"svmith: warning: {message}")
        yield


@contextmanager
def _stoppable() -> Iterator[None]:
    """Turn Ctrl-C, a kill or a hang-up into a KeyboardInterrupt, which removes temporary files."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    previous = {
        number: signal.signal(number, stop)
        for number in signal.Signals
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP")  # Windows lacks the last
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    except BaseException as error:
        if received:  # DuckDB, and a module that is loading, raise an error of their own
            raise KeyboardInterrupt(received[0]) from error
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
