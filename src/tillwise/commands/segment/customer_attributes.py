"""Convert the attribute table to a few categories per column, to describe the segments by."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from tillwise.commands.result_tables import append_user_columns
from tillwise.errors import format_option
from tillwise.features.privacy.rule import MIN_PEOPLE, find_identifier_kind
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import Categorical
from tillwise.tables.parsing.common import ParseError
from tillwise.tables.parsing.numbers import parse_numbers
from tillwise.transactions.lookup_table import LookupTable
from tillwise.transactions.masking import mask_labels

_MAX_UNBINNED_VALUES = 8
_MAX_CATEGORIES = 100


@dataclass(frozen=True)
class CustomerAttributes:
    """Categorical columns by header, each with one entry per category of `ids`."""

    ids: Categorical
    columns: dict[str, Categorical]
    """The columns that describe the segments."""
    passthrough_columns: dict[str, Categorical]
    """The columns that are only copied to the output."""

    @classmethod
    def from_table(
        cls, lookup: LookupTable, customer_header: str, passthrough_names: Sequence[str]
    ) -> Self:
        """Bin numeric columns, and skip identifiers and constant or high-cardinality columns.

        `customer_header` is the header of the customer id in the transaction lines.
        """
        columns = {}
        for header in lookup.table.headers:
            if header == lookup.get_id_header(customer_header):
                continue
            column = lookup.get_values_by_id(header, customer_header).merge_spellings()
            counts = np.bincount(column.codes[column.is_valid], minlength=len(column.categories))
            if find_identifier_kind(header, column.categories, counts):
                continue
            column = column.rename_categories(mask_labels(column.categories))
            if len(column.categories) > _MAX_UNBINNED_VALUES:
                column = _bin_by_quartile(column)
            if 1 < len(column.categories) <= min(_MAX_CATEGORIES, column.is_valid.sum() / 2):
                columns[header] = column
        passthrough_columns = {}
        for name in passthrough_names:
            header = lookup.table.resolve_header(name, format_option("carry"))
            passthrough_columns[header] = lookup.get_values_by_id(header, customer_header)
        return cls(lookup.get_ids(customer_header).take(slice(0)), columns, passthrough_columns)

    def append_passthrough_columns(self, table: pl.DataFrame) -> pl.DataFrame:
        """Join the passthrough columns to `table` on its column `customer`."""
        indices = self.ids.search_categories(table["customer"])
        columns = {
            header: column.take(indices).to_series()
            for header, column in self.passthrough_columns.items()
        }
        return append_user_columns(table, columns)

    def lookup_customers(self, ids: pl.Series) -> list[Categorical]:
        """Return each of `columns` with one entry per id in `ids`."""
        indices = self.ids.search_categories(ids)
        return [column.take(indices) for column in self.columns.values()]


def _compute_bin_edges(values: Array) -> Array:
    """Return the distinct quartiles, rounding those that fewer than `MIN_PEOPLE` values equal."""
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    is_shared = (values == quartiles[:, None]).sum(axis=1) >= MIN_PEOPLE
    # The step is a power of ten, from a 30th to a third of the interquartile range.
    spread = np.ptp(quartiles) or abs(quartiles[1]) or 1
    rounded = quartiles.round(-int(np.floor(np.log10(spread / 3))))
    return np.unique(np.where(is_shared, quartiles, rounded))


def _bin_by_quartile(column: Categorical) -> Categorical:
    """Bin a numeric column at its quartiles. Text and zero-padded codes are returned unchanged."""
    try:
        numbers = parse_numbers(column.categories, None, "point").to_numpy()
    except ParseError:
        return column
    values = numbers[column.codes[column.is_valid]]
    values = values[~np.isnan(values)]
    if not len(values) or column.categories.str.contains(r"^0\d").any():
        return column
    edges = _compute_bin_edges(values)
    # The outer bins are unbounded, so that no label discloses one customer's extreme value.
    bin_names = [
        f"up to {edges[0]:.10g}",
        *(f"over {low:.10g} to {high:.10g}" for low, high in pairwise(edges)),
        f"over {edges[-1]:.10g}",
    ]
    labels = pl.Series(bin_names).gather(np.searchsorted(edges, numbers))
    return column.rename_categories(
        labels.zip_with(pl.Series(~np.isnan(numbers)), labels.clear(len(labels)))
    )
