"""Short fits to a customer sample that configure the full fit and measure its stability."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tillwise.factorization.config import (
    DEFAULT_HYPERPARAMETERS,
    NMFConfig,
    resolve_fixed_hyperparameters,
)
from tillwise.factorization.feature_space import FeatureSpace
from tillwise.factorization.initialization import Init, initialize_factors
from tillwise.factorization.inputs import Hyperparameters, NMFInputs
from tillwise.factorization.partitioned_data import InMemoryData
from tillwise.factorization.projection import Projector
from tillwise.factorization.rank_selection import (
    RankCandidate,
    evaluate_ranks,
    select_best_rank,
)
from tillwise.factorization.stability import SplitHalfTest
from tillwise.factorization.tuning import (
    SCORE_TOLERANCE,
    HoldoutEvaluator,
    HoldoutSplit,
    TrialResult,
    TuningResult,
    tune_hyperparameters,
)
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import Shards

_NNDSVD_INITS: tuple[Init, ...] = "nndsvda", "scaled_nndsvda"
# For the comparison with the popularity baseline when no trial was tuned.
_STRONG_PRIORS = Hyperparameters(group_weight=0.0, product_prior=3.0, customer_prior=20.0)
# Tried on all products if the core features alone gain nothing from the anonymous purchases.
_FALLBACK_GROUP_WEIGHT = 0.1
_N_GRADING_SPLITS = 5


@dataclass(frozen=True)
class SelectedConfig:
    """The result of `ModelSelector.select_config`."""

    config: NMFConfig
    """The requested configuration, with the selected `n_components` and `init`."""
    hyperparameters: Hyperparameters
    initial_factors: Array
    """The initial B for the full fit, of shape (n_features, n_components)."""
    tuning: TuningResult | None = None
    """With scores on all products. None if tuning was skipped."""
    trial: TrialResult | None = None
    """The fit that has the score of `tuning`."""
    candidates: tuple[RankCandidate, ...] = ()
    """The ranks that were evaluated."""


@dataclass(frozen=True)
class ModelSelector:
    """Select the rank, initialization and hyperparameters of a fit on a customer sample."""

    sample: NMFInputs
    split: HoldoutSplit | None
    """A split of `sample`, or None if too few purchases can be held out."""
    space: FeatureSpace
    evaluator: HoldoutEvaluator | None
    """Scores fits on the core features."""
    split_half: SplitHalfTest
    config: NMFConfig
    """The requested configuration."""
    pool: ThreadPool

    @classmethod
    def from_sample(
        cls,
        sample: NMFInputs,
        split: HoldoutSplit | None,
        space: FeatureSpace,
        config: NMFConfig,
        pool: ThreadPool,
    ) -> Self:
        """Create a selector. `sample` and `split` have purchase counts by product."""
        evaluator = None
        if split:
            evaluator = HoldoutEvaluator(space.core_map.transform_split(split), config.dtype, pool)
        split_half = SplitHalfTest.from_inputs(
            space.core_map.transform_inputs(sample), config, pool
        )
        return cls(sample, split, space, evaluator, split_half, config, pool)

    def select_config(self, *, search_rank: bool = False) -> SelectedConfig:
        """Select the initialization and hyperparameters, and the rank if `search_rank` is true.

        The searched rank is 1 if no other replicates and predicts held-out purchases.
        """
        candidates = evaluate_ranks(self.split_half) if search_rank else ()
        if not candidates:
            return self._configure_rank(self.config.n_components)
        selected = self._configure_rank(select_best_rank(candidates))
        if selected.config.n_components > 1 and not self._outperforms_popularity(selected):
            selected = self._configure_rank(1)
        return replace(selected, candidates=candidates)

    def compute_stability(
        self, projector: Projector, selected: SelectedConfig
    ) -> list[float | None]:
        """Return the split-half stability in [0, 1] of each component of the full fit.

        It is the median over splits that the rank search has not seen. All values are None if
        stability cannot be measured, and 0 if the model does not predict held-out purchases better
        than product popularity.
        """
        progress.report_stage("Testing stability")
        test, n_components = self.split_half, projector.n_components
        if not 1 < n_components <= test.max_components:
            return [None] * n_components
        # Noise in the most popular products can be similar in both halves, but predicts nothing.
        if not self._outperforms_popularity(selected):
            return [0.0] * n_components
        shares = projector.estimate_shares(self.sample.identified[test.evaluation_rows], self.pool)

        def compare_on_split(index: int) -> Array:
            split = test.draw_split([2, index, self.config.seed], n_components)
            return test.compare_with_halves(split, shares)

        stability = self.pool.map_items(compare_on_split, range(_N_GRADING_SPLITS))
        return [float(value) for value in np.median(stability, axis=0)]

    def _configure_rank(self, n_components: int) -> SelectedConfig:
        """Tune at one rank. That needs a holdout split and the KL loss; else defaults apply."""
        config, evaluator = replace(self.config, n_components=n_components), self.evaluator
        fixed = resolve_fixed_hyperparameters(self.split_half.inputs, config)
        if evaluator is None or config.loss != "kl":
            hyperparameters = DEFAULT_HYPERPARAMETERS._replace(**fixed)
            return SelectedConfig(config, hyperparameters, self._initialize_on_sample(config))

        if config.init != "varimax":
            configs = [replace(config, init=init) for init in _NNDSVD_INITS]
            config, tuning, trial = tune_hyperparameters(evaluator, configs, fixed)
            factors = trial.projector.product_factors.astype(float)
            return SelectedConfig(config, tuning.settings, factors, tuning, trial)

        _, tuning, trial = tune_hyperparameters(evaluator, [config], fixed)
        if self.space.needs_fold_in:
            tuning, trial = self._score_on_products(tuning, trial, "group_weight" not in fixed)
        # A start from the trial would pass the noise of the held-out split on to the full fit.
        factors = self._initialize_on_sample(config)
        return SelectedConfig(config, tuning.settings, factors, tuning, trial)

    def _initialize_on_sample(self, config: NMFConfig) -> Array:
        data = InMemoryData(self.split_half.inputs, config.dtype, self.pool)
        factors = initialize_factors(data, config.init, config.n_components, config.seed)
        return factors.product_factors

    def _score_on_products(
        self, tuning: TuningResult, trial: TrialResult, selects_group_weight: bool
    ) -> tuple[TuningResult, TrialResult]:
        """Fold all products into a trial on the core features, with and without Y, and score it."""
        assert self.split
        assert self.evaluator
        train, space, settings = self.split.train, self.space, tuning.settings
        evaluator = HoldoutEvaluator(
            space.product_map.transform_split(self.split), self.config.dtype, self.pool
        )
        anonymous = train.get_anonymous()

        def fold_in(core_trial: TrialResult, group_weight: float) -> TrialResult:
            customers = Shards([train], self.pool)
            projector = space.fold_in(customers, anonymous, core_trial.projector, group_weight)
            return evaluator.evaluate_projector(projector)

        weight = settings.group_weight or (_FALLBACK_GROUP_WEIGHT if selects_group_weight else 0.0)
        best = without_totals = fold_in(trial, weight)
        if weight:
            core_trial = trial
            if settings.group_weight:
                config = replace(self.config, n_components=trial.projector.n_components)
                core_trial = self._run_core_trial(config, settings._replace(group_weight=0.0))
            without_totals = fold_in(core_trial, 0.0)
            if selects_group_weight and without_totals.score > best.score:
                best, weight = without_totals, 0.0
        result = TuningResult(
            settings=settings._replace(group_weight=weight),
            held_out_purchases=evaluator.test_purchase_count,
            score=best.score,
            popularity_score=evaluator.popularity_score,
            score_without_totals=without_totals.score if train.totals.nnz else None,
        )
        return result, best

    def _run_core_trial(self, config: NMFConfig, hyperparameters: Hyperparameters) -> TrialResult:
        assert self.evaluator
        data = self.evaluator.data
        factors = initialize_factors(data, config.init, config.n_components, config.seed)
        return self.evaluator.run_trial(factors, hyperparameters)

    def _outperforms_popularity(self, selected: SelectedConfig) -> bool:
        """Compare a trial with the popularity baseline. Without a holdout split, return True."""
        if tuning := selected.tuning:
            return tuning.score - tuning.popularity_score > SCORE_TOLERANCE
        if self.evaluator is None:
            return True
        trial = self._run_core_trial(selected.config, _STRONG_PRIORS)
        return trial.score - self.evaluator.popularity_score > SCORE_TOLERANCE
