"""Reading and parsing of files and data frames."""

import csv
import gzip
import io
import random
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.csv import ChunkBoundaryError, CsvBatch, sample_csv
from tillwise.tables.readers.csv_dialect import detect_dialect
from tillwise.tables.readers.sources import read_table
from tillwise.tables.readers.text_file import TextFile


def read_source(source, **options):
    return read_table(source, ReadOptions(**options))


def get_rows(table):
    return list(
        zip(*(table.parse_categorical(header).to_series() for header in table.headers), strict=True)
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_table_round_trips_in_random_dialect(write_file, seed):
    rng = random.Random(seed)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp932"])
    non_ascii_words = {"cp1252": ["Crème brûlée", "Müsli"], "cp932": ["緑茶おにぎり", "ﾐﾈﾗﾙｳｫｰﾀｰ"]}
    words = ["007", "12E3", "a,b", "a;b", 'a 12" pan', "two\nlines", "NA", "#1", "x|y", "=1+1"]
    words += non_ascii_words.get(encoding, ["Müsli", "緑茶"])
    header_prefix = "商品の分類" if encoding == "cp932" else "field"
    header = [f"{header_prefix} {letter}" for letter in "abcde"[: rng.randint(2, 5)]]
    cells = [("id", *(rng.choice([*words, None]) for _ in header[1:])) for _ in range(40)]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    line_ending = rng.choice(["\n", "\r\n", "\r"])
    if line_ending == "\r":
        quoting = csv.QUOTE_ALL  # Otherwise csv leaves a cell with a newline unquoted.
    writer = csv.writer(
        text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=line_ending
    )
    titles = rng.choice([[], [["Sales report"], []]])
    writer.writerows([*titles, header, *cells[:20], *[[]] * rng.randint(0, 2), *cells[20:]])
    content = text.getvalue().encode(encoding)
    path = write_file(gzip.compress(content), "t.csv.gz") if seed % 3 == 0 else write_file(content)
    table = read_source(path)
    assert (table.headers, get_rows(table)) == (header, cells)


def test_unescaped_quotes_and_short_rows_are_preserved(write_file):
    table = read_source(write_file('a,b,c\n1,12" pan,x\n2,pot\n3,9" pan,y\n4,lid,z,,\n'))
    assert get_rows(table) == [
        ("1", '12" pan', "x"),
        ("2", "pot", None),
        ("3", '9" pan', "y"),
        ("4", "lid", "z"),
    ]


@pytest.mark.parametrize(
    ("last_rows", "expected_message"),
    [('1,"open\n' + "2,x\n" * 50, "line 3002: a quote"), ("1,2,3\n", "line 3002: 3 cells under 2")],
)
def test_malformed_row_error_gives_line_number(write_file, last_rows, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_source(write_file("a,b\n" + "1,x\n" * 3000 + last_rows))


def test_non_ascii_text_after_encoding_sample_is_read_as_utf_8(write_file):
    table = read_source(write_file("customer,product\n" + "c1,tea\n" * 700_000 + "Müller,jam\n"))
    assert (table.parse_categorical("customer").to_series()[-1], table.notes) == ("Müller", [])


def test_product_named_total_is_not_dropped(write_file):
    assert len(read_source(write_file("product,customer,qty\ntea,a,1\nTotal,b,2\n"))) == 2
    assert len(read_source(write_file("product,customer,qty\ntea,a,1\nTotal,,1\n"))) == 1


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["1,080", "216"], [1080, 216]),
        (",", ["1,080", "2,5"], [1.08, 2.5]),
        (";", ["1.299,00 €", "-3,49 €", ""], [1299, -3.49, np.nan]),
        (";", ["(1,200.50)", "$-4", "5-", "1e3"], [-1200.5, -4, -5, 1000]),
        (";", ["1 234,5", "1'000", "▲３０円", "0,125"], [1234.5, 1000, -30, 0.125]),
    ],
)
def test_parse_numbers_accepts_locale_formats(write_file, delimiter, cells, expected):
    content = "".join(f'x{delimiter}"{cell}"\n' for cell in ["n", *cells])
    np.testing.assert_array_equal(
        read_source(write_file("k" + content)).parse_numbers("n"), expected
    )


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2026-03-14", date(2026, 3, 14)),
        ("2025/1/2 9:05", date(2025, 1, 2)),
        ("2024-12-31T23:30:00-05:00", date(2024, 12, 31)),
        ("20240229", date(2024, 2, 29)),
        ("2019年5月1日", date(2019, 5, 1)),
        ("2021-07", date(2021, 7, 1)),
        ("04.11.26", date(2026, 11, 4)),
        ("04.11.98", date(1998, 11, 4)),
        ("25/06/2022", date(2022, 6, 25)),
        ("8/17/23 1:00 PM", date(2023, 8, 17)),
        ("09-Oct-2020", date(2020, 10, 9)),
        ("Sat, September 5, 2015", date(2015, 9, 5)),
        # Month names in Spanish, French, German, Dutch and Italian.
        ("2 enero 2017", date(2017, 1, 2)),
        ("3 février 2025", date(2025, 2, 3)),
        ("14. März 2026", date(2026, 3, 14)),
        ("18-abr-2016", date(2016, 4, 18)),
        ("7 mei 2020", date(2020, 5, 7)),
        ("20 juin 2021", date(2021, 6, 20)),
        ("21 juillet 2021", date(2021, 7, 21)),
        ("15 août 2024", date(2024, 8, 15)),
        ("6 settembre 2018", date(2018, 9, 6)),
        ("30. Okt. 2019", date(2019, 10, 30)),
        ("11 noviembre 2014", date(2014, 11, 11)),
        ("24 Dez 2023", date(2023, 12, 24)),
        # A spreadsheet serial date, Unix seconds on both sides of midnight, and milliseconds.
        ("46095", date(2026, 3, 14)),
        ("1704067199", date(2023, 12, 31)),
        ("1704067200", date(2024, 1, 1)),
        ("1234567890123", date(2009, 2, 13)),
    ],
)
def test_parse_dates_accepts_common_formats(write_file, cell, expected):
    assert read_source(write_file(f'k,d\nx,"{cell}"\n')).parse_dates("d")[0] == expected


