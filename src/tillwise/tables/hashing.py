"""Row hashes, and factorization of 64-bit keys without sorting.

A hash that crosses a batch, a process or a release must come from `compute_stable_hashes`.
"""

import numpy as np
import polars as pl

from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.jit import kernel
from tillwise.tables.xxh64 import NULL_LENGTH, hash_byte_strings, hash_words

# 2**64 divided by the golden ratio, the multiplier of Fibonacci hashing.
_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SMALL_TABLE_BITS = 17
_TABLE_OVERFLOW = -1


def factorize_keys(keys: Array) -> tuple[Array, Array]:
    """Encode keys as consecutive integers, in order of first appearance.

    Parameters
    ----------
    keys : ndarray of shape (n_rows,)
        Values of any 64-bit dtype.

    Returns
    -------
    codes : ndarray of shape (n_rows,), dtype int32
        The code of each key.
    first_indices : ndarray of shape (n_unique,), dtype int32
        The first row with each code.
    """
    keys = np.require(keys.view(np.uint64), None, ["C", "W"])
    codes, first_indices = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    max_bits = len(keys).bit_length() + 1
    # Most columns have few unique values, so first try a table that fits in the CPU cache.
    for bits in sorted({min(_SMALL_TABLE_BITS, max_bits), max_bits}):
        slots = np.full(1 << bits, NO_INDEX, np.int32)
        unique_count = _insert_keys(keys, slots, np.uint64(64 - bits), codes, first_indices)
        if unique_count != _TABLE_OVERFLOW:
            break
    return codes, first_indices[:unique_count].copy()


def hash_rows(*columns: pl.Series | Array) -> Array:
    """Return a transient uint64 hash of each row, shape (n_rows,), to find equal rows in one call.

    This is polars' hash, which changes between releases: never store, send, sort or sample by it.
    The probability of any collision among a million distinct rows is about 1 in 40 million.
    """
    hashes = pl.Series(columns[0]).hash().to_numpy(writable=True)
    for column in columns[1:]:
        hashes *= _FIBONACCI_MULTIPLIER
        hashes += pl.Series(column).hash().to_numpy()
    return hashes


def compute_stable_hashes(*columns: pl.Series | Array, seed: int | Array = 0) -> Array:
    """Return a uint64 hash of each row, shape (n_rows,), equal on every machine and release.

    Each value is hashed with XXH64, seeded with the hash of the columns before it. `seed`, an
    integer or an earlier result, seeds the first column. A string is hashed as UTF-8, a number as
    a little-endian 64-bit integer or float, and a null as the byte 0xFF.
    """
    hashes = np.full(len(columns[0]), seed, np.uint64)
    for column in columns:
        if len(column) != len(hashes):
            raise ValueError(f"columns have different lengths: {len(hashes)} and {len(column)}.")
        if not isinstance(column, pl.Series):
            hash_words(_convert_to_words(column), hashes)
        elif column.dtype.is_integer() or column.dtype.is_float():
            null_rows = column.is_null().arg_true().to_numpy()
            null_hashes = hashes[null_rows]
            _hash_strings(pl.Series(dtype=pl.String).clear(len(null_rows)), null_hashes)
            hash_words(_convert_to_words(column.fill_null(0).to_numpy()), hashes)
            hashes[null_rows] = null_hashes
        else:
            _hash_strings(column.cast(pl.String), hashes)
    return hashes


def hash_to_uniform(column: pl.Series | Array, seed: int) -> Array:
    """Map each value to a stable pseudorandom number in [0, 1), independently of the other rows."""
    hashes = compute_stable_hashes(column, seed=int(seed) % 2**64)
    uniform: Array = (hashes >> np.uint64(11)) / 2.0**53
    return uniform


def _hash_strings(strings: pl.Series, hashes: Array) -> None:
    data = np.frombuffer(strings.str.join("").cast(pl.Binary).item(), np.uint8)
    lengths = strings.str.len_bytes().cast(pl.Int64).fill_null(NULL_LENGTH)
    hash_byte_strings(data, lengths.to_numpy(writable=True), hashes)


def _convert_to_words(values: Array) -> Array:
    """Return the bits of `values`, widened to 64, as uint64."""
    if values.dtype.kind == "f":
        # Adding 0 turns -0.0 into 0.0. The sign bit of a computed NaN depends on the processor.
        values = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0)
    elif values.dtype.itemsize < 8:
        values = values.astype(np.int64)
    return np.require(values.view(np.uint64), None, ["C", "W"])


@kernel
def _insert_keys(
    keys: Array, slots: Array, shift: np.uint64, codes: Array, first_indices: Array
) -> int:
    """Insert keys into an open-addressing hash table with linear probing.

    Parameters
    ----------
    keys : ndarray of shape (n_rows,), dtype uint64
    slots : ndarray of shape (2 ** (64 - shift),)
        The hash table, filled with `NO_INDEX` on entry. An occupied slot holds a code.
    shift : uint64
        The right shift that reduces a hash to a slot index.
    codes, first_indices : ndarray of shape (n_rows,)
        The outputs of `factorize_keys`.

    Returns
    -------
    int
        The number of unique keys, or `_TABLE_OVERFLOW` if the load factor exceeds one half.
    """
    unique_count, slot_mask = 0, np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        slot = (keys[row] * _FIBONACCI_MULTIPLIER) >> shift
        while slots[slot] >= 0 and keys[first_indices[slots[slot]]] != keys[row]:
            slot = (slot + np.uint64(1)) & slot_mask
        if slots[slot] < 0:
            if 2 * unique_count > len(slots):
                return _TABLE_OVERFLOW
            slots[slot], first_indices[unique_count] = unique_count, row
            unique_count += 1
        codes[row] = slots[slot]
    return unique_count
