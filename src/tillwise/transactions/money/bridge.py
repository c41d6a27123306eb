"""The steps from gross to net sales."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from tillwise.runtime.array_types import Array
from tillwise.serialization import Key
from tillwise.transactions.money.amounts import FIXED_POINT_SCALE, LineAmounts
from tillwise.transactions.statuses import CANCELLATION_REASONS

_GROSS = "gross"
_DEDUCTIONS = (*CANCELLATION_REASONS, "discounts", "refunds", "returns", "negative amounts")


@dataclass(frozen=True)
class SalesBridge:
    """`gross` less the `deductions` is `net`."""

    gross: Annotated[float, Key("gross")]
    deductions: Annotated[dict[str, float], Key("deductions")]
    """Those that are not zero, by kind."""
    net: Annotated[float, Key("net")]

    @classmethod
    def from_sums(cls, sums: Mapping[str, int]) -> Self:
        """Convert the sum of `sum_bridge_steps` over all batches."""
        gross = sums.get(_GROSS, 0)
        deductions = {step: sums[step] for step in _DEDUCTIONS if sums.get(step)}
        return cls(
            gross / FIXED_POINT_SCALE,
            {step: value / FIXED_POINT_SCALE for step, value in deductions.items()},
            (gross - sum(deductions.values())) / FIXED_POINT_SCALE,
        )


def sum_bridge_steps(
    amounts: LineAmounts, is_sale: Array, is_return: Array, cancellations: Mapping[str, Array]
) -> Counter[str]:
    """Sum one batch's gross sales and each deduction, in millionths.

    The masks have shape (n_lines,). `is_sale` marks the lines that count in net sales, and
    `cancellations` those that would have, by reason.
    """

    def sum_where(values: Array | float, mask: Array) -> int:
        return int(np.sum(values, where=mask)) if isinstance(values, np.ndarray) else 0

    is_negative = is_sale & (amounts.gross < 0)
    is_positive = is_sale & ~is_negative
    net = amounts.compute_net()
    sums = Counter(
        {
            reason: sum_where(amounts.gross, mask & (amounts.gross > 0))
            for reason, mask in cancellations.items()
        }
    )
    sums[_GROSS] = sums.total() + sum_where(amounts.gross, is_positive)
    sums["discounts"] = sum_where(amounts.discounts, is_positive)
    sums["refunds"] = sum_where(amounts.refunds, is_positive)
    sums["returns"] = -sum_where(net, is_negative & is_return)
    sums["negative amounts"] = -sum_where(net, is_negative & ~is_return)
    return sums
