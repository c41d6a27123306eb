"""A multilingual date parser that infers the order of day, month and year for each file."""

import re
from datetime import date
from functools import partial

import polars as pl

from tillwise.errors import format_option
from tillwise.tables.format_inference import FormatInference
from tillwise.tables.parsing.common import ParseError, normalize_strings, raise_if_any
from tillwise.tables.parsing.date_order import (
    DATE_ORDERS,
    DAY_FIRST,
    MONTH_FIRST,
    YEAR_FIRST,
    OrderEvidence,
    format_stored_order,
    get_file_orders,
    get_stored_order,
    parse_stored_order,
)
from tillwise.tables.parsing.placeholder_dates import (
    PLACEHOLDER_PATTERN,
    SPREADSHEET_EPOCH,
    mask_placeholder_dates,
)
from tillwise.tables.parsing.strings import convert_to_strings

# English, German, French, Spanish, Portuguese, Italian and Dutch. Japanese numbers its months.
_MONTH_PREFIXES = [
    "j[aä]n|ene|gen",
    "feb|f[ée]v",
    "m[aä]r|maa|maer|mr[zt]",
    "apr|avr|abr",
    "ma[yig]|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|ao[uû]|ago",
    "sep|set",
    "o[cktu]t",
    "nov",
    "de[cz]|déc|dic",
]
# "mar" is left out, because it abbreviates both March and Tuesday.
_WEEKDAY_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun|die|mit|don|fre|sam|son|lun|marte|mardi|mer|jeu|ven|dim"
    r"|mi[eé]|jue|vie|s[aá]b|dom|gio|seg|ter|qua|qui|sex|maand|din|woe|vri|zat|zon)\p{L}*"
    r"(?:-feira)?)[.,]* *"
)
_END = r"(?:\D|$)"
_YEAR = r"(?<y>\d{4}|\d\d)"
_MONTH_NAME = r"(?<name>\p{L}{3,})"
_UNAMBIGUOUS_PATTERNS = [
    rf"^{_YEAR}年 ?(?<m>\d\d?)月 ?(?<d>\d\d?){_END}",
    rf"^(?<y>\d{{4}})[-/.年] ?(?<m>\d\d?)[-/.月] ?(?<d>\d\d?){_END}",
    r"^(?<y>(?:19|20)\d\d)(?<m>\d\d)(?<d>\d\d)(?:[t ]|\d{4}$|\d{6}$|$)",
    rf"^(?<d>\d\d?)(?:st|nd|rd|th|er|\.?[o°])?[-/. ]*(?:de )?{_MONTH_NAME}[-/., ]*(?:del? )?"
    rf"{_YEAR}{_END}",
    rf"^{_MONTH_NAME}[-/. ]*(?<d>\d\d?)(?:st|nd|rd|th)?[-/, ]+{_YEAR}{_END}",
    r"^(?<y>\d{4})[-/年](?<m>\d\d?)月?$",
]
_SEPARATOR = r"(?:[-/]|\. ?)"
_PATTERN_BY_ORDER = {
    DAY_FIRST: rf"^(?<d>\d\d?){_SEPARATOR}(?<m>\d\d?){_SEPARATOR}{_YEAR}{_END}",
    MONTH_FIRST: rf"^(?<m>\d\d?){_SEPARATOR}(?<d>\d\d?){_SEPARATOR}{_YEAR}{_END}",
    YEAR_FIRST: rf"^(?<y>\d\d){_SEPARATOR}(?<m>\d\d?){_SEPARATOR}(?<d>\d\d?){_END}",
}
# These forms are year first only if the user says so.
_EXPLICIT_YEAR_FIRST_PATTERNS = [
    rf"^(?<y>\d\d)[-/. ]*{_MONTH_NAME}[-/. ]*(?<d>\d\d?){_END}",
    r"^(?<y>\d\d)(?<m>\d\d)(?<d>\d\d)$",
]
_SERIAL_OFFSET = (SPREADSHEET_EPOCH - date(1970, 1, 1)).days
# The serial number of 9999-12-31.
_MAX_SERIAL = 2_958_465
_YEAR_RANGE = (1900, 2100)
_MAX_DAY_NUMBER = 10_000


