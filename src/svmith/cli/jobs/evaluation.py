"""A saved model scored on a file, one block of rows at a time."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor

from svmith.cli.jobs.predictor import Predictor
from svmith.cli.jobs.training import Record, read_numbers
from svmith.data.columns import as_text_column
from svmith.data.names import listing
from svmith.data.table import Table
from svmith.data.targets import match_labels
from svmith.report.streaming_metrics import ClassMetrics, Sample, ValueMetrics

_SAMPLE_ROWS, _SAMPLE_VALUES, _NAMED_LABELS = 2000, 1 << 22, 20


class Evaluation(NamedTuple):
    record: Record
    outputs: list[Any]  # of a sample: the true codes and probabilities, or values and predictions
    rows: list[Any]  # of a smaller one: the encoded rows, and their true codes or values


def evaluate_file(
    predictor: Predictor,
    path: str,
    options: Mapping[str, Any],
    target: str | None,
    progress: Callable[[int], object],
) -> Evaluation:
    """Score every row that has a target. `progress` gets the number of rows so far."""
    classify = not is_regressor(predictor.model)
    labels = [-1, 1] if predictor.classes is None else predictor.classes.tolist()
    metrics: Any = ClassMetrics(labels) if classify else ValueMetrics()
    sample = Sample(int(np.clip(_SAMPLE_VALUES // predictor.plan.row_size, 200, _SAMPLE_ROWS)))
    strangers: dict[str, None] = {}
    true: NDArray[Any]
    as_typed = [target or predictor.source.get("target", "label")] * classify
    for table in predictor.blocks(path, options, as_typed):
        name = predictor.find_target(table, target)
        if classify:
            true, known = _codes(table, name, labels, strangers)
        else:
            true = read_numbers(table, name, "target", required=False)
            known = ~np.isnan(true)
        if known.any():
            rows = predictor.encode(table, [name], known)
            true = true[known]
            predicted, shares = predictor.answer(rows, hasattr(predictor.model, "predict_proba"))
            if classify:
                metrics.add(true, match_labels(predicted, labels), shares)
            else:
                metrics.add(true, predicted)
            sample.add(rows, true)
        progress(n_rows := table.first_row + len(table))
    if not sample.parts:
        raise ValueError(
            f"No row of '{path}' has a value of '{name}'. Fill it in, or use 'svmith predict'."
        )
    scores = metrics.scores()
    if scores.get("rows_of_unknown_classes") == scores["rows"]:
        raise ValueError(
            f"'{name}' holds {listing(list(strangers))}, but the model knows only the classes "
            f"{listing(list(map(str, labels)))}. Use those labels, or give another --target."
        )
    record = {
        "model": predictor.path,
        "data": path,
        "reading": table.description,
        "target": name,
        "task": "classification" if classify else "regression",
        "rows_without_target": n_rows - scores["rows"],
    }
    record |= scores | ({"unknown_classes": list(strangers)} if classify else {})
    return Evaluation(record, metrics.sample.parts, sample.parts)


def _codes(
    table: Table, name: str, labels: list[Any], strangers: dict[str, None]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Each row's class, and whether it has a label. The first unknown labels join `strangers`."""
    column = table.frame[name]
    codes = match_labels(column, labels)
    text = as_text_column(column, [""]).merged()
    known = text.codes >= 0
    for code in np.unique(text.codes[known & (codes < 0)])[: _NAMED_LABELS - len(strangers)]:
        strangers[text.values[code]] = None
    return codes, known
