"""Map purchase counts to the columns that a factorization is fitted on."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tillwise.factorization.inputs import NMFInputs
from tillwise.factorization.partitioned_data import CustomerRows
from tillwise.factorization.repeats import RepeatDiscount
from tillwise.factorization.tuning import HoldoutSplit
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.runtime.array_types import Array, Sparse

# Rarer products add more noise than signal: a few loyal buyers can make a component of them.
_CORE_COVERAGE = 0.4
_MIN_CORE_SIZE = 500
# With categories, half of these are products and half categories.
_MAX_CORE_SIZE = 2000


class FeatureRows(NamedTuple):
    """Rows of X, with features as columns, and of V."""

    identified: Sparse
    membership: Sparse

    def sum_by_group(self) -> Sparse:
        """Return VᵀX, of shape (n_groups, n_features)."""
        return self.membership.T.tocsr() @ self.identified


@dataclass(frozen=True)
class FeatureMap:
    """Sum products into features, then discount the repeats."""

    indicator: Sparse | None
    """Shape (n_products, n_features). None if the features are the products."""
    discount: RepeatDiscount | None
    unit: float
    """The value that one purchase adds to a feature."""

    @classmethod
    def from_inputs(
        cls, inputs: NMFInputs, indicator: Sparse | None, *, discount_repeats: bool
    ) -> Self:
        undiscounted = cls(indicator, None, inputs.unit)
        if not discount_repeats:
            return undiscounted
        discount = RepeatDiscount.from_counts(undiscounted.transform(inputs.identified))
        return cls(indicator, discount, 1.0)

    @property
    def is_identity(self) -> bool:
        return self.indicator is None and self.discount is None

    def transform(self, counts: Sparse) -> Sparse:
        """Map rows that each belong to one customer."""
        features = self._sum_products(counts)
        return self.discount.apply(features) if self.discount else features

    def transform_pooled(self, counts: Sparse) -> Sparse:
        """Map rows that are sums over unknown customers."""
        features = self._sum_products(counts)
        return self.discount.apply_pooled(features) if self.discount else features

    def transform_rows(self, rows: CustomerRows) -> FeatureRows:
        return FeatureRows(self.transform(rows.identified), rows.membership)

    def transform_inputs(self, inputs: NMFInputs) -> NMFInputs:
        """Map X and the anonymous part of Y."""
        if self.is_identity:
            return inputs
        anonymous = self.transform_pooled(inputs.get_anonymous())
        return NMFInputs.from_anonymous_counts(anonymous, *self.transform_rows(inputs), self.unit)

    def transform_split(self, split: HoldoutSplit) -> HoldoutSplit:
        return HoldoutSplit(self.transform_inputs(split.train), self.transform(split.test))

    def transform_factors(self, product_factors: Array) -> Array:
        """Map B from shape (n_products, n_components) to (n_features, n_components)."""
        factors = product_factors if self.indicator is None else self.indicator.T @ product_factors
        return np.asarray(factors)

    def _sum_products(self, counts: Sparse) -> Sparse:
        if self.indicator is None:
            return counts
        features = counts @ self.indicator
        features.sort_indices()
        return features


def select_core_features(counts: Sparse, categories: Array) -> Sparse | None:
    """Return the indicator matrix of the most widely bought products, and of the categories.

    Parameters
    ----------
    counts : csr_array of shape (n_customers, n_products)
    categories : ndarray of shape (n_products,)
        Each product's category code, or `NO_INDEX`.

    Returns
    -------
    csr_array of shape (n_products, n_features) or None
        None if there is no category and the core has every product.
    """
    buyer_counts = np.bincount(counts.indices, minlength=counts.shape[1])
    category_counts = np.bincount(categories + 1, buyer_counts)[1:]
    coverage = np.sort(buyer_counts)[::-1].cumsum() / counts.nnz
    max_size = _MAX_CORE_SIZE // 2 if len(category_counts) else _MAX_CORE_SIZE
    size = int(np.clip(np.searchsorted(coverage, _CORE_COVERAGE), _MIN_CORE_SIZE, max_size))
    if size >= len(buyer_counts) and not len(category_counts):
        return None
    product_indicator = sparse.eye_array(len(buyer_counts), format="csr")
    category_indicator = make_indicator_matrix(categories, len(category_counts))
    blocks = [
        product_indicator[_find_largest(buyer_counts, size)],
        category_indicator[_find_largest(category_counts, max_size)],
    ]
    return sparse.vstack(blocks).T.tocsr()


def _find_largest(values: Array, count: int) -> Array:
    """Return the sorted indices of the `count` largest `values`."""
    return np.sort(np.argsort(-values, kind="stable")[:count])
