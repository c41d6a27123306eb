"""The joint fit of all customers and anonymous purchases."""

from dataclasses import replace

from tillwise.commands.segment.customer_shard import CustomerShard
from tillwise.commands.segment.dataset import SegmentDataset
from tillwise.commands.segment.group_profile import normalize_shares
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.segment.warm_start import align_components
from tillwise.factorization.feature_map import FeatureMap, FeatureRows
from tillwise.factorization.feature_space import FeatureSpace
from tillwise.factorization.fit import FittedFactors, fit_factors
from tillwise.factorization.initialization import initialize_warm_start
from tillwise.factorization.inputs import check_count_matrix
from tillwise.factorization.iteration import SolverOptions
from tillwise.factorization.model_selection import SelectedConfig
from tillwise.factorization.partitioned_data import PartitionedData
from tillwise.factorization.tuning import TRIAL_SOLVER_OPTIONS
from tillwise.linalg.dense import safe_divide
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array

# Early stopping: further iterations follow this sample's noise, and fewer components replicate.
_MAX_CORE_ITER = 15
# The start knows nothing of the anonymous purchases, so they need more.
_MAX_JOINT_CORE_ITER = 30


def fit_dataset(
    dataset: SegmentDataset,
    space: FeatureSpace,
    selection: SelectedConfig,
    previous: SegmentModel | None,
) -> FittedFactors:
    """Fit the core features, from the previous model if there is one, then add the products."""
    progress.report_stage("Laying out purchases")
    factors = selection.initial_factors
    if previous:
        factors = space.core_map.transform_factors(align_components(previous, dataset))
    options = _select_solver_options(space, selection, is_refit=previous is not None)
    fit = _fit_features(dataset, space.core_map, selection, factors, options)
    if space.core_map.is_identity:
        return fit

    shards, anonymous = dataset.customer_shards, dataset.groups.anonymous
    projector = space.fold_in(shards, anonymous, fit.projector, fit.hyperparameters.group_weight)
    product_factors = projector.product_factors.astype(float)
    # C and d are reported in purchases, not in features.
    identified_totals = shards.map_reduce(CustomerShard.sum_purchases_by_group)
    group_totals = identified_totals + anonymous.sum(axis=1)
    return replace(
        fit,
        projector=projector,
        product_factors=product_factors / product_factors.sum(axis=0),
        group_factors=normalize_shares(fit.group_factors) * group_totals[:, None],
        group_scales=safe_divide(group_totals, identified_totals),
    )


def _select_solver_options(
    space: FeatureSpace, selection: SelectedConfig, *, is_refit: bool
) -> SolverOptions:
    resumed = SolverOptions(n_previous_iter=TRIAL_SOLVER_OPTIONS.max_iter)
    if space.needs_fold_in:
        uses_totals = selection.hyperparameters.group_weight > 0
        return replace(resumed, max_iter=_MAX_JOINT_CORE_ITER if uses_totals else _MAX_CORE_ITER)
    starts_from_trial = selection.trial is not None and selection.config.init != "varimax"
    return resumed if is_refit or starts_from_trial else SolverOptions()


def _fit_features(
    dataset: SegmentDataset,
    feature_map: FeatureMap,
    selection: SelectedConfig,
    initial_factors: Array,
    solver_options: SolverOptions,
) -> FittedFactors:
    config, unit = replace(selection.config, solver_options=solver_options), feature_map.unit
    shards = dataset.customer_shards.map(feature_map.transform_rows)
    anonymous = feature_map.transform_pooled(dataset.groups.anonymous)
    totals = check_count_matrix(shards.map_reduce(FeatureRows.sum_by_group) + anonymous, "totals")
    data = PartitionedData(shards, totals, unit, config.dtype)
    # The partitions have their own copy of the values.
    del shards
    initial = initialize_warm_start(initial_factors, data.compute_popularity(1), unit)
    return fit_factors(data, initial, selection.hyperparameters, config)[0]
