"""The arguments and terminal output of `tillwise assign`."""

from pathlib import Path
from typing import Annotated, cast

from cyclopts import Parameter

from tillwise.commands.assign.options import AssignOptions
from tillwise.commands.console import ConsolePrinter, OutputOptions, run_command
from tillwise.commands.segment.cli import print_segments
from tillwise.report.formatting import format_number, format_percent
lazy from tillwise.commands.assign import messages, run
lazy from tillwise.commands.assign.summary import AssignRowsSummary, AssignSummary
lazy from tillwise.commands.result import Result
lazy from tillwise.persistence.loader import load_model


def assign(
    model: Path,
    files: list[Path],
    /,
    *,
    options: Annotated[AssignOptions | None, Parameter(name="*", group="Options")] = None,
    output: OutputOptions | None = None,
) -> None:
    """Where do these new customers or rows belong?

    Example: tillwise assign out/model.tillwise july.csv --out july

    Parameters
    ----------
    model
        A model.tillwise from segment, drivers or cluster, or the folder that holds it.
    files
        Data like that which it was fitted to. Columns are found as they were then.
    """
    options, loaded_model = options or AssignOptions(), load_model(model)
    customer_tables = ["customers", "offers"] if options.offers else ["customers"]
    run_command(
        # mypy infers that Result is invariant, although it is frozen.
        lambda: cast(
            "Result[AssignSummary]",
            run.assign.with_options(loaded_model, files, options),
        ),
        output or OutputOptions(),
        print_summary,
        "out/assign",
        table_names=[
            "segments",
            *(customer_tables if loaded_model.kind == "segment" else ["rows"]),
        ],
        is_fit=False,
    )


def print_summary(printer: ConsolePrinter, summary: AssignSummary) -> None:
    if isinstance(summary, AssignRowsSummary):
        _print_row_segments(printer, summary)
    else:
        print_segments(printer, summary)
    printer.print_line(messages.describe_unseen_values(summary))
    style = "bold" if summary.drift.needs_refit else None
    printer.print_line(messages.describe_drift(summary), style=style)


def _print_row_segments(printer: ConsolePrinter, summary: AssignRowsSummary) -> None:
    printer.print_line(messages.describe_assigned_rows(summary.input))
    rows = (
        [
            str(segment.segment),
            segment.name,
            format_number(segment.row_count),
            format_percent(segment.share),
            format_percent(segment.fitted_share),
        ]
        for segment in summary.segments
    )
    printer.print_table(["", "Segment", "Rows", "Share", "When fitted"], rows, text={"Segment"})
