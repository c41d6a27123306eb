import numpy as np
import polars as pl
import pytest
from scipy.stats import hypergeom

import tillwise
from tillwise.commands.segment.overrepresentation import (
    CategoryCounts,
    Crosstab,
    find_most_overrepresented,
)
from tillwise.profiling.proportions import find_significant_excess


def make_crosstab(attribute, counts):
    counts = np.array(counts, float)
    categories = [str(index) for index in range(counts.shape[1])]
    return Crosstab.from_counts(attribute, categories, CategoryCounts(counts, counts.sum(axis=1)))


@pytest.mark.parametrize("level", [0.04, 1e-6])
def test_find_significant_excess_matches_the_hypergeometric_tail(level):
    counts = np.arange(41)
    mask = find_significant_excess(counts, 40, np.full(41, 90), 300, level)
    np.testing.assert_array_equal(mask, hypergeom.sf(counts - 1, 300, 90, 40) <= level)


def test_skew_is_the_largest_supported_difference_and_not_the_most_significant():
    crosstabs = [
        make_crosstab("kids_count", [[6, 0], [60, 540]]),
        make_crosstab("country", [[9500, 500], [44_000, 6000]]),
        make_crosstab("age", [[72, 128], [110, 890]]),
    ]
    assert find_most_overrepresented(crosstabs, 0).attribute == "age"
    assert find_most_overrepresented(crosstabs[:2], 0).attribute == "country"
    assert find_most_overrepresented(crosstabs[:1], 0) is None


def test_noise_gives_no_skew_in_any_segment():
    rng = np.random.default_rng(0)
    false_positive_count = 0
    for _ in range(100):
        samples = rng.multinomial([400, 200, 100, 50, 25], [0.6, 0.25, 0.1, 0.05], (4, 5))
        crosstabs = [make_crosstab("noise", counts) for counts in samples]
        false_positive_count += any(
            find_most_overrepresented(crosstabs, index) for index in range(5)
        )
    assert false_positive_count <= 5


def test_medians_match_the_customers_table(segment_result):
    expected = (
        segment_result.customers.drop_nulls("segment")
        .group_by("segment")
        .agg(pl.median("spend", "visits"))
        .sort("segment")
    )
    for column in "spend", "visits":
        medians = segment_result.segments[f"median_{column}"].to_list()
        assert medians == pytest.approx(expected[column].to_list())
        assert medians == [row[f"median_{column}"] for row in segment_result.summary["segments"]]


def test_group_columns_are_also_profiled_one_by_one(transactions):
    channel = pl.when(pl.col("receipt").hash() % 2 == 0).then(pl.lit("Click / collect"))
    lines = transactions.lines.with_columns(channel=channel.otherwise(pl.lit("Till")))
    crossed = tillwise.segment(lines, group=["store", "channel"], k=4)
    for segment in crossed.summary["segments"]:
        stores, channels, pairs = segment["traits"]
        assert [entry["value"] for entry in channels] == ["Click / collect", "Till"]
        assert pairs[0]["trait"] == "store / channel"
        for store in stores:
            shares = [pair["share"] for pair in pairs if pair["value"].startswith(store["value"])]
            assert store["share"] == pytest.approx(sum(shares))
            assert store["sample"] == segment["customers"]
        assert segment["skew"]["trait"] == "store"


def test_missing_group_values_give_no_skew(transactions):
    truth = transactions.ground_truth
    is_known = pl.col("customer_id").is_in(
        truth.filter(pl.col("ground_truth") != truth["ground_truth"][0])["customer_id"].implode()
    )
    region = pl.when(is_known).then((pl.col("customer_id").hash() % 2).cast(pl.String))
    result = tillwise.segment(transactions.lines.with_columns(region=region), group="region", k=4)
    assert result.segments["skew"].is_null().all()
