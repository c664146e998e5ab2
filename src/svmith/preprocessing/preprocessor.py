"""The fitted way from a user's columns to the matrix that a kernel sees."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmith.data.columns import Columns, as_columns, dense
from svmith.data.names import first_few, listing, match_columns, numbered_names
from svmith.data.roles import Role, column_roles
from svmith.data.weights import row_weights
from svmith.preprocessing.encoders import ENCODERS
from svmith.preprocessing.encoders.ngrams import Ngrams
from svmith.preprocessing.encoders.numbers import Numbers
from svmith.preprocessing.encoders.one_hot import OneHot
from svmith.preprocessing.inputs import Inputs, Positions, TrainingInputs
from svmith.preprocessing.interfaces import Encoder, Step
from svmith.preprocessing.invariants import require
from svmith.preprocessing.piecewise import PiecewiseLinear
from svmith.preprocessing.profile import MIN_ROWS, Comparison, Profile
from svmith.preprocessing.row_slices import RowSlices, side_by_side
from svmith.preprocessing.scaling import Scaling, fit_scaling

# Every kind of step that a model file may hold.
STEPS: tuple[type[Step], ...] = (Scaling, PiecewiseLinear)
_DENSE_CELLS = 1 << 24
_TEXT_ENTRIES = 1000


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Column encoders, whose outputs stand side by side, followed by steps on that matrix.

    `fit_preprocessor` fits the encoders. `scaled` and `with_steps` add the steps.

    Attributes
    ----------
    names : list of str or None
        The names of all input columns, or None if columns match by position.
    n_inputs : int
        The number of input columns.
    roles : list of Role
        One for each input column, or none for a plain matrix of numbers.
    encoders : list of Encoder
        Those that have outputs, in the order of `ENCODERS`. A converted pipeline keeps its own
        order, and may have several of a kind.
    sparse : bool
        Whether the output is a CSR matrix.
    steps : list of Step
        Applied in order.
    profile : Profile or None
        What new rows are compared with. See `with_profile`.
    texts : list of Ngrams
        The encoders of text columns. Their outputs follow the others and skip the steps, and with
        them the whole is a CSR matrix.
    """

    names: list[str] | None
    n_inputs: int
    roles: list[Role]
    encoders: list[Encoder]
    sparse: bool
    steps: list[Step] = field(default_factory=list)
    profile: Profile | None = None
    texts: list[Ngrams] = field(default_factory=list)

    @cached_property
    def sources(self) -> Positions:
        """For each output, the position of the input column that it comes from."""
        sources = [x.sources for x in self.encoders] + [x.sources for x in self.texts]
        return np.concatenate([np.empty(0, np.intp), *sources])

    @property
    def n_encoded(self) -> int:
        """The number of outputs that `encode` gives, which leaves out those of text."""
        return len(self.sources) - sum(len(encoder.buckets) for encoder in self.texts)

    @property
    def row_size(self) -> int:
        """A rough count of the values that `transform` gives for a row."""
        return self.n_encoded + _TEXT_ENTRIES * len(self.texts)

    @property
    def numbers(self) -> Positions:
        """The input columns of numbers and dates, whose values are the first outputs."""
        encoder = self.encoder(Numbers)
        return np.empty(0, np.intp) if encoder is None else encoder.columns

    @property
    def dates(self) -> Positions:
        """The outputs that hold a date's days."""
        kinds = [self.roles[position].kind for position in self.numbers] if self.roles else []
        return np.flatnonzero([kind == "date" for kind in kinds])

    def encoder[E: Encoder](self, kind: type[E]) -> E | None:
        """Return the encoder of this class, if any column needs it."""
        return next((encoder for encoder in self.encoders if isinstance(encoder, kind)), None)

    def transform(self, X: Any, comparison: Comparison | None = None) -> Any:
        """Return the rows as the kernel sees them. A data frame's columns match by name.

        With a profile, columns that are unlike the training columns give a warning, unless the
        caller collects the differences in a `comparison`.
        """
        inputs = self._inputs(X)
        rows = self._encode(inputs)
        if comparison is not None:
            comparison.add(inputs)
        elif self.profile and (inputs.n_rows >= MIN_ROWS or inputs.has_unreadable_cells):
            self._warn_of_differences(inputs)
        return self.finish(rows, [encoder.transform(inputs) for encoder in self.texts])

    def finish(self, encoded: Any, texts: Sequence[RowSlices]) -> Any:
        """Apply the steps to rows from `encode`, which may be overwritten, and add their texts."""
        rows = self.apply_steps(encoded, copy=False)
        return side_by_side([RowSlices.of(rows), *texts]) if texts else rows

    def encode(self, X: Any) -> Any:
        """Return the encoders' outputs, before any step, as a new float64 matrix."""
        return self._encode(self._inputs(X))

    def _inputs(self, X: Any) -> Inputs:
        return Inputs(self._match(as_columns(X)), self.roles, self.sparse, self.profile is None)

    def _warn_of_differences(self, inputs: Inputs) -> None:
        if comparison := self.new_comparison():
            comparison.add(inputs)
            found = [x.message for x in comparison.differences() if x.extent != "rows"]
            if found:
                warnings.warn(
                    f"{first_few(found, separator=' ')} The predictions may be wrong: give the "
                    "columns as they were in training.",
                    stacklevel=3,
                )

    def _encode(self, inputs: Inputs) -> Any:
        parts = [encoder.transform(inputs) for encoder in self.encoders]
        if not parts:
            return np.empty((inputs.n_rows, 0))
        if self.sparse:
            parts = [sparse.csr_matrix(part, dtype=np.float64) for part in parts]
            return parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr")
        if len(parts) == 1:
            return np.ascontiguousarray(dense(parts[0]), dtype=np.float64)
        return np.hstack([dense(part) for part in parts], dtype=np.float64)

    def apply_steps(self, encoded: Any, copy: bool = True) -> Any:
        """Apply the steps to rows from `encode`. Without `copy`, those may be overwritten."""
        rows = encoded
        for step in self.steps:
            rows = step.apply(rows, copy=copy and rows is encoded)
        return rows

    def with_steps(self, *steps: Step) -> Preprocessor:
        """Return the same encoders with these steps in place of the present ones."""
        return replace(self, steps=list(steps))

    def with_texts(self, texts: Sequence[Ngrams]) -> Preprocessor:
        """Return a preprocessor that uses these text columns too."""
        roles = list(self.roles)
        for encoder in texts:
            roles[encoder.column] = roles[encoder.column]._replace(
                kind="words", reason="", instead=""
            )
        return replace(self, roles=roles, texts=list(texts))

    def scaled(self, encoded: Any, method: str, sample_weight: Any = None) -> Preprocessor:
        """Return the same encoders with one step: a scaling of the numbers, fitted to `encoded`."""
        return self.with_steps(fit_scaling(encoded, method, sample_weight, len(self.numbers)))

    def with_profile(self, X: Any) -> Preprocessor:
        """Return a preprocessor that compares new rows with these, the training rows."""
        inputs = Inputs(as_columns(X), self.roles)
        return replace(self, profile=Profile.fit(inputs, self.numbers, self.encoder(OneHot)))

    def new_comparison(self) -> Comparison | None:
        """Return what `transform` counts differences in, or None if there is no profile."""
        if self.profile is None:
            return None
        return Comparison(self.profile, self.encoder(OneHot), self.roles)

    def check(self) -> None:
        """Raise ValueError unless the parts, which may come from a file, agree."""
        for listed in (self.names, self.roles):
            require(not listed or len(listed) == self.n_inputs, "its columns are miscounted")
        require(self.encoders or self.texts, "it encodes no column")
        for text in self.texts:
            require(isinstance(text, Ngrams) and self.roles, "an encoder is of an unknown kind")
            text.check(self.n_inputs)
        for encoder in self.encoders:
            require(isinstance(encoder, ENCODERS), "an encoder is of an unknown kind")
            encoder.check(self.n_inputs)
        for step in self.steps:
            require(isinstance(step, STEPS), "a preprocessing step is of an unknown kind")
            step.check(self.n_encoded)
        if self.profile is not None:
            self.profile.check(self.n_inputs, self.encoder(OneHot))

    def _match(self, columns: Columns) -> Columns:
        """Return the given columns in the order of the training columns."""
        if self.names is None or columns.names is None:
            if columns.shape[1] != self.n_inputs:
                raise ValueError(
                    f"X has {columns.shape[1]} features, but the model is expecting "
                    f"{self.n_inputs} features as input. Give the columns that it was fitted on."
                )
            return columns
        if columns.names == self.names:
            return columns
        _refuse_repeats(columns.names)
        found = match_columns(self.names, columns.names)
        absent = [self.names[j] for j in np.unique(self.sources) if found[j] is None]
        if absent and columns.names == numbered_names(columns.shape[1]):
            raise ValueError(
                f"The data has {columns.shape[1]} columns and no header, but the model expects "
                f"{self.n_inputs}: {listing(self.names)}. Give those in order, or add a header."
            )
        if absent:
            raise ValueError(
                f"The model needs the column{'s' * (len(absent) > 1)} {listing(absent)}, which the "
                f"data lacks. It has {listing(columns.names)}. Add or rename the columns."
            )
        places = {position: place for position, place in enumerate(found) if place is not None}
        return columns._replace(
            names=self.names,
            shape=(columns.shape[0], self.n_inputs),
            get=lambda position: columns.get(places[position]),
            units={
                j: columns.units[place] for j, place in places.items() if place in columns.units
            },
        )


