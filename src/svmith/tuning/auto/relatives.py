"""Rows that may be related without the user having said so, and whether that flatters the score.

A random split puts relatives on both sides, so it scores a model on rows that it has all but seen.
Each suspected relation is tested by keeping its relatives apart. The control is the same split of
the relation after it was shuffled among the rows, which trains on as many rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from svmith.analysis.neighbors import nearest_neighbors
from svmith.data.columns import Text, as_text_column, dense
from svmith.data.roles import names_subject
from svmith.data.sampling import hash_rows
from svmith.kernels import Indices, Vector
from svmith.tuning.auto.budget import Budget
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.search import Search
from svmith.tuning.auto.splits import default_splits
from svmith.tuning.auto.table import Table

_MOST_SUSPECTS = 3  # of one kind
_FEWEST_UNITS = 10  # groups or times, for a split among them to mean anything
_MOST_COLUMNS = 100  # that are examined for ids
_FEWEST_SUBJECTS = 20  # a column with fewer values, and no telling name, is a plain category
_WITHIN_SUBJECT = 0.05  # the share of the target's variation that may lie within subjects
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
    yield from islice(_repeated_ids(table, examples), _MOST_SUSPECTS)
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


def _repeated_ids(table: Table, examples: Examples) -> Iterator[Relation]:
    """Yield the columns that are named like ids, then those whose many values fix the target."""
    roles = table.plan.roles
    named = [j for j, role in enumerate(roles) if role.kind == "id" or names_subject(role.name)]
    others = [j for j, role in enumerate(roles) if role.kind in ("category", "number")]
    if table.plan.sparse:
        others = [j for j in others if roles[j].kind == "category"]
    for position in islice(dict.fromkeys(named + others), _MOST_COLUMNS):
        column = table.columns.get(position)
        if position in named or isinstance(column, Text):
            codes = as_text_column(column).merged().codes
        else:
            codes = pd.factorize(column)[0]
        codes = codes[examples.rows]
        groups = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
        if _are_many_related(groups) and (position in named or _fix_target(groups, examples)):
            yield Relation("group", roles[position].name, _grouped(examples, groups))


def _fix_target(groups: Indices, examples: Examples) -> bool:
    """Whether the rows of each of many groups have nearly the same target, as a subject's do."""
    if groups.max() + 1 < _FEWEST_SUBJECTS:
        return False
    order = np.argsort(groups, kind="stable")
    is_pair = groups[order[1:]] == groups[order[:-1]]

    def differences(y: Vector) -> Vector:
        return y[1:] != y[:-1] if examples.n_classes else np.diff(y / (np.ptp(y) or 1.0)) ** 2

    within = differences(examples.y[order])[is_pair].mean()
    return bool(within < _WITHIN_SUBJECT * differences(examples.y).mean())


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
