"""Choose the money columns from their headers, and check them against each other's values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tillwise.options import DiscountUnit
from tillwise.runtime.array_types import Array
from tillwise.tables.role_questions import RoleQuestion
from tillwise.transactions.money.columns import MoneyColumns
from tillwise.transactions.money.discounts import infer_discount_reading, list_net_values
from tillwise.transactions.money.evidence import (
    MoneyEvidence,
    is_small_integer_column,
    measure_agreement,
)
from tillwise.transactions.money.headers import (
    GROSS,
    PLAIN,
    TOTAL,
    WEAK,
    MoneyHeader,
    MoneyKind,
    classify_money_headers,
)

# Lower confidence bounds on the elasticity of a "price" with respect to the quantity.
_LINE_TOTAL_ELASTICITY, _DOUBTFUL_ELASTICITY = 0.4, 0.1
_MIN_AGREEMENT = 0.3


def infer_money_columns(
    evidence: MoneyEvidence,
    headers: Sequence[str],
    requested: Mapping[str, str | None],
    discount_unit: DiscountUnit | None,
) -> tuple[MoneyColumns, list[RoleQuestion]]:
    """Choose the reading of the money that the columns agree on.

    Parameters
    ----------
    evidence : MoneyEvidence
        A sample of the lines.
    headers : sequence of str
        The columns that have no other role.
    requested : mapping
        The header of each role that is already decided, or None for a role that is turned off.
    discount_unit : str or None
        What the discount column holds, if the user said.

    Returns
    -------
    MoneyColumns
        The likeliest reading.
    list of RoleQuestion
        The roles for which another reading remains possible.
    """
    free_headers = [header for header in headers if header not in requested.values()]
    candidates = [
        candidate
        for candidate in classify_money_headers(free_headers)
        if _is_plausible(candidate, evidence)
    ]
    selector = _MoneySelector(evidence, candidates, requested, free_headers)
    money = selector.select_line_values(selector.select_adjustments())
    money, questions = infer_discount_reading(
        money, evidence, discount_unit, "discount" in requested
    )
    return money, selector.questions + questions


def _is_plausible(candidate: MoneyHeader, evidence: MoneyEvidence) -> bool:
    if candidate.kind == "currency":
        return True
    # Under a plain header, text is a fault in the file, which the full read reports.
    is_explicit = candidate.kind in ("quantity", "price", "amount") and candidate.rank <= PLAIN
    return is_explicit or not evidence.is_mostly_text(candidate.header)


@dataclass(frozen=True)
class _MoneySelector:
    evidence: MoneyEvidence
    candidates: list[MoneyHeader]
    requested: Mapping[str, str | None]
    free_headers: list[str]
    questions: list[RoleQuestion] = field(default_factory=list)
    """Collects the choices that the evidence leaves open."""

    def select_adjustments(self) -> MoneyColumns:
        """Choose the quantity and the columns that lower a line's value."""
        quantity = self._choose("quantity", self._list_candidates("quantity"))
        line_discounts, order_discounts = self._split_by_level("discount")
        line_refunds, order_refunds = self._split_by_level("refund")
        # An amount and a percentage side by side state the same discount twice.
        discounts = [c for c in line_discounts if not c.names_percentage] or line_discounts[:1]
        refund = min(line_refunds, key=lambda candidate: candidate.names_unit, default=None)
        refund_base = quantity if refund and refund.names_unit else None
        order_refunds = [] if refund else order_refunds
        return MoneyColumns(
            quantity=quantity,
            discounts=tuple(candidate.header for candidate in discounts),
            refund=refund.header if refund else None,
            refund_base=self.requested.get("refund_base", refund_base),
            order_discount=self._choose_first("order_discount", order_discounts),
            order_refund=self._choose_first("order_refund", order_refunds),
            currency=self._choose_first("currency", self._list_candidates("currency")),
        )

    def select_line_values(self, money: MoneyColumns) -> MoneyColumns:
        """Add the price, the line amount and the order's totals to `money`."""
        money = replace(money, price=self._choose("price", self._list_candidates("price")))
        amounts = self._list_candidates("amount")
        if "amount" not in self.requested:
            money, amounts = self._remove_unit_counts(money, amounts)
        money = self._find_unnamed_quantity(money, amounts)
        totals = [candidate for candidate in amounts if self._is_order_total(candidate, money)]
        amounts = [c for c in amounts if c not in totals and self._is_line_amount(c, money)]
        agreeing = [c for c in amounts if self._measure_agreement(c.header, money) > _MIN_AGREEMENT]
        best_rank = min((candidate.rank for candidate in amounts), default=WEAK)
        preferred = [candidate for candidate in agreeing if candidate.rank == best_rank]
        money = replace(money, amount=self._choose("amount", preferred or amounts))
        money = self._check_price(self._add_order_totals(money, totals))
        return money if money.value_header else MoneyColumns(quantity=money.quantity)

    def _list_candidates(self, kind: MoneyKind) -> list[MoneyHeader]:
        return [candidate for candidate in self.candidates if candidate.kind == kind]

    def _choose(self, role: str, candidates: list[MoneyHeader]) -> str | None:
        """Return the best-ranked filled column. Equals that differ in value are a question."""
        if role in self.requested:
            return self.requested[role]
        filled = [c for c in candidates if not self.evidence.table.is_empty(c.header)]
        if not filled:
            return None
        best_rank = min(candidate.rank for candidate in filled)
        first, *others = (c.header for c in filled if c.rank == best_rank)
        numbers = self.evidence.get_numbers
        if any(not np.array_equal(numbers(first), numbers(h), equal_nan=True) for h in others):
            self.questions.append(RoleQuestion.from_headers(role, [first, *others]))
        return first

    def _choose_first(self, role: str, candidates: list[MoneyHeader]) -> str | None:
        return self.requested.get(role, candidates[0].header if candidates else None)

    def _split_by_level(self, kind: MoneyKind) -> tuple[list[MoneyHeader], list[MoneyHeader]]:
        """Return the line-level and the order-level columns of discounts or of refunds."""
        candidates = self._list_candidates(kind)
        if kind in self.requested:
            header = self.requested[kind]
            candidates = [] if header is None else classify_money_headers([header])
            candidates = candidates or ([MoneyHeader(header, kind)] if header else [])
            if (header and f"order_{kind}" in self.requested) or "refund_base" in self.requested:
                return candidates, []
        elif f"order_{kind}" in self.requested and kind == "refund":
            return [], []
        line_level, order_level = [], []
        for candidate in candidates:
            sizes = np.abs(self.evidence.get_numbers(candidate.header))
            if kind not in self.requested and set(np.unique(sizes[sizes > 0])) == {1}:
                continue  # A flag.
            is_rate = candidate.names_percentage or candidate.names_unit or not (sizes >= 1).any()
            names_order = candidate.names_order or self._is_repeated_in_orders(candidate, kind)
            if (
                (not is_rate or candidate.names_order)
                and not candidate.names_percentage
                and (self.evidence.is_order_level(candidate.header, names_order))
            ):
                order_level.append(candidate)
            else:
                line_level.append(candidate)
        return line_level, order_level

    def _is_repeated_in_orders(self, candidate: MoneyHeader, kind: MoneyKind) -> bool:
        """Return whether the order's total is in the table, as the adjustment then may be."""
        return bool(np.nansum(np.abs(self.evidence.get_numbers(candidate.header)))) and any(
            amount.rank == TOTAL and self.evidence.is_order_level(amount.header, amount.names_order)
            for amount in self._list_candidates("amount")
        )

    def _remove_unit_counts(
        self, money: MoneyColumns, amounts: list[MoneyHeader]
    ) -> tuple[MoneyColumns, list[MoneyHeader]]:
        """Take an "amount" of small whole numbers beside likelier money for the quantity."""
        numbers = self.evidence.get_numbers
        counts = [c for c in amounts if is_small_integer_column(numbers(c.header))]
        others = [c.header for c in amounts if c not in counts] + [money.price or ""]
        if not any(
            header
            and self.evidence.has_numbers(header)
            and not is_small_integer_column(numbers(header))
            for header in others
        ):
            return money, amounts
        counts = [c for c in counts if not self._measure_agreement(c.header, money) > 0.9]
        if counts and not money.quantity and "quantity" not in self.requested:
            money = replace(money, quantity=counts[0].header)
        return money, [candidate for candidate in amounts if candidate not in counts]

    def _find_unnamed_quantity(
        self, money: MoneyColumns, amounts: list[MoneyHeader]
    ) -> MoneyColumns:
        """Look for the quantity by its values, where a price needs one and no header names it."""
        if money.quantity or not money.price or "quantity" in self.requested:
            return money
        described = {candidate.header for candidate in self.candidates}
        unknown = [
            header
            for header in self.free_headers
            if header not in described
            and is_small_integer_column(values := self.evidence.get_numbers(header))
            and np.nanmax(values) > 1
        ]
        for header in unknown:
            trial = replace(money, quantity=header)
            if any(self._measure_agreement(c.header, trial) > 0.9 for c in amounts):
                return trial
        likely = [
            header
            for header in unknown
            if np.mean(self.evidence.get_numbers(header) == 1) >= 0.3
            and not self.evidence.is_line_number(header)
        ]
        if likely and not amounts and not self.requested.get("amount"):
            self.questions.append(
                RoleQuestion(
                    f"{likely[0]!r} could be the quantity",
                    [("quantity", likely[0]), ("quantity", "none")],
                )
            )
        return money

    def _is_order_total(self, candidate: MoneyHeader, money: MoneyColumns) -> bool:
        if not self.evidence.is_order_level(candidate.header, candidate.names_order):
            return False
        # The amounts of one-line orders are both, and nothing is gained by treating them apart.
        return not self._measure_agreement(candidate.header, money) > 0.95

    def _is_line_amount(self, candidate: MoneyHeader, money: MoneyColumns) -> bool:
        """Beside a price, a vague header needs the support of quantity × price."""
        if not money.price or candidate.rank <= PLAIN or candidate.rank == GROSS:
            return True
        if self._measure_agreement(candidate.header, money) > _MIN_AGREEMENT:
            return True
        observed, expected = self.evidence.get_numbers(candidate.header), self._multiply(money)
        is_comparable = (observed > 0) & (expected > 0)
        # A higher total includes tax or shipping. A lower one includes a discount.
        is_lower = (
            is_comparable.any() and np.median(observed[is_comparable] / expected[is_comparable]) < 1
        )
        return bool(is_lower and candidate.rank == TOTAL)

    def _add_order_totals(self, money: MoneyColumns, totals: list[MoneyHeader]) -> MoneyColumns:
        totals = sorted(
            (c for c in totals if c.rank != WEAK and self.evidence.has_numbers(c.header)),
            key=lambda candidate: (candidate.rank, candidate.header),
        )
        total = self._choose_first("order_total", [c for c in totals if not c.is_subtotal])
        subtotal = self._choose_first("order_subtotal", [c for c in totals if c.is_subtotal])
        if total is None and "order_total" in self.requested:
            subtotal = None
        charges = [
            candidate.header
            for candidate in self._list_candidates("charge")
            if total and self.evidence.is_order_level(candidate.header, names_order=True)
        ]
        return replace(
            money, order_total=total, order_subtotal=subtotal, order_charges=tuple(charges)
        )

    def _check_price(self, money: MoneyColumns) -> MoneyColumns:
        """Take a "price" that grows in proportion to the quantity for the line's amount."""
        if not money.price or "price" in self.requested:
            return money
        if money.amount:
            # It values lines with no amount, so it must be a unit price.
            is_wrong = self._measure_agreement(money.amount, money) <= _MIN_AGREEMENT
            return replace(money, price=None) if is_wrong else money
        if not money.quantity:
            return money
        slope = self.evidence.fit_elasticity(
            self.evidence.get_numbers(money.price), self.evidence.get_numbers(money.quantity)
        )
        lower_bound = slope.estimate - 2 * slope.standard_error
        names_unit = any(c.names_unit for c in self.candidates if c.header == money.price)
        if (
            lower_bound > _LINE_TOTAL_ELASTICITY
            and not names_unit
            and "amount" not in self.requested
        ):
            return replace(money, price=None, amount=money.price)
        if lower_bound > _DOUBTFUL_ELASTICITY:
            problem = f"{money.price!r} could be the price of one unit or the amount of the line"
            choices = [("price", money.price), ("amount", money.price)]
            self.questions.append(RoleQuestion(problem, choices))
        return money

    def _multiply(self, money: MoneyColumns) -> Array:
        """Return quantity × price, or NaN without a price."""
        if not money.price:
            return np.full(len(self.evidence.table), np.nan)
        prices = self.evidence.get_numbers(money.price)
        return prices * self.evidence.get_numbers(money.quantity) if money.quantity else prices

    def _measure_agreement(self, header: str, money: MoneyColumns) -> float:
        """Return how often a column is quantity × price, before or after the discount."""
        observed, gross = self.evidence.get_numbers(header), self._multiply(money)
        readings = [gross, *list_net_values(gross, money, self.evidence).values()]
        return max(measure_agreement(observed, expected) for expected in readings)
