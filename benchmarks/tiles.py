"""Compare the rate of the float32 kernel tiles with this machine's matrix products.

The tiles compute an RBF expansion of 4,096 centers at 4,096 rows, which includes preparing the
rows, the exponentials and the weighted sum. Only the products count toward their rate. The
machine's rate is that of NumPy's sgemm, 1,024 x 4,096 x 4,096, timed in turn with the tiles. Check
that OpenBLAS knows the processor: OPENBLAS_CORETYPE=SkylakeX makes it use AVX-512.
"""

import argparse

import numpy as np

from benchmarks.tables import figure, table
from benchmarks.timing import best_time
from svmith.kernels import Kernel, KernelExpansion
from svmith.runtime.threads import single_threaded_blas

ROWS, ROUNDS = 4096, 3


def rates(columns: int) -> tuple[float, float]:
    """The tiles' and sgemm's billions of operations a second, on one core."""
    rng = np.random.default_rng(0)
    X, square = rng.normal(size=(ROWS, columns)), rng.random((ROWS, ROWS), np.float32)
    model = KernelExpansion(Kernel("rbf", 1 / columns), X, rng.random((ROWS, 1)), np.zeros(1))
    product, tiles, sgemm = np.zeros_like(square[:1024]), [], []
    for _ in range(ROUNDS):
        tiles.append(best_time(lambda: model.values(X, accuracy=np.inf, n_jobs=1), budget=0.3)[0])
        with single_threaded_blas():
            sgemm.append(best_time(lambda: np.matmul(square[:1024], square, out=product), 1)[0])
    return 2e-9 * ROWS**2 * columns / min(tiles), 2e-9 * ROWS**2 * 1024 / min(sgemm)


def main() -> None:
    """Print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("columns", nargs="*", type=int, default=[128, 256, 784, 2000, 10_000])
    rows = []
    for columns in parser.parse_args().columns:
        ours, theirs = rates(columns)
        rows.append([f"{columns:,}", figure(ours), figure(theirs), f"{ours / theirs:.0%}"])
    print(table(["Columns", "Tiles (GFLOP/s)", "sgemm (GFLOP/s)", "Share"], rows))


if __name__ == "__main__":
    main()
