"""A block-wise reader for plain or compressed delimited files. Every cell is read as a string."""

import io
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, NamedTuple

from tillwise.errors import InputError
from tillwise.options import ReadOptions
from tillwise.tables.chunk import TableChunk
from tillwise.tables.readers.csv_cells import MalformedRowError, parse_cells
from tillwise.tables.readers.csv_dialect import Dialect, detect_dialect
from tillwise.tables.readers.table_detection import drop_total_rows, extract_table
from tillwise.tables.readers.text_file import TextFile, list_text_files
from tillwise.tables.readers.total_candidates import find_candidates
from tillwise.tables.readers.total_rows import TotalRows, find_block_totals, find_total_rows

BLOCK_BYTES = 30 << 20
_MAX_BOUNDARY_SEARCH_LINES = 1000
_READ_ALL = -1
_WINDOW_COUNT = 4
# Blocks are read by several threads, and only the first should scan the file for totals.
_TOTAL_SCAN_LOCK = threading.Lock()


class ChunkBoundaryError(Exception):
    """A block ended inside a quoted cell, so the file must be read without splitting."""


class _Block(NamedTuple):
    """Whole lines of a file as UTF-8, with their offset and whether they end the file."""

    offset: int
    content: bytes
    is_last: bool


@dataclass(frozen=True)
class CsvBatch:
    """A byte range of an uncompressed file, or the whole of any delimited file.

    Attributes
    ----------
    path : Path
        The file.
    dialect : Dialect
        Its format.
    start, stop : int
        The byte range. If `stop` is None, the whole file is decoded sequentially.
    block_size : int
        The number of characters in each block of a sequential read, or -1 for a single block.
    member : str or None
        The name of the entry, if `path` is a zip archive.
    boundaries : tuple of int
        The offsets that delimit all byte ranges of the file.
    """

    path: Path
    dialect: Dialect
    start: int = 0
    stop: int | None = None
    block_size: int = _READ_ALL
    member: str | None = None
    boundaries: tuple[int, ...] = ()

    @property
    def file(self) -> TextFile:
        return TextFile(self.path, self.member)

    def read_chunks(self) -> Iterator[TableChunk]:
        """Yield one chunk for each block."""
        # Unlike a loop variable, `map` does not keep a block in memory while its chunk is in use.
        yield from map(self._read_chunk, self._read_blocks())

    def _read_chunk(self, block: _Block) -> TableChunk:
        if block.offset == 0 and block.is_last:
            return self._parse_in_isolation(block)
        chunk = self._parse_block(block)
        if not find_candidates(chunk.frame, block.is_last, b'"' in block.content):
            return chunk
        # Whether a candidate is a total depends on the rows of other blocks.
        with _TOTAL_SCAN_LOCK:
            totals = _scan_total_rows(replace(self, start=0, stop=None), self.file.get_version())
        return drop_total_rows(chunk, totals.indices.get(block.offset, ()), totals.count)

    def _parse_in_isolation(self, block: _Block) -> TableChunk:
        """Parse a block, and drop the totals that its own rows confirm."""
        chunk = self._parse_block(block)
        return drop_total_rows(chunk, *find_block_totals(chunk.frame, block.is_last))

    def _read_blocks(self) -> Iterator[_Block]:
        encoding = self.dialect.encoding
        if self.stop is not None:
            with self.file.open_binary() as stream, self.file.translate_decoding_errors(encoding):
                stream.seek(self.start)
                content = stream.read(self.stop - self.start)
                content = content if self.dialect.is_utf_8 else content.decode(encoding).encode()
                yield _Block(self.start, content, not stream.read(1))
            return
        with self.file.open_text(encoding) as text_file:
            header_text = "".join(islice(text_file, self.dialect.header_line_count))
            offset, text = 0, header_text + text_file.read(self.block_size)
            while text:
                text += "".join(_read_to_row_boundary(text_file, self.dialect))
                next_text = text_file.read(self.block_size)
                if len(next_text) < self.block_size:
                    # A short last block could consist of footer rows only, so it is merged.
                    text, next_text = text + next_text, ""
                yield _Block(offset, text.encode(), not next_text)
                offset, text = offset + len(text), next_text

    def _parse_block(self, block: _Block) -> TableChunk:
        dialect, name = self.dialect, self.file.name
        get_line_offset = partial(self._count_lines_before, block.offset)
        is_first = block.offset == 0
        skip_lines = dialect.header_line_count if is_first else 0
        try:
            with self.file.translate_decoding_errors(dialect.encoding):
                body = parse_cells(block.content, dialect, skip_lines)
        except MalformedRowError as error:
            if error.ends_inside_quotes and not block.is_last:
                raise ChunkBoundaryError from None
            raise InputError(f"{name}, line {get_line_offset() + error.line}: {error}") from None
        chunk = extract_table(
            name,
            dialect.header,
            body,
            skip_lines + 1,
            get_line_offset,
            is_first=is_first,
            is_last=block.is_last,
        )
        notes = () if dialect.is_utf_8 else (f"{name} was read as {dialect.encoding}.",)
        return replace(chunk, default_decimal=dialect.default_decimal, notes=notes + chunk.notes)

    def _count_lines_before(self, offset: int) -> int:
        """Count the lines before `offset`. This rereads the file, so only messages call it."""
        line_ending = "\r" if self.dialect.has_cr_line_endings else "\n"
        # The offset of a byte range counts bytes, and Latin-1 has one character for each byte.
        encoding = self.dialect.encoding if self.stop is None else "latin-1"
        with self.file.open_text(encoding) as file:
            sizes = (min(BLOCK_BYTES, offset - start) for start in range(0, offset, BLOCK_BYTES))
            return sum(file.read(size).count(line_ending) for size in sizes)


