"""Numbers and users' text as a reader should see them."""

import re
import unicodedata
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SCORE_NAMES = {"q": "Q", "r2": "R²", "roc_auc": "ROC AUC", "f1": "F1", "f1_macro": "macro F1"}


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text cannot steer a terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def width(text: str) -> int:
    """The columns that text takes up on a terminal."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return (
        len(text) - text.count("\u200e") + wide - sum(map(bool, map(unicodedata.combining, text)))
    )


def shortened(value: Any, limit: int) -> str:
    """A name on one line of at most `limit` columns. Names often differ at their ends."""
    text = printable(" ".join(str(value).split()))
    if width(text) > limit:
        keep = max(2, (limit - 1) * len(text) // width(text))
        text = f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}"
    # Without a left-to-right mark, a figure after Arabic or Hebrew would jump in front of it.
    return text + "\u200e" * bool({"R", "AL"} & set(map(unicodedata.bidirectional, text)))


def number(value: float) -> str:
    """Three significant digits, with no exponent for everyday sizes."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def byte_size(count: float) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{max(count / 1e3, 1):.0f} kB"


def score_name(scoring: str) -> str:
    return _SCORE_NAMES.get(scoring) or scoring.replace("neg_", "negated ").replace("_", " ")


def is_share(scoring: str) -> bool:
    return scoring in ("accuracy", "balanced_accuracy", "q")


def score_text(value: float | None, scoring: str) -> str:
    """Shares of rows as percentages, which never round up to a perfect score."""
    if value is None or value != value:
        return "unknown"
    if is_share(scoring):
        return f"{min(value, 0.9999):.2%}" if 0.999 < value < 1 - 1e-9 else f"{value:.1%}"
    return number(value) if scoring.startswith(("neg_", "rows")) else f"{value:z.3f}"
