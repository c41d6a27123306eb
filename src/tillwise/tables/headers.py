"""Normalization, matching and deduplication of column names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from tillwise.errors import InputError

MAX_COLUMNS = 20_000


@lru_cache(4096)
def normalize_header(header: str) -> str:
    """Case-fold `header` and remove its spaces and punctuation, unless nothing would remain."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold()) or header


@lru_cache(4096)
def split_header(header: str) -> tuple[str, ...]:
    """Return the words of `header` in lower case, without accents.

    Words end at punctuation and at a change of case, so "KundenID" gives ("kunden", "id").
    """
    text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return tuple(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).casefold()))


def match_headers(headers: Sequence[str], name: object) -> list[str]:
    """Return the exact match for `name`, or else all headers that match after normalization."""
    name = str(name)
    if name in headers:
        return [name]
    return [header for header in headers if normalize_header(header) == normalize_header(name)]


def make_unique_headers(cells: Iterable[object]) -> list[str]:
    """Collapse whitespace, name blank headers by position, and number the duplicates."""
    headers: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        base_name = " ".join(str("" if cell is None else cell).split()) or f"column {position}"
        header, occurrence = base_name, 1
        while header in headers:
            occurrence += 1
            header = f"{base_name} ({occurrence})"
        headers[header] = None
    return list(headers)


def check_column_count(source_name: str, column_count: int) -> None:
    """Raise an `InputError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{source_name} has {column_count:,} columns; the maximum is {MAX_COLUMNS:,}."
        )
