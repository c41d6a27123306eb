"""Initial factors: NNDSVDa, scaled NNDSVDa, varimax, random, and warm starts."""

from functools import partial
from typing import Literal

import numpy as np

from tillwise.factorization.base_solver import InitialFactors
from tillwise.factorization.partitioned_data import DataPartition, InMemoryData
from tillwise.factorization.projection import COARSE_TOLERANCE, Projector
from tillwise.factorization.varimax import SpectralEmbedding
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.linalg.randomized_svd import compute_randomized_svd
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool

type Init = Literal["nndsvda", "scaled_nndsvda", "varimax", "random"] | InitialFactors

# Enough power iterations that the seed has no visible effect on the start.
_VARIMAX_SVD_STEPS = 12


def initialize_factors(
    data: InMemoryData, init: Init, n_components: int, seed: int
) -> InitialFactors:
    """Run the method that `init` names, or return `init` if it already contains the factors."""
    if isinstance(init, InitialFactors):
        return init
    initializers = {
        "nndsvda": initialize_nndsvda,
        "scaled_nndsvda": initialize_scaled_nndsvda,
        "varimax": initialize_varimax,
        "random": initialize_random,
    }
    return initializers[init](data, n_components, np.random.default_rng([seed, 1]))


def initialize_random(
    data: InMemoryData, n_components: int, rng: np.random.Generator
) -> InitialFactors:
    """Draw uniform factors, as the published method does, scaled so that ABᵀ has the mean of X."""
    shape = data.partition.by_customer.csr.shape
    scale = 2 * np.sqrt(data.product_totals.sum() * data.unit / np.prod(shape) / n_components)
    customer_factors, product_factors = (
        scale * (1 - rng.random((n_rows, n_components))) for n_rows in shape
    )
    return InitialFactors(customer_factors, product_factors)


def initialize_nndsvda(
    data: InMemoryData, n_components: int, rng: np.random.Generator
) -> InitialFactors:
    """Run NNDSVDa (Boutsidis and Gallopoulos, 2008) on X.

    Refits from it agree with each other far better than refits from random factors.
    """
    partition = data.partition
    customer_factors, product_factors = _compute_nndsvda(
        partition.by_customer, partition.by_product, n_components, rng, data.pool
    )
    return InitialFactors(customer_factors * data.unit, product_factors)


def initialize_scaled_nndsvda(
    data: InMemoryData, n_components: int, rng: np.random.Generator
) -> InitialFactors:
    """Run NNDSVDa on X after `InMemoryData.equalize_variances`.

    With few purchases per customer, unscaled NNDSVDa spends a component on the noise of the most
    popular products and merges two true ones.
    """
    matrix, transpose, row_scales, column_scales = data.equalize_variances()
    customer_factors, product_factors = _compute_nndsvda(
        matrix, transpose, n_components, rng, data.pool
    )
    return InitialFactors(
        customer_factors * (data.unit * row_scales[:, None]),
        product_factors * column_scales[:, None],
    )


def initialize_varimax(
    data: InMemoryData, n_components: int, rng: np.random.Generator
) -> InitialFactors:
    """Rotate the leading singular vectors of X by varimax."""
    embedding = SpectralEmbedding.from_data(data, n_components, rng, _VARIMAX_SVD_STEPS)
    return embedding.initialize_factors(n_components)


def initialize_warm_start(product_factors: Array, popularity: Array, unit: float) -> InitialFactors:
    """Start from a previous B, and from the projection of each customer onto it.

    Parameters
    ----------
    product_factors : ndarray of shape (n_products, n_components)
        The previous B, with rows of zeros for the products that it lacks.
    popularity : ndarray of shape (n_products,)
        Each product's share of the purchases. It is mixed into B, so that no entry is zero.
    unit : float
        The value that one purchase adds to an entry of X.
    """
    column_sums = np.maximum(product_factors.sum(axis=0), 1e-30)
    smoothed = 0.99 * product_factors / column_sums + 0.01 * popularity[:, None]
    n_components = smoothed.shape[1]
    prior = np.full(n_components, 1 / n_components)
    projector = Projector(smoothed.astype(np.float32), prior, "kl", unit)
    return InitialFactors(partial(_project_partition, projector), smoothed)


def _project_partition(projector: Projector, partition: DataPartition) -> Array:
    """Return approximate rows of A, of shape (n_partition_customers, n_components)."""
    shares = projector.compute_shares(partition.by_customer, partition.pool, COARSE_TOLERANCE)
    customer_factors: Array = shares * (partition.row_totals * projector.unit)[:, None]
    return customer_factors


def _compute_nndsvda(
    matrix: BlockedCsr,
    transpose: BlockedCsr,
    n_components: int,
    rng: np.random.Generator,
    pool: ThreadPool,
) -> tuple[Array, Array]:
    """Keep the positive or the negative part of each singular pair, whichever has the larger norm.

    Zeros are replaced by the mean of `matrix`. The results have the shapes (n_rows, n_components)
    and (n_columns, n_components).
    """
    left, singular_values, right = compute_randomized_svd(
        matrix, transpose, n_components, rng, pool
    )

    def compute_part_norms(signs: Array | int) -> list[Array]:
        return [np.linalg.norm(np.maximum(signs * vectors, 0), axis=0) for vectors in (left, right)]

    positive_norms, negative_norms = (np.prod(compute_part_norms(sign), axis=0) for sign in (1, -1))
    signs = np.where(positive_norms >= negative_norms, 1, -1)
    left_norms, right_norms = compute_part_norms(signs)
    scales = np.sqrt(singular_values * left_norms * right_norms)
    mean = matrix.csr.data.sum(dtype=float) / len(left) / len(right)

    def build_factor(vectors: Array, norms: Array) -> Array:
        scaled: Array = signs * vectors * (scales / np.maximum(norms, 1e-30))
        return np.where(scaled > 1e-6, scaled, mean)

    return build_factor(left, left_norms), build_factor(right, right_norms)
