"""Decide which entries of a catalog count in sales, but are not products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.runtime.array_types import Array
from tillwise.serialization import Key
from tillwise.tables.categorical import Categorical, take_with_fill
from tillwise.transactions.money.amounts import FIXED_POINT_SCALE
from tillwise.transactions.non_product_labels import is_non_product_label
from tillwise.transactions.spellings import SpellingRule


@dataclass(frozen=True)
class NonProduct:
    """Postage, a fee or the like: a code, or a whole category under `level`."""

    product: Annotated[str, Key("product")]
    label: Annotated[str, Key("label")]
    line_count: Annotated[int, Key("lines")]
    """All its lines, including those with a negative amount."""
    net_sales: Annotated[float, Key("sales")]


def detect_non_product_codes(codes: Categorical, labels: Sequence[pl.Series]) -> Array:
    """Return the row mask of the `codes` with a non-product's label, or such a code and no label.

    Each of `labels` has one value, or null, for each category of `codes`.
    """
    is_match, has_label = np.zeros((2, len(codes.categories)), bool)
    for values in labels:
        is_match |= is_non_product_label(values)
        has_label |= values.is_not_null().to_numpy()
    is_match[~has_label] = is_non_product_label(codes.categories.filter(~has_label))
    return take_with_fill(is_match, codes.codes, False)


def detect_non_product_categories(categories: Categorical) -> Array:
    """Return the row mask of the `categories` with a name such as "Shipping"."""
    is_match = is_non_product_label(categories.categories, are_categories=True)
    return take_with_fill(is_match, categories.codes, False)


def match_kept_products(
    kept_products: Sequence[str],
    columns: Sequence[Categorical],
    strips_zeros: bool,
    must_match: bool,
) -> Array:
    """Return the mask of the rows with one of `kept_products`, in any case, in any of `columns`."""
    rule = SpellingRule(folds_names=True, strips_zeros=strips_zeros)
    is_kept = np.zeros(len(columns[0].codes), bool)
    for value in kept_products:
        requested = pl.Series([value.strip()])
        is_match = np.any([rule.is_in(column, requested) for column in columns], axis=0)
        if must_match and not is_match.any():
            raise InputError(
                f"{format_option('keep_product', value)}: no product has that code or name."
            )
        is_kept |= is_match
    return is_kept


def summarize_non_products(entries: pl.DataFrame) -> list[NonProduct]:
    """Sum `entries`, rows of `product_counts` with `product` and `label`, largest sales first."""
    totals = (
        entries.filter(~pl.col("is_excluded"))
        .group_by("product", "label")
        .agg(pl.sum("line_count", "usable_line_count", "net_sales"))
        .filter((pl.col("usable_line_count") > 0) | (pl.col("net_sales") != 0))
        .sort(-pl.col("net_sales").abs(), -pl.col("line_count").cast(pl.Int64), "product", "label")
        .drop("usable_line_count")
    )
    return [
        NonProduct(product, label, line_count, net_sales / FIXED_POINT_SCALE)
        for product, label, line_count, net_sales in totals.iter_rows()
    ]
