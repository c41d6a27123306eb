"""Assign all customers to segments and build their tables. `segment` and `assign` share this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tillwise.commands.result_tables import build_segment_columns
from tillwise.commands.segment.aggregates import AssignedShard, ScoredShard
from tillwise.commands.segment.confidence import CONFIDENCE_LEVELS, MIN_PURCHASES
from tillwise.commands.segment.dataset import SegmentDataset
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.segment.recommendations import recommend_products
from tillwise.commands.segment.summary import FitSettings, RunSettings
from tillwise.factorization.projection import Projector
from tillwise.options import CustomerOptions
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import Shards
from tillwise.tables.distributed import AnyTable, combine_partitions
from tillwise.transactions.aggregation import NO_DAY
from tillwise.transactions.masking import mask_product_list


@dataclass(frozen=True)
class CustomerAssignment:
    """The segment of every customer in a dataset."""

    dataset: SegmentDataset
    shards: Shards[AssignedShard]
    component_order: Array
    """Shape (n_segments,): the index of each segment among the fitted components."""
    projector: Projector
    """With its components in segment order."""

    def build_customers_table(self, names: Sequence[str]) -> AnyTable:
        """Return one row per customer, with their segment, shares, recency, visits and spend."""
        dataset = self.dataset
        partitions = self.shards.map(
            _build_customers_partition,
            names,
            dataset.last_day,
            dataset.has_visits,
            dataset.has_spend,
        )
        return self._combine_partitions(partitions)

    def build_offers_table(
        self, names: Sequence[str], reach: Array, n_offers: int, pool: ThreadPool
    ) -> AnyTable | None:
        """Return one row per customer with `n_offers` products, or None if `n_offers` is 0."""
        if not n_offers:
            return None
        progress.report_stage("Choosing offers")
        products, labels = self.dataset.products, self.dataset.product_labels
        partitions = self.shards.map(
            _build_offers_partition, names, products, labels, reach, n_offers, pool
        )
        return self._combine_partitions(partitions)

    def _combine_partitions(self, partitions: Shards[pl.DataFrame]) -> AnyTable:
        attributes = self.dataset.attributes
        if attributes and attributes.passthrough_columns:
            partitions = partitions.map(attributes.append_passthrough_columns)
        return combine_partitions(partitions, "customer")


def assign_customers(
    dataset: SegmentDataset, projector: Projector, pool: ThreadPool, *, sort_by_size: bool
) -> CustomerAssignment:
    """Project every customer onto the components, and assign each to their largest.

    With `sort_by_size`, segments are numbered in descending order of customers, then of purchases.
    Otherwise they keep the order of the components.
    """
    progress.report_stage("Placing customers")
    scored_shards = dataset.customer_shards.map(ScoredShard.from_customers, projector, pool)
    order = np.arange(len(projector.prior))
    if sort_by_size:
        customer_counts, purchases = scored_shards.map_reduce(ScoredShard.compute_segment_sizes)
        order = np.lexsort([-purchases, -customer_counts])
    projector = projector.reorder_components(order)
    shards = scored_shards.map(ScoredShard.assign_segments, order, projector.product_factors)
    return CustomerAssignment(dataset, shards, order, projector)


def summarize_settings(
    options: CustomerOptions, model: SegmentModel, fit: FitSettings | None = None
) -> RunSettings:
    """Return the settings with which `model` was applied to the lines."""
    return RunSettings(
        n_segments=len(model.names),
        loss=model.projector.loss,
        group_columns=list(options.group),
        level=options.level,
        since=None if options.since is None else str(options.since),
        until=None if options.until is None else str(options.until),
        excluded_products=sorted(mask_product_list([*model.counting.exclude, *options.exclude])),
        seed=int(options.seed),
        min_purchases=MIN_PURCHASES,
        fit=fit,
    )


def _build_customers_partition(
    shard: AssignedShard,
    names: Sequence[str],
    last_day: int | None,
    has_visits: bool,
    has_spend: bool,
) -> pl.DataFrame:
    assignment, rfm = shard.assignment, shard.customers.rfm
    shares = np.where((assignment.segment != NO_INDEX)[:, None], assignment.shares, np.nan)
    last_purchase_days = rfm.last_day.astype(float)
    columns = {
        **_build_key_columns(shard, names),
        "share": shares.max(axis=1),
        "runner_up": pl.Series(assignment.runner_up + 1).replace(0, None),
        "confidence": _build_confidence_column(shard),
        **{f"share_{number}": share for number, share in enumerate(shares.T, 1)},
        "purchases": shard.purchase_totals.round(6),
        "recency": np.where(
            last_purchase_days == NO_DAY, np.nan, (last_day or 0) - last_purchase_days
        ),
        "visits": np.where(has_visits, rfm.visits, np.nan),
        "spend": np.where(has_spend, rfm.spend, np.nan),
    }
    table = pl.DataFrame(columns, nan_to_null=True)
    return table.cast({"recency": pl.Int64, "visits": pl.Int64})


def _build_offers_partition(
    shard: AssignedShard,
    names: Sequence[str],
    products: pl.Series,
    labels: pl.Series,
    reach: Array,
    n_offers: int,
    pool: ThreadPool,
) -> pl.DataFrame:
    offers = recommend_products(
        shard.assignment.shares, shard.customers.identified, reach, n_offers, pool
    )
    # NO_INDEX gathers the last element, so append a null.
    products, labels = products.extend_constant(None, 1), labels.extend_constant(None, 1)
    columns = _build_key_columns(shard, names) | {"confidence": _build_confidence_column(shard)}
    for rank, product_indices in enumerate(offers.T, 1):
        columns[f"product_{rank}"] = products.gather(product_indices)
        columns[f"label_{rank}"] = labels.gather(product_indices)
    return pl.DataFrame(columns)


def _build_key_columns(shard: AssignedShard, names: Sequence[str]) -> dict[str, pl.Series]:
    """Return the columns that every table of customers starts with."""
    return {
        "customer": shard.customers.ids,
        **build_segment_columns(shard.assignment.segment, names),
    }


def _build_confidence_column(shard: AssignedShard) -> pl.Series:
    return pl.Series(CONFIDENCE_LEVELS).gather(shard.assignment.confidence)
