"""Learn a proximity, cluster on it, and keep what is needed to assign new rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tillwise.errors import InputError, format_option
from tillwise.hierarchy.duplicates import find_first_duplicates
from tillwise.hierarchy.tree import relabel_by_size
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.linalg.group_means import compute_group_means
from tillwise.linalg.randomized_svd import compute_randomized_svd
from tillwise.runtime.array_types import NO_INDEX, Array, DenseOrSparse, Sparse
from tillwise.runtime.memory import require_memory
from tillwise.runtime.thread_pool import ThreadPool, split_evenly
from tillwise.similarity.clustering import cluster_items
from tillwise.similarity.config import ProximityConfig, TrainingData
from tillwise.similarity.forest import Forest
from tillwise.similarity.proximity import Ensemble, Proximity, find_best_columns
from tillwise.similarity.sampling import Subset, draw_subsets
from tillwise.similarity.sklearn_ensemble import SklearnEnsemble

# Enough rows to estimate each leaf's class rates.
_MAX_RATE_SAMPLE_SIZE = 30_000
_MAX_DENSE_DIMENSIONS = 6000
_RATE_DIMENSION_SCALE = 1.5
_SVD_COMPONENTS = 40


@dataclass(frozen=True)
class ProximityClustering:
    """A fitted clustering. Its items are the distinct rows that the linkage tree is built on."""

    proximity: Proximity
    subsets: list[Subset]
    linkage_matrix: Array | None
    """Shape (n_items - 1, 4). None for k-means."""
    row_items: Array
    """Shape (n_samples,): each row's item or, outside the sample, an item of its subcluster."""
    item_labels: Array
    """Shape (n_items,): the cluster of each item, largest cluster first."""
    subcluster_scores: Array
    """Shape (n_leaves, n_subclusters). The subcluster with the nearest centroid is the one with
    the highest sum of scores over a row's leaves."""
    subcluster_items: Array
    """Shape (n_subclusters,): the first item of each subcluster."""
    is_sampled: bool
    """Whether the items cover only a sample of the training rows."""

    def predict_items(self, values: Array, pool: ThreadPool) -> Array:
        """Return an item of the nearest subcluster for each row of `values`."""
        ensemble = self.proximity.ensemble
        subclusters = find_best_columns(ensemble, values, self.subcluster_scores, pool)
        items: Array = self.subcluster_items[subclusters]
        return items


class _Embedding(NamedTuple):
    sample_items: Array
    """The item of each of the sample's leading rows, which are the ones that are clustered."""
    indicators: Sparse
    """Shape (n_items, n_leaves)."""
    projection: DenseOrSparse
    """Shape (n_leaves, n_dimensions): what each leaf adds to a row's vector."""
    vectors: DenseOrSparse
    """Shape (n_items, n_dimensions)."""


def fit_proximity_clustering(
    data: TrainingData, config: ProximityConfig, pool: ThreadPool
) -> ProximityClustering:
    """Fit the ensemble, weight its leaves, and cluster the rows of `data` on the proximity."""
    rng, n_samples = np.random.default_rng(config.seed), len(data.target)
    _check_sample_count(n_samples, config)
    subsets = draw_subsets(data, config, rng)
    if config.scored == "subset":
        sample_rows = np.arange(n_samples)
    else:
        sample_rows = rng.permutation(n_samples)[: max(_MAX_RATE_SAMPLE_SIZE, config.max_rows)]
    sample = data._replace(
        values=data.values[sample_rows], target=data.target[sample_rows], groups=None
    )
    ensemble, leaf_ids = _fit_ensemble(data, subsets, sample.values, config, pool)
    in_bag_rows = _find_in_bag_rows(subsets, sample_rows, data)
    proximity = Proximity.from_sample(ensemble, leaf_ids, sample, in_bag_rows, config)

    if config.scored == "subset":
        embedding = _embed_within_subsets(proximity, leaf_ids, data.values, subsets, config)
    else:
        embedding = _embed_distinct_rows(proximity, leaf_ids, config, rng, pool)
    clustered_count = len(embedding.sample_items)
    class_counts = np.zeros((embedding.vectors.shape[0], data.n_classes))
    np.add.at(class_counts, (embedding.sample_items, sample.target[:clustered_count]), 1)
    clusters = cluster_items(embedding.vectors, class_counts, len(subsets), config, pool)

    scores = _compute_subcluster_scores(
        embedding, clusters.subcluster_labels, class_counts.sum(axis=1), len(subsets)
    )
    subcluster_items = np.unique(clusters.subcluster_labels, return_index=True)[1]
    is_sampled = clustered_count < n_samples
    row_items = np.empty(n_samples, int)
    if is_sampled:
        row_items[:] = subcluster_items[find_best_columns(ensemble, data.values, scores, pool)]
    row_items[sample_rows[:clustered_count]] = embedding.sample_items
    return ProximityClustering(
        proximity=proximity,
        subsets=subsets,
        linkage_matrix=clusters.linkage_matrix,
        row_items=row_items,
        item_labels=relabel_by_size(clusters.labels, np.bincount(row_items)),
        subcluster_scores=scores,
        subcluster_items=subcluster_items,
        is_sampled=is_sampled,
    )


