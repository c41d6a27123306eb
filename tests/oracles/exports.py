"""Write one shop in a random combination of export habits.

A combination is drawn only if the files still determine the true figures, or are visibly
ambiguous. The habits are a dictionary from name to variant, and an absent habit is False.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path
from random import Random

from oracles import export_files, export_platforms, shop
from oracles.export_languages import LANGUAGES, translate_term
from oracles.export_platforms import convert_cents

_PLATFORMS = {
    "shopify": (export_platforms.build_shopify_rows, "c{}@example.com"),
    "woocommerce": (export_platforms.build_woocommerce_rows, "c{}@example.com"),
    "square": (export_platforms.build_square_rows, "SQ{:04}X"),
    "stripe": (export_platforms.build_stripe_rows, "cus_{}"),
}
_INVALID_STATUSES = {
    "shopify": ["cancelled", "voided"],
    "woocommerce": ["cancelled", "failed"],
    "stripe": ["cancelled", "failed", "test"],
    "status": ["cancelled", "voided", "failed", "test"],
    "Void?": ["voided"],
    "Is Cancelled": ["cancelled"],
    "Test Order": ["test"],
}
_HEADER_STYLES = {
    "upper": lambda header: header.upper().replace(" ", "_"),
    "snake": lambda header: header.lower().replace(" ", "_"),
    "camel": lambda header: re.sub(r" (.)", lambda match: match[1].upper(), header),
}
_DECOYS = {
    "cashier": lambda order, number, index: f"till{number % 3}",
    "card brand": lambda order, number, index: ["Visa", "Mastercard"][number % 2],
    "line number": lambda order, number, index: index + 1,
    "cost": lambda order, number, index: convert_cents(order.lines[index].price * 3 // 5),
    "tax rate": lambda order, number, index: 7 if order.lines[index].price < 1000 else 19,
    "birth date": lambda order, number, index: (
        order.customer and date(1960, 1, 1) + timedelta(order.customer * 431)
    ),
    "delivery date": lambda order, number, index: order.day + timedelta(2 + number % 4),
    "per-order customer": lambda order, number, index: f"k{number * 7919:x}",
}
_ORDER_FIELDS = ("date", "customer", "status", "order total", "order discount", "refund")


def draw_habits(seed: int) -> dict:
    """Return the habits of the export numbered `seed`."""
    rng, habits = Random(seed), defaultdict(bool)

    def draw(name, probability, *variants):
        if rng.random() < probability:
            habits[name] = rng.choice(variants) if variants else True

    draw("platform", 0.2, *_PLATFORMS)
    draw("file_format", 0.3, "zip", "xlsx", "parquet")
    draw("files", 0.3, "overlapping", "split in mid-receipt", "split between receipts")
    draw("non_products", 0.25)
    draw("name_forms", 0.2)
    (_draw_platform_habits if habits["platform"] else _draw_generic_habits)(habits, draw, rng)
    if not habits["summary_rows"] and habits["first_line_only"] != "without order id":
        draw("shuffled_lines", 0.25)
    return {name: variant for name, variant in habits.items() if variant}


def _draw_platform_habits(habits, draw, rng):
    if habits["platform"] == "square":
        draw("discounts", 0.7, "negative")
        draw("returns", 0.7, "sign")
    else:
        draw("discounts", 0.6, "order")
        draw("returns", 0.6, "refund")
        draw("invalid_orders", 0.7, habits["platform"])


def _draw_generic_habits(habits, draw, rng):
    draw("language", 0.5, *LANGUAGES[1:])
    is_english = not habits["language"]
    draw("header_style", 0.4, *_HEADER_STYLES)
    draw("column_order", 0.4)
    decoys = [name for name in _DECOYS if is_english or name != "per-order customer"]
    habits["decoys"] = rng.sample(decoys, rng.choice([0, 0, 1, 2, 3]))

    draw("money", 1, "price", "amount", "both")
    draw("discounts", 0.35, "money", "percent", "negative", "order")
    if habits["discounts"] in {"money", "percent", "negative"}:
        draw("gross_amount", 0.4 if habits["money"] != "price" else 0)
    elif not habits["discounts"]:
        draw("money", 0.35, "price as line total", "blank amounts", "amount as order total")
        draw("money", 0.15 if is_english else 0, "amount as units")
    if habits["money"] != "amount as order total":
        draw("order_total", 0.25)
    draw("order_money_once", 0.4)
    draw("returns", 0.4, "sign", "type", "refund")
    flags = ["Void?", "Is Cancelled", "Test Order"] if is_english else []
    draw("invalid_orders", 0.35, "status", "status", *flags)
    draw("guest", 0.25 if is_english else 0, "Guest", "Guest Customer", "Walk-in", "N/A")

    draw("first_line_only", 0.2, "with order id", "without order id")
    if habits["first_line_only"] == "without order id" and habits["files"]:
        # A line without an order id cannot be matched to an order in another file.
        draw("files", 1, "overlapping", "split between receipts")
    if habits["file_format"] != "parquet":
        draw("summary_rows", 0.2, "total", "subtotals")
    draw("placeholder_date", 0.15, date(1900, 1, 1), date(9999, 12, 31), date(2062, 3, 14))
    if habits["file_format"] not in {"xlsx", "parquet"}:
        formats = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%Y-%m-%d 10:30:00"]
        draw("date_format", 0.5, *formats)
        draw("date_format", 0.3 if habits["files"] else 0, "per file")
        draw("money_format", 0.25, "${}", "£{}", "{} €")
        draw("decimal_comma", 0 if is_english or habits["language"] == "ja" else 0.5)
        draw("formula_ids", 0.15)


def write_export(seed: int, habits: dict, directory: Path) -> shop.Figures:
    """Write the shop numbered `seed` into `directory`, and return its true figures."""
    rng, habits = Random(f"shop {seed}"), defaultdict(bool, habits)
    habits["language"] = habits["language"] or "en"
    orders = _generate_orders(habits, rng)
    build_rows, id_format = _PLATFORMS.get(habits["platform"], (None, "C{:03}"))
    if habits["formula_ids"]:
        id_format = "{:04}"

    receipts = []
    for number, order in enumerate(sorted(orders, key=lambda order: order.day), 1001):
        customer = order.customer and id_format.format(order.customer)
        lines = tuple(_rename_product(line, habits, rng) for line in order.lines)
        arguments = replace(order, lines=lines), number, customer
        receipts.append(build_rows(*arguments) if build_rows else _build_rows(*arguments, habits))

    columns = list(receipts[0][0])
    if habits["column_order"]:
        rng.shuffle(columns)
    for index, rows in enumerate(_split_files(receipts, habits["files"])):
        if habits["shuffled_lines"]:
            rng.shuffle(rows)
        if habits["summary_rows"]:
            rows = _add_summary_rows(rows, habits)
        _write_file(directory, index, columns, rows, habits)
    return shop.compute_figures(orders, id_format)


def _generate_orders(habits, rng):
    orders = shop.generate_orders(rng)
    if habits["discounts"] == "order":
        shop.add_order_discounts(orders, rng)
    elif habits["discounts"]:
        shop.add_line_discounts(orders, rng)
    if habits["non_products"]:
        shop.add_non_products(orders, rng)
    if habits["returns"]:
        (shop.add_refunds if habits["returns"] == "refund" else shop.add_returns)(orders, rng)
    if habits["invalid_orders"]:
        shop.add_invalid_orders(orders, rng, _INVALID_STATUSES[habits["invalid_orders"]])
    if habits["placeholder_date"]:
        shop.add_undated_order(orders, rng)
    return orders


def _rename_product(line, habits, rng):
    name = translate_term(line.product, habits["language"])
    if habits["name_forms"]:
        name = rng.choice([name, name.upper(), name.lower()])
        name = unicodedata.normalize(rng.choice(["NFC", "NFD"]), name)
    return replace(line, product=name)


def _build_rows(order, number, customer, habits):
    """Return the rows of one order, keyed by untranslated term."""
    if order.is_return and habits["returns"] == "type":
        lines = tuple(replace(line, quantity=-line.quantity) for line in order.lines)
        markers, order = _build_marker_cells(order, habits), replace(order, lines=lines)
    else:
        markers = _build_marker_cells(order, habits)
    if customer and habits["formula_ids"]:
        customer = f'="{customer}"'
    order_money = _build_order_money_cells(order, habits)
    rows = [
        {
            "order": number,
            "date": habits["placeholder_date"] if order.is_undated else order.day,
            "customer": customer or habits["guest"] or None,
            "product": line.product,
            **_build_line_money_cells(line, number, habits),
            **_build_discount_cells(line, habits),
            **(dict.fromkeys(order_money) if index and habits["order_money_once"] else order_money),
            **markers,
            **{name: _DECOYS[name](order, number, index) for name in habits["decoys"] or ()},
        }
        for index, line in enumerate(order.lines)
    ]
    if habits["first_line_only"]:
        for row in rows[1:]:
            row.update({field: None for field in _ORDER_FIELDS if field in row})
            if habits["first_line_only"] == "without order id":
                row["order"] = None
    return rows


def _build_line_money_cells(line, number, habits):
    quantity, price = line.quantity, convert_cents(line.price)
    amount = convert_cents(line.gross if habits["gross_amount"] else line.net)
    match habits["money"]:
        case "price" | "amount as order total":
            return {"quantity": quantity, "price": price}
        case "both":
            return {"quantity": quantity, "price": price, "amount": amount}
        case "blank amounts":
            return {"quantity": quantity, "price": price, "amount": amount if number % 7 else None}
        case "price as line total":
            return {"quantity": quantity, "plain price": amount}
        case "amount as units":
            return {"Amount": quantity, "Sales Price": amount}
    return {"quantity": quantity, "amount": amount}


def _build_discount_cells(line, habits):
    return {
        "money": {"discount": convert_cents(line.discount)},
        "negative": {"discount": convert_cents(-line.discount)},
        "percent": {"discount percent": line.discount_percent},
    }.get(habits["discounts"], {})


def _build_order_money_cells(order, habits):
    cells = {}
    if habits["money"] == "amount as order total":
        cells["amount"] = order.total
    if habits["order_total"]:
        cells["order total"] = order.total
    if habits["discounts"] == "order":
        cells["order discount"] = order.discount
    if habits["returns"] == "refund":
        cells["refund"] = order.refund
    return {term: convert_cents(cents) for term, cents in cells.items()}


def _build_marker_cells(order, habits):
    cells = {}
    if habits["returns"] == "type":
        cells["type"] = translate_term("return" if order.is_return else "sale", habits["language"])
    if habits["invalid_orders"] == "status":
        cells["status"] = translate_term(order.status, habits["language"])
    elif habits["invalid_orders"]:
        cells[habits["invalid_orders"]] = "No" if order.status == "completed" else "Yes"
    return cells


def _split_files(receipts, variant):
    """Return the rows of each file."""
    rows = [row for receipt in receipts for row in receipt]
    if not variant:
        return [rows]
    index = next((index for index in range(70, len(receipts)) if len(receipts[index]) > 1), 70)
    offset = sum(map(len, receipts[:index])) + (variant == "split in mid-receipt")
    overlap = sum(map(len, receipts[index : index + 25])) if variant == "overlapping" else 0
    return [rows[: offset + overlap], rows[offset:]]


def _add_summary_rows(rows, habits):
    """Append a total row and, for "subtotals", one row after each month."""
    summed_columns = {"quantity", "amount", "plain price", "Amount", "Sales Price", "discount"}

    def build_summary_row(term, rows):
        sums = {key: sum(row[key] or 0 for row in rows) for key in summed_columns & set(rows[0])}
        return {"product": translate_term(term, habits["language"]), **sums}

    result = list(rows)
    if habits["summary_rows"] == "subtotals":
        result, month, months = [], None, []
        for row in rows:
            months.append(month := row["date"].month if row["date"] else month)
        for _, pairs in groupby(zip(months, rows, strict=True), lambda pair: pair[0]):
            month_rows = [row for _, row in pairs]
            result += [*month_rows, build_summary_row("subtotal", month_rows)]
    return [*result, build_summary_row("total", rows)]


def _build_headers(columns, habits):
    names = {}
    if "per-order customer" in columns:
        names = {"per-order customer": "Customer ID", "customer": "Customer Unique ID"}
    headers = [names.get(term) or translate_term(term, habits["language"]) for term in columns]
    return list(map(_HEADER_STYLES.get(habits["header_style"], str), headers))


def _write_file(directory, index, columns, rows, habits):
    headers = columns if habits["platform"] else _build_headers(columns, habits)
    cells = [[row.get(column) for column in columns] for row in rows]
    path = directory / f"export_{index + 1}.csv"
    if habits["file_format"] == "xlsx":
        export_files.write_workbook(path.with_suffix(".xlsx"), headers, cells)
    elif habits["file_format"] == "parquet":
        export_files.write_parquet(path.with_suffix(".parquet"), headers, cells)
    else:
        date_format = habits["date_format"] or "%Y-%m-%d"
        if date_format == "per file":
            date_format = ["%d/%m/%Y", "%m/%d/%Y"][index]
        formats = date_format, habits["money_format"] or "{}", habits["decimal_comma"]
        export_files.write_csv(path, headers, cells, *formats)
        if habits["file_format"] == "zip":
            export_files.compress_file(path)
