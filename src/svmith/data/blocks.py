"""Training rows, read in two ways only: a sum over blocks, and a sample of bounded size.

Both results can be merged from those of any partition of the rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.sampling import Hashes, Indices, hash_rows, restore_class_totals, stratified_sample
from svmith.runtime.threads import fan_out, thread_count

Vector = NDArray[np.float64]

_LONGEST_BLOCK = 8192
_HASHED_ROWS = 2**15  # at a time
_SPARSE_BELOW = 0.1  # a sample of this density or more is held dense


class Span(NamedTuple):
    """The range of a regression target. `reduce` maps it to [-1, 1].

    Both terms of a reduced-set objective scale alike, so that changes only the size of the numbers.
    """

    low: float
    high: float
    middle: float
    scale: float

    @classmethod
    def of(cls, values: Vector) -> Span:
        low, high = values.min(), values.max()
        return cls(low, high, low / 2 + high / 2, (high / 2 - low / 2) or 1.0)

    def reduce(self, values: Vector) -> Vector:
        return (values.clip(self.low, self.high) - self.middle) / self.scale


class RowBlocks(NamedTuple):
    """Rows with their targets (class numbers, or values if `n_classes` is 0) and weights.

    `numbers` holds the rows' places in the training set, if they are a part of it.
    """

    X: Any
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
        """The numbers in the training set of the rows at these positions."""
        return which if self.numbers is None else self.numbers[which]

    def take(self, which: Any) -> RowBlocks:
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
        self, function: Callable[[RowBlocks], Sequence[Any]], width: int, values: int = 2**21
    ) -> list[Any]:
        """The term-by-term sum of `function(block)`, in the same order for any `n_jobs`."""
        spans = self.spans(width, values)
        sums: list[Any] = []
        batch_size = thread_count(self.n_jobs)
        while spans:
            batch, spans = spans[:batch_size], spans[batch_size:]
            for terms in fan_out(lambda span: function(self.take(span)), batch, self.n_jobs):
                if not sums:
                    sums = list(terms)
                    continue
                for at, term in enumerate(terms):
                    sums[at] += term
            if sum(np.size(term) for term in sums) < values // 16:
                batch_size = 8 * thread_count(self.n_jobs)  # many small results fit in memory
        return sums

    def hashes(self, seed: int) -> Hashes:
        """A hash of each row together with its target."""
        return hash_rows(self.X, self.targets, seed)

    def sample(self, size: int, seed: int, totals: Any = None) -> tuple[RowBlocks, bool]:
        """About `size` distinct rows, and whether those are all that there are.

        The rows with the smallest hashes are taken, and of each class at least a quarter of an
        even share. So the sample does not depend on the rows' order or container, nor on whether
        a row has weight 2 or a copy. Each class keeps its total weight, or gets its entry of
        `totals` if these rows were drawn from more.
        """
        strata = self.strata
        quota = class_quota(size, self.n_classes)
        keys = np.empty(0, np.uint64)
        kept = np.empty(0, np.intp)
        weights: NDArray[Any] = np.empty(0)
        seen = np.zeros(max(1, self.n_classes))
        complete = True
        step = max(size, _HASHED_ROWS)
        for first in range(0, self.size, step):
            block = self.take(slice(first, first + step))
            seen += np.bincount(block.strata, block.weights, len(seen))
            # Merge the block into the sample so far, which stays sorted by hash.
            used = np.flatnonzero(block.weights > 0)
            keys = np.append(keys, block.hashes(seed)[used])
            keys, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
            kept = np.append(kept, first + used)[firsts]
            weights = np.bincount(copies, np.append(weights, block.weights[used]))
            chosen = stratified_sample(strata[kept], size, min_per_class=quota, seed=None)
            complete = complete and len(chosen) == len(kept)
            keys, kept, weights = keys[chosen], kept[chosen], weights[chosen]
        if not complete:
            # The totals are rounded, so that the order of summing has no say.
            digits, powers = np.frexp(seen if totals is None else totals)
            totals = np.ldexp(np.round(digits * 2**32), powers - 32)
            weights = restore_class_totals(strata[kept], weights, totals)
        rows = self.take(kept)
        return rows._replace(X=_by_density(rows.X), weights=weights), complete


def class_quota(size: int, n_classes: int) -> int:
    """The fewest rows that a sample takes of a class which has that many."""
    return max(1, size // (4 * max(1, n_classes)))


def _by_density(X: Any) -> Any:
    """X in the container that suits its values, whichever it came in."""
    stored = X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)
    if X.shape[1] > 128 and stored < _SPARSE_BELOW * X.shape[0] * X.shape[1]:
        return sparse.csr_array(X)
    return X.toarray() if sparse.issparse(X) else X
