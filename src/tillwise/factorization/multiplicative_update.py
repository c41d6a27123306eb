"""Multiplicative updates (Lee and Seung) for the generalized Kullback–Leibler divergence.

With P = X ⊘ ABᵀ and Q = Y ⊘ CBᵀ, and without priors::

    A ← A ∘ (P B + w·V D Q B) ⊘ ((1 + w·V d) colsum(B)ᵀ)
    B ← B ∘ (Pᵀ A + w·Qᵀ C) ⊘ (colsum(A) + w·colsum(C))
    d_k ← Σ_j y_kj / Σ_j (Vᵀ A Bᵀ)_kj

Each numerator is a row's expected purchase count by component, to which the priors add
pseudo-counts. Each denominator is the exposure of a Poisson rate.
"""

import numpy as np

from tillwise.factorization.base_solver import (
    EPSILON,
    BaseSolver,
    CustomerFactorBlock,
    Extrapolation,
    FactorState,
    InitialFactors,
    run_update_kernel,
    store_update,
)
from tillwise.factorization.inputs import Hyperparameters
from tillwise.factorization.partitioned_data import PartitionedData
from tillwise.linalg.blocked_csr import BlockedCsr, compute_ratio_sum, compute_weighted_sum
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import CsrArrays
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.simd import SimdVector, SimdWidth, load, maximum, reduce_sum
from tillwise.runtime.thread_pool import ThreadPool

# Row indices of the kernels' `coefficients` array.
_EXPOSURE, _INVERSE_EXPOSURE, _PRIOR, _LOWER_BOUND = range(4)


class MultiplicativeUpdateSolver(BaseSolver):
    """Minimize KL(X, ABᵀ) + w·KL(Y, CBᵀ), plus the prior terms."""

    default_momentum = 0.9

    def __init__(
        self,
        data: PartitionedData,
        initial_factors: InitialFactors,
        hyperparameters: Hyperparameters,
    ) -> None:
        super().__init__(data, initial_factors, hyperparameters)
        self._popularity = data.compute_popularity(hyperparameters.group_weight).astype(data.dtype)
        self._component_pseudo_count = (
            hyperparameters.product_prior * len(self._popularity) / self.n_components
        )

    def update_factors(self, extrapolation: Extrapolation) -> None:
        # The kernels apply the floor to a row's sum, not to its mean.
        extrapolation = Extrapolation(
            extrapolation.momentum, extrapolation.floor_fraction / self.n_components
        )
        customer_ratios = self._update_customer_factors(extrapolation)
        self._update_product_factors(customer_ratios, extrapolation)
        member_totals = np.where(self.is_unconstrained, 0, self.member_sums @ self.product_sums)
        self.apply_constraint(safe_divide(self.data.group_totals, member_totals))

    def compute_objective(self) -> float:
        product_factors = self.product_state.current
        prior = self.hyperparameters.customer_prior * self.compute_mixture()
        objective = self.customer_blocks.map_reduce(
            _compute_block_objective, product_factors, self.product_sums, prior
        )
        objective += self.hyperparameters.group_weight * _compute_kl_divergence(
            self.data.totals_by_group,
            self.group_factors,
            product_factors,
            self.product_sums,
            self.pool,
        )
        if self.hyperparameters.product_prior:
            unpadded = slice(self.n_components)
            log_ratios = np.log(product_factors[:, unpadded] / self._popularity[:, None])
            divergences = self.product_sums[unpadded] - 1 - self._popularity @ log_ratios
            objective += self._component_pseudo_count * divergences.sum()
        return float(objective)

    def _update_customer_factors(self, extrapolation: Extrapolation) -> Array:
        """Update A and the unconstrained rows of C. Return Pᵀ A for the new A."""
        product_factors, is_unconstrained = self.product_state.current, self.is_unconstrained
        # Q B
        group_ratios = self.data.totals_by_group.compute_ratio_sums(
            self.group_factors, product_factors, self.pool
        )
        unconstrained_rows = safe_divide(
            self.group_factors[is_unconstrained] * group_ratios[is_unconstrained], self.product_sums
        )
        lower_bounds = np.where(self.product_sums > 0, EPSILON, 0.0)
        self.group_factors[is_unconstrained] = np.maximum(unconstrained_rows, lower_bounds)

        weighted_scales = self.hyperparameters.group_weight * self.group_scales
        group_ratios *= weighted_scales[:, None]
        coefficients = self._pack_coefficients(
            self.product_sums, self.hyperparameters.customer_prior * self.compute_mixture()
        )
        self.customer_sums, self.member_sums, customer_ratios = (
            self.customer_blocks.update_and_reduce(
                _update_customer_block,
                product_factors,
                group_ratios,
                weighted_scales,
                coefficients,
                extrapolation,
            )
        )
        self.apply_constraint(self.group_scales)
        return customer_ratios

    def _update_product_factors(self, customer_ratios: Array, extrapolation: Extrapolation) -> None:
        """Update B from `customer_ratios` = Pᵀ A."""
        group_weight, pseudo_count = self.hyperparameters.group_weight, self._component_pseudo_count
        exposure = self.customer_sums + group_weight * self.group_factors.sum(axis=0, dtype=float)
        self.product_sums = run_update_kernel(
            _update_product_rows,
            self.data.totals_by_product,
            self.pool,
            self.product_state,
            customer_ratios,
            self.group_factors,
            group_weight,
            self._popularity,
            self._pack_coefficients(exposure + pseudo_count, pseudo_count),
            extrapolation,
        )

    def _pack_coefficients(self, exposure: Array, prior: Array | float) -> Array:
        """Return the per-component constants of an update, of shape (4, n_lanes)."""
        exposure = exposure[: self.n_components]
        coefficients = np.zeros((4, len(self.product_sums)), self.data.dtype)
        unpadded = coefficients[:, : self.n_components]
        unpadded[_EXPOSURE] = exposure
        unpadded[_INVERSE_EXPOSURE] = 1 / np.maximum(exposure, EPSILON)
        unpadded[_PRIOR] = prior
        unpadded[_LOWER_BOUND] = EPSILON
        return coefficients


