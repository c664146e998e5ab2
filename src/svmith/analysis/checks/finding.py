"""The record of one thing that a user should know about their data."""

from typing import Any, Literal, TypedDict

from svmith.analysis.inputs import Array

MAX_LISTED = 1000  # entries of one list in `details`


class Finding(TypedDict):
    """A plain dict that JSON can hold. `docs/command.md` lists the kinds and their details."""

    kind: str
    importance: Literal["warning", "note"]  # a warning can make the model or its score wrong
    message: str  # what was found, and what it means
    advice: str  # what to do
    details: dict[str, Any]


def finding(kind: str, serious: object, message: str, advice: str, **details: Any) -> Finding:
    importance: Literal["warning", "note"] = "warning" if serious else "note"
    return Finding(
        kind=kind, importance=importance, message=message, advice=advice, details=details
    )


def counted(count: int, noun: str) -> str:
    """The count with its noun, as in "1 row" or "3 classes"."""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def place(row: int, lines: Array | None) -> str:
    """Where a user finds a row."""
    return f"row {row + 1}" if lines is None else f"line {lines[row]}"
