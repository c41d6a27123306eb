"""`tillwise rename`."""

from pathlib import Path

from tillwise.commands.console import ConsolePrinter
from tillwise.errors import InputError
from tillwise.options import ReadOptions
lazy from tillwise.commands.rename import run
lazy from tillwise.persistence.loader import load_model


def rename(
    model: Path,
    /,
    *pairs: str,
    names: Path | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> None:
    """Give a model's segments your own names, for every later output.

    Example: tillwise rename out/model.tillwise 1="Young families" 4=Bakers

    Parameters
    ----------
    model
        A model.tillwise, or the directory that holds it. It is changed in place.
    pairs
        Each is a segment's number, an equals sign and its name. With none, the names are listed.
    names
        A table with the columns segment and name, such as an edited segments.csv.
    encoding
        That table's text encoding. Detected if left out.
    sheet
        Its sheet, in a workbook.
    """
    new_names = (
        run.read_names(names, load_model(model), ReadOptions(encoding=encoding, sheet=sheet))
        if names
        else {}
    )
    for pair in pairs:
        number, equals, name = pair.partition("=")
        if not (equals and number.strip().isdecimal()):
            raise InputError(
                f'{pair!r} is not a number and a name. Write it as 1="Young families".'
            )
        new_names[int(number)] = name
    renamed = run.rename(model, new_names) if new_names else load_model(model)
    rows = ([str(number), name] for number, name in enumerate(renamed.names, 1))
    ConsolePrinter(quiet=False).print_table(["", "Segment"], rows, text={"Segment"})
