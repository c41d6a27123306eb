"""Apply a model of `segment` to new transaction lines."""

from dataclasses import replace

import numpy as np
import polars as pl

from tillwise.commands.assign.drift import detect_drift, make_unseen_product_rate
from tillwise.commands.assign.refit_gain import estimate_refit_gain
from tillwise.commands.assign.result import AssignedCustomers
from tillwise.commands.assign.summary import AssignCustomersSummary
from tillwise.commands.destination import check_destination
from tillwise.commands.result import get_model_paths
from tillwise.commands.segment.assignment import assign_customers, summarize_settings
from tillwise.commands.segment.dataset import SegmentDataset, load_segment_dataset
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.segment.profile import build_profile
from tillwise.options import CustomerOptions, Source
from tillwise.runtime import progress
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.backend import create_backend

# A sample of this size is enough for the trial refit that tests for drift.
_MAX_DRIFT_SAMPLE_LINES = 300_000


def apply_segment_model(
    model: SegmentModel, data: Source, options: CustomerOptions, pool: ThreadPool
) -> AssignedCustomers:
    """Assign the customers in `data` to the model's segments, profile them and test for drift."""
    options, fitted_settings = model.counting.apply_defaults(options, model.products)
    dataset = load_segment_dataset(
        data,
        options,
        create_backend(options.scheduler, pool),
        fitted_settings=fitted_settings,
        products=model.products,
        max_sample_lines=_MAX_DRIFT_SAMPLE_LINES,
    )
    check_destination("customers", dataset.input_summary.customer_count, dataset.metadata.paths)
    reference_day = _get_reference_day(dataset, model, options)
    dataset = replace(dataset, product_labels=model.labels, last_day=reference_day)
    assignment = assign_customers(dataset, model.projector, pool, sort_by_size=False)
    profile = build_profile(
        assignment,
        product_factors=model.projector.product_factors.astype(float),
        names=model.names,
        stability=model.stability,
        pool=pool,
    )

    progress.report_stage("Checking for drift")
    unseen = dataset.catalog.compute_unseen_shares(model.products)
    drift = detect_drift(
        [make_unseen_product_rate(unseen.lines, model.baseline_unseen_rate)],
        dataset.input_summary.customer_count,
        np.array([segment.customer_count for segment in profile.segments]),
        model.shares,
        estimate_refit_gain(model, dataset.sample.split, pool),
    )
    summary = AssignCustomersSummary(
        input=dataset.input_summary,
        settings=summarize_settings(options, model),
        product_count=len(dataset.products),
        segments=profile.segments,
        confidence_counts=profile.confidence_counts,
        groups=profile.groups.summarize_coverage(),
        reference_day=str(np.datetime64(reference_day, "D"))
        if reference_day is not None and dataset.input_summary.period
        else None,
        unseen=unseen,
        drift=drift,
        fitted_shares=model.shares,
        notes=list(dataset.metadata.notes),
    )
    return AssignedCustomers(
        command="assign",
        typed_summary=summary,
        input_paths=[*dataset.metadata.paths, *get_model_paths(model)],
        segments=profile.build_segments_table().with_columns(fitted_share=pl.Series(model.shares)),
        customers=assignment.build_customers_table(model.names),
        offers=assignment.build_offers_table(model.names, model.reach, options.offers, pool),
    )


def _get_reference_day(
    dataset: SegmentDataset, model: SegmentModel, options: CustomerOptions
) -> int | None:
    """Return the day to which recency is counted, in days since 1970-01-01.

    Without `until`, it is no earlier than the fit's last day, so that a lapsed customer who is
    assigned alone does not get a recency of 0.
    """
    fitted_day = model.counting.last_day
    if options.until or fitted_day is None or dataset.last_day is None:
        return dataset.last_day
    return max(dataset.last_day, int(np.datetime64(fitted_day, "D").astype(int)))
