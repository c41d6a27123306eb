"""How the value of a line is computed from a table's columns."""

from dataclasses import dataclass

from tillwise.options import DiscountUnit


@dataclass(frozen=True, kw_only=True)
class MoneyColumns:
    """The header of each column that takes part, or None where there is none."""

    quantity: str | None = None
    price: str | None = None
    """For one unit. Beside `amount`, it values only the lines that have no amount."""
    amount: str | None = None
    discounts: tuple[str, ...] = ()
    discount_unit: DiscountUnit = "line"
    is_amount_discounted: bool = False
    is_price_discounted: bool = False
    """Whether `discounts` are already deducted from `amount`, and from `price`."""
    refund: str | None = None
    refund_base: str | None = None
    """If set, `refund` ÷ `refund_base` is the refunded share of the line."""
    order_total: str | None = None
    order_subtotal: str | None = None
    order_charges: tuple[str, ...] = ()
    """Tax and shipping, which `order_total` may include and net sales do not."""
    order_discount: str | None = None
    order_refund: str | None = None
    currency: str | None = None

    @property
    def value_header(self) -> str | None:
        """The main source of the lines' values, or None if the table has no money."""
        return self.amount or self.price or self.order_subtotal or self.order_total

    @property
    def has_order_columns(self) -> bool:
        """Whether a line's value depends on the other lines of its order."""
        return any([self.order_total, self.order_subtotal, self.order_discount, self.order_refund])

    def to_dict(self) -> dict[str, str]:
        """Return the headers by role, without a discount that the values already reflect."""
        is_discount_applied = not (
            self.is_amount_discounted if self.amount else self.is_price_discounted
        )
        line_discount = self.discounts[0] if self.discounts and is_discount_applied else None
        headers = {
            "quantity": self.quantity,
            "price": self.price,
            "amount": self.amount,
            "discount": line_discount,
            "refund": self.refund,
            "refund_base": self.refund_base,
            "order_discount": self.order_discount,
            "order_refund": self.order_refund,
            "order_subtotal": self.order_subtotal,
            "order_total": self.order_total,
            "currency": self.currency,
        }
        return {role: header for role, header in headers.items() if header}
