"""L2 normalization of dense or sparse rows, of shape (n_samples, n_features)."""

import numpy as np
from scipy import sparse

from tillwise.runtime.array_types import Array, DenseOrSparse


def compute_row_norms(rows: DenseOrSparse) -> Array:
    """Return the L2 norm of each row, with shape (n_samples,)."""
    norms: Array = np.sqrt((rows * rows).sum(axis=1))
    return norms


def normalize_rows(rows: DenseOrSparse) -> DenseOrSparse:
    """Scale each row to unit L2 norm. Zero rows stay zero, and a sparse result is CSR."""
    norms = compute_row_norms(rows)
    normalized = rows * (1 / np.where(norms > 0, norms, 1))[:, None]
    return normalized.tocsr() if sparse.issparse(normalized) else normalized


def divide_rows(rows: DenseOrSparse, norms: Array) -> DenseOrSparse:
    """Divide each row by its entry of `norms`, which must be nonzero.

    Dense rows are rounded once, so they may differ in the last bit from `normalize_rows`, which
    multiplies by the reciprocal.
    """
    if sparse.issparse(rows):
        return sparse.diags_array(1 / norms) @ rows
    return rows / norms[:, None]
