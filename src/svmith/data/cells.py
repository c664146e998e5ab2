"""What a typed cell means: a gap, a number in one of its usual spellings, or a category."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

GAPS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among numbers these are gaps too; among words they may be real answers.
_NUMBER_GAPS = frozenset(gap.lower() for gap in GAPS) | {
    *("-", "--", "\u2013", "\u2014", ".", "..", "none", "missing", "n.a.", "nd", "n.d."),
}
_CURRENCY = "[$\u20ac\u00a3\u00a5\u20b9]"
_UNITS = "%|\u00b0[CF]?|[kmc\u03bc]m|[km]g|ml|ms|lbs?|oz|ft|min|kWh?"
_DRESSED = re.compile(
    rf"(?P<sign>[-+(]?)(?P<before>{_CURRENCY}?) ?(?P<inner>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,40}\d)?[.]?)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?P<after> ?(?:{_CURRENCY}|{_UNITS})| [^\W\d][\w/]{{0,5}}|)(?P<end>[-)]?)"
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?P<by>[{group}' ])(\d\d(?P=by))*\d{{3}}((?P=by)\d{{3}})*)"
        rf"([{mark}]\d*)?"
    )
    for mark, group in (".,", ",.")
}
_CODE = re.compile(r"\0 *(?:0\d+|\d{16,}) *(?=\0)")  # a float would lose zeros or digits
_FRACTION = re.compile(r"[.,eE]")
_WHOLE = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:[.,]0{1,2})?")


def is_gap(text: str) -> bool:
    """Tell whether a cell in a column of numbers or dates stands for a missing value."""
    return text.strip().lower() in _NUMBER_GAPS


def is_number(text: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return not is_gap(text) and bool(_number(text, ".") or _number(text, ","))


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Tell whether most of the first cells that are not gaps are numbers."""
    known = list(islice((cell for cell in cells if cell not in GAPS and not is_gap(cell)), 20))
    return 2 * sum(map(is_number, known)) > len(known)


def decimal_votes(texts: Iterable[str]) -> Counter[str]:
    """Count the cells that need a decimal ``"."`` or ``","``; ``"?"`` counts those like 1,234."""
    votes: Counter[str] = Counter()
    for text in texts:
        if "," in text:
            point, comma = _number(text, "."), _number(text, ",")
            if point or comma:
                votes["?" if point and comma else "." if point else ","] += 1
        elif text.count(".") > 1:  # 1.234.567
            votes[","] += bool(_number(text, ","))
        elif "." in text and not votes["."] and _number(text, ".") and not _number(text, ","):
            votes["."] += 1
    return votes


def decimal_mark(texts: Iterable[str], usual: str | None = None) -> str:
    """Return the decimal mark that most cells need; if they leave it open, `usual` or a point."""
    votes = decimal_votes(texts)
    return max(usual or ".", ".", ",", key=votes.__getitem__)


def plain_numbers(texts: Sequence[str], decimal: str) -> NDArray[np.float64] | None:
    """Convert cells in bulk if each is a bare number or a common gap; else return None."""
    joined = "\0".join(texts)
    # Python's float() takes 2020_01 for a number.
    if "_" in joined or (decimal == "," and "." in joined):
        return None
    if decimal == ",":
        texts = [text.replace(",", ".") for text in texts]
    try:
        return np.array([np.nan if text in GAPS else float(text) for text in texts], np.float64)
    except ValueError:
        return None


def parse_numbers(
    texts: Sequence[str], decimal: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the cells as numbers (NaN for the others), and which are neither number nor gap.

    A currency sign or unit is dropped as long as the cells agree on it.
    """
    values = plain_numbers(texts, decimal)
    if values is not None:
        return values, np.zeros(len(texts), dtype=bool)
    parsed = {text: (np.nan, "") if is_gap(text) else _number(text, decimal) for text in set(texts)}
    if len({number[1] for number in parsed.values() if number} - {""}) > 1:
        parsed = {text: None if n and n[1] else n for text, n in parsed.items()}
    numbers = [parsed[text] for text in texts]
    values = np.array([number[0] if number else np.nan for number in numbers], np.float64)
    return values, np.array([number is None for number in numbers], dtype=bool)


def typed(cells: Sequence[str], decimal: str | None) -> NDArray[Any]:
    """Return cells as whole numbers, numbers or text. Without a decimal mark, always as text."""
    joined = "\0" + "\0".join(cells) + "\0"
    if decimal and not _CODE.search(joined):
        values = plain_numbers(cells, decimal)
        if values is None and mostly_numbers(cells):
            values, bad = parse_numbers(cells, decimal)
            values = None if bad.any() else values
        if values is not None:
            return values if _FRACTION.search(joined) else whole_if_possible(values)
    texts = {cell: None if (text := cell.strip()) in GAPS else text for cell in set(cells)}
    return np.array([texts[cell] for cell in cells], dtype=object)


def whole_if_possible(values: NDArray[np.float64]) -> NDArray[Any]:
    """Return the values as int64 if that loses nothing."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if (whole == values).all() else values


def as_text(value: Any) -> str:
    """Spell a stored value as a person would type it: 3.0 is ``3``."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def category_key(text: str) -> str:
    """Return what the spellings of one category share: ``Yes`` and ``yes``, ``1`` and ``1.0``."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = " ".join(text.split())
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    # In short codes the case carries meaning: genotypes AA and Aa, letters a and A.
    return text.casefold().removesuffix(".") if len(text) > 2 or text.lower() == "no" else text


def match_categories(texts: Sequence[str], categories: Sequence[str]) -> NDArray[np.intp]:
    """Return the position of each text among the categories, or -1 for a new one."""
    found = np.full(len(texts), -1, dtype=np.intp)
    for key in (str, category_key, _loose_key):
        if not len(open_ := np.flatnonzero(found < 0)):
            break
        known: dict[str, int] = {}
        for position, category in enumerate(map(key, categories)):
            known[category] = -1 if category in known else position
        found[open_] = [known.get(key(texts[index]), -1) for index in open_.tolist()]
    return found


def _loose_key(text: str) -> str:
    """Also ignore what another reader loses: 007 for 7, True for 1."""
    key = category_key(text).casefold()
    if key in ("true", "false"):
        return str(int(key == "true"))
    number = _number(key, ".") if len(key) < 16 else None
    return as_text(number[0]) if number and not number[1] else key


def _number(text: str, decimal: str) -> tuple[float, str] | None:
    """Return a cell's value and its unit, or None if it is no number."""
    if "_" not in text and (decimal == "." or "." not in text):
        try:
            return float(text), ""
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    parts = _DRESSED.fullmatch(text.strip())
    if not parts or not _DIGITS[decimal].fullmatch(parts["digits"]):
        return None
    signs = parts["sign"] + parts["inner"] + parts["end"]
    if signs not in ("", "+", "-", "()"):
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", parts["digits"]).replace(",", ".")
    value = float(digits + (parts["exponent"] or ""))
    return -value if signs in ("-", "()") else value, parts["before"] + parts["after"].strip()
