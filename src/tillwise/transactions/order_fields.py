"""Fill the fields that an export writes on only one line of each order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tillwise.runtime.array_types import Array
from tillwise.tables.hashing import factorize_keys, hash_rows
from tillwise.tables.headers import split_header
from tillwise.tables.parsing.strings import convert_to_strings
from tillwise.tables.table import Table

# The share of orders that may contradict a layout, such as those that a sample truncates.
_TOLERANCE = 0.1
# Fewer blank lines than this share are missing values, not continuation lines.
_MIN_CONTINUATION_SHARE = 0.02
# With this many dates, it is no coincidence if a line without an order id never starts a day.
_MIN_DATE_COUNT = 8
_LINE_HEADER_PATTERN = (
    r"\b(?:line|lineitem|item|product|sku|category|vendor|modifiers|void(?:ed)?|return(?:ed)?"
    r"|storno|retoure?|artikel|article|articulo|articolo|produit|producto|produto|prodotto)\b"
    r"|商品|明細|取消|返品"
)
_TIME_PATTERN = r"[ T]+\d\d?:\d\d.*"


@dataclass(frozen=True, kw_only=True)
class OrderLayout:
    """How to find the lines of an order, and which of its fields to fill."""

    fields: tuple[str, ...]
    """The headers to fill."""
    order_id: str | None
    """The header of the order id if it is on every line, or None if orders are found by row."""
    date: str | None
    scope: tuple[str, ...] = ()
    """Headers that are on every line and constant in an order, such as the day and the store."""
    anchors: tuple[str, ...] = ()
    """Headers whose values mark the line that holds the order's fields."""
    unconfirmed: tuple[str, ...] = ()
    """The `fields` to fill only if the whole file shows that they are not line-level."""


def detect_order_layout(
    sample: Table,
    headers_by_role: Mapping[str, str | None],
    other_headers: Iterable[str],
    is_known_export: bool,
) -> OrderLayout | None:
    """Return the layout of a table that writes order fields once, or None for any other table.

    Parameters
    ----------
    sample : Table
        Chunks of contiguous lines.
    headers_by_role : mapping
        The header, or None, of "customer", "product", "basket", "date" and "store".
    other_headers : iterable of str
        Further columns to fill if they describe the order, such as a status or a currency.
    is_known_export : bool
        Whether order ids are known to be unique, and fields to be blank only if written once.
    """
    roles = {role: header for role, header in headers_by_role.items() if header}
    others = [header for header in dict.fromkeys(other_headers) if header not in roles.values()]
    if "basket" not in roles and "date" not in roles:
        return None
    frame = _read_fields(sample, [*roles.values(), *others], roles.get("date"))
    layout = _detect_blank_ids(frame, roles, others)
    if layout is None and "basket" in roles:
        return _detect_repeated_ids(frame, roles, others, is_known_export)
    return layout


def fill_order_fields(table: Table, layout: OrderLayout) -> Table:
    """Fill the blank cells of `layout.fields` within each order of a whole, single-chunk file."""
    headers = [*filter(None, [layout.order_id]), *layout.scope, *layout.anchors, *layout.fields]
    frame = _read_fields(table, headers, layout.date)
    is_anchor = _has_any_value(frame, layout.anchors)
    if layout.order_id:
        orders = _group_by_id(table, frame, layout, is_anchor)
    else:
        orders = np.cumsum(_find_order_starts(frame, layout.anchors, layout.scope))
    columns = []
    for header in layout.fields:
        if header in layout.unconfirmed and _is_line_level(frame[header], orders, is_anchor):
            continue
        has_value = frame[header].is_not_null().to_numpy()
        rows = np.arange(len(table))
        source_by_order = np.full(orders.max(initial=0) + 1, len(table))
        np.minimum.at(source_by_order, orders[has_value], rows[has_value])
        sources = source_by_order[orders]
        sources = np.where(has_value | (sources == len(table)), rows, sources)
        columns.append(table.chunks[0].get_column(header).gather(sources))
    return table.replace_columns(columns)


