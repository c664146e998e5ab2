"""What a finished job leaves on its estimator: the model, and plain arrays, numbers and words."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmith.analysis.checks.finding import counted
from svmith.analysis.shapley import N_ORDERS
from svmith.data.sampling import systematic_sample
from svmith.estimators.base import adopt_model
from svmith.estimators.classifiers import SVC
from svmith.estimators.linear import LinearSVC, LinearSVR
from svmith.estimators.regressors import SVR
from svmith.estimators.sparse import SparseSVC, SparseSVR
from svmith.kernels import Vector
from svmith.training.calibration import fit_calibration
from svmith.training.model import Calibration, DecisionRule, PositiveTarget
from svmith.training.score_calibration import fit_score_calibration
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.fitting import Fit
from svmith.tuning.auto.held_out import Answers, Link, ScoreLink, Trial, baseline
from svmith.tuning.auto.importance import column_weights, feature_importances
from svmith.tuning.auto.intervals import fit_intervals
from svmith.tuning.auto.job import Outcome
from svmith.tuning.auto.scores import decide
from svmith.tuning.auto.search import Search
from svmith.tuning.auto.settings import Request, Setting
from svmith.tuning.auto.table import Table
from svmith.tuning.auto.target import Target
from svmith.tuning.auto.words import top_words

_KEPT_ROWS, _KEPT_VALUES = 5000, 100_000

Attributes = dict[str, Any]


def model_attributes(
    outcome: Outcome, table: Table, target: Target, request: Request
) -> Attributes:
    """Return the fitted estimator, with the user's labels and row numbers, and its description."""
    fit, examples = outcome.fit, outcome.examples
    link, costs = _link_and_costs(outcome)
    is_linear = outcome.setting.candidate.one_vs_rest
    model = fit.model if is_linear else replace(fit.model, support=table.rows[fit.model.support])
    if model.expansion.kernel.is_precomputed and table.kernel_function is None:
        centers = table.rows[model.expansion.centers]
        model = replace(model, expansion=replace(model.expansion, centers=centers))
    best = _parameters(outcome.setting, [fit])
    attributes: Attributes = {}
    options: dict[str, Any]
    if examples.n_classes:
        link = link.calibration if isinstance(link, ScoreLink) else link
        calibration = link if isinstance(link, Calibration) else model.calibration
        model = replace(
            model, classes=target.classes, calibration=calibration, rule=DecisionRule(True, costs)
        )
        class_weight = dict(zip(target.classes.tolist(), fit.class_weights.tolist(), strict=True))
        options = {"class_weight": class_weight if np.ptp(fit.class_weights) else None}
        # Weights that repair a null solution are no costs, which given weights would be.
        best["class_weight"] = "auto" if outcome.setting.balance else options["class_weight"]
        attributes |= {"classes_": target.classes, "positive_": None, "threshold_": None}
        if (positive := outcome.score.positive) is not None:
            threshold = 0.5 if costs is None else float(costs[1 - positive] / costs.sum())
            attributes["positive_"] = target.classes.tolist()[positive]
            attributes["threshold_"] = request.threshold or threshold
    else:
        if isinstance(link, PositiveTarget):
            model = replace(model, target=link._replace(shift=fit.shift))
        options = {"epsilon": best["epsilon"]}
    options |= {"C": best["C"], "n_jobs": request.n_jobs}
    estimator: Any
    if outcome.setting.small:
        kind = SparseSVC if examples.n_classes else SparseSVR
        estimator = kind(
            max_centers=request.max_centers, random_state=request.random_state, **options
        )
    elif is_linear:
        linear = LinearSVC if examples.n_classes else LinearSVR
        estimator = linear(loss=best["loss"], tol=fit.tol, **options)
    else:
        estimator = (SVC if examples.n_classes else SVR)(loss=best["loss"], tol=fit.tol, **options)
    width = len(fit.plan.sources)
    adopt_model(estimator, model, width, table.kernel_function)
    estimator.shape_fit_ = fit.n_rows, width
    estimator.fit_status_ = int(not fit.converged)
    if outcome.setting.small:
        estimator.C_ = best["C"]
    if examples.n_classes:
        estimator.class_weight_ = fit.class_weights
    weights = importances = None
    if not model.expansion.kernel.is_precomputed:
        weights, importances = column_weights(fit), feature_importances(fit, examples)
    return attributes | {
        "best_params_": best | {"kernel": estimator.kernel},
        "best_estimator_": estimator,
        "plan_": fit.plan,
        "n_centers_": fit.n_centers,
        "column_weights_": weights,
        "feature_importances_": importances,
        "top_words_": top_words(fit, table, examples, target.classes.tolist()),
        "n_rows_": len(table.rows),
    }


