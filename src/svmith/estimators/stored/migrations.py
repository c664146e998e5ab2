"""Conversions from each earlier version of the stored form to the next.

A migration edits the fields of one stored object in place. The objects within those fields are
converted first, so it finds them as today's classes, and it puts in today's classes too. It
returns the object's new stored name, or None to keep it. The name "dict" turns an object of a
type that no longer exists into the plain dict of its fields, for its owner's migration to read.
"""

from collections.abc import Callable

import numpy as np

from svmith.data.targets import match_labels
from svmith.estimators.stored.schema import VERSION, Fields
from svmith.preprocessing.encoders import Cycles, MissingFlags, Numbers, OneHot
from svmith.training.model import Calibration, DecisionRule, KernelModel, Kind

Migration = Callable[[Fields], str | None]

_MIGRATIONS: dict[tuple[int, str], list[Migration]] = {}


def migrate(name: str, fields: Fields, version: int) -> str:
    """Bring an object's fields from `version` up to date, and return its stored name."""
    for step in range(version, VERSION):
        for migration in _MIGRATIONS.get((step, name), ()):
            name = migration(fields) or name
    return name


def _migrates(version: int, *names: str) -> Callable[[Migration], Migration]:
    """Register a migration of these types from `version` to the next."""

    def register(migration: Migration) -> Migration:
        for name in names:
            _MIGRATIONS.setdefault((version, name), []).append(migration)
        return migration

    return register


# Version 1 stored an estimator's attributes as they were. Version 2 has the model record.


def _gather_model(
    fields: Fields,
    kind: Kind,
    calibration: Calibration | None = None,
    rule: DecisionRule | None = None,
) -> None:
    fields.pop("_gamma", None)
    if "_given" in fields:
        fields["kernel_function"] = fields.pop("_given")
    if "_expansion" in fields:  # a pickled estimator may not be fitted
        expansion = fields.pop("_expansion")
        classes = fields.get("classes_", np.empty(0))
        # An imported model may list its support vectors in another order than its centers.
        support = fields["support_"] if "shape_fit_" in fields else None
        fields["model"] = KernelModel(
            kind, expansion, classes, calibration, rule or DecisionRule(), support=support
        )


@_migrates(1, "SVC", "NuSVC", "PrunedSVC")
def _pairs_model(fields: Fields) -> None:
    A, B = fields.pop("probA_", ()), fields.pop("probB_", ())
    calibration = Calibration.of_platt(A, B) if len(A) else None
    order = fields.pop("_voting_order", None)  # an imported model kept its voted labels
    by_probability = calibration is not None and order is None
    _gather_model(fields, "pairs", calibration, DecisionRule(by_probability, tie_order=order))


@_migrates(1, "SparseSVC", "SparseSVCCV")
def _scores_model(fields: Fields) -> None:
    calibration = None
    if "_sharpness" in fields:
        n_functions = len(fields["intercept_"])
        calibration = Calibration.of_temperature(fields.pop("_sharpness"), n_functions)
    _gather_model(fields, "votes" if fields.pop("_votes", False) else "scores", calibration)


@_migrates(1, "SVR", "NuSVR", "SparseSVR")
def _regression_model(fields: Fields) -> None:
    _gather_model(fields, "regression")


@_migrates(1, "OneClassSVM")
def _one_class_model(fields: Fields) -> None:
    _gather_model(fields, "one_class")


@_migrates(1, "PNNClassifier")
def _name_the_expansion(fields: Fields) -> None:
    if "_expansion" in fields:
        fields["expansion"] = fields.pop("_expansion")


@_migrates(1, "Role")
def _dates_in_utc(fields: Fields) -> None:
    fields["utc"] = True


@_migrates(1, "Levels")
def _levels_for_the_plan(fields: Fields) -> str:
    return "dict"


@_migrates(1, "Plan")
def _list_the_encoders(fields: Fields) -> str:
    # The flags and the cyclic features named their columns by their places among the numbers.
    numbers = Numbers(fields.pop("numbers"), fields.pop("fill"))
    cyclic = fields.pop("waves")
    categories = fields.pop("categories")
    encoders = (
        numbers,
        MissingFlags(numbers.columns[fields.pop("flagged")]),
        Cycles(numbers.columns[cyclic], fields.pop("periods"), numbers.fill[cyclic]),
        OneHot(
            np.array([levels["column"] for levels in categories], dtype=np.intp),
            [levels["values"] for levels in categories],
            [levels["gap"] for levels in categories],
        ),
    )
    fields["encoders"] = [encoder for encoder in encoders if len(encoder.sources)]
    fields["steps"] = [fields.pop("scaling")]
    return "Preprocessor"


@_migrates(1, "AutoSVC", "AutoSVR")
def _name_the_dialect(fields: Fields) -> None:
    source = fields.get("source_", {})
    if "habits" in source:
        source["dialect"] = source.pop("habits")


@_migrates(1, "AutoSVC", "AutoSVR")
def _describe_auto(fields: Fields) -> None:
    """Version 1 had no learned scales, and decided by the largest probability."""
    if "best_estimator_" not in fields:
        return
    fields.update(column_weights_=None, feature_importances_=None, relatives_=None)
    if "classes_" in fields:
        labels = fields["classes_"].tolist()
        fields.update(positive_=None, threshold_=None)
        if len(labels) == 2:
            is_first = match_labels(["1"], labels)[0] == 0
            fields.update(positive_=labels[not is_first], threshold_=0.5)
