"""Render a report from a Jinja template. All text from the user's files is escaped."""

from collections.abc import Mapping
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from tillwise.report import formatting, input_messages
from tillwise.report.dendrogram import layout_dendrogram

# Paul Tol's muted scheme, which stays distinct under colour blindness, then four more dark ones.
_COLOURS = (
    *("#332288", "#117733", "#cc6677", "#2e8fc0", "#882255", "#999933", "#44aa99", "#aa4499"),
    *("#c25a1e", "#4466aa", "#667700", "#666666"),
)


def render_report(template: str, context: Mapping[str, object]) -> str:
    """Render `template`, a path below `commands/` such as "track/report.html"."""
    return _create_environment().get_template(template).render(context)


@cache
def _create_environment() -> Environment:
    loaders = [PackageLoader("tillwise.report"), PackageLoader("tillwise", "commands")]
    environment = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=formatting.format_percent,
        number=formatting.format_number,
        money=formatting.format_money,
    )
    environment.globals.update(
        describe_feature_columns=input_messages.describe_feature_columns,
        describe_line_coverage=input_messages.describe_line_coverage,
        describe_role_columns=input_messages.describe_role_columns,
        describe_unseen_products=input_messages.describe_unseen_products,
        format_count=formatting.format_count,
        format_ratio=formatting.format_ratio,
        get_colour=_get_colour,
        layout_dendrogram=layout_dendrogram,
    )
    return environment


def _get_colour(segment: int) -> str:
    return _COLOURS[(segment - 1) % len(_COLOURS)]
