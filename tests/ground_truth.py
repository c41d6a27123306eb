"""Synthetic count matrices with known factors."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment


class GroundTruth(NamedTuple):
    """The inputs X, Y and V, and the factors A, B and d that generated them."""

    X: np.ndarray
    Y: np.ndarray
    V: np.ndarray
    A: np.ndarray
    B: np.ndarray
    d: np.ndarray


def make_ground_truth(
    seed,
    n_customers=300,
    n_products=60,
    n_components=4,
    n_groups=3,
    purchases_per_customer=40,
    scale_range=(2, 6),
):
    """Draw Poisson counts for customers whose group correlates with their dominant component."""
    rng = np.random.default_rng(seed)
    B = rng.gamma(2, size=(n_products, n_components))
    B *= np.where(np.arange(n_products)[:, None] % n_components == np.arange(n_components), 1, 0.02)
    B /= B.sum(0)
    labels = rng.integers(n_components, size=n_customers)
    A = purchases_per_customer * (0.9 * np.eye(n_components)[labels] + 0.1 / n_components)
    is_correlated = rng.random(n_customers) < 0.6
    group_labels = np.where(is_correlated, labels, rng.integers(n_groups, size=n_customers))
    V = np.eye(n_groups)[group_labels % n_groups]
    d = np.linspace(*scale_range, n_groups)
    X = rng.poisson(A @ B.T).astype(float)
    Y = V.T @ X + rng.poisson((d - 1)[:, None] * (V.T @ A @ B.T))
    return GroundTruth(X, Y, V, A, B, d)


def compute_component_error(B, components):
    """Return the mean total variation distance of optimally matched true and fitted components."""
    distances = np.abs(B.T[:, None] - components[None]).sum(axis=2) / 2
    return distances[linear_sum_assignment(distances)].mean()
