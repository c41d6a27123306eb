"""The summary of `cluster`, which feeds summary.json, the report and the terminal."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tillwise.profiling.characteristics import Characteristic
from tillwise.profiling.dendrogram import DendrogramNode
from tillwise.serialization import INLINE, Key
from tillwise.transactions.summary import TransactionSummary


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    """Counts of the texts, table rows or products in the input."""

    total: Annotated[int, Key("rows")]
    distinct: Annotated[int, Key("distinct")]
    unassigned: Annotated[int, Key("unassigned")]


@dataclass(frozen=True, kw_only=True)
class TextInputSummary:
    """The input when a column of free text is clustered."""

    kind: Annotated[Literal["texts"], Key("kind")] = "texts"
    columns: Annotated[list[str], Key("columns")]
    features: Annotated[Literal["letters", "words"], Key("features")]
    files: Annotated[list[str], Key("files")]
    row_counts: Annotated[RowCounts, INLINE]


@dataclass(frozen=True, kw_only=True)
class RowInputSummary:
    """The input when table rows or embeddings are clustered."""

    kind: Annotated[Literal["rows"], Key("kind")] = "rows"
    columns: Annotated[list[str], Key("columns")]
    categorical_columns: Annotated[list[str], Key("categories")]
    drop_reasons: Annotated[dict[str, str], Key("set_aside")]
    """By header, for the columns that are not used as features."""
    features: Annotated[Literal["scaled", "embeddings"], Key("features")]
    files: Annotated[list[str], Key("files")]
    row_counts: Annotated[RowCounts, INLINE]


@dataclass(frozen=True, kw_only=True)
class ProductInputSummary:
    """The input when the products in transaction lines are clustered."""

    transactions: Annotated[TransactionSummary, INLINE]
    kind: Annotated[Literal["products"], Key("kind")] = "products"
    features: Annotated[Literal["buyers"], Key("features")] = "buyers"
    row_counts: Annotated[RowCounts, INLINE]

    @property
    def files(self) -> list[str]:
        return self.transactions.files


type InputSummary = TextInputSummary | RowInputSummary | ProductInputSummary


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """The settings that were applied, with defaults resolved."""

    cluster_count: Annotated[int, Key("k")]
    linkage: Annotated[str, Key("linkage")]
    metric: Annotated[str, Key("metric")]
    threshold: Annotated[float | None, Key("threshold")]
    seed: Annotated[int, Key("seed")]


@dataclass(frozen=True, kw_only=True)
class ClusterCountProposal:
    """The estimated number of clusters, and the silhouette scores behind it."""

    cluster_count: Annotated[int, Key("k")]
    silhouette: Annotated[float, Key("silhouette")]
    silhouettes: Annotated[list[tuple[int, float]], Key("silhouettes")]
    """The (cluster count, score) of every candidate, by ascending count."""


@dataclass(frozen=True, kw_only=True)
class Exemplar:
    """A typical member of a cluster."""

    row_number: Annotated[int, Key("row")]
    """One-based."""
    text: Annotated[str, Key("text")]
    copy_count: Annotated[int, Key("copies")]
    """The number of identical rows, including this one."""


@dataclass(frozen=True, kw_only=True)
class ClusterProfile:
    """The name, size, characteristics and exemplars of one cluster."""

    segment: Annotated[int, Key("segment")]
    """One-based, by descending size."""
    name: Annotated[str, Key("name")]
    row_count: Annotated[int, Key("rows")]
    share: Annotated[float, Key("share")]
    """The fraction of the assigned rows."""
    characteristics: Annotated[list[Characteristic], Key("marks")]
    exemplars: Annotated[list[Exemplar], Key("typical")]


@dataclass(frozen=True, kw_only=True)
class ClusterSummary:
    """Every value in the report of `cluster`."""

    input: Annotated[InputSummary, Key("input")]
    settings: Annotated[ClusterSettings, Key("settings")]
    proposal: Annotated[ClusterCountProposal | None, Key("proposal")]
    """None if `k` or `threshold` was given."""
    cut_height: Annotated[float | None, Key("cut_height")]
    """The height of the first merge above the cut, or None for a single cluster."""
    segments: Annotated[list[ClusterProfile], Key("segments")]
    tree: Annotated[list[DendrogramNode], Key("tree")]
    notes: Annotated[list[str], Key("notes")]
