"""The saved models of `cluster`, for table rows, texts and products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tillwise.commands.cluster.row_encoder import ColumnEncoder, RowEncoder, get_encoder_class
from tillwise.commands.cluster.subclusters import SubclusterCentroids
from tillwise.commands.cluster.text_vectorizers import TextVectorizer, read_text_vectorizer
from tillwise.commands.cluster.tokenization import mask_texts, normalize_texts
from tillwise.errors import InputError, format_option
from tillwise.features.schema import FeatureSchema, UnseenRate
from tillwise.features.table_model import TableModel
from tillwise.persistence.archive import ModelArchive, check_entry
from tillwise.persistence.model import Model
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.tables.categorical import take_with_fill
from tillwise.tables.table import Table
from tillwise.transactions.spec import CountingSpec


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RowModel(TableModel):
    """Clusters of table rows. A new row joins the cluster of the nearest subcluster."""

    kind = "rows"

    schema: FeatureSchema
    encoder: RowEncoder
    subclusters: SubclusterCentroids

    def predict(self, table: Table, pool: ThreadPool) -> tuple[Array, list[UnseenRate]]:
        features, unseen_rates = self.schema.parse_table(table)
        vectors, is_usable = self.encoder.transform(features)
        return np.where(is_usable, self.subclusters.predict(vectors, pool), NO_INDEX), unseen_rates

    def to_state(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "scaling": [encoder.to_state() for encoder in self.encoder.column_encoders or ()],
            **self.schema.to_state(),
            **self.subclusters.to_state(),
        }

    @classmethod
    def from_state(cls, archive: ModelArchive, segment_count: int) -> dict[str, Any]:
        schema = FeatureSchema.from_state(archive)
        # The list is empty for embeddings.
        states = archive.read_list("scaling", list)
        encoders: list[ColumnEncoder] = []
        for feature, state in zip(schema.features, states, strict=bool(states)):
            parameters = np.array(state, float)
            check_entry(np.isfinite(parameters).all(), "scaling")
            encoders.append(get_encoder_class(feature).from_state(parameters))
        n_features = (
            sum(encoder.n_features for encoder in encoders) if encoders else len(schema.features)
        )
        return {
            "id": archive.read_value("id", str | None),
            "schema": schema,
            "encoder": RowEncoder(encoders or None),
            "subclusters": SubclusterCentroids.from_state(archive, segment_count, n_features),
        }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TextModel(TableModel):
    """Clusters of texts. A new text joins the cluster of the nearest subcluster."""

    kind = "texts"

    column: str
    """The header of the text column."""
    is_masked: bool
    """Whether contact details were masked in the fit, which format 1 did not do."""
    vectorizer: TextVectorizer
    subclusters: SubclusterCentroids

    def predict(self, table: Table, pool: ThreadPool) -> tuple[Array, list[UnseenRate]]:
        if not table.has_column(self.column):
            raise InputError(
                f"The model is for texts, and {table.name} has no column {self.column!r}. "
                f"{table.format_columns()} Name the text column with {format_option('text')}."
            )
        header = table.resolve_header(self.column, format_option("text"))
        texts = table.parse_categorical(header)
        texts = normalize_texts(mask_texts(texts) if self.is_masked else texts)
        if texts.categories.is_empty():
            return texts.codes, []
        vectors, is_usable, observed_rate = self.vectorizer.transform(texts.categories, pool)
        labels = np.where(is_usable, self.subclusters.predict(vectors, pool), NO_INDEX)
        unseen_rate = UnseenRate(
            self.column, "new wording", observed_rate, self.vectorizer.baseline_unseen_rate
        )
        return take_with_fill(labels, texts.codes, NO_INDEX), [unseen_rate]

    def to_state(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "column": self.column,
            "masked": self.is_masked,
            **self.vectorizer.to_state(),
            **self.subclusters.to_state(),
        }

    @classmethod
    def from_state(cls, archive: ModelArchive, segment_count: int) -> dict[str, Any]:
        vectorizer = read_text_vectorizer(archive)
        return {
            "id": archive.read_value("id", str | None),
            "column": archive.read_value("column", str),
            "is_masked": archive.has_value("masked") and archive.read_value("masked", bool),
            "vectorizer": vectorizer,
            "subclusters": SubclusterCentroids.from_state(
                archive, segment_count, vectorizer.n_features
            ),
        }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProductModel(Model):
    """Clusters of products, stored as the cluster of each product code."""

    kind = "products"

    counting: CountingSpec
    products: pl.Series
    product_segments: Array
    """Of shape (n_products,): the zero-based cluster, or `NO_INDEX`."""

    def to_state(self) -> dict[str, Any]:
        return {
            **self.counting.to_state(),
            "products": self.products,
            "segment_of_product": self.product_segments,
        }

    @classmethod
    def from_state(cls, archive: ModelArchive, segment_count: int) -> dict[str, Any]:
        products = archive.read_vocabulary("products")
        return {
            "counting": CountingSpec.from_state(archive),
            "products": products,
            "product_segments": archive.read_indices(
                "segment_of_product", len(products), segment_count, NO_INDEX
            ),
        }
