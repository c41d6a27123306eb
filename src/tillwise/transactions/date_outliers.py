"""Find the range of real dates, outside which a date is a typing error or a placeholder."""

import numpy as np

from tillwise.runtime.array_types import Array

# (days of silence, largest share of the lines) that mark the lines beyond a gap as outliers. A late
# outlier would be everyone's reference for recency, whereas old sparse history is common.
_EARLY_RULES = [(10 * 365, 0.25), (5 * 365, 0.01)]
_LATE_RULES = [(5 * 365, 0.25), (300, 0.01)]


def find_valid_day_range(days: Array, line_counts: Array) -> tuple[int, int] | None:
    """Return the first and last plausible day, or None if all `days` are plausible.

    `days` are sorted and distinct, and `line_counts` has the number of lines on each.
    """
    if len(days) < 2:
        return None
    gaps = np.diff(days)
    share_before = line_counts.cumsum()[:-1] / line_counts.sum()

    def find_cuts(rules: list[tuple[int, float]], outer_shares: Array) -> Array:
        is_cut = [(gaps > length) & (outer_shares <= share) for length, share in rules]
        return np.flatnonzero(np.any(is_cut, axis=0))

    first = find_cuts(_EARLY_RULES, share_before).max(initial=-1) + 1
    last = find_cuts(_LATE_RULES, 1 - share_before).min(initial=len(days) - 1)
    if first == 0 and last == len(days) - 1:
        return None
    return int(days[first]), int(days[last])
