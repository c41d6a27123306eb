"""Write a result's files, all or none, without losing a file that is already there."""

import json
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from tillwise.errors import InputError, format_option
from tillwise.options import Format
from tillwise.tables.distributed import AnyTable
from tillwise.tables.writers.formats import OUTPUT_DIRECTORY_OPTION, WRITERS, write_table
from tillwise.tables.writers.manifest import (
    MANIFEST_FILE_NAME,
    Manifest,
    compute_digest,
    is_unmodified,
    read_json_object,
    read_manifest,
)
from tillwise.tables.writers.staging import (
    Journal,
    StagingArea,
    copy_permissions,
    find_backup_directory,
    open_staging_area,
    translate_os_errors,
)

SUMMARY_FILE_NAME = "summary.json"


@dataclass(frozen=True)
class Backup:
    """The subdirectory to which an earlier run's output was moved, and the reason."""

    directory: Path
    reason: str

    @property
    def message(self) -> str:
        return f"Moved the earlier output to {self.directory}, because {self.reason}."


def write_output_directory(
    output_directory: Path,
    tables: Mapping[str, AnyTable],
    other_files: Mapping[str, bytes],
    file_format: Format,
    inputs: Collection[Path],
    superseded_inputs: Collection[Path] = (),
) -> Backup | None:
    """Write a result in place of the unmodified output of the same command.

    Parameters
    ----------
    output_directory : Path
        The directory, which is created if necessary.
    tables : mapping of str to table
        The tables, by file name without the extension.
    other_files : mapping of str to bytes
        The contents of the other files, by file name. It must include `SUMMARY_FILE_NAME`.
    file_format : {"csv", "parquet", "xlsx"}
        The format of the tables.
    inputs : collection of Path
        The input paths, which stay where they are.
    superseded_inputs : collection of Path
        The input paths that may be moved to a backup, such as the model that a refit starts from.

    Returns
    -------
    Backup or None
        Where the earlier output was moved, if replacing it would have lost data.
    """
    if file_format not in WRITERS:
        raise InputError(
            f"{format_option('format')} must be one of {', '.join(WRITERS)}, got {file_format!r}."
        )
    table_files = {f"{name}.{file_format}": table for name, table in tables.items()}
    names = [*table_files, *other_files]
    with open_staging_area(output_directory) as staging_area:
        _check_replaceable(output_directory, names, inputs)
        for name, table in table_files.items():
            path = staging_area.incoming_directory / name
            write_table(table, path, file_format, staging_area.root)
        for name, content in other_files.items():
            (staging_area.incoming_directory / name).write_bytes(content)
        # Writing can take minutes, during which a file may have been created.
        _check_replaceable(output_directory, names, inputs)
        return _replace_output(output_directory, staging_area, inputs, superseded_inputs)


def check_output_directory(
    output_directory: Path, names: Collection[str], inputs: Collection[Path]
) -> None:
    """Raise an `InputError` if the files `names` cannot be written. No directory is created."""
    with translate_os_errors(output_directory):
        if output_directory.is_dir():
            with open_staging_area(output_directory) as staging_area:
                (staging_area.root / "probe").write_bytes(b"\0")
                _check_replaceable(output_directory, names, inputs)
        else:
            path = output_directory.absolute()
            ancestor = next(filter(os.path.lexists, [path, *path.parents]), path)
            if not ancestor.is_dir():
                raise InputError(
                    f"Cannot write to {output_directory}: {ancestor} is not a directory. "
                    f"Choose another {OUTPUT_DIRECTORY_OPTION}."
                )
            tempfile.TemporaryFile(dir=ancestor).close()


def write_file(path: Path, content: bytes) -> None:
    """Write one file atomically."""
    with open_staging_area(path.parent) as staging_area:
        staged_path = staging_area.incoming_directory / path.name
        staged_path.write_bytes(content)
        copy_permissions(path, staged_path)
        staged_path.replace(path)


def _replace_output(
    output_directory: Path,
    staging_area: StagingArea,
    inputs: Collection[Path],
    superseded_inputs: Collection[Path],
) -> Backup | None:
    """Commit the staged files with their manifest, and delete or back up the earlier output."""
    incoming_directory = staging_area.incoming_directory
    manifest: Manifest = {
        path.name: compute_digest(path) for path in sorted(incoming_directory.iterdir())
    }
    previous = read_manifest(output_directory)
    input_names = {name for name in previous if _is_among(output_directory / name, inputs)}
    modified_names = {
        name for name in previous if not is_unmodified(output_directory / name, previous[name])
    }
    command = _read_command(output_directory)
    if previous and command != _read_command(incoming_directory):
        reason = f"it is from {command or 'another command'}"
    elif conflicting_names := sorted(modified_names & manifest.keys()):
        reason = f"{', '.join(conflicting_names)} changed after that run"
    elif any(_is_among(output_directory / name, superseded_inputs) for name in previous):
        reason = "this run started from it"
    else:
        reason = None

    backup = None
    if reason:
        backup = Backup(find_backup_directory(output_directory, command or "output"), reason)
        outgoing_names = set(previous)
        # The backup is complete, and a copy of each input stays at the path that the user gave.
        for name in input_names:
            shutil.copy2(output_directory / name, incoming_directory / name)
            manifest[name] = compute_digest(incoming_directory / name)
    else:
        # The same result in another format is added to the earlier one.
        summary_paths = [
            path / SUMMARY_FILE_NAME for path in (output_directory, incoming_directory)
        ]
        is_same_run = SUMMARY_FILE_NAME in previous and (
            summary_paths[0].read_bytes() == summary_paths[1].read_bytes()
        )
        retained_names = previous.keys() if is_same_run else modified_names | input_names
        outgoing_names = previous.keys() - (retained_names - manifest.keys())
        manifest = {name: previous[name] for name in sorted(retained_names)} | manifest
    if (output_directory / MANIFEST_FILE_NAME).exists():
        outgoing_names.add(MANIFEST_FILE_NAME)
    (incoming_directory / MANIFEST_FILE_NAME).write_text(json.dumps(manifest), encoding="utf-8")
    incoming_names = sorted(path.name for path in incoming_directory.iterdir())
    backup_name = backup.directory.name if backup else None
    staging_area.commit(Journal(sorted(outgoing_names), incoming_names, backup_name))
    return backup


def _read_command(directory: Path) -> str | None:
    """Return the command in the directory's summary, if it is safe as part of a file name."""
    command = read_json_object(directory / SUMMARY_FILE_NAME).get("command")
    return command if isinstance(command, str) and command.isidentifier() else None


def _is_among(path: Path, paths: Collection[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in paths)


def _check_replaceable(directory: Path, names: Collection[str], inputs: Collection[Path]) -> None:
    """Raise if an existing file in `names` is an input, is not an earlier output or is locked."""
    hint = f"Choose another {OUTPUT_DIRECTORY_OPTION}."
    manifest = read_manifest(directory)
    for target in filter(os.path.lexists, (directory / name for name in names)):
        if _is_among(target, inputs):
            raise InputError(f"{target} is an input, and would be overwritten. {hint}")
        if target.name not in manifest:
            raise InputError(
                f"{target} is not from an earlier run, and would be overwritten. {hint}"
            )
        if os.access(target, os.W_OK):
            # On Windows, this raises PermissionError while a spreadsheet has the file open.
            target.open("r+b").close()
