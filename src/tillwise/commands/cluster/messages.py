"""Sentences that the terminal output and the report of `cluster` share."""

from tillwise.commands.cluster.summary import (
    ClusterCountProposal,
    InputSummary,
    ProductInputSummary,
    RowInputSummary,
    TextInputSummary,
)
from tillwise.report.input_messages import describe_feature_columns, describe_role_columns

_FEATURE_DESCRIPTIONS = {
    "letters": "Texts were compared by their runs of letters.",
    "words": "Texts were compared by the TF-IDF of their words.",
    "scaled": "Each column was scaled to have an equal say.",
    "embeddings": "The rows were taken as embeddings, and compared by direction.",
    "buyers": "Products were compared by who buys them more often than expected.",
}
_MIN_STRONG_SILHOUETTE = 0.5
_MIN_MODERATE_SILHOUETTE = 0.2


def describe_features(input_summary: InputSummary) -> str:
    """Return a sentence on how the input was vectorized."""
    return _FEATURE_DESCRIPTIONS[input_summary.features]


def describe_columns(input_summary: InputSummary) -> str:
    """Return the columns that were used, and any that were dropped."""
    match input_summary:
        case TextInputSummary():
            return describe_feature_columns(input_summary.columns, {})
        case RowInputSummary():
            return describe_feature_columns(input_summary.columns, input_summary.drop_reasons)
        case ProductInputSummary():
            return describe_role_columns(input_summary.transactions.columns)


def describe_coverage(input_summary: InputSummary) -> str:
    """Return a sentence with the total, distinct and unassigned row counts."""
    counts = input_summary.row_counts
    sentence = f"{counts.total:,} {input_summary.kind}"
    if counts.distinct < counts.total - counts.unassigned:
        sentence += f", {counts.distinct:,} of them distinct"
    if counts.unassigned:
        is_products = isinstance(input_summary, ProductInputSummary)
        reason = "had no identified buyer" if is_products else "were empty"
        sentence += f"; {counts.unassigned:,} {reason} and are in no cluster"
    return f"{sentence}."


def describe_proposal(proposal: ClusterCountProposal | None) -> str:
    """Return why the cluster count was proposed, or an empty string if the user set it."""
    if proposal is None:
        return ""
    if not proposal.silhouettes:
        return "They are too few to group further."
    max_cluster_count, _ = proposal.silhouettes[-1]
    return (
        f"{proposal.cluster_count} clusters are proposed, because of 2 to {max_cluster_count} "
        "that cut best combines a jump in the tree with separation "
        f"(silhouette {proposal.silhouette:.2f}, where 1 is perfect). "
        f"{_describe_separation(proposal.silhouette)}"
    )


def _describe_separation(silhouette: float) -> str:
    if silhouette >= _MIN_STRONG_SILHOUETTE:
        return "The clusters are well apart."
    if silhouette >= _MIN_MODERATE_SILHOUETTE:
        return "The clusters are real but overlap."
    return "That is weak: they shade into each other, so pick the -k that suits your purpose."
