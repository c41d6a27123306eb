"""Translate the options of `segment` into a factorization config that the data can support."""

from dataclasses import replace

import numpy as np

from tillwise.commands.segment.dataset import SegmentDataset
from tillwise.commands.segment.options import SegmentOptions
from tillwise.errors import InputError, format_option
from tillwise.factorization.config import NMFConfig
from tillwise.factorization.dispersion import has_excess_repeats
from tillwise.factorization.feature_space import FeatureSpace
from tillwise.options import MAX_SEGMENTS
from tillwise.runtime.array_types import Sparse
from tillwise.runtime.memory import require_memory
from tillwise.runtime.thread_pool import ThreadPool

# Used only if there are too few customers to search.
_MAX_UNTESTED_SEGMENTS = 8
_MIN_CUSTOMERS_PER_SEGMENT = 5


def resolve_method(options: SegmentOptions) -> SegmentOptions:
    """Fill in what other options imply of `learn_from` and `repeats`, or raise `InputError`."""
    is_kl = options.loss != "euclidean"
    if options.learn_from == "core" and not is_kl:
        raise InputError(
            f"{format_option('learn_from', 'core')} needs {format_option('loss', 'kl')}, "
            f"got {format_option('loss', options.loss)}."
        )
    if options.repeats == "discounted" and options.count == "amount":
        raise InputError(
            f"{format_option('repeats', 'discounted')} applies to purchases, not to "
            f"{format_option('count', 'amount')}."
        )
    return replace(
        options,
        learn_from=options.learn_from or ("core" if is_kl else "all"),
        repeats=options.repeats or (None if is_kl and not options.count else "full"),
    )


def build_feature_space(
    dataset: SegmentDataset, options: SegmentOptions, pool: ThreadPool
) -> FeatureSpace:
    """Return the columns to fit on and those to score on."""
    sample = dataset.sample.inputs
    return FeatureSpace.from_sample(
        sample,
        dataset.catalog.encode_categories(dataset.products),
        select_core=options.learn_from == "core",
        discount_repeats=options.repeats == "discounted"
        if options.repeats
        else has_excess_repeats(sample, pool),
    )


def build_nmf_config(dataset: SegmentDataset, options: SegmentOptions) -> NMFConfig:
    """Return the config, or raise `InputError` if the data or memory is too small for `k`."""
    n_segments = _resolve_segment_count(dataset.sample.inputs.identified, options)
    _check_memory(dataset, n_segments)
    group_weight = options.group_weight
    if group_weight is None and not dataset.groups.anonymous.nnz:
        # Without anonymous purchases, Y is a sum of rows of X and adds no information.
        group_weight = 0.0
    return NMFConfig(
        n_segments,
        options.loss or "kl",
        "auto" if group_weight is None else group_weight,
        "auto" if options.shrinkage is None else options.shrinkage,
        init="varimax" if options.learn_from == "core" else "nndsvda",
        seed=options.seed,
    )


def _resolve_segment_count(counts: Sparse, options: SegmentOptions) -> int:
    n_customers, n_products = counts.shape[0], int(np.count_nonzero(counts.sum(axis=0)))
    max_segments = min(n_customers, n_products, MAX_SEGMENTS)
    if options.k is None or options.k == "auto":
        n_supported = max(2, min(n_customers // _MIN_CUSTOMERS_PER_SEGMENT, n_products // 2))
        return min(_MAX_UNTESTED_SEGMENTS, max_segments, n_supported)
    if options.k > max_segments:
        subject, hint = format_option("k", options.k), f"Use at most {max_segments}."
        if options.start_from is not None:
            subject, hint = f"The model's {options.k}", "Refit on more data, or use assign."
        raise InputError(
            f"{subject} is more segments than the data can give: {n_customers:,} customers "
            f"bought {n_products:,} products. {hint}"
        )
    return int(options.k)


def _check_memory(dataset: SegmentDataset, n_segments: int) -> None:
    n_products, shards = len(dataset.products), dataset.customer_shards
    floats_per_segment = 20 * n_products
    if shards.is_local:
        floats_per_segment += (
            3 * len(shards) * n_products + 5 * dataset.input_summary.customer_count
        )
    hint = f"Ask for fewer segments, or analyse categories with {format_option('level')}."
    require_memory(8.0 * n_segments * floats_per_segment, f"{n_segments} segments", hint)
