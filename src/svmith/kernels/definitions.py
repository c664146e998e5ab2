"""The one definition of each kernel.

A kernel value takes three steps. Both rows are multiplied by a `scale`, which takes gamma out of
the formula. A `reduction` over the columns gives one number. A `formula` maps it to K(x, z).

Formulas and error bounds are written with NumPy's operators and ufuncs. They run on arrays as they
are, and `runtime.tracing` turns the same code into vector instructions and into ONNX operators.
"""

import math
from collections.abc import Callable
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

_LOG2_E = math.log2(math.e)
BASE_ERROR = 24.0  # float32 roundings' worth of error from a formula and from the running sum


class Reduction(IntEnum):
    """What is summed over the columns of two scaled rows x and z."""

    DOT = 0  # x . z
    EUCLIDEAN = 1  # -|x - z|^2 / 2
    MANHATTAN = 2  # -|x - z|_1
    STORED = 3  # nothing: the value is read from a matrix


# A reduction grows with this power of the rows' scale.
POWERS = {Reduction.DOT: 2, Reduction.EUCLIDEAN: 2, Reduction.MANHATTAN: 1}


class Definiteness(Enum):
    STRICT = auto()  # the matrix of distinct rows is positive definite
    SEMI = auto()  # every matrix is positive semidefinite, unless coef0 is negative
    UNKNOWN = auto()


class KernelDefinition(NamedTuple):
    """All that differs between kernels. In the functions, `p` has `degree` and `coef0`.

    Attributes
    ----------
    name, title
        The value of `kernel=`, and the name in a sentence.
    reduction
        What is summed over the columns.
    formula : (reduced, norms, p) -> K
        `norms` is |x|^2 + |z|^2, for `Reduction.DOT` only.
    error : (growth, norm, p) -> roundings
        Bounds the float32 error of K(x, z), in units of 2**-24 times z's `error_size`. `norm`
        is |x|^2, or |x|_1 for `Reduction.MANHATTAN`. The reduction itself is off by `growth`
        roundings of its largest partial sum.
    definiteness
        What is known of the kernel's matrices.
    parameters
        Which of degree, gamma and coef0 it has.
    scale : gamma -> factor
        The factor on both rows.
    default_gamma : spread -> gamma
        The meaning of `gamma="scale"`; see `kernels.gamma`.
    magnitude : (norm, p) -> m
        Numbers with |K(x, z)| <= m(x) m(z).
    error_size : (norm, p) -> size
        The row z's factor in the error bound, if it is not the magnitude.
    log_formula : reduced -> log K
        For kernels of a distance, whose values underflow far from the data.
    slope : reduced -> dK / d(reduced)
        For kernels of a distance, whose rows and column scales can be optimized.
    libsvm_number
        LIBSVM's `-t` option, if it has this kernel.
    """

    name: str
    title: str
    reduction: Reduction
    formula: Callable[[Any, Any, Any], Any]
    error: Callable[[Any, Any, Any], Any]
    definiteness: Definiteness
    parameters: tuple[str, ...] = ()
    scale: Callable[[float], float] = lambda gamma: 1.0
    default_gamma: Callable[[float], float] = lambda spread: 1 / spread
    magnitude: Callable[[Any, Any], Any] = lambda norm, p: np.ones_like(norm)
    error_size: Callable[[Any, Any], Any] | None = None
    log_formula: Callable[[Any], Any] | None = None
    slope: Callable[[Any], Any] | None = None
    libsvm_number: int | None = None

    @property
    def is_exponential(self) -> bool:
        """Whether K = exp(-gamma distance), so that other gammas are powers of it."""
        return self.formula is _exponential


def _exponential(reduced: Any, norms: Any, p: Any) -> Any:
    return np.exp2(reduced)


def _root(norm: Any, p: Any) -> Any:
    return np.sqrt(norm + abs(p.coef0))


def _matern(reduced: Any, norms: Any, p: Any) -> Any:
    # Rounding can give a tiny squared distance either sign. The cap keeps infinity out.
    r = np.fmin(np.sqrt(abs(2.0 * reduced)), 700.0)
    return (1.0 + r) * np.exp2(-_LOG2_E * r)


def _log_matern(reduced: Any) -> Any:
    r = np.sqrt(abs(2.0 * reduced))
    return np.log(1.0 + r) - r


