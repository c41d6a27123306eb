"""Product vectors from the customers who buy them."""

import numpy as np

from tillwise.commands.cluster.vectors import UniqueSamples, compute_truncated_svd
from tillwise.linalg.normalization import normalize_rows
from tillwise.runtime.array_types import NO_INDEX, Sparse
from tillwise.runtime.thread_pool import ThreadPool


def vectorize_products(purchases: Sparse, seed: int, pool: ThreadPool) -> UniqueSamples:
    """Embed products by a truncated SVD of the Pearson residuals of their log counts.

    A residual is the deviation of a count from the value expected from the customer's and the
    product's totals. Raw counts would make any two products similar through heavy buyers.

    Parameters
    ----------
    purchases : sparse array of shape (n_customers, n_products)
    seed : int
        Seed of the randomized SVD.
    pool : ThreadPool

    Returns
    -------
    UniqueSamples
        A unit vector for each product that has a buyer.
    """
    counts = purchases.T.tocsr().log1p()
    purchased_indices = np.flatnonzero(np.diff(counts.indptr))
    counts = counts[purchased_indices]
    row_scales, column_scales = np.sqrt(counts.sum(axis=1)), np.sqrt(counts.sum(axis=0))
    scaled = (
        counts * (1 / row_scales)[:, None] * (1 / np.where(column_scales > 0, column_scales, 1))
    ).tocsr()
    # The expected counts have rank one, so they can be subtracted after the projection.
    vectors, components = compute_truncated_svd(scaled, seed, pool)
    vectors = vectors - np.outer(row_scales, column_scales @ components) / counts.sum()
    # A small constant feature keeps the cosine defined for a product whose residuals are all 0.
    vectors = np.column_stack([vectors, np.full(len(purchased_indices), 1e-5)])
    sample_indices = np.full(purchases.shape[1], NO_INDEX)
    sample_indices[purchased_indices] = np.arange(len(purchased_indices))
    return UniqueSamples(
        vectors=normalize_rows(vectors),
        sample_indices=sample_indices,
        default_linkage="average",
        default_metric="cosine",
        popularity=row_scales,
    )
