"""Choosing the next block: the free variables of the last one, and the worst violators."""

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.runtime import inner
from svmith.runtime.simd import (
    lane_numbers,
    lanes,
    largest,
    load,
    maximum,
    splat,
    store,
    where_greater,
)
from svmith.solvers.block import BARRED

BUCKETS_PER_PICK = 4


@inner
def extreme(gradient: Vector, sign: float, bar: Vector, first: int, last: int) -> float:
    """The largest `sign * gradient + bar` in first..last. The arrays may be read past `last`."""
    best = splat(gradient, BARRED)
    for at in range(first, last, lanes(gradient)):
        score = load(gradient, at) * sign + load(bar, at)
        best = maximum(where_greater(last - at, lane_numbers(bar), score, BARRED), best)
    return largest(best)


@inner
def pick(
    gradient: Vector,
    sign: float,
    bar: Vector,
    span: tuple[int, int],
    scores: tuple[float, float],
    buckets: Vector,
    chosen: Indices,
) -> int:
    """Fill `chosen` with variables of high `sign * gradient + bar`, and return their number.

    The variables in `span` are dealt into buckets in one vector pass, and the winners of the
    buckets compete. `scores` bounds the scores from below and above.
    """
    (first, last), (floor, ceiling), width = span, scores, lanes(gradient)
    n_buckets = -(-min(BUCKETS_PER_PICK * len(chosen), last - first) // width) * width
    if n_buckets == 0:
        return 0
    best, best_at = buckets[0], buckets[1]
    for bucket in range(0, n_buckets, width):
        high, high_at = splat(gradient, BARRED), splat(gradient, 0.0)
        for at in range(first + bucket, last, n_buckets):
            score = load(gradient, at) * sign + load(bar, at)
            score = where_greater(last - at, lane_numbers(bar), score, BARRED)
            high_at, high = where_greater(score, high, at, high_at), maximum(score, high)
        store(best, bucket, high)
        store(best_at, bucket, high_at + lane_numbers(bar))
    for _ in range(16):  # bisect for the score that about len(chosen) winners reach
        middle, count = (floor + ceiling) / 2, 0
        for bucket in range(n_buckets):
            count += best[bucket] > middle
        floor, ceiling = (middle, ceiling) if count >= len(chosen) else (floor, middle)
        if count == len(chosen):
            break
    count = 0
    for low, high_score in ((ceiling, np.inf), (floor, ceiling)):
        for bucket in range(n_buckets):
            if count < len(chosen):
                chosen[count] = best_at[bucket]
                count += (best[bucket] > low) & (best[bucket] <= high_score)
    return count