def _update_customer_block(
    block: CustomerFactorBlock,
    product_factors: Array,
    group_ratios: Array,
    weighted_scales: Array,
    coefficients: Array,
    extrapolation: Extrapolation,
) -> tuple[Array, Array, Array]:
    """Update a block of A, and return its terms of colsum(A), Vᵀ A and Pᵀ A."""
    partition = block.partition
    column_sums = run_update_kernel(
        _update_customer_rows,
        partition.by_customer,
        partition.pool,
        block.state,
        product_factors,
        partition.membership_by_customer.arrays,
        group_ratios,
        weighted_scales,
        coefficients,
        extrapolation,
    )
    customer_ratios = partition.by_product.compute_ratio_sums(
        product_factors, block.get_factors(), partition.pool
    )
    return column_sums, block.sum_by_group(), customer_ratios


def _compute_block_objective(
    block: CustomerFactorBlock, product_factors: Array, product_sums: Array, prior: Array
) -> float:
    """Return a block's term of KL(X, ABᵀ) and of the customer prior."""
    factors, unpadded = block.get_factors(), slice(len(prior))
    objective = _compute_kl_divergence(
        block.partition.by_customer, factors, product_factors, product_sums, block.partition.pool
    )
    if prior.any():
        counts = factors[:, unpadded] * product_sums[unpadded].astype(factors.dtype)
        log_share_sums = np.log(counts / counts.sum(axis=1, keepdims=True)).sum(axis=0, dtype=float)
        objective += (len(factors) * np.log(prior / prior.sum()) - log_share_sums) @ prior
    return objective


def _compute_kl_divergence(
    observed: BlockedCsr,
    row_factors: Array,
    product_factors: Array,
    product_sums: Array,
    pool: ThreadPool,
) -> float:
    """Return KL(observed, row_factors·Bᵀ) from the stored entries and the column sums of B."""

    def sum_entry_terms(values: Array, estimates: Array) -> float:
        return float((values * (np.log(values / estimates + 1e-37) - 1)).sum())

    sparse_term = observed.sum_over_entries(sum_entry_terms, row_factors, product_factors, pool)
    return sparse_term + float(row_factors.sum(axis=0, dtype=float) @ product_sums)


