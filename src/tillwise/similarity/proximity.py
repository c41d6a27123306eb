"""Weighted leaf co-occurrence, a variant of the random-forest proximity (Breiman, 2001)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tillwise.runtime import progress
from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.jit import kernel
from tillwise.runtime.memory import require_memory
from tillwise.runtime.simd import SimdWidth, get_simd_width, load, pad_to_simd_width, store, zeros
from tillwise.runtime.thread_pool import ThreadPool, split_evenly
from tillwise.similarity.config import ProximityConfig, TrainingData
from tillwise.similarity.forest import Forest
from tillwise.similarity.sklearn_ensemble import SklearnEnsemble

type Ensemble = Forest | SklearnEnsemble

_BLOCK_ROWS = 1024
# Each leaf's class rates are shrunk toward the overall rates by this many pseudo-rows.
_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Proximity:
    ensemble: Ensemble
    class_rates: Array
    """Shape (n_leaves, n_classes)."""
    leaf_weights: Array
    """Shape (n_leaves,): what sharing a leaf adds to the proximity of two rows."""

    @classmethod
    def from_sample(
        cls,
        ensemble: Ensemble,
        leaf_ids: Array,
        sample: TrainingData,
        in_bag_rows: list[Array],
        config: ProximityConfig,
    ) -> Self:
        """Estimate the leaves' class rates and weights from out-of-bag rows.

        `leaf_ids` has shape (n_samples, n_classifiers), for the rows of `sample`. `in_bag_rows`
        lists, for each classifier, those of the rows that it was trained on.
        """
        counts = _count_out_of_bag(leaf_ids, sample, in_bag_rows, len(ensemble.leaf_classes))
        counts = counts + _PRIOR_ROWS * counts.sum(axis=0) / counts.sum()
        rates = counts / counts.sum(axis=1, keepdims=True)
        if config.positive_class is None or config.focus == "none":
            weights = np.ones(len(counts))
        elif config.focus == "only":
            weights = (ensemble.leaf_classes == config.positive_class).astype(float)
        else:
            weights = rates[:, config.positive_class] ** 2
        return cls(ensemble, rates, weights)

    def build_indicators(self, leaf_ids: Array) -> Sparse:
        """Return a matrix of shape (n_samples, n_leaves), with a 1 for each classifier."""
        indptr = np.arange(len(leaf_ids) + 1) * leaf_ids.shape[1]
        shape = len(leaf_ids), len(self.leaf_weights)
        return sparse.csr_array((np.ones(leaf_ids.size), leaf_ids.ravel(), indptr), shape)

    def encode_rows(self, values: Array) -> Sparse:
        """Return Z, of shape (n_samples, n_leaves), weighted so that ZZᵀ is the proximity."""
        indicators = self.build_indicators(self.ensemble.compute_leaf_ids(values))
        return indicators @ sparse.diags_array(np.sqrt(self.leaf_weights))

    def encode_within_subsets(self, values: Array, subset_rows: list[Array]) -> Sparse:
        """Return Z as published: a classifier scores only its training rows, and each once."""
        unique_rows = [np.unique(rows) for rows in subset_rows]
        blocks = [
            self.ensemble.compute_leaf_ids(values[rows], slice(index, index + 1))
            for index, rows in enumerate(unique_rows)
        ]
        leaf_ids = np.concatenate(blocks).ravel()
        return sparse.csr_array(
            (np.sqrt(self.leaf_weights)[leaf_ids], (np.concatenate(unique_rows), leaf_ids)),
            (len(values), len(self.leaf_weights)),
        )

    def find_most_similar(
        self, values: Array, query_rows: Array, count: int, pool: ThreadPool
    ) -> tuple[Array, Array]:
        """Return the `count` other rows with the top mean proximity to `query_rows`, and that."""
        query_leaf_ids = self.ensemble.compute_leaf_ids(values[query_rows])
        leaf_counts = np.bincount(query_leaf_ids.ravel(), minlength=len(self.leaf_weights))
        leaf_scores = (leaf_counts / len(query_rows) * self.leaf_weights)[:, None]
        similarities = _reduce_leaf_scores(self.ensemble, values, leaf_scores, np.ravel, pool)
        ranking = np.argsort(-similarities, kind="stable")
        rows = ranking[~np.isin(ranking, query_rows)][:count]
        return rows, similarities[rows]


def find_best_columns(
    ensemble: Ensemble, values: Array, leaf_scores: Array, pool: ThreadPool
) -> Array:
    """Return, for each row, the column of `leaf_scores` with the highest sum over its leaves."""
    return _reduce_leaf_scores(
        ensemble, values, leaf_scores, lambda sums: sums.argmax(axis=1), pool
    )


def compute_proximity_matrix(encoded_rows: Sparse) -> Array:
    """Return the dense product ZZᵀ for Z = `encoded_rows`, of shape (n_samples, n_leaves)."""
    n_samples = encoded_rows.shape[0]
    hint = "Ask for the rows most like given ones instead, or score every row."
    require_memory(8.0 * n_samples**2, f"The similarity matrix of {n_samples:,} rows", hint)
    matrix, transpose = np.empty((n_samples, n_samples)), encoded_rows.T.tocsr()
    for start, stop in split_evenly(n_samples, 256):
        progress.report_stage("Counting agreements", start / n_samples)
        (encoded_rows[start:stop] @ transpose).toarray(out=matrix[start:stop])
    return matrix


def _reduce_leaf_scores(
    ensemble: Ensemble,
    values: Array,
    leaf_scores: Array,
    reduce: Callable[[Array], Array],
    pool: ThreadPool,
) -> Array:
    """Sum `leaf_scores` (n_leaves, n_columns) over each row's leaves, and `reduce` each block."""
    padded_scores, n_columns = pad_to_simd_width(leaf_scores, float), leaf_scores.shape[1]

    def reduce_block(start: int, stop: int) -> Array:
        progress.report_stage("Placing rows", start / len(values))
        sums = np.empty((stop - start, padded_scores.shape[1]))
        leaf_ids = ensemble.compute_leaf_ids(values[start:stop])
        _sum_leaf_scores(leaf_ids, padded_scores, sums, get_simd_width(n_columns))
        return reduce(sums[:, :n_columns])

    if isinstance(ensemble, SklearnEnsemble):
        # Third-party classifiers have a high cost per call, and may not be thread-safe.
        blocks = split_evenly(len(values), 64 * _BLOCK_ROWS)
        return np.concatenate([reduce_block(start, stop) for start, stop in blocks])
    return np.concatenate(pool.map(reduce_block, split_evenly(len(values), _BLOCK_ROWS)))


