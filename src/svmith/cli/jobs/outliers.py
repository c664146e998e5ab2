"""The jobs of an outlier detector: fitting it to a file, and scoring it where labels exist."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from svmith.cli.jobs.evaluation import Evaluation
from svmith.cli.jobs.predictor import Predictor
from svmith.cli.jobs.training import Record, Training
from svmith.data.columns import as_text_column
from svmith.data.names import listing
from svmith.report.streaming_metrics import Sample
from svmith.tuning.auto.outliers import AutoOneClassSVM
from svmith.tuning.auto.scores import positive_class
from svmith.tuning.auto.target import Target

_RANKED_ROWS = 1_000_000


def refuse_flags(settings: Mapping[str, Any]) -> None:
    """Refuse the first of these settings that was given."""
    for name, value in settings.items():
        if value is not None and value != "auto" and (name != "independent" or value):
            flag = {"cv": "folds"}.get(name, name.replace("_", "-"))
            raise ValueError(f"--{flag} does not apply to the task outliers. Remove the flag.")


def fit_detector(training: Training, settings: Mapping[str, Any]) -> AutoOneClassSVM:
    """Fit a detector. A setting of None keeps its default."""
    model: Any = AutoOneClassSVM()
    known = model.get_params()
    refuse_flags({name: value for name, value in settings.items() if name not in known})
    given = {**settings, **training.declarations}
    model.set_params(**{name: given[name] for name in known if given.get(name) is not None})
    model.fit(training.X, sample_weight=training.weights).source_ = training.source
    return model


def detector_summary(model: Any) -> Record:
    return {
        "contamination": model.contamination,
        "best_params": model.best_params_,
        "centers": model.n_centers_,
        "findings": [],
    }


def evaluate_detector(
    predictor: Predictor,
    path: str,
    options: Mapping[str, Any],
    target: str | None,
    progress: Callable[[int], object],
) -> Evaluation:
    """Compare the ranking and the flags with a column of two labels."""
    rows, flagged = Counter[str](), Counter[str]()
    sample = Sample(_RANKED_ROWS)
    for table in predictor.blocks(path, options):
        name = predictor.find_target(table, target)
        text = as_text_column(table.frame[name], [""])
        known = text.codes >= 0
        if known.any():
            labels = text.spread(np.array([x.removesuffix(".0") for x in text.values], object), "")
            decisions = predictor.model.decide_scaled(predictor.encode(table, [name], known))
            rows.update(labels[known].tolist())
            flagged.update(labels[known][decisions < 0].tolist())
            sample.add(labels[known], decisions)
        progress(n_rows := table.first_row + len(table))
        if len(rows) > 2:
            break
    if len(rows) != 2:
        raise ValueError(
            f"'{name}' holds {listing(list(rows)) or 'no labels'}, but outliers and other rows "
            "need one label each. Give such a column with --target, or use 'svmith predict'."
        )
    outlier = _outlier_label(rows)
    record = {
        "model": predictor.path,
        "data": path,
        "reading": table.description,
        "target": name,
        "task": "outliers",
        "rows": rows.total(),
        "rows_without_target": n_rows - rows.total(),
        "outlier_label": outlier,
        "outliers": rows[outlier],
        "flagged": flagged.total(),
        "found": flagged[outlier],
        "roc_auc": float(roc_auc_score(sample.parts[0] == outlier, -sample.parts[1])),
    }
    return Evaluation(record, [], [])


def _outlier_label(rows: Counter[str]) -> str:
    """-1, as `predict` writes it, or else the label that a classifier would call positive."""
    if "-1" in rows:
        return "-1"
    labels = np.array(sorted(rows))
    counts = np.array([rows[label] for label in labels], float)
    return str(labels[positive_class(Target(np.arange(2), counts, labels, np.ones(2), 0), None)])
