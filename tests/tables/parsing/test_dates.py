"""Date orders, placeholders and bare years, for whole tables and for batches."""

from datetime import date, timedelta

import polars as pl
import pytest

import tillwise
from tillwise.errors import InputError
from tillwise.options import ReadOptions
from tillwise.tables.chunk import TableChunk
from tillwise.tables.table import Table


def make_table(*files, dates=None):
    chunks = [
        TableChunk(f"{index}.csv", pl.DataFrame({"day": cells}), range(2, len(cells) + 2))
        for index, cells in enumerate(files)
    ]
    return Table.from_chunks(chunks, ReadOptions(dates=dates))


def parse_files(*files, dates=None):
    return make_table(*files, dates=dates).parse_dates("day").tolist()


@pytest.mark.parametrize("day_count", [12, 90, 700])
@pytest.mark.parametrize("pattern", ["%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%y.%m.%d"])
def test_two_digit_year_order_is_inferred(pattern, day_count):
    days = [date(2024, 3, 13) + timedelta(offset) for offset in range(day_count)]
    assert parse_files([day.strftime(pattern) for day in days]) == days


def test_daily_files_pool_their_spans():
    assert parse_files(["26/03/13"], ["26/03/14"]) == [date(2026, 3, 13), date(2026, 3, 14)]


def test_similar_spans_require_option():
    cells = ["24/01/13", "25/06/20"]
    with pytest.raises(InputError, match=r"dates='day-first'.*dates='year-first'"):
        parse_files(cells)
    assert parse_files(cells, dates="year-first")[0] == date(2024, 1, 13)


def test_invalid_day_does_not_make_file_year_first():
    with pytest.raises(InputError, match="line 4"):
        parse_files(["13/02/26", "14/02/26", "31/02/26"])


def test_dotted_dates_default_to_day_first():
    assert parse_files(["01.02.2026"]) == [date(2026, 2, 1)]
    assert parse_files(["01.02.2026"], dates="month-first") == [date(2026, 1, 2)]
    table = make_table(["01.02.2026", "01.13.2026"])
    assert table.parse_dates("day")[0] == date(2026, 1, 2)
    later_table = make_table(["01.02.2026"]).with_default_formats(table.get_formats())
    assert later_table.parse_dates("day")[0] == date(2026, 1, 2)


def test_order_is_inferred_for_each_file():
    day_first, month_first = ["01/02/2026", "13/02/2026"], ["01/02/2026", "01/13/2026"]
    assert parse_files(day_first, month_first)[::2] == [date(2026, 2, 1), date(2026, 1, 2)]
    assert parse_files(["03/04/2026"], month_first)[0] == date(2026, 3, 4)
    with pytest.raises(InputError, match=r"1\.csv, line 2.*dates="):
        parse_files(day_first, ["03/04/2026"], month_first)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            [["01/03/2026", "13/02/2026"], ["01/03/2026", "01/13/2026"]],
            ["2026-01-03", "2026-03-01"],
        ),
        ([["03/04/2026"], ["01/13/2026"]], ["2026-01-13", "2026-03-04"]),
        ([["26/03/13", "26/03/24"]], ["2026-03-13", "2026-03-24"]),
        ([["1970-01-01", "2026-03-13"]], ["2026-03-13", "2026-03-13"]),
    ],
)
def test_batches_and_file_order_do_not_change_dates(
    write_file, use_small_batches, files, expected, step
):
    paths = [
        write_file(
            "customer,product,date\n" + "".join(f"c{index},tea,{cell}\n" * 100 for cell in cells),
            f"{index}.csv",
        )
        for index, cells in enumerate(files)
    ]
    use_small_batches(700)
    assert tillwise.segment(paths[::step]).summary["input"]["period"] == expected


def test_bare_year_is_rejected_and_day_numbers_are_kept():
    with pytest.raises(InputError, match="'2026' is a year"):
        parse_files([2026, 2025])
    days = parse_files([0, 1, 2, 2026])
    assert [(day - days[0]).days for day in days] == [0, 1, 2, 2026]


@pytest.mark.parametrize(
    "placeholder",
    [
        *["0000-00-00 00:00:00", "00/00/0000", "0001-01-01", "1753-01-01", "1899-12-30", "0"],
        *["1900-01-00", "1/0/1900", "01/01/1900", "1970-01-01", "2099-12-31", "31.12.9999"],
        *["99991231", "2958465", date(1, 1, 1), date(1970, 1, 1), date(9999, 12, 31)],
    ],
)
def test_placeholder_is_missing(placeholder):
    day = date(2026, 3, 13)
    cell = str(day) if isinstance(placeholder, str) else day
    assert parse_files([placeholder, cell]) == [None, day]


def test_birth_dates_are_kept():
    days = [date(1970, 1, 1), date(1931, 5, 2), date(2001, 1, 1)]
    assert parse_files(days) == days


@pytest.mark.parametrize(
    ("cell", "month"),
    [
        *[("1 de outubro de 2026", 10), ("1 maart 2026", 3), ("1-mrt-26", 3), ("26年3月1日", 3)],
        *[("1er février 2026", 2), ("martes, 1 de diciembre de 2026", 12), ("Mar 1, 2026", 3)],
        ('="2026-03-01"', 3),
    ],
)
def test_month_names(cell, month):
    assert parse_files([cell]) == [date(2026, month, 1)]
