"""What the plots share: colors, axes and labels."""

from collections.abc import Sequence
from typing import Any

from svmith.report.words import is_share, score_name, shortened

Axes = Any  # matplotlib's, which loads only when something is drawn
BLUE, ORANGE, RED, GRAY, INK = "#2563a8", "#e08a1e", "#c0262d", "#9aa3ad", "#1f2933"
_PALETTE = (BLUE, ORANGE, "#1b9e77", "#b5509c", "#56b4e9", "#8c6d31", "#6a5acd", "#7f8c1f")
NAMED_CLASSES = len(_PALETTE)  # more than this get no legend


def colors(count: int) -> list[Any]:
    from matplotlib import colormaps

    if count <= len(_PALETTE):
        return list(_PALETTE[:count])
    many = [*colormaps["tab20"].colors, *colormaps["tab20b"].colors[::2]]  # type: ignore[attr-defined]
    return [many[index % len(many)] for index in range(count)]


def axes(ax: Axes | None, x_label: str = "", y_label: str = "") -> Axes:
    """The given axes or pyplot's current ones, labeled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=x_label, ylabel=y_label)
    return ax


def literal(name: Any, limit: int = 22) -> str:
    """A user's text in a form that matplotlib neither reads as math nor hides from a legend."""
    text = shortened(name, limit).replace("$", r"\$")
    return "\u200b" + text if text.startswith("_") else text


def score_axis(axis: Any, scoring: str) -> None:
    from matplotlib.ticker import FuncFormatter

    axis.set_label_text(literal(score_name(scoring), 40))
    if is_share(scoring):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.5g}%"))


def log_axis(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers."""
    from matplotlib.ticker import FuncFormatter

    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def rows_named(ax: Axes, names: Sequence[Any]) -> None:
    """One row for each name, from the top down."""
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def legend_below(ax: Axes, n_columns: int = 2, drop: float = 30) -> None:
    """Put the legend `drop` points under the axes, where it hides no data."""
    from matplotlib.transforms import offset_copy

    below = offset_copy(ax.transAxes, ax.figure, y=-drop, units="points")
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    ax.legend(**place, ncols=n_columns, frameon=False, fontsize="small", columnspacing=1)
