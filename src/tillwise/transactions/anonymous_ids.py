"""Detect customer ids that identify no customer: placeholders and cashier cards."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from tillwise.runtime.array_types import Array

# A space stands for any separator, or none. Each pattern must match a whole id.
_PLACEHOLDERS = [
    r"0+|-1|-+|\?+|x{3,}|\*+|#?n/?a|n\.a\.|nan|null|none|\\n|undefined|\(blank\)",
    "(unknown|anonymous|guest|walk in|cash|counter|default|generic|unregistered|unidentified)"
    "( (customer|client|user|sales?|checkout|account))?",
    "no (customer|name|e mail|id|card)|non member|unassigned|unspecified",
    "not (available|applicable|provided|specified|set|known|registered)",
    "anonym|gast( kunde)?|(lauf|bar) (kunde|kundschaft)|barverkauf|unbekannt|kein kunde",
    r"(keine|ohne) angabe|k\.a\.|nicht (verf(ü|ue?)gbar|angegeben)|diverse( kunden)?",
    "(client )?(anonyme|inconnu|invit[ée]|de passage|comptoir|divers)",
    "non (renseign[ée]|disponible)",
    "(consumidor|cliente) final|consumidor|p[úu]blico (en )?general|no disponible|sin cliente",
    "(cliente )?(an[óôo]nimo|invitado|desconocido|gen[ée]rico|ocasional|(de )?(contado|mostrador))",
    "(cliente )?(convidado|desconhecido|balc[ãa]o|avulso|n[ãa]o (identificado|informado))",
    "n[ãa]o dispon[íi]vel|sem cliente|clientes (varios|diversos)",
    "(cliente )?(ospite|sconosciuto|occasionale|di passaggio|al banco)|non disponibile",
    "consumatore finale|nessun cliente",
    "anoniem|onbekend(e klant)?|passant|(balie|kassa|contante) klant|geen klant|niet beschikbaar",
    "非会員|会員外|ゲスト(会員|購入|様)?|一般(客|顧客|のお客様)?|フリー客|なし|不明|匿名|未登録|該当なし",
]
_PLACEHOLDER_PATTERN = f"(?i)^(?:{'|'.join(_PLACEHOLDERS).replace(' ', '[-_ ]?')})$"
# Only an id with far more baskets than most can be a cashier card. The absolute minimum prevents
# false positives in small files.
_MIN_CASHIER_BASKETS = 200
_MIN_CASHIER_BASKET_SHARE = 0.03
_REFERENCE_QUANTILE = 0.9
_MIN_CASHIER_QUANTILE_RATIO = 20
_DIGEST_PATTERN = re.compile("blake2b:(?P<salt>[0-9a-f]{16}):(?P<digest>[0-9a-f]{16})")


class MaskedIds(NamedTuple):
    """Customer ids in which the anonymous ones are null."""

    ids: pl.Series
    placeholder_ids: set[str]
    """The placeholders that were detected."""
    matched_anonymous_ids: set[str]
    """The values of the `anonymous` option that occur, in lower case."""


def is_placeholder(customer_id: str) -> bool:
    """Return whether `customer_id` is a placeholder such as "0" or "Guest"."""
    return bool(re.search(_PLACEHOLDER_PATTERN, customer_id))


def mask_anonymous_ids(
    ids: pl.Series, anonymous_ids: Sequence[str], kept_ids: Sequence[str]
) -> MaskedIds:
    """Set to null the `anonymous_ids`, and the placeholders that are not in `kept_ids`."""
    is_listed = match_ids(ids, anonymous_ids)
    is_detected = ids.str.contains(_PLACEHOLDER_PATTERN) & ~is_listed & ~match_ids(ids, kept_ids)
    placeholder_ids = set(ids.filter(is_detected).unique())
    matched_ids = set(ids.filter(is_listed).unique().str.to_lowercase())
    if placeholder_ids or matched_ids:
        ids = ids.set((is_listed | is_detected).fill_null(False), None)
    return MaskedIds(ids, placeholder_ids, matched_ids)


class BasketCountHistogram(NamedTuple):
    """The distribution of baskets per customer. Every field is additive across shards."""

    basket_count: int
    """Includes anonymous baskets."""
    customer_counts: Counter[int]
    """The number of customers, keyed by their number of baskets."""
    candidates: Counter[str]
    """The number of baskets of each id that may be a cashier card."""

    @classmethod
    def from_counts(cls, ids: pl.Series, customer_baskets: Array, basket_count: int) -> Self:
        """Build one shard's histogram. `ids` and `customer_baskets` have shape (n_customers,)."""
        threshold = max(_MIN_CASHIER_BASKETS, _MIN_CASHIER_BASKET_SHARE * basket_count)
        is_candidate = customer_baskets >= threshold
        values, frequencies = np.unique_counts(customer_baskets)
        candidates = zip(
            ids.filter(is_candidate), customer_baskets[is_candidate].tolist(), strict=True
        )
        return cls(
            basket_count,
            Counter(dict(zip(values.tolist(), frequencies.tolist(), strict=True))),
            Counter(dict(candidates)),
        )

    def find_outlier_ids(self, kept_ids: Sequence[str]) -> list[str]:
        """Return the sorted ids with outlying basket counts, except `kept_ids`, of all shards."""
        if not self.candidates:
            return []
        values, frequencies = np.array(sorted(self.customer_counts.items())).T
        rank = _REFERENCE_QUANTILE * (frequencies.sum() - 1)
        quantile = values[np.searchsorted(frequencies.cumsum(), rank, "right")]
        threshold = max(
            _MIN_CASHIER_BASKET_SHARE * self.basket_count, _MIN_CASHIER_QUANTILE_RATIO * quantile
        )
        ids = pl.Series(
            [customer_id for customer_id, count in self.candidates.items() if count >= threshold],
            dtype=pl.String,
        )
        return sorted(ids.filter(~match_ids(ids, kept_ids)))


