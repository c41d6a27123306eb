"""Conditions on transaction lines. The literal decides the type, so no batch can change it."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.features.conditions import OPERATORS, split_condition
from tillwise.runtime.array_types import Array
from tillwise.tables.parsing.numbers import match_numbers
from tillwise.tables.parsing.strings import convert_to_strings
from tillwise.tables.table import Table

_DATE_PATTERN = r"\d{4}-\d\d-\d\d"
_NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)"
# Codes that look like numbers: 007, 12E3, and ids with more digits than a float64 holds.
_CODE_PATTERN = r"^[-+]?0\d|\d[eE]\d|^\d{16}"
_MAX_EXAMPLES = 8


@dataclass(frozen=True)
class LineCondition:
    """A comparison of the column `header` with a literal, parsed from `text`."""

    header: str
    text: str
    symbol: str
    operand: np.datetime64 | float | str

    def evaluate(self, table: Table) -> Array:
        """Return the mask, of shape (n_rows,), of the lines that satisfy the condition.

        An empty cell satisfies only ``!=``.
        """
        compare = OPERATORS[self.symbol]
        if isinstance(self.operand, np.datetime64):
            mask = compare(table.parse_dates(self.header), self.operand)
        elif isinstance(self.operand, str):
            mask = compare(_match_literal(table, self.header, self.operand), True)
        else:
            mask = compare(table.parse_numbers(self.header), self.operand)
        return np.asarray(mask)


def parse_line_condition(text: str, sample: Table) -> LineCondition:
    """Parse a condition such as ``Store=North``, and validate it against the lines in `sample`."""
    option = format_option("where")
    name, symbol, literal = split_condition(text, option)
    header = sample.resolve_header(name, option)
    if re.fullmatch(_DATE_PATTERN, literal):
        try:
            return LineCondition(header, text, symbol, np.datetime64(literal, "D"))
        except ValueError:
            raise InputError(f"{option} {text!r}: {literal!r} is not a valid date.") from None
    if symbol[0] not in "<>":
        return LineCondition(header, text, symbol, literal)

    values = convert_to_strings(sample.get_unique_values(header)[0]).drop_nulls()
    is_number = match_numbers(values).drop_nulls()
    examples = ", ".join(values.sort().head(_MAX_EXAMPLES))
    if len(is_number) and not is_number.any():
        raise InputError(
            f"{option} {text!r}: {header!r} has values like {examples}, so use = or !=, "
            "or a date written as YYYY-MM-DD."
        )
    if not re.fullmatch(_NUMBER_PATTERN, literal):
        raise InputError(
            f"{option} {text!r}: {symbol} needs a number such as 9.5 or a date written as "
            f"YYYY-MM-DD, got {literal!r}."
        )
    return LineCondition(header, text, symbol, float(literal))


def _match_literal(table: Table, header: str, literal: str) -> Array:
    """Return the mask of the cells that equal `literal` as text or as a number."""
    values, inverse = table.get_unique_values(header)
    strings = convert_to_strings(values)
    is_equal = _fold_case(strings) == _fold_case(pl.Series([literal])).item()
    mask: Array = is_equal.fill_null(False).to_numpy()[inverse]
    if re.fullmatch(_NUMBER_PATTERN, literal) and not re.search(_CODE_PATTERN, literal):
        mask |= _parse_numeric_cells(table, header) == float(literal)
    return mask


def _parse_numeric_cells(table: Table, header: str) -> Array:
    """Parse a column as numbers, with NaN for the cells that are text or codes."""
    if table.is_numeric(header):
        return table.parse_numbers(header)
    chunks = []
    for chunk in table.chunks:
        strings = convert_to_strings(chunk.get_column(header))
        values = strings.unique()
        numbers = values.filter(match_numbers(values) & ~values.str.contains(_CODE_PATTERN))
        is_text = ~strings.is_in(numbers.implode()).fill_null(False)
        chunks.append(replace(chunk, frame=strings.set(is_text, None).to_frame()))
    return Table(chunks, [header], table.read_options, table.format_inference).parse_numbers(header)


def _fold_case(strings: pl.Series) -> pl.Series:
    # Upper case, unlike lower case, equates "ß" with "ss".
    return strings.str.normalize("NFKC").str.to_uppercase()
