"""Describe segments by their rules, test rates and distinctive features."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tillwise.commands.drivers.dataset import DriversDataset
from tillwise.commands.drivers.evaluation import compute_design_effects, estimate_rate
from tillwise.commands.drivers.rules import Rule, RuleFinder, format_phrases, match_rule
from tillwise.commands.drivers.summary import OutcomeSegment, RateEstimate
from tillwise.features.inference import Feature
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.profiling.association import Association, rank_associations
from tillwise.profiling.characteristics import Characteristic, RowDescriber
from tillwise.profiling.dendrogram import DendrogramNode, truncate_dendrogram
from tillwise.profiling.naming import deduplicate_names, join_phrases
from tillwise.runtime.array_types import Array, Sparse

# A rule with a lower precision or recall is marked as approximate in its segment's name.
_MIN_RULE_FIDELITY = 0.6
_MAX_SAMPLE_VALUES = 5_000_000
_MIN_SAMPLE_SIZE = 20_000
_MAX_SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class OutcomeProfile:
    """Empty by default, as for segments that are not reliable."""

    segments: list[OutcomeSegment] = field(default_factory=list)
    associations: list[Association] = field(default_factory=list)
    dendrogram: list[DendrogramNode] = field(default_factory=list)


def profile_segments(
    dataset: DriversDataset,
    labels: Array,
    test_counts: Array,
    overall: RateEstimate,
    linkage_matrix: Array | None,
    row_items: Array,
) -> OutcomeProfile:
    """Describe the segments, rank the features, and name the top of the linkage tree.

    `labels` and `row_items` have shape (n_rows,), with NO_INDEX for ineligible rows.
    `test_counts` has shape (n_segments, n_classes).
    """
    rows = dataset.eligible_rows
    finder = RuleFinder.from_features(dataset.features, rows)
    segments = _describe_segments(dataset, finder, labels, test_counts, overall)
    associations = rank_associations(
        [feature.select_rows(rows) for feature in dataset.features + dataset.split_features],
        labels[rows],
    )
    if linkage_matrix is None:
        return OutcomeProfile(segments, associations)
    names = [segment.name for segment in segments]
    dendrogram = truncate_dendrogram(
        linkage_matrix, row_items, labels, names, partial(_name_groups, finder)
    )
    return OutcomeProfile(segments, associations, dendrogram)


def _describe_segments(
    dataset: DriversDataset,
    finder: RuleFinder,
    labels: Array,
    test_counts: Array,
    overall: RateEstimate,
) -> list[OutcomeSegment]:
    rows = dataset.eligible_rows
    eligible_labels = labels[rows]
    characteristics = _find_characteristics(dataset.features, labels, rows, len(test_counts))
    design_effects = compute_design_effects(
        labels[dataset.test_rows],
        dataset.target.codes[dataset.test_rows],
        dataset.entities[dataset.test_rows],
        len(test_counts),
        within_segments=True,
    )
    segments = []
    for label, class_counts in enumerate(test_counts):
        rule = finder.find_rule(labels[finder.rows] == label)
        is_member, is_match = eligible_labels == label, match_rule(rule, rows)
        size, true_positives = int(is_member.sum()), int(np.count_nonzero(is_member & is_match))
        precision, recall = true_positives / max(int(is_match.sum()), 1), true_positives / size
        prefix = "Roughly: " if rule and min(precision, recall) < _MIN_RULE_FIDELITY else ""
        holdout = estimate_rate(
            int(class_counts[dataset.target.positive_class]),
            int(class_counts.sum()),
            float(design_effects[label]),
        )
        lift = holdout.rate / overall.rate if holdout.rate is not None and overall.rate else None
        segments.append(
            OutcomeSegment(
                segment=label + 1,
                name=prefix + _format_name(rule),
                row_count=size,
                share=size / len(rows),
                holdout=holdout,
                lift=lift,
                class_counts=class_counts.tolist(),
                rule=" and ".join(map(str, rule)),
                precision=precision,
                coverage=recall,
                characteristics=characteristics[label],
            )
        )
    names = deduplicate_names([segment.name for segment in segments])
    return [replace(segment, name=name) for segment, name in zip(segments, names, strict=True)]


def _find_characteristics(
    features: list[Feature], labels: Array, rows: Array, n_segments: int
) -> list[list[Characteristic]]:
    """Find each segment's distinctive values on a systematic sample of `rows`."""
    sample_size = np.clip(_MAX_SAMPLE_VALUES // len(features), _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE)
    sample_rows = rows[:: 1 + len(rows) // sample_size]
    describer = RowDescriber([feature.select_rows(sample_rows) for feature in features])
    return describer.find_characteristics(make_indicator_matrix(labels[sample_rows], n_segments))


def _name_groups(finder: RuleFinder, groups: Sparse) -> list[str]:
    """Name each group by its rule. `groups` is an indicator matrix of shape (n_groups, n_rows)."""
    indicators = groups[:, finder.rows].toarray()
    return [_format_name(finder.find_rule(indicator > 0)) for indicator in indicators]


def _format_name(rule: Rule) -> str:
    return (
        join_phrases(format_phrases(rule), max_length=90, capitalise=False) if rule else "The rest"
    )
