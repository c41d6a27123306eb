from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tillwise
from tillwise import InputError
from tillwise.cli import main
from tillwise.datasets.campaign import make_campaign
from tillwise.datasets.survey import make_answers
from tillwise.datasets.transactions import make_transactions
from tillwise.persistence.loader import load_model

CAMPAIGN, ANSWERS = make_campaign(2000).table, make_answers()


@pytest.fixture
def model_path(segment_result, tmp_path):
    segment_result.save(tmp_path / "fit")
    return tmp_path / "fit" / "model.tillwise"


def test_training_customers_keep_fitted_assignments(transactions, segment_result, model_path):
    result = tillwise.assign(model_path, transactions.lines)
    assert_frame_equal(result.customers, segment_result.customers, abs_tol=1e-3)
    assert (result.offers["product_1"] == segment_result.offers["product_1"]).mean() > 0.99
    assert (result.summary["unseen"]["lines"], result.summary["drift"]["refit"]) == (0, False)


@pytest.mark.parametrize("options", [{}, {"loss": "euclidean"}, {"count": "amount"}])
def test_single_customer_matches_batch_result(transactions, options):
    fit = tillwise.segment(transactions.lines, k=4, **options)
    batch = tillwise.assign(fit, transactions.lines)
    for customer in batch.customers["customer"][::97]:
        single = tillwise.assign(fit, transactions.lines.filter(customer_id=customer))
        for name in ("customers", "offers"):
            expected = batch.tables[name].filter(customer=customer)
            assert_frame_equal(single.tables[name], expected, check_exact=True)


@pytest.mark.parametrize("until", [None, date(2026, 6, 30), date(2027, 3, 1)])
def test_recency_is_counted_to_until_or_to_last_fitted_day(transactions, model_path, until):
    purchases = transactions.lines.filter(pl.col("quantity") > 0).with_columns(
        pl.col("date").cast(pl.Date)
    )
    reference_day = until or purchases["date"].max()
    lines = purchases.filter(pl.col("date") < date(2026, 6, 1), customer_id="C0000001")
    result = tillwise.assign(model_path, lines, until=until)
    assert result.customers["recency"].item() == (reference_day - lines["date"].max()).days
    assert result.summary["recency_as_of"] == str(reference_day)


def test_report_explains_customers_who_did_not_shop_in_period(transactions, segment_result):
    result = tillwise.assign(segment_result, transactions.lines, since="2026-12-20")
    assert result.customers["segment"].has_nulls()
    assert "did not shop in the period" in result.report


def test_assign_reuses_fitted_read_settings(transactions):
    lines = transactions.lines.rename({"customer_id": "who", "sku": "what"})
    options = {"customer": "who", "product": "what", "level": "aisle", "exclude": "Staples"}
    fit = tillwise.segment(
        lines, product_table=transactions.products, count="quantity", k=4, **options
    )
    assert_frame_equal(tillwise.assign(fit, lines).customers, fit.customers, abs_tol=1e-3)


def test_unseen_products_are_reported_and_trigger_refit(transactions, segment_result):
    is_new = pl.col("sku").cast(int) % 3 == 0
    lines = transactions.lines.with_columns(
        pl.when(is_new).then("N" + pl.col("sku")).otherwise("sku").alias("sku")
    )
    summary = tillwise.assign(segment_result, lines).summary
    expected = transactions.lines.filter(pl.col("quantity") > 0).select(is_new.mean()).item()
    assert summary["unseen"]["lines"] == pytest.approx(expected)
    assert summary["drift"]["refit"]
    only_new = tillwise.assign(segment_result, pl.DataFrame({"customer": ["a"], "sku": ["new"]}))
    assert only_new.customers["segment"].to_list() == [None]


def test_changed_preferences_trigger_refit_but_new_customers_do_not():
    lines = make_transactions(1600, 4).lines
    is_new = pl.col("customer_id") > "C0000800"
    fit, new_lines = tillwise.segment(lines.filter(~is_new), k=4), lines.filter(is_new)
    assert not tillwise.assign(fit, new_lines).summary["drift"]["refit"]
    codes = new_lines["sku"].unique().sort()
    changed = new_lines.with_columns(pl.col("sku").replace(codes, codes.shuffle(0)))
    assert "a trial refit" in tillwise.assign(fit, changed).summary["drift"]["reasons"][0]


