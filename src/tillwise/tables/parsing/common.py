"""Null tokens, errors and format resolution that the parsers share."""

from collections.abc import Callable
from typing import Literal

import polars as pl

_NULL_TOKENS = ["", "-", "--", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]

type FormatResolver = Callable[[str | None, str | None], str | None]
"""Maps the format observed in some values, and a default, to the format of their whole column."""


def resolve_locally(observed: str | None, default: str | None) -> str | None:
    """Resolve the format of values that are a whole column. This is a `FormatResolver`."""
    return observed or default


class ParseError(Exception):
    """A value cannot be parsed. `Table` converts this to an `InputError` with the location.

    Parameters
    ----------
    index : int
        The index of the value in the parsed series.
    problem : str
        The message that follows the value, such as "is not a date". It may use `format_option`.
    """

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


def normalize_unicode(strings: pl.Series, form: Literal["NFC", "NFD", "NFKC"]) -> pl.Series:
    """Normalize `strings`, skipping the ASCII ones, which polars would process at length."""
    is_ascii = (strings.str.len_bytes() == strings.str.len_chars()).fill_null(True)
    if is_ascii.all():
        return strings
    return strings.zip_with(is_ascii, strings.set(is_ascii, None).str.normalize(form))


def normalize_strings(strings: pl.Series) -> pl.Series:
    """Apply NFKC, strip and lowercase `strings`, and replace tokens such as "n/a" by null."""
    strings = normalize_unicode(strings, "NFKC").str.strip_chars().str.to_lowercase()
    return strings.set(strings.is_in(_NULL_TOKENS).fill_null(False), None)


def raise_if_any(is_invalid: pl.Series, problem: str) -> None:
    """Raise a `ParseError` for the first true element of `is_invalid`, if there is one."""
    if is_invalid.any():
        raise ParseError(is_invalid.arg_true()[0], problem)
