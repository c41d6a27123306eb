"""Group the rows of a table into entities, by the option `id` and by the keys in its values."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from tillwise.commands.drivers.entity_keys import (
    MIN_ENTITY_COUNT,
    EntityKey,
    encode_values,
    find_entity_keys,
    mask_placeholders,
)
from tillwise.errors import InputError
from tillwise.features.inference import Feature, infer_feature
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.categorical import factorize_columns
from tillwise.tables.column_roles import is_customer_id
from tillwise.tables.parsing.strings import EMAIL_PATTERN
from tillwise.tables.table import Table

_MAX_DISTINCT_FRACTION = 0.95
_MAX_ENTITY_FRACTION = 0.3
_MIN_SPARSE_ID_DIGITS = 6


@dataclass(frozen=True)
class Entities:
    codes: Array
    """Shape (n_rows,): each row's entity, from 0."""
    key_headers: list[str]
    """The columns by which rows were grouped. Empty if each row is its own entity."""
    id_headers: list[str]
    """The columns that were found to be ids, and must not be features."""


def find_entities(
    table: Table,
    features: list[Feature],
    rows: Array,
    is_positive: Array,
    *,
    outcome_header: str,
    id_header: str | None,
    kept_headers: Collection[str],
) -> Entities:
    """Group `rows`, for which `is_positive` has shape (n_rows,). `kept_headers` are not keys."""
    codes, key_headers, id_headers = np.arange(len(rows)), [], []
    if id_header:
        codes = _separate_missing(table.parse_ids(id_header).codes[rows])
        if codes.max() + 1 < len(rows):
            key_headers.append(id_header)
    headers = sorted(set(table.headers) - {outcome_header, id_header, *kept_headers})
    columns = _read_repeating_columns(table, features, headers, rows)
    keys = [EntityKey([column], True) for column in columns if _is_named_id(column)]
    keys += find_entity_keys(columns, is_positive)
    judged_keys = [(key, key.is_single_column and _has_id_values(key.columns[0])) for key in keys]
    confirmed_anchors = None
    for key, is_id in sorted(judged_keys, key=lambda pair: not pair[1]):
        anchor = key.columns[0]
        if key_headers and not is_id:
            # Any static attribute of known entities looks like a key, and would merge them.
            if confirmed_anchors is None:
                confirmed_anchors = _find_anchors_among_entities(columns, is_positive, codes)
            if anchor.name not in confirmed_anchors:
                continue
        key_columns = [anchor] if is_id else key.columns
        merged = _merge_groups(codes, _encode_key(key_columns))
        # Overlapping keys, such as customers and products, would connect most rows.
        max_size = max(_MAX_ENTITY_FRACTION * len(rows), float(np.bincount(codes).max()))
        if np.bincount(merged).max() > max_size:
            continue
        if is_id:
            id_headers.append(anchor.name)
        if merged.max() < codes.max():
            key_headers += [column.name for column in key_columns]
            codes, confirmed_anchors = merged, None
    return Entities(codes, list(dict.fromkeys(key_headers)), id_headers)


def _find_anchors_among_entities(columns: list[Feature], y: Array, codes: Array) -> set[str]:
    """Return the anchors of the keys that are found among one row of each entity in `codes`."""
    rows = np.unique(codes, return_index=True)[1]
    keys = find_entity_keys([column.select_rows(rows) for column in columns], y[rows])
    return {key.columns[0].name for key in keys}


def _read_repeating_columns(
    table: Table, features: list[Feature], headers: list[str], rows: Array
) -> list[Feature]:
    """Parse `rows` of the columns `headers`, including those that are not features."""
    features_by_name, columns = {feature.name: feature for feature in features}, []
    for header in headers:
        column = features_by_name.get(header)
        if column is None or column.categories is not None:
            distinct_count = len(table.get_unique_values(header)[0])
            if not 1 < distinct_count <= _MAX_DISTINCT_FRACTION * len(table):
                continue
            # A feature's categories may be pooled, so they do not tell the entities apart.
            if column is None or distinct_count >= MIN_ENTITY_COUNT:
                column = _parse_column(table, header)
        columns.append(column if len(rows) == len(table) else column.select_rows(rows))
    return columns


def _parse_column(table: Table, header: str) -> Feature:
    # An invalid cell in a column that is not learned from is no error.
    with suppress(InputError):
        return infer_feature(table, header)
    return infer_feature(table, header, as_category=True)


def _is_named_id(column: Feature) -> bool:
    """Return whether `column` needs no statistical evidence: emails, or a customer id's header."""
    if column.categories is None or len(column.categories) <= MIN_ENTITY_COUNT:
        return False
    is_email = pl.Series(column.categories[:100]).str.contains(EMAIL_PATTERN)
    return is_customer_id(column.name) or 2 * is_email.sum() > len(is_email)


def _has_id_values(column: Feature) -> bool:
    """Tell an id from a measurement, such as an income, that also differs for each entity."""
    if column.categories is not None:
        return True
    values = mask_placeholders(column.values)
    values = values[~np.isnan(values)]
    if column.is_date or (values % 1).any():
        return False
    distinct = np.unique(values)
    is_dense = np.ptp(distinct) < 2 * len(distinct)
    is_long = distinct[0] >= max(10 ** (_MIN_SPARSE_ID_DIGITS - 1), distinct[-1] / 10)
    return bool(is_dense or (is_long and (distinct % 10).any()) or is_customer_id(column.name))


def _encode_key(columns: list[Feature]) -> Array:
    """Return each row's group. A row without a value of the first column is its own group."""
    anchor_values = mask_placeholders(columns[0].values)
    groups = factorize_columns([encode_values(column.values) for column in columns])[0]
    return _separate_missing(np.where(np.isnan(anchor_values), NO_INDEX, groups))


def _separate_missing(codes: Array) -> Array:
    """Give each NO_INDEX its own code, and make the codes consecutive."""
    own_codes = codes.max() + 1 + np.arange(len(codes))
    return encode_values(np.where(codes == NO_INDEX, own_codes, codes))


def _merge_groups(first: Array, second: Array) -> Array:
    """Return the finest partition in which rows that share a code of either array are together."""
    offset = first.max() + 1
    size = offset + second.max() + 1
    graph = sparse.coo_array((np.ones(len(first), bool), (first, offset + second)), (size, size))
    components: Array = connected_components(graph, directed=False)[1][first]
    return components.astype(int)
