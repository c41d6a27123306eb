"""Neighbor search on sparse rows with an inverted index. No centroid is stored densely.

A centroid is a weighted sum of the indexed rows. Its dot products with all rows are accumulated
term-at-a-time from the posting lists of its columns, and then summed by cluster.

Far from the origin, dot products lose the distance between nearby centroids. It is then recomputed
from differences between rows, and from the rounding error that is stored with each value.

References
----------
J. Zobel and A. Moffat, "Inverted files for text search engines", ACM Computing Surveys, 2006.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tillwise.hierarchy.methods import LanceWilliamsCoefficients, merge_distances
from tillwise.hierarchy.neighbor_table import NeighborTable, search_in_parallel
from tillwise.hierarchy.row_scan import scan_row
from tillwise.linalg.sparse import CsrArrays
from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.thread_pool import ThreadPool

# A squared distance below this fraction of the squared norm has lost too many digits.
_CANCELLATION_THRESHOLD = 1e-5
# From this density, a column is faster to add as a dense vector, with SIMD instructions.
_MIN_DENSE_COLUMN_DENSITY = 0.2


class InvertedIndex(NamedTuple):
    """A `NeighborIndex` of sparse rows. Row i starts as the cluster in slot i."""

    rows: CsrArrays
    """Shape (n_slots, n_features), with the columns in order of decreasing density."""
    remainders: Array
    """Shape (n_entries,): the rounding error of each value of `rows`."""
    postings: CsrArrays
    """The transpose of `rows`, without the dense columns."""
    dense_columns: Array
    """Shape (n_dense_columns, n_slots): the first columns of `rows`."""
    squared_norms: Array
    """Shape (n_slots,): the squared norm of each centroid."""
    row_slots: Array
    """Shape (n_slots,): the slot of each row's cluster."""
    row_weights: Array
    """Shape (n_slots,): each row's weight in its cluster's centroid."""
    next_rows: Array
    """Shape (n_slots,): a linked list of each cluster's rows, from its slot to NO_INDEX."""
    inactive_slots: Array
    """Shape (n_slots + 1,): a list of the inactive slots. The last entry is its length."""
    mean_posting_cost: float
    """The mean number of postings that a search for one row reads."""

    @classmethod
    def build(cls, rows: Sparse, remainders: Array | None = None) -> Self:
        """Index `rows`, of shape (n_slots, n_features). Empty columns are dropped."""
        n_slots = rows.shape[0]
        _, columns, column_counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
        order = np.argsort(-column_counts, kind="stable")
        # Sort the entries' indices, so that the values and remainders get the same permutation.
        values, csr_arrays = (
            rows.data,
            (np.arange(rows.nnz), np.argsort(order)[columns], rows.indptr),
        )
        rows = sparse.csr_array(csr_arrays, (n_slots, len(order))).sorted_indices()
        remainders = np.zeros(rows.nnz) if remainders is None else remainders[rows.data]
        rows.data = values[rows.data]
        # Centering a full column costs no sparsity, and keeps an offset from causing cancellation.
        for column in range(np.count_nonzero(column_counts == n_slots)):
            entries = rows.indptr[:-1] + column
            values = rows.data[entries]
            centered, errors = _add_exactly(values, -np.median(values))
            # Near the new origin an old remainder is significant, so move it into the value.
            errors += remainders[entries]
            rows.data[entries], remainders[entries] = _add_exactly(centered, errors)
        transposed, min_dense_count = rows.T.tocsr(), _MIN_DENSE_COLUMN_DENSITY * n_slots
        n_dense_columns = np.count_nonzero(column_counts >= min_dense_count)
        posting_cost = float(column_counts @ np.minimum(column_counts, min_dense_count))
        return cls(
            rows=CsrArrays.from_csr(rows),
            remainders=remainders,
            postings=CsrArrays.from_csr(transposed[n_dense_columns:]),
            dense_columns=transposed[:n_dense_columns].toarray(),
            squared_norms=rows.power(2).sum(axis=1),
            row_slots=np.arange(n_slots),
            row_weights=np.ones(n_slots),
            next_rows=np.full(n_slots, NO_INDEX),
            inactive_slots=np.zeros(n_slots + 1, np.int64),
            mean_posting_cost=posting_cost / n_slots,
        )

    @property
    def n_features(self) -> int:
        return len(self.dense_columns) + len(self.postings.indptr) - 1

    def search_neighbors(self, table: NeighborTable, slots: Array, scratch: Array) -> None:
        for slot in slots:
            compute_squared_distances(self, slot, scratch)
            scan_row(table, slot, scratch[: len(self.squared_norms)])

    def merge_clusters(
        self, table: NeighborTable, a: int, b: int, coefficients: LanceWilliamsCoefficients
    ) -> None:
        # A squared norm is the squared distance to the origin, so the same update applies.
        self.squared_norms[a] = merge_distances(
            table.method, coefficients, self.squared_norms[a], self.squared_norms[b]
        )
        self.squared_norms[b] = np.inf
        self.next_rows[_reassign_rows(self, a, a, coefficients.alpha_a)] = b
        _reassign_rows(self, b, a, coefficients.alpha_b)
        self.inactive_slots[self.inactive_slots[-1]] = b
        self.inactive_slots[-1] += 1

    def allocate_scratch(self) -> Array:
        return np.zeros(len(self.squared_norms) + self.n_features)

    def estimate_search_time(self) -> float:
        return 200 + self.mean_posting_cost + len(self.squared_norms)

    def compact_slots(self, table: NeighborTable, pool: ThreadPool) -> tuple[NeighborTable, Self]:
        slots, n_slots = table.find_active_slots(), len(self.squared_norms)
        membership = sparse.csr_array(
            (self.row_weights, (self.row_slots, np.arange(n_slots))), (n_slots, n_slots)
        )
        indptr, indices, data = self.rows
        rows = sparse.csr_array(
            (data, indices.astype(int), indptr.astype(int)), (n_slots, self.n_features)
        )
        centroids = membership[slots] @ rows
        remainders, vector = np.empty(centroids.nnz), np.zeros(self.n_features)
        _compute_remainders(self, slots, CsrArrays.from_csr(centroids), vector, remainders)
        return table.take_slots(slots), self.build(centroids, remainders)

    def search_other_groups(self, table: NeighborTable, slots: Array, pool: ThreadPool) -> None:
        table.distance[slots] = np.inf
        search_in_parallel(table, self, slots, pool)


