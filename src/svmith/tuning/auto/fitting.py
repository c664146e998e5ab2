"""From a setting and some rows to a model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.analysis.pruning import confused_rows, confusion
from svmith.data.blocks import RowBlocks
from svmith.kernels import Indices, Kernel, Matrix, Vector, estimate_cost
from svmith.preprocessing.interfaces import Step
from svmith.preprocessing.learned.ascent import Labelled
from svmith.preprocessing.learned.scales import (
    MOST_ROWS,
    LearnedKernel,
    ScaleLearner,
    learn_width,
)
from svmith.preprocessing.piecewise import fit_range_limits
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.training.classification import LabeledRows, fit_classifier
from svmith.training.model import KernelModel
from svmith.training.reduced_set.fit import fit_reduced_classifier, fit_reduced_regressor
from svmith.training.regression import fit_regressor
from svmith.training.solving import Formulation, SolverOptions
from svmith.tuning.auto.budget import fit_cost
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.one_vs_rest import fit_linear, linear_kernel
from svmith.tuning.auto.settings import Candidate, Request, Setting
from svmith.tuning.auto.target import log_shift

_PERIODS = 20  # into which rows in time order are cut, since neighbors in time share an effect
_MOST_STEPS = 300  # of the solver, for each row. A setting that needs more is too slow to have.
_MOST_DENOISED = 100_000  # rows, whose neighbors take quadratic time
_NEIGHBORS = 5
_READ_COST = 60.0  # of a precomputed value


class Fit(NamedTuple):
    """A model of the rows as `plan` prepares them. Its classes and support number the table's."""

    plan: Preprocessor
    model: KernelModel
    learned: LearnedKernel
    formulation: Formulation
    tol: float
    class_weights: Vector
    shift: float  # added to the target before its logarithm is taken
    n_rows: int
    n_removed: int  # of those, by `denoise`
    converged: bool
    nominal: float  # the seconds that the fit's operations count for
    seconds: float

    @property
    def n_centers(self) -> int:
        return int(self.model.expansion.weights.shape[0])


def learn_kernel(
    examples: Examples,
    candidate: Candidate,
    seed: int,
    deadline: Deadline,
    *,
    thorough: bool = False,
) -> LearnedKernel:
    """Learn a candidate's scales, gamma and regularization from the examples."""
    y, _ = _targets(examples, candidate)
    examples = replace(examples, y=y).take(np.flatnonzero(_trusted_targets(examples, candidate)))
    if Kernel(candidate.kernel).is_precomputed:
        some = examples.X[np.ix_(*[examples.rows[:500]] * 2)]
        spread = abs(some.diagonal().mean() - some.mean()) or 1.0
        ridge = 0.2 * spread * examples.weights.mean()
        return LearnedKernel([], Kernel(candidate.kernel, 0.0), ridge, float(y.std()) / 3 or 1.0)
    plan = examples.plan_with(candidate.texts)
    steps: list[Step] = []
    if candidate.scale != "learned" and plan.encoders:
        X = examples.matrix()
        if len(plan.dates):  # a trend ends with its last date
            steps.append(fit_range_limits(X, plan.dates))
        steps += plan.scaled(X, candidate.scale, examples.weights).steps
    if candidate.one_vs_rest:
        return linear_kernel(examples, plan.with_steps(*steps))
    sample = examples.sample(MOST_ROWS)
    rows = plan.with_steps(*steps).apply_steps(sample.matrix(), copy=False)
    data = Labelled(rows, sample.y, sample.n_classes, sample.weights, _related(sample))
    if candidate.scale != "learned":
        return learn_width(candidate.kernel, data, seed, deadline)._replace(steps=steps)
    learner = ScaleLearner(data, plan.sources, len(plan.numbers))
    return learner.learn(candidate.kernel, seed, deadline, thorough=thorough)


