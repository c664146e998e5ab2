"""The normalization study for a terminal, from the record that `--json` prints."""

from collections.abc import Iterator
from itertools import groupby
from statistics import fmean, median_low

from svmith.data.names import first_few
from svmith.report.summaries import Record
from svmith.report.terminal import aligned
from svmith.report.words import shortened

SCORES = {"accuracy": "Accuracy", "q": "Q (the mean accuracy of each class against the rest)"}
PROTOCOLS = {
    "nested": "Gamma is chosen inside the training rows.",
    "paper": "Gamma is chosen on each test fold, so the PNN and SVM figures are optimistic.",
}


def comparison_text(study: Record) -> str:
    """A table of scores for each data set and for their mean, then where the best gammas lie."""
    heading = f"{SCORES[study['score']]} in %, ± its standard error."
    parts = [f"{heading}\n{PROTOCOLS[study['protocol']]}"]
    for table in study["tables"]:
        own = [result for result in study["results"] if result["data"] == table["data"]]
        parts.append("\n".join([*_describe(table), *aligned(score_rows(own))]))
    if len(study["tables"]) > 1:
        title = f"Mean of the {len(study['tables'])} tables"
        parts.append("\n".join([title, *aligned(score_rows(study["results"]))]))
    if study["gamma_distribution"]:
        parts.append("\n".join(_gammas(study["gamma_distribution"])))
    return "\n\n".join(parts)


def _describe(table: Record) -> Iterator[str]:
    yield (
        f"{shortened(table['data'], 40)}: {table['used']:,} rows, {table['columns']:,} columns, "
        f"{table['classes']} classes; the most common answer scores {100 * table['baseline']:.1f}"
    )
    if table["unlabeled"]:
        yield f"  Rows left out for an empty target: {table['unlabeled']:,}."
    if table["used"] < (labeled := table["rows"] - table["unlabeled"]):
        yield f"  These are a sample of {labeled:,} rows. --max-rows 0 uses all."
    if names := table["set_aside"]:
        yield f"  Set aside: {first_few([shortened(name, 24) for name in names])}."


def _label(entry: Record) -> str:
    return str(entry["classifier"].upper() + f" ({entry['grid']} grid)" * bool(entry["grid"]))


def score_rows(results: list[Record]) -> list[list[str]]:
    cells: dict[str, dict[str, list[Record]]] = {}
    for result in results:
        cells.setdefault(result["normalization"], {}).setdefault(_label(result), []).append(result)
    header = ["", *next(iter(cells.values()))]
    return [header, *([name, *map(_cell, row.values())] for name, row in cells.items())]


def _cell(results: list[Record]) -> str:
    error = f" ± {100 * results[0]['standard_error']:.1f}" * (len(results) == 1)
    return f"{100 * fmean(result['accuracy'] for result in results):.1f}{error}"


def _gammas(entries: list[Record]) -> Iterator[str]:
    yield "Best gamma: how many folds chose one from each power of ten up to the next"
    for label, group in groupby(sorted(entries, key=_label), _label):
        rows: list[list[str]] = []
        for entry in group:
            decades: dict[str, int] = {}
            chosen = []
            for gamma, count in zip(entry["gammas"], entry["counts"], strict=True):
                decade = f"1e{int(f'{gamma:e}'.partition('e')[2])}"
                decades[decade] = decades.get(decade, 0) + count
                chosen += [gamma] * count
            figures = f"{median_low(chosen):g}", f"{entry['at_ends']:.0%}"
            rows = rows or [[label, *decades, "median", "at an end"]]
            rows.append([entry["normalization"], *map(str, decades.values()), *figures])
        yield from aligned(rows)
