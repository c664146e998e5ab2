from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from svmith import SVC, SVR
from svmith.runtime import memory


def test_a_table_beyond_memory_is_refused_before_any_copy():
    X = np.broadcast_to(np.zeros(1), (10**6, 10**6))
    with pytest.raises(MemoryError, match=r"1,000,000 rows of 1,000,000 columns needs.*fewer rows"):
        SVR().fit(X, np.zeros(10**6))


def test_a_kernel_function_is_not_asked_for_a_matrix_beyond_memory():
    def kernel(A, B):
        raise AssertionError

    with pytest.raises(MemoryError, match="built-in kernel"):
        SVC(kernel=kernel).fit(np.zeros((2 * 10**6, 1)), np.arange(2 * 10**6) % 2)


GIB = 2**30
V1 = "5:cpu:/\n4:memory:/docker/a\n0::/\n"
STAT = f"anon 5\nactive_file {GIB // 4}\ninactive_file {GIB // 4}\n"


@pytest.mark.parametrize(
    ("groups", "files", "free"),
    [
        (None, {}, 72),
        ("0::/\n", {"memory.max": "max", "memory.current": GIB}, 72),
        ("0::/\n", {"memory.max": 3 * GIB, "memory.current": GIB}, 10),
        (
            "0::/pod/app\n",
            {"pod/memory.max": 3 * GIB, "pod/memory.current": GIB, "pod/memory.stat": STAT}
            | {"pod/app/memory.swap.max": 0, "pod/app/memory.swap.current": 0},
            2.5,
        ),
        (V1, {"memory/memory.limit_in_bytes": 2 * GIB, "memory/memory.usage_in_bytes": GIB}, 9),
        (
            V1,
            {"memory/docker/a/memory.memsw.limit_in_bytes": 4 * GIB}
            | {"memory/docker/a/memory.memsw.usage_in_bytes": GIB},
            3,
        ),
    ],
)
def test_a_containers_limit_counts(groups, files, free, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=8 * GIB))
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    memory.require_memory(free * GIB, "The job", "Use less.")
    with pytest.raises(MemoryError, match=f"{free:.1f} GiB is free. Use less."):
        memory.require_memory(free * GIB + 1, "The job", "Use less.")
