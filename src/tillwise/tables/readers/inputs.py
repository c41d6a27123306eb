"""One opened file or data frame, which can be split into batches or sampled repeatedly."""

import codecs
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import polars as pl

from tillwise.options import ReadOptions
from tillwise.tables.chunk import TableChunk
from tillwise.tables.readers.csv import CsvBatch, sample_csv, split_csv
from tillwise.tables.readers.dataframes import (
    FrameBatch,
    build_typed_chunk,
    compute_row_ranges,
    read_parquet_shape,
)
from tillwise.tables.readers.file_formats import detect_file_format
lazy from tillwise.tables.readers.excel import read_workbook

_MAX_WINDOW_ROWS = 1500


class ChunkReader(Protocol):
    """A picklable reference to some rows of one source."""

    def read_chunks(self) -> Iterator[TableChunk]:
        """Yield the rows."""


class Input:
    """A file or a data frame. It is one source, except that a zip archive is one per member."""

    source_count = 1
    headers: frozenset[str] | None = None
    """The column names, or None if only reading all rows gives them."""

    def split(self, single_block: bool) -> Sequence[tuple[int, ChunkReader]]:
        """Return the readers of all rows, each with the index of its source in this input."""
        raise NotImplementedError

    def read_sample(self, max_rows: int) -> list[TableChunk]:
        """Return all rows, or about `max_rows` in windows, with `source_index` as in `split`."""
        raise NotImplementedError


class CsvInput(Input):
    """A delimited file, compressed or not."""

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        self._path, self._read_options = path, read_options
        self._batches = split_csv(path, read_options, False)
        members = dict.fromkeys(batch.member for batch in self._batches)
        self._member_indices = {member: index for index, member in enumerate(members)}
        self.source_count = len(members)
        self.headers = frozenset({*batch.dialect.header.cells for batch in self._batches})

    def split(self, single_block: bool) -> list[tuple[int, CsvBatch]]:
        batches = split_csv(self._path, self._read_options, True) if single_block else self._batches
        return [(self._member_indices[batch.member], batch) for batch in batches]

    def read_sample(self, max_rows: int) -> list[TableChunk]:
        return [
            replace(chunk, source_index=self._find_member_index(chunk.name))
            for chunk in sample_csv(self._path, self._read_options, max_rows)
        ]

    def _find_member_index(self, chunk_name: str) -> int:
        # The chunk of a zip member is named "archive/member".
        return self._member_indices[chunk_name.partition("/")[2] or None]


class FrameInput(Input):
    """A Parquet file or a data frame, whose rows can be read from any index."""

    def __init__(self, name: str, source: Path | pl.DataFrame) -> None:
        self._name, self._source = name, source
        self._row_count, headers = (
            read_parquet_shape(source)
            if isinstance(source, Path)
            else (source.height, source.columns)
        )
        self._column_count = len(headers)
        self.headers = frozenset(headers)

    def split(self, single_block: bool) -> list[tuple[int, FrameBatch]]:
        row_ranges = compute_row_ranges(self._row_count, self._column_count, single_block)
        return [(0, self._select_rows(start, stop)) for start, stop in row_ranges]

    def read_sample(self, max_rows: int) -> list[TableChunk]:
        windows = _compute_windows(self._row_count, max_rows)
        return [*self._select_rows(start, stop).read_chunks() for start, stop in windows]

    def _select_rows(self, start: int, stop: int) -> FrameBatch:
        source = self._source if isinstance(self._source, Path) else self._source[start:stop]
        return FrameBatch(self._name, source, start, stop)


@dataclass
class WholeFileInput(Input):
    """A workbook or a JSON file. It is parsed on first use, which may be on a Dask worker."""

    path: Path
    read_options: ReadOptions
    is_workbook: bool

    def split(self, single_block: bool) -> list[tuple[int, ChunkReader]]:
        return [(0, self)]

    def read_chunks(self) -> Iterator[TableChunk]:
        """Yield the file as one chunk."""
        yield self._chunk

    def read_sample(self, max_rows: int) -> list[TableChunk]:
        windows = _compute_windows(self._chunk.frame.height, max_rows)
        return [self._chunk.slice_rows(start, stop) for start, stop in windows]

    @cached_property
    def _chunk(self) -> TableChunk:
        if self.is_workbook:
            return read_workbook(self.path, self.read_options)
        content = self.path.read_bytes().removeprefix(codecs.BOM_UTF8).lstrip()
        read_json = pl.read_json if content.startswith(b"[") else pl.read_ndjson
        return build_typed_chunk(self.path.name, read_json(content, infer_schema_length=None))


def open_file(path: Path, read_options: ReadOptions) -> Input:
    """Open `path` according to its format, which is delimited text by default."""
    file_format = detect_file_format(path)
    if file_format == "parquet":
        return FrameInput(path.name, path)
    if file_format in ("workbook", "json"):
        return WholeFileInput(path, read_options, is_workbook=file_format == "workbook")
    return CsvInput(path, read_options)


def _compute_windows(row_count: int, max_rows: int) -> list[tuple[int, int]]:
    """Return evenly spaced row ranges of up to `max_rows` in total, including both ends."""
    if row_count <= max_rows:
        return [(0, row_count)]
    window_count = max(2, math.ceil(max_rows / _MAX_WINDOW_ROWS))
    size = max_rows // window_count
    starts = (index * (row_count - size) // (window_count - 1) for index in range(window_count))
    return [(start, start + size) for start in starts]
