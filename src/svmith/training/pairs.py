"""One-vs-one classification: the numbers and signs of class pairs, their weights, and their vote.

Pairs are numbered as in scikit-learn: (0, 1), (0, 2), ..., (1, 2), ... A pair's function is
positive for its first class, except that with only two classes it is positive for the second.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmith.kernels import Indices, Matrix, Vector
from svmith.runtime import jit
from svmith.solvers.problem import DualSolution


@lru_cache(maxsize=16)
def pair_classes(n_classes: int) -> tuple[Indices, Indices]:
    """Return the positive class of each pair, and the negative one. The arrays are read-only."""
    first, second = np.triu_indices(n_classes, 1)
    first.flags.writeable = second.flags.writeable = False
    return (second, first) if n_classes == 2 else (first, second)


def pair_numbers(own: Indices, other: Indices, n_classes: int) -> Indices:
    """Return the number of the pair that each two different classes form."""
    low, high = np.minimum(own, other), np.maximum(own, other)
    return low * (2 * n_classes - low - 1) // 2 + high - low - 1


def pair_signs(own: Indices, other: Indices, n_classes: int) -> Vector:
    """Return +1 where `own` is the positive class of its pair with `other`, and -1 elsewhere."""
    return np.where((own < other) != (n_classes == 2), 1.0, -1.0)


def rivals(codes: Indices, n_classes: int) -> Indices:
    """Return the other classes of each row, in ascending order, as rows x (classes - 1)."""
    others = np.arange(n_classes - 1)
    return others + (others >= codes[:, None])


def moved_pairs(order: Indices) -> tuple[Indices, Vector]:
    """For each pair of the classes in a new order: its old number, and -1 if its sides swapped."""
    positive, negative = order[np.array(pair_classes(len(order)))]
    return pair_numbers(positive, negative, len(order)), pair_signs(positive, negative, len(order))


class ClassPairs:
    """The training rows sorted by class, and the rows that belong to each pair of classes.

    Attributes
    ----------
    order : the rows whose code is not -1, class by class.
    codes : the class of each row in `order`.
    counts : the number of rows in each class.
    sizes : the number of rows in each pair.
    """

    def __init__(self, codes: Indices, n_classes: int) -> None:
        counts = np.bincount(codes + 1, minlength=n_classes + 1)
        self.order = np.argsort(codes.astype(np.int16), kind="stable")[counts[0] :]
        self.codes = codes[self.order]
        self.n_classes = n_classes
        self.counts = counts[1:]
        self.positive, self.negative = pair_classes(n_classes)
        self.sizes = self.counts[self.positive] + self.counts[self.negative]

    def batches(self, large: int, shares: int = 12) -> list[slice]:
        """Split the pairs into about `shares` tasks, whatever the number of threads.

        A pair of `large` rows or more is a task of its own.
        """
        sizes = self.sizes.tolist()
        room = min(max(sum(sizes) // shares, 2500), 50_000)
        firsts = []
        filled = room + 1
        for pair, size in enumerate(sizes):
            if filled + size > room or size >= large:
                firsts.append(pair)
                filled = 0
            filled += size if size < large else room + 1
        return list(map(slice, firsts, [*firsts[1:], len(sizes)], strict=False))

    def variables(self, batch: slice) -> tuple[Indices, Vector, Indices]:
        """Lay some pairs end to end, each with the rows of its lower class first.

        Returns each variable's place in `order`, its sign, and the offset of each pair.
        """
        if self.n_classes == 2:
            return np.arange(len(self.codes)), 2.0 * self.codes - 1, np.array([0, len(self.codes)])
        sides = np.array([self.positive[batch], self.negative[batch]]).T.ravel()
        lengths = self.counts[sides]
        ends = lengths.cumsum()
        places = np.arange(ends[-1]) + (self.counts.cumsum()[sides] - ends).repeat(lengths)
        signs = np.array([1.0, -1.0] * (len(sides) // 2)).repeat(lengths)
        return places, signs, np.concatenate([[0], ends[1::2]])

    def rival_columns(self, batch: slice, places: Indices) -> Indices:
        """Return where each variable's other class stands among the `rivals` of its row."""
        own = self.codes[places]
        other = (self.positive[batch] + self.negative[batch]).repeat(self.sizes[batch]) - own
        return other - (other > own)


