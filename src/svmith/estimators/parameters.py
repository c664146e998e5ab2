"""What each estimator parameter may be, and the kernel that the parameters describe."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from svmith.kernels import Kernel, Matrix, Vector
from svmith.kernels.gamma import named_gamma
from svmith.kernels.kernel import KERNEL_NAMES

Rule = tuple[Callable[[Any], object], str]


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value."""


def _named(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def _real(value: Any) -> float:
    """NaN, which fails every comparison, for anything but a number."""
    return float(value) if isinstance(value, float | int | Real) else math.nan


def _whole(value: Any) -> float:
    return float(value) if isinstance(value, int | Integral) else math.nan


_FLAG: Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")
_POSITIVE: Rule = (lambda v: 0 < _real(v) < math.inf, "a number above 0")
RULES: dict[str, Rule] = {
    "C": (lambda v: _real(v) > 0, "a number above 0"),
    "nu": (lambda v: 0 < _real(v) <= 1, "a number above 0 and at most 1"),
    "epsilon": (lambda v: 0 <= _real(v) < math.inf, "a number of 0 or more"),
    "kernel": (
        lambda v: callable(v) or _named(v, *KERNEL_NAMES),
        f"a function or one of {', '.join(map(repr, KERNEL_NAMES))}",
    ),
    "degree": (lambda v: _whole(v) >= 0, "a whole number of 0 or more"),
    "gamma": (
        lambda v: _named(v, "scale", "auto") or 0 <= _real(v) < math.inf,
        "'scale', 'auto' or a number of 0 or more",
    ),
    "coef0": (lambda v: math.isfinite(_real(v)), "a finite number"),
    "tol": _POSITIVE,
    "cache_size": _POSITIVE,
    "shrinking": _FLAG,
    "break_ties": _FLAG,
    # "deprecated" is scikit-learn's default, which its `get_params` passes on.
    "probability": (lambda v: _FLAG[0](v) or _named(v, "deprecated"), _FLAG[1]),
    "class_weight": (
        lambda v: v is None or isinstance(v, dict) or _named(v, "balanced"),
        "None, 'balanced' or a dict of weights by label",
    ),
    "verbose": (lambda v: _FLAG[0](v) or _whole(v) >= 0, "True, False or a whole number"),
    "max_iter": (lambda v: _whole(v) >= -1, "a whole number, or -1 for no limit"),
    "decision_function_shape": (lambda v: _named(v, "ovr", "ovo"), "'ovr' or 'ovo'"),
    "random_state": (
        lambda v: v is None or isinstance(v, np.random.RandomState) or 0 <= _whole(v) < 2**32,
        "None, a whole number from 0 to 2**32 - 1, or a RandomState",
    ),
    "n_jobs": (lambda v: v is None or abs(_whole(v)) > 0, "None or a whole number other than 0"),
    "max_time": (lambda v: v is None or _real(v) > 0, "None or a number of seconds above 0"),
}


def keep_arguments(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store the arguments of `__init__`, given its `locals()`."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})


def check_parameters(estimator: Any, rules: dict[str, Rule] = RULES) -> None:
    """Check each of the estimator's parameters that has a rule."""
    for name, value in vars(estimator).items():
        if name in rules and not rules[name][0](value):
            raise ParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rules[name][1]}. "
                f"Got {value!r} instead."
            )


def resolve_kernel(
    estimator: Any, X: Matrix, weights: Vector, measure: Callable[[], float] | None = None
) -> Kernel:
    """The estimator's kernel with a number for gamma. A function counts as precomputed.

    `measure` gives the variance of rows that lie elsewhere. X then tells only their width.
    """
    name, gamma = estimator.kernel, estimator.gamma
    if callable(name) or name in ("precomputed", "linear"):
        return Kernel("precomputed" if callable(name) else name, 0.0)
    if isinstance(gamma, str):
        gamma = named_gamma(gamma, name, X, weights, measure)
    return Kernel(name, float(gamma), int(estimator.degree), float(estimator.coef0))