def split_csv(path: Path, read_options: ReadOptions, single_block: bool) -> list[CsvBatch]:
    """Split a file at row boundaries into batches of about `BLOCK_BYTES`.

    A file that cannot be read from an arbitrary byte offset is one batch of several blocks. With
    `single_block`, any file is one batch of one block. Each member of a zip archive is a file.
    """
    batches = []
    for file in list_text_files(path):
        dialect = detect_dialect(file, read_options)
        if _is_seekable(file, dialect) and dialect.is_utf_8:
            file_size = path.stat().st_size
            count = 1 if single_block else math.ceil(file_size / BLOCK_BYTES)
            offsets = (file_size * index // count for index in range(1, count))
            boundaries = tuple(sorted({0, file_size, *_align_offsets(path, dialect, offsets)}))
            batches += [
                CsvBatch(path, dialect, start, stop, boundaries=boundaries)
                for start, stop in pairwise(boundaries)
            ]
        else:
            block_size = _READ_ALL if single_block else BLOCK_BYTES
            batches.append(CsvBatch(path, dialect, block_size=block_size, member=file.member))
    return batches


def sample_csv(path: Path, read_options: ReadOptions, max_rows: int) -> list[TableChunk]:
    """Read about `max_rows` rows, in up to four contiguous windows spread over a file.

    A file that has no more rows is read whole, and one that is not seekable from its start only.
    An error in the first window is raised; any other window that cannot be parsed is omitted.
    """
    chunks: list[TableChunk] = []
    for file in list_text_files(path):
        remaining_rows = max_rows - sum(chunk.frame.height for chunk in chunks)
        if chunks and remaining_rows <= 0:
            break
        batch = CsvBatch(path, detect_dialect(file, read_options), member=file.member)
        chunks += _sample_windows(batch, remaining_rows)
    return chunks


def _sample_windows(batch: CsvBatch, max_rows: int) -> list[TableChunk]:
    path, dialect = batch.path, batch.dialect
    with batch.file.open_binary() as stream:
        is_seekable = _is_seekable(batch.file, dialect)
        line_count = dialect.header_line_count + max_rows
        sample_bytes = sum(map(len, islice(stream, line_count))) if is_seekable else 0
    file_size = path.stat().st_size
    if not is_seekable:
        return [_read_head(batch, max_rows)]
    # The margin keeps the windows apart.
    if file_size <= 1.25 * sample_bytes:
        return list(replace(batch, stop=file_size).read_chunks())
    window_bytes = sample_bytes // _WINDOW_COUNT
    chunks = [_read_head(batch, max_rows // _WINDOW_COUNT)]
    previous_stop = 0
    for index in range(1, _WINDOW_COUNT):
        offset = (file_size - window_bytes) * index // (_WINDOW_COUNT - 1)
        start, stop = _align_offsets(path, dialect, [offset, offset + window_bytes])
        if previous_stop <= start < stop:
            window, previous_stop = replace(batch, start=start, stop=stop), stop
            with suppress(InputError, ChunkBoundaryError):
                chunks += map(window._parse_in_isolation, window._read_blocks())
    return chunks


def _read_head(batch: CsvBatch, line_count: int) -> TableChunk:
    """Parse about `line_count` lines, or more if the last of them is inside a quoted cell."""
    line_count += batch.dialect.header_line_count + 1
    with batch.file.open_text(batch.dialect.encoding) as stream:
        text = next_line = ""
        while True:
            text += next_line + "".join(islice(stream, line_count))
            text += "".join(_read_to_row_boundary(stream, batch.dialect))
            next_line = stream.readline()
            with suppress(ChunkBoundaryError):
                return batch._parse_in_isolation(_Block(0, text.encode(), not next_line))
            line_count *= 2


@lru_cache(16)
def _scan_total_rows(batch: CsvBatch, _version: tuple[int, ...]) -> TotalRows:
    """Find the totals in the file of `batch`, with one block in memory at a time."""
    batches = [replace(batch, start=start, stop=stop) for start, stop in pairwise(batch.boundaries)]
    return find_total_rows(
        (block.offset, part._parse_block(block).frame, block.is_last)
        for part in batches or [batch]
        for block in part._read_blocks()
    )


def _is_seekable(file: TextFile, dialect: Dialect) -> bool:
    """Return whether a line can be found from any byte offset, by searching for a line feed."""
    is_ascii_compatible = "a\n".encode(dialect.encoding).endswith(b"a\n")
    return is_ascii_compatible and not (file.is_compressed or dialect.has_cr_line_endings)


def _align_offsets(path: Path, dialect: Dialect, offsets: Iterable[int]) -> Iterator[int]:
    """Advance each byte offset to a row boundary below the header."""
    with path.open("rb") as binary_file:
        header_bytes = sum(map(len, islice(binary_file, dialect.header_line_count)))
        for offset in offsets:
            start = binary_file.seek(max(offset, header_bytes))
            # Latin-1 has one character for each byte, so string lengths are byte counts.
            text_file = io.TextIOWrapper(binary_file, "latin-1", newline="")
            line_bytes = sum(map(len, _read_to_row_boundary(text_file, dialect)))
            text_file.detach()
            yield start + line_bytes


def _read_to_row_boundary(file: IO[str], dialect: Dialect) -> Iterator[str]:
    """Yield the rest of the current line, then lines until one looks like a complete row."""
    delimiter_count = len(dialect.header.cells) - 1
    yield file.readline()
    for line in islice(file, _MAX_BOUNDARY_SEARCH_LINES):
        yield line
        if line.count('"') % 2 == 0 and line.count(dialect.delimiter) >= delimiter_count:
            return
