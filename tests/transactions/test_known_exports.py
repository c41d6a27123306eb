"""Recognition of known exports, and resolution of their roles."""

from pathlib import Path

import polars as pl
import pytest

from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table
from tillwise.transactions.known_exports import match_known_export

INPUT_DIRECTORY = Path(__file__).parents[1] / "inputs"


@pytest.mark.parametrize(
    ("file_name", "name", "expected"),
    [
        ("web-shop-orders.csv", "Shopify", {"product": "Lineitem sku", "amount": None}),
        ("cafe-till.csv", "Square", {"product": "Item", "label": None, "amount": "Net Sales"}),
    ],
)
def test_reduced_export_is_resolved(file_name, name, expected):
    table = read_table(INPUT_DIRECTORY / file_name, ReadOptions())
    export = match_known_export([header.upper() for header in reversed(table.headers)])
    assert export.name == name
    assert expected.items() <= export.resolve(table).items()


def test_woocommerce_charges_have_the_exact_headers():
    headers = ["order number", "email (billing)", "item name", "item cost", "order shipping amount"]
    table = read_table(pl.DataFrame({header: ["1"] for header in headers}), ReadOptions())
    assert match_known_export(headers).resolve_charges(table) == ("order shipping amount",)


@pytest.mark.parametrize(("converted", "prefix"), [("9", "Converted "), (None, "")])
def test_stripe_currency_belongs_to_the_amount(converted, prefix):
    row = {"id": "ch_1", "Created (UTC)": "2026-01-01", "Amount": "10", "Currency": "eur"}
    row |= {"Converted Amount": converted, "Converted Currency": "usd"}
    table = read_table(pl.DataFrame([row]), ReadOptions())
    roles = match_known_export(table.headers).resolve(table)
    assert (roles["amount"], roles["currency"]) == (f"{prefix}Amount", f"{prefix}Currency")


def test_one_similar_header_is_not_a_match():
    assert match_known_export(["Name", "Email", "Line Item ID", "Product", "Amount"]) is None
