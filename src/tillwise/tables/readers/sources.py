"""The entry points that convert paths, directories and data frames to batches or a `Table`."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from tillwise.errors import InputError
from tillwise.options import ReadOptions, Source, project_options
from tillwise.tables.chunk import TableChunk
from tillwise.tables.readers.csv import ChunkBoundaryError
from tillwise.tables.readers.dataframes import convert_to_polars
from tillwise.tables.readers.directories import DataFile, expand_path
from tillwise.tables.readers.inputs import ChunkReader, FrameInput, Input, open_file
from tillwise.tables.table import Table

SAMPLE_ROWS = 12_000
_MAX_SAMPLED_FILES = 8
# The sample of a delimited file can fall short of the requested row count by up to this much.
_SAMPLE_MARGIN_ROWS = 10_000


@dataclass(frozen=True)
class Batch:
    """A picklable reference to some rows, which any thread or machine can read.

    Attributes
    ----------
    reader : ChunkReader
        Reads the rows.
    file : DataFile or None
        Their file, or None for a data frame.
    source_index : int
        The index of their file, zip member or data frame.
    """

    reader: ChunkReader
    file: DataFile | None
    source_index: int


@dataclass(frozen=True)
class _IndexedInput:
    """An input, with its file and the index of its first source."""

    input: Input
    file: DataFile | None
    first_source_index: int

    def split(self, single_block: bool) -> list[Batch]:
        with _translate_read_errors(self.file.path if self.file else None):
            return [
                Batch(reader, self.file, self.first_source_index + index)
                for index, reader in self.input.split(single_block)
            ]

    def read_sample(self, max_rows: int) -> list[TableChunk]:
        with _translate_read_errors(self.file.path if self.file else None):
            return [
                _attach_source(chunk, self.file, self.first_source_index + chunk.source_index)
                for chunk in self.input.read_sample(max_rows)
            ]


class DataSource:
    """Opened files and data frames, which can be read any number of times. See `open_source`.

    Attributes
    ----------
    source_count : int
        The number of files, zip members and data frames.
    """

    def __init__(self, inputs: Sequence[_IndexedInput], read_options: ReadOptions) -> None:
        self._inputs, self._read_options = inputs, read_options
        self._is_splittable = True
        self.source_count = sum(item.input.source_count for item in inputs)

    def process[Result](
        self, process_batches: Callable[[list[Batch]], Result], whole_files: bool = False
    ) -> Result:
        """Split the rows into batches, and return ``process_batches(batches)``.

        With `whole_files`, each file or data frame is one chunk. If a file was split inside a
        quoted cell, the call is repeated that way.
        """
        if self._is_splittable and not whole_files:
            try:
                return process_batches(self._split(single_block=False))
            except ChunkBoundaryError:
                self._is_splittable = False
        return process_batches(self._split(single_block=True))

    def read_all(self) -> Table:
        """Return all rows."""
        chunks = self.process(lambda batches: [*read_batch(batch) for batch in batches])
        return self._build_table(chunks)

    def read_sample(self) -> Table:
        """Return all rows if there are at most `SAMPLE_ROWS`, or else about that many.

        Each chunk is a window of contiguous rows. The windows are in file order, are spread
        evenly over the input, and do not depend on the batch size.
        """
        if len(self._inputs) == 1:
            return self._build_table(self._inputs[0].read_sample(SAMPLE_ROWS))
        chunks: list[TableChunk] = []
        remaining_rows, first_index = SAMPLE_ROWS, 0
        for index, item in enumerate(self._inputs):
            if remaining_rows == SAMPLE_ROWS:
                # The first input with rows determines the headers.
                first_index = index
            input_chunks = item.read_sample(remaining_rows + _SAMPLE_MARGIN_ROWS)
            chunks += input_chunks
            remaining_rows -= sum(chunk.frame.height for chunk in input_chunks)
            if remaining_rows < 0:
                selected = _select_sampled_inputs(self._inputs[first_index:])
                chunks = [*item.read_sample(SAMPLE_ROWS // len(selected)) for item in selected]
                break
        return self._build_table(chunks)

    def _split(self, single_block: bool) -> list[Batch]:
        return [*item.split(single_block) for item in self._inputs]

    def _build_table(self, chunks: list[TableChunk]) -> Table:
        non_empty_chunks = [chunk for chunk in chunks if chunk.frame.height]
        table = Table.from_chunks(non_empty_chunks or chunks, self._read_options)
        if not non_empty_chunks:
            raise make_empty_table_error(table.name)
        return table


def open_source(
    source: Source, read_options: ReadOptions, frame_name: str = "the data"
) -> DataSource:
    """Resolve the files of `source` and convert its data frames, once for all later reads.

    The parameters are those of `read_table`.
    """
    read_options = project_options(read_options, ReadOptions)
    inputs: list[_IndexedInput] = []
    source_count = 0
    for opened_input, file in _open_inputs(source, read_options, frame_name):
        inputs.append(_IndexedInput(opened_input, file, source_count))
        source_count += opened_input.source_count
    if not inputs:
        raise InputError("No file was given.")
    return DataSource(inputs, read_options)


def read_table(source: Source, read_options: ReadOptions, frame_name: str = "the data") -> Table:
    """Read a whole source into memory.

    Parameters
    ----------
    source : path, data frame, or list of these
        The files, directories and data frames to concatenate.
    read_options : ReadOptions
        The encoding, sheet, decimal mark and date order.
    frame_name : str
        What messages call a data frame, which has no file name.

    Returns
    -------
    Table
        At least one row, with no column parsed yet.
    """
    return open_source(source, read_options, frame_name).read_all()


def read_batch(batch: Batch) -> Iterator[TableChunk]:
    """Yield the chunks of `batch`, with their source index, path and any partition columns."""
    with _translate_read_errors(batch.file.path if batch.file else None):
        for chunk in batch.reader.read_chunks():
            yield _attach_source(chunk, batch.file, batch.source_index)


def make_empty_table_error(source_name: str) -> InputError:
    """Return the error for a source that has a header and no rows."""
    return InputError(f"{source_name} is empty: it has no rows below its header.")


def _open_inputs(
    source: Source, read_options: ReadOptions, frame_name: str
) -> Iterator[tuple[Input, DataFile | None]]:
    visited_paths: set[Path] = set()
    for item in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(item, str | os.PathLike):
            yield FrameInput(frame_name, convert_to_polars(item, frame_name)), None
            continue
        with _translate_read_errors(Path(item)):
            files = expand_path(Path(item).expanduser())
        for file in files:
            resolved_path = file.path.resolve()
            if resolved_path in visited_paths:
                raise InputError(f"{file.path} is given twice, so its lines would count twice.")
            visited_paths.add(resolved_path)
            # A worker on another machine has a different working directory.
            path = file.path.absolute()
            with _translate_read_errors(path):
                opened_input = open_file(path, read_options)
            yield opened_input, replace(file, path=path)


def _select_sampled_inputs(inputs: Sequence[_IndexedInput]) -> list[_IndexedInput]:
    """Select evenly spaced inputs, and any whose extra columns those would not reveal."""
    last_index = len(inputs) - 1
    indices = {step * last_index // (_MAX_SAMPLED_FILES - 1) for step in range(_MAX_SAMPLED_FILES)}
    sampled_headers = {*(inputs[index].input.headers or ()) for index in indices}
    for index, item in enumerate(inputs):
        headers = item.input.headers or frozenset()
        if not headers <= sampled_headers and len(indices) < 2 * _MAX_SAMPLED_FILES:
            indices.add(index)
            sampled_headers |= headers
    return [inputs[index] for index in sorted(indices)]


def _attach_source(chunk: TableChunk, file: DataFile | None, source_index: int) -> TableChunk:
    """Set the chunk's source index and path, and add a column for each partition value."""
    if file is None:
        return replace(chunk, source_index=source_index)
    columns = [
        pl.lit(value, pl.String).alias(key)
        for key, value in file.partition_values.items()
        if key not in chunk.frame.columns
    ]
    frame = chunk.frame.with_columns(columns) if columns else chunk.frame
    return replace(chunk, frame=frame, path=file.path.resolve(), source_index=source_index)


@contextmanager
def _translate_read_errors(path: Path | None) -> Iterator[None]:
    """Convert I/O, decompression and polars errors to an `InputError` that names the file."""
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{path.name if path else 'The data'} cannot be read: {cause}.") from None
