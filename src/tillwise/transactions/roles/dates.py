"""Checks of the values of candidates for the date."""

from collections.abc import Iterable, Sequence

import polars as pl

from tillwise.tables.column_roles import matches_role, rank_header
from tillwise.tables.header_vocabulary import parse_concepts
from tillwise.tables.parsing.dates import match_dates
from tillwise.transactions.roles.profiles import (
    ISO_DATE_PATTERN,
    ColumnProfile,
    count_values_per_key,
    is_mostly_true,
    is_unique_to_order,
)

_TIME_OF_DAY_PATTERN = r"(?i)^[0-9]{1,2}:[0-9]{2}(?:[:.][0-9]+)* ?(?:[ap]m)?$"
_TWO_NUMBERS_PATTERN = r"^\D*\d+\D+\d|^\W*$|^(?i:n/?a|null|none|na[nt])$"
# Spreadsheet serial dates from 1954 to 2119, and yyyymmdd.
_DAY_RANGES = [(20_000, 80_000), (19_000_101, 21_001_231)]
# Unix seconds and milliseconds, and yyyymmddhhmmss.
_TIMESTAMP_RANGE = (1e8, 2.2e13)
_MAX_DAY_OF_WEEK = 7
_MAX_DAY_OF_MONTH = 31


def filter_dates(
    named: list[ColumnProfile],
    unnamed: Iterable[ColumnProfile],
    headers: Sequence[str],
    customer: ColumnProfile | None,
    order: ColumnProfile | None,
) -> list[ColumnProfile]:
    """Return the columns that can hold the date of the sale.

    `named` have a date-like header. `unnamed` is consumed only if none of them will do.
    """

    def is_customer_attribute(column: ColumnProfile) -> bool:
        return (
            customer is not None
            and count_values_per_key(column, customer) == 1
            and not is_unique_to_order(customer, order)
        )

    columns = [column for column in named if _holds_dates(column, headers)]
    if sale_dates := [column for column in columns if not is_customer_attribute(column)]:
        return sale_dates
    other_columns = [column for column in unnamed if _holds_dates(column, headers)]
    if customer and (
        sale_dates := [
            column for column in other_columns if count_values_per_key(column.days, customer) > 1
        ]
    ):
        return sale_dates
    # Malformed values under a header such as "Date" must reach the parser, which reports them.
    malformed = [
        column
        for column in named
        if matches_role(column.header, "date") and not column.matches(_TIME_OF_DAY_PATTERN)
    ]
    return columns or other_columns or malformed


def _holds_dates(column: ColumnProfile, headers: Sequence[str]) -> bool:
    if column.values.dtype in (pl.Date, pl.Datetime):
        return not column.is_empty
    if column.matches(ISO_DATE_PATTERN):
        return True
    numbers = column.examples.cast(pl.Float64, strict=False)
    if not is_mostly_true(numbers.is_not_null()):
        # Nearly every date has at least two numbers, which is far cheaper to test.
        is_plausible = column.matches(_TWO_NUMBERS_PATTERN)
        return is_plausible and is_mostly_true(match_dates(_drop_zero_dates(column.examples)))
    return rank_header(column.header, "date") is not None and _are_date_numbers(
        column, numbers, headers
    )


def _drop_zero_dates(strings: pl.Series) -> pl.Series:
    return strings.filter(strings.str.contains("[1-9１-９]"))


def _are_date_numbers(column: ColumnProfile, numbers: pl.Series, headers: Sequence[str]) -> bool:
    concepts = set(parse_concepts(column.header))
    is_date = numbers.is_between(*_TIMESTAMP_RANGE)
    # Under "Time", 43015 is 04:30:15.
    if concepts & {"date", "day", "timestamp", "created"}:
        for bounds in _DAY_RANGES:
            is_date |= numbers.is_between(*bounds)
    if is_mostly_true(is_date.filter(numbers != 0)):
        return True
    if concepts != {"day"} or not column.matches("^[0-9]{1,4}$"):
        return False
    has_month = any("month" in parse_concepts(header) for header in headers)
    return (numbers > (_MAX_DAY_OF_MONTH if has_month else _MAX_DAY_OF_WEEK)).any()
