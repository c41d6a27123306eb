"""The base class of every command's result."""

import html
import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from tillwise.commands.destination import REPORT_FILE_NAME, check_holds_no_model
from tillwise.options import Format
from tillwise.persistence.loader import MODEL_FILE_NAME
from tillwise.persistence.model import Model
from tillwise.report.render import render_report
from tillwise.runtime.fork_guard import fork_safe
from tillwise.serialization import to_json
from tillwise.tables.distributed import AnyTable
from tillwise.tables.writers.output_directory import (
    SUMMARY_FILE_NAME,
    Backup,
    write_output_directory,
)
from tillwise.version import __version__


@dataclass(frozen=True, repr=False, kw_only=True)
class Result[Summary]:
    """A command's tables, summary, report and model.

    Subclasses add the tables as fields, each a polars data frame.
    """

    template: ClassVar[str]
    template_globals: ClassVar[Mapping[str, object]]
    """What the template needs beside the summary's fields, such as the command's messages."""

    command: str
    typed_summary: Summary
    input_paths: list[Path] = field(default_factory=list)
    model: Model | None = None
    """What `assign` needs."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json: every figure in the report, and the settings."""
        return {
            "command": self.command,
            "version": __version__,
            **to_json(self.typed_summary),
        }

    @property
    def tables(self) -> dict[str, AnyTable]:
        values = {member.name: getattr(self, member.name) for member in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, AnyTable)}

    @property
    def report(self) -> str:
        """The report as one HTML page."""
        summary = self.typed_summary
        context = {"command": self.command, "version": __version__, "summary": summary}
        return render_report(self.template, {**context, **vars(summary), **self.template_globals})

    def save(self, folder: str | PathLike[str], format: Format = "csv") -> Path:
        """Write the tables, summary.json, report.html and any model.

        Parameters
        ----------
        folder : str or path-like
            The output directory, which is created if it does not exist.
        format : {"csv", "parquet", "xlsx"}, default="csv"
            The tables' file format.

        Returns
        -------
        Path
            The report's path.

        Warns
        -----
        UserWarning
            If an earlier output was moved to a subdirectory, because it is another command's or
            was modified.
        """
        output_directory = Path(folder).expanduser()
        if backup := write_result(self, output_directory, format):
            warnings.warn(backup.message, stacklevel=2)
        return output_directory / REPORT_FILE_NAME

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {len(table):,} rows" for name, table in self.tables.items())
        return f"<{type(self).__name__} with {sizes}>"

    def _repr_html_(self) -> str:
        # An iframe isolates the report's styles from the notebook's.
        page = html.escape(self.report)
        return f'<iframe srcdoc="{page}" style="width:100%;height:46rem;border:0"></iframe>'


@fork_safe
def write_result(result: Result[Any], output_directory: Path, file_format: Format) -> Backup | None:
    """Write the files of `result`, and return the backup of the earlier output, if one was made."""
    summary = json.dumps(result.summary, indent=1, ensure_ascii=False, allow_nan=False)
    files = {SUMMARY_FILE_NAME: f"{summary}\n".encode(), REPORT_FILE_NAME: result.report.encode()}
    if result.model:
        files[MODEL_FILE_NAME] = result.model.to_bytes()
    if result.command in ("assign", "track"):
        check_holds_no_model(output_directory)
    model_paths = [path for path in result.input_paths if path.name == MODEL_FILE_NAME]
    data_paths = [path for path in result.input_paths if path.name != MODEL_FILE_NAME]
    return write_output_directory(
        output_directory, result.tables, files, file_format, data_paths, model_paths
    )


def get_model_paths(model: Model | None) -> list[Path]:
    return [model.path] if model and model.path else []
