"""Test whether customers repeat products more often than their segments' tastes explain."""

import numpy as np

from tillwise.factorization.feature_map import FeatureMap, select_core_features
from tillwise.factorization.initialization import initialize_factors
from tillwise.factorization.inputs import Hyperparameters, NMFInputs
from tillwise.factorization.iteration import SolverOptions
from tillwise.factorization.partitioned_data import InMemoryData
from tillwise.factorization.tuning import fit_trial
from tillwise.runtime.array_types import NO_INDEX
from tillwise.runtime.thread_pool import ThreadPool

_RANK = 16
_SOLVER_OPTIONS = SolverOptions(max_iter=8, tol=0, n_previous_iter=20)
_HYPERPARAMETERS = Hyperparameters(group_weight=0, product_prior=0.1, customer_prior=0.1)
# Poisson counts give about 1, and the real shops measured 1.4 to 2.4.
_MAX_POISSON_RATIO = 1.1


def has_excess_repeats(inputs: NMFInputs, pool: ThreadPool) -> bool:
    """Compare Σ x(x − 1) with Σ μ², its expectation for Poisson counts around a low-rank fit μ.

    Without an excess, repeats are evidence like any other purchase. Discounting them would make
    frequent customers look like a segment of their own.
    """
    no_categories = np.full(inputs.identified.shape[1], NO_INDEX)
    indicator = select_core_features(inputs.identified, no_categories)
    counts = FeatureMap(indicator, None, 1.0).transform(inputs.identified)
    data = InMemoryData(NMFInputs.from_matrices(counts), np.float32, pool)
    # A rank near the number of products would fit each customer's habits too.
    rank = max(1, min(_RANK, min(counts.shape) // 4))
    initial_factors = initialize_factors(data, "scaled_nndsvda", rank, seed=0)
    solver = fit_trial(data, initial_factors, _HYPERPARAMETERS, "kl", _SOLVER_OPTIONS)
    left, right = solver.gather_customer_factors(), solver.compute_product_factors()
    expected_pairs = ((left.T @ left) * (right.T @ right)).sum()
    return bool(counts.data @ (counts.data - 1) > _MAX_POISSON_RATIO * expected_pairs)
