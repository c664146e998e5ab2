"""What a typed cell means: a missing value, a number in a usual spelling, or a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among numbers these are missing values too; among words they may be real answers.
_MISSING_NUMBERS = frozenset(word.lower() for word in MISSING) | {
    *("-", "--", "\u2013", "\u2014", ".", "..", "none", "missing", "n.a.", "nd", "n.d."),
}
BOUND = re.compile(r"^[<>\u2264\u2265]=? *")
_MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9}
_CURRENCY = (
    r"[A-Z]{0,2}\$|[\u20ac\u00a3\u00a5\u20a0-\u20bf]|Rs\.?|kr\.?|Fr\.|z\u0142|USD|EUR|GBP|CHF|JPY|"
    "CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|TRY|BRL|MXN|ZAR|KRW|SGD|HKD|AED|IDR|NGN"
)
_UNITS = "%|\u00b0[CF]?|[kmc\u03bc]m|[km]g|ml|ms|lbs?|oz|ft|min|kWh?|" + "|".join(_MAGNITUDES)
_DECORATED = re.compile(
    rf"(?P<sign>[-+(]?)(?P<before>{_CURRENCY}|) ?(?P<inner>-?)"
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


class Parsed(NamedTuple):
    """Cells as numbers."""

    values: NDArray[np.float64]  # NaN where a cell is missing or `bad`
    bad: NDArray[np.bool_]  # neither missing, nor a number in the column's unit
    unit: str = ""
    doubt: str = ""  # the guess that the values rest on, to follow the column's name


def is_missing(text: str) -> bool:
    """Tell whether a cell in a column of numbers or dates stands for a missing value."""
    return text.strip().lower() in _MISSING_NUMBERS


def is_number(text: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return not is_missing(text) and bool(split_unit(text, ".") or split_unit(text, ","))


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Tell whether most of the first cells that are not missing are numbers."""
    known = list(islice((x for x in cells if x not in MISSING and not is_missing(x)), 20))
    return 2 * sum(map(is_number, known)) > len(known)


def decimal_votes(texts: Iterable[str]) -> Counter[str]:
    """Count the cells that need a decimal ``"."`` or ``","``; ``"?"`` counts those like 1,234."""
    votes: Counter[str] = Counter()
    for text in texts:
        if "," in text:
            point, comma = split_unit(text, "."), split_unit(text, ",")
            if point or comma:
                votes["?" if point and comma else "." if point else ","] += 1
        elif text.count(".") > 1:  # 1.234.567
            votes[","] += bool(split_unit(text, ","))
        elif "." in text and not votes["."] and split_unit(text, "."):
            votes["."] += not split_unit(text, ",")
    return votes


def decimal_mark(texts: Iterable[str], usual: str | None = None) -> str:
    """Return the decimal mark that most cells need; if they leave it open, `usual` or a point."""
    votes = decimal_votes(texts)
    return max(usual or ".", ".", ",", key=votes.__getitem__)


def plain_numbers(texts: Sequence[str], decimal: str) -> NDArray[np.float64] | None:
    """Convert cells in bulk if each is a bare number or in `MISSING`; else return None."""
    joined = "\0".join(texts)
    # Python's float() takes 2020_01 for a number.
    if "_" in joined or (decimal == "," and "." in joined):
        return None
    if decimal == ",":
        texts = [text.replace(",", ".") for text in texts]
    try:
        return np.array([np.nan if x in MISSING else float(x) for x in texts], np.float64)
    except ValueError:
        return None


def parse_numbers(texts: Sequence[str], decimal: str, unit: str | None = None) -> Parsed:
    """Return cells as numbers in one unit: the given one, or else the one that they agree on."""
    values = plain_numbers(texts, decimal)
    if values is not None:
        return Parsed(values, np.zeros(len(texts), dtype=bool))
    distinct = {x: (np.nan, "") if is_missing(x) else split_unit(x, decimal) for x in set(texts)}
    pairs = [distinct[text] or (np.nan, None) for text in texts]
    values = np.array([value for value, _ in pairs], np.float64)
    units = np.array([written for _, written in pairs], object)
    unit, doubt = _common_unit(values, units) if unit is None else (unit, "")
    bad = np.ones(len(texts), dtype=bool)
    for written in set(units.tolist()) - {None}:
        factor = unit_factor(written, unit)
        rows = units == written
        values[rows] *= factor
        bad[rows] = np.isnan(factor)
        if factor > 1:
            doubt = "has K, M or B after some numbers, read as thousands, millions or billions"
    return Parsed(values, bad, unit, doubt)


def unit_factor(written: str, unit: str) -> float:
    """Return what turns a number with the `written` unit into `unit`, or NaN if nothing does."""
    if written in ("", unit):
        return 1.0
    rest, _, last = written.rpartition(" ")
    if last in _MAGNITUDES and (rest in ("", unit) or not unit):
        return _MAGNITUDES[last]
    return np.nan if unit else 1.0


