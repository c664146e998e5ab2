"""A fitted pipeline as one of svmith's estimators: a `Preprocessor`, and the last step."""

import copy
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from svmith.data.cells import as_text
from svmith.data.names import numbered_names
from svmith.data.roles import Role
from svmith.estimators.fitted_pipeline import FittedPipeline
from svmith.estimators.stored import schema
from svmith.formats.pipeline.steps import (
    Affine,
    Curve,
    Feature,
    UnsupportedStep,
    follow,
    is_passthrough,
)
from svmith.preprocessing.encoders import MissingFlags, Numbers, OneHot
from svmith.preprocessing.encoders.one_hot import REFUSED
from svmith.preprocessing.inputs import VERBATIM
from svmith.preprocessing.piecewise import PiecewiseLinear
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.preprocessing.scaling import Scaling

_WIDE = 1000  # columns; from here the rows stay sparse, if the steps keep their zeros


def without_pipeline(model: Any) -> Any:
    """Convert a fitted `Pipeline`, and return anything else as it is."""
    if type(model) is not Pipeline:
        return model
    check_is_fitted(model, msg="This %(name)s is not fitted yet. Call fit first.")
    steps = [(name, step) for name, step in model.steps[:-1] if not is_passthrough(step)]
    name, last = model.steps[-1]
    last = last if steps else without_pipeline(last)
    kind: Any = type(last)
    if schema.stored_name(kind) not in schema.ESTIMATORS or not hasattr(last, "predict"):
        reason = "the last step must be one of svmith's models, which svmith.from_sklearn can give"
        raise UnsupportedStep(name, last, reason)
    if not steps:
        return last
    if hasattr(last, "plan_"):
        reason = "it prepares its own columns, so fit it without the earlier steps"
        raise UnsupportedStep(name, last, reason)

    plan = plan_of_steps(steps)
    converted = FittedPipeline()
    svm = converted.best_estimator_ = copy.copy(getattr(last, "best_estimator_", last))
    vars(svm).pop("feature_names_in_", None)  # of the steps' output, which is now a matrix
    width = len(plan.sources)
    is_sparse = width >= _WIDE or sparse.issparse(getattr(svm, "support_vectors_", None))
    keeps_zeros = not plan.apply_steps(np.zeros((1, width))).any()
    converted.plan_ = copy.replace(plan, sparse=is_sparse and keeps_zeros)
    converted.n_features_in_ = plan.n_inputs
    if plan.names:
        converted.feature_names_in_ = np.array(plan.names, object)
    return converted


def plan_of_steps(steps: list[tuple[str, Any]]) -> Preprocessor:
    """Return the preprocessing that these named, fitted steps do one after another."""
    first = steps[0][1]
    n_inputs = getattr(first, "n_features_in_", 0)  # a step that lacks it is refused below
    features = [Feature(source) for source in range(n_inputs)]
    for name, step in steps:
        features = follow(name, step, features)
    names = first.feature_names_in_.tolist() if hasattr(first, "feature_names_in_") else None
    roles = _roles(features, names or numbered_names(n_inputs), named=bool(names))
    plan = Preprocessor(names, n_inputs, roles, list(_encoders(features)), False)
    unscaled = Scaling("none", np.zeros(len(features)), np.ones(len(features)))
    plan = plan.with_steps(*(list(_steps(features)) or [unscaled]))
    plan.check()
    return plan


def _roles(features: list[Feature], names: list[str], *, named: bool) -> list[Role]:
    """How each input column is read, or no roles if all are plain numbers."""
    readings: dict[int, Feature] = {}
    for feature in features:
        other = readings.setdefault(feature.source, feature)
        if other.categories is not feature.categories or other.marker != feature.marker:
            raise ValueError(
                f"The pipeline reads the column '{names[feature.source]}' in two ways, such as a "
                "number and a category, and svmith's encoders read it in one. Give it a copy of "
                "the column for each, or use joblib.dump."
            )
    roles = [Role(name, "dropped" if named else "ignored") for name in names]
    for source, feature in readings.items():
        if feature.categories:
            spelling = VERBATIM if feature.categories.are_words else None
            roles[source] = Role(names[source], "category", spelling=spelling)
        else:
            missing = None if feature.marker is None else (as_text(feature.marker),)
            roles[source] = Role(names[source], "number", missing=missing)
    is_plain = all(role.kind in ("number", "ignored") and not role.missing for role in roles)
    return [] if is_plain else roles


def _encoders(features: list[Feature]) -> Iterator[Any]:
    """One encoder for each run of like features, which keeps them in the pipeline's order."""

    def belong_together(a: Feature, b: Feature) -> bool:
        if a.categories or b.categories:
            return a.categories is b.categories and a.slot < b.slot
        return a.is_flag == b.is_flag and a.source < b.source

    breaks = [at for at, pair in enumerate(pairwise(features), 1) if not belong_together(*pair)]
    for start, stop in pairwise([0, *breaks, len(features)]):
        run = features[start:stop]
        columns = np.array([feature.source for feature in run], np.intp)
        if categories := run[0].categories:
            outputs = {feature.slot: at for at, feature in enumerate(run)} | {REFUSED: REFUSED}
            routes = np.array([outputs.get(slot, -1) for slot in categories.slots], np.intp)
            yield OneHot(columns[:1], [categories.levels], [False], [routes])
        elif run[0].is_flag:
            yield MissingFlags(columns)
        else:
            fill = np.array([feature.fill or 0 for feature in run], np.float64)
            yield Numbers(columns, fill, np.flatnonzero([feature.fill is None for feature in run]))


def _steps(features: list[Feature]) -> Iterator[Any]:
    """The first map of every feature, then the second, and so on."""
    for maps in zip_longest(*(feature.maps for feature in features)):
        if curves := {at: curve for at, curve in enumerate(maps) if isinstance(curve, Curve)}:
            size = max(len(curve.knots) for curve in curves.values())
            padded = [
                np.pad(x, [(0, 0), (0, size - len(x.knots))], "edge") for x in curves.values()
            ]
            yield PiecewiseLinear(np.array(list(curves), np.intp), *np.stack(padded, axis=1))
        if any(isinstance(function, Affine) for function in maps):
            lines = [function if isinstance(function, Affine) else Affine() for function in maps]
            yield Scaling("converted", *np.array(lines, np.float64).T.copy())
