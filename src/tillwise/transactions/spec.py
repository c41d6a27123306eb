"""The preprocessing settings that a model saves, so that later lines are counted the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self, get_args

import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.options import Count, CustomerOptions, DiscountUnit, LeadingZeros, TransactionOptions
from tillwise.persistence.archive import ModelArchive, check_entry
from tillwise.persistence.model import read_column_formats
from tillwise.tables.format_inference import ColumnFormats
from tillwise.transactions.anonymous_ids import digest_ids, is_placeholder
from tillwise.transactions.catalog import Catalog
from tillwise.transactions.columns import NO_COLUMN, FittedReadSettings, get_requested_headers
from tillwise.transactions.masking import mask_labels, mask_product_list
from tillwise.transactions.summary import TransactionSummary


@dataclass(frozen=True)
class CountingSpec:
    """The settings that converted a fit's lines to counts."""

    columns: dict[str, str]
    """A header or `NO_COLUMN`, by role."""
    formats: ColumnFormats
    count_unit: Count
    level: str | None
    groups: list[str]
    anonymous: list[str]
    """Placeholders, and a digest of each other id. A format 1 model has the ids themselves."""
    keep_id: list[str]
    """Only placeholders, such as 0 and Guest. Any other value would disclose a customer's id."""
    exclude: list[str]
    """The values of the `exclude` option."""
    excluded_products: list[str]
    """`exclude`, and the codes and categories that its values matched."""
    keep_product: list[str] | None
    """None for a format 1 model, in which everything that was sold is a product."""
    discount_unit: DiscountUnit | None
    leading_zeros: LeadingZeros | None
    last_day: date | None
    """The day of the last purchase. None without calendar dates, and for a format 1 model."""
    codes: pl.Series
    categories: pl.Series
    """The category of each of `codes`. Both are empty without a `level`."""

    @classmethod
    def from_transactions(
        cls,
        summary: TransactionSummary,
        formats: ColumnFormats,
        options: TransactionOptions,
        catalog: Catalog,
        previous: Self | None = None,
    ) -> Self:
        """Record a fit's settings, keeping the disabled roles and exclusions of `previous`."""
        codes = categories = pl.Series(dtype=pl.String)
        if options.level:
            codes, categories = catalog.get_categories()
            codes, categories = codes.filter(categories.is_not_null()), categories.drop_nulls()
            table = pl.DataFrame({"code": mask_labels(codes), "category": mask_labels(categories)})
            codes, categories = table.unique("code", keep="first").sort("code")
        disabled_roles = [
            role
            for role, header in get_requested_headers(options).items()
            if header in ("", NO_COLUMN, "None")
        ]
        exclusions = set(_normalize_values(options.exclude))
        excluded_products = set(catalog.find_excluded())
        if previous:
            disabled_roles += [
                role for role, header in previous.columns.items() if header == NO_COLUMN
            ]
            exclusions.update(previous.exclude)
            excluded_products.update(previous.excluded_products)
        return cls(
            columns=dict.fromkeys(disabled_roles, NO_COLUMN) | summary.columns,
            formats=formats,
            count_unit=summary.count_unit,
            level=str(options.level) if options.level else options.level,
            groups=_normalize_values(options.group) if isinstance(options, CustomerOptions) else [],
            anonymous=digest_ids(options.anonymous, catalog.products.str.join("\n").item()),
            keep_id=list(filter(is_placeholder, _normalize_values(options.keep_id))),
            exclude=sorted(mask_product_list(exclusions)),
            excluded_products=sorted(mask_product_list(exclusions | excluded_products)),
            keep_product=mask_product_list(_normalize_values(options.keep_product)),
            discount_unit=summary.discount_unit,
            leading_zeros=options.leading_zeros,
            last_day=date.fromisoformat(summary.period[-1]) if summary.period else None,
            codes=codes,
            categories=categories,
        )

    def to_state(self) -> dict[str, Any]:
        """Return the entries of the model file."""
        return {
            "columns": self.columns,
            "spellings": self.formats,
            "counted": self.count_unit,
            "level": self.level,
            "groups": self.groups,
            "anonymous": self.anonymous,
            "keep_id": self.keep_id,
            "exclude": self.exclude,
            "unwanted": self.excluded_products,
            "keep_product": self.keep_product,
            "discount_unit": self.discount_unit,
            "leading_zeros": self.leading_zeros,
            "last_day": self.last_day and self.last_day.isoformat(),
            "codes": self.codes,
            "categories": self.categories,
        }

    @classmethod
    def from_state(cls, archive: ModelArchive) -> Self:
        """Read and validate the entries that `to_state` returns."""
        count_unit, codes = archive.read_value("counted", str), archive.read_vocabulary("codes")
        check_entry(count_unit in get_args(Count), "counted")
        return cls(
            columns=archive.read_mapping("columns", str),
            formats=read_column_formats(archive),
            count_unit=count_unit,
            level=archive.read_value("level", str | None),
            keep_product=archive.read_list("keep_product", str)
            if archive.has_value("keep_product")
            else None,
            discount_unit=archive.read_choice("discount_unit", get_args(DiscountUnit)),
            leading_zeros=archive.read_choice("leading_zeros", get_args(LeadingZeros)),
            last_day=date.fromisoformat(archive.read_value("last_day", str))
            if archive.has_value("last_day")
            else None,
            codes=codes,
            categories=archive.read_strings("categories", len(codes)),
            groups=archive.read_list("groups", str),
            anonymous=archive.read_list("anonymous", str),
            keep_id=archive.read_list("keep_id", str),
            exclude=archive.read_list("exclude", str),
            excluded_products=archive.read_list("unwanted", str),
        )

    def apply_defaults[Options: TransactionOptions](
        self, options: Options, products: pl.Series
    ) -> tuple[Options, FittedReadSettings]:
        """Fill the unset `options` from this spec. Also return the settings for the reader.

        `products` are those of the model.
        """
        if options.count and (options.count == "amount") != (self.count_unit == "amount"):
            raise InputError(
                f"The model counts {self.count_unit}, not {options.count}. "
                f"Leave out {format_option('count')}."
            )
        needs_baskets = not options.count and self.count_unit == "baskets"
        options = replace(
            options,
            count=options.count or self.count_unit,
            level=options.level or self.level,
            anonymous=options.anonymous or self.anonymous,
            keep_id=options.keep_id or self.keep_id,
            keep_product=(*options.keep_product, *(self.keep_product or ())),
            discount_unit=options.discount_unit
            or (None if options.discount else self.discount_unit),
            leading_zeros=options.leading_zeros or self.leading_zeros,
        )
        categories = None
        if self.level and options.level == self.level:
            categories = pl.DataFrame({"product code": self.codes, self.level: self.categories})
        return options, FittedReadSettings(
            columns=self.columns,
            formats=self.formats,
            products=products,
            detects_non_products=self.keep_product is not None,
            excluded_products=self.excluded_products,
            categories=categories,
            needs_baskets=needs_baskets,
        )


def _normalize_values(values: Sequence[str]) -> list[str]:
    """Strip and deduplicate the values of a repeatable option, keeping their order."""
    return list(dict.fromkeys(value.strip() for value in values))
