"""The summary of `segment`, and the records that it shares with that of `assign`."""

from dataclasses import dataclass
from typing import Annotated

from tillwise.serialization import INLINE, Key
from tillwise.transactions.summary import TransactionSummary


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """The hyperparameters and size of a fit."""

    learn_from: Annotated[str, Key("learn_from")]
    repeats: Annotated[str, Key("repeats")]
    category_column: Annotated[str | None, Key("categories")]
    """The column whose categories were learned on, beside the products."""
    group_weight: Annotated[float, Key("group_weight")]
    product_prior: Annotated[float, Key("product_prior")]
    customer_prior: Annotated[float, Key("customer_prior")]
    n_iter: Annotated[int, Key("iterations")]
    sample_fraction: Annotated[float, Key("sampled_share")]
    """The fraction of the customers that were used for tuning."""


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The options in effect, after defaults have been applied."""

    n_segments: Annotated[int, Key("k")]
    loss: Annotated[str, Key("loss")]
    group_columns: Annotated[list[str], Key("group")]
    level: Annotated[str | None, Key("level")]
    since: Annotated[str | None, Key("since")]
    until: Annotated[str | None, Key("until")]
    excluded_products: Annotated[list[str], Key("exclude")]
    seed: Annotated[int, Key("seed")]
    min_purchases: Annotated[int, Key("little_data_under")]
    """A customer with fewer purchases has the confidence "little data"."""
    fit: Annotated[FitSettings | None, INLINE]
    """None for `assign`."""


@dataclass(frozen=True, kw_only=True)
class CategoryShare:
    """The frequency of one category of an attribute within one segment."""

    attribute: Annotated[str, Key("trait")]
    category: Annotated[str, Key("value")]
    share: Annotated[float, Key("share")]
    overall_share: Annotated[float, Key("overall_share")]
    sample_size: Annotated[int, Key("sample")]
    """The number of the segment's customers for whom the attribute is known."""


@dataclass(frozen=True, kw_only=True)
class TopProduct:
    """A product that distinguishes a segment."""

    product: Annotated[str, Key("product")]
    label: Annotated[str, Key("label")]
    index: Annotated[float, Key("index")]
    """Its share of the purchases of the segment's customers, where 100 is its overall share."""
    reach: Annotated[float, Key("reach")]
    """The share of the segment's customers who bought it."""
    overall_reach: Annotated[float, Key("overall_reach")]
    score: Annotated[float, Key("score")]


@dataclass(frozen=True, kw_only=True)
class SegmentStatistics:
    """The description of one segment."""

    segment: Annotated[int, Key("segment")]
    """Numbered from 1."""
    name: Annotated[str, Key("name")]
    customer_count: Annotated[int, Key("customers")]
    customer_share: Annotated[float, Key("customer_share")]
    sales_share: Annotated[float, Key("sales_share")]
    """Its customers' share of the identified spend, or of the purchases if there are no amounts."""
    spend_per_customer: Annotated[float | None, Key("spend_per_customer")]
    median_spend: Annotated[float | None, Key("median_spend")]
    """None without amounts, or if the segment is so small that it would disclose a customer."""
    visits_per_customer: Annotated[float | None, Key("visits_per_customer")]
    median_visits: Annotated[float | None, Key("median_visits")]
    clear_share: Annotated[float, Key("clear_share")]
    stability: Annotated[float | None, Key("stability")]
    grade: Annotated[str | None, Key("grade")]
    identified_share: Annotated[float, Key("card_holder_share")]
    """This component's share of the identified purchases, by customers of any segment."""
    anonymous_share: Annotated[float | None, Key("anonymous_share")]
    """Its share of the anonymous purchases. None if there are none."""
    overall_share: Annotated[float, Key("whole_shop_share")]
    """Its share of the identified and anonymous purchases together."""
    overrepresented: Annotated[CategoryShare | None, Key("skew")]
    """The category with the largest well-supported excess share, if any is significant."""
    top_products: Annotated[list[TopProduct], Key("products")]
    attribute_distributions: Annotated[list[list[CategoryShare]], Key("traits")]


@dataclass(frozen=True, kw_only=True)
class GroupCoverage:
    """The size of one group."""

    group: Annotated[str, Key("group")]
    purchases: Annotated[float, Key("purchases")]
    coverage: Annotated[float, Key("coverage")]
    """The share of its purchases that have a customer id."""
    customer_count: Annotated[int, Key("customers")]


@dataclass(frozen=True, kw_only=True)
class HoldoutScores:
    """Mean log-probabilities of a held-out purchase, in nats."""

    purchase_count: Annotated[float, Key("held_out_purchases")]
    score: Annotated[float, Key("score")]
    popularity_score: Annotated[float, Key("popularity_score")]
    score_without_totals: Annotated[float | None, Key("score_without_totals")]
    beats_popularity: Annotated[bool, Key("beats_popularity")]
    totals_helped: Annotated[bool, Key("totals_helped")]


@dataclass(frozen=True, kw_only=True)
class RecommendationScores:
    """Precision at `offer_count` on held-out baskets, with popularity as the baseline."""

    customer_count: Annotated[int, Key("customers")]
    offer_count: Annotated[int, Key("offers")]
    precision: Annotated[float, Key("precision")]
    popularity_precision: Annotated[float, Key("popularity_precision")]


@dataclass(frozen=True)
class CandidateScores:
    """The scores of one number of segments that the search evaluated."""

    n_segments: Annotated[int, Key("k")]
    stability: Annotated[float, Key("stability")]
    replication_rate: Annotated[float, Key("returned")]
    """The share of the segments that came back in both halves of the customers."""
    score: Annotated[float, Key("merit")]
    split_count: Annotated[int, Key("splits")]


@dataclass(frozen=True, kw_only=True)
class SegmentChange:
    """How one segment of a refit differs from that of the previous model."""

    segment: Annotated[int, Key("segment")]
    status: Annotated[str, Key("verdict")]
    correlation: Annotated[float, Key("likeness")]
    """Between the customers' shares in the segment under the two models."""
    retention: Annotated[float, Key("kept")]
    """Of the customers whom the previous model assigns to it, the share that the refit does."""
    previous_share: Annotated[float, Key("earlier_share")]
    generated_name: Annotated[str, Key("fresh_name")]
    """The name that a fit without a previous model would give it."""
    new_products: Annotated[list[str], Key("new_products")]
    """The labels of its top products that the previous model does not have."""


@dataclass(frozen=True, kw_only=True)
class SegmentationSummary:
    """The fields that `segment` and `assign` both report for customers."""

    input: Annotated[TransactionSummary, Key("input")]
    settings: Annotated[RunSettings, Key("settings")]
    product_count: Annotated[int, Key("products")]
    segments: Annotated[list[SegmentStatistics], Key("segments")]
    confidence_counts: Annotated[dict[str, int], Key("confidence")]
    """The number of customers at each confidence level, and with no segment."""
    groups: Annotated[list[GroupCoverage], Key("groups")]
    """In descending order of purchases."""


@dataclass(frozen=True, kw_only=True)
class SegmentSummary(SegmentationSummary):
    """The contents of the summary.json of `segment`."""

    holdout: Annotated[HoldoutScores | None, Key("held_out")]
    recommendations: Annotated[RecommendationScores | None, Key("offers")]
    candidates: Annotated[list[CandidateScores], Key("candidates")]
    changes: Annotated[list[SegmentChange], Key("changes")]
    """Empty unless this is a refit."""
    new_product_count: Annotated[int | None, Key("new_products")]
    """None unless this is a refit."""
    notes: Annotated[list[str], Key("notes")]
