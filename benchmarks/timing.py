"""Timing, with time limits that also stop native code. Needs Linux or macOS.

def contender(X, y):  # at module level, so that it can be pickled
    with time_limit(20):
        return best_time(lambda: SVC().fit(X, y))

seconds, model = isolated(contender, X, y)  # raises TimeoutError after 20 s
"""

import faulthandler
import multiprocessing
import os
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_PROCESSES = multiprocessing.get_context("forkserver")
_WATCHDOG_STATUS = 1  # the exit status with which faulthandler ends a process


def best_time(call: Callable[[], Any], repeats: int = 5, budget: float = 1.0) -> tuple[float, Any]:
    """The shortest of up to `repeats` runs, and the last result.

    No run starts once `budget` seconds are spent, so a long one is not repeated.
    """
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < budget):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def preload(*modules: str) -> None:
    """Import `modules` once for all isolated calls. Call this before the first of them."""
    _PROCESSES.set_forkserver_preload(list(modules))


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`, computed in a new process that shares no threads with this one.

    Raises TimeoutError if the function overran a `time_limit`, and RuntimeError if it failed.
    """
    receiver, sender = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_answer, args=(sender, function, args))
    process.start()
    sender.close()
    try:
        failure, result = receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode == _WATCHDOG_STATUS:
            raise TimeoutError from None
        raise RuntimeError(f"The process ended with status {process.exitcode}.") from None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # its workers must not slow the next run
    process.join()
    if failure:
        raise RuntimeError(failure)
    return result


def _answer(sender, function, args):
    os.setpgid(0, 0)
    try:
        sender.send((None, function(*args)))
    except Exception:
        sender.send((traceback.format_exc(), None))


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """End this process if the block runs longer than `seconds`. For use under `isolated`."""
    # faulthandler's watchdog is a native thread: it fires even while a solver holds the GIL.
    with open(os.devnull, "w") as sink:
        faulthandler.dump_traceback_later(seconds, exit=True, file=sink)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


def peak_megabytes(who: int = resource.RUSAGE_SELF) -> float:
    """The most memory that this process, or any child of it that has ended, has held so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(who).ru_maxrss * unit / 2**20
