"""Apply a model of `drivers` or `cluster` to new rows, texts or products."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.commands.assign.drift import detect_drift, make_unseen_product_rate
from tillwise.commands.assign.options import AssignOptions
from tillwise.commands.assign.result import AssignedRows
from tillwise.commands.assign.summary import (
    AssignRowsSummary,
    OutcomeRowSegment,
    RowInputSummary,
    RowSegment,
)
from tillwise.commands.cluster.model import ProductModel, TextModel
from tillwise.commands.cluster.product_vectors import vectorize_products
from tillwise.commands.destination import check_destination
from tillwise.commands.drivers.model import DriversModel
from tillwise.commands.result import get_model_paths
from tillwise.commands.result_tables import build_rows_table, build_segment_columns
from tillwise.errors import InputError, format_option
from tillwise.features.inference import read_id_column, read_passthrough_columns
from tillwise.features.schema import UnseenRate
from tillwise.features.table_model import TableModel
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.options import Source, TransactionOptions, project_options
from tillwise.persistence.model import Model
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import LocalBackend
from tillwise.tables.categorical import get_indexer, take_with_fill
from tillwise.tables.metadata import InputMetadata
from tillwise.tables.readers.sources import read_table
from tillwise.transactions.baskets import BasketShard
from tillwise.transactions.loader import load_transactions

# A new product with fewer buyers stays unassigned.
_MIN_BUYERS = 5


@dataclass(frozen=True, kw_only=True)
class _Prediction:
    segment_indices: Array
    """Shape (n_rows,), with `NO_INDEX` for an unassigned row."""
    id_columns: dict[str, pl.Series]
    passthrough_columns: dict[str, pl.Series]
    unseen_rates: list[UnseenRate]
    metadata: InputMetadata


def apply_row_model(
    model: Model, data: Source, options: AssignOptions, pool: ThreadPool
) -> AssignedRows:
    """Assign the rows, texts or products in `data` to the model's segments and test for drift."""
    if isinstance(model, ProductModel):
        line_options = project_options(options, TransactionOptions)
        prediction = _predict_products(model, data, line_options, options.seed, pool)
    else:
        assert isinstance(model, TableModel)
        if options.where:
            raise InputError(
                f"{format_option('where')} filters till lines, and this model is for {model.kind}."
            )
        prediction = _predict_rows(model, data, options, pool)
    segment_indices, metadata = prediction.segment_indices, prediction.metadata
    row_count = len(segment_indices)
    check_destination("rows", row_count, metadata.paths)
    sizes = np.bincount(segment_indices + 1, minlength=len(model.names) + 1)[1:]
    segments = pl.DataFrame(
        {
            "segment": np.arange(len(sizes)) + 1,
            "name": model.names,
            "rows": sizes,
            "share": sizes / max(int(sizes.sum()), 1),
            "fitted_share": model.shares,
        }
    )
    record_type: type[RowSegment]
    if isinstance(model, DriversModel):
        segments = segments.with_columns(fitted_rate=pl.Series(model.rates, dtype=pl.Float64))
        segment_columns = build_segment_columns(segment_indices, model.names, rate=model.rates)
        event, record_type = model.event, OutcomeRowSegment
    else:
        segment_columns = build_segment_columns(segment_indices, model.names)
        event, record_type = None, RowSegment
    summary = AssignRowsSummary(
        input=RowInputSummary(
            files=list(metadata.files),
            kind=model.kind if model.kind in ("texts", "products") else "rows",
            row_count=row_count,
            unassigned_count=int(row_count - sizes.sum()),
        ),
        event=event,
        segments=[record_type(*row) for row in segments.iter_rows()],
        drift=detect_drift(prediction.unseen_rates, row_count, sizes, model.shares),
        notes=list(metadata.notes),
    )
    return AssignedRows(
        command="assign",
        typed_summary=summary,
        input_paths=[*metadata.paths, *get_model_paths(model)],
        segments=segments,
        rows=build_rows_table(
            prediction.id_columns, prediction.passthrough_columns, **segment_columns
        ),
    )


def _predict_rows(
    model: TableModel, data: Source, options: AssignOptions, pool: ThreadPool
) -> _Prediction:
    progress.report_stage("Reading")
    table = read_table(data, options)
    if options.text and isinstance(model, TextModel):
        model = replace(model, column=options.text)
    segment_indices, unseen_rates = model.predict(table, pool)
    default_id = model.id if model.id and table.has_column(model.id) else None
    id_columns = read_id_column(table, options.id or default_id)
    if isinstance(model, TextModel):
        header = table.resolve_header(model.column, format_option("text"))
        id_columns[header] = table.parse_strings(header)
    return _Prediction(
        segment_indices=segment_indices,
        id_columns=id_columns,
        passthrough_columns=read_passthrough_columns(table, options.carry),
        unseen_rates=unseen_rates,
        metadata=table.metadata,
    )


def _predict_products(
    model: ProductModel, data: Source, options: TransactionOptions, seed: int, pool: ThreadPool
) -> _Prediction:
    """Keep known products' segments, and assign each new one by its mean similarity to them."""
    options, fitted_settings = model.counting.apply_defaults(options, model.products)
    transactions = load_transactions(
        data, options, LocalBackend(pool), fitted_settings=fitted_settings
    )
    catalog = transactions.catalog
    catalog.check_overlap(model.products)
    segment_indices = take_with_fill(
        model.product_segments, get_indexer(model.products, catalog.products), NO_INDEX
    )
    counts = sparse.vstack(transactions.baskets.gather(BasketShard.count_by_customer), "csr")
    samples = vectorize_products(counts, seed, pool)
    vectorized = np.flatnonzero(samples.sample_indices != NO_INDEX)
    known_segments = segment_indices[vectorized]
    segment_indicator = make_indicator_matrix(known_segments, len(model.names))
    if segment_indicator.nnz:
        sizes, vectors = segment_indicator.sum(axis=1), samples.vectors
        similarity = vectors @ (segment_indicator @ vectors).T / np.maximum(sizes, 1)
        nearest = np.where(sizes > 0, similarity, -np.inf).argmax(axis=1)
        buyer_counts = np.bincount(counts.indices)[vectorized]
        is_assignable = (known_segments == NO_INDEX) & (buyer_counts >= _MIN_BUYERS)
        segment_indices[vectorized] = np.where(is_assignable, nearest, known_segments)
    unseen = catalog.compute_unseen_shares(model.products)
    return _Prediction(
        segment_indices=segment_indices,
        id_columns={"product": catalog.products, "label": catalog.get_labels(catalog.products)},
        passthrough_columns={},
        unseen_rates=[make_unseen_product_rate(unseen.lines, 0.0)],
        metadata=transactions.metadata,
    )
