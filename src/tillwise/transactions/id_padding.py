"""Detect and remove zero padding that differs between the sources of an id column."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import polars as pl

# The number of distinct numbers that a sketch keeps for each source.
_SKETCH_SIZE = 200
_SKETCH_SCHEMA = pl.Schema({"source_index": pl.Int64, "number": pl.Int128, "id": pl.String})


def strip_leading_zeros(ids: pl.Series) -> pl.Series:
    """Remove the leading zeros of the all-digit `ids`. "000" becomes "0"."""
    if not ids.str.starts_with("0").any():
        return ids
    return ids.str.replace(r"^0+([0-9]+)$", "$1")


def sketch_digit_ids(ids: pl.Series, source_index: int) -> pl.DataFrame:
    """Return a bottom-k sketch: the smallest numbers in `ids`, each with all its spellings."""
    numbers = ids.cast(pl.Int128, strict=False)
    if not numbers.count():
        return _SKETCH_SCHEMA.to_frame()
    # The cast also accepts a sign, which sorts before every digit.
    rows = pl.DataFrame({"number": numbers, "id": ids}).filter(numbers.is_not_null() & (ids >= "0"))
    number = pl.col("number")
    rows = rows.filter(number <= number.unique().bottom_k(_SKETCH_SIZE).max())
    rows = rows.select(pl.lit(source_index, pl.Int64).alias("source_index"), "number", "id")
    return rows.unique().sort(_SKETCH_SCHEMA.names())


def merge_sketches(sketches: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return the sketch of all the ids of `sketches`, however they were split into batches."""
    rows = pl.concat([_SKETCH_SCHEMA.to_frame(), *sketches]).unique()
    rank = pl.col("number").rank("dense").over("source_index")
    return rows.filter(rank <= _SKETCH_SIZE).sort(_SKETCH_SCHEMA.names())


def find_padding_conflict(sketch: pl.DataFrame) -> tuple[str, str] | None:
    """Return two spellings of one number that share no source, the longer first, if any.

    A source that has both "007" and "7" shows that they are different ids.
    """
    sources: dict[int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for source_index, number, spelling in sketch.sort("number").iter_rows():
        sources[number][spelling].add(source_index)
    for sources_by_spelling in sources.values():
        for longer, shorter in combinations(sorted(sources_by_spelling, key=len, reverse=True), 2):
            if sources_by_spelling[longer].isdisjoint(sources_by_spelling[shorter]):
                return longer, shorter
    return None
