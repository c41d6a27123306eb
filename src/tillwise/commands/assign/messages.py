"""Sentences about the summaries of `assign`, for the terminal and the report."""

from tillwise.commands.assign.summary import (
    AssignCustomersSummary,
    AssignSummary,
    RowInputSummary,
)
from tillwise.report.formatting import format_percent
from tillwise.report.input_messages import describe_unseen_products

_MAX_LISTED_RATES = 4


def describe_assigned_rows(summary: RowInputSummary) -> str:
    """State how many rows were assigned to a segment."""
    assigned_count = summary.row_count - summary.unassigned_count
    sentence = f"{assigned_count:,} of {summary.row_count:,} {summary.kind} were placed"
    if not summary.unassigned_count:
        return f"{sentence}."
    return f"{sentence}; {summary.unassigned_count:,} had nothing to go on or were not eligible."


def describe_unseen_values(summary: AssignSummary) -> str:
    """State which products or column values the model has not seen."""
    if isinstance(summary, AssignCustomersSummary):
        return describe_unseen_products(summary.unseen)
    phrases = [
        f"{rate.column}, {format_percent(rate.share)} {rate.description}"
        for rate in summary.drift.unseen_rates[:_MAX_LISTED_RATES]
    ]
    if not phrases:
        return "The model has met such values before."
    return f"Least familiar to the model: {'; '.join(phrases)}."


def describe_drift(summary: AssignSummary) -> str:
    """State whether the model needs a refit, and why."""
    drift = summary.drift
    if not drift.has_enough_data:
        return "There is too little data to judge drift."
    if not drift.needs_refit:
        return "The data is still like what the model was fitted to: there is no need to refit."
    hint = " with segment --start-from" if isinstance(summary, AssignCustomersSummary) else ""
    return f"The data has drifted ({'; '.join(drift.reasons)}). Refit{hint}."
