"""A complete fit: tune, initialize, solve, then project each customer."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tillwise.errors import InputError
from tillwise.factorization.base_solver import BaseSolver, InitialFactors
from tillwise.factorization.config import (
    DEFAULT_HYPERPARAMETERS,
    NMFConfig,
    resolve_fixed_hyperparameters,
)
from tillwise.factorization.holdout import build_split_sample, split_binomial
from tillwise.factorization.initialization import initialize_factors
from tillwise.factorization.inputs import Hyperparameters, NMFInputs, has_integer_counts
from tillwise.factorization.iteration import run_solver
from tillwise.factorization.partitioned_data import InMemoryData, PartitionedData
from tillwise.factorization.projection import Projector
from tillwise.factorization.tuning import (
    HoldoutEvaluator,
    HoldoutSplit,
    TuningResult,
    tune_hyperparameters,
)
from tillwise.linalg.blocked_csr import BlockedCsr
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool

# A larger X is tuned on a sample of about this many entries, but of no fewer customers than this.
_MAX_TUNING_ENTRIES = 1_000_000
_MIN_TUNING_CUSTOMERS = 5000


@dataclass(frozen=True)
class FittedFactors:
    """The results of a fit whose size does not depend on the number of customers."""

    product_factors: Array
    """B, of shape (n_products, n_components). Each column sums to 1."""
    group_factors: Array
    """C, of shape (n_groups, n_components)."""
    group_scales: Array
    """d, of shape (n_groups,). It is 0 for a group with no identified purchase."""
    projector: Projector
    hyperparameters: Hyperparameters
    n_iter: int


@dataclass(frozen=True)
class Factorization:
    """The result of `factorize`."""

    fit: FittedFactors
    customer_factors: Array
    """A, with each row projected from that row of X alone."""
    joint_customer_factors: Array
    """A as fitted together with Y, for which C = D Vᵀ A holds."""
    tuning: TuningResult | None


def factorize(inputs: NMFInputs, config: NMFConfig, pool: ThreadPool) -> Factorization:
    """Fit in-memory matrices, tuning the "auto" hyperparameters on held-out purchases."""
    _check_n_components(inputs, config)
    fixed = resolve_fixed_hyperparameters(inputs, config)
    tuning = _tune_on_sample(inputs, config, fixed, pool)
    hyperparameters = tuning.settings if tuning else DEFAULT_HYPERPARAMETERS._replace(**fixed)
    data = InMemoryData(inputs, config.dtype, pool)
    initial_factors = initialize_factors(data, config.init, config.n_components, config.seed)
    fit, solver = fit_factors(data, initial_factors, hyperparameters, config)
    customer_factors = fit.projector.transform(inputs.identified, pool)
    return Factorization(fit, customer_factors, solver.gather_customer_factors(), tuning)


def fit_factors(
    data: PartitionedData,
    initial_factors: InitialFactors,
    hyperparameters: Hyperparameters,
    config: NMFConfig,
) -> tuple[FittedFactors, BaseSolver]:
    """Fit `data` with the loss and the solver options of `config`.

    Returns
    -------
    fit : FittedFactors
    solver : BaseSolver
        The final state, from which the jointly fitted A can be gathered.
    """
    solver, n_iter = run_solver(
        data, initial_factors, hyperparameters, config.loss, config.solver_options
    )
    projector = Projector.from_solver(solver, config.loss)
    if hyperparameters.customer_prior:
        mixture = _compute_identified_mixture(data, projector)
        projector = replace(projector, prior=hyperparameters.customer_prior * mixture)
    fit = FittedFactors(
        product_factors=solver.compute_product_factors(),
        group_factors=solver.compute_group_factors(),
        group_scales=solver.group_scales,
        projector=projector,
        hyperparameters=hyperparameters,
        n_iter=n_iter,
    )
    return fit, solver


def _check_n_components(inputs: NMFInputs, config: NMFConfig) -> None:
    n_customers, n_products = inputs.identified.shape
    max_components = min(n_customers, n_products)
    if config.init == "nndsvda" and config.n_components > max_components:
        raise InputError(
            f"n_components={config.n_components} is too many for n_samples = {n_customers} and "
            f'n_features = {n_products}: init="nndsvda" allows at most {max_components}.'
        )


def _tune_on_sample(
    inputs: NMFInputs, config: NMFConfig, fixed: dict[str, float], pool: ThreadPool
) -> TuningResult | None:
    """Return None if every hyperparameter is fixed, or if too few purchases can be held out."""
    if len(fixed) == len(Hyperparameters._fields) or not has_integer_counts(inputs.identified):
        return None
    split = _split_sample(inputs, config)
    if split is None:
        return None
    evaluator = HoldoutEvaluator(split, config.dtype, pool)
    return tune_hyperparameters(evaluator, [config], fixed).tuning


def _split_sample(inputs: NMFInputs, config: NMFConfig) -> HoldoutSplit | None:
    """Split the purchases of all customers, or of a random sample if X is large."""
    rng = np.random.default_rng(config.seed)
    n_customers = inputs.identified.shape[0]
    sample_size = max(
        _MAX_TUNING_ENTRIES * n_customers // inputs.identified.nnz, _MIN_TUNING_CUSTOMERS
    )
    # Custom initial factors have a row for every customer, so they rule out sampling.
    has_custom_init = isinstance(config.init, InitialFactors)
    if has_custom_init or not config.n_components <= sample_size < n_customers:
        return split_binomial(inputs, rng)
    rows = np.sort(rng.permutation(n_customers)[:sample_size])
    _, split = build_split_sample(
        identified=inputs.identified[rows],
        membership=inputs.membership[rows],
        anonymous=inputs.get_anonymous(),
        unit=inputs.unit,
        fraction=sample_size / n_customers,
        rng=rng,
    )
    return split


def _compute_identified_mixture(data: PartitionedData, projector: Projector) -> Array:
    """Return the component mixture of X alone; the joint A also reflects anonymous purchases."""
    pooled_counts = BlockedCsr(sparse.csr_array(data.product_totals[None]), data.dtype)
    # One pseudo-count per component keeps every component's prior positive.
    smoothed = replace(projector, prior=np.ones_like(projector.prior))
    mixture: Array = smoothed.compute_shares(pooled_counts, data.pool)[0]
    return mixture
