"""Compute each line's value, discount and refund, in whole millionths."""

from dataclasses import dataclass, replace

import numpy as np

from tillwise.runtime.array_types import Array
from tillwise.tables.table import Table
from tillwise.transactions.money.columns import MoneyColumns
from tillwise.transactions.money.discounts import convert_discounts, sum_discounts
from tillwise.transactions.money.evidence import is_close

# Whole millionths add exactly, so no sum depends on the order of the lines.
FIXED_POINT_SCALE = 1e6
_MAX_ABSOLUTE_VALUE = 1e15


@dataclass(frozen=True)
class LineAmounts:
    """Every array has shape (n_lines,). A scalar stands for the same value on every line."""

    gross: Array
    """Before discounts and refunds, and negative for a return."""
    discounts: Array | float = 0.0
    refunds: Array | float = 0.0
    is_missing: Array | bool = False
    """Whether nothing states the line's value, which is then 0."""

    def compute_net(self) -> Array:
        if np.isscalar(self.discounts) and np.isscalar(self.refunds):
            return self.gross
        return self.gross - self.discounts - self.refunds


def compute_line_amounts(
    table: Table,
    money: MoneyColumns,
    quantities: Array | None,
    order_indices: Array | None,
    is_return: Array | None,
    is_refunded: Array | None,
) -> LineAmounts:
    """Value the lines of `table`.

    Parameters
    ----------
    table : Table
        One batch. If `money.has_order_columns`, it holds every line of its orders.
    money : MoneyColumns
        The columns to use, of which one must be the `value_header`.
    quantities : ndarray of shape (n_lines,) or None
        The parsed quantity column.
    order_indices : ndarray of shape (n_lines,) or None
        Each line's order, if `money.has_order_columns`.
    is_return, is_refunded : ndarray of shape (n_lines,) or None
        The lines that a status marks as negative, and as sold and later refunded.
    """
    assert money.value_header
    units = 1.0 if quantities is None else fill_nan(quantities, 1)
    values, is_discounted = _read_values(table, money, units)
    is_missing: Array | bool = False
    if np.isnan(values.sum()):
        is_missing = np.isnan(values)
        values = np.where(is_missing, 0, values)
    # Some tills negate only the quantity of a return, and some only mark its type.
    if quantities is not None:
        np.copysign(values, -1, out=values, where=quantities < 0)
    if is_return is not None:
        np.copysign(values, -1, out=values, where=is_return)

    def convert(numbers: Array) -> Array:
        return to_fixed_point(numbers, table, money.value_header or "")

    amounts = LineAmounts(convert(values), is_missing=is_missing)
    if money.discounts:
        sizes = sum_discounts(money, table.parse_numbers)
        after, before = (
            convert_discounts(sizes, money.discount_unit, values, units, is_deducted)
            for is_deducted in (True, False)
        )
        discounts = convert(np.where(is_missing, 0, np.where(is_discounted, after, before)))
        amounts = replace(
            amounts,
            gross=amounts.gross + np.where(is_discounted, discounts, 0),
            discounts=discounts,
        )
    if order_indices is not None:
        amounts = _apply_order_columns(amounts, _Orders(table, order_indices), money, units)
    if money.refund:
        refunds = np.nan_to_num(np.abs(table.parse_numbers(money.refund)))
        paid = np.maximum(amounts.compute_net(), 0)
        if money.refund_base:
            bases = np.nan_to_num(np.abs(table.parse_numbers(money.refund_base)))
            refunds = np.rint(paid * refunds / np.where(bases > 0, bases, np.inf))
        else:
            refunds = convert(refunds)
        amounts = replace(amounts, refunds=amounts.refunds + np.minimum(refunds, paid))
    if is_refunded is not None:
        paid = np.maximum(amounts.gross - amounts.discounts, 0)
        # A stated refund may be partial, so it takes precedence over the status.
        is_unstated = is_refunded & (amounts.refunds == 0)
        amounts = replace(amounts, refunds=np.where(is_unstated, paid, amounts.refunds))
    return amounts


def to_fixed_point(values: Array, table: Table, header: str) -> Array:
    """Convert `values` to millionths. `table` and `header` locate an out-of-range value."""
    if max(values.max(), -values.min()) > _MAX_ABSOLUTE_VALUE:
        raise table.make_cell_error(header, int(np.abs(values).argmax()), "is too large to be real")
    millionths = values * FIXED_POINT_SCALE
    return np.rint(millionths, out=millionths)


def fill_nan(values: Array, fill_value: float) -> Array:
    """Replace NaN with `fill_value`. Return `values` itself, not a copy, if it has no NaN."""
    return np.where(np.isnan(values), fill_value, values) if np.isnan(values.sum()) else values


