"""Validate and convert the inputs of `OutcomeClustering`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d, validate_data

from tillwise.errors import InputError
from tillwise.features.target import MAX_CLASSES, encode_labels, require_two_classes
from tillwise.options import ReadOptions, ensure_list
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.readers.sources import read_table
from tillwise.tables.table import Table

# How None, NaN and pandas.NA print. Comparing the text avoids importing pandas.
_MISSING_SCALARS = ("None", "nan", "<NA>")


def validate_table(estimator: object, X: Any, *, reset: bool) -> Table:
    """Check `X` against `estimator` as scikit-learn does, and return it as a table."""
    if hasattr(X, "columns"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        X = validate_data(estimator, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")
        X = pl.DataFrame(X, [f"x{index}" for index in range(X.shape[1])], orient="row")
    return read_table(X, ReadOptions(), "X")


def validate_target(y: Any) -> tuple[Array, Array]:
    """Return the sorted classes of `y`, and each row's index into them or NO_INDEX."""
    if y is None:
        raise InputError("OutcomeClustering requires y to be passed, but the target y is None.")
    # Without the object dtype, a NaN in a list of strings would become the string "nan".
    y = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list) else None), warn=True)
    if y.dtype == object:
        is_missing = np.array(
            [not isinstance(label, str) and str(label) in _MISSING_SCALARS for label in y]
        )
    else:
        is_missing = y != y
    labels = np.array(y[~is_missing].tolist())
    if type_of_target(labels, raise_unknown=True) == "continuous":
        raise InputError(
            "Unknown label type: y is continuous. Convert it to classes, as y > 100 does."
        )
    classes, codes = encode_labels(labels, is_missing)
    max_classes = int(max(MAX_CLASSES, len(y) ** 0.5))
    if len(classes) > max_classes:
        raise InputError(f"y must have at most {max_classes:,} classes, got {len(classes):,}.")
    require_two_classes(classes.tolist(), codes)
    return classes, codes


def resolve_column_indices(headers: list[str], columns: object, parameter: str) -> list[int]:
    """Convert `columns`, the names or indices that were passed as `parameter`, to indices."""
    indices = []
    for column in ensure_list(columns):
        if column in headers:
            indices.append(headers.index(column))
        elif column in range(len(headers)):
            indices.append(int(column))
        else:
            raise InputError(
                f"{parameter}: X has no column {column!r}. It has: {', '.join(headers)}."
            )
    return indices


def reindex_subsets(subsets: Iterable[Array], codes: Array) -> list[Array]:
    """Convert each subset's indices into X to indices into the rows of X that have a class."""
    is_labeled = codes != NO_INDEX
    labeled_indices = np.cumsum(is_labeled) - 1
    reindexed = []
    for index, rows in enumerate(subsets):
        if not is_labeled[rows].all():
            raise InputError(f"sampling[{index}] contains a row with no outcome.")
        reindexed.append(labeled_indices[rows])
    return reindexed
