"""The normalization study of Xiao and Cai (2009): how column scaling serves KNN, PNN and SVM.

A hit is a test row that a classifier gets right.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations, count, product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from svmith.estimators.validation.parameters import POSITIVE, RULES, Rule
from svmith.kernels import Vector
from svmith.kernels.log_sums import DISTANCES
from svmith.preprocessing.scaling import SCALINGS
from svmith.runtime.executor import choose_executor
from svmith.tuning.study.records import Comparison, Result
from svmith.tuning.study.sweeps import Settings, sweep
from svmith.tuning.study.table import StudyTable


def _decades(digits: Sequence[int], low: int, top: int) -> list[float]:
    """The numbers with one of these leading digits, from 10**low up to 10**top."""
    below = [float(f"{digit}e{power}") for power in range(low, top) for digit in digits]
    return [*below, 10.0**top]


CLASSIFIERS = ("knn", "pnn", "svm")
# The first two are the paper's. Many best gammas lie beyond them, so "broad" goes further.
GRIDS = {
    "standard": _decades(range(1, 10), -4, 0),
    "wide": _decades(range(1, 10), -5, 1),
    "broad": _decades((1, 2, 5), -8, 3),
}

Names = str | Sequence[str]
Swept = tuple[dict[tuple[str, int], NDArray[np.intp]], bool]  # hits by classifier and fold; exact?
NORMALIZATIONS = (*SCALINGS, "learned")

Counts = dict[str, NDArray[np.intp]]  # by classifier: hits as folds x gammas x problems
Job = tuple[StudyTable, str, tuple[int, ...]]  # with a normalization, and the folds held out


def compare(
    X: Any,
    y: Any = None,
    *,
    protocol: str = "nested",
    normalizations: Names | None = None,
    classifiers: Names = CLASSIFIERS,
    grid: Names | None = None,
    gammas: Sequence[float] | None = None,
    score: str | None = None,
    folds: int = 5,
    n_neighbors: int = 3,
    distance: str = "squared",
    C: float = 1e4,
    max_rows: int | None = 2500,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Comparison:
    """Cross-validate KNN, PNN and an RBF SVM under each way of scaling the columns.

    Encoding, filling of missing values and scaling are fitted on the training rows of each split.

    Parameters
    ----------
    X : array, sparse matrix, data frame, or dict
        One table, which may hold text, dates and missing values; or several: ``{name: (X, y)}``.
    y : array-like, optional
        The classes of one table. Rows with an empty label are left out.
    protocol : {"nested", "paper"}, default="nested"
        "nested" chooses gamma by cross-validation over the training folds. "paper" chooses it
        on the test fold itself, which is optimistic and serves only to reproduce the study.
    normalizations : sequence of str, optional
        Any of "none", "symmetric", "unit", "meanabs", "standard" and "learned", which is
        `LearnedScaler` for the RBF kernel. By default all; under "paper", the first two.
    classifiers : sequence of {"knn", "pnn", "svm"}, default=all
    grid : {"standard", "wide", "broad"} or several, optional
        37 gammas from 1e-4 to 1, 55 from 1e-5 to 10, or 34 from 1e-8 to 1000. By default
        "broad"; under "paper", "wide" for PNN and "standard" for the SVM.
    gammas : sequence of float, optional
        A grid of your own instead, which the results call "custom".
    score : {"accuracy", "q"}, optional
        Q is the mean accuracy of each class against the rest. It is the default under "paper".
    folds : int, default=5
    n_neighbors : int, default=3
        KNN's voters.
    distance : {"squared", "plain"}, default="squared"
        PNN's distance.
    C : float, default=1e4
        The SVM's cost of an error.
    max_rows : int or None, default=2500
        A longer table is studied on a stratified sample of this size. None uses every row.
    random_state : int, default=0
        Seeds the folds and the sample.
    n_jobs : int, optional
        Threads; by default all cores. The results do not depend on it.
    progress : callable, optional
        Called, from any thread, with the share of the work that is done.

    Returns
    -------
    Comparison
        Its `results` hold one record for each table, classifier, normalization and grid.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> study = compare(*load_wine(return_X_y=True), classifiers="knn")
    >>> max(study.results, key=lambda result: result.accuracy).accuracy > 0.95
    True
    """
    paper = _choice("protocol", protocol, ("nested", "paper")) == "paper"
    if normalizations is None:
        normalizations = SCALINGS[:2] if paper else NORMALIZATIONS
    methods = _choices("normalization", normalizations, NORMALIZATIONS)
    score = _choice("score", score or ("q" if paper else "accuracy"), ("accuracy", "q"))
    grids = _grids(_choices("classifier", classifiers, CLASSIFIERS), grid, gammas, paper)
    _check("folds", folds, _whole_numbers(2 if paper else 3, 100))
    _check("n_neighbors", n_neighbors, _whole_numbers(1))
    _check("the seed", random_state, _whole_numbers(0))
    if max_rows is not None:
        _check("max_rows", max_rows, _whole_numbers(2 * folds))
    _check("C", C, POSITIVE)
    _check("n_jobs", n_jobs, RULES["n_jobs"])
    settings = Settings(n_neighbors, _choice("distance", distance, DISTANCES), float(C))
    tables = []
    for name, (rows, labels) in _named_tables(X, y).items():
        with _naming_table(name):
            tables.append(StudyTable(str(name), rows, labels, folds, max_rows, random_state, score))
    study = _Study(tables, methods, grids, settings, n_jobs, progress)
    used = {name: values for own in grids.values() for name, values in own.items() if name}
    summaries = [table.summary for table in tables]
    return Comparison("paper" if paper else "nested", score, used, summaries, study.run(paper))


class _Study:
    """The work of one comparison. Each classifier sweeps the union of its grids once a split."""

    def __init__(
        self,
        tables: list[StudyTable],
        methods: list[str],
        grids: dict[str, dict[Any, list[float]]],
        settings: Settings,
        n_jobs: int | None,
        progress: Callable[[float], object] | None,
    ) -> None:
        self.tables = tables
        self.methods = methods
        self.grids = grids
        self.settings = settings
        self.n_jobs = n_jobs
        self.progress = progress
        self.n_folds = tables[0].n_folds
        self.gammas = {name: np.unique(np.hstack([*own.values()])) for name, own in grids.items()}

    def run(self, paper: bool) -> list[Result]:
        """Choose each fold's gamma, on that fold itself if `paper`, and score the choices."""
        singles = [(fold,) for fold in range(self.n_folds)]
        outer: list[Job] = list(product(self.tables, self.methods, singles))
        if paper:
            tests = self._count(outer, lambda _: self.gammas, 0.0, 1.0)
            validation = {job: {k: v[job[2][0]] for k, v in tests[job].items()} for job in outer}
        else:
            validation = self._inner_hits(outer)
        choices = {job: self._choose(validation[job]) for job in outer}
        if not paper:
            tests = self._count(outer, lambda job: self._chosen_gammas(choices[job]), 0.95, 1.0)
        results = []
        for table, name, method in product(self.tables, self.grids, self.methods):
            for grid in self.grids[name]:
                jobs = [(table, method, held_out) for held_out in singles]
                best = np.array([choices[job][name][grid] for job in jobs])  # folds x problems
                problems = np.arange(best.shape[1])
                hits = [tests[job][name][at, best[at], problems] for at, job in enumerate(jobs)]
                shares = np.array(hits) / np.bincount(table.folds)[:, None]
                error = shares.mean(axis=1).std(ddof=1) / math.sqrt(self.n_folds)
                chosen = self.gammas[name][best].T.ravel().tolist() if grid else []
                figures = float(shares.mean()), float(error), shares.T.ravel().tolist(), chosen
                results.append(Result(table.name, name, method, grid, *figures))
        return results

    def _inner_hits(self, outer: list[Job]) -> dict[Job, Counts]:
        """For each test fold, the hits of a cross-validation over the other folds.

        A fit without folds a and b serves twice: b validates for a, and a for b.
        """
        pairs = list(combinations(range(self.n_folds), 2))
        tuned = {name: gammas for name, gammas in self.gammas.items() if name != "knn"}
        jobs: list[Job] = list(product(self.tables, self.methods, pairs)) if tuned else []
        counts = self._count(jobs, lambda _: tuned, 0.0, 0.95)
        validation = {job: self._no_hits(job[0], ()) for job in outer}
        for (table, method, pair), found in counts.items():
            for name, (test, other) in product(tuned, (pair, pair[::-1])):
                validation[table, method, (test,)][name] += found[name][other]
        return validation

    def _no_hits(self, table: StudyTable, shape: tuple[int, ...]) -> Counts:
        n_problems = table.n_classes if table.against_rest else 1
        return {k: np.zeros((*shape, len(v), n_problems), np.intp) for k, v in self.gammas.items()}

    def _choose(self, hits: Counts) -> dict[str, dict[Any, NDArray[np.intp]]]:
        """By classifier and grid, the place of each problem's best gamma: of equals, the least."""
        choices: dict[str, dict[Any, NDArray[np.intp]]] = {name: {} for name in self.grids}
        for name, own in self.grids.items():
            for grid, values in own.items():
                places = np.searchsorted(self.gammas[name], values)
                choices[name][grid] = places[hits[name][places].argmax(axis=0)]
        return choices

    def _chosen_gammas(self, choices: dict[str, dict[Any, NDArray[np.intp]]]) -> dict[str, Vector]:
        return {k: self.gammas[k][np.unique([*own.values()])] for k, own in choices.items()}

    def _count(
        self, jobs: list[Job], gammas: Callable[[Job], dict[str, Vector]], start: float, end: float
    ) -> dict[Job, Counts]:
        """Each job's hits at its gammas. Progress goes from `start` to `end` meanwhile."""
        jobs = sorted(jobs, key=lambda job: -len(job[0].codes))
        done = count(1)

        def advance() -> None:
            if self.progress:
                self.progress(start + (end - start) * next(done) / len(jobs))

        executor = choose_executor(self.n_jobs)
        shared = {table: executor.share(table) for table in self.tables}
        tasks = [(shared[job[0]], *job[1:], gammas(job), self.settings) for job in jobs]
        found = executor.map(_study_split, tasks, progress=advance)
        if not all(exact for _, exact in found):
            C = self.settings.C
            message = f"Some SVMs are too ill-conditioned to solve exactly at C={C:g}. Lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        counts = {job: self._no_hits(job[0], (self.n_folds,)) for job in jobs}
        for job, (hits, _) in zip(jobs, found, strict=True):
            wanted = gammas(job)
            for (name, fold), sums in hits.items():
                counts[job][name][fold, np.searchsorted(self.gammas[name], wanted[name])] = sums
        return counts


