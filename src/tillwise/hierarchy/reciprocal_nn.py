"""The reciprocal nearest neighbor (RNN) algorithm, with the nearest-neighbor chain as a fallback.

With a reducible method, a current entry stays correct when other clusters merge. Two clusters that
are each other's nearest neighbor may therefore merge immediately. One round merges all such pairs,
and its searches run in parallel.

References
----------
F. Murtagh, "A survey of recent advances in hierarchical clustering algorithms", The Computer
Journal, 1983.
"""

import numpy as np

from tillwise.hierarchy.neighbor_table import (
    NeighborIndex,
    NeighborTable,
    compact_if_needed,
    compute_search_limit,
    is_active,
    is_current,
    merge_with_nearest,
    refresh_entries,
    report_progress,
    search_in_parallel,
)
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.thread_pool import ThreadPool

# The cost of a round, excluding its searches.
_ROUND_OVERHEAD_NS = 300_000
_ROUND_OVERHEAD_PER_SLOT_NS = 8
# Around a hub, each merge makes many entries stale, and the next would make them stale again.
_MAX_SEARCHES_PER_MERGE = 2


def run_reciprocal_nn(table: NeighborTable, index: NeighborIndex, pool: ThreadPool) -> None:
    """Fill `table.merges` by merging reciprocal nearest neighbors, not in order of height."""
    max_searches = float(table.n_clusters)
    while table.n_clusters > 1:
        table, index = compact_if_needed(table, index, pool)
        report_progress(table)
        n_slots = len(table.leaf)
        slots, flags = np.empty(n_slots, np.int64), np.zeros(n_slots, np.uint8)
        stale_slots = slots[: _select_stale_slots(table, max_searches, flags, slots)]
        table.distance[stale_slots] = np.inf
        search_in_parallel(table, index, stale_slots, pool)

        flags[:] = 0
        pair_slots = slots[: _find_reciprocal_pairs(table, flags, slots)]
        _merge_pairs(table, index, pair_slots)
        max_searches = _MAX_SEARCHES_PER_MERGE * len(pair_slots)

        # Chains, hubs and ties yield few pairs per round. Sequential merging is then faster.
        search_time = (len(stale_slots) + len(pair_slots)) * index.estimate_search_time()
        overhead = _ROUND_OVERHEAD_NS + _ROUND_OVERHEAD_PER_SLOT_NS * n_slots
        if not search_time or search_time < overhead:
            _run_nn_chain(table, index, table.n_clusters * 7 // 8 if table.n_clusters > 1000 else 1)
            max_searches = table.n_clusters


def _run_nn_chain(table: NeighborTable, index: NeighborIndex, n_clusters: int) -> None:
    """Merge one pair at a time until `n_clusters` clusters remain."""
    chain, scratch = np.empty(len(table.leaf), np.int64), index.allocate_scratch()
    while table.n_clusters > n_clusters:
        report_progress(table)
        max_searches = compute_search_limit(index)
        _follow_chains(table, index, table.n_clusters - n_clusters, max_searches, chain, scratch)


@inlined
def _is_reciprocal(table: NeighborTable, slot: int) -> bool:
    """Return whether `slot` is a nearest neighbor of its neighbor, given two current entries."""
    neighbor = table.nearest[slot]
    # In a tie, the neighbor may point at another cluster at the same distance.
    return bool(table.nearest[neighbor] == slot or table.distance[neighbor] >= table.distance[slot])


@inlined
def _merge_pair(table: NeighborTable, index: NeighborIndex, slot: int) -> int:
    """Merge `slot` with its reciprocal neighbor, and return the union's slot."""
    # Rounding must not put a merge below its children, or sorting by height would misorder them.
    min_height = max(table.height[slot], table.height[table.nearest[slot]])
    return merge_with_nearest(table, index, slot, min_height)


@kernel
def _select_stale_slots(
    table: NeighborTable, max_searches: float, is_referenced: Array, out: Array
) -> int:
    """Write the slots to search to `out`, and return their count.

    These are all stale slots or, if those exceed `max_searches`, only the new clusters and the
    neighbors of current entries. `is_referenced` (zeroed) and `out` have shape (n_slots,).
    """
    stale_count = 0
    for slot in range(len(is_referenced)):
        if is_current(table, slot):
            is_referenced[table.nearest[slot]] = 1
        elif is_active(table, slot):
            out[stale_count] = slot
            stale_count += 1
    if stale_count <= max_searches:
        return stale_count
    selected_count = 0
    for slot in out[:stale_count]:
        if is_referenced[slot] or table.distance[slot] == -np.inf:
            out[selected_count] = slot
            selected_count += 1
    return selected_count


@kernel
def _find_reciprocal_pairs(table: NeighborTable, is_paired: Array, out: Array) -> int:
    """Write one slot of each disjoint reciprocal pair to `out`, and return their count.

    `is_paired` (zeroed) and `out` have shape (n_slots,).
    """
    pair_count = 0
    for slot in range(len(is_paired)):
        neighbor = table.nearest[slot]
        if is_paired[slot] or is_paired[neighbor] or not _is_reciprocal(table, slot):
            continue
        if is_current(table, slot) and is_current(table, neighbor):
            is_paired[slot] = is_paired[neighbor] = 1
            out[pair_count] = slot
            pair_count += 1
    return pair_count


@kernel
def _merge_pairs(table: NeighborTable, index: NeighborIndex, slots: Array) -> None:
    """Merge each of `slots`, of shape (n_pairs,), with its neighbor."""
    for slot in slots:
        _merge_pair(table, index, slot)


@kernel
def _follow_chains(
    table: NeighborTable,
    index: NeighborIndex,
    remaining_merges: int,
    remaining_searches: int,
    chain: Array,
    scratch: Array,
) -> None:
    """Follow nearest neighbors to a reciprocal pair and merge it, until either limit is reached.

    This takes at most three searches per merge. `chain` is a stack of shape (n_slots,).
    """
    length, start_slot = 0, 0
    while remaining_merges and remaining_searches:
        if not length:
            while not is_active(table, start_slot):
                start_slot += 1
            chain[0], length = start_slot, 1
        top = chain[length - 1]
        if not is_active(table, top):
            length -= 1
        elif not is_current(table, top):
            refresh_entries(table, index, chain[length - 1 : length], scratch)
            remaining_searches -= 1
        elif is_current(table, table.nearest[top]) and _is_reciprocal(table, top):
            start_slot = _merge_pair(table, index, top)
            length -= 1
            remaining_merges -= 1
        elif length == len(chain):
            length = 0
        else:
            chain[length] = table.nearest[top]
            length += 1
