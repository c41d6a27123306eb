"""Extraction of the data rows from a grid of cells, without blank, unit and total rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tillwise.runtime.array_types import Array
from tillwise.tables.chunk import TableChunk, get_zero_offset
from tillwise.tables.headers import make_unique_headers
from tillwise.tables.readers.header_detection import NUMBER_PATTERN, Header, Row, drop_blank_cells

_UNIT_SAMPLE_ROWS = 50
_MAX_UNIT_LENGTH = 14
_BLANK_CELLS = ["", "\t", "\xa0", "\u3000", *(" " * count for count in range(1, 9))]
# Excludes null tokens, which a data row could have in the same columns.
_UNIT_PATTERN = re.compile(r"(?i)(?!n/?a|nan|null|none)\D+")


def extract_table(
    name: str,
    header: Header,
    body: pl.DataFrame,
    first_line: int,
    get_line_offset: Callable[[], int] = get_zero_offset,
    *,
    is_first: bool = True,
    is_last: bool = True,
) -> TableChunk:
    """Name the columns of a block of cells, and drop blank rows, repeated headers and units.

    Parameters
    ----------
    name : str
        The file name, for messages.
    header : Header
        The header of the table.
    body : polars.DataFrame
        A block of the string cells below `header`.
    first_line : int
        The line number of the first row of `body`, relative to ``get_line_offset()``.
    get_line_offset : callable
        Returns the number of lines before the block.
    is_first, is_last : bool
        Whether the block starts the file, where units may be, or ends it.

    Returns
    -------
    TableChunk
        The remaining rows, with notes on a missing header and on a dropped row of units.
    """
    notes = []
    if header.is_missing:
        notes.append(f"{name} has no header row, so its columns are named by their place.")
    body.columns = make_unique_headers(header.cells)
    is_data = _mask_non_blank_rows(body, is_last)
    is_data[_find_repeated_headers(body, header.cells)] = False
    has_header = any(header.cells)
    if is_first and has_header and _starts_with_unit_row(body.head(_UNIT_SAMPLE_ROWS).rows()):
        is_data[0] = False
        notes.append(f"{name}: line {first_line} is a row of units, and was not read as data.")
    line_numbers = range(first_line, first_line + body.height)
    chunk = TableChunk(name, body, line_numbers, get_line_offset, notes=tuple(notes))
    return _filter_rows(chunk, is_data)


def drop_total_rows(chunk: TableChunk, row_indices: Sequence[int], total_count: int) -> TableChunk:
    """Drop `row_indices` from `chunk`, and note the `total_count` of its whole file."""
    if not row_indices:
        return chunk
    is_data = np.ones(chunk.frame.height, bool)
    is_data[list(row_indices)] = False
    rows = "row is a total, and was" if total_count == 1 else "rows are totals, and were"
    note = f"{chunk.name}: {total_count:,} {rows} not read as data."
    return replace(_filter_rows(chunk, is_data), notes=(*chunk.notes, note))


def _filter_rows(chunk: TableChunk, mask: Array) -> TableChunk:
    if mask.all():
        return chunk
    return chunk.take_rows(chunk.frame.get_columns(), np.flatnonzero(mask))


def _mask_non_blank_rows(body: pl.DataFrame, is_last: bool) -> Array:
    """Return a mask of shape (n_rows,) that is false for the blank rows to drop."""
    # The column with the fewest nulls is the most selective, so it is tested first.
    column_order = np.argsort(body.null_count().row(0)).tolist()
    predicates = [pl.nth(index).is_in(_BLANK_CELLS).fill_null(True) for index in column_order]
    mask = np.ones(body.height, bool)
    mask[_find_matching_rows(body, predicates)] = False
    if body.width == 1:
        # In a single column, a blank line is a missing value, such as an empty survey answer.
        stop = np.flatnonzero(mask).max(initial=0) if is_last else None
        mask[:stop] = True
    return mask


def _find_repeated_headers(body: pl.DataFrame, header: Row) -> Array:
    """Return the indices of the rows that repeat `header`, as in concatenated files."""
    predicates = [
        pl.nth(index).is_in([cell, f"\ufeff{cell}", f'\ufeff"{cell}"'])
        for index, cell in enumerate(header)
        if cell
    ]
    if len(predicates) < 2:
        return np.empty(0, np.intp)
    return _find_matching_rows(body, predicates[::-1])


def _find_matching_rows(body: pl.DataFrame, predicates: list[pl.Expr]) -> Array:
    """Return the indices of the rows that satisfy every predicate.

    The first predicate rejects nearly all rows, so the others run only on the remainder.
    """
    indices = body.select(predicates[0].arg_true()).to_series()
    if len(indices):
        indices = indices.filter(body[indices].select(pl.all_horizontal(predicates)).to_series())
    return indices.to_numpy()


def _starts_with_unit_row(rows: Sequence[Row]) -> bool:
    """Return whether the first row has only short words, each above a numeric column."""
    cells = drop_blank_cells(rows[0]) if len(rows) > 3 else []
    if not cells or any(
        NUMBER_PATTERN.fullmatch(cell) or len(cell) > _MAX_UNIT_LENGTH for cell in cells
    ):
        return False
    columns = [
        (first_cell, drop_blank_cells(values))
        for first_cell, *values in zip(*rows, strict=True)
        if first_cell
    ]
    units = [
        first_cell
        for first_cell, values in columns
        if values and all(map(NUMBER_PATTERN.fullmatch, values))
    ]
    return (
        len(units) == len(cells) and len(rows[0]) > 2 and all(map(_UNIT_PATTERN.fullmatch, units))
    )
