"""What a user should know about a fit, in plain words."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from svmith.analysis.checks.finding import counted
from svmith.data.names import listing
from svmith.tuning.auto.held_out import Answers
from svmith.tuning.auto.job import Outcome
from svmith.tuning.auto.results import Attributes
from svmith.tuning.auto.settings import Request
from svmith.tuning.auto.target import Target, is_long_tailed

_FEW_FOUND = 0.25  # of the positive rows
_SETTLE = {
    "group": "Rows with the same '{0}' are alike, so the score is that of new values of it. On a "
    "random split, the {1} is {2:.4g}. Pass `groups` to confirm that new rows will have new "
    "values, or `independent=True` if they will have known ones.",
    "time": "Rows that are close in '{0}' are alike, so the score is that of later rows. On a "
    "random split, the {1} is {2:.4g}. Pass `times` to confirm that new rows will be later, or "
    "`independent=True` if they will lie among these.",
    "near copies": "Many rows are near copies of others, so the score is that of rows without "
    "any. On a random split, the {1} is {2:.4g}. Pass `independent=True` if new rows will be near "
    "copies of these too.",
    "copies": "On a random split, which lets copies meet, the {1} is {2:.4g}. Pass "
    "`independent=True` if new rows will repeat these too.",
}


def write_notes(
    outcome: Outcome, fitted: Attributes, target: Target, request: Request
) -> list[str]:
    """Return the notes on the data, on the score and on the model's size, in that order."""
    more_time = "Raise max_time" if request.max_time else "Give a generous max_time"
    return [
        *_on_rows(outcome, fitted, target),
        *_on_score(outcome, fitted, request),
        *_on_sign(outcome, fitted),
        *_on_effort(outcome, fitted, request, more_time),
        *_on_size(outcome, fitted, request),
    ]


def _on_rows(outcome: Outcome, fitted: Attributes, target: Target) -> Iterator[str]:
    examples, other = outcome.examples, outcome.other_score
    if target.n_missing:
        yield f"Left out {counted(target.n_missing, 'row')} without a target."
    settle = (
        _SETTLE[other.kind].format(other.column, fitted["scoring_"], other.score) if other else ""
    )
    if (
        n_copies := fitted["n_rows_"] - len(np.unique(examples.points))
    ) > 0 and outcome.kept_copies_apart:
        note = (
            f"Found {counted(n_copies, 'row')} with the same columns as another. No row was "
            "scored by a model that had seen its copy."
        )
        yield f"{note} {settle}" if other and other.kind == "copies" else note
    if other and other.kind != "copies":
        yield settle
    if not outcome.fit.n_removed:
        return
    removed = counted(outcome.fit.n_removed, "row")
    if examples.n_classes:
        yield f"The fit leaves out {removed} among other classes, whose labels look wrong."
        return
    sizes = examples.weights * abs(examples.y / abs(examples.y).max())
    note = (
        f"The fit leaves out {removed} whose targets lie far outside the others' range of "
        f"{examples.tame[0]:.4g} to {examples.tame[1]:.4g}. They make up "
        f"{sizes[examples.is_wild].sum() / sizes.sum():.0%} of the target's total, which the "
        "predictions will lack. Pass `denoise=False` to keep them."
    )
    held = fitted["held_out_"]
    tame = (examples.tame[0] <= held["actual"]) & (held["actual"] <= examples.tame[1])
    if tame.any() and not tame.all():
        answers = Answers(held["predicted"][tame], held["predicted"][tame])
        score = outcome.score(held["actual"][tame], *answers, held["weights"][tame])
        name = fitted["scoring_"]
        note += f" They still count in the score. Without them, the {name} is {score:.4g}."
    yield note


def _on_score(outcome: Outcome, fitted: Attributes, request: Request) -> Iterator[str]:
    score, held = fitted["cv_score_"], fitted["held_out_"]
    if np.isnan(score):
        if len(held["rows"]):
            name = fitted["scoring_"]
            yield f"The {name} of the held-out predictions is undefined. Choose another score."
        else:
            yield "There is no score: no fold has rows to learn from and other rows to test on."
    elif note := _on_rare_class(outcome, fitted, request):
        yield note
    elif score <= fitted["baseline_score_"] + np.nan_to_num(fitted["cv_error_"]):
        yield "The model does not clearly beat the baseline on held-out rows. " + _why_no_gain(
            outcome, fitted, request
        )
    if outcome.search and outcome.examples.n_classes:
        unscored = np.delete(fitted["classes_"], np.unique(outcome.search.held_out.rows.y))
        if len(unscored):
            names = listing(list(map(str, unscored)))
            yield f"The score says nothing about {names}, of which no row could be held out."


