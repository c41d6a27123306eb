"""Command-line interface of `tillwise cluster`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tillwise.commands.cluster.options import ClusterOptions
from tillwise.commands.console import ConsolePrinter, OutputOptions, run_command
from tillwise.report.formatting import format_number, format_percent
lazy from tillwise.commands.cluster import messages, run
lazy from tillwise.commands.cluster.summary import ClusterSummary

_MAX_PRINTED_CLUSTERS = 40


def cluster(
    files: list[Path],
    /,
    *,
    options: Annotated[ClusterOptions | None, Parameter(name="*", group="Options")] = None,
    output: OutputOptions | None = None,
) -> None:
    """How do these answers, rows or products group together?

    Example: tillwise cluster answers.csv --text Comment -k 12 --out themes

    Parameters
    ----------
    files
        A table or, with --products, till lines. Only then do the options for their columns apply.
    """
    run_command(
        lambda: run.cluster.with_options(files, options or ClusterOptions()),
        output or OutputOptions(),
        print_summary,
    )


def print_summary(printer: ConsolePrinter, summary: ClusterSummary) -> None:
    """Print how the input was clustered, and a table of the largest clusters."""
    printer.print_line(
        f"{messages.describe_columns(summary.input)} {messages.describe_features(summary.input)}"
    )
    printer.print_line(
        f"{messages.describe_coverage(summary.input)} "
        f"{messages.describe_proposal(summary.proposal)}"
    )
    headers = ["", "Cluster", summary.input.kind.capitalize(), "Share"]
    rows = (
        [
            str(profile.segment),
            profile.name,
            format_number(profile.row_count),
            format_percent(profile.share),
        ]
        for profile in summary.segments[:_MAX_PRINTED_CLUSTERS]
    )
    printer.print_table(headers, rows, {"Cluster"})
    omitted_count = len(summary.segments) - _MAX_PRINTED_CLUSTERS
    if omitted_count > 0:
        printer.print_line(f"And {omitted_count:,} smaller ones.")
