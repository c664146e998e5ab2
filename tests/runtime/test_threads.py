import subprocess
import sys
import threading
import time

import pytest

from svmith.runtime.executor import choose_executor
from svmith.runtime.threads import fan_out, raise_if_abandoned, thread_count, usable_cores


def test_results_keep_their_order_and_nested_work_stays_on_its_thread():
    def task(number):
        return number, fan_out(lambda _: threading.get_ident(), range(4)), threading.get_ident()

    results = fan_out(task, range(20))
    assert [number for number, _, _ in results] == list(range(20))
    assert all(set(inner) == {outer} for _, inner, outer in results)


def test_a_failure_reaches_the_caller_and_ends_the_other_tasks():
    def task(number):
        if number == 0:
            raise KeyError("first")
        while True:
            raise_if_abandoned()
            time.sleep(0.001)

    with pytest.raises(KeyError, match="first"):
        fan_out(task, range(4))
    assert thread_count(None) == usable_cores()


@pytest.mark.parametrize(("n_jobs", "fewer"), [(None, 0), (-1, 0), (-2, 1), (10**6, 0)])
def test_n_jobs_counts_as_in_joblib(n_jobs, fewer):
    assert thread_count(n_jobs) == max(1, usable_cores() - fewer)


def test_an_executor_starts_costly_tasks_first_and_keeps_their_order():
    executor, started, ticks = choose_executor(1), [], []

    def task(deadline, offset, number):
        started.append(number)
        return deadline.expired, offset + number

    tasks = [(executor.share(10), number) for number in range(3)]
    results = executor.map(task, tasks, costs=[1, 5, 2], progress=lambda: ticks.append(1))
    assert results == [(False, 10), (False, 11), (False, 12)]
    assert (started, len(ticks)) == ([1, 2, 0], 3)


def test_a_thread_can_fit_after_the_main_thread_has_ended():
    script = """
import threading, numpy as np, svmith

def train():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(3000, 10))
    print(svmith.SVC(n_jobs=2).fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0))

threading.Thread(target=train).start()
"""
    assert float(subprocess.check_output([sys.executable, "-c", script], timeout=300)) > 0.9
