"""Counts of distinct values in a sample. None of them depends on the order of the rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.runtime.array_types import Array
from tillwise.tables.hashing import compute_stable_hashes, hash_rows
from tillwise.tables.parsing.strings import convert_to_strings
from tillwise.tables.table import Table

ISO_DATE_PATTERN = r"^[0-9]{4}-[01][0-9]-[0-3][0-9](?:[T ]|$)"

_MAX_EXAMPLES = 64
_MIN_MATCHING_SHARE = 0.8
_HASH_MULTIPLIER = np.uint64(1_000_003)
_TIME_OF_DAY_PATTERN = r"[T ]+[0-9]{1,2}:[0-9]{2}.*"


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """One column of the sample. Each statistic is computed on first use."""

    header: str
    values: pl.Series
    """Strings, integers or timestamps, with null for a blank cell."""

    @classmethod
    def from_table(cls, sample: Table, header: str) -> Self:
        """Read a column without recording any format decision in `sample`."""
        parts = []
        for chunk in sample.chunks:
            try:
                parts.append(chunk.get_column(header))
            except InputError:
                # The loader reports a missing or nested column if it is given a role.
                parts.append(pl.Series([None], dtype=pl.String).new_from_index(0, len(chunk.frame)))
        dtype = parts[0].dtype
        is_native = dtype.is_integer() or dtype in (pl.Date, pl.Datetime)
        if is_native and all(part.dtype == dtype for part in parts):
            values = pl.concat(parts)
            # Some time zones cannot be formatted, and a fixed shift does not change the counts.
            if isinstance(dtype, pl.Datetime) and dtype.time_zone:
                values = values.to_physical().cast(pl.Datetime(dtype.time_unit))
            return cls(header, values)
        return cls(header, pl.concat(map(convert_to_strings, parts)))

    @cached_property
    def is_present(self) -> Array:
        return self.values.is_not_null().to_numpy()

    @cached_property
    def hashes(self) -> Array:
        """Transient hashes, which only count distinct values."""
        return hash_rows(self.values)

    @property
    def is_empty(self) -> bool:
        return self.values.null_count() == len(self.values)

    @cached_property
    def distinct_count(self) -> int:
        return count_distinct([self], self.is_present)

    @cached_property
    def examples(self) -> pl.Series:
        """Distinct values as strings, selected by hash so that the row order has no effect."""
        values = self.values.drop_nulls().unique()
        hashes = compute_stable_hashes(values.to_physical())
        return values.gather(hashes.argsort()[:_MAX_EXAMPLES]).cast(pl.String)

    @cached_property
    def days(self) -> ColumnProfile:
        """The column without its times of day."""
        if self.values.dtype == pl.Datetime:
            return ColumnProfile(self.header, self.values.dt.date())
        if self.values.dtype == pl.String and self.matches(":"):
            if self.matches(ISO_DATE_PATTERN):
                return ColumnProfile(self.header, self.values.str.head(len("yyyy-mm-dd")))
            return ColumnProfile(self.header, self.values.str.replace(_TIME_OF_DAY_PATTERN, ""))
        return self

    def matches(self, pattern: str) -> bool:
        """Return whether most distinct values match the regular expression `pattern`."""
        # polars would compile the pattern on every call, which costs more than the matching.
        matches = [bool(re.search(pattern, example)) for example in self.examples]
        return is_mostly_true(pl.Series(matches, dtype=pl.Boolean))


def is_mostly_true(mask: pl.Series) -> bool:
    """Return whether nearly all non-null elements of `mask` are true, and at least one is."""
    return mask.sum() >= max(1, _MIN_MATCHING_SHARE * mask.count())


def get_shared_rows(*columns: ColumnProfile) -> Array:
    """Return the mask of the rows in which all `columns` have a value."""
    mask: Array = np.logical_and.reduce([column.is_present for column in columns])
    return mask


def count_distinct(columns: Sequence[ColumnProfile], rows: Array) -> int:
    """Count the distinct combinations of `columns` in the rows of the mask `rows`."""
    hashes = columns[0].hashes
    for column in columns[1:]:
        hashes = hashes * _HASH_MULTIPLIER + column.hashes
    return len(_sort_distinct(hashes[rows]))


def count_values_per_key(column: ColumnProfile, *keys: ColumnProfile) -> float:
    """Return the mean number of distinct values of `column` for a combination of `keys`."""
    rows = get_shared_rows(column, *keys)
    if not rows.any():
        return 1.0
    return count_distinct([column, *keys], rows) / count_distinct(keys, rows)


def count_distinct_ratio(column: ColumnProfile, other: ColumnProfile) -> float:
    """Return the distinct values of `column` for each of `other`, in the rows that have both."""
    rows = get_shared_rows(column, other)
    return count_distinct([column], rows) / count_distinct([other], rows) if rows.any() else 1.0


def is_unique_to_order(column: ColumnProfile, order: ColumnProfile | None) -> bool:
    """Return whether no value occurs in two orders or, if `order` is None, on two lines."""
    if order is None or not get_shared_rows(column, order).any():
        return column.distinct_count == column.values.count()
    return count_values_per_key(order, column) == 1


def are_equivalent(
    column: ColumnProfile, other: ColumnProfile, context: Sequence[ColumnProfile] = ()
) -> bool:
    """Return whether two columns map one to one within each combination of `context`."""
    rows = column.is_present
    if not np.array_equal(rows, other.is_present):
        return False
    pair_count = count_distinct([column, other, *context], rows)
    # A single pair is no evidence of a mapping.
    if pair_count == 1:
        return column.examples.equals(other.examples)
    return all(count_distinct([side, *context], rows) == pair_count for side in (column, other))


def prefer_columns(
    columns: list[ColumnProfile], predicate: Callable[[ColumnProfile], bool]
) -> list[ColumnProfile]:
    """Return the `columns` that satisfy `predicate`, or all of them if none does."""
    return columns if len(columns) < 2 else list(filter(predicate, columns)) or columns


def _sort_distinct(hashes: Array) -> Array:
    hashes = np.sort(hashes)
    return np.append(hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]])
