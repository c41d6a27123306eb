"""The products in the lines, with their most frequent names and categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.serialization import Key
from tillwise.tables.categorical import Categorical, get_indexer, union_categories
from tillwise.transactions.categories import CATEGORY_RULE, CategoryColumn, confirm_category_column
from tillwise.transactions.columns import TransactionColumns
from tillwise.transactions.lookup_table import (
    LookupTable,
    format_example_ids,
    make_id_mismatch_error,
)
from tillwise.transactions.masking import mask_labels, mask_product_keys, mask_product_list
from tillwise.transactions.non_products import (
    NonProduct,
    detect_non_product_categories,
    detect_non_product_codes,
    match_kept_products,
    summarize_non_products,
)
from tillwise.transactions.partitioning import ProductLookup
from tillwise.transactions.products import find_label_column
from tillwise.transactions.spellings import SpellingRule, fold_names

# With fewer lines, it is plausible that only new products were bought.
_MIN_LINES_FOR_OVERLAP_CHECK = 20


class UnseenShares(NamedTuple):
    """The shares of the products, and of the usable lines, that a model has not seen."""

    products: Annotated[float, Key("products")]
    lines: Annotated[float, Key("lines")]


@dataclass(frozen=True, eq=False, kw_only=True)
class Catalog:
    """The products of all batches. An analysis key is a code, or a category under `level`."""

    product_counts: pl.DataFrame
    """`ReadStatistics.product_counts`, with n_entries rows."""
    codes: Categorical
    """The product code of each entry, with its spellings merged."""
    analysis_keys: Categorical
    """The analysis key of each entry, with its spellings merged."""
    usable_line_counts: Array
    """The number of usable lines of each entry, or 0 for a non-product, shape (n_entries,)."""
    products: pl.Series
    """The sorted analysis keys that have a usable line, shape (n_products,)."""
    columns: TransactionColumns
    product_table: LookupTable | None
    level: str | None
    category_column: CategoryColumn | None
    requested_label: str | None
    """The value of the `label` option."""
    code_rule: SpellingRule
    known_products: pl.Series | None
    """The analysis keys of a saved model."""
    is_non_product: Array
    """The mask of the entries that only count in sales and spend, shape (n_entries,)."""
    non_products: list[NonProduct]
    """Those entries by code or category, with the largest absolute sales first."""

    @classmethod
    def from_product_counts(
        cls,
        product_counts: pl.DataFrame,
        columns: TransactionColumns,
        product_table: LookupTable | None,
        level: str | None,
        requested_label: str | None,
        *,
        category_column: CategoryColumn | None = None,
        kept_products: Sequence[str] = (),
        known_products: pl.Series | None = None,
        matches_names: bool = False,
        strips_zeros: bool = False,
        keeps_known_categories_whole: bool = False,
    ) -> Self:
        """Build the catalog, merge spellings and set the non-products apart.

        Parameters
        ----------
        product_counts, columns, product_table, level, requested_label, category_column
            See the attributes.
        kept_products : sequence of str, default=()
            Codes, names or categories, in any case, that are products whatever their labels.
        known_products : polars.Series, optional
            A saved model's analysis keys. They stay products, and keep their spellings.
        matches_names : bool, default=False
            Whether the product column holds names, which match in any case and Unicode form.
        strips_zeros : bool, default=False
            Whether all-digit codes match without their leading zeros.
        keeps_known_categories_whole : bool, default=False
            Whether a known category keeps its non-products, as it does in a format 1 model.

        Raises
        ------
        InputError
            If `product_table` has none of the codes, or one of `kept_products` matches nothing.
        """
        codes = Categorical.from_strings(product_counts["code"])
        if product_table:
            indices = product_table.find_ids(columns.product, codes.categories, matches_names)
            if (indices == NO_INDEX).all():
                table_ids = product_table.get_ids(columns.product).categories
                raise make_id_mismatch_error(
                    product_table.table, "product", table_ids, codes.categories
                )
        line_counts = product_counts["line_count"].to_numpy()
        code_rule = SpellingRule(folds_names=matches_names, strips_zeros=strips_zeros)
        known_codes = None if level else known_products
        analysis_keys = codes = code_rule.merge_spellings(codes, known_codes, line_counts)
        if level:
            categories = Categorical.from_strings(product_counts["analysis_key"])
            analysis_keys = CATEGORY_RULE.merge_spellings(categories, known_products, line_counts)
        masked_keys = mask_product_keys(analysis_keys, known_products)
        if masked_keys is not analysis_keys:
            key_rule = CATEGORY_RULE if level else code_rule
            analysis_keys = key_rule.merge_spellings(masked_keys, known_products, line_counts)
            codes = codes if level else analysis_keys
        usable_line_counts = product_counts["usable_line_count"].to_numpy()
        catalog = cls(
            product_counts=product_counts,
            codes=codes,
            analysis_keys=analysis_keys,
            usable_line_counts=usable_line_counts,
            products=analysis_keys.keep_rows(usable_line_counts > 0).categories,
            columns=columns,
            product_table=product_table,
            level=level,
            category_column=confirm_category_column(
                None if level else category_column, product_counts
            ),
            requested_label=requested_label,
            code_rule=code_rule,
            known_products=known_products,
            is_non_product=np.zeros(product_counts.height, bool),
            non_products=[],
        )
        return catalog._separate_non_products(kept_products, keeps_known_categories_whole)

    @property
    def non_product_line_count(self) -> int:
        """The number of lines of non-products that would otherwise be usable."""
        return int(self.product_counts["usable_line_count"].filter(self.is_non_product).sum())

    @property
    def category_header(self) -> str | None:
        """The column that `encode_categories` uses. None if there is none, or under `level`."""
        return self.category_column.header if self.category_column else None

    def encode_categories(self, products: pl.Series) -> Array:
        """Return the category code of each of `products`, or `NO_INDEX`, shape (len(products),).

        The codes index the sorted categories of `self.products`, whatever `products` are.
        """
        categories = self._find_categories(pl.concat([self.products, products.cast(pl.String)]))
        product_count = len(self.products)
        names = categories.keep_rows(np.arange(len(categories.codes)) < product_count).categories
        return categories.set_categories(names).codes[product_count:]

    def get_category_names(self, products: pl.Series) -> list[str | None]:
        """Return the category of each of `products`, or None."""
        return self._find_categories(products).to_series().to_list()

    def build_product_lookup(self) -> ProductLookup:
        """Return the map from the entries of a batch to indices into `products`."""
        entries = self.product_counts.select("code", "analysis_key")
        is_product = self.usable_line_counts > 0
        is_first = entries["analysis_key"].filter(is_product).is_first_distinct().to_numpy()
        rows = np.flatnonzero(is_product)[is_first]
        return ProductLookup(
            len(self.products),
            entries["analysis_key"].gather(rows),
            self.analysis_keys.set_categories(self.products).codes[rows],
            # Without a level, a non-product has no key in common with a product.
            entries.filter(self.is_non_product & bool(self.level)),
        )

    def map_to_level(self, codes: Categorical) -> Categorical:
        """Map product `codes` from any table to analysis keys. Categories map to themselves."""
        level, product_table = self.level, self.product_table
        vocabulary = self.analysis_keys.categories
        if self.known_products is not None:
            vocabulary = union_categories([vocabulary, self.known_products])
        if not level:
            return self.code_rule.merge_spellings(mask_product_keys(codes, vocabulary), vocabulary)
        if product_table and product_table.table.has_column(level):
            header = product_table.table.resolve_header(level, format_option("level"))
            categories = product_table.lookup_values(
                header, self.columns.product, codes, self.code_rule.folds_names
            )
        else:
            line_codes = self.code_rule.merge_spellings(codes, self.codes.categories)
            categories = self._compute_modes(self.analysis_keys, line_codes)
        is_category = CATEGORY_RULE.is_in(codes, categories.categories)
        categories = categories.fill_missing(codes.keep_rows(is_category))
        return CATEGORY_RULE.merge_spellings(mask_product_keys(categories, vocabulary), vocabulary)

    def is_omitted(self, codes: Categorical, names: Categorical | None = None) -> Array:
        """Return the row mask of the `codes`, from any table, that are excluded or not products.

        `names` are that table's labels, which decide for the codes that are not in the lines.
        """
        keys, excluded = self.map_to_level(codes), self.find_excluded()
        key_rule = CATEGORY_RULE if self.level else self.code_rule
        codes = self.code_rule.merge_spellings(codes, self.codes.categories)
        labels = self._find_labels(codes)
        if names:
            labels.append(names.compute_mode_by(codes).to_series())
        is_product = codes.is_in(self.codes.keep_rows(~self.is_non_product).categories)
        is_non_product = detect_non_product_codes(codes, labels) & ~is_product
        is_in_model = keys.is_in(self.products) | self._is_known(keys)
        if self.level:
            # A table by category has categories in place of codes.
            is_category = CATEGORY_RULE.is_in(codes, keys.categories)
            is_non_product &= ~is_category
            is_non_product |= detect_non_product_categories(keys) & ~is_in_model
            is_non_product |= ~is_in_model & keys.is_in(
                self.analysis_keys.keep_rows(self.is_non_product).categories
            )
        else:
            is_non_product &= ~is_in_model
        mask: Array = (
            is_non_product | self.code_rule.is_in(codes, excluded) | key_rule.is_in(keys, excluded)
        )
        return mask

    def get_labels(self, products: pl.Series) -> pl.Series:
        """Return the display name of each analysis key in `products`."""
        if self.level:
            return products
        codes = Categorical.from_strings(products)
        labels = _coalesce_labels(codes, self._find_labels(codes))
        return mask_labels(labels).gather(codes.codes)

    def find_excluded(self) -> pl.Series:
        """Return the sorted codes and categories whose lines are all excluded."""
        excluded_values = [
            self.product_counts.group_by(value=column)
            .agg(pl.all("is_excluded"))
            .filter("is_excluded")["value"]
            for column in ("code", "analysis_key")
        ]
        return pl.concat(excluded_values).drop_nulls().unique().sort()

    def find_partly_excluded_codes(self, exclusions: Sequence[str]) -> list[str]:
        """Return the codes with a modal name in `exclusions` and lines under another or no name."""
        modal_names = self._compute_modal_names(self.codes)
        is_name_excluded = fold_names(modal_names).is_in(
            fold_names(pl.Series(exclusions, dtype=pl.String)).implode()
        )
        entries = self.product_counts.filter(
            is_name_excluded, ~pl.col("is_excluded"), pl.col("name").ne_missing(modal_names)
        )
        return entries["code"].unique().sort().to_list()

    def get_categories(self) -> tuple[pl.Series, pl.Series]:
        """Return the sorted codes of the lines and the product table, and their categories."""
        codes = self.codes.categories
        if self.product_table:
            table_codes = self.product_table.get_ids(self.columns.product).categories
            codes = pl.concat([codes, table_codes.alias(codes.name)])
        codes = codes.unique().sort()
        return codes, self.map_to_level(Categorical.from_strings(codes)).to_series()

    def estimate_unseen_rate(self) -> float:
        """Estimate the share of future lines with a new product.

        This is the Good-Turing estimate: the share of lines whose product is on no other line.
        """
        repeated_products = self.products.filter(self._count_lines_by_product() > 1)
        return self.compute_unseen_shares(repeated_products).lines

    def compute_unseen_shares(self, known_products: pl.Series) -> UnseenShares:
        """Return the shares not in `known_products`. A product without a category is unseen."""
        uncategorized = self.product_counts.filter(
            pl.Series(~self.is_non_product),
            pl.col("analysis_key").is_null(),
            pl.col("code").is_not_null(),
            ~pl.col("is_excluded"),
        )
        is_unseen = np.append(self._is_unseen(known_products), np.ones(uncategorized.height, bool))
        line_counts = np.append(self._count_lines_by_product(), uncategorized["line_count"])
        return UnseenShares(
            float(is_unseen.mean()), float(line_counts @ is_unseen / line_counts.sum())
        )

    def check_overlap(self, known_products: pl.Series) -> None:
        """Raise `InputError` if the lines have none of a model's `known_products`."""
        has_enough_lines = self.usable_line_counts.sum() >= _MIN_LINES_FOR_OVERLAP_CHECK
        if has_enough_lines and self._is_unseen(known_products).all():
            raise InputError(
                "The model knows none of these products. "
                f"It has {format_example_ids(known_products)}, where the lines have "
                f"{format_example_ids(self.products)}. "
                f"Name their column with {format_option('product')}."
            )

    def _separate_non_products(
        self, kept_products: Sequence[str], keeps_known_categories_whole: bool
    ) -> Self:
        """Return the catalog without its non-products, unless no usable line would remain."""
        codes, keys, labels = self.codes, self.analysis_keys, self._find_labels(self.codes)
        is_non_product = detect_non_product_codes(codes, labels)
        is_whole_category = np.zeros_like(is_non_product)
        if self.level:
            is_whole_category = detect_non_product_categories(keys)
        is_non_product |= is_whole_category
        if kept_products:
            label_columns = [Categorical.from_strings(label).take(codes.codes) for label in labels]
            is_non_product &= ~match_kept_products(
                mask_product_list(kept_products),
                [mask_product_keys(column, None) for column in (codes, keys, *label_columns)],
                self.code_rule.strips_zeros,
                must_match=self.known_products is None,
            )
        if not is_non_product.any():
            return self
        is_known = self._is_known(keys)
        if self.level and not keeps_known_categories_whole:
            # The fit left out a fee among a category's goods too, so only a category that would
            # vanish is restored.
            is_known &= is_whole_category | ~keys.is_in(keys.keep_rows(~is_non_product).categories)
        is_non_product &= ~is_known
        usable_line_counts = np.where(is_non_product, 0, self.usable_line_counts)
        if not usable_line_counts.any():
            return self
        entry_labels = Categorical(codes.codes, _coalesce_labels(codes, labels)).to_series()
        is_category, categories = pl.Series(is_whole_category), keys.to_series()
        entries = self.product_counts.with_columns(
            product=categories.zip_with(is_category, codes.to_series()),
            label=categories.zip_with(is_category, entry_labels),
        )
        return replace(
            self,
            usable_line_counts=usable_line_counts,
            products=keys.keep_rows(usable_line_counts > 0).categories,
            is_non_product=is_non_product,
            non_products=summarize_non_products(entries.filter(is_non_product)),
        )

    def _is_known(self, keys: Categorical) -> Array:
        """Return the row mask of the `keys` that are in `known_products`."""
        return keys.is_in(() if self.known_products is None else self.known_products)

    def _find_labels(self, codes: Categorical) -> list[pl.Series]:
        """Return the labels of the categories of `codes`: the product table's, then the lines'."""
        distinct_codes = Categorical(np.arange(len(codes.categories)), codes.categories)
        labels = []
        if self.product_table and (
            header := find_label_column(self.product_table, self.columns, self.requested_label)
        ):
            table_labels = self.product_table.lookup_values(
                header, self.columns.product, distinct_codes, self.code_rule.folds_names
            )
            labels.append(table_labels.to_series())
        if self.columns.label:
            labels.append(self._compute_modal_names(distinct_codes))
        return labels

    def _find_categories(self, products: pl.Series) -> Categorical:
        """Return the most frequent category of each of `products`, with its spellings merged."""
        column, codes = self.category_column, Categorical.from_strings(products)
        if column is None:
            return Categorical.from_constant(None, len(products))
        if column.is_in_lines:
            categories = Categorical.from_strings(self.product_counts["category"])
            line_counts = self.product_counts["line_count"].to_numpy()
            categories = CATEGORY_RULE.merge_spellings(categories, None, line_counts)
            return self._compute_modes(categories, codes)
        assert self.product_table
        lookup, line_header = self.product_table, self.columns.product
        categories = lookup.table.parse_categorical(column.header)
        # No option names this column, so rows that disagree on it are not an error.
        modes = CATEGORY_RULE.merge_spellings(categories, None).compute_mode_by(
            lookup.get_ids(line_header)
        )
        return modes.take(lookup.find_ids(line_header, products, self.code_rule.folds_names))

    def _is_unseen(self, known_products: pl.Series) -> Array:
        """Return the mask of the products not in `known_products`, shape (n_products,)."""
        mask: Array = get_indexer(known_products, self.products) == NO_INDEX
        return mask

    def _count_lines_by_product(self) -> Array:
        """Return the number of usable lines of each product, shape (n_products,)."""
        return np.bincount(
            self.analysis_keys.set_categories(self.products).codes + 1, self.usable_line_counts
        )[1:]

    def _compute_modal_names(self, codes: Categorical) -> pl.Series:
        names = Categorical.from_strings(self.product_counts["name"])
        return self._compute_modes(names, codes).to_series()

    def _compute_modes(self, values: Categorical, codes: Categorical) -> Categorical:
        """Return, for each of `codes`, the one of the entries' `values` with the most lines."""
        modes = values.compute_mode_by(self.codes, self.product_counts["line_count"].to_numpy())
        return modes.take(self.codes.search_categories(codes.categories)).take(codes.codes)


def _coalesce_labels(codes: Categorical, labels: Sequence[pl.Series]) -> pl.Series:
    """Return the first of `labels` that is not null for each category of `codes`, else the code."""
    names = codes.categories
    for values in reversed(labels):
        names = values.fill_null(names)
    return names
