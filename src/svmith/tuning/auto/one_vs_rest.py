"""The linear candidate for text and other wide sparse rows, with one function for each class."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Kernel, Matrix, Vector
from svmith.kernels.kernel import squared_norms
from svmith.preprocessing.interfaces import Step
from svmith.preprocessing.learned.scales import LearnedKernel
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.preprocessing.scaling import Scaling
from svmith.solvers.linear_svm.coordinate import LANES
from svmith.training.classification import LabeledRows
from svmith.training.linear import LinearFormulation, fit_linear_classifier, fit_linear_regressor
from svmith.training.model import KernelModel
from svmith.training.solving import Formulation, SolverOptions
from svmith.tuning.auto.examples import Examples

_SAMPLE_ROWS = 1000
_BESIDE_TEXT = 0.5  # the mean squared length of the other columns, where a text's is up to 2
_MOST_ITERATIONS = 1000
_PER_FIT, _PER_ENTRY = 2e-3, 2e-9  # nominal seconds, the second for each pass


def linear_kernel(examples: Examples, plan: Preprocessor) -> LearnedKernel:
    """Return the plan's steps, and the regularization that suits the length of its rows."""
    sample = examples.sample(_SAMPLE_ROWS)
    steps: list[Step] = list(plan.steps)
    if plan.texts and plan.encoders:
        # Every row has these columns, so even small values of them cost the penalty little.
        square = float(squared_norms(plan.apply_steps(sample.matrix(), copy=False)).mean())
        factors = np.full(plan.n_encoded, math.sqrt(_BESIDE_TEXT / (square or 1.0)))
        steps.append(Scaling("standard", np.zeros(plan.n_encoded), factors))
    square = float(squared_norms(sample.prepared(plan.with_steps(*steps))).mean()) or 1.0
    error = float(examples.y.std()) / 2 or 1.0
    return LearnedKernel(steps, Kernel("linear", 0.0), square / 2, error)


def fit_linear(
    X: Matrix,
    y: NDArray[Any],
    weights: Vector,
    class_weights: Vector,
    formulation: Formulation,
    options: SolverOptions,
) -> tuple[KernelModel, float]:
    """Return the model and its nominal seconds. Without class weights, y is a regression target."""
    linear = LinearFormulation(formulation.C, formulation.squared)
    options = options._replace(max_iter=_MOST_ITERATIONS)
    if n_classes := len(class_weights):
        data = LabeledRows(X, y, np.arange(n_classes), weights, class_weights)
        model = fit_linear_classifier(data, linear, options)
    else:
        mean = np.average(y, weights=weights)  # which the penalty must not pull toward 0
        linear = linear._replace(epsilon=formulation.epsilon)
        model = fit_linear_regressor(X, y - mean, weights, linear, options)
        expansion = replace(model.expansion, intercept=model.expansion.intercept + mean)
        model = replace(model, expansion=expansion)
    assert model.report is not None
    passes = (model.report.n_iter.mean() + 3) * math.ceil(max(n_classes, 1) / LANES)
    return model, _PER_FIT + _PER_ENTRY * passes * X.size
