"""The error cells and merged ranges of an xlsx sheet.

fastexcel does not expose merged ranges, and reports error cells only with pyarrow installed.
"""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

_BLOCK_BYTES = 4 << 20
_WORKBOOK_PART = "xl/workbook.xml"
_ERROR_CELL_PATTERN = re.compile(
    rb'<(?:\w+:)?c\b(?=[^>]* t="e")[^>]* r="([A-Z]+)(\d+)"[^>]*(?<!/)>'
    rb"(?:<(?:\w+:)?f\b[^>]*>(?:[^<]*</(?:\w+:)?f>)?|\s)*<(?:\w+:)?v>([^<]+)"
)
_MERGED_RANGE_PATTERN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')


@dataclass(frozen=True)
class SheetMarkup:
    """Properties of a sheet's cells, by 0-based column index.

    Attributes
    ----------
    errors : dict of int to dict
        The text of each error cell, such as "#DIV/0!", by 0-based row index.
    merged_ranges : dict of int to list of range
        The 0-based rows of each merged range that starts in the column.
    """

    errors: dict[int, dict[int, str]] = field(default_factory=dict)
    merged_ranges: dict[int, list[range]] = field(default_factory=dict)


def read_sheet_markup(path: Path, sheet_name: str) -> SheetMarkup:
    """Scan the XML of a sheet. The result is empty for a workbook in another format."""
    markup = SheetMarkup()
    for block in _read_sheet_blocks(path, sheet_name):
        if b' t="e"' in block:
            for letters, row, text in _ERROR_CELL_PATTERN.findall(block):
                markup.errors.setdefault(_parse_column(letters), {})[int(row) - 1] = text.decode()
        for letters, first_row, last_row in _MERGED_RANGE_PATTERN.findall(block):
            rows = range(int(first_row) - 1, int(last_row))
            markup.merged_ranges.setdefault(_parse_column(letters), []).append(rows)
    return markup


def _read_sheet_blocks(path: Path, sheet_name: str) -> Iterator[bytes]:
    """Yield the XML of a sheet in blocks that end between rows."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK_PART not in archive.namelist():
            return
        with archive.open(_find_sheet_part(archive, sheet_name)) as stream:
            remainder = b""
            while content := stream.read(_BLOCK_BYTES):
                block, _, remainder = (remainder + content).rpartition(b"row>")
                yield block
            yield remainder


def _find_sheet_part(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the name of the archive member that stores a sheet."""
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK_PART)).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(
        item.attrib["Target"] for item in relationships if item.get("Id") == relationship_id
    )
    part = "xl/" + target.removeprefix("/").removeprefix("xl/")
    # Part names are case-insensitive.
    return next(name for name in archive.namelist() if name.lower() == part.lower())


def _parse_column(letters: bytes) -> int:
    """Convert column letters such as AB to a 0-based index."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
