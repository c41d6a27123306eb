"""One shard of the customers with all their baskets, and the matrices derived from it."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.linalg.sparse import sum_rows_by_group
from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.tables.categorical import Categorical, take_with_fill
from tillwise.tables.hashing import factorize_keys, hash_rows, hash_to_uniform
from tillwise.transactions.aggregation import NO_DAY
from tillwise.transactions.anonymous_ids import BasketCountHistogram
from tillwise.transactions.duplicates import find_shared_receipts
from tillwise.transactions.money.amounts import FIXED_POINT_SCALE
from tillwise.transactions.partitioning import ShufflePartition


@dataclass(frozen=True)
class CustomerRfm:
    """Recency, frequency and monetary value. Every array has shape (n_customers,)."""

    visits: Array
    spend: Array
    last_day: Array
    """The day of the last purchase, or `NO_DAY`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BasketShard:
    """One row per basket and group. Every array has shape (n_rows,).

    Without a basket or date column, a row holds all of one customer's purchases in a group.
    """

    ids: pl.Series
    """The sorted customer ids, of shape (n_customers,)."""
    customer_codes: Array
    """Indices into `ids`, or `NO_INDEX` for an anonymous row."""
    basket_keys: Array
    group_codes: Array
    days: Array
    """Days since 1970-01-01, or `NO_DAY`."""
    has_receipt: Array
    is_listed: Array
    """False for a cancelled or filtered basket, which alone gives its customer no row."""
    line_counts: Array
    """Usable lines only."""
    spend: Array
    """In millionths, net of returns."""
    counts: Sparse
    """Shape (n_rows, n_products), multiplied by `count_scale`."""
    count_scale: float
    shared_receipts: pl.DataFrame | None
    """The result of `find_shared_receipts`, if the runs came from several sources."""

    @classmethod
    def from_partitions(cls, partitions: list[list[ShufflePartition]]) -> Self:
        """Concatenate one shard's partitions and merge the runs of each basket and group."""
        runs = pl.concat([partition.runs for batch in partitions for partition in batch])
        run_counts = sparse.vstack(
            [partition.counts for batch in partitions for partition in batch], format="csr"
        )
        row_indices, first_indices = factorize_keys(
            hash_rows(runs["basket_key"], runs["group_index"])
        )
        row_count = len(first_indices)
        counts = sum_rows_by_group(run_counts, row_indices, row_count)
        line_counts = np.bincount(row_indices, runs["line_count"].to_numpy(), row_count)
        line_counts = line_counts.astype(np.int32)
        spend = np.bincount(row_indices, runs["spend"].to_numpy(), row_count)

        is_listed = np.zeros(row_count, bool)
        is_listed[row_indices[runs["is_listed"].to_numpy()]] = True
        shared_receipts = None
        if "source_index" in runs.columns:
            shared_receipts = find_shared_receipts(runs, row_indices, first_indices)

        # Rebinding `runs` frees the concatenated frame before the ids are factorized.
        runs = runs.select("customer", "basket_key", "group_index", "day", "has_receipt")[
            first_indices
        ]
        customers = Categorical.from_strings(runs["customer"])
        return cls(
            ids=customers.categories,
            customer_codes=customers.codes,
            basket_keys=runs["basket_key"].to_numpy(),
            group_codes=runs["group_index"].to_numpy(),
            days=runs["day"].to_numpy(),
            has_receipt=runs["has_receipt"].to_numpy(),
            is_listed=is_listed,
            line_counts=line_counts,
            spend=spend,
            counts=counts,
            shared_receipts=shared_receipts,
            count_scale=1.0 if run_counts.dtype.kind == "i" else FIXED_POINT_SCALE,
        )

    def compute_basket_histogram(self) -> BasketCountHistogram:
        """Return the distribution of baskets per customer."""
        first_indices = factorize_keys(self.basket_keys)[1]
        codes = self.customer_codes[first_indices]
        customer_baskets = np.bincount(codes + 1, minlength=len(self.ids) + 1)[1:]
        return BasketCountHistogram.from_counts(self.ids, customer_baskets, len(first_indices))

    def finalize_counts(self, cashier_ids: list[str], once_per_basket: bool) -> Self:
        """Return a shard with `cashier_ids` anonymous and, if `once_per_basket`, binary counts."""
        customers, counts = Categorical(self.customer_codes, self.ids), self.counts
        if cashier_ids or not self.is_listed.all():
            customers = customers.keep_rows(self.is_listed & ~customers.is_in(cashier_ids))
        if once_per_basket:
            # Without a receipt, a customer's day is one basket, but each anonymous line is
            # a basket of its own.
            is_one_basket = (customers.is_valid | self.has_receipt).repeat(np.diff(counts.indptr))
            # A shallow copy, which shares the index arrays.
            counts = copy(counts)
            counts.data = np.where(is_one_basket, 1, counts.data)
        return replace(
            self,
            ids=customers.categories,
            customer_codes=customers.codes,
            counts=counts,
            shared_receipts=None,
        )

    @property
    def is_identified(self) -> Array:
        """The mask of the rows that have a customer."""
        mask: Array = self.customer_codes != NO_INDEX
        return mask

    def count_identified_lines(self) -> int:
        """Return the number of usable lines that have a customer."""
        return int(self.line_counts[self.is_identified].sum())

    def count_by_label(self, row_labels: Array, label_count: int) -> Sparse:
        """Sum the rows by label, to shape (label_count, n_products). `NO_INDEX` omits a row."""
        totals = sum_rows_by_group(self.counts, row_labels, label_count)
        totals.sort_indices()
        totals.data = totals.data / self.count_scale
        return totals

    def count_by_customer(self, row_mask: Array | bool = True) -> Sparse:
        """Sum the rows in `row_mask`, to shape (n_customers, n_products)."""
        return self.count_by_label(np.where(row_mask, self.customer_codes, NO_INDEX), len(self.ids))

    def count_by_group(self, group_count: int, identified: bool) -> Sparse:
        """Sum the identified rows, or the anonymous ones, to shape (group_count, n_products)."""
        row_labels = np.where(self.is_identified == identified, self.group_codes, NO_INDEX)
        return self.count_by_label(row_labels, group_count)

    def compute_membership(self, group_count: int) -> Sparse:
        """Return each customer's share of purchases by group, shape (n_customers, group_count)."""
        row_mask = self.is_identified & (self.line_counts > 0)
        row_totals = self.counts.sum(axis=1)[row_mask].astype(float)
        coordinates = self.customer_codes[row_mask], self.group_codes[row_mask]
        membership = sparse.csr_array((row_totals, coordinates), (len(self.ids), group_count))
        membership.data /= membership.sum(axis=1).repeat(np.diff(membership.indptr))
        return membership

    def count_purchase_events(self, has_baskets: bool, counts_lines: bool) -> Array:
        """Return the number of independent product choices in each row, shape (n_rows,)."""
        if counts_lines and not has_baskets:
            row_totals: Array = self.counts.sum(axis=1) / self.count_scale
            return row_totals
        product_counts: Array = np.diff(self.counts.indptr)
        return product_counts

    def sample_baskets(self, share: float, seed: int) -> Array:
        """Return the row mask of a random `share` of the baskets, independent of the sharding."""
        row_mask: Array = hash_to_uniform(self.basket_keys, seed) < share
        return row_mask

    def compute_rfm(self) -> CustomerRfm:
        """Return each customer's visits, net spend and last purchase day."""
        purchase_rows = np.flatnonzero(self.line_counts)
        # A basket that spans several groups has several rows, and is one visit.
        is_first_row = np.zeros(len(self.line_counts), bool)
        is_first_row[purchase_rows[factorize_keys(self.basket_keys[purchase_rows])[1]]] = True
        last_day = np.full(len(self.ids) + 1, NO_DAY, np.int32)
        np.maximum.at(last_day, self.customer_codes[purchase_rows] + 1, self.days[purchase_rows])
        return CustomerRfm(
            visits=self.sum_by_customer(is_first_row),
            spend=self.sum_by_customer(self.spend) / FIXED_POINT_SCALE,
            last_day=last_day[1:],
        )

    def sum_by_customer(self, row_values: Array) -> Array:
        """Sum `row_values` by customer, from shape (n_rows,) to (n_customers,)."""
        # The offset of 1 sends anonymous rows to bin 0, which is dropped.
        return np.bincount(self.customer_codes + 1, row_values, len(self.ids) + 1)[1:]

    def expand_customer_mask(self, customer_mask: Array) -> Array:
        """Expand `customer_mask`, of shape (n_customers,), to a row mask of shape (n_rows,)."""
        return take_with_fill(customer_mask, self.customer_codes, False)
