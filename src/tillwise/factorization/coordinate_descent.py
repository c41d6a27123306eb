"""Cyclic coordinate descent (hierarchical alternating least squares) for the Euclidean loss.

Given the other factors, each row of B is a small non-negative least-squares problem with the
Gram matrix AᵀA + w·CᵀC. The constraint C = D Vᵀ A couples the rows of A within a group. The
majorization V D² Vᵀ ≼ diag(V D² Vᵀ 1) decouples them: each row takes a shorter step that cannot
increase the objective.
"""

import numpy as np
from scipy import sparse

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
from tillwise.linalg.blocked_csr import BlockedCsr, compute_weighted_sum
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import CsrArrays
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.simd import (
    SimdVector,
    SimdWidth,
    extract_lane,
    insert_lane,
    load,
    maximum,
    pad_to_simd_width,
)
from tillwise.runtime.thread_pool import ThreadPool


class CoordinateDescentSolver(BaseSolver):
    """Minimize ‖X − ABᵀ‖² + w·‖Y − CBᵀ‖²."""

    default_momentum = 0.3

    def __init__(
        self,
        data: PartitionedData,
        initial_factors: InitialFactors,
        hyperparameters: Hyperparameters,
    ) -> None:
        super().__init__(data, initial_factors, hyperparameters)
        # The partitions compute XᵀA; the identity matrix gives each product its row of it.
        self._product_identity = CsrArrays.from_csr(
            sparse.eye_array(len(initial_factors.product_factors), dtype=data.dtype, format="csr")
        )

    def update_factors(self, extrapolation: Extrapolation) -> None:
        targets, customer_gram = self._update_customer_factors(extrapolation.momentum)
        self._update_product_factors(targets, customer_gram, extrapolation.momentum)
        if len(self.group_factors):
            self._update_group_scales()

    def compute_objective(self) -> float:
        product_factors = self.product_state.current
        gram = product_factors.T @ product_factors
        group_loss = _compute_squared_error(
            self.data.totals_by_group, self.group_factors, product_factors, gram, self.pool
        )
        customer_loss = self.customer_blocks.map_reduce(
            _compute_block_objective, product_factors, gram
        )
        return customer_loss + self.hyperparameters.group_weight * group_loss

    def _update_customer_factors(self, momentum: float) -> tuple[Array, Array]:
        """Update A and the unconstrained rows of C. Return XᵀA and AᵀA for the new A."""
        product_factors = self.product_state.current
        gram = product_factors.T @ product_factors
        # (Y − CBᵀ) B
        group_gradients = (
            self.data.totals_by_group.matmul(product_factors, self.pool) - self.group_factors @ gram
        )
        if self.is_unconstrained.any():
            self._update_unconstrained_groups(group_gradients[self.is_unconstrained], gram)
        weighted_scales = self.hyperparameters.group_weight * self.group_scales
        group_gradients *= weighted_scales[:, None]
        coupling = weighted_scales * self.group_scales * self.data.group_sizes
        self.customer_sums, self.member_sums, targets, customer_gram = (
            self.customer_blocks.update_and_reduce(
                _update_customer_block,
                product_factors,
                group_gradients,
                coupling,
                pack_gram(gram, self.n_components),
                momentum,
            )
        )
        self.apply_constraint(self.group_scales)
        return targets, customer_gram

    def _update_unconstrained_groups(self, negative_gradients: Array, gram: Array) -> None:
        """Run one epoch on the unconstrained rows of C, overwriting `negative_gradients`."""
        for component in np.flatnonzero(gram.diagonal() > EPSILON):
            values = self.group_factors[self.is_unconstrained, component]
            deltas = np.maximum(
                negative_gradients[:, component] / gram[component, component], -values
            )
            self.group_factors[self.is_unconstrained, component] += deltas
            negative_gradients -= np.outer(deltas, gram[component])

    def _update_product_factors(
        self, targets: Array, customer_gram: Array, momentum: float
    ) -> None:
        """Update B from `targets` = XᵀA and `customer_gram` = AᵀA."""
        weighted_groups = self.group_factors * self.hyperparameters.group_weight
        gram = customer_gram + weighted_groups.T @ self.group_factors
        self.product_sums = run_update_kernel(
            _update_rows,
            self.data.totals_by_product,
            self.pool,
            self.product_state,
            weighted_groups,
            self._product_identity,
            targets,
            np.ones(len(self.data.totals_by_product)),
            pack_gram(gram, self.n_components),
            momentum,
        )

    def _update_group_scales(self) -> None:
        """Set each d_k to the least-squares coefficient of row k of Y on row k of Vᵀ A Bᵀ."""
        product_factors = self.product_state.current
        member_sums = np.where(self.is_unconstrained[:, None], 0, self.member_sums).astype(float)
        projected_totals = self.data.totals_by_group.matmul(product_factors, self.pool)
        inner_products = (projected_totals * member_sums).sum(axis=1)
        gram = product_factors.T @ product_factors
        squared_norms = (member_sums @ gram * member_sums).sum(axis=1)
        self.apply_constraint(safe_divide(inner_products, squared_norms))


