"""Find the receipts that overlapping exports repeat.

A receipt in two files is either repeated or split between them. One receipt cannot always tell,
but a pair of files can: where they overlap, most receipts that they share have equal contents.
"""

import numpy as np
import polars as pl

from tillwise.runtime.array_types import Array

_PAIR = ["first_source", "second_source"]


def find_shared_receipts(
    runs: pl.DataFrame, row_indices: Array, first_indices: Array
) -> pl.DataFrame:
    """Compare each further copy of a shard's receipts with the copy to keep.

    `row_indices` gives the basket row of each of the `runs`, and `first_indices` each row's first
    run. The result has `basket_key`, `source_index`, the pair of sources, and `is_equal`.
    """
    sources = runs["source_index"].to_numpy()
    shared_keys = runs["basket_key"].filter(sources != sources[first_indices][row_indices])
    kept_source = pl.col("source_index").first().over("basket_key")
    return (
        runs.lazy()
        .filter(pl.col("basket_key").is_in(shared_keys.implode()))
        .group_by("basket_key", "source_index")
        .agg(pl.sum("content_hash", "read_line_count", "spend"))
        # The longest copy is complete, and the lowest spend reflects any later cancellation.
        .sort(
            "read_line_count",
            "spend",
            "content_hash",
            "source_index",
            descending=[True, False, False, False],
        )
        .with_columns(
            kept_source=kept_source,
            is_equal=pl.col("content_hash") == pl.col("content_hash").first().over("basket_key"),
        )
        .filter(pl.col("source_index") != pl.col("kept_source"))
        .select(
            "basket_key",
            "source_index",
            "is_equal",
            first_source=pl.min_horizontal("source_index", "kept_source"),
            second_source=pl.max_horizontal("source_index", "kept_source"),
        )
        .collect()
    )


def count_shared_receipts(shared_receipts: pl.DataFrame) -> pl.DataFrame:
    """Count the shared and the equal receipts of each pair of sources."""
    return shared_receipts.group_by(_PAIR).agg(shared=pl.len(), equal=pl.sum("is_equal"))


def find_overlapping_pairs(counts: pl.DataFrame) -> pl.DataFrame:
    """Return the pairs of sources that overlap, from every shard's `count_shared_receipts`."""
    totals = counts.group_by(_PAIR).sum()
    return totals.filter(2 * pl.col("equal") >= pl.col("shared")).select(_PAIR)


def list_duplicate_receipts(shared_receipts: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the `source_index` and `basket_key` of each copy to leave out."""
    return shared_receipts.join(pairs, _PAIR, "semi").select("source_index", "basket_key")


def match_duplicates(duplicates: pl.DataFrame, source_index: int, basket_keys: Array) -> Array:
    """Return the mask of the `basket_keys` that are among one source's `duplicates`."""
    keys = duplicates.filter(source_index=source_index)["basket_key"]
    return pl.Series(basket_keys).is_in(keys.implode()).to_numpy()


def hash_contents(line_hashes: Array, run_starts: Array) -> Array:
    """Return a hash of each run that adds up over runs, so that line order does not matter."""
    # With 40 bits a line, a receipt's sum cannot overflow.
    hashes: Array = np.add.reduceat(line_hashes >> np.uint64(24), run_starts)
    return hashes