def match_dates(strings: pl.Series) -> pl.Series:
    """Return whether each string has the form of a date, valid or not; null for a null token."""
    pattern = "|".join(
        re.sub(r"\?<\w+>", "?:", date_pattern)
        for date_pattern in [*_UNAMBIGUOUS_PATTERNS, _PATTERN_BY_ORDER[DAY_FIRST]]
    )
    pattern = pattern.replace(r"\p{L}{3,}", rf"(?:{'|'.join(_MONTH_PREFIXES)})\p{{L}}*")
    return _normalize_dates(strings).str.contains(pattern)


def parse_dates(
    values: pl.Series,
    order: str | None,
    inference: FormatInference | None = None,
    header: str = "",
    files: pl.Series | None = None,
) -> pl.Series:
    """Parse typed and formatted dates, spreadsheet serial dates and Unix timestamps.

    Parameters
    ----------
    values : polars.Series
        A column, or one batch of it.
    order : {"day-first", "month-first", "year-first"} or None
        The order that the user specified for dates such as 01/02/26. Inferred if None.
    inference : FormatInference or None
        Reconciles decisions with the column's other batches, and holds the default order.
    header : str
        The name of the column in `inference`.
    files : polars.Series of String or None
        The key of each value's file. None means that all values are from one file.

    Returns
    -------
    polars.Series of Date
        The dates without their time of day, with null for a null token or a placeholder.

    Raises
    ------
    ParseError
        If a value is not a date, or the order is ambiguous or inconsistent within a file.
    """
    inference = inference or FormatInference()
    if values.dtype in (pl.Date, pl.Datetime):
        return mask_placeholder_dates(values.dt.date(), None, inference, header)
    strings = _normalize_dates(convert_to_strings(values))
    numbers = strings.cast(pl.Float64, strict=False)
    _check_bare_years(numbers, inference, header)
    dates = _parse_numeric_dates(numbers)
    is_serial = dates.is_not_null()
    explicit_patterns = _EXPLICIT_YEAR_FIRST_PATTERNS if order == YEAR_FIRST else []
    for pattern in [*explicit_patterns, *_UNAMBIGUOUS_PATTERNS]:
        if dates.null_count() > strings.null_count():
            dates = dates.fill_null(_extract_dates(strings, pattern))
    if dates.null_count() > strings.null_count():
        files = pl.repeat("", len(strings), eager=True) if files is None else files
        unparsed = strings.set(dates.is_not_null(), None)
        dates = dates.fill_null(_parse_ordered_dates(unparsed, files, order, inference, header))
    return mask_placeholder_dates(dates, is_serial, inference, header)


def _parse_ordered_dates(
    strings: pl.Series,
    files: pl.Series,
    order: str | None,
    inference: FormatInference,
    header: str,
) -> pl.Series:
    """Parse dates such as 01/02/26 in the order of their file. Dotted dates have their own."""
    candidates = pl.DataFrame(
        {name: _extract_dates(strings, pattern) for name, pattern in _PATTERN_BY_ORDER.items()}
    ).with_columns(file=files, is_dotted=strings.str.contains(r"^\d+\."))
    candidates = candidates.with_row_index().filter(strings.is_not_null())
    invalid_rows = candidates.filter(pl.all_horizontal(pl.col(DATE_ORDERS).is_null()))
    if len(invalid_rows):
        raise ParseError(invalid_rows["index"][0], "is not a date")

    groups = candidates.partition_by("file", "is_dotted", as_dict=True)
    for (file, is_dotted), group in groups.items():
        records = [_summarize_order(file, group[name]) for name in DATE_ORDERS]
        inference.add_evidence(_get_order_key(header, is_dotted), records)
    dates = pl.repeat(None, len(strings), dtype=pl.Date, eager=True)
    for (file, is_dotted), group in groups.items():
        orders = _resolve_orders(file, is_dotted, order, inference, header)
        try:
            _check_orders(group, orders, is_specified=order is not None)
        except ParseError as error:
            raise ParseError(group["index"][error.index], str(error)) from None
        dates.scatter(group["index"], group[orders[0]])
    return dates


def _get_order_key(header: str, is_dotted: bool) -> tuple[str, str]:
    return "dotted_date_order" if is_dotted else "date_order", header


