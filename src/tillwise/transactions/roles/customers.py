"""Checks of the values of candidates for the customer."""

import polars as pl

from tillwise.tables.column_roles import matches_role
from tillwise.tables.header_vocabulary import parse_concepts
from tillwise.transactions.anonymous_ids import mask_anonymous_ids
from tillwise.transactions.roles.profiles import (
    ColumnProfile,
    count_distinct_ratio,
    count_values_per_key,
    is_unique_to_order,
    prefer_columns,
)

_PAYMENT_CARD_PATTERN = (
    r"(?i)^(?:(?:visa|master ?card|mc|amex|american express|discover|jcb|diners(?: club)?|maestro"
    r"|union ?pay|girocard|ec|debit|credit|cash|other|yes|no|true|false)"
    r"(?:[ *x•.-]+[0-9]{4}| debit| credit)?|[*x•][*x• -]+[0-9]{4})$"
)
_CASHIER_PATTERN = (
    r"(?i)^(?:till|cashier|register|pos|staff|clerk|admin|manager|kasse|kassa|caisse|caja|caixa"
    r"|cassa|レジ)[ _#-]*[0-9]*$"
)
# Two columns that identify the same people differ by less than this factor in distinct values.
_MAX_DISTINCT_RATIO = 1.25


def filter_customers(
    candidates: list[ColumnProfile], order: ColumnProfile | None
) -> list[ColumnProfile]:
    """Return the `candidates` whose values can be customers, with those of names last."""
    columns = list(filter(_can_hold_customers, candidates))
    if len(columns) < 2:
        return columns
    columns = sorted(map(_mask_placeholders, columns), key=_holds_names)
    columns = prefer_columns(columns, lambda column: not column.is_empty)
    columns = prefer_columns(columns, lambda column: column.distinct_count > 2)
    columns = prefer_columns(
        columns, lambda column: not any(_is_cashier_or_card(column, other) for other in columns)
    )
    return prefer_columns(
        columns, lambda column: not any(_is_order_id(column, other, order) for other in columns)
    )


def _can_hold_customers(column: ColumnProfile) -> bool:
    concepts = parse_concepts(column.header)
    if "email" in concepts and not matches_role(column.header, "customer"):
        # "Email Opt-in" holds no addresses.
        return column.matches("@")
    if "customer" in concepts or "email" in concepts:
        return True
    return not (column.matches(_PAYMENT_CARD_PATTERN) or column.matches(_CASHIER_PATTERN))


def _mask_placeholders(column: ColumnProfile) -> ColumnProfile:
    return ColumnProfile(
        column.header, mask_anonymous_ids(column.values.cast(pl.String), (), ()).ids
    )


def _holds_names(column: ColumnProfile) -> bool:
    return "name" in parse_concepts(column.header)


def _is_cashier_or_card(column: ColumnProfile, other: ColumnProfile) -> bool:
    """Return whether a "user" or "card" column conflicts with the customers of `other`."""
    concepts = set(parse_concepts(column.header))
    if other is column or concepts & {"customer", "email"} or not concepts & {"user", "card"}:
        return False
    if count_distinct_ratio(other, column) > _MAX_DISTINCT_RATIO:
        return True
    return (
        "card" in concepts
        and not _holds_names(other)
        and column.matches("^[0-9]{1,4}$")
        and max(count_values_per_key(column, other), count_values_per_key(other, column)) > 1
    )


def _is_order_id(column: ColumnProfile, other: ColumnProfile, order: ColumnProfile | None) -> bool:
    """Return whether `column` changes with each order of the customers of `other`."""
    if other is column or not is_unique_to_order(column, order):
        return False
    # Different people can share a name or a card's last digits, so a few repeats prove nothing.
    is_shared = _holds_names(other) or not {"customer", "email"} & {*parse_concepts(other.header)}
    return count_distinct_ratio(column, other) > (_MAX_DISTINCT_RATIO if is_shared else 1)
