"""The adaptive search on one sample: a climb over a lattice of settings."""

from collections.abc import Sequence

import numpy as np

from svmith.kernels import Vector
from svmith.tuning.auto.scoreboard import GAIN, Scoreboard
from svmith.tuning.auto.setting import Setting, Wishes, power_of_two

_STEP = 4.0
# These are in the data's own units.
_C_RANGE, _GAMMA_RANGE = (2.0**-9, 2.0**17), (2.0**-10, 2.0**12)
_LARGE_C, _CROWDED_C, _LEAST_EPSILON = 16.0, 2.0**7, 2.0**-10


class Search:
    """Decides which settings to enter on the `board`."""

    def __init__(self, board: Scoreboard, wishes: Wishes) -> None:
        self.board, self.trials, self.wishes = board, board.trials, wishes
        self._unit = self.trials.unit / power_of_two(self.trials.examples.weights.mean())

    def explore(self, *, noisy: bool) -> Setting:
        """The best setting that a climb from the data's own distances finds."""
        board, best = self.board, self._choose_kernel()
        free = self.wishes.class_weight == "auto" and board.judge.name != "accuracy"
        if free and board.is_imbalanced():
            for rival in [self._along_C(best._replace(balance=power)) for power in (0.0, 0.5, 1.0)]:
                best = board.better(rival, best)
            best = self._climb_gamma(best, _STEP)
        best = self._climb_epsilon(best)
        if noisy:
            clean = self._climb_gamma(self._along_C(best._replace(denoise=True)), _STEP)
            best = board.better(clean, best, 4 * GAIN)
        if self.trials.nested:  # the model gets more rows than the trials, which favors a larger C
            for larger in self._path(best, 1, 1):
                board.enter([larger])
                best = board.better(larger, best, -7 * GAIN)
        return best

    def refine(self, contenders: Sequence[Setting]) -> Setting:
        """Go on from the best settings of a smaller sample."""
        best, *rivals = [self._along_C(setting) for setting in contenders]
        for rival in rivals:
            # A much smaller C is much faster, and need only keep up.
            fast = rival.kernel == best.kernel and best.C / rival.C > _STEP**2
            best = self.board.better(rival, best, -GAIN if fast else None)
        return self._climb_gamma(best, 2.0)

    def contenders(self, best: Setting) -> list[Setting]:
        """The best setting, the best of another kind if it comes close, and a narrow kernel.

        More rows favor narrow kernels, often from the far side of a valley.
        """
        kind = best.scale, best.kernel, best.denoise
        others = [s for s in self.board.results if (s.scale, s.kernel, s.denoise) != kind]
        rival = max(others, key=self.board.merit, default=best)
        found = [best, rival] if others and self.board.beats(rival, best, -10 * GAIN) else [best]
        if best.gamma and not self.wishes.gamma and best in self.board.results:
            gamma = _STEP / self.trials.scaled(best.scale).distance
            narrow = best._replace(C=self.wishes.C or 8 * self._unit_C(best), gamma=gamma)
            if gamma > _STEP * best.gamma:
                found.append(narrow)
        return found

    def _first_guess(self) -> Setting:
        """The setting to start from, and the one that is used if there is no time for others."""
        wishes, trials = self.wishes, self.trials
        linear = wishes.kernel == "linear"
        balanced = wishes.class_weight == "balanced" or (
            wishes.class_weight == "auto" and self.board.judge.name == "balanced_accuracy"
        )
        epsilon = trials.unit / 8 if wishes.epsilon is None else wishes.epsilon
        guess = Setting(self._scales()[0], "linear" if linear else "rbf", 1.0, 0.0)
        return guess._replace(
            C=wishes.C or 2 * self._unit_C(guess),
            gamma=0.0 if linear else wishes.gamma or 1 / trials.scaled(guess.scale).distance,
            epsilon=0.0 if len(trials.present) else epsilon,
            balance=float(balanced),
        )

    def _choose_kernel(self) -> Setting:
        """Climb gamma under the first scaling, and then try the others and the linear kernel."""
        board, wishes, nested, start = (
            self.board,
            self.wishes,
            self.trials.nested,
            self._first_guess(),
        )
        scales = [scale for scale in self._scales()[1:] if self._differs(scale, start.scale)]
        linear = []
        if wishes.kernel == "auto" and not wishes.gamma and not wishes.max_centers:
            plain = start._replace(kernel="linear", gamma=0.0)
            linear = [plain.at(wishes.C or 2 * self._unit_C(plain))]
        if nested and len(self.trials.present):
            # No label decides this opening, so one batch serves the searches of all folds.
            opening = [start, *(self._rescaled(start, scale) for scale in scales)]
            if start.gamma and not wishes.gamma:
                opening += [self._moved(start, "gamma", factor) for factor in (_STEP, 1 / _STEP)]
            paths = [self._path(setting, -2, 4) for setting in opening]
            self.trials.solve(paths + [self._path(setting, -3, 1) for setting in linear])
        first = self._climb_epsilon(self._along_C(start, above=2))
        best = self._climb_gamma(first, _STEP, look_beyond=True)
        in_opening = nested and start.gamma / _STEP <= best.gamma <= start.gamma * _STEP
        like = first if in_opening else best
        # Where few rows judge, a rival has to win. Otherwise it is enough to come close.
        for scale in scales:
            rival = self._along_C(self._rescaled(like, scale))
            if board.beats(rival, like, None if nested else -4 * GAIN):
                best = board.better(self._climb_gamma(rival, _STEP), best)
        for rival in map(self._along_C, linear):
            best = board.better(rival, best) if nested else board.better(best, rival)
        return best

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
        board, low, high = self.board, -1, above
        while True:
            tried = self._path(setting, low, high) or [setting]
            if self.trials.nested and self.trials.lacking(tried, board.fits):
                # A longer path is cheaper than a second one.
                self.trials.solve([self._path(setting, low - 1, high + 1)], board.fits)
            board.enter(tried)
            top = max(tried, key=board.merit)
            best = next(s for s in tried if not board.beats(top, s))  # small C is fast and safe
            if best not in board.results and low > -3:  # all are too slow
                low -= 1
            elif best not in board.results or len(tried) < high - low + 1:
                return best if best in board.results else setting
            elif best is tried[-1]:
                high += 1
            elif best is tried[0] and (low > -2 or board.beats(best, tried[1])):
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
                if self.board.beats(last, best):
                    best = last
                else:  # only a plateau is worth crossing
                    patience -= 1 if self.board.beats(last, best, -10 * GAIN) else 2
            if best is not start:
                break
        return best

    def _climb_gamma(self, best: Setting, step: float, look_beyond: bool = False) -> Setting:
        if best.kernel == "linear" or self.wishes.gamma:
            return best
        limits = np.divide(_GAMMA_RANGE, self.trials.scaled(best.scale).distance)
        return self._climb(best, "gamma", step, limits, look_beyond)

    def _climb_epsilon(self, best: Setting) -> Setting:
        if (
            len(self.trials.present)
            or self.wishes.epsilon is not None
            or best not in self.board.results
        ):
            return best
        # A tube far narrower than the errors costs much time, and gains next to nothing.
        errors = self.board.mean_error(best)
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
        if setting.kernel == "linear":
            return self._unit / self.trials.scaled(setting.scale).distance
        return self._unit
