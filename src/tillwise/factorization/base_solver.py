"""Solver state and the constraint C = D Vᵀ A, which both losses share.

A stays with its data partitions. Each iteration sends them B and one row per group, and receives
sums of the same sizes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from tillwise.factorization.inputs import Hyperparameters
from tillwise.factorization.partitioned_data import DataPartition, PartitionedData
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.linalg.dense import safe_divide
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined
from tillwise.runtime.simd import (
    SimdVector,
    SimdWidth,
    get_simd_width,
    load,
    pad_to_simd_width,
    store,
)
from tillwise.runtime.thread_pool import ThreadPool

# The product of two such entries is still a normal float32; subnormal arithmetic is slow.
EPSILON = 1e-16

type CustomerInitializer = Array | Callable[[DataPartition], Array]


class InitialFactors(NamedTuple):
    """The starting point of a fit."""

    customer_factors: CustomerInitializer
    """A, or a function that computes a partition's rows of A."""
    product_factors: Array
    """B."""


class FactorState(NamedTuple):
    """The two iterates of a factor, each of shape (n_rows, n_lanes)."""

    current: Array
    updated: Array
    """The result of the last update, before extrapolation."""

    @classmethod
    def from_values(cls, values: Array, dtype: DTypeLike) -> Self:
        """Pad `values`, of shape (n_rows, n_components), and clip them at `EPSILON`."""
        current = pad_to_simd_width(np.maximum(values, EPSILON), dtype)
        return cls(current, pad_to_simd_width(current, dtype))


class Extrapolation(NamedTuple):
    """The acceleration of one iteration. The defaults disable it."""

    momentum: float = 0.0
    floor_fraction: float = 0.0
    """Lower bound on an entry, as a fraction of its row's mean: a multiplicative update cannot
    move an entry away from zero."""


class CustomerFactorBlock:
    """The rows of A that belong to one data partition."""

    def __init__(
        self, partition: DataPartition, initializer: CustomerInitializer, column_scales: Array
    ) -> None:
        self.partition = partition
        values = initializer(partition) if callable(initializer) else initializer
        self.state = FactorState.from_values(
            values * column_scales, partition.by_customer.csr.dtype
        )

    def get_factors(self) -> Array:
        """Return the rows of A, of shape (n_partition_customers, n_lanes)."""
        return self.state.current

    def compute_sums(self) -> tuple[Array, Array]:
        """Return this block's terms of colsum(A) and Vᵀ A."""
        return self.get_factors().sum(axis=0, dtype=float), self.sum_by_group()

    def sum_by_group(self) -> Array:
        """Return this block's term of Vᵀ A, of shape (n_groups, n_lanes)."""
        return self.partition.membership_by_group.matmul(self.get_factors(), self.partition.pool)


