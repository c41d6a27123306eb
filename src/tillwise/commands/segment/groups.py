"""Compute the customers' group membership and each group's anonymous purchases."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.commands.segment.external_totals import CooTable
from tillwise.commands.segment.totals_inclusion import infer_inclusion
from tillwise.errors import InputError, format_option
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.tables.categorical import Categorical, union_categories
from tillwise.transactions.baskets import BasketShard
from tillwise.transactions.loader import DEFAULT_GROUP, UNKNOWN_GROUP

# With fewer groups, small ones are more likely the stores of a small file than households.
_MIN_HOUSEHOLD_GROUPS = 10


class GroupSums(NamedTuple):
    """Sums by group that are additive over shards."""

    identified: Sparse
    """Shape (n_groups, n_products). All zeros unless there are external totals."""
    anonymous: Sparse
    """Shape (n_groups, n_products)."""
    member_counts: Array
    """Shape (n_groups,): the column sums of V."""
    member_purchases: Array
    """Purchases by the customers in the membership table: counted once, and once per group."""


@dataclass(frozen=True, kw_only=True)
class GroupIndex:
    """The names of all groups, with masks of shape (n_groups,) for the sources that have them."""

    names: pl.Series
    in_lines: Array
    in_membership: Array
    in_totals: Array
    is_universal: Array
    """Whether every customer is a member."""
    line_group_map: Sparse
    """Shape (n_line_groups, n_groups): an indicator from the lines' groups to all groups."""
    membership: CooTable | None
    needs_identified_sums: bool

    @classmethod
    def from_sources(
        cls, line_groups: pl.Series, membership: CooTable | None, totals: CooTable | None
    ) -> Self:
        membership_groups = membership.columns.categories if membership else line_groups.clear()
        totals_groups = totals.rows.categories if totals else line_groups.clear()
        names = _union_names(_union_names(line_groups, membership_groups), totals_groups)
        in_lines, in_membership, in_totals = (
            names.is_in(source_names.implode()).to_numpy()
            for source_names in (line_groups, membership_groups, totals_groups)
        )
        return cls(
            names=names,
            in_lines=in_lines,
            in_membership=in_membership,
            in_totals=in_totals,
            # Totals with a single group that no other source names apply to all customers.
            is_universal=in_totals & ~in_lines & ~in_membership & (len(totals_groups) == 1),
            line_group_map=sparse.eye_array(len(names), format="csr")[in_lines],
            membership=membership,
            needs_identified_sums=totals is not None,
        )

    def compute_membership(self, baskets: BasketShard, counts: Sparse) -> tuple[Sparse, GroupSums]:
        """Return a shard's rows of V and its sums by group, given its rows of X as `counts`.

        For a group that both have, the membership table overrides the lines.
        """
        n_line_groups, customer_totals = self.line_group_map.shape[0], counts.sum(axis=1)
        n_customers = len(customer_totals)
        declared = sparse.csr_array((n_customers, len(self.names)))
        if self.membership:
            declared = self.membership.to_csr(baskets.ids, self.names)
        groups_per_customer = declared.sum(axis=1)
        if self.is_universal.any():
            all_customers = sparse.csr_array(np.ones((n_customers, 1)))
            declared += all_customers @ sparse.csr_array(self.is_universal[None])
        inferred_map = self.line_group_map @ sparse.diags_array(1.0 - self.in_membership)
        membership = (baskets.compute_membership(n_line_groups) @ inferred_map + declared).tocsr()
        membership.sort_indices()

        anonymous = baskets.count_by_group(n_line_groups, identified=False)
        anonymous = (self.line_group_map.T @ anonymous).tocsr()
        identified = sparse.csr_array(anonymous.shape)
        if self.needs_identified_sums:
            identified = inferred_map.T @ baskets.count_by_group(n_line_groups, identified=True)
            identified = (identified + declared.T @ counts).tocsr()
        member_purchases = np.array(
            [customer_totals @ (groups_per_customer > 0), customer_totals @ groups_per_customer]
        )
        sums = GroupSums(identified, anonymous, membership.sum(axis=0), member_purchases)
        return membership, sums


