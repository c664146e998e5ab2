"""Training rows, read in two ways only: a sum over blocks, and a sample of bounded size.

Both results can be merged from those of any partition of the rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.kernels import Indices, Matrix, Vector
from svmith.runtime.threads import fan_out, thread_count

Keys = NDArray[np.uint64]

_LONGEST_BLOCK = 8192
_HASHED_VALUES = 2**18  # at a time
_SPARSE_BELOW = 0.1  # a sample of this density or more is held dense


class Span(NamedTuple):
    """The range of a regression target, which is fitted as if it were [-1, 1].

    Both terms of the objective scale alike, so this changes only the size of the numbers.
    """

    low: float
    high: float
    middle: float
    scale: float

    @classmethod
    def of(cls, values: Vector) -> "Span":
        low, high = values.min(), values.max()
        return cls(low, high, low / 2 + high / 2, (high / 2 - low / 2) or 1.0)

    def reduce(self, values: Vector) -> Vector:
        return (values.clip(self.low, self.high) - self.middle) / self.scale


class RowBlocks(NamedTuple):
    """Rows with their targets (class numbers, or values if `n_classes` is 0) and weights.

    `numbers` holds the rows' places in the training set, if they are a part of it.
    """

    X: Matrix
    targets: NDArray[Any]
    weights: Vector
    n_classes: int
    n_jobs: int | None = None
    numbers: Indices | None = None

    @property
    def size(self) -> int:
        return len(self.targets)

    @property
    def strata(self) -> Indices:
        """Each row's class. In regression, all rows form one."""
        return self.targets if self.n_classes else np.broadcast_to(np.intp(0), self.size)

    def places(self, which: Indices) -> Indices:
        return which if self.numbers is None else self.numbers[which]

    def take(self, which: Any) -> "RowBlocks":
        """The rows at an array of positions, or in a slice."""
        positions = np.arange(*which.indices(self.size)) if isinstance(which, slice) else which
        return self._replace(
            X=self.X[which],
            targets=self.targets[which],
            weights=self.weights[which],
            numbers=self.places(positions),
        )

    def spans(self, width: int, values: int) -> list[slice]:
        """Even blocks that make about `values` numbers each, at `width` numbers a row."""
        longest = min(max(values // (width + min(self.X.shape[1], 1024)), 64), _LONGEST_BLOCK)
        count = -(-self.size // longest)
        if count > 1 or self.size * width > 2**17:
            count += count % 2  # the blocks must not depend on the thread count
        step = -(-self.size // max(count, 1))
        return [slice(first, first + step) for first in range(0, self.size, max(step, 1))]

    def total(
        self, function: Callable[["RowBlocks"], Sequence[Any]], width: int, values: int = 2**21
    ) -> list[Any]:
        """The term-by-term sum of `function(block)`, in the same order for any `n_jobs`."""
        spans, sums = self.spans(width, values), list[Any]()
        wave = thread_count(self.n_jobs)
        while spans:
            batch, spans = spans[:wave], spans[wave:]
            for terms in fan_out(lambda span: function(self.take(span)), batch, self.n_jobs):
                for at, term in enumerate(terms if sums else ()):
                    sums[at] += term
                sums = sums or list(terms)
            if sum(np.size(term) for term in sums) < values // 16:
                wave = 8 * thread_count(self.n_jobs)  # small results may wait their turn
        return sums

    def sample(self, size: int, seed: int, totals: Any = None) -> tuple["RowBlocks", bool]:
        """About `size` distinct rows, and whether those are all that there are.

        The rows with the smallest hashes are taken, and of each class at least a quarter of an
        even share. So the sample does not depend on the rows' order or container, nor on whether
        a row has weight 2 or a copy. Each class keeps its total weight, or gets its entry of
        `totals` if these rows were drawn from more.
        """
        strata, quota = self.strata, class_quota(size, self.n_classes)
        keys, kept = np.empty(0, np.uint64), np.empty(0, np.intp)
        weights: NDArray[Any] = np.empty(0)
        complete, seen = True, np.zeros(max(1, self.n_classes))
        for first in range(0, self.size, step := max(size, 2**15)):
            block = self.take(slice(first, first + step))
            seen += np.bincount(block.strata, block.weights, len(seen))
            used = np.flatnonzero(block.weights > 0)
            keys = np.append(keys, hash_rows(block, seed)[used])
            keys, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
            kept = np.append(kept, first + used)[firsts]
            weights = np.bincount(copies, np.append(weights, block.weights[used]))
            if len(keys) > size:
                wanted = (np.arange(len(keys)) < size) | (ranks_within(strata[kept]) < quota)
                keys, kept, weights = keys[wanted], kept[wanted], weights[wanted]
                complete = complete and bool(wanted.all())
        if not complete:
            # Rounded, so that the order of summing has no say.
            digits, powers = np.frexp(seen if totals is None else totals)
            totals = np.ldexp(np.round(digits * 2**32), powers - 32)
            weights *= totals[strata[kept]] / np.bincount(strata[kept], weights)[strata[kept]]
        rows = self.take(kept)
        return rows._replace(X=_by_density(rows.X), weights=weights), complete


def class_quota(size: int, n_classes: int) -> int:
    """The fewest rows that a sample takes of a class which has that many."""
    return max(1, size // (4 * max(1, n_classes)))


def ranks_within(groups: Indices) -> Indices:
    """How many earlier entries belong to each entry's group."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return ranks


def _by_density(X: Matrix) -> Matrix:
    stored = X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)
    if X.shape[1] > 128 and stored < _SPARSE_BELOW * X.shape[0] * X.shape[1]:
        return sparse.csr_array(X)
    return X.toarray() if sparse.issparse(X) else X


def _mix(bits: Keys) -> Keys:
    """Scramble 64-bit words in place, one to one. Zero stays zero."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(31)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def hash_rows(rows: RowBlocks, seed: int) -> Keys:
    """A hash of each row and its target, to which zeros add nothing."""
    X = rows.X
    factors = _mix(np.arange(1, X.shape[1] + 2, dtype=np.uint64)) | np.uint64(1)

    def terms(values: Vector, factor: Keys) -> Keys:
        bits = (values + 0.0).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
        return _mix((bits ^ (bits >> np.uint64(32))) * factor)

    if sparse.issparse(X):
        running = np.append(np.uint64(0), terms(X.data, factors[X.indices]).cumsum())
        sums = np.diff(running[X.indptr])
    else:
        step = max(1, _HASHED_VALUES // X.shape[1])
        parts = (X[first : first + step] for first in range(0, len(X), step))
        sums = np.concatenate([terms(part, factors[:-1]).sum(axis=1) for part in parts])
    return _mix(_mix(sums + terms(rows.targets, factors[-1:])) + np.uint64(seed))