class BaseSolver(ABC):
    """The state of a running fit. Factors are padded, and have the unit and dtype of `data`.

    Attributes
    ----------
    customer_blocks : Shards of CustomerFactorBlock
        A.
    product_state : FactorState
        B.
    group_factors : ndarray of shape (n_groups, n_lanes)
        C.
    group_scales : ndarray of shape (n_groups,)
        d.
    customer_sums, product_sums : ndarray of shape (n_lanes,)
        The column sums of A and of B.
    member_sums : ndarray of shape (n_groups, n_lanes)
        Vᵀ A.
    is_unconstrained : ndarray of bool of shape (n_groups,)
        The groups with no identified purchase. The constraint would force their rows of C to
        zero, so those rows are fitted freely.
    """

    default_momentum: ClassVar[float]
    """The initial momentum that suits the subclass's update."""

    def __init__(
        self,
        data: PartitionedData,
        initial_factors: InitialFactors,
        hyperparameters: Hyperparameters,
    ) -> None:
        self.data, self.hyperparameters, self.pool = data, hyperparameters, data.pool
        customer_initializer, product_factors = initial_factors
        self.n_components = product_factors.shape[1]
        # The priors assume that B's columns sum to 1, so that A counts purchases.
        column_sums = np.maximum(product_factors.sum(axis=0), 1e-30)
        self.customer_blocks = data.partitions.map(
            CustomerFactorBlock, customer_initializer, column_sums / data.unit
        )
        self.product_state = FactorState.from_values(product_factors / column_sums, data.dtype)
        self.customer_sums, self.member_sums = self.customer_blocks.map_reduce(
            CustomerFactorBlock.compute_sums
        )
        self.product_sums = self.product_state.current.sum(axis=0, dtype=float)

        self.is_unconstrained = data.identified_by_group == 0
        mixture = self.customer_sums / self.customer_sums.sum()
        self.group_factors = pad_to_simd_width(np.outer(data.group_totals, mixture), data.dtype)
        self.apply_constraint(safe_divide(data.group_totals, data.identified_by_group))

    @abstractmethod
    def update_factors(self, extrapolation: Extrapolation) -> None:
        """Run one iteration: update A, then B, then d."""

    @abstractmethod
    def compute_objective(self) -> float:
        """Return the value that the updates minimize, including the prior terms."""

    def apply_constraint(self, group_scales: Array) -> None:
        """Set d to `group_scales`, and the constrained rows of C to D Vᵀ A."""
        self.group_scales = group_scales
        np.copyto(
            self.group_factors,
            group_scales[:, None] * self.member_sums,
            where=~self.is_unconstrained[:, None],
        )

    def compute_mixture(self) -> Array:
        """Return each component's share of ABᵀ, of shape (n_components,)."""
        counts = (self.customer_sums * self.product_sums)[: self.n_components]
        mixture: Array = counts / counts.sum()
        return mixture

    def compute_product_factors(self) -> Array:
        """Return B, unpadded, with columns that sum to 1."""
        factors = self.product_state.current[:, : self.n_components].astype(float)
        column_sums = factors.sum(axis=0)
        return np.where(column_sums > 0, safe_divide(factors, column_sums), 1 / len(factors))

    def compute_group_factors(self) -> Array:
        """Return C, unpadded, in the units of X."""
        return self._convert_to_input_units(self.group_factors)

    def gather_customer_factors(self) -> Array:
        """Collect A from all partitions, unpadded, in the units of X."""
        blocks = self.customer_blocks.gather(CustomerFactorBlock.get_factors)
        return self._convert_to_input_units(np.vstack(blocks))

    def _convert_to_input_units(self, factors: Array) -> Array:
        """Rescale A or C to match the normalized B of `compute_product_factors`."""
        column_sums = self.product_state.current[:, : self.n_components].sum(axis=0, dtype=float)
        scaled: Array = factors[:, : self.n_components] * (column_sums * self.data.unit)
        return scaled


def run_update_kernel(
    update_kernel: Callable[..., None],
    matrix: BlockedCsr,
    pool: ThreadPool,
    state: FactorState,
    *args: object,
) -> Array:
    """Update `state` in place, one row per row of `matrix`, and return its new column sums.

    The kernel is called as ``update_kernel(start, stop, csr, state, *args, column_sums, width)``.
    """
    n_lanes = state.current.shape[1]
    width = get_simd_width(n_lanes)

    def update_block(start: int, stop: int) -> Array:
        block_sums = np.zeros((1, n_lanes), state.current.dtype)
        update_kernel(start, stop, matrix.arrays, state, *args, block_sums, width)
        return block_sums

    column_sums: Array = np.sum(pool.map(update_block, matrix.blocks), axis=(0, 1), dtype=float)
    return column_sums


@inlined
def store_update(
    state: FactorState,
    row: int,
    updated: SimdVector,
    extrapolated: SimdVector,
    column_sums: Array,
    width: SimdWidth,
) -> None:
    """Store a row's two iterates, and add the row to `column_sums`, of shape (1, n_lanes)."""
    store(state.updated, row, updated)
    store(state.current, row, extrapolated)
    store(column_sums, 0, load(column_sums, 0, width) + extrapolated)
