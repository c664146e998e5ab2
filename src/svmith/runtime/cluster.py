"""Finding the Dask cluster that the user has chosen, and connecting to one by its address."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib

_CONNECT_SECONDS = 3
_WORKER_SECONDS = 10


def dask_backend() -> Any:
    """The backend of an enclosing `parallel_config(backend="dask")`; None on a Dask worker."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    backend = joblib.parallel.get_active_backend()[0]
    if not isinstance(getattr(backend, "client", None), distributed.Client):
        return None
    try:
        distributed.get_worker()
    except ValueError:
        return backend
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
    except ValueError, NotImplementedError:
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
