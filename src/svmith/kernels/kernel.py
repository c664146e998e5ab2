"""A kernel with its parameters, and the properties that other code may ask of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.definitions import (
    DEFINITIONS,
    LINEAR,
    PRECOMPUTED,
    Definiteness,
    KernelDefinition,
    Reduction,
)

Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
Matrix = Any  # a float64 NumPy array, or a SciPy sparse matrix in canonical CSR form

_BY_NAME = {definition.name: definition for definition in DEFINITIONS}
KERNEL_NAMES = tuple(_BY_NAME)
_METRICS = {Reduction.EUCLIDEAN: "euclidean", Reduction.MANHATTAN: "manhattan"}


class Kernel(NamedTuple):
    """A kernel by its name and parameters. `kernels.definitions` says what each name means."""

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @classmethod
    def from_libsvm(cls, number: int) -> Kernel:
        """The kernel of LIBSVM's option `-t number`."""
        return cls({each.libsvm_number: each.name for each in DEFINITIONS}[number])

    @property
    def definition(self) -> KernelDefinition:
        try:
            return _BY_NAME[self.name]
        except KeyError, TypeError:
            raise ValueError(
                f"kernel must be a function or one of {KERNEL_NAMES}, not {self.name!r}."
            ) from None

    @property
    def title(self) -> str:
        """The name as it is written in a sentence."""
        return self.definition.title

    @property
    def parameters(self) -> tuple[str, ...]:
        """Which of "degree", "gamma" and "coef0" the kernel depends on."""
        return self.definition.parameters

    @property
    def is_precomputed(self) -> bool:
        """Whether X holds kernel values instead of features."""
        return self.name == PRECOMPUTED.name

    @property
    def is_linear(self) -> bool:
        """Whether the columns of X are the kernel's features."""
        return self.name == LINEAR.name

    @property
    def is_shift_invariant(self) -> bool:
        """Whether K is a positive function of a distance, which falls from K(x, x) = 1."""
        return self.definition.reduction in _METRICS

    @property
    def is_gaussian(self) -> bool:
        """Whether K is exp(-gamma |x - z|^2)."""
        return self.definition.is_exponential and self.metric == "euclidean"

    @property
    def metric(self) -> str | None:
        """The distance between rows that has the same neighbors as the feature space, if any."""
        return "euclidean" if self.is_linear else _METRICS.get(self.definition.reduction)

    @property
    def is_strictly_definite(self) -> bool:
        """Whether distinct rows are linearly independent in the feature space."""
        return self.definition.definiteness is Definiteness.STRICT

    @property
    def is_semidefinite(self) -> bool:
        """Whether the kernel's matrix is positive semidefinite on any rows."""
        negative_offset = "coef0" in self.parameters and self.coef0 < 0
        return self.definition.definiteness is not Definiteness.UNKNOWN and not negative_offset

    @property
    def scale(self) -> float:
        """The factor on rows that takes gamma out of the formula."""
        return float(self.definition.scale(self.gamma))

    @property
    def libsvm_number(self) -> int:
        """LIBSVM's `-t` option for this kernel."""
        if self.definition.libsvm_number is None:
            raise ValueError(
                f"LIBSVM has no {self.title} kernel, so its format cannot hold this model. Export "
                "to ONNX, or fit again with kernel='rbf' (--kernel rbf)."
            )
        return self.definition.libsvm_number

    def diagonal(self, X: Matrix) -> Vector:
        """K(x, x) for each row of X."""
        if self.is_precomputed:
            return X.diagonal()
        if self.is_shift_invariant:
            return np.ones(X.shape[0])
        norms = self.scale**2 * squared_norms(X)
        with np.errstate(invalid="ignore"):
            return self.definition.formula(norms, 2 * norms, self)


def squared_norms(X: Matrix) -> Vector:
    """|x|^2 for each row of X."""
    return np.vecdot(X, X) if isinstance(X, np.ndarray) else X.multiply(X) @ np.ones(X.shape[1])


def overflow_error(kernel: Kernel) -> ValueError:
    return ValueError(
        f"The {kernel.name} kernel overflows: X holds values too large for it, and the results "
        "are not finite. Scale the columns (for example with StandardScaler)"
        + (", or lower gamma or degree." if "degree" in kernel.parameters else ".")
    )
