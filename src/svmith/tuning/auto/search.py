"""The adaptive search on one sample: a climb over a lattice of settings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.tuning.auto.duels import duel_probabilities, filled, fit_sigmoids, soft_hits
from svmith.tuning.auto.judge import Judge
from svmith.tuning.auto.setting import Setting, Wishes, power_of_two
from svmith.tuning.auto.splits import Split
from svmith.tuning.auto.trials import Trials
from svmith.tuning.held_out import CLASS_METRICS

_STEP = 4.0
_GAIN = 0.005  # the share of the remaining error that a costlier setting must remove
_C_RANGE, _GAMMA_RANGE = (2.0**-9, 2.0**17), (2.0**-10, 2.0**12)  # around the data's own units
_EPSILON_RANGE = 2.0**-10, 1.0
_FREE_ROWS, _CROWDED_C = 3000, 2.0**7
_LARGE_C = 16.0
_EVIDENCE = 3.0  # standard errors above chance, of which picking the best setting explains one


class Result(NamedTuple):
    merit: float  # the score, or a smooth form of it
    score: float


class Search:
    """Sees the labels of no rows but those of its own splits."""

    def __init__(
        self,
        trials: Trials,
        splits: Sequence[Split],
        judge: Judge,
        wishes: Wishes,
        report: Callable[[], None],
    ) -> None:
        self.trials, self.splits, self.judge, self.wishes = trials, splits, judge, wishes
        self.results: dict[Setting, Result] = {}
        self._report = report
        self._rows = np.concatenate([np.empty(0, np.intp), *(split.test for split in splits)])
        self._y, self._weights = trials.examples.y[self._rows], trials.examples.weights[self._rows]
        shares = self._weights
        if judge.name == "balanced_accuracy":
            shares = shares / np.bincount(self._y, shares)[self._y]
        self._shares = shares / shares.sum()
        self._gain = max(_GAIN, 0.2 / np.sqrt(len(np.unique(self._rows)) + 1))  # few rows mislead

    def first_guess(self) -> Setting:
        """The setting to start from, and the one that is used if there is no time for others."""
        wishes, trials = self.wishes, self.trials
        linear = wishes.kernel == "linear"
        balanced = wishes.class_weight == "balanced" or (
            wishes.class_weight == "auto" and self.judge.name == "balanced_accuracy"
        )
        epsilon = trials.unit / 8 if wishes.epsilon is None else wishes.epsilon
        guess = Setting(self._scales()[0], "linear" if linear else "rbf", 1.0, 0.0)
        return guess._replace(
            C=wishes.C or 2 * self._unit_C(guess),
            gamma=0.0 if linear else wishes.gamma or 1 / trials.scaled(guess.scale)[1],
            epsilon=0.0 if len(trials.present) else epsilon,
            balance=float(balanced),
        )

    def explore(self, *, noisy: bool) -> Setting:
        """The best setting that a climb from the data's own distances finds."""
        wishes, start = self.wishes, self.first_guess()
        best = self._climb_gamma(self._along_C(start, above=2), _STEP, look_beyond=True)
        for scale in self._scales()[1:]:
            if self._differs(scale, best.scale):
                rival = self._along_C(self._rescaled(best, scale))
                if self._beats(rival, best, -4 * _GAIN):
                    best = self._better(self._climb_gamma(rival, _STEP), best)
        if wishes.kernel == "auto" and not wishes.gamma and not wishes.max_centers:
            linear = best._replace(kernel="linear", gamma=0.0)
            linear = self._along_C(linear._replace(C=wishes.C or 2 * self._unit_C(linear)))
            best = self._better(best, linear)
        if wishes.class_weight == "auto" and self.judge.name != "accuracy" and self._imbalanced():
            rivals = [self._along_C(best._replace(balance=power)) for power in (0.0, 0.5, 1.0)]
            for rival in rivals:
                best = self._better(rival, best)
            best = self._climb_gamma(best, _STEP)
        if not len(self.trials.present) and wishes.epsilon is None:
            best = self._climb(
                best, "epsilon", _STEP, np.multiply(_EPSILON_RANGE, self.trials.unit)
            )
        if noisy:
            clean = self._climb_gamma(self._along_C(best._replace(denoise=True)), _STEP)
            best = self._better(clean, best, 4 * _GAIN)
        return best

    def refine(self, contenders: Sequence[Setting]) -> Setting:
        """Go on from the best settings of a smaller sample."""
        best, *rivals = [self._along_C(setting) for setting in contenders]
        for rival in rivals:
            # A much smaller C is much faster, and need only keep up.
            fast = rival.kernel == best.kernel and best.C / rival.C > _STEP**2
            best = self._better(rival, best, -_GAIN if fast else None)
        return self._climb_gamma(best, 2.0)

    def contenders(self, best: Setting) -> list[Setting]:
        """The best setting, the best of another kind if it comes close, and a narrow kernel.

        More rows favor narrow kernels, often from the far side of a valley.
        """
        kind = best.scale, best.kernel, best.denoise
        others = [s for s in self.results if (s.scale, s.kernel, s.denoise) != kind]
        rival = max(others, key=self._merit, default=best)
        found = [best, rival] if others and self._beats(rival, best, -10 * _GAIN) else [best]
        if best.gamma and not self.wishes.gamma and best in self.results:
            gamma = _STEP / self.trials.scaled(best.scale)[1]
            narrow = best._replace(C=self.wishes.C or 8 * self._unit_C(best), gamma=gamma)
            if gamma > _STEP * best.gamma:
                found.append(narrow)
        return found

    def calibrate(self, setting: Setting) -> Vector:
        """The sigmoids of all classes, from the setting's held-out values."""
        k, present = self.trials.examples.n_classes, self.trials.present
        sigmoids = np.full((2, k, k), np.nan)
        if k and setting in self.results:
            sigmoids[:, present[:, None], present] = self._sigmoids(setting, self._values(setting))
        return filled(sigmoids)

    def is_one_sided(self, setting: Setting) -> bool:
        """Whether one class gets all but a tenth of the predictions that belong to the others."""
        duels, y, weights = self._values(setting), self._y, self._weights
        voted = np.where(duels.min(axis=1) > 0, y, self.trials.present[duels.argmin(axis=1)])
        for guesses in voted, self._outputs(setting, duels).argmax(axis=1):
            favorite = np.bincount(guesses, weights).argmax()
            if weights[guesses != favorite].sum() < 0.1 * weights[y != favorite].sum():
                return True
        return False

    def beats_chance(self, setting: Setting) -> bool:
        """Whether the calibrated rule's balanced accuracy is clearly above that of guessing."""
        hits = self._outputs(setting, self._values(setting)).argmax(axis=1) == self._y
        counts = np.bincount(self.trials.examples.y[np.unique(self._rows)])
        seen, totals = counts > 0, np.bincount(self._y, self._weights)
        recalls = np.bincount(self._y, self._weights * hits)[seen] / totals[seen]
        chance = 1 / seen.sum()
        error = chance * np.sqrt(chance * (1 - chance) * (1 / counts[seen]).sum())
        return bool(recalls.mean() > chance + _EVIDENCE * error)

    def _values(self, setting: Setting) -> NDArray[Any]:
        return self.trials.values(setting, [setting.C], self.splits)[setting.C]

    def _sigmoids(self, setting: Setting, duels: Vector) -> Vector:
        # A row that several fits held out counts once, with the mean of its values.
        rows, places, counts = np.unique(self._rows, return_inverse=True, return_counts=True)
        order, starts = np.argsort(places, kind="stable"), counts.cumsum() - counts
        means = np.add.reduceat(duels[order], starts) / counts[:, None]
        return fit_sigmoids(means, self.trials.y[rows], self.trials.costs(setting.balance, rows))

    def _outputs(self, setting: Setting, values: NDArray[Any]) -> Vector:
        trials = self.trials
        if not len(trials.present):
            return values
        outputs = np.zeros((len(values), trials.examples.n_classes))
        sigmoids = self._sigmoids(setting, values)
        outputs[:, trials.present] = duel_probabilities(values, trials.y[self._rows], sigmoids)
        return outputs

    def _try(self, setting: Setting, Cs: Sequence[float]) -> None:
        Cs = [C for C in Cs if setting._replace(C=C) not in self.results]
        if not (Cs and self.splits) or not (found := self.trials.values(setting, Cs, self.splits)):
            return
        settings = [setting._replace(C=C) for C in found]
        smooth = np.zeros(len(found))
        if len(self.trials.present):
            margins = np.array([duels.min(axis=1) for duels in found.values()], float).T
            smooth = soft_hits(margins, self._shares)
        if self.judge.name in CLASS_METRICS:
            merits, scores = smooth, self._shares @ (margins > 0)
        else:
            outputs = map(self._outputs, settings, found.values())
            scores = np.array([self.judge.score(self._y, x, self._weights) for x in outputs])
            merits = np.where(np.isnan(scores), smooth, scores + 1e-3 * smooth)
        self.results.update(
            zip(settings, map(Result, merits.tolist(), scores.tolist()), strict=True)
        )
        self._report()

    def _merit(self, setting: Setting) -> float:
        return self.results[setting].merit if setting in self.results else -np.inf

    def _beats(self, rival: Setting, holder: Setting, gain: float | None = None) -> bool:
        if holder not in self.results:
            return rival in self.results
        merit = self._merit(holder)
        name = self.judge.name
        loss = name.startswith("neg_") or (merit < 0 and name != "r2")
        error = abs(merit) if loss else max(abs(1 - merit), 1e-3)
        return self._merit(rival) > merit + (self._gain if gain is None else gain) * error

    def _better(self, rival: Setting, holder: Setting, gain: float | None = None) -> Setting:
        return rival if self._beats(rival, holder, gain) else holder

    def _along_C(self, setting: Setting, above: int = 1) -> Setting:
        """The best C near the setting's own. The range widens while the best is on its edge."""
        if self.wishes.C:
            self._try(setting, [setting.C])
            return setting
        # A large C is slow on many rows, and they need less of it.
        crowding = max(1.0, self.trials.examples.source.shape[0] / _FREE_ROWS) ** 2
        limits = _C_RANGE[0], max(_C_RANGE[1] / crowding, _CROWDED_C)
        least, most = np.multiply(limits, self._unit_C(setting)).tolist()
        low, high = -1, above
        while True:
            Cs = [C for at in range(low, high + 1) if least <= (C := setting.C * _STEP**at) <= most]
            self._try(setting, Cs)
            tried = [setting._replace(C=C) for C in Cs] or [setting]
            top = max(tried, key=self._merit)
            best = next(s for s in tried if not self._beats(top, s))  # small C is fast and safe
            if best not in self.results or len(Cs) < high - low + 1:
                return best if best in self.results else setting
            if best is tried[-1]:
                high += 1
            elif best is tried[0] and (low > -2 or self._beats(best, tried[1])):
                low -= 1
            else:
                return best

    def _climb(
        self, best: Setting, name: str, step: float, limits: Vector, look_beyond: bool = False
    ) -> Setting:
        """Step one parameter up, or else down, for as long as that gains.

        `look_beyond` goes one step further up a plateau, past which fine structure may show.
        """
        start = best
        for factor in (step, 1 / step):
            last, patience = start, int(look_beyond and factor > 1)
            while patience >= 0 and limits[0] <= getattr(last, name) * factor <= limits[1]:
                moved = last._replace(**{name: getattr(last, name) * factor})
                if name == "gamma" and factor <= 1 / _STEP and not self.wishes.C:
                    moved = moved._replace(C=moved.C * _STEP)  # good settings keep C x gamma
                elif name == "gamma" and factor > 1 and self._unit_C(moved) * _LARGE_C < moved.C:
                    moved = moved._replace(C=self.wishes.C or moved.C / _STEP)
                last = self._along_C(moved)
                if self._beats(last, best):
                    best = last
                else:  # only a plateau is worth crossing
                    patience -= 1 if self._beats(last, best, -10 * _GAIN) else 2
            if best is not start:
                break
        return best

    def _climb_gamma(self, best: Setting, step: float, look_beyond: bool = False) -> Setting:
        if best.kernel == "linear" or self.wishes.gamma:
            return best
        limits = np.divide(_GAMMA_RANGE, self.trials.scaled(best.scale)[1])
        return self._climb(best, "gamma", step, limits, look_beyond)

    def _scales(self) -> list[str]:
        if self.wishes.scale != "auto":
            return [self.wishes.scale]
        if self.trials.is_sparse:
            return ["none", "unit", "standard"]
        return ["standard", "symmetric", "none"]

    def _differs(self, scale: str, other: str) -> bool:
        """Whether a scaling is worth a trial: it changes the rows, and they cannot overflow."""
        X, Z = self.trials.scaled(scale)[0], self.trials.scaled(other)[0]
        return bool(1e-30 < abs(X).max() < 1e30 and abs(X[:50] - Z[:50]).max() > 0)

    def _rescaled(self, setting: Setting, scale: str) -> Setting:
        """The like setting under another scaling."""
        ratio = self.trials.scaled(setting.scale)[1] / self.trials.scaled(scale)[1]
        if setting.kernel == "linear":
            return setting._replace(scale=scale, C=self.wishes.C or setting.C * ratio)
        return setting._replace(scale=scale, gamma=self.wishes.gamma or setting.gamma * ratio)

    def _unit_C(self, setting: Setting) -> float:
        """A C that is free of the units of the weights, the target and a linear kernel's rows."""
        unit = self.trials.unit / power_of_two(self.trials.examples.weights.mean())
        return unit / self.trials.scaled(setting.scale)[1] if setting.kernel == "linear" else unit

    def _imbalanced(self) -> bool:
        totals = np.bincount(self._y, self._weights)
        return bool(len(self._y) and totals.max() > 1.5 * totals[totals > 0].min())
