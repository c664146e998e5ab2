"""What an exported model takes as its input."""

from typing import Any, NamedTuple

from svmith.preprocessing.preprocessor import Preprocessor


class Inputs(NamedTuple):
    """An estimator's columns, and the preprocessing that turns them into the kernel's rows."""

    n_inputs: int
    names: list[str] | None
    plan: Preprocessor | None
    first_index: int  # of the first column in LIBSVM text


def inputs_of(estimator: Any) -> Inputs:
    names = getattr(estimator, "feature_names_in_", None)
    return Inputs(
        estimator.n_features_in_,
        None if names is None else list(names),
        getattr(estimator, "plan_", None),
        getattr(estimator, "source_", {}).get("dialect", {}).get("first_index", 1),
    )
