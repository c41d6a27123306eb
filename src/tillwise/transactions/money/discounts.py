"""What a discount column holds, and whether the line's value already reflects it."""

from collections.abc import Callable
from dataclasses import replace
from typing import get_args

import numpy as np

from tillwise.options import DiscountUnit
from tillwise.runtime.array_types import Array
from tillwise.tables.role_questions import RoleQuestion
from tillwise.transactions.money.columns import MoneyColumns
from tillwise.transactions.money.evidence import MoneyEvidence, measure_agreement
from tillwise.transactions.money.headers import GROSS, NET, TOTAL, classify_money_headers

# A shop has a handful of discount rates, where discounts in money take many values.
_MAX_RATE_COUNT = 20
_MIN_LINES_FOR_QUESTION = 5


def sum_discounts(money: MoneyColumns, get_numbers: Callable[[str], Array]) -> Array:
    """Return the size of each line's discount. Exports write it with either sign."""
    total: Array = np.sum([np.nan_to_num(np.abs(get_numbers(h))) for h in money.discounts], axis=0)
    return total


def convert_discounts(
    sizes: Array, unit: DiscountUnit, values: Array, quantities: Array | float, is_deducted: bool
) -> Array:
    """Return each line's discount in money, signed like `values`.

    `is_deducted` says whether `values` are after the discount or before it.
    """
    if unit in ("line", "unit"):
        discounts = sizes * np.abs(quantities) if unit == "unit" else sizes
        return np.where(values < 0, -discounts, discounts)
    rates = sizes / 100 if unit == "percent" else sizes
    if is_deducted:
        rates = rates / np.where(rates < 1, 1 - rates, np.inf)
    amounts: Array = values * rates
    return amounts


def list_net_values(
    gross: Array, money: MoneyColumns, evidence: MoneyEvidence
) -> dict[DiscountUnit, Array]:
    """Return `gross` less the discount, under each possible unit of the discount."""
    if not money.discounts:
        return {}
    sizes = sum_discounts(money, evidence.get_numbers)
    quantities = evidence.get_numbers(money.quantity) if money.quantity else 1.0
    return {
        unit: gross - convert_discounts(sizes, unit, gross, quantities, is_deducted=False)
        for unit in get_args(DiscountUnit)
    }


def infer_discount_reading(
    money: MoneyColumns,
    evidence: MoneyEvidence,
    requested_unit: DiscountUnit | None,
    is_requested: bool,
) -> tuple[MoneyColumns, list[RoleQuestion]]:
    """Set the unit of `money.discounts`, and whether the amount and the price include them.

    A discount that `is_requested` is deducted, unless the amount is shown to include it.
    """
    header = money.amount or money.price
    if not (money.discounts and header):
        return replace(money, discounts=()), []
    sizes = sum_discounts(money, evidence.get_numbers)
    quantities = evidence.get_numbers(money.quantity) if money.quantity else np.ones(len(sizes))
    values = evidence.get_numbers(header)
    if not money.amount:
        values = values * quantities
    elif money.price:
        gross = evidence.get_numbers(money.price) * quantities
        for unit, net in list_net_values(gross, money, evidence).items():
            if measure_agreement(values, net, sizes > 0) > 0.8 and requested_unit in (None, unit):
                return replace(money, discount_unit=unit, is_amount_discounted=True), []

    unit, is_doubtful = _guess_unit(money.discounts[0], sizes, values, evidence)
    unit = requested_unit or unit
    restored = values + convert_discounts(sizes, unit, values, quantities, is_deducted=True)
    # A product's price before discounts is the steadier of the two.
    unit_values, unit_restored = (
        v / np.where(quantities, quantities, np.nan) for v in (values, restored)
    )
    if _get_rank(header) == NET:
        is_deducted = True
    elif is_requested:
        is_deducted = False
    elif evidence.is_steadier(unit_restored, unit_values):
        is_deducted = True
    else:
        is_gross = evidence.is_steadier(unit_values, unit_restored)
        is_deducted = _is_deducted_by_header(money, header, is_gross)
    money = replace(
        money, discount_unit=unit, is_amount_discounted=is_deducted, is_price_discounted=is_deducted
    )
    if is_doubtful and not (requested_unit or is_deducted):
        problem = f"{money.discounts[0]!r} could be money or a percentage"
        choices = [("discount_unit", "line"), ("discount_unit", "percent")]
        return money, [RoleQuestion(problem, choices)]
    return money, []


def _get_rank(header: str) -> int | None:
    return next((described.rank for described in classify_money_headers([header])), None)


def _is_deducted_by_header(money: MoneyColumns, header: str, is_steady: bool) -> bool:
    rank = _get_rank(header)
    if not money.amount or rank == GROSS:
        return False
    # Beside a price, this amount is quantity × price. Only a "total" is then what was paid.
    return rank == TOTAL and not is_steady if money.price else not is_steady


def _guess_unit(
    header: str, sizes: Array, values: Array, evidence: MoneyEvidence
) -> tuple[DiscountUnit, bool]:
    """Return the likeliest unit of a discount column, and whether a percentage is as likely."""
    described = next(iter(classify_money_headers([header])), None)
    is_discounted = (sizes > 0) & (np.abs(values) > 0)
    sizes, values = sizes[is_discounted], np.abs(values[is_discounted])
    if evidence.table.parse_strings(header).str.ends_with("%").any():
        return "percent", False
    if described and described.names_percentage:
        return ("fraction" if len(sizes) and sizes.max() <= 1 else "percent"), False
    if described and described.names_unit:
        return "unit", False
    rates = np.unique(sizes)
    names_money = any(word in header.lower() for word in ("amount", "amt", "value", "betrag", "額"))
    if names_money or not 0 < len(rates) <= _MAX_RATE_COUNT or rates.max() > 100:
        return "line", False
    if rates.max() < 1 and np.median(values) > 2 and np.allclose(rates * 20, np.rint(rates * 20)):
        return "fraction", False
    if np.mean(sizes > values) > 0.05:
        return "percent", False
    # Round figures that do not grow with the line may be either.
    is_round = (rates % 5 == 0).all() and len(sizes) >= max(_MIN_LINES_FOR_QUESTION, 2 * len(rates))
    return "line", bool(is_round)
