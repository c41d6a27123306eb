"""The arguments and terminal output of `tillwise track`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tillwise.commands.console import ConsolePrinter, OutputOptions, run_command
from tillwise.commands.track.options import TrackOptions
from tillwise.report.formatting import format_number, format_ratio
lazy from tillwise.commands.track import messages, run
lazy from tillwise.commands.track.summary import TrackSummary
lazy from tillwise.report.input_messages import (
    describe_bridge,
    describe_line_coverage,
    describe_unseen_products,
)

_MAX_PRINTED_PERIODS = 14


def track(
    model: Path,
    files: list[Path],
    /,
    *,
    options: Annotated[TrackOptions | None, Parameter(name="*", group="Options")] = None,
    output: OutputOptions | None = None,
) -> None:
    """Who really moved between segments?

    Example: tillwise track out/model.tillwise lines.csv --period quarter --out moves

    Parameters
    ----------
    model
        A model.tillwise from segment, or the directory that holds it.
    files
        Dated till lines of two or more periods.
    """
    run_command(
        lambda: run.track.with_options(model, files, options or TrackOptions()),
        output or OutputOptions(),
        print_summary,
        "out/track",
        table_names=["segments", "flows", "movers", "new", "lapsed"],
        is_fit=False,
    )


def print_summary(printer: ConsolePrinter, summary: TrackSummary) -> None:
    """Print the input coverage, a table of the last periods and the overall result."""
    printer.print_line(describe_line_coverage(summary.input))
    if bridge := describe_bridge(summary.input):
        printer.print_line(bridge)
    rows = (
        [
            f"{period.name} (partial)" if period.is_partial else period.name,
            format_number(sum(period.segment_sizes)),
            format_ratio(period.moved_count, period.compared_count),
            format_ratio(period.expected_moved_count, period.compared_count),
            messages.format_significant_count(period),
            format_number(period.new_count),
            format_number(period.lapsed_count),
        ]
        for period in summary.periods[-_MAX_PRINTED_PERIODS:]
    )
    headers = ["Period", "Customers", "Moved", "By chance", "Real moves", "New", "Lapsed"]
    printer.print_table(headers, rows, text={"Period"})
    printer.print_line(messages.describe_transitions(summary))
    printer.print_line(describe_unseen_products(summary.unseen))
