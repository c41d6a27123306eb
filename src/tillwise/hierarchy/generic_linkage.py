"""The generic priority-queue algorithm, for centroid and median linkage.

These methods are not reducible, so only the globally closest pair may merge. A new cluster is
searched against all others, so each pair's distance is bounded below by the entry of one of its
two clusters. If the minimum entry is current, it is therefore the closest pair. A stale entry is
refreshed only when it becomes the minimum, which most never do.

References
----------
D. Müllner, "Modern hierarchical, agglomerative clustering algorithms", arXiv:1109.2378, 2011.
"""

import numpy as np

from tillwise.hierarchy.neighbor_table import (
    NeighborIndex,
    NeighborTable,
    compact_if_needed,
    compute_search_limit,
    is_current,
    merge_with_nearest,
    refresh_entries,
    report_progress,
    search_in_parallel,
)
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.thread_pool import ThreadPool


def run_generic_linkage(table: NeighborTable, index: NeighborIndex, pool: ThreadPool) -> None:
    """Fill `table.merges` by repeatedly merging the closest pair of clusters."""
    unsearched_slots = np.flatnonzero(table.search_step < 0)
    table.distance[unsearched_slots] = np.inf
    search_in_parallel(table, index, unsearched_slots, pool)
    while table.n_clusters > 1:
        table, index = compact_if_needed(table, index, pool)
        report_progress(table)
        tournament_tree = np.empty(2 * len(table.leaf), np.int64)
        max_merges = table.n_clusters // 5 if table.n_clusters > 1000 else table.n_clusters - 1
        max_searches = compute_search_limit(index)
        scratch = index.allocate_scratch()
        _merge_closest_pairs(table, index, max_merges, max_searches, tournament_tree, scratch)


@kernel
def _merge_closest_pairs(
    table: NeighborTable,
    index: NeighborIndex,
    remaining_merges: int,
    remaining_searches: int,
    tournament_tree: Array,
    scratch: Array,
) -> None:
    """Merge closest pairs until either limit is reached.

    `tournament_tree`, of shape (2·n_slots,), is the priority queue. Its leaves are the slots, and
    node 1 holds the slot with the minimum distance.
    """
    n_slots = len(table.leaf)
    for slot in range(n_slots):
        tournament_tree[n_slots + slot] = slot
    for node in range(n_slots - 1, 0, -1):
        _update_node(table, tournament_tree, node)
    while remaining_merges and remaining_searches:
        min_slot = tournament_tree[1]
        neighbor = table.nearest[min_slot]
        if is_current(table, min_slot):
            merge_with_nearest(table, index, min_slot, -np.inf)
            _update_path(table, tournament_tree, neighbor)
            remaining_merges -= 1
        else:
            refresh_entries(table, index, tournament_tree[1:2], scratch)
            remaining_searches -= 1
        _update_path(table, tournament_tree, min_slot)


@inlined
def _update_node(table: NeighborTable, tournament_tree: Array, node: int) -> None:
    """Set `node` to the child slot with the smaller distance."""
    left, right = tournament_tree[2 * node], tournament_tree[2 * node + 1]
    tournament_tree[node] = right if table.distance[right] < table.distance[left] else left


@inlined
def _update_path(table: NeighborTable, tournament_tree: Array, slot: int) -> None:
    """Update the nodes from the leaf of `slot` to the root."""
    node = (len(table.leaf) + slot) // 2
    while node:
        _update_node(table, tournament_tree, node)
        node //= 2
