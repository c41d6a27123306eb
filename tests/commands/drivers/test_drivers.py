import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, chi2_contingency
from sklearn.metrics import adjusted_rand_score

import tillwise
from tillwise import InputError
from tillwise.commands.drivers.options import DriversOptions
from tillwise.datasets.campaign import make_campaign

TABLE, TRUE_LABELS = make_campaign(3000)


def run_drivers(table=TABLE, **options):
    return tillwise.drivers(table, **{"outcome": "bought", **options})


@pytest.fixture(scope="module")
def baseline():
    return run_drivers(split="age>=40", like=[1, 2])


def test_drivers_recovers_ground_truth_segments_and_rules(baseline):
    assert adjusted_rand_score(TRUE_LABELS, baseline.rows["segment"]) > 0.9
    rules = " | ".join(baseline.segments["rule"])
    assert all(clause in rules for clause in ("channel is app", "age > 54", "children is yes"))
    assert "association, not cause" in baseline.report


def test_segment_rates_come_from_held_out_rows(baseline):
    test_rows = baseline.rows.with_columns(bought=TABLE["bought"] == "yes").filter("held_out")
    assert test_rows.height == 900
    for segment in baseline.segments.iter_rows(named=True):
        outcomes = test_rows.filter(segment=segment["segment"])["bought"]
        interval = binomtest(outcomes.sum(), len(outcomes)).proportion_ci(method="wilson")
        expected = (
            outcomes.mean(),
            interval.low,
            interval.high,
            outcomes.mean() / test_rows["bought"].mean(),
        )
        assert [
            segment[name] for name in ("rate", "rate_low", "rate_high", "lift")
        ] == pytest.approx(expected)


def test_printed_rule_has_reported_precision_and_coverage(baseline):
    table = TABLE.to_pandas()
    buyer_segments = baseline.segments.filter(pl.col("rate") > 0.5)
    assert buyer_segments.height == 3
    for segment in buyer_segments.iter_rows(named=True):
        clauses = [clause.split(" ", 2) for clause in segment["rule"].split(" and ")]
        query = " and ".join(
            f"{column} == {value!r}" if relation == "is" else f"{column} {relation} {value}"
            for column, relation, value in clauses
        )
        is_match = table.eval(query).to_numpy()
        is_member = baseline.rows["segment"].to_numpy() == segment["segment"]
        assert segment["precision"] == pytest.approx(is_member[is_match].mean())
        assert segment["coverage"] == pytest.approx(is_match[is_member].mean())


def test_held_out_outcomes_do_not_affect_fit(baseline):
    is_flipped = baseline.rows["held_out"] & (pl.int_range(3000, eager=True) % 4 == 0)
    changed = run_drivers(
        TABLE.with_columns(bought=pl.when(is_flipped).then(pl.lit("yes")).otherwise("bought"))
    )
    assert changed.rows.drop("rate").equals(baseline.rows.drop("rate"))
    assert not changed.segments["rate"].equals(baseline.segments["rate"])


def test_split_association_matches_scipy(baseline):
    shape = 2, baseline.segments.height
    counts = np.histogram2d(TABLE["age"] >= 40, baseline.rows["segment"], shape)[0]
    row = baseline.attributes.row(by_predicate=pl.col("attribute") == "age>=40", named=True)
    assert row["chi2"] == pytest.approx(chi2_contingency(counts, correction=False).statistic)
    assert row["dof"] == baseline.segments.height - 1


def test_similar_rows_share_ground_truth_segment():
    row = int(np.flatnonzero(TRUE_LABELS == 2)[0]) + 1
    similar = run_drivers(like=row).similar
    assert row not in similar["row"]
    assert (TRUE_LABELS[similar["row"][:100] - 1] == 2).all()


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_outcome_gives_no_segments(seed, tmp_path):
    result = run_drivers(
        TABLE.with_columns(pl.col("bought").shuffle(seed)), k=6 if seed % 2 else None
    )
    assert result.segments.is_empty()
    assert result.rows["segment"].is_null().all()
    assert "No reliable structure" in result.save(tmp_path).read_text()


def test_drivers_drops_uninformative_columns_and_flags_leakage():
    extra = {"ref": pl.format("r{}", pl.int_range(3000)), "country": pl.lit("UK"), "fax": None}
    result = run_drivers(TABLE.with_columns(**extra, paid=pl.when(bought="yes").then(9.5)))
    assert set(result.summary["input"]["set_aside"]) == {*extra, "paid"}
    assert [warning["column"] for warning in result.summary["giveaways"]] == ["paid"]
    assert "gives the outcome away" in result.report


def test_ineligible_rows_are_unassigned_and_unlabeled_rows_are_assigned():
    is_unlabeled = pl.int_range(3000) % 3 == 0
    result = run_drivers(
        TABLE.with_columns(bought=pl.when(~is_unlabeled).then("bought")), where="age>=25"
    )
    assert (result.rows["segment"].is_null() == (TABLE["age"] < 25)).all()
    assert not result.rows.filter(is_unlabeled)["held_out"].any()


