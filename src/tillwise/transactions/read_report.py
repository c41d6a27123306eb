"""Account for a read: its summary, the notes on it, and the errors that only totals reveal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.options import TransactionOptions
from tillwise.sharding.local import Shards
from tillwise.tables.parsing.currencies import find_header_currency, merge_currencies
from tillwise.tables.table import format_file_names
from tillwise.transactions.aggregation import ReadStatistics
from tillwise.transactions.anonymous_ids import normalize_ids
from tillwise.transactions.baskets import BasketShard
from tillwise.transactions.catalog import Catalog
from tillwise.transactions.id_padding import find_padding_conflict
from tillwise.transactions.line_selection import EXCLUSION_REASONS, NOT_PRODUCTS
from tillwise.transactions.lines import BatchConfig
from tillwise.transactions.masking import mask_labels
from tillwise.transactions.money.bridge import SalesBridge
from tillwise.transactions.money.columns import MoneyColumns
from tillwise.transactions.non_products import NonProduct
from tillwise.transactions.summary import TransactionSummary

_MAX_LISTED_NON_PRODUCTS = 8


def check_totals(statistics: ReadStatistics, options: TransactionOptions) -> None:
    """Raise `InputError` for what no single batch can show to be wrong or ambiguous."""
    source_name = format_file_names(statistics.metadata.files)
    for value in map(str.strip, options.exclude):
        if value not in statistics.matched_exclusions:
            raise InputError(
                f"{format_option('exclude', value)}: no product has that code, name or category."
            )
    currencies = sorted(merge_currencies(statistics.currencies))
    if len(currencies) > 1:
        choices = " or ".join(format_option("currency", name) for name in currencies)
        raise InputError(
            f"{source_name} has amounts in {' and '.join(currencies)}, which cannot be added "
            f"together. Choose one with {choices}."
        )
    for role, sketch in statistics.id_sketches.items():
        if conflict := find_padding_conflict(sketch):
            # Customer ids are not quoted, since an error may end up in a shared log.
            example = f" ({conflict[0]!r} and {conflict[1]!r})" if role == "product" else ""
            raise InputError(
                f"{source_name}: some {role} ids differ between the files only in their leading "
                f"zeros{example}. If those are the same {role}, add "
                f"{format_option('leading_zeros', 'ignore')}, and otherwise "
                f"{format_option('leading_zeros', 'keep')}."
            )


def check_split_orders(split_count: int, money: MoneyColumns, statistics: ReadStatistics) -> None:
    """Raise `InputError` if orders that span files have amounts to spread over their lines."""
    sums = statistics.bridge_sums
    is_spread = sums["discounts"] or sums["refunds"] or not (money.amount or money.price)
    if split_count and money.has_order_columns and is_spread:
        raise InputError(
            f"{format_file_names(statistics.metadata.files)}: {split_count:,} order(s) have "
            "different lines in two files, so their totals, discounts and refunds cannot be spread "
            "over their lines. Export each order whole, or join the files into one."
        )


def build_summary(
    statistics: ReadStatistics,
    catalog: Catalog,
    baskets: Shards[BasketShard],
    config: BatchConfig,
    cashier_ids: list[str],
) -> TransactionSummary:
    """Account for every line, and for the money from gross to net."""
    identified_line_count, customer_count = baskets.map_reduce(_count_lines_and_customers)
    columns, money = config.columns, config.columns.money
    excluded = statistics.excluded_line_counts + Counter(
        {NOT_PRODUCTS: catalog.non_product_line_count}
    )
    days = np.array(statistics.day_range, "datetime64[D]")
    # Day numbers that start from 1 give a recency, but are not calendar dates.
    has_calendar_dates = len(days) > 0 and days[0] > np.datetime64("1950")
    bridge = currency = None
    if money.value_header:
        bridge = SalesBridge.from_sums(statistics.bridge_sums)
        currency = _name_currency(statistics, config.options.currency, money.value_header)
    undated = statistics.day_counts.filter(pl.col("day").is_null())
    return TransactionSummary(
        files=list(statistics.metadata.files),
        columns=columns.to_dict(),
        count_unit=columns.resolve_count_unit(config.options.count),
        line_count=statistics.line_count,
        identified_line_count=identified_line_count,
        anonymous_line_count=statistics.line_count - excluded.total() - identified_line_count,
        excluded_line_counts={
            reason: excluded[reason] for reason in EXCLUSION_REASONS if reason in excluded
        },
        net_sales=bridge.net if bridge else None,
        bridge=bridge,
        currency=currency,
        discount_unit=money.discount_unit if money.discounts else None,
        unvalued_line_count=statistics.unvalued_line_count,
        undated_line_count=int(undated["line_count"].sum()),
        non_products=[_mask_non_product(item) for item in catalog.non_products],
        period=[str(day) for day in days] if has_calendar_dates else None,
        customer_count=customer_count,
        anonymous_ids=sorted(statistics.placeholder_ids),
        cashier_card_count=len(cashier_ids),
    )


def _mask_non_product(item: NonProduct) -> NonProduct:
    product, label = mask_labels(pl.Series([item.product, item.label]))
    return replace(item, product=product, label=label)


def _name_currency(statistics: ReadStatistics, requested: str | None, header: str) -> str | None:
    if requested:
        return requested.upper() if len(requested) == 3 else requested
    return next(iter(merge_currencies(statistics.currencies)), find_header_currency(header))


def describe_incomplete_lines(summary: TransactionSummary) -> list[str]:
    """Return notes on the lines that lack an amount, a date or a real product."""
    notes = []
    if summary.unvalued_line_count:
        notes.append(
            f"{summary.unvalued_line_count:,} line(s) have no amount, and add nothing to sales."
        )
    if summary.undated_line_count:
        notes.append(
            f"{summary.undated_line_count:,} line(s) are undated: the date is empty, a placeholder "
            "or far from all the others."
        )
    if labels := list(dict.fromkeys(item.label for item in summary.non_products)):
        other_count = len(labels) - _MAX_LISTED_NON_PRODUCTS
        more = f" and {other_count:,} more" if other_count > 0 else ""
        notes.append(
            "These count in sales but not in segments, as they are not products: "
            f"{', '.join(labels[:_MAX_LISTED_NON_PRODUCTS])}{more} (see --keep-product)."
        )
    return notes


def _count_lines_and_customers(shard: BasketShard) -> tuple[int, int]:
    return shard.count_identified_lines(), len(shard.ids)


def describe_anonymous_ids(
    statistics: ReadStatistics, cashier_ids: list[str], expected_ids: Sequence[str]
) -> list[str]:
    """Return notes on the anonymous ids. The report shows them, so they omit card numbers."""
    notes = []
    if statistics.placeholder_ids:
        ids = ", ".join(map(repr, sorted(statistics.placeholder_ids)))
        notes.append(f"Lines with the customer id {ids} count as anonymous (see --keep-id).")
    if cashier_ids:
        notes.append(
            f"{len(cashier_ids)} id(s) count as anonymous: like a cashier's card, they have far "
            "more baskets than a shopper, with the whole shop's product mix (see --keep-id)."
        )
    if unmatched_ids := set(normalize_ids(expected_ids)) - statistics.matched_anonymous_ids:
        notes.append(f"{len(unmatched_ids)} id(s) given with --anonymous are in no line.")
    return notes


def make_no_customer_error(statistics: ReadStatistics, summary: TransactionSummary) -> InputError:
    source_name = format_file_names(summary.files)
    if summary.customer_count or sum(summary.excluded_line_counts.values()) == summary.line_count:
        reasons = ", ".join(
            f"{reason}: {count:,}" for reason, count in summary.excluded_line_counts.items()
        )
        return InputError(
            f"{source_name} has no identified customer with a usable line. Left out were {reasons}."
        )
    placeholders = ", ".join(sorted(statistics.placeholder_ids))
    problem = f"holds only {placeholders}" if placeholders else "is empty"
    return InputError(
        f"{source_name} has no identified customer: the column {summary.columns['customer']!r} "
        f"{problem}. Segments need some lines with a customer id. "
        f"Name their column with {format_option('customer')}."
    )
