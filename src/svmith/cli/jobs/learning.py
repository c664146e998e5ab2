"""The jobs on a training file: fitting a model, and checking the data."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from svmith.cli.jobs.training import Record, Training
from svmith.data.columns import as_columns
from svmith.data.names import listing
from svmith.data.targets import match_labels
from svmith.tuning.auto.estimators import AutoSVC, AutoSVR
from svmith.tuning.auto.table import encode_table


def fit_model(
    training: Training, settings: Mapping[str, Any], progress: Callable[[float, str], object]
) -> Any:
    """Fit an Auto estimator. A setting of None keeps its default."""
    task, name = training.record["task"], training.record["target"]
    model: Any = AutoSVC() if task == "classification" else AutoSVR()
    given = {
        key: value
        for key, value in {**settings, **training.declarations}.items()
        if value is not None
    }
    if foreign := sorted(given.keys() - model.get_params().keys()):
        raise ValueError(
            f"--{foreign[0].replace('_', '-')} does not apply to {task}, which is the task of "
            f"'{name}' ({training.record['task_reason']}). Remove the flag, or change --task."
        )
    if "class_weight" in given:
        given["class_weight"] = class_weights(given["class_weight"], training)
    model.set_params(**given).fit(
        training.X,
        training.y,
        training.weights,
        training.groups,
        times=training.times,
        lines=training.lines,
        progress=progress,
    )
    model.source_ = training.source
    return model


def class_weights(text: str, training: Training) -> Any:
    """What ``auto``, ``balanced``, ``none`` or ``LABEL=WEIGHT,...`` stands for."""
    if text.lower() in ("auto", "balanced", "none"):
        return None if text.lower() == "none" else text.lower()
    labels = [entry["label"] for entry in training.record["classes"]]
    weights = dict.fromkeys(labels, 1.0)
    for pair in text.split(","):
        label, _, weight = pair.rpartition("=")
        try:
            place, number = match_labels(np.array([label], object), labels)[0], float(weight)
        except ValueError:
            place = -1
        if place < 0 or not 0 < number < np.inf:
            raise ValueError(
                f"--class-weight cannot use '{pair}'. Give auto, balanced, none, or LABEL=WEIGHT "
                f"with a weight above 0 and one of the labels {listing(list(map(str, labels)))}."
            )
        weights[labels[place]] = number
    return weights


def check_training(training: Training, n_jobs: int | None) -> tuple[Record, Any]:
    """The findings about a file, and the plan that its rows were judged under."""
    weights = np.where(training.used, 1.0 if training.weights is None else training.weights, 0.0)
    table = encode_table(
        as_columns(training.X), weights, **training.declarations, with_text=True, n_jobs=n_jobs
    )
    options = {"sample_weight": weights[table.rows], "n_jobs": n_jobs}
    findings = table.findings(training.y, training.record["task"], training.lines, **options)
    plan = table.plan.scaled(table.X, "standard")
    return training.record | training.column_record(plan.roles) | {"findings": findings}, plan
