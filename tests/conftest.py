import inspect
import re

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("oracles")

# The same examples on every run, and no deadline: the first example pays for compilation.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

# A test is slow if its file is listed here, if its file compiles from cold or starts a cluster,
# or if its own code starts a process, such as a browser. Mark any other with `pytest.mark.slow`.
SLOW_FILES = {
    "test_auto.py",
    "test_checks.py",
    "test_pages.py",
    "test_partitions.py",
    "test_processes.py",
    "test_study.py",
}
SLOW_IN_FILE = re.compile(r"NUMBA_CACHE_DIR|NUMBA_CPU_NAME|LocalCluster")
SLOW_IN_TEST = re.compile(r"subprocess\.|multiprocessing\.")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: compiles, starts processes or runs many searches")


def pytest_itemcollected(item):
    if isinstance(item, pytest.Function) and (
        item.path.name in SLOW_FILES
        or SLOW_IN_FILE.search(inspect.getsource(item.module))
        or SLOW_IN_TEST.search(inspect.getsource(item.function))
    ):
        item.add_marker(pytest.mark.slow)
