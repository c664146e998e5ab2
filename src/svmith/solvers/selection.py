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
def _pick(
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


@inner
def select_block(
    numbers: Vector,
    buckets: Vector,
    blocks: Indices,
    n_active: int,
    split: int,
    n_before: int,
    size: int,
    all_free: bool,
) -> tuple[int, int, float]:
    """Write the next block to `blocks[0]`, given the one before in `blocks[1]`.

    The chosen variables are left barred. Returns the block's size, that of its first group, and
    the violation.
    """
    gradient, rise, fall, chosen, before = numbers[0], numbers[1], numbers[2], blocks[0], blocks[1]
    count = block_split = 0
    violation = 0.0
    for first, last in ((0, split), (split, n_active)):
        block_split = count
        top = extreme(gradient, 1.0, rise, first, last)
        bottom = -extreme(gradient, -1.0, fall, first, last)
        violation = max(violation, top - bottom)
        if n_active <= size:
            for at in range(first, last):
                chosen[at] = at
            count = last
            continue
        share = size if last == n_active else size // 2
        room = (share - count) * (7 if all_free else 4) // 8 + count
        for k in range(n_before + (last - first if all_free else 0)):
            at = before[n_before - 1 - k] if k < n_before else first + k - n_before
            if count < room and first <= at < last and rise[at] == 0 and fall[at] == 0:
                chosen[count], rise[at], fall[at] = at, BARRED, BARRED
                count += 1
        for side in range(2 if top > bottom else 0):
            sign, bar, edge = (1.0, rise, top) if side == 0 else (-1.0, fall, -bottom)
            wanted = chosen[count : (count + share) // 2 if side == 0 else share]
            scores = edge - 1.001 * (top - bottom), edge
            for k in range(_pick(gradient, sign, bar, (first, last), scores, buckets, wanted)):
                rise[wanted[k]] = fall[wanted[k]] = BARRED
                count += 1
    return count, block_split if block_split else count, violation