def test_outcome_can_be_multiclass_or_condition():
    plan = np.array(["none", "basic", "gold", "gold"])[TRUE_LABELS]
    result = run_drivers(TABLE.drop("bought").with_columns(plan=plan), outcome="plan", k=4)
    assert result.summary["input"]["classes"] == ["basic", "gold", "none"]
    for segment in result.summary["segments"]:
        assert max(segment["class_counts"]) > 0.9 * sum(segment["class_counts"])
    result = run_drivers(outcome="income>50000", ignore="bought")
    assert "income" not in result.summary["input"]["columns"]


def test_drivers_finds_rare_outcome_despite_high_cardinality_feature():
    rng, row_count = np.random.default_rng(0), 40_000
    age, postcodes = (
        rng.integers(18, 80, row_count),
        [f"P{code}" for code in rng.integers(10_000, size=row_count)],
    )
    bought = rng.random(row_count) < np.where(age >= 74, 0.04, 0.001)
    result = run_drivers(
        pl.DataFrame({"age": age, "area": postcodes, "x": rng.random(row_count), "bought": bought})
    )
    best = result.segments.sort("rate").row(-1, named=True)
    assert bought.mean() < 0.006
    assert best["lift"] > 5
    assert "age > 7" in best["rule"]
    assert result.attributes["attribute"][0] == "age"


def test_report_says_fourteen_rows_are_too_few():
    assert "too few rows" in run_drivers(TABLE[:14]).report


@pytest.mark.parametrize(
    "options",
    [
        {"published": True, "subset_size": 0.3},
        {
            "published": True,
            "scored": "all",
            "linkage": "kmeans",
            "sampling": "in_order",
            "subset_size": 200,
        },
        {"classifier": "svm", "subsets": 10, "positive_weight": 2},
        {"use": ["age", "income", "channel"], "linkage": "average"},
        {"subset_attributes": 12, "focus": "only", "linkage": "complete"},
    ],
)
def test_method_options_give_predictive_segments(options, tmp_path):
    result = run_drivers(TABLE[:900], k=4, **options)
    assert result.summary["verdict"]["auc"] > 0.6
    assert result.save(tmp_path, "xlsx").exists()


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"outcome": None}, "`outcome`. Its columns are"),
        ({"outcome": "distance"}, 'different values.*`outcome` "distance>'),
        ({"where": "bought=yes"}, "only one class, 'yes'"),
        ({"positive": "maybe"}, "It has: no, yes"),
        ({"where": "age>200"}, "No row is left"),
        ({"where": "channel>3"}, "is a category"),
        ({"split": "age"}, "not a condition"),
        ({"like": 0}, "no row has that number"),
        ({"classifier": "os.getcwd"}, "must be svm"),
        ({"use": "height"}, "`use='height'`: the usable columns are"),
        ({"subset_size": 0}, "`subset_size` must be .* got 0"),
        ({"subset_attributes": 999}, "`subset_attributes` must be .* got 999"),
    ],
)
def test_invalid_input_raises_actionable_error(options, pattern):
    with pytest.raises(InputError, match=pattern):
        run_drivers(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 1}, "-k must be a whole number from 2 to 100, got 1."),
        ({"holdout": 1}, "--holdout must be a share between 0 and 1, got 1."),
        ({"subsets": 0}, "--subsets must be at least 1, got 0."),
        ({"confidence": 0}, "--confidence must be in (0, 1], got 0."),
        ({"positive_weight": -1}, "--positive-weight must be above 0, got -1."),
        ({"use": "age", "subset_attributes": 2}, "Give --use or --subset-attributes, not both."),
    ],
)
def test_options_reject_invalid_values(options, message):
    with pytest.raises(InputError) as error:
        DriversOptions(**options)
    assert error.value.cli_message == message


@pytest.mark.parametrize("seed", range(3))
def test_duplicate_rows_do_not_create_segments(seed):
    shuffled = TABLE[:400].with_columns(pl.col("bought").shuffle(seed))
    result = run_drivers(pl.concat([shuffled] * 4))
    assert result.summary["input"]["copies"] == 1200
    assert result.segments.is_empty()


def test_equal_rows_of_coarse_table_are_not_duplicates():
    table = TABLE.select("channel", "children", bought=pl.col("channel") == "app")
    result = run_drivers(table, keep="channel")
    assert result.summary["input"]["copies"] == 0
    assert result.summary["verdict"]["auc"] == 1


def test_column_order_does_not_affect_segments(baseline):
    assert run_drivers(TABLE.select(TABLE.columns[::-1])).segments.equals(baseline.segments)


def test_category_case_does_not_affect_assignment(baseline):
    uppercase = pl.when(pl.int_range(3000) % 9 == 0).then(pl.col("channel").str.to_uppercase())
    assert run_drivers(TABLE.with_columns(uppercase.otherwise("channel"))).rows.equals(
        baseline.rows
    )
