"""A saved model applied to a file, one block of rows at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.cli.jobs.extra_columns import ExtraColumns
from svmith.cli.jobs.training import find_columns, with_parts
from svmith.data.cells import MISSING
from svmith.data.columns import as_columns
from svmith.data.names import first_few, listing, match_names, numbered_names
from svmith.data.readers.grid import TOTAL
from svmith.data.reading import BLOCK_ROWS, read_blocks
from svmith.data.table import Table
from svmith.estimators.base import model_of
from svmith.formats.model_file.archive import load
from svmith.preprocessing.encoders.numbers import Numbers
from svmith.preprocessing.encoders.one_hot import OneHot
from svmith.preprocessing.preprocessor import Preprocessor

_BLOCK_VALUES = 1 << 22
_MAX_REMARKS = 10


class Predictor:
    """Any saved model as a plan, which matches and encodes columns, and an estimator after it."""

    def __init__(self, path: str, n_jobs: int | None = None, force: bool = False) -> None:
        model = load(path)
        if not hasattr(model, "predict"):
            raise ValueError(
                f"'{path}' holds a {type(model).__name__}, which does not predict. Give a model."
            )
        self.path = path
        self.model = model
        self.force = force  # whether to go on with columns that are unlike the training columns
        self.source = getattr(model, "source_", {})
        self.prepares = hasattr(model, "plan_")
        self.plan: Preprocessor = model.plan_ if self.prepares else _plain_plan(model)
        self.estimator = model.best_estimator_ if self.prepares else model
        self.estimator.n_jobs = n_jobs
        self.classes: NDArray[Any] | None = getattr(model, "classes_", None)
        self._comparison = self.plan.new_comparison()
        self._notes: list[str] = []  # how the last file was read

    def set_threshold(self, threshold: float) -> None:
        if not hasattr(self.model, "set_threshold"):
            raise ValueError(
                f"--threshold applies to a classifier from 'svmith fit', and '{self.path}' holds "
                f"{type(self.model).__name__}. Remove the flag."
            )
        self.model.set_threshold(threshold)

    def blocks(
        self,
        path: str,
        options: Mapping[str, Any],
        as_typed: Sequence[str | int] = (),
        every_row: bool = False,
    ) -> Iterator[Table]:
        """The file's rows, under the training file's names if either of them has no header."""
        plan = self.plan
        one_hots = [encoder for encoder in plan.encoders if isinstance(encoder, OneHot)]
        words = {level for one_hot in one_hots for levels in one_hot.levels for level in levels}
        words.update(() if self.classes is None else map(str, self.classes))
        like = {
            "first_index": 1,
            "width": plan.n_inputs,
            "names": plan.names and plan.names[:50],
            "totals": not every_row and not any(map(TOTAL.fullmatch, words)),
        } | self.source.get("dialect", {})
        missing = options.get("missing") or self.source.get("missing")
        if missing is None and not words.isdisjoint(MISSING):  # the model knows NA as a value
            missing = MISSING - words
        options = {**options, "missing": missing, "like": like, "every_row": every_row}
        text = [
            *(
                role.name
                for role in plan.roles
                if role.kind in ("category", "words") or "%" in (role.spelling or "")
            ),
            *as_typed,
        ]
        for table in read_blocks(path, self._block_rows(), text=text, **options):
            self._notes = table.notes
            if table.matrix is None:
                names = dict(zip(table.names, self._names(table.names, path), strict=True))
                table.frame.columns = list(names.values())
                table.units = {names[name]: unit for name, unit in table.units.items()}
            yield table

    def remarks(self) -> Iterator[str]:
        """What to tell the user once a file is done: guesses, skipped lines and odd cells."""
        for note in self._notes:
            if note.endswith("(a guess)"):
                yield f"Read with {note}. If that is wrong, give --encoding."
            elif note.startswith(("skipped", "types on")):
                yield f"svmith: note: {note}."
        differences = self._comparison.differences() if self._comparison else []
        for extent, message in differences[:_MAX_REMARKS]:
            yield f"svmith: {'note' if extent == 'rows' else 'warning'}: {message}"
        if len(differences) > _MAX_REMARKS:
            yield f"svmith: note: {len(differences) - _MAX_REMARKS:,} more columns differ."

    def _block_rows(self) -> int:
        """As many rows as make about `_BLOCK_VALUES` inputs, outputs and probabilities."""
        plan = self.plan
        width = plan.n_inputs if plan.names else 1
        width += plan.row_size - plan.sparse * plan.n_encoded
        width += 0 if self.classes is None else 8 * len(self.classes)
        return int(np.clip(_BLOCK_VALUES // width, 512, BLOCK_ROWS))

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
        if self.source.get("columns") and self.source["target"] is not None:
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

    def encode(self, table: Table, spare: Sequence[str] = (), used: Any = None) -> Any:
        """A block, or its `used` rows, as the estimator takes it.

        If columns match by position, the `spare` ones are not inputs.
        """
        X = table.features()
        plan = self.plan
        by_position = plan.names is None or table.names == numbered_names(len(table.names))
        if table.matrix is None and by_position and not self.source.get("columns"):
            X = table.features(spare) if X.shape[1] > plan.n_inputs else X
            if X.shape[1] == plan.n_inputs + 1 and not spare:  # the last is the target
                X = X.iloc[:, :-1]
            X = X.set_axis(numbered_names(X.shape[1]), axis=1)
        columns = as_columns(X)._replace(row_number=lambda row: table.first_row + row + 1)
        if used is not None and not used.all():
            columns = columns.take(np.flatnonzero(used))
        rows = plan.transform(columns, self._comparison)
        self._refuse_unlike_columns()
        if not self.prepares and np.isnan(rows.data if sparse.issparse(rows) else rows).any():
            row, column = (part[0] for part in (rows != rows).nonzero())
            name = f"'{plan.names[column]}'" if plan.names else f"input {column + 1}"
            raise ValueError(
                f"Row {columns.row_number(row):,} has no value of {name}, and a "
                f"plain {type(self.model).__name__} cannot impute one. Fill it in, or use a model "
                "from 'svmith fit'."
            )
        return rows

    def _refuse_unlike_columns(self) -> None:
        if self.force or self._comparison is None:
            return
        if found := [x.message for x in self._comparison.differences() if x.extent == "column"]:
            raise ValueError(
                f"{first_few(found, separator=' ')} Give the columns as they were in training, "
                "or add --force to go on regardless."
            )

    def answer(self, rows: Any, probabilities: bool = False) -> tuple[NDArray[Any], Any]:
        """The predictions for encoded rows, and on request the probabilities of the classes."""
        if hasattr(self.estimator, "feature_names_in_"):
            dense = rows.toarray() if sparse.issparse(rows) else rows
            rows = pd.DataFrame(dense, columns=self.estimator.feature_names_in_)
        if not probabilities:
            return self.estimator.predict(rows), None
        shares = self.estimator.predict_proba(rows)
        if hasattr(self.model, "set_threshold"):  # AutoSVC decides by them, so they serve twice
            costs = model_of(self.estimator).rule.costs
            weighted = shares if costs is None else shares * costs
            return self.estimator.classes_[weighted.argmax(axis=1)], shares
        return self.estimator.predict(rows), shares

    def predictions(
        self,
        path: str,
        options: Mapping[str, Any],
        keep: Sequence[str],
        probabilities: bool,
        extras: ExtraColumns,
    ) -> Iterator[dict[str, Any]]:
        """Blocks of output columns: those to `keep`, `prediction`, the probabilities and extras."""
        if probabilities and not hasattr(self.estimator, "predict_proba"):
            why = "does not classify" if self.classes is None else "was fitted without them"
            raise ValueError(
                f"--proba asks for probabilities, but '{self.path}' {why}. Remove the flag, or fit "
                "a classifier with 'svmith fit'."
            )
        for table in self.blocks(path, options, with_parts(keep), every_row=True):
            kept = find_columns(table, keep)
            rows = self.encode(table, kept)
            predicted, shares = self.answer(rows, probabilities)
            answers = {"prediction": predicted}
            if probabilities:
                names = (f"probability_{label}" for label in self.estimator.classes_.tolist())
                answers |= dict(zip(names, shares.T, strict=True))
            answers |= extras.columns(rows, predicted)
            yield {x + " (input)" * (x in answers): table.frame[x] for x in kept} | answers


def _plain_plan(model: Any) -> Preprocessor:
    """A plan that only matches columns and reads their numbers."""
    width = model.n_features_in_
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    numbers = Numbers(np.arange(width), np.full(width, np.nan))
    is_sparse = sparse.issparse(getattr(model, "support_vectors_", None))
    return Preprocessor(names, width, [], [numbers], is_sparse)
