"""Rank the products that distinguish each segment."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tillwise.commands.segment.aggregates import SegmentAggregates
from tillwise.commands.segment.summary import TopProduct
from tillwise.linalg.dense import safe_divide
from tillwise.runtime.array_types import Array
from tillwise.transactions.masking import mask_labels

_MAX_CANDIDATES = 400


@dataclass(frozen=True, kw_only=True)
class ProductProfile:
    """Product statistics. Arrays have shape (n_segments, n_products) unless stated.

    `weight`, `lift` and `score` come from the model. `index` and `reach` are counted from the
    purchases of each segment's customers.
    """

    products: pl.Series
    labels: pl.Series
    weight: Array
    lift: Array
    score: Array
    ranking: Array
    """Product indices in descending order of `score`."""
    index: Array
    reach: Array
    overall_reach: Array
    """Shape (n_products,)."""

    @classmethod
    def from_aggregates(
        cls,
        aggregates: SegmentAggregates,
        products: pl.Series,
        labels: pl.Series,
        product_factors: Array,
        component_shares: Array,
    ) -> Self:
        """Compute the statistics from B and each component's share of the purchases."""
        weight = np.ascontiguousarray(product_factors.T)
        lift = safe_divide(weight, component_shares @ weight)
        # Weight alone ranks best sellers first in every segment, and lift alone rare products.
        score = weight * np.log(np.maximum(lift, 1e-30))
        purchases, customer_counts = aggregates.product_purchases, aggregates.customer_counts
        shares = safe_divide(purchases, purchases.sum(axis=1, keepdims=True))
        overall_shares = safe_divide(purchases.sum(axis=0), purchases.sum())
        return cls(
            products=products,
            labels=labels,
            weight=weight,
            lift=lift,
            score=score,
            ranking=np.argsort(-score, axis=1, kind="stable"),
            index=100 * safe_divide(shares, overall_shares),
            reach=safe_divide(aggregates.buyer_counts, customer_counts[:, None]),
            overall_reach=aggregates.buyer_counts.sum(axis=0) / max(customer_counts.sum(), 1),
        )

    def select_top_products(self, segment_index: int, max_count: int) -> list[TopProduct]:
        """Return the highest-scoring products, only those with an index above 100 if any has."""
        ranked = self.ranking[segment_index, :_MAX_CANDIDATES]
        ranked = ranked[self.score[segment_index, ranked] > 0]
        above_average = ranked[self.index[segment_index, ranked] > 100]
        selected = above_average if len(above_average) else ranked
        selected = selected[:max_count]
        # A format 1 model's products are not masked yet.
        products = mask_labels(self.products.gather(selected))
        labels = mask_labels(self.labels.gather(selected))
        return [
            TopProduct(
                product=product,
                label=label,
                index=float(self.index[segment_index, product_index]),
                reach=float(self.reach[segment_index, product_index]),
                overall_reach=float(self.overall_reach[product_index]),
                score=float(self.score[segment_index, product_index]),
            )
            for product_index, product, label in zip(
                selected.tolist(), products, labels, strict=True
            )
        ]

    def build_table(self) -> pl.DataFrame:
        """Return B in long format, with each segment's most distinctive products first."""
        n_segments, n_products = self.ranking.shape
        product_indices = self.ranking.ravel()

        def flatten_ranked(values: Array) -> Array:
            return np.take_along_axis(values, self.ranking, 1).ravel()

        return pl.DataFrame(
            {
                "product": self.products.gather(product_indices),
                "label": self.labels.gather(product_indices),
                "segment": np.repeat(np.arange(n_segments) + 1, n_products),
                "rank": np.tile(np.arange(n_products) + 1, n_segments),
                "weight": flatten_ranked(self.weight),
                "lift": flatten_ranked(self.lift),
                "index": flatten_ranked(self.index),
                "reach": flatten_ranked(self.reach),
            }
        )
