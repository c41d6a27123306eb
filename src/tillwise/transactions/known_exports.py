"""Declarative descriptions of the exports of common shop and payment systems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tillwise.tables.headers import match_headers, normalize_header
from tillwise.tables.table import Table

type Alternatives = tuple[str, ...]
"""Header names in order of preference."""

_OFF: Alternatives = ()


@dataclass(frozen=True, kw_only=True)
class KnownExport:
    """The columns of one system's export."""

    name: str
    signature: tuple[Alternatives, ...]
    """A table matches if it has a header from every group."""
    roles: Mapping[str, Alternatives]
    """The candidates for each role. A role with no candidates must have no column."""
    charges: tuple[Alternatives, ...] = ()
    """The order-level tax and shipping columns."""
    currency_by_amount: Mapping[str, str] = field(default_factory=dict)
    """The currency column of each amount column, if they are in different currencies."""

    def resolve(self, table: Table) -> dict[str, str | None]:
        """Return the header in `table` of each described role, or None if the role is off."""
        headers: dict[str, str | None] = {}
        for role, names in self.roles.items():
            header = _select_header(table, names)
            if header or not names:
                headers[role] = header
        if "label" in headers and headers["label"] == headers.get("product"):
            headers["label"] = None
        if (store := headers.get("store")) and table.is_empty(store):
            headers["store"] = None
        for amount, currency in self.currency_by_amount.items():
            if headers.get("amount") in match_headers(table.headers, amount):
                headers["currency"] = _select_header(table, (currency,))
        return headers

    def resolve_charges(self, table: Table) -> tuple[str, ...]:
        """Return the headers in `table` of the order-level tax and shipping columns."""
        return tuple(header for names in self.charges if (header := _select_header(table, names)))


_SHOPIFY = KnownExport(
    name="Shopify",
    signature=(
        ("Name",),
        ("Lineitem name", "Lineitem sku"),
        ("Lineitem quantity", "Lineitem price"),
        ("Email", "Financial Status", "Created at"),
    ),
    roles={
        "customer": ("Customer ID", "Email"),
        "product": ("Lineitem sku", "Lineitem name"),
        "label": ("Lineitem name",),
        "basket": ("Name",),
        "date": ("Created at", "Paid at"),
        "store": ("Location",),
        "quantity": ("Lineitem quantity",),
        "price": ("Lineitem price",),
        "amount": _OFF,
        "discount": ("Lineitem discount",),
        "order_discount": ("Discount Amount",),
        "refund": _OFF,
        "order_refund": ("Refunded Amount",),
        "order_total": ("Total",),
        "order_subtotal": ("Subtotal",),
        "currency": ("Currency",),
    },
    charges=(("Shipping",), ("Taxes",), ("Duties",)),
)

# The Advanced Order Export plugin. Every guest has the customer id 0, so the email comes first.
_WOOCOMMERCE_ADVANCED = KnownExport(
    name="WooCommerce",
    signature=(
        ("Order Number", "Order ID"),
        ("Item Name", "Product Name", "SKU"),
        ("Item Cost", "Order Line (w/o tax)", "Quantity (- Refund)"),
        ("Email (Billing)", "Quantity (- Refund)", "Cart Discount Amount", "Customer User ID"),
    ),
    roles={
        "customer": ("Email (Billing)", "Customer User Email", "Customer User ID"),
        "product": ("SKU", "Item Name", "Product Name"),
        "label": ("Item Name", "Product Name"),
        "basket": ("Order Number", "Order ID"),
        "date": ("Order Date", "Paid Date"),
        "store": _OFF,
        "quantity": ("Quantity (- Refund)", "Quantity"),
        "price": ("Item Cost",),
        "amount": ("Order Line (w/o tax)",),
        # "Discount Amount" belongs to a coupon of the order, not to the line.
        "discount": _OFF,
        "order_discount": ("Cart Discount Amount",),
        "refund": _OFF,
        "order_refund": ("Order Refund Amount",),
        "order_total": ("Order Total Amount",),
        "order_subtotal": ("Order Subtotal Amount",),
        "currency": ("Currency", "Order Currency"),
    },
    charges=(("Order Shipping Amount",), ("Order Total Tax Amount",)),
)

