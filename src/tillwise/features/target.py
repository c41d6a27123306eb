"""Encode an outcome as class indices, for `drivers` and `OutcomeClustering` alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.features.conditions import evaluate_condition, is_condition
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.categorical import Categorical, take_with_fill
from tillwise.tables.parsing.common import normalize_strings
from tillwise.tables.parsing.numbers import match_numbers
from tillwise.tables.table import Table

MAX_CLASSES = 20
_AFFIRMATIVE_LABELS = ["yes", "y", "true", "t", "1", "+", "ja", "oui", "はい", "有", "あり"]


@dataclass(frozen=True)
class Target[Label]:
    name: str
    """The column's header, or the condition."""
    classes: list[Label]
    codes: Array
    """Shape (n_rows,): an index into `classes`, or NO_INDEX for a missing outcome."""
    positive_class: int
    """The index of the class of interest."""
    is_positive_explicit: bool
    """Whether the user named the positive class."""

    @classmethod
    def from_codes(cls, name: str, classes: list[Label], codes: Array, positive: object) -> Self:
        """Resolve `positive`, which is a class label or None for the default."""
        positive_class = _find_positive_class(classes, codes, positive)
        return cls(name, classes, codes, positive_class, positive is not None)


def read_target(table: Table, outcome: str, positive: object) -> tuple[str, Target[str]]:
    """Encode `outcome`, a column or a condition. Also return the header of the column it reads."""
    option = format_option("outcome")
    if not table.has_column(outcome) and is_condition(str(outcome)):
        header, condition = evaluate_condition(table, outcome, option)
        codes = np.nan_to_num(condition.values, nan=NO_INDEX).astype(int)
        return header, Target.from_codes(condition.name, ["no", "yes"], codes, positive)

    header = table.resolve_header(outcome, option)
    labels = table.parse_categorical(header)
    merged, modes = _merge_equivalent_labels(labels)
    classes = modes.to_series().to_list()
    is_numeric = match_numbers(labels.categories).all()
    has_fractions = is_numeric and merged.categories.str.contains(r"[.,]\d").any()
    if len(classes) > MAX_CLASSES or (has_fractions and len(classes) > 2):
        # The quotes keep a shell from reading > as a redirection.
        raise InputError(
            f"The outcome {header!r} has {len(classes):,} different values, and must be a few "
            f'classes. For an amount, give a condition: {option} "{header}>100".'
        )
    return header, Target.from_codes(header, classes, merged.codes.astype(int), positive)


def encode_labels(values: Array, is_missing: Array) -> tuple[Array, Array]:
    """Encode an array of labels by the same rules as a column, but keep their dtype.

    `values` holds the labels of the rows where `is_missing`, of shape (n_rows,), is False.
    Return the sorted classes, and each row's index into them or NO_INDEX.
    """
    codes = np.full(len(is_missing), NO_INDEX)
    unique_values, codes[~is_missing] = np.unique(values, return_inverse=True)
    spellings = pl.Series([str(value) for value in unique_values], dtype=pl.String)
    merged, modes = _merge_equivalent_labels(Categorical(codes, spellings))
    # Sort by value, as scikit-learn does, and not by spelling.
    class_indices, ranks = np.unique(modes.codes, return_inverse=True)
    return unique_values[class_indices], take_with_fill(ranks, merged.codes, NO_INDEX)


def require_two_classes(classes: Sequence[object], codes: Array) -> None:
    """Raise an InputError unless `codes` contains at least two classes."""
    is_missing = codes == NO_INDEX
    present = np.unique(codes[~is_missing])
    if len(present) < 2:
        content = f"only one class, {classes[present[0]]!r}" if len(present) else "no value"
        hint = " A blank or a dash counts as unknown, not as no." if is_missing.any() else ""
        raise InputError(f"The outcome has {content}. Include rows that turned out each way.{hint}")


def _merge_equivalent_labels(labels: Categorical) -> tuple[Categorical, Categorical]:
    """Return each row's normalized label, and each normalized label's most frequent spelling."""
    # Yes, yes and YES are one class, and N/A is missing. "None" is a class, as is "-" beside "+".
    lowercase = labels.categories.str.to_lowercase()
    is_literal = (lowercase == "none") | ("+" in lowercase)
    keys = lowercase.zip_with(is_literal, normalize_strings(labels.categories))
    if match_numbers(labels.categories).all():
        keys = keys.str.strip_suffix(".0")
    merged = labels.rename_categories(keys)
    return merged, labels.compute_mode_by(merged)


def _normalize_label(label: object) -> str:
    # A NaN among integer labels turns 1 into 1.0.
    return str(label).casefold().removesuffix(".0")


def _find_positive_class(classes: Sequence[object], codes: Array, requested: object) -> int:
    """Return the index of `requested`, or else of the affirmative class, or else of the rarest."""
    spellings = [_normalize_label(label) for label in classes]
    if requested is not None:
        if _normalize_label(requested) not in spellings:
            raise InputError(
                f"{format_option('positive')}: the outcome has no value {requested!r}. "
                f"It has: {', '.join(map(str, classes))}."
            )
        return spellings.index(_normalize_label(requested))
    if len(classes) == 2:
        for index, spelling in enumerate(spellings):
            if spelling in _AFFIRMATIVE_LABELS:
                return index
    return int(np.bincount(codes[codes != NO_INDEX], minlength=max(1, len(classes))).argmin())
