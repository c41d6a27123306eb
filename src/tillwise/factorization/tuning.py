"""Select the group weight and the priors by the log-likelihood of held-out purchases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tillwise.factorization.base_solver import BaseSolver, InitialFactors
from tillwise.factorization.config import NMFConfig
from tillwise.factorization.initialization import initialize_factors
from tillwise.factorization.inputs import Hyperparameters, NMFInputs
from tillwise.factorization.iteration import SolverOptions, run_solver
from tillwise.factorization.partitioned_data import InMemoryData, PartitionedData
from tillwise.factorization.projection import Loss, Projector
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.simd import pad_to_simd_width
from tillwise.runtime.thread_pool import ThreadPool

HOLDOUT_FRACTION = 0.2

_GRIDS = {
    "group_weight": (0.0, 0.03, 0.1, 0.3, 1.0),
    "product_prior": (0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    "customer_prior": (0.1, 0.3, 1.0, 3.0, 8.0, 20.0, 50.0, 150.0),
}
_SEARCH_ORIGIN = Hyperparameters(group_weight=0.3, product_prior=1.0, customer_prior=8.0)

# Enough iterations for the components to separate and stabilize. The search runs them in two
# phases: a warm-up that all trials share, and one refinement per trial.
TRIAL_SOLVER_OPTIONS = SolverOptions(max_iter=30, tol=0)
_WARM_UP_OPTIONS = replace(TRIAL_SOLVER_OPTIONS, max_iter=20)
_REFINEMENT_OPTIONS = replace(TRIAL_SOLVER_OPTIONS, max_iter=10, n_previous_iter=20)
TRIAL_PROJECTION_TOLERANCE = 1e-3
# Smaller differences between holdout scores have no practical effect.
SCORE_TOLERANCE = 0.005


class HoldoutSplit(NamedTuple):
    """Training inputs, and the purchases that were removed from both their X and their Y."""

    train: NMFInputs
    test: Sparse
    """Of shape (n_customers, n_products)."""


@dataclass(frozen=True)
class TuningResult:
    """The outcome of a search. Scores are mean log-probabilities of held-out purchases, in nats."""

    settings: Hyperparameters
    """The selected hyperparameters."""
    held_out_purchases: float
    score: float
    popularity_score: float
    """The score of the baseline that predicts overall product popularity for every customer."""
    score_without_totals: float | None
    """The score with w = 0, or None if Y is empty."""


class TrialResult(NamedTuple):
    """A short fit to the training purchases, and its holdout score."""

    projector: Projector
    shares: Array
    """Each customer's mixture from the training purchases, of shape (n_customers, n_components)."""
    score: float


class SearchResult(NamedTuple):
    """The result of `tune_hyperparameters`."""

    config: NMFConfig
    """The candidate whose initialization was selected."""
    tuning: TuningResult
    best_trial: TrialResult


class HoldoutEvaluator:
    """Score models on the held-out purchases of `split`, with kernels of precision `dtype`.

    Attributes
    ----------
    data : InMemoryData
        The training purchases.
    test_purchase_count : float
    popularity_score : float
        The score of the popularity baseline.
    """

    def __init__(self, split: HoldoutSplit, dtype: DTypeLike, pool: ThreadPool) -> None:
        self.data = InMemoryData(split.train, dtype, pool)
        self._test = BlockedCsr(split.test, dtype, split.train.unit)
        product_counts = split.test.sum(axis=0) / split.train.unit
        self.test_purchase_count = float(product_counts.sum())
        log_likelihood = _compute_log_likelihood(product_counts, self.data.compute_popularity(1.0))
        self.popularity_score = log_likelihood / self.test_purchase_count

    def run_trial(
        self,
        initial_factors: InitialFactors,
        hyperparameters: Hyperparameters,
        options: SolverOptions = TRIAL_SOLVER_OPTIONS,
    ) -> TrialResult:
        """Fit the training purchases with the KL loss, and score the fit."""
        solver = fit_trial(self.data, initial_factors, hyperparameters, "kl", options)
        return self.evaluate_projector(Projector.from_solver(solver, "kl"))

    def evaluate_projector(self, projector: Projector) -> TrialResult:
        """Project each customer's training purchases, and score their held-out purchases."""
        data = self.data
        shares = projector.compute_shares(
            data.partition.by_customer, data.pool, TRIAL_PROJECTION_TOLERANCE
        )
        log_likelihood = self._test.sum_over_entries(
            _compute_log_likelihood,
            pad_to_simd_width(shares, data.dtype),
            pad_to_simd_width(projector.product_factors, data.dtype),
            data.pool,
        )
        return TrialResult(projector, shares, log_likelihood / self.test_purchase_count)