def _common_unit(values: NDArray[np.float64], units: NDArray[np.object_]) -> tuple[str, str]:
    """Return a column's unit, which is "" for none and "?" if cells disagree, and any doubt."""
    known = ~np.isnan(values)
    counts = Counter(units[known].tolist())
    if len(counts) == 1:
        return next(iter(counts)), ""
    plain: Counter[str] = Counter()  # without magnitudes: "$" for "$ K"
    for written, count in counts.items():
        rest, _, last = written.rpartition(" ")
        plain[rest if last in _MAGNITUDES else written] += count
    del plain[""]
    unit, count = max(plain.items(), key=lambda item: item[1], default=("", 0))
    if count < 0.9 * plain.total():
        return "?", ""
    bare, marked = (np.abs(values[known & (values != 0) & (units == x)]) for x in ("", unit))
    if not (len(bare) and len(marked)) or re.fullmatch(_CURRENCY, unit):
        return unit, ""
    # Bare numbers of quite another size, such as 950 beside 1.2 kg, may be in another unit.
    if not 0.05 < np.median(bare) / np.median(marked) < 20:
        return "?", ""
    doubt = f"has '{unit}' after only a few numbers, and all are read in that unit"
    return unit, doubt if len(bare) > len(marked) else ""


def typed(
    cells: Sequence[str], decimal: str | None, missing: Collection[str] = MISSING
) -> tuple[NDArray[Any], str]:
    """Return cells as whole numbers, numbers or text, and the unit that the numbers had.

    Without a decimal mark they are always text, and so they are if a number is in doubt.
    """
    joined = "\0" + "\0".join(cells) + "\0"
    if decimal and not _CODE.search(joined):
        values = plain_numbers(cells, decimal)
        unit = ""
        if values is None and mostly_numbers(cells):
            values, bad, unit, doubt = parse_numbers(cells, decimal)
            values = None if bad.any() or doubt else values
        if values is not None:
            return values if _FRACTION.search(joined) else whole_if_possible(values), unit
    texts = {cell: None if (text := cell.strip()) in missing else text for cell in set(cells)}
    return np.array([texts[cell] for cell in cells], dtype=object), ""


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


def is_word(text: str) -> bool:
    """Tell a word, whose letter case is only style, from a code such as Aa, AaBb or Cm7."""
    if len(text) <= 2:
        return text.lower() == "no"
    return text in (text.lower(), text.upper(), text.title(), text.capitalize())


def category_key(text: str, fold: bool = True) -> str:
    """Return what the spellings of one category share: ``Yes`` and ``yes``, ``1`` and ``1.0``."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = " ".join(text.split())
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text.casefold().removesuffix(".") if fold and is_word(text) else text


def match_categories(texts: Sequence[str], categories: Sequence[str]) -> NDArray[np.intp]:
    """Return the position of each text among the categories, or -1 for a new one."""
    found = np.full(len(texts), -1, dtype=np.intp)
    for key in (str, category_key, _loose_key):
        if not len(unmatched := np.flatnonzero(found < 0)):
            break
        known: dict[str, int] = {}
        for position, category in enumerate(map(key, categories)):
            known[category] = -1 if category in known else position
        found[unmatched] = [known.get(key(texts[index]), -1) for index in unmatched.tolist()]
    for index, text in enumerate(texts):  # AaBb is not AABB, though MCLEAN is McLean
        level = categories[found[index]] if found[index] >= 0 else text
        if len(text) > 2 and not is_word(text) and category_key(text) != category_key(level):
            found[index] = -1
    return found


def _loose_key(text: str) -> str:
    """Also ignore what another reader loses: 007 for 7, True for 1."""
    key = category_key(text).casefold()
    if key in ("true", "false"):
        return str(int(key == "true"))
    number = split_unit(key, ".") if len(key) < 16 else None
    return as_text(number[0]) if number and not number[1] else key


def split_unit(text: str, decimal: str) -> tuple[float, str] | None:
    """Return a cell's value and its unit, or None if it is no number."""
    if "_" not in text and (decimal == "." or "." not in text):
        try:
            return float(text.replace(decimal, ".")), ""
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    parts = _DECORATED.fullmatch(text.strip())
    if not parts or not _DIGITS[decimal].fullmatch(parts["digits"]):
        return None
    signs = parts["sign"] + parts["inner"] + parts["end"]
    if signs not in ("", "+", "-", "()"):
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", parts["digits"]).replace(",", ".")
    value = float(digits + (parts["exponent"] or ""))
    unit = f"{parts['before']} {parts['after'].strip()}".strip()
    return -value if signs in ("-", "()") else value, unit
