"""Compiling the solver's two precisions side by side, which shortens a first run."""

import subprocess
import sys

import numpy as np

from svmith.kernels import Kernel, KernelExpansion
from svmith.kernels.source import FEW_VARIABLES, KernelSource
from svmith.runtime.compiler import on_first_compilation
from svmith.runtime.threads import usable_cores
from svmith.solvers.problem import c_svc_problem
from svmith.solvers.solve import DualSolver


def _exercise(n_rows: int) -> None:
    """Fit and predict: in float64 with few rows, in float32 with many."""
    X = np.linspace(0, 1, n_rows)[:, None]
    kernel = Kernel("rbf", 1.0)
    problem = c_svc_problem(np.arange(n_rows), np.sign(X[:, 0] - 0.5), np.full(n_rows, 0.01))
    solution = DualSolver(KernelSource(kernel, X), n_jobs=1).solve(problem)
    KernelExpansion(kernel, X, solution.coef.T.copy(), solution.intercept[0]).values(X[:1])


def warm_up(n_rows: int) -> None:
    """If nothing is compiled yet, compile float64 here and float32 in a second process."""
    if n_rows <= FEW_VARIABLES:  # float64 alone will do
        return
    others: list[subprocess.Popen[bytes]] = []

    def start_other() -> None:
        # -P keeps the working directory off the module path.
        command = [sys.executable, "-P", "-m", __name__]
        quiet = subprocess.DEVNULL
        others.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))

    try:
        with on_first_compilation(start_other if usable_cores() > 1 else lambda: None):
            _exercise(10)
        for other in others:
            other.wait()
    finally:
        for other in others:
            other.kill()


if __name__ == "__main__":
    _exercise(2 * FEW_VARIABLES)
