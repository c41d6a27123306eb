"""Stream transaction lines from any source into shards of baskets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.features.privacy.rule import find_identifier_kind
from tillwise.options import ReadOptions, Source, TransactionOptions, project_options
from tillwise.runtime import progress
from tillwise.sharding.local import LocalBackend, Shards
from tillwise.tables.categorical import Categorical, cross_categoricals
from tillwise.tables.format_inference import ColumnFormats
from tillwise.tables.headers import match_headers
from tillwise.tables.metadata import InputMetadata
from tillwise.tables.readers.sources import DataSource, open_source
from tillwise.tables.readers.streaming import map_batches
from tillwise.tables.table import Table
from tillwise.transactions.aggregation import BatchAggregate, ReadStatistics, aggregate_batch
from tillwise.transactions.baskets import BasketShard
from tillwise.transactions.cashier_cards import find_cashier_ids
from tillwise.transactions.catalog import Catalog
from tillwise.transactions.categories import find_category_column
from tillwise.transactions.column_inference import infer_columns
from tillwise.transactions.columns import FittedReadSettings, TransactionColumns
from tillwise.transactions.date_outliers import find_valid_day_range
from tillwise.transactions.duplicates import (
    count_shared_receipts,
    find_overlapping_pairs,
    list_duplicate_receipts,
)
from tillwise.transactions.line_conditions import parse_line_condition
from tillwise.transactions.lines import BatchConfig
from tillwise.transactions.lookup_table import LookupTable, read_lookup_table
from tillwise.transactions.masking import mask_product_list
from tillwise.transactions.partitioning import partition_by_customer
from tillwise.transactions.read_report import (
    build_summary,
    check_split_orders,
    check_totals,
    describe_anonymous_ids,
    describe_incomplete_lines,
    make_no_customer_error,
)
from tillwise.transactions.summary import TransactionSummary

# The name of the only group if there is no group column, and the name of a missing group value.
DEFAULT_GROUP = "All shoppers"
UNKNOWN_GROUP = "(unknown)"
# The upper bound on the mean number of lines per shard.
SHARD_LINES = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Transactions:
    """The baskets of all lines, sharded by customer, and what was learned while reading."""

    baskets: Shards[BasketShard]
    catalog: Catalog
    groups: pl.Series
    """The group names that `BasketShard.group_codes` index."""
    group_values: list[Categorical]
    """For each group column, the value of each of `groups`."""
    has_attribute_groups: bool
    """Whether a group column comes from the customer attributes."""
    columns: TransactionColumns
    formats: ColumnFormats
    day_range: tuple[int, ...]
    """The first and last day with a purchase, or empty if no purchase has a date."""
    input_summary: TransactionSummary
    metadata: InputMetadata


def load_transactions(
    data: Source,
    options: TransactionOptions,
    backend: LocalBackend,
    groups: Sequence[str] = (),
    attributes: LookupTable | None = None,
    fitted_settings: FittedReadSettings | None = None,
) -> Transactions:
    """Read transaction lines in batches and repartition them by customer.

    Parameters
    ----------
    data : path, data frame, or list of these
        The transaction lines.
    options : TransactionOptions
        Column roles, formats and filters.
    backend : LocalBackend
        Runs the batches and holds the shards.
    groups : sequence of str, default=()
        The columns, of the lines or of `attributes`, whose combinations are the groups.
    attributes : LookupTable, optional
        A table with one row per customer.
    fitted_settings : FittedReadSettings, optional
        A saved model's settings, which are the defaults for this read.

    Returns
    -------
    Transactions

    Raises
    ------
    InputError
        If the input cannot be parsed, or no usable line has a customer id.
    """
    progress.report_stage("Reading")
    source = open_source(data, project_options(options, ReadOptions))
    sample = source.read_sample()
    config = _create_batch_config(source, sample, options, groups, attributes, fitted_settings)
    has_attribute_groups = not all(map(sample.has_column, groups))
    del sample
    reader = _PassReader(source, backend, fitted_settings)

    # Some of what a line means is known only after all lines are read. That is rare, and then
    # costs another pass.
    result = reader.read(config)
    check_totals(result.statistics, options)
    _check_group_columns(groups, result.statistics.group_counts)
    if revised_config := _revise_config(config, result):
        config = revised_config
        result = reader.read(config)
    baskets, group_names = _partition_baskets(result, has_groups=bool(groups))
    if (duplicates := _find_duplicates(baskets, config, result.statistics)) is not None:
        config = replace(config, duplicates=duplicates)
        del baskets
        result = reader.read(config)
        baskets, group_names = _partition_baskets(result, has_groups=bool(groups))

    columns, statistics = config.columns, result.statistics
    cashier_ids: list[str] = []
    if columns.has_baskets:
        cashier_ids = find_cashier_ids(baskets, options.keep_id, bool(columns.basket))
    counts_baskets = columns.resolve_count_unit(options.count) == "baskets"
    baskets = baskets.map(BasketShard.finalize_counts, cashier_ids, counts_baskets)

    summary = build_summary(statistics, result.catalog, baskets, config, cashier_ids)
    if not summary.identified_line_count:
        raise make_no_customer_error(statistics, summary)
    lookup_metadata = [
        lookup.table.metadata for lookup in (config.product_table, attributes) if lookup
    ]
    # A saved model's anonymous ids need not occur in later lines.
    expected_anonymous_ids = () if fitted_settings else options.anonymous
    notes = [
        *describe_anonymous_ids(statistics, cashier_ids, expected_anonymous_ids),
        *describe_incomplete_lines(summary),
    ]
    return Transactions(
        baskets=baskets,
        catalog=result.catalog,
        groups=group_names,
        group_values=_find_group_values(statistics.group_counts) if groups else [],
        has_attribute_groups=has_attribute_groups,
        columns=columns,
        formats=statistics.formats,
        day_range=statistics.day_range,
        input_summary=summary,
        metadata=statistics.metadata.with_side_inputs(*lookup_metadata).with_notes(*notes),
    )


def _create_batch_config(
    source: DataSource,
    sample: Table,
    options: TransactionOptions,
    group_names: Sequence[str],
    attributes: LookupTable | None,
    fitted_settings: FittedReadSettings | None,
) -> BatchConfig:
    product_table = fitted_categories = None
    categories = fitted_settings.categories if fitted_settings else None
    if options.product_table is not None:
        product_table = read_lookup_table(
            options.product_table, options, "the product table", "product"
        )
    elif categories is not None and categories.height:
        fitted_categories = read_lookup_table(categories, options, "the model", "product")

    default_formats = fitted_settings.formats if fitted_settings else {}
    sample = sample.with_default_formats(default_formats)
    conditions = [parse_line_condition(text, sample) for text in options.where]
    other_headers = [
        *(condition.header for condition in conditions),
        *(header for name in group_names for header in match_headers(sample.headers, name)),
    ]
    fitted_exclusions = fitted_settings.excluded_products if fitted_settings else []
    exclusions = [value.strip() for value in options.exclude]
    columns = infer_columns(sample, options, other_headers, fitted_settings)
    category_column = (
        None if options.level else find_category_column(sample, columns, product_table)
    )
    return BatchConfig(
        # Data frames in the options would otherwise be serialized with every batch.
        options=replace(project_options(options, TransactionOptions), product_table=None),
        columns=columns,
        default_formats=default_formats,
        conditions=conditions,
        group_names=group_names,
        product_table=product_table,
        category_column=category_column,
        attributes=attributes,
        exclusions=list(
            dict.fromkeys([*exclusions, *mask_product_list(exclusions), *fitted_exclusions])
        ),
        fitted_categories=fitted_categories,
        has_several_sources=source.source_count > 1,
    )


class _PassResult(NamedTuple):
    aggregates: Shards[list[BatchAggregate]]
    statistics: ReadStatistics
    catalog: Catalog


@dataclass(frozen=True)
class _PassReader:
    source: DataSource
    backend: LocalBackend
    fitted_settings: FittedReadSettings | None

    def read(self, config: BatchConfig) -> _PassResult:
        """Make one pass over the source."""
        progress.report_stage("Reading")
        options, aggregate = config.options, partial(aggregate_batch, config=config)
        aggregates = self.source.process(
            lambda batches: map_batches(self.backend.scatter(batches), options, aggregate),
            whole_files=config.columns.needs_whole_orders,
        )
        (statistics,) = aggregates.map_reduce(_get_statistics, combine=_merge_statistics)
        fitted = self.fitted_settings
        catalog = Catalog.from_product_counts(
            statistics.product_counts,
            config.columns,
            config.product_table,
            options.level,
            options.label,
            category_column=config.category_column,
            kept_products=options.keep_product,
            known_products=fitted.products if fitted else None,
            matches_names=config.columns.has_product_names,
            strips_zeros=options.leading_zeros == "ignore",
            keeps_known_categories_whole=bool(fitted and not fitted.detects_non_products),
        )
        return _PassResult(aggregates, statistics, catalog)


def _revise_config(config: BatchConfig, result: _PassResult) -> BatchConfig | None:
    """Return the configuration for a second pass, if the first one's totals call for it."""
    # Excluding a code's most frequent name excludes the whole code.
    exclusions = [value.strip() for value in config.options.exclude]
    codes = result.catalog.find_partly_excluded_codes(exclusions) if exclusions else []
    day_counts = result.statistics.day_counts.drop_nulls().sort("day").cast(pl.Int64)
    valid_day_range = find_valid_day_range(*day_counts.to_numpy().T)
    if not (codes or valid_day_range):
        return None
    return replace(config, exclusions=[*config.exclusions, *codes], valid_day_range=valid_day_range)


