"""Find the column that holds product categories, in the product table or in the lines."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from tillwise.errors import InputError
from tillwise.tables.categorical import Categorical
from tillwise.tables.chunk import TableChunk
from tillwise.tables.header_vocabulary import parse_concepts
from tillwise.tables.headers import split_header
from tillwise.tables.table import Table
from tillwise.transactions.columns import TransactionColumns
from tillwise.transactions.lookup_table import LookupTable
from tillwise.transactions.spellings import SpellingRule

CATEGORY_RULE = SpellingRule(folds_names=True)

_MAX_CATEGORIES_PER_PRODUCT = 0.5
_MAX_PREFERRED_CATEGORIES = 1_000
# A sample shows a larger share of the categories than of the products, so this is over one half.
_MAX_SAMPLE_CATEGORIES_PER_PRODUCT = 0.9
# How often two lines of one product may differ in category, relative to any two lines.
_MAX_RELATIVE_DISAGREEMENT = 0.2

# The patterns match the words of `split_header`, joined by spaces.
_CATEGORY_PATTERN = re.compile(
    r"[ck]ategor|commodit|aisle|depart[ae]?ment|abteilung|afdeling|sortiment|assortiment"
    r"|\b(sub|sous|sotto|unter)?(cat|dept|class(es?|ification)?|clase|klasse|famil(y|ia|ie|le)"
    r"|famiglia|section|seccion|secc?ao|sezione|rayon|reparto|rubro|rubrik|pasillo|genre)\d*\b"
    r"|\b(sub|sous|sotto|unter|haupt|hoofd)(group|grupp?[eo]|groep)"
    r"|^(groupe?|grupp?[eo]|groep)( ?(id|code|name|no|nr|\d))?$"
    r"|分類|部門|カテゴリ|ジャンル|品種|品群|クラス"
)
_PRODUCT_PATTERN = re.compile(r"prod|item|arti[ckg]|waren|merch|material|商品|製品|品目")
# These denote a category only beside a word for a product.
_GROUPING_PATTERN = re.compile(
    r"group|grup|groep|typ|tipo|soort|class|klasse|famil|hierarch|gamme|\bart\b|(?<=[lnt])art\b"
    r"|^prod\w* ?(line|linie|lijn|range)|区分|種別|グループ|タイプ|群"
)
# Tax and price classes depend on the product too, but do not tell what it is.
_OTHER_SUBJECT_PATTERN = re.compile(
    r"\b(age|vat|gst|tva|iva|btw|ust|abc|size|fee)\b|\b(tax(?!onom)|alters|pric|preis|prix|precio"
    r"|preco\b|prezzo|prijs)|steuer|mwst|ship|versand|payment|zahlung|discount|rabatt|税|価格|年齢"
)


class CategoryColumn(NamedTuple):
    """The column that gives each product's category."""

    header: str
    is_in_lines: bool
    """False for a column of the product table."""


def find_category_column(
    sample: Table, columns: TransactionColumns, product_table: LookupTable | None
) -> CategoryColumn | None:
    """Return the category column of `product_table`, else that of the lines' `sample`, if any."""
    if product_table:
        id_header = product_table.get_id_header(columns.product)
        if header := _select_header(product_table.table, id_header):
            return CategoryColumn(header, is_in_lines=False)
    header = _select_header(sample, columns.product) or _select_header(
        sample, columns.product, _MAX_SAMPLE_CATEGORIES_PER_PRODUCT
    )
    return CategoryColumn(header, is_in_lines=True) if header else None


def confirm_category_column(
    column: CategoryColumn | None, product_counts: pl.DataFrame
) -> CategoryColumn | None:
    """Return `column`, or None if all lines together have too many categories per product."""
    if not (column and column.is_in_lines):
        return column
    category_count = CATEGORY_RULE.compute_keys(
        product_counts["category"].drop_nulls().unique()
    ).n_unique()
    product_count = product_counts["code"].drop_nulls().n_unique()
    return column if category_count <= _MAX_CATEGORIES_PER_PRODUCT * product_count else None


def is_category_header(header: str) -> bool:
    """Return whether `header` may name a product category. The values decide whether it does."""
    text = " ".join(split_header(header))
    if _OTHER_SUBJECT_PATTERN.search(text) or "customer" in parse_concepts(header):
        return False
    return bool(
        _CATEGORY_PATTERN.search(text)
        or (_PRODUCT_PATTERN.search(text) and _GROUPING_PATTERN.search(text))
    )


def has_scalar_column(chunk: TableChunk, header: str) -> bool:
    """Return whether `chunk` has the column `header`, with a dtype that can be read as text."""
    try:
        chunk.get_column(header)
    except InputError:
        return False
    return True


def _select_header(
    table: Table, product_header: str, max_ratio: float = _MAX_CATEGORIES_PER_PRODUCT
) -> str | None:
    """Return the finest category column with few enough values, else the coarsest."""
    headers = {*chunk.frame.columns for chunk in table.chunks}
    counts = {
        header: category_count
        for header in sorted(filter(is_category_header, headers))
        if (category_count := _count_categories(table, header, product_header, max_ratio))
    }
    preferred = [header for header in counts if counts[header] <= _MAX_PREFERRED_CATEGORIES]
    if preferred:
        return max(preferred, key=counts.__getitem__)
    return min(counts, key=counts.__getitem__, default=None)


def _count_categories(table: Table, header: str, product_header: str, max_ratio: float) -> int:
    """Return the number of values in the column `header`, or 0 if they do not group products."""
    chunks = [
        chunk
        for chunk in table.chunks
        if has_scalar_column(chunk, header) and has_scalar_column(chunk, product_header)
    ]
    if not chunks:
        return 0
    table = table.with_chunks(chunks)
    products, categories = table.parse_categorical(product_header), table.parse_categorical(header)
    categories = CATEGORY_RULE.merge_spellings(categories, None).keep_rows(products.is_valid)
    category_count = len(categories.categories)
    is_coarser = 2 <= category_count <= max_ratio * len(products.categories)
    return category_count if is_coarser and _depends_on_product(categories, products) else 0


def _depends_on_product(categories: Categorical, products: Categorical) -> bool:
    """Return whether `categories` are nearly a function of `products`.

    This compares the Gini impurity within products with the overall one, so a column with one
    dominant value does not pass by chance.
    """
    rows = pl.DataFrame({"product": products.codes, "category": categories.codes})
    pairs = rows.filter(categories.is_valid).group_by("product", "category").len()
    product_codes, category_codes, pair_counts = pairs.cast(pl.Int64).to_numpy().T
    row_count, product_counts = pair_counts.sum(), np.bincount(product_codes, pair_counts)
    within = row_count - (pair_counts**2 / product_counts[product_codes]).sum()
    overall = 1 - ((np.bincount(category_codes, pair_counts) / row_count) ** 2).sum()
    repeat_count = row_count - np.count_nonzero(product_counts)
    return bool(within <= _MAX_RELATIVE_DISAGREEMENT * overall * repeat_count)
