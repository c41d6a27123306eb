"""The distinct products of a batch, and which of them are excluded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tillwise.errors import format_option
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import Categorical
from tillwise.tables.column_roles import find_column
from tillwise.tables.format_inference import FormatInference
from tillwise.tables.table import Table
from tillwise.transactions.categories import has_scalar_column
from tillwise.transactions.columns import TransactionColumns
from tillwise.transactions.id_padding import strip_leading_zeros
from tillwise.transactions.lookup_table import LookupTable
from tillwise.transactions.masking import mask_labels, mask_product_keys
from tillwise.transactions.spellings import SpellingRule, fold_names

_CATEGORY_HEADER_PATTERN = re.compile(
    "(product|item).?type|categor|commodity|aisle|department|分類|部門", re.IGNORECASE
)


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchProducts:
    """A batch's distinct (code, name, category) entries. Columns have shape (n_entries,)."""

    line_indices: Array
    """The entry of each line, shape (n_lines,)."""
    codes: pl.Series
    names: pl.Series | None
    analysis_keys: pl.Series
    """The code, or the category under `level`."""
    categories: pl.Series | None
    """The values of the lines' category column, which are null in a file that lacks it."""
    is_excluded: Array
    matched_exclusions: set[str]
    """The exclusions that match an entry."""

    @classmethod
    def from_table(
        cls,
        table: Table,
        columns: TransactionColumns,
        product_table: LookupTable | None,
        level: str | None,
        requested_label: str | None,
        exclusions: Sequence[str],
        *,
        category_header: str | None = None,
        matches_names: bool = False,
        strips_zeros: bool = False,
    ) -> Self:
        """Find the entries of `table`, and match `exclusions` to codes, names and categories.

        `matches_names` tells that the product column holds names, which match in any letter case
        and Unicode form. `strips_zeros` removes the leading zeros of all-digit codes.
        """
        level_header = _find_level_column(table, product_table, level) if level else None
        category_headers = _match_category_headers(table) if exclusions else []
        headers = [columns.product, columns.label, level_header, *category_headers]
        has_categories = category_header and has_scalar_column(table.chunks[0], category_header)
        if has_categories:
            headers.append(category_header)
        entries, line_indices = table.get_unique_rows([header for header in headers if header])

        codes = entries.parse_id_strings(columns.product)
        if strips_zeros:
            codes = strip_leading_zeros(codes)
        names = entries.parse_strings(columns.label) if columns.label else None
        if names is not None and codes.has_nulls():
            # Some retailers assign codes to only part of their products.
            codes = codes.fill_null(names)

        categories = None
        if category_header:
            categories = (
                entries.parse_strings(category_header)
                if has_categories
                else codes.clear(len(codes))
            )

        def lookup_column(header: str) -> pl.Series:
            assert product_table
            ids = Categorical.from_strings(codes)
            values = product_table.lookup_values(header, columns.product, ids, matches_names)
            if not values.is_valid.all():
                # A saved model's table has masked codes.
                ids = mask_product_keys(ids.keep_rows(~values.is_valid), None)
                values = values.fill_missing(
                    product_table.lookup_values(header, columns.product, ids, matches_names)
                )
            return values.to_series()

        analysis_keys = codes
        if level_header:
            analysis_keys = entries.parse_strings(level_header)
        elif level and product_table:
            analysis_keys = lookup_column(
                product_table.table.resolve_header(level, format_option("level"))
            )

        is_excluded, matched_exclusions = np.zeros(len(entries), bool), set[str]()
        if exclusions:
            searched_columns = [codes, analysis_keys]
            searched_columns += map(
                entries.parse_strings, _select_text_columns(entries, category_headers)
            )
            if names is not None:
                searched_columns.append(names)
            if product_table:
                lookup_headers = [
                    find_label_column(product_table, columns, requested_label),
                    *_find_category_columns(product_table.table),
                ]
                searched_columns += [lookup_column(header) for header in lookup_headers if header]
            searched_columns += [mask_labels(column) for column in searched_columns]
            is_excluded, matched_exclusions = _match_exclusions(
                searched_columns, exclusions, entries.format_inference
            )
            # All spellings of one product or category are excluded, even if one matches exactly.
            merged_columns = [
                (codes, SpellingRule(folds_names=matches_names, strips_zeros=strips_zeros))
            ]
            if level:
                merged_columns.append((analysis_keys, SpellingRule(folds_names=True)))
            requested = pl.Series(exclusions, dtype=pl.String)
            for column, rule in merged_columns:
                keys, requested_keys = rule.compute_keys(column), rule.compute_keys(requested)
                is_excluded |= keys.is_in(requested_keys.implode()).fill_null(False).to_numpy()
                matched_exclusions.update(requested.filter(requested_keys.is_in(keys.implode())))
        return cls(
            line_indices=line_indices,
            codes=codes,
            names=names,
            analysis_keys=analysis_keys,
            categories=categories,
            is_excluded=is_excluded,
            matched_exclusions=matched_exclusions,
        )


