"""The base class of saved models."""

import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from tillwise.errors import InputError
from tillwise.persistence.archive import (
    CorruptModelError,
    ModelArchive,
    check_entry,
    serialize_archive,
)
from tillwise.tables.format_inference import ColumnFormats
from tillwise.tables.parsing.date_order import STORED_DATE_ORDERS
from tillwise.tables.writers.output_directory import write_file

_MAX_NAME_LENGTH = 200
_ALLOWED_FORMATS = {"decimal": ("point", "comma"), "dates": STORED_DATE_ORDERS}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Model(ABC):
    """A fitted model with named segments, which can be saved to a file.

    Attributes
    ----------
    kind : str
        The key that identifies the subclass in a model file.
    names : list of str
        The name of each segment.
    shares : list of float
        Each segment's fraction of the training customers or rows.
    automatic_names : dict of int to str
        The generated name of each segment that the user has renamed, by segment number from 1.
    path : Path or None
        The file that the model was loaded from.
    """

    kind: ClassVar[str]

    names: list[str]
    shares: list[float]
    automatic_names: dict[int, str] = field(default_factory=dict)
    path: Path | None = None

    @abstractmethod
    def to_state(self) -> dict[str, Any]:
        """Return the entries that the subclass adds to the model file."""

    @classmethod
    @abstractmethod
    def from_state(cls, archive: ModelArchive, n_segments: int, /) -> dict[str, Any]:
        """Read and validate the constructor arguments that the subclass adds."""

    @classmethod
    def from_archive(cls, archive: ModelArchive, path: Path) -> Self:
        """Read a model from `archive`, which was opened from `path`."""
        names = archive.read_list("names", str)
        check_entry(names, "names")
        shares = archive.read_list("shares", float, len(names))
        automatic_names = {
            int(number): name for number, name in archive.read_mapping("automatic", str).items()
        }
        check_entry(all(0 < number <= len(names) for number in automatic_names), "automatic")
        fields = cls.from_state(archive, len(names))
        return cls(names=names, shares=shares, automatic_names=automatic_names, path=path, **fields)

    @property
    def custom_names(self) -> dict[int, str]:
        """The names that the user has set, by segment number from 1."""
        return {number: self.names[number - 1] for number in self.automatic_names}

    def to_bytes(self) -> bytes:
        """Return the content of the model file."""
        base_state = {
            "kind": self.kind,
            "names": self.names,
            "shares": self.shares,
            "automatic": self.automatic_names,
        }
        return serialize_archive(base_state | self.to_state())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file atomically.

        Parameters
        ----------
        path : str or path-like
            The destination. If the write fails, an existing file is left unchanged.

        Raises
        ------
        InputError
            If `path` is a non-empty file other than a model, or cannot be written.
        """
        path = Path(path).expanduser()
        if path.is_file() and path.stat().st_size and not _is_model_file(path):
            raise InputError(
                f"{path} is not a tillwise model, and would be overwritten. Choose another path."
            )
        write_file(path, self.to_bytes())

    def with_names(self, names: Mapping[int, str]) -> Self:
        """Return a copy with some segments renamed.

        Parameters
        ----------
        names : mapping of int to str
            The new names, by segment number from 1.

        Returns
        -------
        Model
            A copy whose `automatic_names` records the generated names that were replaced.
        """
        new_names = dict(enumerate(self.names, 1))
        for number, name in names.items():
            if number not in new_names:
                raise InputError(
                    f"The model has segments 1 to {len(new_names)}, and no {number!r}."
                )
            if not (isinstance(name, str) and 0 < len(name.strip()) <= _MAX_NAME_LENGTH):
                raise InputError(
                    f"Segment {number}'s name must have 1 to {_MAX_NAME_LENGTH} letters, "
                    f"got {name!r:.80}."
                )
            new_names[int(number)] = " ".join(name.split())
        generated_names = dict(enumerate(self.names, 1)) | self.automatic_names
        automatic_names = {
            number: name for number, name in generated_names.items() if name != new_names[number]
        }
        name_list = list(new_names.values())
        for number in automatic_names:
            if name_list.count(new_names[number]) > 1:
                raise InputError(f"Two segments would be called {new_names[number]!r}.")
        return replace(self, names=name_list, automatic_names=automatic_names)

    def __repr__(self) -> str:
        return f"<{self.kind} model with {len(self.names)} segments>"


def _is_model_file(path: Path) -> bool:
    try:
        return zipfile.is_zipfile(path) and bool(
            ModelArchive.from_bytes(path.read_bytes(), path.name).read_value("kind", str)
        )
    except CorruptModelError, LookupError, ValueError, zipfile.BadZipFile:
        return False


def read_column_formats(archive: ModelArchive) -> ColumnFormats:
    """Read the decimal mark and date order that the fit inferred for each column."""
    formats = archive.read_mapping("spellings", dict)
    for setting, values_by_column in formats.items():
        is_valid = all(value in _ALLOWED_FORMATS[setting] for value in values_by_column.values())
        check_entry(is_valid, "spellings")
    return formats
