"""How much of each period the lines cover."""

from dataclasses import dataclass

import numpy as np

from tillwise.options import TransactionOptions
from tillwise.runtime.array_types import Array
from tillwise.transactions.line_selection import is_in_date_range
from tillwise.transactions.periods import Periods

# A closure on one day of every week is a sixth of the gaps, so this quantile includes it.
_USUAL_GAP_QUANTILE = 0.9
# Holidays, such as 1 January, may take about one day a month.
_HOLIDAY_SHARE = 1 / 30


@dataclass(frozen=True)
class PeriodCoverage:
    first_day: str
    last_day: str
    """The part of the period within the range of the purchases, as YYYY-MM-DD."""
    is_partial: bool


def compute_coverage(
    periods: Periods, daily_basket_counts: Array, options: TransactionOptions
) -> list[PeriodCoverage]:
    """Return the coverage of each period.

    A period is partial if `options.since` or `options.until` cuts it, or if the purchases miss
    more days at one of its ends than the shop is usually closed for. `daily_basket_counts` has
    one element for each day from `periods.first_day` to `periods.last_day`.
    """
    gaps = np.diff(np.flatnonzero(daily_basket_counts)) - 1
    # A few gaps are no evidence of a routine, so a single one is never the quantile.
    usual_gap = np.quantile(np.append(gaps, 0), _USUAL_GAP_QUANTILE, method="lower")
    tolerance = max(usual_gap, round(_HOLIDAY_SHARE * periods.max_length))

    bounds = np.array([periods.starts[:-1], periods.starts[1:] - 1])
    covered_bounds = bounds.clip(periods.first_day, periods.last_day)
    is_cut = ~is_in_date_range(bounds.astype("datetime64[D]"), options)
    is_partial = (is_cut | (np.abs(covered_bounds - bounds) > tolerance)).any(axis=0)
    first_days, last_days = covered_bounds.astype("datetime64[D]").astype(str).tolist()
    return list(map(PeriodCoverage, first_days, last_days, is_partial.tolist(), strict=True))
