"""What each parameter of an estimator may be, and what the parameters mean to training."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from svmith.kernels import Kernel, Matrix, Vector
from svmith.kernels.gamma import resolve_kernel
from svmith.kernels.kernel import KERNEL_NAMES
from svmith.runtime.deadline import Deadline
from svmith.training.solving import Formulation, SolverOptions


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value."""


class Rule(NamedTuple):
    """A test of a value, and the words that complete "The parameter must be ..."."""

    accepts: Callable[[Any], object]
    description: str


def _real(value: Any) -> float:
    """NaN, which fails every comparison, for anything but a number."""
    return float(value) if isinstance(value, float | int | Real) else math.nan


def _whole(value: Any) -> float:
    return float(value) if isinstance(value, int | Integral) else math.nan


def one_of(*names: str) -> Rule:
    quoted = [repr(name) for name in names]
    words = " or ".join(quoted) if len(names) < 3 else f"one of {', '.join(quoted)}"
    return Rule(lambda value: isinstance(value, str) and value in names, words)


def either(first: Rule, second: Rule) -> Rule:
    words = f"{first.description} or {second.description}"
    return Rule(lambda value: first.accepts(value) or second.accepts(value), words)


def optional(rule: Rule) -> Rule:
    return either(Rule(lambda value: value is None, "None"), rule)


BOOLEAN = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
FINITE = Rule(lambda v: math.isfinite(_real(v)), "a finite number")
POSITIVE = Rule(lambda v: 0 < _real(v) < math.inf, "a number above 0")
POSITIVE_OR_INFINITE = Rule(lambda v: _real(v) > 0, "a number above 0")
NON_NEGATIVE = Rule(lambda v: 0 <= _real(v) < math.inf, "a number of 0 or more")
SHARE = Rule(lambda v: 0 < _real(v) <= 1, "a number above 0 and at most 1")
WHOLE = Rule(lambda v: _whole(v) >= 0, "a whole number of 0 or more")
COUNT = Rule(lambda v: _whole(v) > 0, "a whole number above 0")

# The rule for each parameter name that means the same in every estimator.
RULES: dict[str, Rule] = {
    "C": POSITIVE_OR_INFINITE,
    "nu": SHARE,
    "epsilon": NON_NEGATIVE,
    "kernel": either(Rule(callable, "a function"), one_of(*KERNEL_NAMES)),
    "degree": WHOLE,
    "gamma": either(one_of("scale", "auto"), NON_NEGATIVE),
    "coef0": FINITE,
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "shrinking": BOOLEAN,
    "break_ties": BOOLEAN,
    "refit": BOOLEAN,
    "warm_start": BOOLEAN,
    # "deprecated" is scikit-learn's default, which its `get_params` passes on.
    "probability": Rule(either(BOOLEAN, one_of("deprecated")).accepts, BOOLEAN.description),
    "class_weight": Rule(
        lambda v: v is None or isinstance(v, dict) or (isinstance(v, str) and v == "balanced"),
        "None, 'balanced' or a dict of weights by label",
    ),
    "verbose": either(BOOLEAN, WHOLE),
    "max_iter": Rule(lambda v: _whole(v) >= -1, "a whole number, or -1 for no limit"),
    "decision_function_shape": one_of("ovr", "ovo"),
    "random_state": Rule(
        lambda v: v is None or isinstance(v, np.random.RandomState) or 0 <= _whole(v) < 2**32,
        "None, a whole number from 0 to 2**32 - 1, or a RandomState",
    ),
    "n_jobs": Rule(
        lambda v: v is None or abs(_whole(v)) > 0, "None or a whole number other than 0"
    ),
    "max_time": Rule(lambda v: v is None or _real(v) > 0, "None or a number of seconds above 0"),
    "scoring": Rule(
        lambda v: v is None or isinstance(v, str) or callable(v),
        "None, the name of a score or a scorer",
    ),
}


def keep_arguments(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store the arguments of `__init__`, given its `locals()`."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})


def check_parameters(estimator: Any, rules: dict[str, Rule] = RULES) -> None:
    """Check each of the estimator's parameters that has a rule."""
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].accepts(value):
            raise ParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{rules[name].description}. Got {value!r} instead."
            )


def draw_seed(random_state: Any) -> int:
    """Return a seed for the parameter `random_state`. None gives a fixed one."""
    return 0 if random_state is None else int(check_random_state(random_state).randint(2**31 - 1))


def kernel_of(
    estimator: Any, X: Matrix, weights: Vector, measure: Callable[[int], float] | None = None
) -> Kernel:
    """Return the estimator's kernel. A gamma that is left to a search starts as "scale"."""
    gamma = getattr(estimator, "gamma", None)
    gamma = "scale" if gamma is None else gamma
    return resolve_kernel(
        estimator.kernel, gamma, estimator.degree, estimator.coef0, X, weights, measure
    )


def formulation_of(estimator: Any) -> Formulation:
    """Return the SVM that the estimator's parameters describe."""
    given = vars(estimator)
    fields = {name: given[name] for name in ("C", "nu", "epsilon") if name in given}
    return Formulation(**fields, squared=given.get("loss", "").startswith("squared"))


def solver_options(estimator: Any, deadline: Deadline | None = None) -> SolverOptions:
    given = vars(estimator)
    options = {name: given[name] for name in SolverOptions._fields if name in given}
    return SolverOptions(**options, deadline=deadline)
