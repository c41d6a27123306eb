"""Inference of the field order of dates such as 01/02/26, for each file of a table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = DATE_ORDERS = ("day-first", "month-first", "year-first")
DOTTED_PREFIX = "dotted-"
"""Marks a stored order that applies to dates such as 01.02.26."""
STORED_DATE_ORDERS = (*DATE_ORDERS, DOTTED_PREFIX + MONTH_FIRST, DOTTED_PREFIX + YEAR_FIRST)

# Swapping days and years spreads a month over 30 years, so real ratios are far from 1.
_DECISIVE_SPAN_RATIO = 10
_NEGLIGIBLE_SPAN_RATIO = 1.5


@dataclass(frozen=True)
class OrderEvidence:
    """The result of parsing some values of one file in one order.

    Attributes
    ----------
    file : str
        The key of the file.
    order : str
        One of `DATE_ORDERS`.
    invalid_count : int
        The number of values that are not dates in this order.
    first_day, last_day : int or None
        The range of the valid values in days since 1970-01-01, or None if there are none.
    """

    file: str
    order: str
    invalid_count: int
    first_day: int | None
    last_day: int | None


def get_file_orders(
    evidence: frozenset[OrderEvidence], *, file: str, default: str | None, is_dotted: bool
) -> tuple[str, ...]:
    """Return the orders that remain possible for `file`. More than one means it is ambiguous."""
    return _infer_orders(evidence, default, is_dotted)[file]


def get_stored_order(
    evidence: frozenset[OrderEvidence], *, default: str | None, is_dotted: bool
) -> str | None:
    """Return the order that all files share, in the form that a model stores, or None."""
    orders = set().union(*_infer_orders(evidence, default, is_dotted).values())
    return format_stored_order(orders.pop(), is_dotted) if len(orders) == 1 else None


def format_stored_order(order: str, is_dotted: bool) -> str | None:
    """Return `order` as one of `STORED_DATE_ORDERS`, or None for the default of dotted dates."""
    if not is_dotted:
        return order
    return None if order == DAY_FIRST else DOTTED_PREFIX + order


def parse_stored_order(stored_order: str | None, is_dotted: bool) -> str | None:
    """Invert `format_stored_order`. Return None if it was stored for the other separator."""
    if stored_order and stored_order.startswith(DOTTED_PREFIX) == is_dotted:
        return stored_order.removeprefix(DOTTED_PREFIX)
    return None


@lru_cache(8)
def _infer_orders(
    evidence: frozenset[OrderEvidence], default: str | None, is_dotted: bool
) -> dict[str, tuple[str, ...]]:
    """Return the possible orders of each file: by its values, by the other files, by default."""
    by_file: dict[str, list[OrderEvidence]] = defaultdict(list)
    for record in evidence:
        by_file[record.file].append(record)
    # A file of a single day has no span of its own.
    pooled_ratio = _compute_span_ratio(
        [record for records in by_file.values() if _fits_year_first(records) for record in records]
    )
    candidates = {
        file: _find_candidates(records, pooled_ratio, default) for file, records in by_file.items()
    }
    known_orders = {orders[0] for orders in candidates.values() if len(orders) == 1}

    def narrow_orders(orders: tuple[str, ...]) -> tuple[str, ...]:
        if len(known_orders) > 1:
            return orders
        for preferred in (*known_orders, default):
            if preferred is not None and preferred in orders:
                return (preferred,)
        if is_dotted and DAY_FIRST in orders:
            return tuple(order for order in orders if order != MONTH_FIRST)
        return orders

    return {file: narrow_orders(orders) for file, orders in candidates.items()}


def _find_candidates(
    records: Sequence[OrderEvidence], pooled_ratio: float, default: str | None
) -> tuple[str, ...]:
    """Return the orders that one file's values allow, or the closest one if they allow none.

    Spans never decide between day first and month first: the first days of twelve months are as
    plausible as the first twelve days of January.
    """
    orders = _find_year_last_orders(records)
    has_year_last_fit = not _count_invalid(records, orders[0])
    if not has_year_last_fit:
        orders = orders[:1]
    if not _fits_year_first(records):
        return orders
    ratio = _compute_span_ratio(records)
    if ratio <= 1 / _DECISIVE_SPAN_RATIO:
        return orders
    if ratio < _DECISIVE_SPAN_RATIO:
        ratio = pooled_ratio
    if ratio >= _DECISIVE_SPAN_RATIO:
        return (YEAR_FIRST,)
    if ratio > _NEGLIGIBLE_SPAN_RATIO or default == YEAR_FIRST:
        return (*orders, YEAR_FIRST) if has_year_last_fit else (YEAR_FIRST,)
    return orders


def _find_year_last_orders(records: Sequence[OrderEvidence]) -> tuple[str, ...]:
    """Return those of day first and month first that have the fewest invalid values."""
    counts = {order: _count_invalid(records, order) for order in (DAY_FIRST, MONTH_FIRST)}
    return tuple(order for order, count in counts.items() if count == min(counts.values()))


def _count_invalid(records: Sequence[OrderEvidence], order: str) -> int:
    return sum(record.invalid_count for record in records if record.order == order)


def _fits_year_first(records: Sequence[OrderEvidence]) -> bool:
    """Return whether all values are valid year first, other than as first or last days of months.

    Read year first, those all fall in 2001, or in the future.
    """
    days = _get_range_limits(records, YEAR_FIRST)
    if _count_invalid(records, YEAR_FIRST) or not days:
        return False
    first_year, last_year = (
        date.fromordinal(date(1970, 1, 1).toordinal() + day).year for day in (min(days), max(days))
    )
    return not first_year == last_year == 2001 and first_year <= date.today().year


def _compute_span_ratio(records: Sequence[OrderEvidence]) -> float:
    """Return the shortest span of the values read year last, divided by their span year first."""
    spans = {
        order: max(days) - min(days) + 1
        for order in (*_find_year_last_orders(records), YEAR_FIRST)
        if (days := _get_range_limits(records, order))
    }
    year_first_span = spans.pop(YEAR_FIRST, 1)
    return min(spans.values(), default=float("inf")) / year_first_span


def _get_range_limits(records: Sequence[OrderEvidence], order: str) -> list[int]:
    return [
        day
        for record in records
        for day in (record.first_day, record.last_day)
        if record.order == order and day is not None
    ]
