"""Checks of the values of candidates for the product."""

import polars as pl

from tillwise.tables.header_vocabulary import parse_concepts
from tillwise.transactions.roles.profiles import (
    ColumnProfile,
    count_distinct,
    count_distinct_ratio,
    count_values_per_key,
    get_shared_rows,
    is_unique_to_order,
    prefer_columns,
)

# A line id or a line number is at least this factor from mapping one to one to the products.
_MIN_MISMATCH_RATIO = 1.25
# Line numbers start at 0 or 1, or count in steps of 10 or 10,000.
_FIRST_LINE_NUMBERS = (0, 1, 10, 10_000)
# In a subset of the lines, the first line number is only approximately the most frequent.
_MIN_FIRST_LINE_FREQUENCY = 0.8
_MAX_CODES_PER_PRODUCT = 1.05


def filter_products(
    candidates: list[ColumnProfile], order: ColumnProfile | None
) -> list[ColumnProfile]:
    """Return the `candidates` that neither number nor identify lines."""
    references = list(filter(_is_reference, candidates))
    columns = prefer_columns(
        candidates, lambda column: not _is_line_number(column, references, order)
    )
    references = [column for column in references if column in columns]
    return prefer_columns(columns, lambda column: not _is_line_id(column, references, order))


def _is_reference(column: ColumnProfile) -> bool:
    """Return whether `column` is evidence against others. A variant such as "Large" is not."""
    concepts = set(parse_concepts(column.header))
    return "variant" not in concepts or bool(concepts & {"id", "sku"})


def _is_line_id(
    column: ColumnProfile, references: list[ColumnProfile], order: ColumnProfile | None
) -> bool:
    return is_unique_to_order(column, order) and any(
        other.distinct_count > 1 and count_distinct_ratio(column, other) > _MIN_MISMATCH_RATIO
        for other in references
    )


def _is_line_number(
    column: ColumnProfile, references: list[ColumnProfile], order: ColumnProfile | None
) -> bool:
    """Return whether `column` restarts in every order, and so does not determine the product."""
    if not column.matches("^[0-9]{1,7}$"):
        return False
    numbers = column.values.cast(pl.Int64, strict=False)
    if numbers.min() not in _FIRST_LINE_NUMBERS:
        return False
    is_first = (numbers == numbers.min()).fill_null(False).to_numpy()
    highest_frequency = numbers.drop_nulls().unique_counts().to_numpy().max()
    if is_first.sum() < _MIN_FIRST_LINE_FREQUENCY * highest_frequency:
        return False
    others = [
        other for other in references if count_values_per_key(other, column) > _MIN_MISMATCH_RATIO
    ]
    if order is not None:
        rows = get_shared_rows(column, order)
        if count_distinct([order], rows & is_first) == count_distinct([order], rows):
            return bool(others)
    # With incomplete orders, the evidence is that one product has several numbers.
    return any(count_values_per_key(column, other) > _MAX_CODES_PER_PRODUCT for other in others)
