"""Solve for rows of A with B fixed (fold-in).

Each row has its own iteration and stopping test, so its result does not depend on its batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from tillwise.factorization.base_solver import EPSILON, BaseSolver
from tillwise.factorization.coordinate_descent import (
    compute_negative_gradient,
    pack_gram,
    run_coordinate_descent_epoch,
)
from tillwise.factorization.repeats import RepeatDiscount
from tillwise.linalg.blocked_csr import BlockedCsr, compute_ratio_sum, compute_weighted_sum
from tillwise.linalg.sparse import CsrArrays
from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.jit import kernel
from tillwise.runtime.simd import (
    SimdWidth,
    empty_aligned,
    get_simd_width,
    load,
    maximum,
    pad_to_simd_width,
    reduce_sum,
    store,
    zeros,
)
from tillwise.runtime.thread_pool import ThreadPool

# Not a `type` statement: `typing.get_args` must return the values.
Loss = Literal["kl", "euclidean"]

_MAX_ITER = 500
_DEFAULT_TOLERANCE = 1e-5
COARSE_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Projector:
    """The part of a fitted model that maps purchase counts to rows of A."""

    product_factors: Array
    """B, of shape (n_products, n_components), in the kernels' dtype. Each column sums to 1."""
    prior: Array
    """The pseudo-counts added to each row, of shape (n_components,)."""
    loss: Loss
    unit: float
    """The value that one purchase adds to an entry of X."""
    discount: RepeatDiscount | None = None
    """How a customer's repeated purchases count. In full if None."""

    @classmethod
    def from_solver(cls, solver: BaseSolver, loss: Loss) -> Self:
        """Take B from `solver`, and distribute its customer prior by its component mixture."""
        product_factors = solver.compute_product_factors().astype(solver.data.dtype)
        pseudo_count = solver.hyperparameters.customer_prior
        prior = (
            pseudo_count * solver.compute_mixture()
            if pseudo_count
            else np.zeros(solver.n_components)
        )
        return cls(product_factors, prior, loss, solver.data.unit)

    @property
    def n_components(self) -> int:
        return len(self.prior)

    def discount_repeats(self, counts: Sparse, *, pooled: bool = False) -> Sparse:
        """Apply `discount` to rows of customers or, if `pooled`, to sums over unknown customers."""
        if self.discount is None:
            return counts
        return self.discount.apply_pooled(counts) if pooled else self.discount.apply(counts)

    def transform(self, counts: Sparse, pool: ThreadPool, *, pooled: bool = False) -> Array:
        """Map `counts` (n_rows, n_products) to purchases by component (n_rows, n_components)."""
        dtype = self.product_factors.dtype
        matrix = BlockedCsr(self.discount_repeats(counts, pooled=pooled), dtype, self.unit)
        if self.loss == "kl":
            factors: Array = self.compute_shares(matrix, pool) * counts.sum(axis=1)[:, None]
            return factors
        padded = pad_to_simd_width(self.product_factors, dtype)
        # Use the aligned copy: an array received over a network may be misaligned, which changes
        # the rounding of the matrix product.
        packed_gram = pack_gram(padded.T @ padded, self.n_components)
        factors = self._run_kernel(
            _solve_nnls_rows, matrix, pool, padded, packed_gram, _DEFAULT_TOLERANCE
        )
        return factors * self.unit

    def compute_shares(
        self, matrix: BlockedCsr, pool: ThreadPool, tolerance: float = _DEFAULT_TOLERANCE
    ) -> Array:
        """Return each row's maximum a posteriori mixture, of shape (n_rows, n_components).

        The likelihood is multinomial for either `loss`. An empty row gets the normalized prior.
        `matrix` must already be discounted.
        """
        dtype, n_components = self.product_factors.dtype, self.n_components
        padded = pad_to_simd_width(np.maximum(self.product_factors, EPSILON), dtype)
        coefficients = pad_to_simd_width(
            np.array([self.prior + EPSILON, np.full(n_components, 1 / n_components)]), dtype
        )
        shares = self._run_kernel(
            _solve_mixture_rows, matrix, pool, padded, coefficients, tolerance
        )
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def estimate_shares(self, counts: Sparse, pool: ThreadPool) -> Array:
        """Run `compute_shares` on customers' purchase counts, with `COARSE_TOLERANCE`."""
        matrix = BlockedCsr(self.discount_repeats(counts), self.product_factors.dtype, self.unit)
        return self.compute_shares(matrix, pool, COARSE_TOLERANCE)

    def reorder_components(self, order: Array) -> Projector:
        """Return a copy whose component i is this projector's component ``order[i]``."""
        return replace(
            self, product_factors=self.product_factors[:, order], prior=self.prior[order]
        )

    def _run_kernel(
        self,
        row_kernel: Callable[..., None],
        matrix: BlockedCsr,
        pool: ThreadPool,
        product_factors: Array,
        *args: object,
    ) -> Array:
        """Run `row_kernel` on all rows of `matrix`, and return its unpadded float64 output."""
        out = empty_aligned((len(matrix), product_factors.shape[1]), product_factors.dtype)
        width = get_simd_width(self.n_components)
        pool.map(row_kernel, matrix.blocks, matrix.arrays, product_factors, *args, out, width)
        return out[:, : self.n_components].astype(float)


