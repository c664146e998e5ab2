"""Shapley values of a function f at a row x, against background rows b.

The worth of a set S of columns is the mean over b of f(x in S, b elsewhere). A walk takes the
columns from b to x in a random order, and credits each with the change that it makes, so the
credits add up to f(x) - f(b) (Strumbelj and Kononenko, An efficient explanation of individual
classifications using game theory, JMLR 11, 2010). Each order is also walked in reverse, which is
exact unless three or more columns interact.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from svmith.kernels import Indices, Matrix, Vector

N_ORDERS = 32  # at least, and so the number of background rows that cost no more than one
_BLOCK_VALUES = 1 << 20


def shapley_values(
    function: Callable[[Matrix], Vector],
    row: Matrix,
    background: Matrix,
    ends: tuple[Vector, float],
    sources: Indices,
) -> tuple[Indices, Vector]:
    """Return some of the `sources`, and their values. Those of the others are 0.

    Columns with the same source move together. `row` is a matrix of one row, `background` is dense
    or sparse like it, and `ends` holds the function at the background rows and at the row.
    """
    n_starts = background.shape[0]
    starts, columns = (background != row[np.zeros(n_starts, np.intp)]).nonzero()
    players, changed = np.unique(sources[columns], return_inverse=True)
    if not len(players):
        return players, np.zeros(0)
    differs = np.zeros((n_starts, len(players)), bool)
    differs[starts, changed] = True

    n_orders = n_starts * -(-N_ORDERS // n_starts)
    orders = np.random.default_rng(0).random((n_orders, len(players))).argsort(axis=1)
    orders = np.vstack([orders, orders[:, ::-1]])
    turns = orders.argsort(axis=1)  # at which each walk moves each player
    start_of = np.arange(len(orders)) % n_starts
    # A source in which b equals x changes nothing, so it takes no step.
    walks, steps = differs[start_of[:, None], orders].nonzero()

    def player_of(columns: Any) -> Indices:
        """In any other source all rows agree, so it may move with any player."""
        return players.searchsorted(sources[columns]).clip(max=len(players) - 1)

    after = np.full(len(walks), ends[1])
    inner = np.flatnonzero(walks[1:] == walks[:-1])  # the last step of a walk ends at x
    size = _BLOCK_VALUES // (len(players) + row.size + background.size // n_starts) + 1
    for first in range(0, len(inner), size):
        block = inner[first : first + size]
        moved = turns[walks[block]] <= steps[block, None]
        after[block] = function(_mixed(row, background[start_of[walks[block]]], moved, player_of))
    before = ends[0][start_of[walks]]
    before[inner + 1] = after[inner]
    return players, np.bincount(orders[walks, steps], after - before, len(players)) / len(orders)


def _mixed(row: Matrix, starts: Matrix, moved: Any, player_of: Callable[[Any], Indices]) -> Matrix:
    """Each of the `starts`, with the row's values in the columns of the players that moved."""
    if not sparse.issparse(row):
        return np.where(moved[:, player_of(slice(None))], row, starts)
    copies = row[np.zeros(len(moved), np.intp)]
    for rows, is_kept in ((copies, moved), (starts, ~moved)):
        numbers = np.arange(len(moved)).repeat(np.diff(rows.indptr))
        rows.data *= is_kept[numbers, player_of(rows.indices)]
    return copies + starts
