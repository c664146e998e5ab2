"""The steps of an Auto estimator's fit, and the share of the budget that each gets."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.findings import Finding, given_text
from svmith.kernels import Kernel
from svmith.runtime.deadline import Deadline
from svmith.tuning.auto import relatives
from svmith.tuning.auto.budget import Budget, fit_cost
from svmith.tuning.auto.examples import Examples, gather, repeats_are_natural
from svmith.tuning.auto.fitting import Fit, fit_setting, kernel_cost, learn_kernel
from svmith.tuning.auto.held_out import Answers, Trial, baseline
from svmith.tuning.auto.scores import Score
from svmith.tuning.auto.search import Search
from svmith.tuning.auto.settings import Request, Setting, first_settings
from svmith.tuning.auto.splits import Split, asked_splits, default_splits
from svmith.tuning.auto.table import Table
from svmith.tuning.auto.target import Target

_NOMINAL_SECONDS = 120.0  # that a fit without max_time may count for
_USABLE = 0.93  # of max_time; the rest is for what cannot be interrupted
_FIRST_ROWS = 3000  # that every candidate is trained on
_FEWEST_ROWS = 200
_SEARCHED_CLASSES = 40  # the time of a fit grows with the pairs of classes
_PAIRED_CLASSES = 200  # beyond these, coupling the pairs' probabilities is too slow to score
_MOST_HELD_OUT_VALUES = 2e7  # rows x pairs
_GROWTH = 4  # from one sample to the next
_POWERS = 1.6, 2.3  # of the rows, that the time of a fit grows with
_LINEAR_POWERS = 1.0, 1.2
_LEAST_SMALL_SECONDS = 0.5  # that a small model needs, besides its passes over the rows
_TOL = 1e-3

# Shares of the budget that is left.
_CHECK, _EXPLORE, _RELATIVES, _SMALL = 0.15, 0.35, 0.15, 0.25
_CHEAP_FIT = 0.007  # up to which a larger sample gets a search of its own
_PILOT_FIT, _LAST_FIT = 0.2, 0.8


class OtherScore(NamedTuple):
    """The score of a random split, where relatives were kept apart for the stated one."""

    kind: str  # that of a `Relation`, or "copies"
    column: str | None
    score: float


class Outcome(NamedTuple):
    """What a job found. `search` is None if no rows could be held out."""

    examples: Examples
    score: Score
    search: Search | None
    answers: Answers | None  # for the search's held-out rows
    setting: Setting
    fit: Fit
    exact: list[Trial]  # the exact models that a small one was compared with
    other_score: OtherScore | None
    kept_copies_apart: bool
    findings: list[Finding] | None  # None if there was no time to check


def _powers(setting: Setting) -> tuple[float, float]:
    return _LINEAR_POWERS if setting.candidate.one_vs_rest else _POWERS


class Job:
    """One fit. The clock starts when the job is made."""

    def __init__(self, request: Request, progress: Callable[[float, str], object] | None) -> None:
        self._request = request
        self._progress = progress
        self._done = 0.0
        timed = request.max_time is not None and bool(np.isfinite(request.max_time))
        seconds = _USABLE * (request.max_time or 0) if timed else _NOMINAL_SECONDS
        self._budget = Budget(seconds, timed=timed)
        self._exact: list[Trial] = []
        self.tell(0.0, "Preparing the columns")

    def tell(self, done: float, words: str) -> None:
        self._done = max(self._done, done)
        if self._progress:
            self._progress(self._done, words)

    def run(self, table: Table, target: Target, groups: Any, times: Any, lines: Any) -> Outcome:
        request = self._request
        self._score = Score(request, target)
        rows = gather(table, target, groups, times, request.random_state)
        some = rows.sample(2000)
        self._score.check(some.y, baseline(some, some.size))
        findings = self._check(table, target, lines)
        self._noisy_labels = any(
            item["kind"] == "mislabeled_rows" and item["importance"] == "warning"
            for item in findings or ()
        )
        has_columns = not Kernel(request.kernel).is_precomputed
        is_random = groups is None and times is None and isinstance(request.cv, Integral | None)
        # Merging makes a weight of k and k copies the same thing.
        examples = rows.merged()
        are_natural = has_columns and repeats_are_natural(examples)
        if are_natural and is_random:
            examples = examples.with_repeats().as_independent(request.random_state)
        elif are_natural or request.independent:
            examples = rows.as_independent(request.random_state)
        keeps_apart = not (are_natural or request.independent)

        def split(examples: Examples) -> list[Split]:
            if request.cv is None:
                return default_splits(examples)
            return asked_splits(request.cv, examples, table.rows[examples.rows], target, groups)

        search = other = answers = None
        if splits := split(examples):
            search = self._explore(examples, splits)
            if is_random and keeps_apart and has_columns:
                search, other = self._mind_relatives(table, rows, search, split)
            self._grow(search)
            self._shrink(search)
            examples = search.examples
            answers = self._nested_answers(search) or search.held_out.cross_fit(search.contest)
        self.tell(0.9, "Fitting on all rows")
        setting, fit = self._final(examples, search)
        if fit.plan.texts and findings:
            findings = given_text(findings, fit.plan.roles)
        return Outcome(
            examples,
            self._score,
            search,
            answers,
            setting,
            fit,
            self._exact,
            other,
            keeps_apart,
            findings,
        )

    def _nested_answers(self, search: Search) -> Answers | None:
        """Give each of the user's own folds a search of its own, if there is time for that."""
        if self._request.cv is None:
            return None
        budget = self._budget.part(0.5)
        answers: list[Answers] = []
        for split in search.splits:
            train = search.examples.take(split.train)
            if not (inner := default_splits(train)) or not budget.remaining:
                return None
            own = self._explore(train, inner, budget.part(1 / (len(search.splits) - len(answers))))
            answers.append(own.answer(search.examples, split, search.best.setting, budget.deadline))
        if budget.timed and not budget.remaining:
            return None
        return Answers(*map(np.concatenate, zip(*answers, strict=True)))

    def _check(self, table: Table, target: Target, lines: Any) -> list[Finding] | None:
        if not self._request.check or Kernel(self._request.kernel).is_precomputed:
            return []
        if 0.05 + 1e-7 * table.X.size > _CHECK * self._budget.remaining and self._budget.timed:
            return None
        self.tell(0.03, "Checking the data")
        y = target.classes[target.y] if len(target.classes) else target.y
        task = "classification" if len(target.classes) else "regression"
        deadline = self._budget.part(_CHECK).deadline
        n_jobs = self._request.n_jobs
        return table.findings(y, task, lines, plain_svm=False, n_jobs=n_jobs, deadline=deadline)

    def _new_search(self, examples: Examples, splits: list[Split]) -> Search:
        def report() -> None:  # the number of trials is not known, so the end is only approached
            self.tell(self._done + 0.02 * (0.9 - self._done), "Searching for the best setting")

        return Search(examples, splits, self._request, self._score, report)

    def _explore(
        self, examples: Examples, splits: list[Split], budget: Budget | None = None
    ) -> Search:
        """Search on as many rows and classes as are affordable."""
        k = examples.n_classes
        if k > _SEARCHED_CLASSES:
            return self._explore_many_classes(examples, splits)
        budget = budget or self._budget.part(_EXPLORE)
        search = self._new_search(examples, splits)
        n_rows = search.n_train if search.n_train < 1.5 * _FIRST_ROWS else _FIRST_ROWS
        if examples.plan.encoders:  # text alone gets only linear models, which are cheap
            width = kernel_cost(examples.sample(500).matrix(), self._request.kernel)
            # A search takes about ten trials, and every row may be a support vector.
            while (
                n_rows > max(_FEWEST_ROWS, 5 * k)
                and 10 * len(splits) * fit_cost(n_rows, k, n_rows, 10 * n_rows, width)
                > budget.remaining
            ):
                n_rows = int(n_rows / 1.3)
        search.explore(n_rows, budget, noisy_labels=self._noisy_labels)
        return search

    def _explore_many_classes(self, examples: Examples, splits: list[Split]) -> Search:
        """Choose the setting on the largest classes of the training rows, and score it on all."""
        k = examples.n_classes
        is_small = k > _PAIRED_CLASSES and not Kernel(self._request.kernel).is_precomputed
        n_held = int(_MOST_HELD_OUT_VALUES / (k if is_small else k * k / 2))
        lengths = np.cumsum([len(split.test) for split in splits])
        splits = splits[: 1 if self._budget.timed else max(1, int(lengths.searchsorted(n_held)))]
        splits = [Split(train, test[:n_held]) for train, test in splits]
        train = examples.take(splits[0].train)
        largest = np.sort(np.argsort(-np.bincount(train.y), kind="stable")[:_SEARCHED_CLASSES])
        some = train.take(np.flatnonzero(np.isin(train.y, largest)))
        some = replace(
            some, y=largest.searchsorted(some.y), class_weights=some.class_weights[largest]
        )
        setting = self._first_setting(examples)
        if inner := default_splits(some):
            whole, self._score = self._score, self._score.by_accuracy(len(largest))
            first = self._explore(some, inner, self._budget.part(_CHECK))
            self._score = whole
            setting = first.best.setting
        is_small &= not setting.candidate.one_vs_rest
        search = self._new_search(examples, splits)
        n_rows = search.n_train if is_small else min(search.n_train, max(_FIRST_ROWS, 20 * k))
        budget = self._budget.part(0.7 if is_small else 0.4)
        search.enter([setting._replace(n_rows=n_rows, small=is_small)], budget)
        return search

    def _mind_relatives(
        self, table: Table, rows: Examples, search: Search, split: Callable[[Examples], list[Split]]
    ) -> tuple[Search, OtherScore | None]:
        """Search again with the relatives kept apart, if a random split flatters the model."""
        budget = self._budget.part(_RELATIVES)
        worst, excess = None, 0.0
        for relation in relatives.suspects(table, search) if budget.remaining else ():
            if budget.remaining and (found := relatives.matters(relation, search, budget)) > excess:
                worst, excess = relation, found
        if worst is not None and (splits := split(worst.examples)):
            other = OtherScore(worst.kind, worst.column, search.stated_score())
            return self._explore(worst.examples, splits), other
        # Exact copies were merged, and so kept together, from the start.
        n_copies = len(table.rows) - len(np.unique(search.examples.points))
        if n_copies < relatives.LEAST_RELATED * len(table.rows) or not budget.remaining:
            return search, None
        repeated = rows.as_independent(self._request.random_state)
        probe = search.repeated_on(repeated, default_splits(repeated), budget)
        return search, OtherScore("copies", None, probe.stated_score())

    def _grow(self, search: Search) -> None:
        """Follow the best setting to larger samples, for as long as the budget allows."""
        budget = self._budget
        power, tried_small = _powers(search.best.setting)[1], False
        while (best := search.best).setting.n_rows < search.n_train:
            setting, cost = best.setting, self._cost(best.fits)

            def reach(
                share: float, size: int = setting.n_rows, cost: float = cost, power: float = power
            ) -> int:
                return int(
                    min(search.n_train, size * (share * budget.remaining / cost) ** (1 / power))
                )

            n_rows = (
                search.n_train
                if search.n_train < 1.5 * _GROWTH * setting.n_rows
                else _GROWTH * setting.n_rows
            )
            is_last = reach(_PILOT_FIT) < n_rows
            if is_last and reach(_LAST_FIT) < search.n_train and not tried_small:
                tried_small = True
                self._try_small(search, setting, budget.part(_SMALL))
            if is_last:
                n_rows = reach(0.4 if self._request.max_centers else _LAST_FIT)
            if n_rows < min(search.n_train, 1.2 * setting.n_rows):
                return
            self.tell(self._done, f"Fitting on {n_rows:,} rows")
            is_cheap = reach(_CHEAP_FIT) >= n_rows
            rivals = search.contenders() if is_cheap else []
            if other := search.best_of_other_kind():
                steepest = _powers(other.setting)[1]
                if reach(_CHEAP_FIT, cost=self._cost(other.fits), power=steepest) >= n_rows:
                    rivals.append(other.setting)
            (larger,) = search.evaluate([setting._replace(n_rows=n_rows)], budget.part(0.97))
            is_whole = all(fit.converged for fit in larger.fits)
            kept = [x for x in search.contest if x.setting.small or (x is best and not is_whole)]
            search.contest = [larger, *kept] if is_whole else [*kept, larger]
            if is_last or not is_whole:
                return
            if rivals:
                part = budget.part(_EXPLORE)
                search.enter([x._replace(n_rows=n_rows) for x in rivals], part)
                # Text must still gain beyond noise, so the trials without it stay ahead.
                search.contest.sort(key=lambda trial: bool(trial.setting.candidate.texts))
                if is_cheap:
                    search.climb(part)
            growth = np.log(self._cost(larger.fits) / cost) / np.log(n_rows / setting.n_rows)
            power = float(np.clip(growth + 0.3, *_powers(search.best.setting)))

    def _try_small(self, search: Search, setting: Setting, budget: Budget) -> None:
        """Enter a small model of all the training rows, where an exact one is out of reach."""
        candidate = setting.candidate
        if (
            self._request.max_centers
            or candidate.one_vs_rest
            or Kernel(candidate.kernel).is_precomputed
        ):
            return
        if budget.remaining > _LEAST_SMALL_SECONDS + 2e-6 * search.n_train:
            self.tell(self._done, "Fitting a small model")
            search.contest += search.evaluate(
                [setting._replace(n_rows=search.n_train, small=True)], budget
            )

    def _shrink(self, search: Search) -> None:
        """Make the contest one of exact models or of a small one, as `max_centers` requires."""
        best = search.best
        exact = [trial for trial in search.contest if not trial.setting.small]
        fit = best.fits[0]
        expected = fit.n_centers * search.examples.size / fit.n_rows
        if not best.setting.small and expected > (self._request.max_centers or np.inf):
            self.tell(self._done, "Fitting a small model")
            small = best.setting._replace(n_rows=search.n_train, small=True)
            (best,) = search.evaluate([small], self._budget.part(0.5))
        self._exact = exact if best.setting.small else []
        search.contest = [best] if best.setting.small else exact

    def _final(self, examples: Examples, search: Search | None) -> tuple[Setting, Fit]:
        """Return the model of all rows or, if that is not affordable, the one that was scored."""
        request, budget = self._request, self._budget
        setting, scored, n_rows = self._first_setting(examples), None, examples.size
        if search is not None:
            setting = search.best.setting
            scored = max(search.best.fits, key=lambda fit: fit.n_rows)
            growth = (examples.size / scored.n_rows) ** (
                1 if setting.small else _powers(setting)[1]
            )
            is_late = budget.timed and 0.05 + self._cost([scored]) * growth > budget.remaining
            if is_late or setting.n_rows < search.n_train:
                n_rows = scored.n_rows
            if len(scored.model.classes) < examples.n_classes:
                scored = None  # it cannot stand in for the final model
            elif n_rows < examples.size:
                return setting, scored
        setting = setting._replace(n_rows=n_rows)
        seed = request.random_state
        learned = learn_kernel(
            examples, setting.candidate, seed, budget.part(0.3).deadline, thorough=True
        )
        deadline = (
            budget.deadline if scored or setting.small or n_rows > _FIRST_ROWS else Deadline()
        )
        fit = fit_setting(examples, setting, learned, request, deadline, _TOL)
        if fit.n_centers > (request.max_centers or np.inf):
            setting = setting._replace(small=True)
            fit = fit_setting(examples, setting, learned, request, budget.deadline, _TOL)
        elif scored and not fit.converged and not budget.remaining:
            fit = scored
        return setting, fit

    def _first_setting(self, examples: Examples) -> Setting:
        return first_settings(
            self._request, examples, examples.size, self._request.denoise is True
        )[0]

    def _cost(self, fits: list[Fit]) -> float:
        return sum(fit.seconds if self._budget.timed else fit.nominal for fit in fits) + 1e-9
