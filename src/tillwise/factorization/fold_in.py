"""Extend a fit on core features to every product: solve for B with A fixed."""

from dataclasses import replace

import numpy as np

from tillwise.factorization.base_solver import EPSILON
from tillwise.factorization.feature_map import FeatureMap
from tillwise.factorization.partitioned_data import CustomerRows
from tillwise.factorization.projection import Projector
from tillwise.factorization.tuning import TRIAL_PROJECTION_TOLERANCE
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.simd import pad_to_simd_width
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import Shards

_N_ITER = 8
# Each product gets this many purchases more, divided among the components as its category's are.
_PSEUDO_COUNT = 20.0
_POPULARITY_PSEUDO_COUNT = 0.5


class _FixedRows:
    """Purchases, in units of one purchase, with each row's fixed purchases by component."""

    def __init__(
        self, counts: Sparse, features: Sparse, projector: Projector, unit: float, pool: ThreadPool
    ) -> None:
        dtype = projector.product_factors.dtype
        matrix = BlockedCsr(features, dtype, projector.unit)
        shares = projector.compute_shares(matrix, pool, TRIAL_PROJECTION_TOLERANCE)
        factors = shares * (counts.sum(axis=1) / unit)[:, None]
        self._exposure: Array = factors.sum(axis=0)
        self._factors = pad_to_simd_width(np.maximum(factors, EPSILON), dtype)
        self._by_product = BlockedCsr(counts, dtype, unit).transpose()
        self._pool = pool

    def get_exposure(self) -> Array:
        """Return the purchases by component, of shape (n_components,)."""
        return self._exposure

    def compute_ratio_sums(self, padded_factors: Array) -> Array:
        """Return Pᵀ A, of shape (n_products, n_lanes)."""
        return self._by_product.compute_ratio_sums(padded_factors, self._factors, self._pool)


def fold_in_products[Rows: CustomerRows](
    customers: Shards[Rows],
    anonymous: Sparse,
    core_projector: Projector,
    core_map: FeatureMap,
    product_map: FeatureMap,
    categories: Array,
    group_weight: float,
) -> Projector:
    """Return a projector over all products, with the components of `core_projector`.

    Every customer and group keeps the shares that its core features give it. Expectation–
    maximization then divides each product's purchases among the components, so rare products are
    described by the components and cannot change them.

    Parameters
    ----------
    customers : Shards of CustomerRows
        The rows of X, with products as columns.
    anonymous : csr_array of shape (n_groups, n_products)
    core_projector : Projector
        The fit on the features of `core_map`.
    core_map, product_map : FeatureMap
        From purchase counts to the columns of `core_projector`, and to those of the result.
    categories : ndarray of shape (n_products,)
        Each product's category code, or `NO_INDEX`.
    group_weight : float
        The weight of an anonymous purchase.
    """
    pool, n_components = customers.pool, core_projector.n_components
    dtype = core_projector.product_factors.dtype
    blocks = customers.map(_fix_customer_rows, core_projector, core_map, product_map, pool)
    groups = _FixedRows(
        group_weight * product_map.transform_pooled(anonymous),
        core_map.transform_pooled(anonymous),
        core_projector,
        product_map.unit,
        pool,
    )
    exposure = blocks.map_reduce(_FixedRows.get_exposure) + groups.get_exposure() + EPSILON
    mixture = (exposure / exposure.sum()).astype(dtype)
    # The products without a category are one more category.
    category_codes = categories + 1
    category_indicator = make_indicator_matrix(category_codes, category_codes.max() + 1, dtype)

    # Row j is proportional to row j of B.
    rates = np.ones((len(categories), n_components), dtype)
    for _ in range(_N_ITER):
        padded = pad_to_simd_width(rates, dtype)
        ratio_sums = blocks.map_reduce(_FixedRows.compute_ratio_sums, padded)
        purchases = rates * (ratio_sums + groups.compute_ratio_sums(padded))[:, :n_components]
        category_shares = _shrink_shares(category_indicator @ purchases, mixture)
        rates = _shrink_shares(purchases, category_shares[category_codes]) / mixture
    factors = rates * (purchases.sum(axis=1, keepdims=True, dtype=float) + _POPULARITY_PSEUDO_COUNT)
    factors = (factors / factors.sum(axis=0)).astype(dtype)
    return replace(core_projector, product_factors=factors, unit=product_map.unit)


def _fix_customer_rows(
    rows: CustomerRows,
    core_projector: Projector,
    core_map: FeatureMap,
    product_map: FeatureMap,
    pool: ThreadPool,
) -> _FixedRows:
    counts, features = product_map.transform(rows.identified), core_map.transform(rows.identified)
    return _FixedRows(counts, features, core_projector, product_map.unit, pool)


def _shrink_shares(purchases: Array, prior_shares: Array) -> Array:
    """Return each row's shares, after adding pseudo-counts in proportion to `prior_shares`."""
    smoothed = purchases + _PSEUDO_COUNT * prior_shares
    shares: Array = smoothed / (smoothed @ np.ones(smoothed.shape[1], smoothed.dtype))[:, None]
    return shares
