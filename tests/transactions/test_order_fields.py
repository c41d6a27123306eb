"""Filling of order fields, checked against the table that has them on every line."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table
from tillwise.transactions.order_fields import detect_order_layout, fill_order_fields

ROLES = ("customer", "product", "basket", "date", "store")


def make_lines(has_restarting_ids=False):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "basket": order % 3 if has_restarting_ids else order,
            "date": f"2026-03-{order // 6 + 1:02}",
            "store": f"S{order // 3 % 2}",
            "customer": None if order % 7 == 3 else f"C{order % 11}",
            "product": f"P{line}",
            "Status": "paid" if order % 4 else "failed",
            "Cancelled at": None if order % 5 else "2026-04-01",
            "Void": "Y" if rng.random() < 0.1 else None,
            "is_first": line == 0,
        }
        for order in range(60)
        for line in range(rng.integers(1, 5))
    )


def clear_continuation_lines(lines, headers):
    return lines.with_columns(pl.when("is_first").then(name).alias(name) for name in headers)


def detect_layout(lines, is_known_export=False):
    roles = {role: role if role in lines.columns else None for role in ROLES}
    table = read_table(lines, ReadOptions())
    return detect_order_layout(table, roles, ["Status", "Cancelled at", "Void"], is_known_export)


def fill_lines(lines, layout=None):
    table = read_table(lines, ReadOptions())
    return fill_order_fields(table, layout or detect_layout(lines)).chunks[0].frame


@pytest.mark.parametrize("has_restarting_ids", [False, True])
@pytest.mark.parametrize(
    "headers",
    [[], ["customer"], ["customer", "date", "store"], ["basket", "customer", "date", "store"]],
)
def test_fields_are_filled_within_the_order(headers, has_restarting_ids):
    expected = make_lines(has_restarting_ids)
    lines = clear_continuation_lines(expected, [*headers, "Status", "Cancelled at"])
    assert_frame_equal(fill_lines(lines), expected)


def test_line_order_does_not_matter_with_an_id_on_every_line():
    expected = make_lines().sample(fraction=1, shuffle=True, seed=0)
    lines = clear_continuation_lines(expected, ["customer", "date", "Status"])
    assert_frame_equal(fill_lines(lines), expected)


def test_shuffled_lines_with_restarting_ids_raise():
    lines = make_lines(True).sample(fraction=1, shuffle=True, seed=0)
    with pytest.raises(InputError, match="several orders"):
        fill_lines(clear_continuation_lines(lines, ["customer", "date"]))


def test_date_starts_an_order_without_ids():
    expected = make_lines().drop("basket")
    lines = clear_continuation_lines(expected, ["customer", "date"])
    assert_frame_equal(fill_lines(lines), expected)


@pytest.mark.parametrize("has_restarting_ids", [False, True])
def test_ordinary_table_has_no_layout(has_restarting_ids):
    lines = make_lines(has_restarting_ids)
    assert detect_layout(lines) is None
    basket = pl.when(pl.col("customer").is_not_null()).then("basket")
    assert detect_layout(lines.with_columns(basket)) is None


def test_known_export_is_filled_after_a_sample_of_single_lines():
    expected = make_lines()
    lines = clear_continuation_lines(expected, ["customer", "Status", "Cancelled at"])
    layout = detect_layout(lines.filter("is_first"), is_known_export=True)
    assert_frame_equal(fill_lines(lines, layout), expected)
