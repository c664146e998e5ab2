"""What a saved pipeline is loaded as."""

from collections.abc import Callable
from typing import Any, NoReturn

from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from svmith.estimators.dask.methods import by_partition
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.preprocessing.preprocessor import Preprocessor


def _after_preprocessing(name: str) -> Callable[..., Any]:
    def method(self: FittedPipeline, X: Any) -> Any:
        """Encode and scale the rows, and pass them to the last step's method of this name."""
        return getattr(self.best_estimator_, name)(self.plan_.transform(X))

    method.__name__ = name
    return available_if(lambda self: hasattr(self.best_estimator_, name))(by_partition(method))


class FittedPipeline(StoredEstimator):
    """A pipeline's fitted steps, as svmith's column encoders. It answers as the pipeline did.

    Attributes
    ----------
    plan_ : Preprocessor
        All steps but the last.
    best_estimator_ : estimator
        The last step, or the model that it chose if it was a search.
    n_features_in_, feature_names_in_
        The number of the pipeline's columns, and their names if they had any.
    """

    plan_: Preprocessor
    best_estimator_: Any

    predict = _after_preprocessing("predict")
    predict_proba = _after_preprocessing("predict_proba")
    predict_log_proba = _after_preprocessing("predict_log_proba")
    decision_function = _after_preprocessing("decision_function")
    score_samples = _after_preprocessing("score_samples")

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.best_estimator_)

    @property
    def classes_(self) -> Any:
        """The labels, if the last step is a classifier."""
        return self.best_estimator_.classes_

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Refuse, since only the results of the steps were kept."""
        raise ValueError(
            "A loaded pipeline keeps what its steps learned, but not how. Fit the Pipeline that "
            "it came from, and save that again."
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the last step's score: the accuracy, or R^2."""
        return float(self.best_estimator_.score(self.plan_.transform(X), y, sample_weight))
