"""Input validation: convert to the kernels' format, or report the invalid row and value."""

from collections.abc import Sequence
from math import isqrt

import numpy as np
from scipy import sparse

from tillwise.errors import InputError
from tillwise.hierarchy.condensed import compute_row_offsets
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.runtime.jit import kernel
from tillwise.runtime.thread_pool import ThreadPool, split_evenly

# A sum of very many squares of this value is still finite.
_MAX_MAGNITUDE = 1e145


def validate_rows(rows: DenseOrSparse, pool: ThreadPool) -> DenseOrSparse:
    """Return `rows` as a C-contiguous float64 array, or as a canonical CSR copy."""
    if rows.ndim != 2:
        raise InputError(
            f"Expected rows or a condensed matrix, got an array of {rows.ndim} dimensions."
        )
    if rows.shape[0] < 2 or not rows.shape[1]:
        raise InputError(f"Clustering needs two rows and a column, got shape {rows.shape}.")
    if sparse.issparse(rows):
        rows = sparse.csr_array(rows, dtype=float, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        if (index := _find_first_invalid(rows.data, -_MAX_MAGNITUDE, pool)) is not None:
            row = np.searchsorted(rows.indptr, index, side="right") - 1
            raise _make_value_error(f"Row {row}, column {rows.indices[index]}", rows.data[index])
        return rows
    rows = as_read_only(rows)
    if (index := _find_first_invalid(rows.reshape(-1), -_MAX_MAGNITUDE, pool)) is not None:
        location = "Row {}, column {}".format(*divmod(index, rows.shape[1]))
        raise _make_value_error(location, rows.flat[index])
    return rows


def validate_condensed(condensed: Array, pool: ThreadPool) -> tuple[Array, int]:
    """Return `condensed` as a contiguous float64 array, and its number of samples."""
    n_samples = (1 + isqrt(1 + 8 * len(condensed))) // 2
    n_pairs = n_samples * (n_samples - 1) // 2
    if n_pairs != len(condensed) or n_samples < 2:
        raise InputError(
            f"A condensed matrix cannot have {len(condensed):,} entries: it has n(n − 1)/2, such "
            f"as {n_pairs + n_samples:,} for {n_samples + 1:,} points. "
            "Pass rows as a 2-dimensional array."
        )
    condensed = as_read_only(condensed)
    if (index := _find_first_invalid(condensed, 0.0, pool)) is not None:
        row_offsets = compute_row_offsets(n_samples)
        row = int(np.searchsorted(row_offsets, index, side="right")) - 1
        require_distances(condensed[None, [index]], [row], [row + 1 + index - row_offsets[row]])
    return condensed, n_samples


def require_distances(
    distances: Array, row_indices: Array | Sequence[int], column_indices: Array | Sequence[int]
) -> None:
    """Raise `InputError` if an entry of `distances` is negative or fails `require_finite`."""
    if distances.min() >= 0 and distances.max() < _MAX_MAGNITUDE:
        return
    require_finite(distances, row_indices, column_indices)
    row, column = np.argwhere(distances < 0)[0]
    raise InputError(
        f"The distance between rows {row_indices[row]} and {column_indices[column]} is "
        f"{distances[row, column]:g}. Distances must not be negative."
    )


def require_finite(
    distances: Array, row_indices: Array | Sequence[int], column_indices: Array | Sequence[int]
) -> None:
    """Raise `InputError` if an entry of `distances` is NaN, infinite or too large.

    `row_indices` and `column_indices` map the two axes of `distances` to the user's rows.
    """
    invalid_entries = np.argwhere(~(np.abs(distances) < _MAX_MAGNITUDE))
    if len(invalid_entries):
        row, column = invalid_entries[0]
        location = f"The distance between rows {row_indices[row]} and {column_indices[column]}"
        raise _make_value_error(location, distances[row, column])


def as_read_only(values: Array) -> Array:
    """Return `values` as a read-only, C-contiguous float64 array.

    numba compiles separately for writable arrays, so marking every input avoids a second version.
    """
    view = np.require(values, float, ["C", "A"]).view(np.ndarray)
    view.flags.writeable = False
    return view


def _make_value_error(location: str, value: float) -> InputError:
    text = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    return InputError(
        f"{location} is {text}. Values must be finite, and under {_MAX_MAGNITUDE:g} in magnitude."
    )


def _find_first_invalid(values: Array, min_value: float, pool: ThreadPool) -> int | None:
    """Return the index of the first of `values` that is NaN, too large or below `min_value`."""
    blocks = split_evenly(len(values), 1 << 22)
    invalid_counts = pool.map(_count_invalid, blocks, as_read_only(values), min_value)
    for (start, stop), invalid_count in zip(blocks, invalid_counts, strict=True):
        if invalid_count:
            block = values[start:stop]
            return start + int(np.argmin((np.abs(block) < _MAX_MAGNITUDE) & (block >= min_value)))
    return None


@kernel
def _count_invalid(start: int, stop: int, values: Array, min_value: float) -> int:
    """Count the invalid entries in a block of `values`, of shape (n_values,)."""
    block, invalid_count = values[start:stop], 0
    for index in range(len(block)):
        invalid_count += not (abs(block[index]) < _MAX_MAGNITUDE) & (block[index] >= min_value)
    return invalid_count
