"""The model file: an uncompressed ZIP archive of one JSON document and raw arrays.

The file contains no code, and the reader allocates no size that it declares until that many bytes
have been read.
"""

import io
import json
import math
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.errors import InputError
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.version import __version__

FORMAT_VERSION = 2

_DOCUMENT_NAME = "model.json"
_ALLOWED_DTYPES = ("<f2", "<f4", "<f8", "<i4", "<i8")
_MAX_NESTING_DEPTH = 32
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


class CorruptModelError(Exception):
    """An entry of a model file is invalid or inconsistent. The message is the entry's name."""


def serialize_archive(state: Mapping[str, Any]) -> bytes:
    """Serialize `state`: each array as an archive member, and the rest in the JSON document."""
    document: dict[str, object] = {"format": FORMAT_VERSION, "made_by": f"tillwise {__version__}"}
    arrays: dict[str, Array] = {}
    for name, value in state.items():
        if sparse.issparse(value):
            arrays[f"{name}_data"] = value.data
            arrays[f"{name}_indices"] = value.indices
            arrays[f"{name}_indptr"] = value.indptr
        elif isinstance(value, np.ndarray):
            arrays[name] = value
        else:
            document[name] = value.to_list() if isinstance(value, pl.Series) else value
    arrays = {name: array.astype(array.dtype.newbyteorder("<")) for name, array in arrays.items()}
    document["arrays"] = {
        name: {"type": array.dtype.str, "shape": array.shape} for name, array in arrays.items()
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zip_file:
        # A default ZipInfo has a fixed timestamp, so the same model gives the same bytes.
        zip_file.writestr(
            zipfile.ZipInfo(_DOCUMENT_NAME),
            json.dumps(document, ensure_ascii=False, allow_nan=False),
        )
        for name, array in arrays.items():
            zip_file.writestr(zipfile.ZipInfo(f"{name}.bin"), array.tobytes())
    return buffer.getvalue()


@dataclass(frozen=True, repr=False, eq=False)
class ModelArchive:
    """A validating reader of a model file.

    Each method raises `CorruptModelError` if the entry `name` does not have the expected type,
    length or range, and `KeyError` if it is absent. A length of None accepts any length.
    """

    _zip_file: zipfile.ZipFile
    _document: Any
    """The parsed JSON document, not yet validated."""

    @classmethod
    def from_bytes(cls, content: bytes, file_name: str) -> Self:
        """Open `content` and check its format version. `file_name` is for error messages."""
        zip_file = zipfile.ZipFile(io.BytesIO(content))
        if _DOCUMENT_NAME not in zip_file.namelist():
            raise zipfile.BadZipFile
        archive = cls(zip_file, _parse_document(_read_member(zip_file, _DOCUMENT_NAME)))
        if (version := archive.read_value("format", int)) > FORMAT_VERSION:
            raise InputError(
                f"{file_name} is a model of format {version}, and this tillwise reads up "
                f"to format {FORMAT_VERSION}. Upgrade tillwise."
            )
        return archive

    def read_value(self, name: str, value_type: Any) -> Any:
        """Read a value of `value_type`, a class or a union. A float must be finite."""
        value = self._document[name]
        check_entry(isinstance(value, value_type), name)
        check_entry(value_type is not float or math.isfinite(value), name)
        return value

    def has_value(self, name: str) -> bool:
        """Return whether the entry is present and not null. Older formats lack some entries."""
        return self._document.get(name) is not None

    def read_choice(self, name: str, choices: Sequence[str]) -> Any:
        """Read one of `choices`, or None if the entry has no value."""
        value = self._document.get(name)
        check_entry(value is None or value in choices, name)
        return value

    def read_list(self, name: str, item_type: Any, length: int | None = None) -> list[Any]:
        """Read a list of `length` items of `item_type`. Floats must be finite."""
        items: list[Any] = self.read_value(name, list)
        check_entry(length in (None, len(items)), name)
        check_entry(all(isinstance(item, item_type) for item in items), name)
        check_entry(all(math.isfinite(item) for item in items if isinstance(item, float)), name)
        return items

    def read_mapping[Value](self, name: str, value_type: type[Value]) -> dict[str, Value]:
        """Read a JSON object whose values are of `value_type`."""
        mapping: dict[str, Value] = self.read_value(name, dict)
        check_entry(all(isinstance(value, value_type) for value in mapping.values()), name)
        return mapping

    def read_strings(self, name: str, length: int | None = None) -> pl.Series:
        """Read a series of `length` strings."""
        return pl.Series(self.read_list(name, str, length), dtype=pl.String)

    def read_vocabulary(self, name: str) -> pl.Series:
        """Read a series of sorted, unique strings."""
        strings = self.read_strings(name)
        check_entry((strings[1:] > strings[:-1]).all(), name)
        return strings

    def read_array(
        self, name: str, dtype: Any, *shape: int | None, allow_nonfinite: bool = False
    ) -> Array:
        """Read an array of `shape` as `dtype`. Its values must be finite unless `gaps` is true."""
        header = self._document["arrays"][name]
        check_entry(header["type"] in _ALLOWED_DTYPES, name)
        content = _read_member(self._zip_file, f"{name}.bin")
        array = np.frombuffer(content, header["type"]).reshape(header["shape"])
        check_entry(array.ndim == len(shape) and array.dtype.kind == np.dtype(dtype).kind, name)
        for expected_length, length in zip(shape, array.shape, strict=True):
            check_entry(expected_length in (None, length), name)
        # An empty array could declare any length on its other axes without storing a byte.
        check_entry(array.size > 0 or 0 in shape or array.ndim == 1, name)
        check_entry(allow_nonfinite or np.isfinite(array).all(), name)
        return array.astype(dtype)

    def read_indices(self, name: str, length: int | None, stop: int, minimum: int = 0) -> Array:
        """Read `length` integers in [minimum, stop), which kernels use without bounds checks."""
        indices = self.read_array(name, np.int64, length)
        check_entry(((indices >= minimum) & (indices < stop)).all(), name)
        return indices

    def read_matrix(self, name: str, n_rows: int, n_columns: int) -> DenseOrSparse:
        """Read a float matrix of shape (n_rows, n_columns), dense or CSR as it was written."""
        if name in self._document["arrays"]:
            return self.read_array(name, float, n_rows, n_columns)
        data = self.read_array(f"{name}_data", float, None)
        indices = self.read_indices(f"{name}_indices", len(data), n_columns)
        indptr = self.read_indices(f"{name}_indptr", n_rows + 1, len(data) + 1)
        check_entry((np.diff(indptr) >= 0).all(), name)
        return sparse.csr_array((data, indices, indptr), (n_rows, n_columns))


def _read_member(zip_file: zipfile.ZipFile, name: str) -> bytes:
    # A compressed member could decompress to any size.
    check_entry(zip_file.getinfo(name).compress_type == zipfile.ZIP_STORED, name)
    return zip_file.read(name)


def _parse_document(content: bytes) -> Any:
    # json recurses until the C stack is full, allocating a container at each level.
    syntax = np.frombuffer(_JSON_STRING.sub(b"", content), np.uint8)
    depth_changes = np.isin(syntax, list(b"[{")).astype(np.int8) - np.isin(syntax, list(b"]}"))
    max_depth = depth_changes.cumsum(dtype=np.int32).max(initial=0)
    check_entry(max_depth <= _MAX_NESTING_DEPTH, _DOCUMENT_NAME)
    return json.loads(content.decode())


def check_entry(is_valid: object, name: str) -> None:
    """Raise `CorruptModelError` for the entry `name` unless `is_valid` is truthy."""
    if not is_valid:
        raise CorruptModelError(name)