def _link_and_costs(outcome: Outcome) -> tuple[Link, Vector | None]:
    """What all held-out rows say of the chosen setting, or without any, the defaults."""
    search, examples = outcome.search, outcome.examples
    if search is not None:
        held_out = search.held_out
        return held_out.link(search.best), held_out.costs(held_out.outputs(search.best))
    k = examples.n_classes
    if not k:
        transform = outcome.setting.candidate.target_transform
        return (None if transform == "none" else PositiveTarget(transform == "log")), None
    y, weights = examples.y[:0], examples.weights[:0]
    link: Link = fit_calibration(np.empty((0, k - 1)), y, weights)
    if outcome.setting.candidate.one_vs_rest and k > 2:
        link = fit_score_calibration(np.empty((0, k)), y, weights)
    return link, outcome.score.costs(y, np.empty((0, k)), weights, baseline(examples, 1)[0])


def _parameters(setting: Setting, fits: list[Fit]) -> dict[str, Any]:
    """A setting as an Auto estimator's parameters. Numbers are geometric means over the fits."""

    def mean(values: list[float]) -> float:
        return float(values[0] if len(values) == 1 else np.prod(np.power(values, 1 / len(values))))

    kernels = [fit.model.expansion.kernel for fit in fits]
    is_classifier = len(fits[0].class_weights) > 0
    loss = "hinge" if is_classifier else "epsilon_insensitive"
    parameters = {
        "scale": setting.candidate.scale,
        "kernel": setting.candidate.kernel,
        "C": mean([fit.formulation.C for fit in fits]),
        "gamma": mean([kernel.gamma for kernel in kernels]) or None,
        "loss": f"squared_{loss}" if fits[0].formulation.squared else loss,
        "denoise": any(fit.n_removed for fit in fits),
    }
    if not is_classifier:
        parameters["epsilon"] = mean([fit.formulation.epsilon for fit in fits])
        parameters["target_transform"] = setting.candidate.target_transform
    return parameters


def score_attributes(outcome: Outcome, table: Table, target: Target) -> Attributes:
    """Return the held-out score, and what stands behind it."""
    search, examples = outcome.search, outcome.examples
    attributes: Attributes = {"scoring_": outcome.score.name, "exact_": None, "relatives_": None}
    answers = outcome.answers
    if search is None or answers is None:
        nothing = baseline(examples, 0)
        answers = Answers(nothing, decide(nothing, None))
        return (
            attributes
            | dict.fromkeys(("cv_score_", "cv_error_", "baseline_score_"), np.nan)
            | {
                "validation_": "no held-out rows",
                "held_out_": _held_out(examples.take(np.arange(0)), answers, table, target),
                "trials_": [],
                "scaling_scores_": {},
            }
        )
    held_out = search.held_out
    if outcome.exact:
        fits = held_out.choose(outcome.exact).fits
        attributes["exact_"] = {
            "score": held_out.score_of(held_out.cross_fit(outcome.exact)),
            "centers": int(np.mean([fit.n_centers for fit in fits])),
            "rows": int(np.mean([fit.n_rows for fit in fits])),
        }
    if outcome.other_score:
        attributes["relatives_"] = outcome.other_score._asdict()
    trials = [_trial(search, trial) for trial in search.trials.values()]
    by_scale: dict[str, float] = {}
    for trial in trials:
        if trial["rows"] == trials[0]["rows"] and np.isfinite(trial["score"]):
            by_scale[trial["scale"]] = max(trial["score"], by_scale.get(trial["scale"], -np.inf))
    return attributes | {
        "cv_score_": held_out.score_of(answers),
        "cv_error_": held_out.error_of(answers, search.n_train),
        "baseline_score_": _baseline_score(search),
        "validation_": _validation(outcome, search),
        "held_out_": _held_out(held_out.rows, answers, table, target),
        "trials_": trials,
        "scaling_scores_": by_scale,
    }


