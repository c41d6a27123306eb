"""Detection and classification of status, type and flag columns."""

import pickle

import polars as pl
import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table
from tillwise.transactions.statuses import find_status_columns, make_status_column, read_statuses


def read_marked_rows(columns):
    table = read_table(pl.DataFrame(columns), ReadOptions())
    status_columns = pickle.loads(pickle.dumps(find_status_columns(table, table.headers)))
    masks = read_statuses(table, status_columns)
    return {key: mask.nonzero()[0].tolist() for key, mask in masks.items()}


@pytest.mark.parametrize(
    ("header", "sale", "marked", "key"),
    [
        ("Order Status", "wc-on-hold", "wc-cancelled", "cancelled"),
        ("post_status", "wc-pending", "wc-checkout-draft", "failed"),
        ("Financial Status", "partially_refunded", "refunded", "refunded"),
        ("Status", "Paid", "Payment declined", "failed"),
        ("Bestellstatus", "Offen", "Storniert", "cancelled"),
        ("Statut de la commande", "Terminée", "Annulée", "cancelled"),
        ("Estado del pedido", "Completado", "Reembolsado", "refunded"),
        ("Situação", "Pago", "Cancelado", "cancelled"),
        ("Stato dell'ordine", "Completato", "Fallito", "failed"),
        ("Betaalstatus", "Betaald", "Mislukt", "failed"),
        ("注文ステータス", "完了", "返品", "refunded"),
        ("取引区分", "売上", "返品", "return"),
        ("Belegart", "Rechnung", "Gutschrift", "return"),
        ("Type", "Invoice", "Credit note", "return"),
        ("Mode", "Live", "Test", "test orders"),
        ("livemode", True, False, "test orders"),
        ("is_test", 0, 1, "test orders"),
        ("Void?", False, True, "voided"),
        ("Is return", "N", "Y", "return"),
        ("Returned?", None, "Yes", "refunded"),
        ("Cancelled at", "0000-00-00 00:00:00", "2026-03-01 10:00:00 -0000", "cancelled"),
        ("Cancel reason", "N/A", "Out of stock", "cancelled"),
    ],
)
def test_marked_line_is_classified(header, sale, marked, key):
    assert read_marked_rows({header: [sale, marked], "Amount": [1, 2]}) == {key: [1]}


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("Customer Status", ["Active", "Cancelled"]),
        ("Subscription Status", ["Active", "Expired"]),
        ("Status", ["Active", "Paused", "Cancelled"]),
        ("Marital status", ["Married", "Annulled"]),
        ("Returning customer", [True, False]),
        ("Returnable", ["Yes", "No"]),
        ("Test group", ["Test", "Control"]),
        ("Test", ["Test", "Control"]),
        ("Product Type", ["Draft", "Return"]),
        ("Type", ["Draft", "Bottle"]),
        ("Type", ["Single", "Return"]),
        ("Refunded Amount", [0, 1]),
        ("Refunded", [0, 1, 25]),
        ("Fulfillment Status", ["unfulfilled", "failed"]),
    ],
)
def test_unrelated_column_marks_no_line(header, values):
    assert read_marked_rows({header: values, "Amount": [1] * len(values)}) == {}


def test_masks_are_disjoint():
    columns = {"Status": ["voided", "refunded", "paid"], "Cancelled": [True, True, False]}
    assert read_marked_rows(columns) == {"voided": [0], "cancelled": [1]}


def test_refunded_status_is_ignored_if_its_lines_are_negative():
    status = {"Status": ["Paid", "Refunded", "Refunded"]}
    assert read_marked_rows(status | {"Amount": [5, 5, -5]}) == {}
    assert read_marked_rows(status | {"Discount": [0, 0, -5]}) == {"refunded": [1, 2]}


def test_named_column_needs_known_values():
    table = read_table(pl.DataFrame({"Step": ["ok", "Void"], "Code": ["A", "B"]}), ReadOptions())
    assert list(read_statuses(table, [make_status_column(table, "Step")])) == ["voided"]
    with pytest.raises(InputError, match="no known status"):
        make_status_column(table, "Code")
