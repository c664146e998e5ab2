"""Results as Markdown."""

from collections.abc import Iterable, Sequence
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def row(cells: Iterable[object]) -> str:
    """One line of a table, for printing results as they come."""
    return "| " + " | ".join(map(str, cells)) + " |"


def table(header: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    """A whole table, or just its head."""
    return "\n".join(map(row, [header, ["---"] * len(header), *rows]))


def figure(value: float, digits: int = 3) -> str:
    """A number rounded to `digits` significant digits, without an exponent."""
    return f"{float(f'{value:.{digits}g}'):,.10f}".rstrip("0").rstrip(".")


def ratio(value: float, lower_bound: bool = False) -> str:
    """A speed ratio, such as `5.2x`, or `> 40x` where the slower side was stopped."""
    return f"{'> ' if lower_bound else ''}{figure(value, 2)}x"
