"""Sentences about the summary of `segment`, for the terminal and the report."""

from math import expm1

from tillwise.commands.segment.summary import SegmentSummary
from tillwise.report.formatting import format_count, format_percent


def describe_holdout(summary: SegmentSummary) -> str:
    """State whether the segments, and the anonymous purchases, improved held-out prediction."""
    holdout = summary.holdout
    if summary.candidates and len(summary.segments) == 1:
        return ""
    if holdout is None:
        return "No purchases were held out, so prediction was not tested."
    if holdout.beats_popularity:
        gain = format_percent(expm1(holdout.score - holdout.popularity_score))
        text = f"The segments made a held-out purchase {gain} likelier than overall popularity did."
    else:
        text = (
            "The segments predicted held-out purchases no better than overall popularity. "
            "Do not rely on them."
        )
    if not any(group.purchases and group.coverage < 1 for group in summary.groups):
        return text
    if holdout.totals_helped and holdout.score_without_totals is not None:
        gain = format_percent(expm1(holdout.score - holdout.score_without_totals))
        return f"{text} The anonymous sales improved that prediction by {gain}."
    return f"{text} The anonymous sales did not noticeably improve that prediction."


def describe_stability(summary: SegmentSummary) -> str:
    """State how many segments were reproduced in both halves of the customers."""
    grades = [segment.grade for segment in summary.segments]
    if summary.candidates and len(grades) == 1:
        return (
            "No segments were found: none both came back in two halves of the customers and "
            "predicted their purchases. More customers or a longer period may show some."
        )
    if None in grades:
        return "Stability cannot be tested: that takes two segments, and eight customers for each."
    n_stable, n_unstable = grades.count("stable"), grades.count("unstable")
    sentence = (
        f"{n_stable} of {len(grades)} segments came back clearly in both halves of the customers"
    )
    if not n_unstable:
        return f"{sentence}."
    hint = "" if summary.candidates or summary.changes else "; leave out -k for a steadier number"
    return f"{sentence}, and {n_unstable} did not come back. Do not build on those{hint}."


def describe_changes(summary: SegmentSummary) -> str:
    """State what a refit changed. Return an empty string for any other fit."""
    if summary.new_product_count is None:
        return ""
    changed = [
        f"{change.segment} ({change.status}, now {change.generated_name!r})"
        for change in summary.changes
        if change.status != "same"
    ]
    sentence = f"The refit took in {format_count(summary.new_product_count, 'new product')}."
    if not changed:
        return f"{sentence} Every segment is much the same as before."
    return f"{sentence} Check that these segments still suit their names: {', '.join(changed)}."


def describe_recommendations(summary: SegmentSummary) -> str:
    """State the recommendations' precision. Return an empty string if it was not evaluated."""
    scores = summary.recommendations
    if scores is None:
        return ""
    return (
        f"Of {scores.offer_count} offers to each customer, {scores.precision:.1%} were bought in "
        f"held-out baskets, against {scores.popularity_precision:.1%} of the best sellers that "
        "they lacked."
    )
