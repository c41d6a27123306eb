from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

import tillwise
from benchmarks.suites.drivers_noise import ID_KINDS, make_table
from tillwise import InputError

INPUTS = Path(__file__).parents[2] / "inputs" / "tables"
CASES = list(enumerate(product(["six", "skewed"], ["constant", "varying"], ID_KINDS)))


@pytest.mark.parametrize(("seed", "case"), CASES)
def test_noise_with_repeated_rows_gives_no_segments(seed, case):
    table, entities = make_table(seed, *case)
    result = tillwise.drivers(table, outcome="y")
    assert result.segments.is_empty()
    is_test = result.rows["held_out"].to_numpy()
    assert not set(entities[is_test]) & set(entities[~is_test])


@pytest.mark.parametrize("id_kind", ID_KINDS)
def test_planted_segment_is_found_with_repeated_rows(id_kind):
    table = make_table(0, "six", "constant", id_kind, is_planted=True)[0]
    result = tillwise.drivers(table, outcome="y")
    assert ((result.rows["rate"] > 0.45) == (table["age"] > 55)).mean() > 0.85
    assert "ref" not in result.summary["input"]["columns"]


def test_interval_counts_entities():
    summary = tillwise.drivers(INPUTS / "repeated_customers_noise.csv.gz", outcome="churn").summary
    assert not summary["verdict"]["reliable"]
    assert summary["input"]["entities"] == 300
    table = make_table(0, "six", "constant", "text")[0]
    overall = tillwise.drivers(table, outcome="y").summary["verdict"]["overall"]
    expected = binomtest(overall["positives"] // 6, overall["rows"] // 6).proportion_ci(
        method="wilson"
    )
    assert (overall["low"], overall["high"]) == pytest.approx(tuple(expected))


def test_row_id_option_is_merged_with_detected_entities():
    table, entities = make_table(1, "six", "constant", "none")
    table = table.with_columns(line=pl.int_range(pl.len()), ref=entities + 1)
    inputs = tillwise.drivers(table, outcome="y", id="line").summary["input"]
    assert inputs["entity_columns"]
    assert "ref" not in inputs["columns"]


def test_stores_and_derived_columns_are_not_entities():
    rng = np.random.default_rng(0)
    store, age, amount = (
        rng.integers(40, size=4000),
        rng.integers(18, 80, 4000),
        rng.integers(900, size=4000),
    )
    table = pl.DataFrame(
        {
            "store": [f"S{index}" for index in store],
            "region": [f"R{index % 5}" for index in store],
            "age": age,
            "decade": age // 10,
            "amount": amount,
            "tax": amount * 0.2,
            "y": rng.random(4000) < np.where(store < 10, 0.6, 0.1),
        }
    )
    result = tillwise.drivers(table, outcome="y")
    assert result.summary["input"]["entity_columns"] == []
    assert result.attributes["attribute"][0] == "store"


@pytest.mark.parametrize("name", ["leaking_column", "leaking_column_partial"])
def test_leaking_column_is_set_aside_unless_kept(name):
    path = INPUTS / f"{name}.csv.gz"
    result = tillwise.drivers(path, outcome="churn")
    assert "cancel_reason" not in result.summary["input"]["columns"]
    assert "bring it back with --keep" in result.report
    kept = tillwise.drivers(path, outcome="churn", keep="cancel_reason")
    assert "cancel_reason" in kept.summary["input"]["columns"]


def test_error_names_keep_if_every_column_leaks():
    x = np.random.default_rng(0).random(500)
    with pytest.raises(InputError, match=r"no column left.*`keep`"):
        tillwise.drivers(pl.DataFrame({"x": x, "y": x > 0.5}), outcome="y")


def test_regressor_is_rejected_as_classifier():
    table = make_table(0, "one", "constant", "none")[0]
    with pytest.raises(InputError, match="got the regressor Ridge"):
        tillwise.drivers(table, outcome="y", classifier="sklearn.linear_model.Ridge")