def _add_exactly(a: Array, b: Array | float) -> tuple[Array, Array]:
    """Return the rounded sum of `a` and `b` and its exact rounding error, by TwoSum."""
    total = a + b
    rounded_b = total - a
    return total, (a - (total - rounded_b)) + (b - rounded_b)


@kernel
def _compute_remainders(
    index: InvertedIndex, slots: Array, centroids: CsrArrays, vector: Array, out: Array
) -> None:
    """Write to `out` the rounding error of each value of `centroids`, whose rows match `slots`.

    `vector` has shape (n_features,), and is zero before and after.
    """
    indptr, indices, data = index.rows
    for row, slot in enumerate(slots):
        for entry in range(indptr[slot], indptr[slot + 1]):
            vector[indices[entry]] = data[entry]
        for entry in range(centroids.indptr[row], centroids.indptr[row + 1]):
            vector[centroids.indices[entry]] -= centroids.data[entry]
        _add_displacement(index, slot, 1.0, vector)
        for entry in range(centroids.indptr[row], centroids.indptr[row + 1]):
            out[entry] = vector[centroids.indices[entry]]
        _flush_vector(index, slot, vector, out[:0])


@inlined
def _add_row_difference(index: InvertedIndex, a: int, b: int, factor: float, vector: Array) -> None:
    """Add `factor` times row `a` minus row `b` to `vector`, subtracting before scaling."""
    indptr, indices, data = index.rows
    entry_a, stop_a = np.int64(indptr[a]), np.int64(indptr[a + 1])
    for entry_b in range(indptr[b], indptr[b + 1]):
        column, difference = indices[entry_b], -data[entry_b]
        while entry_a < stop_a and indices[entry_a] <= column:
            if indices[entry_a] == column:
                difference += data[entry_a]
            else:
                vector[indices[entry_a]] += factor * data[entry_a]
            entry_a += 1
        vector[column] += factor * difference
    for entry in range(entry_a, stop_a):
        vector[indices[entry]] += factor * data[entry]


