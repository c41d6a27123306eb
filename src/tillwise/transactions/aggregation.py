"""Reduce a batch of lines to counts by run and product, and to additive statistics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.errors import format_option
from tillwise.runtime.array_types import Array, Sparse
from tillwise.tables.categorical import Categorical, factorize_columns
from tillwise.tables.format_inference import ColumnFormats
from tillwise.tables.hashing import factorize_keys, hash_rows
from tillwise.tables.metadata import InputMetadata
from tillwise.tables.table import Table
from tillwise.transactions.duplicates import hash_contents
from tillwise.transactions.id_padding import merge_sketches, sketch_digit_ids
from tillwise.transactions.lines import BatchConfig, ParsedLines
from tillwise.transactions.money.bridge import sum_bridge_steps

# The day number of a missing date.
NO_DAY = np.iinfo(np.int32).min


@dataclass(frozen=True, kw_only=True)
class ReadStatistics:
    """Statistics of one or more batches. Their size does not grow with lines or customers."""

    line_count: int
    excluded_line_counts: Counter[str]
    """Keyed by exclusion reason."""
    bridge_sums: Counter[str]
    """Gross sales and each deduction, in millionths."""
    currencies: set[str]
    unvalued_line_count: int
    """The lines that count in sales but state no value."""
    day_counts: pl.DataFrame
    """`line_count` by `day`, which is null for the undated lines."""
    id_sketches: dict[str, pl.DataFrame]
    """By role, if there are several sources: a few of each source's all-digit ids."""
    day_range: tuple[int, ...]
    """The first and last day with a usable line, or empty if none has a date."""
    product_counts: pl.DataFrame
    """`line_count`, `usable_line_count` and `net_sales` by `code`, `name`, `analysis_key` and
    `is_excluded`, and by `category` if the lines have a category column."""
    group_counts: pl.DataFrame
    """`usable_line_count` by the values of the group columns, which are named "0", "1", ..."""
    placeholder_ids: set[str]
    matched_anonymous_ids: set[str]
    matched_exclusions: set[str]
    formats: ColumnFormats
    metadata: InputMetadata

    @classmethod
    def merge(cls, batches: Sequence[Self]) -> Self:
        """Combine the statistics of `batches`."""
        first = batches[0]
        days = [day for batch in batches for day in batch.day_range]
        return cls(
            line_count=sum(batch.line_count for batch in batches),
            excluded_line_counts=_sum_counters(batch.excluded_line_counts for batch in batches),
            bridge_sums=_sum_counters(batch.bridge_sums for batch in batches),
            currencies={*batch.currencies for batch in batches},
            unvalued_line_count=sum(batch.unvalued_line_count for batch in batches),
            day_counts=_sum_count_tables([batch.day_counts for batch in batches]),
            id_sketches={
                role: merge_sketches([batch.id_sketches[role] for batch in batches])
                for role in first.id_sketches
            },
            day_range=(min(days), max(days)) if days else (),
            product_counts=_sum_count_tables([batch.product_counts for batch in batches]),
            group_counts=_sum_count_tables([batch.group_counts for batch in batches]),
            placeholder_ids={*batch.placeholder_ids for batch in batches},
            matched_anonymous_ids={*batch.matched_anonymous_ids for batch in batches},
            matched_exclusions={*batch.matched_exclusions for batch in batches},
            formats={
                topic: dict(item for batch in batches for item in batch.formats[topic].items())
                for topic in first.formats
            },
            metadata=InputMetadata(
                files=_chain_unique(batch.metadata.files for batch in batches),
                paths=_chain_unique(batch.metadata.paths for batch in batches),
                notes=_chain_unique(batch.metadata.notes for batch in batches),
            ),
        )


