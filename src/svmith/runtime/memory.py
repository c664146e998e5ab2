"""Memory: refusing a job that cannot fit, and reusing the pages of one that does."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

_NEGLIGIBLE = 2**28
_ROOT = Path("/")


def reuse_freed_pages() -> None:
    """Keep glibc from handing each freed megabyte back, only to fault it in again.

    It keeps up to twice the largest block that the process has freed (see mallopt(3),
    M_MMAP_THRESHOLD), so freeing one untouched block is enough. A grid's time falls by a quarter.
    """
    np.empty(2**23, np.uint8)


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise MemoryError, with the `remedy`, if `job` needs more memory than is free."""
    if n_bytes >= _NEGLIGIBLE and n_bytes > (free := free_memory()):
        raise MemoryError(
            f"{job} needs about {n_bytes / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB "
            f"is free. {remedy}"
        )


def free_memory() -> float:
    """The bytes of memory and swap that this process can still get, within any container."""
    import psutil

    memory = psutil.virtual_memory().available
    swap = psutil.swap_memory().free
    both = math.inf
    for group in _control_groups():
        cached = _file_cache(group)  # counts as used, but is given up on demand
        memory = min(
            memory,
            cached + _headroom(group, "max", "current"),  # cgroup v2
            cached + _headroom(group, "limit_in_bytes", "usage_in_bytes"),  # cgroup v1
        )
        swap = min(swap, _headroom(group, "swap.max", "swap.current"))
        both = min(both, cached + _headroom(group, "memsw.limit_in_bytes", "memsw.usage_in_bytes"))
    return min(memory + swap, both)


def _control_groups() -> Iterator[Path]:
    """The folders of this process's memory cgroup and its parents, whose limits all apply.

    A container may see its own group as the root, so some of the folders need not exist.
    """
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    yield _ROOT / "sys/fs/cgroup" / controllers / folder


def _headroom(group: Path, limit: str, usage: str) -> float:
    try:
        most, used = (int((group / f"memory.{name}").read_text()) for name in (limit, usage))
    except OSError, ValueError:  # no such file, or the limit "max"
        return math.inf
    return max(0, most - used)


def _file_cache(group: Path) -> int:
    try:
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    # In cgroup v1, only the "total_" counts include the groups below.
    names = "active_file", "inactive_file"
    return sum(int(counts.get(f"total_{name}", counts.get(name, 0))) for name in names)
