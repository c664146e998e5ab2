import threading
import time

import pytest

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
