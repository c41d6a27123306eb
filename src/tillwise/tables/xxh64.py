"""Kernels for the XXH64 hash, over arrays of byte strings and of 64-bit words.

The specification is https://github.com/Cyan4973/xxHash/blob/dev/doc/xxhash_spec.md.
"""

import numpy as np

from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel

# The length that marks a null.
NULL_LENGTH = -1
# A null is hashed as this one byte, which occurs in no UTF-8 string.
_NULL_BYTE = np.uint64(0xFF)

_PRIME_1 = np.uint64(0x9E3779B185EBCA87)
_PRIME_2 = np.uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3 = np.uint64(0x165667B19E3779F9)
_PRIME_4 = np.uint64(0x85EBCA77C2B2AE63)
_PRIME_5 = np.uint64(0x27D4EB2F165667C5)
_STRIPE_BYTES = 32


@kernel
def hash_byte_strings(data: Array, lengths: Array, hashes: Array) -> None:
    """Replace each of `hashes` by the XXH64 of a byte string, with the old value as the seed.

    `data` holds the concatenated strings as uint8. `lengths` has shape (n_rows,), like `hashes`.
    """
    offset = 0
    for row in range(len(lengths)):
        if lengths[row] == NULL_LENGTH:
            state = _consume_byte(hashes[row] + _PRIME_5 + np.uint64(1), _NULL_BYTE)
        else:
            state = _consume_bytes(hashes[row], data, offset, offset + lengths[row])
            offset += lengths[row]
        hashes[row] = _apply_avalanche(state)


@kernel
def hash_words(words: Array, hashes: Array) -> None:
    """Hash like `hash_byte_strings`, with each of `words` (uint64) as 8 little-endian bytes."""
    for row in range(len(words)):
        state = _consume_word(hashes[row] + _PRIME_5 + np.uint64(8), words[row])
        hashes[row] = _apply_avalanche(state)


@inlined
def _consume_bytes(seed: np.uint64, data: Array, start: int, stop: int) -> np.uint64:
    """Return the state after ``data[start:stop]``."""
    offset = stop - (stop - start) % _STRIPE_BYTES
    state = _consume_stripes(seed, data, start, offset) if offset > start else seed + _PRIME_5
    state += np.uint64(stop - start)
    while offset + 8 <= stop:
        state = _consume_word(state, _read_little_endian(data, offset, 8))
        offset += 8
    if offset + 4 <= stop:
        state ^= _read_little_endian(data, offset, 4) * _PRIME_1
        state = _rotate_left(state, 23) * _PRIME_2 + _PRIME_3
        offset += 4
    for index in range(offset, stop):
        state = _consume_byte(state, _read_little_endian(data, index, 1))
    return state


@inlined
def _consume_stripes(seed: np.uint64, data: Array, start: int, stop: int) -> np.uint64:
    lanes = seed + _PRIME_1 + _PRIME_2, seed + _PRIME_2, seed, seed - _PRIME_1
    for offset in range(start, stop, _STRIPE_BYTES):
        lanes = (
            _apply_round(lanes[0], _read_little_endian(data, offset, 8)),
            _apply_round(lanes[1], _read_little_endian(data, offset + 8, 8)),
            _apply_round(lanes[2], _read_little_endian(data, offset + 16, 8)),
            _apply_round(lanes[3], _read_little_endian(data, offset + 24, 8)),
        )
    state = _rotate_left(lanes[0], 1) + _rotate_left(lanes[1], 7)
    state += _rotate_left(lanes[2], 12) + _rotate_left(lanes[3], 18)
    for lane in lanes:
        state = (state ^ _apply_round(np.uint64(0), lane)) * _PRIME_1 + _PRIME_4
    return state


@inlined
def _consume_word(state: np.uint64, word: np.uint64) -> np.uint64:
    return _rotate_left(state ^ _apply_round(np.uint64(0), word), 27) * _PRIME_1 + _PRIME_4


@inlined
def _consume_byte(state: np.uint64, byte: np.uint64) -> np.uint64:
    return _rotate_left(state ^ (byte * _PRIME_5), 11) * _PRIME_1


@inlined
def _apply_round(accumulator: np.uint64, word: np.uint64) -> np.uint64:
    return _rotate_left(accumulator + word * _PRIME_2, 31) * _PRIME_1


@inlined
def _apply_avalanche(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(33))) * _PRIME_2
    state = (state ^ (state >> np.uint64(29))) * _PRIME_3
    return state ^ (state >> np.uint64(32))


@inlined
def _rotate_left(word: np.uint64, bit_count: int) -> np.uint64:
    return (word << np.uint64(bit_count)) | (word >> np.uint64(64 - bit_count))


@inlined
def _read_little_endian(data: Array, offset: int, byte_count: int) -> np.uint64:
    word = np.uint64(0)
    for index in range(byte_count):
        # An unsigned index needs no wraparound check, so LLVM can merge the loads.
        word |= np.uint64(data[np.uint64(offset + index)]) << np.uint64(8 * index)
    return word
