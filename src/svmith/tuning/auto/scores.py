"""The requested score of held-out outputs, and the decision rule that serves it."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.data.names import listing
from svmith.data.targets import match_labels
from svmith.kernels import Indices, Vector
from svmith.tuning.auto.settings import Request
from svmith.tuning.auto.target import Target
from svmith.tuning.scoring import CLASS_METRICS, Scorer

SQUARED_ERRORS = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error")
_AFFIRMATIVE = ("1", "true", "yes")
_N_THRESHOLDS = 25


def log_odds(probabilities: Vector) -> Vector:
    """Return the second class's log odds, or with more classes the log probability of each."""
    logs = np.log(probabilities.clip(1e-300))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


def threshold_costs(threshold: float, positive: int) -> Vector:
    """Return the two classes' costs that predict `positive` from this probability on."""
    return np.where(np.arange(2) == positive, 1 - threshold, threshold * (1 - 1e-12))


def positive_class(target: Target, asked: Any) -> int:
    """Return which of two classes is positive: as asked, or 1, true or yes, or else the rarer."""
    labels = target.classes.tolist()
    if asked is not None:
        place = labels.index(asked) if asked in labels else match_labels([asked], labels)[0]
        if place < 0:
            raise ValueError(
                f"The positive class {asked!r} is not one of the labels. Choose one of "
                f"{listing(list(map(str, labels)))}."
            )
        return int(place)
    words = [str(label).strip().lower().removesuffix(".0") for label in labels]
    named = [place for place, word in enumerate(words) if word in _AFFIRMATIVE]
    totals = np.bincount(target.y, target.weights, 2)
    return named[0] if len(named) == 1 else int(totals[1] <= totals[0])