def test_ambiguous_format_requires_option(write_file):
    path = write_file("n;d\n1.234;01/02/2026\n")
    with pytest.raises(InputError, match=r"line 2.*decimal='point'") as error:
        read_source(path).parse_numbers("n")
    assert "--decimal point or --decimal comma" in error.value.cli_message
    with pytest.raises(InputError, match=r"line 2.*dates='day-first'") as error:
        read_source(path).parse_dates("d")
    assert "--dates day-first or --dates month-first" in error.value.cli_message
    table = read_source(path, decimal="comma", dates="day-first")
    assert (table.parse_numbers("n")[0], table.parse_dates("d")[0]) == (1234, date(2026, 2, 1))


def test_float_ids_from_pandas_are_parsed_as_integers(write_file):
    frame = pd.DataFrame({"id": [17850, None, 12], "mixed": [1, "A", None], "unused": [[1]] * 3})
    for table in read_source(frame), read_source(write_file(frame.to_csv(index=False))):
        assert list(table.parse_ids("id").to_series()) == ["17850", None, "12"]
        assert list(table.parse_ids("mixed").to_series()) == ["1", "A", None]


def test_workbook_requires_sheet_and_keeps_text_id_after_numeric_ids(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [
        ["Title"],
        [],
        ["id", "day"],
        *[[number, date(2026, 3, 4)] for number in range(1500)],
        ["A7", None],
    ]:
        workbook.active.append(row)
    workbook.create_sheet("Notes").append(["hello"])
    workbook.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="Sheet, Notes"):
        read_source(tmp_path / "book.xlsx")
    table = read_source(tmp_path / "book.xlsx", sheet="1")
    assert list(table.parse_ids("id").to_series()[-2:]) == ["1499", "A7"]
    assert table.parse_dates("day")[0] == date(2026, 3, 4)


def test_path_is_not_expanded_as_glob(write_file):
    write_file("a,b\nwrong,1\n", "s1.csv")
    assert get_rows(read_source(write_file("a,b\nright,1\n", "s[1].csv"))) == [("right", "1")]


@pytest.mark.parametrize("name", ["x.parquet", "x.xlsx", "x.csv.gz", "x.jsonl"])
def test_corrupt_file_error_gives_file_name(write_file, name):
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read_source(write_file(b"not what it says", name))


def test_unlabeled_total_row_is_detected_by_column_sums(write_file):
    lines = "product,qty,price\n" + "tea,1,2.50\njam,2,4.00\npot,3,1.25\n"
    assert len(read_source(write_file(lines + ",6,7.75\n"))) == 3
    assert len(read_source(write_file(lines + ",6,7.00\n"))) == 4


def test_unit_row_is_dropped_and_null_token_row_is_kept(write_file):
    data_rows = "a,1,2.5\n" * 4
    table = read_source(write_file("product,qty,price\n,pcs,€\n" + data_rows))
    assert (len(table), "line 2 is a row of units" in table.notes[0]) == (4, True)
    assert len(read_source(write_file("product,qty,price\n,N/A,-\n" + data_rows))) == 5


