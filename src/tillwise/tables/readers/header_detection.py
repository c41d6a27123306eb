"""Detection of the header among the first rows of a grid of cells."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from tillwise.tables.headers import normalize_header

NUMBER_PATTERN = re.compile(r"\s*-?[\d.,]*\d([eE][-+]?\d+)?\s*")

_QUALTRICS_METADATA_PATTERN = re.compile(r"""\s*\{\s*["']ImportId["']\s*:""")
_SURVEYMONKEY_PLACEHOLDERS = {"Response", "Open-Ended Response"}

type Row = Sequence[str | None]


@dataclass(frozen=True)
class Header:
    """The column names of a table, and where its data starts.

    Attributes
    ----------
    cells : tuple of str
        One name for each column, empty if the column has none.
    data_index : int
        The number of title and header rows before the data.
    is_missing : bool
        Whether the table was detected to have no header row.
    """

    cells: tuple[str, ...]
    data_index: int
    is_missing: bool = False


def detect_header(rows: Sequence[Row], no_header: bool) -> Header:
    """Detect the header in the first `rows` of a table. With `no_header`, all rows are data."""
    if no_header:
        return Header(("",) * max(map(len, rows)), 0)
    if len(rows) > 1 and _is_surveymonkey_header(rows[0], rows[1]):
        return Header(_join_header_rows(rows[0], rows[1]), 2)
    index = _find_header_index(rows)
    cells = tuple(cell or "" for cell in rows[index])
    if _is_data_row(cells):
        return Header(("",) * len(cells), index, is_missing=True)
    return Header(cells, index + 1 + _count_qualtrics_rows(cells, rows[index + 1 : index + 3]))


def drop_blank_cells(row: Row) -> list[str]:
    """Return the cells that are not null, empty or whitespace."""
    return [cell for cell in row if cell and not cell.isspace()]


def _find_header_index(rows: Sequence[Row]) -> int:
    """Return the index of the first row with about the modal number of non-blank cells.

    Title rows have far fewer.
    """
    cell_counts = [len(drop_blank_cells(row)) for row in rows]
    frequencies = Counter(filter(None, cell_counts))
    if not frequencies:
        return 0
    modal_count, _ = frequencies.most_common(1)[0]
    min_count = max(min(2, modal_count), 0.6 * modal_count)
    candidates = [index for index, count in enumerate(cell_counts) if count >= min_count]
    # A line such as "Printed:, 3 May" can be as wide as a narrow table, but a gap follows it.
    for index in candidates[:5]:
        if cell_counts[index] >= modal_count or index + 1 in candidates:
            return index
    return candidates[0]


def _is_data_row(row: Row) -> bool:
    """Return whether most cells are numbers, other than consecutive ones such as years."""
    cells = drop_blank_cells(row)
    numbers = [cell.strip() for cell in cells if NUMBER_PATTERN.fullmatch(cell)]
    integers = [int(cell) for cell in numbers if cell.isdigit()]
    is_consecutive = len(integers) == len(numbers) > 1 and all(
        current == previous + 1 for previous, current in pairwise(integers)
    )
    return 2 * len(numbers) > len(cells) and not is_consecutive


def _count_qualtrics_rows(header: Sequence[str], rows: Sequence[Row]) -> int:
    """Count the rows of question texts and import ids that Qualtrics writes below `header`."""
    for count, row in enumerate(rows, 1):
        cells = drop_blank_cells(row)
        if cells and all(map(_QUALTRICS_METADATA_PATTERN.match, cells)):
            return count
    # If the import ids were deleted, the question texts still spell out the standard fields.
    pairs = zip(header, rows[0] if rows else (), strict=False)
    return int(any(pair == ("ResponseId", "Response ID") for pair in pairs))


def _is_surveymonkey_header(questions: Row, choices: Row) -> bool:
    """Return whether `choices` is a second header row, which is blank under the respondent id."""
    if not drop_blank_cells(questions[:1]) or drop_blank_cells(choices[:1]):
        return False
    names = {normalize_header(cell) for cell in drop_blank_cells(questions[:2])}
    has_placeholder = not _SURVEYMONKEY_PLACEHOLDERS.isdisjoint(choices)
    return (
        names == {"respondentid", "collectorid"}
        or ("respondentid" in names and has_placeholder)
        or "Open-Ended Response" in choices
    )


def _join_header_rows(questions: Row, choices: Row) -> tuple[str, ...]:
    """Name each column "question - choice". A question is written above its first choice only."""
    names, question = [], ""
    for cell, choice in zip_longest(questions, choices):
        question = cell or question
        if choice and choice not in _SURVEYMONKEY_PLACEHOLDERS:
            names.append(f"{question} - {choice}")
        else:
            names.append(cell or "")
    return tuple(names)
