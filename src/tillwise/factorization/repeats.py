"""Discount a customer's repeated purchases of one product, which are not independent choices."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import digamma

from tillwise.runtime.array_types import Array, Sparse

# The concentration of the Dirichlet distribution, summed over the products.
_TOTAL_CONCENTRATION = 30.0


@dataclass(frozen=True)
class RepeatDiscount:
    """The number of independent choices behind a count, under a Dirichlet-multinomial model.

    A customer's x purchases of a product with concentration m stand for
    m/m + m/(m + 1) + … + m/(m + x − 1) choices. In a large assortment m is small, and that is
    nearly 1. In a small one, where everyone has bought everything, the repeats keep their weight.

    References
    ----------
    C. Elkan, "Clustering documents with an exponential-family approximation of the Dirichlet
    compound multinomial distribution", ICML 2006.
    """

    concentrations: Array
    """m, of shape (n_products,), proportional to popularity."""
    pooled_ratios: Array
    """Choices per purchase among the identified customers, of shape (n_products,)."""

    @classmethod
    def from_counts(cls, counts: Sparse) -> Self:
        """Estimate the discount from `counts`, of shape (n_customers, n_products)."""
        totals = counts.sum(axis=0)
        popularity = (totals + 0.5) / (totals + 0.5).sum()
        concentrations = (_TOTAL_CONCENTRATION * popularity).astype(np.float32)
        choices = _count_choices(counts, concentrations).sum(axis=0)
        mean_ratio = choices.sum() / totals.sum()
        return cls(concentrations, ((choices + mean_ratio) / (totals + 1)).astype(np.float32))

    def apply(self, counts: Sparse) -> Sparse:
        """Discount rows that each belong to one customer."""
        return _count_choices(counts, self.concentrations)

    def apply_pooled(self, counts: Sparse) -> Sparse:
        """Discount sums over unknown customers, who are taken to repeat as the known ones do."""
        data = counts.data * self.pooled_ratios[counts.indices]
        return sparse.csr_array((data, counts.indices, counts.indptr), counts.shape)


def _count_choices(counts: Sparse, concentrations: Array) -> Sparse:
    data = counts.data.astype(float)
    repeated = np.flatnonzero(data > 1)
    columns = counts.indices[repeated]
    concentrations = concentrations.astype(float)
    data[repeated] = concentrations[columns] * (
        digamma(data[repeated] + concentrations[columns]) - digamma(concentrations)[columns]
    )
    return sparse.csr_array((data, counts.indices, counts.indptr), counts.shape)
