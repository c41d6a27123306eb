"""Tell a cashier's card from a heavy buyer by when it is used and by what it buys."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from tillwise.runtime.array_types import Array
from tillwise.sharding.local import Shards
from tillwise.tables.categorical import Categorical
from tillwise.transactions.aggregation import NO_DAY
from tillwise.transactions.baskets import BasketShard

# This allows for a cashier's days off.
_MIN_TRADING_DAY_SHARE = 0.6
_MIN_BASKETS_PER_DAY = 2
_MIN_MIX_SIMILARITY = 0.6


class _Activity(NamedTuple):
    """The baskets of one id, or of all others. Every field is additive across shards."""

    day_counts: Counter[int]
    """The number of dated baskets, keyed by day."""
    product_counts: Array
    """The number of baskets with each product, shape (n_products,)."""


def find_cashier_ids(
    baskets: Shards[BasketShard], kept_ids: Sequence[str], has_receipts: bool
) -> list[str]:
    """Return the sorted ids, except `kept_ids`, whose baskets look like those of the whole shop."""
    histogram = baskets.map_reduce(BasketShard.compute_basket_histogram)
    candidates = histogram.find_outlier_ids(kept_ids)
    if not candidates:
        return []
    shop = baskets.map_reduce(_measure_activity, None)
    cashier_ids = []
    for candidate in candidates:
        card = baskets.map_reduce(_measure_activity, candidate)
        other_counts = shop.product_counts - card.product_counts
        if (
            _is_used_daily(card.day_counts, shop.day_counts, has_receipts)
            and _compute_mix_similarity(card.product_counts, other_counts) >= _MIN_MIX_SIMILARITY
        ):
            cashier_ids.append(candidate)
    return cashier_ids


def _measure_activity(shard: BasketShard, customer_id: str | None) -> _Activity:
    """Count the baskets of `customer_id`, or all baskets if it is None."""
    row_mask = shard.line_counts > 0
    if customer_id is not None:
        row_mask &= Categorical(shard.customer_codes, shard.ids).is_in([customer_id])
    days, basket_counts = np.unique_counts(shard.days[row_mask & (shard.days != NO_DAY)])
    product_indices = shard.counts.indices[row_mask.repeat(np.diff(shard.counts.indptr))]
    return _Activity(
        Counter(dict(zip(days.tolist(), basket_counts.tolist(), strict=True))),
        np.bincount(product_indices, minlength=shard.counts.shape[1]),
    )


def _is_used_daily(card_days: Counter[int], shop_days: Counter[int], has_receipts: bool) -> bool:
    """Return whether a card has several baskets on most trading days from its first to its last."""
    if not card_days:
        # Without dates, only the product mix can decide.
        return True
    first_day, last_day = min(card_days), max(card_days)
    trading_day_count = sum(first_day <= day <= last_day for day in shop_days)
    # Without receipts, an id has at most one basket a day.
    min_baskets = _MIN_BASKETS_PER_DAY * len(card_days) if has_receipts else 0
    is_regular = len(card_days) >= _MIN_TRADING_DAY_SHARE * trading_day_count
    return is_regular and card_days.total() >= min_baskets


def _compute_mix_similarity(card_counts: Array, other_counts: Array) -> float:
    """Return the overlap of two product mixes, where 1 is that of a random sample of the others."""
    if not (card_counts.any() and other_counts.any()):
        return 0.0
    means = card_counts.sum() * other_counts / other_counts.sum()
    # For a Poisson count X with mean m, E[min(X, m)] = m (1 - P(X = floor(m))).
    modes = np.floor(means)
    mode_probabilities = np.exp(xlogy(modes, means) - means - gammaln(modes + 1))
    return float(np.minimum(card_counts, means).sum() / (means @ (1 - mode_probabilities)))
