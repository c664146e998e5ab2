"""From a raw table to a tuned, checked, small support vector machine."""

import concurrent.futures.process  # these refuse to be imported once the main thread has ended,
import concurrent.futures.thread  # noqa: F401  which would fail a later thread's first fit
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `svmith --help` imports no numerics.
_HOMES: dict[str, str] = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "AutoSVC": "tuning.auto.estimators",
    "AutoSVR": "tuning.auto.estimators",
    "AutoOneClassSVM": "tuning.auto.outliers",
    "explain": "explanation",
    "SVCCV": "tuning.cv",
    "SVRCV": "tuning.cv",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "LinearSVC": "estimators.linear",
    "LinearSVR": "estimators.linear",
    "l1_min_c": "estimators.linear",
    "LinearSVCCV": "tuning.linear_cv",
    "LinearSVRCV": "tuning.linear_cv",
    "OneClassSVM": "estimators.outliers",
    "NullSolutionWarning": "estimators.base",
    "SparseSVC": "estimators.sparse",
    "SparseSVR": "estimators.sparse",
    "SparseSVCCV": "tuning.sparse",
    "MeanAbsScaler": "estimators.scalers",
    "LearnedScaler": "estimators.learned_scaler",
    "ColumnScaler": "estimators.scalers",
    "read_table": "data.reading",
    "export": "formats.exporting",
    "from_libsvm": "formats.libsvm.importing",
    "from_sklearn": "formats.scikit",
    "PNNClassifier": "estimators.pnn",
    "compare": "tuning.study.compare",
    "plot_calibration": "report.prediction_plots",
    "plot_confusion": "report.prediction_plots",
    "plot_precision_recall": "report.prediction_plots",
    "plot_predictions": "report.prediction_plots",
    "plot_residuals": "report.prediction_plots",
    "plot_roc": "report.prediction_plots",
    "plot_comparison": "report.model_plots",
    "plot_explanation": "report.model_plots",
    "plot_gammas": "report.model_plots",
    "plot_importance": "report.model_plots",
    "plot_rows": "report.model_plots",
    "plot_scores": "report.model_plots",
    "plot_search": "report.model_plots",
    "plot_sizes": "report.model_plots",
    "load": "formats.model_file.archive",
    "save": "formats.model_file.archive",
    "confusion_degree": "analysis.pruning",
    "null_solution": "analysis.null.solution",
    "prune": "analysis.pruning",
    "repair_null_solution": "analysis.null.repair",
    "PrunedSVC": "estimators.pruned",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'svmith' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"svmith.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
