"""`tillwise drivers`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tillwise.commands.console import ConsolePrinter, OutputOptions, run_command
from tillwise.commands.drivers.options import DriversOptions
from tillwise.report.formatting import format_percent
lazy from tillwise.commands.drivers import messages, run
lazy from tillwise.commands.drivers.summary import DriversSummary
lazy from tillwise.report.input_messages import describe_feature_columns


def drivers(
    files: list[Path],
    /,
    *,
    options: Annotated[DriversOptions | None, Parameter(name="*", group="Options")] = None,
    output: OutputOptions | None = None,
) -> None:
    """Which kinds of customer buy, leave or respond, and what sets them apart?

    Example: tillwise drivers customers.csv --outcome Churn --id CustomerID --out churn

    Parameters
    ----------
    files
        A table with one or more rows for each customer.
    """
    run_command(
        lambda: run.drivers.with_options(files, options or DriversOptions()),
        output or OutputOptions(),
        print_summary,
        table_names=["segments", "rows", "attributes"],
    )


def print_summary(printer: ConsolePrinter, summary: DriversSummary) -> None:
    inputs = summary.input
    printer.print_line(describe_feature_columns(inputs.feature_names, inputs.drop_reasons))
    evaluation = messages.describe_evaluation(inputs, summary.evaluation)
    printer.print_line(f"{messages.describe_coverage(inputs)} {evaluation}")
    for warning in messages.describe_leakage(summary.leakage_warnings):
        printer.print_line(f"Warning: {warning}", style="bold")
    if not summary.segments:
        return
    rows = (
        [
            str(segment.segment),
            segment.name,
            format_percent(segment.share),
            format_percent(segment.holdout.rate),
            messages.format_interval(segment.holdout),
        ]
        for segment in summary.segments
    )
    printer.print_table(["", "Segment", "Rows", "Rate", "95% interval"], rows, text={"Segment"})
    strongest = ", ".join(association.attribute for association in summary.associations[:5])
    printer.print_line(f"Most associated with the segments: {strongest}.")
