"""Assign each customer to their largest component, and test that it exceeds the second largest."""

from dataclasses import dataclass

import numpy as np

from tillwise.factorization.projection import Projector
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.linalg.dense import safe_divide
from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.runtime.simd import pad_to_simd_width

CONFIDENCE_LEVELS = ("clear", "mixed", "little data")
CLEAR, MIXED, LITTLE_DATA = range(len(CONFIDENCE_LEVELS))
MIN_PURCHASES = 10
# The two-sided 5% critical value of the standard normal distribution.
_CRITICAL_VALUE = 1.96


@dataclass(frozen=True)
class Assignment:
    """The customers' segments, as indices from 0. The shape is (n_customers,) unless stated."""

    shares: Array
    """Shape (n_customers, n_segments)."""
    segment: Array
    """`NO_INDEX` for a customer with no usable purchase."""
    runner_up: Array
    confidence: Array
    """An index into `CONFIDENCE_LEVELS`."""


def assign_segments(
    customer_factors: Array, projector: Projector, counts: Sparse, purchase_counts: Array
) -> Assignment:
    """Return each customer's two largest components and the confidence of the first.

    Parameters
    ----------
    customer_factors : ndarray of shape (n_customers, n_segments)
        A.
    projector : Projector
        Holds B.
    counts : csr_array of shape (n_customers, n_products)
        X.
    purchase_counts : ndarray of shape (n_customers,)
        The number of separate purchases behind each row of X.
    """
    shares = safe_divide(customer_factors, customer_factors.sum(axis=1, keepdims=True))
    is_assigned = shares.any(axis=1)
    first = second = shares.argmax(axis=1)
    is_clear = is_assigned
    if shares.shape[1] > 1:
        second = np.where(np.arange(shares.shape[1]) == first[:, None], -1, shares).argmax(axis=1)
        statistic = _compute_score_statistic(
            shares, first, second, projector.product_factors, projector.discount_repeats(counts)
        )
        # Amounts and quantities are overdispersed: scale the variance by the mean purchase.
        dispersion = 1 if projector.discount else safe_divide(counts.sum(axis=1), purchase_counts)
        is_clear = statistic > _CRITICAL_VALUE * np.sqrt(dispersion)
    confidence = np.where(
        purchase_counts < MIN_PURCHASES, LITTLE_DATA, np.where(is_clear, CLEAR, MIXED)
    )
    return Assignment(
        shares=shares,
        segment=np.where(is_assigned, first, NO_INDEX),
        runner_up=np.where(is_assigned & (second != first), second, NO_INDEX),
        confidence=np.where(is_assigned, confidence, LITTLE_DATA),
    )


def _compute_score_statistic(
    shares: Array,
    first: Array,
    second: Array,
    product_factors: Array,
    counts: Sparse,
) -> Array:
    """Return Rao's score statistic, as a z-score, for equal shares of `first` and `second`.

    A purchase contributes the difference of its probabilities under the two components, divided by
    its probability under the null hypothesis. So a product that both buy equally contributes
    nothing, and neither do the prior's pseudo-counts.
    """
    n_customers = len(shares)
    rows = np.arange(n_customers)
    null_shares, contrast = shares.copy(), np.zeros_like(shares)
    mean_shares = (shares[rows, first] + shares[rows, second]) / 2
    null_shares[rows, first] = null_shares[rows, second] = mean_shares
    contrast[rows, first], contrast[rows, second] = 1, -1
    matrix = BlockedCsr(counts, np.float32)
    padded_factors = pad_to_simd_width(product_factors, np.float32)
    differences, null_probabilities = (
        matrix.compute_estimates(
            0, n_customers, pad_to_simd_width(weights, np.float32), padded_factors
        )
        for weights in (contrast, null_shares)
    )
    entry_scores = safe_divide(differences, null_probabilities).astype(float)
    entry_rows = np.repeat(rows, np.diff(counts.indptr))
    score = np.bincount(entry_rows, counts.data * entry_scores, n_customers)
    information = np.bincount(entry_rows, counts.data * entry_scores**2, n_customers)
    return safe_divide(score, np.sqrt(information))
