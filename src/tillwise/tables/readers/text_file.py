"""Access to a text file that may be compressed, or a member of a zip archive."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zipfile
lazy from compression import zstd

from tillwise.errors import InputError, format_option

COMPRESSION_EXTENSIONS = frozenset({".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".zip"})

_MEMBER_EXTENSIONS = {".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ""}
_IGNORED_MEMBER_PREFIXES = ("__MACOSX", ".", "~$", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class TextFile:
    """The file at `path`, or the entry `member` of the zip archive at `path`."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return self.path.name if self.member is None else f"{self.path.name}/{self.member}"

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix.lower() in COMPRESSION_EXTENSIONS

    def get_version(self) -> tuple[int, ...]:
        """Return a cache key that changes when the file is modified or replaced."""
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes."""
        with _translate_decompression_errors(self.name), self._open_stream() as stream:
            yield stream

    @contextmanager
    def open_text(self, encoding: str) -> Iterator[IO[str]]:
        """Open the decompressed text without newline translation."""
        with self.open_binary() as stream, self.translate_decoding_errors(encoding):
            yield io.TextIOWrapper(stream, encoding, newline="")

    @contextmanager
    def translate_decoding_errors(self, encoding: str) -> Iterator[None]:
        """Convert decoding failures and unknown codecs to an `InputError`."""
        try:
            yield
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.name} cannot be read as {encoding} ({error}). "
                f"Name the right {format_option('encoding')}."
            ) from None

    def _open_stream(self) -> IO[bytes]:
        if self.member is not None:
            # An open member remains readable after its archive is closed.
            with zipfile.ZipFile(self.path) as archive:
                try:
                    return archive.open(self.member)
                except RuntimeError as error:  # Encryption, or an unsupported compression method.
                    raise zipfile.BadZipFile(error) from None
        match self.path.suffix.lower():
            case ".gz" | ".gzip":
                return cast("IO[bytes]", gzip.open(self.path))
            case ".bz2":
                return bz2.open(self.path)
            case ".xz":
                return lzma.open(self.path)
            case ".zst" | ".zstd":
                return cast("IO[bytes]", zstd.open(self.path))
        return self.path.open("rb")


def list_text_files(path: Path) -> list[TextFile]:
    """Return the members of a zip archive in name order, or else the file itself."""
    if path.suffix.lower() != ".zip":
        return [TextFile(path)]
    with _translate_decompression_errors(path.name), zipfile.ZipFile(path) as archive:
        members = sorted(entry.filename for entry in archive.infolist() if not entry.is_dir())
    members = [
        member
        for member in members
        if not any(
            part.startswith(_IGNORED_MEMBER_PREFIXES) and part != ".."
            for part in PurePosixPath(member).parts
        )
    ]
    if not members:
        raise InputError(f"{path.name} is empty.")
    for member in members:
        if PurePosixPath(member).suffix.lower() not in _MEMBER_EXTENSIONS:
            problem = "which is not delimited text"
        elif members.count(member) > 1:
            problem = "which occurs more than once"
        else:
            continue
        raise InputError(
            f"{path.name} contains {member}, {problem}. "
            "Extract the archive, and name the files to read."
        )
    return [TextFile(path, member) for member in members]


@contextmanager
def _translate_decompression_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{name} cannot be read: {str(error).rstrip('.')}.") from None
