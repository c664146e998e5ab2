"""One-against-one: a problem for each pair of classes, and the vote among their functions."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from svmith.kernels import Indices, Matrix, Vector
from svmith.runtime import jit


class ClassPairs:
    """The rows that have a class, sorted by it, and the pairs in scikit-learn's order.

    The first class of a pair is its positive one, except that with only two it is the second.
    """

    def __init__(self, codes: Indices, n_classes: int) -> None:
        counts = np.bincount(codes + 1, minlength=n_classes + 1)
        self.order = np.argsort(codes.astype(np.int16), kind="stable")[counts[0] :]
        self.codes, self.n_classes = codes[self.order], n_classes
        self.pairs = list(combinations(range(n_classes), 2))
        ends, places = counts[1:].cumsum().tolist(), np.arange(len(self.order))
        self._places = [places[first:last] for first, last in zip([0, *ends], ends, strict=False)]
        self.sizes = [len(self._places[a]) + len(self._places[b]) for a, b in self.pairs]

    def members(self, pair: int) -> tuple[Indices, Vector]:
        """The places in `order` of a pair's rows, and their signs."""
        first, second = (self._places[code] for code in self.pairs[pair])
        places = np.concatenate([first, second])
        signs = np.full(len(places), 1.0 if self.n_classes == 2 else -1.0)
        signs[: len(first)] *= -1
        return places, signs


def gather_support(terms: Sequence[tuple[Indices, Vector]]) -> tuple[Indices, Matrix]:
    """From each function's places and weights: all the places, and a sparse column for each."""
    places = np.concatenate([term[0] for term in terms])
    used = np.bincount(places).astype(bool)
    starts = np.cumsum([0, *(len(term[0]) for term in terms)])
    entries = np.concatenate([term[1] for term in terms]), used.cumsum()[places] - 1, starts
    return np.flatnonzero(used), sparse.csc_array(entries, shape=(used.sum(), len(terms)))


def dual_coef_layout(weights: Matrix, codes: Indices, n_classes: int) -> Vector:
    """scikit-learn's `dual_coef_`: for each support vector, its weight against each other class."""
    own = codes[weights.indices]
    pair_sums = [a + b for a, b in combinations(range(n_classes), 2)]
    other = np.repeat(pair_sums, np.diff(weights.indptr)) - own
    layout = np.zeros((n_classes - 1, len(codes)))
    layout[other - (other > own), weights.indices] = weights.data
    return layout


def tally(values: Vector, n_classes: int, *, break_ties: bool) -> Vector:
    """Each class's wins, rows x classes, from the values of three or more classes' pairs.

    `break_ties` adds the sum of the class's values, squashed to less than a third of a win.
    """
    wins, margins = np.zeros((2, n_classes, len(values)))
    _tally(np.ascontiguousarray(values.T), wins, margins)
    return (wins + margins / (3 * (np.abs(margins) + 1)) if break_ties else wins).T


def vote(values: Vector, n_classes: int, *, break_ties: bool = False) -> Indices:
    """The class with the most wins, or the first of those."""
    if n_classes == 2:
        return (values[:, 0] >= 0).astype(np.intp)
    return tally(values, n_classes, break_ties=break_ties).argmax(axis=1)


@jit(allocates=False)
def _tally(values: Vector, wins: Vector, margins: Vector) -> None:
    pair = 0
    for a in range(len(wins)):
        for b in range(a + 1, len(wins)):
            for row in range(values.shape[1]):
                wins[a, row] += values[pair, row] > 0
                wins[b, row] += values[pair, row] <= 0
            for row in range(values.shape[1]):
                margins[a, row] += values[pair, row]
                margins[b, row] -= values[pair, row]
            pair += 1
