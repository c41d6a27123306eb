"""Loading of exports that are small enough to verify the expected values by inspection."""

import re
from pathlib import Path

import polars as pl
import pytest

import tillwise
from tillwise import InputError

INPUT_DIRECTORY = Path(__file__).parents[1] / "inputs"


def get_values_by_customer(result, name):
    return dict(result.customers.select("customer", name).iter_rows())


@pytest.mark.parametrize(
    ("file_name", "line_count", "anonymous_count", "net_sales", "visits"),
    [
        ("web-shop-orders.csv", 7, 2, 81.50, {"a@example.com": 2, "b@example.com": 1}),
        ("cafe-till.csv", 6, 1, 1213.50, {"K7": 1, "M2": 2}),
        ("id-pos-cp932.csv", 5, 2, 3090, {"000123": 1, "000456": 1}),
        ("title-rows-cp1252.csv", 4, 1, 1308.56, {"0017": 1, "0042": 1}),
    ],
)
def test_common_export_formats_are_parsed(
    file_name, line_count, anonymous_count, net_sales, visits
):
    result = tillwise.segment(INPUT_DIRECTORY / file_name)
    input_summary = result.summary["input"]
    assert (input_summary["lines"], input_summary["anonymous"]) == (line_count, anonymous_count)
    assert input_summary["net_sales"] == net_sales
    assert get_values_by_customer(result, "visits") == visits
    assert any("Tuning was skipped" in note for note in result.summary["notes"])


def test_ids_are_preserved_and_order_fields_do_not_leak_between_orders():
    result = tillwise.segment(INPUT_DIRECTORY / "web-shop-orders.csv", group="Billing Country")
    assert set(result.products["product"]) == {"00451", "12E3", "90.750"}
    assert {group["group"]: group["coverage"] for group in result.summary["groups"]} == {
        "US": 1,
        "CA": 0,
    }


def test_repeated_groups_are_crossed():
    result = tillwise.segment(INPUT_DIRECTORY / "id-pos-cp932.csv", group=["性別", "年代"])
    assert set(result.groups["group"]) == {"女性 / 30代", "男性 / 40代"}


LINES = """customer,product,receipt,date,store,qty,price
a,tea,1,2026-01-01,N,2,1.5
a,tea,1,2026-01-01,N,1,1.5
a,tea,1,2026-01-01,S,1,1.5
a,tea,1,2026-01-02,N,1,1.5
a,tea,2,2026-01-02,N,4,1.5
a,tea,3,2026-01-05,N,-1,1.5
b,jam,4,2026-01-03,S,1,4
c,jam,5,2026-01-03,S,-1,4
,jam,6,2026-01-03,S,1,4
,jam,6,2026-01-03,S,1,4
"""


@pytest.mark.parametrize(
    ("options", "purchases", "anonymous_purchases"),
    [
        ({}, 4, 1),
        ({"count": "lines"}, 5, 2),
        ({"count": "quantity"}, 9, 2),
        ({"count": "amount"}, 13.5, 8),
        ({"basket": "none"}, 2, 2),
        ({"basket": "none", "date": "none"}, 9, 2),
    ],
)
def test_count_unit_determines_purchases(write_file, options, purchases, anonymous_purchases):
    result = tillwise.segment(write_file(LINES), **options)
    assert get_values_by_customer(result, "purchases")["a"] == purchases
    (group,) = result.summary["groups"]
    assert group["purchases"] * (1 - group["coverage"]) == pytest.approx(anonymous_purchases)


def test_returns_reduce_spend_and_are_not_visits(write_file):
    result = tillwise.segment(write_file(LINES))
    assert get_values_by_customer(result, "spend") == {"a": 12, "b": 4, "c": -4}
    assert get_values_by_customer(result, "recency") == {"a": 1, "b": 0, "c": None}
    assert get_values_by_customer(result, "segment")["c"] is None


def test_group_membership_is_proportional_to_purchases(write_file):
    groups = tillwise.segment(write_file(LINES), group="store").summary["groups"]
    assert {group["group"]: group["purchases"] for group in groups} == {"N": 3, "S": 3}
    assert {group["group"]: group["customers"] for group in groups} == {"N": 1, "S": 2}


def test_code_identifies_product_and_most_frequent_name_is_label(write_file):
    rows = "a,7,Tee\nb,7,Tea\nc,7,Tea\nc,,Loose jam\n"
    products = tillwise.segment(write_file("Customer,SKU,Item Name\n" + rows)).products
    assert set(products.select("product", "label").rows()) == {("7", "Tea"), ("Loose jam",) * 2}


def test_placeholders_are_anonymous_unless_kept(write_file):
    path = write_file("customer,product\n0,a\nGuest,a\nxxxxxxxx,b\n9,a\n10,b\n")
    assert list(tillwise.segment(path).customers["customer"]) == ["10", "9"]
    assert list(tillwise.segment(path, keep_id=0, anonymous="9").customers["customer"]) == [
        "0",
        "10",
    ]


def test_cashier_card_is_anonymous(transactions):
    lines = transactions.lines.with_columns(pl.col("customer_id").fill_null("STAFF77"))
    result = tillwise.segment(lines, k=2)
    assert result.summary["input"]["cashier_cards"] == 1
    assert result.summary["input"]["ids_taken_as_anonymous"] == []
    assert "STAFF77" not in result.customers["customer"]
    assert result.summary["input"]["anonymous"] > 0
    assert "STAFF77" not in result.report


@pytest.mark.parametrize(
    ("content", "options", "pattern"),
    [
        ("", {}, "lines.csv is empty"),
        ("customer,product\n", {}, "is empty"),
        ("who,product\na,b\n", {}, "no customer column. Its columns are: who, product.*--customer"),
        (LINES, {"group": "town"}, "no column 'town'.*Its columns are: customer, product"),
        ("Customer ID,Member ID,SKU\n1,2,3\n", {}, "'Customer ID' and 'Member ID'.*--customer"),
        ("customer,product,qty,qty\na,b,1,2\n", {}, "could each be the quantity"),
        ("customer,product\n,tea\n", {}, "no identified customer"),
        ("customer,product,qty\na,tea,-1\n", {}, "no identified customer with a usable line"),
        (LINES, {"k": 3}, "-k 3 is more segments.*2 customers"),
        (LINES, {"k": 0}, "-k must be"),
        (LINES, {"count": "money"}, "--count must be one of"),
        (LINES, {"exclude": "coffee"}, "no product has that code"),
        (LINES, {"since": "May"}, "YYYY-MM-DD"),
        ("customer,product\na,b\n", {"count": "amount"}, "--count amount needs"),
        (
            "customer,product,qty\na,b,1\na,b,two\n",
            {},
            "line 3, column 'qty': 'two' is not a number",
        ),
        ("customer,product\n6.93217E+12,b\n", {}, "line 2.*lost its last digits"),
    ],
)
def test_invalid_input_error_states_cause(write_file, content, options, pattern):
    with pytest.raises(InputError) as raised:
        tillwise.segment(write_file(content), **options)
    assert re.search(pattern, raised.value.cli_message)
