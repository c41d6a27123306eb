"""The error that users are meant to see, and how its message names an option."""

import re
import shlex

# Unicode noncharacters, which do not occur in text, delimit an option's two spellings.
_OPTION = re.compile("\ufdd0(.*?)\ufdd1(.*?)\ufdd2", re.DOTALL)


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy.

    Parameters
    ----------
    template : str
        The message, with options written by `format_option`. ``str(error)`` shows them as Python
        keywords, and `cli_message` as flags.
    """

    def __init__(self, template: str) -> None:
        super().__init__(_OPTION.sub(r"\2", template))
        self.template = template

    @property
    def cli_message(self) -> str:
        return _OPTION.sub(r"\1", self.template)

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return type(self), (self.template,)


def format_flag(name: str) -> str:
    """Return the command-line spelling of the keyword `name`."""
    return "-k" if name == "k" else f"--{name.replace('_', '-')}"


def format_option(name: str, value: object = None, *, flag: str | None = None) -> str:
    """Return a reference to an option, for use in an `InputError`'s message only.

    ``format_option("dates", "day-first")`` reads ``--dates day-first`` on the command line and
    ``dates='day-first'`` in Python. `flag` is for a flag that is not named after the keyword.
    """
    flag = flag or format_flag(name)
    if value is not None:
        flag = flag if value is True else f"{flag} {shlex.quote(str(value))}"
        name = f"{name}={value!r}"
    return f"\ufdd0{flag}\ufdd1`{name}`\ufdd2"