@inlined
def _add_displacement(index: InvertedIndex, slot: int, sign: float, vector: Array) -> None:
    """Add `sign` times the exact centroid of `slot` minus row `slot` to `vector`."""
    indptr, indices, _ = index.rows
    row = slot
    while row != NO_INDEX:
        factor = sign * index.row_weights[row]
        if row != slot:
            _add_row_difference(index, row, slot, factor, vector)
        for entry in range(indptr[row], indptr[row + 1]):
            vector[indices[entry]] += factor * index.remainders[entry]
        row = index.next_rows[row]


@inlined
def _reassign_rows(index: InvertedIndex, row: int, slot: int, factor: float) -> int:
    """Assign the list from `row` to `slot`, scale its weights, and return its last row."""
    while True:
        index.row_slots[row] = slot
        index.row_weights[row] *= factor
        if index.next_rows[row] == NO_INDEX:
            return row
        row = index.next_rows[row]


@inlined
def _add_centroid(index: InvertedIndex, row: int, vector: Array) -> None:
    """Add the centroid of the list from `row` to `vector`, of shape (n_features,)."""
    indptr, indices, data = index.rows
    while row != NO_INDEX:
        for entry in range(indptr[row], indptr[row + 1]):
            vector[indices[entry]] += index.row_weights[row] * data[entry]
        row = index.next_rows[row]


@inlined
def _flush_vector(index: InvertedIndex, row: int, vector: Array, dot_products: Array) -> float:
    """Zero `vector` in the columns of the list from `row`, and return those values' squared norm.

    Their products with each row are added to `dot_products`, of shape (n_slots,) or empty.
    """
    indptr, indices, _ = index.rows
    squared_norm = 0.0
    while row != NO_INDEX:
        for entry in range(indptr[row], indptr[row + 1]):
            value, vector[indices[entry]] = vector[indices[entry]], 0.0
            squared_norm += value * value
            if value and len(dot_products):
                _add_column(index, int(np.int64(indices[entry])), value, dot_products)
        row = index.next_rows[row]
    return squared_norm


@inlined
def _add_column(index: InvertedIndex, column: int, factor: float, dot_products: Array) -> None:
    """Add `factor` times `column` to `dot_products`, of shape (n_slots,)."""
    if column < len(index.dense_columns):
        dense_column = index.dense_columns[column]
        for row in range(len(dot_products)):
            dot_products[row] += factor * dense_column[row]
    else:
        indptr, rows, data = index.postings
        column -= len(index.dense_columns)
        for entry in range(indptr[column], indptr[column + 1]):
            dot_products[rows[entry]] += factor * data[entry]


@inlined
def compute_squared_distances(index: InvertedIndex, slot: int, scratch: Array) -> None:
    """Write the squared distances from the centroid of `slot` to all others to `scratch`.

    `scratch` has shape (n_slots + n_features,): the output, then a vector that is zero between
    calls.
    """
    out, vector = scratch[: len(index.squared_norms)], scratch[len(index.squared_norms) :]
    out[:] = 0.0
    _add_centroid(index, slot, vector)
    squared_norm = _flush_vector(index, slot, vector, out)
    for row in range(len(out)):
        out[row] *= index.row_weights[row]
    for row in index.inactive_slots[: index.inactive_slots[-1]]:
        out[index.row_slots[row]] += out[row]

    inexact_count = 0
    for candidate in range(len(out)):
        out[candidate] = squared_norm + index.squared_norms[candidate] - 2 * out[candidate]
        inexact_count += out[candidate] < _CANCELLATION_THRESHOLD * squared_norm
    # Recompute those from the difference vector. The distance to `slot` itself is always one.
    for candidate in range(len(out) if inexact_count > 1 else 0):
        if out[candidate] < _CANCELLATION_THRESHOLD * squared_norm and candidate != slot:
            _add_row_difference(index, slot, candidate, 1.0, vector)
            _add_displacement(index, slot, 1.0, vector)
            _add_displacement(index, candidate, -1.0, vector)
            empty = out[:0]
            partial_sum = _flush_vector(index, slot, vector, empty)
            out[candidate] = partial_sum + _flush_vector(index, candidate, vector, empty)
