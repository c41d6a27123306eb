"""Checks of the output directory that run before the fit."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from tillwise.errors import InputError
from tillwise.options import Format
from tillwise.persistence.loader import MODEL_FILE_NAME
from tillwise.tables.writers.formats import OUTPUT_DIRECTORY_OPTION, check_row_count
from tillwise.tables.writers.output_directory import SUMMARY_FILE_NAME, check_output_directory

REPORT_FILE_NAME = "report.html"

_destination: ContextVar[Destination | None] = ContextVar("destination", default=None)


@dataclass(frozen=True)
class Destination:
    """Where and what a command is going to write."""

    directory: Path
    file_format: Format
    table_names: Collection[str]
    is_fit: bool

    def check_writable(self, inputs: Collection[Path] = ()) -> None:
        names = [f"{name}.{self.file_format}" for name in self.table_names]
        names += [SUMMARY_FILE_NAME, REPORT_FILE_NAME]
        if self.is_fit:
            names.append(MODEL_FILE_NAME)
        check_output_directory(self.directory, names, inputs)
        if not self.is_fit:
            check_holds_no_model(self.directory)


@contextmanager
def use_destination(destination: Destination) -> Iterator[None]:
    """Check `destination`, and make it the one that `check_destination` checks."""
    destination.check_writable()
    token = _destination.set(destination)
    try:
        yield
    finally:
        _destination.reset(token)


def check_destination(table_name: str, row_count: int, inputs: Collection[Path]) -> None:
    """Check the destination, if there is one, against the input that has just been read.

    Parameters
    ----------
    table_name : str
        The name of the result's longest table.
    row_count : int
        The number of rows that it will have.
    inputs : collection of Path
        The data files that were read.
    """
    if destination := _destination.get():
        check_row_count(table_name, row_count, destination.file_format)
        destination.check_writable(inputs)


def check_holds_no_model(directory: Path) -> None:
    """Raise an `InputError` if writing to `directory` would displace a fit."""
    if (directory / MODEL_FILE_NAME).is_file():
        raise InputError(
            f"{directory} holds a fit and its model. Choose another {OUTPUT_DIRECTORY_OPTION}."
        )
