"""The `tillwise` command. Each subcommand parses, calls its function and prints."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from tillwise.commands.assign.cli import assign
from tillwise.commands.cluster.cli import cluster
from tillwise.commands.demo.cli import demo
from tillwise.commands.drivers.cli import drivers
from tillwise.commands.rename.cli import rename
from tillwise.commands.segment.cli import segment
from tillwise.commands.track.cli import track
from tillwise.errors import InputError
from tillwise.version import __version__

app = App(
    name="tillwise",
    help="Customer segments from till data.",
    version=__version__,
    default_parameter=Parameter(
        negative_iterable=(),
        short_alias=lambda field, _: "-k" if field.name == "k" else None,
        show_default=lambda default: default or None,
    ),
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(segment, sort_key=1)
app.command(drivers, sort_key=2)
app.command(cluster, sort_key=3)
app.command(assign, sort_key=4)
app.command(track, sort_key=5)
app.command(rename, sort_key=6)
app.command(demo, sort_key=9)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (InputError, CycloptsError) as error:
        message = error.cli_message if isinstance(error, InputError) else error
        print(f"tillwise: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tillwise: interrupted.", file=sys.stderr)
        return 130
    return 0
