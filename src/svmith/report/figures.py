"""The figures and tables of the pages, each with the words that say how to read it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from svmith.report import model_plots, prediction_plots
from svmith.report.page import Figure, Listing
from svmith.report.plot_style import NAMED_CLASSES
from svmith.report.summaries import Record, class_rows
from svmith.report.words import shortened

_LISTED = 200
_DOTS = 2000


def bars_height(count: int) -> float:
    return 0.65 + 0.27 * count


def against_baseline(scores: Mapping[str, float], scoring: str) -> Figure:
    draw = partial(model_plots.plot_scores, scores, scoring, "this model")
    caption = "The baseline ignores the columns, and gives every row the same answer."
    return Figure("Score against the baseline", caption, draw, bars_height(len(scores) + 1))


def class_figures(scores: Record, codes: Any = None, probabilities: Any = None) -> Iterator[Figure]:
    """From `ClassMetrics.scores`, and from the true codes and probabilities of some rows."""
    labels = [entry["label"] for entry in scores["classes"]]
    most = prediction_plots.MOST_CLASSES
    caption = "Rows by true and predicted class: blue is right, orange is wrong."
    caption += f" These are the {most} most confused classes." * (len(labels) > most)
    draw = partial(prediction_plots.plot_confusion, scores["confusion"], labels)
    longest = max(len(shortened(label, 14)) for label in labels)
    height = min(8.0, 2.6 + 0.17 * len(labels) + 0.05 * longest)
    yield Figure("Confusion matrix", caption, draw, height, len(labels) > 10)
    if probabilities is None:
        return
    arguments = np.array(labels, object)[codes], probabilities, labels
    if len(np.unique(codes)) > 1:
        which = "Each class against the rest. " * (len(labels) > 2)
        caption = f"{which}The nearer the top left corner, the better; the dotted line is chance."
        yield Figure("ROC curve", caption, partial(prediction_plots.plot_roc, *arguments))
    caption = "On the dotted line, a probability means what it says. Bars are 95% intervals."
    yield Figure("Calibration", caption, partial(prediction_plots.plot_calibration, *arguments))


def precision_recall(
    is_positive: Any, chances: Any, label: Any, threshold: float
) -> Iterator[Figure]:
    if is_positive.any():
        caption = (
            f"For '{shortened(label, 40)}'. A lower --threshold moves the dot to the right: it "
            "finds more, with more false alarms. The dotted line is chance."
        )
        draw = partial(prediction_plots.plot_precision_recall, is_positive, chances, threshold)
        yield Figure("Precision and recall", caption, draw)


def class_listing(scores: Record) -> Listing:
    return Listing("Scores of each class", class_rows(scores["classes"]))


def value_figures(true: Any, predicted: Any) -> Iterator[Figure]:
    step = -(-len(true) // _DOTS)
    pairs = true[::step], predicted[::step]
    caption = "A perfect model would put every row on the dotted line."
    yield Figure("Predictions", caption, partial(prediction_plots.plot_predictions, *pairs))
    caption = "A curve or a funnel shows where the model errs; an even band is healthy."
    yield Figure("Residuals", caption, partial(prediction_plots.plot_residuals, *pairs))


def importance(drops: Mapping[str, float], scoring: str) -> Iterator[Figure]:
    if drops:
        count = min(len(drops), model_plots.MOST_COLUMNS)
        caption = "What the score loses when one column is shuffled. Similar columns share credit."
        caption += f" The first {count} of {len(drops):,}." * (len(drops) > count)
        draw = partial(model_plots.plot_importance, drops, scoring)
        yield Figure("Column importance", caption, draw, bars_height(count))


def kernels(trials: Sequence[Record], best: Record, scoring: str) -> Iterator[Figure]:
    """The best score of each kernel on the first sample."""
    scores: dict[str, float] = {}
    for trial in trials:
        if trial["rows"] == trials[0]["rows"] and np.isfinite(trial["score"]):
            scores[trial["kernel"]] = max(trial["score"], scores.get(trial["kernel"], -np.inf))
    if len(scores) > 1:
        caption = (
            "The search's best score with each kernel. Blue is the choice; small gaps are noise."
        )
        draw = partial(model_plots.plot_scores, scores, scoring, best["kernel"])
        yield Figure("Kernels", caption, draw, bars_height(len(scores) + 1))


def search(trials: Sequence[Record], best: Record, scoring: str) -> Iterator[Figure]:
    """The chosen kernel's and scaling's trials on the first sample, if both C and gamma varied."""
    shared = {key: best[key] for key in ("kernel", "scale", "loss")}
    tried = [x for x in trials if x["rows"] == trials[0]["rows"] and shared.items() <= x.items()]
    tried = [x for x in tried if x["gamma"] and np.isfinite(x["score"])]
    if len({x["C"] for x in tried}) > 1 and len({x["gamma"] for x in tried}) > 1:
        caption = (
            f"Settings tried on {tried[0]['rows']:,} rows. The star is that of the final model. "
            "Search scores are optimistic, and small gaps are noise."
        )
        Cs, gammas, scores = ([x[key] for x in tried] for key in ("C", "gamma", "score"))
        chosen = best["C"], best["gamma"]
        draw = partial(model_plots.plot_search, Cs, gammas, scores, scoring, chosen)
        yield Figure("C and gamma", caption, draw)


def normalization(scores: Mapping[str, float], scoring: str, chosen: str) -> Iterator[Figure]:
    if len(scores) > 1:
        caption = (
            "The search's best score with each way of scaling the columns. Blue is the choice."
        )
        draw = partial(model_plots.plot_scores, scores, scoring, chosen)
        yield Figure("Effect of normalization", caption, draw, bars_height(len(scores) + 1))


def sizes(
    scores: Mapping[int, float], exact: tuple[int, float], scoring: str, n_rows: int
) -> Iterator[Figure]:
    if scores:
        caption = f"What --max-centers would cost at this gamma, from fits on {n_rows:,} rows."
        draw = partial(model_plots.plot_sizes, scores, exact, scoring)
        yield Figure("Score against model size", caption, draw)


def view(points: Any, y: Any, support: Any, suspects: Any, share: float, classes: bool) -> Figure:
    caption = (
        f"{len(points):,} rows along their two principal directions, which hold {share:.0%} of "
        "the variation. Rows that overlap here may lie apart in the other directions."
    )
    n_classes = len(np.unique(y)) if classes else 0
    caption += " Each class has a color." * (n_classes > NAMED_CLASSES)
    height = 3.7 + (0.1 * n_classes if n_classes <= NAMED_CLASSES else 0)
    draw = partial(model_plots.plot_rows, points, y, support, suspects, classes)
    return Figure("The rows in two dimensions", caption, draw, height)


def class_sizes(classes: Sequence[Record]) -> Iterator[Figure]:
    if classes:
        largest = sorted(classes, key=lambda x: -x["rows"])[: prediction_plots.MOST_CLASSES]
        which = (
            f"the {len(largest)} largest classes" if len(largest) < len(classes) else "each class"
        )
        draw = partial(model_plots.plot_scores, {x["label"]: x["rows"] for x in largest}, "rows")
        yield Figure("Class sizes", f"The rows of {which}.", draw, 0.9 + 0.2 * len(largest))


def suspect_rows(findings: Sequence[Record]) -> list[Record]:
    lists = (item["details"]["rows"] for item in findings if item["kind"] == "mislabeled_rows")
    return next(lists, [])


def word_listing(words: Sequence[Record]) -> Listing:
    rows = [
        [shortened(x["column"], 60), shortened(x["label"], 40), ", ".join(x["words"])]
        for x in words
    ]
    return Listing("The words that count most", [["column", "for", "words"], *rows], words=True)


def data_listings(record: Record) -> Iterator[Listing]:
    if suspects := suspect_rows(record["findings"])[:_LISTED]:
        rows = [["line" if suspects[0]["line"] else "row", "label", "looks like", "chance wrong"]]
        for x in suspects:
            labels = (shortened(x[key], 40) for key in ("label", "suggested"))
            rows.append([str(x["line"] or x["row"] + 1), *labels, f"{x['probability']:.0%}"])
        yield Listing("The most suspect rows", rows, words=True)
    if columns := record["columns"]:
        rows = [[shortened(x["name"], 60), x["role"], x["reason"]] for x in columns[:_LISTED]]
        title = "Columns" + f" (the first {_LISTED})" * (len(columns) > _LISTED)
        yield Listing(title, [["name", "role", "remark"], *rows], words=True)
