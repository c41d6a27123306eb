"""Extract from product labels the phrases that can stand alone in a segment's name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import fsum
from typing import NamedTuple

_UNITS = "cl|cm|ct|g|gal|kg|l|lb|lbs|liter|litre|ltr|ml|mm|oz|pack|pc|pcs|piece|pk"
# Function words, sizes, colors, packaging and codes. No phrase contains one.
_STOP_WORD_PATTERN = re.compile(
    "a|an|and|at|by|de|for|from|in|la|le|my|no|not|of|on|only|or|the|to|with"
    "|all|assorted|asstd|designs?|misc|miscellaneous|other|size|style|unknown"
    "|big|extra|giant|(?:x+-?)?large|medium|mini|regular|small"
    "|black|blue|brown|green|grey|ivory|pink|purple|red|silver|white|yellow"
    "|btl|bulk|economy|mainstream|multi-?packs?|pkg|premium"
    rf"|{_UNITS}|.|.*\d.*"
)
# A phrase can start with one of these, but cannot end with one.
_MODIFIER_PATTERN = re.compile(
    "antique|ceramic|classic|colou?r|finish|fresh|hanging|hot|lean|metal|natural|new|plastic"
    "|retro|round|single|traditional|variety|vintage|whole|wood|wooden"
)
# Motifs, colors and containers, which name a product only beside another word.
_VAGUE_WORD_PATTERN = re.compile(
    "box|cream|gold|kit|orange|sets?"
    r"|floral|gingham|hearts?|love|paisley|polkadot|\w*spot(?:ty)?|stars?|stripe[ds]?"
)
_PACK_SIZE_PATTERN = re.compile(rf"(?<!\w)\d[\d.,/&x-]* ?(?:{_UNITS})\b")
_PARENTHESES_PATTERN = re.compile(r"\([^)]*\)?")
_ABBREVIATION_PATTERN = re.compile(r"\b[b-df-hj-np-tv-xz]{2,}\b")
_MAX_PHRASE_WORDS = 4
_MIN_FIELD_WIDTH = 20
_MIN_TRUNCATED_LABELS = 3
# The share of a phrase's score that makes a neighboring word, or a position, its usual one.
_MIN_USUAL_SHARE = 0.7
_ABBREVIATION_WEIGHT = 0.1

# For each phrase, the share of the segment's score by index of the products that contain it.
type PhraseIndex = dict[str, dict[int, float]]


class _Occurrence(NamedTuple):
    """A phrase as ``words[start:stop]``, where `words` is a run between stop words."""

    product_index: int
    words: tuple[str, ...]
    start: int
    stop: int
    is_main_run: bool


def build_phrase_index(labels: Sequence[str], shares: Sequence[float]) -> PhraseIndex:
    """Index the whole phrases of `labels`, given each label's share of the segment's score."""
    occurrences: dict[str, list[_Occurrence]] = defaultdict(list)
    for product_index, label in enumerate(labels):
        for occurrence in _find_occurrences(product_index, label):
            phrase = " ".join(occurrence.words[occurrence.start : occurrence.stop])
            occurrences[phrase].append(occurrence)
    phrase_index = {}
    for phrase, matches in occurrences.items():
        if _is_whole_phrase(phrase, matches, shares):
            weight = _ABBREVIATION_WEIGHT if _ABBREVIATION_PATTERN.search(phrase) else 1
            indices = [match.product_index for match in matches]
            phrase_index[phrase] = {index: weight * shares[index] for index in indices}
    return phrase_index


def find_field_width(labels: Iterable[str]) -> int | None:
    """Return the length at which the source system truncated `labels`, or None if it did not."""
    length_counts = Counter(map(len, set(labels)))
    width = max(length_counts, default=0)
    # Untruncated lengths thin out toward the maximum.
    min_count = max(_MIN_TRUNCATED_LABELS, 2 * length_counts[width - 1])
    return width if width >= _MIN_FIELD_WIDTH and length_counts[width] >= min_count else None


def normalize_label(label: str) -> str:
    """Lowercase `label` and drop its parentheses and pack size. A code is returned unchanged."""
    label = unicodedata.normalize("NFC", label)
    if is_code(label):
        return label
    label = label.lower()
    text = _PARENTHESES_PATTERN.sub(" ", label)
    head = _PACK_SIZE_PATTERN.split(text)[0]
    # What follows the size describes the packaging, unless only a brand precedes it.
    text = head if len(head.split()) > 1 else _PACK_SIZE_PATTERN.sub(" ", text)
    return " ".join(text.split()).strip(" ,-:") or " ".join(label.split())


def is_code(label: str) -> bool:
    """Return whether `label` is a code such as 85123A, and not a description."""
    return label.isascii() and len(label.split()) == 1 and any(map(str.isdigit, label))


def is_placeholder(label: str) -> bool:
    """Return whether `label` has only stop words, as "Misc." and "All other" do."""
    return not _split_runs(label)


def is_combining(character: str) -> bool:
    """Return whether `character` is a combining mark, or a zero-width joiner or non-joiner."""
    return unicodedata.category(character).startswith("M") or character in "\u200c\u200d"


def _is_whole_phrase(phrase: str, matches: list[_Occurrence], shares: Sequence[float]) -> bool:
    """Return whether `phrase` can stand alone, judging by its contexts in `matches`."""
    words = phrase.split()
    if _MODIFIER_PATTERN.fullmatch(words[-1]) or _VAGUE_WORD_PATTERN.fullmatch(phrase):
        return False
    context_scores: dict[tuple[str, str | int], float] = defaultdict(float)
    for product_index, run, start, stop, is_main_run in matches:
        contexts: list[tuple[str, str | int]] = [
            ("position", start),
            ("position", stop - len(run) - 1),
        ]
        if start:
            contexts.append(("previous", run[start - 1]))
        if stop < len(run):
            contexts.append(("next", run[stop]))
        if is_main_run:
            contexts.append(("main", 0))
        if is_main_run and len(run) == len(words):
            contexts.append(("run", 0))
        for context in contexts:
            context_scores[context] += shares[product_index]
    min_score = _MIN_USUAL_SHARE * fsum(shares[match.product_index] for match in matches)
    usual = {kind for (kind, _), score in context_scores.items() if score >= min_score}
    if "run" in usual:
        return True
    is_shared = len({match.words for match in matches}) > 1
    # "hot water" is a fragment if "bottle" usually follows it.
    if not is_shared or usual & {"previous", "next"}:
        return False
    # A kind of product keeps its position in the labels. A motif or a material occurs anywhere.
    return len(words) > 1 or usual >= {"main", "position"}


def _find_occurrences(product_index: int, label: str) -> Iterator[_Occurrence]:
    runs = _split_runs(normalize_label(label))
    # The first run of several words, or else the first run, says what the product is.
    main_run = max(runs, key=lambda run: len(run) > 1, default=())
    for run in runs:
        for start in range(len(run)):
            for stop in range(start + 1, min(start + _MAX_PHRASE_WORDS, len(run)) + 1):
                yield _Occurrence(product_index, run, start, stop, run == main_run)


def _split_runs(text: str) -> list[tuple[str, ...]]:
    """Return the runs of words between the stop words of `text`, without trailing modifiers."""
    runs = []
    tokens = _tokenize(text.lower())
    for is_stop_word, run in groupby(tokens, lambda word: bool(_STOP_WORD_PATTERN.fullmatch(word))):
        words = [] if is_stop_word else list(run)
        while words and _MODIFIER_PATTERN.fullmatch(words[-1]):
            words.pop()
        if words:
            runs.append(tuple(words))
    return runs


def _tokenize(text: str) -> list[str]:
    """Split `text` into words and single symbols, each with its combining marks."""
    # `re` has no class for combining marks, so each is replaced by one placeholder.
    masked = "".join("\0" if is_combining(character) else character for character in text)
    matches = re.finditer(r"\w[\w\0]*(?:['’-]\w[\w\0]*)*|[^\w\s]", masked)
    return [text[match.start() : match.end()] for match in matches]
