"""Split-half stability: whether independent fits to each half of the customers find a component."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from tillwise.factorization.config import NMFConfig
from tillwise.factorization.inputs import Hyperparameters, NMFInputs
from tillwise.factorization.iteration import SolverOptions
from tillwise.factorization.partitioned_data import InMemoryData
from tillwise.factorization.projection import COARSE_TOLERANCE, Projector
from tillwise.factorization.tuning import fit_trial
from tillwise.factorization.varimax import SpectralEmbedding
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool

_MIN_CUSTOMERS_PER_COMPONENT = 4
# Fits are compared on about this many entries of X, but on no fewer customers than this.
_MAX_EVALUATION_ENTRIES = 100_000
_MIN_EVALUATION_CUSTOMERS = 500
# The start decides which components a fit finds. Longer fits and tuned priors change little.
_SOLVER_OPTIONS = SolverOptions(max_iter=10, tol=0, n_previous_iter=20)
_HYPERPARAMETERS = {"kl": Hyperparameters(0, 1, 4), "euclidean": Hyperparameters(0, 0, 0)}
_SVD_STEPS = 6
_MIN_SHARED_COSINE = 0.5
# Below this correlation, the difference between a component and its nearest neighbour is noise.
_MIN_CONTRAST_CORRELATION = 0.35
# A component is empty if it leads for less than this fraction of an equal share of the customers.
_MIN_RELATIVE_SIZE = 0.02


@dataclass(frozen=True)
class CustomerSplit:
    """Two disjoint random halves of the customers. Y is omitted, because both would share it."""

    halves: Sequence[tuple[InMemoryData, SpectralEmbedding]]

    def count_shared_directions(self) -> int:
        """Return the number of small principal angles between the halves' singular subspaces."""
        first, second = (embedding.loadings for _, embedding in self.halves)
        return int((np.linalg.svdvals(first.T @ second) > _MIN_SHARED_COSINE).sum())


@dataclass(frozen=True)
class SplitHalfTest:
    """Fit halves of the customers, and compare the fits by the shares of the same customers."""

    inputs: NMFInputs
    config: NMFConfig
    evaluation_rows: Array
    """The rows of X on which fits are compared."""
    evaluation_counts: BlockedCsr
    max_components: int
    """The largest rank for which the halves are large enough."""
    pool: ThreadPool

    @classmethod
    def from_inputs(cls, inputs: NMFInputs, config: NMFConfig, pool: ThreadPool) -> Self:
        """Use the loss and dtype of `config`."""
        counts = inputs.identified
        rows = np.flatnonzero(np.diff(counts.indptr))
        size = max(_MIN_EVALUATION_CUSTOMERS, _MAX_EVALUATION_ENTRIES * len(rows) // counts.nnz)
        evaluation_rows = np.sort(np.random.default_rng(0).permutation(rows)[:size])
        return cls(
            inputs,
            config,
            evaluation_rows,
            BlockedCsr(counts[evaluation_rows], config.dtype, inputs.unit),
            min(len(rows) // 2 // _MIN_CUSTOMERS_PER_COMPONENT, counts.shape[1]),
            pool,
        )

    def draw_split(self, seed: Sequence[int], max_components: int) -> CustomerSplit:
        """Return a random split, for fits of up to `max_components`."""
        counts, rng = self.inputs.identified, np.random.default_rng(seed)
        order = rng.permutation(np.flatnonzero(np.diff(counts.indptr)))
        halves = []
        for rows in order[::2], order[1::2]:
            no_totals = sparse.csr_array((0, counts.shape[1])), sparse.csr_array((len(rows), 0))
            half = NMFInputs(counts[np.sort(rows)], *no_totals, self.inputs.unit)
            data = InMemoryData(half, self.config.dtype, self.pool)
            halves.append(
                (data, SpectralEmbedding.from_data(data, max_components, rng, _SVD_STEPS))
            )
        return CustomerSplit(halves)

    def compare_halves(self, split: CustomerSplit, n_components: int) -> Array:
        """Return the stability between the halves' fits, of shape (n_components,)."""
        first, second = self._fit_halves(split, n_components)
        return compute_stability(first, match_columns(first, second))

    def compare_with_halves(self, split: CustomerSplit, shares: Array) -> Array:
        """Return the least stability among a fit and its match in each half, by component.

        `shares`, of shape (len(evaluation_rows), n_components), come from that fit.
        """
        first, second = (
            match_columns(shares, half) for half in self._fit_halves(split, shares.shape[1])
        )
        pairs = (shares, first), (shares, second), (first, second)
        stability: Array = np.min([compute_stability(*pair) for pair in pairs], axis=0)
        return stability

    def _fit_halves(self, split: CustomerSplit, n_components: int) -> list[Array]:
        """Return the evaluated customers' shares under each half's fit."""
        loss, shares = self.config.loss, []
        for data, embedding in split.halves:
            factors = embedding.initialize_factors(n_components)
            solver = fit_trial(data, factors, _HYPERPARAMETERS[loss], loss, _SOLVER_OPTIONS)
            projector = Projector.from_solver(solver, loss)
            shares.append(
                projector.compute_shares(self.evaluation_counts, self.pool, COARSE_TOLERANCE)
            )
        return shares


def match_columns(reference: Array, shares: Array) -> Array:
    """Permute the columns of `shares` to maximize their total correlation with `reference`."""
    # The costs must be positive, because a sparse matrix has no edge where it is zero.
    costs = sparse.csr_array(2 - correlate_columns(reference, shares))
    matched: Array = shares[:, min_weight_full_bipartite_matching(costs)[1]]
    return matched


def compute_stability(first: Array, second: Array) -> Array:
    """Return the agreement in [0, 1] of matched shares, of shape (n_customers, n_components).

    It is the correlation of a component's shares, with two exceptions. An empty component gets 0.
    And two arbitrary parts of one true segment correlate through their sum, so if their difference
    does not replicate, they get the correlation of that difference.
    """
    n_customers, n_components = first.shape
    stability = correlate_columns(first, second).diagonal()
    for shares in first, second:
        similarities = correlate_columns(shares, shares)
        np.fill_diagonal(similarities, -np.inf)
        neighbours = similarities.argmax(axis=1)
        contrasts = correlate_columns(
            first - first[:, neighbours], second - second[:, neighbours]
        ).diagonal()
        sizes = np.bincount(shares.argmax(axis=1), minlength=n_components)
        stability = np.where(
            contrasts < _MIN_CONTRAST_CORRELATION, np.minimum(stability, contrasts), stability
        )
        stability[sizes < _MIN_RELATIVE_SIZE * n_customers / n_components] = 0
    return stability.clip(0, 1)


def correlate_columns(first: Array, second: Array) -> Array:
    """Return the Pearson correlations between the columns of two matrices.

    Parameters
    ----------
    first : ndarray of shape (n_samples, n_first)
    second : ndarray of shape (n_samples, n_second)

    Returns
    -------
    ndarray of shape (n_first, n_second)
        0 where either column is constant.
    """
    correlations: Array = _standardize_columns(first).T @ _standardize_columns(second)
    return correlations


def _standardize_columns(matrix: Array) -> Array:
    """Center each column and scale it to unit norm."""
    centered = matrix - matrix.mean(axis=0)
    standardized: Array = centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-9)
    return standardized
