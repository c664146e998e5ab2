"""A model's state as JSON values and plain arrays, and back.

JSON's own values stand for themselves, and any other is an object with one key, its tag.
Arrays, matrices, records and estimators are numbered, so that a shared one is stored once.
"""

import datetime
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import model_selection

from svmith.estimators.stored import schema
from svmith.estimators.stored.migrations import migrate
from svmith.formats.model_file.checks import check_estimator, check_record, check_sparse, require

ARRAY_KINDS = "biufUSMm"

_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *("LeaveOneOut", "LeaveOneGroupOut"),
)
_MATRICES = ("csr_matrix", "csr_array", "csc_matrix", "csc_array")
_FOR_FITTING = ("cv", "scoring", "scorer_", "random_state", "progress")


class _Unstorable(ValueError):
    pass


def is_estimator(value: Any) -> bool:
    kind: Any = type(value)
    return schema.stored_name(kind) in schema.ESTIMATORS


class Packer:
    """Collects a model's parts. Each object refers only to earlier ones; the model is the last."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.objects: list[dict[str, Any]] = []
        self._seen: dict[int, tuple[Any, Any]] = {}  # holding each value keeps its id its own

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            if value.dtype.kind in "Mm":
                return {"scalar": self.pack(np.array(value))}
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, list | range):
            return [self.pack(item) for item in value]
        if type(value) is tuple:
            return {"tuple": [self.pack(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if isinstance(value, datetime.date):
            return {"datetime" if hasattr(value, "hour") else "date": value.isoformat()}
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._numbered(value)
        return self._seen[id(value)][1]

    def _numbered(self, value: Any) -> dict[str, int]:
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        name, state = _describe(value)
        fields = {key: self._field(name, key, item) for key, item in state.items()}
        self.objects.append({"type": name, "fields": fields})
        return {"object": len(self.objects) - 1}

    def _field(self, owner: str, key: str, value: Any) -> Any:
        try:
            return self.pack(value)
        except _Unstorable as error:
            if key in _FOR_FITTING:
                return f"<not saved: {re.sub(' at 0x[0-9a-fA-F]+', '', repr(value))[:200]}>"
            remedy = "Use a built-in kernel, or 'precomputed'" if key == "kernel" else "Remove it"
            raise ValueError(
                f"This {owner} cannot be saved: its {key} holds {error}, and a model file holds "
                f"only data. {remedy}, or use joblib.dump."
            ) from None


def _describe(value: Any) -> tuple[str, dict[str, Any]]:
    """The name of a value's type, and its fields."""
    kind: Any = type(value)
    if sparse.issparse(value):
        matrix = value if kind.__name__ in _MATRICES else value.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        parts = {part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
        return type(matrix).__name__, parts
    if isinstance(value, np.ma.MaskedArray):
        return "masked_array", {"data": value.data, "mask": np.ma.getmaskarray(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return "object_array", {"items": value.ravel().tolist(), "shape": value.shape}
    if kind is np.random.RandomState:
        return "RandomState", {"state": value.get_state()}
    if kind.__name__ in _SPLITTERS and kind is getattr(model_selection, kind.__name__):
        parameters = inspect.signature(kind).parameters
        return kind.__name__, {name: getattr(value, name) for name in parameters}
    if (name := schema.stored_name(kind)) in schema.RECORDS:
        return name, schema.record_fields(name, value)
    if name is not None:
        fields = schema.to_stored_names(name, vars(value))
        return name, {key: item for key, item in fields.items() if not key.startswith("_")}
    raise _Unstorable("a callable" if callable(value) else f"a {kind.__name__}")


def unpack(
    objects: Sequence[dict[str, Any]], arrays: Sequence[NDArray[Any]], version: int = schema.VERSION
) -> Any:
    """Rebuild and check the model that a `Packer` of this format version described."""
    built: list[Any] = []
    tags: dict[str, Callable[[Any], Any]] = {
        "float": float,
        "scalar": lambda content: value(content)[()],
        "date": datetime.date.fromisoformat,
        "datetime": datetime.datetime.fromisoformat,
        "tuple": lambda items: tuple(map(value, items)),
        "dict": lambda pairs: {value(key): value(item) for key, item in pairs},
        "array": arrays.__getitem__,
        "object": built.__getitem__,
    }

    def value(packed: Any) -> Any:
        if isinstance(packed, dict):
            ((tag, content),) = packed.items()
            return tags[tag](content)
        return list(map(value, packed)) if isinstance(packed, list) else packed

    for entry in objects:
        fields = {key: value(packed) for key, packed in entry["fields"].items()}
        name = migrate(entry["type"], fields, version)
        built.append(fields if name == "dict" else _build(name, fields))
    require(built and is_estimator(built[-1]), "it holds no estimator")
    return built[-1]


def _build(name: str, fields: dict[str, Any]) -> Any:
    if name in _MATRICES:
        check_sparse(**fields, by_rows=name.startswith("csr"))
        parts = fields["data"], fields["indices"], fields["indptr"]
        return getattr(sparse, name)(parts, shape=fields["shape"])
    if name == "masked_array":
        return np.ma.MaskedArray(fields["data"], fields["mask"])
    if name == "object_array":
        return np.fromiter(fields["items"], object).reshape(fields["shape"])
    if name == "RandomState":
        # NumPy takes the position in the key on trust.
        require(0 <= fields["state"][2] <= len(fields["state"][1]) == 624, "bad random state")
        random = np.random.RandomState()
        random.set_state(fields["state"])
        return random
    if name in _SPLITTERS:
        return getattr(model_selection, name)(**fields)
    kind = schema.stored_class(name)
    fields = schema.to_attributes(name, fields)
    if name in schema.RECORDS:
        record = kind(**fields)
        check_record(record)
        return record
    for key in fields:
        require(not hasattr(kind, key), f"{name} cannot hold {key!r}")
    model = kind()  # a parameter that came after the file keeps its default
    vars(model).update(fields)
    check_estimator(model)
    return model
