"""What each kind of fitted step does to its columns, read from its public attributes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from svmith.data.cells import as_text
from svmith.estimators.learned_scaler import LearnedScaler
from svmith.estimators.scalers import ColumnScaler, MeanAbsScaler
from svmith.preprocessing.encoders.one_hot import REFUSED
from svmith.preprocessing.scaling import Vector


class Affine(NamedTuple):
    """The map ``(x - offset) * factor``."""

    offset: float = 0.0
    factor: float = 1.0


class Curve(NamedTuple):
    """The piecewise-linear map through these points."""

    knots: Vector
    values: Vector


class Categories(NamedTuple):
    """A one-hot encoding: the slot of each level, then of a missing value and of an unseen one."""

    levels: list[str]
    slots: list[int]
    are_words: bool


class Feature(NamedTuple):
    """One column on its way through a pipeline."""

    source: int  # the position of the input column
    fill: Any = None  # what an imputer puts in, in the units of the input
    marker: Any = None  # the value that it replaces, if not NaN
    is_flag: bool = False  # it tells whether the value is missing
    categories: Categories | None = None  # it tells whether the value falls in `slot` of these
    slot: int = 0
    maps: tuple[Affine | Curve, ...] = ()

    @property
    def is_number(self) -> bool:
        return not self.is_flag and self.categories is None


class UnsupportedStep(ValueError):
    """A step that the column encoders cannot express."""

    def __init__(self, name: str, step: Any, reason: str) -> None:
        super().__init__(
            f"The pipeline's step '{name}' ({type(step).__name__}) cannot be saved or exported: "
            f"{reason}. To keep it, store the pipeline with joblib.dump, or convert it with "
            "skl2onnx after 'import svmith.skl2onnx'."
        )


def is_passthrough(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    return step is None or step == "passthrough"


def follow(name: str, step: Any, features: Sequence[Feature]) -> list[Feature]:
    """Return the columns that a fitted step makes of these. Subclasses are refused."""
    if is_passthrough(step):
        return list(features)
    if type(step) not in _STEPS:
        known = ", ".join(kind.__name__ for kind in _STEPS)
        raise UnsupportedStep(name, step, f"svmith converts only {known}")
    try:
        return _STEPS[type(step)](step, list(features))
    except NotImplementedError as reason:
        raise UnsupportedStep(name, step, str(reason)) from None


def _pipeline(step: Any, features: list[Feature]) -> list[Feature]:
    for name, inner in step.steps:
        features = follow(name, inner, features)
    return features


def _column_transformer(step: Any, features: list[Feature]) -> list[Feature]:
    positions = pd.Series(range(len(features)), getattr(step, "feature_names_in_", None))
    outputs = []
    for name, inner, columns in step.transformers_:
        if step.output_indices_[name].start == step.output_indices_[name].stop:
            continue
        keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
        selector = positions.loc if any(isinstance(key, str) for key in keys) else positions.iloc
        chosen = np.ravel(selector[columns if isinstance(columns, slice) else keys])
        part = follow(name, inner, [features[position] for position in chosen])
        weight = (step.transformer_weights or {}).get(name)
        outputs += part if weight is None else _scaled(part, 0.0, weight)
    return outputs


def _then(feature: Feature, function: Affine | Curve) -> Feature:
    return feature._replace(maps=(*feature.maps, function))


def _scaled(features: list[Feature], offset: Any, factor: Any) -> list[Feature]:
    offset, factor = (np.broadcast_to(x, len(features)).tolist() for x in (offset, factor))
    return [_then(x, Affine(a, b)) for x, a, b in zip(features, offset, factor, strict=True)]


def _standardized(features: list[Feature], center: Any, scale: Any) -> list[Feature]:
    factor = 1.0 if scale is None else 1 / np.where(scale == 0, np.inf, scale.astype(np.float64))
    return _scaled(features, 0.0 if center is None else center, factor)


def _clipped(step: Any, features: list[Feature], limits: Any) -> list[Feature]:
    ends = np.array(limits, np.float64)
    return [_then(feature, Curve(ends, ends)) for feature in features] if step.clip else features


def _min_max(step: Any, features: list[Feature]) -> list[Feature]:
    offset = -step.min_.astype(np.float64) / step.scale_
    return _clipped(step, _scaled(features, offset, step.scale_), step.feature_range)


def _learned(step: Any, features: list[Feature]) -> list[Feature]:
    curves, weighting = step.steps_
    for column, knots, values in zip(*curves, strict=True):
        features[column] = _then(features[column], Curve(knots, values))
    return _scaled(features, weighting.offset, weighting.factor)


def _imputer(step: Any, features: list[Feature]) -> list[Feature]:
    marker = None if pd.isna(step.missing_values) else step.missing_values
    if marker is not None:
        if any(feature != Feature(feature.source) for feature in features):
            raise NotImplementedError(f"missing_values={marker!r} works only on the input columns")
        features = [feature._replace(marker=marker) for feature in features]
    fills = zip(features, step.statistics_.tolist(), strict=True)
    outputs = [_filled(feature, fill) for feature, fill in fills if not pd.isna(fill)]
    flagged = (features[at] for at in (step.indicator_.features_ if step.add_indicator else ()))
    return outputs + [Feature(x.source, marker=x.marker, is_flag=True) for x in flagged]


def _filled(feature: Feature, fill: Any) -> Feature:
    """The encoders impute first, so the value is taken back through the earlier scalers."""
    if feature.fill is not None or not feature.is_number:
        return feature
    for function in reversed(feature.maps):
        if isinstance(function, Curve) or not function.factor:
            raise NotImplementedError("it follows a step that cannot be undone, so put it first")
        fill = fill / function.factor + function.offset
    return feature._replace(fill=fill)


def _one_hot(step: Any, features: list[Feature]) -> list[Feature]:
    rare = getattr(step, "infrequent_categories_", [None] * len(features))
    outputs = []
    for at, feature in enumerate(features):
        if feature.maps or not feature.is_number:
            raise NotImplementedError("only an imputer may come before it")
        values = step.categories_[at].tolist()
        is_rare = pd.Index(values, object).isin(() if rare[at] is None else rare[at].tolist())
        n_frequent = int(np.count_nonzero(~is_rare))
        slots = np.where(is_rare, n_frequent, np.cumsum(~is_rare) - 1).tolist()
        unseen = {"error": REFUSED, "ignore": -1}.get(step.handle_unknown, n_frequent)
        categories = _categories(feature, values, slots, unseen)
        dropped = None if step.drop_idx_ is None else step.drop_idx_[at]
        kept = sorted(set(slots) - {None if dropped is None else slots[dropped]})
        outputs += [Feature(feature.source, categories=categories, slot=slot) for slot in kept]
    return outputs


def _categories(feature: Feature, values: list[Any], slots: list[int], unseen: int) -> Categories:
    levels = ["" if pd.isna(value) else as_text(value) for value in values]
    if len(set(map(str.strip, levels))) < len(levels):
        raise NotImplementedError(
            "it tells apart categories that differ only in the spaces around them, or None, NaN "
            "and empty text"
        )
    slot_of = dict(zip(levels, slots, strict=True))
    if feature.fill is not None:
        filled = slot_of.get(as_text(feature.fill), unseen)
        slot_of.setdefault(as_text(feature.marker), filled)
    missing = slot_of.pop("", unseen)
    are_words = any(isinstance(value, str) for value in values)
    return Categories(list(slot_of), [*slot_of.values(), missing, unseen], are_words)


_STEPS: dict[type, Callable[[Any, list[Feature]], list[Feature]]] = {
    preprocessing.StandardScaler: lambda step, features: _standardized(
        features, step.mean_ if step.with_mean else None, step.scale_
    ),
    preprocessing.RobustScaler: lambda step, features: _standardized(
        features, step.center_, step.scale_
    ),
    preprocessing.MaxAbsScaler: lambda step, features: _clipped(
        step, _standardized(features, None, step.scale_), (-1, 1)
    ),
    preprocessing.MinMaxScaler: _min_max,
    ColumnScaler: lambda step, features: _standardized(features, step.offset_, step.scale_),
    MeanAbsScaler: lambda step, features: _standardized(features, step.offset_, step.scale_),
    LearnedScaler: _learned,
    SimpleImputer: _imputer,
    preprocessing.OneHotEncoder: _one_hot,
    ColumnTransformer: _column_transformer,
    Pipeline: _pipeline,
}
