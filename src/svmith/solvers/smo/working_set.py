"""Choosing a working set: free variables of the last one, and the worst violators.

With the gradient g, the violation of a group is

    max(g[i] for b[i] < high[i]) - min(g[j] for b[j] > low[j]),

and the new variables come in equal numbers from the two ends. See Joachims, "Making large-scale
SVM learning practical", 1999. Keeping free variables follows Serafini and Zanni, "On the working
set selection in gradient projection-based decomposition techniques for support vector machines",
Optimization Methods and Software 20, 2005.
"""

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
from svmith.solvers.smo.state import (
    ACTIVE_FALL,
    ACTIVE_GRADIENT,
    ACTIVE_RISE,
    BARRED,
    BEST_PLACE,
    BEST_SCORE,
    BUCKETS_PER_PICK,
)


@inner
def select_working_set(
    active: Vector,
    buckets: Vector,
    chosen: Indices,
    before: Indices,
    n_active: int,
    split: int,
    is_coupled: bool,
) -> tuple[int, int, float]:
    """Fill `chosen` with active variables, given the working set `before`.

    Returns their number, the number in the first group, and the violation. Half of the places may
    go to the free variables of `before`. If `is_coupled`, most may go to any free variables.
    The caller must restore the barriers of the chosen variables.
    """
    gradient = active[ACTIVE_GRADIENT]
    rise, fall = active[ACTIVE_RISE], active[ACTIVE_FALL]
    size = len(chosen)
    count = n_first = 0
    violation = 0.0
    for first, last in ((0, split), (split, n_active)):
        n_first = count
        top = extreme(gradient, 1.0, rise, first, last)
        bottom = -extreme(gradient, -1.0, fall, first, last)
        violation = max(violation, top - bottom)
        if n_active <= size:
            for at in range(first, last):
                chosen[at] = at
            count = last
            continue
        end = size if last == n_active else size // 2  # of this group's places
        free_end = count + (end - count) * (7 if is_coupled else 4) // 8
        n_candidates = len(before) + (last - first if is_coupled else 0)
        for k in range(n_candidates):
            at = before[len(before) - 1 - k] if k < len(before) else first + k - len(before)
            if count < free_end and first <= at < last and rise[at] == 0 and fall[at] == 0:
                chosen[count] = at
                rise[at] = fall[at] = BARRED
                count += 1
        if not top > bottom:
            continue
        for sign in (1.0, -1.0):
            barrier = rise if sign > 0 else fall
            edge = top if sign > 0 else -bottom
            places = chosen[count : (count + end) // 2 if sign > 0 else end]
            scores = edge - 1.001 * (top - bottom), edge
            for k in range(_pick(gradient, sign, barrier, (first, last), scores, buckets, places)):
                rise[places[k]] = fall[places[k]] = BARRED
                count += 1
    return count, n_first if n_first else count, violation


@inner
def extreme(gradient: Vector, sign: float, barrier: Vector, first: int, last: int) -> float:
    """Return the largest `sign * gradient + barrier` in first..last. It reads past `last`."""
    best = splat(gradient, BARRED)
    for at in range(first, last, lanes(gradient)):
        score = load(gradient, at) * sign + load(barrier, at)
        best = maximum(where_greater(last - at, lane_numbers(barrier), score, BARRED), best)
    return largest(best)


@inner
def _pick(
    gradient: Vector,
    sign: float,
    barrier: Vector,
    span: tuple[int, int],
    scores: tuple[float, float],
    buckets: Vector,
    chosen: Indices,
) -> int:
    """Fill `chosen` with variables of high `sign * gradient + barrier`, and return their number.

    One vector pass deals the variables in `span` into buckets, and then only the best of each
    bucket competes. `scores` is the range of the scores that may be chosen.
    """
    first, last = span
    floor, ceiling = scores
    width = lanes(gradient)
    n_buckets = -(-min(BUCKETS_PER_PICK * len(chosen), last - first) // width) * width
    if n_buckets == 0:
        return 0
    best, best_at = buckets[BEST_SCORE], buckets[BEST_PLACE]
    for bucket in range(0, n_buckets, width):
        high, high_at = splat(gradient, BARRED), splat(gradient, 0.0)
        for at in range(first + bucket, last, n_buckets):
            score = load(gradient, at) * sign + load(barrier, at)
            score = where_greater(last - at, lane_numbers(barrier), score, BARRED)
            high_at = where_greater(score, high, at, high_at)
            high = maximum(score, high)
        store(best, bucket, high)
        store(best_at, bucket, high_at + lane_numbers(barrier))
    for _ in range(16):  # bisect for the score that about len(chosen) buckets reach
        middle = (floor + ceiling) / 2
        count = 0
        for bucket in range(n_buckets):
            count += best[bucket] > middle
        floor, ceiling = (middle, ceiling) if count >= len(chosen) else (floor, middle)
        if count == len(chosen):
            break
    count = 0
    for above, up_to in ((ceiling, np.inf), (floor, ceiling)):
        for bucket in range(n_buckets):
            if count < len(chosen):
                chosen[count] = best_at[bucket]
                count += (best[bucket] > above) & (best[bucket] <= up_to)
    return count
