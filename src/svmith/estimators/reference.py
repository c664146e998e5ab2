"""The numpydoc entries that the estimators share."""

import inspect

from sklearn.base import ClassifierMixin, OutlierMixin

from svmith.kernels.kernel import KERNEL_NAMES

# Each entry is the type, and then the lines of the description.
_PARAMETERS = {
    "C": """float
    The cost of a training error, against the width of the margin. A larger C fits the training
    rows more closely, and `numpy.inf` asks for a hard margin.""",
    "nu": """float
    An upper bound on the share of margin errors, and a lower bound on that of support vectors.""",
    "epsilon": """float
    Errors up to this size, in the target's units, cost nothing.""",
    "kernel": f"""{{{", ".join(map(repr, KERNEL_NAMES))}}} or callable
    A callable takes two sets of rows, and returns the kernel matrix between them.""",
    "degree": """int
    The degree of the polynomial kernel.""",
    "gamma": """{'scale', 'auto'} or float
    The kernel's coefficient. A larger gamma makes the kernel narrower. With d columns, 'scale' is
    1 / (d * X.var()); for 'laplacian' it is 1 / (d * mean(abs(X - X.mean()))), and for 'matern'
    sqrt(3 / (d * X.var())). 'auto' takes 1 for the spread of X in these formulas.""",
    "coef0": """float
    The constant term in the polynomial and sigmoid kernels.""",
    "shrinking": """bool
    Whether to use the shrinking heuristic, which sets aside variables that are likely to stay at
    a bound. It changes only the time of a fit.""",
    "probability": """bool
    Whether to fit `predict_proba` by cross-validation. The probabilities estimate the true rates,
    whatever the class weights. `predict` then gives the class with the largest probability times
    its class weight.""",
    "tol": """float
    The solver stops once the largest violation of the KKT conditions is below this.""",
    "cache_size": """float
    Megabytes for cached kernel values, which only data with many columns needs.""",
    "class_weight": """dict or 'balanced'
    A factor on C for each class, by label. 'balanced' gives all classes the same total weight.""",
    "verbose": """bool
    Whether to print the solver's progress.""",
    "max_iter": """int
    The most solver steps for one problem, or -1 for no limit.""",
    "decision_function_shape": """{'ovr', 'ovo'}
    Whether `decision_function` has a column for each class, or for each pair of classes.""",
    "break_ties": """bool
    Whether a tied vote goes by the size of the decision values, and not to the first class.""",
    "random_state": """int or RandomState
    Seeds the folds of `probability`. None is a fixed seed.""",
    "n_jobs": """int
    The number of threads. None uses all usable cores. It never changes the model.""",
    "max_time": """float
    The seconds after which `fit` stops, keeps the best model so far, and warns.""",
    "warm_start": """bool
    Whether `fit` starts from the last solution. It reaches the same optimum, and sooner if the
    rows, their weights and the parameters have changed little.""",
}
_CLASS_LOSS = """{'hinge', 'squared_hinge'}
    The cost of a row that falls short of the margin by s: C * s or C * s**2. The squared hinge
    gives smoother decision values and more support vectors."""
_VALUE_LOSS = """{'epsilon_insensitive', 'squared_epsilon_insensitive'}
    The cost of an error that exceeds `epsilon` by s: C * s or C * s**2."""
_ATTRIBUTES = """\
support_ : ndarray of shape (n_SV,)
    The support vectors' row numbers in X.
support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
    The support vectors. It is empty for a precomputed or callable kernel.
n_support_ : ndarray
    The number of support vectors, for each class if there are classes.
dual_coef_ : {ndarray, sparse matrix}
    The support vectors' coefficients in the decision functions, in scikit-learn's layout.
intercept_ : ndarray
    The constant term of each decision function.
coef_ : {ndarray, sparse matrix}
    The weights of the features. Only the linear kernel has them.
n_iter_ : int or ndarray
    The number of solver steps, for each pair of classes if there are classes.
fit_status_ : int
    0 if the fit reached `tol`, and otherwise 1.
shape_fit_, n_features_in_, feature_names_in_
    The shape of X, its number of columns, and their names if it had any."""
