"""Plots of predictions against the truth. Each draws on `ax`, or pyplot's, and returns it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmith.report import plot_style as style
from svmith.report.plot_style import BLUE, GRAY, INK, Axes

MOST_CLASSES = 30  # in one plot


def plot_confusion(counts: ArrayLike, labels: Sequence[Any], ax: Axes | None = None) -> Axes:
    """Draw a confusion matrix, shaded by each cell's share of its true class.

    Parameters
    ----------
    counts : array-like of shape (n_classes, n_classes)
        Rows by true class and predicted class. Of over 30 classes, the most confused are drawn.
    labels : sequence of length n_classes
    ax : matplotlib.axes.Axes, optional
    """
    ax = style.axes(ax, "predicted", "true")
    counts = np.asarray(counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:MOST_CLASSES])
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    edges = np.arange(len(shown) + 1) - 0.5
    right = np.eye(len(shown), dtype=bool)
    for name, chosen, top in (("Blues", right, 1.15), ("Oranges", ~right, 1.6)):
        shades = np.ma.array(np.sqrt(shares), mask=~chosen | (counts == 0))
        ax.pcolor(edges, edges, shades, cmap=name, vmin=-0.1, vmax=top, ec="white", lw=0.5)
    for lines in (ax.hlines, ax.vlines):
        lines(edges, edges[0], edges[-1], color="#e8ebef", linewidth=0.5, zorder=0)
    size = 11 if len(shown) <= 4 else 9 if len(shown) <= 8 else 7.5
    for row, column in np.argwhere(counts):
        count = counts[row, column]
        text = f"{count:,}" if len(shown) <= 4 else _compact(count)
        color = "white" if row == column and shares[row, column] > 0.45 else INK
        centered = {"ha": "center", "va": "center", "in_layout": False}
        ax.text(column, row, text, color=color, fontsize=size, **centered)
    names = [style.literal(labels[index], 14) for index in shown]
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    crowded = max(map(len, names)) > max(2, 26 / len(names))
    ax.set_xticks(range(len(names)), names, **(slanted if crowded else {}))
    ax.set_yticks(range(len(names)), names)
    ax.set(xlim=edges[[0, -1]], ylim=edges[[-1, 0]])
    ax.tick_params(length=0)
    ax.spines[:].set(visible=True, color="#d9dee4")
    return ax


def _compact(count: int) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.0f}M"


def _codes(y: ArrayLike, labels: Sequence[Any]) -> NDArray[np.intp]:
    places = {label: code for code, label in enumerate(labels)}
    return np.array([places.get(label, -1) for label in np.asarray(y, object).tolist()])


def plot_roc(
    y: ArrayLike, probabilities: ArrayLike, labels: Sequence[Any], ax: Axes | None = None
) -> Axes:
    """Draw the ROC curve of the second of two classes, or of each class against the rest.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The true labels.
    probabilities : array-like of shape (n_samples, n_classes)
        From `predict_proba`.
    labels : sequence of length n_classes
        The model's `classes_`. Of over eight, the three with the least area are named.
    ax : matplotlib.axes.Axes, optional
    """
    from sklearn.metrics import auc, roc_curve

    ax = style.axes(ax, "false positive rate", "true positive rate")
    codes = _codes(y, labels)
    probabilities = np.asarray(probabilities)
    curves = []
    for code in [1] if len(labels) == 2 else range(len(labels)):
        if 0 < (codes == code).sum() < len(codes):
            false, true, _ = roc_curve(codes == code, probabilities[:, code])
            curves.append((auc(false, true), code, false, true))
    n_named = len(curves)
    if n_named > style.NAMED_CLASSES:
        curves = sorted(curves, key=lambda curve: curve[0])[:MOST_CLASSES]
        n_named = 3
    ax.plot([0, 1], [0, 1], color=GRAY, linestyle=":", linewidth=1)
    for (area, code, *curve), color in zip(curves, style.colors(n_named), strict=False):
        ax.plot(*curve, color=color, label=f"{style.literal(labels[code], 16)}: {area:.3f}")
    for _, _, *curve in curves[n_named:]:
        ax.plot(*curve, color=GRAY, linewidth=0.6, zorder=1)
    if curves:
        title = "lowest areas" if n_named < len(curves) else "area under the curve"
        look = {"fontsize": "small", "title_fontsize": "small", "edgecolor": "none"}
        ax.legend(title=title, loc="lower right", **look)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def plot_precision_recall(
    is_positive: ArrayLike, probabilities: ArrayLike, threshold: float, ax: Axes | None = None
) -> Axes:
    """Draw the precision against the recall of the positive class, and mark a threshold.

    Parameters
    ----------
    is_positive : array-like of shape (n_samples,)
        Whether each row is of the positive class.
    probabilities : array-like of shape (n_samples,)
        That class's column of `predict_proba`.
    threshold : float
        The probability from which it is predicted, such as an `AutoSVC`'s `threshold_`.
    ax : matplotlib.axes.Axes, optional
    """
    from sklearn.metrics import precision_recall_curve

    ax = style.axes(
        ax, "recall: share of positives found", "precision: share of alarms that are right"
    )
    precision, recall, thresholds = precision_recall_curve(is_positive, probabilities)
    (color,) = style.colors(1)
    ax.axhline(float(np.mean(np.asarray(is_positive))), color=GRAY, linestyle=":", linewidth=1)
    ax.plot(recall, precision, color=color, drawstyle="steps-post")
    at = thresholds.searchsorted(threshold)  # past the last one, nothing is predicted
    label = f"threshold {threshold:.2g}" + ", which finds none" * bool(at == len(thresholds))
    ax.plot(recall[at], precision[at], "o", color="black", label=label)
    ax.legend(loc="lower left", fontsize="small", edgecolor="none")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def plot_calibration(
    y: ArrayLike, probabilities: ArrayLike, labels: Sequence[Any], ax: Axes | None = None
) -> Axes:
    """Draw how often a class is right against the probability that it was given.

    With two classes that class is the second; with more, it is each row's most probable one.
    The parameters are those of `plot_roc`.
    """
    codes = _codes(y, labels)
    probabilities = np.asarray(probabilities)
    if len(labels) == 2:
        stated = probabilities[:, 1]
        hits = codes == 1
        name = style.literal(labels[1], 16)
        ax = style.axes(ax, f"probability given to {name}", f"share that are {name}")
    else:
        stated, hits = probabilities.max(axis=1), probabilities.argmax(axis=1) == codes
        ax = style.axes(ax, "probability of the predicted class", "share that are right")
    n_bins = 10 if len(codes) >= 500 else 5
    bins = np.unique(np.minimum((stated * n_bins).astype(int), n_bins - 1), return_inverse=True)[1]
    sizes = np.bincount(bins)
    means, shares = np.bincount(bins, stated) / sizes, np.bincount(bins, hits) / sizes
    # Wilson's 95% interval, which stays honest for a bin of few rows.
    middle = (shares + 1.92 / sizes) / (1 + 3.84 / sizes)
    half = 1.96 * np.sqrt(shares * (1 - shares) / sizes + 0.96 / sizes**2) / (1 + 3.84 / sizes)
    ax.plot([0, 1], [0, 1], color=GRAY, linestyle=":", linewidth=1)
    ax.vlines(means, middle - half, middle + half, color=BLUE, alpha=0.3, linewidth=2)
    ax.plot(means, shares, color=BLUE, marker="o", markersize=4)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def plot_predictions(y: ArrayLike, predicted: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw a regression's predictions against the true values `y`."""
    ax = style.axes(ax, "true value", "predicted value")
    _cloud(ax, y, predicted)
    ax.axline((np.mean(np.asarray(y)),) * 2, slope=1, color=INK, linestyle=":", linewidth=1)
    return ax


def plot_residuals(y: ArrayLike, predicted: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw a regression's errors, `y - predicted`, against its predictions."""
    ax = style.axes(ax, "predicted value", "true minus predicted")
    _cloud(ax, predicted, np.subtract(y, predicted))
    ax.axhline(0, color=INK, linestyle=":", linewidth=1)
    return ax


def _cloud(ax: Axes, x: ArrayLike, y: ArrayLike) -> None:
    ax.plot(x, y, "o", color=BLUE, markersize=3.5, markeredgewidth=0, alpha=0.45)
    ax.locator_params(nbins=5)
