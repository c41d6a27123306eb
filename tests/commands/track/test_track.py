"""`track` against injected transitions, shuffled dates and direct counts."""

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tillwise
from tillwise import InputError
from tillwise.cli import main
from tillwise.datasets.transactions import make_transactions
from tillwise.datasets.transitions import inject_transitions, shuffle_dates


@pytest.fixture(scope="module")
def injected_transitions():
    lines, movers = inject_transitions(make_transactions(700, 4, visits=26), share=0.2)
    return lines, movers, tillwise.segment(lines, k=4)


def test_track_detects_injected_movers_with_few_false_positives(injected_transitions):
    lines, movers, segment_result = injected_transitions
    result = tillwise.track(segment_result, lines, period="half")
    assert len(movers) > 25
    assert movers.is_in(result.movers["customer"].implode()).mean() >= 0.8
    assert (result.movers["customer"] > "C0000140").sum() < 0.01 * 560
    assert "Flows beyond chance" in result.report


@pytest.mark.parametrize("period", ["half", "month"])
def test_shuffled_dates_match_expected_transitions_with_few_movers(injected_transitions, period):
    lines, _, segment_result = injected_transitions
    shuffled = shuffle_dates(lines, "customer_id", ["date", "store", "receipt"])
    result = tillwise.track(segment_result, shuffled, period=period)
    assert result.movers["customer"].n_unique() < 0.05 * 700
    moves = result.flows.filter(pl.col("from_segment") != pl.col("to_segment"))
    assert moves["by_chance"].sum() == pytest.approx(moves["customers"].sum(), rel=0.2)


def test_sizes_and_flows_equal_assigning_each_period(transactions, segment_result):
    result = tillwise.track(segment_result, transactions.lines, period="quarter")
    second_quarter, third_quarter = (
        tillwise.assign(
            segment_result, transactions.lines.filter(pl.col("date").dt.quarter() == quarter)
        ).customers.drop_nulls("segment")
        for quarter in (2, 3)
    )
    sizes = result.segments.filter(period="2026-Q3")["customers"]
    assert list(sizes) == list(third_quarter["segment"].value_counts().sort("segment")["count"])
    expected = (
        second_quarter.join(third_quarter, on="customer").group_by("segment", "segment_right").len()
    )
    flows = result.flows.filter(pl.col("customers") > 0, period="2026-Q3")
    assert set(flows["from_segment", "to_segment", "customers"].rows()) == set(expected.rows())


def test_new_and_lapsed_customers_match_direct_computation(transactions, segment_result):
    result = tillwise.track(segment_result, transactions.lines, period="quarter")
    purchases = transactions.lines.filter(pl.col("quantity") > 0).drop_nulls()
    days = purchases.group_by("customer_id").agg(first=pl.min("date"), last=pl.max("date"))
    new = days.filter(pl.col("first").dt.quarter() > 1)
    lapsed = days.filter((purchases["date"].max() - pl.col("last")).dt.total_days() >= 92)
    assert set(result.new["customer"]) == set(new["customer_id"])
    assert set(result.lapsed["customer"]) == set(lapsed["customer_id"])


def test_tables_are_invariant_to_sharding_and_line_order(injected_transitions, use_small_batches):
    lines, _, segment_result = injected_transitions
    unsharded = tillwise.track(segment_result, lines, period="half")
    use_small_batches(100_000)
    sharded = tillwise.track(segment_result, lines.reverse(), period="half")
    for name in ("segments", "movers", "new", "lapsed"):
        assert_frame_equal(sharded.tables[name], unsharded.tables[name])


def test_track_requires_dates_and_two_periods(transactions, segment_result):
    with pytest.raises(InputError, match="needs dates"):
        tillwise.track(segment_result, transactions.lines.drop("date"))
    with pytest.raises(InputError, match="a shorter `period`"):
        tillwise.track(segment_result, transactions.lines, period="year")


def make_daily_lines(transactions, first_day, last_day, weekdays=range(1, 8)):
    """Return one purchase by one customer on each of `weekdays` in a range of ISO dates."""
    days = pl.date_range(date.fromisoformat(first_day), date.fromisoformat(last_day), eager=True)
    line = transactions.lines.filter(pl.col("quantity") > 0).drop_nulls().head(1).drop("date")
    dates = days.filter(days.dt.weekday().is_in(list(weekdays))).to_frame("date")
    return line.join(dates, how="cross")


