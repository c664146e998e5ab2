"""Small LIBSVM data files, and the ways to run both svmith and the real programs on them."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import sparse

needs_tools = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")


def rows(labels, seed=0, count=120):
    """Overlapping classes with about a third zeros. Without labels, a regression target."""
    rng = np.random.default_rng(seed)
    codes = np.arange(count) % max(1, len(labels))
    X = (rng.normal(size=(count, 5)) + 1.5 * np.eye(5)[codes]).round(4)
    X[rng.random(X.shape) < 0.3] = 0
    noisy = np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=count)
    return X, np.array(labels)[codes] if len(labels) else noisy.round(4)


def write(path, X, y, first=1):
    X = sparse.csr_array(X)
    with open(path, "w") as stream:
        for label, start, end in zip(y, X.indptr, X.indptr[1:], strict=False):
            pairs = zip(X.indices[start:end], X.data[start:end], strict=True)
            print(label, *(f"{j + first}:{value}" for j, value in pairs), file=stream)
    return str(path)


def real(program, *arguments):
    """The standard output of one of LIBSVM's own programs."""
    command = [f"svm-{program}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
