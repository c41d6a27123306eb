"""The record of which files tillwise wrote to a directory, and with what content."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

MANIFEST_FILE_NAME = ".written.json"

# A SHA-256 digest, or [size, mtime_ns] in a manifest of an earlier release.
type Fingerprint = str | list[int]
type Manifest = dict[str, Fingerprint]


def read_manifest(directory: Path) -> Manifest:
    """Return the recorded fingerprint of each file that is still in `directory`, by name."""
    return {
        name: fingerprint
        for name, fingerprint in read_json_object(directory / MANIFEST_FILE_NAME).items()
        if name == Path(name).name
        and os.path.lexists(directory / name)
        and not (directory / name).is_dir()
    }


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_unmodified(path: Path, fingerprint: Fingerprint) -> bool:
    """Return whether `path` is a regular file that matches `fingerprint`."""
    if path.is_symlink() or not path.is_file():
        return False
    if isinstance(fingerprint, str):
        return fingerprint == compute_digest(path)
    status = path.stat()
    return fingerprint == [status.st_size, status.st_mtime_ns]


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or an empty one if the file is missing or malformed."""
    try:
        content = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return content if isinstance(content, dict) else {}
