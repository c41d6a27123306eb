"""Marked personal data, planted in every input, must reach none of the shareable files."""

import pickle
import re

import numpy as np
import polars as pl
import pytest

import tillwise
from tillwise import InputError
from tillwise.datasets.transactions import make_transactions
from tillwise.transactions.masking import mask_labels

SHAREABLE_FILES = ("report.html", "summary.json", "segments.csv", "model.tillwise")
# A run of digits after a decimal point is a computed number.
MARKER = re.compile(rb"(?i)zqx|7700 9\d{5}|(?<![\d.])(?:447700|8675)\d{5}")
TEMPLATES = {
    "email": "zqx{:03}@example.com",
    "phone": "+44 7700 900{:03}",
    "address": "1{} Zqxton Road",
    "full_name": "Mary Zqx{}",
    "member_id": "ZQX{:05}",
    "account_number": "8675{:05}",
}
CUSTOMER_COUNT = 150
SHOP = make_transactions(CUSTOMER_COUNT, 3)


def make_values(kind, indices):
    if kind == "full_name":
        indices = ["".join(chr(97 + int(digit)) for digit in str(index)) for index in indices]
    values = pl.Series([TEMPLATES[kind].format(index) for index in indices])
    return values.cast(pl.Int64) if kind == "account_number" else values


def make_personal_columns(row_count, seed):
    """Return each kind unique and repeated, under a telling and a neutral header."""
    rng, columns = np.random.default_rng(seed), {}
    for index, kind in enumerate(TEMPLATES):
        columns[kind] = make_values(kind, rng.integers(0, 12, row_count))
        columns[f"field_{index}"] = make_values(kind, rng.permutation(row_count))
    for index, kind in enumerate(["email", "phone", "address"]):
        columns[f"extra_{index}"] = make_values(kind, rng.integers(0, 12, row_count))
    return pl.DataFrame(columns)


def make_shop(id_kind, seed):
    """Return lines and attributes with marked ids, extra columns and product names."""
    ids = make_values(id_kind, range(CUSTOMER_COUNT)).cast(pl.String)
    personal = make_personal_columns(CUSTOMER_COUNT, seed).with_columns(customer_id=ids)
    customer = pl.col("customer_id").replace_strict(
        SHOP.attributes["customer_id"], ids, default=None
    )
    lines = SHOP.lines.with_columns(customer).rename({SHOP.products.columns[1]: "description"})
    names = lines["description"].value_counts().sort("count", "description")["description"]
    replacements = {
        name: f"Gift {index} for zqx{index}@example.com"
        if index % 2
        else f"Invoice for +44 7700 900{index:03}"
        for index, name in enumerate(names[-20:])
    }
    lines = lines.with_columns(pl.col("description").replace(replacements))
    return lines.join(personal, on="customer_id", how="left", maintain_order="left"), personal


def assert_no_leak(result, output_directory):
    result.save(output_directory)
    for name in SHAREABLE_FILES:
        if (path := output_directory / name).exists():
            content = path.read_bytes()
            leaks = [
                content[max(m.start() - 60, 0) : m.end() + 20] for m in MARKER.finditer(content)
            ]
            assert (name, leaks[:2]) == (name, [])


