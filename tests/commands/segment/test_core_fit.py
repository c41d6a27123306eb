"""Fits on core features, in a shop with a long tail of products and customers with habits."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import tillwise
from tillwise.datasets.transactions import make_transactions


@pytest.fixture(scope="module")
def shop():
    dataset = make_transactions(900, 4, products_per_segment=300, visits=4.0)
    # Customers buy a tenth of their products again in several later baskets.
    habits = dataset.lines.drop_nulls("customer_id").sample(fraction=0.1, seed=0)
    repeats = [
        habits.with_columns(receipt=pl.col("receipt") + 10**6 * index) for index in range(1, 5)
    ]
    return dataset, pl.concat([dataset.lines, *repeats])


@pytest.fixture(scope="module")
def result(shop):
    return tillwise.segment(shop[1], group="store")


def get_labels(result):
    return result.customers["segment"].fill_null(0)


def test_default_fit_discounts_repeats_and_recovers_segments(shop, result):
    assert result.summary["settings"]["repeats"] == "discounted"
    assert result.segments["grade"].to_list() == ["stable"] * 4
    assert adjusted_rand_score(shop[0].ground_truth["ground_truth"], get_labels(result)) > 0.7


def test_every_product_has_weights_in_its_own_segment(shop, result):
    products = result.products
    assert products["product"].n_unique() == shop[1]["sku"].n_unique() > 1000
    np.testing.assert_allclose(products.group_by("segment").agg(pl.sum("weight"))["weight"], 1)
    assert products["weight"].min() > 0
    top = products.sort("lift").group_by("product").last()
    top = top.join(shop[0].products, left_on="product", right_on="sku")
    assert adjusted_rand_score(top["aisle"], top["segment"]) > 0.85


def test_customer_of_rare_products_only_gets_segment(shop):
    lines = shop[1]
    rare = lines.drop_nulls("customer_id").filter(pl.len().over("sku") <= 3, pl.col("quantity") > 0)
    newcomer = rare.head(1).with_columns(customer_id=pl.lit("new"))
    customers = tillwise.segment(pl.concat([lines, newcomer]), k=4).customers
    assert customers.filter(customer="new")["segment"].count() == 1


def test_seed_does_not_change_segments(shop, result):
    other = tillwise.segment(shop[1], group="store", seed=1)
    assert adjusted_rand_score(get_labels(result), get_labels(other)) > 0.9


def test_saved_model_assigns_and_refits_as_fitted(shop, result, tmp_path):
    result.save(tmp_path)
    assigned = tillwise.assign(tmp_path, shop[1])
    assert assigned.customers.select("^share_.*$").equals(result.customers.select("^share_.*$"))
    refit = tillwise.segment(shop[1], start_from=tmp_path)
    assert refit.summary["settings"]["repeats"] == "discounted"
    assert (get_labels(refit) == get_labels(result)).mean() > 0.97


def test_group_factors_are_in_purchases(result):
    totals = result.groups.group_by("group").agg(pl.sum("weight"))
    expected = {group["group"]: group["purchases"] for group in result.summary["groups"]}
    assert dict(totals.rows()) == pytest.approx(expected)


def test_categories_are_used_without_an_option(shop):
    table = shop[0].products.select("sku", category="aisle")
    result = tillwise.segment(shop[1], product_table=table, k=4)
    assert result.summary["settings"]["categories"] == "category"


@pytest.mark.parametrize(
    "options",
    [{"learn_from": "core", "loss": "euclidean"}, {"repeats": "discounted", "count": "amount"}],
)
def test_conflicting_method_options_are_refused(shop, options):
    with pytest.raises(tillwise.InputError, match=next(iter(options))):
        tillwise.segment(shop[1], **options)
