"""The input matrices X, Y and V, their validation, and the hyperparameters that weight them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tillwise.errors import InputError
from tillwise.runtime.array_types import DenseOrSparse, Sparse


class Hyperparameters(NamedTuple):
    """The weight of the group totals and the strengths of the two priors."""

    group_weight: float
    """w: the weight of Y's loss, relative to X's."""
    product_prior: float
    """Each component gets product_prior × n_products / n_components pseudo-counts, distributed
    by product popularity."""
    customer_prior: float
    """Each customer gets this many pseudo-counts, distributed by the overall component mixture."""


@dataclass(frozen=True)
class NMFInputs:
    """X, Y and V, as CSR arrays."""

    identified: Sparse
    """X, of shape (n_customers, n_products)."""
    totals: Sparse
    """Y, of shape (n_groups, n_products)."""
    membership: Sparse
    """V, of shape (n_customers, n_groups)."""
    unit: float = 1.0
    """The value that one purchase adds to an entry: 1 for counts, a typical price for money."""
    anonymous: Sparse | None = None
    """Y − Vᵀ X, if it is known."""

    @classmethod
    def from_matrices(
        cls,
        identified: DenseOrSparse,
        totals: DenseOrSparse | None = None,
        membership: DenseOrSparse | None = None,
    ) -> Self:
        """Validate dense or sparse X, Y and V. V is optional if Y has only one row."""
        identified = check_count_matrix(identified, "X")
        n_customers, n_products = identified.shape
        if not identified.nnz:
            raise InputError("X contains only zeros; at least one entry must be positive.")
        if totals is None and membership is not None:
            raise InputError(
                "membership needs group_totals (all purchases, summed by group), "
                "got group_totals=None."
            )
        totals = check_count_matrix(
            np.zeros((0, n_products)) if totals is None else totals, "group_totals"
        )
        n_groups = totals.shape[0]
        if membership is None:
            if n_groups > 1:
                raise InputError(
                    f"group_totals of {n_groups} groups need membership of shape "
                    f"{(n_customers, n_groups)}, got membership=None."
                )
            membership = np.ones((n_customers, n_groups))
        membership = check_count_matrix(membership, "membership")
        if totals.shape[1] != n_products:
            raise InputError(
                f"group_totals has {totals.shape[1]} products, but X has {n_products}."
            )
        if membership.shape != (n_customers, n_groups):
            raise InputError(
                f"membership must be {n_customers} customers × {n_groups} groups, "
                f"got shape {membership.shape}."
            )
        unit = 1.0 if has_integer_counts(identified) else float(identified.data.mean())
        return cls(identified, totals, membership, unit)

    @classmethod
    def from_anonymous_counts(
        cls, anonymous: Sparse, identified: Sparse, membership: Sparse, unit: float
    ) -> Self:
        """Build the inputs with Y = Vᵀ X + `anonymous`, of shape (n_groups, n_products)."""
        totals = check_count_matrix(membership.T.tocsr() @ identified + anonymous, "totals")
        return cls(check_count_matrix(identified, "purchases"), totals, membership, unit, anonymous)

    def get_anonymous(self) -> Sparse:
        """Return the part of Y that is not in X."""
        if self.anonymous is None:
            return self.subtract_from_totals(self.identified)
        return self.anonymous

    def subtract_from_totals(self, counts: Sparse) -> Sparse:
        """Return max(Y − Vᵀ·counts, 0), for `counts` of shape (n_customers, n_products)."""
        return (self.totals - self.membership.T @ counts).maximum(0)


def check_count_matrix(matrix: DenseOrSparse, name: str) -> Sparse:
    """Convert `matrix` to a canonical float64 CSR array with no stored zeros.

    `matrix` is not modified, but may share memory with the result.

    Raises
    ------
    InputError
        If `matrix` is not two-dimensional, or has a negative or non-finite entry. The message
        refers to it as `name`.
    """
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix, dtype=float)
    if matrix.ndim != 2:
        raise InputError(f"{name} must be a matrix, but has {matrix.ndim} dimension(s).")
    counts = sparse.csr_array(matrix, dtype=float)
    values = counts.data
    min_value, max_value = values.min(initial=1), values.max(initial=1)
    if not (min_value >= 0 and max_value < np.inf):
        index = np.flatnonzero(~np.isfinite(values) | (values < 0))[0]
        row = np.searchsorted(counts.indptr, index, side="right") - 1
        kind = {"nan": "NaN", "inf": "Infinite"}.get(str(abs(values[index])), "Negative")
        raise InputError(
            f"{kind} values in data: {name} has {values[index]} at row {row}, "
            f"column {counts.indices[index]}. Entries must be finite and at least 0."
        )
    if min_value == 0 or not counts.has_canonical_format:
        counts = counts.copy()
        counts.sum_duplicates()
        counts.eliminate_zeros()
    return counts


def has_integer_counts(counts: Sparse) -> bool:
    """Return whether all entries are integers below 1e9.

    The bound is needed because every very large float is an integer, without being a count.
    """
    values = counts.data
    return bool(values.max(initial=0) < 1e9 and (values == np.rint(values)).all())
