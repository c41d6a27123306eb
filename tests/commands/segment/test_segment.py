import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score

import tillwise
from tillwise import InputError
from tillwise.datasets.transactions import make_transactions


def compute_adjusted_rand(result, transactions):
    joined = result.customers.join(
        transactions.ground_truth, left_on="customer", right_on="customer_id"
    )
    joined = joined.drop_nulls("segment")
    return adjusted_rand_score(joined["segment"], joined["ground_truth"])


def assert_same_tables(first, second):
    for name, table in first.tables.items():
        assert_frame_equal(table, second.tables[name], check_exact=True)


def test_segment_recovers_names_and_orders_true_segments(transactions, segment_result):
    assert compute_adjusted_rand(segment_result, transactions) > 0.85
    assert sorted(segment_result.segments["name"]) == ["Baby", "Baking", "Dog", "Vegan"]
    assert segment_result.segments["customers"].is_sorted(descending=True)
    baby = next(
        segment for segment in segment_result.summary["segments"] if segment["name"] == "Baby"
    )
    assert (baby["skew"]["trait"], baby["skew"]["value"]) == ("age", "18-29")


def test_input_summary_counts_every_line(transactions, segment_result):
    lines, input_summary = transactions.lines, segment_result.summary["input"]
    purchases = lines.filter(pl.col("quantity") > 0)
    assert input_summary["lines"] == lines.height
    assert input_summary["excluded"] == {"returns": lines.height - purchases.height}
    assert input_summary["anonymous"] == purchases["customer_id"].null_count()
    assert input_summary["identified"] == purchases["customer_id"].count()
    assert input_summary["net_sales"] == pytest.approx(
        (lines["quantity"] * lines["unit_price"]).sum()
    )


def test_customer_statistics_match_direct_aggregation(transactions, segment_result):
    purchases, basket = pl.col("quantity") > 0, ["date", "store", "receipt"]
    expected = transactions.lines.group_by(customer="customer_id").agg(
        purchases=pl.struct(*basket, "sku").filter(purchases).n_unique(),
        recency=(
            transactions.lines["date"].max() - pl.col("date").filter(purchases).max()
        ).dt.total_days(),
        visits=pl.struct(basket).filter(purchases).n_unique(),
        spend=(pl.col("quantity") * pl.col("unit_price")).sum(),
    )
    expected = expected.drop_nulls("customer").sort("customer")
    assert_frame_equal(
        segment_result.customers.select(expected.columns), expected, check_dtypes=False
    )


def test_index_and_reach_match_direct_aggregation(transactions, segment_result):
    top = segment_result.summary["segments"][0]["products"][0]
    bought = transactions.lines.filter(pl.col("quantity") > 0).unique(
        ["date", "store", "receipt", "sku"]
    )
    bought = bought.join(segment_result.customers, left_on="customer_id", right_on="customer")
    in_segment, is_top_product = bought.filter(segment=1), pl.col("sku") == top["product"]
    assert (
        top["reach"]
        == in_segment.filter(is_top_product)["customer_id"].n_unique()
        / in_segment["customer_id"].n_unique()
    )
    index = (
        100
        * in_segment.select(is_top_product.mean()).item()
        / bought.select(is_top_product.mean()).item()
    )
    assert top["index"] == pytest.approx(index)


@pytest.mark.parametrize(
    "options", [{}, {"count": "amount"}, {"basket": "none", "count": "amount"}]
)
def test_result_is_independent_of_threads_and_line_order(transactions, options):
    lines = transactions.lines.with_columns(
        pl.when(pl.col("quantity") == 2)
        .then(pl.lit("other"))
        .otherwise("product_name")
        .alias("product_name")
    )
    first = tillwise.segment(lines, group="store", threads=1, **options)
    second = tillwise.segment(
        lines.sample(fraction=1, shuffle=True, seed=1), group="store", threads=3, **options
    )
    assert_same_tables(first, second)
    assert first.summary == second.summary


def test_all_source_types_give_same_tables(transactions, segment_result, tmp_path):
    half = transactions.lines.height // 2
    transactions.lines[:half].write_csv(tmp_path / "a.csv.gz", compression="gzip")
    transactions.lines[half:, ::-1].write_parquet(tmp_path / "b[1].parquet")
    files = [tmp_path / "a.csv.gz", str(tmp_path / "b[1].parquet")]
    arrow = transactions.lines.to_arrow()
    frames = (
        transactions.lines.to_pandas(),
        arrow,
        transactions.lines.lazy(),
        duckdb.from_arrow(arrow),
    )
    for source in files, tmp_path, *frames:
        result = tillwise.segment(source, group="store", attributes=transactions.attributes, k=4)
        assert_same_tables(result, segment_result)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("group", [(), "store"])
