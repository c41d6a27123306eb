"""Compute each segment's statistics, name and distinguishing products and attributes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tillwise.commands.segment.aggregates import AssignedShard
from tillwise.commands.segment.assignment import CustomerAssignment
from tillwise.commands.segment.confidence import CONFIDENCE_LEVELS
from tillwise.commands.segment.crosstabs import build_crosstabs
from tillwise.commands.segment.dataset import SegmentDataset
from tillwise.commands.segment.group_profile import GroupProfile, normalize_shares
from tillwise.commands.segment.medians import compute_medians
from tillwise.commands.segment.overrepresentation import find_most_overrepresented
from tillwise.commands.segment.product_profile import ProductProfile
from tillwise.commands.segment.summary import SegmentStatistics, TopProduct
from tillwise.linalg.dense import safe_divide
from tillwise.profiling.naming import deduplicate_names, name_segments
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool

_MAX_NAMING_PRODUCTS = 60
_MAX_SUMMARY_PRODUCTS = 12
_MAX_TABLE_PRODUCTS = 3
_MIN_STABILITY_BY_GRADE = {"stable": 0.7, "fair": 0.4, "unstable": -np.inf}
# These columns can be entirely null, so their types cannot be inferred.
_NULLABLE_COLUMN_TYPES = {
    "spend_per_customer": pl.Float64,
    "median_spend": pl.Float64,
    "visits_per_customer": pl.Float64,
    "median_visits": pl.Float64,
    "stability": pl.Float64,
    "grade": pl.String,
    "anonymous_share": pl.Float64,
    "skew": pl.String,
}


@dataclass(frozen=True, kw_only=True)
class SegmentationProfile:
    """The description of all segments."""

    segments: list[SegmentStatistics]
    generated_names: list[str]
    """The names derived from the top products, even where the segments keep a model's names."""
    confidence_counts: dict[str, int]
    products: ProductProfile
    groups: GroupProfile

    def build_segments_table(self) -> pl.DataFrame:
        rows = [_build_segment_row(segment) for segment in self.segments]
        return pl.DataFrame(rows, schema_overrides=_NULLABLE_COLUMN_TYPES)


def build_profile(
    assignment: CustomerAssignment,
    *,
    product_factors: Array,
    names: Sequence[str] | None,
    stability: Sequence[float | None],
    pool: ThreadPool,
) -> SegmentationProfile:
    """Aggregate the assigned customers and describe each segment.

    Parameters
    ----------
    assignment : CustomerAssignment
        The customers' segments.
    product_factors : ndarray of shape (n_products, n_segments)
        B, with its columns in segment order.
    names : sequence of str or None
        The segments' names. If None, they are generated from the top products.
    stability : sequence of float or None
        Each segment's split-half stability.
    pool : ThreadPool
        Runs the projection of the anonymous purchases.
    """
    progress.report_stage("Describing segments")
    dataset = assignment.dataset
    aggregates = assignment.shards.map_reduce(AssignedShard.compute_aggregates, dataset.attributes)
    identified_shares = normalize_shares(aggregates.component_purchases)
    groups = GroupProfile.from_aggregates(aggregates, dataset.groups, assignment.projector, pool)
    products = ProductProfile.from_aggregates(
        aggregates, dataset.products, dataset.product_labels, product_factors, identified_shares
    )
    crosstabs = build_crosstabs(dataset, aggregates)
    medians = compute_medians(assignment.shards, aggregates.customer_counts)

    sizes, purchases = aggregates.customer_counts, aggregates.product_purchases
    top_products = [
        products.select_top_products(index, _MAX_NAMING_PRODUCTS) for index in range(len(sizes))
    ]
    generated_names = _generate_names(top_products, dataset)

    # C cannot be used here: the constraint C = D Vᵀ A gives it the identified purchases' shares.
    anonymous = (groups.anonymous_totals * dataset.groups.total_weights) @ groups.anonymous_shares
    anonymous = np.maximum(anonymous - aggregates.anonymous_overlap, 0)
    anonymous_shares = normalize_shares(anonymous)
    overall_shares = normalize_shares(identified_shares * purchases.sum() + anonymous)
    sales_shares = normalize_shares(
        aggregates.spend if dataset.has_spend else purchases.sum(axis=1)
    )
    mean_spend = safe_divide(aggregates.spend, sizes)
    mean_visits = safe_divide(aggregates.visits, sizes)
    clear_shares = safe_divide(aggregates.clear_counts, sizes)
    segments = [
        SegmentStatistics(
            segment=index + 1,
            name=name,
            customer_count=int(sizes[index]),
            customer_share=float(sizes[index] / max(sizes.sum(), 1)),
            sales_share=float(sales_shares[index]),
            spend_per_customer=float(mean_spend[index]) if dataset.has_spend else None,
            median_spend=medians[index].spend if dataset.has_spend else None,
            visits_per_customer=float(mean_visits[index]) if dataset.has_visits else None,
            median_visits=medians[index].visits if dataset.has_visits else None,
            clear_share=float(clear_shares[index]),
            stability=stability[index],
            grade=_grade_stability(stability[index]),
            identified_share=float(identified_shares[index]),
            anonymous_share=float(anonymous_shares[index]) if anonymous.any() else None,
            overall_share=float(overall_shares[index]),
            overrepresented=find_most_overrepresented(crosstabs, index),
            top_products=top_products[index][:_MAX_SUMMARY_PRODUCTS],
            attribute_distributions=[
                distribution
                for crosstab in crosstabs
                if (distribution := crosstab.get_distribution(index))
            ],
        )
        for index, name in enumerate(names or generated_names)
    ]
    levels = [*CONFIDENCE_LEVELS, "no segment"]
    return SegmentationProfile(
        segments=segments,
        generated_names=generated_names,
        confidence_counts=dict(zip(levels, aggregates.confidence_counts.tolist(), strict=True)),
        products=products,
        groups=groups,
    )


def _generate_names(top_products: list[list[TopProduct]], dataset: SegmentDataset) -> list[str]:
    scored_labels = [[(product.label, product.score) for product in top] for top in top_products]
    categories = None
    if dataset.catalog.category_header:
        codes = [product.product for top in top_products for product in top]
        names = iter(dataset.catalog.get_category_names(pl.Series(codes, dtype=pl.String)))
        categories = [[next(names) for _ in top] for top in top_products]
    return deduplicate_names(name_segments(scored_labels, dataset.is_category_level, categories))


def _grade_stability(stability: float | None) -> str | None:
    if stability is None:
        return None
    return next(grade for grade, minimum in _MIN_STABILITY_BY_GRADE.items() if stability >= minimum)


def _build_segment_row(segment: SegmentStatistics) -> dict[str, str | float | None]:
    unique_labels = list(dict.fromkeys(product.label for product in segment.top_products))
    category = segment.overrepresented
    return {
        "segment": segment.segment,
        "name": segment.name,
        "customers": segment.customer_count,
        "customer_share": segment.customer_share,
        "sales_share": segment.sales_share,
        "spend_per_customer": segment.spend_per_customer,
        "median_spend": segment.median_spend,
        "visits_per_customer": segment.visits_per_customer,
        "median_visits": segment.median_visits,
        "clear_share": segment.clear_share,
        "stability": segment.stability,
        "grade": segment.grade,
        "card_holder_share": segment.identified_share,
        "anonymous_share": segment.anonymous_share,
        "whole_shop_share": segment.overall_share,
        "skew": f"{category.attribute}: {category.category}" if category else None,
        "products": "; ".join(unique_labels[:_MAX_TABLE_PRODUCTS]),
    }
