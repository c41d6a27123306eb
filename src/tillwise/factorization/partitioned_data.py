"""X, Y and V in the kernels' format and dtype, in units of one purchase.

X and V are partitioned by customer, and may be on other machines. Y is in this process.
"""

from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from tillwise.factorization.inputs import NMFInputs
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import Shards, identity


class CustomerRows(Protocol):
    """The rows of X and V for a subset of the customers."""

    @property
    def identified(self) -> Sparse: ...

    @property
    def membership(self) -> Sparse: ...


class DataPartition:
    """One shard's rows of X and V, in both orientations.

    Attributes
    ----------
    by_customer, by_product : BlockedCsr
        X and Xᵀ.
    membership_by_customer, membership_by_group : BlockedCsr
        V and Vᵀ.
    row_totals : ndarray of shape (n_partition_customers,)
        The row sums of X.
    """

    def __init__(self, rows: CustomerRows, dtype: DTypeLike, unit: float, pool: ThreadPool) -> None:
        self.by_customer = BlockedCsr(rows.identified, dtype, unit)
        self.by_product = self.by_customer.transpose()
        self.membership_by_customer = BlockedCsr(rows.membership, dtype)
        self.membership_by_group = self.membership_by_customer.transpose()
        self.pool = pool
        self.row_totals: Array = rows.identified.sum(axis=1) / unit
        self._sums = (
            rows.identified.sum(axis=0) / unit,
            rows.membership.T @ self.row_totals,
            rows.membership.sum(axis=0),
        )

    def get_sums(self) -> tuple[Array, Array, Array]:
        """Return this partition's terms of colsum(X), rowsum(Vᵀ X) and colsum(V)."""
        return self._sums


class PartitionedData:
    """The input of a solver.

    Parameters
    ----------
    shards : Shards of CustomerRows
        The rows of X and V.
    totals : csr_array of shape (n_groups, n_products)
        Y.
    unit : float
        The value that one purchase adds to an entry of X or Y.
    dtype : dtype
        The precision of the kernels.

    Attributes
    ----------
    partitions : Shards of DataPartition
    totals_by_group, totals_by_product : BlockedCsr
        Y and Yᵀ.
    product_totals : ndarray of shape (n_products,)
        The column sums of X.
    group_totals, identified_by_group, group_sizes : ndarray of shape (n_groups,)
        The row sums of Y, of Vᵀ X and of Vᵀ.
    """

    def __init__[Rows: CustomerRows](
        self, shards: Shards[Rows], totals: Sparse, unit: float, dtype: DTypeLike
    ) -> None:
        self.unit, self.dtype, self.pool = unit, np.dtype(dtype), shards.pool
        self.partitions = shards.map(DataPartition, dtype, unit, shards.pool)
        self.product_totals, self.identified_by_group, self.group_sizes = (
            self.partitions.map_reduce(DataPartition.get_sums)
        )
        self.totals_by_group = BlockedCsr(totals, dtype, unit)
        self.totals_by_product = self.totals_by_group.transpose()
        self.group_totals: Array = totals.sum(axis=1) / unit
        self._totals_column_sums = totals.sum(axis=0) / unit

    def compute_popularity(self, group_weight: float) -> Array:
        """Return each product's share of colsum(X) + `group_weight`·colsum(Y).

        A pseudo-count of 0.5 keeps every share positive.
        """
        counts = self.product_totals + group_weight * self._totals_column_sums + 0.5
        shares: Array = counts / counts.sum()
        return shares


class InMemoryData(PartitionedData):
    """Solver input with every customer in one local `partition`."""

    def __init__(self, inputs: NMFInputs, dtype: DTypeLike, pool: ThreadPool) -> None:
        super().__init__(Shards([inputs], pool), inputs.totals, inputs.unit, dtype)
        (self.partition,) = self.partitions.gather(identity)

    def equalize_variances(self) -> tuple[BlockedCsr, BlockedCsr, Array, Array]:
        """Divide the rows and columns of X by the square roots of their smoothed sums.

        This equalizes the sampling error of the counts. Returns the scaled X, its transpose, and
        the divisors of the rows and of the columns.
        """
        partition = self.partition
        roots = (
            np.sqrt(sums + sums.mean()) for sums in (partition.row_totals, self.product_totals)
        )
        row_scales, column_scales = (values / values.mean() for values in roots)
        return (
            partition.by_customer.divide_axes(row_scales, column_scales),
            partition.by_product.divide_axes(column_scales, row_scales),
            row_scales,
            column_scales,
        )
