"""Plots of a search and of a model. Each draws on `ax`, or pyplot's, and returns it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from svmith.report import plot_style as style
from svmith.report.plot_style import BLUE, GRAY, INK, RED, Axes
from svmith.report.words import number, score_text

MOST_COLUMNS = 15  # in one plot


def plot_scores(
    scores: Mapping[str, float],
    scoring: str = "accuracy",
    chosen: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw scores as labeled bars, such as a model's against a baseline's.

    Parameters
    ----------
    scores : dict
        A score for each name.
    scoring : str, default="accuracy"
        The score's name in scikit-learn.
    chosen : str, optional
        The one name to draw in color.
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax)
    values = list(scores.values())
    shades = [BLUE if chosen in (None, name) else GRAY for name in scores]
    bars = ax.barh(range(len(values)), values, height=0.62, color=shades)
    ax.bar_label(bars, [score_text(value, scoring) for value in values], padding=4)
    style.rows_named(ax, list(scores))
    style.score_axis(ax.xaxis, scoring)
    ax.margins(x=0.3)
    ax.set_xticks([])
    ax.spines[["bottom", "left"]].set_visible(False)
    ax.axvline(0, color=GRAY, linewidth=1)
    return ax


def plot_search(
    C: ArrayLike,
    gamma: ArrayLike,
    scores: ArrayLike,
    scoring: str = "accuracy",
    chosen: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the score of each setting on the plane of C and gamma.

    Parameters
    ----------
    C, gamma, scores : array-like of shape (n_settings,)
        Such as ``param_C``, ``param_gamma`` and ``mean_test_score`` of a `cv_results_`.
    scoring : str, default="accuracy"
    chosen : (C, gamma), optional
        The setting to mark. By default the best.
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax, "gamma", "C")
    settings = np.array([gamma, C, scores], float)
    settings = settings[:, np.isfinite(settings[2])]
    gammas, Cs, values = settings[:, np.argsort(settings[2], kind="stable")]
    (x_edges, columns), (y_edges, rows) = _cells(gammas), _cells(Cs)
    grid = np.full((len(y_edges) - 1, len(x_edges) - 1), np.nan)
    np.fmax.at(grid, (rows, columns), values)
    # The worst settings would use up the colors that should tell the good ones apart.
    low = min(np.quantile(values, 0.25), values[-1] - 0.01 * abs(values[-1]))
    mesh = ax.pcolor(x_edges, y_edges, grid, vmin=low, cmap="viridis", ec="white", lw=0.5)
    bar = ax.figure.colorbar(mesh, ax=ax, extend="min", aspect=25)
    bar.outline.set_visible(False)
    bar.locator.set_params(nbins=5)
    style.score_axis(bar.ax.yaxis, scoring)
    best_C, best_gamma = chosen or (Cs[-1], gammas[-1])
    ax.plot(best_gamma, best_C, "*", color=RED, markersize=14, markeredgecolor="white")
    ax.set(xscale="log", yscale="log")
    ax.minorticks_off()
    style.log_axis(ax.xaxis)
    style.log_axis(ax.yaxis)
    return ax


def _cells(values: Any) -> tuple[Any, Any]:
    """The edges of cells around values on a logarithmic axis, and each value's cell."""
    logs, places = np.unique(np.log(values).round(6), return_inverse=True)
    halves = np.diff(logs) / 2 if len(logs) > 1 else np.ones(1)
    edges = [logs[0] - halves[0], *(logs[1:] + logs[:-1]) / 2, logs[-1] + halves[-1]]
    return np.exp(edges), places


def plot_importance(
    drops: Mapping[str, float], scoring: str = "accuracy", ax: Axes | None = None
) -> Axes:
    """Draw the 15 largest of the falls in score that come from shuffling each column.

    Parameters
    ----------
    drops : dict
        The fall for each column's name.
    scoring : str, default="accuracy"
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax)
    names = sorted(drops, key=lambda name: -drops[name])[:MOST_COLUMNS]
    ax.barh(range(len(names)), [drops[name] for name in names], height=0.66, color=BLUE)
    style.rows_named(ax, names)
    style.score_axis(ax.xaxis, scoring)
    ax.set_xlabel(f"fall in {ax.get_xlabel()}")
    ax.locator_params(axis="x", nbins=4)
    ax.spines["left"].set_visible(False)
    ax.axvline(0, color=GRAY, linewidth=1)
    return ax


def plot_explanation(explanation: Any, row: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the steps from the base to one row's prediction, the largest share first.

    Parameters
    ----------
    explanation : tuple of values, base and names
        What `explain` returns.
    row : int, default=0
    ax : matplotlib.axes.Axes, optional
    """
    values, base, names = explanation
    order = np.argsort(-np.abs(values[row]), kind="stable")
    shares, names = values[row][order], [names[j] for j in order[:MOST_COLUMNS]]
    if (n_others := len(shares) - MOST_COLUMNS + 1) > 1:
        shares = np.append(shares[:-n_others], shares[-n_others:].sum())
        names[-1] = f"{n_others:,} others"
    ends = base[row] + shares.cumsum()
    ax = style.axes(ax, f"from the base, {number(base[row])}, to this row, {number(ends[-1])}")
    shades = [BLUE if share >= 0 else RED for share in shares]
    bars = ax.barh(range(len(names)), shares, left=ends - shares, height=0.66, color=shades)
    ax.bar_label(bars, ["+" * bool(x > 0) + number(x) for x in shares], padding=4)
    style.rows_named(ax, names)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.spines["left"].set_visible(False)
    ax.axvline(base[row], color=GRAY, linewidth=1)
    return ax


