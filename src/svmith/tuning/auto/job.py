"""The steps of an Auto estimator's fit, and the share of the budget that each gets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.findings import Finding
from svmith.data.columns import Columns
from svmith.kernels import Indices, Vector
from svmith.runtime.threads import single_threaded_blas
from svmith.tuning.auto import results
from svmith.tuning.auto.budget import Budget, row_cost
from svmith.tuning.auto.choice import MOST_CLASSES, Choice, Chooser, search_cost
from svmith.tuning.auto.examples import Target, gather
from svmith.tuning.auto.fitting import Fitter
from svmith.tuning.auto.judge import Judge
from svmith.tuning.auto.setting import Wishes
from svmith.tuning.auto.splits import FOLDS, Folds, Split, asked_splits, hold_out, inner_splits
from svmith.tuning.auto.tables import Encoded, encode
from svmith.tuning.auto.trials import Trials

_NESTED_ROWS = 1200  # up to here one held-out part would give too rough a score
_SEARCH_SECONDS, _FIT_SECONDS = 8.0, 60.0  # nominal, without max_time
_SEARCH_SHARE, _CHECK_SHARE, _USABLE_SHARE = 0.35, 0.2, 0.95  # of max_time


class _Fold(NamedTuple):
    """A model that was fitted without the `test` rows, and its outputs there."""

    test: Indices
    outputs: Vector
    exact: results.Exact | None  # if the model is a small one
    fitter: Fitter
    model: Any
    seconds: float


class Job:
    """One fit. The clock starts when the job is made."""

    def __init__(self, wishes: Wishes, progress: Callable[[float, str], object] | None) -> None:
        self.wishes, self._progress, self._done = wishes, progress, 0.0
        seconds = _USABLE_SHARE * (wishes.max_time or np.inf)
        self._timed = bool(np.isfinite(seconds))
        self._whole = Budget(seconds, timed=self._timed)
        self._notes: list[str] = []

    def run(
        self, columns: Columns, target: Target, groups: Any, times: Any, lines: Any
    ) -> dict[str, Any]:
        """The fitted attributes."""
        self._judge = Judge(self.wishes.scoring, target.classes)
        self._tell(0.0, "Preparing the columns")
        with single_threaded_blas():
            encoded = encode(columns, target.weights, self.wishes.roles, self.wishes.missing)
            examples = gather(columns, encoded, target, groups, times, self.wishes.random_state)
            some = examples.sampled(2000)
            self._judge.check(some.y, results.baseline(some, some.size))
            self._examples, self._width = examples, row_cost(encoded.X)
            findings = self._check(target, encoded, lines)
            del encoded
            self._noisy = any(
                item["kind"] == "mislabeled_rows" and item["importance"] == "warning"
                for item in findings
            )
            asked = None
            if self.wishes.cv is not None:
                asked = asked_splits(self.wishes.cv, examples, target, groups)
            self._is_nested = self._is_small()
            if self._is_nested:
                splits, folds, choice = self._nested(asked)
            else:
                splits, folds, choice = self._in_turn(
                    hold_out(examples) if asked is None else asked
                )
            fitter, model = self._final(choice, folds)
            fitted = results.scores(examples, target, splits, folds, self._judge, model)
        fitted |= results.model(fitter, model, target)
        notes = results.notes(fitted, examples, target, fitter, self.wishes) + self._notes
        if unlike := sum(fold.fitter.choice.repaired != choice.repaired for fold in folds):
            notes.append(
                f"It was a close call whether to weight the classes equally: {unlike} of the "
                f"{len(folds)} scored models chose otherwise, so the score fits this one loosely. "
                "Fix the class weights, or tune for balanced_accuracy."
            )
        self._tell(1.0, "Done")
        return fitted | {"findings_": findings, "notes_": notes}

    def _tell(self, done: float, words: str) -> None:
        self._done = max(self._done, done)
        if self._progress:
            self._progress(self._done, words)

    def _budget(self, share: float, nominal: float) -> Budget:
        """A share of the time that is left, or without `max_time` some nominal seconds."""
        return self._whole.part(share) if self._timed else Budget(nominal, timed=False)

    def _chooser(self, first: float, last: float) -> Chooser:
        def report() -> None:  # the number of trials is not known, so the end is only approached
            done = max(self._done, first)
            self._tell(done + 0.04 * (last - done), "Searching for the best setting")

        return Chooser(self._judge, self.wishes, self._noisy, report)

    def _check(self, target: Target, encoded: Encoded, lines: Any) -> list[Finding]:
        if not self.wishes.check:
            return []
        n_rows = min(int(np.count_nonzero(target.weights)), 8000)
        nominal = 0.03 + n_rows * (1e-4 + 5e-7 * self._width) + 1e-7 * encoded.X.size
        if nominal > _CHECK_SHARE * self._whole.remaining:
            self._notes.append("max_time left no room to check the data. Run `svmith check` on it.")
            return []
        self._tell(0.03, "Checking the data")
        y, task = target.y, "regression"
        if len(target.classes):
            y, task = target.classes[y], "classification"
        fixed = None if self.wishes.class_weight == "auto" else self.wishes.class_weight
        return encoded.findings(y, task, lines, fixed, self.wishes.n_jobs)

    def _is_small(self) -> bool:
        size, k = self._examples.size, self._examples.n_classes
        cost = search_cost(int(0.6 * size), k, self._width, 10)
        affordable = cost < self._budget(0.5, _SEARCH_SECONDS).remaining
        return size <= 50 or (size <= _NESTED_ROWS and k <= MOST_CLASSES and affordable)

    def _nested(self, asked: list[Split] | None) -> tuple[list[Split], list[_Fold], Choice]:
        """Score every row, with a search for each fold. The searches share their fits."""
        examples = self._examples
        if asked is None:
            nests = Folds(examples, FOLDS).nested()
            overall = [split for _, inner in nests for split in inner]
            if examples.times is not None or len(np.unique(examples.units)) < 30:
                overall = Folds(examples, FOLDS).splits()
        else:
            nests, overall = [(s, inner_splits(examples, s.train)) for s in asked], asked
        everything = [*overall, *(split for _, inner in nests for split in inner)]
        share = 0.3 if self.wishes.max_centers else 0.7
        budget = self._budget(share, 3 * _SEARCH_SECONDS * max(1, len(nests) / FOLDS))
        trials = Trials(examples, everything, budget, self.wishes.n_jobs, nested=True)
        choices = []
        for at, splits in enumerate([*(inner for _, inner in nests), overall]):
            trials.reserve = max(budget.remaining, 0) * (1 - 1 / (len(nests) + 1 - at))
            choices.append(self._chooser(0.1, 0.8).on(trials, splits))
        choice = choices.pop()
        folds: list[_Fold] = []
        for at, ((split, _), own) in enumerate(zip(nests, choices, strict=True)):
            if folds and self._timed and self._whole.remaining < 2.5 * folds[-1].seconds:
                break
            self._tell(0.8 + 0.15 * at / len(nests), "Scoring on held-out rows")
            budget = self._budget(1 / (len(nests) - at + 1), _FIT_SECONDS)
            folds.append(self._assess(split, own, budget, pilots=False))
        return [split for split, _ in nests[: len(folds)]], folds, choice

    def _in_turn(self, splits: list[Split]) -> tuple[list[Split], list[_Fold], Choice]:
        """Search, fit and score one split after the other. The largest one's setting is kept."""
        examples, folds, choices = self._examples, [], []
        splits = sorted(splits, key=lambda split: -len(split.train))
        # A model that lacks a class cannot stand in for the final fit, which then needs its share.
        must_refit = any(len(np.unique(examples.y[a])) < examples.n_classes for a, _ in splits[:1])
        for at, split in enumerate(splits):
            left, before = len(splits) - at, self._whole.remaining
            first, span = 0.1 + 0.7 * at / len(splits), 0.7 / len(splits)
            budget = self._budget(_SEARCH_SHARE / left, _SEARCH_SECONDS)
            chooser = self._chooser(first, first + 0.7 * span)
            train = examples.take(split.train)
            choices.append(chooser.on_samples(train, self._width, budget))
            self._tell(first + 0.7 * span, "Scoring on held-out rows")
            # If time is short, one good fit on most rows is worth more than two hurried ones.
            budget = self._budget(0.95 / (left + must_refit), _FIT_SECONDS)
            folds.append(self._assess(split, choices[-1], budget, pilots=True))
            if self._timed and self._whole.remaining < 0.6 * (before - self._whole.remaining):
                break
        if not choices:
            budget = self._budget(_SEARCH_SHARE, _SEARCH_SECONDS)
            choices = [self._chooser(0.1, 0.8).on_samples(examples, self._width, budget)]
        return splits[: len(folds)], folds, choices[0]

    def _assess(self, split: Split, choice: Choice, budget: Budget, *, pilots: bool) -> _Fold:
        began, test = budget.remaining, self._examples.take(split.test)
        fitter = Fitter(self._examples.take(split.train), choice, self.wishes)
        X, limit = fitter.plan.transform(test.columns()), self.wishes.max_centers
        part = budget.part(0.35) if limit and self._timed else budget
        model = fitter.largest_exact(part) if pilots else fitter.exact(part)
        outputs, n_rows = fitter.outputs(model, X), model.shape_fit_[0]
        too_large = len(model.support_) * self._examples.size / len(split.train) > (limit or np.inf)
        out_of_time = self._timed and budget.remaining < fitter.least_small_seconds
        if not too_large and (n_rows == len(split.train) or out_of_time):
            return _Fold(split.test, outputs, None, fitter, model, began - budget.remaining)
        self._tell(self._done, "Fitting a small model")
        began, small = budget.remaining, fitter.small(budget.part(0.95), limit)
        small_outputs, seconds = fitter.outputs(small, X), began - budget.remaining
        scores = [self._judge.score(test.y, x, test.weights) for x in (outputs, small_outputs)]
        if not too_large and scores[0] > scores[1]:
            if larger := fitter.larger_exact(budget.part(0.95)):
                model, outputs = larger, fitter.outputs(larger, X)
            self._notes.append(
                f"A small model of all the training rows scored lower: {scores[1]:.4g}."
            )
            return _Fold(split.test, outputs, None, fitter, model, seconds)
        exact = results.Exact(outputs, len(model.support_), n_rows)
        return _Fold(split.test, small_outputs, exact, fitter, small, seconds)

    def _final(self, choice: Choice, folds: list[_Fold]) -> tuple[Fitter, Any]:
        """The model on all rows, or if there is no time for that, the one that was scored."""
        self._tell(0.8, "Fitting on all rows")
        scored, limit = folds[0] if folds else None, self.wishes.max_centers
        reduced = False  # whether the scored model had to make do with a sample or few centers
        if scored and not self._is_nested:
            n_rows, power = scored.fitter.examples.size, 1 if scored.exact else 2
            late = self._whole.remaining < scored.seconds * (self._examples.size / n_rows) ** power
            hurried = late or scored.model.shape_fit_[0] < n_rows
            if hurried and self._knows_all(scored.model):
                return scored.fitter, scored.model
            reduced = hurried or scored.exact is not None
        fitter = Fitter(self._examples, choice, self.wishes)
        if scored and reduced:
            if scored.exact:
                return fitter, fitter.small(self._whole, limit, scored.model.gamma_)
            return fitter, fitter.exact(self._whole, scored.model.shape_fit_[0])
        model = fitter.exact(self._whole.part(0.4) if limit else self._whole)
        if len(model.support_) > (limit or np.inf):
            return fitter, fitter.small(self._whole, limit)
        cut_short = model.fit_status_ and self._whole.remaining <= 0
        if scored and cut_short and self._knows_all(scored.model):
            return scored.fitter, scored.model
        return fitter, model

    def _knows_all(self, model: Any) -> bool:
        return len(getattr(model, "classes_", ())) == self._examples.n_classes
