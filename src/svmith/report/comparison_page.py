"""The normalization study as a page, from the record that `--json` prints."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from svmith.analysis.checks.finding import counted
from svmith.report.comparison_text import PROTOCOLS, SCORES, score_rows
from svmith.report.figures import bars_height
from svmith.report.model_plots import by_classifier, plot_comparison, plot_gammas
from svmith.report.page import Figure, Listing, Page, Section
from svmith.report.summaries import Record, Verdict
from svmith.report.words import score_text, shortened


def comparison_page(study: Record) -> Page:
    tables = study["tables"]
    results = study["results"]
    names = [shortened(table["data"], 60) for table in tables]
    facts = [
        ("Tables", ", ".join(names)),
        ("Score", f"{SCORES[study['score']]}; ± and the bars are one standard error"),
        ("Protocol", f"{study['protocol']}. {PROTOCOLS[study['protocol']]}"),
    ]
    parts = [("Mean of the tables", "Each table counts equally.", results)] * (len(tables) > 1)
    for name, table in zip(names, tables, strict=True):
        caption = (
            f"{counted(table['used'], 'row')}, {counted(table['columns'], 'column')}, "
            f"{table['classes']} classes. The baseline is {table['baseline']:.1%}."
        )
        parts.append((name, caption, [x for x in results if x["data"] == table["data"]]))
    height = 1.3 + 0.42 * len({result["normalization"] for result in results})
    figures = [
        Figure(title, caption, partial(plot_comparison, own, study["score"]), height)
        for title, caption, own in parts
    ]
    listings = [Listing(f"{title}, in %", score_rows(own)) for title, _, own in parts]
    edge = "Larger dots were chosen more often. At an end of the line, the grid was too narrow."
    sections = [
        Section("Effect of normalization", figures, listings),
        Section("Where the best gamma lies", list(_gammas(study)), introduction=edge),
    ]
    title = f"svmith compare: {names[0] if len(names) == 1 else counted(len(names), 'table')}"
    return Page(title, _verdict(study), facts, sections=sections)


def _verdict(study: Record) -> Verdict:
    means = {
        (label, name): fmean(x["accuracy"] for x in own if x["normalization"] == name)
        for label, own in by_classifier(study["results"]).items()
        for name in dict.fromkeys(result["normalization"] for result in own)
    }
    label, name = best = max(means, key=means.__getitem__)
    headline = f"Best: {label} with normalization '{name}', {score_text(means[best], 'q')}"
    detail = "It is the highest of many scores, so it is a little optimistic."
    if name != "none" and (label, "none") in means:
        detail = f"Without normalization it scores {score_text(means[label, 'none'], 'q')}."
    if means[best] <= fmean(table["baseline"] for table in study["tables"]):
        return Verdict("poor", headline, "That is no better than the most common answer.")
    return Verdict("good", headline, detail)


def _gammas(study: Record) -> Iterator[Figure]:
    for label, entries in by_classifier(study["gamma_distribution"]).items():
        caption = f"On the {entries[0]['grid']} grid, over all tables and folds."
        yield Figure(label, caption, partial(plot_gammas, entries), bars_height(len(entries) + 2))
