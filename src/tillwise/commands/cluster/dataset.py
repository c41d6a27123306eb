"""Load texts, table rows or products as vectors to cluster."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import polars as pl
from scipy import sparse

from tillwise.commands.cluster.clustering import Clustering
from tillwise.commands.cluster.describers import ProductDescriber, TextDescriber
from tillwise.commands.cluster.model import ProductModel, RowModel, TextModel
from tillwise.commands.cluster.options import ClusterOptions
from tillwise.commands.cluster.product_vectors import vectorize_products
from tillwise.commands.cluster.row_encoder import RowEncoder, detect_embeddings, vectorize_rows
from tillwise.commands.cluster.subclusters import SubclusterCentroids
from tillwise.commands.cluster.summary import (
    InputSummary,
    ProductInputSummary,
    RowCounts,
    RowInputSummary,
    TextInputSummary,
)
from tillwise.commands.cluster.text_vectorizers import (
    TextVectorizer,
    vectorize_char_ngrams,
    vectorize_words,
)
from tillwise.commands.cluster.tokenization import mask_texts, normalize_texts
from tillwise.commands.cluster.vectors import UniqueSamples
from tillwise.errors import InputError, format_option
from tillwise.features.inference import (
    NoUsableFeaturesError,
    infer_features,
    read_id_column,
    read_passthrough_columns,
)
from tillwise.features.privacy.columns import find_people
from tillwise.features.schema import FeatureSchema
from tillwise.options import ColumnOptions, ReadOptions, Source, TransactionOptions, project_options
from tillwise.persistence.model import Model
from tillwise.profiling.characteristics import Describer, RowDescriber
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.local import LocalBackend
from tillwise.tables.metadata import InputMetadata
from tillwise.tables.readers.sources import read_table
from tillwise.tables.table import Table
from tillwise.transactions.baskets import BasketShard
from tillwise.transactions.loader import load_transactions
from tillwise.transactions.spec import CountingSpec
from tillwise.transactions.summary import TransactionSummary


@dataclass(frozen=True, kw_only=True)
class ClusterDataset(ABC):
    """The vectors to cluster, and what is needed to describe and save the clusters."""

    kind: ClassVar[str]
    """The plural noun for the samples."""

    samples: UniqueSamples
    describer: Describer
    id_columns: dict[str, pl.Series]
    """The columns that identify each row in the output."""
    passthrough_columns: dict[str, pl.Series]
    metadata: InputMetadata
    people: Array | None = None
    """The person index of each row, or None if each row is a person."""

    @abstractmethod
    def summarize_input(self, row_counts: RowCounts) -> InputSummary:
        """Return the `input` section of the summary."""

    @abstractmethod
    def build_model(self, clustering: Clustering, names: list[str], shares: list[float]) -> Model:
        """Return the model that assigns new data to the clusters of `clustering`."""


@dataclass(frozen=True, kw_only=True)
class TextDataset(ClusterDataset):
    """The distinct normalized texts of one column."""

    kind = "texts"

    id_header: str | None
    text_header: str
    text_features: Literal["letters", "words"]
    vectorizer: TextVectorizer
    feature_mask: Array | None
    """The columns of `samples.vectors` that `vectorizer` retains, or None for all."""

    def summarize_input(self, row_counts: RowCounts) -> TextInputSummary:
        return TextInputSummary(
            columns=[self.text_header],
            features=self.text_features,
            files=list(self.metadata.files),
            row_counts=row_counts,
        )

    def build_model(self, clustering: Clustering, names: list[str], shares: list[float]) -> Model:
        return TextModel(
            names=names,
            shares=shares,
            id=self.id_header,
            column=self.text_header,
            is_masked=True,
            vectorizer=self.vectorizer,
            subclusters=SubclusterCentroids.from_clustering(
                self.samples, clustering, self.people, self.feature_mask
            ),
        )


@dataclass(frozen=True, kw_only=True)
class RowDataset(ClusterDataset):
    """The distinct encoded rows of a table."""

    kind = "rows"

    id_header: str | None
    feature_headers: list[str]
    categorical_headers: list[str]
    drop_reasons: dict[str, str]
    schema: FeatureSchema
    encoder: RowEncoder

    def summarize_input(self, row_counts: RowCounts) -> RowInputSummary:
        return RowInputSummary(
            columns=self.feature_headers,
            categorical_columns=self.categorical_headers,
            drop_reasons=self.drop_reasons,
            features="embeddings" if self.encoder.column_encoders is None else "scaled",
            files=list(self.metadata.files),
            row_counts=row_counts,
        )

    def build_model(self, clustering: Clustering, names: list[str], shares: list[float]) -> Model:
        return RowModel(
            names=names,
            shares=shares,
            id=self.id_header,
            schema=self.schema,
            encoder=self.encoder,
            subclusters=SubclusterCentroids.from_clustering(self.samples, clustering, self.people),
        )


@dataclass(frozen=True, kw_only=True)
class ProductDataset(ClusterDataset):
    """The products in transaction lines. Each product is a row."""

    kind = "products"

    products: pl.Series
    transaction_summary: TransactionSummary
    counting: CountingSpec

    def summarize_input(self, row_counts: RowCounts) -> ProductInputSummary:
        return ProductInputSummary(transactions=self.transaction_summary, row_counts=row_counts)

    def build_model(self, clustering: Clustering, names: list[str], shares: list[float]) -> Model:
        return ProductModel(
            names=names,
            shares=shares,
            counting=self.counting,
            products=self.products,
            product_segments=clustering.row_labels,
        )


def load_cluster_dataset(data: Source, options: ClusterOptions, pool: ThreadPool) -> ClusterDataset:
    """Read and vectorize `data` as products, texts or rows, according to `options`."""
    if options.products:
        transaction_options = project_options(options, TransactionOptions)
        return _load_product_dataset(data, transaction_options, options.seed, pool)
    progress.report_stage("Reading")
    table = read_table(data, project_options(options, ReadOptions))
    column_options = project_options(options, ColumnOptions)
    if options.text:
        return _build_text_dataset(
            table, column_options, options.text, options.text_features, options.seed, pool
        )
    return _build_row_dataset(table, column_options, options.embeddings)


def _build_text_dataset(
    table: Table,
    options: ColumnOptions,
    text_column: str,
    text_features: Literal["letters", "words"],
    seed: int,
    pool: ThreadPool,
) -> TextDataset:
    id_columns = read_id_column(table, options.id)
    header = table.resolve_header(text_column, format_option("text"))
    texts = table.parse_categorical(header)
    id_header = next(iter(id_columns), None)
    people = find_people(table, [], id_header)
    masked_texts = mask_texts(texts)
    normalized_texts = normalize_texts(masked_texts)
    if normalized_texts.categories.is_empty():
        raise InputError(f"{table.name} has no text in the column {header!r}.")
    progress.report_stage("Turning text into vectors")
    vectorizer: TextVectorizer
    if text_features == "words":
        samples, vectorizer, feature_mask = vectorize_words(normalized_texts, people)
    else:
        samples, vectorizer = vectorize_char_ngrams(normalized_texts, seed, pool)
        feature_mask = None
    return TextDataset(
        samples=samples,
        describer=TextDescriber.from_texts(masked_texts, normalized_texts, people),
        people=people,
        id_columns=id_columns | {header: texts.to_series()},
        passthrough_columns=read_passthrough_columns(table, options.carry),
        metadata=table.metadata,
        id_header=id_header,
        text_header=header,
        text_features=text_features,
        vectorizer=vectorizer,
        feature_mask=feature_mask,
    )


def _build_row_dataset(
    table: Table, options: ColumnOptions, as_embeddings: bool | None
) -> RowDataset:
    id_columns = read_id_column(table, options.id)
    id_header = next(iter(id_columns), None)
    ignored = [table.resolve_header(name, format_option("ignore")) for name in options.ignore]
    try:
        features, drop_reasons = infer_features(
            table, [*id_columns, *ignored], options.category, id_header
        )
    except NoUsableFeaturesError as error:
        if not error.has_free_text:
            raise
        raise InputError(
            f"{error.template} To cluster text, name its column with {format_option('text')}."
        ) from None
    if as_embeddings is None:
        as_embeddings = detect_embeddings(features)
    samples, encoder = vectorize_rows(features, as_embeddings)
    schema = FeatureSchema.from_features(features, table.get_formats())
    return RowDataset(
        samples=samples,
        describer=RowDescriber(features),
        people=features[0].people,
        id_columns=id_columns,
        passthrough_columns=read_passthrough_columns(table, options.carry),
        metadata=table.metadata,
        id_header=id_header,
        feature_headers=[feature.name for feature in features],
        categorical_headers=[feature.name for feature in features if feature.categories],
        drop_reasons=drop_reasons,
        schema=schema,
        encoder=encoder,
    )


def _load_product_dataset(
    data: Source, options: TransactionOptions, seed: int, pool: ThreadPool
) -> ProductDataset:
    transactions = load_transactions(data, options, LocalBackend(pool))
    progress.report_stage("Comparing products")
    catalog = transactions.catalog
    products = catalog.products
    labels = catalog.get_labels(products)
    purchases = sparse.vstack(transactions.baskets.gather(BasketShard.count_by_customer), "csr")
    return ProductDataset(
        samples=vectorize_products(purchases, seed, pool),
        describer=ProductDescriber(labels, purchases.sum(axis=0), bool(options.level)),
        id_columns={"product": products, "label": labels},
        passthrough_columns={},
        metadata=transactions.metadata,
        products=products,
        transaction_summary=transactions.input_summary,
        counting=CountingSpec.from_transactions(
            transactions.input_summary, transactions.formats, options, catalog
        ),
    )
