"""Numbers, ids, text and currencies."""

import polars as pl
import pytest

from tillwise.errors import InputError
from tillwise.features.inference import infer_feature
from tillwise.options import ReadOptions
from tillwise.tables.chunk import TableChunk
from tillwise.tables.parsing.currencies import (
    find_header_currency,
    is_same_currency,
    merge_currencies,
    read_currencies,
)
from tillwise.tables.table import Table


def make_table(cells, **columns):
    frame = pl.DataFrame({"value": cells, **columns})
    return Table.from_chunks([TableChunk("t.csv", frame, range(2, len(frame) + 2))], ReadOptions())


@pytest.mark.parametrize("cell", ["5'10", "1 2", "1, 2", "12 34 567", "PEN12", "5 kgs", "#REF!"])
def test_non_number_is_rejected(cell):
    with pytest.raises(InputError, match=r"line 3.*is not a number"):
        make_table(["1", cell]).parse_numbers("value")


def test_number_formats():
    cells = ["1'234.5", "- $ 1 000", '="007"', "ZAR 5", "6MXN", "CHF 12.-", "( 3 )", "5 %", "$ -"]
    expected = [1234.5, -1000, 7, 5, 6, 12, -3, 5, 0]
    assert make_table(cells).parse_numbers("value").tolist() == expected


def test_ids_are_normalized():
    ids = make_table(['="001"', "'001", '=""', "e\u0301", "'t Hoekje"]).parse_id_strings("value")
    assert ids.to_list() == ["001", "001", None, "é", "'t Hoekje"]


@pytest.mark.parametrize(
    ("cells", "is_category"),
    [
        (["1", "2", "3", "1,2", "2,3"], True),
        (["1", "1,2", "1,2,3"], True),
        (pl.Series(["1", "2"], dtype=pl.Categorical), True),
        (pl.Series(["1", "2"], dtype=pl.Enum(["1", "2"])), True),
        (["1", "1,5", "2", "2,5", "5"], False),
        (["1", "2", "1,2", "2,1"], False),
        (["2025", "2026"], False),
    ],
)
def test_codes_are_categories(cells, is_category):
    feature = infer_feature(make_table(cells), "value")
    assert (feature.categories is not None, feature.is_date) == (is_category, False)


def test_error_cell_in_number_feature_is_reported():
    with pytest.raises(InputError, match=r"line 4.*#DIV/0!.*spreadsheet error"):
        infer_feature(make_table(["1", "2", "#DIV/0!"]), "value")


def test_currencies_are_read_from_amounts():
    expected = {"€1": "EUR", "R$ 2": "BRL", "$3 CAD": "CAD", "$4": "$", "\\5": "¥", "6円": "JPY"}
    expected |= {"7 kr.": "kr", "ZAR 8": "ZAR", "9": None, "\\N": None}
    currencies = read_currencies(make_table(list(expected)), "value", None)
    assert currencies.to_series().to_list() == list(expected.values())
    for cells in [1.5], ["1.5", "n/a"]:
        assert read_currencies(make_table(cells), "value", None) is None


def test_currency_column_takes_precedence():
    table = make_table(["$1", "2", "£3", "4"], currency=["usd", "Euro", None, "n/a"])
    currencies = read_currencies(table, "value", "currency")
    assert currencies.to_series().to_list() == ["USD", "EUR", "GBP", None]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        *[("Amount (EUR)", "EUR"), ("sales_usd", "USD"), ("Betrag €", "EUR"), ("金額(円)", "JPY")],
        *[("Total ($)", "$"), ("Valor (R$)", "BRL"), ("Total (PEN)", "PEN"), ("pen sales", None)],
    ],
)
def test_header_currency(header, expected):
    assert find_header_currency(header) == expected


def test_ambiguous_sign_matches_codes():
    assert is_same_currency("$", "cad")
    assert not is_same_currency("USD", "CAD")
    assert merge_currencies(["$", "usd", "€", "EUR"]) == ["EUR", "USD"]
    assert merge_currencies(["$", "USD", "CAD"]) == ["$", "CAD", "USD"]
