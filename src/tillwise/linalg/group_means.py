"""Weighted means of groups of rows."""

import numpy as np
from scipy import sparse

from tillwise.runtime.array_types import Array, DenseOrSparse


def compute_group_means(rows: DenseOrSparse, labels: Array, weights: Array) -> DenseOrSparse:
    """Compute the weighted mean of the rows that have each label.

    Parameters
    ----------
    rows : ndarray or sparse array of shape (n_rows, n_columns)
    labels : ndarray of shape (n_rows,)
        The group of each row, from 0.
    weights : ndarray of shape (n_rows,)
        The weights, whose sum within each group must be positive.

    Returns
    -------
    means : ndarray or sparse array of shape (labels.max() + 1, n_columns)
        Sparse if `rows` is sparse.
    """
    normalized_weights = weights / np.bincount(labels, weights)[labels]
    return sparse.csr_array((normalized_weights, (labels, np.arange(len(labels))))) @ rows