@dataclass(frozen=True)
class BatchAggregate:
    """All that is kept of a batch once its lines are discarded."""

    runs: pl.DataFrame
    """One row per run: `customer`, `basket_key`, `has_receipt`, `is_listed`, `day`, `spend`,
    `line_count`, and `group_index`, which is a row of `statistics.group_counts`.
    With several sources, also `source_index`, `content_hash` and `read_line_count`."""
    counts: Sparse
    """Shape (n_runs, len(statistics.product_counts)): integer line counts, or float millionths.
    A row may have duplicate column indices."""
    statistics: ReadStatistics


def aggregate_batch(table: Table, config: BatchConfig) -> BatchAggregate:
    """Parse the lines of `table` and aggregate the usable ones by run and product."""
    lines = ParsedLines.from_table(table, config)
    products, runs, selection = lines.products, lines.runs, lines.selection
    is_usable, run_count = selection.is_usable, len(runs.starts)
    source_index = table.chunks[0].source_index

    run_line_counts = np.add.reduceat(is_usable, runs.starts, dtype=np.int32)
    indices = products.line_indices[is_usable]
    data = np.ones(len(indices), np.int32) if lines.counts is None else lines.counts[is_usable]
    indptr = np.append(np.int32(0), run_line_counts.cumsum(dtype=np.int32))
    counts = sparse.csr_array((data, indices, indptr), (run_count, len(products.codes)))

    days, spend = np.full(run_count, NO_DAY, np.int32), np.zeros(run_count)
    if runs.days is not None:
        # NaT is the smallest int64, so it becomes NO_DAY.
        days = np.maximum(runs.days.view(np.int64), NO_DAY).astype(np.int32)
    bridge_sums, unvalued_line_count = Counter[str](), 0
    if lines.amounts and lines.net_amounts is not None:
        spend = np.add.reduceat(_zero_outside(lines.net_amounts, selection.is_spend), runs.starts)
        bridge_sums = sum_bridge_steps(
            lines.amounts, selection.is_sale, selection.is_return, selection.cancellations
        )
        unvalued_line_count = int(np.count_nonzero(lines.amounts.is_missing & selection.is_sale))
    purchase_days = days[(days != NO_DAY) & (run_line_counts > 0)]
    group_indices, group_counts = _count_groups(lines, config, run_line_counts)
    compared_ids = {}
    if config.has_several_sources and not config.options.leading_zeros:
        compared_ids = {"customer": runs.customer_ids, "product": products.codes}
    statistics = ReadStatistics(
        line_count=len(table),
        excluded_line_counts=selection.excluded_line_counts,
        bridge_sums=bridge_sums,
        currencies=_list_currencies(lines),
        unvalued_line_count=unvalued_line_count,
        day_counts=_count_days(runs.days, runs.lengths),
        id_sketches={
            role: sketch_digit_ids(ids, source_index) for role, ids in compared_ids.items()
        },
        day_range=(
            (int(purchase_days.min()), int(purchase_days.max())) if len(purchase_days) else ()
        ),
        product_counts=_count_products(lines),
        group_counts=group_counts,
        placeholder_ids=runs.placeholder_ids,
        matched_anonymous_ids=runs.matched_anonymous_ids,
        matched_exclusions=products.matched_exclusions,
        formats=table.get_formats(),
        metadata=table.metadata,
    )
    run_columns = {
        "customer": runs.customer_ids,
        "basket_key": runs.basket_keys,
        "has_receipt": runs.has_receipt,
        "is_listed": np.logical_or.reduceat(selection.is_listed, runs.starts),
        "day": days,
        "spend": spend,
        "line_count": run_line_counts,
        "group_index": group_indices.astype(np.int32),
    }
    if config.has_several_sources and config.columns.has_baskets and config.duplicates is None:
        run_columns |= {
            "source_index": np.full(run_count, source_index, np.int32),
            "content_hash": hash_contents(lines.hash_lines(), runs.starts),
            "read_line_count": runs.lengths.astype(np.int32),
        }
    return BatchAggregate(pl.DataFrame(run_columns), counts, statistics)


def _zero_outside(values: Array, mask: Array) -> Array:
    return values if mask.all() else values * mask


