"""Parsing and evaluation of conditions on lines."""

import polars as pl
import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table
from tillwise.transactions.line_conditions import parse_line_condition

LINES = pl.DataFrame(
    {
        "Store": ["North", "7.0", "007", None],
        "Post and packing": ["$4.50", "10", "0", None],
        "Date": ["2026-03-01 10:00", "2026-03-02 09:00", "2026-03-03 08:00", None],
    }
)


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        ("store=NORTH", [0]),
        ("Store!=north", [1, 2, 3]),
        ("Store=7", [1]),
        ("Store=007", [2]),
        ("Post and packing<5", [0, 2]),
        ("Post and packing=4.5", [0]),
        ("Date<=2026-03-02", [0, 1]),
        ("Date!=2026-03-02", [0, 2, 3]),
    ],
)
def test_result_does_not_depend_on_the_batch(text, expected_rows):
    table = read_table(LINES, ReadOptions())
    condition = parse_line_condition(text, table)
    mask = condition.evaluate(table)
    assert mask.nonzero()[0].tolist() == expected_rows
    batches = [read_table(row, ReadOptions()) for row in LINES.with_row_index().iter_slices(1)]
    assert [condition.evaluate(batch).item() for batch in batches] == mask.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Store", "is not a condition"),
        ("Store=a and Date>1", "takes one condition"),
        ("Region=a", "no column"),
        ("Date>2026-13-01", "not a valid date"),
        ("Date>5", "YYYY-MM-DD"),
        ("Post and packing>low", "needs a number"),
    ],
)
def test_invalid_condition_raises(text, message):
    with pytest.raises(InputError, match=message):
        parse_line_condition(text, read_table(LINES, ReadOptions()))
