"""One-against-one: a problem for each pair of classes, and the vote among their functions."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmith.kernels import Indices, Matrix, Vector
from svmith.runtime import jit
from svmith.solvers.thresholds import LARGE_PROBLEM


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

    def sides(self, pair: int) -> list[int]:
        """The pair's negative class, then its positive one."""
        return [0, 1] if self.n_classes == 2 else list(self.pairs[pair][::-1])

    def batches(self, shares: int = 12) -> list[list[int]]:
        """The pairs in about `shares` runs, each worth a task, whatever the number of threads."""
        room = min(max(sum(self.sizes) // shares, 2500), 50_000)
        runs: list[list[int]] = []
        filled = room + 1
        for pair, size in enumerate(self.sizes):
            if filled + size > room or size >= LARGE_PROBLEM:
                runs.append([])
                filled = 0
            runs[-1].append(pair)
            filled += size if size < LARGE_PROBLEM else room + 1
        return runs

    def lay_out(self, batch: Sequence[int]) -> tuple[Indices, Vector, Indices]:
        """The places in `order` of the pairs' rows, end to end; their signs; each pair's start."""
        parts = [self._places[code] for pair in batch for code in self.pairs[pair]]
        lengths = np.array([len(part) for part in parts])
        signs = np.array([-1.0, 1.0] if self.n_classes == 2 else [1.0, -1.0] * len(batch))
        starts = np.concatenate([[0], lengths.cumsum()[1::2]])
        return np.concatenate(parts), signs.repeat(lengths), starts


class Terms(NamedTuple):
    """The nonzero weights of some functions, one function after another."""

    places: Indices
    weights: Vector
    counts: Indices

    @classmethod
    def of(cls, places: Indices, coef: Vector, starts: Indices) -> "Terms":
        """From stages x variables, for problems end to end. The stages are the inner loop."""
        room, count = len(coef) * int(starts[-1] - starts[0]), len(coef) * (len(starts) - 1)
        terms = cls(np.empty(room + 1, np.intp), np.empty(room + 1), np.empty(count, np.intp))
        end = _pick_nonzero(places, np.ascontiguousarray(coef), starts, *terms)
        for entries in terms[:2]:
            entries.resize(end, refcheck=False)
        return terms

    @classmethod
    def join(cls, parts: Sequence["Terms"]) -> "Terms":
        if len(parts) == 1:
            return parts[0]
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def matrix(self, n_places: int) -> Matrix:
        """Places x functions; sparse only if that saves room."""
        shape = n_places, len(self.counts)
        if shape[0] * shape[1] > max(20_000, len(self.places)):
            starts = np.concatenate([[0], self.counts.cumsum()])
            return sparse.csc_array((self.weights, self.places, starts), shape=shape)
        cells = self.places * shape[1] + np.arange(shape[1]).repeat(self.counts)
        return np.bincount(cells, self.weights, shape[0] * shape[1]).astype(float).reshape(shape)


@jit(allocates=False)
def _pick_nonzero(
    places: Indices, coef: Vector, starts: Indices, kept: Indices, weights: Vector, counts: Indices
) -> int:
    end = 0
    for problem in range(len(starts) - 1):
        for stage in range(len(coef)):
            before = end
            for at in range(np.uintp(starts[problem]), np.uintp(starts[problem + 1])):
                kept[np.uintp(end)], weights[np.uintp(end)] = places[at], coef[stage, at]
                end += coef[stage, at] != 0
            counts[problem * len(coef) + stage] = end - before
    return end


def gather_support(parts: Sequence[Terms]) -> tuple[Indices, Terms]:
    """The places that any function uses, and all the terms with their numbers among those."""
    terms = Terms.join(parts)
    used = np.bincount(terms.places).astype(bool)
    return used.nonzero()[0], terms._replace(places=(used.cumsum() - 1)[terms.places])


def dual_coef_layout(terms: Terms, codes: Indices, n_classes: int) -> Vector:
    """scikit-learn's `dual_coef_`: for each support vector, its weight against each other class."""
    own = codes.astype(np.int16)[terms.places]
    sums = np.array([a + b for a, b in combinations(range(n_classes), 2)], np.int16)
    other = sums.repeat(terms.counts) - own
    layout = np.zeros((n_classes - 1, len(codes)))
    layout[other - (other > own), terms.places] = terms.weights
    return layout


def tally(values: Vector, n_classes: int, *, break_ties: bool) -> Vector:
    """Each class's wins, rows x classes, from the values of three or more classes' pairs.

    `break_ties` adds the sum of the class's values, squashed to less than a third of a win.
    """
    wins, margins = (
        np.zeros((n_classes, len(values))),
        np.zeros((n_classes * break_ties, len(values))),
    )
    _tally(np.ascontiguousarray(values.T), wins, margins)
    return (wins + margins / (3 * (np.abs(margins) + 1)) if break_ties else wins).T


def vote(
    values: Vector, n_classes: int, *, break_ties: bool = False, order: Indices | None = None
) -> Indices:
    """The class with the most wins, or of those the first, in `order` if there is one."""
    if n_classes == 2:
        return (values[:, 0] >= 0).astype(np.intp)
    wins = tally(values, n_classes, break_ties=break_ties)
    return wins.argmax(axis=1) if order is None else order[wins[:, order].argmax(axis=1)]


@jit(allocates=False)
def _tally(values: Vector, wins: Vector, margins: Vector) -> None:
    pair = 0
    for a in range(len(wins)):
        for b in range(a + 1, len(wins)):
            for row in range(values.shape[1]):
                wins[a, row] += values[pair, row] > 0
                wins[b, row] += values[pair, row] <= 0
            for row in range(values.shape[1] if len(margins) else 0):
                margins[a, row] += values[pair, row]
                margins[b, row] -= values[pair, row]
            pair += 1
