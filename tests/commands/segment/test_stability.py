import numpy as np
import polars as pl
import pytest

import tillwise
from tillwise.datasets.transactions import make_transactions


def test_auto_recovers_true_segment_count_across_dataset_sizes():
    cases = zip(
        [2, 3, 3, 4, 5, 5, 6, 7, 8, 10],
        [200, 250, 1500, 400, 500, 2500, 900, 700, 1600, 1500],
        strict=True,
    )
    errors = [
        len(
            tillwise.segment(
                make_transactions(n_customers, n_segments, seed=seed).lines, k="auto"
            ).segments
        )
        - n_segments
        for seed, (n_segments, n_customers) in enumerate(cases)
    ]
    assert sum(abs(error) <= 1 for error in errors) >= 9


def test_auto_reports_candidate_scores(transactions):
    result = tillwise.segment(transactions.lines, k="auto")
    assert [candidate["k"] for candidate in result.summary["candidates"]][:4] == [2, 3, 4, 5]
    assert "Why 4 segments" in result.report


def shuffle_products(lines):
    return lines.with_columns(pl.col("sku").shuffle(0)).drop("product_name")


def test_true_segments_are_stable(segment_result):
    assert segment_result.segments["grade"].to_list() == ["stable"] * 4


@pytest.mark.parametrize("k", [5, 7])
def test_only_whole_true_segments_are_stable(transactions, k):
    result = tillwise.segment(transactions.lines, k=k)
    stable = result.segments.filter(grade="stable")
    assert len(stable) <= 4
    true_segments = transactions.ground_truth["ground_truth"].to_numpy()
    customers = result.customers
    for number in stable["segment"]:
        is_member = customers["segment"].to_numpy() == number
        assert is_member.any()
        true_segment = np.bincount(true_segments[is_member]).argmax()
        assert is_member[true_segments == true_segment].mean() > 0.8


def test_segments_of_one_basket_customers_are_found_and_stable():
    lines = make_transactions(1500, 4, visits=1.001).lines
    assert tillwise.segment(lines).segments["grade"].to_list() == ["stable"] * 4


@pytest.mark.parametrize("options", [{}, {"k": 2}, {"loss": "euclidean"}, {"shrinkage": 0}])
def test_segments_of_shuffled_products_are_unstable(transactions, options):
    result = tillwise.segment(shuffle_products(transactions.lines), **({"k": 8} | options))
    assert set(result.segments["grade"]) == {"unstable"}


@pytest.mark.parametrize("options", [{}, {"loss": "euclidean"}, {"shrinkage": 0}])
def test_search_finds_no_segments_in_shuffled_products(transactions, options):
    result = tillwise.segment(shuffle_products(transactions.lines), **options)
    assert result.segments["name"].to_list() == ["All customers"]
    assert "No segments were found" in result.report


def test_too_few_customers_are_reported_as_untested():
    result = tillwise.segment(make_transactions(12, 2).lines)
    assert result.segments["grade"].null_count() == len(result.segments)
    assert "Stability cannot be tested" in result.report


def test_large_dataset_is_tuned_and_graded_on_sample(monkeypatch):
    lines = make_transactions(3000, 4).lines
    unsampled = tillwise.segment(lines, k="auto", group="store")
    monkeypatch.setattr("tillwise.commands.segment.tuning_sample.MAX_SAMPLE_LINES", 25_000)
    sampled = tillwise.segment(lines, k="auto", group="store")
    assert sampled.summary["settings"]["sampled_share"] < 0.2
    assert set(sampled.segments["grade"]) == {"stable"}
    assert (sampled.customers["name"] == unsampled.customers["name"]).mean() > 0.99