class Score:
    """One score. Outputs are the probabilities of all classes, or a regression's predictions."""

    def __init__(self, request: Request, target: Target) -> None:
        self._request = request
        self._n_classes = len(target.classes)
        self._class_weights = target.class_weights
        self.positive = positive_class(target, request.positive) if self._n_classes == 2 else None
        for name in ("positive", "threshold"):
            if self.positive is None and getattr(request, name) is not None:
                raise ValueError(
                    f"{name} applies to two classes, and the target has {self._n_classes}. Leave "
                    "it out, or use class_weight."
                )
        labels = target.classes if self._n_classes else None
        # A named score takes the second of two numbered classes as the positive one.
        self._order = np.arange(self._n_classes)
        if self._n_classes and not callable(request.scoring):
            labels = np.arange(self._n_classes)
            self._order = labels[::-1] if self.positive == 0 else labels
        self._scorer = Scorer(request.scoring, labels)
        self.name = self._scorer.name

    def by_accuracy(self, n_classes: int) -> Score:
        """Return the default score for a problem with only so many of the classes."""
        target = Target(np.empty(0), np.empty(0), np.arange(n_classes), np.ones(n_classes), 0)
        return Score(self._request._replace(scoring=None), target)

    def check(self, y: NDArray[Any], outputs: Vector) -> None:
        """Refuse a score that does not suit the target, before any work is done."""
        try:
            self._call(y, outputs, decide(outputs, None), np.ones(len(y)))
        except (ValueError, AttributeError) as error:
            task = f"{self._n_classes} classes" if self._n_classes else "this regression"
            others = "f1_macro, roc_auc_ovr or accuracy" if self._n_classes else "r2"
            raise ValueError(
                f"The score '{self.name}' cannot be used for {task}. Choose another, such as "
                f"{others}. ({str(error).splitlines()[0]})"
            ) from error

    def __call__(
        self, y: NDArray[Any], outputs: Vector, predicted: NDArray[Any], weights: Vector
    ) -> float:
        """Return the score, or NaN where it is undefined."""
        try:
            return self._call(y, outputs, predicted, weights)
        except ValueError:
            # Scores of probabilities want every class among the rows.
            absent = np.setdiff1d(np.arange(self._n_classes), y)
            if not len(absent):
                return np.nan
            outputs = np.r_[outputs, np.eye(self._n_classes)[absent]]
            weights = np.r_[weights, np.full(len(absent), 1e-9 * weights.min())]
            return self(np.r_[y, absent], outputs, np.r_[predicted, absent], weights)

    def without_each(self, blocks: Indices, *arrays: NDArray[Any]) -> Vector:
        """Return the score without each block of rows in turn, as the jackknife needs it."""
        rests = (blocks != block for block in np.unique(blocks))
        return np.array(
            [self(*(x[rest] for x in arrays)) if rest.any() else np.nan for rest in rests]
        )

    def standard_error(self, blocks: Indices, *arrays: NDArray[Any]) -> float:
        """Return the jackknife's estimate, or NaN if the rows form one block."""
        scores = self.without_each(blocks, *arrays)
        scores = scores[np.isfinite(scores)]
        if len(scores) < 2:
            return np.nan
        error = float(np.sqrt((len(scores) - 1) * scores.var()))
        # A share of 0 or 1 has no spread, and is still not certain.
        return max(error, 1 / (len(blocks) + 2)) if self.name in CLASS_METRICS else error

    def costs(
        self, y: Indices, probabilities: Vector, weights: Vector, rates: Vector
    ) -> Vector | None:
        """Return the factors on the probabilities that decide a class, or None if all are 1.

        `rates` are the classes' shares of the table. The rest are held-out rows, on which the
        costs are tuned if neither the user nor theory gives them.
        """
        if self._request.threshold is not None:
            return threshold_costs(self._request.threshold, self.positive or 0)
        if np.ptp(self._class_weights):
            return self._class_weights
        if self.name == "balanced_accuracy":
            return 1 / rates
        if self.name == "accuracy" or len(np.unique(y)) < 2:
            return None
        if self.positive is None:  # from equal costs to those of balanced accuracy
            options = [rates**-power for power in np.linspace(0, 1, 5)]
        else:
            # Half of the thresholds part the positive rows evenly, and half of them all rows.
            chances = probabilities[:, self.positive]
            levels = (np.arange(_N_THRESHOLDS // 2) + 0.5) / (_N_THRESHOLDS // 2)
            cuts = [np.quantile(x, levels) for x in (chances, chances[y == self.positive])]
            options = [
                threshold_costs(cut, self.positive)
                for cut in np.sort(np.concatenate(cuts)).clip(1e-9, 1 - 1e-9)
            ]

        def score(costs: Vector) -> float:
            return self(y, probabilities, decide(probabilities, costs), weights)

        if score(options[0]) == score(options[-1]) == score(options[len(options) // 2]):
            return None  # the score does not look at the predicted classes
        scores = np.nan_to_num([score(costs) for costs in options], nan=-np.inf)
        # Neighboring costs share their luck, so the best stretch beats the best point.
        smoothed = np.convolve(np.pad(scores, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        return options[int(smoothed.argmax())]

    def _call(
        self, y: NDArray[Any], outputs: Vector, predicted: NDArray[Any], weights: Vector
    ) -> float:
        answers = {"predict": predicted}
        if self._n_classes:
            y = self._order[y]
            answers["predict"] = self._order[predicted]
        if self._scorer.metric:
            return self._scorer(y, weights, answers)
        if self._n_classes:
            answers["predict_proba"] = outputs[:, self._order]
            answers["decision_function"] = log_odds(answers["predict_proba"])
        with warnings.catch_warnings(action="ignore"):  # about undefined parts of a score
            try:
                return self._scorer(y, weights, answers)
            except TypeError:  # a scorer that takes no weights
                return self._scorer(y, np.ones(len(y)), answers)


def decide(outputs: Vector, costs: Vector | None) -> NDArray[Any]:
    """Return the class with the largest probability times its cost, or a regression's outputs."""
    if outputs.ndim == 1:
        return outputs
    return (outputs if costs is None else outputs * costs).argmax(axis=1)
