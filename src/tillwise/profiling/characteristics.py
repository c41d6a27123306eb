"""Find the characteristics that distinguish a group of rows from the whole data set."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Annotated, ClassVar, Protocol

import numpy as np
import polars as pl

from tillwise.features.inference import Feature
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.profiling.naming import join_phrases
from tillwise.runtime.array_types import Array, Sparse
from tillwise.serialization import Key

MAX_CHARACTERISTICS = 8

_MIN_EFFECT_SIZE = 0.2
_MAX_NAME_LENGTH = 60
_MAX_NAME_LABELS = 5
_MAX_FORMATTED_FEATURES = 4
_WITHHELD = "withheld"


@dataclass(frozen=True)
class Characteristic:
    """A distinctive term, feature value or product of a group."""

    label: Annotated[str, Key("label")]
    group_value: Annotated[float | str, Key("here")]
    """A share of the group or, for a numeric feature, the group's formatted median."""
    overall_value: Annotated[float | str | None, Key("overall")]
    """The same statistic over all rows, where it applies."""


class Describer(Protocol):
    """Describes groups of rows.

    In all methods, `groups` is a sparse membership indicator of shape (n_groups, n_rows).
    """

    quotes_rows: ClassVar[bool]
    """Whether `format_example` shows the row itself, rather than a summary of its group."""

    def find_characteristics(self, groups: Sparse) -> list[list[Characteristic]]:
        """Return the characteristics of each group, most distinctive first."""

    def name_groups(self, characteristics: list[list[Characteristic]], groups: Sparse) -> list[str]:
        """Return a name for each group, given the result of `find_characteristics`."""

    def format_example(
        self, row_index: int, members: Array, characteristics: list[Characteristic]
    ) -> str:
        """Format a typical member of a group, given the group's rows and characteristics."""


@dataclass(frozen=True)
class RowDescriber:
    """Describes groups of table rows by the features with the largest effect sizes.

    A feature's levels are its categories or, if it is numeric, 0 for low and 1 for high. Each
    feature contributes at most one characteristic to a group: its most overrepresented level.
    """

    quotes_rows: ClassVar[bool] = False

    features: list[Feature]

    def find_characteristics(self, groups: Sparse) -> list[list[Characteristic]]:
        effect_sizes, levels = zip(
            *(_compute_effect_sizes(feature, groups) for feature in self.features), strict=True
        )
        characteristics = []
        for group, group_effect_sizes in enumerate(np.column_stack(effect_sizes)):
            members = groups.indices[groups.indptr[group] : groups.indptr[group + 1]]
            top_indices = np.argsort(-group_effect_sizes, kind="stable")[:MAX_CHARACTERISTICS]
            characteristics.append(
                [
                    _build_characteristic(self.features[index], levels[index][group], members)
                    for index in top_indices
                    if group_effect_sizes[index] > _MIN_EFFECT_SIZE
                ]
            )
        return characteristics

    def name_groups(self, characteristics: list[list[Characteristic]], groups: Sparse) -> list[str]:
        return [
            self._name_group(group, groups.indices[start:stop])
            for group, (start, stop) in zip(characteristics, pairwise(groups.indptr), strict=True)
        ]

    def format_example(
        self, row_index: int, members: Array, characteristics: list[Characteristic]
    ) -> str:
        if not _has_enough_people(self.features[0], members):
            return f"Not shown for fewer than {MIN_PEOPLE} people"
        features = [
            self._levels_by_label[characteristic.label][0] for characteristic in characteristics
        ] or self.features
        return ", ".join(
            f"{feature.name} {_format_center(feature, members)}"
            for feature in features[:_MAX_FORMATTED_FEATURES]
        )

    def _name_group(self, characteristics: list[Characteristic], members: Array) -> str:
        """Join the labels that are true of most `members`, or else list a feature's categories."""
        levels = [self._levels_by_label[characteristic.label] for characteristic in characteristics]
        majority_labels = (
            _format_label(feature, level)
            for feature, level in levels
            if _compute_level_share(feature, level, members) > 0.5
        )
        if labels := list(islice(majority_labels, _MAX_NAME_LABELS)):
            return join_phrases(labels, _MAX_NAME_LENGTH)
        unions = (_format_union(feature, members) for feature, _ in levels if feature.categories)
        return join_phrases(list(islice(filter(None, unions), 1)), _MAX_NAME_LENGTH)

    @cached_property
    def _levels_by_label(self) -> dict[str, tuple[Feature, int]]:
        return {
            _format_label(feature, level): (feature, level)
            for feature in self.features
            for level in range(2 if feature.categories is None else len(feature.categories))
        }


