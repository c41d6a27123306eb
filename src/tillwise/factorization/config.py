"""The configuration of a fit, and the hyperparameters that it determines without tuning."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from tillwise.errors import InputError, format_option
from tillwise.factorization.initialization import Init
from tillwise.factorization.inputs import Hyperparameters, NMFInputs
from tillwise.factorization.iteration import SolverOptions
from tillwise.factorization.projection import Loss
from tillwise.linalg.dense import safe_divide

# Used when nothing can be held out. The priors are weak: strong ones make the components similar.
DEFAULT_HYPERPARAMETERS = Hyperparameters(group_weight=0.3, product_prior=0.1, customer_prior=1.0)
# (product_prior, customer_prior) for shrinkage=1: about what sparse transaction data needs.
_UNIT_SHRINKAGE_PRIORS = 3.0, 20.0

type Shrinkage = Literal["auto"] | float | tuple[float, float]


@dataclass(frozen=True)
class NMFConfig:
    """The parameters of a fit. `JointNMF` documents their meaning."""

    n_components: int
    loss: Loss = "kl"
    group_weight: Literal["auto"] | float = "auto"
    shrinkage: Shrinkage = "auto"
    init: Init = "nndsvda"
    solver_options: SolverOptions = field(default_factory=SolverOptions)
    seed: int = 0
    dtype: DTypeLike = np.float32


def resolve_fixed_hyperparameters(inputs: NMFInputs, config: NMFConfig) -> dict[str, float]:
    """Return the fields of `Hyperparameters` that `config` or `inputs` determine, by name."""
    fixed: dict[str, float] = {}
    if config.group_weight != "auto":
        fixed["group_weight"] = float(config.group_weight)
    elif not inputs.totals.nnz:
        fixed["group_weight"] = 0.0
    elif config.loss == "euclidean":
        fixed["group_weight"] = _compute_balanced_group_weight(inputs)

    shrinkage = config.shrinkage
    if config.loss == "euclidean":
        if shrinkage != "auto" and np.any(shrinkage):
            raise InputError(
                f"{format_option('shrinkage', shrinkage)} adds pseudo-counts, so it needs "
                f"{format_option('loss', 'kl')}, got {format_option('loss', config.loss)}."
            )
        shrinkage = 0.0
    if shrinkage != "auto":
        fixed["product_prior"], fixed["customer_prior"] = _convert_shrinkage_to_priors(shrinkage)
    return fixed


def _convert_shrinkage_to_priors(shrinkage: float | tuple[float, float]) -> list[float]:
    priors = np.asarray(
        shrinkage if np.ndim(shrinkage) else np.multiply(shrinkage, _UNIT_SHRINKAGE_PRIORS), float
    )
    if priors.shape != (2,) or not np.isfinite(priors).all() or priors.min() < 0:
        raise InputError(
            f"shrinkage must be a number or a pair of numbers, each at least 0, got {shrinkage!r}."
        )
    return [float(prior) for prior in priors]


def _compute_balanced_group_weight(inputs: NMFInputs) -> float:
    """Return the w at which Y and X have equal influence on an average row of A, at most 1.

    Squared errors grow with a group's size, so at w = 1 Y would dominate the Euclidean loss.
    """
    identified_by_group = inputs.membership.T @ inputs.identified.sum(axis=1)
    group_scales = safe_divide(inputs.totals.sum(axis=1), identified_by_group)
    mean_coupling = (inputs.membership @ (group_scales**2 * inputs.membership.sum(axis=0))).mean()
    return float(1 / max(mean_coupling, 1))
