"""Detection and encoding of product categories."""

import numpy as np
import polars as pl
import pytest

from tillwise.options import TransactionOptions
from tillwise.runtime.array_types import NO_INDEX
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import LocalBackend
from tillwise.transactions.categories import is_category_header
from tillwise.transactions.loader import load_transactions

SKU = pl.col("sku")
PRODUCTS = pl.Series([str(code) for code in range(40)])
EXPECTED = np.arange(40) % 4
CATEGORY = pl.format("Kind {}", SKU % 4)


def make_lines(product_count=40):
    rng, line_count = np.random.default_rng(0), product_count * 30
    return pl.DataFrame(
        {"customer": rng.integers(100, 400, line_count), "sku": np.arange(line_count) // 30}
    ).with_columns(draw=rng.random(line_count))


def load_catalog(lines, **options):
    with ThreadPool(1) as pool:
        return load_transactions(lines, TransactionOptions(**options), LocalBackend(pool)).catalog


def test_category_headers():
    accepted = """PRODUCT_SUBCLASS,SubCategory,Item Group,ProductType,Dept,aisle_id,Warengruppe
    Artikelart,Sous-famille,Rayon,Categoría,Seção,Reparto,Productgroep,商品分類,カテゴリー"""
    rejected = """customer group,AGE_GROUP,order type,payment type,Tax Class,Kundenkategorie
    product_id,Product name,Shipping class,Steuerklasse,Item price,location"""
    for headers, expected in (accepted, True), (rejected, False):
        for header in headers.replace("\n", ",").split(","):
            assert is_category_header(header.strip()) == expected, header


def test_most_frequent_category_ignores_spelling_and_order():
    category = (
        pl.when(pl.col("draw") < 0.03)
        .then(pl.lit("Other"))
        .when(pl.col("draw") < 0.3)
        .then(CATEGORY.str.to_uppercase())
        .otherwise(CATEGORY)
    )
    lines = make_lines().with_columns(category=category, department=SKU % 2)
    for frame in lines, lines.reverse():
        catalog = load_catalog(frame)
        assert catalog.category_header == "category"
        np.testing.assert_array_equal(catalog.encode_categories(PRODUCTS), EXPECTED)
    assert catalog.encode_categories(pl.Series(["new", "3"])).tolist() == [NO_INDEX, 3]


@pytest.mark.parametrize(
    "column", [pl.col("draw") < 0.5, pl.col("draw") < 0.03, pl.lit(1), SKU, pl.concat_list(SKU % 4)]
)
def test_column_that_does_not_group_products_is_ignored(column):
    catalog = load_catalog(make_lines().with_columns(department=column))
    assert catalog.category_header is None
    assert (catalog.encode_categories(PRODUCTS) == NO_INDEX).all()


@pytest.mark.parametrize(("count", "expected"), [(1000, "class"), (1001, "class"), (5, "family")])
def test_finest_column_within_limit_is_selected(count, expected):
    columns = {"class": SKU % count, "subclass": SKU % 1100, "family": SKU % (count + 1)}
    assert load_catalog(make_lines(2400).with_columns(**columns)).category_header == expected


def test_product_table_takes_precedence_and_may_have_conflicts():
    table = pl.DataFrame({"sku": range(40)}).with_columns(family=CATEGORY, name=pl.lit("Tea"))
    table = pl.concat([table, table, table[:1].with_columns(family=pl.lit("Other"))])
    catalog = load_catalog(make_lines().with_columns(category=SKU % 8), product_table=table)
    assert catalog.category_header == "family"
    np.testing.assert_array_equal(catalog.encode_categories(PRODUCTS), EXPECTED)


@pytest.mark.parametrize("step", [1, -1])
def test_file_without_category_column_is_read(tmp_path, step):
    lines, paths = make_lines(), [tmp_path / "a.csv", tmp_path / "b.csv"][::step]
    lines.with_columns(category=CATEGORY).write_csv(paths[0])
    lines.with_columns(SKU + 1).write_csv(paths[1])
    codes = load_catalog(sorted(paths)).encode_categories(PRODUCTS.extend_constant("40", 1))
    assert codes.tolist() == [*EXPECTED, NO_INDEX]


def test_level_disables_categories():
    catalog = load_catalog(make_lines().with_columns(category=CATEGORY), level="category")
    assert catalog.category_header is None
    assert (catalog.encode_categories(catalog.products) == NO_INDEX).all()


def test_over_half_as_many_categories_as_products_are_ignored():
    assert load_catalog(make_lines().with_columns(category=SKU % 21)).category_header is None
