"""TF-IDF vectorizers of character n-grams and of words."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.commands.cluster.tokenization import (
    HASH_BUCKET_COUNT,
    count_char_ngrams,
    count_terms,
    find_shared_terms,
    select_most_frequent,
)
from tillwise.commands.cluster.vectors import UniqueSamples, compute_truncated_svd
from tillwise.linalg.normalization import normalize_rows
from tillwise.linalg.sparse import remap_columns
from tillwise.persistence.archive import ModelArchive, check_entry
from tillwise.runtime.array_types import Array, DenseOrSparse, Sparse
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.tables.categorical import Categorical, get_indexer

# Rarer n-grams hardly affect the leading components, and this many fit in the CPU cache.
_MAX_NGRAMS = 1 << 16


class TransformedTexts(NamedTuple):
    """Texts in the feature space of a fitted vectorizer."""

    vectors: DenseOrSparse
    """Of shape (n_texts, n_features)."""
    is_usable: Array
    """Of shape (n_texts,): whether the text has a term in the vocabulary."""
    unseen_rate: float
    """The fraction of the (text, term) pairs whose term is not in the vocabulary."""


@dataclass(frozen=True, kw_only=True)
class CharNgramVectorizer:
    """Latent semantic analysis of hashed character n-grams, which needs no dictionary or stemmer.

    Attributes
    ----------
    ngram_hashes : ndarray of shape (n_ngrams,)
        The hash buckets of the most frequent n-grams.
    idf : ndarray of shape (n_ngrams,)
    components : ndarray of shape (n_ngrams, n_features)
    mean : ndarray of shape (n_features,)
        The mean projection of the training texts.
    baseline_unseen_rate : float
        The out-of-vocabulary rate of the training texts.
    """

    ngram_hashes: Array
    idf: Array
    components: Array
    mean: Array
    baseline_unseen_rate: float

    @property
    def n_features(self) -> int:
        return len(self.mean)

    def transform(self, texts: pl.Series, pool: ThreadPool) -> TransformedTexts:
        """Return unit vectors for normalized `texts`."""
        counts = count_char_ngrams(texts, pool)
        tfidf = _apply_tfidf(_apply_sublinear_tf(counts[:, self.ngram_hashes]), self.idf)
        used_columns = np.flatnonzero(np.bincount(tfidf.indices))
        projections = tfidf[:, used_columns] @ self.components[used_columns].astype(np.float32)
        return _build_transformed_texts(normalize_rows(projections - self.mean), tfidf, counts)

    def to_state(self) -> dict[str, Any]:
        return {
            "features": "letters",
            "runs": self.ngram_hashes,
            "rarity": self.idf,
            "axes": self.components,
            "mean": self.mean,
            "usual_unseen": self.baseline_unseen_rate,
        }

    @classmethod
    def from_state(cls, archive: ModelArchive) -> Self:
        idf = _read_idf(archive)
        mean = archive.read_array("mean", float, None)
        return cls(
            ngram_hashes=archive.read_indices("runs", len(idf), HASH_BUCKET_COUNT),
            idf=idf,
            components=archive.read_array("axes", np.float16, len(idf), len(mean)),
            mean=mean,
            baseline_unseen_rate=archive.read_value("usual_unseen", float),
        )


@dataclass(frozen=True, kw_only=True)
class WordTfidfVectorizer:
    """TF-IDF of words, for cosine similarity, as in the published method.

    Attributes
    ----------
    terms : Series of shape (n_features,)
    idf : ndarray of shape (n_features,)
    baseline_unseen_rate : float
        The out-of-vocabulary rate of the training texts.
    """

    terms: pl.Series
    idf: Array
    baseline_unseen_rate: float

    @property
    def n_features(self) -> int:
        return len(self.idf)

    def transform(self, texts: pl.Series, pool: ThreadPool) -> TransformedTexts:
        """Return sparse unit vectors for normalized `texts`."""
        counts, terms = count_terms(texts, include_bigrams=False)
        known_counts = remap_columns(counts, get_indexer(self.terms, terms), len(self.terms))
        tfidf = _apply_tfidf(known_counts, self.idf)
        return _build_transformed_texts(tfidf, tfidf, counts)

    def to_state(self) -> dict[str, Any]:
        return {
            "features": "words",
            "terms": self.terms,
            "rarity": self.idf,
            "usual_unseen": self.baseline_unseen_rate,
        }

    @classmethod
    def from_state(cls, archive: ModelArchive) -> Self:
        idf = _read_idf(archive)
        terms = archive.read_vocabulary("terms")
        check_entry(len(terms) == len(idf), "terms")
        return cls(
            terms=terms, idf=idf, baseline_unseen_rate=archive.read_value("usual_unseen", float)
        )


type TextVectorizer = CharNgramVectorizer | WordTfidfVectorizer


def read_text_vectorizer(archive: ModelArchive) -> TextVectorizer:
    """Read the vectorizer of a text model."""
    if archive.read_value("features", str) == "words":
        return WordTfidfVectorizer.from_state(archive)
    return CharNgramVectorizer.from_state(archive)


def vectorize_char_ngrams(
    texts: Categorical, seed: int, pool: ThreadPool
) -> tuple[UniqueSamples, CharNgramVectorizer]:
    """Fit a `CharNgramVectorizer` to the distinct normalized `texts`, and return their vectors."""
    counts = count_char_ngrams(texts.categories, pool)
    document_frequency = np.bincount(counts.indices)
    ngram_hashes = select_most_frequent(
        document_frequency, _MAX_NGRAMS, min_count=min(2, int(document_frequency.max()))
    )
    counts = counts[:, ngram_hashes]
    idf = _compute_idf(document_frequency[ngram_hashes], counts.shape[0])
    tfidf = _apply_tfidf(_apply_sublinear_tf(counts), idf)
    projections, components = compute_truncated_svd(tfidf, seed, pool)
    # Centering removes the component that all texts share, which separates none of them.
    mean = projections.mean(axis=0)
    samples = UniqueSamples(
        vectors=normalize_rows(projections - mean),
        sample_indices=texts.codes,
        default_linkage="ward",
        default_metric="euclidean",
        weight_duplicates=False,
    )
    vectorizer = CharNgramVectorizer(
        ngram_hashes=ngram_hashes,
        idf=idf,
        components=components.astype(np.float16),
        mean=mean,
        baseline_unseen_rate=float(1 - tfidf.nnz / document_frequency.sum()),
    )
    return samples, vectorizer


def vectorize_words(
    texts: Categorical, people: Array | None
) -> tuple[UniqueSamples, WordTfidfVectorizer, Array]:
    """Fit a `WordTfidfVectorizer` to the distinct normalized `texts`, and return their vectors.

    Returns
    -------
    samples : UniqueSamples
        Vectors with a column for every word.
    vectorizer : WordTfidfVectorizer
    feature_mask : ndarray of shape (n_words,)
        The columns of `samples.vectors` that `vectorizer` retains.
    """
    counts, terms = count_terms(texts.categories, include_bigrams=False)
    document_frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = _compute_idf(document_frequency, counts.shape[0])
    # A rare word, or one with a digit, may be a person's name or id, so it is not saved.
    feature_mask = find_shared_terms(counts, texts, people) & ~terms.str.contains(r"\d").to_numpy()
    vectorizer = WordTfidfVectorizer(
        terms=terms.filter(feature_mask),
        idf=idf[feature_mask],
        baseline_unseen_rate=float(document_frequency[~feature_mask].sum() / counts.nnz),
    )
    samples = UniqueSamples(
        vectors=_apply_tfidf(counts, idf),
        sample_indices=texts.codes,
        default_linkage="average",
        default_metric="cosine",
        weight_duplicates=False,
    )
    return samples, vectorizer, feature_mask


def _build_transformed_texts(
    vectors: DenseOrSparse, known_terms: Sparse, all_terms: Sparse
) -> TransformedTexts:
    return TransformedTexts(
        vectors=vectors,
        is_usable=np.diff(known_terms.indptr) > 0,
        unseen_rate=1 - known_terms.nnz / max(all_terms.nnz, 1),
    )


def _read_idf(archive: ModelArchive) -> Array:
    idf = archive.read_array("rarity", np.float32, None)
    check_entry((idf > 0).all(), "rarity")
    return idf


def _compute_idf(document_frequency: Array, text_count: int) -> Array:
    """Return the smoothed inverse document frequency, as scikit-learn defines it."""
    idf: Array = np.log((1 + text_count) / (1 + document_frequency)) + 1
    return idf


def _apply_sublinear_tf(counts: Sparse) -> Sparse:
    """Replace each stored count by 1 + log(count), in place."""
    np.log(counts.data, out=counts.data)
    counts.data += 1
    return counts


def _apply_tfidf(counts: Sparse, idf: Array) -> Sparse:
    """Multiply the columns by `idf` and L2-normalize the rows, in place."""
    counts.data *= idf.astype(counts.dtype)[counts.indices]
    # `normalize_rows` copies the matrix, and rounds differently: it multiplies by reciprocals.
    squares = sparse.csr_array((counts.data**2, counts.indices, counts.indptr), counts.shape)
    counts.data /= np.repeat(np.sqrt(squares.sum(axis=1)), np.diff(counts.indptr))
    return counts
