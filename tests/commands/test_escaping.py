"""Names that mean something to a browser, a template, a spreadsheet or a shell."""

import csv
import json

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tillwise
from tillwise import InputError

NAMES = [
    *("<script>alert(1)</script>", "=1+1", "Ba$$in", 'O\'Brien "x"', "{{ 7*7 }}", "緑茶"),
    '"><img src=x onerror=alert(1)>',
]


@pytest.fixture(scope="module", params=["segment", "drivers", "cluster"])
def result(request):
    names = pl.Series(NAMES).gather(np.arange(420) % len(NAMES))
    table = pl.DataFrame({"customer": [f"{n:04}" for n in range(420)], "product": names})
    if request.param == "segment":
        return tillwise.segment(table.with_columns(town="product"), group="town", k=len(NAMES))
    if request.param == "cluster":
        return tillwise.cluster(table, text="product", id="customer", k=len(NAMES))
    rates = np.linspace(0, 1, len(NAMES))[np.arange(420) % len(NAMES)]
    table = table.with_columns(pl.Series("=bought", np.random.default_rng(0).random(420) < rates))
    return tillwise.drivers(table, outcome="=bought", id="customer", k=len(NAMES))


def test_browser_shows_names_and_runs_no_script(result, open_report):
    page, events = open_report(result.report)
    body_text, summary = page.inner_text("body"), json.dumps(result.summary, ensure_ascii=False)
    reported = [name for name in NAMES if json.dumps(name, ensure_ascii=False)[1:-1] in summary]
    assert len(reported) >= 4
    assert [name for name in reported if name not in body_text] == []
    assert (page.locator("script, img").count(), events) == (0, [])


def test_workbook_holds_strings_and_no_formula(result, tmp_path):
    result.save(tmp_path, "xlsx")
    for name, table in result.tables.items():
        columns = openpyxl.load_workbook(tmp_path / f"{name}.xlsx").active.columns
        for (header, *cells), column in zip(columns, table, strict=True):
            assert (header.value, header.data_type) == (column.name, "s")
            if column.dtype == pl.String:
                assert [cell.value or None for cell in cells] == list(column.replace("", None))
                assert {cell.data_type for cell in cells if cell.value} <= {"s"}


def test_csv_differs_only_by_an_apostrophe_before_a_formula(result, tmp_path):
    result.save(tmp_path, "csv")
    for name, table in result.tables.items():
        content = (tmp_path / f"{name}.csv").read_bytes()
        assert content.isascii() or content.startswith(b"\xef\xbb\xbf")
        rows = list(csv.DictReader(content.decode("utf-8-sig").splitlines()))
        for column in table.select(pl.col(pl.String)):
            expected = [
                f"'{text}" if text.startswith("=") else text for text in column.fill_null("")
            ]
            assert [row[column.name] for row in rows] == expected


def test_parquet_is_exact(result, tmp_path):
    result.save(tmp_path, "parquet")
    for name, table in result.tables.items():
        assert_frame_equal(pl.read_parquet(tmp_path / f"{name}.parquet"), table, check_exact=True)


def test_xlsx_rejects_text_over_cell_limit(tmp_path):
    result = tillwise.cluster(pl.DataFrame({"t": ["long " * 7000, "short"]}), text="t", k=2)
    with pytest.raises(InputError, match="32,767 characters"):
        result.save(tmp_path, "xlsx")