def plot_sizes(
    scores: Mapping[int, float],
    exact: tuple[int, float] | None = None,
    scoring: str = "accuracy",
    ax: Axes | None = None,
) -> Axes:
    """Draw the scores of small models against their numbers of centers.

    Parameters
    ----------
    scores : dict
        A score for each number of centers.
    exact : (int, float), optional
        The exact SVM's number of support vectors, and its score.
    scoring : str, default="accuracy"
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax, "centers, or support vectors")
    sizes = sorted(scores)
    ax.plot(sizes, [scores[size] for size in sizes], "o-", color=BLUE, label="small models")
    if exact:
        ax.axhline(exact[1], color=GRAY, linestyle=":", linewidth=1)
        ax.plot(*exact, "D", color=INK, label="exact SVM")
        ax.legend(loc="lower right", frameon=False, fontsize="small")
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, high - 0.05), high + 0.002)  # a closer look would make noise seem a trend
    ax.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    ax.set_xscale("log")
    ax.set_xticks([*sizes, *(exact[:1] if exact else ())])
    ax.minorticks_off()
    style.log_axis(ax.xaxis)
    style.score_axis(ax.yaxis, scoring)
    return ax


def plot_rows(
    points: ArrayLike,
    y: ArrayLike,
    support: ArrayLike = (),
    suspects: ArrayLike = (),
    classes: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows in two dimensions, with support vectors and suspect rows marked.

    Parameters
    ----------
    points : array-like of shape (n_samples, 2)
        The rows, projected.
    y : array-like of shape (n_samples,)
        Their labels or values.
    support, suspects : array-like of int
        Row numbers, from 0.
    classes : bool, default=True
        Whether `y` holds labels.
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax)
    points = np.asarray(points)
    y = np.asarray(y)
    dot: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 4}
    if classes:
        labels, codes = np.unique(y, return_inverse=True)
        shades = style.colors(len(labels))
        named = len(labels) <= style.NAMED_CLASSES
        for code in np.argsort(-np.bincount(codes), kind="stable"):  # small classes on top
            label = style.literal(labels[code], 18) if named else None
            ax.plot(*points[codes == code].T, color=shades[code], mew=0, label=label, **dot)
    else:
        cloud = ax.scatter(*points.T, c=y, s=16, linewidths=0)
        bar = ax.figure.colorbar(cloud, ax=ax, aspect=25, label="target")
        bar.outline.set_visible(False)
    if len(rows := np.asarray(support, int)):
        ax.plot(*points[rows].T, color=INK, mfc="none", mew=0.5, label="support vector", **dot)
    if len(rows := np.asarray(suspects, int)):
        ax.plot(*points[rows].T, "x", color=RED, markersize=8, mew=1.6, label="suspect row")
    ax.set(xticks=[], yticks=[], xlabel="first direction", ylabel="second direction")
    if ax.get_legend_handles_labels()[0]:
        style.legend_below(ax, drop=16)
    return ax


def plot_comparison(
    results: Sequence[Mapping[str, Any]], score: str = "accuracy", ax: Axes | None = None
) -> Axes:
    """Draw each classifier's score under each normalization, averaged over the tables.

    Parameters
    ----------
    results : list of dict
        The ``results`` of ``svmith.compare(...).to_dict()``.
    score : {"accuracy", "q"}
        Its ``score``.
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax)
    series = by_classifier(results)
    names = list(dict.fromkeys(result["normalization"] for result in results))
    offsets = (np.arange(len(series)) - (len(series) - 1) / 2) * 0.6 / len(series)
    for label, offset, color in zip(series, offsets, style.colors(len(series)), strict=True):
        cells = [[x for x in series[label] if x["normalization"] == name] for name in names]
        means = [np.mean([x["accuracy"] for x in cell]) for cell in cells]
        errors = [np.linalg.norm([x["standard_error"] for x in cell]) / len(cell) for cell in cells]
        places = np.arange(len(names)) + offset
        ax.errorbar(means, places, xerr=errors, fmt="o", color=color, markersize=5, label=label)
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f1f4f7", zorder=0)
    style.rows_named(ax, names)
    style.score_axis(ax.xaxis, score)
    ax.locator_params(axis="x", nbins=5)
    style.legend_below(ax, 3 if len(series) <= 3 else 2)
    return ax


def by_classifier(results: Sequence[Mapping[str, Any]]) -> dict[str, list[Mapping[str, Any]]]:
    """Group a study's entries under names that tell the classifiers and their grids apart."""
    series: dict[str, list[Mapping[str, Any]]] = {}
    grids = {(result["classifier"], result["grid"]) for result in results}
    for result in results:
        several = sum(name == result["classifier"] for name, _ in grids) > 1
        label = result["classifier"].upper() + f" ({result['grid']})" * several
        series.setdefault(label, []).append(result)
    return series


def plot_gammas(entries: Sequence[Mapping[str, Any]], ax: Axes | None = None) -> Axes:
    """Draw how often each gamma was the best, under each normalization.

    Parameters
    ----------
    entries : list of dict
        Those of one classifier and grid, from ``svmith.compare(...).gamma_distribution()``.
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax, "best gamma")
    for row, entry in enumerate(entries):
        gammas, counts = np.array(entry["gammas"]), np.array(entry["counts"])
        ax.plot(gammas[[0, -1]], [row, row], "|-", color=GRAY, linewidth=0.8, zorder=1)
        gammas = gammas[counts > 0]
        areas = 400 * counts[counts > 0] / counts.sum()
        ax.scatter(gammas, [row] * len(gammas), areas, color=BLUE, alpha=0.7, linewidths=0)
    ax.set_xscale("log")
    ax.minorticks_off()
    style.log_axis(ax.xaxis)
    style.rows_named(ax, [entry["normalization"] for entry in entries])
    ax.spines["left"].set_visible(False)
    return ax
