"""Arrow types that polars rejects or reads as bytes: fixed-offset time zones and UUIDs."""

import base64
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from uuid import UUID

import polars as pl

UUID_BYTES = 16

_UUID_GROUP_BOUNDARIES = (0, 8, 12, 16, 20, 32)
_OFFSET_PATTERN = r"([+-])(\d\d):?(\d\d)"
_SKIP_VALIDATION_VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_environment_lock = threading.RLock()


@contextmanager
def allow_offset_time_zones() -> Iterator[None]:
    """Let polars load a time zone such as +05:30, on which it otherwise raises or panics.

    An environment variable is its only switch for this.
    """
    with _environment_lock:
        was_set = _SKIP_VALIDATION_VARIABLE in os.environ
        os.environ.setdefault(_SKIP_VALIDATION_VARIABLE, "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ[_SKIP_VALIDATION_VARIABLE]


def has_offset_time_zone(parquet_path: Path) -> bool:
    """Return whether the Arrow schema of a Parquet file has an offset of a fractional hour."""
    with parquet_path.open("rb") as file:
        schema = base64.b64decode(pl.read_parquet_metadata(file).get("ARROW:schema", ""))
    # A FlatBuffers string lies between its 32-bit length and a null byte.
    return re.search(rb"\0[+-]\d\d:?(?!00)\d\d\0", schema) is not None


def localize_offset_time_zones(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace each datetime column that has a fixed offset by its naive local time."""
    for column in frame.get_columns():
        dtype = column.dtype
        if isinstance(dtype, pl.Datetime) and (
            match := re.fullmatch(_OFFSET_PATTERN, dtype.time_zone or "")
        ):
            sign, hours, minutes = match.groups()
            offset = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
            utc_times = column.to_physical().cast(pl.Datetime(dtype.time_unit))
            frame = frame.with_columns(utc_times + offset)
    return frame


def format_uuids(column: pl.Series) -> pl.Series:
    """Convert a column of UUIDs to their canonical text. Return any other column unchanged."""
    if column.dtype == pl.Object and all(isinstance(value, UUID | None) for value in column):
        return pl.Series(column.name, [value and str(value) for value in column], pl.String)
    # polars drops the UUID annotation, so only the length identifies the type.
    if column.dtype != pl.Binary or not (column.bin.size() == UUID_BYTES).all():
        return column
    digits = column.bin.encode("hex")
    groups = [
        digits.str.slice(start, stop - start).alias(str(start))
        for start, stop in pairwise(_UUID_GROUP_BOUNDARIES)
    ]
    joined = pl.DataFrame(groups).select(pl.concat_str(pl.all(), separator="-"))
    return joined.to_series().alias(column.name)