def _why_no_gain(outcome: Outcome, fitted: Attributes, request: Request) -> str:
    examples, held = outcome.examples, fitted["held_out_"]
    has_costs = examples.n_classes and (request.threshold or np.ptp(examples.class_weights))
    if not has_costs or fitted["scoring_"] != "accuracy":
        return "The columns may say little about the target, or the rows may be too few."
    is_right = held["actual"] == held["predicted"]
    codes = np.unique(held["actual"], return_inverse=True)[1]
    recalls = np.bincount(codes, held["weights"] * is_right) / np.bincount(codes, held["weights"])
    return (
        "The given class weights or threshold trade accuracy for recall. The balanced accuracy is "
        f"{recalls.mean():.2f}, where {1 / len(recalls):.2f} is chance."
    )


def _on_sign(outcome: Outcome, fitted: Attributes) -> Iterator[str]:
    examples, predicted = outcome.examples, fitted["held_out_"]["predicted"]
    if examples.n_classes or not (predicted < 0).any() or not is_long_tailed(examples.y):
        return
    yield (
        f"The target is never negative, but {(predicted < 0).sum():,} of {len(predicted):,} "
        "held-out predictions are. `target_transform='log'` prevents that."
    )


def _on_rare_class(outcome: Outcome, fitted: Attributes, request: Request) -> str:
    """Say so if the most accurate decisions hardly ever name the rarer of two classes."""
    held = fitted["held_out_"]
    if outcome.score.positive is None or fitted["threshold_"] != 0.5 or request.threshold:
        return ""
    weights = held["weights"]
    totals = [weights @ (held["actual"] == label) for label in fitted["classes_"]]
    rare = int(np.argmin(totals))
    label = fitted["classes_"][rare]
    is_rare = held["actual"] == label
    if not 0 < 2 * totals[rare] < totals[1 - rare]:
        return ""
    found = weights @ (is_rare & (held["predicted"] == label)) / totals[rare]
    if found >= _FEW_FOUND:
        return ""
    auc = roc_auc_score(is_rare, held["probabilities"][:, rare], sample_weight=weights)
    direction = "lower" if rare == outcome.score.positive else "higher"
    return (
        f"The model finds {found:.0%} of the held-out '{label}' rows, because few rows are more "
        f"likely '{label}' than not. Its probabilities rank the rows with an AUC of {auc:.2f}, "
        f"where 0.5 is chance. To find more, at the price of false alarms, set a {direction} "
        "`threshold` or tune for another `scoring`, such as balanced_accuracy."
    )


def _on_effort(
    outcome: Outcome, fitted: Attributes, request: Request, more_time: str
) -> Iterator[str]:
    fit, n_rows = outcome.fit, outcome.examples.size
    if outcome.findings is None:
        yield "max_time left no room to check the data. Run `svmith check` on it."
    if outcome.setting.small and not request.max_centers:
        if outcome.exact:
            yield (
                f"An exact fit on {n_rows:,} rows would take too long, so this is a small model. "
                f"{more_time} for the exact one."
            )
        else:
            yield (
                f"A function for each pair of {outcome.examples.n_classes:,} classes would take "
                "too long, so this is a small model, which has one for each class."
            )
    if fit.n_rows < n_rows:
        yield (
            f"A fit on all {n_rows:,} rows would take too long. This model was fitted on "
            f"{fit.n_rows:,}. {more_time} to fit on all."
        )
    if outcome.search and outcome.search.was_cut_short:
        yield f"The search was cut short. {more_time} for a better setting."
    if not fit.converged:
        remedy = more_time if request.max_time else "Lower C, or scale the columns"
        yield f"The fit stopped short of its optimum. {remedy}."


def _on_size(outcome: Outcome, fitted: Attributes, request: Request) -> Iterator[str]:
    score, exact, n_centers = fitted["cv_score_"], fitted["exact_"], fitted["n_centers_"]
    if exact:
        yield (
            f"With {counted(n_centers, 'center')}, the held-out {fitted['scoring_']} is "
            f"{score:.4g}. An exact model of {exact['rows']:,} rows, with {exact['centers']:,} "
            f"support vectors, has {exact['score']:.4g}: a difference of "
            f"{score - exact['score']:+.2g}."
        )
    elif request.max_centers and outcome.setting.candidate.one_vs_rest:
        yield "A linear model has no centers, so max_centers has no effect."
    elif request.max_centers and not outcome.setting.small:
        yield (
            f"The exact model has only {counted(n_centers, 'support vector')}, so max_centers "
            "costs nothing."
        )
    elif outcome.setting.small and outcome.search and not outcome.search.best.setting.small:
        yield (
            "Only the fit on all rows exceeded max_centers, so the score is an exact model's. "
            "Lower max_centers a little to have a small one scored."
        )
