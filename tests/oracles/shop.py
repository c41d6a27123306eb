"""A seeded shop, the events that change its sales, and its true figures. Money is in cents."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, timedelta
from random import Random

# Multiples of 20 cents, so that every percentage discount is a whole number of cents.
PRICES = {
    "Thé vert": 460, "Crème brûlée": 680, "Jalapeño relish": 340, "Pâté": 920,
    "Coffee beans": 1280, "Olive oil": 1540, "Rye bread": 380, "Honey": 760,
    "Soap": 240, "Mug": 1120, "Teapot": 3480, "Candle": 1860,
}  # fmt: skip
FIRST_DAY, LAST_DAY = date(2026, 1, 5), date(2026, 4, 27)


@dataclass(frozen=True)
class Line:
    product: str
    quantity: int
    price: int
    discount_percent: int = 0

    @property
    def gross(self):
        return self.quantity * self.price

    @property
    def discount(self):
        return self.gross * self.discount_percent // 100

    @property
    def net(self):
        return self.gross - self.discount


@dataclass(frozen=True)
class Order:
    day: date
    customer: int | None
    lines: tuple[Line, ...]
    status: str = "completed"
    discount: int = 0
    refund: int = 0
    is_undated: bool = False

    @property
    def subtotal(self):
        return sum(line.net for line in self.lines)

    @property
    def total(self):
        return self.subtotal - self.discount

    @property
    def is_return(self):
        return self.lines[0].quantity < 0

    @property
    def is_visit(self):
        return any(line.product in PRICES and line.quantity > 0 for line in self.lines)


@dataclass(frozen=True)
class Figures:
    customers: dict[str, tuple[int, int]]
    """The visits and net spend of each customer id."""
    net_sales: int
    period: tuple[str, ...]


def generate_orders(rng: Random) -> list[Order]:
    """Return 150 orders of 30 customers. The first two bound the period and stay unchanged."""
    days = [FIRST_DAY, LAST_DAY, *(_draw_day(rng) for _ in range(148))]
    customers = [*range(1, 31), *rng.choices(range(1, 31), k=105), *[None] * 15]
    rng.shuffle(customers)
    return [Order(*fields, _draw_lines(rng)) for fields in zip(days, customers, strict=True)]


def compute_figures(orders: list[Order], id_format: str) -> Figures:
    visits, spend = Counter(), Counter()
    for order in orders:
        if order.status == "completed":
            visits[order.customer] += order.is_visit
            spend[order.customer] += order.total - order.refund
    customers = {id_format.format(key): (visits[key], spend[key]) for key in visits if key}
    return Figures(customers, spend.total(), (str(FIRST_DAY), str(LAST_DAY)))


def add_line_discounts(orders, rng):
    def discount_line(line):
        return replace(line, discount_percent=rng.choice([0, 0, 5, 10, 20, 25]))

    for index, order in _sample_orders(orders, rng, 90):
        orders[index] = replace(order, lines=tuple(map(discount_line, order.lines)))


def add_order_discounts(orders, rng):
    for index, order in _sample_orders(orders, rng, 40):
        orders[index] = replace(order, discount=order.subtotal * rng.choice([10, 15, 25]) // 100)


def add_non_products(orders, rng):
    postage, gift_card = Line("postage", 1, 480), Line("gift card", 1, 2500)
    for index, order in _sample_orders(orders, rng, 30):
        orders[index] = replace(order, lines=(*order.lines, postage))
    for _, order in _sample_orders(orders, rng, 5):
        orders.append(Order(_draw_day(rng), order.customer, (gift_card,)))


def add_refunds(orders, rng):
    for index, order in _sample_orders(orders, rng, 14):
        orders[index] = replace(order, refund=order.total // rng.choice([1, 2, 4]))


def add_returns(orders, rng):
    """Add a later receipt that returns one line, for some orders without an order discount."""
    for _, order in _sample_orders(orders, rng, 14):
        if not order.discount:
            line = replace(order.lines[0], quantity=-order.lines[0].quantity)
            orders.append(Order(min(order.day + timedelta(3), LAST_DAY), order.customer, (line,)))


def add_invalid_orders(orders, rng, statuses):
    """Add orders that do not count. Customer 31 has no other order."""
    for customer in [31, None, *rng.sample(range(1, 31), 10)]:
        orders.append(Order(_draw_day(rng), customer, _draw_lines(rng), rng.choice(statuses)))


def add_undated_order(orders, rng):
    ((index, order),) = _sample_orders(orders, rng, 1)
    orders[index] = replace(order, is_undated=True)


def _sample_orders(orders, rng, order_count):
    return rng.sample(list(enumerate(orders))[2:150], order_count)


def _draw_day(rng):
    return FIRST_DAY + timedelta(rng.randrange(1, (LAST_DAY - FIRST_DAY).days))


def _draw_lines(rng):
    products = rng.sample(list(PRICES), rng.randint(1, 4))
    return tuple(Line(name, rng.choice([1, 1, 1, 2, 2, 3, 5]), PRICES[name]) for name in products)