@kernel
def _solve_mixture_rows(
    start: int,
    stop: int,
    counts: CsrArrays,
    product_factors: Array,
    coefficients: Array,
    tolerance: float,
    out: Array,
    width: SimdWidth,
) -> None:
    """Run expectation–maximization, accelerated by SQUAREM (Varadhan and Roland, 2008).

    Parameters
    ----------
    counts : CsrArrays of shape (n_rows, n_products)
    product_factors : ndarray of shape (n_products, n_lanes)
    coefficients : ndarray of shape (2, n_lanes)
        The prior, and the initial shares.
    out : ndarray of shape (n_rows, n_lanes)
    """
    prior, initial_shares = load(coefficients, 0, width), load(coefficients, 1, width)
    for row in range(start, stop):
        shares = previous = initial_shares
        for iteration in range(_MAX_ITER):
            ratios = compute_ratio_sum(counts, row, product_factors, shares, width)
            expected_counts = shares * ratios + prior
            updated = expected_counts / reduce_sum(expected_counts)
            delta = updated - shares
            if reduce_sum(delta * delta) < tolerance * tolerance:
                break
            if iteration % 3 == 1:
                previous_delta = shares - previous
                curvature = delta - previous_delta
                step_length = np.sqrt(
                    reduce_sum(previous_delta * previous_delta)
                    / (reduce_sum(curvature * curvature) + EPSILON)
                )
                step_length = min(max(step_length, 1.0), 1.0 + 2.0 * iteration)
                extrapolated = (
                    previous
                    + previous_delta * (2 * step_length)
                    + curvature * (step_length * step_length)
                )
                # A share that reached zero would stay at zero.
                extrapolated = maximum(extrapolated, updated * 0.1)
                updated = extrapolated / reduce_sum(extrapolated)
            previous, shares = shares, updated
        store(out, row, updated)


@kernel
def _solve_nnls_rows(
    start: int,
    stop: int,
    counts: CsrArrays,
    product_factors: Array,
    packed_gram: Array,
    tolerance: float,
    out: Array,
    width: SimdWidth,
) -> None:
    """Solve each row's non-negative least-squares problem by coordinate descent.

    Parameters
    ----------
    counts : CsrArrays of shape (n_rows, n_products)
    product_factors : ndarray of shape (n_products, n_lanes)
    packed_gram : ndarray of shape (n_components + 1, n_lanes)
    out : ndarray of shape (n_rows, n_lanes)
    """
    for row in range(start, stop):
        target = compute_weighted_sum(counts, row, product_factors, width)
        values = zeros(product_factors, width)
        for _ in range(_MAX_ITER):
            previous = values
            negative_gradient = compute_negative_gradient(values, target, packed_gram, width)
            values = run_coordinate_descent_epoch(values, negative_gradient, packed_gram, width)
            delta = values - previous
            if reduce_sum(delta * delta) <= tolerance * tolerance * reduce_sum(values * values):
                break
        store(out, row, values)