FIT_CASES = {
    "drivers": (CAMPAIGN, lambda table: tillwise.drivers(table, outcome="bought", where="age>=25")),
    "rows": (CAMPAIGN.drop("bought"), lambda table: tillwise.cluster(table, k=5)),
    "letters": (
        ANSWERS,
        lambda table: tillwise.cluster(table, text="answer", id="respondent", k=5),
    ),
    "words": (
        ANSWERS,
        lambda table: tillwise.cluster(table, text="answer", text_features="words", k=5),
    ),
}


@pytest.mark.parametrize("kind", FIT_CASES)
def test_training_rows_keep_segments_singly_and_in_batch(kind, tmp_path):
    table, fit = FIT_CASES[kind][0], FIT_CASES[kind][1](FIT_CASES[kind][0])
    fit.save(tmp_path)
    result = tillwise.assign(tmp_path, table.drop("bought", strict=False)[:, ::-1])
    assert result.rows.columns == fit.rows.drop("held_out", strict=False).columns
    assert result.rows["name"].eq_missing(fit.rows["name"]).mean() > 0.95
    assert not result.summary["drift"]["refit"]
    for row in range(0, 400, 57):
        assert (
            tillwise.assign(tmp_path, table[row]).rows["segment"][0] == result.rows["segment"][row]
        )


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("drivers", pl.lit("drone").alias("channel"), "100% of channel: new categories"),
        ("rows", pl.col("income") * 1000, "of income: outside its usual range"),
        ("letters", pl.col("answer").str.reverse(), "of answer: new wording"),
    ],
)
def test_changed_rows_trigger_refit(kind, change, reason):
    table, fit = FIT_CASES[kind]
    result = tillwise.assign(fit(table), table.with_columns(change))
    assert reason in result.summary["drift"]["reasons"][0]
    assert reason in result.report


def test_new_product_is_assigned_by_shared_buyers(transactions):
    fit = tillwise.cluster(transactions.lines, products=True, k=5)
    renamed = pl.when(pl.col("product_name").str.starts_with("Classic")).then("N" + pl.col("sku"))
    rows = tillwise.assign(fit, transactions.lines.with_columns(sku=renamed.otherwise("sku"))).rows
    joined = rows.join(fit.rows, on="label")
    assert (joined["segment"] == joined["segment_right"]).mean() > 0.97


@pytest.mark.parametrize(
    "options", [{"classifier": "logistic"}, {"scored": "subset", "subsets": 300}]
)
def test_unserializable_drivers_fit_saves_no_model_and_adds_note(options, tmp_path):
    tillwise.drivers(CAMPAIGN, outcome="bought").save(tmp_path)
    result = tillwise.drivers(CAMPAIGN[:900], outcome="bought", k=4, **options)
    result.save(tmp_path)
    assert not (tmp_path / "model.tillwise").exists()
    assert any("No model is saved" in note for note in result.summary["notes"])


