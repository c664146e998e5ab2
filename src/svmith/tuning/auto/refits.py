"""A fitted Auto estimator's choice, fitted again on folds of a sample, to explain the model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from svmith.data.columns import as_columns
from svmith.data.missing import mask_missing
from svmith.preprocessing.learned.scales import LearnedKernel
from svmith.runtime.deadline import Deadline
from svmith.training.model import PositiveTarget
from svmith.tuning.auto.examples import Examples, gather
from svmith.tuning.auto.fitting import Fit, fit_setting, learn_kernel
from svmith.tuning.auto.settings import Candidate, Request, Setting
from svmith.tuning.auto.splits import default_splits
from svmith.tuning.auto.table import encode_table
from svmith.tuning.auto.target import read_target

_MOST_ROWS = 6000
_TOL = 0.01


class Refit(NamedTuple):
    """One fold, with the scales that its training rows give."""

    train: Examples
    test: Examples
    setting: Setting
    learned: LearnedKernel
    request: Request

    def fit(self, max_centers: int | None = None) -> Fit:
        """Fit the exact model, or a small one at the same gamma. Its classes are numbers."""
        setting = self.setting._replace(small=max_centers is not None)
        gamma = self.request.gamma or self.learned.kernel.gamma
        request = self.request._replace(max_centers=max_centers, gamma=gamma)
        fit = fit_setting(self.train, setting, self.learned, request, Deadline(), _TOL)
        if setting.candidate.target_transform == "log":
            target = PositiveTarget(is_log=True, shift=fit.shift)
            return fit._replace(model=replace(fit.model, target=target))
        return fit


def refits(model: Any, X: Any, y: Any, weights: Any, groups: Any, times: Any) -> Iterator[Refit]:
    """Yield the folds, given what `model` was fitted on. They respect copies, groups and times."""
    request = Request(**model.get_params() | {"random_state": 0})
    columns = as_columns(X)
    target = read_target(model, mask_missing(y, request.missing), weights, columns.shape[0])
    table = encode_table(columns, target.weights, request.roles, request.missing)
    examples = gather(table, target, groups, times, 0).merged().sample(_MOST_ROWS)
    best = model.best_params_
    transform = best.get("target_transform", "none")
    candidate = Candidate(best["kernel"], best["scale"], transform, best["denoise"])
    setting = Setting(candidate, examples.size, best["loss"].startswith("squared"))
    for split in default_splits(examples):
        train = examples.take(split.train)
        learned = learn_kernel(train, candidate, 0, Deadline())
        yield Refit(train, examples.take(split.test), setting, learned, request)
