"""Coarse tasks on the Dask cluster that the user has made joblib's backend.

The tasks go to that backend's client. `joblib.Parallel` would regroup them, and it scatters their
data, which Dask cannot restore once the worker that holds it has died.
"""

import math
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import joblib

from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import single_threaded_blas

Result = TypeVar("Result")

_CONNECT_SECONDS, _WORKER_SECONDS = 3, 10
_KEPT = 16  # values that stay on the cluster between rounds of tasks

_sent: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


class Cluster:
    """Runs tasks on workers. What was sent is freed together with joblib's backend."""

    def __init__(self, backend: Any) -> None:
        self._client, self._sent = backend.client, _sent.setdefault(backend, {})

    def send(self, value: Any) -> Any:
        """A stand-in for `value` among a task's arguments. Each worker fetches the value once."""
        import dask

        key = f"svmith-data-{dask.base.tokenize(value)}"
        # As part of a task, the value stays with the scheduler and outlives any worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            self._sent.pop(key, None)
            future = self._sent[key] = self._client.submit(partial(_same, value), key=key)
        if len(self._sent) > _KEPT:
            del self._sent[next(iter(self._sent))]
        return future

    def run(
        self,
        function: Callable[..., Result],
        tasks: Iterable[tuple[Any, ...]],
        deadline: Deadline | None = None,
        progress: Callable[[], object] | None = None,
    ) -> list[Result]:
        """`function(deadline, *task)` for each task, starting with the first ones."""
        from distributed import as_completed

        end_time = time.time() + (deadline.remaining if deadline else math.inf)
        work, name = partial(_on_worker, function, end_time), f"svmith{function.__name__}"
        futures = [
            self._client.submit(work, *task, key=f"{name}-{uuid.uuid4()}", priority=-at)
            for at, task in enumerate(tasks)
        ]
        results = {}
        try:
            for batch in as_completed(futures, loop=self._client.loop).batches():
                for future, result in zip(batch, self._client.gather(batch), strict=True):
                    results[future.key] = result
                    if progress:
                        progress()
            return [results[future.key] for future in futures]
        finally:
            for future in futures:  # after a failure or Ctrl-C, this withdraws the waiting tasks
                future.release()


def _same(value: Result) -> Result:
    return value


def _on_worker(function: Callable[..., Result], end_time: float, *arguments: Any) -> Result:
    with single_threaded_blas():
        return function(Deadline(end_time - time.time()), *arguments)


def chosen_cluster() -> Cluster | None:
    """The cluster of an enclosing `parallel_config(backend="dask")`, unless this is its worker."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    backend = joblib.parallel.get_active_backend()[0]
    if not isinstance(getattr(backend, "client", None), distributed.Client):
        return None
    try:
        distributed.get_worker()
    except ValueError:
        return Cluster(backend)
    return None


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Make the running cluster at `address` joblib's backend. None changes nothing."""
    if address is None:
        yield
        return
    with _connect(address) as client:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            raise ConnectionError(
                f"The Dask scheduler at '{address}' has no workers after {_WORKER_SECONDS} "
                f"seconds. Start one with: dask worker {address}"
            ) from None
        try:
            with joblib.parallel_config(backend="dask", client=client):
                yield
        except (FutureCancelledError, KilledWorker) as error:
            raise ConnectionError(
                f"The Dask cluster at '{address}' lost the work: {str(error).splitlines()[0]} "
                "See its logs for the cause, or run without it."
            ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise ValueError("A cluster needs Dask. Install it: pip install 'svmith[dask]'") from None
    try:
        host, port = get_address_host_port(address, strict="://" in address)
    except (ValueError, NotImplementedError):
        host, port = "", 0
    if not (host and 0 < port < 2**16):
        raise ValueError(
            f"'{address}' is no scheduler's address. Give it as tcp://HOST:PORT, as "
            "'dask scheduler' prints it."
        )
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(
            f"No Dask scheduler answers at '{address}' within {_CONNECT_SECONDS} seconds. Check "
            "the address, start one there with 'dask scheduler', or run without it."
        ) from None
