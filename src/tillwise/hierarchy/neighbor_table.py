"""The nearest-neighbor table, and the protocol of the indexes that fill it.

Each cluster stores its nearest neighbor. After a merge, only the new cluster and the clusters
that pointed at one of its parts need another search.

References
----------
M. R. Anderberg, "Cluster Analysis for Applications", 1973.
Japanese patent JP 3675682 B2.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from tillwise.hierarchy.methods import (
    LanceWilliamsCoefficients,
    LinkageMethod,
    compute_coefficients,
    merge_inverse_weights,
    merge_variances,
)
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.jit import inlined, kernel, register_method
from tillwise.runtime.thread_pool import ThreadPool, split_evenly

# The `change_step` of an inactive slot. It makes every entry that points there stale.
_INACTIVE = np.iinfo(np.int64).max
_NOT_SEARCHED = -1
# A block of searches must take this long to be worth waking a thread.
_MIN_BLOCK_TIME_NS = 600_000
# Kernels return to Python this often, to report progress and to handle Ctrl-C.
_KERNEL_TIME_SLICE_NS = 30e6
_MIN_SLOTS_TO_COMPACT = 1000


class NeighborTable(NamedTuple):
    """The state of the clustering, with one slot for each cluster.

    A merge stores the union in one of its two slots and deactivates the other. The fields before
    `merges` have shape (n_slots,). A step is a value of `merge_count`.
    """

    nearest: Array
    """The slot of the nearest neighbor at the last search."""
    distance: Array
    """The linkage distance to `nearest`. If stale, a lower bound for the clusters of that step."""
    search_step: Array
    change_step: Array
    """The steps of the last search and the last change, which tell whether an entry is stale."""
    size: Array
    variance: Array
    """The within-cluster variance. Infinite in an inactive slot, so that no search selects it."""
    inverse_weight: Array
    group: Array
    """A search skips its slot's group: the slot alone or, in single linkage, its component."""
    leaf: Array
    """The index of one sample of the cluster."""
    height: Array
    merges: Array
    """Shape (n_samples − 1, 3): a leaf of each of the two merged clusters, and the height."""
    merge_count: Array
    """Shape (1,), so that kernels can increment it."""
    method: LinkageMethod

    @classmethod
    def from_sizes(cls, sizes: Array, method: LinkageMethod) -> Self:
        """Create a table of singleton clusters. `sizes` has shape (n_samples,)."""
        n_samples = len(sizes)
        return cls(
            nearest=np.zeros(n_samples, np.int64),
            distance=np.full(n_samples, -np.inf),
            search_step=np.full(n_samples, _NOT_SEARCHED, np.int64),
            change_step=np.zeros(n_samples, np.int64),
            size=sizes.astype(float),
            variance=np.zeros(n_samples),
            inverse_weight=0.5 / sizes if method.is_ward else np.full(n_samples, 0.5),
            group=np.arange(n_samples, dtype=float),
            leaf=np.arange(n_samples, dtype=np.int64),
            height=np.full(n_samples, -np.inf),
            merges=np.empty((n_samples - 1, 3)),
            merge_count=np.zeros(1, np.int64),
            method=method,
        )

    @property
    def n_clusters(self) -> int:
        return len(self.merges) + 1 - int(self.merge_count[0])

    def find_active_slots(self) -> Array:
        """Return the slots that hold a cluster, in ascending order."""
        return np.flatnonzero(self.change_step != _INACTIVE)

    def take_slots(self, slots: Array) -> Self:
        """Return a table with only `slots`, in that order. It shares the merges with this one."""
        new_slots = np.full(len(self.leaf), NO_INDEX)
        new_slots[slots] = np.arange(len(slots))
        slot_fields = self._fields[: self._fields.index("merges")]
        table = self._replace(**{name: getattr(self, name).take(slots) for name in slot_fields})
        table.nearest[:] = new_slots[table.nearest]
        table.search_step[table.nearest == NO_INDEX] = _NOT_SEARCHED
        table.group[:] = np.arange(len(slots))
        return table


class NeighborIndex(Protocol):
    """A nearest-neighbor index of the clusters. A named tuple, so that kernels can take it."""

    def search_neighbors(self, table: NeighborTable, slots: Array, scratch: Array) -> None:
        """Store each slot's nearest neighbor, if it is within `table.distance`. Compiled."""

    def merge_clusters(
        self, table: NeighborTable, a: int, b: int, coefficients: LanceWilliamsCoefficients
    ) -> None:
        """Store the union of slots `a` and `b` in `a`. `table` is already updated. Compiled."""

    def allocate_scratch(self) -> Array:
        """Return the working memory for one thread."""

    def estimate_search_time(self) -> float:
        """Return nanoseconds per search. Splitting work by an estimate is reproducible."""

    def compact_slots(
        self, table: NeighborTable, pool: ThreadPool
    ) -> tuple[NeighborTable, NeighborIndex]:
        """Return the table and the index without the inactive slots."""


