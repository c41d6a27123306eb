"""The sentences of `drivers`, for the terminal and the report."""

from tillwise.commands.drivers.summary import (
    FitSettings,
    GainsPoint,
    HoldoutEvaluation,
    InputSummary,
    LeakageWarning,
    RateEstimate,
)
from tillwise.report.formatting import format_count, format_percent

# With fewer test rows on either side, a negative result is attributed to the sample size.
_MIN_CONCLUSIVE_CLASS_SIZE = 15


def format_interval(estimate: RateEstimate) -> str:
    if not estimate.row_count:
        return "–"
    return f"{format_percent(estimate.low)} to {format_percent(estimate.high)}"


def format_lift(lift: float | None) -> str:
    return "–" if lift is None else f"{lift:.1f}×"


def describe_coverage(inputs: InputSummary) -> str:
    """Return how the rows were used and grouped."""
    excluded_counts = {
        "were not eligible": inputs.row_count - inputs.eligible_count,
        "had no outcome": inputs.unlabeled_count,
        "were copies": inputs.duplicate_count,
    }
    excluded = "".join(
        f", {count:,} {reason}" for reason, count in excluded_counts.items() if count
    )
    grouping = ""
    if inputs.entity_headers:
        grouping = (
            f"Rows with the same {', '.join(inputs.entity_headers)} count as one entity, and "
            f"{inputs.test_entity_count:,} of {inputs.entity_count:,} entities were held out. "
        )
    return (
        f"{grouping}Of {format_count(inputs.row_count, 'row')}{excluded}, {inputs.train_count:,} "
        f"were learned from and {inputs.test_count:,} were held out as a test."
    )


def describe_evaluation(inputs: InputSummary, evaluation: HoldoutEvaluation) -> str:
    """Return one sentence on whether the segments predict the outcome."""
    overall, event = evaluation.overall, f"{inputs.outcome} = {inputs.positive_label}"
    if evaluation.is_reliable:
        return (
            f"Of those, {format_percent(overall.rate)} have {event}, and the segments "
            f"differ beyond chance (AUC {evaluation.auc:.2f}; 0.5 is chance)."
        )
    negative_count = overall.row_count - overall.positive_count
    entities_per_row = inputs.test_entity_count / max(overall.row_count, 1)
    if min(overall.positive_count, negative_count) * entities_per_row < _MIN_CONCLUSIVE_CLASS_SIZE:
        counts = f"{overall.positive_count:,} of {overall.row_count:,} held-out rows"
        reason = f"with {event} in {counts}, there are too few rows to tell"
    else:
        reason = f"these columns do not predict {inputs.outcome} on the held-out rows"
    return f"No reliable structure was found, so no segments are offered: {reason}."


def describe_gains(gains: list[GainsPoint]) -> str:
    """Describe the point of the gains curve that is furthest above the diagonal."""
    margins = [positive_share - row_share for _, row_share, positive_share in gains]
    index = margins.index(max(margins))
    _, row_share, positive_share = gains[index]
    return (
        f"The likeliest {format_count(index + 1, 'segment')}, with {format_percent(row_share)} of "
        f"the rows, would reach {format_percent(positive_share)}."
    )


def describe_leakage(warnings: list[LeakageWarning]) -> list[str]:
    sentences = []
    for warning in warnings:
        evidence = f"AUC {warning.auc:.2f} alone"
        if warning.is_by_presence:
            evidence = "whether it is filled implies the outcome"
        if warning.is_set_aside:
            sentence = (
                f"gives the outcome away ({evidence}), so it was set aside. "
                "If it is known before the outcome, bring it back with --keep."
            )
        elif warning.is_certain:
            sentence = f"gives the outcome away ({evidence}), and is used because of --keep."
        else:
            sentence = (
                f"predicts the outcome far better than any other column ({evidence}). "
                "If it is known only afterwards, leave it out with --ignore."
            )
        sentences.append(f"{warning.column!r} {sentence}")
    return sentences


def build_fit_notes(settings: FitSettings, requested_count: int | None) -> list[str]:
    """Return the notes on sampling, and on finding fewer segments than `requested_count`."""
    notes = []
    if settings.is_sampled:
        notes.append(
            f"The tree was built on a sample of {settings.item_count:,} distinct rows, "
            "and the other rows were assigned to its nearest branch."
        )
    if requested_count is not None and settings.segment_count < requested_count:
        notes.append(
            f"The outcome tells only {settings.segment_count} kinds of row apart, "
            f"not {requested_count}."
        )
    return notes


def describe_missing_model(has_custom_classifier: bool) -> str:
    reason = "another library's classifier" if has_custom_classifier else "subset rows alone"
    return f"No model is saved for a similarity learned with {reason}."
