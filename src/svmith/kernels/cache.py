"""A cache of kernel rows for wide data, shared by all threads and all problems on those rows.

It holds vectors: one row against one panel. So a class pair pays only for its own panels, and
finds there what other pairs, folds or values of C have computed. Each panel has its own lock and
its own ring of slots. A cached value equals a computed one to the last bit.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.kernel import Indices
from svmith.kernels.rows import Rows
from svmith.kernels.tiles import CHUNK
from svmith.runtime import inner
from svmith.runtime.simd import VECTOR_BYTES, aligned_empty, lane_count, lanes

LOCK, PACKED, HEAD = range(3)
_RUN = 32  # slots of one panel that lie together; memory is touched only as the rings fill


class RowCache(NamedTuple):
    values: NDArray[Any]
    panels: NDArray[Any]
    numbers: Indices  # 0, 1, 2, ...: the members of the panels
    state: Indices  # panels x (LOCK, PACKED, HEAD)
    slots: NDArray[np.uint16]  # panels x rows: where the row was last put
    owners: NDArray[np.int32]  # panels x slots: 1 + the row that is there now


def make_cache(rows: Rows, budget: float) -> RowCache:
    """A cache within `budget` bytes. It has no panels if that is too little to be of use."""
    dtype, n_rows = rows.dense.dtype, len(rows.offsets)
    width = lane_count(dtype)
    n_panels = -(-n_rows // width)
    affordable = (budget / n_panels - 2 * n_rows) // (VECTOR_BYTES + 4)
    capacity = int(min(affordable, n_rows + 2 * CHUNK, 2**16)) // _RUN * _RUN
    if capacity < max(4 * CHUNK, min(n_rows / 8, 2000)):
        n_panels = n_rows = capacity = 0
    return RowCache(
        aligned_empty(n_panels * capacity * width, dtype),
        aligned_empty(n_panels * (rows.n_dense + 1) * width, dtype),
        np.arange(n_rows),
        np.zeros((n_panels, 8), np.int64),
        np.zeros((n_panels, n_rows), np.uint16),
        np.zeros((n_panels, capacity), np.int32),
    )


@inner
def look_up(cache: RowCache, panel: int, ids: Indices, lists: Indices) -> int:
    """Find or make a place for each of `ids`, and return how many must be computed.

    `lists[1]` gets every place; `lists[2]` and `lists[3]` get the missing rows and their places.
    """
    slots, owners, head = cache.slots[panel], cache.owners[panel], cache.state[panel, HEAD]
    capacity, missing = len(owners), 0
    oldest, wraps = head % capacity, head + CHUNK > capacity
    for j in range(len(ids)):
        slot = np.intp(slots[ids[j]])
        age = slot - oldest if slot >= oldest else slot - oldest + capacity
        absent = owners[slot] != ids[j] + 1 or (wraps and age < CHUNK)
        if absent:
            slot = oldest + missing - (capacity if oldest + missing >= capacity else 0)
            slots[ids[j]], owners[slot] = slot, ids[j] + 1
        run = slot // _RUN * len(cache.state) + panel
        lists[1, j] = (run * _RUN + slot % _RUN) * lanes(cache.values)
        if absent:
            lists[2, missing], lists[3, missing] = ids[j], lists[1, j]
            missing += 1
    cache.state[panel, HEAD] = head + missing
    return missing
