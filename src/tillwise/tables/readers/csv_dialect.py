"""Detection of a delimited file's encoding, delimiter and header row."""

import csv
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import chardet

from tillwise.errors import InputError
from tillwise.options import ReadOptions
from tillwise.tables.headers import check_column_count
from tillwise.tables.readers.header_detection import Header, detect_header, drop_blank_cells
from tillwise.tables.readers.text_file import TextFile

MAX_CELL_LENGTH = 10_000_000

# With gb18030 or cp1251 in this list, chardet misreads short cp1252 files.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932"]
_DELIMITERS = "\t;,|"
# The ASCII unit separator does not occur in text, so each line is read as one cell.
_SINGLE_COLUMN_DELIMITER = "\x1f"
_SAMPLE_BYTES = 4 << 20
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Dialect:
    """The format of a delimited file.

    Attributes
    ----------
    encoding : str
        The name of the text codec.
    delimiter : str
        The character between cells.
    header : Header
        The column names.
    header_line_count : int
        The number of title and header lines before the data.
    has_cr_line_endings : bool
        Whether some lines end in a carriage return alone, as on classic Mac OS.
    """

    encoding: str
    delimiter: str
    header: Header
    header_line_count: int
    has_cr_line_endings: bool

    @property
    def is_utf_8(self) -> bool:
        return self.encoding.lower().replace("-", "").startswith("utf8")

    @property
    def default_decimal(self) -> str | None:
        """The decimal mark that the delimiter implies, if any."""
        return "point" if self.delimiter in (",", _SINGLE_COLUMN_DELIMITER) else None


def detect_dialect(file: TextFile, read_options: ReadOptions) -> Dialect:
    """Detect the dialect from the start of a file. The result is cached until the file changes."""
    return _detect_dialect(file, file.get_version(), read_options.encoding, read_options.no_header)


@lru_cache(1024)
def _detect_dialect(
    file: TextFile, _version: tuple[int, ...], encoding: str | None, no_header: bool
) -> Dialect:
    encoding = encoding or _detect_encoding(file)
    increase_field_size_limit()
    with file.open_text(encoding) as stream:
        lines = [stream.readline().removeprefix("\ufeff"), *islice(stream, 5 * _SAMPLE_ROWS)]
    try:
        delimiter = _detect_delimiter(lines)
    except csv.Error:
        raise InputError(
            f"{file.name} has a cell of over {MAX_CELL_LENGTH:,} characters, or an unclosed quote."
        ) from None
    rows = _parse_sample_rows(lines, delimiter)
    if not any("".join(row).strip() for row in rows):
        raise InputError(f"{file.name} is empty.")
    if not no_header and _is_basket_list(rows):
        raise InputError(
            f"{file.name} has no header row and a varying number of cells in each row, like a list "
            "of baskets. One row must be one line of a purchase: write a header row, then one row "
            "for each product bought, with its receipt or customer."
        )
    header = detect_header(rows, no_header)
    check_column_count(file.name, len(header.cells))
    # A quoted title or header cell can span several lines.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    list(islice(reader, header.data_index))
    has_cr_line_endings = any(line.endswith("\r") for line in lines)
    return Dialect(encoding, delimiter, header, reader.line_num, has_cr_line_endings)


def increase_field_size_limit() -> None:
    """Let the `csv` module, whose limit is process-wide, read cells of `MAX_CELL_LENGTH`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))


def _detect_encoding(file: TextFile) -> str:
    with file.open_binary() as stream:
        sample = stream.read(_SAMPLE_BYTES)
    encoding = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    if encoding is None:
        raise InputError(f"{file.name} is not a text file. Use CSV, xlsx, Parquet or JSON Lines.")
    # ASCII is a subset of UTF-8, and other characters may follow the sample.
    return encoding.replace("ascii", "utf-8")


def _parse_sample_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _SAMPLE_ROWS))


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives the most rows of equal width; the widest wins a tie."""

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _parse_sample_rows(lines, delimiter) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    delimiter = max(_DELIMITERS, key=score_delimiter)
    consistent_row_count, _ = score_delimiter(delimiter)
    if not consistent_row_count:
        return _SINGLE_COLUMN_DELIMITER
    widths = [len(row) for row in _parse_sample_rows(lines, delimiter) if row]
    # In a single column of free text, an occasional comma is not a delimiter.
    is_delimited = widths[0] > 1 or 2 * consistent_row_count >= len(widths)
    return delimiter if is_delimited else _SINGLE_COLUMN_DELIMITER


def _is_basket_list(rows: list[list[str]]) -> bool:
    """Return whether rows vary in width and the first one's cells recur, unlike column names."""
    first_row, *other_rows = rows = [row for row in rows if drop_blank_cells(row)]
    widths = Counter(map(len, rows))
    if len(widths) < 3 or max(widths.values()) > 0.6 * len(rows):
        return False
    # An equal row may be a title or a header that is repeated on each page.
    values = {cell for row in other_rows if row != first_row for cell in row}
    cells = drop_blank_cells(first_row)
    return 2 * sum(cell in values for cell in cells) >= len(cells)
