"""Findings about the columns: leaks, ids and scales."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmith.analysis.checks.finding import MAX_LISTED, Finding, finding
from svmith.analysis.inputs import Array, class_sample
from svmith.data.columns import dense
from svmith.data.names import first_few
from svmith.data.roles import Role
from svmith.kernels import Matrix

_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 1e6
_MIN_ROWS = 20
# A column's error, as a share of chance's, up to which it gives the target away.
_CLASS_LEAK, _NUMBER_LEAK = 0.02, 0.001


class Encoded(NamedTuple):
    """Unscaled rows, and the user's column that each of their columns comes from."""

    X: Matrix
    roles: Sequence[Role]
    sources: Array

    def name(self, source: int) -> str:
        return self.roles[source].name if self.roles else f"column {source + 1}"

    def outputs(self, kind: str) -> Array:
        """The columns of X that come from inputs of one kind."""
        kinds = np.array([role.kind for role in self.roles])
        if len(kinds):
            return np.flatnonzero(kinds[self.sources] == kind)
        return np.arange(self.X.shape[1] if kind == "number" else 0)

    def numbers(self) -> Array:
        """For each numeric input, the column of X that holds its values."""
        outputs = self.outputs("number")
        return outputs[np.unique(self.sources[outputs], return_index=True)[1]]

    @property
    def sample_size(self) -> int:
        return int(np.clip(_SAMPLE_VALUES * self.X.shape[0] / (self.X.size + 1), 300, _SAMPLE_ROWS))

    def sample(self) -> Array:
        count = self.X.shape[0]
        return np.random.default_rng(0).choice(count, min(count, self.sample_size), replace=False)


def leaks(columns: Encoded, y: Array, *, classes: bool) -> Iterator[Finding]:
    """Columns that alone determine the target, judged on a sample with the classes evened out."""
    rows = class_sample(y, columns.sample_size) if classes else columns.sample()
    rows = np.random.default_rng(0).permutation(rows)  # so that ties fall in no telling order
    y = y[rows] if classes else np.searchsorted(np.sort(y[rows]), y[rows]) / len(rows)
    if len(rows) < _MIN_ROWS or len(np.unique(columns.sources)) < 2:
        return
    values, sources, is_category = _candidates(columns, rows, y)
    errors = _relative_errors(values, y, classes)
    limit = _CLASS_LEAK if classes else _NUMBER_LEAK
    found = np.flatnonzero(errors <= limit)
    found = found[np.unique(sources[found], return_index=True)[1]]
    # Where other measurements do nearly as well, the problem is just an easy one.
    levels = np.array([len(np.unique(values[at])) for at in found])
    is_code = is_category[found] | (levels <= (2 * len(np.unique(y)) if classes else 0))
    easy = np.count_nonzero(errors <= 12 * limit) - is_code.sum() > 1 and classes
    what = "label" if classes else "target"
    for at in found[is_code | (not easy)][:20]:
        name = columns.name(sources[at])
        yield finding(
            "leak",
            True,
            f"Column '{name}' alone gives the {what} away. If it was derived from the {what}, or "
            "is only known afterward, the model will score well here and fail in use.",
            f"Leave '{name}' out, unless it is really known at the time of prediction.",
            column=name,
            relative_error=float(errors[at]),
        )


def _candidates(columns: Encoded, rows: Array, y: Array) -> tuple[Array, Array, Array]:
    """One row of values for each column that could leak; a category's outputs become one code."""
    X, hot = columns.X[rows], columns.outputs("category")
    plain = np.setdiff1d(np.arange(X.shape[1]), hot, assume_unique=True)
    if sparse.issparse(X):  # a column's zeros can stand for only one value of the target
        stored = np.bincount(X.indices, minlength=X.shape[1])[plain]
        needed = 0.9 * (len(y) - np.unique(y, return_counts=True)[1].max())
        plain = plain[np.argsort(-stored, kind="stable")[: min(200, (stored >= needed).sum())]]
    categories, numbers = np.unique(columns.sources[hot], return_inverse=True)
    coding = sparse.csr_array((hot + 1.0, (hot, numbers)), shape=(X.shape[1], len(categories)))
    values = np.r_[dense(X[:, plain]).T, dense(X @ coding).T]
    return values, np.r_[columns.sources[plain], categories], np.arange(len(values)) >= len(plain)


