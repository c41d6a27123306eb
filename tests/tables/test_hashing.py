"""The stable hash, against published test vectors and a pure-Python XXH64."""

import struct
from itertools import count

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tillwise
from tillwise.tables.hashing import compute_stable_hashes, hash_to_uniform
from tillwise.transactions.basket_runs import compute_basket_keys, compute_shard_indices
from tillwise.transactions.lines import ParsedLines

MASK = 2**64 - 1
P1, P2, P3 = 11400714785074694791, 14029467366897019727, 1609587929392839161
P4, P5 = 9650029242287828579, 2870177450012600261


def rotate_left(value, bit_count):
    value &= MASK
    return (value << bit_count | value >> 64 - bit_count) & MASK


def apply_round(accumulator, word):
    return rotate_left(accumulator + word * P2, 31) * P1 & MASK


def compute_xxh64(data, seed=0):
    length, state = len(data), seed + P5
    if length >= 32:
        lanes = [seed + P1 + P2, seed + P2, seed, seed - P1]
        while len(data) >= 32:
            words, data = struct.unpack("<4Q", data[:32]), data[32:]
            lanes = list(map(apply_round, lanes, words, strict=True))
        state = sum(map(rotate_left, lanes, (1, 7, 12, 18), strict=True))
        for lane in lanes:
            state = (state ^ apply_round(0, lane)) * P1 + P4
    state += length
    while len(data) >= 8:
        word, data = int.from_bytes(data[:8], "little"), data[8:]
        state = rotate_left(state ^ apply_round(0, word), 27) * P1 + P4
    if len(data) >= 4:
        word, data = int.from_bytes(data[:4], "little"), data[4:]
        state = rotate_left(state ^ word * P1, 23) * P2 + P3
    for byte in data:
        state = rotate_left(state ^ byte * P5, 11) * P1
    for shift, multiplier in (33, P2), (29, P3), (32, 1):
        state &= MASK
        state = (state ^ state >> shift) * multiplier
    return state


@pytest.mark.parametrize(
    ("text", "seed", "expected"),
    [
        ("", 0, 0xEF46DB3751D8E999),
        ("a", 0, 0xD24EC4F1A98C6E5B),
        ("abc", 0, 0x44BC2CF5AD770999),
        ("xxhash", 20141025, 0xB559B98D844E0635),
        ("Nobody inspects the spammish repetition", 0, 0xFBCEA83C8A378BF1),
    ],
)
def test_hash_matches_published_vectors(text, seed, expected):
    assert compute_xxh64(text.encode(), seed) == expected
    assert compute_stable_hashes(pl.Series([text]), seed=seed).tolist() == [expected]


def test_chained_columns_match_oracle():
    rng = np.random.default_rng(0)
    texts = [None, *("".join(rng.choice([*"abc01 é店🛒"], length)) for length in range(100)), None]
    integers = rng.integers(-(2**63), 2**63, len(texts))
    expected = [
        compute_xxh64(
            b"\xff" if text is None else text.encode(), compute_xxh64(struct.pack("<q", integer))
        )
        for text, integer in zip(texts, integers, strict=True)
    ]
    chunks = pl.concat([pl.Series(texts[:40]), pl.Series(texts[40:])], rechunk=False)
    assert compute_stable_hashes(integers, chunks).tolist() == expected
    assert compute_stable_hashes(integers[7:], chunks[7:]).tolist() == expected[7:]


@pytest.mark.parametrize(
    ("column", "encodings"),
    [
        (pl.Series([], dtype=pl.String), []),
        (pl.Series([None, None]), [b"\xff", b"\xff"]),
        (pl.Series([None, ""], dtype=pl.Categorical), [b"\xff", b""]),
        (pl.Series([None, 0, -1], dtype=pl.Int8), [b"\xff", bytes(8), b"\xff" * 8]),
        (np.array([-0.0, 1.5], np.float32), [bytes(8), struct.pack("<d", 1.5)]),
    ],
)
def test_values_are_hashed_in_documented_encoding(column, encodings):
    assert compute_stable_hashes(column).tolist() == list(map(compute_xxh64, encodings))


def test_uniform_values_are_pinned_and_independent_across_seeds():
    ids = pl.Series(range(10_000)).cast(pl.String)
    first, second = hash_to_uniform(ids, 0), hash_to_uniform(ids, np.int64(1))
    assert second[7] == (compute_xxh64(b"7", 1) >> 11) / 2**53
    assert np.histogram2d(first, second, 2)[0] == pytest.approx(2500, abs=150)


def test_shard_depends_on_customer_or_on_anonymous_basket():
    receipts = np.arange(3000)
    keys = compute_basket_keys(pl.Series(["a", "abc", None] * 1000), [receipts])
    shards = compute_shard_indices(keys, 7)
    assert len(set(keys)) == len(receipts)
    assert set(shards[0::3]) == {0xD24E % 7}
    assert set(shards[1::3]) == {0x44BC % 7}
    assert np.bincount(shards[2::3]) == pytest.approx(1000 / 7, abs=45)


def test_result_is_unchanged_if_polars_hash_differs_between_batches(
    transactions, tmp_path, use_small_batches, monkeypatch
):
    use_small_batches(30_000)
    lines, paths = transactions.lines, [tmp_path / "a.csv", tmp_path / "b.csv"]
    # The files overlap, so the content hashes of their receipts must agree too.
    lines[: lines.height * 2 // 3].write_csv(paths[0])
    lines[lines.height // 3 :].write_csv(paths[1])
    expected = tillwise.segment(paths, k=4, threads=1)

    hash_series, parse_batch, seeds, seed = pl.Series.hash, ParsedLines.from_table, count(1), 0

    def parse_with_new_seed(*arguments):
        nonlocal seed
        seed = next(seeds)
        return parse_batch(*arguments)

    monkeypatch.setattr(pl.Series, "hash", lambda series: hash_series(series, seed))
    monkeypatch.setattr(ParsedLines, "from_table", parse_with_new_seed)
    result = tillwise.segment(paths, k=4, threads=1)
    assert seed > 2
    assert_frame_equal(result.customers, expected.customers, check_exact=True)
    assert result.summary == expected.summary