def test_mismatched_data_or_model_raises_input_error(transactions, segment_result):
    drivers = tillwise.drivers(CAMPAIGN, outcome="bought")
    counts = transactions.lines.select("customer_id", "sku", "quantity")
    for call, message in [
        (lambda: tillwise.assign(segment_result, CAMPAIGN), "no customer column"),
        (
            lambda: tillwise.assign(segment_result, transactions.lines, product="product_name"),
            "knows none",
        ),
        (lambda: tillwise.assign(segment_result, counts), "The model counts baskets"),
        (
            lambda: tillwise.assign(drivers, transactions.lines),
            "columns that the model learned from",
        ),
        (lambda: tillwise.assign(FIT_CASES["letters"][1](ANSWERS), CAMPAIGN), "for texts"),
        (lambda: tillwise.assign(transactions.lines, segment_result), "The model comes first"),
        (lambda: tillwise.track(drivers, transactions.lines), "made by segment"),
        (lambda: tillwise.segment(transactions.lines, start_from=drivers), "made by segment"),
        (
            lambda: tillwise.segment(transactions.lines, start_from=segment_result, k=5),
            "Leave out `k=5`",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_custom_names_propagate_and_are_not_overwritten(transactions, segment_result, model_path):
    assert main(["rename", str(model_path), "2==Deals & <more>"]) == 0
    results = (
        tillwise.assign(model_path, transactions.lines),
        tillwise.track(model_path, transactions.lines, period="half"),
        tillwise.segment(transactions.lines, start_from=model_path),
    )
    for result in results:
        assert set(result.segments.filter(segment=2)["name"]) == {"=Deals & <more>"}
        assert "=Deals &amp; &lt;more&gt;" in result.report
    for result in results[:2]:
        with pytest.raises(InputError, match=r"Choose another (--out|`)"):
            result.save(model_path.parent)
    expected = model_path.read_bytes()
    with pytest.warns(UserWarning, match="previous-segment-1"):
        segment_result.save(model_path.parent)
    assert (model_path.parent / "previous-segment-1" / model_path.name).read_bytes() == expected


def test_rename_reads_edited_segments_table(model_path):
    table = model_path.with_name("segments.csv")
    table.write_text(table.read_text().replace(",Dog,", ",Dog owners,"))
    assert "Dog owners" in tillwise.rename(model_path, table).names
    for names, message in [
        ({9: "x"}, "1 to 4"),
        ({1: " "}, "must have"),
        ({1: "a", 2: "a"}, "Two"),
    ]:
        with pytest.raises(InputError, match=message):
            tillwise.rename(model_path, names)


def test_refit_keeps_numbering_adds_products_and_reports_changes():
    fit = tillwise.segment(make_transactions(1200, 4).lines.drop("sku"), k=4)
    new_lines = make_transactions(
        1200, 4, card_mix=np.array([0.1, 0.2, 0.3, 0.4]), seed=1
    ).lines.drop("sku")
    new_lines = new_lines.with_columns(
        pl.col("product_name").str.replace("^(Value|Classic|Finest|Local|Family) dog", "$1 cat")
    )
    refit = tillwise.segment(new_lines, start_from=fit)
    assert refit.segments["name"].equals(fit.segments["name"])
    assert refit.segments["customers"].is_sorted()
    changes = dict(zip(fit.segments["name"], refit.summary["changes"], strict=True))
    assert refit.summary["new_products"] == 40
    assert [name for name, change in changes.items() if change["verdict"] != "same"] == ["Dog"]
    assert all(" cat " in label for label in changes["Dog"]["new_products"])


def test_offers_match_brute_force_ranking(transactions, segment_result):
    reach = segment_result.products.sort("product", "segment")["reach"].to_numpy().reshape(-1, 4)
    codes = segment_result.products["product"].unique().sort()
    purchases = transactions.lines.filter(pl.col("quantity") > 0)
    for customer, offers in zip(
        segment_result.customers[:60].iter_slices(1),
        segment_result.offers.iter_rows(named=True),
        strict=False,
    ):
        scores = reach @ customer.select(r"^share_\d+$").row(0)
        scores[codes.is_in(purchases.filter(customer_id=offers["customer"])["sku"].implode())] = 0
        actual = [scores[codes.index_of(offers[f"product_{rank}"])] for rank in (1, 2, 3)]
        np.testing.assert_allclose(actual, np.sort(scores)[:-4:-1], rtol=1e-5)
    offer_scores = segment_result.summary["offers"]
    assert offer_scores["precision"] > 1.5 * offer_scores["popularity_precision"]


def test_carried_columns_align_with_their_rows(transactions, segment_result):
    attributes = transactions.attributes.with_columns(name="Dear " + pl.col("customer_id"))[::2]
    options = {"attributes": attributes, "carry": "name"}
    for result in (
        tillwise.segment(transactions.lines, k=2, **options),
        tillwise.assign(segment_result, transactions.lines, **options),
    ):
        for table in result.customers, result.offers:
            matched = table.drop_nulls("input_name")
            assert (
                len(matched),
                (matched["input_name"] == "Dear " + matched["customer"]).all(),
            ) == (
                300,
                True,
            )
        assert "Dear" not in result.report
    fit = tillwise.drivers(CAMPAIGN, outcome="bought", carry="channel")
    for result in (
        fit,
        tillwise.assign(fit, CAMPAIGN, carry="channel"),
        tillwise.cluster(CAMPAIGN, carry="channel"),
    ):
        assert result.rows["channel"].equals(CAMPAIGN["channel"])
    assert (
        fit.rows.join(fit.segments, on="segment")
        .select(pl.col("rate") == pl.col("rate_right"))["rate"]
        .all()
    )


def test_seasonal_popularity_is_not_drift_but_new_assortment_is(transactions, segment_result):
    is_seasonal = (pl.col("sku").cast(int) % 4 == 0) | (pl.int_range(pl.len()) % 5 == 0)
    assert not tillwise.assign(segment_result, transactions.lines.filter(is_seasonal)).summary[
        "drift"
    ]["refit"]
    renumbered = pl.when(pl.col("customer_id") > "C0000010").then("N" + pl.col("sku"))
    result = tillwise.assign(
        segment_result, transactions.lines.with_columns(sku=renumbered.otherwise("sku"))
    )
    assert result.summary["drift"]["refit"]


def test_products_without_category_count_as_unseen(transactions):
    fit = tillwise.segment(
        transactions.lines, product_table=transactions.products, level="aisle", k=4
    )
    renumbered = pl.when(pl.col("sku").cast(int) % 2 == 0).then("N" + pl.col("sku"))
    summary = tillwise.assign(
        fit, transactions.lines.with_columns(sku=renumbered.otherwise("sku"))
    ).summary
    assert (summary["unseen"]["lines"] > 0.3, summary["drift"]["refit"]) == (True, True)


def test_single_row_is_parsed_with_fitted_formats(write_file):
    rows = [f'"{n},5",13/01/2026' for n in range(1, 4)] + [
        '"2,211",01/02/2026',
        '"2000,5",14/01/2026',
    ]
    fit = tillwise.cluster(write_file("size,day\n" + "\n".join(rows)), ignore=(), k=3)
    single = tillwise.assign(fit, write_file(f"size,day\n{rows[3]}", "one.csv"))
    assert single.rows["segment"][0] == fit.rows["segment"][3]
    unseen_columns = [rate["column"] for rate in single.summary["drift"]["novelties"]]
    assert "size" not in unseen_columns


def test_model_keeps_disabled_columns_and_anonymous_ids(transactions):
    ids = pl.col("customer_id").replace({"C0000001": "STAFF", "C0000002": "0"})
    lines = transactions.lines.with_columns(ids, pl.col("date").dt.strftime("%d/%m/%Y"))
    fit = tillwise.segment(lines, quantity="none", anonymous="STAFF", keep_id=0, group="store", k=4)
    assert_frame_equal(tillwise.assign(fit, lines).customers, fit.customers, abs_tol=1e-3)
    one_day = tillwise.assign(fit, lines.filter(date="01/02/2026"))
    assert one_day.summary["input"]["period"] == ["2026-02-01"] * 2
    assert tillwise.segment(lines, start_from=fit).summary["settings"]["group"] == ["store"]


def test_samples_without_usable_data_are_unassigned(segment_result):
    result = tillwise.assign(segment_result, pl.DataFrame({"customer": ["a"], "sku": ["new"]}))
    assert "got no segment" in result.report
    fit = tillwise.drivers(CAMPAIGN, outcome="bought")
    assert tillwise.assign(fit, CAMPAIGN.clear(1)).rows["segment"].to_list() == [None]


def test_stale_segments_table_does_not_revert_custom_names(model_path):
    tillwise.rename(model_path, {np.int64(1): "Parents"})
    table = model_path.with_name("segments.csv")
    table.write_text(table.read_text().replace(",Dog,", ",Dog owners,"))
    assert tillwise.rename(model_path, table).custom_names == {1: "Parents", 4: "Dog owners"}


def test_refit_that_keeps_custom_names_can_overwrite_previous_refit(
    model_path, transactions, tmp_path
):
    tillwise.rename(model_path, {1: "Parents"})
    output_directory = tmp_path / "refit"
    first, second = (
        tillwise.segment(transactions.lines, start_from=model_path, seed=seed) for seed in (0, 1)
    )
    # Saving an identical model would skip the check that protects custom names.
    assert first.model.to_bytes() != second.model.to_bytes()
    first.save(output_directory)
    second.save(output_directory)
    assert (output_directory / "model.tillwise").read_bytes() == second.model.to_bytes()
    assert load_model(output_directory).custom_names == {1: "Parents"}
