"""The pages of the jobs: which evidence each gathers, and in which order it shows it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from svmith.cli.jobs import probes
from svmith.cli.jobs.evaluation import Evaluation
from svmith.cli.jobs.predictor import Predictor
from svmith.cli.jobs.training import Record, Training
from svmith.data.sampling import systematic_sample
from svmith.data.targets import match_labels
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.report import figures, summaries
from svmith.report.page import Figure, Listing, Page, Section
from svmith.report.streaming_metrics import ClassMetrics

_VIEW_ROWS, _VIEW_SUSPECTS, _MOST_COPIES = 1000, 30, 20_000


def fit_page(record: Record, model: Any, training: Training) -> Page:
    best, scoring, held = record["best_params"], record["scoring"], _by_weight(model.held_out_)
    shown, listings, rows = list[Figure](), list[Listing](), len(held["rows"])
    if rows and record["classes"]:
        metrics = ClassMetrics(labels := model.classes_.tolist())
        true, predicted = (match_labels(held[key], labels) for key in ("actual", "predicted"))
        metrics.add(true, predicted)
        shown += figures.class_figures(scores := metrics.scores(), true, held["probabilities"])
        if model.positive_ is not None:
            place = labels.index(model.positive_)
            chances = held["probabilities"][:, place]
            shown += figures.precision_recall(
                true == place, chances, model.positive_, model.threshold_
            )
        listings.append(figures.class_listing(scores))
    elif rows:
        shown += figures.value_figures(held["actual"], held["predicted"])
    if np.isfinite([record["cv_score"], record["baseline"]]).all():
        bars = {"this model": record["cv_score"]}
        bars |= {"exact SVM": record["exact"]["score"]} if record["exact"] else {}
        shown.insert(0, figures.against_baseline(bars | {"baseline": record["baseline"]}, scoring))
    choice = [
        *figures.kernels(model.trials_, best, scoring),
        *figures.search(model.trials_, best, scoring),
        *figures.normalization(model.scaling_scores_, scoring, best["scale"]),
    ]
    support = getattr(model.best_estimator_, "support_", ())
    about = list(_view(record, model.plan_, training, support))
    words = [figures.word_listing(record["words"])] if record["words"] else []
    if not record["linear_weights"] and (probe := probes.probe(model, training)):
        choice += figures.sizes(probe.small, probe.exact, probe.scoring, probe.n_rows)
        about[:0] = figures.importance(probe.drops, probe.scoring)
    basis = f"The plots show {rows:,} rows, each predicted by a model that had not seen it."
    basis += " Rows are repeated in proportion to their weights." * (training.weights is not None)
    sections = [
        Section("How well it predicts", shown, listings, basis),
        Section("The data", about, [*words, *figures.data_listings(record)]),
        Section("How the model was chosen", choice),
    ]
    facts = [*summaries.training_facts(record), *summaries.model_facts(record)]
    verdict = summaries.fit_verdict(record)
    title = f"svmith fit: {summaries.data_name(record)}"
    return Page(title, verdict, facts, record["notes"], record["findings"], sections)


def _by_weight(held: Record) -> Record:
    """Held-out rows repeated by weight, so that plain counts agree with the weighted score."""
    weights = held["weights"]
    total = weights.sum()
    count = int(total) if total <= _MOST_COPIES and not (weights % 1).any() else len(weights)
    rows = systematic_sample(weights, count)
    return {key: values[rows] for key, values in held.items()}


def check_page(record: Record, plan: Preprocessor, training: Training) -> Page:
    shown = [*_view(record, plan, training), *figures.class_sizes(record["classes"])]
    sections = [Section("The data", shown, list(figures.data_listings(record)))]
    facts, verdict = list(summaries.training_facts(record)), summaries.check_verdict(record)
    title = f"svmith check: {summaries.data_name(record)}"
    return Page(title, verdict, facts, (), record["findings"], sections, folds_notes=False)


def evaluation_page(evaluation: Evaluation, predictor: Predictor) -> Page:
    record, outputs, (X, y) = evaluation
    classes = record.get("classes", [])
    scoring, listings = ("accuracy", [figures.class_listing(record)]) if classes else ("r2", [])
    shown = list(figures.class_figures(record, *outputs) if classes else ())
    shown += () if classes else figures.value_figures(*outputs)
    if record[scoring] is not None:
        bars = {"this model": record[scoring], "baseline": record["baseline"]}
        shown.insert(0, figures.against_baseline(bars, scoring))

    def predict(rows: Any) -> Any:
        predicted = predictor.answer(rows)[0]
        return match_labels(predicted, [x["label"] for x in classes]) if classes else predicted

    if classes:
        X, y = X[y >= 0], y[y >= 0]
    scoring = probes.plain_scoring([entry["rows"] for entry in classes if entry["rows"]])
    drops = probes.column_drops(predict, predictor.plan, X, y, np.ones(len(y)), scoring)
    caution = "If the model was fitted on these rows, it will do worse on new ones."
    shown += figures.importance(drops, scoring)
    return Page(
        f"svmith evaluate: {summaries.data_name(record)}",
        summaries.evaluation_verdict(record),
        list(summaries.evaluation_facts(record)),
        sections=[Section("How well it predicts", shown, listings, caution)],
    )


def _view(
    record: Record, plan: Preprocessor, training: Training, support: Any = ()
) -> Iterator[Figure]:
    used, listed = np.flatnonzero(training.used), figures.suspect_rows(record["findings"])
    suspects = used[[entry["row"] for entry in listed[:_VIEW_SUSPECTS]]]
    rows = np.union1d(np.random.default_rng(0).permutation(used)[:_VIEW_ROWS], suspects)
    if projected := probes.project(plan.transform(training.take(rows))):
        marks = np.flatnonzero(np.isin(rows, support)), np.flatnonzero(np.isin(rows, suspects))
        classify = bool(record["classes"])
        yield figures.view(projected[0], training.y[rows], *marks, projected[1], classify)