def test_integer_and_float_ids_match_across_files(write_file):
    files = [write_file("id,x\n17850,a\n", "1.csv"), write_file("id,x\n17850.0,a\nC7,b\n", "2.csv")]
    assert list(read_source(files).parse_ids("id").categories) == ["17850", "C7"]
    assert list(read_source(write_file("id,x\n1.0,a\n1.10,b\n")).parse_ids("id").categories) == [
        "1.0",
        "1.10",
    ]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (
            ",".join(f"c{index}" for index in range(20_001)) + "\n",
            "20,001 columns; the maximum is 20,000",
        ),
        ("a,b\n1," + "x" * 10_000_001 + "\n", "a cell of over 10,000,000 characters"),
    ],
    ids=["columns", "cell"],
)
def test_file_exceeding_size_limit_is_rejected(write_file, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_source(write_file(content))


def test_quote_after_space_starts_quoted_cell(write_file):
    assert get_rows(read_source(write_file('a, b, c\nx, "1", ""\n'))) == [("x", "1", None)]


def test_repeated_header_with_byte_order_mark_is_dropped(write_file):
    assert get_rows(read_source(write_file("\ufeffa,b\nx,y\n" * 2))) == [("x", "y")] * 2


def test_integral_decimal_ids_are_parsed_as_integers():
    frame = pl.DataFrame({"id": [0, 17]}).cast(pl.Decimal(10, 2))
    assert list(read_source(frame).parse_ids("id").categories) == ["0", "17"]


def test_with_default_formats_leaves_original_defaults_and_shares_decisions(write_file):
    table = read_source(write_file("Net Price;Day\n1.234;01/02/2026\n"))
    formats = {"decimal": {"netprice": "point"}, "dates": {"day": "month-first"}}
    with_defaults = table.with_default_formats(formats)
    assert with_defaults.parse_numbers("Net Price")[0] == 1.234
    assert with_defaults.parse_dates("Day")[0] == date(2026, 1, 2)
    assert table.get_formats() == formats
    with pytest.raises(InputError, match="could have decimals or thousands"):
        table.parse_numbers("Net Price")


@pytest.mark.parametrize(
    ("last_row", "expected_error"),
    [('1,"open\n', ChunkBoundaryError), ('1,"closed"x"\n', InputError)],
)
def test_only_unclosed_quote_at_block_end_is_boundary_error(write_file, last_row, expected_error):
    block = "a,b\n1,x\n" + last_row
    path = write_file(block + "2,y\n")
    batch = CsvBatch(path, detect_dialect(TextFile(path), ReadOptions()), 0, len(block))
    with pytest.raises(expected_error):
        list(batch.read_chunks())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_sample_has_contiguous_windows_for_any_block_size(write_file, use_small_batches, encoding):
    content = "id,name\n" + "".join(f"{index:05},Müsli\n" for index in range(20_000))
    path = write_file(content, encoding=encoding)
    windows = [chunk.frame["id"].to_list() for chunk in sample_csv(path, ReadOptions(), 1000)]
    use_small_batches(500)
    chunks = sample_csv(path, ReadOptions(), 1000)
    assert [chunk.frame["id"].to_list() for chunk in chunks] == windows
    assert (len(windows), windows[0][0], windows[-1][-1]) == (4, "00000", "19999")
    for chunk, ids in zip(chunks, windows, strict=True):
        assert 240 < len(ids) == int(ids[-1]) - int(ids[0]) + 1 < 260
        assert chunk.get_line_number(0) == int(ids[0]) + 2
    assert [chunk.frame.height for chunk in sample_csv(path, ReadOptions(), 20_000)] == [20_000]


def test_sample_raises_errors_in_first_window_only(write_file):
    rows = "1,x\n" * 5000
    assert len(sample_csv(write_file(f"a,b\n{rows}1,2,3\n"), ReadOptions(), 400)) == 3
    with pytest.raises(InputError, match="line 3: a quote"):
        sample_csv(write_file(f'a,b\n1,x\n1,"open\n{rows}'), ReadOptions(), 400)


@pytest.mark.parametrize("name", ["Größe", "Açúcar", "Maçã", "Thé", "Caffè", "½ loaf"])
def test_short_western_file_is_read_as_cp1252(write_file, name):
    path = write_file(f"customer,product\nc1,{name}\nc2,tea\n", encoding="cp1252")
    assert get_rows(read_source(path))[0] == ("c1", name)
