"""Sentences about the input that several commands print."""

from collections.abc import Mapping, Sequence

from tillwise.report.formatting import format_count, format_money, format_percent
from tillwise.transactions.summary import TransactionSummary
lazy from tillwise.transactions.catalog import UnseenShares

_MAX_LISTED_COLUMNS = 30


def describe_line_coverage(summary: TransactionSummary) -> str:
    """Return one sentence on the lines that were read, used and left out."""
    period = " from {} to {}".format(*summary.period) if summary.period else ""
    net_sales = (
        ""
        if summary.net_sales is None
        else f" (net sales {format_money(summary.net_sales, summary.currency)})"
    )
    excluded = "none were left out"
    if counts := summary.excluded_line_counts:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in counts.items())
        excluded = f"{sum(counts.values()):,} were left out ({reasons})"
    anonymous_count = summary.anonymous_line_count
    anonymous = f" and {anonymous_count:,} anonymous ones" if anonymous_count else ""
    return (
        f"Of {format_count(summary.line_count, 'line')}{net_sales}, this covers "
        f"{summary.identified_line_count:,} with a customer id{anonymous}{period}; {excluded}."
    )


def describe_bridge(summary: TransactionSummary) -> str:
    """Return the steps from gross to net sales as a sentence, or "" if the two are the same."""
    if not (summary.bridge and summary.bridge.deductions):
        return ""
    steps = ", ".join(f"{kind} {value:,.2f}" for kind, value in summary.bridge.deductions.items())
    gross, net = (
        format_money(v, summary.currency) for v in (summary.bridge.gross, summary.bridge.net)
    )
    return f"Gross sales of {gross}, less {steps}, leave {net}."


def describe_role_columns(columns: Mapping[str, str]) -> str:
    """Return one sentence with the header of each transaction column role."""
    return f"Columns: {', '.join(f'{role} = {header}' for role, header in columns.items())}."


def describe_feature_columns(headers: Sequence[str], drop_reasons: Mapping[str, str]) -> str:
    """Return the headers of the feature columns, and of any dropped columns with the reasons."""
    unlisted_count = len(headers) - _MAX_LISTED_COLUMNS
    suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
    sentence = f"Columns: {', '.join(headers[:_MAX_LISTED_COLUMNS])}{suffix}."
    dropped = ", ".join(f"{header} ({reason})" for header, reason in drop_reasons.items())
    return f"{sentence} Set aside: {dropped}." if dropped else sentence


def describe_unseen_products(unseen: UnseenShares) -> str:
    """Return one sentence on the products that are not in the model."""
    if not unseen.lines:
        return "The model has seen all these products."
    return (
        f"The model has not seen {format_percent(unseen.products)} of the products, "
        f"which are on {format_percent(unseen.lines)} of the lines."
    )
