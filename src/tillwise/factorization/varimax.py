"""Initial factors from varimax-rotated singular vectors. One SVD serves every rank."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tillwise.factorization.base_solver import InitialFactors
from tillwise.factorization.partitioned_data import InMemoryData
from tillwise.linalg.randomized_svd import compute_randomized_svd
from tillwise.runtime.array_types import Array

_MAX_ROTATION_ITER = 50
_ROTATION_TOLERANCE = 1e-5
# A multiplicative update cannot leave zero, so every entry gets this fraction of the mean.
_FLOOR_FRACTION = 0.1


@dataclass(frozen=True)
class SpectralEmbedding:
    """The truncated SVD of X after `InMemoryData.equalize_variances`.

    References
    ----------
    K. Rohe and M. Zeng, "Vintage factor analysis with varimax performs statistical inference",
    Journal of the Royal Statistical Society B 85(4), 2023.
    """

    scores: Array
    """The left vectors times the singular values, of shape (n_customers, n_vectors)."""
    loadings: Array
    """The right vectors, of shape (n_products, n_vectors)."""
    row_scales: Array
    column_scales: Array

    @classmethod
    def from_data(
        cls, data: InMemoryData, n_vectors: int, rng: np.random.Generator, n_steps: int
    ) -> Self:
        """Compute the SVD with `n_steps` power iterations."""
        matrix, transpose, row_scales, column_scales = data.equalize_variances()
        left, singular_values, right = compute_randomized_svd(
            matrix, transpose, n_vectors, rng, data.pool, n_steps
        )
        return cls(left * singular_values, right, row_scales * data.unit, column_scales)

    def initialize_factors(self, n_components: int) -> InitialFactors:
        """Rotate the leading `n_components` vectors, and keep their positive parts."""
        loadings = self.loadings[:, :n_components]
        rotation = compute_varimax_rotation(loadings)

        def build_factor(vectors: Array, scales: Array) -> Array:
            positive = np.maximum(vectors @ rotation, 0)
            factor: Array = (positive + _FLOOR_FRACTION * positive.mean()) * scales[:, None]
            return factor

        return InitialFactors(
            build_factor(self.scores[:, :n_components], self.row_scales),
            build_factor(loadings, self.column_scales),
        )


def compute_varimax_rotation(loadings: Array) -> Array:
    """Return the orthogonal matrix that maximizes the variance of the squared rotated `loadings`.

    Its signs give every rotated column a positive third moment.
    """
    # With a row for each column of `loadings`, the reductions run over contiguous memory.
    vectors = np.ascontiguousarray(loadings.T, np.float32)
    rotation, criterion = np.eye(len(vectors), dtype=np.float32), 0.0
    for _ in range(_MAX_ROTATION_ITER):
        rotated = rotation.T @ vectors
        squares = rotated * rotated
        gradient = vectors @ (rotated * (squares - squares.mean(axis=1, keepdims=True))).T
        left, singular_values, right = np.linalg.svd(gradient)
        rotation = left @ right
        previous_criterion, criterion = criterion, float(singular_values.sum())
        if criterion <= previous_criterion * (1 + _ROTATION_TOLERANCE):
            break
    rotated = loadings @ rotation
    signed: Array = rotation * np.where((rotated * rotated * rotated).sum(axis=0) < 0, -1, 1)
    return signed
