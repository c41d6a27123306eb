"""CSV, xlsx and Parquet writers that never let a string be evaluated as a formula."""

import codecs
import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import polars as pl
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError

from tillwise.errors import InputError, format_option
from tillwise.options import Format
from tillwise.tables.distributed import AnyTable, DistributedTable

OUTPUT_DIRECTORY_OPTION = format_option("folder", flag="--out")
"""How an `InputError` refers to the output directory."""

_MAX_SHEET_ROWS = 1_048_575
_MAX_SHEET_CELL_LENGTH = 32_767
_SHEET_LIMIT_HINT = f"Use {format_option('format', 'csv')} or {format_option('format', 'parquet')}."

# A spreadsheet evaluates a CSV cell that starts with one of these, unless it is escaped.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_FORMULA_ESCAPE = "'"
_FORMULA_PATTERN = f"^[{''.join(map(re.escape, _FORMULA_PREFIXES))}]"
_SIGNED_NUMBER_PATTERN = r"^[+-][\d.]*$"


def write_table(
    table: AnyTable, path: Path, file_format: Format, scratch_directory: Path | None = None
) -> None:
    """Write a local or distributed table to the single file `path`.

    Dask workers write their partitions under `scratch_directory`, by default the parent of `path`.
    A full or unwritable destination raises `OSError` in every format.
    """
    if file_format == "xlsx":
        check_row_count(path.stem, len(table), file_format)
    with _unwrap_os_errors():
        if not isinstance(table, DistributedTable):
            WRITERS[file_format](table, path)
        elif file_format == "xlsx":
            _write_xlsx(table.collect(), path)
        else:
            concatenate_files = _concatenate_csv if file_format == "csv" else _concatenate_parquet
            with _create_partition_directory(scratch_directory or path.parent) as directory:
                partition_paths = table.partitions.gather(_write_partition, directory, file_format)
                concatenate_files(partition_paths, path)


def check_row_count(table_name: str, row_count: int, file_format: Format) -> None:
    """Raise an `InputError` if `file_format` cannot hold `row_count` rows."""
    if file_format == "xlsx" and row_count > _MAX_SHEET_ROWS:
        raise InputError(
            f"{table_name} has {row_count:,} rows, and a sheet holds {_MAX_SHEET_ROWS:,}. "
            f"{_SHEET_LIMIT_HINT}"
        )


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that the CSV writer puts before a formula prefix.

    Examples
    --------
    >>> unescape_formula("'=Deals")
    '=Deals'
    >>> unescape_formula("'Tis the season")
    "'Tis the season"
    """
    unescaped = text.removeprefix(_FORMULA_ESCAPE)
    return unescaped if unescaped.startswith(_FORMULA_PREFIXES) else text


def _escape_formulas(strings: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to the strings that a spreadsheet would evaluate as formulas."""
    is_formula = strings.str.contains(_FORMULA_PATTERN) & ~strings.str.contains(
        _SIGNED_NUMBER_PATTERN
    )
    return pl.when(is_formula).then(_FORMULA_ESCAPE + strings).otherwise(strings).name.keep()


@contextmanager
def _unwrap_os_errors() -> Iterator[None]:
    """Raise the `OSError` that polars or XlsxWriter reports in an exception of its own."""
    try:
        yield
    except Exception as error:
        is_polars_error = isinstance(error, pl.exceptions.PolarsError | OSError)
        if is_polars_error and (match := re.search(r"os error (\d+)", str(error))):
            raise OSError(int(match[1]), os.strerror(int(match[1]))) from error
        if isinstance(error, FileCreateError):
            raise error.args[0] from None
        raise


@contextmanager
def _create_partition_directory(parent: Path) -> Iterator[Path]:
    """Yield a directory in which workers of any user can create files.

    Other users can list neither it nor its parent, so reaching it takes its random name.
    """
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as name:
        directory = Path(name).absolute() / uuid4().hex
        directory.mkdir()
        # A mount with fixed modes refuses chmod.
        with suppress(PermissionError):
            directory.parent.chmod(0o711)
            directory.chmod(0o1733)
        yield directory


def _write_partition(partition: pl.DataFrame, directory: Path, file_format: Format) -> Path:
    """Write one partition, on its Dask worker, to a new file in `directory`."""
    if not directory.is_dir():
        raise InputError(
            f"The workers cannot see {OUTPUT_DIRECTORY_OPTION}. "
            "Choose a directory that all machines share."
        )
    path = directory / uuid4().hex
    WRITERS[file_format](partition, path)
    # The client may be another user, and must read the file whatever the worker's umask is.
    with suppress(PermissionError):
        path.chmod(0o644)
    return path


def _concatenate_csv(partition_paths: list[Path], path: Path) -> None:
    """Concatenate CSV files under one header, with a byte order mark if any file has one."""
    header_lines = []
    for partition_path in partition_paths:
        with partition_path.open("rb") as partition_file:
            header_lines.append(partition_file.readline())
    with path.open("wb") as output_file:
        output_file.write(max(header_lines, key=lambda line: line.startswith(codecs.BOM_UTF8)))
        for partition_path in partition_paths:
            with partition_path.open("rb") as partition_file:
                partition_file.readline()
                shutil.copyfileobj(partition_file, output_file)


def _concatenate_parquet(partition_paths: list[Path], path: Path) -> None:
    pl.scan_parquet(partition_paths, glob=False).sink_parquet(path)


def _write_csv(table: pl.DataFrame, path: Path) -> None:
    headers = pl.DataFrame({"header": table.columns}).select(_escape_formulas(pl.all())).to_series()
    table = table.with_columns(_escape_formulas(pl.col(pl.String)))
    table.columns = headers.to_list()
    # Excel needs a byte order mark to detect UTF-8, but it trips other tools, so ASCII omits it.
    is_ascii = all(
        (column.str.len_bytes() == column.str.len_chars()).all()
        for column in [headers, *table.select(pl.col(pl.String))]
    )
    table.write_csv(path, include_bom=not is_ascii)


def _write_xlsx(table: pl.DataFrame, path: Path) -> None:
    for column in table.select(pl.col(pl.String)):
        if (column.str.len_chars() > _MAX_SHEET_CELL_LENGTH).any():
            raise InputError(
                f"{column.name!r} has a text of over {_MAX_SHEET_CELL_LENGTH:,} characters, which "
                f"a sheet would cut short. {_SHEET_LIMIT_HINT}"
            )
    # XlsxWriter leaves its archive open after a failed write, so that is built in memory.
    archive = io.BytesIO()
    with (
        tempfile.TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as directory,
        Workbook(archive, {"constant_memory": True, "tmpdir": directory}) as workbook,
    ):
        sheet = workbook.add_worksheet(path.stem)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.width - 1, 16)
        header_format = workbook.add_format({"bold": True})
        cell_writers = []
        for column_index, (header, dtype) in enumerate(table.schema.items()):
            sheet.write_string(0, column_index, header, header_format)
            if dtype == pl.Boolean:
                cell_writers.append(sheet.write_boolean)
            elif dtype.is_numeric():
                cell_writers.append(sheet.write_number)
            else:
                cell_writers.append(sheet.write_string)
        for row_index, row in enumerate(table.fill_nan(None).iter_rows(), 1):
            for column_index, cell in enumerate(row):
                if cell is not None:
                    cell_writers[column_index](row_index, column_index, cell)
    path.write_bytes(archive.getbuffer())


WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "csv": _write_csv,
    "xlsx": _write_xlsx,
    "parquet": pl.DataFrame.write_parquet,
}
