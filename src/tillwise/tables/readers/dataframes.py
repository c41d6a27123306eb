"""Readers for typed sources: Parquet files, and pandas, polars or Arrow tables in memory."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.runtime.thread_pool import split_evenly
from tillwise.tables.chunk import TableChunk
from tillwise.tables.headers import check_column_count, make_unique_headers
from tillwise.tables.readers.arrow_types import (
    UUID_BYTES,
    allow_offset_time_zones,
    format_uuids,
    has_offset_time_zone,
    localize_offset_time_zones,
)

BLOCK_CELLS = 6_000_000


@dataclass(frozen=True)
class FrameBatch:
    """A row range of a Parquet file or a data frame.

    Attributes
    ----------
    name : str
        The name of the source, for messages.
    source : Path or polars.DataFrame
        The Parquet file, or a data frame that holds only the rows of the range.
    start, stop : int
        The row range in the whole source.
    """

    name: str
    source: Path | pl.DataFrame
    start: int
    stop: int

    def read_chunks(self) -> Iterator[TableChunk]:
        """Yield the rows as one chunk."""
        frame = self.source
        if isinstance(frame, Path):
            with _scan_parquet(frame) as scan:
                rows = scan.slice(self.start, self.stop - self.start).collect()
                frame = localize_offset_time_zones(rows)
        yield build_typed_chunk(self.name, frame, self.start)


def read_parquet_shape(path: Path) -> tuple[int, list[str]]:
    """Return the row count and the column names of a Parquet file."""
    with _scan_parquet(path) as scan:
        return scan.select(pl.len()).collect().item(), scan.collect_schema().names()


def compute_row_ranges(
    row_count: int, column_count: int, single_block: bool
) -> list[tuple[int, int]]:
    """Split rows into ranges of about `BLOCK_CELLS`, unless `single_block` is true."""
    if single_block or not row_count:
        return [(0, row_count)]
    return split_evenly(row_count, BLOCK_CELLS / column_count)


def build_typed_chunk(name: str, frame: pl.DataFrame, row_offset: int = 0) -> TableChunk:
    """Build a chunk from typed rows that start at the index `row_offset` of their source."""
    columns = [*_expand_vector_column(_normalize_dtype(column)) for column in frame]
    check_column_count(name, len(columns))
    headers = make_unique_headers(column.name for column in columns)
    frame = pl.DataFrame(
        [column.alias(header) for column, header in zip(columns, headers, strict=True)]
    )
    line_numbers = range(row_offset + 1, row_offset + frame.height + 1)
    return TableChunk(name, frame, line_numbers, default_decimal="point")


@contextmanager
def _scan_parquet(path: Path) -> Iterator[pl.LazyFrame]:
    with allow_offset_time_zones() if has_offset_time_zone(path) else nullcontext():
        yield pl.scan_parquet(path, glob=False)


def _normalize_dtype(column: pl.Series) -> pl.Series:
    return column.cast(pl.Categorical) if column.dtype == pl.Enum else format_uuids(column)


def _expand_vector_column(column: pl.Series) -> list[pl.Series]:
    """Expand equal-length float lists, such as embeddings, to one column for each dimension."""
    if (
        isinstance(column.dtype, pl.List | pl.Array)
        and column.dtype.inner.is_float()
        and len(column)
    ):
        vectors = column.cast(pl.List(pl.Float64))
        lengths = vectors.list.len()
        if lengths.n_unique() == 1 and lengths[0]:
            dimensions = vectors.explode().to_numpy().reshape(len(vectors), -1).T
            return [
                pl.Series(f"{column.name} {position}", values)
                for position, values in enumerate(dimensions, 1)
            ]
    return [column]


def convert_to_polars(data: Any, name: str) -> pl.DataFrame:
    """Convert an in-memory table, which messages call `name`. This consumes an Arrow stream."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        with allow_offset_time_zones() if isinstance(data, pl.LazyFrame) else nullcontext():
            return localize_offset_time_zones(data.lazy().collect())
    if hasattr(data, "iloc"):
        return _convert_pandas_frame(
            data if data.ndim == 2 else data.to_frame(data.name or "count")
        )
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return pl.DataFrame(data, make_unique_headers([None] * data.shape[1]), orient="row")
    if hasattr(data, "__arrow_c_stream__"):
        with allow_offset_time_zones():
            return localize_offset_time_zones(pl.DataFrame(data))
    raise InputError(
        f"Cannot read {name} from a {type(data).__name__}. "
        "Give a path, or a pandas, polars or Arrow table."
    )


def _convert_pandas_frame(frame: Any) -> pl.DataFrame:
    """Convert column by column, which needs no pyarrow and accepts columns of mixed types."""
    index_names = [
        name for name in frame.index.names if name is not None and name not in frame.columns
    ]
    if index_names:
        frame = frame.reset_index(index_names)
    headers = make_unique_headers(frame.columns)
    return pl.DataFrame(
        {
            header: _convert_pandas_column(column)
            for header, (_, column) in zip(headers, frame.items(), strict=True)
        }
    )


def _convert_pandas_column(column: Any) -> pl.Series:
    arrow_type = getattr(column.dtype, "pyarrow_dtype", None)
    if getattr(arrow_type, "extension_name", None) == "arrow.uuid":
        return pl.Series(column.array.__arrow_array__())
    if getattr(column.dtype if arrow_type is None else arrow_type, "tz", None):
        column = column.dt.tz_localize(None)
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[ms]"))
    if column.dtype.kind == "f":
        return pl.Series(column.to_numpy(na_value=float("nan")), nan_to_null=True)
    if column.dtype.kind in "iu" and not column.hasnans:
        return pl.Series(column.to_numpy())
    if getattr(column.dtype, "storage", None) == "pyarrow" and column.dtype.type is str:
        return pl.Series(column.array.__arrow_array__())
    if len(column) and all(isinstance(value, list | np.ndarray) for value in column):
        return pl.Series([list(value) for value in column], strict=False)
    is_hashable = all(isinstance(value, Hashable) for value in column.head(10_000).dropna()[:100])
    codes, unique_values = (column if is_hashable else column.map(str)).factorize()
    # pandas encodes a missing value as -1, which selects the appended null.
    strings = pl.Series([*map(_format_value, unique_values), None], dtype=pl.String)
    is_categorical = column.dtype.name.startswith(("category", "dictionary"))
    return (strings.cast(pl.Categorical) if is_categorical else strings).gather(codes)


def _format_value(value: object) -> str:
    if isinstance(value, bytes) and len(value) == UUID_BYTES:
        return str(UUID(bytes=value))
    return f"{value:.0f}" if isinstance(value, float) and value % 1 == 0 else str(value)
