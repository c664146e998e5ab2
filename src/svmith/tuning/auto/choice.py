"""From searches to a choice: on samples that grow, and never a needless one-class model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from svmith.kernels import Vector
from svmith.tuning.auto.budget import Budget, fit_cost
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.judge import Judge
from svmith.tuning.auto.scoreboard import Scoreboard
from svmith.tuning.auto.search import Search
from svmith.tuning.auto.setting import Setting, Wishes
from svmith.tuning.auto.splits import Split, search_splits
from svmith.tuning.auto.trials import Trials

MOST_CLASSES = 40  # in a search, whose time grows with the pairs
_FIRST_SAMPLE, _ALL_FOLDS = 1500, 3000
_FREE_ROWS = 3000  # of a table, up to which the final fit is quick with any setting
_FIRST_PATHS, _LATER_PATHS = 12, 3  # about how many a search takes
_PROBABILITY_SCORES = ("neg_log_loss", "neg_brier_score", "d2_log_loss_score", "d2_brier_score")


class Choice(NamedTuple):
    setting: Setting
    sigmoids: Vector
    trials: Sequence[dict[str, Any]] = ()
    n_rows: int = 0  # of the last sample
    repaired: bool = False  # the best-scoring model predicted one class, and this is another
    hurried: bool = False  # the first search was cut short


def search_cost(n_rows: int, n_classes: int, width: float, n_splits: int) -> float:
    """The nominal seconds of a first search, whose splits train on `n_rows`."""
    steps = 6 * n_rows * max(n_classes - 1, 1) ** 0.5
    return _FIRST_PATHS * n_splits * (1e-3 + fit_cost(n_rows, n_classes, n_rows, steps, width))


class Chooser:
    """Makes one choice. Each call of `on` goes on from the last one's results."""

    def __init__(
        self, judge: Judge, wishes: Wishes, noisy: bool, report: Callable[[], None]
    ) -> None:
        self._judge, self._wishes, self._noisy, self._report = judge, wishes, noisy, report
        self._contenders: dict[bool, list[Setting]] = {}
        self._choice: Choice | None = None
        self._records: list[dict[str, Any]] = []

    def on(self, trials: Trials, splits: Sequence[Split]) -> Choice:
        board = Scoreboard(trials, splits, self._judge, self._report)
        best = self._run(Search(board, self._wishes), repair=False)
        if best not in board.results and self._choice:
            return self._choice
        n_rows, repaired = trials.examples.size, False
        self._records += [
            setting._asdict() | {"rows": n_rows, "score": result.score}
            for setting, result in board.results.items()
        ]
        if self._may_repair(board, best) and board.is_one_sided(best):
            judge = Judge("balanced_accuracy", self._judge.classes)
            other = Scoreboard(trials, splits, judge, self._report)
            wishes = self._wishes._replace(class_weight="balanced")
            rival = self._run(Search(other, wishes), repair=True)
            if rival not in other.results and self._choice and self._choice.repaired:
                return self._choice
            if rival in other.results and other.beats_chance(rival):
                board, best, repaired = other, rival, True
        hurried = self._choice.hurried if self._choice else trials.budget.remaining <= 0
        sigmoids = board.calibrate(best)
        self._choice = Choice(best, sigmoids, self._records, n_rows, repaired, hurried)
        return self._choice

    def on_samples(self, examples: Examples, width: float, budget: Budget) -> Choice:
        """Explore on a small sample, and follow the best settings through larger ones."""
        if examples.n_classes > MOST_CLASSES:
            largest = np.argsort(-np.bincount(examples.y), kind="stable")[:MOST_CLASSES]
            examples = examples.take(np.flatnonzero(np.isin(examples.y, largest)))
        k, size = min(examples.n_classes, MOST_CLASSES), _FIRST_SAMPLE
        size = examples.size if examples.size < 1.4 * size else size
        while size > max(200, 12 * k) and search_cost(size, k, width, 3) > 0.7 * budget.remaining:
            size = int(size / 1.3)
        crowding = 1.0 if self._wishes.C else max(1.0, examples.source.shape[0] / _FREE_ROWS) ** 2
        while True:
            sample = examples.sampled(size)
            splits = search_splits(sample)[: 2 if size > _ALL_FOLDS else None]
            trials = Trials(sample, splits, budget, self._wishes.n_jobs, crowding=crowding)
            choice = self.on(trials, splits)
            cost = trials.seconds(choice.setting) * 2 * _LATER_PATHS
            affordable = size * np.sqrt(max(budget.remaining, 0) / max(cost, 1e-9))
            larger = min(examples.size if examples.size < 6 * size else 4 * size, int(affordable))
            if larger < 1.4 * size or choice.n_rows != sample.size:
                return choice
            size = larger

    def _run(self, search: Search, *, repair: bool) -> Setting:
        earlier = self._contenders.get(repair)
        best = search.refine(earlier) if earlier else search.explore(noisy=self._noisy)
        self._contenders[repair] = search.contenders(best)
        return best

    def _may_repair(self, board: Scoreboard, best: Setting) -> bool:
        free = self._wishes.class_weight == "auto" and self._judge.name not in _PROBABILITY_SCORES
        return free and best in board.results and best.balance < 1