def test_anonymous_shares_can_differ_from_identified_shares(seed, group):
    component_shares = {
        "card_mix": np.full(4, 0.25),
        "anonymous_mix": np.array([0.85, 0.05, 0.05, 0.05]),
    }
    transactions = make_transactions(1500, 4, anonymous_share=0.75, seed=seed, **component_shares)
    segments = tillwise.segment(transactions.lines, group=group, k=4).segments
    baby = segments.row(by_predicate=pl.col("name") == "Baby", named=True)
    assert baby["card_holder_share"] == pytest.approx(0.25, abs=0.05)
    assert baby["anonymous_share"] == pytest.approx(0.85, abs=0.05)
    assert baby["whole_shop_share"] == pytest.approx(0.70, abs=0.05)


class TestExternalTotals:
    """Anonymous purchases supplied as totals must give the same result as the original lines."""

    @pytest.fixture
    def purchase_lines(self, transactions):
        purchases = transactions.lines.filter(pl.col("quantity") > 0).unique(
            ["date", "store", "receipt", "sku"]
        )
        return purchases, purchases.drop_nulls("customer_id")

    @staticmethod
    def sum_totals(lines, by="store"):
        return lines.group_by(group=by, product="sku").len("count")

    @pytest.mark.parametrize("included", [True, False])
    def test_inclusion_of_lines_is_inferred(self, purchase_lines, included):
        purchases, identified = purchase_lines
        totals = self.sum_totals(
            purchases if included else purchases.filter(pl.col("customer_id").is_null())
        )
        result = tillwise.segment(identified, totals=totals, group="store", k=4)
        expected = tillwise.segment(purchases, group="store", k=4)
        assert_frame_equal(result.groups, expected.groups)
        assert ("taken to include" in result.summary["notes"][0]) == included

    def test_totals_include_ours_overrides_inference(self, purchase_lines):
        purchases, identified = purchase_lines
        options = {"totals": self.sum_totals(purchases), "totals_include_ours": False}
        groups = tillwise.segment(identified, group="store", k=4, **options).summary["groups"]
        assert sum(group["purchases"] for group in groups) == purchases.height + identified.height

    def test_overlapping_groupings_count_purchases_once(self, purchase_lines):
        purchases, identified = purchase_lines
        members = identified.select(customer="customer_id", group="store", value=1).unique()
        chain_members = members.with_columns(group=pl.lit("Chain"))
        totals = pl.concat(
            [self.sum_totals(purchases), self.sum_totals(purchases, pl.lit("Chain"))]
        )
        result = tillwise.segment(
            identified, totals=totals, membership=pl.concat([members, chain_members]), k=4
        )
        expected = tillwise.segment(purchases, group="store", k=4)
        assert result.groups["group"].n_unique() == 5
        shares = (fit.segments["whole_shop_share"] for fit in (result, expected))
        np.testing.assert_allclose(*shares, atol=0.005)

    @pytest.mark.parametrize("members", ["all", "half", "twice", "percent"])
    def test_totals_by_other_grouping_count_purchases_once(self, members):
        component_shares = {
            "card_mix": np.full(3, 1 / 3),
            "anonymous_mix": np.array([0.9, 0.05, 0.05]),
        }
        purchases = make_transactions(600, 3, **component_shares).lines.filter(
            pl.col("quantity") > 0
        )
        purchases = purchases.unique(["date", "store", "receipt", "sku"]).with_columns(area="store")
        table = (
            purchases.drop_nulls().select(customer="customer_id", group="area", value=1).unique()
        )
        table = {
            "all": table,
            "half": table.sort("customer")[:300],
            "twice": pl.concat([table, table]),
            "percent": table.with_columns(value=100),
        }[members]
        results = (
            tillwise.segment(
                purchases, totals=self.sum_totals(purchases, "area"), membership=table, k=3
            ),
            tillwise.segment(
                purchases, totals=self.sum_totals(purchases, pl.lit("Chain")), group="store", k=3
            ),
        )
        expected = tillwise.segment(purchases, k=3).segments.sort("name")["whole_shop_share"]
        for result in results:
            actual = result.segments.sort("name")["whole_shop_share"]
            np.testing.assert_allclose(actual, expected, atol=0.02)

    def test_totals_are_read_in_count_unit(self, purchase_lines):
        purchases, identified = purchase_lines
        amount = pl.col("quantity") * pl.col("unit_price")
        totals = purchases.group_by("store", "sku").agg(pl.sum("quantity"), sales=amount.sum())
        for count, expected in ("quantity", totals["quantity"]), ("amount", totals["sales"]):
            result = tillwise.segment(identified, totals=totals, group="store", count=count, k=2)
            assert sum(group["purchases"] for group in result.summary["groups"]) == pytest.approx(
                expected.sum()
            )
        with pytest.raises(InputError, match="no column to set beside"):
            tillwise.segment(identified, totals=totals.drop("quantity"), group="store")

    def test_totals_without_group_apply_to_all_customers(self, purchase_lines):
        purchases, identified = purchase_lines
        result = tillwise.segment(
            identified, totals=self.sum_totals(purchases, pl.lit(0)).drop("group"), k=4
        )
        assert_frame_equal(result.groups, tillwise.segment(purchases, k=4).groups)

    def test_unmatched_totals_raise_input_error(self, purchase_lines):
        purchases, identified = purchase_lines
        with pytest.raises(InputError, match="No customer belongs to a group"):
            tillwise.segment(identified, totals=self.sum_totals(purchases))
        with pytest.raises(InputError, match="products in the totals do not match"):
            tillwise.segment(
                identified, totals=self.sum_totals(purchases).with_columns(product=pl.lit("x"))
            )


