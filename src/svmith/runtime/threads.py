"""Spreading work over this process's cores."""

import itertools
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController


class _Shared:
    """What the threads of one process share. A forked child starts with its own."""

    def __init__(self) -> None:
        self.offers: SimpleQueue[tuple[Future[object], Callable[[], object]]] = SimpleQueue()
        self.n_helpers = 0
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


class _Task(threading.local):
    failures: list[BaseException] | None = None  # of the fan-out that this thread works for


_shared = _Shared()
_task = _Task()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


def _set_by_dask() -> bool:
    """Whether Dask has left the environment for its workers in this process, which started them."""
    if "distributed.nanny" not in sys.modules or multiprocessing.parent_process():
        return False
    settings = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ")
    return all(name in os.environ for name, value in settings.items() if value is not None)


_LIMIT = "OMP_NUM_THREADS"
_limit_before_dask = None if _set_by_dask() else os.environ.get(_LIMIT)


@cache
def usable_cores() -> int:
    """The cores of this process. joblib and Dask give each worker its share in OMP_NUM_THREADS."""
    share = os.environ.get(_LIMIT, "")
    if _set_by_dask():
        import psutil

        share = _limit_before_dask or psutil.Process().environ().get(_LIMIT, "")  # at its start
    cores: int = joblib.cpu_count()
    return min(cores, int(share)) if share.isdigit() and int(share) > 0 else cores


def thread_count(n_jobs: int | None) -> int:
    """How many threads `n_jobs` stands for here: 1 inside a task that is already spread."""
    if _task.failures is not None:
        return 1
    cores = usable_cores()
    if n_jobs is None:
        return cores
    return max(1, min(cores, n_jobs if n_jobs > 0 else cores + 1 + n_jobs))


def raise_if_abandoned() -> None:
    """End a long task whose fan-out has failed or been interrupted."""
    if _task.failures:
        raise CancelledError


def _take_offer() -> None:
    offer, work = _shared.offers.get()
    if offer.set_running_or_notify_cancel():
        try:
            offer.set_result(work())
        except BaseException as failure:
            offer.set_exception(failure)


def _serve() -> None:
    while True:
        _take_offer()  # a call of its own, so that an idle thread holds on to no data


def _start_helpers() -> int:
    """Start a helper thread for each further core, and return how many there are.

    ThreadPoolExecutor will not do, since it refuses work once the main thread has ended.
    """
    with _shared.lock, suppress(RuntimeError):  # the system may allow no more threads
        while _shared.n_helpers < max(1, usable_cores() - 1):
            threading.Thread(target=_serve, name="svmith", daemon=True).start()
            _shared.n_helpers += 1
    return _shared.n_helpers


@contextmanager
def helpers(count: int, work: Callable[[], object]) -> Iterator[None]:
    """Offer `work` to `count` helper threads, and wait on exit for those that took it up."""
    offers: list[Future[object]] = []
    if count > 0:
        offers = [Future() for _ in range(min(count, _start_helpers()))]
    for offer in offers:
        _shared.offers.put((offer, work))
    try:
        yield
    finally:
        for offer in [offer for offer in offers if not offer.cancel()]:
            offer.result()


def fan_out[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """`[function(item) for item in items]` on up to `n_jobs` threads, the caller's included."""
    tasks = list(items)
    count = min(thread_count(n_jobs), len(tasks))
    if count <= 1:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    tickets = itertools.count()
    failures: list[BaseException] = []

    def work() -> None:
        _task.failures = failures
        try:
            while not failures and (at := next(tickets)) < len(tasks):
                results[at] = function(tasks[at])
        except BaseException as failure:
            failures.append(failure)
        finally:
            _task.failures = None

    try:
        with helpers(count - 1, work):
            work()
    except KeyboardInterrupt as interrupt:  # while waiting for the last tasks
        failures.insert(0, interrupt)
    if failures:
        raise failures[0]
    return results


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep NumPy's and SciPy's BLAS on one thread. Safe to enter from many threads at once."""
    with _shared.lock:
        if _shared.blas_users == 0:
            _shared.blas_limit = _blas().limit(limits=1)
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_users -= 1
            if _shared.blas_users == 0:
                _shared.blas_limit.restore_original_limits()