def normalize_ids(ids: Sequence[str]) -> list[str]:
    """Return an option's `ids` in the form in which they are compared: stripped, lower case."""
    return [customer_id.strip().lower() for customer_id in ids]


def digest_ids(ids: Sequence[str], salt_source: str) -> list[str]:
    """Replace `ids` by salted digests, which match as the ids do. Placeholders and digests stay.

    The salt is derived from `salt_source`, so that one input gives one model file. It defeats
    precomputed tables, but whoever has a digest can still test a guess, as `assign` must.
    """
    salt = hashlib.blake2b(salt_source.encode(), digest_size=8).hexdigest()
    return [
        value
        if is_placeholder(value) or is_digest(value)
        else f"blake2b:{salt}:{_compute_digest(value, salt)}"
        for value in dict.fromkeys(normalize_ids(ids))
    ]


def is_digest(value: str) -> bool:
    """Return whether `value` is a digest from `digest_ids`."""
    return bool(_DIGEST_PATTERN.fullmatch(value))


def _compute_digest(customer_id: str, salt: str) -> str:
    return hashlib.blake2b(customer_id.encode(), digest_size=8, salt=salt.encode()).hexdigest()


def match_ids(ids: pl.Series, requested_ids: Sequence[str]) -> pl.Series:
    """Return the mask of the `ids` that are in `requested_ids`, in any case or as a digest."""
    if not requested_ids:
        # All False, without the cost of converting every id to lower case.
        return ids.is_null() & False
    ids, values = ids.str.to_lowercase(), normalize_ids(requested_ids)
    matches = [match for value in values if (match := _DIGEST_PATTERN.fullmatch(value))]
    digests = {match["digest"] for match in matches}
    for salt in {match["salt"] for match in matches}:
        distinct_ids = ids.drop_nulls().unique().to_list()
        values += [value for value in distinct_ids if _compute_digest(value, salt) in digests]
    return ids.is_in(values)