_CLASS_ATTRIBUTES = """
classes_, class_weight_ : ndarray of shape (n_classes,)
    The labels that have a positive weight, and their class weights."""
_PLATT = """
probA_, probB_ : ndarray of shape (n_pairs,)
    The parameters of each pair's Platt sigmoid. They are empty without `probability`."""
_OUTLIER_ATTRIBUTES = """
offset_ : ndarray of shape (1,)
    `score_samples` minus `decision_function`."""
_LINEAR_PARAMETERS = {
    "C": """float
    The cost of a training error, against the penalty on the weights.""",
    "penalty": """{'l1', 'l2'}
    |w|_1, which leaves many weights at exactly 0 and needs the squared hinge, or |w|^2 / 2.""",
    "dual": """'auto' or bool
    Checked as in scikit-learn, and then ignored: the method is chosen from the data.""",
    "tol": """float
    The solver stops once the duality gap proves the objective to be within this share of its
    optimum.""",
    "multi_class": """{'ovr', 'crammer_singer'}
    Each class against the rest, or one joint objective, which ignores `penalty` and `loss`.""",
    "fit_intercept": """bool
    Whether to add a constant feature.""",
    "intercept_scaling": """float
    The value of that feature. The larger it is, the less the intercept is penalized.""",
    "class_weight": """dict or 'balanced'
    A factor on C for each class, by label. 'balanced' gives all classes the same total weight.
    As in scikit-learn, with three or more classes it counts only in a class's own problem.""",
    "random_state": """int or RandomState
    Seeds the order in which rows are visited, and any folds. None is a fixed seed.""",
    "max_iter": """int
    The most passes over the rows and Newton steps for one problem, or -1 for no limit.""",
}
_LINEAR_ATTRIBUTES = """\
coef_ : ndarray
    The weights of the features, with a row for each decision function of a classifier.
intercept_ : ndarray
    The constant term of each decision function.
n_iter_ : int
    The most iterations that a problem took.
fit_status_ : int
    0 if the fit reached `tol`, and otherwise 1.
n_features_in_, feature_names_in_
    The number of X's columns, and their names if it had any."""


def documented[Estimator: type](estimator: Estimator) -> Estimator:
    """Add the entries for a kernel estimator's parameters and attributes to its docstring."""
    attributes = _ATTRIBUTES
    attributes += _CLASS_ATTRIBUTES + _PLATT if issubclass(estimator, ClassifierMixin) else ""
    attributes += _OUTLIER_ATTRIBUTES if issubclass(estimator, OutlierMixin) else ""
    return _with_entries(estimator, _PARAMETERS, attributes)


def documented_linear[Estimator: type](estimator: Estimator) -> Estimator:
    """Do the same for a linear estimator."""
    attributes = _LINEAR_ATTRIBUTES + _CLASS_ATTRIBUTES * issubclass(estimator, ClassifierMixin)
    return _with_entries(estimator, _PARAMETERS | _LINEAR_PARAMETERS, attributes)


def _with_entries[Estimator: type](
    estimator: Estimator, texts: dict[str, str], attributes: str
) -> Estimator:
    texts = texts | {"loss": _CLASS_LOSS if issubclass(estimator, ClassifierMixin) else _VALUE_LOSS}
    entries = "\n".join(
        f"{name} : " + texts[name].replace("\n", f", default={parameter.default!r}\n", 1)
        for name, parameter in inspect.signature(estimator).parameters.items()
    )
    estimator.__doc__ = (
        f"{inspect.getdoc(estimator)}\n\nParameters\n----------\n{entries}\n\n"
        f"Attributes\n----------\n{attributes}\n"
    )
    return estimator
