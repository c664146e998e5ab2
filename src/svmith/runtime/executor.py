"""One interface for coarse tasks, whether they run on threads or on a Dask cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from svmith.runtime.cluster import Cluster, chosen_cluster
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import fan_out

Result = TypeVar("Result")
Task = tuple[Any, ...]
Progress = Callable[[], object] | None


class Executor(ABC):
    """Runs independent tasks.

    Attributes
    ----------
    is_remote : bool
        Whether tasks run in other processes, so that they share no memory and are pickled.
    task_jobs : int or None
        The `n_jobs` for work inside a task.
    """

    is_remote: bool
    task_jobs: int | None

    @abstractmethod
    def share(self, value: Any) -> Any:
        """A handle to put among the arguments of many tasks, which receive `value` for it."""

    def map(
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

    @abstractmethod
    def _run(
        self,
        function: Callable[..., Result],
        tasks: Sequence[Task],
        deadline: Deadline,
        progress: Progress,
    ) -> list[Result]:
        """Start the tasks in their order."""


class Threads(Executor):
    """Up to `n_jobs` threads of this process. A lone task may use them all itself."""

    is_remote = False

    def __init__(self, n_jobs: int | None = None) -> None:
        self.task_jobs = n_jobs

    def share(self, value: Any) -> Any:
        return value

    def _run(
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


class _Workers(Executor):
    """The workers of a Dask cluster, with one thread for each task."""

    is_remote = True
    task_jobs = 1

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def share(self, value: Any) -> Any:
        return self._cluster.send(value)

    def _run(
        self,
        function: Callable[..., Result],
        tasks: Sequence[Task],
        deadline: Deadline,
        progress: Progress,
    ) -> list[Result]:
        return self._cluster.run(function, tasks, deadline, progress)


def choose_executor(n_jobs: int | None) -> Executor:
    """The cluster of an enclosing `joblib.parallel_config(backend="dask")`, or else threads."""
    cluster = chosen_cluster()
    return _Workers(cluster) if cluster else Threads(n_jobs)
