"""`tillwise demo`."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tillwise.commands.cluster.cli import cluster
from tillwise.commands.cluster.options import ClusterOptions
from tillwise.commands.console import ConsolePrinter, OutputOptions
from tillwise.commands.drivers.cli import drivers
from tillwise.commands.drivers.options import DriversOptions
from tillwise.commands.segment.cli import segment
from tillwise.commands.segment.options import SegmentOptions
from tillwise.errors import format_flag
from tillwise.options import Options
lazy from tillwise.commands.demo.run import write_demo_files


def demo(*, seed: int = 0, output: OutputOptions | None = None) -> None:
    """What does it do? Writes a made-up shop's files and runs on them.

    Example: tillwise demo --out demo

    Parameters
    ----------
    seed
        Another seed gives another shop.
    """
    output = output or OutputOptions()
    output_directory = (output.out or Path("out")).expanduser()
    data_directory, printer = output_directory / "data", ConsolePrinter(output.quiet)
    if backup := write_demo_files(data_directory, abs(seed)):
        printer.print_line(backup.message, style="bold")

    lines, customers = data_directory / "lines.csv", data_directory / "customers.csv"
    steps: list[tuple[Callable[..., None], Path, type[Options], dict[str, object]]] = [
        (segment, lines, SegmentOptions, {"group": "store", "attributes": customers, "k": 6}),
        (drivers, data_directory / "campaign.csv", DriversOptions, {"outcome": "bought"}),
        (cluster, data_directory / "answers.csv", ClusterOptions, {"text": "answer"}),
    ]
    for command, path, options_class, keywords in steps:
        step_output = replace(output, out=output_directory / command.__name__)
        words = [command.__name__, str(path)]
        for name, value in (keywords | {"out": step_output.out}).items():
            words += [format_flag(name), str(value)]
        printer.print_line(f"$ tillwise {shlex.join(words)}", style="bold")
        command([path], options=options_class(**keywords), output=step_output)
        printer.print_line()
