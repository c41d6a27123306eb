"""Sentences about `track`'s result, for the terminal and the report."""

from collections.abc import Sequence

from tillwise.commands.track.summary import PeriodSummary, TrackSummary
from tillwise.options import Period
from tillwise.report.formatting import format_count, format_number, format_ratio


def describe_transitions(summary: TrackSummary) -> str:
    """Compare the observed rate of segment changes with the rate expected by chance."""
    compared_count = sum(period.compared_count for period in summary.periods)
    moved_count = sum(period.moved_count for period in summary.periods)
    expected_count = sum(period.expected_moved_count for period in summary.periods)
    unit = format_period_unit(summary.settings.period)
    hint = "" if summary.settings.period == "year" else " Try a longer --period."
    if not compared_count:
        return (
            "Too few baskets to tell who really moved: "
            f"no customer bought in one {unit} and the next.{hint}"
        )
    rates = (
        f"From one {unit} to the next, {format_ratio(moved_count, compared_count)} of returning "
        f"customers changed segment, and {format_ratio(expected_count, compared_count)} would by "
        "chance alone."
    )
    untestable_count = summary.compared_customer_count - summary.testable_customer_count
    untestable = (
        f"{untestable_count:,} of "
        f"{format_count(summary.compared_customer_count, 'returning customer')}"
    )
    movers = f" {format_count(summary.mover_count, 'customer')} moved beyond chance."
    if summary.has_too_few_baskets:
        return (
            "Too few baskets to tell who really moved: even a complete change would go undetected "
            f"for {untestable}.{hint} {rates}{movers if summary.mover_count else ''}"
        )
    message = rates + movers
    if untestable_count:
        message += f" For {untestable}, there are too few baskets to tell."
    return message + hint if untestable_count >= summary.testable_customer_count else message


def describe_partial_periods(periods: Sequence[PeriodSummary]) -> list[str]:
    """Return a note on each partial period."""
    return [
        f"The lines cover only part of {period.name} ({period.first_day} to {period.last_day}), "
        "so its customers and sales are not comparable with a whole period's."
        for period in periods
        if period.is_partial
    ]


def format_significant_count(period: PeriodSummary) -> str:
    """Format the number of significant changes, or a dash if no change could be significant."""
    return format_number(period.significant_count if period.testable_count else None)


def format_period_unit(period: Period) -> str:
    """Return the noun for `period`."""
    return "half-year" if period == "half" else period
