"""Journaled replacement of a directory's files, rolled back after an error or a killed run."""

import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from tillwise.errors import InputError
from tillwise.tables.writers.directory_lock import lock_directory
from tillwise.tables.writers.formats import OUTPUT_DIRECTORY_OPTION
from tillwise.tables.writers.manifest import is_unmodified, read_json_object, read_manifest

_STAGING_PREFIX = ".writing-"
_JOURNAL_FILE_NAME = "journal.json"


@dataclass(frozen=True)
class Journal:
    """The file names that a commit moves out of the output directory, and then into it."""

    outgoing_names: list[str]
    incoming_names: list[str]
    backup_name: str | None = None
    """The subdirectory that keeps the outgoing files. If None, they are deleted."""


@dataclass(frozen=True)
class StagingArea:
    """A hidden subdirectory of the output directory, so that every move is an atomic rename."""

    root: Path

    @property
    def incoming_directory(self) -> Path:
        return self.root / "incoming"

    @property
    def outgoing_directory(self) -> Path:
        return self.root / "outgoing"

    def commit(self, journal: Journal) -> None:
        """Apply `journal`. Until its file is deleted, `discard` undoes the moves."""
        for name in journal.incoming_names:
            copy_permissions(self.root.parent / name, self.incoming_directory / name)
        journal_path = self.root / _JOURNAL_FILE_NAME
        journal_path.write_text(json.dumps(asdict(journal)), encoding="utf-8")
        self._get_backup_directory(journal).mkdir()
        for source, target in self._list_moves(journal):
            source.replace(target)
        journal_path.unlink()

    def discard(self) -> None:
        """Roll back an incomplete commit, and delete the staging area."""
        if entries := read_json_object(self.root / _JOURNAL_FILE_NAME):
            self._roll_back(Journal(**entries))
            (self.root / _JOURNAL_FILE_NAME).unlink()
        shutil.rmtree(self.root, ignore_errors=True)

    def _roll_back(self, journal: Journal) -> None:
        for source, target in reversed(self._list_moves(journal)):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        # After a killed run, the user may have edited a new file or taken an old file's name.
        paths = [
            self.incoming_directory / name
            for name, fingerprint in read_manifest(self.incoming_directory).items()
            if not is_unmodified(self.incoming_directory / name, fingerprint)
        ]
        for path in [*paths, *self.outgoing_directory.glob("*")]:
            backup_directory = find_backup_directory(self.root.parent, "interrupted")
            backup_directory.mkdir()
            path.rename(backup_directory / path.name)
        with suppress(OSError):
            self._get_backup_directory(journal).rmdir()

    def _get_backup_directory(self, journal: Journal) -> Path:
        name = journal.backup_name
        return self.root.parent / name if name else self.outgoing_directory

    def _list_moves(self, journal: Journal) -> list[tuple[Path, Path]]:
        directory, backup_directory = self.root.parent, self._get_backup_directory(journal)
        return [
            *((directory / name, backup_directory / name) for name in journal.outgoing_names),
            *(
                (self.incoming_directory / name, directory / name)
                for name in journal.incoming_names
            ),
        ]


@contextmanager
def open_staging_area(output_directory: Path) -> Iterator[StagingArea]:
    """Lock `output_directory`, discard what killed runs left, and yield a new staging area."""
    with translate_os_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(output_directory):
            # A live run holds the lock for as long as its staging area exists.
            for path in output_directory.glob(f"{_STAGING_PREFIX}*/"):
                if not path.is_symlink():
                    StagingArea(path).discard()
            root = Path(tempfile.mkdtemp(prefix=_STAGING_PREFIX, dir=output_directory))
            staging_area = StagingArea(output_directory / root.name)
            try:
                staging_area.incoming_directory.mkdir(0o700)
                # Dask workers of another user must reach the directory of their partitions.
                with suppress(PermissionError):
                    root.chmod(0o711)
                yield staging_area
            finally:
                staging_area.discard()


@contextmanager
def translate_os_errors(output_directory: Path) -> Iterator[None]:
    """Raise an `InputError` that names `output_directory` instead of an `OSError`."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        path = Path(str(error.filename or ""))
        is_output_file = path.suffix and not path.name.startswith(".") and path != output_directory
        target = output_directory / path.name if is_output_file else output_directory
        raise InputError(
            f"Cannot write to {target}: {reason}. "
            "Close any program that has the files open, free disk space, "
            f"or choose another {OUTPUT_DIRECTORY_OPTION}."
        ) from None


def find_backup_directory(output_directory: Path, label: str) -> Path:
    """Return the first unused path of the form previous-LABEL-N in `output_directory`."""
    paths = (output_directory / f"previous-{label}-{number}" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode and, where permitted, the group of `source`, if that exists."""
    if not source.exists():
        return
    status = source.stat()
    # Some file systems, such as FAT, have neither groups nor modes.
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(target, -1, status.st_gid)
    with suppress(PermissionError):
        target.chmod(stat.S_IMODE(status.st_mode))
