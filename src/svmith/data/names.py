"""Column names: made unique, and found again however they are typed."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

_SHOWN = 12


def unique_names(names: Sequence[str]) -> list[str]:
    """Return the names with spaces tidied, blanks filled in and repeats numbered."""
    taken: dict[str, None] = {}
    for number, typed in enumerate(names, 1):
        name = " ".join(typed.split()) or f"unnamed {number}"
        while name in taken:
            name = f"{name} ({number})"
        taken[name] = None
    return list(taken)


def numbered_names(count: int) -> list[str]:
    """Return the names of columns that have no header."""
    return [f"column {number}" for number in range(1, count + 1)]


def match_columns(wanted: Sequence[str], names: list[str]) -> list[int | None]:
    """Return what `match_names` does, but go by position for a file without a header."""
    if names != numbered_names(len(names)):
        return match_names(wanted, names)
    if len(names) == len(wanted):
        return list(range(len(names)))
    found = match_names(wanted, names)
    # With fewer columns than before, each number may now belong to another column.
    return [None] * len(found) if None in found else found


def match_names(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Return the position in `names` of each wanted name, or None.

    An exact match wins. Otherwise letter case, spaces, hyphens and underscores are ignored,
    as long as that leaves one candidate, which no other wanted name has taken.
    """
    exact = {name: position for position, name in enumerate(names)}
    found = [exact.get(name) for name in wanted]
    if None not in found:
        return found
    taken, loose = set(found), defaultdict(list)
    for position, name in enumerate(names):
        if position not in taken:
            loose[_loosely(name)].append(position)
    for index, name in enumerate(wanted):
        if found[index] is None and len(candidates := loose[_loosely(name)]) == 1:
            found[index] = candidates.pop()
    return found


def locate_column(column: str | int, names: Sequence[str]) -> int | None:
    """Return the position of a column given by name or by number from 1 (-1 is the last)."""
    if isinstance(column, str):
        position = match_names([column], names)[0]
        if position is not None or not re.fullmatch(r"\s*-?\d{1,18}\s*", column):
            return position
    number = int(column)
    if not 1 <= abs(number) <= len(names):
        return None
    return number - 1 if number > 0 else len(names) + number


def find_column(column: str | int, names: Sequence[str]) -> int:
    """Return what `locate_column` does, or raise a ValueError that lists the columns."""
    position = locate_column(column, names)
    if position is None:
        close = difflib.get_close_matches(str(column), names, n=1)
        hint = f" Did you mean '{close[0]}'?" if close else ""
        raise ValueError(
            f"There is no column '{column}'.{hint} Give a number from 1 to {len(names)}, "
            f"or one of {listing(names)}."
        )
    return position


def first_few(items: Sequence[str], total: int = 0, shown: int = 5, separator: str = ", ") -> str:
    """Put items in a sentence, cut short if they, or the `total` that they stand for, are many."""
    more = (total or len(items)) - shown
    return separator.join(items[:shown]) + (f" and {more:,} more" if more > 0 else "")


def listing(names: Sequence[str]) -> str:
    """Quote the first few names, for a message."""
    return first_few([f"'{name[:60]}'" for name in names[:_SHOWN]], len(names), _SHOWN)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", name)).casefold()
