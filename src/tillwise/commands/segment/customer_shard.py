"""One shard's rows of X and V, with one row per customer."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.factorization.tuning import HOLDOUT_FRACTION
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import remap_columns
from tillwise.runtime.array_types import Array, Sparse
from tillwise.tables.hashing import hash_to_uniform
from tillwise.transactions.baskets import BasketShard, CustomerRfm


@dataclass(frozen=True, kw_only=True)
class CustomerShard:
    """The purchases and group membership of a subset of the customers."""

    ids: pl.Series
    identified: Sparse
    """Shape (n_customers, n_products): the rows of X."""
    membership: Sparse
    """Shape (n_customers, n_groups): the rows of V."""
    anonymous_overlap: Array
    """Shape (n_customers,): the share of purchases that external totals count as anonymous."""
    purchase_counts: Array
    """Shape (n_customers,): the number of separate purchases, whatever the unit of X."""
    rfm: CustomerRfm
    sampled_indices: Array
    """Shape (n_sampled,): the rows that are in the tuning sample."""
    held_out: Sparse | None
    """Shape (n_sampled, n_products): purchases in held-out baskets. None without baskets."""

    @classmethod
    def from_baskets(
        cls,
        baskets: BasketShard,
        has_baskets: bool,
        counts_lines: bool,
        sample_fraction: float,
        seed: int,
    ) -> Self:
        """Count the purchases by customer and draw the tuning sample. V has no columns yet."""
        n_customers = len(baskets.ids)
        purchase_counts = baskets.sum_by_customer(
            baskets.count_purchase_events(has_baskets, counts_lines)
        )
        is_sampled = (hash_to_uniform(baskets.ids, seed) < sample_fraction) & (purchase_counts > 0)
        held_out = None
        if has_baskets:
            mask = baskets.expand_customer_mask(is_sampled) & baskets.sample_baskets(
                HOLDOUT_FRACTION, seed
            )
            held_out = baskets.count_by_customer(mask)[is_sampled]
        return cls(
            ids=baskets.ids,
            identified=baskets.count_by_customer(),
            membership=sparse.csr_array((n_customers, 0)),
            anonymous_overlap=np.zeros(n_customers),
            purchase_counts=purchase_counts,
            rfm=baskets.compute_rfm(),
            sampled_indices=np.flatnonzero(is_sampled),
            held_out=held_out,
        )

    def remap_products(self, indices: Array, n_products: int) -> Self:
        """Move column j to ``indices[j]``, or drop it if that is `NO_INDEX`."""
        if np.array_equal(indices, np.arange(n_products)):
            return self
        held_out = self.held_out
        if held_out is not None:
            held_out = remap_columns(held_out, indices, n_products)
        identified = remap_columns(self.identified, indices, n_products)
        retained_share = safe_divide(identified.sum(axis=1), self.identified.sum(axis=1))
        return replace(
            self,
            identified=identified,
            held_out=held_out,
            purchase_counts=self.purchase_counts * retained_share,
        )

    def sum_purchases_by_group(self) -> Array:
        """Return the row sums of VᵀX, of shape (n_groups,)."""
        totals: Array = self.membership.T @ self.identified.sum(axis=1)
        return totals

    def sum_purchases(self) -> tuple[float, float]:
        """Return the sum of X and the number of separate purchases."""
        return float(self.identified.data.sum()), float(self.purchase_counts.sum())