LINEAR = KernelDefinition(
    name="linear",
    title="linear",
    reduction=Reduction.DOT,
    formula=lambda dot, norms, p: dot,
    error=lambda growth, norm, p: (BASE_ERROR + growth) * np.sqrt(norm),
    definiteness=Definiteness.SEMI,
    magnitude=lambda norm, p: np.sqrt(norm),
    libsvm_number=0,
)
PRECOMPUTED = LINEAR._replace(  # its rows' norms are the diagonal of the matrix
    name="precomputed",
    title="precomputed",
    reduction=Reduction.STORED,
    definiteness=Definiteness.UNKNOWN,
    libsvm_number=4,
)
DEFINITIONS = (
    LINEAR,
    KernelDefinition(  # (gamma x.z + coef0) ** degree
        name="poly",
        title="polynomial",
        reduction=Reduction.DOT,
        formula=lambda dot, norms, p: np.power(dot + p.coef0, p.degree),
        error=lambda growth, norm, p: (
            (BASE_ERROR + growth * p.degree) * np.power(_root(norm, p), p.degree)
        ),
        definiteness=Definiteness.SEMI,
        parameters=("degree", "gamma", "coef0"),
        scale=math.sqrt,
        magnitude=lambda norm, p: (norm + abs(p.coef0)) ** (p.degree / 2),
        libsvm_number=1,
    ),
    KernelDefinition(  # exp(-gamma |x - z|^2)
        name="rbf",
        title="RBF",
        reduction=Reduction.EUCLIDEAN,
        formula=_exponential,
        # Only rows near x have values that count, and they have about the norm of x.
        error=lambda growth, norm, p: BASE_ERROR + growth * norm,
        definiteness=Definiteness.STRICT,
        parameters=("gamma",),
        scale=lambda gamma: math.sqrt(2 * gamma * _LOG2_E),
        log_formula=lambda reduced: reduced / _LOG2_E,
        slope=lambda reduced: np.exp2(reduced) / _LOG2_E,
        libsvm_number=2,
    ),
    KernelDefinition(  # tanh(gamma x.z + coef0)
        name="sigmoid",
        title="sigmoid",
        reduction=Reduction.DOT,
        formula=lambda dot, norms, p: np.tanh(dot + p.coef0),
        error=lambda growth, norm, p: BASE_ERROR + growth * _root(norm, p),
        definiteness=Definiteness.UNKNOWN,
        parameters=("gamma", "coef0"),
        scale=math.sqrt,
        error_size=lambda norm, p: np.maximum(1.0, _root(norm, p)),
        libsvm_number=3,
    ),
    PRECOMPUTED,
    KernelDefinition(  # exp(-gamma |x - z|_1)
        name="laplacian",
        title="Laplacian",
        reduction=Reduction.MANHATTAN,
        formula=_exponential,
        error=lambda growth, norm, p: BASE_ERROR + 2.0 * growth * norm,  # as for RBF
        definiteness=Definiteness.STRICT,
        parameters=("gamma",),
        scale=lambda gamma: gamma * _LOG2_E,
        log_formula=lambda reduced: reduced / _LOG2_E,
        slope=lambda reduced: np.exp2(reduced) / _LOG2_E,
    ),
    KernelDefinition(  # (1 + r) exp(-r), with r = gamma |x - z|
        name="matern",
        title="Matern",
        reduction=Reduction.EUCLIDEAN,
        formula=_matern,
        # The root magnifies errors near r = 0, but K is flat there: dK / d(r^2 / 2) = -exp(-r).
        error=lambda growth, norm, p: BASE_ERROR + 1.5 * growth * (norm + 1.0),
        definiteness=Definiteness.STRICT,
        parameters=("gamma",),
        scale=lambda gamma: gamma,
        default_gamma=lambda spread: math.sqrt(3 / spread),
        log_formula=_log_matern,
        slope=lambda reduced: np.exp(-np.sqrt(abs(2.0 * reduced))),
    ),
    KernelDefinition(  # x.z / (x.x + z.z - x.z), and 1 between two rows of zeros
        name="tanimoto",
        title="Tanimoto",
        reduction=Reduction.DOT,
        formula=lambda dot, norms, p: np.fmin(dot / (norms - dot), 1.0),
        # The denominator is at least |x| |z|. The last terms rule out float32's extremes.
        error=lambda growth, norm, p: BASE_ERROR + 2.0 * growth + 1e-20 * (norm + 1.0 / norm),
        definiteness=Definiteness.SEMI,
    ),
)
