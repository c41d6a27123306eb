"""Duplicate rows, found with a linear-probing hash table.

Merging duplicates before clustering removes their ties from every neighbor search.
"""

import numpy as np
from scipy import sparse

from tillwise.runtime.array_types import NO_INDEX, Array, DenseOrSparse
from tillwise.runtime.jit import kernel

# 2⁶⁴ divided by the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_first_duplicates(rows: DenseOrSparse) -> Array:
    """Return, for each row, the index of the first row that equals it.

    Parameters
    ----------
    rows : ndarray or csr_array of shape (n_samples, n_features)
        Sparse rows must be in canonical format.

    Returns
    -------
    first_indices : ndarray of shape (n_samples,)
    """
    n_samples = rows.shape[0]
    if sparse.issparse(rows):
        words = np.column_stack([rows.indices, rows.data])
        row_offsets = 2 * rows.indptr.astype(np.int64)
    else:
        # Adding zero turns −0 into 0, so that equal numbers have equal bits.
        words = np.add(rows, 0.0, order="C")
        row_offsets = np.arange(n_samples + 1) * rows.shape[1]
    first_indices = np.empty(n_samples, np.int64)
    buckets = np.full(2 << n_samples.bit_length(), NO_INDEX)
    _insert_rows(words.reshape(-1).view(np.uint64), row_offsets, buckets, first_indices)
    return first_indices


@kernel
def _insert_rows(words: Array, row_offsets: Array, buckets: Array, first_indices: Array) -> None:
    """Insert each row into the hash table `buckets`, whose length is a power of two.

    `words` holds the rows' bits as uint64, delimited by `row_offsets` of shape (n_samples + 1,).
    `first_indices`, of shape (n_samples,), receives the result.
    """
    for row in range(len(first_indices)):
        row_words, row_hash = words[row_offsets[row] : row_offsets[row + 1]], _HASH_MULTIPLIER
        for word in row_words:
            row_hash = (row_hash ^ word ^ (word >> np.uint64(32))) * _HASH_MULTIPLIER
            row_hash ^= row_hash >> np.uint64(29)
        bucket = np.int64(row_hash >> np.uint64(8)) & (len(buckets) - 1)
        while True:
            if buckets[bucket] < 0:
                buckets[bucket] = row
            stored_words = words[row_offsets[buckets[bucket]] : row_offsets[buckets[bucket] + 1]]
            is_equal = len(stored_words) == len(row_words)
            for index in range(len(row_words) if is_equal and buckets[bucket] != row else 0):
                is_equal &= row_words[index] == stored_words[index]
            if is_equal:
                break
            bucket = (bucket + 1) & (len(buckets) - 1)
        first_indices[row] = buckets[bucket]
