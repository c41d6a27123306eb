"""Compare the segments of a refit with those of the model that it started from."""

import numpy as np

from tillwise.commands.segment.dataset import SegmentDataset
from tillwise.commands.segment.group_profile import normalize_shares
from tillwise.commands.segment.model import SegmentModel
from tillwise.commands.segment.profile import SegmentationProfile
from tillwise.commands.segment.summary import SegmentChange
from tillwise.factorization.stability import correlate_columns
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import remap_columns
from tillwise.runtime.array_types import NO_INDEX
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.tables.categorical import get_indexer

_MIN_CORRELATION_BY_STATUS = {"same": 0.9, "shifted": 0.7, "changed": -1.0}


def compare_models(
    previous: SegmentModel,
    current: SegmentModel,
    dataset: SegmentDataset,
    profile: SegmentationProfile,
    pool: ThreadPool,
) -> list[SegmentChange]:
    """Apply both models to the tuning sample, and return how each segment has changed."""
    counts, n_segments = dataset.sample.inputs.identified, len(profile.segments)
    known_counts = remap_columns(
        counts, get_indexer(previous.products, current.products), len(previous.products)
    )
    has_known = np.diff(known_counts.indptr) > 0
    previous_shares = normalize_shares(previous.projector.transform(known_counts[has_known], pool))
    current_shares = normalize_shares(current.projector.transform(counts[has_known], pool))
    correlations = correlate_columns(previous_shares, current_shares).diagonal()
    previous_segments = previous_shares.argmax(axis=1)
    is_retained = previous_segments == current_shares.argmax(axis=1)
    retention = safe_divide(
        np.bincount(previous_segments, is_retained, n_segments),
        np.bincount(previous_segments, minlength=n_segments),
    )
    return [
        SegmentChange(
            segment=segment.segment,
            # A single segment's shares are constant, so their correlation is undefined.
            status="same" if n_segments == 1 else _classify_change(correlations[index]),
            correlation=float(correlations[index]),
            retention=float(retention[index]),
            previous_share=previous.shares[index],
            generated_name=profile.generated_names[index],
            new_products=[
                top.label for top in segment.top_products if top.product not in previous.products
            ],
        )
        for index, segment in enumerate(profile.segments)
    ]


def count_new_products(previous: SegmentModel, current: SegmentModel) -> int:
    """Return the number of products that are in `current` and not in `previous`."""
    return int((get_indexer(previous.products, current.products) == NO_INDEX).sum())


def _classify_change(correlation: float) -> str:
    return next(
        status for status, minimum in _MIN_CORRELATION_BY_STATUS.items() if correlation >= minimum
    )