class PairBatch(NamedTuple):
    """The variables of some pairs of classes, end to end."""

    rows: Indices  # the solver's number for each variable's row
    numbers: Indices  # that row's number in X
    signs: Vector
    weights: Vector  # the row's weight times its class's
    offsets: Indices  # pair p has the variables offsets[p]:offsets[p + 1]

    def take(self, variables: Indices) -> PairBatch:
        """Return the same pairs with only these variables, which must be in ascending order."""
        fields: list[Any] = [field[variables] for field in self[:-1]]
        return PairBatch._make([*fields, variables.searchsorted(self.offsets)])

    def pair(self, at: int) -> PairBatch:
        """Return a batch of one pair."""
        first, last = self.offsets[at : at + 2]
        fields: list[Any] = [field[first:last] for field in self[:-1]]
        return PairBatch._make([*fields, np.array([0, last - first])])

    def decision_values(self, solution: DualSolution) -> Vector:
        """Return each pair's function at its own variables."""
        sizes = self.offsets[1:] - self.offsets[:-1]
        return self.signs - solution.gradient[0] + solution.intercept[0].repeat(sizes)


class Terms(NamedTuple):
    """The nonzero weights of some functions, one function after another."""

    places: Indices  # the row that each weight belongs to
    weights: Vector
    counts: Indices  # the number of weights in each function

    @classmethod
    def of(cls, places: Indices, coef: Vector, offsets: Indices) -> Terms:
        """Take a solution's `coef`. Each problem gives a function for each point of the path."""
        room = len(coef) * int(offsets[-1] - offsets[0]) + 1
        n_functions = len(coef) * (len(offsets) - 1)
        terms = cls(np.empty(room, np.intp), np.empty(room), np.empty(n_functions, np.intp))
        end = _pick_nonzero(places, np.ascontiguousarray(coef), offsets, *terms)
        terms.places.resize(end, refcheck=False)
        terms.weights.resize(end, refcheck=False)
        return terms

    @classmethod
    def join(cls, parts: Sequence[Terms]) -> Terms:
        if len(parts) == 1:
            return parts[0]
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def functions(self) -> Indices:
        """The function that each weight belongs to."""
        return np.arange(len(self.counts)).repeat(self.counts)

    def on_support(self) -> tuple[Indices, Terms]:
        """Return the places that any function uses, and the terms renumbered among those."""
        used = np.bincount(self.places).astype(bool)
        return used.nonzero()[0], Terms((used.cumsum() - 1)[self.places], self.weights, self.counts)

    def matrix(self, n_places: int) -> Matrix:
        """Return places x functions, as a sparse array only if that saves room."""
        shape = n_places, len(self.counts)
        if shape[0] * shape[1] > max(20_000, len(self.places)):
            starts = np.concatenate([[0], self.counts.cumsum()])
            return sparse.csc_array((self.weights, self.places, starts), shape=shape)
        cells = self.places * shape[1] + self.functions
        return np.bincount(cells, self.weights, shape[0] * shape[1]).astype(float).reshape(shape)


@jit(allocates=False)
def _pick_nonzero(
    places: Indices, coef: Vector, offsets: Indices, kept: Indices, weights: Vector, counts: Indices
) -> int:
    end = 0
    for problem in range(len(offsets) - 1):
        for point in range(len(coef)):
            before = end
            # Every entry is written and only a nonzero one is kept, so the loop has no branch.
            for at in range(np.uintp(offsets[problem]), np.uintp(offsets[problem + 1])):
                kept[np.uintp(end)] = places[at]
                weights[np.uintp(end)] = coef[point, at]
                end += coef[point, at] != 0
            counts[problem * len(coef) + point] = end - before
    return end


