"""A reader for one sheet of an Excel or OpenDocument workbook. Every cell is read as a string."""

from dataclasses import replace
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.options import ReadOptions
from tillwise.tables.chunk import TableChunk
from tillwise.tables.readers.header_detection import detect_header
from tillwise.tables.readers.table_detection import drop_total_rows, extract_table
from tillwise.tables.readers.total_rows import find_block_totals
from tillwise.tables.readers.xlsx_markup import SheetMarkup, read_sheet_markup

_SAMPLE_ROWS = 200
# A spreadsheet keeps 15 significant digits of a number.
_LONG_INTEGER_PATTERN = r"^[0-9]{16,}$"


def read_workbook(path: Path, read_options: ReadOptions) -> TableChunk:
    """Read the sheet with the name or 1-based number `sheet`, or else the only non-empty one.

    A hidden sheet is read only by its name.
    """
    try:
        workbook = fastexcel.read_excel(path)
        sheet = _select_sheet(path, workbook, read_options.sheet)
        cells = _mark_rounded_integers(pl.DataFrame(sheet), workbook, sheet.name)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path.name} cannot be read as a workbook: {cause}.") from None
    header = detect_header(cells.head(_SAMPLE_ROWS).rows(), read_options.no_header)
    body = cells[header.data_index :]
    # fastexcel returns null for an error cell, and for all but the first cell of a merged range.
    if any(body.null_count().row(0)):
        markup = read_sheet_markup(path, sheet.name)
        body = _apply_markup(cells, sheet, markup, header.data_index)[header.data_index :]
    chunk = extract_table(path.name, header, body, first_line=header.data_index + 1)
    chunk = drop_total_rows(chunk, *find_block_totals(chunk.frame))
    return replace(chunk, default_decimal="point")


def _select_sheet(
    path: Path, workbook: fastexcel.ExcelReader, requested: str | None
) -> fastexcel.ExcelSheet:
    """Load the `requested` sheet. A name takes precedence over a number."""
    names = workbook.sheet_names
    if requested is not None and str(requested) in names:
        sheets = [_load_sheet(workbook, str(requested))]
    else:
        all_sheets = (_load_sheet(workbook, name) for name in names)
        sheets = [sheet for sheet in all_sheets if sheet.visible == "visible"]
        if requested is not None and len(names) > 1:
            sheets = [sheet for i, sheet in enumerate(sheets, 1) if str(i) == str(requested)]
            if not sheets:
                raise InputError(
                    f"{path.name} has no sheet {requested!r}. Its sheets are: {', '.join(names)}."
                )
    sheets = [sheet for sheet in sheets if sheet.height and sheet.width]
    if not sheets:
        raise InputError(f"{path.name} is empty.")
    if len(sheets) > 1:
        raise InputError(
            f"{path.name} has the sheets {', '.join(sheet.name for sheet in sheets)}. "
            f"Pick one with {format_option('sheet')}."
        )
    return sheets[0]


def _load_sheet(
    workbook: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType = "string"
) -> fastexcel.ExcelSheet:
    # Type inference would drop a text id that follows many numeric ones.
    return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _mark_rounded_integers(
    cells: pl.DataFrame, workbook: fastexcel.ExcelReader, sheet_name: str
) -> pl.DataFrame:
    """Write numeric cells of 16 or more digits as 6.34176E+15, which is not accepted as an id."""
    is_long = cells.select(pl.all().str.contains(_LONG_INTEGER_PATTERN))
    names = [column.name for column in is_long if column.any()]
    if not names:
        return cells
    # A numeric cell converts to a boolean, and a text cell to null.
    booleans = pl.DataFrame(_load_sheet(workbook, sheet_name, "boolean"))
    for name in names:
        indices = (is_long[name] & booleans[name].is_not_null()).arg_true()
        numbers = cells[name][indices].cast(pl.Float64)
        strings = [np.format_float_scientific(number, trim="-").upper() for number in numbers]
        cells = cells.with_columns(
            cells[name].scatter(indices, pl.Series(strings, dtype=pl.String))
        )
    return cells


def _apply_markup(
    cells: pl.DataFrame, sheet: fastexcel.ExcelSheet, markup: SheetMarkup, data_index: int
) -> pl.DataFrame:
    """Restore the error cells, and fill the merged ranges that start at or below `data_index`."""
    columns = []
    for column, info in zip(cells, sheet.selected_columns, strict=True):
        if errors := markup.errors.get(info.absolute_index):
            column.scatter(list(errors), list(errors.values()))
        if merged_ranges := markup.merged_ranges.get(info.absolute_index):
            source_indices = np.arange(cells.height)
            for rows in merged_ranges:
                if rows.start >= data_index:
                    source_indices[rows.start : rows.stop] = rows.start
            columns.append(column.gather(source_indices))
        else:
            columns.append(column)
    return pl.DataFrame(columns)