def test_level_aggregates_products_to_categories(transactions):
    options = {
        "product_table": transactions.products,
        "level": "aisle",
        "exclude": "staples",
        "k": 4,
    }
    result = tillwise.segment(transactions.lines, **options)
    assert set(result.products["product"]) == {"Baby", "Baking", "Dog", "Vegan"}
    staples = transactions.lines.join(transactions.products.filter(aisle="Staples"), on="sku")
    assert result.summary["input"]["excluded"]["excluded products"] == staples.height
    assert compute_adjusted_rand(result, transactions) > 0.8


def test_labels_come_from_product_table(transactions):
    result = tillwise.segment(
        transactions.lines.drop("product_name"), product_table=transactions.products, k=4
    )
    assert set(result.products["label"]) == set(transactions.products["product_name"])


def test_category_only_product_table_keeps_labels_and_supports_exclude(transactions):
    table = transactions.products.select("sku", "aisle")
    result = tillwise.segment(
        transactions.lines, product_table=table, exclude=np.array(["Staples"]), k=4
    )
    remaining = transactions.products.filter(pl.col("aisle") != "Staples")
    assert set(result.products["label"]) == set(remaining["product_name"])


def test_precomputed_counts_are_summed(transactions):
    counts = transactions.lines.to_pandas().groupby(["customer_id", "sku"]).size()
    for table in counts, counts.rename("value").reset_index():
        assert tillwise.segment(table, k=4).customers["purchases"].sum() == counts.sum()


def test_date_filter_equals_prefiltered_input(transactions):
    june = transactions.lines.filter(pl.col("date").dt.month() == 6)
    result = tillwise.segment(transactions.lines, since="2026-06-01", until="2026-06-30", k=4)
    assert result.summary["input"]["excluded"]["outside the dates"] == len(
        transactions.lines
    ) - len(june)
    assert (
        result.segments["customers"].sum()
        == tillwise.segment(june, k=4).segments["customers"].sum()
    )


def test_evenly_mixed_customers_are_rarely_clear():
    rng = np.random.default_rng(0)
    second_component_share = np.repeat([0.0, 1.0, 0.5], 400)
    customer = np.repeat(np.arange(1200) + 1, 30)
    product = 20 * (
        rng.random(len(customer)) < second_component_share[customer - 1]
    ) + rng.integers(20, size=len(customer))
    customers = tillwise.segment(
        pl.DataFrame({"customer": customer, "product": product}), k=2
    ).customers
    is_mixed = pl.col("customer").cast(int) > 800
    assert (customers.filter(is_mixed)["confidence"] == "clear").mean() < 0.09
    assert (customers.filter(~is_mixed)["confidence"] == "clear").all()


def test_segment_warns_on_shuffled_products(transactions):
    shuffled = transactions.lines.with_columns(pl.col("sku").shuffle(0)).drop("product_name")
    assert "no better than overall popularity" in tillwise.segment(shuffled, k=4).report


def test_codes_under_a_name_header_stay_case_sensitive():
    lines = pl.DataFrame(
        {"customer": ["a", "b", "c"] * 4, "product": ["85A", "85a", "71", "9"] * 3}
    )
    assert set(tillwise.segment(lines, k=1).products["product"]) == {"85A", "85a", "71", "9"}