def _detect_blank_ids(
    frame: pl.DataFrame, roles: Mapping[str, str], others: Sequence[str]
) -> OrderLayout | None:
    """Detect a layout in which the order id, or else the date, is only on an order's first line."""
    marker = roles.get("basket") or roles["date"]
    core = _get_core_headers(roles)
    is_blank = frame[marker].is_null().to_numpy()
    if "product" in roles:
        is_blank = is_blank & frame[roles["product"]].is_not_null().to_numpy()
    if is_blank.sum() <= _MIN_CONTINUATION_SHARE * frame.height:
        return None
    blank_lines = frame.filter(is_blank)
    scope = [name for name in core if blank_lines[name].count() > _TOLERANCE * blank_lines.height]
    anchors = list(dict.fromkeys([marker, *(header for header in core if header not in scope)]))
    is_start = _find_order_starts(frame, anchors, scope)

    # An ordinary table repeats the marker on the lines of an order.
    keys = hash_rows(*(frame[header] for header in [marker, *core]))
    repeat_count = ((keys[1:] == keys[:-1]) & frame[marker].is_not_null().to_numpy()[1:]).sum()
    start_count = (is_blank & is_start)[1:].sum()
    if max(repeat_count, start_count) > _TOLERANCE * is_blank.sum():
        return None
    if "basket" not in roles and roles.get("customer") not in anchors:
        return None
    # Dated lines without a receipt or a customer are usually anonymous sales.
    is_dated = roles.get("date") in scope and roles.get("customer") not in scope
    if is_dated and (start_count or blank_lines[roles["date"]].n_unique() < _MIN_DATE_COUNT):
        return None

    orders = np.cumsum(is_start)
    confirmed, unconfirmed = _select_other_fields(frame, others, orders, is_start)
    return OrderLayout(
        fields=(*anchors, *confirmed, *unconfirmed),
        order_id=None,
        date=roles.get("date"),
        scope=tuple(scope),
        anchors=tuple(anchors),
        unconfirmed=tuple(unconfirmed),
    )


def _detect_repeated_ids(
    frame: pl.DataFrame, roles: Mapping[str, str], others: Sequence[str], is_known_export: bool
) -> OrderLayout | None:
    """Detect a layout in which every line has the order id and one line has the other fields."""
    order_id, core = roles["basket"], _get_core_headers(roles)
    frame = frame.filter(frame[order_id].is_not_null())
    if frame.is_empty():
        return None
    # Receipt numbers may restart each day or in each store.
    qualifiers = [roles[role] for role in ("date", "store") if role in roles]
    receipts = _factorize(frame, [order_id, *qualifiers])
    ids = _factorize(frame, [order_id])
    dense = [header for header in qualifiers if not _is_written_once(frame[header], ids, receipts)]
    scope = [] if is_known_export else dense
    orders = _factorize(frame, [order_id, *scope])
    written_once = [
        header
        for header in core
        if header not in dense and _is_written_once(frame[header], orders, receipts)
    ]
    anchors = written_once[:1]
    is_anchor = _has_any_value(frame, anchors)
    if anchors and anchors[0] in qualifiers and not is_known_export:
        orders = _split_orders(frame, orders, is_anchor, written_once)[0]
    confirmed, unconfirmed = _select_other_fields(frame, others, orders, is_anchor)
    if is_known_export:
        # Only a sample with a multi-line order can show that every line has its own fields.
        is_inconclusive = len(orders) == orders.max() + 1
        has_gaps = any(_count_partial_orders(frame[header], orders) for header in core)
        if not (is_inconclusive or has_gaps or confirmed):
            return None
        written_once = core
    elif not (written_once or confirmed):
        return None
    return OrderLayout(
        fields=(*written_once, *confirmed, *unconfirmed),
        order_id=order_id,
        date=roles.get("date"),
        scope=tuple(scope),
        anchors=tuple(anchors or confirmed[:1]),
        unconfirmed=tuple(unconfirmed),
    )


def _select_other_fields(
    frame: pl.DataFrame, headers: Sequence[str], orders: Array, is_anchor: Array
) -> tuple[list[str], list[str]]:
    """Return the `headers` that nearly every order has once, and those that may be order-level."""
    confirmed, unconfirmed = [], []
    order_count = len(np.unique(orders))
    for header in headers:
        values = frame[header]
        has_line_header = re.search(_LINE_HEADER_PATTERN, " ".join(split_header(header)))
        is_universal = values.count() >= (1 - _TOLERANCE) * order_count
        # A line-level flag has one value, whereas an order-level one also says "no".
        is_flag = has_line_header and values.drop_nulls().n_unique() < 2
        if is_universal and not is_flag and _is_written_once(values, orders, orders):
            confirmed.append(header)
        elif not (has_line_header or _is_line_level(values, orders, is_anchor)):
            unconfirmed.append(header)
    return confirmed, unconfirmed