def fit_setting(
    examples: Examples,
    setting: Setting,
    learned: LearnedKernel,
    request: Request,
    deadline: Deadline,
    tol: float,
) -> Fit:
    """Fit a setting. In kernel regression, `tol` is relative to ten times the expected error."""
    began = clock()
    y, shift = _targets(examples, setting.candidate)
    weights = examples.weights * _trusted_targets(examples, setting.candidate)
    examples = replace(examples, y=y, weights=weights).take(np.flatnonzero(weights))
    n_removed = len(weights) - examples.size
    examples = examples.sample(setting.n_rows)
    plan = examples.plan_with(setting.candidate.texts)
    plan = plan.with_steps(*learned.steps) if learned.steps else plan
    kernel = learned.kernel
    if kernel.is_precomputed:
        X = examples.X[np.ix_(examples.rows, examples.rows)]
    else:
        X = examples.prepared(plan)
        kernel = kernel._replace(gamma=request.gamma or kernel.gamma * setting.gamma_factor)
    formulation = _formulation(setting, learned, request, examples.n_classes)
    weights = examples.weights
    if examples.n_classes and setting.candidate.denoise and examples.size <= _MOST_DENOISED:
        space = kernel if kernel.is_precomputed else Kernel("linear")
        degrees = confusion(space, X, examples.y, _NEIGHBORS, request.n_jobs)
        weights = weights * ~confused_rows(degrees, examples.y, 0.0)
    class_weights = _class_weights(examples, setting)
    is_linear = setting.candidate.one_vs_rest
    tol *= 1.0 if examples.n_classes or is_linear else 10 * learned.error
    options = SolverOptions(
        tol, _MOST_STEPS * max(examples.size, 500), n_jobs=request.n_jobs, deadline=deadline
    )
    present = np.unique(examples.y) if examples.n_classes else np.empty(0, np.intp)
    y = present.searchsorted(examples.y) if examples.n_classes else examples.y
    width = 0.0 if is_linear else kernel_cost(X, kernel.name)
    report: Any
    if is_linear:
        model, nominal = fit_linear(X, y, weights, class_weights[present], formulation, options)
        report = model.report
        converged = bool((report.stop == "tol").all())
    elif setting.small:
        factors = class_weights[present]
        model, C, converged = _fit_small(X, y, weights, factors, kernel, request, deadline)
        formulation = Formulation(C, epsilon=0.0, squared=True)
        nominal = 3e-9 * width * examples.size * model.expansion.weights.shape[0] ** 0.5
    else:
        if examples.n_classes:
            codes = np.where(weights > 0, y, -1)
            data = LabeledRows(X, codes, present, weights, class_weights[present])
            model = fit_classifier(data, kernel, formulation, options)
        else:
            model = fit_regressor(X, examples.y, weights, kernel, formulation, options)
        report = model.report
        converged = bool((report.stop == "tol").all())
        n_support = report.n_support.sum()
        nominal = fit_cost(examples.size, len(present), n_support, report.n_iter.sum(), width)
    model = _in_table(model, examples.rows, present)
    n_rows = examples.size + n_removed
    n_removed += int((weights == 0).sum())
    seconds = clock() - began
    return Fit(
        plan,
        model,
        learned,
        formulation,
        tol,
        class_weights,
        shift,
        n_rows,
        n_removed,
        converged,
        nominal,
        seconds,
    )


def kernel_cost(X: Matrix, name: str) -> float:
    """Return the work of one kernel value, in dense columns."""
    return _READ_COST if Kernel(name).is_precomputed else estimate_cost(X)


def _formulation(
    setting: Setting, learned: LearnedKernel, request: Request, n_classes: int
) -> Formulation:
    """The loss whose pull on a typical error is that of the likelihood's Gaussian noise."""
    C = 1 / (2 * learned.ridge)
    # A tube well within the errors costs no accuracy, and saves support vectors.
    epsilon = learned.error * (0.1 if setting.squared else 0.4)
    if not (setting.squared or n_classes):
        C *= 2 * learned.error
    epsilon = epsilon if request.epsilon is None else request.epsilon
    return Formulation(request.C or C * setting.C_factor, epsilon=epsilon, squared=setting.squared)


def _fit_small(
    X: Matrix,
    y: NDArray[Any],
    weights: Vector,
    class_weights: Vector,
    kernel: Kernel,
    request: Request,
    deadline: Deadline,
) -> tuple[KernelModel, float, bool]:
    """Each of a small model's centers must cover more ground, so it finds its own gamma and C."""
    options: dict[str, Any] = {
        "C": request.C,
        "search_gamma": request.gamma is None,
        "seed": request.random_state,
        "deadline": deadline,
    }
    if len(class_weights):
        rows = RowBlocks(X, y, weights * class_weights[y], len(class_weights), request.n_jobs)
        found = fit_reduced_classifier(
            rows, kernel, request.max_centers, class_weights=class_weights, **options
        )
    else:
        rows = RowBlocks(X, y, weights, 0, request.n_jobs)
        found = fit_reduced_regressor(rows, kernel, request.max_centers, **options)
    return found.model, float(found.C or 1.0), found.finished


def _in_table(model: KernelModel, rows: Indices, classes: Indices) -> KernelModel:
    """Give a model the table's numbers for its rows and classes."""
    expansion = model.expansion
    if expansion.kernel.is_precomputed:
        expansion = replace(expansion, centers=rows[expansion.centers])
    support = None if model.support is None else rows[model.support]
    return replace(model, expansion=expansion, support=support, classes=classes)


def _targets(examples: Examples, candidate: Candidate) -> tuple[NDArray[Any], float]:
    """The target as the SVM sees it, and the shift before a logarithm."""
    if candidate.target_transform != "log":
        return examples.y, 0.0
    y = examples.y.clip(0)  # only a wild target can be negative here
    shift = log_shift(y) if y.any() else 1.0
    return np.log(y + shift), shift


def _trusted_targets(examples: Examples, candidate: Candidate) -> NDArray[np.bool_]:
    is_left_out = examples.is_wild & candidate.denoise
    return ~is_left_out | is_left_out.all()


def _class_weights(examples: Examples, setting: Setting) -> Vector:
    if not setting.balance:
        return examples.class_weights
    totals = np.bincount(examples.y, examples.weights, examples.n_classes)
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, totals.sum())


def _related(examples: Examples) -> Indices | None:
    """Numbers that are shared by rows with a common effect, if any are."""
    if examples.groups is None and examples.times is not None:
        return np.searchsorted(np.sort(examples.times), examples.times) * _PERIODS // examples.size
    return examples.groups
