"""The current data files of a Delta Lake table, from a replay of its transaction log.

The directory also holds the files of earlier versions, whose rows would count twice. See
https://github.com/delta-io/delta/blob/master/PROTOCOL.md.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tillwise.errors import InputError

DELTA_LOG_NAME = "_delta_log"
EXPORT_HINT = "Export the table to Parquet or CSV, and give that export."

_COMMIT_NAME = re.compile(r"(\d{20})\.json")
_CHECKPOINT_NAME = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet")
_MAX_READER_VERSION = 3
# A table may declare deletion vectors, column mapping or sidecars, and not use them.
_KNOWN_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
_ACTION_TYPES = ("add", "metaData", "protocol", "sidecar")

type PartitionValues = dict[str, str | None]
type _Action = dict[str, Any]


class _UnsupportedTableError(Exception):
    """The log does not determine the rows of the table from whole local files."""


def list_delta_files(table_directory: Path) -> dict[Path, PartitionValues]:
    """Return the files of the latest version of a table, each with its partition values."""
    try:
        additions = _replay_log(table_directory / DELTA_LOG_NAME)
        return {
            _locate_file(table_directory, uri): _convert_map(addition.get("partitionValues"))
            for uri, addition in sorted(additions.items())
        }
    except _UnsupportedTableError as error:
        problem = str(error)
    except (ValueError, KeyError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        problem = f"its log is malformed ({str(error).partition('\n')[0]})"
    raise InputError(
        f"The Delta Lake table {table_directory} cannot be read: {problem}. {EXPORT_HINT}"
    )


def _replay_log(log_directory: Path) -> dict[str, _Action]:
    """Return the `add` action of each current file, by its decoded URI."""
    additions: dict[str, _Action] = {}
    metadata: _Action = {}
    protocol: _Action = {}
    for actions in _read_versions(log_directory):
        # A commit may remove and add the same file, in either order.
        for action in actions:
            if removal := action.get("remove"):
                additions.pop(unquote(removal["path"]), None)
        for action in actions:
            if action.get("sidecar"):
                raise _UnsupportedTableError("its checkpoint has sidecar files")
            if addition := action.get("add"):
                additions[unquote(addition["path"])] = addition
            metadata = action.get("metaData") or metadata
            protocol = action.get("protocol") or protocol
    _check_protocol(protocol, metadata)
    if any(addition.get("deletionVector") for addition in additions.values()):
        raise _UnsupportedTableError("it uses deletion vectors")
    return additions


def _read_versions(log_directory: Path) -> Iterator[list[_Action]]:
    """Yield the actions of the latest complete checkpoint, then those of each later commit."""
    paths = sorted(log_directory.iterdir())
    checkpoint_version, checkpoint_paths = _find_latest_checkpoint(paths)
    commits = {
        int(match[1]): path for path in paths if (match := _COMMIT_NAME.fullmatch(path.name))
    }
    logged_versions = [int(path.name[:20]) for path in paths if path.name[:20].isdecimal()]
    for path in checkpoint_paths:
        checkpoint = pl.read_parquet(path, glob=False)
        yield checkpoint.select(name for name in _ACTION_TYPES if name in checkpoint).to_dicts()
    for version in range(checkpoint_version + 1, max(logged_versions, default=0) + 1):
        if version not in commits:
            raise _UnsupportedTableError(f"its log lacks the entry {version:020}.json")
        lines = commits[version].read_bytes().splitlines()
        yield [json.loads(line) for line in lines if line.strip()]


def _find_latest_checkpoint(paths: list[Path]) -> tuple[int, list[Path]]:
    """Return the version and the parts of the latest complete checkpoint, or -1 and no parts."""
    checkpoints: defaultdict[tuple[int, int], list[Path]] = defaultdict(list)
    for path in paths:
        if match := _CHECKPOINT_NAME.fullmatch(path.name):
            checkpoints[int(match[1]), int(match[2] or 1)].append(path)
    complete_checkpoints = [
        (version, parts)
        for (version, part_count), parts in checkpoints.items()
        if len(parts) == part_count
    ]
    return max(complete_checkpoints, default=(-1, []))


def _check_protocol(protocol: _Action, metadata: _Action) -> None:
    if (version := protocol.get("minReaderVersion", 1)) > _MAX_READER_VERSION:
        raise _UnsupportedTableError(f"it requires the reader version {version}")
    if features := set(protocol.get("readerFeatures") or ()) - _KNOWN_READER_FEATURES:
        raise _UnsupportedTableError(f"it requires the feature {', '.join(sorted(features))}")
    configuration = _convert_map(metadata.get("configuration"))
    if configuration.get("delta.columnMapping.mode") not in (None, "none"):
        raise _UnsupportedTableError("it uses column mapping")


def _locate_file(table_directory: Path, uri: str) -> Path:
    path = table_directory / uri
    if not path.is_file():
        raise _UnsupportedTableError(f"its log lists {uri}, which is not in the directory")
    return path


def _convert_map(entries: Any) -> dict[str, str | None]:
    """Convert a JSON object or the entries of a Parquet map. An empty string encodes null."""
    if isinstance(entries, list):
        entries = {entry["key"]: entry["value"] for entry in entries}
    return {key: value or None for key, value in (entries or {}).items()}
