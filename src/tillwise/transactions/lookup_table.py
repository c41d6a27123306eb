"""Tables with one row per product or customer, joined to the lines by id."""

from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.options import ReadOptions, Source, TransactionOptions, project_options
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.categorical import Categorical, factorize_columns
from tillwise.tables.column_roles import find_column
from tillwise.tables.readers.sources import read_table
from tillwise.tables.table import Table
from tillwise.transactions.id_padding import strip_leading_zeros
from tillwise.transactions.spellings import SpellingRule


class LookupTable:
    """A lookup table whose columns are parsed on first use and memoized.

    In every method, `line_header` is the header of the id column in the transaction lines. It
    is not known until a batch has been read, so it is not a parameter of the constructor.

    Parameters
    ----------
    table : Table
        The rows.
    role : {"product", "customer"}
        What the ids identify.
    strips_zeros : bool, default=False
        Whether all-digit ids match without their leading zeros.
    """

    def __init__(self, table: Table, role: str, strips_zeros: bool = False) -> None:
        self.table = table
        self.role = role
        self.strips_zeros = strips_zeros
        self._id_cache: dict[str, Categorical] = {}
        self._value_cache: dict[tuple[str, str], Categorical] = {}

    def with_stripped_zeros(self) -> Self:
        """Return a table whose all-digit ids have no leading zeros."""
        return type(self)(self.table, self.role, strips_zeros=True)

    def get_id_header(self, line_header: str) -> str:
        """Return the header of the id column."""
        return find_id_column(self.table, self.role, line_header)

    def get_ids(self, line_header: str) -> Categorical:
        """Return the id of each row."""
        if line_header not in self._id_cache:
            ids = self.table.parse_ids(self.get_id_header(line_header))
            if self.strips_zeros:
                ids = ids.rename_categories(strip_leading_zeros(ids.categories))
            self._id_cache[line_header] = ids
        return self._id_cache[line_header]

    def get_values_by_id(self, header: str, line_header: str) -> Categorical:
        """Return the value in the column `header` for each distinct id, in sorted id order."""
        if (header, line_header) not in self._value_cache:
            self._value_cache[header, line_header] = self._parse_values(header, line_header)
        return self._value_cache[header, line_header]

    def find_ids(self, line_header: str, ids: pl.Series, matches_names: bool = False) -> Array:
        """Return the index of each of `ids` among the sorted distinct ids, or `NO_INDEX`.

        If `matches_names`, an id without an exact match may differ in case or Unicode form.
        """
        table_ids = self.get_ids(line_header)
        ids = strip_leading_zeros(ids) if self.strips_zeros else ids
        indices = table_ids.search_categories(ids)
        if matches_names and (indices == NO_INDEX).any():
            return SpellingRule(folds_names=True).find_indices(table_ids.categories, ids)
        return indices

    def lookup_values(
        self, header: str, line_header: str, ids: Categorical, matches_names: bool = False
    ) -> Categorical:
        """Return the value in the column `header` for each of `ids`, or a missing value."""
        indices = self.find_ids(line_header, ids.categories, matches_names)
        return self.get_values_by_id(header, line_header).take(indices).take(ids.codes)

    def _parse_values(self, header: str, line_header: str) -> Categorical:
        ids, values = self.get_ids(line_header), self.table.parse_categorical(header)
        # One row per distinct (id, value) pair, ordered by id, so that conflicts are adjacent.
        _, pair_rows = factorize_columns([ids.codes, values.codes])
        pair_rows = pair_rows[ids.is_valid[pair_rows] & values.is_valid[pair_rows]]
        conflicts = np.flatnonzero(np.diff(ids.codes[pair_rows]) == 0)
        if len(conflicts):
            raise self.table.make_cell_error(
                self.get_id_header(line_header),
                int(pair_rows[conflicts[0] + 1]),
                f"has rows that disagree on {header!r}. Keep one row for each {self.role}",
            )
        row_by_id = np.full(len(ids.categories), NO_INDEX)
        row_by_id[ids.codes[pair_rows]] = pair_rows
        return values.take(row_by_id)


def read_side_table(source: Source, options: ReadOptions, frame_name: str) -> Table:
    """Read a table that accompanies the lines. It needs headers, even if the lines have none."""
    return read_table(
        source, replace(project_options(options, ReadOptions), no_header=False), frame_name
    )


def read_lookup_table(
    source: Source, options: TransactionOptions, frame_name: str, role: str
) -> LookupTable:
    """Read a table with one row per `role`, whose ids are to match those of the lines."""
    lookup = LookupTable(read_side_table(source, options, frame_name), role)
    return lookup.with_stripped_zeros() if options.leading_zeros == "ignore" else lookup


def find_id_column(table: Table, role: str, line_header: str) -> str:
    """Return the header of the id column: `line_header`, else one detected for `role`, else id."""
    for name in (line_header, None, "id"):
        if (name is None or table.has_column(name)) and (header := find_column(table, role, name)):
            return header
    raise InputError(
        f"{table.name} has no {role} column. {table.format_columns()} "
        f"Give it the header {line_header!r}."
    )


def make_id_mismatch_error(
    table: Table, role: str, table_ids: pl.Series, line_ids: pl.Series
) -> InputError:
    """Return the error for a `table` whose ids do not match those of the lines."""
    return InputError(
        f"The {role}s in {table.name} do not match those in the lines. "
        f"It has {format_example_ids(table_ids) or 'none'}, "
        f"where the lines have {format_example_ids(line_ids)}."
    )


def format_example_ids(ids: pl.Series) -> str:
    """Return the first three `ids`, quoted, for an error message."""
    return ", ".join(map(repr, ids.head(3)))
