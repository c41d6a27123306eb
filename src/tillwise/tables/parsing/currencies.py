"""The currency of each row, from a currency column, the amount's text or a header."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from tillwise.tables.categorical import Categorical
from tillwise.tables.headers import split_header
from tillwise.tables.parsing.common import normalize_strings
from tillwise.tables.parsing.currency_symbols import (
    AMBIGUOUS_SIGNS,
    CURRENCY_BY_ALIAS,
    CURRENCY_CODES,
    LEADING_CODE_PATTERN,
    MAJOR_CODES,
    SIGN_PATTERN,
    TRAILING_CODE_PATTERN,
)
from tillwise.tables.parsing.strings import convert_to_strings
from tillwise.tables.table import Table

# In a header, these codes are more often words, unless they are in capitals within brackets.
_WORD_CODES = frozenset(
    {"AMD", "BAM", "BOB", "COP", "GEL", "IRR", "MAD", "MOP", "PEN", "RON", "RUB", "TRY"}
)
_HEADER_SIGN_PATTERN = r"(?:\b[A-Za-z]{1,2})?[$¥]|[€£฿₠-⃀]|円|(?<=[(\[])元|\b(?i:kr|zł|kč|euros?)\b"


def read_currencies(
    table: Table, value_header: str | None, currency_header: str | None
) -> Categorical | None:
    """Return the currency of each row: a code, an ambiguous sign such as "$", or missing.

    Parameters
    ----------
    table : Table
        The rows.
    value_header : str or None
        The column of amounts. Its signs and codes apply to rows without a currency cell.
    currency_header : str or None
        The column of currency codes, signs or names.

    Returns
    -------
    Categorical or None
        None if there is no `currency_header` and no amount has a sign or a code.
    """
    if currency_header is None:
        return _read_amount_currencies(table, value_header)
    column = table.parse_categorical(currency_header)
    currencies = _normalize_categories(
        column.rename_categories(normalize_strings(column.categories))
    )
    if currencies.is_valid.all():
        return currencies
    fallback = _read_amount_currencies(table, value_header)
    return currencies if fallback is None else currencies.fill_missing(fallback)


def find_header_currency(header: str) -> str | None:
    """Return the currency in a header such as "Amount (EUR)", "sales_usd" or "Betrag €"."""
    header = unicodedata.normalize("NFKC", header)
    codes = {word.upper() for word in split_header(header)} & CURRENCY_CODES
    names = [
        code
        for code in codes
        if code not in _WORD_CODES or re.search(rf"[(\[]{code}[)\]]|[a-z][ _]{code}$", header)
    ]
    names += re.findall(_HEADER_SIGN_PATTERN, header)
    currencies = merge_currencies(names)
    return currencies[0] if len(currencies) == 1 else None


def is_same_currency(written: str, requested: str) -> bool:
    """Return whether two codes, signs or names can be one currency, as "$" and "cad" can."""
    first, second = normalize_currency(written), normalize_currency(requested)
    return (
        first == second
        or second in AMBIGUOUS_SIGNS.get(first, ())
        or first in AMBIGUOUS_SIGNS.get(second, ())
    )


def merge_currencies(names: Iterable[str]) -> list[str]:
    """Return the sorted distinct currencies. A sign merges into the only code that it fits."""
    currencies = {normalize_currency(name) for name in names}
    return sorted(
        currency
        for currency in currencies
        if len(currencies.intersection(AMBIGUOUS_SIGNS.get(currency, ()))) != 1
    )


def normalize_currency(name: str) -> str:
    """Return the code or ambiguous sign for `name`, or `name` in upper case if it is unknown."""
    key = unicodedata.normalize("NFKC", name).strip().lower().removesuffix(".")
    return CURRENCY_BY_ALIAS.get(key, key.upper())


def _read_amount_currencies(table: Table, header: str | None) -> Categorical | None:
    if header is None or table.is_numeric(header):
        return None
    values, inverse = table.get_unique_values(header)
    if not values.cast(pl.String).str.contains(r"[^0-9.,\- ]").any():
        return None
    strings = convert_to_strings(values).str.normalize("NFKC")
    # A code takes precedence over a sign, as in "$10 CAD".
    names = (
        strings.str.extract(f"(?i)({'|'.join(sorted(MAJOR_CODES))})")
        .fill_null(strings.str.extract(LEADING_CODE_PATTERN, 1))
        .fill_null(strings.str.extract(TRAILING_CODE_PATTERN, 2))
        .fill_null(strings.str.extract(SIGN_PATTERN, 0))
        # The null token \N is not a yen sign.
        .set(normalize_strings(strings).is_null(), None)
    )
    if not names.count():
        return None
    return _normalize_categories(Categorical.from_strings(names)).take(inverse)


def _normalize_categories(column: Categorical) -> Categorical:
    names = [normalize_currency(name) for name in column.categories]
    return column.rename_categories(pl.Series(names, dtype=pl.String))