@pytest.mark.parametrize(
    ("id_kind", "options"),
    [
        ("email", {}),
        ("member_id", {"product": "description"}),
        ("account_number", {"level": "description"}),
        ("phone", {"product": "description", "level": "store"}),
    ],
)
def test_transaction_commands_share_no_personal_data(id_kind, options, tmp_path):
    lines, attributes = make_shop(id_kind, seed=len(id_kind))
    ids = attributes["customer_id"]
    card = str(make_values(id_kind, [999])[0])
    lines = lines.with_columns(pl.col("customer_id").fill_null(card))
    excluded = lines["description"].filter(lines["description"].str.contains("@")).min()
    options = {"customer": "customer_id", "anonymous": ids[0], "keep_id": ids[1], **options}
    fit = tillwise.segment(
        lines, attributes=attributes, carry="email", exclude=excluded, k=3, shrinkage=0, **options
    )
    products = tillwise.cluster(lines, products=True, k=2, **options)
    results = {
        "segment": fit,
        "assign": tillwise.assign(fit, lines, attributes=attributes),
        "track": tillwise.track(fit, lines, period="half"),
        "refit": tillwise.segment(lines, start_from=fit, shrinkage=0),
        "products": products,
        "assign products": tillwise.assign(products, lines),
    }
    for name, result in results.items():
        assert_no_leak(result, tmp_path / name)
    tillwise.rename(tmp_path / "segment", {1: "Families"})
    assert not MARKER.search((tmp_path / "segment" / "model.tillwise").read_bytes())

    assert set(fit.customers["customer"]) - {card} == set(ids[1:])
    assert fit.customers["email"].str.contains("zqx").all()
    for name in ("assign", "refit"):
        assert results[name].customers["customer"].equals(fit.customers["customer"])
        assert results[name].summary["input"]["excluded"] == fit.summary["input"]["excluded"]
    assert results["assign"].summary["unseen"]["lines"] == 0
    assert results["assign"].customers["segment"].equals(fit.customers["segment"])


@pytest.mark.parametrize("group", [*TEMPLATES, "extra_0", "field_3", "field_5"])
def test_identifier_group_is_refused_or_not_named(group, tmp_path):
    lines, _ = make_shop("member_id", seed=0)
    try:
        result = tillwise.segment(lines, customer="customer_id", group=group, k=2, shrinkage=0)
    except InputError as error:
        message = str(error)
    else:
        assert group.startswith("field")
        assert_no_leak(result, tmp_path)
        return
    assert "identifies people" in message
    assert not MARKER.search(message.encode())


@pytest.mark.parametrize("source", ["attributes", "group", "membership"])
def test_rare_attribute_value_is_not_named(source, tmp_path):
    diets = pl.Series(["zqx diet"] * 4 + ["vegan", "omnivore"] * 73)
    table = SHOP.attributes.select("customer_id", diet=diets)
    product = SHOP.products.columns[0]
    totals = SHOP.lines.join(table, on="customer_id").group_by("diet", product).len("count")
    options = {
        "attributes": {"attributes": table},
        "group": {"attributes": table, "group": "diet"},
        "membership": {"membership": table, "totals": totals},
    }
    result = tillwise.segment(SHOP.lines, k=2, **options[source])
    assert_no_leak(result, tmp_path)
    assert "omnivore" in result.report


def test_small_store_is_named():
    is_first = pl.col("customer_id") == "C0000001"
    lines = SHOP.lines.with_columns(
        store=pl.when(is_first).then(pl.lit("Iceland")).otherwise("store")
    )
    groups = tillwise.segment(lines, group="store", k=2).summary["groups"]
    assert {group["group"] for group in groups} == set(lines["store"])


def test_bin_edges_are_no_customers_value():
    incomes = np.random.default_rng(0).normal(50_000, 9_000, CUSTOMER_COUNT).round(2)
    result = tillwise.segment(
        SHOP.lines, attributes=SHOP.attributes.select("customer_id", income=incomes), k=2
    )
    (bins,) = result.summary["segments"][0]["traits"]
    edges = {float(edge) for item in bins for edge in re.findall(r"[\d.]+", item["value"])}
    assert len(edges) == 3
    assert edges.isdisjoint(incomes)


