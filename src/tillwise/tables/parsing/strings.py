"""Conversion of a column of any dtype to strings or to normalized ids."""

import unicodedata
from collections.abc import Callable

import polars as pl

from tillwise.tables.parsing.common import raise_if_any

EMAIL_PATTERN = r"^\S+@\S+\.\w+$"

# A spreadsheet keeps only the leading digits of a long id, and writes it as 6.93217E+12.
_TRUNCATED_ID_PATTERN = r"^\d(?:[.,]\d+)?[eE]\+\d\d$"


def convert_to_strings(values: pl.Series) -> pl.Series:
    """Cast `values` to stripped NFC strings, with null for NaN and for blank values.

    The formula ``="001"``, with which exports protect leading zeros, becomes ``001``.
    """
    is_text = values.dtype in (pl.String, pl.Categorical, pl.Enum)
    if values.dtype.is_float():
        # pandas converts an integer column to floats if any value is missing.
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    strings = values.cast(pl.String).str.strip_chars()
    if is_text:
        # One search of the joined text is faster than a test of each value.
        text = strings.str.join("").item()
        if '="' in text:
            strings = strings.str.replace(r'^="\s*([^"]*?)\s*"$', "$1")
        if not unicodedata.is_normalized("NFC", text):
            strings = strings.str.normalize("NFC")
    return strings.replace("", None) if (strings == "").any() else strings


def convert_to_ids(values: pl.Series, resolve_any: Callable[[bool], bool]) -> pl.Series:
    """Cast `values` to strings that are equal for the same id in any file.

    Parameters
    ----------
    values : polars.Series
        A column, or one batch of it.
    resolve_any : callable
        Maps whether any of `values` has a fractional part to whether any in the column has.

    Raises
    ------
    ParseError
        If an id has lost digits to floating-point rounding.
    """
    if values.dtype.is_integer():
        return values.cast(pl.String)
    problem = "is an id that lost its last digits as a number. Export the column again as text"
    if values.dtype.is_float():
        significand_bits = 24 if values.dtype == pl.Float32 else 53
        raise_if_any(values.abs().fill_nan(0) > 2.0**significand_bits, problem)
    strings = convert_to_strings(values)
    if values.dtype.is_decimal():
        strings = strings.str.replace(r"\.0+$", "")
    text = strings.str.join("").item()
    if not any(character in text for character in ".+'"):
        return strings
    # A spreadsheet marks digits as text with a leading apostrophe.
    strings = strings.str.replace(r"^'(\d+)$", "$1")
    raise_if_any(strings.str.contains(_TRUNCATED_ID_PATTERN), problem)
    # 17850.0 is an integer that pandas wrote, unless the column also has codes such as 90.750.
    if not resolve_any(strings.str.contains(r"^-?\d+\.(?:[1-9]|\d\d+)$").any()):
        strings = strings.str.replace(r"^(-?\d+)\.0$", "$1")
    # Email addresses identify the same customer in any letter case.
    return strings.str.to_lowercase().zip_with(strings.str.contains(EMAIL_PATTERN), strings)
