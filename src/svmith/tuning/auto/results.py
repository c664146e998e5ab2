"""What a finished job leaves on its estimator: plain arrays, numbers and words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.checks.finding import counted
from svmith.estimators.base import adopt_model, model_of
from svmith.kernels import Vector
from svmith.tuning.auto.examples import Examples, Target
from svmith.tuning.auto.fitting import Fitter
from svmith.tuning.auto.judge import Judge
from svmith.tuning.auto.setting import Wishes
from svmith.tuning.auto.splits import Split

_KEPT_ROWS, _KEPT_VALUES = 5000, 100_000


class Exact(NamedTuple):
    """The exact model that a small one is compared with."""

    outputs: Vector
    centers: int
    rows: int


def is_small(estimator: Any) -> bool:
    return hasattr(estimator, "centers_")


def baseline(train: Examples, n_rows: int) -> Vector:
    """The outputs of a model that ignores X: the classes' shares, or the mean."""
    if not train.n_classes:
        return np.full(n_rows, np.average(train.y, weights=train.weights))
    totals = np.bincount(train.y, train.weights, train.n_classes)
    return np.tile(totals / totals.sum(), (n_rows, 1))


def scores(
    examples: Examples,
    target: Target,
    splits: Sequence[Split],
    folds: Sequence[Any],
    judge: Judge,
    estimator: Any,
) -> dict[str, Any]:
    if not is_small(estimator):  # then its score is that of the folds' exact models
        folds = [fold._replace(outputs=(fold.exact or fold).outputs, exact=None) for fold in folds]
    test = examples.take(np.concatenate([np.empty(0, np.intp), *(s.test for s in splits)]))
    outputs = np.concatenate([baseline(examples, 0), *(fold.outputs for fold in folds)])
    score = error = plain = np.nan
    exact = None
    if folds:
        score = judge.score(test.y, outputs, test.weights)
        # Rows close in time are alike, so there the jackknife leaves out whole periods.
        units: Any = test.times if test.times is not None and test.groups is None else test.units
        error = judge.standard_error(test.y, outputs, test.weights, units)
        # Random folds differ from the whole only by chance, in a way that would lower the baseline.
        guesses = baseline(examples, test.size)
        if len(splits) == 1 or examples.times is not None:
            guesses = np.concatenate([baseline(examples.take(a), len(b)) for a, b in splits])
        plain = judge.score(test.y, guesses, test.weights)
    if compared := [fold.exact for fold in folds if fold.exact]:
        others = np.concatenate([(fold.exact or fold).outputs for fold in folds])
        exact = {
            "score": judge.score(test.y, others, test.weights),
            "centers": int(np.mean([item.centers for item in compared])),
            "rows": int(np.mean([item.rows for item in compared])),
        }
    count = min(_KEPT_ROWS, _KEPT_VALUES // max(examples.n_classes, 1))
    kept = np.argsort(test.points, kind="stable")[:count]
    kept = kept[np.argsort(test.rows[kept], kind="stable")]
    held_out = {"rows": test.rows[kept], "weights": test.weights[kept]}
    if examples.n_classes:
        held_out["actual"] = target.classes[test.y[kept]]
        held_out["predicted"] = target.classes[outputs[kept].argmax(axis=1)]
        held_out["probabilities"] = outputs[kept]
    else:
        held_out |= {"actual": test.y[kept], "predicted": outputs[kept]}
    return {
        "cv_score_": score,
        "cv_error_": error,
        "baseline_score_": plain,
        "scoring_": judge.name,
        "validation_": _validation(test, len(splits)),
        "held_out_": held_out,
        "exact_": exact,
        "n_rows_": int(np.count_nonzero(target.weights)),
    }


def model(fitter: Fitter, estimator: Any, target: Target) -> dict[str, Any]:
    """The model's own attributes. A classifier gets the user's labels back here."""
    setting, trials = fitter.setting, fitter.choice.trials
    small = is_small(estimator)
    best: dict[str, Any] = {
        "scale": setting.scale,
        "kernel": setting.kernel,
        "C": float(estimator.C_ if small else setting.C),
        "gamma": float(estimator.gamma_ if small else setting.gamma) if setting.gamma else None,
    }
    fitted: dict[str, Any] = {}
    if len(target.classes):
        fitted["classes_"] = classes = target.classes[estimator.classes_]
        labeled = replace(model_of(estimator), classes=classes, support=estimator.support_)
        adopt_model(estimator, labeled)
        if estimator.class_weight:
            labels = target.classes.tolist()
            estimator.class_weight = {
                labels[c]: float(w) for c, w in estimator.class_weight.items()
            }
        best |= {"class_weight": estimator.class_weight, "denoise": not fitter.trusted.all()}
    else:
        best["epsilon"] = float(estimator.epsilon)
    by_scale: dict[str, float] = {}
    for trial in trials:
        if trial["rows"] == trials[0]["rows"] and np.isfinite(trial["score"]):
            by_scale[trial["scale"]] = max(trial["score"], by_scale.get(trial["scale"], -np.inf))
    return fitted | {
        "best_params_": best,
        "best_estimator_": estimator,
        "plan_": fitter.plan.with_profile(
            fitter.examples.source.take(np.sort(fitter.examples.rows))
        ),
        "n_centers_": len(estimator.support_),
        "trials_": [trial | {"gamma": trial["gamma"] or None} for trial in trials],
        "scaling_scores_": by_scale,
    }


def notes(
    fitted: dict[str, Any], examples: Examples, target: Target, fitter: Fitter, wishes: Wishes
) -> list[str]:
    estimator, name, choice = fitted["best_estimator_"], fitted["scoring_"], fitter.choice
    score, exact, found = fitted["cv_score_"], fitted["exact_"], []
    small, n_fitted = is_small(estimator), estimator.shape_fit_[0]
    more_time = "Raise max_time" if wishes.max_time else "Give a generous max_time"
    if target.n_gaps:
        found.append(f"Left out {counted(target.n_gaps, 'row')} without a target.")
    if n_copies := fitted["n_rows_"] - len(np.unique(examples.points)):
        found.append(
            f"Found {counted(n_copies, 'row')} with the same columns as another. No row was "
            "scored by a model that had seen its copy."
        )
    if choice.repaired:
        found.append(
            f"The setting with the best {name} predicts one class for nearly every row. This model "
            f"weights the classes equally instead: it finds the rare ones, at some cost in {name}. "
            "Its probabilities are those of classes of equal size."
        )
    elif score <= fitted["baseline_score_"] + np.nan_to_num(fitted["cv_error_"]):
        found.append(
            "The model does not clearly beat the baseline on held-out rows. The columns may say "
            "little about the target, or the rows may be too few."
        )
    if n_removed := int((fitter.trusted == 0).sum()):
        found.append(
            f"The labels look noisy. The fit leaves out {counted(n_removed, 'row')} among other "
            "classes, which scored better than keeping them."
        )
    if small and not wishes.max_centers:
        found.append(
            f"An exact fit on {examples.size:,} rows would take too long, so this is a small "
            f"model. {more_time} for the exact one."
        )
    if small and exact:
        found.append(
            f"With {counted(fitted['n_centers_'], 'center')}, the held-out {name} is {score:.4g}. "
            f"An exact model of {exact['rows']:,} rows, with {exact['centers']:,} support vectors, "
            f"has {exact['score']:.4g}: a difference of {score - exact['score']:+.2g}."
        )
    elif small and not np.isnan(score):
        found.append(
            "Only the fit on all rows exceeded max_centers, so the score is an exact model's. "
            "Lower max_centers a little to have a small one scored."
        )
    elif wishes.max_centers and not small:
        found.append(
            f"The exact model has only {counted(fitted['n_centers_'], 'support vector')}, so "
            "max_centers costs nothing."
        )
    if n_fitted < examples.size:
        found.append(
            f"A fit on all {examples.size:,} rows would take too long. This model was fitted on "
            f"{n_fitted:,}. {more_time} to fit on all."
        )
    if choice.hurried:
        found.append(f"The search was cut short. {more_time} for a better setting.")
    if estimator.fit_status_:
        remedy = more_time if wishes.max_time else "Lower C, or scale the columns"
        found.append(f"The fit stopped short of its optimum. {remedy}.")
    if np.isnan(score) and len(fitted["held_out_"]["rows"]):
        found.append(f"The {name} of the held-out predictions is undefined. Choose another score.")
    elif np.isnan(score):
        found.append(
            "There is no score: no fold has both rows to learn from and different rows to test on."
        )
    return found


def _validation(test: Examples, n_splits: int) -> str:
    words = counted(test.size, "held-out row")
    if n_splits > 1:
        words += f" in {n_splits} folds, each with its own search"
    if test.groups is not None:
        words += ", from groups that were not trained on"
    if test.times is not None:
        words += ", later than the rows trained on"
    return words