@dataclass(frozen=True, kw_only=True)
class Groups:
    """The groups of a dataset. Arrays have shape (n_groups,) unless stated."""

    names: pl.Series
    anonymous: Sparse
    """Shape (n_groups, n_products): the purchases without a customer id."""
    total_weights: Array
    """The weight of a group's anonymous purchases in the overall total, since groups can overlap.
    It is ½ with totals by both age and store, and 0 for lines that the totals include."""
    has_totals: Array
    """Whether the external totals have the group."""
    in_other_totals: Array
    """Whether the external totals count the group's purchases under other groups' names."""
    is_personal: Array
    """Whether the group describes its members, as an age does and a store does not."""

    @classmethod
    def from_sums(cls, index: GroupIndex, sums: GroupSums, has_attribute_groups: bool) -> Self:
        counted_once, counted_per_group = sums.member_purchases
        mean_group_count = max(1, counted_per_group / max(counted_once, 1e-30))
        return cls(
            names=index.names,
            anonymous=sums.anonymous,
            total_weights=np.where(index.in_membership, 1 / mean_group_count, 1),
            has_totals=index.in_totals,
            in_other_totals=np.zeros(len(index.names), bool),
            is_personal=_find_personal_groups(index, sums, has_attribute_groups),
        )

    def merge_totals(
        self,
        totals: CooTable,
        products: pl.Series,
        index: GroupIndex,
        sums: GroupSums,
        includes_lines: bool | None,
    ) -> tuple[Self, bool]:
        """Add external totals to the anonymous purchases.

        `includes_lines` is whether the totals already count the purchases in the lines. If None,
        it is inferred. Returns the new groups and the value that was used.
        """
        external, has_totals = totals.to_csr(self.names, products), self.has_totals
        if not sums.member_counts[has_totals].any():
            raise InputError(
                f"No customer belongs to a group in {totals.table.name}, such as "
                f"{totals.rows.categories[0]!r}. Say who does with {format_option('group')} or "
                f"{format_option('membership')}."
            )
        observed = sums.identified + sums.anonymous
        uses_other_grouping = not (has_totals & index.in_lines).any()
        if includes_lines is None:
            line_sums = observed[index.in_lines].sum(axis=0) if uses_other_grouping else None
            includes_lines = infer_inclusion(
                external[has_totals], observed[has_totals], totals.table.name, line_sums
            )
        if not includes_lines:
            return replace(self, anonymous=self.anonymous + external), False

        # Totals by the lines' groups omit the groups that they do not name. Totals by another
        # grouping count every purchase under some group, even if which one is unknown.
        is_placeholder = self.names.is_in([UNKNOWN_GROUP, DEFAULT_GROUP]).to_numpy()
        in_other_totals = (is_placeholder | uses_other_grouping) & ~has_totals
        merged = replace(
            self,
            anonymous=self.anonymous + (external - observed).maximum(0),
            total_weights=np.where(in_other_totals, 0, self.total_weights),
            in_other_totals=in_other_totals,
        )
        return merged, True

    def find_informative(self) -> Array:
        """Return the indices of the groups to keep.

        The group of all customers is dropped if it has no anonymous purchase and others exist.
        """
        is_redundant = (self.names == DEFAULT_GROUP).to_numpy() & (self.anonymous.sum(axis=1) == 0)
        return np.flatnonzero(~is_redundant | is_redundant.all())

    def take(self, indices: Array) -> Self:
        """Return the groups at `indices`."""
        return type(self)(
            names=self.names[indices],
            anonymous=self.anonymous[indices],
            total_weights=self.total_weights[indices],
            has_totals=self.has_totals[indices],
            in_other_totals=self.in_other_totals[indices],
            is_personal=self.is_personal[indices],
        )


def compute_anonymous_overlap(
    membership: Sparse, has_totals: Array, in_other_totals: Array
) -> Array:
    """Return the share of each customer's purchases that the totals count outside their groups."""
    shares: Array = np.minimum(membership @ in_other_totals, 1 - membership @ has_totals).clip(0)
    return shares


def _find_personal_groups(index: GroupIndex, sums: GroupSums, has_attribute_groups: bool) -> Array:
    """Return the mask of the groups that are named only if they have `MIN_PEOPLE` customers."""
    # Under any header, a column that puts most customers in tiny groups describes households.
    is_tiny = (sums.member_counts < MIN_PEOPLE) & (sums.member_counts > 0)
    are_households = (
        is_tiny.sum() >= _MIN_HOUSEHOLD_GROUPS
        and sums.member_counts[is_tiny].sum() > sums.member_counts.sum() / 2
    )
    is_placeholder = index.names.is_in([UNKNOWN_GROUP, DEFAULT_GROUP]).to_numpy()
    is_personal = index.in_membership | has_attribute_groups | are_households
    mask: Array = is_personal & ~is_placeholder & ~index.is_universal
    return mask


def _union_names(known: pl.Series, added: pl.Series) -> pl.Series:
    """Return the sorted union. Raise `InputError` if the two differ in the case of a name."""
    names = union_categories([known, added])
    variants = names.filter(names.str.to_lowercase().is_duplicated())
    is_added = Categorical.from_strings(known).search_categories(variants) == NO_INDEX
    added_variants = variants.filter(is_added)
    if 0 < len(added_variants) < len(variants):
        raise InputError(f"The tables spell the group {added_variants[0]!r} in different ways.")
    return names
