"""Parse and evaluate conditions such as ``age>=40`` or ``Contract=Two year``."""

import operator
import re

import numpy as np

from tillwise.errors import InputError
from tillwise.features.inference import Feature, infer_feature
from tillwise.tables.table import Table

# Two-character symbols come first, so that the pattern prefers them.
OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_CONDITION_PATTERN = re.compile(rf"\s*(.+?)\s*({'|'.join(OPERATORS)})\s*['\"]?(.+?)['\"]?\s*")
_MAX_EXAMPLES = 8


def is_condition(text: str) -> bool:
    """Return whether `text` has the syntax of a condition."""
    return bool(_CONDITION_PATTERN.fullmatch(text))


def split_condition(condition: str, option: str) -> tuple[str, str, str]:
    """Return the column name, operator symbol and literal, or raise an error citing `option`."""
    if not (match := _CONDITION_PATTERN.fullmatch(condition)):
        raise InputError(f"{option} {condition!r} is not a condition such as age>=40 or plan=gold.")
    name, symbol, literal = match.groups()
    if re.search(r" (and|or) .*[<>=]", literal):
        raise InputError(
            f"{option} takes one condition, got {condition!r}. Repeat the option to give more."
        )
    return name, symbol, literal


def evaluate_condition(
    table: Table, condition: str, option: str, lenient: bool = False
) -> tuple[str, Feature]:
    """Evaluate `condition` on each row of `table`.

    Parameters
    ----------
    table : Table
        The table that contains the condition's column.
    condition : str
        A column name, a comparison operator and a literal.
    option : str
        The option that supplied `condition`, from `format_option`, for error messages.
    lenient : bool, default=False
        Whether `condition` was already validated on the training data. `table` may then have too
        few rows to contain the literal's category, or to be inferred as numeric.

    Returns
    -------
    header : str
        The header of the condition's column.
    result : Feature
        A feature with the categories "no" and "yes", missing where the column is missing.
    """
    name, symbol, literal = split_condition(condition, option)
    feature = infer_feature(table, table.resolve_header(name, option))
    if feature.categories and symbol[0] in "<>":
        if not lenient:
            raise InputError(
                f"{option} {condition!r}: {feature.name!r} is a category, so use = or !=."
            )
        feature = Feature(feature.name, table.parse_numbers(feature.name))
    try:
        operand = parse_literal(feature, literal)
    except ValueError:
        if not lenient:
            examples = map(feature.format_value, np.unique(feature.values)[:_MAX_EXAMPLES])
            raise InputError(
                f"{option} {condition!r}: {feature.name!r} has values like {', '.join(examples)}."
            ) from None
        operand = np.nan
    is_satisfied = OPERATORS[symbol](feature.values, operand)
    values = np.where(np.isnan(feature.values), np.nan, is_satisfied)
    return feature.name, Feature(f"{feature.name}{symbol}{literal}", values, ["no", "yes"])


def parse_literal(feature: Feature, literal: str) -> float:
    """Encode `literal` like ``feature.values``, or raise `ValueError`."""
    if feature.categories is None:
        return float(np.datetime64(literal, "D").astype(int)) if feature.is_date else float(literal)
    if literal in feature.categories:
        return feature.categories.index(literal)
    return [category.casefold() for category in feature.categories].index(literal.casefold())
