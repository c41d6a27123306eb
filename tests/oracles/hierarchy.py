"""A reference for agglomerative clustering that computes each distance from its definition."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist


def assert_merges_are_minimal(tree, X, method, metric="euclidean", weights=None):
    """Assert that each merge of `tree` joins a closest pair, with the correct height and size."""
    weights = np.ones(len(X)) if weights is None else weights
    sample_distances = cdist(X, X, metric)
    # Each cluster is a vector of the samples' coefficients in its centroid.
    coefficients, sizes = dict(enumerate(np.eye(len(X)))), dict(enumerate(weights))

    def compute_distance(a, b):
        if method in ("single", "complete"):
            member_distances = sample_distances[np.ix_(coefficients[a] > 0, coefficients[b] > 0)]
            return member_distances.min() if method == "single" else member_distances.max()
        if method in ("average", "weighted"):
            return coefficients[a] @ sample_distances @ coefficients[b]
        centroid_distance = np.linalg.norm((coefficients[a] - coefficients[b]) @ X)
        ward_factor = np.sqrt(2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b]))
        return centroid_distance * ward_factor if method == "ward" else centroid_distance

    cluster_distances = {pair: compute_distance(*pair) for pair in combinations(coefficients, 2)}
    for node, (a, b, height, leaf_count) in enumerate(tree.tolist(), len(X)):
        a, b = int(a), int(b)
        np.testing.assert_allclose(
            [cluster_distances[a, b], height], min(cluster_distances.values()), rtol=1e-9, atol=1e-7
        )
        alpha = 0.5 if method in ("weighted", "median") else sizes[a] / (sizes[a] + sizes[b])
        merged = alpha * coefficients.pop(a) + (1 - alpha) * coefficients.pop(b)
        remaining_nodes, coefficients[node], sizes[node] = (
            list(coefficients),
            merged,
            sizes[a] + sizes[b],
        )
        assert leaf_count == np.count_nonzero(merged)
        cluster_distances = {
            pair: value for pair, value in cluster_distances.items() if not {a, b} & set(pair)
        }
        cluster_distances.update(
            {
                (other_node, node): compute_distance(other_node, node)
                for other_node in remaining_nodes
            }
        )