@inlined
def _update_row(
    state: FactorState,
    row: int,
    expected_counts: SimdVector,
    coefficients: Array,
    extrapolation: Extrapolation,
    column_sums: Array,
    width: SimdWidth,
) -> None:
    """Divide a row's expected counts by the exposure, extrapolate, and store the result."""
    inverse_exposure = load(coefficients, _INVERSE_EXPOSURE, width)
    lower_bound = load(coefficients, _LOWER_BOUND, width)
    updated = maximum(expected_counts * inverse_exposure, lower_bound)
    extrapolated = updated
    if extrapolation.momentum > 0:
        # Only increases are extrapolated: an entry near zero takes many iterations to recover.
        increase = maximum(updated - load(state.updated, row, width), 0)
        row_total = reduce_sum(expected_counts)
        extrapolated = maximum(
            updated + increase * extrapolation.momentum,
            inverse_exposure * (row_total * extrapolation.floor_fraction),
        )
        # The update already fits the row's total, so extrapolation only redistributes it.
        extrapolated_total = reduce_sum(extrapolated * load(coefficients, _EXPOSURE, width))
        extrapolated = maximum(extrapolated * (row_total / extrapolated_total), lower_bound)
    store_update(state, row, updated, extrapolated, column_sums, width)


@kernel
def _update_customer_rows(
    start: int,
    stop: int,
    counts: CsrArrays,
    state: FactorState,
    product_factors: Array,
    membership: CsrArrays,
    group_ratios: Array,
    weighted_scales: Array,
    coefficients: Array,
    extrapolation: Extrapolation,
    column_sums: Array,
    width: SimdWidth,
) -> None:
    """Update rows `start` to `stop` of A.

    Parameters
    ----------
    counts : CsrArrays of shape (n_customers, n_products)
    state : FactorState of shape (n_customers, n_lanes)
    product_factors : ndarray of shape (n_products, n_lanes)
    membership : CsrArrays of shape (n_customers, n_groups)
    group_ratios : ndarray of shape (n_groups, n_lanes)
        w·D Q B.
    weighted_scales : ndarray of shape (n_groups,)
        w·d.
    coefficients : ndarray of shape (4, n_lanes)
    column_sums : ndarray of shape (1, n_lanes)
    """
    prior = load(coefficients, _PRIOR, width)
    prior_total = reduce_sum(prior)
    for row in range(start, stop):
        values = load(state.current, row, width)
        ratios = compute_ratio_sum(counts, row, product_factors, values, width)
        expected_counts = values * (
            ratios + compute_weighted_sum(membership, row, group_ratios, width)
        )
        row_weight = 1.0
        for entry in range(membership.indptr[row], membership.indptr[row + 1]):
            row_weight += membership.data[entry] * weighted_scales[membership.indices[entry]]
        # The prior changes the customer's shares and preserves the purchase count.
        row_total = reduce_sum(expected_counts)
        expected_counts = (expected_counts + prior) * (
            row_total / (row_total + prior_total + EPSILON) / row_weight
        )
        _update_row(state, row, expected_counts, coefficients, extrapolation, column_sums, width)


@kernel
def _update_product_rows(
    start: int,
    stop: int,
    totals: CsrArrays,
    state: FactorState,
    customer_ratios: Array,
    group_factors: Array,
    group_weight: float,
    popularity: Array,
    coefficients: Array,
    extrapolation: Extrapolation,
    column_sums: Array,
    width: SimdWidth,
) -> None:
    """Update rows `start` to `stop` of B.

    Parameters
    ----------
    totals : CsrArrays of shape (n_products, n_groups)
    state : FactorState of shape (n_products, n_lanes)
    customer_ratios : ndarray of shape (n_products, n_lanes)
        Pᵀ A.
    group_factors : ndarray of shape (n_groups, n_lanes)
    popularity : ndarray of shape (n_products,)
    coefficients : ndarray of shape (4, n_lanes)
    column_sums : ndarray of shape (1, n_lanes)
    """
    prior = load(coefficients, _PRIOR, width)
    for row in range(start, stop):
        values = load(state.current, row, width)
        ratios = load(customer_ratios, row, width)
        ratios += compute_ratio_sum(totals, row, group_factors, values, width) * group_weight
        expected_counts = values * ratios + prior * popularity[row]
        _update_row(state, row, expected_counts, coefficients, extrapolation, column_sums, width)
