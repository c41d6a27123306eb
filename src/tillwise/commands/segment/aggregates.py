"""Score and assign one shard's customers, and sum by segment what the profile needs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tillwise.commands.segment.confidence import (
    CLEAR,
    CONFIDENCE_LEVELS,
    Assignment,
    assign_segments,
)
from tillwise.commands.segment.customer_attributes import CustomerAttributes
from tillwise.commands.segment.customer_shard import CustomerShard
from tillwise.commands.segment.overrepresentation import CategoryCounts
from tillwise.factorization.projection import Projector
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool


class SegmentAggregates(NamedTuple):
    """Sums that are additive over shards. The shape is (n_segments,) unless stated."""

    customer_counts: Array
    clear_counts: Array
    spend: Array
    visits: Array
    component_purchases: Array
    """The purchases attributed to each component, by customers of any segment."""
    anonymous_overlap: Array
    """The part of `component_purchases` that external totals count as anonymous."""
    product_purchases: Array
    """Shape (n_segments, n_products): the purchases of each segment's customers."""
    buyer_counts: Array
    """Shape (n_segments, n_products): each segment's customers who bought the product."""
    group_purchases: Array
    """Shape (n_groups, n_segments): `component_purchases` by group."""
    group_customer_counts: Array
    """Shape (n_groups,)."""
    group_counts: CategoryCounts
    attribute_counts: tuple[CategoryCounts, ...]
    confidence_counts: Array
    """One count for each of `CONFIDENCE_LEVELS`, then the count of unassigned customers."""


@dataclass(frozen=True)
class ScoredShard:
    """A shard of customers with their rows of A."""

    customers: CustomerShard
    customer_factors: Array
    """Shape (n_customers, n_components), in purchases."""

    @classmethod
    def from_customers(
        cls, customers: CustomerShard, projector: Projector, pool: ThreadPool
    ) -> Self:
        return cls(customers, projector.transform(customers.identified, pool))

    def compute_segment_sizes(self) -> tuple[Array, Array]:
        """Return the number of customers and of purchases for each component."""
        factors = self.customer_factors
        top_components = factors.argmax(axis=1)[factors.any(axis=1)]
        return np.bincount(top_components, minlength=factors.shape[1]), factors.sum(axis=0)

    def assign_segments(self, order: Array, projector: Projector) -> AssignedShard:
        """Reorder the components and assign. `projector` must already be in `order`."""
        customers, factors = self.customers, self.customer_factors[:, order]
        assignment = assign_segments(
            factors, projector, customers.identified, customers.purchase_counts
        )
        return AssignedShard(customers, factors.sum(axis=1), assignment)


@dataclass(frozen=True)
class AssignedShard:
    """A shard of customers with their segments."""

    customers: CustomerShard
    purchase_totals: Array
    """Shape (n_customers,): the row sums of A."""
    assignment: Assignment

    def compute_aggregates(self, attributes: CustomerAttributes | None) -> SegmentAggregates:
        customers, assignment = self.customers, self.assignment
        segment_indicator = make_indicator_matrix(assignment.segment, assignment.shares.shape[1])
        purchases = assignment.shares * self.purchase_totals[:, None]
        counts = customers.identified
        purchase_indicator = sparse.csr_array(
            (np.ones(counts.nnz), counts.indices, counts.indptr), counts.shape
        )
        attribute_indicators = [
            make_indicator_matrix(column.codes, len(column.categories)).T
            for column in (attributes.lookup_customers(customers.ids) if attributes else [])
        ]
        n_levels = len(CONFIDENCE_LEVELS)
        levels = np.where(assignment.segment == NO_INDEX, n_levels, assignment.confidence)
        return SegmentAggregates(
            customer_counts=segment_indicator.sum(axis=1),
            clear_counts=segment_indicator @ (assignment.confidence == CLEAR),
            spend=segment_indicator @ customers.rfm.spend,
            visits=segment_indicator @ customers.rfm.visits,
            component_purchases=purchases.sum(axis=0),
            anonymous_overlap=customers.anonymous_overlap @ purchases,
            product_purchases=(segment_indicator @ counts).toarray(),
            buyer_counts=(segment_indicator @ purchase_indicator).toarray(),
            group_purchases=customers.membership.T @ purchases,
            group_customer_counts=customers.membership.sign().sum(axis=0),
            group_counts=CategoryCounts.from_indicators(customers.membership, segment_indicator),
            attribute_counts=tuple(
                CategoryCounts.from_indicators(indicator, segment_indicator)
                for indicator in attribute_indicators
            ),
            confidence_counts=np.bincount(levels, minlength=n_levels + 1),
        )
