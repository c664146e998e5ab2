"""Other processors and a read-only install, each in a new process that compiles for itself."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features
from numpy.testing import assert_allclose
from oracles import assert_optimal, expansion
from samples import make, outputs, sample

import svmith

SCRIPT = """
import pathlib, pickle, sys
import svmith
file = pathlib.Path(sys.argv[1])
jobs = pickle.loads(file.read_bytes())
done = []
for model, X, y in jobs:
    model.fit(X, y)
    done.append((model, getattr(model, "decision_function", model.predict)(X)))
file.write_bytes(pickle.dumps((svmith.__file__, done)))
"""


def check_in_new_process(folder, environment):
    """Fit there and judge here. Returns the path from which that process imported svmith."""
    jobs = [
        (make("SVC", gamma=0.1, C=10.0), *sample("SVC", 2501, 7)),
        (make("SVC", gamma=0.01), *sample("SVC", 700, 131)),
        (make("SVC", gamma=0.1, tol=1e-8), *sample("SVC", 203, 3)),
        (make("NuSVR", gamma=0.1, kernel="poly", coef0=1.0), *sample("NuSVR", 301, 5)),
        (make("SVR", gamma=0.02, kernel="sigmoid"), *sample("SVR", 301, 5)),
    ]
    file = folder / "jobs.pickle"
    file.write_bytes(pickle.dumps(jobs))
    subprocess.run([sys.executable, "-c", SCRIPT, file], env=environment, cwd=folder, check=True)
    origin, done = pickle.loads(file.read_bytes())
    for (_, X, y), (model, found) in zip(jobs, done, strict=True):
        assert_optimal(model, X, y)
        assert_allclose(found, expansion(model, X, y, X), rtol=1e-6, atol=model.tol)
        assert_allclose(outputs(model, X), found, rtol=1e-6, atol=2 * model.tol)
    return Path(origin)


@pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="needs a processor with AVX2")
def test_avx2(tmp_path):
    host = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    assert check_in_new_process(tmp_path, {**os.environ, **host}) == Path(svmith.__file__)


def test_the_portable_path_from_a_read_only_install(tmp_path):
    # Permissions do not bind root, so a plain file takes the place of every cache folder.
    package, blocked = tmp_path / "site" / "svmith", tmp_path / "blocked"
    shutil.copytree(
        Path(svmith.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for file in [blocked, *(path.with_name("__pycache__") for path in package.rglob("*.py"))]:
        file.touch()
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    environment |= {key: str(blocked) for key in ("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA")}
    environment |= {"PYTHONPATH": str(package.parent), "NUMBA_CPU_NAME": "generic"}
    assert check_in_new_process(tmp_path, environment).parent == package