def _check_sample_count(n_samples: int, config: ProximityConfig) -> None:
    if config.n_clusters is not None and config.n_clusters not in range(1, n_samples + 1):
        raise InputError(
            f"There cannot be {config.n_clusters} segments in the {n_samples:,} training rows."
        )
    if config.scored == "subset":
        hint = f"Score every row with {format_option('scored', 'all')}, which needs no matrix."
        require_memory(20.0 * n_samples**2, f"The published similarity of {n_samples:,} rows", hint)


def _fit_ensemble(
    data: TrainingData,
    subsets: list[Subset],
    sample_values: Array,
    config: ProximityConfig,
    pool: ThreadPool,
) -> tuple[Ensemble, Array]:
    """Return the fitted classifiers, and the leaf ids of `sample_values`."""
    if config.classifier is not None:
        ensemble = SklearnEnsemble.fit(data, subsets, config)
        return ensemble, ensemble.compute_leaf_ids(sample_values)
    forest = Forest.fit(data, subsets, config, pool)
    blocks = pool.map(
        lambda start, stop: forest.compute_leaf_ids(sample_values[start:stop]),
        split_evenly(len(sample_values), 1024),
    )
    return forest, np.vstack(blocks)


def _find_in_bag_rows(subsets: list[Subset], sample_rows: Array, data: TrainingData) -> list[Array]:
    """Return, for each subset, the indices into `sample_rows` of the rows of its entities."""
    if data.groups is not None:
        groups = data.groups[sample_rows]
        return [np.flatnonzero(np.isin(groups, data.groups[subset.rows])) for subset in subsets]
    sample_indices = np.full(len(data.target), NO_INDEX)
    sample_indices[sample_rows] = np.arange(len(sample_rows))
    subset_indices = (sample_indices[subset.rows] for subset in subsets)
    return [np.unique(indices[indices != NO_INDEX]) for indices in subset_indices]


def _embed_within_subsets(
    proximity: Proximity,
    leaf_ids: Array,
    values: Array,
    subsets: list[Subset],
    config: ProximityConfig,
) -> _Embedding:
    """Embed as published: every row is an item, scored only by the classifiers trained on it."""
    return _Embedding(
        sample_items=np.arange(len(values)),
        indicators=proximity.build_indicators(leaf_ids),
        projection=_build_projection(proximity, len(subsets), config),
        vectors=proximity.encode_within_subsets(values, [subset.rows for subset in subsets]),
    )


def _embed_distinct_rows(
    proximity: Proximity,
    leaf_ids: Array,
    config: ProximityConfig,
    rng: np.random.Generator,
    pool: ThreadPool,
) -> _Embedding:
    """Embed up to `config.max_rows` items. Rows with the same leaf ids are one item."""
    first_indices = find_first_duplicates(leaf_ids)
    # The rows are in random order, so a prefix of them is a random sample.
    distinct_counts = np.cumsum(first_indices == np.arange(len(first_indices)))
    item_rows, sample_items = np.unique(
        first_indices[distinct_counts <= config.max_rows], return_inverse=True
    )
    indicators = proximity.build_indicators(leaf_ids[item_rows])
    projection = _build_projection(proximity, leaf_ids.shape[1], config)
    if config.focus == "rate" and min(indicators.shape) > _SVD_COMPONENTS:
        # Weighted by rate, thousands of leaves span a few dozen directions. The rest is noise.
        matrix = BlockedCsr(indicators @ projection, np.float32)
        svd = compute_randomized_svd(
            matrix, matrix.transpose(), _SVD_COMPONENTS, rng, pool, steps=2
        )
        projection = projection @ svd[2]
    vectors = indicators @ projection
    if sparse.issparse(vectors) and vectors.shape[1] <= _MAX_DENSE_DIMENSIONS:
        vectors = vectors.toarray()
    return _Embedding(sample_items, indicators, projection, vectors)


def _build_projection(proximity: Proximity, n_classifiers: int, config: ProximityConfig) -> Sparse:
    """Return what each leaf adds to a row's vector, with shape (n_leaves, n_dimensions).

    The dimensions are the columns of Z and, with ``focus="rate"``, the row's mean predicted rate.
    Weighted leaves separate the positive rows, but would leave all low-rate rows in one cluster.
    """
    weights, rates = proximity.leaf_weights, proximity.class_rates
    projection = sparse.diags_array(np.sqrt(weights), format="csr")
    if config.focus != "rate" or config.scored == "subset":
        return projection
    if config.positive_class is not None:
        rates = rates[:, [config.positive_class]]
    # The square root stabilizes the variance of a rate.
    root_rates = np.sqrt(weights.max() * rates / rates.max() / n_classifiers)
    return sparse.hstack([projection, _RATE_DIMENSION_SCALE * root_rates], format="csr")


def _compute_subcluster_scores(
    embedding: _Embedding, subcluster_labels: Array, item_sizes: Array, n_classifiers: int
) -> Array:
    """Split x·c − ‖c‖²/2, for a row's vector x and each centroid c, among the row's leaves."""
    mean_indicators = compute_group_means(embedding.indicators, subcluster_labels, item_sizes)
    centroids = mean_indicators @ embedding.projection
    centroids = centroids.toarray() if sparse.issparse(centroids) else centroids
    offsets = (centroids**2).sum(axis=1) / (2 * n_classifiers)
    scores: Array = embedding.projection @ centroids.T - offsets
    return scores
