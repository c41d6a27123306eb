"""Multithreaded products of a CSR matrix X with dense factors.

A dense factor is padded by `pad_to_simd_width` and has the dtype of X. For X of shape
(n_rows, n_columns), `row_factors` is (n_rows, n_lanes) and `column_factors` is
(n_columns, n_lanes). The estimate of X is ``row_factors @ column_factors.T``.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from tillwise.linalg.sparse import CsrArrays
from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.simd import (
    SimdVector,
    SimdWidth,
    empty_aligned,
    get_simd_width,
    load,
    reduce_sum,
    store,
    zeros,
)
from tillwise.runtime.thread_pool import ThreadPool, split_by_cost

# About 0.15 ms of work: small enough to balance threads, large enough to amortize the call.
_ENTRIES_PER_BLOCK = 100_000
_ROW_OVERHEAD_ENTRIES = 6
# Long rows are summed in chunks, or float32 rounding would absorb their last entries.
_SUM_CHUNK_SIZE = np.uint64(1024)


class BlockedCsr:
    """A CSR matrix X in the kernels' dtype, partitioned into row blocks of about equal cost.

    Parameters
    ----------
    matrix : csr_array of shape (n_rows, n_columns)
        The values are copied; the index arrays are shared.
    dtype : dtype
        The floating-point type of the kernels.
    unit : float, default=1.0
        The divisor of every value.
    """

    def __init__(self, matrix: Sparse, dtype: DTypeLike, unit: float = 1.0) -> None:
        data = np.empty(matrix.nnz, dtype)
        np.divide(matrix.data, unit, out=data, casting="same_kind")
        self.csr = sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
        self.arrays = CsrArrays.from_csr(self.csr)
        cumulative_cost = matrix.indptr + _ROW_OVERHEAD_ENTRIES * np.arange(len(matrix.indptr))
        self.blocks = split_by_cost(cumulative_cost, _ENTRIES_PER_BLOCK)

    def __len__(self) -> int:
        return len(self.arrays.indptr) - 1

    def transpose(self) -> BlockedCsr:
        """Return a transposed copy."""
        return BlockedCsr(self.csr.T.tocsr(), self.csr.dtype)

    def divide_axes(self, row_divisors: Array, column_divisors: Array) -> BlockedCsr:
        """Return a copy with ``X[i, j] / row_divisors[i] / column_divisors[j]`` as its entries."""
        csr = self.csr
        data = (
            csr.data / row_divisors.repeat(np.diff(csr.indptr)) / column_divisors.take(csr.indices)
        )
        return BlockedCsr(sparse.csr_array((data, csr.indices, csr.indptr), csr.shape), csr.dtype)

    def matmul(self, column_factors: Array, pool: ThreadPool) -> Array:
        """Return ``X @ column_factors``, of shape (n_rows, n_lanes)."""
        n_lanes = column_factors.shape[1]
        product = empty_aligned((len(self), n_lanes), column_factors.dtype)
        width = get_simd_width(n_lanes)
        pool.map(_multiply_block, self.blocks, self.arrays, column_factors, product, width)
        return product

    def compute_ratio_sums(
        self, row_factors: Array, column_factors: Array, pool: ThreadPool
    ) -> Array:
        """Return ``(X / estimate) @ column_factors``, of shape (n_rows, n_lanes)."""
        sums = empty_aligned(row_factors.shape, row_factors.dtype)
        width = get_simd_width(row_factors.shape[1])
        pool.map(
            _fill_ratio_sums, self.blocks, self.arrays, row_factors, column_factors, sums, width
        )
        return sums

    def sum_over_entries(
        self,
        term: Callable[[Array, Array], float],
        row_factors: Array,
        column_factors: Array,
        pool: ThreadPool,
    ) -> float:
        """Sum ``term(values, estimates)`` over the blocks, for the stored entries of each."""

        def evaluate_block(start: int, stop: int) -> float:
            values = self.arrays.data[self.arrays.indptr[start] : self.arrays.indptr[stop]]
            return term(values, self.compute_estimates(start, stop, row_factors, column_factors))

        return sum(pool.map(evaluate_block, self.blocks))

    def compute_estimates(
        self, start: int, stop: int, row_factors: Array, column_factors: Array
    ) -> Array:
        """Return the estimate of each stored entry of ``X[start:stop]``, in storage order."""
        n_entries = self.arrays.indptr[stop] - self.arrays.indptr[start]
        estimates = np.empty(n_entries, row_factors.dtype)
        width = get_simd_width(row_factors.shape[1])
        _fill_estimates(start, stop, self.arrays, row_factors, column_factors, estimates, width)
        return estimates


@inlined
def _sum_over_row(
    matrix: CsrArrays,
    row: int,
    column_factors: Array,
    row_factor: SimdVector | None,
    width: SimdWidth,
) -> SimdVector:
    """Return the ratio sum of `row`, or its weighted sum if `row_factor` is None."""
    row_sum = zeros(column_factors, width)
    chunk_start, row_stop = matrix.indptr[row], matrix.indptr[row + 1]
    while chunk_start < row_stop:
        chunk_stop = min(chunk_start + _SUM_CHUNK_SIZE, row_stop)
        chunk_sum = zeros(column_factors, width)
        for entry in range(chunk_start, chunk_stop):
            column_factor = load(column_factors, matrix.indices[entry], width)
            if row_factor is None:
                chunk_sum += column_factor * matrix.data[entry]
            else:
                ratio = matrix.data[entry] / reduce_sum(row_factor * column_factor)
                chunk_sum += column_factor * ratio
        row_sum += chunk_sum
        chunk_start = chunk_stop
    return row_sum


@inlined
def compute_weighted_sum(
    matrix: CsrArrays, row: int, column_factors: Array, width: SimdWidth
) -> SimdVector:
    """Return ``X[row] @ column_factors``."""
    return _sum_over_row(matrix, row, column_factors, None, width)


@inlined
def compute_ratio_sum(
    matrix: CsrArrays, row: int, column_factors: Array, row_factor: SimdVector, width: SimdWidth
) -> SimdVector:
    """Return ``(X[row] / (column_factors @ row_factor)) @ column_factors``.

    This is the numerator of the multiplicative update for the Kullback-Leibler divergence.
    """
    return _sum_over_row(matrix, row, column_factors, row_factor, width)


@kernel
def _multiply_block(
    start: int, stop: int, matrix: CsrArrays, column_factors: Array, out: Array, width: SimdWidth
) -> None:
    """Write the weighted sums of rows `start` to `stop` into `out` (n_rows, n_lanes)."""
    for row in range(start, stop):
        store(out, row, compute_weighted_sum(matrix, row, column_factors, width))


@kernel
def _fill_ratio_sums(
    start: int,
    stop: int,
    matrix: CsrArrays,
    row_factors: Array,
    column_factors: Array,
    out: Array,
    width: SimdWidth,
) -> None:
    """Write the ratio sums of rows `start` to `stop` into `out` (n_rows, n_lanes)."""
    for row in range(start, stop):
        row_factor = load(row_factors, row, width)
        store(out, row, compute_ratio_sum(matrix, row, column_factors, row_factor, width))


@kernel
def _fill_estimates(
    start: int,
    stop: int,
    matrix: CsrArrays,
    row_factors: Array,
    column_factors: Array,
    out: Array,
    width: SimdWidth,
) -> None:
    """Write the estimates of the entries of rows `start` to `stop` into `out` (n_entries,)."""
    first_entry = matrix.indptr[start]
    for row in range(start, stop):
        row_factor = load(row_factors, row, width)
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            column_factor = load(column_factors, matrix.indices[entry], width)
            out[entry - first_entry] = reduce_sum(row_factor * column_factor)
