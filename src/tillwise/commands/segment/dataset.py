"""Load the transaction lines and side tables into the matrices of a segmentation."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tillwise.commands.segment.customer_attributes import CustomerAttributes
from tillwise.commands.segment.customer_shard import CustomerShard
from tillwise.commands.segment.external_totals import ExternalSources, read_membership, read_totals
from tillwise.commands.segment.groups import (
    GroupIndex,
    Groups,
    GroupSums,
    compute_anonymous_overlap,
)
from tillwise.commands.segment.tuning_sample import (
    TuningSample,
    build_tuning_sample,
    compute_sample_fraction,
)
from tillwise.errors import InputError, format_option
from tillwise.linalg.sparse import remap_columns
from tillwise.options import CustomerOptions, Source, TransactionOptions, project_options
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.sharding.local import LocalBackend, Shards
from tillwise.tables.categorical import Categorical, get_indexer, union_categories
from tillwise.tables.format_inference import ColumnFormats
from tillwise.tables.metadata import InputMetadata
from tillwise.tables.table import Table
from tillwise.transactions.baskets import BasketShard
from tillwise.transactions.catalog import Catalog
from tillwise.transactions.columns import FittedReadSettings
from tillwise.transactions.line_selection import parse_date_option
from tillwise.transactions.loader import Transactions, load_transactions
from tillwise.transactions.lookup_table import (
    LookupTable,
    make_id_mismatch_error,
    read_lookup_table,
)
from tillwise.transactions.summary import TransactionSummary

_NO_EXTERNAL_SOURCES = ExternalSources()


@dataclass(frozen=True, kw_only=True)
class SegmentDataset:
    """The purchases, groups and attributes of all customers."""

    customer_shards: Shards[CustomerShard]
    products: pl.Series
    """The product of each column of X."""
    product_labels: pl.Series
    catalog: Catalog
    is_category_level: bool
    has_visits: bool
    groups: Groups
    group_columns: tuple[str, ...]
    """The names of the columns that define the groups."""
    group_values: list[Categorical]
    """For each of `group_columns`, each group's value. Missing for a group not in the lines."""
    attributes: CustomerAttributes | None
    unit: float
    """The mean amount that one purchase adds to an entry of X."""
    sample: TuningSample
    last_day: int | None
    """The day to which recency is counted: that of the option `until`, or of the last purchase."""
    formats: ColumnFormats
    input_summary: TransactionSummary
    metadata: InputMetadata

    @property
    def has_spend(self) -> bool:
        return self.input_summary.net_sales is not None


class _CountedShard(NamedTuple):
    """A shard whose columns are still the products of the lines and all candidate groups."""

    customers: CustomerShard
    group_sums: GroupSums