def to_dual_coef(terms: Terms, codes: Indices, n_classes: int) -> Vector:
    """Return scikit-learn's `dual_coef_`: each support vector's weight against each other class."""
    positive, negative = pair_classes(n_classes)
    own = codes.astype(np.int16)[terms.places]
    other = (positive + negative).astype(np.int16).repeat(terms.counts) - own
    dual_coef = np.zeros((n_classes - 1, len(codes)))
    dual_coef[other - (other > own), terms.places] = terms.weights
    return dual_coef


def from_dual_coef(dual_coef: Vector, n_support: Indices) -> Matrix:
    """Return support vectors x functions, given how many support vectors each class has."""
    n_classes = len(n_support)
    if n_classes < 2:
        return np.ascontiguousarray(dual_coef.T)
    rows, centers = dual_coef.nonzero()
    own = np.repeat(np.arange(n_classes), n_support)[centers]
    places = centers, pair_numbers(own, rows + (rows >= own), n_classes)
    shape = dual_coef.shape[1], n_classes * (n_classes - 1) // 2
    return sparse.csc_array((dual_coef[rows, centers], places), shape)


def group_by_class(weights: Matrix, n_classes: int) -> tuple[Indices, Indices, Vector]:
    """Return the centers' numbers class by class, the count for each class, and `dual_coef_`.

    A center belongs to the class that its weight favors. That is an SVM's own layout. Any other
    expansion fits it too, with a center listed once for each class that it favors.
    """
    entries = sparse.csc_array(weights).tocoo(copy=True)
    entries.eliminate_zeros()
    if n_classes < 2:
        return entries.row, np.array([entries.nnz]), entries.data[None]
    positive, negative = pair_classes(n_classes)
    owners = np.where(entries.data > 0, positive[entries.col], negative[entries.col])
    n_centers = max(1, entries.shape[0])
    keys, places = np.unique(owners * n_centers + entries.row, return_inverse=True)
    codes, centers = np.divmod(keys, n_centers)
    terms = Terms(places, entries.data, np.bincount(entries.col, minlength=len(positive)))
    return centers, np.bincount(codes, minlength=n_classes), to_dual_coef(terms, codes, n_classes)


def count_votes(values: Vector, n_classes: int, *, break_ties: bool) -> Vector:
    """Return each class's wins as rows x classes, from the pairs of three or more classes.

    `break_ties` adds the sum of the class's decision values, squashed to under a third of a win.
    """
    wins = np.zeros((n_classes, len(values)))
    margins = np.zeros((n_classes if break_ties else 0, len(values)))
    _count_votes(np.ascontiguousarray(values.T), wins, margins)
    return (wins + margins / (3 * (np.abs(margins) + 1)) if break_ties else wins).T


def vote(
    values: Vector, n_classes: int, *, break_ties: bool = False, order: Indices | None = None
) -> Indices:
    """Return the class with the most wins. Of several, the first wins, in `order` if given."""
    if n_classes == 2:
        return (values[:, 0] >= 0).astype(np.intp)
    wins = count_votes(values, n_classes, break_ties=break_ties)
    return wins.argmax(axis=1) if order is None else order[wins[:, order].argmax(axis=1)]


@jit(allocates=False)
def _count_votes(values: Vector, wins: Vector, margins: Vector) -> None:
    pair = 0
    for a in range(len(wins)):
        for b in range(a + 1, len(wins)):
            for row in range(values.shape[1]):
                wins[a, row] += values[pair, row] > 0
                wins[b, row] += values[pair, row] <= 0
            if len(margins):
                for row in range(values.shape[1]):
                    margins[a, row] += values[pair, row]
                    margins[b, row] -= values[pair, row]
            pair += 1