def _group_by_id(table: Table, frame: pl.DataFrame, layout: OrderLayout, is_anchor: Array) -> Array:
    """Return the order index of each line. A line without an order id is an order of its own."""
    assert layout.order_id
    orders = _factorize(frame, [layout.order_id, *layout.scope])
    has_id = frame[layout.order_id].is_not_null().to_numpy()
    orders = np.where(has_id, orders, len(orders) + np.arange(len(orders)))
    orders, is_ambiguous = _split_orders(frame, orders, is_anchor, layout.fields)
    # Without the date as an anchor, these lines are an anonymous order.
    if layout.date in layout.anchors and is_ambiguous.any():
        raise table.make_cell_error(
            layout.order_id,
            int(is_ambiguous.argmax()),
            f"is the id of several orders, and this line has no {layout.date!r} to say which. "
            "Fill in that column, or export the lines in their original order",
        )
    return orders


def _split_orders(
    frame: pl.DataFrame, orders: Array, is_anchor: Array, fields: Sequence[str]
) -> tuple[Array, Array]:
    """Split by row position each group whose anchor lines differ in `fields`.

    Returns the new order indices, and the mask of the lines that are adjacent to no anchor line.
    """
    anchor_rows = np.flatnonzero(is_anchor)
    keys = hash_rows(orders, *(frame[header] for header in fields))[anchor_rows]
    distinct_rows = anchor_rows[factorize_keys(keys)[1]]
    is_shared = np.bincount(orders[distinct_rows], minlength=orders.max() + 1)[orders] > 1
    if not is_shared.any():
        return orders, is_shared
    is_run_start = np.append(True, orders[1:] != orders[:-1])
    is_run_end = np.roll(is_run_start, -1)
    is_anchor_last = (is_anchor & is_run_end).sum() > (is_anchor & is_run_start).sum()
    runs = np.cumsum(is_run_start | (np.roll(is_anchor, 1) if is_anchor_last else is_anchor))
    has_anchor = np.bincount(runs, is_anchor)[runs] > 0
    return np.where(is_shared, orders.max() + runs, orders), is_shared & ~has_anchor


def _find_order_starts(frame: pl.DataFrame, anchors: Sequence[str], scope: Sequence[str]) -> Array:
    """Return the mask of the lines that have an anchor, or differ from the last line in `scope`."""
    is_start = _has_any_value(frame, anchors)
    for header in scope:
        is_start |= frame[header].ne_missing(frame[header].shift()).to_numpy()
    is_start[:1] = True
    return is_start


def _is_written_once(values: pl.Series, orders: Array, receipts: Array) -> bool:
    """Return whether orders have `values` on only some lines, and `receipts` on at most one."""
    partial_count = _count_partial_orders(values, orders)
    repeated_count = (np.bincount(receipts, values.is_not_null().to_numpy()) > 1).sum()
    return bool(partial_count and repeated_count <= _TOLERANCE * partial_count)


def _count_partial_orders(values: pl.Series, orders: Array) -> int:
    """Return the number of orders that have both a line with a value and a line without."""
    value_counts = np.bincount(orders, values.is_not_null().to_numpy())
    return int(((value_counts > 0) & (value_counts < np.bincount(orders))).sum())


def _is_line_level(values: pl.Series, orders: Array, is_anchor: Array) -> bool:
    """Return whether `values` occur off an order's anchor line, or differ within an order."""
    has_value = values.is_not_null().to_numpy()
    has_anchor = np.bincount(orders, is_anchor)[orders] > 0
    if (has_value & has_anchor & ~is_anchor).any():
        return True
    pair_count = pl.Series(hash_rows(orders, values)[has_value]).n_unique()
    return pair_count > pl.Series(orders[has_value]).n_unique()


def _get_core_headers(roles: Mapping[str, str]) -> list[str]:
    """Return the headers that always describe an order, the least often blank first."""
    return list(dict.fromkeys(roles[key] for key in ("date", "store", "customer") if key in roles))


def _read_fields(table: Table, headers: Sequence[str], date: str | None) -> pl.DataFrame:
    """Return the columns `headers` as strings with null for a blank, and `date` without a time."""
    columns = {header: table.parse_strings(header) for header in dict.fromkeys(headers)}
    if date in columns:
        columns[date] = convert_to_strings(columns[date].str.replace(_TIME_PATTERN, ""))
    return pl.DataFrame(columns)


def _has_any_value(frame: pl.DataFrame, headers: Sequence[str]) -> Array:
    mask = np.zeros(frame.height, bool)
    for header in headers:
        mask |= frame[header].is_not_null().to_numpy()
    return mask


def _factorize(frame: pl.DataFrame, headers: Sequence[str]) -> Array:
    return factorize_keys(hash_rows(*(frame[header] for header in headers)))[0]
