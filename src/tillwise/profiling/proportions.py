"""Compare the share of a category in a sample with its share in the rest of the population."""

import numpy as np
from scipy.special import betaincinv, gammaln

from tillwise.runtime.array_types import Array


def find_significant_excess(
    counts: Array, sample_size: int, totals: Array, population_size: int, level: float
) -> Array:
    """Return the mask of the categories that pass Fisher's one-sided exact test at `level`.

    `counts` and `totals` are each category's integer counts in the sample and in the population.
    """

    def compute_pmf(count: Array, total: Array) -> Array:
        probabilities: Array = np.exp(
            _compute_log_binomial(total, count)
            + _compute_log_binomial(population_size - total, sample_size - count)
            - _compute_log_binomial(population_size, sample_size)
        )
        return probabilities

    # The tail is at least its first term, so most categories need no sum.
    mask: Array = counts / sample_size > totals / population_size
    mask &= compute_pmf(counts, totals) <= level
    for index in np.flatnonzero(mask):
        tail = np.arange(counts[index], min(sample_size, totals[index]) + 1)
        mask[index] = compute_pmf(tail, totals[index]).sum() <= level
    return mask


def compute_difference_lower_bound(
    counts: Array, sample_size: int, other_counts: Array, other_size: int, level: float
) -> Array:
    """Return a lower confidence bound of ``counts / sample_size - other_counts / other_size``.

    The two Clopper-Pearson margins at the one-sided `level` are added in quadrature.
    """
    margins = np.hypot(
        _compute_lower_margin(counts, sample_size, level),
        _compute_lower_margin(other_size - other_counts, other_size, level),
    )
    bounds: Array = counts / sample_size - other_counts / other_size - margins
    return bounds


def _compute_lower_margin(counts: Array, size: int, level: float) -> Array:
    bounds = betaincinv(np.maximum(counts, 1), size - counts + 1, level)
    return np.where(counts > 0, counts / size - bounds, 0)


def _compute_log_binomial(size: Array | int, count: Array | int) -> Array:
    values: Array = gammaln(size + 1) - gammaln(count + 1) - gammaln(size - count + 1)
    return values
