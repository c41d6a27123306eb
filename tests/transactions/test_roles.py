"""Inference of roles from headers and values, on one shop written under many headers."""

import numpy as np
import polars as pl
import pytest

from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table
from tillwise.transactions.anonymous_ids import is_placeholder
from tillwise.transactions.roles.inference import infer_roles


def make_shop():
    """Return 900 lines in 300 orders, with a column for each kind of value."""
    rng = np.random.default_rng(0)
    order = np.repeat(np.arange(300), 3)
    person, item = rng.integers(1, 60, 300)[order], rng.integers(1, 40, 900)
    days = np.datetime64("2026-01-01") + order // 4
    columns = {
        "order": order + 1000,
        "other_order": [f"R{number}" for number in order],
        "daily_receipt": order % 4 + 1,
        "customer": [f"C{number}" for number in person],
        "household": person // 2 + 1,
        "email": [f"c{number}@example.com" for number in person],
        "sparse": [f"X{number}" if number < 9 else None for number in person],
        "code": item,
        "name": [f"Tea {number}" for number in item],
        "line_number": np.tile([1, 2, 3], 300),
        "line_id": np.arange(900) + 50_000,
        "date": days.astype(str),
        "later_date": (days + order % 3).astype(str),
        "signup": (np.datetime64("2020-01-01") + person).astype(str),
        "serial": order // 4 + 46_000,
        "day": order // 4 + 1,
        "time": [f"10:{number % 60:02}" for number in order],
        "cashier": rng.integers(1, 6, 300)[order],
        "brand": rng.choice(["Visa", "Mastercard", "Amex"], 300)[order],
        "last_digits": 1000 + 2 * person + order % 2,
        "type": rng.choice(["Sale", "Refund"], 300)[order],
        "empty": pl.Series([None] * 900, dtype=pl.String),
    }
    return pl.DataFrame(columns)


SHOP = make_shop()


def infer_layout(layout, requested=None, lines=SHOP):
    """Infer the roles of `layout`, a comma-separated list of header=kind."""
    frame = lines.select(**dict(column.split("=") for column in layout.split(",")))
    return infer_roles(read_table(frame, ReadOptions()), requested or {}, ())


@pytest.mark.parametrize("lines", [SHOP, SHOP.sample(400, shuffle=True, seed=0)])
@pytest.mark.parametrize(
    ("layout", "role", "expected"),
    [
        ("Order=order,Item #=line_number,SKU=empty,Item Name=name", "product", "Item Name"),
        ("Order=order,Item ID=line_id,Product Name=name", "product", "Product Name"),
        ("Order=order,Item ID=line_number,Product ID=code", "product", "Product ID"),
        ("Order=order,Product ID=code,Product Name=name", "product", "Product ID"),
        ("Order=order,Item=line_number,Description=name", "label", None),
        ("order_id=order,order_item_id=line_number,product_id=code", "product", "product_id"),
        ("SKU=name,Product ID=code", "product", "SKU"),
        ("Order=order,SKU=line_id,Variant=type", "product", "SKU"),
        ("Order=order,Customer ID=other_order,Email=email", "customer", "Email"),
        ("User ID=cashier,Customer Name=customer", "customer", "Customer Name"),
        ("User ID=customer,Email=email", "customer", "User ID"),
        ("Card=brand,SKU=code", "customer", None),
        ("Card Number=last_digits,Email=email", "customer", "Email"),
        ("Customer ID=type,Email=email", "customer", "Email"),
        ("Customer ID=type,SKU=code", "customer", "Customer ID"),
        ("Customer ID=empty,SKU=code", "customer", "Customer ID"),
        ("Customer Reference ID=sparse,Customer ID=customer", "customer", "Customer ID"),
        ("Customer=customer,When=date,Ship Date=later_date", "date", "When"),
        ("Customer=customer,Created at=signup,When=date", "date", "When"),
        ("Customer=customer,Birthday=signup,Time=time,Batch=serial", "date", None),
        ("Customer=customer,Datum=serial", "date", "Datum"),
        ("Customer=customer,DAY=day", "date", "DAY"),
        ("Customer=customer,Date=name", "date", "Date"),
        ("Customer=customer,Transaction ID=line_id,Order ID=order", "basket", "Order ID"),
        ("Customer=customer,Transaction=type,Date=date", "basket", None),
        ("Customer=customer,Receipt=daily_receipt,Date=date", "basket", "Receipt"),
        ("Customer=customer,order_number=cashier,order_id=order", "basket", "order_id"),
        ("Customer=customer,Invoice No=other_order,Order ID=order", "basket", "Invoice No"),
        ("column 1=order,column 2=email,column 3=date", "customer", "column 2"),
        ("column 1=serial,column 2=email,column 3=date", "date", "column 3"),
        ("column 1=order,column 2=email,column 3=name", "product", None),
    ],
)
def test_values_confirm_or_veto_headers(layout, role, expected, lines):
    headers, questions = infer_layout(layout, lines=lines)
    assert (headers[role], questions) == (expected, [])


def test_each_tie_is_a_question_until_requested():
    layout = "Customer ID=customer,Household ID=household,Order Date=date,Invoice Date=later_date"
    assert [question.choices for question in infer_layout(layout)[1]] == [
        [("customer", "Customer ID"), ("customer", "Household ID")],
        [("date", "Order Date"), ("date", "Invoice Date")],
    ]
    headers, questions = infer_layout(layout, {"store": "Customer ID", "date": None})
    assert (headers["customer"], headers["date"], questions) == ("Household ID", None, [])


def test_placeholders_match_whole_ids_in_each_language():
    placeholders = "Guest Customer,Not Available,Laufkunde,Consumidor final,Client de passage,"
    placeholders += "NÃO IDENTIFICADO,Cliente occasionale,Onbekend,一般客,walk-in customer"
    assert all(map(is_placeholder, placeholders.split(",")))
    assert not any(map(is_placeholder, ["Guest 12", "Gaston", "guest@example.com", "Cliente 1"]))