def _read_values(
    table: Table, money: MoneyColumns, units: Array | float
) -> tuple[Array, Array | bool]:
    """Return each line's stated value or NaN, and whether that is after its discount."""
    if not money.amount:
        if not money.price:
            return np.full(len(table), np.nan), False
        prices = table.parse_numbers(money.price)
        prices *= units
        return prices, money.is_price_discounted
    values = table.parse_numbers(money.amount)
    if not (money.price and np.isnan(values.sum())):
        return values, money.is_amount_discounted
    is_blank = np.isnan(values)
    return (
        np.where(is_blank, table.parse_numbers(money.price) * units, values),
        np.where(is_blank, money.is_price_discounted, money.is_amount_discounted),
    )


@dataclass(frozen=True)
class _Orders:
    table: Table
    line_indices: Array
    """Each line's order, shape (n_lines,)."""

    def sum_lines(self, values: Array | float) -> Array:
        return np.bincount(self.line_indices, np.broadcast_to(values, self.line_indices.shape))

    def read_column(self, header: str | None) -> Array:
        """Return each order's value in millionths, from any of its lines, or else NaN."""
        values = np.full(self.line_indices.max() + 1, np.nan)
        if header:
            np.fmax.at(values, self.line_indices, self.table.parse_numbers(header))
        return np.rint(values * FIXED_POINT_SCALE)

    def spread(self, order_values: Array, weights: Array) -> Array:
        """Divide each order's value among its lines by `weights`, so that they add up exactly."""
        weights = np.where(self.sum_lines(weights)[self.line_indices] > 0, weights, 1.0)
        shares = weights / self.sum_lines(weights)[self.line_indices]
        values: Array = np.rint(order_values[self.line_indices] * shares)
        by_weight = np.argsort(weights, kind="stable")
        heaviest_lines = np.empty(len(order_values), int)
        heaviest_lines[self.line_indices[by_weight]] = by_weight
        values[heaviest_lines] += order_values - self.sum_lines(values)
        return values


def _apply_order_columns(
    amounts: LineAmounts, orders: _Orders, money: MoneyColumns, units: Array | float
) -> LineAmounts:
    """Spread each order's discount and refund over its lines, checked against its totals."""
    total, subtotal = (orders.read_column(h) for h in (money.order_total, money.order_subtotal))
    stated_discount, refund = (
        np.nan_to_num(np.abs(orders.read_column(header)))
        for header in (money.order_discount, money.order_refund)
    )
    charges = sum(np.nan_to_num(orders.read_column(header)) for header in money.order_charges)
    line_count = len(orders.line_indices)

    # An order whose lines have no value takes its total, divided by their units.
    goods_total = np.where(np.isnan(total), subtotal, total - charges)
    is_unvalued = (orders.sum_lines(~np.asarray(amounts.is_missing)) == 0) & ~np.isnan(goods_total)
    if is_unvalued.any():
        signed_units = np.broadcast_to(units, line_count)
        gross = np.where(is_unvalued, goods_total + stated_discount, 0)
        gross = np.where(orders.sum_lines(signed_units) < 0, -np.abs(gross), gross)
        spread = orders.spread(gross, np.abs(signed_units))
        amounts = replace(
            amounts,
            gross=amounts.gross + np.where(np.signbit(amounts.gross), -np.abs(spread), spread),
            is_missing=amounts.is_missing & ~is_unvalued[orders.line_indices],
        )

    def matches_total(values: Array) -> Array:
        # Prices may include the tax, and a total may leave out the charges.
        return _is_close_fixed(values, total) | _is_close_fixed(values + charges, total)

    net = amounts.compute_net()
    line_sum, line_discount = orders.sum_lines(net), orders.sum_lines(amounts.discounts)
    # Most systems count the lines' own discounts in the order's.
    remainder = np.where(
        stated_discount >= line_discount, stated_discount - line_discount, stated_discount
    )
    is_plain_sum = matches_total(line_sum)
    is_priced_after_discount = is_plain_sum | _is_close_fixed(line_sum + stated_discount, subtotal)
    lowest_total = np.fmin(total, subtotal)
    # A total far below its lines is in another unit, or only a deposit.
    is_unstated = (
        (stated_discount == 0) & (lowest_total < line_sum) & (4 * lowest_total >= line_sum)
    )
    is_unstated &= ~(is_plain_sum | matches_total(line_sum - refund))
    discount = np.select(
        [
            is_unstated,
            matches_total(line_sum - remainder),
            matches_total(line_sum - stated_discount),
            is_priced_after_discount,
        ],
        [line_sum - lowest_total, remainder, stated_discount, 0],
        remainder,
    )
    discount = np.clip(discount, 0, np.maximum(line_sum, 0))

    paid = line_sum - discount
    # Some exports have already taken the refunded units off the lines.
    refund[matches_total(paid + refund) & ~matches_total(paid)] = 0
    refund = np.minimum(refund, np.maximum(paid, 0))
    weights = np.maximum(net, 0)
    return replace(
        amounts,
        discounts=amounts.discounts + orders.spread(discount, weights),
        refunds=orders.spread(refund, weights),
    )


def _is_close_fixed(first: Array, second: Array) -> Array:
    return is_close(first / FIXED_POINT_SCALE, second / FIXED_POINT_SCALE)
