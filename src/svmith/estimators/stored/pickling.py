"""Pickles that hold the same versioned fields as a model file, and name no internal class."""

from typing import Any

from sklearn.base import BaseEstimator

from svmith.estimators.stored import schema
from svmith.estimators.stored.migrations import migrate

_VERSION_KEY = "svmith format"
_TYPE_KEY = "svmith type"


class StoredEstimator(BaseEstimator):
    """The base of svmith's estimators, whose pickles later releases can load."""

    def __getstate__(self) -> dict[str, Any]:
        fields = schema.to_stored_names(_listed_name(self), super().__getstate__())
        return {_VERSION_KEY: schema.VERSION, **_flatten(fields)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get(_VERSION_KEY, 1)
        if version > schema.VERSION:
            raise ValueError(
                f"This pickled {type(self).__name__} has format version {version}, and this "
                f"svmith reads up to version {schema.VERSION}. Upgrade svmith."
            )
        fields = {key: _restore(x, version) for key, x in state.items() if key != _VERSION_KEY}
        name = migrate(_listed_name(self), fields, version)
        defaults = vars(schema.stored_class(name)())  # for parameters newer than the pickle
        super().__setstate__(defaults | schema.to_attributes(name, fields))


def _listed_name(estimator: StoredEstimator) -> str:
    """A user's subclass is stored as the estimator that it extends."""
    for kind in type(estimator).__mro__:
        if name := schema.stored_name(kind):
            return name
    raise TypeError(f"{type(estimator).__name__} is not listed in {schema.__name__}.")


def _flatten(value: Any) -> Any:
    """Replace each record by a dict of its stored fields."""
    kind: Any = type(value)
    if kind in (list, tuple):
        return kind(map(_flatten, value))
    if kind is dict:
        return {key: _flatten(item) for key, item in value.items()}
    if (name := schema.stored_name(kind)) in schema.RECORDS:
        return {_TYPE_KEY: name, **_flatten(schema.record_fields(name, value))}
    return value


def _restore(value: Any, version: int) -> Any:
    kind: Any = type(value)
    if kind in (list, tuple):
        return kind(_restore(item, version) for item in value)
    if kind is not dict:
        return value
    fields = {key: _restore(item, version) for key, item in value.items()}
    if _TYPE_KEY not in fields:
        return fields
    name = migrate(fields.pop(_TYPE_KEY), fields, version)
    if name == "dict":
        return fields
    return schema.stored_class(name)(**schema.to_attributes(name, fields))
