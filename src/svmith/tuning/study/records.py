"""What the normalization study finds, as plain records."""

from collections import Counter
from typing import Any, NamedTuple


class TableSummary(NamedTuple):
    """One table of a study."""

    data: str
    rows: int  # as given
    unlabeled: int  # left out for an empty target
    used: int  # after that, and after sampling down to `max_rows`
    columns: int  # in use
    set_aside: list[str]  # ids, free text and constant columns
    classes: int
    baseline: float  # the score of always giving the most common answer
    folds: list[int]  # of each given row, from 0; -1 if it was not used


class Result(NamedTuple):
    """One classifier on one table, under one normalization and one grid of gammas."""

    data: str
    classifier: str
    normalization: str
    grid: str | None  # None for KNN
    accuracy: float  # the mean of `fold_accuracies`
    standard_error: float  # from the spread between folds
    fold_accuracies: list[float]  # for Q, the folds of each two-class problem in turn
    best_gammas: list[float]  # the gamma behind each of those; empty for KNN


class Comparison(NamedTuple):
    """The outcome of `svmith.compare`.

    Attributes
    ----------
    protocol : {"nested", "paper"}
    score : {"accuracy", "q"}
        What the `accuracy` of each result is.
    grids : dict
        The gammas of each grid that was used, by name.
    tables : list of TableSummary
    results : list of Result
    """

    protocol: str
    score: str
    grids: dict[str, list[float]]
    tables: list[TableSummary]
    results: list[Result]

    def select(self, **fields: str | None) -> list[Result]:
        """Return the results with these values, as in ``select(classifier="svm")``."""
        return [x for x in self.results if all(getattr(x, k) == v for k, v in fields.items())]

    def gamma_distribution(self) -> list[dict[str, Any]]:
        """Return how often each gamma was best, over all tables and folds.

        There is one entry for each `classifier`, `normalization` and `grid`. Its `counts` go
        with its `gammas`, and `at_ends` is the share at the grid's first or last gamma.
        """
        counters: dict[tuple[str, str, str], Counter[float]] = {}
        for result in self.results:
            if result.grid:
                key = result.classifier, result.normalization, result.grid
                counters.setdefault(key, Counter()).update(result.best_gammas)
        entries = []
        for (classifier, normalization, grid), counter in counters.items():
            counts = [counter[gamma] for gamma in self.grids[grid]]
            entry = {"classifier": classifier, "normalization": normalization, "grid": grid}
            at_ends = 1 - sum(counts[1:-1]) / sum(counts)
            entries.append(
                entry | {"gammas": self.grids[grid], "counts": counts, "at_ends": at_ends}
            )
        return entries

    def to_dict(self) -> dict[str, Any]:
        """Return what ``svmith compare --json`` prints: all but the folds of each row."""
        tables = [{k: v for k, v in x._asdict().items() if k != "folds"} for x in self.tables]
        return self._asdict() | {
            "tables": tables,
            "results": [result._asdict() for result in self.results],
            "gamma_distribution": self.gamma_distribution(),
        }

    def to_frame(self) -> Any:
        """Return the results as a pandas frame, one row each."""
        import pandas as pd

        return pd.DataFrame(self.results)
