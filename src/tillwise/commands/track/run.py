"""`tillwise.track`: transitions between a saved model's segments over time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import ClassVar

import numpy as np
import polars as pl

from tillwise.commands.result import Result, get_model_paths
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.signature import expand_model_options_signature
from tillwise.commands.track import messages
from tillwise.commands.track.coverage import PeriodCoverage, compute_coverage
from tillwise.commands.track.options import TrackOptions
from tillwise.commands.track.sankey import layout_sankey
from tillwise.commands.track.summary import (
    Flow,
    PeriodSummary,
    SegmentName,
    TrackSettings,
    TrackSummary,
)
from tillwise.commands.track.tables import build_flow_table, build_size_table, label_table
from tillwise.commands.track.transitions import ShardTransitions, TransitionCounts
from tillwise.errors import InputError, format_option
from tillwise.options import ModelSource, Period, Source
from tillwise.persistence.loader import load_model
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array
from tillwise.runtime.memory import require_memory
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import LocalBackend, Shards
from tillwise.tables.categorical import get_indexer
from tillwise.transactions.loader import Transactions, load_transactions
from tillwise.transactions.money.amounts import FIXED_POINT_SCALE
from tillwise.transactions.periods import Periods
from tillwise.transactions.summary import TransactionSummary

# Per shard and (period, segment, segment) entry: three count arrays and their temporaries.
_BYTES_PER_TRANSITION = 40.0
# Movers up to this share of the compared customers are too few to be the headline.
_MAX_NEGLIGIBLE_SHARE = 0.01


@dataclass(frozen=True, repr=False, kw_only=True)
class TrackResult(Result[TrackSummary]):
    """The result of `track`.

    Attributes
    ----------
    segments : polars.DataFrame
        The size and the sales of each segment in each period.
    flows : polars.DataFrame
        The observed and expected number of customers for each period and pair of segments.
    movers : polars.DataFrame
        One row per significant change of segment, with its p-value.
    new : polars.DataFrame
        The customers whose first purchase is after the first period.
    lapsed : polars.DataFrame
        The customers with no purchase for at least the length of a period.
    """

    template = "track/report.html"
    template_globals: ClassVar[Mapping[str, object]] = {
        "messages": messages,
        "layout_sankey": layout_sankey,
    }

    segments: pl.DataFrame
    flows: pl.DataFrame
    movers: pl.DataFrame
    new: pl.DataFrame
    lapsed: pl.DataFrame


@expand_model_options_signature(TrackOptions)
def track(model: ModelSource, data: Source, options: TrackOptions) -> TrackResult:
    """Assign customers to segments in each period, and test which changes exceed chance.

    Each period's purchases are assigned separately with the saved model. Changes between
    consecutive periods are compared with a permutation null distribution, in which each
    customer's baskets are shuffled between the two periods.

    Parameters
    ----------
    model : path, result or model
        A model file of `segment`, the directory that holds it, or the result of `segment`.
    data : path, data frame, or list of these
        Dated transaction lines that span two or more periods.
    {options}

    Returns
    -------
    TrackResult
        The tables `segments`, `flows`, `movers`, `new` and `lapsed`, the summary and the report.

    Raises
    ------
    InputError
        If `model` was not made by `segment`, or `data` does not span 2 to 400 periods.

    Examples
    --------
    >>> import tillwise
    >>> from tillwise.datasets.transactions import make_transactions
    >>> lines = make_transactions(300, 3).lines
    >>> result = tillwise.track(tillwise.segment(lines, k=3), lines, period="half")
    >>> result.segments.columns
    ['period', 'segment', 'name', 'customers', 'share', 'sales', 'partial']
    """
    model = load_model(model)
    if not isinstance(model, SegmentModel):
        raise InputError(f"track takes a model made by segment, got a {model.kind} model.")
    options, fitted_settings = model.counting.apply_defaults(options, model.products)
    with ThreadPool(options.threads) as pool:
        transactions = load_transactions(
            data, options, LocalBackend(pool), fitted_settings=fitted_settings
        )
        periods = _split_into_periods(transactions.day_range, options.period)
        shards = _compute_transitions(transactions, model, periods, options.seed, pool)
        counts: TransitionCounts = shards.map_reduce(attrgetter("counts"))
        movers, new, lapsed = (
            label_table(
                pl.concat(shards.gather(attrgetter(name))).sort("customer", "period"),
                periods.names,
                model.names,
            )
            for name in ("movers", "new", "lapsed")
        )
    coverages = compute_coverage(periods, counts.daily_basket_counts, options)
    is_partial = np.array([coverage.is_partial for coverage in coverages])
    has_amounts = transactions.input_summary.net_sales is not None
    sales = counts.sales / FIXED_POINT_SCALE if has_amounts else None
    sizes = label_table(build_size_table(counts, sales, is_partial), periods.names, model.names)
    flows = label_table(build_flow_table(counts, is_partial), periods.names, model.names)
    period_summaries = _summarize_periods(counts, sales, periods.names, coverages)
    metadata = transactions.metadata.with_notes(
        *messages.describe_partial_periods(period_summaries)
    )
    summary = TrackSummary(
        input=_exclude_undated_lines(transactions.input_summary, counts.undated_line_count),
        settings=TrackSettings(
            period=options.period, seed=int(options.seed), lapsed_after_days=periods.max_length
        ),
        unseen=transactions.catalog.compute_unseen_shares(model.products),
        segments=[
            SegmentName(number=number, name=name) for number, name in enumerate(model.names, 1)
        ],
        periods=period_summaries,
        flows=_summarize_flows(flows),
        customer_count=counts.customer_count,
        testable_count=int(counts.testable_counts.sum()),
        compared_customer_count=counts.compared_customer_count,
        testable_customer_count=counts.testable_customer_count,
        has_too_few_baskets=_has_too_few_baskets(counts),
        mover_count=counts.mover_count,
        notes=list(metadata.notes),
    )
    return TrackResult(
        command="track",
        typed_summary=summary,
        input_paths=[*metadata.paths, *get_model_paths(model)],
        segments=sizes,
        flows=flows,
        movers=movers,
        new=new,
        lapsed=lapsed,
    )


def _split_into_periods(day_range: tuple[int, ...], period: Period) -> Periods:
    if not day_range:
        raise InputError(
            "Tracking needs dates, and the lines have none. "
            f"Name their column with {format_option('date')}."
        )
    return Periods.from_day_range(min(day_range), max(day_range), period)


def _compute_transitions(
    transactions: Transactions, model: SegmentModel, periods: Periods, seed: int, pool: ThreadPool
) -> Shards[ShardTransitions]:
    baskets, catalog, period_count = transactions.baskets, transactions.catalog, len(periods.names)
    catalog.check_overlap(model.products)
    require_memory(
        _BYTES_PER_TRANSITION * len(baskets) * period_count * len(model.names) ** 2,
        f"The flows of {period_count} periods",
        f"Use a longer {format_option('period')}.",
    )
    progress.report_stage("Following customers")
    product_indices = get_indexer(model.products, catalog.products)
    return baskets.map(
        ShardTransitions.from_baskets, model.projector, product_indices, periods, seed, pool
    )


def _exclude_undated_lines(summary: TransactionSummary, line_count: int) -> TransactionSummary:
    """Move `line_count` identified lines to the exclusion reason "no date"."""
    if not line_count:
        return summary
    return replace(
        summary,
        identified_line_count=summary.identified_line_count - line_count,
        excluded_line_counts=summary.excluded_line_counts | {"no date": line_count},
    )


def _has_too_few_baskets(counts: TransitionCounts) -> bool:
    """Return whether the scarcity of movers says nothing about most compared customers."""
    is_mostly_testable = 2 * counts.testable_customer_count > counts.compared_customer_count
    has_few_movers = counts.mover_count <= _MAX_NEGLIGIBLE_SHARE * counts.compared_customer_count
    return has_few_movers and not is_mostly_testable


def _summarize_periods(
    counts: TransitionCounts,
    sales: Array | None,
    period_names: list[str],
    coverages: list[PeriodCoverage],
) -> list[PeriodSummary]:
    # The first period has no predecessor, so its transition counts are 0.
    compared = [0, *counts.observed.sum(axis=(1, 2)).tolist()]
    testable = [0, *counts.testable_counts.tolist()]
    moved, expected, significant = (
        [0, *_sum_off_diagonal(matrices).tolist()]
        for matrices in (counts.observed, counts.expected, counts.significant)
    )
    return [
        PeriodSummary(
            name=name,
            first_day=coverage.first_day,
            last_day=coverage.last_day,
            is_partial=coverage.is_partial,
            segment_sizes=counts.segment_sizes[index].tolist(),
            segment_sales=None if sales is None else sales[index, :-1].tolist(),
            unassigned_sales=None if sales is None else float(sales[index, -1]),
            compared_count=compared[index],
            testable_count=testable[index],
            moved_count=moved[index],
            expected_moved_count=expected[index],
            significant_count=significant[index],
            new_count=int(counts.new_counts[index]),
            lapsed_count=int(counts.lapsed_counts[index]),
        )
        for index, (name, coverage) in enumerate(zip(period_names, coverages, strict=True))
    ]


def _sum_off_diagonal(matrices: Array) -> Array:
    """Reduce shape (n_matrices, n, n) to (n_matrices,)."""
    sums: Array = matrices.sum(axis=(1, 2)) - matrices.trace(axis1=1, axis2=2)
    return sums


def _summarize_flows(flows: pl.DataFrame) -> list[Flow]:
    return [
        Flow(
            period=row["period"],
            from_segment=row["from_segment"],
            to_segment=row["to_segment"],
            customer_count=row["customers"],
            expected_count=row["by_chance"],
            significant_count=row["beyond_chance"],
        )
        for row in flows.filter(pl.col("customers") > 0).iter_rows(named=True)
    ]