def fit_trial(
    data: PartitionedData,
    initial_factors: InitialFactors,
    hyperparameters: Hyperparameters,
    loss: Loss,
    options: SolverOptions = TRIAL_SOLVER_OPTIONS,
) -> BaseSolver:
    """Run a short fit that reports no progress."""
    with progress.use_progress_callback(None):
        solver, _ = run_solver(data, initial_factors, hyperparameters, loss, options)
    return solver


def tune_hyperparameters(
    evaluator: HoldoutEvaluator, configs: Sequence[NMFConfig], fixed: Mapping[str, float]
) -> SearchResult:
    """Select an initialization, then search the hyperparameters that are not in `fixed`.

    Parameters
    ----------
    evaluator : HoldoutEvaluator
    configs : sequence of NMFConfig
        Candidates that differ in `init`. The first is selected unless another exceeds its score by
        more than `SCORE_TOLERANCE`.
    fixed : mapping of str to float
        Values for the fields of `Hyperparameters` that are not searched.
    """
    initial_factors = [
        initialize_factors(evaluator.data, config.init, config.n_components, config.seed)
        for config in configs
    ]
    progress.report_stage("Choosing settings", 0)
    origin = _SEARCH_ORIGIN._replace(**fixed)
    # The first iterations barely depend on the hyperparameters, so all trials share them.
    init_index, warm_factors = _run_warm_up(evaluator, initial_factors, origin)
    scores: dict[Hyperparameters, float] = {}
    best_trial: TrialResult | None = None

    def compute_score(hyperparameters: Hyperparameters) -> float:
        nonlocal best_trial
        if hyperparameters not in scores:
            progress.report_stage("Choosing settings", min(0.2 + len(scores) / 14, 0.95))
            trial = evaluator.run_trial(warm_factors, hyperparameters, _REFINEMENT_OPTIONS)
            scores[hyperparameters] = trial.score
            if best_trial is None or trial.score > best_trial.score:
                best_trial = trial
        return scores[hyperparameters]

    best = _search_coordinates(
        compute_score, origin, [name for name in _GRIDS if name not in fixed]
    )
    # If every hyperparameter is fixed, the search has run no trial.
    compute_score(best)
    assert best_trial is not None

    score_without_totals = None
    if evaluator.data.group_totals.any():
        without_totals, trial_without_totals = best._replace(group_weight=0.0), best_trial
        if origin.group_weight:
            # The warm-up factors already contain information from Y, so start before them.
            trial_without_totals = evaluator.run_trial(initial_factors[init_index], without_totals)
        score_without_totals = trial_without_totals.score
        if "group_weight" not in fixed and score_without_totals > best_trial.score:
            best, best_trial = without_totals, trial_without_totals
    tuning = TuningResult(
        settings=best,
        held_out_purchases=evaluator.test_purchase_count,
        score=best_trial.score,
        popularity_score=evaluator.popularity_score,
        score_without_totals=score_without_totals,
    )
    return SearchResult(configs[init_index], tuning, best_trial)


def _run_warm_up(
    evaluator: HoldoutEvaluator,
    initial_factors: Sequence[InitialFactors],
    hyperparameters: Hyperparameters,
) -> tuple[int, InitialFactors]:
    """Warm up each initialization. Return the index of the best, and its resulting factors."""
    solvers = [
        fit_trial(evaluator.data, factors, hyperparameters, "kl", _WARM_UP_OPTIONS)
        for factors in initial_factors
    ]
    best_index = 0
    if len(solvers) > 1:
        projectors = (Projector.from_solver(solver, "kl") for solver in solvers)
        scores = np.array(
            [evaluator.evaluate_projector(projector).score for projector in projectors]
        )
        scores[1:] -= SCORE_TOLERANCE
        best_index = int(scores.argmax())
    solver = solvers[best_index]
    return best_index, InitialFactors(
        solver.gather_customer_factors(), solver.compute_product_factors()
    )


def _search_coordinates(
    compute_score: Callable[[Hyperparameters], float], origin: Hyperparameters, names: Sequence[str]
) -> Hyperparameters:
    """Maximize the score by one pass of coordinate search over the grids of `names`.

    Each hyperparameter is increased while the score rises. If the first increase fails, it is
    decreased in the same way.
    """
    best = origin
    for name in reversed(names):
        grid = _GRIDS[name]
        grid_index = grid.index(getattr(best, name))
        for values in grid[grid_index + 1 :], grid[:grid_index][::-1]:
            previous_best = best
            for value in values:
                candidate = best._replace(**{name: value})
                if compute_score(candidate) <= compute_score(best):
                    break
                best = candidate
            if best != previous_best:
                break
    return best


def _compute_log_likelihood(counts: Array, probabilities: Array) -> float:
    return float((counts * np.log(np.maximum(probabilities, 1e-30))).sum())
