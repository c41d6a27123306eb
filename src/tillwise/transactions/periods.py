"""Divide a range of days into calendar periods."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tillwise.errors import InputError, format_option
from tillwise.options import Period
from tillwise.runtime.array_types import Array

MAX_PERIODS = 400

_MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "half": 6, "year": 12}
# The day number of 1970-01-05.
_FIRST_MONDAY = 4


@dataclass(frozen=True)
class Periods:
    """Consecutive calendar periods. Days are counted from 1970-01-01."""

    names: list[str]
    starts: Array
    """Shape (n_periods + 1,): each period's first day, then the day after the last period."""
    first_day: int
    last_day: int

    @classmethod
    def from_day_range(cls, first_day: int, last_day: int, period: Period) -> Self:
        """Return the periods that cover `first_day` to `last_day`. Weeks start on Monday."""
        if period == "week":
            starts = np.arange(first_day - (first_day - _FIRST_MONDAY) % 7, last_day + 8, 7)
            names = [str(day) for day in starts[:-1].astype("datetime64[D]")]
        else:
            step = _MONTHS_PER_PERIOD[period]
            first_month, last_month = (
                np.array([first_day, last_day], "datetime64[D]").astype("datetime64[M]").astype(int)
            )
            months = np.arange(first_month - first_month % step, last_month + step + 1, step)
            starts = months.astype("datetime64[M]").astype("datetime64[D]").astype(int)
            names = [_format_period_name(month, period) for month in months[:-1].tolist()]
        if not 2 <= len(names) <= MAX_PERIODS:
            hint = (
                f"a shorter {format_option('period')}"
                if len(names) < 2
                else f"a longer {format_option('period')}, or {format_option('since')}"
            )
            dates = " to ".join(str(np.datetime64(day, "D")) for day in (first_day, last_day))
            raise InputError(
                f"The lines span {len(names):,} {period}(s), from {dates}, and tracking takes 2 to "
                f"{MAX_PERIODS}. Use {hint}."
            )
        return cls(names, starts, first_day, last_day)

    def locate_days(self, days: Array) -> Array:
        """Return the period index of each of `days`."""
        period_indices: Array = np.searchsorted(self.starts, days, "right") - 1
        return period_indices

    @property
    def max_length(self) -> int:
        """The length of the longest period, in days."""
        return int(np.diff(self.starts).max())


def _format_period_name(months_since_epoch: int, period: Period) -> str:
    years_since_epoch, month_index = divmod(months_since_epoch, 12)
    suffixes = {
        "month": f"-{month_index + 1:02}",
        "quarter": f"-Q{month_index // 3 + 1}",
        "half": f"-H{month_index // 6 + 1}",
        "year": "",
    }
    return f"{1970 + years_since_epoch}{suffixes[period]}"
