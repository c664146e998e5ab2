"""The search: each candidate at the likelihood's C and gamma, then steps from the best of them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from svmith.kernels import Kernel, Vector
from svmith.preprocessing.learned.scales import LearnedKernel
from svmith.runtime.deadline import Deadline
from svmith.runtime.executor import choose_executor
from svmith.tuning.auto.budget import Budget
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.fitting import Fit, fit_setting, learn_kernel
from svmith.tuning.auto.held_out import Answers, HeldOut, Trial, apply_link, held_out_values
from svmith.tuning.auto.scores import Score, decide
from svmith.tuning.auto.settings import Candidate, Request, Setting, first_settings
from svmith.tuning.auto.splits import Split

_TOL = 0.01  # far below the sampling error of held-out values
_C_STEP, _GAMMA_STEP = 4.0, 2.0
_SETTLED_ROWS = 2500
_MOST_ROUNDS = 8  # of steps, which can take C a factor of 65,536 from its start
_NULL_SPREAD = 0.5  # of the decision values, where the margin has a width of 2
_IMBALANCE = 2.0  # of the largest class over the smallest, from which a null solution is a risk


class Search:
    """Tries settings on some splits. Whatever learns from labels does so inside each split.

    Attributes
    ----------
    trials : dict
        Every setting that was tried, in that order.
    contest : list of Trial
        The trials among which the choice is made.
    """

    def __init__(
        self,
        examples: Examples,
        splits: Sequence[Split],
        request: Request,
        score: Score,
        report: Callable[[], object],
    ) -> None:
        self.examples = examples
        self.splits = splits
        self.request = request
        self.held_out = HeldOut(examples, [split.test for split in splits], score)
        self.trials: dict[Setting, Trial] = {}
        self.contest: list[Trial] = []
        self.learned: dict[Candidate, list[LearnedKernel]] = {}
        self.was_cut_short = False
        self._report = report

    @property
    def best(self) -> Trial:
        return self.held_out.choose(self.contest)

    @property
    def n_train(self) -> int:
        """The rows of the largest training part."""
        return max(len(split.train) for split in self.splits)

    def stated_score(self) -> float:
        return self.held_out.score_of(self.held_out.cross_fit(self.contest))

    def contenders(self) -> list[Setting]:
        """Return the best setting, and if it has a kernel, that of the next best such candidate."""
        best = self.best
        candidate = best.setting.candidate
        kernels = (x for x in self.contest if not x.setting.candidate.one_vs_rest)
        others = [
            x for x in kernels if x.setting.candidate != candidate and not candidate.one_vs_rest
        ]
        return [x.setting for x in ([best, self.held_out.choose(others)] if others else [best])]

    def best_of_other_kind(self) -> Trial | None:
        """Return the best kernel model if a one-vs-rest model is best, and the reverse."""
        kind = self.best.setting.candidate.one_vs_rest
        others = [x for x in self.contest if x.setting.candidate.one_vs_rest != kind]
        return self.held_out.choose(others) if others else None

    def repeated_on(self, examples: Examples, splits: Sequence[Split], budget: Budget) -> Search:
        """Return a trial of the best setting on other splits, with the scales of a split here."""
        best = self.best
        other = Search(examples, splits, self.request, self.held_out.score, self._report)
        other.held_out.counted = ~(other.held_out.rows.is_wild & best.setting.candidate.denoise)
        other.learned[best.setting.candidate] = [best.fits[0].learned] * len(splits)
        other.enter([best.setting], budget)
        return other

    def answer(
        self, examples: Examples, split: Split, like: Setting, deadline: Deadline
    ) -> Answers:
        """Answer a split's test rows with what this search chose on its training rows.

        The model has the size of the setting `like`.
        """
        setting = self.best.setting._replace(n_rows=like.n_rows, small=like.small)
        fit, values = _try(deadline, examples, split, setting, None, self.request, False)
        link = None if like.small and examples.n_classes else self.held_out.link(self.best)
        outputs = apply_link(link, values, examples.n_classes, fit.shift)
        return Answers(
            outputs, decide(outputs, self.held_out.costs(self.held_out.outputs(self.best)))
        )

    def explore(self, n_rows: int, budget: Budget, *, noisy_labels: bool) -> None:
        """Try every candidate on up to `n_rows` training rows, and step on from the best."""
        request = self.request
        denoise = request.denoise is True
        if request.denoise == "auto" and self.examples.is_wild.any():
            denoise = self._is_better_without_wild_rows(n_rows, budget)
        if denoise:
            self.held_out.counted = ~self.held_out.rows.is_wild
        settings = first_settings(request, self.examples, n_rows, denoise)
        self.enter(settings, budget)
        best = self.best.setting
        if best.candidate.target_transform == "log" and request.target_transform == "auto":
            # The kernels may rank otherwise without the logarithm, so the first two try again.
            plain = {best.candidate, *(setting.candidate for setting in settings[:2])}
            self.enter(
                [_with(x, target_transform="clip") for x in settings if x.candidate in plain],
                budget,
            )
        elif noisy_labels and request.denoise == "auto" and not best.candidate.texts:
            self.enter([_with(best, denoise=True)], budget)
        if best.candidate[:2] == ("rbf", "standard") and request.scale == "auto":
            # Where all columns count alike, as pixels do, their ranges are often the better unit.
            self.enter([_with(best, scale="symmetric")], budget)
        self.climb(budget)

    def climb(self, budget: Budget) -> None:
        """Try the best setting's neighbors, and go on in any direction that gains."""
        best = self.best.setting
        neighbors = list(self._neighbors(best))
        for _ in range(_MOST_ROUNDS):
            self.enter(neighbors, budget)
            before, best = best, self.best.setting
            if best == before:
                return
            neighbors = list(self._neighbors(best))

    def enter(self, settings: Sequence[Setting], budget: Budget) -> None:
        """Add settings to the contest, as far as the budget allows. The first always gets in."""
        settings = [setting for setting in settings if setting not in self.trials]
        # Against the clock, one finished trial is worth more than several that were cut short.
        size = 1 if budget.timed and len(self.splits) > 1 else 2 if budget.timed else len(settings)
        for first in range(0, len(settings), max(1, size)):
            if self.contest and not budget.remaining:
                self.was_cut_short = True
                return
            for trial in self.evaluate(settings[first : first + size], budget):
                if self._is_null(trial):
                    (trial,) = self.evaluate([trial.setting._replace(balance=True)], budget)
                converged = all(fit.converged for fit in trial.fits)
                self.was_cut_short |= not converged and budget.timed and not budget.remaining
                if converged or not self.contest:
                    self.contest.append(trial)

    def evaluate(self, settings: Sequence[Setting], budget: Budget) -> list[Trial]:
        """Fit each setting on each split."""
        executor = choose_executor(self.request.n_jobs)
        request = self.request._replace(n_jobs=executor.task_jobs, scoring=None, cv=None)
        examples = executor.share(self.examples)
        unknown = [None] * len(self.splits)
        tasks = [
            (examples, split, setting, learned, request, not self.trials and setting == settings[0])
            for setting in settings
            for split, learned in zip(
                self.splits, self.learned.get(setting.candidate, unknown), strict=True
            )
        ]
        results = executor.map(_try, tasks, budget.deadline, progress=self._report)
        for at, setting in enumerate(settings):
            fits, values = zip(
                *results[at * len(self.splits) : (at + 1) * len(self.splits)], strict=True
            )
            self.learned.setdefault(setting.candidate, [fit.learned for fit in fits])
            self.trials[setting] = Trial(setting, list(fits), np.concatenate(values))
            budget.charge(sum(fit.nominal for fit in fits))
        return [self.trials[setting] for setting in settings]

    def _neighbors(self, setting: Setting) -> Iterator[Setting]:
        request = self.request
        # Steps gain nothing over a likelihood that has seen most rows and set every scale.
        is_settled = setting.candidate.scale == "learned" and self.n_train <= _SETTLED_ROWS
        if request.C is None and not (is_settled and setting.squared):
            for step in (_C_STEP, 1 / _C_STEP):
                yield setting._replace(C_factor=setting.C_factor * step)
        has_gamma = "gamma" in Kernel(setting.candidate.kernel).parameters
        if request.gamma is None and has_gamma and not is_settled:
            for step in (_GAMMA_STEP, 1 / _GAMMA_STEP):
                yield setting._replace(gamma_factor=setting.gamma_factor * step)
        # The plain loss withstands far targets, and on many rows it needs fewer support vectors.
        may_gain = not ((is_settled or setting.candidate.one_vs_rest) and self.examples.n_classes)
        if setting.squared and request.loss == "auto" and may_gain:
            yield setting._replace(squared=False)
        if texts := setting.candidate.texts:
            for position in sorted(self.examples.texts.keys() - texts):
                yield _with(setting, texts=tuple(sorted((*texts, position))))

    def _is_null(self, trial: Trial) -> bool:
        """Whether the hinge loss gives up on a rare class, and leaves its values nearly constant.

        Their order then means little, and their scale differs from fit to fit.
        """
        setting = trial.setting
        if setting.squared or setting.balance or self.request.class_weight != "auto":
            return False
        totals = np.bincount(self.examples.y, self.examples.weights)
        spreads = np.ptp(np.quantile(trial.values, [0.05, 0.95], axis=0), axis=0)
        return bool(totals.max() > _IMBALANCE * totals.min() and spreads.min() < _NULL_SPREAD)

    def _is_better_without_wild_rows(self, n_rows: int, budget: Budget) -> bool:
        """Far targets stay only if the columns predict them.

        The absolute error judges that, since the squared one would favor a shift toward them.
        """
        settings = [
            first_settings(self.request, self.examples, n_rows, denoise)[0]
            for denoise in (True, False)
        ]
        rows = self.held_out.rows
        trials = self.evaluate(settings, budget)
        self.held_out.counted = ~rows.is_wild
        errors = [rows.weights @ abs(self.held_out.outputs(trial) - rows.y) for trial in trials]
        is_better = bool(errors[0] <= errors[1])
        self.held_out = HeldOut(self.examples, [x.test for x in self.splits], self.held_out.score)
        self.contest.append(trials[not is_better])
        return is_better


def _with(setting: Setting, **changes: Any) -> Setting:
    return setting._replace(candidate=setting.candidate._replace(**changes))


def _try(
    deadline: Deadline,
    examples: Examples,
    split: Split,
    setting: Setting,
    learned: LearnedKernel | None,
    request: Request,
    must_finish: bool,
) -> tuple[Fit, Vector]:
    """One task: a setting on a split."""
    train = examples.take(split.train)
    if learned is None:
        learned = learn_kernel(train, setting.candidate, request.random_state, deadline)
    if must_finish and not setting.small:  # a small model is usable at any stage
        deadline = Deadline()
    fit = fit_setting(train, setting, learned, request, deadline, _TOL)
    return fit, held_out_values(fit, examples.take(split.test), request.n_jobs)
