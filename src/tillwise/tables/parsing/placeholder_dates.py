"""Dates that systems write in place of a missing date."""

from datetime import date

import polars as pl

from tillwise.tables.format_inference import FormatInference

SPREADSHEET_EPOCH = date(1899, 12, 30)
PLACEHOLDER_PATTERN = (
    r"^(?:0{1,4}[-/.]00?[-/.]0{1,4}|1900[-/.]0?1[-/.]00?|(?:00?[-/.]0?1|0?1[-/.]00?)[-/.]1900"
    r"|9999[-/.]99[-/.]99|99[-/.]99[-/.]9999"
    r"|0{8}|0{14}|9{8}|9999(?:1231|0101)|00010101|17530101|1899123[01]|19000100)(?:[t ]|$)"
)
"""Matches the placeholders that do not parse as dates, such as 0000-00-00 and 1900-01-00."""

_MINIMUM_DATES = [date(1753, 1, 1), SPREADSHEET_EPOCH, date(1899, 12, 31), date(1900, 1, 1)]
# Unix time 0 is on the previous day in time zones west of Greenwich.
_UNIX_EPOCH_DATES = [date(1969, 12, 31), date(1970, 1, 1)]
_MIN_FAR_FUTURE_DATE = date(2099, 12, 31)
_MIN_RECENT_DATE = date(1990, 1, 1)


def mask_placeholder_dates(
    dates: pl.Series, is_serial: pl.Series | None, inference: FormatInference, header: str
) -> pl.Series:
    """Replace placeholders in `dates` by null.

    `is_serial` marks the values that were written as numbers, since day 1 is not a placeholder.
    Unix time 0 and serial 0 are placeholders only if all other dates of the column are recent.
    """
    is_minimum = dates.is_in(_MINIMUM_DATES) | (dates.dt.year() <= 1)
    if is_serial is not None:
        is_minimum &= ~is_serial
    dates = dates.set((is_minimum | (dates >= _MIN_FAR_FUTURE_DATE)).fill_null(False), None)

    is_epoch = dates.is_in([SPREADSHEET_EPOCH, *_UNIX_EPOCH_DATES]).fill_null(False)
    is_recent = dates.filter(~is_epoch).drop_nulls() >= _MIN_RECENT_DATE
    key = ("recent_dates", header)
    inference.add_evidence(key, is_recent.unique())
    if is_epoch.any() and inference.decide(key, _are_all_true):
        return dates.set(is_epoch, None)
    return dates


def _are_all_true(evidence: frozenset[bool]) -> bool:
    return evidence == {True}
