"""The summaries of `assign`: one for customers, and one for rows, texts and products."""

from dataclasses import dataclass
from typing import Annotated

from tillwise.commands.segment.summary import SegmentationSummary
from tillwise.features.schema import UnseenRate
from tillwise.serialization import Key
from tillwise.transactions.catalog import UnseenShares


@dataclass(frozen=True, kw_only=True)
class Drift:
    """How the new data differs from the training data."""

    unseen_rates: Annotated[list[UnseenRate], Key("novelties")]
    """In descending order of their excess over the baseline."""
    size_shift: Annotated[float, Key("shift")]
    """The total variation distance between the new and the fitted segment shares."""
    refit_gain: Annotated[float | None, Key("refit_gain")]
    """The relative increase in a held-out purchase's probability after a trial refit."""
    has_enough_data: Annotated[bool, Key("judged")]
    needs_refit: Annotated[bool, Key("refit")]
    reasons: Annotated[list[str], Key("reasons")]


@dataclass(frozen=True, kw_only=True)
class AssignCustomersSummary(SegmentationSummary):
    """The contents of summary.json for a model of `segment`."""

    reference_day: Annotated[str | None, Key("recency_as_of")]
    """The day to which recency is counted, as YYYY-MM-DD. None without calendar dates."""
    unseen: Annotated[UnseenShares, Key("unseen")]
    drift: Annotated[Drift, Key("drift")]
    fitted_shares: Annotated[list[float], Key("fitted_shares")]
    notes: Annotated[list[str], Key("notes")]


@dataclass(frozen=True, kw_only=True)
class RowInputSummary:
    """The rows that were read."""

    files: Annotated[list[str], Key("files")]
    kind: Annotated[str, Key("kind")]
    """What a row is: "rows", "texts" or "products"."""
    row_count: Annotated[int, Key("rows")]
    unassigned_count: Annotated[int, Key("unassigned")]


@dataclass(frozen=True)
class RowSegment:
    """One segment's size in the new data and in the training data."""

    segment: Annotated[int, Key("segment")]
    name: Annotated[str, Key("name")]
    row_count: Annotated[int, Key("rows")]
    share: Annotated[float, Key("share")]
    fitted_share: Annotated[float, Key("fitted_share")]


@dataclass(frozen=True)
class OutcomeRowSegment(RowSegment):
    """A segment of a `drivers` model."""

    fitted_rate: Annotated[float | None, Key("fitted_rate")]
    """The event rate among the segment's held-out rows when the model was fitted."""


@dataclass(frozen=True, kw_only=True)
class AssignRowsSummary:
    """The contents of summary.json for a model of `drivers` or `cluster`."""

    input: Annotated[RowInputSummary, Key("input")]
    event: Annotated[str | None, Key("event")]
    """The outcome of a `drivers` model."""
    segments: Annotated[list[RowSegment], Key("segments")]
    drift: Annotated[Drift, Key("drift")]
    notes: Annotated[list[str], Key("notes")]


type AssignSummary = AssignCustomersSummary | AssignRowsSummary
