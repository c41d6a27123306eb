"""Cluster items on their proximity, and select the number of clusters."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy
lazy from scipy.spatial.distance import squareform
lazy from sklearn.cluster import KMeans

from tillwise.hierarchy.cluster_count import estimate_cluster_count
from tillwise.hierarchy.linkage import build_tree
from tillwise.hierarchy.tree import cut_tree, defer_small_splits, relabel_by_size
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.similarity.config import ProximityConfig
from tillwise.similarity.proximity import compute_proximity_matrix

_MAX_SELECTED_CLUSTERS = 10
_MIN_LIKELIHOOD_GAIN_FRACTION = 0.9
_MIN_CLUSTER_FRACTION = 0.015
_SUBCLUSTER_COUNT = 64


class ItemClusters(NamedTuple):
    linkage_matrix: Array | None
    """Shape (n_items - 1, 4). None for k-means."""
    labels: Array
    """Shape (n_items,)."""
    subcluster_labels: Array
    """Shape (n_items,): a finer partition that is nested in `labels`."""


def cluster_items(
    vectors: DenseOrSparse,
    class_counts: Array,
    n_classifiers: int,
    config: ProximityConfig,
    pool: ThreadPool,
) -> ItemClusters:
    """Cluster `vectors`, of shape (n_items, n_dimensions).

    `class_counts`, of shape (n_items, n_classes), counts the rows that each item represents.
    """
    n_items, weights = len(class_counts), class_counts.sum(axis=1)
    if n_items == 1:
        return ItemClusters(np.empty((0, 4)), np.zeros(1, int), np.zeros(1, int))
    tree = _build_linkage_matrix(vectors, class_counts, n_classifiers, config, pool)
    n_clusters = config.n_clusters or _select_cluster_count(tree, vectors, class_counts, config)
    n_clusters = min(n_clusters, n_items)
    if config.linkage == "kmeans":
        if sparse.issparse(vectors):
            arrays = vectors.data, vectors.indices, vectors.indptr
            vectors = sparse.csr_matrix(arrays, vectors.shape)
        kmeans = KMeans(n_clusters, n_init=4, random_state=config.seed)
        labels = relabel_by_size(kmeans.fit_predict(vectors, sample_weight=weights))
        return ItemClusters(None, labels, labels)
    n_subclusters = min(n_items, max(n_clusters, _SUBCLUSTER_COUNT))
    return ItemClusters(
        tree,
        relabel_by_size(cut_tree(tree, n_clusters)),
        relabel_by_size(cut_tree(tree, n_subclusters)),
    )


def _build_linkage_matrix(
    vectors: DenseOrSparse,
    class_counts: Array,
    n_classifiers: int,
    config: ProximityConfig,
    pool: ThreadPool,
) -> Array:
    weights = class_counts.sum(axis=1)
    # For k-means, the Ward tree only selects the number of clusters.
    method = "ward" if config.linkage == "kmeans" else config.linkage
    if config.scored == "subset":
        distances = n_classifiers - squareform(compute_proximity_matrix(vectors), checks=False)
        distances = np.sqrt(2 * distances) if method == "ward" else distances
        tree = build_tree(distances, method, "precomputed", None, pool)
    else:
        metric = "euclidean" if method == "ward" else "sqeuclidean"
        tree = build_tree(vectors, method, metric, weights, pool)
    if config.focus == "rate" and method == "ward" and config.positive_class is not None:
        # A rare class may be concentrated in a very small cluster.
        positive_count = class_counts[:, config.positive_class].sum()
        min_size = min(_MIN_CLUSTER_FRACTION * weights.sum(), positive_count / 4)
        tree = defer_small_splits(tree, weights, min_size)
    return tree


def _select_cluster_count(
    tree: Array, vectors: DenseOrSparse, class_counts: Array, config: ProximityConfig
) -> int:
    """Return the larger of two counts: one from the target's likelihood, one from silhouettes."""

    def compute_log_likelihood(n_clusters: int) -> float:
        labels = relabel_by_size(cut_tree(tree, n_clusters))
        counts = np.eye(n_clusters)[labels].T @ class_counts
        return float(xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum())

    candidates = range(1, min(_MAX_SELECTED_CLUSTERS, len(class_counts)) + 1)
    log_likelihoods = np.array([compute_log_likelihood(count) for count in candidates])
    gains = log_likelihoods - log_likelihoods[0]
    likelihood_count = 1 + int(np.argmax(gains >= _MIN_LIKELIHOOD_GAIN_FRACTION * gains[-1]))

    weights = class_counts.sum(axis=1)
    if config.positive_class is not None:
        # The clusters that matter are those among the positive rows.
        weights = class_counts[:, config.positive_class] + 0.02 * weights
    estimate = estimate_cluster_count(tree, vectors, weights, config.seed, _MAX_SELECTED_CLUSTERS)
    return max(likelihood_count, estimate.k)
