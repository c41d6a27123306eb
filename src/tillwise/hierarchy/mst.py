"""Single linkage as a minimum spanning tree (MST), by Borůvka's or Prim's algorithm.

References
----------
J. C. Gower and G. J. S. Ross, "Minimum spanning trees and single linkage cluster analysis",
Applied Statistics, 1969.
O. Borůvka, "O jistém problému minimálním", 1926.
R. C. Prim, "Shortest connection networks and some generalizations", Bell System Technical
Journal, 1957.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tillwise.hierarchy.neighbor_table import NeighborTable, record_merge, report_progress
from tillwise.hierarchy.tree import find_root
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.thread_pool import ThreadPool


class BoruvkaIndex(Protocol):
    """A nearest-neighbor index that can skip the query's connected component."""

    def search_other_groups(self, table: NeighborTable, slots: Array, pool: ThreadPool) -> None:
        """Search for the neighbors of `slots`, after `table.group` has changed."""


def build_mst_boruvka(table: NeighborTable, index: BoruvkaIndex, pool: ThreadPool) -> None:
    """Fill `table.merges` with the MST's edges. Each round joins each component to its nearest.

    Each slot remains one sample, and its group is its component. A sample's neighbor is valid
    until it joins the same component. The distance is then a lower bound, which saves most samples
    another search.
    """
    n_samples = len(table.leaf)
    parents, sizes = np.arange(n_samples), np.ones(n_samples, np.int64)
    slots, best_samples = np.empty(n_samples, np.int64), np.full(n_samples, NO_INDEX)
    table.nearest[:], largest_root = NO_INDEX, 0
    while table.n_clusters > 1:
        report_progress(table)
        # The largest component would need the most searches. Skip it: the others will join it.
        queries = slots[: _select_queries(table, best_samples, largest_root, slots)]
        index.search_other_groups(table, queries, pool)
        largest_root = _join_components(table, queries, best_samples, largest_root, parents, sizes)


@inlined
def _update_best_sample(table: NeighborTable, sample: int, best_samples: Array) -> None:
    """Keep in `best_samples`, for each component, the sample with the shortest outgoing edge."""
    root = int(table.group[sample])
    if (
        best_samples[root] == NO_INDEX
        or table.distance[sample] < table.distance[best_samples[root]]
    ):
        best_samples[root] = sample


@kernel
def _select_queries(
    table: NeighborTable, best_samples: Array, skipped_root: int, out: Array
) -> int:
    """Write to `out` the samples that may improve on their component's shortest edge.

    That edge becomes their search bound. Returns their count. The arrays have shape (n_samples,).
    """
    query_count = 0
    for sample in range(len(best_samples)):
        root = int(table.group[sample])
        if table.nearest[sample] == NO_INDEX and root != skipped_root:
            bound = np.inf if best_samples[root] == NO_INDEX else table.distance[best_samples[root]]
            if table.distance[sample] < bound:
                table.distance[sample], out[query_count] = bound, sample
                query_count += 1
    return query_count


@kernel
def _join_components(
    table: NeighborTable,
    queries: Array,
    best_samples: Array,
    skipped_root: int,
    parents: Array,
    sizes: Array,
) -> int:
    """Add each component's shortest edge, and return the root of the largest component.

    `queries` has shape (n_queries,). `best_samples` and the union-find arrays `parents` and
    `sizes` have shape (n_samples,).
    """
    for sample in queries:
        if table.nearest[sample] != NO_INDEX:
            _update_best_sample(table, sample, best_samples)
    largest_root, best_samples[skipped_root] = skipped_root, NO_INDEX
    for component, sample in enumerate(best_samples):
        if sample != NO_INDEX:
            best_samples[component], neighbor = NO_INDEX, table.nearest[sample]
            root_a, root_b = find_root(parents, component), find_root(parents, neighbor)
            # The edges of a cycle all have the same length, so any one can be omitted.
            if root_a != root_b:
                root = parents[max(root_a, root_b)] = min(root_a, root_b)
                sizes[root] = sizes[root_a] + sizes[root_b]
                largest_root = root if sizes[root] > sizes[largest_root] else largest_root
                record_merge(table, sample, neighbor, table.distance[sample])
    # A parent precedes its children, so one pass compresses every path.
    for sample in range(len(parents)):
        table.group[sample] = parents[sample] = parents[parents[sample]]
    for sample in range(len(parents)):
        if table.nearest[sample] == NO_INDEX or parents[table.nearest[sample]] == parents[sample]:
            table.nearest[sample] = NO_INDEX
        else:
            _update_best_sample(table, sample, best_samples)
    return largest_root


def build_mst_prim(n_samples: int, compute_distances: Callable[[int, Array], Array]) -> Array:
    """Build the MST for any metric in O(n_samples) memory, computing each distance once.

    Parameters
    ----------
    n_samples : int
        The number of samples.
    compute_distances : callable
        Takes a sample's index and an array of indices, and returns the distance to each.

    Returns
    -------
    edges : ndarray of shape (n_samples − 1, 3)
        The two samples and the length of each edge, unsorted.
    """
    edges = np.empty((n_samples - 1, 3))
    unvisited, last_visited = np.arange(1, n_samples), 0
    nearest, min_distances = np.zeros(n_samples - 1, int), np.full(n_samples - 1, np.inf)
    for step in range(n_samples - 1):
        progress.report_stage("Merging clusters", step / n_samples)
        distances = compute_distances(last_visited, unvisited)
        nearest[distances < min_distances] = last_visited
        np.minimum(min_distances, distances, out=min_distances)
        min_index = min_distances.argmin()
        last_visited = int(unvisited[min_index])
        edges[step] = nearest[min_index], last_visited, min_distances[min_index]
        for array in (unvisited, nearest, min_distances):
            array[min_index] = array[-1]
        unvisited, nearest, min_distances = unvisited[:-1], nearest[:-1], min_distances[:-1]
    return edges
