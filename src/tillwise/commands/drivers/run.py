"""`tillwise.drivers`: fit segments to an outcome, evaluate them, and build the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from tillwise.commands.destination import check_destination
from tillwise.commands.drivers import messages
from tillwise.commands.drivers.dataset import DriversDataset, load_drivers_dataset
from tillwise.commands.drivers.evaluation import count_classes, evaluate_holdout
from tillwise.commands.drivers.model import DriversModel
from tillwise.commands.drivers.options import DriversOptions
from tillwise.commands.drivers.profile import OutcomeProfile, profile_segments
from tillwise.commands.drivers.summary import DriversSummary, FitSettings, OutcomeSegment
from tillwise.commands.result import Result
from tillwise.commands.result_tables import build_rows_table, build_segment_columns
from tillwise.commands.signature import expand_options_signature
from tillwise.errors import InputError, format_option
from tillwise.features.inference import Feature
from tillwise.features.proximity_fit import configure_for_target, fit_and_assign, stack_features
from tillwise.features.schema import FeatureSchema
from tillwise.features.target import Target
from tillwise.hierarchy.tree import relabel_by_size
from tillwise.options import Source
from tillwise.profiling.association_table import build_association_table
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.similarity.config import PUBLISHED_CONFIG, ProximityConfig
from tillwise.similarity.fit import ProximityClustering
from tillwise.similarity.forest import Forest
from tillwise.similarity.proximity import Proximity
from tillwise.similarity.sklearn_ensemble import resolve_classifier

_MAX_SIMILAR_ROWS = 1000


@dataclass(frozen=True, repr=False, kw_only=True)
class DriversResult(Result[DriversSummary]):
    """The tables of `drivers`.

    Attributes
    ----------
    segments : polars.DataFrame
        Each segment's size, test rate with its interval, lift and rule.
    rows : polars.DataFrame
        Each input row's segment, that segment's rate, and whether the row was held out.
    attributes : polars.DataFrame
        Each feature's association with the segments, strongest first.
    similar : polars.DataFrame or None
        The rows most similar to those of the option `like`.
    """

    template = "drivers/report.html"
    template_globals: ClassVar[Mapping[str, object]] = {"messages": messages}

    segments: pl.DataFrame
    rows: pl.DataFrame
    attributes: pl.DataFrame
    similar: pl.DataFrame | None = None


@expand_options_signature(DriversOptions)
def drivers(data: Source, options: DriversOptions) -> DriversResult:
    """Find the distinct kinds of customer behind an outcome, each with a rule and a tested rate.

    The rows are clustered on a similarity that is learned from the outcome, as by
    `OutcomeClustering`. All rates come from held-out rows. If they do not differ significantly
    between the segments, the result has no segments.

    Parameters
    ----------
    data : path, data frame, or list of either
        One or more rows for each customer. pandas, polars and Arrow tables are accepted.
    {options}

    Returns
    -------
    DriversResult
        The tables `segments`, `rows`, `attributes` and `similar`, with `summary`, `report`,
        `model` and `save`.

    References
    ----------
    .. [1] Japanese patent JP 5391637 B2.

    Examples
    --------
    >>> import tillwise
    >>> from tillwise.datasets.campaign import make_campaign
    >>> result = tillwise.drivers(make_campaign(3000).table, outcome="bought", k=4)
    >>> result.segments.height
    4
    >>> result.summary["verdict"]["reliable"]
    True
    """
    dataset = load_drivers_dataset(data, options)
    check_destination("rows", dataset.input_summary.row_count, dataset.metadata.paths)
    features, target, eligible_rows = dataset.features, dataset.target, dataset.eligible_rows
    config = _build_config(features, target, options)
    with ThreadPool(options.threads) as pool:
        clustering, row_items = fit_and_assign(
            features,
            target,
            dataset.train_rows,
            eligible_rows,
            config,
            pool,
            entities=dataset.entities,
        )
        similar = _build_similar_table(dataset, clustering.proximity, pool)
    # Renumber the segments by their size among all eligible rows, not only the training rows.
    fitted_labels = clustering.item_labels[row_items[eligible_rows]]
    labels = np.full(len(row_items), NO_INDEX)
    labels[eligible_rows] = relabel_by_size(fitted_labels)

    progress.report_stage("Describing segments")
    test_counts = count_classes(labels, target, dataset.test_rows)
    evaluation = evaluate_holdout(
        labels,
        target,
        dataset.train_rows,
        dataset.test_rows,
        dataset.entities[dataset.test_rows],
        options.seed,
    )
    settings = _summarize_settings(config, clustering, len(test_counts))
    profile, model, notes = OutcomeProfile(), None, list(dataset.metadata.notes)
    if evaluation.is_reliable:
        profile = profile_segments(
            dataset, labels, test_counts, evaluation.overall, clustering.linkage_matrix, row_items
        )
        notes += messages.build_fit_notes(settings, options.k)
        if config.classifier is None and config.scored == "all":
            label_map = np.full(clustering.item_labels.max() + 1, NO_INDEX)
            label_map[fitted_labels] = labels[eligible_rows]
            model = _build_model(dataset, clustering, label_map, profile.segments)
        else:
            notes.append(messages.describe_missing_model(config.classifier is not None))
    else:
        labels, similar = np.full_like(labels, NO_INDEX), None

    return DriversResult(
        command="drivers",
        typed_summary=DriversSummary(
            input=dataset.input_summary,
            settings=settings,
            evaluation=evaluation,
            leakage_warnings=dataset.leakage_warnings,
            segments=profile.segments,
            associations=profile.associations,
            tree=profile.dendrogram,
            notes=notes,
        ),
        model=model,
        input_paths=list(dataset.metadata.paths),
        segments=_build_segments_table(profile.segments),
        rows=_build_assignment_table(dataset, labels, profile.segments),
        attributes=build_association_table(profile.associations),
        similar=similar,
    )


def _build_config(
    features: list[Feature], target: Target[str], options: DriversOptions
) -> ProximityConfig:
    """Override the default or the published hyperparameters with the options that were given."""
    defaults = PUBLISHED_CONFIG if options.published else ProximityConfig()
    config = replace(
        defaults,
        n_clusters=options.k,
        n_subsets=_coalesce(options.subsets, defaults.n_subsets),
        subset_size=_coalesce(options.subset_size, defaults.subset_size),
        sampling=_coalesce(options.sampling, defaults.sampling),
        subset_features=(
            _find_feature_indices(features, options.use)
            if options.use
            else options.subset_attributes
        ),
        classifier=resolve_classifier(options.classifier),
        confidence=_coalesce(options.confidence, defaults.confidence),
        agreement=_coalesce(options.agreement, defaults.agreement),
        scored=_coalesce(options.scored, defaults.scored),
        focus=_coalesce(options.focus, defaults.focus),
        linkage=_coalesce(options.linkage, defaults.linkage),
        seed=options.seed,
    )
    class_weight = None
    if options.positive_weight is not None:
        class_weight = {target.classes[target.positive_class]: options.positive_weight}
    return configure_for_target(config, target, class_weight)


def _coalesce[Value](value: Value | None, default: Value) -> Value:
    return default if value is None else value


def _find_feature_indices(features: list[Feature], requested: Sequence[str]) -> list[int]:
    names = [feature.name for feature in features]
    for name in requested:
        if name not in names:
            raise InputError(
                f"{format_option('use', name)}: the usable columns are {', '.join(names)}."
            )
    return [names.index(name) for name in requested]


def _summarize_settings(
    config: ProximityConfig, clustering: ProximityClustering, segment_count: int
) -> FitSettings:
    subsets, classifier = clustering.subsets, config.classifier
    return FitSettings(
        n_subsets=config.n_subsets,
        sampling=str(config.sampling),
        confidence=config.confidence,
        agreement=config.agreement,
        scored=config.scored,
        focus=config.focus,
        linkage=config.linkage,
        subset_size_range=sorted({len(subsets[0].rows), len(subsets[-1].rows)}),
        classifier="entropy tree" if classifier is None else type(classifier).__name__,
        item_count=len(clustering.item_labels),
        is_sampled=clustering.is_sampled,
        seed=config.seed,
        segment_count=segment_count,
        is_segment_count_selected=config.n_clusters is None,
    )


def _build_model(
    dataset: DriversDataset,
    clustering: ProximityClustering,
    label_map: Array,
    segments: list[OutcomeSegment],
) -> DriversModel:
    """Build the model to save. `label_map` maps the labels of `clustering` to the final ones."""
    forest, inputs = clustering.proximity.ensemble, dataset.input_summary
    assert isinstance(forest, Forest)
    return DriversModel(
        names=[segment.name for segment in segments],
        shares=[segment.share for segment in segments],
        id=next(iter(dataset.id_columns), None),
        schema=FeatureSchema.from_features(dataset.features, dataset.column_formats),
        conditions=dataset.saved_conditions,
        forest=forest,
        subcluster_scores=clustering.subcluster_scores,
        subcluster_labels=label_map[clustering.item_labels[clustering.subcluster_items]],
        event=f"{inputs.outcome} = {inputs.positive_label}",
        rates=[segment.holdout.rate for segment in segments],
    )


def _build_similar_table(
    dataset: DriversDataset, proximity: Proximity, pool: ThreadPool
) -> pl.DataFrame | None:
    """List the eligible rows that are most similar to the query rows, if there are any."""
    if not len(dataset.query_rows):
        return None
    rows = np.union1d(dataset.eligible_rows, dataset.query_rows)
    indices, similarities = proximity.find_most_similar(
        stack_features(dataset.features, rows),
        np.searchsorted(rows, dataset.query_rows),
        _MAX_SIMILAR_ROWS,
        pool,
    )
    similarity = np.zeros(dataset.input_summary.row_count)
    similarity[rows[indices]] = similarities
    table = build_rows_table(dataset.id_columns, dataset.passthrough_columns, similarity=similarity)
    return table[rows[indices]]


def _build_assignment_table(
    dataset: DriversDataset, labels: Array, segments: list[OutcomeSegment]
) -> pl.DataFrame:
    is_test = np.zeros(len(labels), bool)
    is_test[dataset.test_rows] = True
    names = [segment.name for segment in segments]
    rates = [segment.holdout.rate for segment in segments]
    return build_rows_table(
        dataset.id_columns,
        dataset.passthrough_columns,
        **build_segment_columns(labels, names, rate=rates),
        held_out=is_test,
    )


def _build_segments_table(segments: list[OutcomeSegment]) -> pl.DataFrame:
    estimates = [segment.holdout for segment in segments]
    return pl.DataFrame(
        [
            pl.Series("segment", [segment.segment for segment in segments], pl.Int64),
            pl.Series("name", [segment.name for segment in segments], pl.String),
            pl.Series("rows", [segment.row_count for segment in segments], pl.Int64),
            pl.Series("share", [segment.share for segment in segments], pl.Float64),
            pl.Series("held_out_rows", [estimate.row_count for estimate in estimates], pl.Int64),
            pl.Series("rate", [estimate.rate for estimate in estimates], pl.Float64),
            pl.Series("rate_low", [estimate.low for estimate in estimates], pl.Float64),
            pl.Series("rate_high", [estimate.high for estimate in estimates], pl.Float64),
            pl.Series("lift", [segment.lift for segment in segments], pl.Float64),
            pl.Series("rule", [segment.rule for segment in segments], pl.String),
            pl.Series("precision", [segment.precision for segment in segments], pl.Float64),
            pl.Series("coverage", [segment.coverage for segment in segments], pl.Float64),
        ]
    )
