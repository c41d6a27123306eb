"""Characteristics and names of clusters of texts and of products."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import polars as pl

from tillwise.commands.cluster.tokenization import (
    count_terms,
    find_shared_terms,
    select_most_frequent,
)
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.profiling.characteristics import MAX_CHARACTERISTICS, Characteristic
from tillwise.profiling.naming import join_phrases, name_segments
from tillwise.runtime.array_types import Array, Sparse
from tillwise.tables.categorical import Categorical

_MAX_TERMS = 50_000
_MAX_CANDIDATE_TERMS = 6 * MAX_CHARACTERISTICS
_BIGRAM_WEIGHT = 1.3
_MAX_TEXT_LENGTH = 240
_MAX_NAMING_PRODUCTS = 60
# Terms that start or end with a stop word. In other languages, stop words score low because they
# are frequent in every cluster.
_STOP_TERM_PATTERN = (
    r"^(?:(?:a|am|an|and|are|as|at|be|been|by|can|did|do|does|for|from|had|has|have|how|i|if|im|in|is"
    r"|it|its|ive|me|my|of|on|or|so|that|the|there|this|to|was|were|what|when|why|will|with|would|you|your"
    r"|\d+|\p{Hiragana}{1,3})(?: |$))|(?: (?:a|an|and|for|i|in|is|it|my|of|on|the|to|was))$"
)


@dataclass(frozen=True, kw_only=True)
class TextDescriber:
    """Describes groups of texts by their overrepresented words and bigrams.

    Attributes
    ----------
    texts : Categorical of length n_rows
        The masked texts, before normalization.
    terms : Series of shape (n_terms,)
    row_texts : sparse array of shape (n_rows, n_texts)
        The indicator of each row's normalized text.
    text_terms : sparse array of shape (n_texts, n_terms)
        The indicator of the terms in each normalized text.
    overall_shares : ndarray of shape (n_terms,)
        The fraction of the nonempty rows that contain each term.
    term_weights : ndarray of shape (n_terms,)
        Score multipliers, which favor bigrams.
    """

    quotes_rows: ClassVar[bool] = True

    texts: Categorical
    terms: pl.Series
    row_texts: Sparse
    text_terms: Sparse
    overall_shares: Array
    term_weights: Array

    @classmethod
    def from_texts(
        cls, texts: Categorical, normalized_texts: Categorical, people: Array | None
    ) -> Self:
        """Index the most frequent terms of `normalized_texts`, except stop words and rare terms."""
        counts, terms = count_terms(normalized_texts.categories, include_bigrams=True)
        is_shared = find_shared_terms(counts, normalized_texts, people)
        indices = select_most_frequent(np.bincount(counts.indices) * is_shared, _MAX_TERMS)
        indices = indices[~terms.gather(indices).str.contains(_STOP_TERM_PATTERN).to_numpy()]
        text_terms, terms = counts[:, indices].sign(), terms.gather(indices)
        text_count = len(normalized_texts.categories)
        row_texts = make_indicator_matrix(normalized_texts.codes, text_count).T.tocsr()
        row_counts = row_texts.sum(axis=0)
        return cls(
            texts=texts,
            terms=terms,
            row_texts=row_texts,
            text_terms=text_terms,
            overall_shares=row_counts @ text_terms / row_counts.sum(),
            term_weights=np.where(terms.str.contains(" ").to_numpy(), _BIGRAM_WEIGHT, 1),
        )

    def find_characteristics(self, groups: Sparse) -> list[list[Characteristic]]:
        term_counts = (groups @ self.row_texts @ self.text_terms).tocsr()
        return [
            self._select_terms(term_counts.indices[start:stop], term_counts.data[start:stop] / size)
            for (start, stop), size in zip(
                pairwise(term_counts.indptr), groups.sum(axis=1), strict=True
            )
        ]

    def name_groups(self, characteristics: list[list[Characteristic]], groups: Sparse) -> list[str]:
        return [join_phrases([term.label for term in terms]) for terms in characteristics]

    def format_example(
        self, row_index: int, members: Array, characteristics: list[Characteristic]
    ) -> str:
        text = " ".join(self.texts.categories[int(self.texts.codes[row_index])].split())
        return text if len(text) <= _MAX_TEXT_LENGTH else text[: _MAX_TEXT_LENGTH - 3] + "..."

    def _select_terms(self, term_indices: Array, shares: Array) -> list[Characteristic]:
        """Select terms with no word in common, by pointwise Kullback–Leibler divergence."""
        overall_shares = self.overall_shares[term_indices]
        # The factor 1.01 keeps the score positive for a term that is exactly as frequent overall.
        scores = shares * np.log(1.01 * shares / overall_shares) * self.term_weights[term_indices]
        selected: list[Characteristic] = []
        used_words: set[str] = set()
        for index in np.lexsort([term_indices, -scores])[:_MAX_CANDIDATE_TERMS]:
            term = self.terms[int(term_indices[index])]
            if scores[index] > 0 and used_words.isdisjoint(term.split()):
                used_words.update(term.split())
                selected.append(
                    Characteristic(term, float(shares[index]), float(overall_shares[index]))
                )
        return selected[:MAX_CHARACTERISTICS]


@dataclass(frozen=True)
class ProductDescriber:
    """Describes groups of products by their best sellers.

    Attributes
    ----------
    labels : Series of shape (n_products,)
    purchase_counts : ndarray of shape (n_products,)
    is_category_level : bool
        Whether `labels` are categories, which are used in names without being split.
    """

    quotes_rows: ClassVar[bool] = True

    labels: pl.Series
    purchase_counts: Array
    is_category_level: bool

    def find_characteristics(self, groups: Sparse) -> list[list[Characteristic]]:
        return [
            [Characteristic(label, share, None) for label, share in best_sellers]
            for best_sellers in self._find_best_sellers(groups, MAX_CHARACTERISTICS)
        ]

    def name_groups(self, characteristics: list[list[Characteristic]], groups: Sparse) -> list[str]:
        best_sellers = self._find_best_sellers(groups, _MAX_NAMING_PRODUCTS)
        return name_segments(best_sellers, self.is_category_level)

    def format_example(
        self, row_index: int, members: Array, characteristics: list[Characteristic]
    ) -> str:
        return str(self.labels[row_index])

    def _find_best_sellers(self, groups: Sparse, max_count: int) -> list[list[tuple[str, float]]]:
        """Return each group's top products, as (label, share of the group's purchases)."""
        best_sellers = []
        for start, stop in pairwise(groups.indptr):
            members = groups.indices[start:stop]
            shares = self.purchase_counts[members] / self.purchase_counts[members].sum()
            top_indices = np.argsort(-shares, kind="stable")[:max_count]
            labels = self.labels.gather(members[top_indices])
            best_sellers.append(list(zip(labels, shares[top_indices].tolist(), strict=True)))
        return best_sellers
