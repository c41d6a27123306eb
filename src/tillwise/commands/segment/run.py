"""Run `segment`: load the data, fit the factorization, and assign and profile the customers."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from tillwise.commands.destination import check_destination
from tillwise.commands.result import Result, get_model_paths
from tillwise.commands.segment import messages
from tillwise.commands.segment.assignment import assign_customers, summarize_settings
from tillwise.commands.segment.config import build_feature_space, build_nmf_config, resolve_method
from tillwise.commands.segment.dataset import SegmentDataset, load_segment_dataset
from tillwise.commands.segment.external_totals import ExternalSources
from tillwise.commands.segment.fitting import fit_dataset
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.segment.model_comparison import compare_models, count_new_products
from tillwise.commands.segment.options import SegmentOptions
from tillwise.commands.segment.profile import SegmentationProfile, build_profile
from tillwise.commands.segment.recommendations import evaluate_recommendations
from tillwise.commands.segment.summary import (
    CandidateScores,
    FitSettings,
    HoldoutScores,
    SegmentSummary,
)
from tillwise.commands.segment.warm_start import load_warm_start
from tillwise.commands.signature import expand_options_signature
from tillwise.factorization.feature_space import FeatureSpace
from tillwise.factorization.fit import FittedFactors
from tillwise.factorization.model_selection import ModelSelector, SelectedConfig
from tillwise.factorization.projection import Projector
from tillwise.factorization.tuning import (
    SCORE_TOLERANCE,
    TuningResult,
)
from tillwise.options import CustomerOptions, Source, project_options
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.backend import create_backend
from tillwise.tables.distributed import AnyTable
from tillwise.transactions.spec import CountingSpec


@dataclass(frozen=True, repr=False, kw_only=True)
class SegmentResult(Result[SegmentSummary]):
    """The tables, summary, report and model of `segment`.

    Attributes
    ----------
    segments : polars.DataFrame
        One row per segment.
    customers : polars.DataFrame or DistributedTable
        One row per customer, with the segment, its confidence and every segment's share.
    products : polars.DataFrame
        One row per segment and product, with weight, lift, index and reach.
    groups : polars.DataFrame
        One row per group and segment.
    offers : polars.DataFrame, DistributedTable or None
        The products recommended to each customer. None if ``offers=0``.
    """

    template = "segment/report.html"
    template_globals: ClassVar[Mapping[str, object]] = {"messages": messages}

    segments: pl.DataFrame
    customers: AnyTable
    products: pl.DataFrame
    groups: pl.DataFrame
    offers: AnyTable | None


@expand_options_signature(SegmentOptions)
def segment(data: Source, options: SegmentOptions) -> SegmentResult:
    """Segment customers by their purchases, using anonymous purchases too.

    The customer × product counts and the group × product totals are factorized jointly by
    non-negative matrix factorization. Each customer is assigned to their largest component.

    Parameters
    ----------
    data : path, data frame or list of them
        Transaction lines, as files, a directory, or pandas, polars or Arrow tables.
    {options}

    Returns
    -------
    SegmentResult
        The tables `segments`, `customers`, `products`, `groups` and `offers`, with `summary`,
        `report` and `model`. Its `save` method writes them all to a directory.

    Raises
    ------
    InputError
        If the data or an option cannot be used.

    See Also
    --------
    assign : Apply the fitted model to new data.
    JointNMF : The same factorization as a scikit-learn estimator.

    References
    ----------
    .. [1] D. D. Lee and H. S. Seung, "Algorithms for Non-negative Matrix Factorization",
       Advances in Neural Information Processing Systems 13, 2001.

    Examples
    --------
    >>> import tillwise
    >>> from tillwise.datasets.transactions import make_transactions
    >>> lines = make_transactions(600, 4).lines
    >>> result = tillwise.segment(lines, group="store", k=4)
    >>> sorted(result.segments["name"])
    ['Baby', 'Baking', 'Dog', 'Vegan']
    """
    previous = fitted_settings = None
    if options.start_from is not None:
        previous, options, fitted_settings = load_warm_start(options)
    options = resolve_method(options)
    if options.group == ("none",):
        options = replace(options, group=())
    with ThreadPool(options.threads) as pool:
        dataset = load_segment_dataset(
            data,
            project_options(options, CustomerOptions),
            create_backend(options.scheduler, pool),
            external=ExternalSources(
                options.totals, options.membership, options.totals_include_ours
            ),
            fitted_settings=fitted_settings,
        )
        check_destination("customers", dataset.input_summary.customer_count, dataset.metadata.paths)
        config = build_nmf_config(dataset, options)
        space = build_feature_space(dataset, options, pool)
        selector = ModelSelector.from_sample(
            dataset.sample.inputs, dataset.sample.split, space, config, pool
        )
        selection = selector.select_config(search_rank=options.k in (None, "auto"))
        fit = fit_dataset(dataset, space, selection, previous)

        assignment = assign_customers(dataset, fit.projector, pool, sort_by_size=previous is None)
        profile = build_profile(
            assignment,
            product_factors=fit.product_factors[:, assignment.component_order],
            names=previous.names if previous else _get_fixed_names(selection),
            stability=selector.compute_stability(assignment.projector, selection),
            pool=pool,
        )
        model = _build_model(dataset, assignment.projector, profile, fit, options, previous)
        split, trial = dataset.sample.split, selection.trial
        summary = SegmentSummary(
            input=dataset.input_summary,
            settings=summarize_settings(
                options, model, _summarize_fit(fit, dataset, space, options)
            ),
            product_count=len(dataset.products),
            segments=profile.segments,
            confidence_counts=profile.confidence_counts,
            groups=profile.groups.summarize_coverage(),
            holdout=_summarize_holdout(selection.tuning) if selection.tuning else None,
            recommendations=(
                evaluate_recommendations(split, trial.shares, pool)
                if options.offers and split and trial
                else None
            ),
            candidates=[CandidateScores(*astuple(candidate)) for candidate in selection.candidates],
            changes=compare_models(previous, model, dataset, profile, pool) if previous else [],
            new_product_count=count_new_products(previous, model) if previous else None,
            notes=[*dataset.metadata.notes, *_collect_notes(profile, selection, options)],
        )
        return SegmentResult(
            command="segment",
            typed_summary=summary,
            input_paths=[*dataset.metadata.paths, *get_model_paths(previous)],
            model=model,
            segments=profile.build_segments_table(),
            customers=assignment.build_customers_table(model.names),
            products=profile.products.build_table(),
            groups=profile.groups.build_table(
                fit.group_factors[:, assignment.component_order], fit.group_scales
            ),
            offers=assignment.build_offers_table(model.names, model.reach, options.offers, pool),
        )


def _get_fixed_names(selection: SelectedConfig) -> list[str] | None:
    """Return a neutral name if the search found no segments, and otherwise None."""
    is_unsegmented = selection.candidates and selection.config.n_components == 1
    return ["All customers"] if is_unsegmented else None


def _build_model(
    dataset: SegmentDataset,
    projector: Projector,
    profile: SegmentationProfile,
    fit: FittedFactors,
    options: SegmentOptions,
    previous: SegmentModel | None,
) -> SegmentModel:
    return SegmentModel(
        names=[segment.name for segment in profile.segments],
        shares=[segment.customer_share for segment in profile.segments],
        automatic_names=previous.automatic_names if previous else {},
        counting=CountingSpec.from_transactions(
            dataset.input_summary,
            dataset.formats,
            options,
            dataset.catalog,
            previous.counting if previous else None,
        ),
        products=dataset.products,
        labels=dataset.product_labels,
        projector=projector,
        learn_from=options.learn_from or "all",
        reach=profile.products.reach.T.astype(np.float32),
        hyperparameters=fit.hyperparameters,
        stability=[segment.stability for segment in profile.segments],
        baseline_unseen_rate=dataset.catalog.estimate_unseen_rate(),
    )


def _summarize_fit(
    fit: FittedFactors, dataset: SegmentDataset, space: FeatureSpace, options: SegmentOptions
) -> FitSettings:
    return FitSettings(
        learn_from=str(options.learn_from),
        repeats="discounted" if space.product_map.discount else "full",
        category_column=dataset.catalog.category_header if space.needs_fold_in else None,
        group_weight=fit.hyperparameters.group_weight,
        product_prior=fit.hyperparameters.product_prior,
        customer_prior=fit.hyperparameters.customer_prior,
        n_iter=fit.n_iter,
        sample_fraction=dataset.sample.fraction,
    )


def _summarize_holdout(tuning: TuningResult) -> HoldoutScores:
    without_totals = tuning.score_without_totals
    return HoldoutScores(
        purchase_count=tuning.held_out_purchases,
        score=tuning.score,
        popularity_score=tuning.popularity_score,
        score_without_totals=without_totals,
        beats_popularity=tuning.score - tuning.popularity_score > SCORE_TOLERANCE,
        totals_helped=(
            without_totals is not None and tuning.score - without_totals > SCORE_TOLERANCE
        ),
    )


def _collect_notes(
    profile: SegmentationProfile, selection: SelectedConfig, options: SegmentOptions
) -> list[str]:
    """Return a note for each way in which the fit differs from what was requested."""
    n_segments, notes = len(profile.segments), []
    if options.k in (None, "auto") and not selection.candidates:
        notes.append(
            "There are too few customers or products to test how many segments replicate. "
            f"These {n_segments} are untested."
        )
    if n_empty := sum(not segment.customer_count for segment in profile.segments):
        notes.append(f"{n_empty} segment(s) lead for no customer. Try -k {n_segments - n_empty}.")
    if options.shrinkage is None and options.loss != "euclidean" and not selection.tuning:
        notes.append(
            "Tuning was skipped and fixed settings were used: "
            "there are too few whole purchases to hold some out."
        )
    return notes
