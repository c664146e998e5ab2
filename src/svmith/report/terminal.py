"""Result records as text for a terminal, or as JSON."""

import json
import math
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from svmith.analysis.checks.finding import counted
from svmith.report import summaries
from svmith.report.summaries import Fact, Record, Verdict
from svmith.report.words import printable, score_text, width

_LABEL = 12
_MOST_CLASSES = 40


def as_json(record: Record) -> str:
    """Strict JSON: a number that is not finite becomes null."""

    def plain(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, dict):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(record), default=str)


def training_text(record: Record) -> str:
    return _facts(summaries.training_facts(record))


def fit_text(record: Record) -> str:
    """What follows `training_text` once the model is fitted."""
    if record["task"] == "outliers":
        return _facts([*summaries.column_facts(record), *summaries.detector_facts(record)])
    warnings = summaries.serious(record)
    facts = [*summaries.column_facts(record), *summaries.model_facts(record)]
    remarks = [_wrapped("Note", note) for note in record["notes"]] + list(map(_finding, warnings))
    if n_notes := sum(_is_news(item) for item in record["findings"]) - len(warnings):
        remarks.append(f"'svmith check' lists {counted(n_notes, 'lesser finding')}.")
    return "\n\n".join([_facts(facts), *remarks, _verdict(summaries.fit_verdict(record))])


def _is_news(finding: Record) -> bool:
    return bool(finding["importance"] == "warning" or finding["kind"] != "unused_columns")


def check_text(record: Record) -> str:
    facts = _facts([*summaries.training_facts(record), *summaries.column_facts(record)])
    findings = map(_finding, record["findings"])
    return "\n\n".join([facts, *findings, _verdict(summaries.check_verdict(record))])


def evaluation_text(record: Record) -> str:
    parts = [_facts(summaries.evaluation_facts(record))]
    if record["task"] == "outliers":
        score = score_text(record["roc_auc"], "roc_auc")
        headline = f"ROC AUC on {counted(record['rows'], 'row')}: {score}"
        return f"{parts[0]}\n\n{headline}\nRanking the rows at random scores 0.5."
    if classes := record.get("classes"):
        parts.append("\n".join(aligned(summaries.class_rows(classes[:_MOST_CLASSES]))))
        if len(classes) > _MOST_CLASSES:
            parts[-1] += f"\n  --json lists all {len(classes):,} classes."
    return "\n\n".join([*parts, _verdict(summaries.evaluation_verdict(record))])


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The lines of a table, whose first column holds names and the others figures."""
    first, *others = (max(map(width, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join(
            ["", name + " " * (first - width(name)), *map(str.rjust, cells, others, strict=False)]
        )


def _verdict(verdict: Verdict) -> str:
    return f"{verdict.headline}\n{verdict.detail}"


def _facts(facts: Iterable[Fact]) -> str:
    return "\n".join(_wrapped(label, text) for label, text in facts)


def _finding(finding: Record) -> str:
    title = finding["importance"].capitalize()
    return _wrapped(title, f"{finding['message']}\n{finding['advice']}")


def _wrapped(label: str, text: str) -> str:
    """Text beside its label. Lines are broken only on a terminal, so that grep finds them."""
    lines = printable(text).split("\n")
    if sys.stdout.isatty():
        room = max(30, min(shutil.get_terminal_size().columns, 110) - _LABEL)
        whole = {"break_long_words": False, "break_on_hyphens": False}
        lines = [part for line in lines for part in textwrap.wrap(line, room, **whole)]  # type: ignore[arg-type]
    return label.ljust(_LABEL) + f"\n{' ' * _LABEL}".join(lines)
