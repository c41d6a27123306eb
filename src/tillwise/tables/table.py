"""A table from any source, whose columns are parsed only once their role is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.options import ReadOptions
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import Categorical
from tillwise.tables.chunk import TableChunk
from tillwise.tables.format_inference import ColumnFormats, FormatInference
from tillwise.tables.hashing import factorize_keys, hash_rows
from tillwise.tables.headers import match_headers
from tillwise.tables.metadata import InputMetadata
from tillwise.tables.parsing.common import ParseError, raise_if_any
from tillwise.tables.parsing.dates import parse_dates
from tillwise.tables.parsing.numbers import parse_numbers
from tillwise.tables.parsing.strings import convert_to_ids, convert_to_strings

_MAX_LISTED_COLUMNS = 60
_MAX_LISTED_HEADER_LENGTH = 40
_MAX_QUOTED_CELL_LENGTH = 60


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The vertical concatenation of chunks that have the same columns, in any order.

    Attributes
    ----------
    chunks : sequence of TableChunk
        The unparsed rows.
    headers : list of str
        The column names of the first file.
    read_options : ReadOptions
        The decimal mark and date order that the user specified.
    format_inference : FormatInference
        Records each column-wide decision that parsing makes.
    """

    chunks: Sequence[TableChunk]
    headers: list[str]
    read_options: ReadOptions
    format_inference: FormatInference
    _unique_value_cache: dict[str, tuple[pl.Series, Array]] = field(default_factory=dict)

    @classmethod
    def from_chunks(
        cls,
        chunks: Sequence[TableChunk],
        read_options: ReadOptions,
        format_inference: FormatInference | None = None,
    ) -> Self:
        """Build a table. Pass `format_inference` if `chunks` are one batch of a longer table."""
        format_inference = format_inference or FormatInference()
        headers = chunks[0].frame.columns
        first_file_headers = format_inference.resolve(("headers", ""), frozenset(headers))
        if first_file_headers != frozenset(headers):
            headers = sorted(first_file_headers)
        return cls(chunks, headers, read_options, format_inference)

    def with_default_formats(self, formats: ColumnFormats) -> Self:
        """Return a table that parses ambiguous columns with `formats`, such as a model's.

        Both tables record their decisions in the same containers, so `map_batches` still detects
        a batch that must be read again.
        """
        return replace(self, format_inference=self.format_inference.with_defaults(formats))

    def with_chunks(self, chunks: Sequence[TableChunk]) -> Self:
        """Return a table of other rows, with the same headers, options and decisions."""
        return replace(self, chunks=chunks, _unique_value_cache={})

    def replace_columns(self, columns: Sequence[pl.Series]) -> Self:
        """Return a single-chunk table with `columns` in place of those of the same names."""
        (chunk,) = self.chunks
        chunk = replace(chunk, frame=chunk.frame.with_columns(columns))
        return self.with_chunks([chunk])

    def __len__(self) -> int:
        return sum(chunk.frame.height for chunk in self.chunks)

    @property
    def name(self) -> str:
        """The name of the table in messages."""
        return format_file_names(self.files)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(chunk.name for chunk in self.chunks))

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(chunk.path for chunk in self.chunks if chunk.path))

    @cached_property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for chunk in self.chunks for note in chunk.notes))

    @property
    def metadata(self) -> InputMetadata:
        return InputMetadata(tuple(self.files), tuple(self.paths), tuple(self.notes))

    def format_columns(self) -> str:
        """Return a sentence that lists the headers, for error messages."""
        listed_headers = ", ".join(
            header[:_MAX_LISTED_HEADER_LENGTH] for header in self.headers[:_MAX_LISTED_COLUMNS]
        )
        suffix = ", …" if len(self.headers) > _MAX_LISTED_COLUMNS else ""
        return f"Its columns are: {listed_headers}{suffix}."

    def has_column(self, name: str) -> bool:
        """Return whether any header matches `name`."""
        return bool(match_headers(self.headers, name))

    def resolve_header(self, name: str, option: str) -> str:
        """Return the only header that matches `name`, or raise an error that cites `option`."""
        matches = match_headers(self.headers, name)
        if len(matches) != 1:
            quantifier = "more than one" if matches else "no"
            raise InputError(
                f"{self.name} has {quantifier} column {name!r} ({option}). {self.format_columns()}"
            )
        return matches[0]

    def find_extra_columns(self) -> list[tuple[str, str]]:
        """Return (file name, header) for each column that the first file lacks."""
        return [
            (chunk.name, header)
            for chunk in self.chunks
            for header in chunk.frame.columns
            if not self.has_column(header)
        ]

    def is_numeric(self, header: str) -> bool:
        """Return whether the column has a numeric dtype in every source."""
        return all(chunk.get_column(header).dtype.is_numeric() for chunk in self.chunks)

    def is_categorical(self, header: str) -> bool:
        """Return whether the column has a Categorical or Enum dtype in any source."""
        columns = self._get_column_chunks(header)
        return any(column.dtype in (pl.Categorical, pl.Enum) for column in columns)

    def is_empty(self, header: str) -> bool:
        """Return whether the column has no value, in this batch or any other."""
        columns = self._get_column_chunks(header)
        # The first few values nearly always decide, which avoids a full scan.
        has_values = any(
            str(cell).strip() not in ("", "nan") for cell in columns[0].drop_nulls()[:20]
        ) or any(convert_to_strings(column.drop_nulls()).is_not_null().any() for column in columns)
        return not self.format_inference.resolve_any(("has_values", header), has_values)

    def find_runs(self, headers: Sequence[str]) -> tuple[Table, Array]:
        """Run-length encode the columns `headers` of a single-chunk table.

        Returns the first row of each run as a table, and its index, of shape (n_runs,).
        """
        columns = self._get_first_chunk_columns(headers)
        hashes = hash_rows(*columns)
        run_starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        return self._take_rows(columns, run_starts), run_starts

    def get_unique_rows(self, headers: Sequence[str]) -> tuple[Table, Array]:
        """Deduplicate the columns `headers` of a single-chunk table.

        Returns the unique rows as a table, and the inverse indices, of shape (n_rows,).
        """
        columns = self._get_first_chunk_columns(headers)
        inverse, first_indices = factorize_keys(hash_rows(*columns))
        return self._take_rows(columns, first_indices), inverse

    def get_unique_values(self, header: str) -> tuple[pl.Series, Array]:
        """Return a column's unique values, and the inverse indices, of shape (n_rows,).

        Exports are repetitive, so parsing only the unique values is many times faster.
        """
        if header not in self._unique_value_cache:
            column = self._concatenate_column(header)
            inverse, first_indices = factorize_keys(hash_rows(column))
            self._unique_value_cache[header] = column.gather(first_indices), inverse
        return self._unique_value_cache[header]

    def parse_categorical(self, header: str) -> Categorical:
        """Parse a column as categories."""
        values, inverse = self.get_unique_values(header)
        return Categorical.from_strings(convert_to_strings(values)).take(inverse)

    def parse_strings(self, header: str) -> pl.Series:
        """Parse a column as strings without deduplicating it, for high-cardinality columns."""
        return convert_to_strings(self._concatenate_column(header))

    def parse_ids(self, header: str) -> Categorical:
        """Parse a column as normalized ids, encoded as categories."""
        return Categorical.from_strings(self.parse_id_strings(header))

    def parse_id_strings(self, header: str) -> pl.Series:
        """Parse a column as normalized ids, one string for each row."""
        resolve_any = partial(self.format_inference.resolve_any, ("fractions", header))
        try:
            return convert_to_ids(self._concatenate_column(header), resolve_any)
        except ParseError as error:
            raise self.make_cell_error(header, error.index, str(error)) from None

    def parse_numbers(self, header: str) -> Array:
        """Parse a column as float64 of shape (n_rows,), with NaN for an empty cell."""
        if self.is_numeric(header):
            columns = [column.cast(pl.Float64) for column in self._get_column_chunks(header)]
            numbers: Array = pl.concat(columns).to_numpy(writable=True)
            infinite_rows = np.flatnonzero(np.isinf(numbers))
            if len(infinite_rows):
                raise self.make_cell_error(header, int(infinite_rows[0]), "is infinite")
            return numbers

        def parse_values(values: pl.Series) -> pl.Series:
            strings = convert_to_strings(values)
            default_decimal = self._get_default_decimal(header, strings)
            resolve = partial(self.format_inference.resolve, ("decimal", header))
            parsed = parse_numbers(strings, self.read_options.decimal, default_decimal, resolve)
            raise_if_any(parsed.is_infinite(), "is infinite")
            return parsed

        return self._parse_values(header, *self.get_unique_values(header), parse_values)

    def parse_dates(self, header: str) -> Array:
        """Parse a column as datetime64[D] of shape (n_rows,), with NaT for an empty cell."""
        values, inverse = self.get_unique_values(header)
        files = pl.Series([f"{chunk.path}:{chunk.name}" for chunk in self.chunks])
        chunk_indices = np.zeros(len(values), np.intp)
        if files.n_unique() > 1 and not values.dtype.is_temporal():
            # The same text can be a different date in another file.
            heights = [chunk.frame.height for chunk in self.chunks]
            row_chunks = np.repeat(np.arange(len(heights)), heights)
            pair_inverse, first_rows = factorize_keys(hash_rows(inverse, row_chunks))
            values, chunk_indices = values.gather(inverse[first_rows]), row_chunks[first_rows]
            inverse = pair_inverse
        parse_values = partial(
            parse_dates,
            order=self.read_options.dates,
            inference=self.format_inference,
            header=header,
            files=files.gather(chunk_indices),
        )
        return self._parse_values(header, values, inverse, parse_values)

    def get_formats(self) -> ColumnFormats:
        """Return the decimal marks and date orders of the columns parsed so far."""
        return self.format_inference.get_applied_formats()

    def make_cell_error(self, header: str, row_index: int, problem: str) -> InputError:
        """Return an error that gives a cell's file, line, column and value, then `problem`."""
        for chunk in self.chunks:
            if row_index < chunk.frame.height:
                break
            row_index -= chunk.frame.height
        cell = chunk.get_column(header)[row_index]
        value = "an empty cell" if cell is None else repr(str(cell)[:_MAX_QUOTED_CELL_LENGTH])
        location = f"{chunk.name}, line {chunk.get_line_number(row_index)}, column {header!r}"
        return InputError(f"{location}: {value} {problem}.")

    def _get_default_decimal(self, header: str, strings: pl.Series) -> str | None:
        """Return the stored default mark if it occurs in `strings`, else the file format's."""
        stored_mark = self.format_inference.get_default("decimal", header)
        if stored_mark and strings.str.contains("," if stored_mark == "comma" else r"\.").any():
            return stored_mark
        source_marks = {chunk.default_decimal for chunk in self.chunks}
        return source_marks.pop() if len(source_marks) == 1 else None

    def _parse_values(
        self,
        header: str,
        values: pl.Series,
        inverse: Array,
        parse_values: Callable[[pl.Series], pl.Series],
    ) -> Array:
        """Apply `parse_values` to the unique `values`, and expand the result to every row."""
        try:
            parsed: Array = parse_values(values).to_numpy()
        except ParseError as error:
            row_index = int(np.argmax(inverse == error.index))
            raise self.make_cell_error(header, row_index, str(error)) from None
        return parsed.take(inverse)

    def _take_rows(self, columns: list[pl.Series], row_indices: Array) -> Self:
        (chunk,) = self.chunks
        return self.with_chunks([chunk.take_rows(columns, row_indices)])

    def _get_first_chunk_columns(self, headers: Sequence[str]) -> list[pl.Series]:
        return [self.chunks[0].get_column(header) for header in dict.fromkeys(headers)]

    def _get_column_chunks(self, header: str) -> list[pl.Series]:
        return [chunk.get_column(header) for chunk in self.chunks]

    def _concatenate_column(self, header: str) -> pl.Series:
        columns = self._get_column_chunks(header)
        if len({column.dtype for column in columns}) > 1:
            columns = [convert_to_strings(column) for column in columns]
        return pl.concat(columns) if len(columns) > 1 else columns[0]


def format_file_names(file_names: Sequence[str]) -> str:
    """Return the first file name, followed by the number of other files if there are any."""
    other_count = len(file_names) - 1
    return f"{file_names[0]} and {other_count} more" if other_count else file_names[0]
