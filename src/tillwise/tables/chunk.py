"""A contiguous block of rows from one file or data frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.runtime.array_types import Array
from tillwise.tables.headers import match_headers


def get_zero_offset() -> int:
    """Return the line offset of a chunk whose line numbers are already absolute."""
    return 0


@dataclass(frozen=True)
class TableChunk:
    """A block of unparsed rows, with what is needed to locate a cell in its source.

    Attributes
    ----------
    name : str
        The name of the file or data frame, for messages.
    frame : polars.DataFrame
        The rows.
    line_numbers : range or ndarray of shape (n_rows,)
        The 1-based line number of each row, relative to ``get_line_offset()``.
    get_line_offset : callable
        Returns the number of lines before the block. It is deferred because counting them
        rereads the file, and only messages need the count.
    default_decimal : {"point", "comma"} or None
        The decimal mark that the file format implies, for ambiguous columns.
    notes : tuple of str
        Messages for the user about how the rows were read.
    path : Path or None
        The resolved path of the file, or None for a data frame.
    source_index : int
        The 0-based index of the file, zip member or data frame that the rows came from.
    """

    name: str
    frame: pl.DataFrame
    line_numbers: Sequence[int] | Array
    get_line_offset: Callable[[], int] = get_zero_offset
    default_decimal: str | None = None
    notes: tuple[str, ...] = ()
    path: Path | None = None
    source_index: int = 0

    def get_column(self, header: str) -> pl.Series:
        """Return the column that matches `header`, with booleans and nulls cast to strings."""
        matches = match_headers(self.frame.columns, header)
        if len(matches) != 1:
            raise InputError(
                f"{self.name} lacks the column {header!r} that the first file has. "
                f"Its columns are: {', '.join(self.frame.columns)}."
            )
        column = self.frame[matches[0]]
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            raise InputError(f"{self.name}: the column {header!r} holds {column.dtype}, not text.")
        return column.cast(pl.String) if column.dtype in (pl.Null, pl.Boolean) else column

    def get_line_number(self, row_index: int) -> int:
        """Return the line number of a row as a spreadsheet or an editor shows it."""
        return self.get_line_offset() + int(self.line_numbers[row_index])

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return a chunk with the rows from `start` up to `stop`, keeping their line numbers."""
        line_numbers = self.line_numbers[start:stop]
        return replace(self, frame=self.frame[start:stop], line_numbers=line_numbers)

    def take_rows(self, columns: list[pl.Series], row_indices: Array) -> Self:
        """Return a chunk with the selected rows of `columns`, keeping their line numbers."""
        if isinstance(self.line_numbers, range):
            line_numbers = self.line_numbers.start + row_indices
        else:
            line_numbers = np.take(self.line_numbers, row_indices)
        return replace(self, frame=pl.DataFrame(columns)[row_indices], line_numbers=line_numbers)
