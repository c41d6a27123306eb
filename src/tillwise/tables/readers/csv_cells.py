"""Parsing of a block of delimited text into string cells."""

import csv
import inspect
import io
from itertools import islice

import polars as pl

from tillwise.tables.readers.csv_dialect import Dialect, increase_field_size_limit


class MalformedRowError(Exception):
    """A row is not valid CSV. `line` is relative to the start of its block."""

    def __init__(self, line: int, problem: str, ends_inside_quotes: bool = False) -> None:
        super().__init__(problem)
        self.line = line
        self.ends_inside_quotes = ends_inside_quotes


def parse_cells(block: bytes, dialect: Dialect, skip_lines: int) -> pl.DataFrame:
    """Parse a block with polars, first rewriting it as standard CSV if necessary."""
    column_count = len(dialect.header.cells)
    # polars would treat a quote that follows a space as part of the cell.
    has_padded_quotes = b'"' in block and f'{dialect.delimiter} "'.encode() in block
    if not (dialect.has_cr_line_endings or has_padded_quotes):
        cells = _parse_standard_csv(block, dialect.delimiter, skip_lines, column_count)
        if cells is not None:
            return cells
    cells = _parse_standard_csv(_standardize_csv(block, dialect, skip_lines), ",", 0, column_count)
    assert cells is not None
    return cells


def _parse_standard_csv(
    block: bytes, delimiter: str, skip_lines: int, column_count: int
) -> pl.DataFrame | None:
    """Parse a block with polars. Return None if it has irregular quotes or an overlong row.

    All columns are parsed, because polars detects a stray quote only in those that it reads.
    """
    cells = pl.scan_csv(
        block,
        has_header=False,
        separator=delimiter,
        skip_lines=skip_lines,
        schema={f"column_{index}": pl.String for index in range(column_count)},
        missing_columns="insert",
        raise_if_empty=False,
    )
    try:
        return cells.collect(engine="in-memory")
    except pl.exceptions.ComputeError, pl.exceptions.SchemaError:
        return None


def _standardize_csv(block: bytes, dialect: Dialect, skip_lines: int) -> bytes:
    """Rewrite a block as standard comma-separated text with the `csv` module.

    This slow path accepts unescaped inch marks and any line ending, and locates malformed rows.
    """
    # A generator, because its state shows whether the reader ran out of input.
    lines = (line for line in io.StringIO(block.decode("utf-8-sig"), newline=""))
    data_lines = islice(lines, skip_lines, None)
    reader = csv.reader(data_lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    increase_field_size_limit()
    output = io.StringIO()
    writer = csv.writer(output)
    column_count, line_number = len(dialect.header.cells), skip_lines + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row[column_count:]):
                raise MalformedRowError(
                    line_number,
                    f"{len(row)} cells under {column_count} headers. "
                    f"Put quotes around any cell that holds a {dialect.delimiter!r}.",
                )
            writer.writerow(row[:column_count] + [""] * (column_count - len(row)))
            line_number = skip_lines + reader.line_num + 1
    except csv.Error as error:
        problem = (
            f"a quote opens a cell and does not close it ({error}). "
            'Close it, and write any quote inside the cell as "".'
        )
        ends_inside_quotes = inspect.getgeneratorstate(lines) == inspect.GEN_CLOSED
        raise MalformedRowError(line_number, problem, ends_inside_quotes) from None
    return output.getvalue().encode()
