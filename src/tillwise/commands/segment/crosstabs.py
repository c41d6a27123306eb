"""Cross-tabulate the segments with the groups, each group column and each attribute."""

from collections.abc import Iterator

import numpy as np

from tillwise.commands.segment.aggregates import SegmentAggregates
from tillwise.commands.segment.dataset import SegmentDataset
from tillwise.commands.segment.overrepresentation import CategoryCounts, Crosstab
from tillwise.features.privacy.rule import mask_contact_details
from tillwise.runtime.array_types import NO_INDEX
from tillwise.tables.headers import match_headers
from tillwise.transactions.loader import UNKNOWN_GROUP


def build_crosstabs(dataset: SegmentDataset, aggregates: SegmentAggregates) -> list[Crosstab]:
    """Return the crosstabs of the group columns, the groups and the attributes, in that order."""
    crosstabs: list[Crosstab] = []
    if len(dataset.groups.names) > 1:
        crosstabs += _build_group_column_crosstabs(dataset, aggregates.group_counts)
        crosstabs.append(_build_group_crosstab(dataset, aggregates.group_counts))
    columns = dataset.attributes.columns if dataset.attributes else {}
    for (header, column), counts in zip(columns.items(), aggregates.attribute_counts, strict=True):
        crosstabs.append(Crosstab.from_counts(header, column.categories.to_list(), counts))
    return crosstabs


def _build_group_crosstab(dataset: SegmentDataset, counts: CategoryCounts) -> Crosstab:
    groups = dataset.groups
    title = " / ".join(dataset.group_columns) or "Group"
    names = mask_contact_details(groups.names).to_list()
    is_unknown = groups.names.str.contains(UNKNOWN_GROUP, literal=True).to_numpy()
    if is_unknown.any():
        # Otherwise a segment with fewer missing values would be skewed toward every group.
        codes = np.where(is_unknown, NO_INDEX, np.arange(len(names)))
        counts = counts.merge_categories(codes, len(names))
    return Crosstab.from_counts(title, names, counts, groups.is_personal)


def _build_group_column_crosstabs(
    dataset: SegmentDataset, group_counts: CategoryCounts
) -> Iterator[Crosstab]:
    """Yield a crosstab for each of several group columns, unless it is also an attribute."""
    if len(dataset.group_columns) < 2:
        return
    attribute_headers = list(dataset.attributes.columns) if dataset.attributes else []
    for header, column in zip(dataset.group_columns, dataset.group_values, strict=True):
        n_categories = len(column.categories)
        if n_categories < 2 or match_headers(attribute_headers, header):
            continue
        counts = group_counts.merge_categories(column.codes, n_categories)
        is_personal = np.isin(np.arange(n_categories), column.codes[dataset.groups.is_personal])
        names = mask_contact_details(column.categories).to_list()
        yield Crosstab.from_counts(header, names, counts, is_personal)
