"""Pairwise distances, for the linkage methods that need a distance matrix."""

import numpy as np
from scipy import sparse

from tillwise.hierarchy.condensed import compute_row_offsets
from tillwise.hierarchy.distance_matrix import RowFiller, require_matrix_memory
from tillwise.hierarchy.inverted_index import InvertedIndex, compute_squared_distances
from tillwise.hierarchy.metrics import FittedMetric
from tillwise.hierarchy.panel_layout import PANEL_WIDTH, SIMD_WIDTH
from tillwise.hierarchy.validation import require_distances
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.runtime.jit import kernel
from tillwise.runtime.simd import load, pad_to_simd_width, sqrt, store, zeros
from tillwise.runtime.thread_pool import ThreadPool, split_by_cost


def make_condensed_filler(condensed: Array, n_samples: int, square_entries: bool) -> RowFiller:
    """Return a function that expands rows of `condensed` into a square matrix."""
    row_offsets = compute_row_offsets(n_samples)
    return lambda start, stop, matrix: _fill_from_condensed(
        start, stop, condensed, row_offsets, square_entries, matrix
    )


def make_euclidean_filler(rows: DenseOrSparse, take_sqrt: bool) -> RowFiller:
    """Return a function that writes squared Euclidean distances or, with `take_sqrt`, roots."""
    if sparse.issparse(rows):
        index = InvertedIndex.build(rows)
        return lambda start, stop, matrix: _fill_from_sparse(
            start, stop, index, index.allocate_scratch(), take_sqrt, matrix
        )
    n_samples, n_features = rows.shape
    padded_rows = np.pad(rows, [(0, -n_samples % PANEL_WIDTH), (0, 0)])
    panels = padded_rows.reshape(-1, PANEL_WIDTH, n_features).transpose(0, 2, 1)
    panels = pad_to_simd_width(panels.reshape(-1, PANEL_WIDTH), float)
    return lambda start, stop, matrix: _fill_from_dense(
        start, stop, rows, panels, take_sqrt, matrix
    )


def compute_condensed_distances(metric: FittedMetric, indices: Array, pool: ThreadPool) -> Array:
    """Return the condensed distance matrix of ``metric.rows[indices]``."""
    rows, row_offsets = metric.rows[indices], compute_row_offsets(len(indices))
    require_matrix_memory(len(indices), copies=1.5)
    n_pairs = row_offsets[-1]
    condensed = np.empty(n_pairs)

    def fill_block(start: int, stop: int) -> None:
        progress.report_stage("Measuring distances", row_offsets[start] / n_pairs)
        block = metric.compute_distances(rows[start:stop], rows[start + 1 :])
        require_distances(np.triu(block), indices[start:stop], indices[start + 1 :])
        for row, distances in enumerate(block, start):
            condensed[row_offsets[row] : row_offsets[row + 1]] = distances[row - start :]

    if callable(metric.metric):
        # A user's callable may not be thread-safe, and must be called only once per pair.
        for row in range(len(indices) - 1):
            fill_block(row, row + 1)
    else:
        pool.map(fill_block, split_by_cost(row_offsets[:-1], min(n_pairs / 8, 2e7 / rows.shape[1])))
    return condensed


@kernel
def _fill_from_condensed(
    start: int, stop: int, condensed: Array, row_offsets: Array, square_entries: bool, matrix: Array
) -> None:
    """Copy rows `start` to `stop` into `matrix`, of shape (n_samples, padded n_samples).

    `row_offsets` has shape (n_samples + 1,). The diagonal is set to infinity.
    """
    # These rows' entries are adjacent in each earlier condensed row. Eight fill a cache line.
    for first_column in range(0, stop, 8):
        for row in range(max(start, first_column), stop):
            out = matrix[row]
            for column in range(np.uint64(first_column), np.uint64(min(first_column + 8, row))):
                distance = condensed[np.uint64(row_offsets[column] + row - 1) - column]
                out[column] = distance * distance if square_entries else distance
    for row in range(start, stop):
        source, out = condensed[row_offsets[row] : row_offsets[row + 1]], matrix[row, row + 1 :]
        matrix[row, row] = np.inf
        for offset in range(len(source)):
            out[offset] = source[offset] * source[offset] if square_entries else source[offset]


@kernel
def _fill_from_dense(
    start: int, stop: int, rows: Array, panels: Array, take_sqrt: bool, matrix: Array
) -> None:
    """Compute rows `start` to `stop` of `matrix`, of shape (n_samples, padded n_samples).

    `rows` has shape (n_samples, n_features). `panels` holds the same values, with shape
    (n_panels·n_features, PANEL_WIDTH).
    """
    n_samples, n_features = rows.shape
    block_size = max(1, 4096 // (n_features * PANEL_WIDTH)) * PANEL_WIDTH
    for block_start in range(0, n_samples, block_size):
        for row in range(start, stop):
            for column in range(block_start, min(block_start + block_size, n_samples), PANEL_WIDTH):
                distances, offset = zeros(panels, SIMD_WIDTH), column // PANEL_WIDTH * n_features
                for axis in range(n_features):
                    difference = load(panels, offset + axis, SIMD_WIDTH) - rows[row, axis]
                    distances += difference * difference
                store(matrix[row], column, sqrt(distances) if take_sqrt else distances)


@kernel
def _fill_from_sparse(
    start: int, stop: int, index: InvertedIndex, scratch: Array, take_sqrt: bool, matrix: Array
) -> None:
    """Compute rows `start` to `stop` of `matrix`, of shape (n_samples, padded n_samples)."""
    for row in range(start, stop):
        compute_squared_distances(index, row, scratch)
        distances, out = scratch[: len(matrix)], matrix[row]
        for column in range(len(distances)):
            out[column] = np.sqrt(distances[column]) if take_sqrt else distances[column]