# The plugins that use WooCommerce's field names, in which item_total is net of all discounts.
_WOOCOMMERCE_FIELD_NAMES = KnownExport(
    name="WooCommerce",
    signature=(
        ("order_number", "order_id"),
        ("item_name", "item_sku", "Product Name"),
        ("item_total",),
        ("billing_email", "Billing Email Address"),
        ("order_total", "order_currency", "order_key", "shipping_total"),
    ),
    roles={
        "customer": ("billing_email", "Billing Email Address", "customer_email"),
        "product": ("item_sku", "SKU", "item_name", "Product Name"),
        "label": ("item_name", "Product Name"),
        "basket": ("order_number", "order_id"),
        "date": ("order_date", "date", "paid_date"),
        "store": _OFF,
        "quantity": ("item_quantity", "Quantity"),
        "price": _OFF,
        "amount": ("item_total",),
        "discount": _OFF,
        "order_discount": _OFF,
        "refund": _OFF,
        "order_refund": ("refunded_total", "Refund Total"),
        "order_total": ("order_total",),
        "order_subtotal": ("order_subtotal",),
        "currency": ("order_currency", "currency"),
    },
    charges=(("shipping_total", "Shipping Cost"), ("tax_total", "Total Tax"), ("fee_total",)),
)

# Net Sales is net of discounts, and a refund is a line with a negative amount.
_SQUARE = KnownExport(
    name="Square",
    signature=(
        ("Item",),
        ("Qty",),
        ("Net Sales",),
        ("Transaction ID",),
        ("Event Type", "Price Point Name", "Modifiers Applied", "Itemization Type"),
    ),
    roles={
        "customer": ("Customer ID", "Customer Reference ID", "Customer Name"),
        "product": ("SKU", "Item"),
        "label": ("Item",),
        "basket": ("Transaction ID",),
        "date": ("Date",),
        "store": ("Location",),
        "quantity": ("Qty",),
        "price": _OFF,
        "amount": ("Net Sales",),
        "discount": _OFF,
        "order_discount": _OFF,
        "refund": _OFF,
        "order_refund": _OFF,
        "order_total": _OFF,
    },
)

_STRIPE_DATES = ("Created date (UTC)", "Created (UTC)", "Created date", "Created")
_STRIPE = KnownExport(
    name="Stripe",
    signature=(("id",), ("Amount",), ("Amount Refunded", "Converted Amount"), _STRIPE_DATES),
    roles={
        "customer": ("Customer ID", "Customer Email"),
        "product": ("Description",),
        "label": _OFF,
        "basket": ("id",),
        "date": _STRIPE_DATES,
        "store": _OFF,
        "quantity": _OFF,
        "price": _OFF,
        "amount": ("Converted Amount", "Amount"),
        "discount": _OFF,
        "order_discount": _OFF,
        "refund": ("Amount Refunded",),
        "refund_base": ("Amount",),
        "order_refund": _OFF,
        "order_total": _OFF,
    },
    currency_by_amount={"Converted Amount": "Converted Currency", "Amount": "Currency"},
)

_KNOWN_EXPORTS = (_SHOPIFY, _WOOCOMMERCE_ADVANCED, _WOOCOMMERCE_FIELD_NAMES, _SQUARE, _STRIPE)


def match_known_export(headers: Sequence[str]) -> KnownExport | None:
    """Return the export whose signature `headers` contain, in any letter case and order."""
    normalized = set(map(normalize_header, headers))
    for export in _KNOWN_EXPORTS:
        if all(normalized.intersection(map(normalize_header, names)) for names in export.signature):
            return export
    return None


def _select_header(table: Table, names: Alternatives) -> str | None:
    """Return the first non-empty column among `names`, or else the first that exists.

    A column such as a refund may be empty in a sample and have values in other rows.
    """
    headers = [header for name in names for header in match_headers(table.headers, name)]
    non_empty = (header for header in headers if not table.is_empty(header))
    return next(non_empty, headers[0] if headers else None)
