"""Settings scored, compared and calibrated on the held-out rows of some splits."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.tuning.auto.duels import duel_probabilities, filled, fit_sigmoids, soft_hits
from svmith.tuning.auto.judge import Judge
from svmith.tuning.auto.setting import Setting
from svmith.tuning.auto.splits import Split
from svmith.tuning.auto.trials import Trials
from svmith.tuning.scoring import CLASS_METRICS

GAIN = 0.005  # the share of the remaining error that a costlier setting must remove
_UNDEFINED = -1e100  # below any score
_EVIDENCE = 3.0  # standard errors above chance, of which picking the best setting explains one


class Result(NamedTuple):
    merit: float  # the score, or a smooth form of it
    score: float


class Scoreboard:
    """The results of one search, which sees the labels of no rows but those of its own splits."""

    def __init__(
        self,
        trials: Trials,
        splits: Sequence[Split],
        judge: Judge,
        report: Callable[[], None],
    ) -> None:
        self.trials, self.judge = trials, judge
        self.fits, self._places = trials.locate(splits)
        self._sigmoids: dict[Setting, Vector] = {}
        self.results: dict[Setting, Result] = {}
        self._report = report
        self._rows = np.concatenate([np.empty(0, np.intp), *(split.test for split in splits)])
        self._y, self._weights = trials.examples.y[self._rows], trials.examples.weights[self._rows]
        shares = self._weights
        if judge.name == "balanced_accuracy":
            shares = shares / np.bincount(self._y, shares)[self._y]
        self._shares = shares / shares.sum()
        n_rows = len(np.unique(self._rows)) + 1
        self._gain = max(GAIN, 0.2 / np.sqrt(n_rows))  # few rows mislead
        self._one_row = 1 / n_rows if judge.name in CLASS_METRICS else 0.0

    def enter(self, path: list[Setting]) -> None:
        """Score the settings, which differ only in a rising C, as far as they can be solved."""
        path = [setting for setting in path if setting not in self.results]
        self.trials.solve([path], self.fits)
        found = {s: self._values(s) for s in path if s in self.trials.values}
        if not (found := {s: x for s, x in found.items() if len(x) and not np.isnan(x.min())}):
            return
        smooth = np.zeros(len(found))
        if len(self.trials.present):
            margins = np.array([*found.values()]).min(axis=2).T
            smooth = soft_hits(margins, self._shares)
        if self.judge.name in CLASS_METRICS:
            merits, scores = smooth, self._shares @ (margins > 0)
        else:
            outputs = map(self._outputs, found)
            scores = np.array([self.judge.score(self._y, x, self._weights) for x in outputs])
            merits = scores + 1e-3 * smooth
            if np.isnan(scores).any():  # such settings come last, in the order of a plain score
                errors = 1 - smooth
                if not len(self.trials.present):
                    errors = np.array([*map(self.mean_error, found)]) / self.trials.unit
                merits = np.where(np.isnan(scores), _UNDEFINED * (errors + 1e-3), merits)
        self.results.update(
            zip(found, map(Result, merits.tolist(), scores.tolist(), strict=False), strict=True)
        )
        self._report()

    def merit(self, setting: Setting) -> float:
        return self.results[setting].merit if setting in self.results else -np.inf

    def beats(self, rival: Setting, holder: Setting, gain: float | None = None) -> bool:
        """Whether the rival removes the share `gain` of the holder's error, or enough to count."""
        if holder not in self.results:
            return rival in self.results
        merit = self.merit(holder)
        name = self.judge.name
        loss = name.startswith("neg_") or (merit < 0 and name != "r2")
        error = abs(merit) if loss else max(abs(1 - merit), 1e-3)
        margin = max(self._gain * error, self._one_row) if gain is None else gain * error
        return self.merit(rival) > merit + margin

    def better(self, rival: Setting, holder: Setting, gain: float | None = None) -> Setting:
        return rival if self.beats(rival, holder, gain) else holder

    def calibrate(self, setting: Setting) -> Vector:
        """The sigmoids of all classes, from the setting's held-out values."""
        k, present = self.trials.examples.n_classes, self.trials.present
        sigmoids = np.full((2, k, k), np.nan)
        if k and setting in self.results:
            sigmoids[:, present[:, None], present] = self._calibrated(setting)
        return filled(sigmoids)

    def is_one_sided(self, setting: Setting) -> bool:
        """Whether one class gets all but a tenth of the predictions that belong to the others."""
        duels, y, weights = self._values(setting), self._y, self._weights
        voted = np.where(duels.min(axis=1) > 0, y, self.trials.present[duels.argmin(axis=1)])
        for guesses in voted, self._outputs(setting).argmax(axis=1):
            favorite = np.bincount(guesses, weights).argmax()
            if weights[guesses != favorite].sum() < 0.1 * weights[y != favorite].sum():
                return True
        return False

    def beats_chance(self, setting: Setting) -> bool:
        """Whether the calibrated rule's balanced accuracy is clearly above that of guessing."""
        hits = self._outputs(setting).argmax(axis=1) == self._y
        counts = np.bincount(self.trials.examples.y[np.unique(self._rows)])
        seen, totals = counts > 0, np.bincount(self._y, self._weights)
        recalls = np.bincount(self._y, self._weights * hits)[seen] / totals[seen]
        chance = 1 / seen.sum()
        error = chance * np.sqrt(chance * (1 - chance) * (1 / counts[seen]).sum())
        return bool(recalls.mean() > chance + _EVIDENCE * error)

    def mean_error(self, setting: Setting) -> float:
        """Of a regression."""
        return float(self._shares @ np.abs(self._values(setting) - self._y))

    def is_imbalanced(self) -> bool:
        totals = np.bincount(self._y, self._weights)
        return bool(len(self._y) and totals.max() > 1.5 * totals[totals > 0].min())

    def _values(self, setting: Setting) -> NDArray[Any]:
        return self.trials.values[setting][self._places]

    def _calibrated(self, setting: Setting) -> Vector:
        if setting not in self._sigmoids:
            # A row that several fits held out counts once, with the mean of its values.
            rows, counts = np.unique(self._rows, return_counts=True)
            duels = self._values(setting)[np.argsort(self._rows, kind="stable")]
            means = np.add.reduceat(duels, counts.cumsum() - counts) / counts[:, None]
            costs = self.trials.costs(setting.balance, rows)
            self._sigmoids[setting] = fit_sigmoids(means, self.trials.y[rows], costs)
        return self._sigmoids[setting]

    def _outputs(self, setting: Setting) -> Vector:
        trials, values = self.trials, self._values(setting)
        if not len(trials.present):
            return values
        outputs = np.zeros((len(values), trials.examples.n_classes))
        sigmoids = self._calibrated(setting)
        outputs[:, trials.present] = duel_probabilities(values, trials.y[self._rows], sigmoids)
        return outputs
