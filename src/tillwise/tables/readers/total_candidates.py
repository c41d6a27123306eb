"""A fast search for the rows that have the form of a total: blank cells, a label and numbers."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import starmap

import polars as pl

from tillwise.tables.readers.header_detection import Row, drop_blank_cells

MAX_FOOTER_ROWS = 2

# Labels that are not also the names of products.
_EXPLICIT_LABELS = (
    r"(?:grand|sub|sous)[ -]?tota(?:ls?|le|al|ux)|total g[eé]n[eé]ral|total geral"
    r"|totale (?:complessivo|generale|parziale)|eindtotaal|gesamt(?:summe|ergebnis|betrag)"
    r"|(?:zwischen|end|teil)(?:summe|ergebnis)|総?合計|総計|小計|集計"
)
_AMBIGUOUS_LABELS = r"tota(?:ls?|les?|al|ux|is)|sum|summe|gesamt|ergebnis|somme|suma|soma|somma|計"
_KEYWORD = rf"(?P<keyword>(?P<explicit>{_EXPLICIT_LABELS})|{_AMBIGUOUS_LABELS})"
_LABEL_PATTERNS = [
    re.compile(rf"\W*{_KEYWORD}(?![^\W\d])(?P<rest>.*)"),
    # Japanese has no space between the name of a group and the keyword.
    re.compile(rf"(?P<rest>.*?)(?:\b|(?=[総合小集計])){_KEYWORD}\W*"),
]
# Every label contains one of these.
_LABEL_STEMS = ["tota", "sum", "som", "gesamt", "ergebnis", "計"]
_NUMBER_PATTERN = (
    r"^[-−▲△(+\s]*(?:[A-Z]{0,2}\p{Sc}|\\|[A-Z]{3}\s)?[-\s]*"
    r"([0-9][0-9.,'’\s]*)(?:\p{Sc}|円|[A-Z]{3})?[-)\s]*$"
)
_MIN_ROWS_TO_SKIP_COLUMN = 1000
_SAMPLE_ROWS = 20


@dataclass(frozen=True)
class Label:
    """A cell such as "Total", "North Total" or "Total Yogurt".

    Attributes
    ----------
    column_index : int
        The column of the cell.
    keyword : str
        The word for "total".
    is_explicit : bool
        Whether the keyword is one such as "subtotal", which is not the name of a product.
    is_bare : bool
        Whether the cell has nothing else, except for a remark such as "(24 lines)".
    """

    column_index: int
    keyword: str
    is_explicit: bool
    is_bare: bool


@dataclass(frozen=True)
class Candidate:
    """A row that may be a total.

    Attributes
    ----------
    row_index : int
        The index of the row in its block.
    label : Label or None
        The label, or None for a last row that has only numbers.
    numbers : tuple of float or None
        The value of each cell that is a number.
    blank_columns : frozenset of int
        The indices of the blank cells.
    """

    row_index: int
    label: Label | None
    numbers: tuple[float | None, ...]
    blank_columns: frozenset[int]


def find_candidates(
    frame: pl.DataFrame, is_last: bool, may_have_empty_strings: bool = True
) -> list[Candidate]:
    """Return the candidates in a block of string cells. `is_last` is whether it ends the file.

    If every blank cell is known to be null, the search need not read the strings.
    """
    if frame.width < 2 or not frame.height:
        return []
    tail = range(frame.height)[-MAX_FOOTER_ROWS - 1 :] if is_last else range(0)
    indices = sorted(
        {
            *_find_keyword_rows(frame, may_have_empty_strings),
            *filter(lambda i: _has_gap(frame.row(i)), tail),
        }
    )
    if not indices:
        return []
    rows, candidates = frame[indices], []
    for index, row, numbers in zip(indices, rows.rows(), parse_amounts(rows).rows(), strict=True):
        blanks = frozenset(i for i, cell in enumerate(row) if not drop_blank_cells([cell]))
        texts = {i: cell for i, cell in enumerate(row) if i not in blanks and numbers[i] is None}
        # Besides its label, a total may name its group. A sale has more text or fewer blank cells.
        if len(texts) > min(2, len(blanks)) or len(texts) + len(blanks) == len(row):
            continue
        label = next(filter(None, starmap(_parse_label, texts.items())), None)
        if label or (not texts and index in tail and _dominates_block(frame, index, numbers)):
            candidates.append(Candidate(index, label, numbers, blanks))
    return candidates


def parse_amounts(frame: pl.DataFrame) -> pl.DataFrame:
    """Parse each cell on its own, with null for text. Three digits after a mark are thousands.

    Unlike `parse_numbers`, this accepts mixed columns and does not depend on the other rows.
    """
    cell = pl.first()
    digits = cell.str.extract(_NUMBER_PATTERN).str.replace_all(r"['’\s]", "")
    magnitude = (
        digits.str.replace(r"^(0)[.,](\d+)$|[.,](\d{1,2}|\d{4,})$", "${1}_${2}${3}")
        .str.replace_all("[.,]", "")
        .str.replace("_", ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    amount = pl.when(cell.str.contains("[-−▲△(]")).then(-magnitude).otherwise(magnitude)
    columns = []
    for column in frame:
        values = column.drop_nulls().unique()
        amounts = values.to_frame().select(amount).to_series()
        parsed = column.replace_strict(values, amounts, default=None, return_dtype=pl.Float64)
        columns.append(parsed.cast(pl.Float64, strict=False))
    return pl.DataFrame(columns)


def _has_gap(row: Row) -> bool:
    return len(drop_blank_cells(row)) < len(row)


def _find_keyword_rows(frame: pl.DataFrame, may_have_empty_strings: bool) -> list[int]:
    """Return the indices of the rows that have a blank cell and a stem of a label."""
    is_padded = any(cell and cell != cell.strip() for cell in frame.row(0))
    # An unused column would select every row.
    column_indices = [
        index
        for index, null_count in enumerate(frame.null_count().row(0))
        if null_count < max(frame.height, _MIN_ROWS_TO_SKIP_COLUMN)
    ]
    columns = [pl.nth(index) for index in column_indices]
    blank_masks = {}
    for index in column_indices:
        column = frame.to_series(index)
        if is_padded or may_have_empty_strings:
            column = column.str.strip_chars() if is_padded else column
            mask = (column.str.len_bytes() == 0).fill_null(True)
        else:
            mask = column.is_null()
        if mask.any():
            blank_masks[index] = mask
    if not blank_masks:
        return []
    has_gap, *other_masks = blank_masks.values()
    has_two_gaps = has_gap & False
    for mask in other_masks:
        has_gap, has_two_gaps = has_gap | mask, has_two_gaps | (has_gap & mask)
    has_many_nulls = sum(frame.null_count().row(0)) >= _MIN_ROWS_TO_SKIP_COLUMN
    text_columns = _find_text_columns(frame) if has_many_nulls else []
    if len(text_columns) > 1:
        # A row with two text cells and one blank cell, such as an anonymous sale, is not a total.
        has_gap = has_two_gaps
        for index in blank_masks.keys() & text_columns[:2]:
            has_gap |= blank_masks[index]
    indices = has_gap.arg_true()
    if indices.is_empty():
        return []
    has_stem = pl.any_horizontal(
        column.str.contains_any(_LABEL_STEMS, ascii_case_insensitive=True) for column in columns
    )
    return indices.filter(frame[indices].select(has_stem).to_series()).to_list()


def _find_text_columns(frame: pl.DataFrame) -> list[int]:
    """Return the columns whose first cells are all text, those with the fewest nulls first."""
    is_number = frame.head(_SAMPLE_ROWS).select(
        pl.all().str.contains(rf"{_NUMBER_PATTERN}|^\s*$").fill_null(True).any()
    )
    indices = [index for index, has_number in enumerate(is_number.row(0)) if not has_number]
    return sorted(indices, key=frame.null_count().row(0).__getitem__)


def _parse_label(column_index: int, cell: str) -> Label | None:
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    text = re.sub(r"(?<=[総合小]) (?=[合計])", "", text)
    for pattern in _LABEL_PATTERNS:
        if match := pattern.fullmatch(text):
            is_bare = re.fullmatch(r"\W*|\s*[(:].*", match["rest"]) is not None
            return Label(column_index, match["keyword"], bool(match["explicit"]), is_bare)
    return None


def _dominates_block(frame: pl.DataFrame, index: int, numbers: tuple[float | None, ...]) -> bool:
    """Return whether each of `numbers` is large enough to be the sum of its column."""
    return all(
        2 * abs(number) >= abs(parse_amounts(frame[:index, [column]]).sum().item())
        for column, number in enumerate(numbers)
        if number is not None
    )
