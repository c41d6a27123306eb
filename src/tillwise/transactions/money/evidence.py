"""Tests of what a sample's numbers mean: agreement between columns, and within products."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.parsing.numbers import match_numbers, parse_numbers
from tillwise.tables.table import Table

# Tills round a unit price to the cent, so a product of columns is off by a little.
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 0.011, 0.002
_MIN_ORDER_LEVEL_SHARE = 0.9


def is_close(first: Array, second: Array) -> Array:
    """Return where two arrays of money agree, up to rounding."""
    return np.isclose(first, second, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE)


def measure_agreement(observed: Array, expected: Array, mask: Array | bool = True) -> float:
    """Return the share of comparable lines in `mask` whose sizes agree, or NaN if none is."""
    is_comparable = mask & (np.abs(observed) > 0) & ~np.isnan(expected)
    if not is_comparable.any():
        return np.nan
    return float(is_close(np.abs(observed), np.abs(expected))[is_comparable].mean())


def is_small_integer_column(values: Array) -> bool:
    """Return whether `values` look like numbers of units."""
    values = np.abs(values[~np.isnan(values)])
    return bool(len(values) and (values % 1 == 0).all() and 1 <= np.median(values) <= 3)


class Slope(NamedTuple):
    estimate: float
    standard_error: float


@dataclass(frozen=True)
class MoneyEvidence:
    """A sample of lines. Every array has shape (n_lines,)."""

    table: Table
    product_codes: Array
    order_codes: Array
    """NO_INDEX for a line whose order is unknown."""
    has_receipts: bool
    """Whether orders have numbers. Otherwise a customer's day stands for an order."""
    _number_cache: dict[str, Array] = field(default_factory=dict)

    def get_numbers(self, header: str) -> Array:
        """Return a column, with NaN for any other cell. The full read reports those cells."""
        if header not in self._number_cache:
            try:
                numbers = self.table.parse_numbers(header)
            except InputError:
                numbers = self._parse_leniently(header)
            self._number_cache[header] = numbers
        return self._number_cache[header]

    def has_numbers(self, header: str) -> bool:
        return not np.isnan(self.get_numbers(header)).all()

    def is_mostly_text(self, header: str) -> bool:
        try:
            filled_count = self.table.parse_strings(header).count()
        except InputError:
            return True
        return bool(2 * np.count_nonzero(~np.isnan(self.get_numbers(header))) < filled_count)

    def is_order_level(self, header: str, names_order: bool) -> bool:
        """Return whether a column holds one value for each order, repeated or written once.

        Without a header that `names_order`, that takes a few orders that differ in their value.
        """
        orders = (
            self._build_frame(self.get_numbers(header))
            .filter(pl.col("order") != NO_INDEX)
            .group_by("order")
            .agg(
                pl.col("product").n_unique(),
                distinct=pl.col("value").drop_nulls().n_unique(),
                size=pl.col("value").abs().max(),
            )
            .filter(pl.col("product") > 1, pl.col("size") > 0)
        )
        if orders.is_empty():
            return names_order and self.has_receipts
        is_constant = (orders["distinct"] == 1).to_numpy().mean() >= _MIN_ORDER_LEVEL_SHARE
        return bool(is_constant and (names_order or orders["size"].n_unique() >= 3))

    def is_line_number(self, header: str) -> bool:
        """Return whether a column never repeats a value within an order, or never varies in one."""
        orders = (
            self._build_frame(self.get_numbers(header))
            .filter(pl.col("order") != NO_INDEX)
            .group_by("order")
            .agg(pl.len(), distinct=pl.col("value").n_unique())
            .filter(pl.col("len") > 1)
        )
        distinct = orders["distinct"]
        return bool(orders.height and ((distinct == orders["len"]).all() or (distinct == 1).all()))

    def fit_elasticity(self, values: Array, quantities: Array) -> Slope:
        """Regress log value on log quantity within products: 1 for a total, 0 for a unit price."""
        is_valid = (values > 0) & (quantities > 0)
        x, freedom = self._center_logs(quantities, is_valid)
        y, _ = self._center_logs(values, is_valid)
        if freedom < 2 or x @ x < 1e-9:
            return Slope(0.0, np.inf)
        slope = x @ y / (x @ x)
        return Slope(slope, np.sqrt(np.sum((y - slope * x) ** 2) / (freedom - 1) / (x @ x)))

    def is_steadier(self, first: Array, second: Array) -> bool:
        """Return whether the unit prices `first` vary much less within products than `second`."""
        is_valid = (first > 0) & (second > 0)
        first_logs, second_logs = (self._center_logs(v, is_valid)[0] for v in (first, second))
        return bool(first_logs @ first_logs + 1e-9 < 0.5 * (second_logs @ second_logs))

    def _center_logs(self, values: Array, is_valid: Array) -> tuple[Array, int]:
        """Return the logarithms less their product's mean, and the degrees of freedom."""
        logs = np.log(values[is_valid])
        _, products, counts = np.unique(
            self.product_codes[is_valid], return_inverse=True, return_counts=True
        )
        return logs - (np.bincount(products, logs) / counts)[products], len(logs) - len(counts)

    def _build_frame(self, values: Array) -> pl.DataFrame:
        columns = {"order": self.order_codes, "product": self.product_codes, "value": values}
        return pl.DataFrame(columns, nan_to_null=True)

    def _parse_leniently(self, header: str) -> Array:
        try:
            strings = self.table.parse_strings(header)
        except InputError:
            return np.full(len(self.table), np.nan)
        strings = strings.set(~match_numbers(strings).fill_null(False), None)
        # Only sizes matter here, so a column with both decimal marks is read by its digits.
        strings = strings.str.replace(r"^([^.]*),(\d\d?\D*)$", "$1.$2")
        is_point = ~strings.str.contains(r"\..*[.,]").fill_null(False)
        numbers: Array = parse_numbers(strings.set(~is_point, None), "point", "point").to_numpy()
        return numbers