@pytest.mark.parametrize(
    ("day_step", "product_count", "is_cashier"), [(1, 60, True), (1, 8, False), (7, 60, False)]
)
def test_cashier_card_is_told_from_heavy_buyer(day_step, product_count, is_cashier):
    rng = np.random.default_rng(0)
    receipts = np.arange(2000).repeat(3)
    is_heavy = receipts < 800
    days = np.where(is_heavy, receipts * day_step, receipts) % 98
    lines = pl.DataFrame(
        {
            "customer": np.where(is_heavy, "ZQX1", np.char.add("C", (receipts % 300).astype(str))),
            "receipt": receipts,
            "date": np.datetime64("2026-01-01") + days,
            "product": rng.integers(0, np.where(is_heavy, product_count, 60)),
        }
    )
    result = tillwise.segment(lines, k=2, shrinkage=0)
    assert result.summary["input"]["cashier_cards"] == is_cashier
    assert ("ZQX1" in result.customers["customer"]) != is_cashier
    assert "ZQX1" not in str(result.summary)


@pytest.mark.parametrize("command", ["drivers", "cluster", "texts"])
def test_table_commands_share_no_personal_data(command, tmp_path):
    rng = np.random.default_rng(0)
    spend = rng.normal(50, 10, 400).round()
    table = make_personal_columns(400, seed=1).with_columns(
        spend=spend, plan=rng.choice(["basic", "plus"], 400), left=rng.normal(spend, 10) > 55
    )
    ids = table["field_4"]
    if command == "drivers":
        where = f"email!={table['email'][0]}"
        like = ids.filter(table["email"] != table["email"][0])[0]
        fit = tillwise.drivers(table, outcome="left", id="field_4", like=like, where=where, k=3)
    elif command == "cluster":
        fit = tillwise.cluster(table, id="field_4", k=3)
    else:
        text = pl.format("My {} plan failed, write to {} or call {}", "plan", "email", "phone")
        table = table.with_columns(comment=text)
        fit = tillwise.cluster(table, text="comment", id="field_4", k=2)
    assigned = tillwise.assign(fit, table)
    assert_no_leak(fit, tmp_path / "fit")
    assert_no_leak(assigned, tmp_path / "assign")
    assert assigned.rows["field_4"].equals(ids)


@pytest.mark.parametrize("header", ["email", "phone", "account_number", "field_5", "diet"])
def test_drivers_conditions_share_no_personal_value(header, tmp_path):
    rng = np.random.default_rng(0)
    spend = rng.normal(50, 10, 400).round()
    table = make_personal_columns(400, seed=1).with_columns(
        spend=spend,
        diet=pl.Series(["zqx diet"] * 4 + ["vegan", "omnivore"] * 198),
        left=rng.normal(spend, 10) > 55,
    )
    condition = f"{header}!={table[header][0]}"
    fit = tillwise.drivers(
        table, outcome="left", where=condition, split=[condition, "diet=vegan"], k=3
    )
    assert_no_leak(fit, tmp_path)
    assert "diet=vegan" in fit.attributes["attribute"]
    is_excluded = table[header] == table[header][0]
    assert fit.rows["segment"].is_null().equals(is_excluded)
    for row_count in (1, 400):
        segments = tillwise.assign(tmp_path, table[:row_count]).rows["segment"]
        assert segments.is_null().equals(is_excluded[:row_count])


@pytest.mark.parametrize("name", ["JointNMF", "AgglomerativeClustering"])
def test_pickled_estimator_holds_no_training_row(name):
    X = np.random.default_rng(0).random((40, 12))
    content = pickle.dumps(getattr(tillwise, name)(3).fit(X))
    for values in (X, X.astype(np.float32)):
        assert not any(row[:2].tobytes() in content for row in (*values, *values.T))


def test_brands_and_article_numbers_are_not_masked():
    labels = pl.Series(
        [
            "Dr. Oetker Pizza",
            "John Lewis",
            "Milk 5012345678900",
            "Ink for Canon 123456",
            "012-345-6789",
        ]
    )
    assert mask_labels(labels).equals(labels)
    assert mask_labels(pl.Series(["Gift for Mary Zqx"])).item() == "Gift for [name]"
