"""The role of each column of the transaction lines."""

from dataclasses import dataclass

import polars as pl

from tillwise.options import Count, TransactionOptions
from tillwise.tables.format_inference import ColumnFormats
from tillwise.transactions.money.columns import MoneyColumns
from tillwise.transactions.order_fields import OrderLayout
from tillwise.transactions.statuses import StatusColumn

# In place of a header, this turns an optional role off.
NO_COLUMN = "none"


@dataclass(frozen=True, kw_only=True)
class FittedReadSettings:
    """The settings with which a saved model's lines were read."""

    columns: dict[str, str]
    """A header or `NO_COLUMN`, by role."""
    formats: ColumnFormats
    products: pl.Series
    """The model's products, which are products whatever their names suggest."""
    detects_non_products: bool
    """False for a format 1 model, which counted postage and the like in its categories."""
    excluded_products: list[str]
    categories: pl.DataFrame | None
    """The saved category of each code, for use when no product table is given."""
    needs_baskets: bool


@dataclass(frozen=True, kw_only=True)
class TransactionColumns:
    """The header of each role, or None if no column has that role."""

    customer: str
    product: str
    has_product_names: bool
    """Whether the product column holds names, which match in any case, and not codes."""
    label: str | None
    basket: str | None
    date: str | None
    store: str | None
    money: MoneyColumns
    statuses: tuple[StatusColumn, ...]
    order_layout: OrderLayout | None
    """Set if some fields are written only once for each order."""
    disabled_roles: frozenset[str]

    def to_dict(self) -> dict[str, str]:
        """Return the header of each role that has a column: keys of summary.json and the model."""
        headers = {
            "customer": self.customer,
            "product": self.product,
            "label": self.label,
            "basket": self.basket,
            "date": self.date,
            "store": self.store,
        }
        return {role: header for role, header in headers.items() if header} | self.money.to_dict()

    @property
    def has_baskets(self) -> bool:
        """Whether lines form baskets. Without receipts, a customer's day is one basket."""
        return bool(self.basket or self.date)

    @property
    def needs_whole_orders(self) -> bool:
        """Whether a line cannot be read without the other lines of its order."""
        return self.order_layout is not None or self.money.has_order_columns

    def resolve_count_unit(self, requested_unit: Count | None) -> Count:
        """Return the unit to count. Without baskets, "baskets" falls back to quantity or lines."""
        if requested_unit in (None, "baskets") and not self.has_baskets:
            return "quantity" if self.money.quantity else "lines"
        return requested_unit or "baskets"


def get_requested_headers(options: TransactionOptions) -> dict[str, str | None]:
    """Return the value of each option that names a column, by role."""
    return {
        "customer": options.customer,
        "product": options.product,
        "label": options.label,
        "basket": options.basket,
        "date": options.date,
        "store": options.store,
        "quantity": options.quantity,
        "price": options.price,
        "amount": options.amount,
        "discount": options.discount,
        "refund": options.refund,
        "order_total": options.order_total,
        "status": options.status,
    }