def _list_currencies(lines: ParsedLines) -> set[str]:
    """Return the currencies of the lines that count in gross sales."""
    if lines.currencies is None:
        return set()
    masks = [lines.selection.is_sale, *lines.selection.cancellations.values()]
    return set(lines.currencies.keep_rows(np.any(masks, axis=0)).categories)


def _count_days(days: Array | None, run_lengths: Array) -> pl.DataFrame:
    """Build `ReadStatistics.day_counts`, which is empty without a date column."""
    if days is None:
        days, run_lengths = np.empty(0, "datetime64[D]"), run_lengths[:0]
    day_indices, first_indices = factorize_keys(days)
    line_counts = np.bincount(day_indices, run_lengths).astype(int)
    return pl.DataFrame({"day": days[first_indices], "line_count": line_counts})


def _count_products(lines: ParsedLines) -> pl.DataFrame:
    """Build `ReadStatistics.product_counts`."""
    products, product_count = lines.products, len(lines.products.codes)
    line_indices, net_sales = products.line_indices.astype(np.intp), np.zeros(product_count)
    line_counts = np.bincount(line_indices)
    unusable_indices = line_indices[~lines.selection.is_usable]
    if lines.net_amounts is not None:
        net_sales = np.bincount(
            line_indices, _zero_outside(lines.net_amounts, lines.selection.is_sale)
        )
    names = products.codes.clear(product_count) if products.names is None else products.names
    return pl.DataFrame(
        {
            "code": products.codes,
            "name": names,
            "analysis_key": products.analysis_keys,
            **({} if products.categories is None else {"category": products.categories}),
            "is_excluded": products.is_excluded,
            "line_count": line_counts,
            "usable_line_count": line_counts
            - np.bincount(unusable_indices, minlength=product_count),
            "net_sales": net_sales,
        }
    )


def _count_groups(
    lines: ParsedLines, config: BatchConfig, run_line_counts: Array
) -> tuple[Array, pl.DataFrame]:
    """Return each run's row in `ReadStatistics.group_counts`, and that table."""
    columns = [_get_group_column(lines, config, name) for name in config.group_names]
    if not columns:
        columns = [Categorical.from_constant(None, len(run_line_counts))]
    group_indices, first_indices = factorize_columns([column.codes for column in columns])
    values = {
        str(index): column.take(first_indices).to_series() for index, column in enumerate(columns)
    }
    line_counts = np.bincount(group_indices, run_line_counts).astype(int)
    return group_indices, pl.DataFrame({**values, "usable_line_count": line_counts})


def _get_group_column(lines: ParsedLines, config: BatchConfig, name: str) -> Categorical:
    """Return each run's value of the group `name`, from the lines or the customer attributes."""
    if name in lines.runs.groups:
        return lines.runs.groups[name]
    assert config.attributes
    header = config.attributes.table.resolve_header(name, format_option("group"))
    customers = Categorical.from_strings(lines.runs.customer_ids)
    return config.attributes.lookup_values(header, config.columns.customer, customers)


def _sum_count_tables(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Sum the numeric columns of `tables`, grouped by the other columns."""
    keys = [name for name, dtype in tables[0].schema.items() if not dtype.is_numeric()]
    table = pl.concat(tables)
    row_indices, first_indices = factorize_keys(hash_rows(*table.select(keys)))
    return table[first_indices].with_columns(
        pl.Series(column.name, np.bincount(row_indices, column.to_numpy())).cast(column.dtype)
        for column in table.drop(keys)
    )


def _sum_counters(counters: Iterable[Counter[str]]) -> Counter[str]:
    """Add `counters`, keeping the negative sums that `+` would drop."""
    total = Counter[str]()
    for counter in counters:
        total.update(counter)
    return total


def _chain_unique[Item](iterables: Iterable[Iterable[Item]]) -> tuple[Item, ...]:
    """Concatenate `iterables`, keeping the first occurrence of each item."""
    return tuple(dict.fromkeys(chain.from_iterable(iterables)))
