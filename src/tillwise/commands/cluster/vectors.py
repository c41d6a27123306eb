"""Deduplicated samples as vectors, and the dimensionality reduction that produces them."""

from dataclasses import dataclass

import numpy as np

from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.linalg.randomized_svd import compute_randomized_svd
from tillwise.runtime.array_types import Array, DenseOrSparse, Sparse
from tillwise.runtime.thread_pool import ThreadPool

_MAX_COMPONENTS = 100


@dataclass(frozen=True, kw_only=True)
class UniqueSamples:
    """The distinct samples of the input. Identical rows share one sample.

    Attributes
    ----------
    vectors : ndarray or sparse array of shape (n_samples, n_features)
    sample_indices : ndarray of shape (n_rows,)
        The sample of each input row, or `NO_INDEX` for a row with no usable value.
    default_linkage, default_metric : str
        The linkage method and metric that suit these vectors.
    weight_duplicates : bool
        Whether the linkage weights a sample by its number of rows.
    popularity : ndarray of shape (n_samples,) or None
        If given, popular samples are preferred as exemplars, since users recognize them.
    """

    vectors: DenseOrSparse
    sample_indices: Array
    default_linkage: str
    default_metric: str
    weight_duplicates: bool = True
    popularity: Array | None = None

    @property
    def row_counts(self) -> Array:
        """The number of input rows of each sample, of shape (n_samples,)."""
        return np.bincount(self.sample_indices + 1, minlength=self.vectors.shape[0] + 1)[1:]

    @property
    def weights(self) -> Array:
        """The weight of each sample in the linkage, of shape (n_samples,)."""
        return self.row_counts if self.weight_duplicates else np.ones(self.vectors.shape[0])


def compute_truncated_svd(matrix: Sparse, seed: int, pool: ThreadPool) -> tuple[Array, Array]:
    """Project the rows of `matrix` on its leading right singular vectors, by randomized SVD.

    Returns
    -------
    projections : ndarray of shape (n_rows, n_components)
    components : ndarray of shape (n_columns, n_components)
    """
    blocked = BlockedCsr(matrix, np.float32)
    n_components = min(_MAX_COMPONENTS, *matrix.shape)
    rng = np.random.default_rng(seed)
    left_vectors, singular_values, right_vectors = compute_randomized_svd(
        blocked, blocked.transpose(), n_components, rng, pool
    )
    return left_vectors * singular_values, right_vectors
