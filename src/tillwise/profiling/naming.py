"""Name a segment by the categories or phrases that its most distinctive products share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import fsum

from tillwise.profiling.phrases import (
    PhraseIndex,
    build_phrase_index,
    find_field_width,
    is_code,
    is_combining,
    is_placeholder,
    normalize_label,
)

_MAX_NAME_LENGTH = 46
_MAX_PHRASES = 3
# A longer phrase can replace a word that it contains if it has this fraction of the word's score.
_MIN_EXTENSION_SCORE_RATIO = 0.3
# A further phrase is added to a name if it has this fraction of the first phrase's score.
_MIN_PHRASE_SCORE_RATIO = 0.15
# The minimum ratio of a phrase's score in a segment to its mean score in the other segments.
_MIN_LIFT = 2
# Categories name a segment if those in the name carry this share of its score.
_MIN_CATEGORY_SHARE = 0.5


def name_segments(
    products: Sequence[Sequence[tuple[str, float]]],
    is_category_level: bool,
    categories: Sequence[Sequence[str | None]] | None = None,
) -> list[str]:
    """Return a name for each segment, distinct from the others where the labels allow it.

    Parameters
    ----------
    products : sequence of sequences of (str, float)
        For each segment, the label and score of its top products.
    is_category_level : bool
        Whether the labels are category names, which are not split into phrases.
    categories : sequence of sequences of str or None, optional
        The category of each entry of `products`, or None where it is unknown. A segment is named
        by up to three distinctive categories if they carry half of its score.
    """
    labels = [[label for label, _ in top] for top in products]
    shares = [_normalize_scores([score for _, score in top]) for top in products]
    label_indexes = list(map(_index_whole_labels, labels, shares, strict=True))
    phrase_indexes = label_indexes
    if not is_category_level:
        phrase_indexes = list(
            map(build_phrase_index, _drop_truncated_words(labels), shares, strict=True)
        )
    category_indexes = (
        list(map(_index_whole_labels, categories, shares, strict=True))
        if categories
        else [{} for _ in products]
    )
    selections: list[list[str]] = []
    for category_index, *indexes in zip(
        _keep_distinctive(category_indexes),
        _keep_distinctive(phrase_indexes, checks_first_word=not is_category_level),
        phrase_indexes,
        label_indexes,
        strict=True,
    ):
        candidates = [phrases for phrases in _propose_phrases(category_index, indexes) if phrases]
        used = [set(phrases) for phrases in selections]
        unused = [phrases for phrases in candidates if set(phrases) not in used]
        selections.append((unused or candidates or [[]])[0])
    noun = "Categories" if is_category_level else "Products"
    return [_format_name(phrases, noun) for phrases in selections]


def deduplicate_names(names: list[str]) -> list[str]:
    """Append the one-based segment number to each repeat of an earlier name."""
    seen_names: set[str] = set()
    unique_names = []
    for number, name in enumerate(names, 1):
        unique_names.append(f"{name} ({number})" if name in seen_names else name)
        seen_names.add(name)
    return unique_names


def join_phrases(
    phrases: Sequence[str], max_length: int = _MAX_NAME_LENGTH, capitalise: bool = True
) -> str:
    """Join as many of the leading `phrases` as fit in `max_length` characters into a name."""
    selected = list(phrases[:_MAX_PHRASES])
    while len(selected) > 1 and len(", ".join(selected)) > max_length:
        selected.pop()
    name = ", ".join(selected) or "Like the rest"
    if len(name) > max_length:
        stop = max_length - 3
        while stop > 0 and is_combining(name[stop]):
            stop -= 1
        name = name[:stop].rstrip() + "..."
    return name[:1].upper() + name[1:] if capitalise else name


def _format_name(phrases: list[str], noun: str) -> str:
    """Join `phrases`. If they are codes, prefix `noun` to say what they are the codes of."""
    if phrases and all(map(is_code, phrases)):
        return f"{noun} {join_phrases(phrases, _MAX_NAME_LENGTH - len(noun) - 1, capitalise=False)}"
    return join_phrases(phrases)


def _propose_phrases(
    category_index: PhraseIndex, indexes: Sequence[PhraseIndex]
) -> Iterator[list[str]]:
    """Yield the phrases of each candidate name, best first. A candidate can be empty."""
    category_index = {
        name: shares for name, shares in category_index.items() if not is_placeholder(name)
    }
    names = _select_phrases(category_index)
    if (
        fsum(share for name in names for share in category_index[name].values())
        >= _MIN_CATEGORY_SHARE
    ):
        yield names
    for index in indexes:
        descriptions = {phrase: shares for phrase, shares in index.items() if not is_code(phrase)}
        phrases = _select_phrases(descriptions or index)
        yield phrases
        yield _select_phrases(
            {phrase: shares for phrase, shares in descriptions.items() if phrase not in phrases}
        )


def _normalize_scores(scores: list[float]) -> list[float]:
    total_score = fsum(scores)
    return [score / total_score for score in scores]


def _drop_truncated_words(labels: list[list[str]]) -> list[list[str]]:
    """Drop the last word of each label that fills a fixed-width field, as it may be a fragment."""
    width = find_field_width(label for top in labels for label in top)
    return [
        [
            label.rsplit(maxsplit=1)[0] if len(label) == width and label.strip() else label
            for label in top
        ]
        for top in labels
    ]


def _index_whole_labels(labels: Sequence[str | None], shares: Sequence[float]) -> PhraseIndex:
    """Index the labels without splitting them, and without placeholders such as "Misc"."""
    index: PhraseIndex = defaultdict(dict)
    for product_index, (label, share) in enumerate(zip(labels, shares, strict=True)):
        if label:
            index[normalize_label(label)][product_index] = share
    informative = {
        label: index[label] for label in index if is_code(label) or not is_placeholder(label)
    }
    return informative or index


def _keep_distinctive(
    indexes: list[PhraseIndex], checks_first_word: bool = False
) -> list[PhraseIndex]:
    """Drop the phrases that score about as well in the other segments.

    With `checks_first_word`, also drop those whose first word does, as a brand would.
    """
    if checks_first_word:
        term_indexes = [index | _index_words(index) for index in indexes]
    else:
        term_indexes = indexes
    segment_scores = [Counter(_sum_phrase_scores(index)) for index in term_indexes]
    total_scores = sum(segment_scores, Counter[str]())
    distinctive_indexes = []
    for index, scores in zip(indexes, segment_scores, strict=True):
        common_terms = {
            term
            for term, score in scores.items()
            if score * (len(indexes) - 1) < _MIN_LIFT * (total_scores[term] - score)
        }
        distinctive_indexes.append(
            {
                phrase: shares
                for phrase, shares in index.items()
                if common_terms.isdisjoint({phrase, *phrase.split()[:1]})
            }
        )
    return distinctive_indexes


def _index_words(phrase_index: PhraseIndex) -> PhraseIndex:
    word_index: PhraseIndex = defaultdict(dict)
    for phrase, shares in phrase_index.items():
        for word in phrase.split():
            word_index[word] |= shares
    return word_index


def _sum_phrase_scores(phrase_index: PhraseIndex) -> dict[str, float]:
    return {phrase: fsum(shares.values()) for phrase, shares in phrase_index.items()}


def _select_phrases(phrase_index: PhraseIndex) -> list[str]:
    """Run greedy maximum coverage: take the best phrase, remove its products, and repeat."""
    selected: list[str] = []
    first_score = 0.0
    while phrase_index and len(selected) < _MAX_PHRASES:
        scores = _sum_phrase_scores(phrase_index)
        best_phrase = _find_best_phrase(phrase_index, scores)
        if not first_score:
            first_score = scores[best_phrase]
        if scores[best_phrase] < _MIN_PHRASE_SCORE_RATIO * first_score:
            break
        if selected and len(", ".join([*selected, best_phrase])) > _MAX_NAME_LENGTH:
            break
        selected.append(best_phrase)
        covered = phrase_index[best_phrase]
        phrase_index = {
            phrase: uncovered
            for phrase, shares in phrase_index.items()
            if not _is_subphrase(phrase, best_phrase)
            if (uncovered := {product: shares[product] for product in shares.keys() - covered})
        }
    return selected


def _find_best_phrase(phrase_index: PhraseIndex, scores: dict[str, float]) -> str:
    """Return the top-scoring phrase, extended to a shared phrase if it is a single word."""
    top_phrase = max(scores, key=scores.__getitem__)
    if " " in top_phrase:
        return top_phrase
    candidates = [
        phrase
        for phrase, score in scores.items()
        if _is_subphrase(top_phrase, phrase)
        and (phrase == top_phrase or len(phrase_index[phrase]) > 1)
        and score >= _MIN_EXTENSION_SCORE_RATIO * scores[top_phrase]
    ]
    # A second word is always worth adding. A third must lose little of the score.
    return max(
        candidates, key=lambda phrase: (phrase != top_phrase, scores[phrase] * len(phrase) ** 0.5)
    )


def _is_subphrase(words: str, phrase: str) -> bool:
    return f" {words} " in f" {phrase} "
