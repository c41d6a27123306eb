"""Normalize free text in any language, and count its words or hashed character n-grams."""

import numpy as np
import polars as pl
from scipy import sparse

from tillwise.features.privacy.people import count_people
from tillwise.features.privacy.rule import MIN_PEOPLE, mask_contact_details
from tillwise.runtime.array_types import Array, Sparse
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.thread_pool import ThreadPool, split_by_cost
from tillwise.tables.categorical import Categorical

_HASH_BITS = 22
HASH_BUCKET_COUNT = 1 << _HASH_BITS

# Japanese and Chinese have no spaces, but a change of script is nearly always a word boundary.
_WORD_PATTERN = (
    r"\p{Han}+|[\p{Katakana}ー]+|\p{Hiragana}+|[\w&&[^\p{Han}\p{Katakana}\p{Hiragana}ー]]+|\p{So}"
)
_UNSPACED_SCRIPT_PATTERN = r"[\p{Han}\p{Katakana}\p{Hiragana}]"
# In a small corpus, a term that one in this many texts has is not rare.
_MAX_TEXTS_PER_OCCURRENCE = 10
_SPACE = ord(" ")
_CHARACTERS_PER_BLOCK = 200_000


def mask_texts(texts: Categorical) -> Categorical:
    """Replace the contact details in `texts` by tags."""
    return texts.rename_categories(mask_contact_details(texts.categories))


def find_shared_terms(counts: Sparse, texts: Categorical, people: Array | None) -> Array:
    """Return the mask (n_terms,) of the terms that enough people use to be published.

    `counts` has shape (n_texts, n_terms), and `people` holds each row's person index.
    """
    if people is None:
        people_counts = count_people(texts.codes, counts.shape[0], None) @ counts.sign()
    else:
        coordinates = people[texts.is_valid], texts.codes[texts.is_valid]
        shape = people.max() + 1, counts.shape[0]
        person_texts = sparse.csr_array((np.ones(len(coordinates[0])), coordinates), shape)
        people_counts = (person_texts @ counts).sign().sum(axis=0)
    min_count = np.clip(texts.is_valid.sum() // _MAX_TEXTS_PER_OCCURRENCE, 2, MIN_PEOPLE)
    is_shared: Array = people_counts >= min_count
    return is_shared


def normalize_texts(texts: Categorical) -> Categorical:
    """Apply NFKC, lowercase and strip punctuation. A text that is then empty becomes missing."""
    normalized = texts.categories.str.normalize("NFKC").str.to_lowercase()
    normalized = normalized.str.replace_all(r"['’]", "").str.replace_all(r"[^\w\p{So}]+", " ")
    return texts.rename_categories(normalized.str.strip_chars().replace("", None))


def count_terms(texts: pl.Series, include_bigrams: bool) -> tuple[Sparse, pl.Series]:
    """Count the words of each text and, with `include_bigrams`, its pairs of adjacent words.

    Returns
    -------
    counts : sparse array of shape (n_texts, n_terms)
    terms : Series of shape (n_terms,)
    """
    tokens = pl.DataFrame({"term": texts.str.extract_all(_WORD_PATTERN)}).with_row_index("text")
    tokens = tokens.explode("term").drop_nulls()
    # In a text with other scripts, hiragana is nearly all inflections and particles.
    is_hiragana = pl.col("term").str.contains(r"^\p{Hiragana}")
    tokens = tokens.filter(~is_hiragana | is_hiragana.all().over("text"))
    if include_bigrams:
        term, next_term = pl.col("term"), pl.col("term").shift(-1)
        is_bigram = (
            ~term.str.contains(_UNSPACED_SCRIPT_PATTERN)
            & ~next_term.str.contains(_UNSPACED_SCRIPT_PATTERN)
            & (pl.col("text") == pl.col("text").shift(-1))
        )
        bigram = pl.when(is_bigram).then(term + " " + next_term)
        tokens = pl.concat([tokens, tokens.with_columns(bigram.alias("term")).drop_nulls()])
    terms = Categorical.from_strings(tokens["term"])
    coordinates = tokens["text"].to_numpy(), terms.codes
    shape = len(texts), len(terms.categories)
    return sparse.csr_array((np.ones(tokens.height), coordinates), shape), terms.categories


def count_char_ngrams(texts: pl.Series, pool: ThreadPool) -> Sparse:
    """Count hashed character n-grams, as a sparse array of shape (n_texts, HASH_BUCKET_COUNT)."""
    # Each text is padded with a space on both sides.
    offsets = np.append(0, (texts.str.len_chars() + 2).cast(pl.Int64).cum_sum())

    def count_block(start: int, stop: int) -> Sparse:
        joined = (" " + texts[start:stop] + " ").str.join("").item()
        code_points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
        hashes = np.empty(3 * len(code_points), np.int32)
        indptr = np.zeros(stop - start + 1, np.int32)
        _hash_char_ngrams(code_points, offsets[start : stop + 1] - offsets[start], hashes, indptr)
        arrays = np.ones(indptr[-1], np.float32), hashes[: indptr[-1]], indptr
        block = sparse.csr_array(arrays, (stop - start, HASH_BUCKET_COUNT))
        block.sum_duplicates()
        return block.copy()

    blocks = pool.map(count_block, split_by_cost(offsets, _CHARACTERS_PER_BLOCK))
    return sparse.vstack(blocks, format="csr")


def select_most_frequent(counts: Array, max_size: int, min_count: int = 1) -> Array:
    """Return the sorted indices of up to `max_size` largest `counts` of at least `min_count`."""
    indices = np.flatnonzero(counts >= min_count)
    return np.sort(indices[np.argsort(-counts[indices], kind="stable")[:max_size]])


@inlined
def _is_dense_script(code_point: int) -> bool:
    """Test for kana, ideographs, Hangul syllables and emoji, of which one or two make a word."""
    return 0x2600 <= code_point < 0xD7B0 or 0xF900 <= code_point < 0xFB00 or code_point >= 0x1F000


@kernel
def _hash_char_ngrams(code_points: Array, offsets: Array, hashes: Array, indptr: Array) -> None:
    """Hash the 3- to 5-grams within each space-padded word, or 1- and 2-grams in dense scripts.

    Parameters
    ----------
    code_points : ndarray of shape (n_characters,)
        The concatenated texts.
    offsets : ndarray of shape (n_texts + 1,)
        The boundaries of the texts in `code_points`.
    hashes : ndarray of shape (3 * n_characters,)
        Output: the hash bucket of each n-gram.
    indptr : ndarray of shape (n_texts + 1,)
        Output: the boundaries of the texts in `hashes`. The first entry must be 0.
    """
    ngram_count = 0
    for text_index in range(len(offsets) - 1):
        text_stop = offsets[text_index + 1]
        for start in range(offsets[text_index], text_stop):
            min_length, max_length = (1, 2) if _is_dense_script(code_points[start]) else (3, 5)
            state = np.uint64(0)
            for length in range(1, min(max_length, text_stop - start) + 1):
                code_point = code_points[start + length - 1]
                state = (state + np.uint64(code_point)) * np.uint64(0x9E3779B97F4A7C15)
                state ^= state >> np.uint64(31)
                if length >= min_length:
                    hashes[ngram_count] = state >> np.uint64(64 - _HASH_BITS)
                    ngram_count += 1
                if code_point == _SPACE and length > 1:
                    break
        indptr[text_index + 1] = ngram_count
