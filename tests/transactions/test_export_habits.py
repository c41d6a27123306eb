"""Any combination of export habits gives the shop's true figures or raises InputError.

Set TILLWISE_TEST_SEEDS to a seed count above 150 to test more combinations.
"""

import os

import pytest
from oracles.exports import draw_habits, write_export
from oracles.shop import PRICES

import tillwise

SEEDS = range(int(os.environ.get("TILLWISE_TEST_SEEDS", "150")))


def segment_export(directory):
    return tillwise.segment(directory, k=1, offers=0, shrinkage=0)


def assert_figures_match(result, expected):
    summary = result.summary["input"]
    assert summary["net_sales"] == pytest.approx(expected.net_sales / 100, abs=0.005)
    rows = result.customers.select("customer", "visits", "spend").rows()
    customers = {customer: (visits, round(spend * 100)) for customer, visits, spend in rows}
    assert customers == expected.customers
    assert tuple(summary["period"] or ()) == expected.period
    assert result.products["product"].n_unique() <= len(PRICES)


@pytest.fixture(scope="module")
def errors_by_seed():
    """The InputError message, or None, of each seed that has run in this process."""
    return {}


@pytest.mark.parametrize("money", ["amount", "price", "both"])
def test_clean_export_gives_true_figures(money, tmp_path):
    expected = write_export(0, {"money": money}, tmp_path)
    assert_figures_match(segment_export(tmp_path), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_export_gives_true_figures_or_input_error(
    seed, tmp_path, use_small_batches, errors_by_seed
):
    habits = draw_habits(seed)
    print(f"seed={seed}, habits={habits}, directory={tmp_path}")
    expected = write_export(seed, habits, tmp_path)
    try:
        result = segment_export(tmp_path)
    except tillwise.InputError as error:
        errors_by_seed[seed] = str(error)
    else:
        errors_by_seed[seed] = None
        assert_figures_match(result, expected)

    if seed % 5 == 0:
        use_small_batches(2_000)
        print("batch size=2000")
        if errors_by_seed[seed] is None:
            assert_figures_match(segment_export(tmp_path), expected)
        else:
            with pytest.raises(tillwise.InputError):
                segment_export(tmp_path)


def test_at_least_85_percent_of_exports_give_figures(tmp_path_factory, errors_by_seed):
    for seed in set(SEEDS) - set(errors_by_seed):
        directory = tmp_path_factory.mktemp("export")
        write_export(seed, draw_habits(seed), directory)
        try:
            segment_export(directory)
        except tillwise.InputError as error:
            errors_by_seed[seed] = str(error)
    errors = [
        f"seed={seed}, habits={draw_habits(seed)}: {message}"
        for seed, message in sorted(errors_by_seed.items())
        if message is not None
    ]
    assert len(errors) <= 0.15 * len(SEEDS), "\n".join(errors)
