"""Whether totals include the lines, on generated counts."""

import numpy as np
import pytest
from scipy import sparse

from tillwise import InputError
from tillwise.commands.segment.totals_inclusion import infer_inclusion


def infer_from_rates(rates, ratio, is_included, seed, price=1.0):
    rng = np.random.default_rng(seed)
    observed = rng.poisson(rates)
    external = rng.poisson(rates * ratio) + is_included * observed
    matrices = (sparse.csr_array(counts * price) for counts in (external, observed))
    return infer_inclusion(*matrices, "the totals")


@pytest.mark.parametrize("is_included", [False, True])
@pytest.mark.parametrize("ratio", [0.1, 1, 5, 20])
@pytest.mark.parametrize("group_count", [1, 4])
@pytest.mark.parametrize("price", [1.0, 2.49])
def test_rare_entries_decide(is_included, ratio, group_count, price):
    rates = np.tile(300 / np.arange(1, 3001) ** 1.2, (group_count, 1))
    for seed in range(5):
        assert infer_from_rates(rates, ratio, is_included, seed, price) == is_included


def test_frequent_entries_show_inclusion_by_dispersion():
    assert infer_from_rates(np.full((4, 50), 200), 1, True, 0)


def test_large_partner_is_added():
    for seed in range(20):
        assert not infer_from_rates(np.full((4, 50), 200), 20, False, seed)


def test_ambiguous_totals_raise_input_error():
    with pytest.raises(InputError, match="totals_include_ours=False") as error:
        infer_from_rates(np.full((4, 50), 200), 3, False, 0)
    assert "--no-totals-include-ours if" in error.value.cli_message


def test_near_ties_show_inclusion_with_another_product_mix():
    ratios = np.where(np.arange(300) < 200, 0.05, 2)
    assert infer_from_rates(np.full((1, 300), 100), ratios, True, 0)
    assert not infer_from_rates(np.full((1, 300), 100), ratios + 1, False, 0)
