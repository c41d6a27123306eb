"""Run-length encoding of the lines by customer, basket and group.

Tills write a basket's lines consecutively, so these columns are parsed only once per run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.options import TransactionOptions
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import Categorical, normalize_spellings, take_with_fill
from tillwise.tables.hashing import compute_stable_hashes
from tillwise.tables.table import Table
from tillwise.transactions.anonymous_ids import mask_anonymous_ids
from tillwise.transactions.columns import TransactionColumns
from tillwise.transactions.id_padding import strip_leading_zeros

# The low bits of a basket key tell one customer's baskets apart. The others select the shard.
_BASKET_BITS = np.uint64(48)


@dataclass(frozen=True, eq=False, kw_only=True)
class BasketRuns:
    """The runs of one batch. Every array and column has shape (n_runs,)."""

    starts: Array
    """The index of each run's first line."""
    lengths: Array
    customer_ids: pl.Series
    """Null for an anonymous run."""
    basket_keys: Array
    """A stable hash that is equal for the runs of one basket. See `compute_basket_keys`."""
    has_receipt: Array
    days: Array | None
    """datetime64[D], or None without a date column."""
    groups: dict[str, Categorical]
    """The group columns that are in the lines, keyed by the name that the user gave."""
    placeholder_ids: set[str]
    matched_anonymous_ids: set[str]

    @classmethod
    def from_table(
        cls,
        table: Table,
        columns: TransactionColumns,
        group_names: Sequence[str],
        options: TransactionOptions,
        valid_day_range: tuple[int, int] | None,
    ) -> Self:
        """Find and parse the runs of `table`, which has a column for each of `group_names`."""
        group_headers = _resolve_group_headers(table, group_names, columns.customer)
        store = columns.store if columns.basket else None
        headers = [columns.customer, columns.basket, columns.date, store, *group_headers.values()]
        runs, starts = table.find_runs([header for header in headers if header])

        ids = runs.parse_id_strings(columns.customer)
        if options.leading_zeros == "ignore":
            ids = strip_leading_zeros(ids)
        masked = mask_anonymous_ids(ids, options.anonymous, options.keep_id)
        customer_ids = masked.ids
        groups = {name: runs.parse_categorical(header) for name, header in group_headers.items()}

        # Receipt numbers may restart each day and in each store, so the key includes both.
        key_columns: list[pl.Series | Array] = []
        days, has_receipt = None, np.zeros(len(starts), bool)
        if columns.date:
            days = runs.parse_dates(columns.date)
            if valid_day_range:
                first_day, last_day = np.array(valid_day_range, "datetime64[D]")
                days = np.where(
                    (days >= first_day) & (days <= last_day), days, np.datetime64("NaT", "D")
                )
            key_columns.append(days.view(np.int64))
        if columns.basket:
            receipts = runs.parse_id_strings(columns.basket)
            has_receipt = receipts.is_not_null().to_numpy()
            # A spreadsheet may have dropped the zeros in one of two overlapping files.
            key_columns.append(
                strip_leading_zeros(receipts) if options.leading_zeros == "ignore" else receipts
            )
        if store:
            stores = runs.parse_categorical(store)
            store_hashes = compute_stable_hashes(normalize_spellings(stores.categories))
            key_columns.append(take_with_fill(store_hashes, stores.codes, 0))
        return cls(
            starts=starts,
            lengths=np.diff(starts, append=len(table)),
            customer_ids=customer_ids,
            basket_keys=compute_basket_keys(customer_ids, key_columns),
            has_receipt=has_receipt,
            days=days,
            groups=groups,
            placeholder_ids=masked.placeholder_ids,
            matched_anonymous_ids=masked.matched_anonymous_ids,
        )


def compute_basket_keys(customer_ids: pl.Series, columns: Sequence[pl.Series | Array]) -> Array:
    """Hash each run's customer and `columns`, to shape (n_runs,).

    The high bits of an identified run's key depend only on its customer, so that
    `compute_shard_indices` needs neither a second hash of the ids nor a column to store one.
    """
    customer_hashes = compute_stable_hashes(customer_ids)
    if not columns:
        return customer_hashes
    hashes = compute_stable_hashes(*columns, seed=customer_hashes)
    keys: Array = customer_hashes ^ (hashes >> (np.uint64(64) - _BASKET_BITS))
    if customer_ids.has_nulls():
        np.copyto(keys, hashes, where=customer_ids.is_null().to_numpy())
    return keys


def compute_shard_indices(basket_keys: Array, shard_count: int) -> Array:
    """Return the uint16 shard of each key: by customer, or by basket for an anonymous run."""
    return ((basket_keys >> _BASKET_BITS) % np.uint64(shard_count)).astype(np.uint16)


def _resolve_group_headers(
    table: Table, group_names: Sequence[str], customer_header: str
) -> dict[str, str]:
    headers = {name: table.resolve_header(name, format_option("group")) for name in group_names}
    for name, header in headers.items():
        if header == customer_header:
            raise InputError(
                f"{format_option('group', name)} is the customer column. "
                "A group must contain many customers."
            )
    return headers