@pytest.mark.parametrize(
    ("first_day", "last_day", "weekday_count", "options", "expected"),
    [
        ("2026-01-01", "2026-03-31", 7, {}, []),
        ("2026-01-02", "2026-03-31", 7, {}, []),
        ("2026-01-05", "2026-03-27", 7, {}, ["2026-01", "2026-03"]),
        # May 2026 ends on a weekend, when this shop is closed.
        ("2026-01-01", "2026-05-31", 5, {}, []),
        ("2026-01-01", "2026-05-27", 5, {}, ["2026-05"]),
        ("2026-01-05", "2026-03-29", 5, {"period": "week"}, []),
        ("2026-01-05", "2026-03-28", 7, {"period": "week"}, ["2026-03-23"]),
        ("2026-01-01", "2026-04-30", 7, {"since": "2026-02-01", "until": "2026-03-31"}, []),
        ("2026-01-01", "2026-04-30", 7, {"since": "2026-02-02"}, ["2026-02"]),
        ("2026-01-01", "2026-04-30", 7, {"until": "2026-03-30"}, ["2026-03"]),
    ],
)
def test_partial_periods_are_marked(
    transactions, segment_result, first_day, last_day, weekday_count, options, expected
):
    lines = make_daily_lines(transactions, first_day, last_day, range(1, weekday_count + 1))
    result = tillwise.track(segment_result, lines, **options)
    periods = result.summary["periods"]
    assert [period["period"] for period in periods if period["partial"]] == expected
    assert set(result.segments.filter("partial")["period"]) == set(expected)
    assert result.flows["partial"].sum() == len(expected)
    assert ("(partial)" in result.report) == bool(expected)


def test_terminal_marks_partial_period(transactions, segment_result, tmp_path, capsys):
    segment_result.save(tmp_path / "model")
    make_daily_lines(transactions, "2026-01-01", "2026-03-09").write_csv(tmp_path / "lines.csv")
    paths = [str(tmp_path / name) for name in ("model", "lines.csv", "moves")]
    assert main(["track", paths[0], paths[1], "--out", paths[2]]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "2026-03 (partial)" in printed
    assert "2026-03-01 to 2026-03-09" in printed


def test_sales_equal_spend_from_assigning_each_period(transactions, segment_result):
    result = tillwise.track(segment_result, transactions.lines, period="quarter")
    third_quarter = transactions.lines.filter(pl.col("date").dt.quarter() == 3)
    customers = tillwise.assign(segment_result, third_quarter).customers.drop_nulls("segment")
    expected = customers.group_by("segment").agg(pl.sum("spend")).sort("segment")["spend"]
    assert list(result.segments.filter(period="2026-Q3")["sales"]) == pytest.approx(list(expected))
    periods = result.summary["periods"]
    assert periods[2]["sales"] == pytest.approx(list(expected))
    total = sum(sum(period["sales"]) + period["sales_without_segment"] for period in periods)
    assert total == pytest.approx(result.summary["input"]["net_sales"])
    assert f"{expected[0]:,.0f}" in result.report


def test_sales_are_null_without_amounts(transactions, segment_result):
    lines = transactions.lines.drop("price", "unit_price", "amount", strict=False)
    result = tillwise.track(segment_result, lines, period="half")
    assert result.segments["sales"].is_null().all()
    assert result.summary["periods"][0]["sales"] is None
    assert "Segment sales" not in result.report


@pytest.mark.parametrize(
    ("basket_counts", "is_moving", "testable_count", "mover_count"),
    [((3, 4), True, 0, 0), ((4, 4), True, 1, 1), ((4, 4), False, 1, 0)],
)
def test_too_few_baskets_means_that_a_complete_move_is_undetectable(
    segment_result, basket_counts, is_moving, testable_count, mover_count
):
    model = segment_result.model
    factors = model.projector.product_factors
    products = model.products.gather((2 * factors.T - factors.sum(axis=1)).argmax(axis=1))
    rows = [
        ("C1", products[index * is_moving], date(2026, index + 1, day + 1))
        for index, basket_count in enumerate(basket_counts)
        for day in range(basket_count)
    ]
    lines = pl.DataFrame(rows, ["customer_id", "product", "date"], orient="row")
    result = tillwise.track(segment_result, lines)
    assert result.summary["testable_customers"] == testable_count
    assert result.summary["movers"] == mover_count
    assert result.summary["too_few_baskets"] == (not testable_count)
    assert ("Too few baskets to tell" in result.report) == (not testable_count)
    assert ("enough baskets really moved" in result.report) == bool(testable_count)


def test_one_mover_among_untestable_customers_is_not_the_headline(injected_transitions):
    lines, _, segment_result = injected_transitions
    movers = tillwise.track(segment_result, lines, period="half").movers
    is_mover = pl.col("customer_id") == movers.sort("p_value")["customer"][0]
    half = pl.col("date").dt.month() > 6
    is_first_day = pl.col("date") == pl.col("date").min().over("customer_id", half)
    result = tillwise.track(segment_result, lines.filter(is_mover | is_first_day), period="half")
    assert result.summary["movers"] == 1
    assert "Too few baskets to tell" in result.report
    assert "1 customer moved beyond chance" in result.report
