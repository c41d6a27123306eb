"""Selection of the number of clusters, by the silhouette coefficient and the merge heights.

References
----------
P. J. Rousseeuw, "Silhouettes: a graphical aid to the interpretation and validation of cluster
analysis", Journal of Computational and Applied Mathematics, 1987.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tillwise.hierarchy.tree import cut_tree
from tillwise.runtime.array_types import Array, DenseOrSparse

_MAX_SAMPLE_SIZE = 2000
_MAX_CLUSTER_SHARE = 0.9
_MIN_RELATIVE_SCORE = 0.95
_MAX_HEIGHT_RATIO = 1.5


@dataclass(frozen=True)
class ClusterCountEstimate:
    """The selected number of clusters `k`, and its mean silhouette coefficient."""

    k: int
    silhouette: float
    silhouettes: dict[int, float]
    """The mean silhouette coefficient of each number of clusters that was evaluated."""


def estimate_cluster_count(
    tree: Array, vectors: DenseOrSparse, weights: Array, seed: int, max_clusters: int = 30
) -> ClusterCountEstimate:
    """Select the smallest number of clusters whose score is near the maximum.

    The score is the mean silhouette of a subsample, times the squared ratio of the next merge's
    height to the previous one's. The silhouette alone keeps rising with k on text. Cuts that only
    separate a few outliers score well but are uninformative, so they are used only as a fallback.

    Parameters
    ----------
    tree : ndarray of shape (n_samples − 1, 4)
        A linkage matrix.
    vectors : ndarray or csr_array of shape (n_samples, n_features)
        The clustered rows. Silhouettes use their Euclidean distances.
    weights : ndarray of shape (n_samples,)
        The weight of each row.
    seed : int
        The seed of the subsample.
    max_clusters : int, default=30
        The largest number of clusters to evaluate.

    Returns
    -------
    estimate : ClusterCountEstimate
    """
    n_samples = len(weights)
    if n_samples < 3:
        return ClusterCountEstimate(n_samples, 0.0, {})
    sample = np.sort(np.random.default_rng(seed).permutation(n_samples)[:_MAX_SAMPLE_SIZE])
    distances, sample_weights = _compute_euclidean_distances(vectors[sample]), weights[sample]

    # Every coarser cut is a union of the finest cut's clusters, so sum the distances only once.
    max_clusters = min(max_clusters, max(2, n_samples // 2))
    _, first_indices, fine_labels = np.unique(
        cut_tree(tree, max_clusters)[sample], return_index=True, return_inverse=True
    )
    membership = np.eye(len(first_indices))[fine_labels] * sample_weights[:, None]
    fine_sums, fine_sizes = distances @ membership, membership.sum(axis=0)
    silhouettes, balanced_counts = {}, []
    for k in range(2, max_clusters + 1):
        labels = np.unique(cut_tree(tree, k)[sample[first_indices]], return_inverse=True)[1]
        indicator = np.eye(labels.max() + 1)[labels]
        sizes = fine_sizes @ indicator
        silhouettes[k] = _compute_silhouette(
            fine_sums @ indicator, sizes, labels[fine_labels], sample_weights
        )
        if sizes.max() <= _MAX_CLUSTER_SHARE * fine_sizes.sum():
            balanced_counts.append(k)

    height_ratios = _compute_height_ratios(tree, max_clusters)
    candidates = balanced_counts if balanced_counts else list(silhouettes)
    scores = {k: silhouettes[k] * height_ratios[k - 2] ** 2 for k in candidates}
    max_score = max(scores.values())
    k = next(k for k in scores if scores[k] >= min(max_score, _MIN_RELATIVE_SCORE * max_score))
    return ClusterCountEstimate(k, silhouettes[k], silhouettes)


def _compute_euclidean_distances(rows: DenseOrSparse) -> Array:
    """Return the square distance matrix of `rows`, from their Gram matrix."""
    if sparse.issparse(rows):
        gram = (rows @ rows.T).toarray()
    else:
        centered = rows - rows.mean(axis=0)
        gram = centered @ centered.T
    squared_norms = gram.diagonal()
    distances: Array = np.sqrt(np.maximum(squared_norms[:, None] + squared_norms - 2 * gram, 0))
    return distances


def _compute_height_ratios(tree: Array, max_clusters: int) -> Array:
    """Return, for k from 2 to `max_clusters`, the height above the cut over the height below."""
    heights = np.maximum.accumulate(tree[:, 2])[::-1]
    heights_below = heights[1:max_clusters] + 1e-12 * heights[0] + 1e-300
    ratios: Array = np.clip(heights[: max_clusters - 1] / heights_below, 1, _MAX_HEIGHT_RATIO)
    return ratios


def _compute_silhouette(distance_sums: Array, sizes: Array, labels: Array, weights: Array) -> float:
    """Return the weighted mean silhouette coefficient. Singleton clusters score 0.

    `distance_sums`, of shape (n_samples, n_clusters), sums each sample's distances by cluster.
    `sizes` has shape (n_clusters,), and `labels` and `weights` have shape (n_samples,).
    """
    if len(sizes) == 1:
        return 0.0
    samples, other_member_counts = np.arange(len(labels)), sizes[labels] - 1
    intra = distance_sums[samples, labels] / np.maximum(other_member_counts, 1)
    mean_distances = distance_sums / sizes
    mean_distances[samples, labels] = np.inf
    inter = mean_distances.min(axis=1)
    scores = (inter - intra) / np.maximum(np.maximum(intra, inter), 1e-30)
    return float(np.average(np.where(other_member_counts > 0, scores, 0), weights=weights))
