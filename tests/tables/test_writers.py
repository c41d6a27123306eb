"""Formula escaping in CSV output."""

import csv

import polars as pl
import pytest

from tillwise.tables.writers.formats import unescape_formula, write_table


@pytest.mark.parametrize(
    ("text", "is_escaped"),
    [
        *((f"{prefix}Deals", True) for prefix in "=+-@\t\r"),
        *((text, False) for text in ["Deals", "-1.5", "a=b", "1st", "'Tis", "'"]),
    ],
)
def test_unescape_formula_inverts_csv_escaping(tmp_path, text, is_escaped):
    path = tmp_path / "names.csv"
    write_table(pl.DataFrame({"name": [text]}), path, "csv")
    with path.open(encoding="utf-8", newline="") as file:
        _, (cell,) = csv.reader(file)
    assert cell == (f"'{text}" if is_escaped else text)
    assert unescape_formula(cell) == text