def _study_split(
    _: object,
    table: StudyTable,
    method: str,
    held_out: tuple[int, ...],
    gammas: dict[str, Vector],
    settings: Settings,
) -> Swept:
    with _naming_table(table.name):
        split, test_folds = table.split(held_out, method)
        hits, exact = sweep(split, gammas, settings)
    return {
        (name, fold): hits[name][..., test_folds == fold].sum(axis=2)
        for name, fold in product(hits, held_out)
    }, exact


@contextmanager
def _naming_table(name: str) -> Iterator[None]:
    """Make errors say which table they concern."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot study '{name}'. {error}") from error


def _named_tables(X: Any, y: Any) -> Mapping[Any, Any]:
    if y is not None:
        return {"data": (X, y)}
    pairs = X.values() if isinstance(X, Mapping) else ()
    if not pairs or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError("compare needs rows and their labels: X and y, or a dict {name: (X, y)}.")
    return dict(X)


def _grids(
    classifiers: list[str], grid: Names | None, gammas: Sequence[float] | None, paper: bool
) -> dict[str, dict[Any, list[float]]]:
    """For each classifier, its grids by name. KNN has one nameless point."""
    if gammas is not None and grid is not None:
        raise ValueError("Both a grid and gammas are given. Give only one of them.")
    given: dict[str, list[float]] = {}
    if gammas is not None:
        values = np.ravel(gammas).tolist()
        if not values or not all(map(POSITIVE.accepts, values)):
            raise ValueError(f"gammas must be one or more numbers above 0, not {gammas!r}.")
        given = {"custom": sorted(set(map(float, values)))}
    elif grid is not None:
        given = {name: list(GRIDS[name]) for name in _choices("grid", grid, tuple(GRIDS))}
    usual = {"pnn": "wide", "svm": "standard"} if paper else {"pnn": "broad", "svm": "broad"}
    return {
        name: (given or {usual[name]: list(GRIDS[usual[name]])}) if name in usual else {None: [0.0]}
        for name in classifiers
    }


def _choice(what: str, value: Any, options: Sequence[str]) -> str:
    if (name := str(value).strip().lower()) not in options:
        raise ValueError(f"The {what} {value!r} is unknown. Choose from: {', '.join(options)}.")
    return name


def _choices(what: str, values: Names, options: Sequence[str]) -> list[str]:
    listed = [values] if isinstance(values, str) else list(values)
    if not listed:
        raise ValueError(f"No {what} is given. Choose from: {', '.join(options)}.")
    return list(dict.fromkeys(_choice(what, value, options) for value in listed))


def _whole_numbers(least: int, most: float = math.inf) -> Rule:
    bounds = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
    return Rule(
        lambda value: isinstance(value, Integral) and least <= int(value) <= most,
        f"a whole number {bounds}",
    )


def _check(what: str, value: Any, rule: Rule) -> None:
    if not rule.accepts(value):
        raise ValueError(f"{what} must be {rule.description}, not {value!r}.")
