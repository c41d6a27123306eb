"""The outer loop of a fit: the choice of solver, extrapolation and the stopping criteria."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tillwise.factorization.base_solver import BaseSolver, Extrapolation, InitialFactors
from tillwise.factorization.coordinate_descent import CoordinateDescentSolver
from tillwise.factorization.inputs import Hyperparameters
from tillwise.factorization.multiplicative_update import MultiplicativeUpdateSolver
from tillwise.factorization.partitioned_data import PartitionedData
from tillwise.factorization.projection import Loss
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array

type StoppingCriterion = Literal["objective", "largest_change"]

_OBJECTIVE_CHECK_INTERVAL = 10


@dataclass(frozen=True)
class SolverOptions:
    """The iteration limit, stopping criterion and acceleration of a fit."""

    max_iter: int = 300
    tol: float = 1e-4
    stop: StoppingCriterion = "objective"
    """Stop when ten iterations lower the objective by less than `tol` of its value, or, as
    published, when no entry of A, B, C or d changes by `tol` in one iteration."""
    extrapolate: bool = True
    n_previous_iter: int = 0
    """The iterations that produced the initial factors. The extrapolation floor resumes its decay
    from there, because partly converged components need less perturbation."""


def run_solver(
    data: PartitionedData,
    initial_factors: InitialFactors,
    hyperparameters: Hyperparameters,
    loss: Loss,
    options: SolverOptions,
) -> tuple[BaseSolver, int]:
    """Run the solver for `loss` until it stops. Return it and the number of iterations."""
    solver_class = MultiplicativeUpdateSolver if loss == "kl" else CoordinateDescentSolver
    solver = solver_class(data, initial_factors, hyperparameters)
    return solver, _iterate_until_converged(solver, options)


def _iterate_until_converged(solver: BaseSolver, options: SolverOptions) -> int:
    momentum = solver.default_momentum if options.extrapolate else 0.0
    stops_on_change = options.stop == "largest_change"
    # The first check only records the objective, so it is useful only if a second one follows.
    checks_objective = options.max_iter > 2 * _OBJECTIVE_CHECK_INTERVAL
    objective, entries, has_converged = np.inf, np.array(np.inf), False
    for iteration in range(1, options.max_iter + 1):
        # The first iteration has no direction to extrapolate. The last is not extrapolated
        # either, so that the final factors are fitted to each other.
        is_last = has_converged or iteration == options.max_iter
        if is_last or iteration == 1 or not momentum:
            solver.update_factors(Extrapolation())
        else:
            floor_fraction = _get_floor_fraction(options.n_previous_iter + iteration)
            solver.update_factors(Extrapolation(momentum, floor_fraction))
        progress.report_stage("Fitting segments", iteration / options.max_iter)
        if is_last:
            break

        if stops_on_change:
            previous_entries, entries = entries, _flatten_factors(solver)
            has_converged = np.abs(entries - previous_entries).max() < options.tol
        is_check_due = checks_objective and iteration % _OBJECTIVE_CHECK_INTERVAL == 0
        if is_check_due and (momentum or not stops_on_change):
            previous_objective, objective = objective, solver.compute_objective()
            relative_decrease = (previous_objective - objective) / max(objective, 1e-30)
            if relative_decrease < -options.tol and momentum:
                momentum = momentum * 0.7 if momentum > 0.2 else 0.0
            elif options.tol and not stops_on_change:
                has_converged = relative_decrease < options.tol
        if has_converged and not momentum:
            break
    return iteration


def _flatten_factors(solver: BaseSolver) -> Array:
    """Concatenate the entries of A, B, C and d."""
    factors = [
        solver.gather_customer_factors(),
        solver.compute_product_factors(),
        solver.compute_group_factors(),
        solver.group_scales,
    ]
    return np.concatenate(factors, axis=None)


def _get_floor_fraction(iteration: int) -> float:
    """Return a floor that decays geometrically, so that it does not bias the optimum."""
    return 0.3 * 0.87**iteration
