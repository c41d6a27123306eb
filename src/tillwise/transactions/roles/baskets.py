"""Checks of the values of candidates for the basket."""

from collections.abc import Sequence

from tillwise.tables.column_roles import matches_role
from tillwise.tables.header_vocabulary import parse_concepts
from tillwise.transactions.roles.profiles import (
    ColumnProfile,
    count_values_per_key,
    prefer_columns,
)

# Above 1, because a refund may carry the number of its sale.
_MAX_VALUES_PER_BASKET = 1.2
_MIN_COVERAGE = 0.9


def filter_baskets(
    candidates: list[ColumnProfile],
    customer: ColumnProfile | None = None,
    date: ColumnProfile | None = None,
    store: ColumnProfile | None = None,
) -> list[ColumnProfile]:
    """Return the `candidates` that group lines of one customer and day."""

    def has_one_customer(column: ColumnProfile) -> bool:
        # Receipt numbers may restart each day in each store.
        scope = filter(None, [date and date.days, store])
        return _is_constant_within(customer, [column, *scope])

    def can_hold_baskets(column: ColumnProfile) -> bool:
        if not matches_role(column.header, "basket"):
            return has_one_customer(column) and column.matches("[0-9]")
        # Under "Transaction", words such as "Sale" and "Refund" are types.
        is_id = "id" in parse_concepts(column.header) or column.matches("[0-9]")
        return is_id or _is_constant_within(customer, [column])

    def is_complete(column: ColumnProfile) -> bool:
        is_present = column.is_present[date.is_present] if date else column.is_present
        return bool(is_present.sum() >= _MIN_COVERAGE * len(is_present))

    columns = list(filter(can_hold_baskets, candidates))
    columns = prefer_columns(columns, has_one_customer)
    columns = prefer_columns(columns, is_complete)
    # A blank cell may continue the order above, so only a column without any is a per-line id.
    columns = prefer_columns(columns, lambda column: column.distinct_count < len(column.values))
    return prefer_columns(columns, lambda column: _is_constant_within(date and date.days, [column]))


def _is_constant_within(column: ColumnProfile | None, keys: Sequence[ColumnProfile]) -> bool:
    return column is None or count_values_per_key(column, *keys) <= _MAX_VALUES_PER_BASKET