def find_label_column(
    product_table: LookupTable, columns: TransactionColumns, requested_label: str | None
) -> str | None:
    """Return the header of the column of `product_table` that holds display names, if any."""
    if requested_label and columns.label:
        return None
    table = product_table.table
    name = requested_label or ("name" if table.has_column("name") else None)
    header = find_column(table, "label", name, [product_table.get_id_header(columns.product)])
    if header or name or columns.label:
        return header
    # Without product names, the finest category is more informative than a code.
    return max(
        _find_category_columns(table),
        key=lambda category_header: len(table.get_unique_values(category_header)[0]),
        default=None,
    )


def _find_level_column(table: Table, product_table: LookupTable | None, level: str) -> str | None:
    """Return the header of `level` in the lines, or None if `product_table` has that column."""
    if product_table and product_table.table.has_column(level):
        return None
    # If neither table has the column, the error lists the columns of the product table.
    source = product_table.table if product_table and not table.has_column(level) else table
    return source.resolve_header(level, format_option("level"))


def _match_exclusions(
    columns: list[pl.Series], exclusions: Sequence[str], format_inference: FormatInference
) -> tuple[Array, set[str]]:
    """Return the mask of the rows with an excluded value, and the `exclusions` that occur."""
    values = pl.concat([column.alias("value") for column in columns]).unique()
    requested = pl.DataFrame({"exclusion": exclusions, "key": fold_names(pl.Series(exclusions))})
    matches = requested.join(values.to_frame().with_columns(key=fold_names(values)), on="key")
    excluded_values: list[str] = []
    matched_exclusions: set[str] = set()
    for exclusion, variants in matches.group_by("exclusion").agg("value").iter_rows():
        # Distinct codes may differ only in case, so case is ignored only if no batch has an
        # exact match.
        has_exact_match = format_inference.resolve_any(
            ("exact_match", exclusion), exclusion in variants
        )
        excluded_values += [exclusion] if has_exact_match else variants
        matched_exclusions.add(exclusion)
    is_excluded = np.zeros(len(columns[0]), bool)
    for column in columns:
        is_excluded |= column.is_in(excluded_values).fill_null(False).to_numpy()
    return is_excluded, matched_exclusions


def _find_category_columns(table: Table) -> list[str]:
    """Return the headers of the columns that hold category names, as opposed to numeric codes."""
    return _select_text_columns(table, _match_category_headers(table))


def _match_category_headers(table: Table) -> list[str]:
    return [header for header in table.headers if _CATEGORY_HEADER_PATTERN.search(header)]


def _select_text_columns(table: Table, headers: Sequence[str]) -> list[str]:
    """Return the `headers` whose column has two consecutive letters in any batch."""

    def has_words(header: str) -> bool:
        values = table.get_unique_values(header)[0].cast(pl.String)
        batch_has_words = values.str.contains(r"\p{L}{2}").any()
        return table.format_inference.resolve_any(("words", header), batch_has_words)

    return [header for header in headers if has_words(header)]
