"""Detection and removal of zero padding."""

import numpy as np
import polars as pl
import pytest

from tillwise.transactions.id_padding import (
    find_padding_conflict,
    merge_sketches,
    sketch_digit_ids,
    strip_leading_zeros,
)


def test_only_all_digit_ids_are_stripped():
    ids = pl.Series(["007", "000", "0", "07A", "100", None])
    assert strip_leading_zeros(ids).to_list() == ["7", "0", "0", "07A", "100", None]


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ([["7", "C1"], ["007", None]], ("007", "7")),
        ([["7", "007"], ["7"]], None),
        ([["007"], ["007", "8"]], None),
        ([["+7", "-7"], ["7"], ["C7"]], None),
        ([], None),
    ],
)
def test_conflict_needs_spellings_that_share_no_source(sources, expected):
    sketches = [sketch_digit_ids(pl.Series(ids), index) for index, ids in enumerate(sources)]
    assert find_padding_conflict(merge_sketches(sketches)) == expected


def test_sketch_does_not_depend_on_batches_or_order():
    ids = pl.Series(np.random.default_rng(0).integers(0, 900, 3000)).cast(pl.String).str.zfill(4)
    sketches = [sketch_digit_ids(ids.reverse()[start::7], 0) for start in range(7)]
    assert merge_sketches(sketches).equals(sketch_digit_ids(ids, 0))