def explaining_attributes(outcome: Outcome, table: Table) -> Attributes:
    """Return what `explain` compares rows with and, for a regression, its intervals."""
    fit, examples = outcome.fit, outcome.examples
    attributes: Attributes = {"background_": None}
    if table.kernel_function or not fit.model.expansion.kernel.is_precomputed:
        order = examples.y.argsort(kind="stable")  # so that the sample spans the targets evenly
        rows = examples.rows[order[systematic_sample(examples.weights[order], N_ORDERS)]]
        attributes["background_"] = fit.plan.transform(table.columns.take(rows))
    if not examples.n_classes and outcome.search and outcome.answers:
        is_positive = outcome.setting.candidate.target_transform != "none"
        held_out, predicted = outcome.search.held_out, outcome.answers.predicted
        attributes["intervals_"] = fit_intervals(held_out, predicted, fit, is_positive)
    return attributes


def _trial(search: Search, trial: Trial) -> dict[str, Any]:
    held_out = search.held_out
    return (
        {"epsilon": 0.0}
        | _parameters(trial.setting, trial.fits)
        | {
            "balance": float(trial.setting.balance or search.request.class_weight == "balanced"),
            "texts": [trial.fits[0].plan.roles[at].name for at in trial.setting.candidate.texts],
            "rows": min(trial.setting.n_rows, search.n_train),
            "score": held_out.score_of(held_out.plain_answers(trial)),
        }
    )


def _baseline_score(search: Search) -> float:
    examples, held_out = search.examples, search.held_out
    # Random folds differ from the whole only by chance, in a way that would lower the baseline.
    guesses = baseline(examples, held_out.rows.size)
    if len(search.splits) == 1 or examples.times is not None:
        guesses = np.concatenate([baseline(examples.take(a), len(b)) for a, b in search.splits])
    answers = [decide(guesses, None)]
    if (positive := held_out.score.positive) is not None and held_out.score.name != "accuracy":
        answers.append(np.full(len(guesses), positive))  # which has the better F1 and recall
    return max(held_out.score_of(Answers(guesses, predicted)) for predicted in answers)


def _held_out(rows: Examples, answers: Answers, table: Table, target: Target) -> dict[str, Any]:
    count = min(_KEPT_ROWS, _KEPT_VALUES // max(rows.n_classes, 1))
    kept = np.argsort(rows.points, kind="stable")[:count]
    kept = kept[np.argsort(rows.rows[kept], kind="stable")]
    held_out = {"rows": table.rows[rows.rows[kept]], "weights": rows.weights[kept]}
    if not rows.n_classes:
        return held_out | {"actual": rows.y[kept], "predicted": answers.predicted[kept]}
    return held_out | {
        "actual": target.classes[rows.y[kept]],
        "predicted": target.classes[answers.predicted[kept]],
        "probabilities": answers.outputs[kept],
    }


def _validation(outcome: Outcome, search: Search) -> str:
    rows, other = search.held_out.rows, outcome.other_score
    column = f" of '{other.column}'" if other and other.column else ""
    words = counted(rows.size, "held-out row")
    if len(search.splits) > 1:
        words += f" in {len(search.splits)} folds"
    if other and other.kind == "near copies":
        words += ", whose near copies were not trained on"
    elif rows.groups is not None:
        words += f", from groups{column} that were not trained on"
    if rows.times is not None:
        words += ", later than the rows trained on" + (
            f" by '{other.column}'" if column and other else ""
        )
    return words
