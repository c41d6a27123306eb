"""Neighbor search on a condensed distance matrix: the upper triangle, in row-major order."""

from typing import NamedTuple

import numpy as np

from tillwise.hierarchy.neighbor_table import NeighborTable
from tillwise.hierarchy.row_scan import scan_range
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.jit import kernel
from tillwise.runtime.thread_pool import ThreadPool, split_by_cost


def compute_row_offsets(n_samples: int) -> Array:
    """Return the offset of each row of a condensed matrix, followed by the matrix's length."""
    return np.append(0, np.arange(n_samples - 1, -1, -1).cumsum())


class CondensedIndex(NamedTuple):
    """An index for Borůvka's algorithm that answers all queries in one sequential pass."""

    condensed: Array
    """Shape (n_samples·(n_samples − 1) / 2,)."""

    def search_other_groups(self, table: NeighborTable, slots: Array, pool: ThreadPool) -> None:
        n_samples = len(table.leaf)
        row_offsets = compute_row_offsets(n_samples)
        # No distance is below −inf, so the entries of the other samples stay unchanged.
        bounds = np.full(n_samples, -np.inf)
        bounds[slots] = np.inf
        # This shares `nearest` with `table`.
        result = table._replace(distance=bounds.copy())

        def scan_block(start: int, stop: int) -> tuple[Array, Array]:
            distances, nearest = bounds.copy(), np.full(n_samples, NO_INDEX)
            _scan_rows(start, stop, self.condensed, row_offsets, result, distances, nearest)
            return distances, nearest

        block_entries = max(1e6, min(len(self.condensed) / 12, 5e7))
        for distances, nearest in pool.map(scan_block, split_by_cost(row_offsets, block_entries)):
            is_nearer = distances < result.distance
            result.distance[is_nearer] = distances[is_nearer]
            result.nearest[is_nearer] = nearest[is_nearer]
        table.distance[slots] = result.distance[slots]


@kernel
def _scan_rows(
    start: int,
    stop: int,
    condensed: Array,
    row_offsets: Array,
    table: NeighborTable,
    column_distances: Array,
    column_nearest: Array,
) -> None:
    """Update the neighbors of both samples of each entry in rows `start` to `stop`.

    Row minima go to `table`. Column minima go to this block's `column_distances` and
    `column_nearest`, of shape (n_samples,). `row_offsets` has shape (n_samples + 1,).
    """
    for row in range(start, stop):
        distances = condensed[row_offsets[row] : row_offsets[row + 1]]
        row_group, column_groups = table.group[row], table.group[row + 1 :]
        minima, nearest = column_distances[row + 1 :], column_nearest[row + 1 :]
        for offset in range(len(distances)):
            if (distances[offset] < minima[offset]) & (column_groups[offset] != row_group):
                minima[offset], nearest[offset] = distances[offset], row
        if table.distance[row] > -np.inf:
            scan_range(table, row, distances, row + 1)
