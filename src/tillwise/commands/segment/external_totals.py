"""Read external totals by group, and the table of those groups' members."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.errors import InputError, format_option
from tillwise.options import Count, Source, TransactionOptions
from tillwise.runtime.array_types import Array, Sparse
from tillwise.tables.categorical import Categorical, cross_categoricals, factorize_columns
from tillwise.tables.column_roles import find_column, require_column
from tillwise.tables.table import Table
from tillwise.transactions.id_padding import strip_leading_zeros
from tillwise.transactions.line_selection import is_in_date_range
from tillwise.transactions.loader import DEFAULT_GROUP, UNKNOWN_GROUP, Transactions
from tillwise.transactions.lookup_table import (
    find_id_column,
    make_id_mismatch_error,
    read_side_table,
)
from tillwise.transactions.money.amounts import FIXED_POINT_SCALE

_MIN_MATCHED_SHARE = 0.5


@dataclass(frozen=True)
class ExternalSources:
    """The options that supply group data from outside the transaction lines."""

    totals: Source = None
    membership: Source = None
    totals_include_lines: bool | None = None
    """Whether `totals` already count the purchases in the lines. Inferred if None."""


@dataclass(frozen=True)
class CooTable:
    """A sparse matrix as (row label, column label, value) triplets, and the table it came from."""

    table: Table
    rows: Categorical
    columns: Categorical
    values: Array
    description: str = ""
    """A note for the user on how the table was read."""

    def to_csr(self, row_labels: pl.Series, column_labels: pl.Series) -> Sparse:
        """Return the matrix for these labels. Duplicates are summed, and other labels dropped."""
        rows = self.rows.set_categories(row_labels)
        columns = self.columns.set_categories(column_labels)
        mask = rows.is_valid & columns.is_valid & (self.values > 0)
        # Sums of whole millionths are exact, so they do not depend on the order of the rows.
        millionths = np.rint(self.values[mask] * FIXED_POINT_SCALE)
        coordinates = rows.codes[mask], columns.codes[mask]
        shape = len(row_labels), len(column_labels)
        return sparse.csr_array((millionths, coordinates), shape) / FIXED_POINT_SCALE


def read_totals(
    source: Source,
    transactions: Transactions,
    options: TransactionOptions,
    group_columns: Sequence[str],
) -> CooTable:
    """Read (group, product, count) rows, with the same filters and level as the lines."""
    table = read_side_table(source, options, "the totals")
    level = options.level if options.level and table.has_column(options.level) else None
    product_header = find_id_column(table, "product", level or transactions.columns.product)
    value_header = _find_value_column(table, options.count)
    date_header = find_column(table, "date")
    codes, values = table.parse_ids(product_header), _parse_non_negative(table, value_header)
    catalog = transactions.catalog
    products = catalog.map_to_level(codes)
    label_header = find_column(table, "label", None, [product_header, value_header, date_header])
    names = table.parse_categorical(label_header) if label_header else None

    is_selected = ~catalog.is_omitted(codes, names)
    if date_header and (options.since or options.until):
        is_selected &= is_in_date_range(table.parse_dates(date_header), options)
    is_in_lines = products.set_categories(catalog.products).is_valid
    matched_totals_share = values @ (is_selected & is_in_lines) / max(values @ is_selected, 1e-30)
    is_in_totals = catalog.analysis_keys.set_categories(products.categories).is_valid
    matched_lines_share = (
        catalog.usable_line_counts @ is_in_totals / catalog.usable_line_counts.sum()
    )
    # Either source may have many products that the other lacks. If both do, the codes differ.
    if max(matched_totals_share, matched_lines_share) < _MIN_MATCHED_SHARE:
        raise make_id_mismatch_error(table, "product", codes.categories, catalog.products)

    is_used = is_selected & products.is_valid
    description = (
        f"{table.name}: {is_used.sum():,} of {len(table):,} rows were used, counting "
        f"{value_header!r}, {matched_totals_share:.0%} of it for products that are in the lines."
    )
    groups = _parse_groups(table, group_columns, [product_header, value_header, date_header])
    return CooTable(table, groups, products.keep_rows(is_used & (values > 0)), values, description)


def read_membership(
    source: Source,
    transactions: Transactions,
    options: TransactionOptions,
    group_columns: Sequence[str],
) -> CooTable:
    """Read (customer, group, value) rows, with the values converted to shares."""
    table = read_side_table(source, options, "the membership")
    customer_header = find_id_column(table, "customer", transactions.columns.customer)
    value_header = find_column(table, "value")
    customers = table.parse_ids(customer_header)
    if options.leading_zeros == "ignore":
        customers = customers.rename_categories(strip_leading_zeros(customers.categories))
    groups = _parse_groups(table, group_columns, [customer_header, value_header])
    values = _parse_non_negative(table, value_header) if value_header else np.ones(len(table))

    # Drop duplicate rows, which would otherwise be summed.
    value_codes = np.unique_inverse(values).inverse_indices
    _, first_indices = factorize_columns([customers.codes, groups.codes, value_codes])
    customers, groups = customers.take(first_indices), groups.take(first_indices)
    shares = _convert_to_shares(values[first_indices], customers.codes)
    return CooTable(table, customers, groups, shares)


def _find_value_column(table: Table, count_unit: Count | None) -> str:
    """Return the header of the column that has the unit in which the lines are counted."""
    roles_by_unit = {"amount": ["amount", "value"], "quantity": ["quantity", "value"]}
    for role in roles_by_unit.get(count_unit or "", ["value", "quantity"]):
        if header := find_column(table, role):
            return header
    raise InputError(
        f"{table.name} has no column to set beside the lines' {count_unit or 'baskets'}. "
        f"{table.format_columns()} Head it 'count', or count the lines as the totals do with "
        f"{format_option('count')}."
    )


def _convert_to_shares(values: Array, customer_codes: Array) -> Array:
    """Treat values above 1 as percentages if they sum to multiples of 100, else as weights."""
    if values.max() <= 1:
        return values
    bins = customer_codes + 1
    sums = np.bincount(bins, np.rint(values * FIXED_POINT_SCALE))[bins] / FIXED_POINT_SCALE
    are_percentages = (
        values.max() <= 100 and (np.abs(sums - 100 * np.rint(sums / 100).clip(1)) < 2).all()
    )
    return values / (100 if are_percentages else np.maximum(sums, 1e-30))


def _parse_non_negative(table: Table, header: str) -> Array:
    values = table.parse_numbers(header)
    is_valid = values >= 0
    if not is_valid.all():
        row = int(np.argmin(is_valid))
        raise table.make_cell_error(header, row, "must be a number of at least 0")
    return values


def _parse_groups(
    table: Table, group_columns: Sequence[str], used_headers: list[str | None]
) -> Categorical:
    """Return each row's group, from `group_columns` if the table has them, else by inference."""
    if group_columns and all(map(table.has_column, group_columns)):
        headers = [table.resolve_header(name, format_option("group")) for name in group_columns]
    else:
        other_roles = "label", "amount", "quantity"
        ignored = used_headers + [
            find_column(table, role, None, used_headers) for role in other_roles
        ]
        headers = [header for header in table.headers if header not in ignored]
        if len(headers) > 1:
            headers = [require_column(table, "group", None, used_headers)]
    if not headers:
        return Categorical.from_constant(DEFAULT_GROUP, len(table))
    return cross_categoricals(
        [table.parse_categorical(header) for header in headers], UNKNOWN_GROUP
    )
