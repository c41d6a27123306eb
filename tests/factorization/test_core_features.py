"""The repeat discount, the core features, the varimax start and the stability measure."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import ortho_group

from tillwise.factorization.dispersion import has_excess_repeats
from tillwise.factorization.feature_map import select_core_features
from tillwise.factorization.inputs import NMFInputs
from tillwise.factorization.repeats import RepeatDiscount
from tillwise.factorization.stability import compute_stability, match_columns
from tillwise.factorization.varimax import compute_varimax_rotation
from tillwise.runtime.thread_pool import ThreadPool


def test_discount_equals_expected_number_of_independent_choices():
    counts = np.random.default_rng(0).poisson(2, (30, 12))
    discount = RepeatDiscount.from_counts(sparse.csr_array(counts.astype(float)))
    expected = [
        [
            sum(m / (m + index) for index in range(count))
            for count, m in zip(row, discount.concentrations.tolist(), strict=True)
        ]
        for row in counts
    ]
    np.testing.assert_allclose(discount.apply(sparse.csr_array(counts)).toarray(), expected)
    pooled = discount.apply_pooled(sparse.csr_array(counts.sum(axis=0, keepdims=True)))
    np.testing.assert_allclose(pooled.toarray()[0], np.sum(expected, axis=0), rtol=0.01)


@pytest.mark.parametrize("has_habits", [False, True])
@pytest.mark.parametrize("purchase_count", [20, 300])
def test_excess_repeats_are_detected_only_with_habits(has_habits, purchase_count):
    rng = np.random.default_rng(0)
    tastes = rng.dirichlet(np.full(200, 0.3), 5)
    rates = purchase_count * tastes[rng.integers(5, size=1000)]
    if has_habits:
        rates *= rng.exponential(size=rates.shape)
    with ThreadPool(1) as pool:
        assert has_excess_repeats(NMFInputs.from_matrices(rng.poisson(rates)), pool) == has_habits


def test_core_has_most_widely_bought_products_and_categories():
    reach = np.where(np.arange(900) % 9 < 5, 0.5, 0.05)
    counts = sparse.csr_array(np.random.default_rng(0).random((400, 900)) < reach, dtype=float)
    categories = np.arange(900) % 4 - 1
    indicator = select_core_features(counts, categories).toarray()
    np.testing.assert_array_equal(indicator[:, :500].sum(axis=1), reach == 0.5)
    np.testing.assert_array_equal(indicator[:, 500:], categories[:, None] == np.arange(3))
    assert select_core_features(counts[:, :100], np.full(100, -1)) is None


def test_varimax_recovers_sparse_loadings():
    loadings = np.repeat(np.eye(4), [10, 15, 20, 25], axis=0)
    loadings /= np.linalg.norm(loadings, axis=0)
    mixed = loadings @ ortho_group.rvs(4, random_state=0)
    rotated = mixed @ compute_varimax_rotation(mixed)
    np.testing.assert_allclose(match_columns(loadings, rotated), loadings, atol=0.01)


def test_arbitrary_parts_of_one_segment_are_unstable():
    rng = np.random.default_rng(0)
    shares = np.eye(3)[rng.integers(3, size=2000)]

    def split_last_segment():
        fraction = rng.uniform(0.4, 0.6, len(shares))
        return np.c_[shares[:, :2], shares[:, 2] * fraction, shares[:, 2] * (1 - fraction)]

    stability = compute_stability(split_last_segment(), split_last_segment())
    assert stability[:2].min() > 0.99
    assert stability[2:].max() < 0.1
