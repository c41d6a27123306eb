"""Samples of weight 0, which are left out of the clustering and then join the nearest cluster.

The distance to a cluster is the linkage method's own. For Ward linkage, the nearest cluster of a
sample whose weight tends to 0 is the one with the nearest centroid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tillwise.hierarchy.methods import METHODS
from tillwise.hierarchy.metrics import FittedMetric, Metric
from tillwise.hierarchy.tree import build_linkage_matrix
from tillwise.hierarchy.validation import require_distances
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.runtime.thread_pool import split_evenly

_MAX_BLOCK_DISTANCES = 1 << 21


@dataclass(frozen=True)
class PartialClustering:
    """The clustering of the samples of positive weight. Its arrays have shape (n_leaves,)."""

    tree: Array
    method: str
    indices: Array
    """The index of each leaf among all samples."""
    weights: Array
    labels: Array
    """The cluster of each leaf, numbered from 0."""
    coefficients: Array
    """The share of each leaf in its cluster's centroid or mean distance."""

    @classmethod
    def from_cut(
        cls, tree: Array, method: str, indices: Array, weights: Array, labels: Array
    ) -> Self:
        shares = weights
        if not METHODS[method].is_size_weighted:
            shares = 0.5 ** _compute_depths(tree, labels.max() + 1)
        return cls(
            tree, method, indices, weights, labels, shares / np.bincount(labels, shares)[labels]
        )

    @property
    def membership(self) -> DenseOrSparse:
        """The `coefficients`, as a sparse matrix of shape (n_clusters, n_leaves)."""
        return sparse.csr_array((self.coefficients, (self.labels, np.arange(len(self.labels)))))

    def assign_rows(self, rows: DenseOrSparse, metric: Metric, queries: Array) -> Array:
        """Return the nearest cluster of each of ``rows[queries]``."""
        fitted = FittedMetric.from_rows(metric, rows[self.indices], self.weights)
        if METHODS[self.method].uses_centroids:
            centroids = self.membership @ fitted.rows
            return _find_nearest(
                lambda block: fitted.compute_distances(rows[block], centroids),
                queries,
                centroids.shape[0],
            )

        def compute_distances(block: Array) -> Array:
            distances = fitted.compute_distances(rows[block], fitted.rows)
            require_distances(distances, block, self.indices)
            return self._aggregate_distances(distances)

        return _find_nearest(compute_distances, queries, len(self.indices))

    def assign_precomputed(self, matrix: Array, queries: Array) -> Array:
        """Return the nearest cluster of each of `queries`, from all samples' square `matrix`."""

        def compute_distances(block: Array) -> Array:
            return self._aggregate_distances(matrix[np.ix_(block, self.indices)])

        variances: Array | float = 0.0
        if METHODS[self.method].uses_centroids:
            # A cluster's variance is half the mean squared distance between its members.
            mean_squares = compute_distances(self.indices)[np.arange(len(self.labels)), self.labels]
            variances = self.membership @ mean_squares / 2
        return _find_nearest(
            lambda block: compute_distances(block) - variances, queries, len(self.indices)
        )

    def extend_tree(self, queries: Array, query_labels: Array) -> Array:
        """Return the tree of all samples, in which `queries` join their clusters at height 0."""
        node_leaves = self.indices.tolist()
        children = self.tree[:, :2].astype(int)
        for left in children[:, 0].tolist():
            node_leaves.append(node_leaves[left])
        first_members = self.indices[np.unique(self.labels, return_index=True)[1]]
        query_merges = np.column_stack(
            [first_members[query_labels], queries, np.zeros(len(queries))]
        )
        merges = np.column_stack([np.array(node_leaves)[children], self.tree[:, 2]])
        return build_linkage_matrix(np.vstack([query_merges, merges]))

    def _aggregate_distances(self, distances: Array) -> Array:
        """Reduce `distances` from shape (n_queries, n_leaves) to (n_queries, n_clusters)."""
        if self.method in ("single", "complete"):
            order = np.argsort(self.labels)
            starts = np.unique(self.labels[order], return_index=True)[1]
            extremum = np.minimum if self.method == "single" else np.maximum
            return extremum.reduceat(distances[:, order], starts, axis=1)
        exponent = 2 if METHODS[self.method].uses_centroids else 1
        means: Array = distances**exponent @ self.membership.T
        return means


def _find_nearest(
    compute_distances: Callable[[Array], Array], queries: Array, n_targets: int
) -> Array:
    blocks = split_evenly(len(queries), max(1, _MAX_BLOCK_DISTANCES // n_targets))
    return np.concatenate(
        [compute_distances(queries[start:stop]).argmin(axis=1) for start, stop in blocks]
    )


def _compute_depths(tree: Array, n_clusters: int) -> Array:
    """Return the number of merges between each leaf and the root of its cluster."""
    n_leaves = len(tree) + 1
    depths = [0] * (2 * n_leaves - 1)
    children = tree[: n_leaves - n_clusters, :2].astype(int).tolist()
    for node, (left, right) in reversed(list(enumerate(children, n_leaves))):
        depths[left] = depths[right] = depths[node] + 1
    return np.array(depths[:n_leaves])
