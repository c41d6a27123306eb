"""Infer the type of each column of a table, and drop the uninformative columns."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.features.privacy.columns import (
    IdentifierColumn,
    detect_categorical_identifier,
    detect_excluded_identifiers,
    detect_numeric_identifier,
    find_people,
)
from tillwise.features.privacy.people import POOLED_CATEGORY, hash_categories, pool_rare_categories
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.categorical import Categorical, normalize_spellings
from tillwise.tables.headers import normalize_header
from tillwise.tables.parsing.dates import match_dates
from tillwise.tables.parsing.numbers import is_code_list_column, match_error_cells, match_numbers
from tillwise.tables.table import Table

_ID_HEADER_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|code|zip|postcode|key))$|[a-z](ID|Id|Code)$|番号$|コード$"
)
# If this fraction of a column parses as a type, the other cells are reported as errors.
_MIN_MATCH_FRACTION = 0.9
_MAX_LOW_CARDINALITY = 20
_MIN_VALUES_TO_DETECT_IDS = 8
_FREE_TEXT_REASON = "an id or free text"
_RARE_VALUES_REASON = f"made of values that fewer than {MIN_PEOPLE} people share"


class NoUsableFeaturesError(InputError):
    """Every column of a table was excluded or dropped.

    Parameters
    ----------
    template : str
        The message. See `InputError`.
    has_free_text : bool
        Whether a column was dropped because it may be free text.
    """

    def __init__(self, template: str, has_free_text: bool) -> None:
        super().__init__(template)
        self.has_free_text = has_free_text

    def __reduce__(self) -> tuple[type[InputError], tuple[str, bool]]:  # type: ignore[override]
        return type(self), (self.template, self.has_free_text)


@dataclass(frozen=True)
class Feature:
    """A numeric, date or categorical column, encoded as floats.

    Attributes
    ----------
    name : str
        The header of the column.
    values : ndarray of shape (n_rows,)
        Numbers, days since 1970-01-01, or indices into `categories`. NaN is a missing value.
    categories : list of str or None
        The categories, or None if the feature is not categorical.
    is_date : bool
        Whether `values` are dates.
    people : ndarray of shape (n_rows,) or None
        The person index of each row, or None if each row is a person.
    pooled_share : float
        The fraction of the training rows in `POOLED_CATEGORY`, which also takes unseen values.
    is_hashed : bool
        Whether `categories` are the labels that `hash_categories` returns.
    """

    name: str
    values: Array
    categories: list[str] | None = None
    is_date: bool = False
    people: Array | None = None
    pooled_share: float = 0.0
    is_hashed: bool = False

    def select_rows(self, rows: Array | slice) -> Feature:
        """Return a copy that has only `rows`."""
        people = None if self.people is None else self.people[rows].copy()
        return replace(self, values=self.values[rows].copy(), people=people)

    def to_categorical(self) -> Categorical:
        """Return the values of a categorical feature as a `Categorical`."""
        codes = np.where(np.isnan(self.values), NO_INDEX, self.values).astype(np.int32)
        return Categorical(codes, pl.Series(self.categories, dtype=pl.String))

    def format_value(self, value: float) -> str:
        """Format an encoded `value` for display."""
        if np.isnan(value):
            return "missing"
        if self.categories is not None:
            return self.categories[int(value)]
        if self.is_date:
            return str(np.datetime64(round(value), "D"))
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def read_id_column(table: Table, name: str | None) -> dict[str, pl.Series]:
    """Return the id column `name` by its header, or an empty dictionary if there is no `name`."""
    if not name:
        return {}
    header = table.resolve_header(name, format_option("id"))
    return {header: table.parse_ids(header).to_series()} if header else {}


def read_passthrough_columns(table: Table, names: Collection[str]) -> dict[str, pl.Series]:
    """Return the columns `names` as strings, by header, for copying to the output."""
    headers = (table.resolve_header(name, format_option("carry")) for name in names)
    return {header: table.parse_strings(header) for header in headers}


def infer_features(
    table: Table,
    excluded_headers: Collection[str | None],
    categorical_names: Collection[str],
    id_header: str | None = None,
) -> tuple[list[Feature], dict[str, str]]:
    """Convert the informative columns of `table` to features.

    Identifier columns are dropped, and categories that fewer than `MIN_PEOPLE` share are pooled.

    Parameters
    ----------
    table : Table
        The input table.
    excluded_headers : collection of str or None
        The headers of the columns to skip.
    categorical_names : collection of str
        The columns that the user declared categorical. They are never dropped as free text.
    id_header : str, optional
        The column that the user declared to be the id, by which people are counted.

    Returns
    -------
    features : list of Feature
        The usable columns, sorted by normalized header.
    drop_reasons : dict of str to str
        The reason for dropping each other column, by header.

    Raises
    ------
    NoUsableFeaturesError
        If no column is usable.
    """
    categorical_headers = {
        table.resolve_header(name, format_option("category")) for name in categorical_names
    }
    features, drop_reasons, identifiers = [], {}, []
    # Sort, so that random draws and ties do not depend on the order of the file's columns.
    for header in sorted(table.headers, key=normalize_header):
        if header in excluded_headers:
            continue
        is_declared = header in categorical_headers
        as_category = is_declared or bool(_ID_HEADER_PATTERN.search(header))
        feature = infer_feature(table, header, as_category)
        reason = _get_drop_reason(feature, is_declared)
        if reason != "empty" and (identifier := detect_feature_identifier(feature)):
            identifiers.append(identifier)
            drop_reasons[header] = identifier.kind
        elif reason:
            drop_reasons[header] = reason
        else:
            features.append(feature)
    identifiers += detect_excluded_identifiers(table, filter(None, excluded_headers))
    people = find_people(table, identifiers, id_header)
    features, rare_headers = _pool_features(
        [replace(feature, people=people) for feature in features]
    )
    drop_reasons |= dict.fromkeys(rare_headers, _RARE_VALUES_REASON)
    if not features:
        details = "".join(f" {header!r} is {reason}." for header, reason in drop_reasons.items())
        raise NoUsableFeaturesError(
            f"{table.name} has no column left to learn from.{details}",
            has_free_text=_FREE_TEXT_REASON in drop_reasons.values(),
        )
    return features, drop_reasons


def find_nonempty_rows(features: list[Feature]) -> Array:
    """Return a boolean mask (n_rows,) of the rows in which at least one feature is not missing."""
    is_nonempty = np.zeros(len(features[0].values), bool)
    for feature in features:
        is_nonempty |= ~np.isnan(feature.values)
        if is_nonempty.all():
            break
    return is_nonempty


def infer_feature(table: Table, header: str, as_category: bool = False) -> Feature:
    """Parse the column `header` as numbers, dates or categories. `as_category` forces the last."""
    if as_category or table.is_categorical(header):
        return _encode_categorical(header, table.parse_categorical(header))
    if table.is_numeric(header):
        return Feature(header, table.parse_numbers(header))
    column = table.parse_categorical(header)
    if not column.categories.str.contains(r"\d").any():
        return _encode_categorical(header, column)
    if _is_number_column(column, table.read_options.decimal):
        try:
            return Feature(header, table.parse_numbers(header))
        except InputError as error:
            raise InputError(
                f"{error.template} If these are not amounts, add {format_option('category')}."
            ) from None
    if _has_enough_matches(column, match_dates(column.categories)):
        return _parse_date_feature(table, header)
    return _encode_categorical(header, column)


def parse_feature(table: Table, header: str, fitted_feature: Feature) -> Feature:
    """Parse the column `header` with the type and categories of `fitted_feature`.

    An unseen category is encoded as `POOLED_CATEGORY` if the feature has one, or else `NO_INDEX`.
    """
    if fitted_feature.categories is None:
        if fitted_feature.is_date:
            return _parse_date_feature(table, header)
        return replace(fitted_feature, values=table.parse_numbers(header))
    column = table.parse_categorical(header)
    fitted_keys = normalize_spellings(pl.Series(fitted_feature.categories, dtype=pl.String))
    keys = normalize_spellings(column.categories)
    if fitted_feature.is_hashed:
        keys = hash_categories(column.categories)
    elif fitted_keys.is_in(["true", "false", POOLED_CATEGORY]).all():
        keys = keys.replace({"1": "true", "0": "false"})
    codes = column.rename_categories(keys).set_categories(fitted_keys).codes
    if fitted_feature.pooled_share:
        codes[codes == NO_INDEX] = fitted_feature.categories.index(POOLED_CATEGORY)
    return replace(fitted_feature, values=np.where(column.is_valid, codes, np.nan))


def _encode_categorical(header: str, column: Categorical) -> Feature:
    column = column.merge_spellings()
    values = np.where(column.is_valid, column.codes, np.nan)
    return Feature(header, values, column.categories.to_list())


def _parse_date_feature(table: Table, header: str) -> Feature:
    days = table.parse_dates(header)
    return Feature(header, np.where(np.isnat(days), np.nan, days.view("i8")), is_date=True)


def _is_number_column(column: Categorical, decimal: str | None) -> bool:
    """Return whether `column` holds amounts, possibly beside spreadsheet errors, and not codes."""
    categories = column.categories
    # A leading zero indicates a code, not an amount.
    if categories.str.contains(r"^0\d").any():
        return False
    if decimal != "comma" and is_code_list_column(categories):
        return False
    matches = match_numbers(categories)
    return matches.any() and _has_enough_matches(column, matches | match_error_cells(categories))


def _has_enough_matches(column: Categorical, matches: pl.Series) -> bool:
    """Return whether enough of `column` parses as a type for the column to have that type.

    `matches` holds a boolean for each category, or null for a null token. A low-cardinality column
    must match completely, since one mismatch suggests that it is categorical.
    """
    if matches.all() or len(matches) <= _MAX_LOW_CARDINALITY:
        return bool(matches.all() and matches.any())
    row_counts = np.bincount(column.codes[column.is_valid], minlength=len(matches))
    n_matching = row_counts @ matches.fill_null(False).to_numpy()
    n_non_null = row_counts @ matches.is_not_null().to_numpy()
    return bool(n_matching >= _MIN_MATCH_FRACTION * n_non_null)


def detect_feature_identifier(feature: Feature) -> IdentifierColumn | None:
    """Return the description of `feature` if it is an identifier."""
    if feature.categories is not None:
        return detect_categorical_identifier(feature.name, feature.to_categorical())
    return None if feature.is_date else detect_numeric_identifier(feature.name, feature.values)


def _pool_features(features: list[Feature]) -> tuple[list[Feature], list[str]]:
    """Pool rare categories. Also return the names of the features that have no other category."""
    pooled = [_pool_feature(feature) for feature in features]
    kept = [feature for feature in pooled if feature.categories != [POOLED_CATEGORY]]
    if not kept and all(len(feature.values) <= _MAX_LOW_CARDINALITY for feature in features):
        # Pooling leaves nothing of a tiny table, so its categories stay apart, under hashes.
        return [_hash_feature(feature) for feature in features], []
    return kept, [feature.name for feature in pooled if feature.categories == [POOLED_CATEGORY]]


def _pool_feature(feature: Feature) -> Feature:
    if feature.categories is None:
        return feature
    column = feature.to_categorical()
    pooled = pool_rare_categories(column, feature.people)
    if pooled is column:
        return feature
    share = float(pooled.is_in([POOLED_CATEGORY]).mean())
    return replace(
        _encode_categorical(feature.name, pooled), people=feature.people, pooled_share=share
    )


def _hash_feature(feature: Feature) -> Feature:
    labels = hash_categories(pl.Series(feature.categories, dtype=pl.String))
    return replace(feature, categories=labels.to_list(), is_hashed=True)


def _get_drop_reason(feature: Feature, is_declared_categorical: bool) -> str | None:
    """Return the reason to drop `feature`, as shown to the user, or None to keep it."""
    values = feature.values[~np.isnan(feature.values)]
    n_values = len(values)
    if n_values == 0:
        return "empty"
    if values.min() == values.max() and n_values == len(feature.values):
        return "constant"
    if is_declared_categorical or n_values < _MIN_VALUES_TO_DETECT_IDS:
        return None
    if feature.categories is not None:
        n_categories = len(feature.categories)
        max_categories = max(0.5 * n_values, min(_MAX_LOW_CARDINALITY, n_values - 1))
        return _FREE_TEXT_REASON if n_categories > max_categories else None
    steps = np.diff(values)
    is_row_number = not feature.is_date and abs(steps[0]) == 1 and (steps == steps[0]).all()
    return "a row number" if is_row_number else None
