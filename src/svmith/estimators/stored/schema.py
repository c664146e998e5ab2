"""The names under which types and their fields are stored.

These names are the format. Classes may move and private attributes may be renamed, as long as
the right-hand sides here follow. A stored name changes only together with a migration.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

VERSION = 2

Fields = dict[str, Any]


class StoredType(NamedTuple):
    """Where a class is, as "module:name", and the attribute behind each stored field."""

    home: str
    attributes: dict[str, str]


def _record(home: str, *fields: str, **renamed: str) -> StoredType:
    """A class whose constructor takes these fields. One with a default may be absent in a file."""
    return StoredType(f"svmith.{home}", {name: name for name in fields} | renamed)


def _estimator(name: str, **private: str) -> StoredType:
    """An estimator. Its parameters and public attributes are stored under their own names."""
    return StoredType(f"svmith:{name}", private)


_KERNEL_MACHINE = {"model": "_model", "kernel_function": "_kernel_function"}
_TRANSFORMER = {"output_config": "_sklearn_output_config"}

ESTIMATORS = {
    "SVC": _estimator("SVC", **_KERNEL_MACHINE),
    "NuSVC": _estimator("NuSVC", **_KERNEL_MACHINE),
    "SVR": _estimator("SVR", **_KERNEL_MACHINE),
    "NuSVR": _estimator("NuSVR", **_KERNEL_MACHINE),
    "OneClassSVM": _estimator("OneClassSVM", **_KERNEL_MACHINE),
    "LinearSVC": _estimator("LinearSVC", model="_model"),
    "LinearSVR": _estimator("LinearSVR", model="_model"),
    "LinearSVCCV": _estimator("LinearSVCCV"),
    "LinearSVRCV": _estimator("LinearSVRCV"),
    "PrunedSVC": _estimator("PrunedSVC", **_KERNEL_MACHINE),
    "SparseSVC": _estimator("SparseSVC", **_KERNEL_MACHINE),
    "SparseSVCCV": _estimator("SparseSVCCV", **_KERNEL_MACHINE),
    "SparseSVR": _estimator("SparseSVR", **_KERNEL_MACHINE),
    "PNNClassifier": _estimator("PNNClassifier", expansion="_expansion"),
    "SVCCV": _estimator("SVCCV"),
    "SVRCV": _estimator("SVRCV"),
    "AutoOneClassSVM": _estimator("AutoOneClassSVM", expansion="_expansion"),
    "AutoSVC": _estimator("AutoSVC"),
    "AutoSVR": _estimator("AutoSVR"),
    "FittedPipeline": StoredType("svmith.estimators.fitted_pipeline:FittedPipeline", {}),
    "MeanAbsScaler": _estimator("MeanAbsScaler", **_TRANSFORMER),
    "LearnedScaler": _estimator("LearnedScaler", **_TRANSFORMER),
    "ColumnScaler": _estimator("ColumnScaler", **_TRANSFORMER),
}

RECORDS = {
    "Kernel": _record("kernels.kernel:Kernel", "name", "gamma", "degree", "coef0"),
    "KernelExpansion": _record(
        "kernels.expansion:KernelExpansion", "kernel", "centers", "weights", "intercept", "coef"
    ),
    "KernelModel": _record(
        "training.model:KernelModel",
        *("kind", "expansion", "classes", "calibration", "rule", "target", "support"),
    ),
    "Calibration": _record("training.model:Calibration", "slope", "offset"),
    "DecisionRule": _record(
        "training.model:DecisionRule", "by_probability", "costs", "tie_order", "break_ties"
    ),
    "PositiveTarget": _record("training.model:PositiveTarget", "is_log", "factor", "shift"),
    "Intervals": _record(
        "tuning.auto.intervals:Intervals",
        *("knots", "heights", "columns", "slopes", "limits", "quantiles", "n_rows", "lowest"),
    ),
    "PiecewiseLinear": _record(
        "preprocessing.piecewise:PiecewiseLinear", "columns", "knots", "values"
    ),
    "Scaling": _record("preprocessing.scaling:Scaling", "method", "offset", "factor"),
    "Role": _record(
        "data.roles:Role",
        *("name", "kind", "reason", "spelling", "strays", "utc"),
        *("unit", "last_year", "missing", "instead"),
    ),
    "Profile": _record(
        "preprocessing.profile:Profile",
        *("columns", "low", "high", "rising", "missing_shares", "unseen_shares"),
    ),
    "Numbers": _record("preprocessing.encoders.numbers:Numbers", "columns", "fill", "required"),
    "MissingFlags": _record("preprocessing.encoders.missing_flags:MissingFlags", "columns"),
    "Cycles": _record("preprocessing.encoders.cycles:Cycles", "columns", "periods", "fill"),
    "OneHot": _record(
        "preprocessing.encoders.one_hot:OneHot", "columns", "levels", "has_missing", "routes"
    ),
    "Ngrams": _record(
        "preprocessing.encoders.ngrams:Ngrams",
        "column",
        "bits",
        "buckets",
        "frequencies",
        "n_texts",
    ),
    "Preprocessor": _record(
        "preprocessing.preprocessor:Preprocessor",
        *("names", "n_inputs", "roles", "encoders", "sparse", "steps", "profile", "texts"),
    ),
}

_TYPES = ESTIMATORS | RECORDS


def stored_class(name: str) -> Any:
    """Return the class that a stored name stands for. A file can name no other."""
    if name not in _TYPES:
        raise ValueError(f"it names the unknown type {name!r}")
    return resolve_name(_TYPES[name].home)


@cache
def stored_name(kind: type) -> str | None:
    """Return the stored name of exactly this class, or None if it has none."""
    for name, stored in _TYPES.items():
        if stored.home.endswith(f":{kind.__name__}") and stored_class(name) is kind:
            return name
    return None


def record_fields(name: str, record: Any) -> Fields:
    """Return a record's fields by their stored names."""
    attributes = RECORDS[name].attributes
    return {field: getattr(record, attribute) for field, attribute in attributes.items()}


def to_stored_names(name: str, attributes: Fields) -> Fields:
    """Give an estimator's attributes their stored names. Unlisted ones keep their own."""
    names = {attribute: field for field, attribute in ESTIMATORS[name].attributes.items()}
    return {names.get(attribute, attribute): value for attribute, value in attributes.items()}


def to_attributes(name: str, fields: Fields) -> Fields:
    """Give stored fields the names of the attributes that hold them."""
    attributes = _TYPES[name].attributes
    return {attributes.get(field, field): value for field, value in fields.items()}
