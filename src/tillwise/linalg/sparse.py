"""CSR views for kernels, column remapping, indicator matrices and grouped row sums."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.jit import kernel

# A buffer that is less full than this is copied, since a view would keep all of it allocated.
_MIN_BUFFER_UTILIZATION = 0.8


class CsrArrays(NamedTuple):
    """The arrays of a CSR matrix. Indices are unsigned, so numba omits its wraparound check."""

    indptr: Array
    """uint64, of shape (n_rows + 1,)."""
    indices: Array
    """uint32, of shape (nnz,)."""
    data: Array
    """Of shape (nnz,)."""

    @classmethod
    def from_csr(cls, matrix: Sparse) -> Self:
        """Return the arrays of `matrix` as contiguous, writable arrays, sharing where possible."""
        indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        arrays = matrix.indptr.astype(np.uint64), indices, matrix.data
        return cls(*(np.require(array, None, ["C", "W"]) for array in arrays))


def remap_columns(matrix: Sparse, new_indices: Array, n_columns: int) -> Sparse:
    """Move column j of `matrix` to column ``new_indices[j]`` of a matrix with `n_columns`.

    A negative index drops the column. Entries keep their storage order.
    """
    indices = new_indices.astype(matrix.indices.dtype)[matrix.indices]
    arrays = matrix.data, indices, matrix.indptr
    if (new_indices < 0).any():
        is_kept = indices >= 0
        indptr = np.append(0, is_kept.cumsum())[matrix.indptr].astype(indices.dtype)
        arrays = matrix.data[is_kept], indices[is_kept], indptr
    return sparse.csr_array(arrays, (matrix.shape[0], n_columns))


def make_indicator_matrix(labels: Array, n_groups: int, dtype: DTypeLike = float) -> Sparse:
    """Return the (n_groups, len(labels)) matrix with a 1 at ``[labels[i], i]`` for each i.

    A negative label gives a column of zeros.
    """
    has_group = labels >= 0
    indptr = np.append(np.int32(0), has_group.cumsum(dtype=np.int32))
    arrays = np.ones(indptr[-1], dtype), labels[has_group].astype(np.int32), indptr
    return sparse.csc_array(arrays, (n_groups, len(labels))).tocsr()


def sum_rows_by_group(matrix: Sparse, labels: Array, n_groups: int) -> Sparse:
    """Compute ``make_indicator_matrix(labels, n_groups) @ matrix`` in one pass.

    The column indices of the result are not sorted.
    """
    n_columns = matrix.shape[1]
    indicator = CsrArrays.from_csr(make_indicator_matrix(labels, n_groups, np.int8))
    capacity = int(np.diff(matrix.indptr)[indicator.indices].sum())
    out = CsrArrays(
        np.zeros(n_groups + 1, np.uint64),
        np.empty(capacity, np.uint32),
        np.empty(capacity, matrix.dtype),
    )
    _accumulate_rows(indicator, CsrArrays.from_csr(matrix), out, np.zeros(n_columns, np.uint64))
    nnz = int(out.indptr[-1])
    data, indices = out.data[:nnz], out.indices[:nnz]
    if nnz < _MIN_BUFFER_UTILIZATION * capacity:
        data, indices = data.copy(), indices.copy()
    indptr = out.indptr.astype(np.int32 if capacity < 2**31 else np.int64)
    return sparse.csr_array((data, indices.view(np.int32), indptr), (n_groups, n_columns))


@kernel
def _accumulate_rows(
    indicator: CsrArrays, matrix: CsrArrays, out: CsrArrays, column_ends: Array
) -> None:
    """Write ``indicator @ matrix`` into `out` by Gustavson's row-wise algorithm.

    `indicator` is (n_groups, n_rows), `matrix` is (n_rows, n_columns) and `out` is
    (n_groups, n_columns). `column_ends` (n_columns,) starts as zeros, and holds one plus the index
    in `out` of each column's latest entry.
    """
    one, nnz = np.uint64(1), np.uint64(0)
    for group in range(len(indicator.indptr) - 1):
        group_start = nnz
        for member in range(indicator.indptr[group], indicator.indptr[group + 1]):
            row = indicator.indices[member]
            for entry in range(matrix.indptr[row], matrix.indptr[row + one]):
                column = matrix.indices[entry]
                if column_ends[column] > group_start:
                    out.data[column_ends[column] - one] += matrix.data[entry]
                else:
                    out.indices[nnz], out.data[nnz] = column, matrix.data[entry]
                    nnz += one
                    column_ends[column] = nnz
        out.indptr[group + 1] = nnz
