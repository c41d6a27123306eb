"""Count one shard's transitions between segments, and list its movers, new and lapsed customers."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from tillwise.commands.track.customer_periods import CustomerPeriods, count_coordinates
from tillwise.factorization.projection import Projector
from tillwise.linalg.sparse import remap_columns
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.tables.categorical import take_with_fill
from tillwise.transactions.aggregation import NO_DAY
from tillwise.transactions.baskets import BasketShard
from tillwise.transactions.periods import Periods

# The false positive rate per customer. It is nominal, because the test treats the two segments
# as fixed in advance, while they are selected from the same baskets.
_SIGNIFICANCE_LEVEL = 0.01


class TransitionCounts(NamedTuple):
    """Counts and sums. Every field is additive across shards."""

    segment_sizes: Array
    """Shape (n_periods, n_segments)."""
    sales: Array
    """In millionths, shape (n_periods, n_segments + 1). The last column has no segment."""
    daily_basket_counts: Array
    """From the first to the last day with a purchase, including the anonymous baskets."""
    observed: Array
    """Shape (n_periods - 1, n_segments, n_segments): earlier period, its segment, next segment."""
    expected: Array
    """The mean of `observed` under the permutation null."""
    significant: Array
    """The part of `observed` that is a significant change of segment."""
    new_counts: Array
    """By the period of the first purchase, shape (n_periods,)."""
    lapsed_counts: Array
    """By the period of the last purchase, shape (n_periods,)."""
    customer_count: int
    mover_count: int
    """The customers with at least one significant change."""
    undated_line_count: int
    """The identified lines without a date."""
    testable_counts: Array
    """The pairs with enough baskets for a change to be significant, shape (n_periods - 1,)."""
    compared_customer_count: int
    """The customers with at least one pair."""
    testable_customer_count: int
    """The customers with at least one testable pair."""


@dataclass(frozen=True)
class ShardTransitions:
    """The counts and customer tables of one shard. Segments and periods are indexed from 0."""

    counts: TransitionCounts
    movers: pl.DataFrame
    new: pl.DataFrame
    lapsed: pl.DataFrame

    @classmethod
    def from_baskets(
        cls,
        baskets: BasketShard,
        projector: Projector,
        product_indices: Array,
        periods: Periods,
        seed: int,
        pool: ThreadPool,
    ) -> Self:
        """Assign each customer to a segment in each period, and test the changes.

        `product_indices`, of shape (n_products,), maps the products of `baskets` to those of
        `projector`, with `NO_INDEX` for an unseen product.
        """
        rows = _select_dated_rows(baskets)
        history = _group_by_period(baskets, rows, projector, product_indices, periods, pool)
        customer_codes, period_indices = history.customer_codes, history.period_indices
        basket_counts = np.bincount(history.basket_labels)
        segments = history.assign_segments(history.basket_labels)

        pairs = history.find_pairs(segments)
        p_values = history.compute_p_values(segments, pairs)
        # Bonferroni correction for the number of pairs of each customer.
        test_counts = np.bincount(customer_codes[pairs], minlength=len(baskets.ids))
        thresholds = _SIGNIFICANCE_LEVEL / test_counts[customer_codes[pairs]]
        is_significant = p_values < thresholds
        significant_pairs = pairs[is_significant]
        testable_pairs = pairs[history.compute_min_p_values(pairs) < thresholds]
        movers = pl.DataFrame(
            {
                "customer": baskets.ids.gather(customer_codes[significant_pairs]),
                "period": period_indices[significant_pairs + 1],
                "from_segment": segments[significant_pairs],
                "to_segment": segments[significant_pairs + 1],
                "baskets_before": basket_counts[significant_pairs],
                "baskets_after": basket_counts[significant_pairs + 1],
                "p_value": p_values[is_significant],
            }
        )

        first_indices = np.flatnonzero(np.diff(customer_codes, prepend=NO_INDEX))
        last_indices = np.flatnonzero(np.diff(customer_codes, append=NO_INDEX))
        recency = periods.last_day - baskets.days[rows][basket_counts.cumsum()[last_indices] - 1]
        is_lapsed = recency >= periods.max_length
        new_indices = first_indices[period_indices[first_indices] > 0]
        lapsed_indices = last_indices[is_lapsed]

        def build_customer_table(indices: Array, **extra_columns: Array) -> pl.DataFrame:
            return pl.DataFrame(
                {
                    "customer": baskets.ids.gather(customer_codes[indices]),
                    "period": period_indices[indices],
                    "segment": segments[indices],
                    **extra_columns,
                }
            )

        has_segment, period_count = segments != NO_INDEX, history.period_count
        dated_line_count = int(baskets.line_counts[rows].sum())
        counts = TransitionCounts(
            segment_sizes=count_coordinates(
                (period_indices[has_segment], segments[has_segment]),
                (period_count, history.segment_count),
            ),
            sales=_sum_sales(baskets, history, segments, periods),
            daily_basket_counts=_count_daily_baskets(baskets, periods),
            observed=history.count_transitions(segments, pairs),
            expected=history.estimate_null_transitions(baskets.basket_keys[rows], seed),
            significant=history.count_transitions(segments, significant_pairs),
            new_counts=np.bincount(period_indices[new_indices], minlength=period_count),
            lapsed_counts=np.bincount(period_indices[lapsed_indices], minlength=period_count),
            customer_count=len(first_indices),
            mover_count=len(np.unique(customer_codes[significant_pairs])),
            undated_line_count=baskets.count_identified_lines() - dated_line_count,
            testable_counts=np.bincount(period_indices[testable_pairs], minlength=period_count - 1),
            compared_customer_count=int(np.count_nonzero(test_counts)),
            testable_customer_count=len(np.unique(customer_codes[testable_pairs])),
        )
        lapsed = build_customer_table(
            lapsed_indices,
            recency=recency[is_lapsed],
            periods_active=(last_indices - first_indices + 1)[is_lapsed],
        )
        return cls(counts, movers, build_customer_table(new_indices), lapsed)


def _select_dated_rows(baskets: BasketShard) -> Array:
    """Return the rows with a customer, a purchase and a date, sorted by customer and day."""
    rows = np.flatnonzero(
        baskets.is_identified & (baskets.line_counts > 0) & (baskets.days != NO_DAY)
    )
    # The basket key breaks ties, so that the result does not depend on the line order.
    sort_keys = [baskets.basket_keys[rows], baskets.days[rows], baskets.customer_codes[rows]]
    return rows[np.lexsort(sort_keys)]


def _sum_sales(
    baskets: BasketShard, history: CustomerPeriods, segments: Array, periods: Periods
) -> Array:
    """Build `TransitionCounts.sales`. A return counts in the period of its own date."""
    rows = np.flatnonzero((baskets.days >= periods.starts[0]) & (baskets.days < periods.starts[-1]))
    period_indices = periods.locate_days(baskets.days[rows])
    indices = history.find_indices(baskets.customer_codes[rows], period_indices)
    sales = np.zeros((history.period_count, history.segment_count + 1))
    # NO_INDEX selects the last column.
    row_segments = take_with_fill(segments, indices, NO_INDEX)
    np.add.at(sales, (period_indices, row_segments), baskets.spend[rows])
    return sales


def _count_daily_baskets(baskets: BasketShard, periods: Periods) -> Array:
    days = baskets.days[(baskets.line_counts > 0) & (baskets.days != NO_DAY)]
    return np.bincount(days - periods.first_day, minlength=periods.last_day - periods.first_day + 1)


def _group_by_period(
    baskets: BasketShard,
    rows: Array,
    projector: Projector,
    product_indices: Array,
    periods: Periods,
    pool: ThreadPool,
) -> CustomerPeriods:
    row_labels = np.full(len(baskets.customer_codes), NO_INDEX)
    row_labels[rows] = np.arange(len(rows))
    purchases = remap_columns(
        baskets.count_by_label(row_labels, len(rows)),
        product_indices,
        len(projector.product_factors),
    )
    return CustomerPeriods.from_baskets(
        baskets.customer_codes[rows],
        periods.locate_days(baskets.days[rows]),
        purchases,
        len(periods.names),
        projector,
        pool,
    )
