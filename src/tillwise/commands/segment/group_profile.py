"""Describe each group's identified and anonymous purchases by segment."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tillwise.commands.segment.aggregates import SegmentAggregates
from tillwise.commands.segment.groups import Groups
from tillwise.commands.segment.summary import GroupCoverage
from tillwise.factorization.inputs import check_count_matrix
from tillwise.factorization.projection import Projector
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.linalg.dense import safe_divide
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.transactions.masking import mask_labels

POOLED_GROUP = "(small groups)"


@dataclass(frozen=True, kw_only=True)
class GroupProfile:
    """Group statistics. Arrays have shape (n_groups,) unless stated."""

    names: pl.Series
    is_personal: Array
    customer_counts: Array
    identified_totals: Array
    anonymous_totals: Array
    identified_shares: Array
    """Shape (n_groups, n_segments). A row sums to 1, or to 0 if the group has no such purchase."""
    anonymous_shares: Array
    """As `identified_shares`, from projecting each group's anonymous purchases as one customer."""

    @classmethod
    def from_aggregates(
        cls, aggregates: SegmentAggregates, groups: Groups, projector: Projector, pool: ThreadPool
    ) -> Self:
        anonymous = projector.transform(check_count_matrix(groups.anonymous, "totals"), pool)
        return cls(
            names=groups.names,
            is_personal=groups.is_personal,
            customer_counts=aggregates.group_customer_counts.astype(int),
            identified_totals=aggregates.group_purchases.sum(axis=1),
            anonymous_totals=groups.anonymous.sum(axis=1),
            identified_shares=normalize_shares(aggregates.group_purchases),
            anonymous_shares=normalize_shares(anonymous),
        )

    def summarize_coverage(self) -> list[GroupCoverage]:
        """Return each group's purchases and their identified share, largest group first.

        The personal groups with fewer than `MIN_PEOPLE` customers are pooled.
        """
        is_pooled = self.is_personal & (self.customer_counts < MIN_PEOPLE)

        def pool_groups(values: Array) -> Array:
            return (
                np.append(values[~is_pooled], values[is_pooled].sum())
                if is_pooled.any()
                else values
            )

        purchases = pool_groups(self.identified_totals + self.anonymous_totals).round(6)
        coverage = safe_divide(pool_groups(self.identified_totals).round(6), purchases)
        customer_counts = pool_groups(self.customer_counts)
        names = [*mask_labels(self.names.filter(~is_pooled)), POOLED_GROUP]
        return [
            GroupCoverage(
                group=names[index],
                purchases=float(purchases[index]),
                coverage=float(coverage[index]),
                customer_count=int(customer_counts[index]),
            )
            for index in np.argsort(-purchases, kind="stable").tolist()
        ]

    def build_table(self, group_factors: Array, group_scales: Array) -> pl.DataFrame:
        """Return C and d in long format, with each group's identified and anonymous shares."""
        n_groups, n_segments = group_factors.shape
        group_indices = np.repeat(np.arange(n_groups), n_segments)
        identified = self.identified_totals
        columns = {
            "group": self.names.gather(group_indices),
            "segment": np.tile(np.arange(n_segments) + 1, n_groups),
            "weight": group_factors.ravel(),
            "scale": np.where(identified > 0, group_scales, np.nan)[group_indices],
            "coverage": safe_divide(identified, identified + self.anonymous_totals)[group_indices],
            "card_holder_share": _mask_zero_rows(self.identified_shares).ravel(),
            "anonymous_share": _mask_zero_rows(self.anonymous_shares).ravel(),
        }
        return pl.DataFrame(columns, nan_to_null=True)


def normalize_shares(amounts: Array) -> Array:
    """Divide `amounts` by their sum along the last axis. A zero sum gives zeros."""
    return safe_divide(amounts, amounts.sum(axis=-1, keepdims=True))


def _mask_zero_rows(shares: Array) -> Array:
    return np.where(shares.any(axis=1, keepdims=True), shares, np.nan)
