"""Segments by customer and period, and the permutation test of changes between periods.

A customer-period is one customer's baskets in one period. A pair is two consecutive periods of
one customer, and is identified by the index of its earlier customer-period.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from tillwise.factorization.projection import Projector
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import sum_rows_by_group
from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.tables.hashing import hash_to_uniform

# Small shards get more permutations, until about this many customer-periods have been permuted.
_TARGET_PERMUTED_COUNT = 50_000
_MAX_PERMUTATIONS = 20
_MIN_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomerPeriods:
    """The customer-periods of one shard, sorted by customer and period."""

    customer_codes: Array
    """Shape (n_customer_periods,)."""
    period_indices: Array
    """Shape (n_customer_periods,)."""
    basket_labels: Array
    """The customer-period of each basket, shape (n_baskets,)."""
    purchases: Sparse
    """Shape (n_baskets, n_model_products)."""
    period_count: int
    projector: Projector
    pool: ThreadPool

    @classmethod
    def from_baskets(
        cls,
        customer_codes: Array,
        period_indices: Array,
        purchases: Sparse,
        period_count: int,
        projector: Projector,
        pool: ThreadPool,
    ) -> Self:
        """Group baskets that are sorted by customer and period. Each array has a row per basket."""
        is_start = _find_run_starts(customer_codes, period_indices)
        return cls(
            customer_codes=customer_codes[is_start],
            period_indices=period_indices[is_start],
            basket_labels=is_start.cumsum() - 1,
            purchases=purchases,
            period_count=period_count,
            projector=projector,
            pool=pool,
        )

    @property
    def segment_count(self) -> int:
        return len(self.projector.prior)

    @property
    def transition_shape(self) -> tuple[int, int, int]:
        """The earlier period, the segment in that period, and the segment in the next."""
        return self.period_count - 1, self.segment_count, self.segment_count

    def assign_segments(self, basket_labels: Array) -> Array:
        """Return each customer-period's segment or `NO_INDEX`, given each basket's label."""
        totals = sum_rows_by_group(self.purchases, basket_labels, len(self.period_indices))
        scores = self.projector.transform(totals, self.pool)
        return np.where(scores.any(axis=1), scores.argmax(axis=1), NO_INDEX)

    def find_indices(self, customer_codes: Array, period_indices: Array) -> Array:
        """Return the customer-period of each customer and period, or `NO_INDEX` if it has none."""
        keys = self.customer_codes.astype(np.int64) * self.period_count + self.period_indices
        queries = customer_codes.astype(np.int64) * self.period_count + period_indices
        indices = np.searchsorted(keys, queries)
        is_found = np.searchsorted(keys, queries, "right") > indices
        return np.where(is_found, indices, NO_INDEX)

    def find_pairs(self, segments: Array) -> Array:
        """Return the pairs that have a segment in both periods, shape (n_pairs,)."""
        is_consecutive = (np.diff(self.customer_codes) == 0) & (np.diff(self.period_indices) == 1)
        has_segment = segments != NO_INDEX
        return np.flatnonzero(is_consecutive & has_segment[:-1] & has_segment[1:])

    def count_transitions(self, segments: Array, pairs: Array) -> Array:
        """Count `pairs` in an array of shape `transition_shape`."""
        coordinates = self.period_indices[pairs], segments[pairs], segments[pairs + 1]
        return count_coordinates(coordinates, self.transition_shape)

    def estimate_null_transitions(self, basket_keys: Array, seed: int) -> Array:
        """Return the mean transition counts over permutations of the baskets within each pair.

        `basket_keys` has shape (n_baskets,), and the result has shape `transition_shape`.
        """
        permutation_count = min(
            _MAX_PERMUTATIONS, 1 + _TARGET_PERMUTED_COUNT // max(len(self.period_indices), 1)
        )
        totals = np.zeros(self.transition_shape)
        # Adjacent pairs share a period, so those that start in even and in odd periods are
        # permuted separately.
        for parity in range(min(2, self.period_count - 1)):
            is_start = _find_run_starts(self.customer_codes, (self.period_indices + parity) // 2)
            basket_blocks = is_start.cumsum()[self.basket_labels]
            for permutation in range(permutation_count):
                # Noise below 1 reorders the baskets only within their block.
                noise = hash_to_uniform(basket_keys, seed * _MAX_PERMUTATIONS + permutation) / 2
                order = np.argsort(basket_blocks + noise)
                permuted_labels = np.empty_like(order)
                permuted_labels[order] = self.basket_labels
                segments = self.assign_segments(permuted_labels)
                pairs = self.find_pairs(segments)
                pairs = pairs[self.period_indices[pairs] % 2 == parity]
                totals += self.count_transitions(segments, pairs)
        return totals / permutation_count

    def compute_p_values(self, segments: Array, pairs: Array) -> Array:
        """Return the p-value of each pair's change of segment, shape (n_pairs,).

        This is a two-sample permutation test with a normal approximation. A basket's score is its
        share of the later segment minus its share of the earlier one, and the statistic is the
        sum of the later period's scores. The basket is the unit of permutation, because products
        that are bought together are not independent observations.
        """
        uniform_prior = np.full(self.segment_count, 1 / self.segment_count)
        basket_projector = replace(self.projector, loss="kl", prior=uniform_prior)
        shares = basket_projector.estimate_shares(self.purchases, self.pool)
        earlier = self._sum_score_powers(shares, segments, pairs, offset=0)
        later = self._sum_score_powers(shares, segments, pairs, offset=1)
        earlier_count, (later_count, later_sum, _) = earlier[0], later
        count, score_sum, square_sum = np.sum([earlier, later], axis=0)
        # The variance of a sum that is sampled without replacement.
        squared_deviations = square_sum - score_sum**2 / count
        variance = earlier_count * later_count / (count * (count - 1)) * squared_deviations
        z_scores = safe_divide(
            later_sum - later_count * score_sum / count, np.sqrt(np.maximum(variance, 0))
        )
        p_values: Array = np.minimum(1, 2 * ndtr(-z_scores * (variance > _MIN_VARIANCE)))
        return p_values

    def compute_min_p_values(self, pairs: Array) -> Array:
        """Return the lower bound of `compute_p_values` for any purchases, shape (n_pairs,).

        With n baskets, the z-score is sqrt(n - 1) times the correlation of score and period.
        """
        basket_counts = np.bincount(self.basket_labels)
        min_p_values: Array = 2 * ndtr(
            -np.sqrt(basket_counts[pairs] + basket_counts[pairs + 1] - 1)
        )
        return min_p_values

    def _sum_score_powers(
        self, shares: Array, segments: Array, pairs: Array, offset: int
    ) -> list[Array]:
        """Return the count, sum and sum of squares of the basket scores, each of shape (n_pairs,).

        `shares` has shape (n_baskets, n_segments). `offset` is 0 for the earlier period of each
        pair, and 1 for the later.
        """
        pair_by_label = np.full(len(segments), NO_INDEX)
        pair_by_label[pairs + offset] = np.arange(len(pairs))
        baskets = np.flatnonzero(pair_by_label[self.basket_labels] != NO_INDEX)
        pair_indices = pair_by_label[self.basket_labels[baskets]]
        earlier = pairs[pair_indices]
        scores = shares[baskets, segments[earlier + 1]] - shares[baskets, segments[earlier]]
        return [np.bincount(pair_indices, scores**power, len(pairs)) for power in (0, 1, 2)]


def count_coordinates(coordinates: tuple[Array, ...], shape: tuple[int, ...]) -> Array:
    """Return an array of `shape` with the number of occurrences of each of `coordinates`."""
    flat_indices = np.ravel_multi_index(coordinates, shape)
    return np.bincount(flat_indices, minlength=math.prod(shape)).reshape(shape)


def _find_run_starts(customer_codes: Array, keys: Array) -> Array:
    """Return the mask of the rows at which the customer or the key changes."""
    is_new_customer = np.diff(customer_codes, prepend=NO_INDEX) != 0
    is_start: Array = is_new_customer | (np.diff(keys, prepend=NO_INDEX) != 0)
    return is_start
