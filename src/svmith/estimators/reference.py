"""The numpydoc entries that the kernel estimators share."""

import inspect
from typing import TypeVar

from sklearn.base import ClassifierMixin, OutlierMixin

Estimator = TypeVar("Estimator", bound=type)

_PARAMETERS = {
    "C": ("float", "The cost of a margin error. `numpy.inf` asks for a hard margin."),
    "nu": (
        "float",
        "At most this share of rows are margin errors, and at least it are support vectors.",
    ),
    "epsilon": ("float", "Errors up to this size cost nothing."),
    "kernel": (
        "{'linear', 'poly', 'rbf', 'sigmoid', 'precomputed'} or callable",
        "A callable gets two sets of rows, and returns the kernel matrix between them.",
    ),
    "degree": ("int", "Of the polynomial kernel."),
    "gamma": (
        "{'scale', 'auto'} or float",
        "The kernel's coefficient: 'scale' is 1 / (n_features * X.var()), 'auto' 1 / n_features.",
    ),
    "coef0": ("float", "The constant in the polynomial and sigmoid kernels."),
    "shrinking": ("bool", "Let rows that are far from violating rest. It changes only the time."),
    "probability": ("bool", "Calibrate `predict_proba`. `predict` then gives the likeliest class."),
    "tol": ("float", "The largest KKT violation to accept."),
    "cache_size": ("float", "Megabytes for cached kernel rows, which only wide data needs."),
    "class_weight": ("dict or 'balanced'", "A factor on the weight of each class's rows."),
    "verbose": ("bool", "Print the progress toward `tol`."),
    "max_iter": ("int", "The most solver steps for one problem, or -1 for no limit."),
    "decision_function_shape": ("{'ovr', 'ovo'}", "One column for each class, or for each pair."),
    "break_ties": ("bool", "Settle a tied vote by the size of the decision values."),
    "random_state": (
        "int or RandomState",
        "Seeds the folds of `probability`. None is a fixed seed.",
    ),
    "n_jobs": ("int", "Threads; None uses all usable cores. It never changes the model."),
    "max_time": ("float", "Seconds after which `fit` keeps the best model so far, and warns."),
}
_ATTRIBUTES = """\
support_ : ndarray of shape (n_SV,)
    The support vectors' row numbers in X.
support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
    Empty for a precomputed or callable kernel.
n_support_ : ndarray
    The number of support vectors, for each class if there are classes.
dual_coef_ : {ndarray, sparse matrix}
    The support vectors' weights, in scikit-learn's layout.
intercept_ : ndarray
    The constant of each function.
coef_ : {ndarray, sparse matrix}
    The weights of the features, for the linear kernel.
n_iter_ : int or ndarray
    Solver steps, for each pair if there are classes.
fit_status_ : int
    0 if the fit reached `tol`, else 1.
shape_fit_, n_features_in_, feature_names_in_
    The shape of X, its number of columns, and their names if it had any."""
_CLASS_ATTRIBUTES = """
classes_, class_weight_ : ndarray of shape (n_classes,)
    The labels that have a positive weight, and their class weights.
probA_, probB_ : ndarray of shape (n_pairs,)
    The pairs' sigmoids. Empty without `probability`."""
_OUTLIER_ATTRIBUTES = """
offset_ : ndarray of shape (1,)
    `score_samples` minus `decision_function`."""


def documented(estimator: Estimator) -> Estimator:
    """Add the entries for an estimator's parameters and attributes to its docstring."""
    entries = "\n".join(
        f"{name} : {_PARAMETERS[name][0]}, default={value.default!r}\n    {_PARAMETERS[name][1]}"
        for name, value in inspect.signature(estimator).parameters.items()
    )
    attributes = _ATTRIBUTES
    attributes += _CLASS_ATTRIBUTES if issubclass(estimator, ClassifierMixin) else ""
    attributes += _OUTLIER_ATTRIBUTES if issubclass(estimator, OutlierMixin) else ""
    estimator.__doc__ = (
        f"{inspect.getdoc(estimator)}\n\nParameters\n----------\n{entries}\n\n"
        f"Attributes\n----------\n{attributes}\n"
    )
    return estimator
