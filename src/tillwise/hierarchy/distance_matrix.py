"""Neighbor search on a square distance matrix, with lazy Lance–Williams updates.

A merge combines two rows. It does not write its column, which would cost one cache miss per entry.
Instead, a row applies the merges since its last use when it is next read. Rows are therefore
independent, and threads can update them in parallel.

References
----------
M. R. Anderberg, "Cluster Analysis for Applications", 1973 (the stored matrix approach).
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from tillwise.hierarchy.methods import LanceWilliamsCoefficients, merge_distances
from tillwise.hierarchy.neighbor_table import NeighborTable, search_slots
from tillwise.hierarchy.row_scan import scan_row
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.memory import require_memory
from tillwise.runtime.simd import LANES_IN_TWO_REGISTERS
from tillwise.runtime.thread_pool import ThreadPool, split_evenly

# ``fill_rows(start, stop, matrix)`` writes rows `start` to `stop` of a distance matrix.
type RowFiller = Callable[[int, int, Array], None]

_MIN_BLOCK_ROWS = 64
_MEMORY_HINT = (
    "From rows, these need no matrix: single, ward, centroid and median linkage, and average or "
    "weighted linkage with the cosine or sqeuclidean metric."
)


def require_matrix_memory(n_samples: int, copies: float = 1) -> None:
    """Raise `InputError` unless `copies` square float64 matrices fit in memory."""
    description = f"The matrix of distances between {n_samples:,} rows"
    require_memory(8.0 * copies * n_samples**2, description, _MEMORY_HINT)


class DistanceMatrixIndex(NamedTuple):
    """A `NeighborIndex` that stores all raw distances."""

    matrix: Array
    """Shape (n_samples, padded n_samples). The first n_slots columns are in use."""
    row_index: Array
    """Shape (n_slots,): each slot's row of `matrix`."""
    applied_merges: Array
    """Shape (n_slots,): how many merges the row reflects."""
    pending_merge: Array
    """Shape (n_slots,): the step that made the cluster, or NO_INDEX once its rows are combined."""
    merge_slots: Array
    """Shape (n_samples, 2): the slots of each merge."""
    merge_coefficients: Array
    """Shape (n_samples, 3): the `LanceWilliamsCoefficients` of each merge."""

    @classmethod
    def build(cls, table: NeighborTable, fill_rows: RowFiller, pool: ThreadPool) -> Self:
        """Fill the matrix, and find each slot's neighbor while its row is still in the cache."""
        n_samples = len(table.leaf)
        require_matrix_memory(n_samples)
        # Pad to whole vectors. A power-of-two stride would map a column to few cache sets.
        matrix = np.empty(
            (n_samples, -(-n_samples // LANES_IN_TWO_REGISTERS) * LANES_IN_TWO_REGISTERS + 8)
        )
        index = cls(
            matrix=matrix,
            row_index=np.arange(n_samples),
            applied_merges=np.zeros(n_samples, np.int64),
            pending_merge=np.full(n_samples, NO_INDEX),
            merge_slots=np.empty((n_samples, 2), np.uint32),
            merge_coefficients=np.empty((n_samples, len(LanceWilliamsCoefficients._fields))),
        )
        table.distance[:], table.search_step[:] = np.inf, 0

        def fill_and_search(start: int, stop: int) -> None:
            progress.report_stage("Measuring distances", start / n_samples)
            fill_rows(start, stop, matrix)
            search_slots(table, index, table.leaf[start:stop], index.allocate_scratch())

        pool.map(fill_and_search, split_evenly(n_samples, max(_MIN_BLOCK_ROWS, 1.5e6 / n_samples)))
        return index

    def search_neighbors(self, table: NeighborTable, slots: Array, scratch: Array) -> None:
        for slot in slots:
            _update_row(self, table, slot)
            scan_row(table, slot, self.matrix[self.row_index[slot], : len(self.row_index)])

    def merge_clusters(
        self, table: NeighborTable, a: int, b: int, coefficients: LanceWilliamsCoefficients
    ) -> None:
        # A new cluster is searched before it merges again, so that search can combine its rows.
        step = self.pending_merge[a] = table.merge_count[0] - 1
        self.merge_slots[step, 0], self.merge_slots[step, 1] = a, b
        stored = self.merge_coefficients
        stored[step, 0], stored[step, 1], stored[step, 2] = coefficients

    def allocate_scratch(self) -> Array:
        return np.empty(0)

    def estimate_search_time(self) -> float:
        return len(self.row_index) / 2

    def compact_slots(self, table: NeighborTable, pool: ThreadPool) -> tuple[NeighborTable, Self]:
        # Rewriting every row is expensive, and is worthwhile only if it nearly halves them.
        if table.n_clusters > 0.6 * len(self.row_index):
            return table, self
        slots = table.find_active_slots()
        pool.map(_compact_rows, split_evenly(len(slots), 1e6 / len(slots)), self, table, slots)
        return table.take_slots(slots), self._replace(
            row_index=self.row_index[slots],
            applied_merges=self.applied_merges[slots],
            pending_merge=self.pending_merge[slots],
        )


@kernel
def _compact_rows(
    start: int, stop: int, index: DistanceMatrixIndex, table: NeighborTable, slots: Array
) -> None:
    """Keep only the columns `slots`, of shape (n_clusters,), in the rows of `slots[start:stop]`."""
    for slot in slots[start:stop]:
        _update_row(index, table, slot)
        distances = index.matrix[index.row_index[slot]]
        for new_column, column in enumerate(slots):
            distances[new_column] = distances[column]


@inlined
def _update_row(index: DistanceMatrixIndex, table: NeighborTable, slot: int) -> None:
    """Make the row of `slot` reflect all merges so far."""
    if index.pending_merge[slot] != NO_INDEX:
        _combine_rows(index, table, index.pending_merge[slot])
    _apply_merges(index, table, slot, table.merge_count[0])


@inlined
def _get_coefficients(index: DistanceMatrixIndex, step: int) -> LanceWilliamsCoefficients:
    stored = index.merge_coefficients
    return LanceWilliamsCoefficients(stored[step, 0], stored[step, 1], stored[step, 2])


@inlined
def _apply_merges(
    index: DistanceMatrixIndex, table: NeighborTable, slot: int, stop_step: int
) -> None:
    """Apply the column updates of the merges before `stop_step` to the row of `slot`."""
    distances = index.matrix[index.row_index[slot]]
    for step in range(np.uint64(index.applied_merges[slot]), np.uint64(stop_step)):
        a, b = index.merge_slots[step, 0], index.merge_slots[step, 1]
        coefficients = _get_coefficients(index, step)
        distances[a] = merge_distances(table.method, coefficients, distances[a], distances[b])
        distances[b] = np.inf
    index.applied_merges[slot] = stop_step


@inlined
def _combine_rows(index: DistanceMatrixIndex, table: NeighborTable, step: int) -> None:
    """Compute the row of the cluster that merge `step` made, from the rows of its two parts."""
    a, b = index.merge_slots[step, 0], index.merge_slots[step, 1]
    coefficients = _get_coefficients(index, step)
    # Merges commute, so both rows need only reach a common step. Later merges apply to the result.
    common_step = max(index.applied_merges[a], index.applied_merges[b])
    _apply_merges(index, table, a, common_step)
    _apply_merges(index, table, b, common_step)
    row_a, row_b = index.matrix[index.row_index[a]], index.matrix[index.row_index[b]]
    for column in range(len(index.row_index)):
        row_a[column] = merge_distances(table.method, coefficients, row_a[column], row_b[column])
    index.pending_merge[a] = NO_INDEX
