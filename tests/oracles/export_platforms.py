"""One order as the rows of a Shopify, WooCommerce, Square or Stripe export."""

from datetime import timedelta
from decimal import Decimal


def convert_cents(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)


def build_shopify_rows(order, number, customer):
    time = f"{order.day} {_format_time(number)} -0500"
    status = {"completed": "paid", "cancelled": "pending", "voided": "voided"}[order.status]
    if order.refund:
        status = "refunded" if order.refund == order.total else "partially_refunded"
    order_fields = {
        "Financial Status": status,
        "Paid at": f"{order.day + timedelta(1)} 08:00:00 -0500" if status == "paid" else None,
        "Currency": "USD",
        "Subtotal": convert_cents(order.total),
        "Shipping": convert_cents(0),
        "Taxes": convert_cents(0),
        "Total": convert_cents(order.total),
        "Discount Amount": convert_cents(order.discount),
        "Cancelled at": None if order.status == "completed" else time,
        "Refunded Amount": convert_cents(order.refund),
        "Id": 5_000_000_000_000 + number,
    }
    return [
        {
            "Name": f"#{number}",
            "Email": customer,
            **(dict.fromkeys(order_fields) if index else order_fields),
            "Created at": time,
            "Lineitem quantity": line.quantity,
            "Lineitem name": line.product,
            "Lineitem price": convert_cents(line.price),
            "Lineitem sku": None,
            "Lineitem discount": convert_cents(0),
        }
        for index, line in enumerate(order.lines)
    ]


def build_woocommerce_rows(order, number, customer):
    return [
        {
            "Order Number": number,
            "Order Status": "Refunded" if order.refund == order.total else order.status.title(),
            "Order Date": f"{order.day} {_format_time(number)[:5]}",
            "Email (Billing)": customer,
            "Cart Discount Amount": convert_cents(order.discount),
            "Order Subtotal Amount": convert_cents(order.subtotal),
            "Order Shipping Amount": convert_cents(0),
            "Order Refund Amount": convert_cents(order.refund),
            "Order Total Amount": convert_cents(order.total),
            "Order Total Tax Amount": convert_cents(0),
            "SKU": None,
            "Item #": line_number,
            "Item Name": line.product,
            "Quantity (- Refund)": line.quantity,
            "Item Cost": convert_cents(line.price),
        }
        for line_number, line in enumerate(order.lines, 1)
    ]


def build_square_rows(order, number, customer):
    def format_dollars(cents):
        return f"{'-' if cents < 0 else ''}${convert_cents(abs(cents))}"

    return [
        {
            "Date": str(order.day),
            "Time": _format_time(number),
            "Time Zone": "Eastern Time (US & Canada)",
            "Category": "None",
            "Item": line.product,
            "Qty": line.quantity,
            "Price Point Name": "Regular",
            "SKU": None,
            "Modifiers Applied": None,
            "Gross Sales": format_dollars(line.gross),
            "Discounts": format_dollars(-line.discount),
            "Net Sales": format_dollars(line.net),
            "Tax": format_dollars(line.net * 8 // 100),
            "Transaction ID": f"Tx{number}eV",
            "Payment ID": f"Py{number}ZY",
            "Device Name": f"Register {number % 2 + 1}",
            "Event Type": "Refund" if order.is_return else "Payment",
            "Location": "Main Street",
            "Customer ID": customer,
            "Customer Reference ID": None,
        }
        for line in order.lines
    ]


def build_stripe_rows(order, number, customer):
    status = "Refunded" if order.refund == order.total else "Paid"
    return [
        {
            "id": f"ch_{number}",
            "Created date (UTC)": f"{order.day} {_format_time(number)}",
            "Amount": convert_cents(order.total * (1 if number % 4 else 150)),
            "Amount Refunded": convert_cents(order.refund * (1 if number % 4 else 150)),
            "Currency": "usd" if number % 4 else "jpy",
            "Converted Amount": convert_cents(order.total),
            "Converted Amount Refunded": convert_cents(order.refund),
            "Converted Currency": "usd",
            "Description": order.lines[0].product,
            "Fee": convert_cents(30 + order.total * 29 // 1000),
            "Mode": "Test" if order.status == "test" else "Live",
            "Status": {"failed": "Failed", "cancelled": "Canceled"}.get(order.status, status),
            "Customer ID": customer,
            "Customer Email": None,
            "Invoice ID": None,
        }
    ]


def _format_time(number):
    return f"{9 + number % 9:02}:{number % 60:02}:00"
