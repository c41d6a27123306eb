"""Load a table with an outcome, and split its eligible rows into training and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tillwise.commands.drivers.entities import find_entities
from tillwise.commands.drivers.leakage import detect_target_leakage
from tillwise.commands.drivers.options import DriversOptions
from tillwise.commands.drivers.private_conditions import ConditionMasker
from tillwise.commands.drivers.summary import InputSummary, LeakageWarning
from tillwise.errors import InputError, format_option
from tillwise.features.conditions import evaluate_condition
from tillwise.features.inference import (
    Feature,
    find_nonempty_rows,
    infer_features,
    read_id_column,
    read_passthrough_columns,
)
from tillwise.features.target import Target, read_target, require_two_classes
from tillwise.options import ReadOptions, Source, project_options
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.format_inference import ColumnFormats
from tillwise.tables.hashing import compute_stable_hashes
from tillwise.tables.metadata import InputMetadata
from tillwise.tables.readers.sources import read_table
from tillwise.tables.table import Table

# The fraction of rows that may equal another row by chance.
_MAX_CHANCE_DUPLICATE_RATE = 0.05
_ID_REASON = "an id that groups the rows"
_LEAKAGE_REASON = "gives the outcome away"


@dataclass(frozen=True, kw_only=True)
class DriversDataset:
    """The fields that end in `_rows` are sorted row indices."""

    features: list[Feature]
    split_features: list[Feature]
    """The conditions of the option `split`, which are reported but not trained on."""
    saved_conditions: list[str]
    """The conditions of the option `where`, as the model stores them."""
    target: Target[str]
    eligible_rows: Array
    train_rows: Array
    test_rows: Array
    entities: Array
    """Shape (n_rows,): the entity of each training or test row, and otherwise NO_INDEX."""
    leakage_warnings: list[LeakageWarning]
    query_rows: Array
    """The rows that the option `like` names."""
    id_columns: dict[str, pl.Series]
    passthrough_columns: dict[str, pl.Series]
    column_formats: ColumnFormats
    metadata: InputMetadata
    input_summary: InputSummary


def load_drivers_dataset(data: Source, options: DriversOptions) -> DriversDataset:
    """Read `data`, infer its features, and select the eligible, training and test rows."""
    progress.report_stage("Reading")
    table = read_table(data, project_options(options, ReadOptions))
    if options.outcome is None:
        raise InputError(
            f"Name the outcome's column with {format_option('outcome')}. {table.format_columns()}"
        )
    target_header, target = read_target(table, options.outcome, options.positive)
    id_columns = read_id_column(table, options.id)
    id_header = next(iter(id_columns), None)
    eligible_rows = _filter_rows(table, options.where)
    labeled_rows = eligible_rows[target.codes[eligible_rows] != NO_INDEX]
    require_two_classes(target.classes, target.codes[labeled_rows])

    ignored = [table.resolve_header(name, format_option("ignore")) for name in options.ignore]
    features, drop_reasons = infer_features(
        table, [target_header, *id_columns, *ignored], options.category, id_header
    )
    is_nonempty = find_nonempty_rows(features)
    eligible_rows = eligible_rows[is_nonempty[eligible_rows]]
    labeled_rows = labeled_rows[is_nonempty[labeled_rows]]
    masker = ConditionMasker(table, id_header, features[0].people)
    split_features = [
        masker.evaluate_split(condition, number)
        for number, condition in enumerate(options.split, 1)
    ]

    unique_rows = labeled_rows[~_detect_duplicates(features, target.codes, labeled_rows)]
    duplicate_count = len(labeled_rows) - len(unique_rows)
    metadata = table.metadata
    if duplicate_count:
        metadata = metadata.with_notes(
            f"{duplicate_count:,} rows are copies of others. They were assigned, but not counted."
        )
    kept_headers = [table.resolve_header(name, format_option("keep")) for name in options.keep]
    found = find_entities(
        table,
        features,
        unique_rows,
        target.codes[unique_rows] == target.positive_class,
        outcome_header=target_header,
        id_header=id_header,
        kept_headers=kept_headers,
    )
    entities = np.full(len(table), NO_INDEX)
    entities[unique_rows] = found.codes
    is_test = _draw_test_mask(found.codes, options.holdout, options.seed)
    train_rows, test_rows = unique_rows[~is_test], unique_rows[is_test]

    reasons = {feature.name: _ID_REASON for feature in features if feature.name in found.id_headers}
    warnings = detect_target_leakage(
        [feature for feature in features if feature.name not in reasons],
        target,
        train_rows,
        entities[train_rows],
        kept_headers,
    )
    reasons |= {warning.column: _LEAKAGE_REASON for warning in warnings if warning.is_set_aside}
    if reasons:
        features = _drop_features(features, reasons, table.name)
        is_nonempty = find_nonempty_rows(features)
        eligible_rows, labeled_rows, train_rows, test_rows = (
            rows[is_nonempty[rows]] for rows in (eligible_rows, labeled_rows, train_rows, test_rows)
        )
    if len(np.unique(target.codes[train_rows])) < 2:
        raise InputError(f"Too few rows have each value of {target.name!r} to hold any out.")
    train_entity_count, test_entity_count = (
        int(np.count_nonzero(np.bincount(entities[rows]))) for rows in (train_rows, test_rows)
    )

    return DriversDataset(
        features=features,
        split_features=split_features,
        saved_conditions=[masker.digest_condition(condition) for condition in options.where],
        target=target,
        eligible_rows=eligible_rows,
        train_rows=train_rows,
        test_rows=test_rows,
        entities=entities,
        leakage_warnings=warnings,
        query_rows=_find_query_rows(id_columns, len(table), options.like),
        id_columns=id_columns,
        passthrough_columns=read_passthrough_columns(table, options.carry),
        column_formats=table.get_formats(),
        metadata=metadata,
        input_summary=InputSummary(
            files=metadata.files,
            row_count=len(table),
            eligible_count=len(eligible_rows),
            unlabeled_count=len(eligible_rows) - len(labeled_rows),
            duplicate_count=duplicate_count,
            train_count=len(train_rows),
            test_count=len(test_rows),
            entity_count=train_entity_count + test_entity_count,
            test_entity_count=test_entity_count,
            entity_headers=found.key_headers,
            outcome=target.name,
            classes=target.classes,
            positive_label=target.classes[target.positive_class],
            feature_names=[feature.name for feature in features],
            categorical_names=[feature.name for feature in features if feature.categories],
            drop_reasons=drop_reasons | reasons,
        ),
    )


def _filter_rows(table: Table, conditions: Sequence[str]) -> Array:
    """Return the indices of the rows that meet every condition."""
    rows, option = np.arange(len(table)), format_option("where")
    for condition in conditions:
        rows = rows[evaluate_condition(table, condition, option)[1].values[rows] == 1]
        if not len(rows):
            raise InputError(f"No row is left after {option} {condition!r}.")
    return rows


def _detect_duplicates(features: list[Feature], codes: Array, rows: Array) -> Array:
    """Mark the `rows` that copy an earlier one, as after a faulty join.

    Such copies would leak training rows into the test set. None is marked if equal rows are
    likely by chance, as with a few coarse columns, or if any of them differ in their class.
    """
    # Hashing by column is faster than `find_first_duplicates`, which needs a row-major copy.
    hashes, expected_matches = np.zeros(len(rows), np.uint64), float(len(rows))
    for feature in features:
        column = pl.Series(feature.values[rows])
        hashes = compute_stable_hashes(feature.values[rows], seed=hashes)
        counts = column.gather_every(1 + len(rows) // 20_000).unique_counts().to_numpy()
        expected_matches *= float(((counts / counts.sum()) ** 2).sum())
    _, first_indices, groups = np.unique(hashes, return_index=True, return_inverse=True)
    originals = first_indices[groups]
    is_duplicate: Array = originals != np.arange(len(rows))
    have_same_class = (codes[rows] == codes[rows[originals]]).all()
    if have_same_class and expected_matches < _MAX_CHANCE_DUPLICATE_RATE < is_duplicate.mean():
        return is_duplicate
    return np.zeros(len(rows), bool)


def _draw_test_mask(entities: Array, test_fraction: float, seed: int) -> Array:
    """Mark the rows of a random `test_fraction` of the `entities`, which are consecutive codes."""
    entity_count = int(entities.max()) + 1
    ranks = np.random.default_rng(seed).permutation(entity_count)
    is_test: Array = ranks[entities] < int(test_fraction * entity_count)
    return is_test


def _drop_features(
    features: list[Feature], reasons: dict[str, str], table_name: str
) -> list[Feature]:
    """Remove the features that `reasons` names, or raise an InputError if none would be left."""
    remaining = [feature for feature in features if feature.name not in reasons]
    if not remaining:
        details = ", ".join(f"{header!r} ({reason})" for header, reason in reasons.items())
        raise InputError(
            f"{table_name} has no column left to learn from. Set aside: {details}. If a column "
            f"is known before the outcome, name it with {format_option('keep')}."
        )
    return remaining


def _find_query_rows(
    id_columns: dict[str, pl.Series], row_count: int, names: Sequence[str]
) -> Array:
    """Look up `names` as ids or, without an id column, as row numbers from 1."""
    if not names:
        return np.empty(0, int)
    if id_columns:
        ids = next(iter(id_columns.values()))
    else:
        ids = pl.int_range(1, row_count + 1, eager=True).cast(pl.String)
    requested = pl.Series([name.strip() for name in names])
    unknown = requested.filter(~requested.is_in(ids.implode()))
    if len(unknown):
        key = "id" if id_columns else "number"
        raise InputError(f"{format_option('like', unknown[0])}: no row has that {key}.")
    return np.flatnonzero(ids.is_in(requested.implode()).fill_null(False))
