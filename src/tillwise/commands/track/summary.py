"""The typed summary of `track`. Segments are numbered from 1."""

from dataclasses import dataclass
from typing import Annotated

from tillwise.options import Period
from tillwise.serialization import Key
from tillwise.transactions.catalog import UnseenShares
from tillwise.transactions.summary import TransactionSummary


@dataclass(frozen=True, kw_only=True)
class TrackSettings:
    period: Annotated[Period, Key("period")]
    seed: Annotated[int, Key("seed")]
    lapsed_after_days: Annotated[int, Key("lapsed_after_days")]


@dataclass(frozen=True, kw_only=True)
class SegmentName:
    number: Annotated[int, Key("segment")]
    name: Annotated[str, Key("name")]


@dataclass(frozen=True, kw_only=True)
class PeriodSummary:
    """Customer counts and sales of one period. Transitions are those from the previous period."""

    name: Annotated[str, Key("period")]
    first_day: Annotated[str, Key("first_day")]
    last_day: Annotated[str, Key("last_day")]
    """The part of the period within the range of the purchases, as YYYY-MM-DD."""
    is_partial: Annotated[bool, Key("partial")]
    segment_sizes: Annotated[list[int], Key("sizes")]
    segment_sales: Annotated[list[float] | None, Key("sales")]
    unassigned_sales: Annotated[float | None, Key("sales_without_segment")]
    """Of anonymous baskets and of customers with no segment. Both are None without amounts."""
    compared_count: Annotated[int, Key("compared")]
    """The customers who have a segment in both periods."""
    testable_count: Annotated[int, Key("testable")]
    """Those of them with enough baskets for a change to be significant."""
    moved_count: Annotated[int, Key("moved")]
    expected_moved_count: Annotated[float, Key("moved_by_chance")]
    """The mean of `moved_count` over permutations of each customer's baskets."""
    significant_count: Annotated[int, Key("beyond_chance")]
    new_count: Annotated[int, Key("new")]
    lapsed_count: Annotated[int, Key("lapsed")]


@dataclass(frozen=True, kw_only=True)
class Flow:
    """The customers in `from_segment` in the previous period and in `to_segment` in `period`."""

    period: Annotated[str, Key("period")]
    from_segment: Annotated[int, Key("from_segment")]
    to_segment: Annotated[int, Key("to_segment")]
    customer_count: Annotated[int, Key("customers")]
    expected_count: Annotated[float, Key("by_chance")]
    significant_count: Annotated[int, Key("beyond_chance")]


@dataclass(frozen=True, kw_only=True)
class TrackSummary:
    """The contents of summary.json, which the report and the terminal output also read."""

    input: Annotated[TransactionSummary, Key("input")]
    settings: Annotated[TrackSettings, Key("settings")]
    unseen: Annotated[UnseenShares, Key("unseen")]
    segments: Annotated[list[SegmentName], Key("segments")]
    periods: Annotated[list[PeriodSummary], Key("periods")]
    flows: Annotated[list[Flow], Key("flows")]
    """Only those with at least one customer."""
    customer_count: Annotated[int, Key("customers")]
    testable_count: Annotated[int, Key("testable")]
    """The transitions with enough baskets for a change to be significant."""
    compared_customer_count: Annotated[int, Key("compared_customers")]
    """The customers who have a segment in two consecutive periods."""
    testable_customer_count: Annotated[int, Key("testable_customers")]
    """Those of them with a testable transition."""
    has_too_few_baskets: Annotated[bool, Key("too_few_baskets")]
    """Whether hardly any mover was found, and at most half of those compared are testable."""
    mover_count: Annotated[int, Key("movers")]
    """The customers with a significant change of segment."""
    notes: Annotated[list[str], Key("notes")]
