"""Initialize a refit from the model given as `start_from`."""

from dataclasses import replace

import numpy as np

from tillwise.commands.segment.dataset import SegmentDataset
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.segment.options import SegmentOptions
from tillwise.errors import InputError, format_option
from tillwise.persistence.loader import load_model
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.categorical import get_indexer
from tillwise.transactions.columns import FittedReadSettings


def load_warm_start(
    options: SegmentOptions,
) -> tuple[SegmentModel, SegmentOptions, FittedReadSettings]:
    """Return the model, the options with its settings as defaults, and its read settings."""
    model = load_model(options.start_from)
    if not isinstance(model, SegmentModel):
        raise InputError(
            f"{format_option('start_from')} takes a model made by segment, "
            f"and this one is of {model.kind}."
        )
    n_segments, counting = len(model.names), model.counting
    if options.k not in (None, n_segments):
        raise InputError(
            f"A refit keeps the model's {n_segments} segments. "
            f"Leave out {format_option('k', options.k)}, or {format_option('start_from')}."
        )
    if options.level and options.level != counting.level:
        raise InputError(
            "A refit keeps the model's level of analysis. "
            f"Leave out {format_option('level', options.level)}."
        )
    options, fitted_settings = counting.apply_defaults(options, model.products)
    loss = options.loss or model.projector.loss
    options = replace(
        options,
        k=n_segments,
        loss=loss,
        learn_from=options.learn_from or (model.learn_from if loss == "kl" else None),
        repeats=options.repeats or ("discounted" if model.projector.discount else "full"),
        group=options.group or counting.groups,
    )
    return model, options, fitted_settings


def align_components(model: SegmentModel, dataset: SegmentDataset) -> Array:
    """Return the model's B reindexed to the dataset's products, with zeros for new products."""
    dataset.catalog.check_overlap(model.products)
    indices = get_indexer(model.products, dataset.products)
    return np.where(indices[:, None] == NO_INDEX, 0.0, model.projector.product_factors[indices])
