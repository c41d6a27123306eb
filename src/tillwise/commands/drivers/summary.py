"""The summary of `drivers`: the typed form of its summary.json."""

from dataclasses import dataclass
from typing import Annotated

from tillwise.profiling.association import Association
from tillwise.profiling.characteristics import Characteristic
from tillwise.profiling.dendrogram import DendrogramNode
from tillwise.serialization import Key

type GainsPoint = tuple[int, float, float]
"""A segment's number, with the cumulative shares of the rows and of the positive rows."""


@dataclass(frozen=True, kw_only=True)
class InputSummary:
    files: Annotated[tuple[str, ...], Key("files")]
    row_count: Annotated[int, Key("rows")]
    eligible_count: Annotated[int, Key("eligible")]
    unlabeled_count: Annotated[int, Key("no_outcome")]
    duplicate_count: Annotated[int, Key("copies")]
    train_count: Annotated[int, Key("learned_from")]
    test_count: Annotated[int, Key("held_out")]
    entity_count: Annotated[int, Key("entities")]
    """Among the training and test rows."""
    test_entity_count: Annotated[int, Key("held_out_entities")]
    entity_headers: Annotated[list[str], Key("entity_columns")]
    """The columns by which rows were grouped. Empty if each row is its own entity."""
    outcome: Annotated[str, Key("outcome")]
    classes: Annotated[list[str], Key("classes")]
    positive_label: Annotated[str, Key("positive")]
    feature_names: Annotated[list[str], Key("columns")]
    categorical_names: Annotated[list[str], Key("categories")]
    drop_reasons: Annotated[dict[str, str], Key("set_aside")]


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    n_subsets: Annotated[int, Key("subsets")]
    sampling: Annotated[str, Key("sampling")]
    confidence: Annotated[float, Key("confidence")]
    agreement: Annotated[str, Key("agreement")]
    scored: Annotated[str, Key("scored")]
    focus: Annotated[str, Key("focus")]
    linkage: Annotated[str, Key("linkage")]
    subset_size_range: Annotated[list[int], Key("subset_size")]
    """The smallest and the largest size, or one size if they are equal."""
    classifier: Annotated[str, Key("classifier")]
    item_count: Annotated[int, Key("clustered")]
    """The number of distinct rows that were clustered."""
    is_sampled: Annotated[bool, Key("sampled")]
    seed: Annotated[int, Key("seed")]
    segment_count: Annotated[int, Key("k")]
    is_segment_count_selected: Annotated[bool, Key("k_chosen")]


@dataclass(frozen=True)
class RateEstimate:
    """The rate of the positive class with its 95% Wilson interval, or None if there are no rows."""

    row_count: Annotated[int, Key("rows")]
    positive_count: Annotated[int, Key("positives")]
    rate: Annotated[float | None, Key("rate")]
    low: Annotated[float | None, Key("low")]
    high: Annotated[float | None, Key("high")]


@dataclass(frozen=True, kw_only=True)
class HoldoutEvaluation:
    """How well the segments predict the outcome of the test rows."""

    is_reliable: Annotated[bool, Key("reliable")]
    p_value: Annotated[float, Key("p_value")]
    auc: Annotated[float, Key("auc")]
    overall: Annotated[RateEstimate, Key("overall")]
    gains: Annotated[list[GainsPoint], Key("gains")]
    """By descending training rate. Empty unless the segments are reliable."""


@dataclass(frozen=True)
class LeakageWarning:
    column: Annotated[str, Key("column")]
    auc: Annotated[float, Key("auc")]
    is_certain: Annotated[bool, Key("certain")]
    is_set_aside: Annotated[bool, Key("set_aside")] = False
    is_by_presence: Annotated[bool, Key("by_presence")] = False
    """Whether the column's being filled, or empty, implies the outcome."""


@dataclass(frozen=True, kw_only=True)
class OutcomeSegment:
    segment: Annotated[int, Key("segment")]
    """The segment's number, from 1."""
    name: Annotated[str, Key("name")]
    row_count: Annotated[int, Key("rows")]
    share: Annotated[float, Key("share")]
    holdout: Annotated[RateEstimate, Key("held_out")]
    lift: Annotated[float | None, Key("lift")]
    class_counts: Annotated[list[int], Key("class_counts")]
    """Among the segment's test rows."""
    rule: Annotated[str, Key("rule")]
    precision: Annotated[float, Key("precision")]
    coverage: Annotated[float, Key("coverage")]
    """The rule's recall."""
    characteristics: Annotated[list[Characteristic], Key("marks")]


@dataclass(frozen=True, kw_only=True)
class DriversSummary:
    input: Annotated[InputSummary, Key("input")]
    settings: Annotated[FitSettings, Key("settings")]
    evaluation: Annotated[HoldoutEvaluation, Key("verdict")]
    leakage_warnings: Annotated[list[LeakageWarning], Key("giveaways")]
    segments: Annotated[list[OutcomeSegment], Key("segments")]
    associations: Annotated[list[Association], Key("relevance")]
    tree: Annotated[list[DendrogramNode], Key("tree")]
    notes: Annotated[list[str], Key("notes")]
