"""Hash-partition aggregated batches, so that each customer's baskets are in one shard."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.tables.categorical import get_indexer, take_with_fill
from tillwise.transactions.aggregation import BatchAggregate
from tillwise.transactions.basket_runs import compute_shard_indices


class ProductLookup(NamedTuple):
    """The global product index of each entry of a batch."""

    product_count: int
    analysis_keys: pl.Series
    """Every distinct spelling of an analysis key in the batches, shape (n_spellings,)."""
    product_indices: Array
    """The product index of each spelling, or `NO_INDEX`, shape (n_spellings,)."""
    non_product_entries: pl.DataFrame
    """The `code` and `analysis_key`, as spelled in the batches, of what is not a product."""

    def get_indices(self, product_counts: pl.DataFrame) -> Array:
        """Return the product index of each row of `product_counts`, or `NO_INDEX`."""
        spellings = get_indexer(self.analysis_keys, product_counts["analysis_key"])
        indices = take_with_fill(self.product_indices, spellings, NO_INDEX)
        if self.non_product_entries.height:
            non_products = product_counts.with_row_index().join(
                self.non_product_entries, ["code", "analysis_key"], "semi", nulls_equal=True
            )
            indices[non_products["index"].to_numpy()] = NO_INDEX
        return indices


class ShufflePartition(NamedTuple):
    """One batch's runs for one shard, with global product and group indices."""

    runs: pl.DataFrame
    """The same columns as `BatchAggregate.runs`."""
    counts: Sparse
    """Shape (n_runs, n_products)."""


def partition_by_customer(
    aggregates: list[BatchAggregate],
    shard_count: int,
    products: ProductLookup,
    group_lookup: pl.DataFrame,
) -> list[list[ShufflePartition]]:
    """Split `aggregates` by a hash of the customer id, or of the basket for anonymous runs.

    Parameters
    ----------
    aggregates : list of BatchAggregate
        The batches to split.
    shard_count : int
        The number of shards.
    products : ProductLookup
        The global product indices. The lines of non-products are dropped, but not their spend.
    group_lookup : polars.DataFrame
        The global `group_index` of each combination of group values.

    Returns
    -------
    list of list of ShufflePartition
        For each shard, one partition per aggregate.
    """
    shards: list[list[ShufflePartition]] = [[] for _ in range(shard_count)]
    for aggregate in aggregates:
        runs, counts = _remap_to_global_indices(aggregate, products, group_lookup)
        if shard_count == 1:
            shards[0].append(ShufflePartition(runs, counts))
            continue
        shard_indices = compute_shard_indices(runs["basket_key"].to_numpy(), shard_count)
        order = np.argsort(shard_indices, kind="stable")
        runs, counts = runs.rechunk()[order], counts[order]
        stops = np.bincount(shard_indices, minlength=shard_count).cumsum().tolist()
        for partitions, (start, stop) in zip(shards, pairwise([0, *stops]), strict=True):
            partitions.append(ShufflePartition(runs[start:stop], counts[start:stop]))
    return shards


def _remap_to_global_indices(
    aggregate: BatchAggregate, products: ProductLookup, group_lookup: pl.DataFrame
) -> ShufflePartition:
    statistics, runs, counts = aggregate.statistics, aggregate.runs, aggregate.counts
    group_values = statistics.group_counts.drop("usable_line_count")
    group_indices = group_values.join(
        group_lookup, group_values.columns, "left", nulls_equal=True, maintain_order="left"
    )["group_index"]
    runs = runs.with_columns(group_index=group_indices.gather(runs["group_index"]))
    entry_indices = products.get_indices(statistics.product_counts)
    data, indices, indptr = counts.data, entry_indices.take(counts.indices), counts.indptr
    if statistics.product_counts["usable_line_count"].filter(entry_indices == NO_INDEX).sum():
        # `counts` stores one value for each usable line.
        is_product = indices != NO_INDEX
        dropped_before = np.searchsorted(np.flatnonzero(~is_product), indptr).astype(indptr.dtype)
        data, indices, indptr = data[is_product], indices[is_product], indptr - dropped_before
        runs = runs.with_columns(
            line_count=pl.Series(np.diff(indptr), dtype=runs.schema["line_count"])
        )
    shape = len(runs), products.product_count
    return ShufflePartition(runs, sparse.csr_array((data, indices, indptr), shape))