register_method("search_neighbors")
register_method("merge_clusters")


@inlined
def is_active(table: NeighborTable, slot: int) -> bool:
    """Return whether `slot` holds a cluster."""
    return bool(table.change_step[slot] != _INACTIVE)


@inlined
def is_current(table: NeighborTable, slot: int) -> bool:
    """Return whether neither the cluster nor its neighbor has changed since the last search."""
    last_change = max(table.change_step[slot], table.change_step[table.nearest[slot]])
    return bool(last_change <= table.search_step[slot])


@inlined
def compute_linkage_distance(table: NeighborTable, a: int, b: int, raw_distance: float) -> float:
    """Return the linkage distance between slots `a` and `b`, as defined in `methods`."""
    numerator = raw_distance + (table.variance[a] + table.variance[b])
    return float(numerator / (table.inverse_weight[a] + table.inverse_weight[b]))


@inlined
def update_nearest(table: NeighborTable, slot: int, candidate: int, raw_distance: float) -> None:
    """Make `candidate` the neighbor of `slot` if it is nearer than the stored one."""
    distance = compute_linkage_distance(table, slot, candidate, raw_distance)
    if distance < table.distance[slot] and table.group[candidate] != table.group[slot]:
        table.nearest[slot], table.distance[slot] = candidate, distance


@inlined
def refresh_entries(
    table: NeighborTable, index: NeighborIndex, slots: Array, scratch: Array
) -> None:
    """Search for the neighbors of `slots` with no distance bound."""
    for slot in slots:
        table.distance[slot], table.search_step[slot] = np.inf, table.merge_count[0]
    index.search_neighbors(table, slots, scratch)


@inlined
def record_merge(table: NeighborTable, a: int, b: int, height: float) -> None:
    """Append the merge of slots `a` and `b` to `table.merges`."""
    merge = table.merges[table.merge_count[0]]
    merge[0], merge[1], merge[2] = table.leaf[a], table.leaf[b], height
    table.merge_count[0] += 1


@inlined
def merge_with_nearest(
    table: NeighborTable, index: NeighborIndex, slot: int, min_height: float
) -> int:
    """Merge a cluster with its neighbor at `min_height` or above, and return the union's slot."""
    a, b = slot, table.nearest[slot]
    if table.size[b] > table.size[a]:
        a, b = b, a
    raw_distance = table.distance[slot] * (table.inverse_weight[a] + table.inverse_weight[b])
    raw_distance -= table.variance[a] + table.variance[b]
    coefficients = compute_coefficients(table.method, table.size[a], table.size[b], raw_distance)
    table.height[a] = max(table.distance[slot], min_height)
    record_merge(table, a, b, table.height[a])
    table.change_step[a], table.change_step[b] = table.merge_count[0], _INACTIVE
    table.size[a] += table.size[b]
    table.inverse_weight[a] = merge_inverse_weights(
        table.method, table.inverse_weight[a], table.inverse_weight[b]
    )
    table.variance[a] = merge_variances(
        table.method, coefficients, table.variance[a], table.variance[b]
    )
    table.variance[b] = np.inf
    table.distance[a], table.distance[b] = -np.inf, np.inf
    index.merge_clusters(table, a, b, coefficients)
    return a


def search_in_parallel(
    table: NeighborTable, index: NeighborIndex, slots: Array, pool: ThreadPool
) -> None:
    """Search for the neighbors of `slots` on all threads, each bounded by `table.distance`."""

    def search_block(start: int, stop: int) -> None:
        search_slots(table, index, slots[start:stop], index.allocate_scratch())

    table.search_step[slots] = table.merge_count[0]
    # Large rounds use larger blocks, in which the searches share cached data.
    min_block_size = _MIN_BLOCK_TIME_NS / index.estimate_search_time()
    block_size = max(min_block_size, min(len(slots) / 16, 100 * min_block_size))
    pool.map(search_block, split_evenly(len(slots), block_size))


@kernel
def search_slots(table: NeighborTable, index: NeighborIndex, slots: Array, scratch: Array) -> None:
    """Run the compiled `index.search_neighbors` from Python."""
    index.search_neighbors(table, slots, scratch)


def compact_if_needed(
    table: NeighborTable, index: NeighborIndex, pool: ThreadPool
) -> tuple[NeighborTable, NeighborIndex]:
    """Drop the inactive slots once they exceed a quarter of a large table."""
    n_slots = len(table.leaf)
    if n_slots > _MIN_SLOTS_TO_COMPACT and table.n_clusters < 0.75 * n_slots:
        return index.compact_slots(table, pool)
    return table, index


def compute_search_limit(index: NeighborIndex) -> int:
    """Return how many searches a merging kernel may run before it returns to Python."""
    return max(4, int(_KERNEL_TIME_SLICE_NS / index.estimate_search_time()))


def report_progress(table: NeighborTable) -> None:
    """Report the fraction of the merges that is complete."""
    progress.report_stage("Merging clusters", int(table.merge_count[0]) / len(table.merges))