def _partition_baskets(
    result: _PassResult, has_groups: bool
) -> tuple[Shards[BasketShard], pl.Series]:
    """Repartition the aggregates by customer, which consumes them. Also return the group names."""
    progress.report_stage("Counting purchases")
    group_names, group_lookup = _index_groups(result.statistics.group_counts, has_groups)
    baskets = result.aggregates.repartition(
        partition_by_customer,
        BasketShard.from_partitions,
        1 << (result.statistics.line_count // SHARD_LINES).bit_length(),
        result.catalog.build_product_lookup(),
        group_lookup,
    )
    return baskets, group_names


def _find_duplicates(
    baskets: Shards[BasketShard], config: BatchConfig, statistics: ReadStatistics
) -> pl.DataFrame | None:
    """Return the receipts to leave out because the files overlap, or None if they do not."""
    if not (config.has_several_sources and config.columns.has_baskets):
        return None
    shared_receipts = baskets.map(attrgetter("shared_receipts"))
    counts = pl.concat(shared_receipts.gather(count_shared_receipts))
    check_split_orders(
        int((counts["shared"] - counts["equal"]).sum()), config.columns.money, statistics
    )
    pairs = find_overlapping_pairs(counts)
    if pairs.is_empty():
        return None
    duplicates: list[pl.DataFrame] = shared_receipts.gather(list_duplicate_receipts, pairs)
    return pl.concat(duplicates)


def _get_statistics(aggregates: list[BatchAggregate]) -> list[ReadStatistics]:
    return [aggregate.statistics for aggregate in aggregates]


def _merge_statistics(results: Sequence[list[ReadStatistics]]) -> list[ReadStatistics]:
    """Merge `results` into a list of one item, or of none if their files have no rows."""
    batches = [*result for result in results]
    return [ReadStatistics.merge(batches)] if len(batches) > 1 else batches


def _check_group_columns(names: Sequence[str], group_counts: pl.DataFrame) -> None:
    """Raise `InputError` if one of the group columns `names` identifies people."""
    for index, name in enumerate(names):
        totals = group_counts.group_by(str(index)).agg(pl.sum("usable_line_count"))
        values, line_counts = totals.drop_nulls().sort(str(index))
        if kind := find_identifier_kind(name, values, line_counts.to_numpy()):
            raise InputError(
                f"{format_option('group', name)} identifies people ({kind}), and the report "
                "names each group. Choose a column that many customers share, such as the store."
            )


def _index_groups(group_counts: pl.DataFrame, has_groups: bool) -> tuple[pl.Series, pl.DataFrame]:
    """Return the names of the groups with a usable line, and each raw value's `group_index`."""
    if has_groups:
        groups, _ = _cross_group_columns(group_counts)
    else:
        groups = Categorical.from_constant(DEFAULT_GROUP, group_counts.height)
        groups = groups.keep_rows(group_counts["usable_line_count"].to_numpy() > 0)
    values = group_counts.drop("usable_line_count")
    return groups.categories, values.with_columns(group_index=groups.codes)


def _find_group_values(group_counts: pl.DataFrame) -> list[Categorical]:
    """Return each group column with one row per group. A name cannot be split to recover it."""
    groups, columns = _cross_group_columns(group_counts)
    line_counts = group_counts["usable_line_count"].to_numpy()
    return [column.compute_mode_by(groups, line_counts) for column in columns]


def _cross_group_columns(group_counts: pl.DataFrame) -> tuple[Categorical, list[Categorical]]:
    """Return each row's group, which is missing without a usable line, and the group columns."""
    line_counts = group_counts["usable_line_count"].to_numpy()
    columns = [
        Categorical.from_strings(column).merge_spellings(line_counts)
        for column in group_counts.drop("usable_line_count")
    ]
    return cross_categoricals(columns, UNKNOWN_GROUP).keep_rows(line_counts > 0), columns
