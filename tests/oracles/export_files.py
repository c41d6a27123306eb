"""Writers for the rows of an export. Cells are None, str, int, Decimal or date."""

import csv
import zipfile
from datetime import date
from decimal import Decimal

import polars as pl
import xlsxwriter


def write_csv(path, headers, rows, date_format, money_format, has_decimal_comma):
    def format_cell(cell):
        if isinstance(cell, date):
            return cell.strftime(date_format)
        if isinstance(cell, Decimal):
            text = ("-" if cell < 0 else "") + money_format.format(abs(cell))
            return text.replace(".", ",") if has_decimal_comma else text
        return cell

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=";" if has_decimal_comma else ",")
        writer.writerows([headers, *(map(format_cell, row) for row in rows)])


def compress_file(path):
    """Replace `path` with a zip archive of it."""
    with zipfile.ZipFile(f"{path}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, path.name)
    path.unlink()


def write_workbook(path, headers, rows):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([headers, *rows]):
            sheet.write_row(index, 0, row)


def write_parquet(path, headers, rows):
    rows = [[float(cell) if isinstance(cell, Decimal) else cell for cell in row] for row in rows]
    frame = pl.DataFrame(rows, schema=headers, orient="row", infer_schema_length=None)
    frame.cast({pl.Null: pl.String}).write_parquet(path, row_group_size=100)