def _update_customer_block(
    block: CustomerFactorBlock,
    product_factors: Array,
    group_gradients: Array,
    coupling: Array,
    packed_gram: Array,
    momentum: float,
) -> tuple[Array, Array, Array, Array]:
    """Update a block of A, and return its terms of colsum(A), VᵀA, XᵀA and AᵀA."""
    partition = block.partition
    step_sizes = 1 / (1 + partition.membership_by_customer.csr @ coupling)
    column_sums = run_update_kernel(
        _update_rows,
        partition.by_customer,
        partition.pool,
        block.state,
        product_factors,
        partition.membership_by_customer.arrays,
        group_gradients,
        step_sizes,
        packed_gram,
        momentum,
    )
    factors = block.get_factors()
    return (
        column_sums,
        block.sum_by_group(),
        partition.by_product.matmul(factors, partition.pool),
        factors.T @ factors,
    )


def _compute_block_objective(
    block: CustomerFactorBlock, product_factors: Array, gram: Array
) -> float:
    partition = block.partition
    return _compute_squared_error(
        partition.by_customer, block.get_factors(), product_factors, gram, partition.pool
    )


def _compute_squared_error(
    observed: BlockedCsr, row_factors: Array, product_factors: Array, gram: Array, pool: ThreadPool
) -> float:
    """Return ‖observed − row_factors·Bᵀ‖² from the stored entries and `gram` = BᵀB."""

    def sum_entry_terms(values: Array, estimates: Array) -> float:
        return float((values * (values - 2 * estimates)).sum())

    sparse_term = observed.sum_over_entries(sum_entry_terms, row_factors, product_factors, pool)
    return sparse_term + float(np.sum((row_factors.T @ row_factors) * gram, dtype=float))


def pack_gram(gram: Array, n_components: int) -> Array:
    """Lay out a Gram matrix G, of shape (n_lanes, n_lanes), for the kernels.

    Returns
    -------
    ndarray of shape (n_components + 1, n_lanes)
        The rows of G, followed by the reciprocals of its diagonal.
    """
    gram = gram[:n_components, :n_components]
    diagonal = gram.diagonal()
    # A component that is zero in the other factor gets a zero step, so that it can recover.
    reciprocals = safe_divide(np.ones_like(diagonal), np.where(diagonal > EPSILON, diagonal, 0))
    return pad_to_simd_width(np.vstack([gram, reciprocals]), gram.dtype)


@inlined
def compute_negative_gradient(
    values: SimdVector, target: SimdVector, packed_gram: Array, width: SimdWidth
) -> SimdVector:
    """Return the negative gradient of ½·xᵀGx − xᵀ·target at x = `values`."""
    for component in range(len(packed_gram) - 1):
        target = target - load(packed_gram, component, width) * extract_lane(values, component)
    return target


@inlined
def run_coordinate_descent_epoch(
    values: SimdVector, negative_gradient: SimdVector, packed_gram: Array, width: SimdWidth
) -> SimdVector:
    """Minimize over each coordinate of `values` in turn, subject to non-negativity."""
    n_components = len(packed_gram) - 1
    reciprocals, min_deltas = load(packed_gram, n_components, width), 0 - values
    deltas = values * 0
    for component in range(n_components):
        delta = extract_lane(maximum(negative_gradient * reciprocals, min_deltas), component)
        negative_gradient = negative_gradient - load(packed_gram, component, width) * delta
        deltas = insert_lane(deltas, component, delta)
    return values + deltas


@kernel
def _update_rows(
    start: int,
    stop: int,
    counts: CsrArrays,
    state: FactorState,
    column_factors: Array,
    offset_weights: CsrArrays,
    offsets: Array,
    step_sizes: Array,
    packed_gram: Array,
    momentum: float,
    column_sums: Array,
    width: SimdWidth,
) -> None:
    """Run one epoch on rows `start` to `stop` of A or B.

    The linear term of the rows' problems is ``counts @ column_factors + offset_weights @ offsets``.

    Parameters
    ----------
    counts : CsrArrays of shape (n_rows, n_columns)
    state : FactorState of shape (n_rows, n_lanes)
    column_factors : ndarray of shape (n_columns, n_lanes)
    offset_weights : CsrArrays of shape (n_rows, n_offsets)
    offsets : ndarray of shape (n_offsets, n_lanes)
    step_sizes : ndarray of shape (n_rows,)
    packed_gram : ndarray of shape (n_components + 1, n_lanes)
    column_sums : ndarray of shape (1, n_lanes)
    """
    for row in range(start, stop):
        values = load(state.current, row, width)
        target = compute_weighted_sum(counts, row, column_factors, width)
        target += compute_weighted_sum(offset_weights, row, offsets, width)
        direction = compute_negative_gradient(values, target, packed_gram, width) * step_sizes[row]
        updated = run_coordinate_descent_epoch(values, direction, packed_gram, width)
        extrapolated = maximum(updated + (updated - load(state.updated, row, width)) * momentum, 0)
        store_update(state, row, updated, extrapolated, column_sums, width)
