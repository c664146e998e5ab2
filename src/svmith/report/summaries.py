"""The words for a result record, which the terminal, the page and the notebook share."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from svmith.analysis.checks.finding import counted
from svmith.data.names import first_few
from svmith.kernels import Kernel
from svmith.report.words import byte_size, number, score_name, score_text, shortened

Record = dict[str, Any]
Fact = tuple[str, str]
_USED = {"number": "Numbers", "category": "Categories", "date": "Dates", "words": "Text"}
_ASKED = {
    "ignored": "is ignored, as asked",
    "weight": "gives the weights",
    "group": "gives the groups",
    "time": "gives the order in time",
}
_few = partial(first_few, shown=12)


class Verdict(NamedTuple):
    tone: Literal["good", "caution", "poor"]
    headline: str
    detail: str


def serious(record: Record) -> list[Record]:
    return [item for item in record.get("findings", ()) if item["importance"] == "warning"]


def fit_verdict(record: Record) -> Verdict:
    score = record["cv_score"]
    error = record["cv_error"]
    scoring = record["scoring"]
    if score != score:
        return Verdict("poor", "The model has no score.", "Too few rows could be held out.")
    headline = f"Held-out {score_name(scoring)}: {_with_error(score, error, scoring)}"
    verdict = _against_baseline(record, headline, score, error, scoring)
    if n_warnings := len(serious(record)):
        warnings = "warning" if n_warnings == 1 else f"{n_warnings} warnings"
        detail = f"{verdict.detail} Read the {warnings} before you trust the model."
        return Verdict("poor" if verdict.tone == "poor" else "caution", headline, detail)
    return verdict


def evaluation_verdict(record: Record) -> Verdict:
    scoring = "accuracy" if record["task"] == "classification" else "r2"
    score = record[scoring]
    error = record.get("standard_error")
    rows = record["rows"]
    if score is None:
        headline = f"Root mean squared error on {counted(rows, 'row')}: {number(record['rmse'])}"
        return Verdict("caution", headline, "The target does not vary, so there is no R².")
    name = score_name(scoring).capitalize()
    headline = f"{name} on {counted(rows, 'row')}: {_with_error(score, error, scoring)}"
    return _against_baseline(record, headline, score, error, scoring)


def check_verdict(record: Record) -> Verdict:
    n_warnings = len(serious(record))
    n_notes = len(record["findings"]) - n_warnings
    notes = f"There {'is' if n_notes == 1 else 'are'} {counted(n_notes, 'note')} to read."
    if not n_warnings:
        return Verdict("good", "No faults found.", notes if n_notes else "The data looks clean.")
    detail = "A warning can make a model or its score wrong."
    headline = f"{counted(n_warnings, 'warning')} about this data."
    return Verdict("caution", headline, f"{detail} {notes}" if n_notes else detail)


def _with_error(score: float, error: float | None, scoring: str) -> str:
    text = score_text(score, scoring)
    return f"{text} ± {score_text(error, scoring)}" if error and error == error else text


def _against_baseline(
    record: Record, headline: str, score: float, error: float | None, scoring: str
) -> Verdict:
    rule = "the mean"
    if record["task"] == "classification":
        rule = "the largest class" if scoring == "accuracy" else "one class"
    baseline = f"Always predicting {rule} scores {score_text(record['baseline'], scoring)}"
    if score > record["baseline"] + 2 * (error if error and error == error else 0):
        return Verdict("good", headline, f"{baseline}.")
    return Verdict("poor", headline, f"{baseline}, and the model is not clearly better.")


def data_name(record: Record) -> str:
    return "standard input" if record["data"] == "-" else str(record["data"])


def _data(record: Record) -> str:
    name = data_name(record)
    left = [
        f"{counted(record[key], 'row')} {why} left out"
        for key, why in (
            ("rows_without_target", "without a target"),
            ("rows_without_weight", "without a positive weight"),
        )
        if record.get(key)
    ]
    return "; ".join([f"{name}: {counted(record['rows'], 'row')}", *left, record["reading"]])


def training_facts(record: Record) -> Iterator[Fact]:
    yield "Data", _data(record)
    default = " (the last column; choose another with --target)" * record["target_is_default"]
    if record["target"] is not None:
        yield "Target", shortened(record["target"], 80) + default
    reason = record["task_reason"]
    yield "Task", record["task"] + ("" if reason == "as asked" else f", because {reason}")
    if classes := record["classes"]:
        sizes = [f"{shortened(x['label'], 40)} ({x['rows']:,})" for x in classes]
        yield "Classes", _few(sizes)


def column_facts(record: Record) -> Iterator[Fact]:
    columns = record["columns"]
    if not columns and "features" in record:
        yield "Numbers", counted(record["features"], "column")
    for role, title in _USED.items():
        if names := [shortened(x["name"], 60) for x in columns if x["role"] == role]:
            yield title, _few(names)
    remarks: dict[str, list[str]] = {"Remarks": [], "Set aside": []}
    for column in columns:
        name = shortened(column["name"], 40)
        role = column["role"]
        reason = column["reason"]
        if reason or role in _ASKED:
            said = f"'{name}' {reason}" if reason else f"'{name}' {_ASKED[role]}"
            remarks["Remarks" if role in _USED else "Set aside"].append(said)
    yield from ((title, _few(lines, separator="\n")) for title, lines in remarks.items() if lines)


def model_facts(record: Record) -> Iterator[Fact]:
    best = record["best_params"]
    parts = [
        "your kernel" if callable(best["kernel"]) else f"{Kernel(best['kernel']).title} kernel"
    ]
    parts += [f"{key} = {number(best[key])}" for key in ("C", "gamma", "epsilon") if best.get(key)]
    parts.append(f"scale = {best['scale']}")
    if "loss" in best:
        parts.append(f"{best['loss'].replace('_', ' ')} loss")
    if best.get("target_transform") == "log":
        parts.append("fitted to the logarithm of the target")
    yield "Setting", ", ".join(parts)
    shares = [
        f"{shortened(name, 40)} ({share:.0%})"
        for name, share in record["importances"].items()
        if share >= 0.005
    ]
    if len(record["importances"]) > 1 and shares:
        yield "Relies on", first_few(shares, shown=8)
    if words := record["words"]:
        lines = [
            f"{shortened(x['label'], 40)} in {shortened(x['column'], 40)}: "
            + shortened(", ".join(x["words"][:6]), 80)
            for x in words
        ]
        yield "Key words", first_few(lines, shown=6, separator="\n")
    if record["positive"] is not None:
        label, threshold = shortened(record["positive"], 40), number(record["threshold"])
        yield "Positive", f"{label}, predicted from a probability of {threshold}"
    if isinstance(weights := best.get("class_weight"), dict):
        yield "Weights", _few([f"{shortened(x, 40)}: {number(w)}" for x, w in weights.items()])
    if record["cv_score"] == record["cv_score"]:
        has_error = record["cv_error"] == record["cv_error"]
        yield "Scored on", record["validation"] + "; ± is one standard error" * has_error
    size = counted(record["centers"], "support vector" if record["is_exact"] else "center")
    if record["linear_weights"]:
        size = f"linear, with {counted(record['linear_weights'], 'weight')}"
    if "model" in record:
        size += f"; saved as {record['model']} ({byte_size(record['model_bytes'])})"
    yield "Model", size


def detector_facts(record: Record) -> Iterator[Fact]:
    best = record["best_params"]
    yield "Setting", f"{Kernel(best['kernel']).title} kernel, gamma = {number(best['gamma'])}"
    yield "Flags", f"the most unusual {number(100 * record['contamination'])}% of these rows"
    size = counted(record["centers"], "support vector")
    yield "Model", f"{size}; saved as {record['model']} ({byte_size(record['model_bytes'])})"


def evaluation_facts(record: Record) -> Iterator[Fact]:
    yield "Model", record["model"]
    yield "Data", _data(record)
    yield "Target", shortened(record["target"], 80)
    if record["task"] == "outliers":
        label = shortened(record["outlier_label"], 40)
        yield "Outliers", f"{counted(record['outliers'], 'row')} with the label {label}"
        flagged = counted(record["flagged"], "row")
        yield "Flagged", f"{flagged}, {record['found']:,} of them outliers"
        return
    if record["task"] == "regression":
        spread = f"; that of the mean is {number(record['baseline_rmse'])}"
        yield "RMS error", number(record["rmse"]) + spread
        yield "Mean error", f"{number(record['mae'])}, ignoring its sign"
        return
    if count := record["rows_of_unknown_classes"]:
        labels = _few([shortened(label, 40) for label in record["unknown_classes"]])
        yield (
            "Unknown",
            f"{counted(count, 'row')} counted as wrong, of classes never seen: {labels}",
        )
    names = ("balanced_accuracy", "roc_auc", "log_loss")
    others = [(name, record[name]) for name in names if record.get(name) is not None]
    yield "Also", ", ".join(f"{score_name(name)} {score_text(x, name)}" for name, x in others)


def class_rows(classes: Sequence[Record]) -> list[list[str]]:
    """A table of each class's scores, with its header."""
    rows = [["class", "rows", "precision", "recall", "F1"]]
    for entry in classes:
        shares = (entry[key] for key in ("precision", "recall", "f1"))
        cells = ("-" if share is None else score_text(share, "accuracy") for share in shares)
        rows.append([shortened(entry["label"], 40), f"{entry['rows']:,}", *cells])
    return rows
