"""Decide whether new data differs enough from a model's training data to need a refit."""

import numpy as np

from tillwise.commands.assign.summary import Drift
from tillwise.features.schema import UnseenRate
from tillwise.runtime.array_types import Array

# Drift thresholds. The first two are in excess of the baseline rate and of sampling error.
_UNSEEN_RATE_THRESHOLD = 0.15
_SIZE_SHIFT_THRESHOLD = 0.2
_REFIT_GAIN_THRESHOLD = 0.1
_MIN_SAMPLES = 50
_MAX_UNSEEN_REASONS = 3
_MAX_REPORTED_RATES = 10
# An unseen rate with a nonzero baseline is reported only if it exceeds the baseline by this.
_MIN_REPORTED_EXCESS = 0.02


def detect_drift(
    unseen_rates: list[UnseenRate],
    n_samples: int,
    segment_sizes: Array,
    fitted_shares: list[float],
    refit_gain: float | None = None,
) -> Drift:
    """Compare the unseen rates, and the refit gain or the segment sizes, with their thresholds.

    Parameters
    ----------
    unseen_rates : list of UnseenRate
        The share of values that the model has not seen, by column.
    n_samples : int
        The number of customers or rows, including unassigned ones.
    segment_sizes : ndarray of shape (n_segments,)
        The number assigned to each segment.
    fitted_shares : list of float
        Each segment's share of the training data.
    refit_gain : float, optional
        The result of a trial refit. If given, it is tested instead of the segment sizes.
    """
    n_assigned, shares = max(int(segment_sizes.sum()), 1), np.array(fitted_shares)
    size_shift = float(np.abs(segment_sizes / n_assigned - shares).sum() / 2)
    ranked_rates = sorted(
        (rate for rate in unseen_rates if rate.share),
        key=lambda rate: rate.baseline_share - rate.share,
    )
    reasons = [
        f"{rate.share:.0%} of {rate.column}: {rate.description}"
        for rate in ranked_rates[:_MAX_UNSEEN_REASONS]
        if rate.share > rate.baseline_share + _UNSEEN_RATE_THRESHOLD
    ]
    if refit_gain is None:
        sampling_error = np.sqrt(np.abs(shares * (1 - shares)) / n_assigned).sum() / 2
        if segment_sizes.any() and size_shift > _SIZE_SHIFT_THRESHOLD + sampling_error:
            reasons.append(f"the segments' sizes have shifted by {size_shift:.0%}")
    elif refit_gain > _REFIT_GAIN_THRESHOLD:
        reasons.append(f"a trial refit made held-out purchases {refit_gain:.0%} likelier")
    has_enough_data = n_samples >= _MIN_SAMPLES
    return Drift(
        unseen_rates=list(filter(_exceeds_baseline, ranked_rates[:_MAX_REPORTED_RATES])),
        size_shift=size_shift,
        refit_gain=refit_gain,
        has_enough_data=has_enough_data,
        needs_refit=has_enough_data and bool(reasons),
        reasons=reasons if has_enough_data else [],
    )


def make_unseen_product_rate(line_share: float, baseline_share: float) -> UnseenRate:
    """Return the record for the share of lines whose product the model has not seen."""
    return UnseenRate(
        "the lines", "products that the model has not seen", line_share, baseline_share
    )


def _exceeds_baseline(rate: UnseenRate) -> bool:
    margin = _MIN_REPORTED_EXCESS if rate.baseline_share else 0.0
    return rate.share > rate.baseline_share + margin
