"""Findings about the columns that need no labels: ids, unused columns and scales."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmith.analysis.checks.finding import MAX_LISTED, Finding, finding
from svmith.analysis.inputs import Array
from svmith.data.columns import dense
from svmith.data.names import first_few
from svmith.data.roles import Role
from svmith.kernels import Matrix

MIN_ROWS = 20  # with fewer, any pattern may be chance
_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 1e6


class EncodedColumns(NamedTuple):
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
        """The number of rows that a check may look at."""
        return int(np.clip(_SAMPLE_VALUES * self.X.shape[0] / (self.X.size + 1), 300, _SAMPLE_ROWS))

    def sample(self) -> Array:
        count = self.X.shape[0]
        return np.random.default_rng(0).choice(count, min(count, self.sample_size), replace=False)


def unused_columns(roles: Sequence[Role]) -> Iterator[Finding]:
    """The columns that the preprocessing sets aside, or reads only in part."""
    groups = {
        "id_columns": (
            [role for role in roles if role.kind in ("id", "index")],
            "Set aside, since an id says nothing about new rows",
            "Nothing needs to change, unless such a column is really a measurement.",
        ),
        "unused_columns": (
            [role for role in roles if role.kind in ("text", "constant")],
            "Set aside, unless they are text that improves a fit on held-out rows",
            "Nothing needs to change, unless such a column really holds categories or numbers.",
        ),
        "stray_text": (
            [role for role in roles if role.strays],
            "Some cells could not be read",
            "Correct those cells if they hold real values; until then they count as missing.",
        ),
    }
    for kind, (chosen, opening, advice) in groups.items():
        if chosen:
            named = first_few([f"'{role.name}' ({role.reason})" for role in chosen])
            names = [role.name for role in chosen[:MAX_LISTED]]
            yield finding(kind, False, f"{opening}: {named}.", advice, columns=names)


def hidden_ids(columns: EncodedColumns) -> Iterator[Finding]:
    """Columns in use whose whole numbers count the rows, or that lead the table like a key."""
    X = columns.X
    outputs = columns.numbers()
    n_rows = X.shape[0]
    if n_rows < MIN_ROWS or len(outputs) < 2:
        return
    sample = X[columns.sample()[:200]]
    if sparse.issparse(sample):
        n_stored = np.bincount(sample.indices, minlength=X.shape[1])
        outputs = outputs[n_stored[outputs] >= MIN_ROWS - 1]
    sample = np.sort(dense(sample[:, outputs]), axis=0)
    is_whole = (sample == sample.round()).all(axis=0)
    is_varied = (np.diff(sample, axis=0) > 0).mean(axis=0) > 0.9
    for output in outputs[is_whole & is_varied][:20]:
        values = np.unique(dense(X[:, [output]]))
        source = columns.sources[output]
        counts_rows = len(values) == n_rows and np.ptp(values) < 1.05 * n_rows
        like_key = source < 3 and len(values) > 0.9 * n_rows and values[0] >= 1e4
        if counts_rows or like_key:
            name = columns.name(source)
            yield finding(
                "id_in_use",
                counts_rows,
                f"Column '{name}' {'numbers the rows' if counts_rows else 'may be an id'}: it has "
                f"{len(values):,} different whole numbers in {n_rows:,} rows. The model uses it as "
                "a measurement.",
                f"Leave '{name}' out if it is an id.",
                columns=[name],
            )


def dominant_scales(columns: EncodedColumns) -> Iterator[Finding]:
    """Columns whose units let them decide the distances between unscaled rows."""
    X = columns.X[columns.sample()]
    if sparse.issparse(X):
        spreads = np.sqrt(np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0.0))
    else:
        peak = np.abs(X).max(axis=0) + np.finfo(float).tiny  # keeps the squares finite
        spreads = (X / peak).std(axis=0) * peak
    outputs = columns.numbers()
    outputs = outputs[spreads[outputs] > 0]
    if len(outputs) < 2:
        return
    shares = (spreads / spreads.max()) ** 2
    shares /= shares.sum()
    outputs = outputs[np.argsort(-spreads[outputs], kind="stable")]
    count = int(np.searchsorted(np.cumsum(shares[outputs]), 0.9)) + 1
    top, others = outputs[:count], outputs[count:]
    if count > len(others) or (sparse.issparse(X) and count > 10):  # word counts are always uneven
        return
    ratio = spreads[top[0]] / np.median(spreads[others])
    if ratio < 10:
        return
    names = [columns.name(source) for source in columns.sources[top[:MAX_LISTED]]]
    yield finding(
        "dominant_scale",
        False,
        f"Unscaled, {min(shares[top].sum(), 0.99):.0%} of the distance between rows comes from "
        f"{first_few([repr(name) for name in names], count)}, with up to {ratio:,.0f} times the "
        "spread of a typical column. A plain SVC or SVR then all but ignores the others.",
        "svmith fit and the Auto estimators need no change. For a plain SVC or SVR, scale the "
        "columns first.",
        columns=names,
        share=float(shares[top].sum()),
        ratio=float(ratio),
    )