def _has_enough_people(feature: Feature, rows: Array) -> bool:
    return len(rows if feature.people is None else np.unique(feature.people[rows])) >= MIN_PEOPLE


def _format_center(feature: Feature, rows: Array) -> str:
    """Format the median or mode of `rows`, unless too few people have a value."""
    rows = rows[~np.isnan(feature.values[rows])]
    if not _has_enough_people(feature, rows):
        return _WITHHELD if len(rows) else "missing"
    values = feature.values[rows]
    if feature.categories is None:
        return feature.format_value(float(np.median(values)))
    return feature.categories[np.bincount(values.astype(int)).argmax()]


def _compute_level_share(feature: Feature, level: int, members: Array) -> float:
    """Return the fraction of `members` with `level`. A number is high if it outranks most rows."""
    values = feature.values[members]
    if feature.categories is not None:
        return float(np.mean(values == level))
    sign = 1 if level else -1
    overall = sign * feature.values
    median = np.nanmedian(overall)
    includes_median = np.count_nonzero(overall < median) > np.count_nonzero(overall > median)
    return float(np.mean(sign * values >= median if includes_median else sign * values > median))


def _format_union(feature: Feature, members: Array) -> str:
    """List the most frequent categories of `members`, or return "" if a name cannot cover most."""
    values = feature.values[members]
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MAX_NAME_LABELS]
    for count in range(len(order), 1, -1):
        *first_labels, last_label = map(feature.format_value, codes[order[:count]])
        name = f"{feature.name}: {', '.join(first_labels)} or {last_label}"
        if len(name) <= _MAX_NAME_LENGTH and 2 * counts[order[:count]].sum() > len(members):
            return name
    return ""


def _format_label(feature: Feature, level: int) -> str:
    if feature.categories is not None:
        return f"{feature.name}: {feature.categories[level]}"
    adjectives = ("earlier", "later") if feature.is_date else ("low", "high")
    return f"{adjectives[level]} {feature.name}"


def _build_characteristic(feature: Feature, level: int, members: Array) -> Characteristic:
    def compute_statistic(rows: Array) -> float | str:
        if feature.categories is None:
            return _format_center(feature, rows)
        return float(np.mean(feature.values[rows] == level))

    return Characteristic(
        label=_format_label(feature, level),
        group_value=compute_statistic(members),
        overall_value=compute_statistic(np.arange(len(feature.values))),
    )


def _compute_effect_sizes(feature: Feature, groups: Sparse) -> tuple[Array, Array]:
    """Compute each group's standardized mean difference from all rows.

    Returns
    -------
    effect_sizes : ndarray of shape (n_groups,)
    levels : ndarray of shape (n_groups,)
        The level of `feature` that has this effect size.
    """
    sizes = np.maximum(groups.sum(axis=1), 1)
    if feature.categories is None:
        # Ranks stop one outlier from determining a group's mean.
        ranks = pl.Series(feature.values, nan_to_null=True).rank().to_numpy()
        z_scores = np.nan_to_num((ranks - np.nanmean(ranks)) / (np.nanstd(ranks) or 1))
        means = groups @ z_scores / sizes
        return np.abs(means), (means > 0).astype(int)
    codes = feature.to_categorical().codes
    one_hot = make_indicator_matrix(codes, len(feature.categories)).T
    overall_shares = one_hot.mean(axis=0)
    group_shares = (groups @ one_hot).toarray() / sizes[:, None]
    stds = np.sqrt(np.maximum(overall_shares * (1 - overall_shares), 0.1))
    effect_sizes = safe_divide(group_shares - overall_shares, stds)
    return effect_sizes.max(axis=1), effect_sizes.argmax(axis=1)
