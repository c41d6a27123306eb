"""Infer whether external totals already count the purchases in the lines.

Large totals exceed the lines' sales whether or not they include them, so size is no evidence. If
the two are independent samples, the lines' part of an entry's sum is binomial, or more dispersed.
Totals include the lines if they follow them more closely than that allows.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from tillwise.errors import InputError, format_option
from tillwise.runtime.array_types import Array, Sparse

# Totals that cover less of the lines' purchases, entry by entry, do not include them.
_MIN_COVERED_SHARE = 0.98
# Up to this share of the totals, counting the lines twice leaves the result nearly the same.
_MAX_NEGLIGIBLE_SHARE = 0.1
_SIGNIFICANCE_LEVEL = 1e-3
# Inclusive totals may have a few shortfalls, from returns for example. This bounds their number
# relative to that of independent totals.
_MAX_RELATIVE_SHORTFALLS = 0.1
_MIN_CONCLUSIVE_SHORTFALLS = 5
_MAX_DISPERSION = 0.8
_MIN_EXPECTED_COUNT = 5
_RELATIVE_TOLERANCE = 1e-6


class _Entries(NamedTuple):
    """The (group, product) entries that the sources can be compared on, shape (n_entries,)."""

    observed: Array
    external: Array
    shares: Array
    """The lines' share of both sources' purchases in the entry's group."""
    is_censored: Array
    """Whether the entry would not be compared if its external value were 0."""
    group_count: int


def infer_inclusion(
    external: Sparse, observed: Sparse, table_name: str, line_sums: Array | None = None
) -> bool:
    """Return whether `external` includes `observed`. Both have shape (n_groups, n_products).

    `line_sums`, of shape (n_products,), are all purchases in the lines, if `observed` has only
    those whose group is known.

    Raise `InputError` if the data cannot tell and the choice affects the result.
    """
    entries = _align_entries(external, observed)
    if (is_included := _test_inclusion(entries)) is not None:
        return is_included
    if line_sums is not None:
        pooled = (sparse.csr_array(sums[None]) for sums in (external.sum(axis=0), line_sums))
        if _test_inclusion(_align_entries(*pooled)):
            return True
    observed_sum = entries.observed.sum()
    if observed_sum <= _MAX_NEGLIGIBLE_SHARE * entries.external.sum():
        return False
    # The flag takes no value, so only the keyword is followed by one.
    exclusion_option = format_option("totals_include_ours=False", flag="--no-totals-include-ours")
    raise InputError(
        f"The sales in {table_name} are {entries.external.sum() / observed_sum:.1f} times those in "
        "the lines, and do not show whether they include them. Add "
        f"{format_option('totals_include_ours', True)} if they do, or "
        f"{exclusion_option} if they do not."
    )


def _test_inclusion(entries: _Entries) -> bool | None:
    """Return whether the totals include the lines, or None if `entries` are inconclusive."""
    observed_sum = entries.observed.sum()
    if np.minimum(entries.observed, entries.external).sum() < _MIN_COVERED_SHARE * observed_sum:
        return False
    is_tie = np.isclose(entries.external, entries.observed, rtol=_RELATIVE_TOLERANCE)
    if is_tie.all():
        return True
    shortfall_count = np.count_nonzero((entries.external < entries.observed) & ~is_tie)
    # In any unit, independent totals fall short about as often as they tie, or more often.
    expected_count = float(np.count_nonzero(is_tie & ~entries.is_censored) / 2)
    if _has_integer_values(entries) and _is_underdispersed(entries):
        return True
    counts = _convert_to_counts(entries)
    expected_count = max(
        expected_count, _estimate_shortfall_count(counts), _extrapolate_shortfall_count(counts)
    )
    if shortfall_count <= _MAX_RELATIVE_SHORTFALLS * expected_count:
        if special.pdtr(shortfall_count, expected_count) < _SIGNIFICANCE_LEVEL:
            return True
    elif shortfall_count >= max(_MIN_CONCLUSIVE_SHORTFALLS, expected_count / 2):
        return False
    return None


def _align_entries(external: Sparse, observed: Sparse) -> _Entries:
    """Return the entries that either source has, for the products in `external`."""
    groups_per_product = (external > 0).sum(axis=0)
    groups, products = (external + observed).nonzero()
    is_listed = groups_per_product[products] > 0
    groups, products = groups[is_listed], products[is_listed]
    observed_values, external_values = (
        matrix[groups, products].astype(float) if len(groups) else np.zeros(0)
        for matrix in (observed, external)
    )
    observed_sums = np.bincount(groups, observed_values)[groups]
    shares = observed_sums / (observed_sums + np.bincount(groups, external_values)[groups])
    is_censored = (groups_per_product[products] == 1) & (external_values > 0) & ~is_listed.all()
    return _Entries(observed_values, external_values, shares, is_censored, len(np.unique(groups)))


def _has_integer_values(entries: _Entries) -> bool:
    values = np.append(entries.observed, entries.external)
    return bool(np.allclose(values, np.rint(values), rtol=0, atol=1e-3))


def _convert_to_counts(entries: _Entries) -> _Entries:
    """Rescale to a unit of at most one purchase. A smaller unit only understates the evidence."""
    values = np.append(entries.observed, entries.external)
    unit = values[values > 0].min(initial=1)
    return entries._replace(observed=entries.observed / unit, external=entries.external / unit)


def _extrapolate_shortfall_count(entries: _Entries) -> float:
    """Estimate the shortfalls of independent totals with any product mix, from the near ties.

    Sampling noise would put some of the entries within one standard deviation on the other side.
    """
    scores = (entries.external - entries.observed) / np.sqrt(entries.external + entries.observed)
    is_near_tie = (scores >= 0) & (scores < 1) & ~entries.is_censored
    # Halved, because entries that are selected for a low score have a higher mean score.
    return float(special.ndtr(-scores[is_near_tie]).sum() / 2)


def _estimate_shortfall_count(entries: _Entries) -> float:
    """Return the expected number of entries in which independent totals are below the lines."""
    sums = np.rint(entries.observed + entries.external)
    probabilities = special.betainc(sums // 2 + 1, sums - sums // 2, entries.shares)
    return float((probabilities - entries.is_censored * entries.shares**sums).clip(0).sum())


def _is_underdispersed(entries: _Entries) -> bool:
    """Return whether Pearson's statistic is significantly below that of independent samples."""
    expected = (entries.observed + entries.external) * entries.shares
    variances = expected * (1 - entries.shares)
    is_frequent = variances >= _MIN_EXPECTED_COUNT
    degrees_of_freedom = np.count_nonzero(is_frequent) - entries.group_count
    statistic = ((entries.observed - expected)[is_frequent] ** 2 / variances[is_frequent]).sum()
    return bool(
        statistic < _MAX_DISPERSION * degrees_of_freedom
        and special.chdtr(degrees_of_freedom, statistic) < _SIGNIFICANCE_LEVEL
    )
