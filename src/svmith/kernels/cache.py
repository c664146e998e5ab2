"""A cache of kernel rows for wide data, shared by all threads and all problems on those rows.

An entry is one vector: a row against a panel. So a class pair pays only for its own panels, and
finds there what other pairs, folds or values of C have computed. Each panel has its own lock, and
a ring of slots in which the oldest entry goes first. A cached value equals a computed one exactly.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.kernel import Indices
from svmith.kernels.tiles.rows import Rows
from svmith.kernels.tiles.tile import CHUNK, MISSING_IDS, MISSING_PLACES, PLACES
from svmith.runtime import inner
from svmith.runtime.simd import VECTOR_BYTES, aligned_empty, lane_count, lanes

# The columns of `RowCache.state`.
LOCK = 0
PACKED = 1  # whether the panel is written
_N_INSERTED = 2
_GROUP = 32  # slots of one panel that lie together; memory is touched only as the rings fill


class RowCache(NamedTuple):
    values: NDArray[Any]
    panels: NDArray[Any]
    numbers: Indices  # 0, 1, 2, ...: the members of the panels
    state: Indices  # panels x the columns above, padded to a cache line
    slots: NDArray[np.uint16]  # panels x rows: where the row was last put
    owners: NDArray[np.int32]  # panels x slots: 1 + the row that is there now


def make_cache(rows: Rows, budget: float) -> RowCache:
    """A cache within `budget` bytes. It has no panels if that is too little to be of use."""
    dtype = rows.dense.dtype
    n_rows = len(rows.offsets)
    width = lane_count(dtype)
    n_panels = -(-n_rows // width)
    affordable = (budget / n_panels - 2 * n_rows) // (VECTOR_BYTES + 4)
    capacity = int(min(affordable, n_rows + 2 * CHUNK, 2**16)) // _GROUP * _GROUP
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
def look_up(cache: RowCache, panel: int, ids: Indices, indices: Indices) -> int:
    """Find or make a place for each of `ids`, and return how many of them must be computed.

    The results go to the `PLACES`, `MISSING_IDS` and `MISSING_PLACES` of the scratch `indices`.
    """
    slots = cache.slots[panel]
    owners = cache.owners[panel]
    capacity = len(owners)
    n_inserted = cache.state[panel, _N_INSERTED]
    oldest = n_inserted % capacity
    is_full = n_inserted + CHUNK > capacity
    missing = 0
    for j in range(len(ids)):
        slot = np.intp(slots[ids[j]])
        turn = slot - oldest if slot >= oldest else slot - oldest + capacity
        # An entry that this very call could overwrite counts as absent.
        absent = owners[slot] != ids[j] + 1 or (is_full and turn < CHUNK)
        if absent:
            slot = oldest + missing - (capacity if oldest + missing >= capacity else 0)
            slots[ids[j]] = slot
            owners[slot] = ids[j] + 1
        group = slot // _GROUP * len(cache.state) + panel
        indices[PLACES, j] = (group * _GROUP + slot % _GROUP) * lanes(cache.values)
        if absent:
            indices[MISSING_IDS, missing] = ids[j]
            indices[MISSING_PLACES, missing] = indices[PLACES, j]
            missing += 1
    cache.state[panel, _N_INSERTED] = n_inserted + missing
    return missing