def _summarize_order(file: str, dates: pl.Series) -> OrderEvidence:
    days = dates.drop_nulls().to_physical().to_numpy()
    limits = (int(days.min()), int(days.max())) if len(days) else (None, None)
    return OrderEvidence(file, dates.name, dates.null_count(), *limits)


def _resolve_orders(
    file: str, is_dotted: bool, order: str | None, inference: FormatInference, header: str
) -> tuple[str, ...]:
    """Return the possible orders of `file`, and record the column's order for a model."""
    if order:
        inference.set_format("dates", header, format_stored_order(order, is_dotted))
        return (order,)
    key = _get_order_key(header, is_dotted)
    default = parse_stored_order(inference.get_default("dates", header), is_dotted)
    stored_order = inference.decide(
        key, partial(get_stored_order, default=default, is_dotted=is_dotted)
    )
    inference.set_format("dates", header, stored_order)
    orders: tuple[str, ...] = inference.decide(
        key, partial(get_file_orders, file=file, default=default, is_dotted=is_dotted)
    )
    return orders


def _check_orders(candidates: pl.DataFrame, orders: tuple[str, ...], is_specified: bool) -> None:
    """Raise a `ParseError` unless all of `orders` give the same valid dates."""
    dates = candidates[orders[0]]
    reason = f"{format_option('dates')} specifies" if is_specified else "the others are"
    raise_if_any(dates.is_null(), f"is not a {orders[0]} date, as {reason}")
    fields = " or ".join(f"the {order.removesuffix('-first')}" for order in orders)
    options = " or ".join(format_option("dates", order) for order in orders)
    for order in orders[1:]:
        raise_if_any(
            dates != candidates[order], f"could have {fields} first. Say which with {options}"
        )


def _check_bare_years(numbers: pl.Series, inference: FormatInference, header: str) -> None:
    """Raise a `ParseError` for a number such as 2026, unless the column counts days from 1."""
    is_year = numbers.is_between(*_YEAR_RANGE)
    key = ("day_numbers", header)
    if (numbers.is_between(1, _MAX_DAY_NUMBER) & ~is_year).any():
        inference.add_evidence(key, [True])
    if is_year.any() and not inference.decide(key, any):
        raise_if_any(
            is_year, f"is a year, not a date. Name a column of dates with {format_option('date')}"
        )


def _normalize_dates(strings: pl.Series) -> pl.Series:
    strings = normalize_strings(strings).str.replace(_WEEKDAY_PATTERN, "")
    return strings.set(strings.str.contains(PLACEHOLDER_PATTERN).fill_null(False), None)


def _parse_numeric_dates(numbers: pl.Series) -> pl.Series:
    """Parse spreadsheet serial dates, Unix seconds and Unix milliseconds, by their magnitude."""
    number = pl.lit(numbers)
    epoch_days = (
        pl.when(number.is_between(0, 80_000) | (number.floor() == _MAX_SERIAL))
        .then(number + _SERIAL_OFFSET)
        .when(number.is_between(1e8, 1e10))
        .then(number / 86_400)
        .when(number.is_between(5e11, 1e13))
        .then(number / 86_400_000)
    )
    return pl.select(epoch_days.floor().cast(pl.Int32).cast(pl.Date)).to_series()


def _extract_dates(strings: pl.Series, pattern: str) -> pl.Series:
    """Build dates from the groups y, m or name, and d of `pattern`; null if there is no match."""
    groups = strings.str.extract_groups(pattern).struct.unnest()
    year = pl.col("y").cast(pl.Int32, strict=False)
    century = pl.when(pl.col("y").is_in(["0000", "0001"]) | (year >= 100)).then(0)
    year += century.when(year < 70).then(2000).otherwise(1900)
    month = pl.col("m")
    if "name" in groups.columns:
        month = pl.coalesce(
            pl.when(pl.col("name").str.contains(f"^(?:{prefixes})")).then(month_number)
            for month_number, prefixes in enumerate(_MONTH_PREFIXES, 1)
        )
    day = pl.col("d") if "d" in groups.columns else pl.lit(1)
    iso_dates = pl.concat_str(year.cast(pl.String).str.zfill(4), month, day, separator="-")
    return groups.select(iso_dates.str.to_date("%Y-%m-%d", strict=False)).to_series()