def _count_out_of_bag(
    leaf_ids: Array, sample: TrainingData, in_bag_rows: list[Array], n_leaves: int
) -> Array:
    """Return class counts of shape (n_leaves, n_classes), scaled to the sample's class totals.

    In-bag rows would give optimistic rates, so they count only for a class that has no others.
    """
    n_classes = sample.n_classes
    counts = np.zeros((n_leaves, n_classes))
    class_totals = np.bincount(sample.target, minlength=n_classes)
    for classifier_leaf_ids, rows in zip(leaf_ids.T, in_bag_rows, strict=True):
        first_id = classifier_leaf_ids.min()
        pairs = (classifier_leaf_ids - first_id) * np.int64(n_classes) + sample.target
        size = (classifier_leaf_ids.max() + 1 - first_id) * n_classes
        all_counts = np.bincount(pairs, minlength=size).reshape(-1, n_classes)
        in_bag = np.bincount(pairs[rows], minlength=size).reshape(-1, n_classes)
        out_of_bag = np.where(in_bag.sum(axis=0) < class_totals, all_counts - in_bag, all_counts)
        scaled_counts = out_of_bag * class_totals / np.maximum(out_of_bag.sum(axis=0), 1)
        counts[first_id : first_id + len(scaled_counts)] += scaled_counts
    return counts


@kernel
def _sum_leaf_scores(leaf_ids: Array, scores: Array, sums: Array, width: SimdWidth) -> None:
    """Sum the rows of `scores` (n_leaves, width) that `leaf_ids` (n_samples, n_classifiers) select.

    The result goes to `sums`, of shape (n_samples, width).
    """
    for row in range(len(leaf_ids)):
        total = zeros(scores, width)
        for leaf_id in leaf_ids[row]:
            total += load(scores, leaf_id, width)
        store(sums, row, total)
