"""One interface for coarse tasks, whether they run on threads or on a Dask cluster."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from svmith.runtime.cluster import dask_backend
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import fan_out, single_threaded_blas

Task = tuple[Any, ...]
Progress = Callable[[], object] | None

_KEPT = 16  # shared values that stay on a cluster between rounds of tasks
_sent: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


class Executor:
    """Runs independent tasks on up to `n_jobs` threads. A lone task may use them all itself.

    Attributes
    ----------
    is_remote : bool
        Whether tasks run in other processes, so that they share no memory and are pickled.
    task_jobs : int or None
        The `n_jobs` for work inside a task.
    """

    is_remote = False

    def __init__(self, n_jobs: int | None = None) -> None:
        self.task_jobs = n_jobs

    def share(self, value: Any) -> Any:
        """A handle to put among the arguments of many tasks, which receive `value` for it."""
        return value

    def map[Result](
        self,
        function: Callable[..., Result],
        tasks: Iterable[Task],
        deadline: Deadline | None = None,
        *,
        costs: Iterable[float] | None = None,
        progress: Progress = None,
    ) -> list[Result]:
        """Return `[function(deadline, *task) for task in tasks]`.

        The tasks with the highest `costs` start first, or else the first ones. `progress` is
        called after each task.
        """
        tasks = list(tasks)
        order = list(range(len(tasks)))
        if costs is not None:
            order.sort(key=list(costs).__getitem__, reverse=True)
        results = self._run(function, [tasks[at] for at in order], deadline or Deadline(), progress)
        by_task = dict(zip(order, results, strict=True))
        return [by_task[at] for at in range(len(tasks))]

    def _run[Result](
        self,
        function: Callable[..., Result],
        tasks: Sequence[Task],
        deadline: Deadline,
        progress: Progress,
    ) -> list[Result]:
        def run(task: Task) -> Result:
            result = function(deadline, *task)
            if progress:
                progress()
            return result

        return fan_out(run, tasks, self.task_jobs)


class Cluster(Executor):
    """The workers of joblib's Dask backend, with one thread for each task.

    Tasks go straight to the backend's client. `joblib.Parallel` would regroup them, and it
    scatters their data, which Dask cannot restore once the worker that holds it has died.
    Each worker fetches a shared value once. Those values are freed together with the backend.
    """

    is_remote = True

    def __init__(self, backend: Any) -> None:
        super().__init__(1)
        self._client = backend.client
        self._sent = _sent.setdefault(backend, {})

    def share(self, value: Any) -> Any:
        import dask

        key = f"svmith-data-{dask.base.tokenize(value)}"
        # As part of a task, the value stays with the scheduler and outlives any worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            self._sent.pop(key, None)
            future = self._sent[key] = self._client.submit(partial(_same, value), key=key)
        if len(self._sent) > _KEPT:
            del self._sent[next(iter(self._sent))]
        return future

    def _run[Result](
        self,
        function: Callable[..., Result],
        tasks: Sequence[Task],
        deadline: Deadline,
        progress: Progress,
    ) -> list[Result]:
        from distributed import as_completed

        end_time = time.time() + deadline.remaining
        work = partial(_on_worker, function, end_time)
        name = f"svmith{function.__name__}"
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


def _same[Result](value: Result) -> Result:
    return value


def _on_worker[Result](function: Callable[..., Result], end_time: float, *arguments: Any) -> Result:
    with single_threaded_blas():
        return function(Deadline(end_time - time.time()), *arguments)


def choose_executor(n_jobs: int | None) -> Executor:
    """The cluster of an enclosing `joblib.parallel_config(backend="dask")`, or else threads."""
    backend = dask_backend()
    return Executor(n_jobs) if backend is None else Cluster(backend)