def fit_preprocessor(
    X: Any,
    sample_weight: Any = None,
    roles: Sequence[Role] | None = None,
    *,
    has_text: bool = False,
) -> Preprocessor:
    """Learn from the training rows, without labels, how to encode and impute. It has no steps.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Raw rows, which may hold text, dates and missing values.
    sample_weight : array-like, optional
        A weight of k counts as k copies of the row. A row with the weight 0 is not read.
    roles : sequence of Role, optional
        By default ``column_roles(X)``. For a fold, pass the roles of the whole table.
    has_text : bool, default=False
        Whether text columns will be added, so that no other column is needed.
    """
    columns = as_columns(X)
    n_rows, n_inputs = columns.shape
    if not n_rows or not n_inputs:
        raise ValueError(
            f"Found {n_rows} sample(s) and {n_inputs} feature(s) (shape={columns.shape}) while a "
            "minimum of 1 is required. Give a table with rows and columns."
        )
    _refuse_repeats(columns.names or [])
    weights = row_weights(sample_weight, n_rows)
    if not weights.all():
        columns = columns.take(np.flatnonzero(weights))
        weights = weights[weights > 0]
    roles = list(column_roles(columns) if roles is None else roles)
    inputs = TrainingInputs(columns, roles, None if (weights == 1).all() else weights)
    fitted = [kind.fit(inputs) for kind in ENCODERS]
    encoders = [encoder for encoder in fitted if len(encoder.sources)]
    if not (encoders or has_text):
        raise ValueError(_nothing_to_learn(roles, n_rows))
    n_outputs = sum(len(encoder.sources) for encoder in encoders)
    n_used = sum(role.used for role in roles) or n_inputs
    mostly_zeros = n_outputs > 5 * n_used and n_outputs * n_rows > _DENSE_CELLS
    as_sparse = inputs.summary.is_sparse or mostly_zeros
    return Preprocessor(columns.names, n_inputs, roles, encoders, as_sparse)


def _refuse_repeats(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"More than one column is called '{name}'. Give each its own name.")


def _nothing_to_learn(roles: Sequence[Role], n_rows: int) -> str:
    has_text = any(role.kind == "text" for role in roles)
    reasons = "; ".join(f"'{role.name}' {role.reason or 'is constant'}" for role in roles[:8])
    return (
        f"No column is left to learn from in these {n_rows} sample(s): "
        f"{reasons or 'every column is constant'}. Add columns of measurements or categories."
        + " Only a classification or regression that may choose the linear kernel reads text."
        * has_text
    )
