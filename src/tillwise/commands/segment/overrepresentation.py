"""Test which groups and attribute categories are overrepresented in a segment."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tillwise.commands.segment.summary import CategoryShare
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.profiling.proportions import compute_difference_lower_bound, find_significant_excess
from tillwise.runtime.array_types import Array, Sparse

_MAX_LISTED_CATEGORIES = 8
_MIN_ODDS_RATIO = 1.25
# A share of fewer customers does not describe a segment, however significant it is.
_MIN_SAMPLE_SIZE = 20
_SIGNIFICANCE_LEVEL = 0.05


class CategoryCounts(NamedTuple):
    """Customer counts for one attribute. They are additive over shards."""

    counts: Array
    """Shape (n_segments, n_categories)."""
    sample_sizes: Array
    """Shape (n_segments,): the customers for whom the attribute is known."""

    @classmethod
    def from_indicators(cls, category_indicator: Sparse, segment_indicator: Sparse) -> Self:
        """Count from matrices of shape (n_customers, n_categories), (n_segments, n_customers)."""
        return cls(
            (segment_indicator @ category_indicator).toarray(),
            segment_indicator @ (category_indicator.sum(axis=1) > 0),
        )

    def merge_categories(self, codes: Array, n_merged: int) -> Self:
        """Sum category i into category ``codes[i]``, or treat it as unknown if that is negative."""
        counts = self.counts @ make_indicator_matrix(codes, n_merged).T
        # The sum overstates the customers if they belong to overlapping groups.
        sample_sizes = np.minimum(np.ceil(counts.sum(axis=1).round(6)), self.sample_sizes)
        return type(self)(counts, sample_sizes)


@dataclass(frozen=True)
class Crosstab:
    """The contingency table of the segments and one attribute."""

    attribute: str
    categories: list[str]
    counts: Array
    """Shape (n_segments, n_categories)."""
    sample_sizes: Array
    """Shape (n_segments,)."""
    shares: Array
    """Shape (n_segments, n_categories)."""
    overall_shares: Array
    """Shape (n_categories,)."""
    is_listed: Array
    """Shape (n_categories,): whether a distribution may name the category."""

    @classmethod
    def from_counts(
        cls,
        attribute: str,
        categories: list[str],
        category_counts: CategoryCounts,
        is_personal: Array | bool = True,
    ) -> Self:
        """Build the table. A category that `is_personal` needs `MIN_PEOPLE` to be listed."""
        counts, sample_sizes = category_counts
        shares = safe_divide(counts, sample_sizes[:, None])
        overall_shares = counts.sum(axis=0) / max(sample_sizes.sum(), 1)
        is_listed = counts.sum(axis=0) >= np.where(is_personal, MIN_PEOPLE, 0)
        return cls(attribute, categories, counts, sample_sizes, shares, overall_shares, is_listed)

    def get_share(self, segment_index: int, category_index: int) -> CategoryShare:
        return CategoryShare(
            attribute=self.attribute,
            category=self.categories[category_index],
            share=float(self.shares[segment_index, category_index]),
            overall_share=float(self.overall_shares[category_index]),
            sample_size=int(self.sample_sizes[segment_index]),
        )

    def get_distribution(self, segment_index: int) -> list[CategoryShare]:
        """Return the listed categories in order or, of many, the segment's most frequent."""
        indices = np.flatnonzero(self.is_listed & (self.overall_shares > 0))
        if len(indices) > _MAX_LISTED_CATEGORIES:
            shares = self.shares[segment_index]
            indices = indices[np.argsort(-shares[indices], kind="stable")[:_MAX_LISTED_CATEGORIES]]
            indices = indices[shares[indices] > 0]
        return [self.get_share(segment_index, index) for index in indices.tolist()]

    def compute_excess_bounds(self, segment_index: int, level: float) -> Array:
        """Return a lower bound of each category's share in the segment minus its share elsewhere.

        It is -inf for a category that fails the exact test at `level`, or has too few customers or
        too small an odds ratio.
        """
        bounds = np.full(len(self.categories), -np.inf)
        sample_size = int(self.sample_sizes[segment_index])
        other_size = int(self.sample_sizes.sum()) - sample_size
        if sample_size < _MIN_SAMPLE_SIZE or not other_size:
            return bounds
        # Membership of groups can be fractional. Rounding against the excess is conservative.
        counts = self.counts[segment_index]
        other_counts = np.ceil((self.counts.sum(axis=0) - counts).round(6)).clip(0, other_size)
        counts = np.floor(counts.round(6)).clip(0, sample_size)
        shares, overall = self.shares[segment_index], self.overall_shares
        mask = shares * (1 - overall) >= _MIN_ODDS_RATIO * overall * (1 - shares)
        mask &= counts >= MIN_PEOPLE
        mask[mask] = find_significant_excess(
            counts[mask],
            sample_size,
            (counts + other_counts)[mask],
            sample_size + other_size,
            level,
        )
        bounds[mask] = compute_difference_lower_bound(
            counts[mask], sample_size, other_counts[mask], other_size, level
        )
        return bounds


def find_most_overrepresented(
    crosstabs: list[Crosstab], segment_index: int
) -> CategoryShare | None:
    """Return the significant category whose excess share has the largest lower bound, if any.

    The Bonferroni correction covers every category in every segment.
    """
    n_tests = sum(crosstab.counts.size for crosstab in crosstabs)
    best, best_bound = None, -np.inf
    for crosstab in crosstabs:
        bounds = crosstab.compute_excess_bounds(
            segment_index, _SIGNIFICANCE_LEVEL / max(n_tests, 1)
        )
        if bounds.max(initial=-np.inf) > best_bound:
            best_bound = bounds.max()
            best = crosstab.get_share(segment_index, int(bounds.argmax()))
    return best
