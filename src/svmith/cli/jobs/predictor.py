"""A saved model applied to a file, one block of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.cli.jobs.training import find_columns
from svmith.data.columns import as_columns
from svmith.data.names import listing, match_names, numbered_names
from svmith.data.reading import BLOCK_ROWS, read_blocks
from svmith.data.table import Table
from svmith.formats.model_file.archive import load
from svmith.preprocessing.encoders.numbers import Numbers
from svmith.preprocessing.preprocessor import Preprocessor

_BLOCK_VALUES = 1 << 22


class Predictor:
    """Any saved model as a plan, which matches and encodes columns, and an estimator after it."""

    def __init__(self, path: str, n_jobs: int | None = None) -> None:
        model = load(path)
        if not hasattr(model, "predict"):
            raise ValueError(
                f"'{path}' holds a {type(model).__name__}, which does not predict. Give a model."
            )
        self.path, self.source = path, getattr(model, "source_", {})
        self.prepares = hasattr(model, "plan_")
        self.plan: Preprocessor = model.plan_ if self.prepares else _plain_plan(model)
        self.estimator = model.best_estimator_ if self.prepares else model
        self.classes: NDArray[Any] | None = getattr(model, "classes_", None)
        self.model, self.estimator.n_jobs = model, n_jobs
        self.reading: list[str] = []  # how the last file was read

    def blocks(
        self, path: str, options: Mapping[str, Any], as_typed: Sequence[str | int] = ()
    ) -> Iterator[Table]:
        """The file's rows, under the training file's names if either of them has no header."""
        plan = self.plan
        like = {"first_index": 1, "width": plan.n_inputs} | self.source.get("habits", {})
        width = plan.n_inputs if plan.names else 1 if plan.sparse else len(plan.numbers)
        width += 0 if plan.sparse else len(plan.sources) - len(plan.numbers)
        width += 0 if self.classes is None else 8 * len(self.classes)
        size = int(np.clip(_BLOCK_VALUES // width, 512, BLOCK_ROWS))
        text = [*(role.name for role in plan.roles if role.kind == "category"), *as_typed]
        for table in read_blocks(path, size, text=text, like=like, **options):
            self.reading = table.notes
            if table.matrix is None:
                table.frame.columns = self._names(table.names, path)
            yield table

    def _names(self, names: list[str], path: str) -> list[str]:
        known = self.source.get("columns")
        if not known or names == known:
            return names
        headerless = names == numbered_names(len(names))
        if not headerless and (known != numbered_names(len(known)) or set(names) & set(known)):
            return names
        without_target = [name for name in known if name != self.source["target"]]
        for layout in (known, without_target, self.plan.names or []):
            if len(layout) == len(names):
                return list(layout)
        raise ValueError(
            f"'{path}' has {len(names):,} columns, but the model expects the {len(known):,} of its "
            f"training file, with or without the target: {listing(known)}. Give those in order"
            + (", or add a header." if known != numbered_names(len(known)) else ".")
        )

    def find_target(self, table: Table, target: str | None) -> str:
        """The column of true answers: the one asked for, the model's, or the only spare one."""
        if target is not None:
            return table.find(target)
        if table.matrix is not None:
            return table.names[0]
        if self.source.get("columns"):
            if match_names([name := self.source["target"]], table.names)[0] is not None:
                return table.find(name)
            fault = f"The data has no column '{name}' to compare the predictions with"
        else:
            spare = table.names[self.plan.n_inputs :]
            if self.plan.names and table.names != numbered_names(len(table.names)):
                taken = set(match_names(self.plan.names, table.names))
                spare = [name for at, name in enumerate(table.names) if at not in taken]
            if len(spare) == 1:
                return spare[0]
            fault = "The model does not say which column holds the true answers"
        raise ValueError(
            f"{fault}. Name one of {listing(table.names)} with --target, or use 'svmith predict'."
        )

    def encode(self, table: Table, spare: Sequence[str] = ()) -> Any:
        """A block as the estimator takes it. By position, `spare` columns are not inputs."""
        X, plan = table.features(), self.plan
        by_position = plan.names is None or table.names == numbered_names(len(table.names))
        if table.matrix is None and by_position and not self.source.get("columns"):
            X = table.features(spare) if X.shape[1] > plan.n_inputs else X
            if X.shape[1] == plan.n_inputs + 1 and not spare:  # the last is the target
                X = X.iloc[:, :-1]
            X = X.set_axis(numbered_names(X.shape[1]), axis=1)
        columns = as_columns(X)._replace(row_number=lambda row: table.first_row + row + 1)
        rows = plan.transform(columns)
        if not self.prepares and np.isnan(rows.data if sparse.issparse(rows) else rows).any():
            row, column = (part[0] for part in (rows != rows).nonzero())
            name = f"'{plan.names[column]}'" if plan.names else f"input {column + 1}"
            raise ValueError(
                f"Row {table.first_row + row + 1:,} has no value of {name}, and a "
                f"plain {type(self.model).__name__} cannot fill gaps. Fill it in, or use a model "
                "from 'svmith fit'."
            )
        return rows

    def answer(self, rows: Any, probabilities: bool = False) -> tuple[NDArray[Any], Any]:
        """The predictions for encoded rows, and on request the probabilities of the classes."""
        if hasattr(self.estimator, "feature_names_in_"):
            dense = rows.toarray() if sparse.issparse(rows) else rows
            rows = pd.DataFrame(dense, columns=self.estimator.feature_names_in_)
        if not probabilities:
            return self.estimator.predict(rows), None
        shares = self.estimator.predict_proba(rows)
        if self.prepares:  # an Auto estimator predicts the most probable class
            return self.estimator.classes_[shares.argmax(axis=1)], shares
        return self.estimator.predict(rows), shares

    def predictions(
        self, path: str, options: Mapping[str, Any], keep: Sequence[str], probabilities: bool
    ) -> Iterator[dict[str, Any]]:
        """Blocks of output columns: those to `keep`, `prediction`, and the probabilities."""
        if probabilities and not hasattr(self.estimator, "predict_proba"):
            why = "does not classify" if self.classes is None else "was fitted without them"
            raise ValueError(
                f"--proba asks for probabilities, but '{self.path}' {why}. Remove the flag, or fit "
                "a classifier with 'svmith fit'."
            )
        as_typed = [*keep, *(word for column in keep for word in column.split(","))]
        for table in self.blocks(path, options, as_typed):
            kept = find_columns(table, keep)
            predicted, shares = self.answer(self.encode(table, kept), probabilities)
            answers = {"prediction": predicted}
            if probabilities:
                names = (f"probability_{label}" for label in self.estimator.classes_.tolist())
                answers |= dict(zip(names, shares.T, strict=True))
            yield {x + " (input)" * (x in answers): table.frame[x] for x in kept} | answers


def _plain_plan(model: Any) -> Preprocessor:
    """A plan that only matches columns and reads their numbers."""
    width = model.n_features_in_
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    numbers = Numbers(np.arange(width), np.full(width, np.nan))
    is_sparse = sparse.issparse(getattr(model, "support_vectors_", None))
    return Preprocessor(names, width, [], [numbers], is_sparse)