def _relative_errors(values: Array, y: Array, classes: bool) -> Array:
    """How much the target differs between rows adjacent in each column, as a share of chance."""
    shares = np.bincount(y) / len(y) if classes else np.empty(0)
    chance = 1 - shares @ shares if classes else 2 * y.var()
    if chance * len(y) < (8 if classes else 1e-9):
        return np.ones(len(values))
    order = np.argsort(values, axis=1, kind="stable")
    steps = np.diff(y[order], axis=1)
    changes = steps != 0 if classes else steps**2
    borders = np.count_nonzero(shares) - 1 if classes else 0
    errors = (changes.sum(axis=1) - borders) / (len(y) - 1 - borders or 1)
    # A code need not be ordered like the target: it is enough that equal values agree.
    tied = np.diff(np.take_along_axis(values, order, axis=1), axis=1) == 0
    n_tied = tied.sum(axis=1)
    within = (changes * tied).sum(axis=1) / np.maximum(n_tied, 1)
    few = n_tied >= len(y) - max(3 * len(shares), 0.02 * len(y))
    return np.where(few & (n_tied >= len(y) / 2), np.minimum(errors, within), errors) / chance


def unused_columns(roles: Sequence[Role]) -> Iterator[Finding]:
    """The columns that the preprocessing sets aside, or reads only in part."""
    groups = {
        "id_columns": (
            [role for role in roles if role.kind in ("id", "index")],
            "Set aside, since an id says nothing about new rows",
            "Nothing, unless one id marks several rows: then keep those in one fold (groups).",
        ),
        "unused_columns": (
            [role for role in roles if role.kind in ("text", "constant")],
            "Set aside, since the model cannot learn from them as they are",
            "If free text matters, turn it into categories or word counts first.",
        ),
        "stray_text": (
            [role for role in roles if role.strays],
            "Some cells could not be read",
            "Correct those cells if they hold real values; gaps are filled with the median.",
        ),
    }
    for kind, (chosen, opening, advice) in groups.items():
        if chosen:
            named = first_few([f"'{role.name}' ({role.reason})" for role in chosen])
            names = [role.name for role in chosen[:MAX_LISTED]]
            yield finding(kind, False, f"{opening}: {named}.", advice, columns=names)


def hidden_ids(columns: Encoded) -> Iterator[Finding]:
    """Columns in use whose whole numbers count the rows, or that lead the table like a key."""
    X, outputs = columns.X, columns.numbers()
    count = X.shape[0]
    if count < _MIN_ROWS or len(outputs) < 2:
        return
    head = X[columns.sample()[:200]]
    if sparse.issparse(head):
        outputs = outputs[np.bincount(head.indices, minlength=X.shape[1])[outputs] >= _MIN_ROWS - 1]
    head = np.sort(dense(head[:, outputs]), axis=0)
    varied = (head == head.round()).all(axis=0) & ((np.diff(head, axis=0) > 0).mean(axis=0) > 0.9)
    for output in outputs[varied][:20]:
        values = np.unique(dense(X[:, [output]]))
        counts_rows = len(values) == count and np.ptp(values) < 1.05 * count
        like_key = columns.sources[output] < 3 and len(values) > 0.9 * count and values[0] >= 1e4
        if counts_rows or like_key:
            name = columns.name(columns.sources[output])
            yield finding(
                "id_in_use",
                counts_rows,
                f"Column '{name}' {'numbers the rows' if counts_rows else 'may be an id'}: it has "
                f"{len(values):,} different whole numbers in {count:,} rows. The model uses it as "
                "a measurement.",
                f"Leave '{name}' out if it is an id.",
                columns=[name],
            )


def dominant_scales(columns: Encoded) -> Iterator[Finding]:
    """Columns whose units let them decide the distances between unscaled rows."""
    outputs = columns.numbers()
    X = columns.X[columns.sample()]
    if sparse.issparse(X):
        spreads = np.sqrt(np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0.0))
    else:
        peak = np.abs(X).max(axis=0) + np.finfo(float).tiny
        spreads = (X / peak).std(axis=0) * peak
    if np.count_nonzero(spreads[outputs]) < 2:
        return
    shares = (spreads / spreads.max()) ** 2
    shares /= shares.sum()
    outputs = outputs[np.argsort(-spreads[outputs], kind="stable")]
    outputs = outputs[spreads[outputs] > 0]
    count = int(np.searchsorted(np.cumsum(shares[outputs]), 0.9)) + 1
    top, others = outputs[:count], outputs[count:]
    if count > len(others) or (ratio := spreads[top[0]] / np.median(spreads[others])) < 10:
        return
    if sparse.issparse(X) and count > 10:  # word counts are uneven by nature
        return
    names = [columns.name(source) for source in columns.sources[top[:MAX_LISTED]]]
    yield finding(
        "dominant_scale",
        False,
        f"Unscaled, {min(shares[top].sum(), 0.99):.0%} of the distance between rows comes from "
        f"{first_few([repr(name) for name in names], count)}, with up to {ratio:,.0f} times the "
        "spread of a typical column. An SVM then all but ignores the others.",
        "svmith fit and the Auto estimators scale the columns. Scale them yourself for a plain "
        "SVC or SVR.",
        columns=names,
        share=float(shares[top].sum()),
        ratio=float(ratio),
    )
