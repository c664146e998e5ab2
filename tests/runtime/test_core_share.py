"""OMP_NUM_THREADS limits the threads, unless it is only what Dask set for its workers."""

import os
import subprocess
import sys

import joblib
import pytest

SCRIPT = """
import os, sys, joblib
from distributed import Client, LocalCluster

def counts():
    from svmith.runtime.threads import thread_count
    return thread_count(None), thread_count(2)

if __name__ == "__main__":
    if sys.argv[1] == "script":
        os.environ["OMP_NUM_THREADS"] = "1"
        import svmith.runtime.threads
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster) as client:
            print(*counts(), *client.submit(counts).result())
"""


@pytest.mark.parametrize("limited_by", ["nobody", "shell", "script"])
def test_a_local_cluster_takes_no_cores_from_the_process_that_starts_it(limited_by, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    # An earlier test's cluster may have left Dask's variables in this process.
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    env |= {"OMP_NUM_THREADS": "1"} if limited_by == "shell" else {}
    command = [sys.executable, tmp_path / "script.py", limited_by]
    counts = subprocess.check_output(command, env=env, timeout=120).split()
    cores = joblib.cpu_count() if limited_by == "nobody" else 1
    assert list(map(int, counts)) == [cores, min(2, cores), 1, 1]


def test_joblibs_workers_keep_to_their_share():
    from svmith.runtime.threads import thread_count

    with joblib.parallel_config(backend="loky", inner_max_num_threads=1):
        counts = joblib.Parallel(2)(joblib.delayed(thread_count)(n) for n in (None, 2))
    assert counts == [1, 1]