def load_segment_dataset(
    data: Source,
    options: CustomerOptions,
    backend: LocalBackend,
    *,
    external: ExternalSources = _NO_EXTERNAL_SOURCES,
    fitted_settings: FittedReadSettings | None = None,
    products: pl.Series | None = None,
    max_sample_lines: int | None = None,
) -> SegmentDataset:
    """Read the transaction lines and side tables.

    Parameters
    ----------
    data : path, data frame or list of them
        The transaction lines.
    options : CustomerOptions
        How to read, filter and group the lines.
    backend : LocalBackend
        Holds the shards.
    external : ExternalSources, optional
        Group totals and group membership from outside the lines.
    fitted_settings : FittedReadSettings, optional
        How a saved model's lines were read.
    products : polars.Series, optional
        The columns of X. Purchases of other products are dropped. By default, every product in the
        lines or the totals.
    max_sample_lines : int, optional
        The approximate maximum size of the tuning sample.
    """
    attribute_table = _read_attribute_table(options)
    line_options = project_options(options, TransactionOptions)
    transactions = load_transactions(
        data, line_options, backend, options.group, attribute_table, fitted_settings
    )
    catalog, columns = transactions.catalog, transactions.columns
    totals = membership = None
    if external.totals is not None:
        totals = read_totals(external.totals, transactions, line_options, options.group)
    if external.membership is not None:
        membership = read_membership(external.membership, transactions, line_options, options.group)
    if attribute_table:
        attribute_ids = attribute_table.get_ids(columns.customer)
        _check_customer_overlap(transactions, attribute_table.table, attribute_ids)
    if membership:
        _check_customer_overlap(transactions, membership.table, membership.rows)

    if products is None:
        external_products = [totals.columns.categories] if totals else []
        products = union_categories([catalog.products, *external_products])
    else:
        catalog.check_overlap(products)
    product_indices = get_indexer(products, catalog.products)
    group_index = GroupIndex.from_sources(transactions.groups, membership, totals)
    sample_fraction = compute_sample_fraction(
        transactions.input_summary.identified_line_count, max_sample_lines
    )
    counts_lines = options.count in (None, "baskets", "lines")
    counted_shards = transactions.baskets.map(
        _count_shard, group_index, columns.has_baskets, counts_lines, sample_fraction, options.seed
    )
    sums = counted_shards.map_reduce(_get_group_sums)
    sums = sums._replace(
        identified=remap_columns(sums.identified, product_indices, len(products)),
        anonymous=remap_columns(sums.anonymous, product_indices, len(products)),
    )
    groups = Groups.from_sums(group_index, sums, transactions.has_attribute_groups)
    metadata = transactions.metadata.with_side_inputs(
        *(source.table.metadata for source in (totals, membership) if source)
    )
    if totals:
        groups, includes_lines = groups.merge_totals(
            totals, products, group_index, sums, external.totals_include_lines
        )
        relation = "taken to include" if includes_lines else "added to"
        metadata = metadata.with_notes(
            f"{totals.description} "
            f"They were {relation} the sales in the lines (see --totals-include-ours)."
        )

    group_indices = groups.find_informative()
    customer_shards = counted_shards.map(
        _finalize_shard,
        product_indices,
        len(products),
        group_indices,
        groups.has_totals,
        groups.in_other_totals,
    )
    groups = groups.take(group_indices)
    line_group_indices = get_indexer(transactions.groups, groups.names)
    total_count, purchase_count = customer_shards.map_reduce(CustomerShard.sum_purchases)
    unit = total_count / purchase_count if purchase_count else 1.0
    attributes = None
    if attribute_table:
        attributes = CustomerAttributes.from_table(attribute_table, columns.customer, options.carry)
    return SegmentDataset(
        customer_shards=customer_shards,
        products=products,
        product_labels=catalog.get_labels(products),
        catalog=catalog,
        is_category_level=bool(options.level),
        has_visits=columns.has_baskets,
        groups=groups,
        group_columns=tuple(options.group),
        group_values=[column.take(line_group_indices) for column in transactions.group_values],
        attributes=attributes,
        unit=unit,
        sample=build_tuning_sample(
            customer_shards, groups.anonymous, unit, sample_fraction, options.seed
        ),
        last_day=int(parse_date_option("until", options.until).astype(int))
        if options.until
        else max(transactions.day_range, default=None),
        formats=transactions.formats,
        input_summary=transactions.input_summary,
        metadata=metadata,
    )


def _read_attribute_table(options: CustomerOptions) -> LookupTable | None:
    if options.attributes is not None:
        return read_lookup_table(options.attributes, options, "the attributes", "customer")
    if options.carry:
        raise InputError(
            f"{format_option('carry', options.carry[0])} copies a column of the table of "
            f"customers. Give that with {format_option('attributes')}."
        )
    return None


def _count_shard(
    baskets: BasketShard,
    group_index: GroupIndex,
    has_baskets: bool,
    counts_lines: bool,
    sample_fraction: float,
    seed: int,
) -> _CountedShard:
    customers = CustomerShard.from_baskets(
        baskets, has_baskets, counts_lines, sample_fraction, seed
    )
    membership, group_sums = group_index.compute_membership(baskets, customers.identified)
    return _CountedShard(replace(customers, membership=membership), group_sums)


def _get_group_sums(shard: _CountedShard) -> GroupSums:
    return shard.group_sums


def _finalize_shard(
    shard: _CountedShard,
    product_indices: Array,
    n_products: int,
    group_indices: Array,
    has_totals: Array,
    in_other_totals: Array,
) -> CustomerShard:
    """Reindex the shard's columns to the dataset's products and groups."""
    membership = shard.customers.membership
    return replace(
        shard.customers.remap_products(product_indices, n_products),
        membership=membership[:, group_indices],
        anonymous_overlap=compute_anonymous_overlap(membership, has_totals, in_other_totals),
    )


def _check_customer_overlap(transactions: Transactions, table: Table, ids: Categorical) -> None:
    """Raise `InputError` if none of the `ids` of `table` occurs in the lines."""
    # Only the categories are searched, so the codes are not sent to the shards.
    results = transactions.baskets.gather(_match_customers, ids.take(slice(0)))
    matches, example_ids = zip(*results, strict=True)
    if not any(matches):
        raise make_id_mismatch_error(table, "customer", ids.categories, pl.concat(example_ids))


def _match_customers(baskets: BasketShard, ids: Categorical) -> tuple[bool, pl.Series]:
    """Return whether the shard has any of `ids`, and a few of its ids for the error message."""
    has_match = bool(np.any(ids.search_categories(baskets.ids) != NO_INDEX))
    return has_match, baskets.ids[:3].clone()
