"""Keep the personal values of conditions, such as ``email!=ADDRESS``, out of shareable files."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tillwise.errors import format_option
from tillwise.features.conditions import evaluate_condition, parse_literal, split_condition
from tillwise.features.inference import Feature, detect_feature_identifier, infer_feature
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.runtime.array_types import Array
from tillwise.tables.table import Table
from tillwise.transactions.anonymous_ids import digest_ids, is_digest, match_ids


@dataclass(frozen=True)
class ConditionMasker:
    """Replaces a literal that is an identifier, or that fewer than `MIN_PEOPLE` people share."""

    table: Table
    id_header: str | None
    people: Array | None
    """Shape (n_rows,): the person index of each row, or None if each row is a person."""

    def digest_condition(self, condition: str) -> str:
        """Return a validated `where` condition in the form that a model stores."""
        option = format_option("where")
        if (value := self._find_private_value(condition, option)) is None:
            return condition
        name, symbol, _ = split_condition(condition, option)
        (digest,) = digest_ids([value], salt_source=f"{name}:{len(self.table)}")
        return f"{name}{symbol}{digest}"

    def evaluate_split(self, condition: str, number: int) -> Feature:
        """Evaluate a `split` condition. `number` replaces a private literal in its name."""
        option = format_option("split")
        header, result = evaluate_condition(self.table, condition, option)
        if self._find_private_value(condition, option) is None:
            return result
        _, symbol, _ = split_condition(condition, option)
        return replace(result, name=f"{header}{symbol}[value {number}]")

    def _find_private_value(self, condition: str, option: str) -> str | None:
        """Return the literal in canonical form, or None if it may be published."""
        name, symbol, literal = split_condition(condition, option)
        if symbol[0] in "<>":
            return None
        feature = infer_feature(self.table, self.table.resolve_header(name, option))
        operand = parse_literal(feature, literal)
        rows = np.flatnonzero(feature.values == operand)
        person_count = len(rows if self.people is None else np.unique(self.people[rows]))
        is_identifier = feature.name == self.id_header or detect_feature_identifier(feature)
        if is_identifier or person_count < MIN_PEOPLE:
            return _format_exact_value(feature, operand)
        return None


def evaluate_saved_condition(table: Table, condition: str) -> Array:
    """Return the mask, of shape (n_rows,), of the rows that meet a model's `condition`."""
    option = f"the model's {format_option('where')}"
    name, symbol, literal = split_condition(condition, option)
    if not is_digest(literal):
        return np.asarray(evaluate_condition(table, condition, option, lenient=True)[1].values == 1)
    feature = infer_feature(table, table.resolve_header(name, option))
    is_present = ~np.isnan(feature.values)
    values = np.unique(feature.values[is_present])
    strings = pl.Series([_format_exact_value(feature, value) for value in values], dtype=pl.String)
    is_equal = np.isin(feature.values, values[match_ids(strings, [literal]).to_numpy()])
    return np.asarray(is_present & ~is_equal if symbol == "!=" else is_equal)


def _format_exact_value(feature: Feature, value: float) -> str:
    if feature.categories is not None or feature.is_date:
        return feature.format_value(value)
    return np.format_float_positional(value, trim="-")
