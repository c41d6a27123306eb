"""Parse and filter one batch of transaction lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tillwise.options import TransactionOptions
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import Categorical
from tillwise.tables.format_inference import ColumnFormats
from tillwise.tables.hashing import compute_stable_hashes, factorize_keys, hash_rows
from tillwise.tables.parsing.currencies import is_same_currency, read_currencies
from tillwise.tables.table import Table
from tillwise.transactions.basket_runs import BasketRuns
from tillwise.transactions.categories import CategoryColumn
from tillwise.transactions.column_inference import check_extra_columns
from tillwise.transactions.columns import TransactionColumns
from tillwise.transactions.duplicates import match_duplicates
from tillwise.transactions.line_conditions import LineCondition
from tillwise.transactions.line_selection import LineSelection, is_in_date_range, select_lines
from tillwise.transactions.lookup_table import LookupTable
from tillwise.transactions.money.amounts import (
    LineAmounts,
    compute_line_amounts,
    fill_nan,
    to_fixed_point,
)
from tillwise.transactions.order_fields import fill_order_fields
from tillwise.transactions.products import BatchProducts
from tillwise.transactions.statuses import read_statuses


@dataclass(frozen=True, kw_only=True)
class BatchConfig:
    """All that a thread or a Dask worker needs to parse and aggregate a batch."""

    options: TransactionOptions
    columns: TransactionColumns
    default_formats: ColumnFormats
    conditions: Sequence[LineCondition]
    group_names: Sequence[str]
    product_table: LookupTable | None
    category_column: CategoryColumn | None
    attributes: LookupTable | None
    exclusions: Sequence[str]
    """The product codes, names and categories to exclude."""
    fitted_categories: LookupTable | None
    """A saved model's categories, if there is no product table."""
    has_several_sources: bool
    valid_day_range: tuple[int, int] | None = None
    """From an earlier pass. Lines on other days are undated."""
    duplicates: pl.DataFrame | None = None
    """From an earlier pass: the receipts that another file also has."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ParsedLines:
    """One batch with typed columns. Every array has shape (n_lines,)."""

    products: BatchProducts
    runs: BasketRuns
    quantities: Array | None
    amounts: LineAmounts | None
    net_amounts: Array | None
    """In millionths. Both are None if the table has no money."""
    currencies: Categorical | None
    counts: Array | None
    """In millionths. None if each line counts as one."""
    selection: LineSelection

    @classmethod
    def from_table(cls, table: Table, config: BatchConfig) -> Self:
        """Parse the columns of `table` and select the usable lines."""
        options, columns, money = config.options, config.columns, config.columns.money
        table = table.with_default_formats(config.default_formats)
        check_extra_columns(table, columns)
        if columns.order_layout:
            table = fill_order_fields(table, columns.order_layout)
            if config.has_several_sources:
                _check_order_heads(table, columns)
        product_table = config.product_table
        if config.fitted_categories and not table.has_column(options.level or ""):
            product_table = config.fitted_categories
        category = config.category_column
        products = BatchProducts.from_table(
            table,
            columns,
            product_table,
            options.level,
            options.label,
            config.exclusions,
            category_header=category.header if category and category.is_in_lines else None,
            matches_names=columns.has_product_names,
            strips_zeros=options.leading_zeros == "ignore",
        )
        runs = BasketRuns.from_table(
            table, columns, _select_line_groups(table, config), options, config.valid_day_range
        )

        statuses = read_statuses(table, columns.statuses)
        quantities = table.parse_numbers(money.quantity) if money.quantity else None
        amounts = net_amounts = currencies = None
        if money.value_header:
            order_indices = _index_orders(table, columns, runs) if money.has_order_columns else None
            amounts = compute_line_amounts(
                table,
                money,
                quantities,
                order_indices,
                statuses.get("return"),
                statuses.get("refunded"),
            )
            net_amounts = amounts.compute_net()
            currencies = read_currencies(table, money.value_header, money.currency)

        counts = None
        match columns.resolve_count_unit(options.count):
            case "amount":
                counts = net_amounts
            case "quantity":
                assert quantities is not None
                assert money.quantity
                counts = to_fixed_point(fill_nan(quantities, 0), table, money.quantity)
        selection = select_lines(
            _find_unrequested_lines(table, config, runs, currencies),
            statuses,
            products,
            quantities,
            amounts.gross if amounts else None,
            counts,
            is_category_level=bool(options.level),
        )
        return cls(
            products=products,
            runs=runs,
            quantities=quantities,
            amounts=amounts,
            net_amounts=net_amounts,
            currencies=currencies,
            counts=counts,
            selection=selection,
        )

    def hash_lines(self) -> Array:
        """Hash each line's product, quantity and value, which a later export would not change."""
        code_hashes = compute_stable_hashes(self.products.codes.str.to_lowercase())
        hashes = code_hashes[self.products.line_indices]
        if self.quantities is not None:
            hashes += fill_nan(self.quantities, 0).view(np.uint64)
        if self.amounts:
            hashes ^= self.amounts.gross.astype(np.int64).view(np.uint64)
        return compute_stable_hashes(hashes)


def _check_order_heads(table: Table, columns: TransactionColumns) -> None:
    """Raise `InputError` for a line whose order starts in another file."""
    assert columns.order_layout
    if columns.date not in columns.order_layout.fields:
        return
    cells = pl.DataFrame([table.parse_strings(header) for header in columns.order_layout.fields])
    orphans = cells.select(pl.all_horizontal(pl.all().is_null()).arg_true()).to_series()
    if len(orphans):
        problem = "is on a line whose order starts in another file. Join the files into one"
        raise table.make_cell_error(columns.date, orphans[0], problem)


def _select_line_groups(table: Table, config: BatchConfig) -> list[str]:
    """Return the group names to read from the lines, and not from the customer attributes."""
    attributes = config.attributes
    return [
        name
        for name in config.group_names
        if table.has_column(name) or not (attributes and attributes.table.has_column(name))
    ]


def _index_orders(table: Table, columns: TransactionColumns, runs: BasketRuns) -> Array:
    """Return each line's order. Without a receipt number, the total tells a day's orders apart."""
    keys = runs.basket_keys.repeat(runs.lengths)
    total_header = columns.money.order_total or columns.money.order_subtotal
    if total_header and not runs.has_receipt.all():
        has_receipt = runs.has_receipt.repeat(runs.lengths)
        keys = np.where(has_receipt, keys, hash_rows(keys, table.parse_numbers(total_header)))
    return factorize_keys(keys)[0]


def _find_unrequested_lines(
    table: Table, config: BatchConfig, runs: BasketRuns, currencies: Categorical | None
) -> dict[str, Array]:
    """Return, by reason, the masks of the lines that count in no figure."""
    options, masks = config.options, {}
    if config.duplicates is not None:
        source_index = table.chunks[0].source_index
        is_duplicate = match_duplicates(config.duplicates, source_index, runs.basket_keys)
        masks["duplicate receipts"] = is_duplicate.repeat(runs.lengths)
    if runs.days is not None and (options.since or options.until):
        masks["outside the dates"] = ~is_in_date_range(runs.days, options).repeat(runs.lengths)
    if config.conditions:
        results = [condition.evaluate(table) for condition in config.conditions]
        masks["conditions not met"] = ~np.all(results, axis=0)
    if currencies and options.currency:
        others = [n for n in currencies.categories if not is_same_currency(n, options.currency)]
        masks["other currencies"] = currencies.is_in(others)
    return masks
