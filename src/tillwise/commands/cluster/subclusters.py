"""Assign new samples to clusters by the nearest subcluster centroid, as BIRCH does."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from tillwise.commands.cluster.clustering import Clustering
from tillwise.commands.cluster.vectors import UniqueSamples
from tillwise.features.privacy.people import count_people, round_down_to_power_of_two
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.hierarchy.tree import cut_tree
from tillwise.linalg.group_means import compute_group_means
from tillwise.linalg.normalization import normalize_rows
from tillwise.persistence.archive import ModelArchive, check_entry
from tillwise.runtime.array_types import NO_INDEX, Array, DenseOrSparse
from tillwise.runtime.thread_pool import ThreadPool, split_evenly
from tillwise.tables.categorical import take_with_fill

_MAX_SUBCLUSTERS = 2000
_SAMPLES_PER_SUBCLUSTER = 5
_SCORES_PER_BLOCK = 200_000


@dataclass(frozen=True)
class SubclusterCentroids:
    """The centroids of a fine cut of the tree, in which each subcluster lies within one cluster.

    Attributes
    ----------
    centroids : ndarray or sparse array of shape (n_subclusters, n_features)
    labels : ndarray of shape (n_subclusters,)
        The zero-based cluster of each subcluster.
    is_cosine : bool
        Whether the nearest centroid is chosen by cosine, rather than Euclidean, distance.
    """

    centroids: DenseOrSparse
    labels: Array
    is_cosine: bool

    @classmethod
    def from_clustering(
        cls,
        samples: UniqueSamples,
        clustering: Clustering,
        people: Array | None,
        feature_mask: Array | None = None,
    ) -> Self:
        """Compute the weighted centroids, keeping only the columns in `feature_mask` if given."""
        weights, sample_labels = samples.weights, clustering.sample_labels
        subcluster_count = max(
            int(sample_labels.max()) + 1,
            min(_MAX_SUBCLUSTERS, len(weights) // _SAMPLES_PER_SUBCLUSTER),
        )
        _, first_indices, subclusters = np.unique(
            cut_tree(clustering.tree, subcluster_count), return_index=True, return_inverse=True
        )
        centroids = compute_group_means(samples.vectors, subclusters, weights)
        row_subclusters = take_with_fill(subclusters, samples.sample_indices, NO_INDEX)
        is_small = count_people(row_subclusters, len(first_indices), people) < MIN_PEOPLE
        labels = sample_labels[first_indices]
        centroids = _blend_small_subclusters(
            centroids, labels, is_small, samples, clustering, people
        )
        if not sparse.issparse(centroids):
            cluster_sizes = count_people(clustering.row_labels, int(labels.max()) + 1, people)
            _round_centroids(centroids, labels, cluster_sizes[labels] < MIN_PEOPLE)
        if feature_mask is not None:
            centroids = centroids[:, feature_mask]
        return cls(
            centroids.astype(np.float32),
            labels,
            is_cosine=clustering.metric == "cosine",
        )

    def predict(self, vectors: DenseOrSparse, pool: ThreadPool) -> Array:
        """Return the cluster of each row of `vectors`, which has shape (n_samples, n_features)."""
        centroids = self.centroids.astype(float)
        if self.is_cosine:
            centroids = normalize_rows(centroids)
        half_squared_norms = (centroids * centroids).sum(axis=1) / 2
        transposed = centroids.T

        def find_nearest(start: int, stop: int) -> Array:
            # Minimizing |x - c|² over c is maximizing x·c - |c|² / 2.
            scores = vectors[start:stop] @ transposed
            if sparse.issparse(scores):
                scores = scores.toarray()
            scores -= half_squared_norms
            nearest: Array = scores.argmax(axis=1)
            return nearest

        block_size = _SCORES_PER_BLOCK / len(half_squared_norms)
        blocks = pool.map(find_nearest, split_evenly(vectors.shape[0], block_size))
        labels: Array = self.labels[np.concatenate([np.empty(0, int), *blocks])]
        return labels

    def to_state(self) -> dict[str, Any]:
        return {
            "twig_means": self.centroids,
            "segment_of_twig": self.labels,
            "by_direction": self.is_cosine,
        }

    @classmethod
    def from_state(cls, archive: ModelArchive, segment_count: int, n_features: int) -> Self:
        labels = archive.read_indices("segment_of_twig", None, segment_count)
        check_entry(len(labels), "segment_of_twig")
        centroids = archive.read_matrix("twig_means", len(labels), n_features)
        return cls(centroids, labels, archive.read_value("by_direction", bool))


def _blend_small_subclusters(
    centroids: DenseOrSparse,
    labels: Array,
    is_small: Array,
    samples: UniqueSamples,
    clustering: Clustering,
    people: Array | None,
) -> DenseOrSparse:
    """Replace each small centroid by the mean of the nearest `MIN_PEOPLE` people in its cluster."""
    if not is_small.any():
        return centroids
    sample_people = np.arange(len(clustering.sample_labels))
    if people is not None:
        is_used = samples.sample_indices != NO_INDEX
        sample_people[samples.sample_indices[is_used]] = people[is_used]
    weights = sparse.lil_array((len(labels), len(sample_people)))
    for label in np.unique(labels[is_small]):
        members = np.flatnonzero(clustering.sample_labels == label)
        vectors, member_people = samples.vectors[members], sample_people[members]
        half_squared_norms = (vectors * vectors).sum(axis=1) / 2
        indices = np.flatnonzero(is_small & (labels == label))
        for start, stop in split_evenly(len(indices), max(1, _SCORES_PER_BLOCK / len(members))):
            block = indices[start:stop]
            scores = centroids[block] @ vectors.T
            distances = half_squared_norms - (
                scores.toarray() if sparse.issparse(scores) else scores
            )
            for index, row in zip(block, distances, strict=True):
                nearest = members[_find_nearest_people(row, member_people)]
                weights[index, nearest] = 1 / len(nearest)
    return (
        sparse.diags_array((~is_small).astype(float)) @ centroids
        + weights.tocsr() @ samples.vectors
    )


def _find_nearest_people(distances: Array, people: Array) -> list[int]:
    """Return the nearest sample of each of up to `MIN_PEOPLE` people, overwriting `distances`."""
    nearest: list[int] = []
    while len(nearest) < MIN_PEOPLE and distances[index := int(distances.argmin())] < np.inf:
        nearest.append(index)
        distances[people == people[index]] = np.inf
    return nearest


def _round_centroids(centroids: Array, labels: Array, is_rounded: Array) -> None:
    """Round centroids in place, moving each by at most 1/8 of its distance to another cluster."""
    if not is_rounded.any() or (labels == labels[0]).all():
        return
    distances = cdist(centroids[is_rounded], centroids)
    distances[labels[is_rounded, None] == labels] = np.inf
    max_steps = distances.min(axis=1) / (4 * np.sqrt(centroids.shape[1]))
    steps = np.array([round_down_to_power_of_two(step) for step in max_steps])[:, None]
    centroids[is_rounded] = np.round(centroids[is_rounded] / steps) * steps
