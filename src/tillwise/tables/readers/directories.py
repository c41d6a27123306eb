"""Expansion of a directory to its data files. A file that may hold data is never skipped."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from tillwise.errors import InputError
from tillwise.tables.readers.delta_log import (
    DELTA_LOG_NAME,
    EXPORT_HINT,
    PartitionValues,
    list_delta_files,
)
from tillwise.tables.readers.file_formats import PART_FILE_NAME, detect_file_format
from tillwise.tables.writers.manifest import MANIFEST_FILE_NAME, read_json_object
from tillwise.tables.writers.output_directory import SUMMARY_FILE_NAME

_IGNORED_NAME = re.compile(
    r"""
    (\.|~\$).*                                          # hidden files and Office's lock files
    | thumbs\.db | icon\r | __macosx | __pycache__ | @eadir | .*:zone\.identifier
    | _success | _temporary | _(common_|spark_)?metadata | _(started|committed)_\w+
    | .*_\$folder\$
    | (read_?me|licen[cs]e|changelog)([-_ ][^.]*)?(\.txt)?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_IGNORED_EXTENSIONS = {
    *(".crc", ".md5", ".sha1", ".sha256", ".lock", ".tmp", ".log", ".lnk", ".url"),
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".ppt", ".pptx", ".html", ".htm"),
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".heic", ".bmp", ".tif", ".tiff", ".ico"),
    *(".py", ".ipynb", ".r", ".sh", ".bat", ".sql", ".ini", ".toml", ".yaml", ".yml", ".tillwise"),
}
# A copy of an output directory can lack the manifest, which is a hidden file.
_OUTPUT_TABLE_NAME = re.compile(
    r"(attributes|customers|flows|groups|lapsed|movers|new|offers|products|rows|segments|similar)"
    r"\.(csv|parquet|xlsx)"
)
_HIVE_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MAX_LISTED_FILES = 10


@dataclass(frozen=True)
class DataFile:
    """A file, and the values of the partition columns that are stored outside it."""

    path: Path
    partition_values: PartitionValues

    @classmethod
    def from_hive_path(cls, path: Path) -> Self:
        """Take the partition values from parent directories, such as store=North."""
        directories = takewhile(lambda parent: "=" in parent.name, path.absolute().parents)
        partition_values: PartitionValues = {}
        for directory in directories:
            key, _, value = directory.name.partition("=")
            is_null = value == _HIVE_NULL_PARTITION
            partition_values.setdefault(key, None if is_null else unquote(value))
        return cls(path, partition_values)


def expand_path(path: Path) -> list[DataFile]:
    """Return `path` if it is a file, or else the data files under it."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return [DataFile.from_hive_path(path)]
    files = _list_partition_files(path.resolve())
    if files is None:
        files = _find_data_files(path)
    if not files:
        raise InputError(f"The directory {path} holds no CSV, xlsx, Parquet or JSON Lines file.")
    return files


def _list_partition_files(directory: Path) -> list[DataFile] | None:
    """Return the current files of a partition of a versioned table, or None if it is not one."""
    for parent in directory.parents:
        parts = directory.relative_to(parent).parts
        # Iceberg keeps its partitions under "data".
        if not all("=" in part or part == "data" for part in parts):
            break
        if (files := _list_versioned_files(parent)) is not None:
            return [file for file in files if file.path.is_relative_to(directory)]
    return None


def _list_versioned_files(directory: Path) -> list[DataFile] | None:
    """Return the current files of a versioned table, or None if `directory` is not one."""
    if (directory / DELTA_LOG_NAME).is_dir():
        return [DataFile(*entry) for entry in list_delta_files(directory).items()]
    is_hudi = (directory / ".hoodie").is_dir()
    if is_hudi or any(directory.glob("metadata/*.metadata.json*")):
        raise InputError(
            f"{directory} is an Apache {'Hudi' if is_hudi else 'Iceberg'} table, whose files can "
            f"hold deleted and superseded rows. {EXPORT_HINT}"
        )
    return None


def _find_data_files(directory: Path) -> list[DataFile]:
    """Return the data files in `directory` or in its subdirectories; both is an error."""
    if (versioned_files := _list_versioned_files(directory)) is not None:
        return versioned_files
    output_names = _find_output_names(directory)
    entries = [
        entry
        for entry in sorted(directory.iterdir())
        if entry.name not in output_names and not _is_ignored(entry)
    ]
    paths = [entry for entry in entries if not entry.is_dir()]
    _check_formats(directory, paths)
    nested_files = [*_find_data_files(entry) for entry in entries if entry.is_dir()]
    if paths and nested_files:
        raise InputError(
            f"{directory} holds files, and more in {nested_files[0].path.parent}, which may or "
            "may not belong. Name the files that you mean."
        )
    return [DataFile.from_hive_path(path) for path in paths] or nested_files


def _is_ignored(entry: Path) -> bool:
    if _IGNORED_NAME.fullmatch(entry.name):
        return True
    if not entry.is_file():
        return False
    # Spark writes an empty file for a partition without rows.
    is_empty_part = PART_FILE_NAME.match(entry.name) is not None and not entry.stat().st_size
    return is_empty_part or entry.suffix.lower() in _IGNORED_EXTENSIONS


def _check_formats(directory: Path, paths: list[Path]) -> None:
    if names := [path.name for path in paths if detect_file_format(path) is None]:
        suffix = ", …" if len(names) > _MAX_LISTED_FILES else ""
        raise InputError(
            f"{directory} holds files of an unknown format, which may be data: "
            f"{', '.join(names[:_MAX_LISTED_FILES])}{suffix}. "
            "Move them out of the directory, or name the files that you mean."
        )


def _find_output_names(directory: Path) -> set[str]:
    """Return the names of the entries that an earlier run wrote to `directory`."""
    if manifest := read_json_object(directory / MANIFEST_FILE_NAME):
        # Fingerprints are not compared, because an output that was copied or edited is no input.
        return set(manifest)
    if "command" not in read_json_object(directory / SUMMARY_FILE_NAME):
        return set()
    names = (entry.name for entry in directory.iterdir())
    return {SUMMARY_FILE_NAME, *filter(_OUTPUT_TABLE_NAME.fullmatch, names)}
