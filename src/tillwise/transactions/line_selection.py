"""Which lines count as purchases, in spend and in sales, and why the others do not."""

from collections import Counter
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np

from tillwise.errors import InputError, format_option
from tillwise.options import TransactionOptions
from tillwise.runtime.array_types import Array
from tillwise.transactions.products import BatchProducts
from tillwise.transactions.statuses import CANCELLATION_REASONS

NOT_PRODUCTS = "not products"
# In order of precedence. These are keys of summary.json.
EXCLUSION_REASONS = (
    "duplicate receipts",
    "outside the dates",
    "conditions not met",
    "other currencies",
    *CANCELLATION_REASONS,
    "excluded products",
    "returns",
    "negative amounts",
    "zero quantity",
    "no category",
    "no product",
    "nothing to count",
    NOT_PRODUCTS,
)


class LineSelection(NamedTuple):
    """The result of filtering a batch. Every mask has shape (n_lines,)."""

    is_sale: Array
    """The lines that count in net sales."""
    is_spend: Array
    """Those of them that count in a customer's spend: all but the excluded products."""
    is_usable: Array
    """Those of them that count as purchases."""
    is_listed: Array
    """The lines that give their customer a row: sales, and lines outside the dates."""
    is_return: Array
    cancellations: dict[str, Array]
    """By reason, the lines that would otherwise count in net sales."""
    excluded_line_counts: Counter[str]


def select_lines(
    unrequested: Mapping[str, Array],
    statuses: Mapping[str, Array],
    products: BatchProducts,
    quantities: Array | None,
    values: Array | None,
    counts: Array | None,
    is_category_level: bool,
) -> LineSelection:
    """Select the usable lines, and count each other line under the first reason that applies.

    `unrequested` and `statuses` hold line masks by reason. `values` are before discounts.
    """
    excluded_line_counts = Counter[str]()
    is_usable = np.ones(len(products.line_indices), bool)

    def exclude_lines(reason: str, mask: Array) -> Array:
        excluded: Array = mask & is_usable
        if line_count := int(np.count_nonzero(excluded)):
            excluded_line_counts[reason] += line_count
            np.logical_xor(is_usable, excluded, out=is_usable)
        return excluded

    omitted = {reason: exclude_lines(reason, mask) for reason, mask in unrequested.items()}
    cancellations = {
        reason: exclude_lines(reason, statuses[reason])
        for reason in CANCELLATION_REASONS
        if reason in statuses
    }
    is_sale = is_spend = is_usable.copy()
    if products.is_excluded.any():
        exclude_lines("excluded products", products.is_excluded[products.line_indices])
        is_spend = is_usable.copy()

    signed = values if quantities is None else quantities
    is_return = np.zeros(len(is_usable), bool) if signed is None else signed < 0
    if "return" in statuses:
        is_return |= statuses["return"]
    exclude_lines("returns", is_return)
    if values is not None:
        exclude_lines("negative amounts", values < 0)
    if quantities is not None:
        is_unpaid = True if values is None else values == 0
        exclude_lines("zero quantity", (quantities == 0) & is_unpaid)
    if products.analysis_keys.has_nulls():
        has_no_key = products.analysis_keys.is_null().to_numpy()[products.line_indices]
        exclude_lines("no category" if is_category_level else "no product", has_no_key)
    if counts is not None:
        exclude_lines("nothing to count", counts <= 0)
    return LineSelection(
        is_sale,
        is_spend,
        is_usable,
        is_sale | omitted.get("outside the dates", False),
        is_return,
        cancellations,
        excluded_line_counts,
    )


def is_in_date_range(days: Array, options: TransactionOptions) -> Array:
    """Return the mask of the `days` from `options.since` to `options.until`, inclusive."""
    first_day = parse_date_option("since", options.since or "0001-01-01")
    last_day = parse_date_option("until", options.until or "9999-12-31")
    mask: Array = (days >= first_day) & (days <= last_day)
    return mask


def parse_date_option(name: str, value: object) -> np.datetime64:
    """Parse the `value` of the option `name` as a day, or raise `InputError`."""
    try:
        return np.datetime64(date.fromisoformat(str(value)[:10]))
    except ValueError:
        raise InputError(
            f"{format_option(name, value)} is not a date. Write it as YYYY-MM-DD."
        ) from None
