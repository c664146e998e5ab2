"""The disk cache, tried on two small modules that each process adds to the package."""

import gc
import os
import subprocess
import sys

import numba
import pytest

from svmith.runtime import compiler

CALLER = """
from svmith.callee import double
from svmith.constants import OFFSET
from svmith.runtime import jit

@jit(allocates=False)
def answer(x):
    return double(x) + OFFSET
"""
CALLEE = """
from svmith.runtime import inner

@inner
def double(x):
    return 2 * x
"""
SCRIPT = """
import svmith
svmith.__path__.append(".")
from svmith.caller import answer
print(answer(20), len(answer.stats.cache_misses))
"""


@pytest.fixture
def run(tmp_path):
    """Returns the function's answer in a new process, and how many times it was compiled."""
    for name, source in {"caller": CALLER, "callee": CALLEE, "constants": "OFFSET = 1"}.items():
        (tmp_path / f"{name}.py").write_text(source)

    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        output = subprocess.check_output([sys.executable, "-Bc", SCRIPT], cwd=tmp_path, env=env)
        return tuple(map(int, output.split()))

    return run


def test_only_a_change_to_the_source_compiles_again(run, tmp_path):
    assert run() == (41, 1)
    assert run() == (41, 0)
    (tmp_path / "callee.py").write_text(CALLEE.replace("2 * x", "3 * x"))
    assert run() == (61, 1)
    (tmp_path / "constants.py").write_text("OFFSET = 2")
    assert run() == (62, 1)


def test_a_damaged_file_is_compiled_again_and_replaced(run, tmp_path):
    run()
    (file,) = filter(os.path.isfile, (tmp_path / "cache").rglob("*"))
    whole = file.read_bytes()
    code = whole.find(b"ELF") + 100
    for damaged in (whole[: len(whole) // 2], b"", whole[:code] + bytes(500) + whole[code + 500 :]):
        file.write_bytes(damaged)
        assert run() == (41, 1)
    assert run() == (41, 0)


def test_a_second_fit_and_prediction_compile_nothing():
    script = """
import sys, numpy as np, svmith
from svmith.runtime.compiler import announce_compilation
announce_compilation(print)
X = np.random.default_rng(0).normal(size=(600, 3))
svmith.SVC(kernel=sys.argv[1]).fit(X, X[:, 0] * X[:, 1] > 0).predict(X)
"""
    subprocess.check_output([sys.executable, "-c", script, "rbf"])
    assert subprocess.check_output([sys.executable, "-c", script, "laplacian"]) == b""


@pytest.mark.parametrize("ours", [False, True])
def test_only_our_own_compilations_stop_the_collector_and_the_clock(ours):
    seen = []

    @numba.extending.intrinsic
    def probe(_):
        seen.append((gc.isenabled(), compiler.clock()))
        return numba.types.void(), lambda *_: seen.append((gc.isenabled(), compiler.clock()))

    # A function without a source file is not cached.
    function = eval("lambda: probe()", {"probe": probe})
    (compiler.jit if ours else numba.njit)(function)()
    collecting, times = zip(*seen, strict=True)
    assert set(collecting) == {not ours}
    assert (times[0] == times[-1]) == ours
    assert gc.isenabled()
