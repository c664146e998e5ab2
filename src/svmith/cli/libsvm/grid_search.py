"""What `grid.py` does: a cross-validated rate for each C and gamma, and the file of them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from svmith.cli.libsvm.training import Problem, held_out
from svmith.data.output import whole_file
from svmith.data.readers.source import Source
from svmith.estimators.classifiers import SVC
from svmith.estimators.regressors import SVR
from svmith.kernels import Kernel, Vector
from svmith.tuning.cv import SVCCV, SVRCV

Exponent = float | None  # of 2; None for a parameter that is not searched
Point = tuple[Exponent, Exponent]  # for C and gamma
_NUMBER = r"([-+]?\d+\.?\d*(?:e[-+]?\d+)?)"
_LINE = re.compile(rf"(?:log2c={_NUMBER} +)?(?:log2g={_NUMBER} +)?rate={_NUMBER}")


def search(problem: Problem, points: Sequence[Point], n_folds: int) -> Iterator[dict[Point, float]]:
    """Yield the points' rates, one gamma at a time: percent right, or mean squared error."""
    for log2g in dict.fromkeys(g for _, g in points):
        line = [point for point in points if point[1] == log2g]
        Cs, gammas = zip(*(_setting(problem, point) for point in line), strict=True)
        problem.model.set_params(gamma=gammas[0])
        rates = _rates(problem, list(Cs), n_folds)
        yield {point: float(f"{rate:g}") for point, rate in zip(line, rates, strict=True)}


def _setting(problem: Problem, point: Point) -> tuple[float, float]:
    log2c, log2g = point
    model = problem.model
    C = getattr(model, "C", 1.0) if log2c is None else 2.0**log2c
    return C, model.gamma if log2g is None else 2.0**log2g


def _rates(problem: Problem, Cs: list[float], n_folds: int) -> Vector:
    model = problem.model
    y = problem.y
    shared = (
        isinstance(model, SVC | SVR) and not Kernel(model.kernel).is_precomputed and np.ptp(y) > 0
    )
    if not shared or getattr(model, "probability", False):
        predicted = np.empty((len(Cs), len(y)))
        for number, C in enumerate(Cs):
            if hasattr(model, "C"):
                model.set_params(C=C)
            elif number:  # C is no part of this formulation
                predicted[number] = predicted[0]
                continue
            predicted[number] = held_out(problem, n_folds)
        return ((predicted - y) ** 2 if problem.regresses else 100 * (predicted == y)).mean(axis=1)
    folds = problem.folds(n_folds)
    grid = SVRCV(scoring="neg_mean_squared_error") if problem.regresses else SVCCV()
    fixed = {name: getattr(model, name) for name in grid.get_params().keys() & model.get_params()}
    grid.set_params(Cs=Cs, gammas=[model.gamma], cv=folds, refit=False, **fixed).fit(problem.X, y)
    scores = [grid.cv_results_[f"split{fold}_test_score"] for fold in range(len(folds))]
    pooled = np.average(scores, axis=0, weights=[len(tested) for _, tested in folds])
    return np.abs(pooled) * (1 if problem.regresses else 100)


def read_rates(path: str) -> dict[Point, float]:
    rates: dict[Point, float] = {}
    for number, line in enumerate(Source(path).lines(), 1):
        if found := _LINE.fullmatch(line.strip()):
            c, g = (float(word) if word else None for word in found.groups()[:2])
            rates[c, g] = float(found[3])
        elif line.strip():
            raise ValueError(
                f"Line {number:,} of '{path}' is not like 'log2c=1.0 log2g=-3.0 rate=81.5'. "
                "Resume from the output file of an earlier search."
            )
    return rates


def write_rates(rates: dict[Point, float], path: str) -> None:
    with whole_file(path) as stream:
        for point, rate in rates.items():
            fields = zip(("log2c", "log2g", "rate"), (*point, rate), strict=True)
            stream.write(" ".join(f"{key}={x}" for key, x in fields if x is not None) + "\n")


def draw_rates(problem: Problem, rates: dict[Point, float], best: Point, path: str) -> None:
    """Save the map of the rates as a PNG image."""
    from matplotlib.figure import Figure

    from svmith.report.model_plots import plot_search

    figure = Figure(layout="constrained")
    scores = np.array(list(rates.values()))
    scoring, unit = ("neg_mean_squared_error", -1) if problem.regresses else ("accuracy", 100)
    Cs, gammas = np.array([_setting(problem, point) for point in rates]).T
    plot_search(Cs, gammas, scores / unit, scoring, _setting(problem, best), figure.subplots())
    with whole_file(path, "wb") as stream:
        figure.savefig(stream, format="png")
