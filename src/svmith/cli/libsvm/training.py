"""What `svm-train` does: fit or cross-validate by its options, and describe each solution."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_regressor

import svmith
from svmith.cli.libsvm.summary import solution_lines
from svmith.data.sampling import assign_folds, fold_splits
from svmith.estimators.base import model_of
from svmith.formats.libsvm.model import ESTIMATOR_NAMES, LARGEST_INT, LibsvmModel
from svmith.formats.libsvm.predicting import MARKS, laplace_note
from svmith.formats.libsvm.text import Examples, compacted
from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.training.model import KernelModel

_NOISE_FOLDS = 5

Tell = Callable[[str], object] | None  # takes the lines that -q leaves out


class Problem(NamedTuple):
    """A training file as the estimators take it."""

    examples: Examples
    X: Matrix  # compacted rows, or the precomputed kernel between them
    centers: Matrix  # what stands for each row in a model file
    model: Any  # not fitted

    @property
    def y(self) -> Vector:
        return self.examples.y

    @property
    def classifies(self) -> bool:
        return hasattr(self.model, "class_weight")

    @property
    def regresses(self) -> bool:
        return is_regressor(self.model)

    def rows(self, chosen: Indices, trained: Indices) -> Matrix:
        if Kernel(self.model.kernel).is_precomputed:
            return self.X[np.ix_(chosen, trained)]
        return self.X[chosen]

    def folds(self, count: int) -> list[tuple[Indices, Indices]]:
        """Shuffled folds that are the same on every run, and stratified for classes."""
        n_rows = len(self.y)
        if n_rows < 2:
            raise ValueError(f"'{self.examples.name}' has one row. Cross-validation needs more.")
        if count > n_rows:
            warnings.warn(f"There are only {n_rows} rows, so each is one fold.", stacklevel=2)
        strata = self.y if self.classifies else np.zeros(n_rows)
        return fold_splits(assign_folds(strata, min(count, n_rows)))


def pose(examples: Examples, options: dict[str, Any]) -> Problem:
    """The problem for options by the names of the estimators' parameters, and `kind`."""
    X, y = examples.X, examples.y
    model = getattr(svmith, ESTIMATOR_NAMES[options["kind"]])()
    settings = options | {
        "kernel": Kernel.from_libsvm(options["kernel"]).name,
        "gamma": options["gamma"] or 1 / max(1, X.shape[1] - 1),
        "shrinking": bool(options["shrinking"]),
        "probability": bool(options["probability"]),
        "class_weight": None,
    }
    if options["kind"] < 2:
        examples.refuse(
            np.flatnonzero(y != y.round().clip(-LARGEST_INT, LARGEST_INT)),
            "has a label that is not a whole number of 32 bits, as a class must be. For "
            "regression, give -s 3.",
        )
        weights = options["class_weight"]
        for label in weights.keys() - set(y.tolist()):
            warnings.warn(f"-w{label} has no effect: no row has that label.", stacklevel=2)
        if weights and options["kind"] == 0:  # LIBSVM's nu-SVC has no class weights
            settings["class_weight"] = {int(x): weights.get(x, 1.0) for x in np.unique(y)}
        examples = examples._replace(y=y.astype(np.int64))
    model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
    if not Kernel(model.kernel).is_precomputed:
        return Problem(examples, compacted(X)[1][0], X, model)
    numbers = X[:, 0].toarray().ravel()
    examples.refuse(
        np.flatnonzero(numbers != numbers.round().clip(1, max(1, X.shape[1] - 1))),
        "does not start with its row's number, such as 0:1. With -t 4, that is the index under "
        "which the other rows hold their kernel value with it.",
    )
    return Problem(examples, X[:, numbers.astype(np.intp)].toarray(), numbers.astype(int), model)


def _fit(problem: Problem, rows: Indices, tell: Tell) -> Any:
    """The model fitted on some rows, or None if they hold a single class."""
    y = problem.y[rows]
    model = problem.model
    if problem.classifies and (y == y[0]).all():
        warnings.warn(f"Every training row is of class {y[0]}: so is the answer.", stacklevel=2)
        if tell:
            tell("Total nSV = 0")
        return None
    X = problem.X if len(rows) == len(problem.y) else problem.rows(rows, rows)
    model.fit(X, y)
    if tell:
        tell("\n".join(solution_lines(model, X, y, _label_order(model, y))))
    return model


def _label_order(model: Any, y: NDArray[Any]) -> Indices:
    """LIBSVM lists classes as they first appear, except that +1 goes before -1."""
    if not hasattr(model, "classes_"):
        return np.empty(0, np.intp)
    if model.classes_.tolist() == [-1, 1]:
        return np.array([1, 0])
    labels, firsts = np.unique(y, return_index=True)
    return np.argsort(firsts[np.isin(labels, model.classes_)])


def held_out(problem: Problem, n_folds: int, tell: Tell = None) -> Vector:
    """Each row's prediction by the model of the other folds."""
    predicted = np.empty(len(problem.y))
    for trained, tested in problem.folds(n_folds):
        model = _fit(problem, trained, tell)
        predicted[tested] = (
            problem.y[trained[0]] if model is None else model.predict(problem.rows(tested, trained))
        )
    return predicted


def train(problem: Problem, probability: bool, tell: Tell) -> LibsvmModel:
    """Fit on all rows, and return what the model file holds."""
    svm_type = ESTIMATOR_NAMES.index(type(problem.model).__name__)
    noise = [_noise(problem, tell)] if probability and problem.regresses else []
    model = _fit(problem, np.arange(len(problem.y)), tell)
    if model is None:
        given = problem.model
        kernel = Kernel(given.kernel, given.gamma, given.degree, given.coef0)
        nothing = KernelExpansion(
            kernel, problem.centers[:0], sparse.csc_array((0, 1)), np.empty(0)
        )
        return LibsvmModel(svm_type, KernelModel("pairs", nothing, problem.y[:1]))
    fitted = model_of(model).with_expansion(centers=problem.centers[model.support_])
    if problem.classifies:
        return LibsvmModel(svm_type, fitted.reordered(_label_order(model, problem.y)))
    if probability and not problem.regresses:
        return LibsvmModel(svm_type, fitted, marks=_marks(model.decision_function(problem.X)))
    return LibsvmModel(svm_type, fitted, noise=np.array(noise))


def _noise(problem: Problem, tell: Tell) -> float:
    """The scale of a Laplace fit to held-out errors, without those past five deviations."""
    errors = np.abs(problem.y - held_out(problem, min(_NOISE_FOLDS, len(problem.y)), tell))
    scale = errors[errors <= 5 * np.sqrt(2) * errors.mean()].mean()
    if tell:
        tell(laplace_note(f" {scale:g}"))
    return scale


def _marks(values: Vector) -> Vector:
    """Midway between the fifths of the negative values, 0, and the fifths of the others."""
    below = values[values < 0]
    above = values[values >= 0]
    shares = np.linspace(0, 1, 6)
    if min(len(below), len(above)) < MARKS // 2:
        warnings.warn(
            f"The model has no probabilities: they need {MARKS // 2} rows on either side of its "
            f"boundary, and it has {len(above)} inside and {len(below)} outside.",
            stacklevel=2,
        )
        return np.empty(0)
    edges = np.concatenate([np.quantile(below, shares[:-1]), [0], np.quantile(above, shares[1:])])
    return (edges[:-1] + edges[1:]) / 2
