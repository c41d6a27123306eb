"""Spellings and non-products in a catalog."""

from types import SimpleNamespace

import polars as pl
import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.categorical import Categorical
from tillwise.tables.readers.sources import read_table
from tillwise.transactions.catalog import Catalog
from tillwise.transactions.lookup_table import LookupTable
from tillwise.transactions.non_products import NonProduct
from tillwise.transactions.products import BatchProducts

COLUMNS = SimpleNamespace(product="product", label="name")
SHOP = [("M", "Mug", "Home", 5), ("P", "Postage", "Home", 2), ("X", "Zone 1", "Shipping", 3)]
TEAS = [
    ("Tea", None, None, 3),
    ("TEA", None, None, 1),
    ("ﾊﾟﾝ", None, None, 1),
    ("パン", None, None, 2),
]


def build_catalog(rows, level=None, product_table=None, **options):
    schema = {"code": str, "name": str, "analysis_key": str, "line_count": int}
    counts = pl.DataFrame(rows, schema, orient="row").with_columns(
        analysis_key="analysis_key" if level else "code",
        is_excluded=False,
        usable_line_count="line_count",
        net_sales=pl.col("line_count") * 1e6,
    )
    return Catalog.from_product_counts(counts, COLUMNS, product_table, level, None, **options)


def make_table(**columns):
    return read_table(pl.DataFrame(columns), ReadOptions(), "the table")


def encode(*values):
    return Categorical.from_strings(pl.Series(values))


def test_most_frequent_label_decides():
    catalog = build_catalog([*SHOP, ("M", "adjustment", None, 1), ("SHIPPING", None, None, 4)])
    assert catalog.products.to_list() == ["M", "X"]
    assert [item.product for item in catalog.non_products] == ["SHIPPING", "P"]
    assert catalog.non_product_line_count == 6
    assert catalog.compute_unseen_shares(catalog.products) == (0, 0)


def test_level_drops_codes_and_whole_categories():
    catalog = build_catalog(SHOP, "category", known_products=pl.Series(["Home"]))
    assert catalog.non_products == [
        NonProduct("Shipping", "Shipping", 3, 3.0),
        NonProduct("P", "Postage", 2, 2.0),
    ]
    indices = catalog.build_product_lookup().get_indices(catalog.product_counts)
    assert indices.tolist() == [0, -1, -1]
    assert catalog.is_omitted(encode("M", "P", "X")).tolist() == [False, True, True]
    assert catalog.is_omitted(encode("HOME", "shipping")).tolist() == [False, True]


def test_non_products_can_be_kept():
    assert not build_catalog(SHOP, kept_products=["p"]).non_products
    assert not build_catalog(SHOP, kept_products=["POSTAGE"]).non_products
    assert not build_catalog(SHOP, known_products=pl.Series(["P"])).non_products
    assert not build_catalog(SHOP[1:2]).non_products
    known = pl.Series(["Home", "Shipping"])
    catalog = build_catalog(SHOP, "c", known_products=known, keeps_known_categories_whole=True)
    assert not catalog.non_products
    with pytest.raises(InputError, match="no product has that code or name"):
        build_catalog(SHOP, kept_products=["Postag"])


def test_external_non_products_are_omitted():
    codes, names = encode("M", "P", "N1", "N2"), encode("Manual", None, "Gift card", "Jam")
    assert build_catalog(SHOP).is_omitted(codes, names).tolist() == [False, True, True, False]


def test_names_merge_but_codes_do_not():
    assert len(build_catalog(TEAS).products) == 4
    catalog = build_catalog(TEAS, matches_names=True)
    assert catalog.products.to_list() == ["Tea", "パン"]
    indices = catalog.build_product_lookup().get_indices(catalog.product_counts)
    assert indices.tolist() == [0, 0, 1, 1]
    assert catalog.map_to_level(encode("tea", "Jam")).to_series().to_list() == ["Tea", "Jam"]


@pytest.mark.parametrize("known", [["tea"], ["TEA", "Tea"]])
def test_known_spellings_take_precedence(known):
    catalog = build_catalog(TEAS[:2], matches_names=True, known_products=pl.Series(known))
    assert catalog.products.to_list() == known


@pytest.mark.parametrize(
    ("spellings", "option"),
    [(["Tea", "TEA", "ｔｅａ"], "matches_names"), (["007", "7", "07"], "strips_zeros")],
)
def test_lookups_and_exclusions_match_all_spellings(spellings, option):
    lookup = LookupTable(make_table(product=spellings[2:], aisle=["Drinks"]), "product")
    products = BatchProducts.from_table(
        make_table(product=spellings[:2], name=["a", "b"]),
        COLUMNS,
        lookup.with_stripped_zeros(),
        "aisle",
        None,
        spellings[:1],
        **{option: True},
    )
    assert products.analysis_keys.to_list() == ["Drinks", "Drinks"]
    assert products.is_excluded.all()
    assert products.matched_exclusions == {spellings[0]}
