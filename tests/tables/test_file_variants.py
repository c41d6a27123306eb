"""Each command gives the same tables regardless of the input file's format."""

import csv
import gzip
import io
import re

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tillwise
from tillwise.datasets.campaign import make_campaign
from tillwise.datasets.survey import make_answers
from tillwise.datasets.transactions import make_transactions

COMMAND_INPUTS = {
    "segment": (lambda: make_transactions(60, 3).lines, {"k": 3, "group": "store"}),
    "drivers": (lambda: make_campaign(600).table, {"k": 3, "outcome": "bought"}),
    "cluster": (lambda: make_answers().head(120), {"k": 3, "text": "answer"}),
}


def encode_csv(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def encode_workbook(rows):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["Report"], [], *rows]:
        workbook.active.append(
            [float(cell) if re.fullmatch(r"-?[1-9]\d*(\.\d+)?", cell) else cell for cell in row]
        )
    workbook.save(file)
    return file.getvalue()


def replace_in_cells(rows, pattern, replacement):
    return [[re.sub(pattern, replacement, cell) for cell in row] for row in rows]


VARIANTS = {
    "bom.csv": lambda rows: encode_csv(rows, "utf-8-sig"),
    "utf-16.txt": lambda rows: encode_csv(rows, "utf-16", delimiter="\t"),
    "windows.csv": lambda rows: encode_csv(rows, "cp1252", quoting=csv.QUOTE_ALL),
    "cr-line-endings.csv": lambda rows: encode_csv(rows, lineterminator="\r"),
    "compressed.tsv.gz": lambda rows: gzip.compress(encode_csv(rows, delimiter="\t")),
    "german.csv": lambda rows: encode_csv(
        replace_in_cells(
            replace_in_cells(rows, r"^(-?\d+)\.(\d+)$", r"\1,\2"),
            r"^(\d{4})-(..)-(..)$",
            r"\3.\2.\1",
        ),
        delimiter=";",
    ),
    "american.csv": lambda rows: encode_csv(
        replace_in_cells(
            replace_in_cells(rows, r"^(\d+\.\d+)$", r"$\1"), r"^(\d{4})-(..)-(..)$", r"\2/\3/\1"
        )
    ),
    "titles.csv": lambda rows: encode_csv(
        [["Report"], [], *rows[:9], [], *rows[9:], ["Total", "9"]]
    ),
    "repeated-header.csv": lambda rows: encode_csv([*rows[:30], rows[0], *rows[30:]]),
    "padded.csv": lambda rows: encode_csv([[f" {cell} " for cell in row] for row in rows]),
    "empty-columns.csv": lambda rows: encode_csv([[*row, "", ""] for row in rows]),
    "book.xlsx": encode_workbook,
}


@pytest.fixture(scope="module", params=COMMAND_INPUTS)
def command_case(request):
    make_table, options = COMMAND_INPUTS[request.param]
    table, command = make_table(), getattr(tillwise, request.param)
    rows = [table.columns, *map(list, table.cast(pl.String).fill_null("").rows())]
    return rows, lambda path: command(path, **options), command(table, **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variant_gives_same_tables_as_data_frame(command_case, write_file, variant):
    rows, run_command, expected = command_case
    result = run_command(write_file(VARIANTS[variant](rows), variant))
    for name, table in expected.tables.items():
        assert_frame_equal(result.tables[name], table)
