"""The output options, progress bar and console printing that every command shares."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
lazy from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn
lazy from rich.table import Table

from tillwise.options import Format
from tillwise.runtime import progress
lazy from tillwise.commands.destination import REPORT_FILE_NAME, Destination, use_destination
lazy from tillwise.commands.result import Result, write_result

_COMPILING_NOTICE = "Compiling for this processor. This happens once, and later runs start at once."


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    out: Path | None = None
    """The directory for the report and the tables. If left out: out, out/assign or out/track."""
    format: Format = "csv"
    """The tables' file format."""
    quiet: Annotated[bool, Parameter(negative=())] = False
    """Print nothing but errors."""


class ConsolePrinter:
    """Prints text literally: markup is not interpreted, and control characters are removed."""

    def __init__(self, quiet: bool) -> None:
        self._console = Console(quiet=quiet, markup=False, emoji=False, highlight=False)

    def print_line(self, text: str = "", style: str | None = None) -> None:
        self._console.print(self._sanitize(text), style=style, soft_wrap=True)

    def print_table(
        self, headers: Sequence[str], rows: Iterable[Sequence[str]], text: set[str]
    ) -> None:
        """Print a table whose columns are right-aligned, except those named in `text`."""
        table = Table(box=None, pad_edge=False)
        for header in headers:
            table.add_column(header, justify="left" if header in text else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(self._sanitize, row))
        self._console.print("", table, "")

    def _sanitize(self, text: str) -> str:
        encoding = self._console.encoding
        return (
            re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).encode(encoding, "replace").decode(encoding)
        )


def run_command[Summary](
    compute_result: Callable[[], Result[Summary]],
    output: OutputOptions,
    print_summary: Callable[[ConsolePrinter, Summary], None],
    default_directory: str = "out",
    *,
    table_names: Sequence[str] = ("segments", "rows"),
    is_fit: bool = True,
) -> None:
    """Compute and save a result under a progress bar, then print its summary and notes.

    The output directory is checked first, for the tables `table_names` and, if `is_fit`, a model.
    """
    directory = Path(output.out or default_directory).expanduser()
    destination = Destination(directory, output.format, table_names, is_fit)
    with _show_progress_bar(output.quiet), use_destination(destination):
        result = compute_result()
        progress.report_stage("Writing")
        backup = write_result(result, directory, output.format)
    printer = ConsolePrinter(output.quiet)
    print_summary(printer, result.typed_summary)
    for note in result.summary["notes"]:
        printer.print_line(f"Note: {note}")
    if backup:
        printer.print_line(backup.message, style="bold")
    printer.print_line(f"Report: {directory / REPORT_FILE_NAME}", style="bold")


@contextmanager
def _show_progress_bar(quiet: bool) -> Iterator[None]:
    console = Console(stderr=True, quiet=quiet)
    columns = SpinnerColumn("line"), "{task.description}", BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, has_shown_notice = bar.add_task("Starting", total=None), False

    def update_bar(stage: str, fraction: float | None) -> None:
        nonlocal has_shown_notice
        if stage != progress.COMPILING:
            # rich takes a total of None for "unchanged", so the bar is set to pulse directly.
            bar.tasks[0].total = None if fraction is None else 1
            bar.update(task, description=stage, completed=min(fraction or 0, 0.99))
        elif not has_shown_notice:
            has_shown_notice = True
            console.print(_COMPILING_NOTICE, style="dim", soft_wrap=True)

    with bar, progress.use_progress_callback(update_bar):
        yield
