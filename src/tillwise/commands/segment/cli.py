"""The arguments and terminal output of `tillwise segment`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tillwise.commands.console import ConsolePrinter, OutputOptions, run_command
from tillwise.commands.segment.options import SegmentOptions
from tillwise.report.formatting import format_number, format_percent
lazy from tillwise.commands.segment import messages, run
lazy from tillwise.commands.segment.summary import SegmentationSummary, SegmentSummary
lazy from tillwise.report.input_messages import (
    describe_bridge,
    describe_line_coverage,
    describe_role_columns,
)


def segment(
    files: list[Path],
    /,
    *,
    options: Annotated[SegmentOptions | None, Parameter(name="*", group="Options")] = None,
    output: OutputOptions | None = None,
) -> None:
    """What kinds of shopper do we have, counting those with no card?

    Example: tillwise segment lines.csv --group Store --out segments

    Parameters
    ----------
    files
        Till lines, as CSV, xlsx, Parquet or JSON Lines files, or a folder of them.
    """
    options = options or SegmentOptions()
    offer_tables = ["offers"] if options.offers else []
    run_command(
        lambda: run.segment.with_options(files, options),
        output or OutputOptions(),
        print_summary,
        table_names=["segments", "customers", "products", "groups", *offer_tables],
    )


def print_summary(printer: ConsolePrinter, summary: SegmentSummary) -> None:
    print_segments(printer, summary)
    printer.print_line(
        f"{messages.describe_holdout(summary)} {messages.describe_stability(summary)}".strip()
    )
    for sentence in messages.describe_changes(summary), messages.describe_recommendations(summary):
        if sentence:
            printer.print_line(sentence)


def print_segments(printer: ConsolePrinter, summary: SegmentationSummary) -> None:
    """Print the input's description, the table of segments and the confidence counts."""
    columns = describe_role_columns(summary.input.columns)
    printer.print_line(f"{columns} Counting {summary.input.count_unit}.")
    printer.print_line(describe_line_coverage(summary.input))
    if bridge := describe_bridge(summary.input):
        printer.print_line(bridge)
    sales_header = "Purchases" if summary.input.net_sales is None else "Sales"
    headers = ["", "Segment", "Customers", "Share", sales_header, "Stability"]
    rows = (
        [
            str(statistics.segment),
            statistics.name,
            format_number(statistics.customer_count),
            format_percent(statistics.customer_share),
            format_percent(statistics.sales_share),
            statistics.grade or "–",
        ]
        for statistics in summary.segments
    )
    printer.print_table(headers, rows, text={"Segment", "Stability"})
    counts = ", ".join(
        f"{level} {count:,}" for level, count in summary.confidence_counts.items() if count
    )
    printer.print_line(f"Customers: {counts}.")
