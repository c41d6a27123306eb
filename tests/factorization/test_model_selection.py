"""Selection of the rank and the hyperparameters on a holdout split."""

import numpy as np
import pytest
from ground_truth import make_ground_truth

from tillwise.factorization.config import NMFConfig
from tillwise.factorization.feature_space import FeatureSpace
from tillwise.factorization.holdout import split_binomial
from tillwise.factorization.inputs import NMFInputs
from tillwise.factorization.model_selection import ModelSelector
from tillwise.runtime.thread_pool import ThreadPool


@pytest.fixture
def inputs():
    return NMFInputs.from_matrices(make_ground_truth(0, n_components=4).X)


def create_selector(inputs, split, pool):
    categories = np.full(inputs.identified.shape[1], -1)
    space = FeatureSpace.from_sample(inputs, categories, select_core=True, discount_repeats=False)
    return ModelSelector.from_sample(inputs, split, space, NMFConfig(6), pool)


def test_rank_search_returns_selected_config_without_changing_selector(inputs):
    split = split_binomial(inputs, np.random.default_rng(0))
    with ThreadPool(1) as pool:
        selector = create_selector(inputs, split, pool)
        with_search = selector.select_config(search_rank=True)
        without_search = selector.select_config()
    assert with_search.config.n_components == with_search.initial_factors.shape[1] == 4
    assert [candidate.k for candidate in with_search.candidates][:7] == list(range(2, 9))
    assert without_search.config.n_components == 6
    assert without_search.candidates == ()


def test_rank_search_needs_no_holdout(inputs):
    with ThreadPool(1) as pool:
        selector = create_selector(inputs, None, pool)
        selected = selector.select_config(search_rank=True)
    assert selected.config == NMFConfig(4)
    assert selected.tuning is None
