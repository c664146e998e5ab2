"""Rows that may be related without the user having said so, and whether that flatters the score.

A random split puts relatives on both sides, so it scores a model on rows that it has all but seen.
Each suspected relation is tested by keeping its relatives apart. The control is the same split of
the relation after it was shuffled among the rows, which trains on as many rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from svmith.analysis.neighbors import nearest_neighbors
from svmith.data.columns import as_text_column, dense
from svmith.data.roles import is_named_id
from svmith.data.sampling import hash_rows
from svmith.kernels import Indices, Vector
from svmith.tuning.auto.budget import Budget
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.search import Search
from svmith.tuning.auto.splits import default_splits
from svmith.tuning.auto.table import Table

_MOST_SUSPECTS = 3  # of one kind
_FEWEST_UNITS = 10  # groups or times, for a split among them to mean anything
LEAST_RELATED = 0.05  # the share of the rows that must have an earlier relative
_NEIGHBORS = 12
_GAP = 0.15  # near copies are closer than this share of the distance to the next other row
_MOST_NEIGHBOR_VALUES = 3e9  # rows x rows x columns
_EVIDENCE = 2.5  # standard errors
_NEGLIGIBLE = 0.02  # of the loss of a model that ignores the columns


class Relation(NamedTuple):
    """A way in which rows may belong together, and the examples with it declared."""

    kind: str  # "group", "time" or "near copies"
    column: str | None
    examples: Examples


def suspects(table: Table, search: Search) -> Iterator[Relation]:
    """Yield the repeated ids, the dates and the near copies of a table."""
    examples = search.examples
    roles = table.plan.roles
    ids = [j for j, role in enumerate(roles) if role.kind == "id" or is_named_id(role.name)]
    for position in ids[:_MOST_SUSPECTS]:
        codes = as_text_column(table.columns.get(position)).merged().codes[examples.rows]
        groups = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
        if _are_many_related(groups):
            yield Relation("group", roles[position].name, _grouped(examples, groups))
    for at in table.plan.dates[:_MOST_SUSPECTS]:
        times = dense(examples.X[:, [at]])[examples.rows, 0]
        if len(np.unique(times)) >= _FEWEST_UNITS:
            name = roles[table.plan.numbers[at]].name
            yield Relation("time", name, replace(examples, times=times))
    if search.best.setting.candidate.texts:
        return  # the other columns alone cannot tell which rows are alike
    if _are_many_related(groups := _near_copies(examples)):
        yield Relation("near copies", None, _grouped(examples, groups))


def matters(relation: Relation, search: Search, budget: Budget) -> float:
    """Return how much higher the best setting's loss is with the relatives apart, as a log ratio.

    It is 0 unless that is beyond noise.
    """
    apart = relation.examples
    order = np.random.default_rng(search.request.random_state).permutation(apart.size)
    shuffled = {
        name: getattr(apart, name)[order]
        for name in ("groups", "times")
        if getattr(apart, name) is not None
    }
    logs = []
    for examples in (apart, replace(apart, **shuffled)):
        if not (splits := default_splits(examples)):
            return 0.0
        probe = search.repeated_on(examples, splits, budget)
        logs.append(np.log(probe.held_out.relative_losses(probe.best) + _NEGLIGIBLE))
    excess = float(logs[0].mean() - logs[1].mean())
    error = np.sqrt(sum(x.var() / max(1, len(x) - 1) for x in logs))
    return excess if excess > _EVIDENCE * error else 0.0


def _are_many_related(groups: Indices) -> bool:
    return bool(_FEWEST_UNITS <= groups.max() + 1 <= (1 - LEAST_RELATED) * len(groups))


def _grouped(examples: Examples, groups: Indices) -> Examples:
    return replace(examples, groups=np.unique(groups, return_inverse=True)[1])


def _near_copies(examples: Examples) -> Indices:
    """Number the clusters of rows that lie far closer to each other than to any other row."""
    X = examples.matrix()
    X = examples.plan.scaled(X, "standard").apply_steps(X, copy=False)
    n_rows = examples.size
    if n_rows <= _NEIGHBORS or n_rows * X.size > _MOST_NEIGHBOR_VALUES:
        # Without neighbors, only the copies that differ by rounding are found.
        values: Vector = X.data if sparse.issparse(X) else X
        np.round(values, 3, out=values)
        return pd.factorize(hash_rows(X))[0]
    neighbors, distances = nearest_neighbors(X, _NEIGHBORS)
    is_gap = distances[:, :-1] < _GAP * distances[:, 1:]
    # A row is linked to all of its neighbors before the last gap.
    is_near = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
    rows, ranks = is_near.nonzero()
    links = sparse.coo_array((np.ones(len(rows)), (rows, neighbors[rows, ranks])), (n_rows, n_rows))
    return connected_components(links, directed=False)[1].astype(np.intp)
