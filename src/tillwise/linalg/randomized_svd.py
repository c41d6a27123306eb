"""Truncated SVD of a sparse matrix by randomized subspace iteration."""

import numpy as np

from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.linalg.dense import safe_divide
from tillwise.runtime.array_types import Array
from tillwise.runtime.simd import pad_to_simd_width
from tillwise.runtime.thread_pool import ThreadPool

_N_OVERSAMPLES = 8
# An eigenvalue of the Gram matrix below this fraction of the largest is rounding error.
_RANK_TOLERANCE = 1e-13


def compute_randomized_svd(
    matrix: BlockedCsr,
    transpose: BlockedCsr,
    n_components: int,
    rng: np.random.Generator,
    pool: ThreadPool,
    steps: int = 5,
) -> tuple[Array, Array, Array]:
    """Compute the leading singular triplets of `matrix`.

    Parameters
    ----------
    matrix : BlockedCsr of shape (n_rows, n_columns)
        The matrix to decompose.
    transpose : BlockedCsr of shape (n_columns, n_rows)
        The transpose of `matrix`.
    n_components : int
        The number of triplets. At most ``min(n_rows, n_columns)`` are returned.
    rng : numpy.random.Generator
        The source of the Gaussian test matrix.
    pool : ThreadPool
        The threads for the sparse products.
    steps : int, default=5
        The number of power iterations.

    Returns
    -------
    left_vectors : ndarray of shape (n_rows, n_components)
    singular_values : ndarray of shape (n_components,)
        In decreasing order. Components beyond the rank of `matrix` are zero.
    right_vectors : ndarray of shape (n_columns, n_components)

    References
    ----------
    Halko, Martinsson and Tropp (2011), "Finding structure with randomness", SIAM Review 53(2).
    """
    # Only the shorter side is orthogonalized in each iteration.
    if len(matrix) > len(transpose):
        right_vectors, singular_values, left_vectors = compute_randomized_svd(
            transpose, matrix, n_components, rng, pool, steps
        )
        return left_vectors, singular_values, right_vectors
    dtype, n_vectors = matrix.csr.dtype, min(n_components + _N_OVERSAMPLES, len(matrix))
    basis = rng.standard_normal((len(matrix), n_vectors))
    projection = transpose.matmul(pad_to_simd_width(basis, dtype), pool)
    for _ in range(steps):
        basis = _compute_thin_svd(matrix.matmul(projection, pool)[:, :n_vectors], n_vectors)[0]
        projection = transpose.matmul(pad_to_simd_width(basis, dtype), pool)
    right_vectors, singular_values, rotation = _compute_thin_svd(
        projection[:, :n_vectors], n_components
    )
    return basis @ rotation, singular_values, right_vectors


def _compute_thin_svd(matrix: Array, n_components: int) -> tuple[Array, Array, Array]:
    """Return U, the singular values and V of a tall `matrix`, from its Gram matrix.

    For a tall matrix this is many times faster than a QR decomposition.
    """
    matrix = matrix.astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    eigenvalues = eigenvalues[::-1][:n_components]
    eigenvectors = eigenvectors[:, ::-1][:, :n_components]
    is_nonzero = eigenvalues > _RANK_TOLERANCE * eigenvalues[0]
    singular_values = np.sqrt(np.where(is_nonzero, eigenvalues, 0))
    return matrix @ safe_divide(eigenvectors, singular_values), singular_values, eigenvectors
