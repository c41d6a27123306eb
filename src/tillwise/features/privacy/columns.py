"""Find the identifier columns of a table, and the one that tells its people apart."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.features.privacy.people import encode_people
from tillwise.features.privacy.rule import find_identifier_kind
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import Categorical
from tillwise.tables.column_roles import is_customer_id
from tillwise.tables.table import Table

_MAX_STAFF_COUNT = 20
_MIN_NUMERIC_ID = 1000
_PREFIX_LENGTH = 100


class IdentifierColumn(NamedTuple):
    """A column that identifies people or their records."""

    header: str
    kind: str
    value_count: int
    has_repeats: bool


def detect_identifier(header: str, values: pl.Series, counts: Array) -> IdentifierColumn | None:
    """Apply `find_identifier_kind` to a column's distinct `values` and their row `counts`."""
    kind = find_identifier_kind(header, values, counts)
    if kind is None:
        if len(values) <= _MAX_STAFF_COUNT or not is_customer_id(header):
            return None
        kind = "an id"
    if kind == "an id" and is_customer_id(header):
        kind = "a customer id"
    return IdentifierColumn(header, kind, len(values), bool(counts.max() > 1))


def detect_categorical_identifier(header: str, column: Categorical) -> IdentifierColumn | None:
    """Return the description of `column` if it is an identifier."""
    counts = np.bincount(column.codes[column.is_valid], minlength=len(column.categories))
    return detect_identifier(header, column.categories, counts)


def detect_numeric_identifier(header: str, values: Array) -> IdentifierColumn | None:
    """Return the description of a numeric column, with NaN for missing, if it is an identifier."""
    if (values[:_PREFIX_LENGTH] % 1 > 0).any() or (values < 0).any():
        return None
    if not (values >= _MIN_NUMERIC_ID).any() and not is_customer_id(header):
        return None
    numbers, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(numbers) or (numbers % 1 > 0).any():
        return None
    strings = pl.Series(numbers).cast(pl.Int128, strict=False).cast(pl.String)
    kind = find_identifier_kind(header, strings, counts)
    return detect_identifier(header, strings, counts) if kind else None


def detect_excluded_identifiers(table: Table, headers: Iterable[str]) -> list[IdentifierColumn]:
    """Return the identifiers among columns that are not features, since they still count people."""
    identifiers = []
    for header in headers:
        if table.is_numeric(header) and not is_customer_id(header):
            continue
        # A column may have been excluded because it cannot be parsed.
        with suppress(InputError):
            identifiers.append(
                detect_categorical_identifier(header, table.parse_categorical(header))
            )
    return list(filter(None, identifiers))


def find_people(
    table: Table, identifiers: Iterable[IdentifierColumn], id_header: str | None
) -> Array | None:
    """Return each row's person index, or None if each row is a person.

    A unique id may number the orders, and a column of a few names may be the staff, so neither
    counts. Of the other `identifiers` and `id_header`, the one with the most values is used.
    """
    if id_header and (people := encode_people(table.parse_ids(id_header))) is not None:
        return people
    candidates = [
        column
        for column in identifiers
        if (column.has_repeats or column.kind != "an id")
        and (column.value_count > _MAX_STAFF_COUNT or column.kind == "a customer id")
    ]
    if not candidates:
        return None
    best = max(candidates, key=lambda column: (column.kind == "a customer id", column.value_count))
    return encode_people(table.parse_categorical(best.header)) if best.has_repeats else None
