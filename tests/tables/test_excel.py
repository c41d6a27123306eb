"""Reading of hidden sheets, error cells, long numbers and merged cells."""

import openpyxl
import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table


@pytest.fixture
def read_book(tmp_path):
    def read_book(workbook, **options):
        workbook.save(tmp_path / "book.xlsx")
        return read_table(tmp_path / "book.xlsx", ReadOptions(**options))

    return read_book


def make_workbook(rows):
    """Return a workbook whose table starts at B2."""
    workbook = openpyxl.Workbook()
    for row in [[], *rows]:
        workbook.active.append([None, *row])
    return workbook


def test_hidden_sheet_is_read_only_by_name(read_book):
    workbook = make_workbook([["a", "b"], ["x", 1]])
    hidden_sheet = workbook.create_sheet("Lookup", 0)
    hidden_sheet.append(["key"])
    hidden_sheet.append(["y"])
    hidden_sheet.sheet_state, workbook.active = "hidden", 1
    assert read_book(workbook).headers == read_book(workbook, sheet="1").headers == ["a", "b"]
    assert read_book(workbook, sheet="Lookup").headers == ["key"]


def test_error_cell_is_named_in_parse_error(read_book):
    table = read_book(make_workbook([["product", "amount"], ["tea", 1], ["jam", "#DIV/0!"]]))
    with pytest.raises(InputError, match=r"line 4.*#DIV/0!"):
        table.parse_numbers("amount")


def test_long_numeric_cell_is_number_but_not_id(read_book):
    rows = [["numeric", "text", "short"], [6341760000001000, "6341760000001001", 10**15 - 1]]
    table = read_book(make_workbook(rows))
    assert table.parse_numbers("numeric")[0] == 6341760000001000
    assert list(table.parse_ids("text").categories) == ["6341760000001001"]
    assert list(table.parse_ids("short").categories) == ["9" * 15]
    with pytest.raises(InputError, match="lost its last digits"):
        table.parse_ids("numeric")


def test_merged_range_is_filled_and_other_blank_cells_are_not(read_book):
    workbook = make_workbook([["id", "product"], ["c1", "tea"], [None, "jam"], [None, "pen"]])
    workbook.active.merge_cells("B3:B4")
    assert list(read_book(workbook).parse_ids("id").to_series()) == ["c1", "c1", None]


def test_no_header_keeps_first_row(read_book):
    table = read_book(make_workbook([["c1", "tea"], ["c2", "jam"]]), no_header=True)
    assert (table.headers, len(table)) == (["column 1", "column 2"], 2)
