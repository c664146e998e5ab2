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
_LEAST_EPSILON = 2.0**-10
_CROWDED_C = 2.0**7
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
        self.trials, self.judge, self.wishes = trials, judge, wishes
        self._fits, self._places = trials.locate(splits)
        self._sigmoids: dict[Setting, Vector] = {}
        self.results: dict[Setting, Result] = {}
        self._report = report
        self._unit = trials.unit / power_of_two(trials.examples.weights.mean())
        self._rows = np.concatenate([np.empty(0, np.intp), *(split.test for split in splits)])
        self._y, self._weights = trials.examples.y[self._rows], trials.examples.weights[self._rows]
        shares = self._weights
        if judge.name == "balanced_accuracy":
            shares = shares / np.bincount(self._y, shares)[self._y]
        self._shares = shares / shares.sum()
        n_rows = len(np.unique(self._rows)) + 1
        self._gain = max(_GAIN, 0.2 / np.sqrt(n_rows))  # few rows mislead
        self._one_row = 1 / n_rows if judge.name in CLASS_METRICS else 0.0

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
            gamma=0.0 if linear else wishes.gamma or 1 / trials.scaled(guess.scale).distance,
            epsilon=0.0 if len(trials.present) else epsilon,
            balance=float(balanced),
        )

    def explore(self, *, noisy: bool) -> Setting:
        """The best setting that a climb from the data's own distances finds."""
        wishes, start, nested = self.wishes, self.first_guess(), self.trials.nested
        scales = [scale for scale in self._scales()[1:] if self._differs(scale, start.scale)]
        linear = []
        if wishes.kernel == "auto" and not wishes.gamma and not wishes.max_centers:
            plain = start._replace(kernel="linear", gamma=0.0)
            linear = [plain.at(wishes.C or 2 * self._unit_C(plain))]
        if nested and len(self.trials.present):
            # No label decides the opening, so one batch serves every search.
            opening = [start, *(self._rescaled(start, scale) for scale in scales)]
            if start.gamma and not wishes.gamma:
                opening += [self._moved(start, "gamma", factor) for factor in (_STEP, 1 / _STEP)]
            paths = [self._path(setting, -3, 1) for setting in linear]
            self.trials.solve(paths + [self._path(setting, -2, 4) for setting in opening])
        first = self._climb_epsilon(self._along_C(start, above=2))
        best = self._climb_gamma(first, _STEP, look_beyond=True)
        near = nested and start.gamma / _STEP <= best.gamma <= start.gamma * _STEP
        like = first if near else best
        for scale in scales:
            rival = self._along_C(self._rescaled(like, scale))
            if self._beats(rival, like, None if nested else -4 * _GAIN):
                best = self._better(self._climb_gamma(rival, _STEP), best)
        for rival in linear:  # a faster model, which wins a tie if there are rows enough to tell
            rival = self._along_C(rival)
            best = self._better(rival, best) if nested else self._better(best, rival)
        if wishes.class_weight == "auto" and self.judge.name != "accuracy" and self._imbalanced():
            rivals = [self._along_C(best._replace(balance=power)) for power in (0.0, 0.5, 1.0)]
            for rival in rivals:
                best = self._better(rival, best)
            best = self._climb_gamma(best, _STEP)
        best = self._climb_epsilon(best)
        if noisy:
            clean = self._climb_gamma(self._along_C(best._replace(denoise=True)), _STEP)
            best = self._better(clean, best, 4 * _GAIN)
        if nested:  # the model gets more rows than the trials had, which favors a larger C
            for larger in self._path(best, 1, 1):
                self._try([larger])
                best = self._better(larger, best, -7 * _GAIN)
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
            gamma = _STEP / self.trials.scaled(best.scale).distance
            narrow = best._replace(C=self.wishes.C or 8 * self._unit_C(best), gamma=gamma)
            if gamma > _STEP * best.gamma:
                found.append(narrow)
        return found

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

    def _try(self, path: list[Setting]) -> None:
        path = [setting for setting in path if setting not in self.results]
        self.trials.solve([path], self._fits)
        found = {s: self._values(s) for s in path if s in self.trials.values}
        if not (found := {s: x for s, x in found.items() if not np.isnan(x.min())}):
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
            merits = np.where(np.isnan(scores), smooth, scores + 1e-3 * smooth)
        self.results.update(zip(found, map(Result, merits.tolist(), scores.tolist()), strict=True))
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
        if gain is None:
            gain = max(self._gain, self._one_row / error)
        return self._merit(rival) > merit + gain * error

    def _better(self, rival: Setting, holder: Setting, gain: float | None = None) -> Setting:
        return rival if self._beats(rival, holder, gain) else holder

    def _path(self, setting: Setting, low: int, high: int) -> list[Setting]:
        """The setting with C moved by each number of steps from `low` to `high`, within limits."""
        if self.wishes.C:
            return [setting]
        # A large C is slow on many rows, and they need less of it.
        unit, most = self._unit_C(setting), max(_C_RANGE[1] / self.trials.crowding, _CROWDED_C)
        Cs = (setting.C * _STEP**at for at in range(low, high + 1))
        return [setting.at(C) for C in Cs if _C_RANGE[0] <= C / unit <= most]

    def _along_C(self, setting: Setting, above: int = 1) -> Setting:
        """The best C near the setting's own. The range widens while the best is on its edge."""
        low, high = -1, above
        while True:
            tried = self._path(setting, low, high) or [setting]
            if self.trials.nested and self.trials.lacking(tried, self._fits):
                # A longer path is cheaper than a second one.
                self.trials.solve([self._path(setting, low - 1, high + 1)], self._fits)
            self._try(tried)
            top = max(tried, key=self._merit)
            best = next(s for s in tried if not self._beats(top, s))  # small C is fast and safe
            if best not in self.results and low > -3:  # all are too slow
                low -= 1
            elif best not in self.results or len(tried) < high - low + 1:
                return best if best in self.results else setting
            elif best is tried[-1]:
                high += 1
            elif best is tried[0] and (low > -2 or self._beats(best, tried[1])):
                low -= 1
            else:
                return best

    def _moved(self, setting: Setting, name: str, factor: float) -> Setting:
        moved = setting._replace(**{name: getattr(setting, name) * factor})
        if name != "gamma" or self.wishes.C:
            return moved
        if factor <= 1 / _STEP:
            return moved.at(moved.C * _STEP)  # good settings keep C x gamma
        is_large = factor > 1 and self._unit_C(moved) * _LARGE_C < moved.C
        return moved.at(moved.C / _STEP) if is_large else moved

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
                last = self._along_C(self._moved(last, name, factor))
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
        limits = np.divide(_GAMMA_RANGE, self.trials.scaled(best.scale).distance)
        return self._climb(best, "gamma", step, limits, look_beyond)

    def _climb_epsilon(self, best: Setting) -> Setting:
        if len(self.trials.present) or self.wishes.epsilon is not None or best not in self.results:
            return best
        # A tube far narrower than the errors costs much time, and gains next to nothing.
        errors = self._shares @ np.abs(self._values(best) - self._y)
        least = max(min(errors / _STEP, best.epsilon), _LEAST_EPSILON * self.trials.unit)
        return self._climb(best, "epsilon", _STEP, np.array([least, self.trials.unit]))

    def _scales(self) -> list[str]:
        if self.wishes.scale != "auto":
            return [self.wishes.scale]
        if self.trials.is_sparse:
            return ["none", "unit", "standard"]
        if self.trials.nested:
            return ["symmetric", "standard", "none"]
        return ["standard", "symmetric", "none"]  # a sample knows the ranges less well

    def _differs(self, scale: str, other: str) -> bool:
        """Whether a scaling is worth a trial: it changes the rows, and they cannot overflow."""
        X, Z = self.trials.scaled(scale).X, self.trials.scaled(other).X
        return bool(1e-30 < abs(X).max() < 1e30 and abs(X[:50] - Z[:50]).max() > 0)

    def _rescaled(self, setting: Setting, scale: str) -> Setting:
        """The like setting under another scaling."""
        ratio = self.trials.scaled(setting.scale).distance / self.trials.scaled(scale).distance
        if setting.kernel == "linear":
            return setting._replace(scale=scale, C=self.wishes.C or setting.C * ratio)
        return setting._replace(scale=scale, gamma=self.wishes.gamma or setting.gamma * ratio)

    def _unit_C(self, setting: Setting) -> float:
        """A C that is free of the units of the weights, the target and a linear kernel's rows."""
        unit = self._unit
        return (
            unit / self.trials.scaled(setting.scale).distance
            if setting.kernel == "linear"
            else unit
        )

    def _imbalanced(self) -> bool:
        totals = np.bincount(self._y, self._weights)
        return bool(len(self._y) and totals.max() > 1.5 * totals[totals > 0].min())
