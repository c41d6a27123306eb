"""Status, type and flag columns that mark lines as cancelled, returned or refunded.

The patterns match whole headers and values after `split_header`, so they are in lower case and
have no accents. They cover English, German, French, Spanish, Portuguese, Italian, Dutch and
Japanese.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.runtime.array_types import Array
from tillwise.tables.headers import split_header
from tillwise.tables.parsing.common import normalize_strings
from tillwise.tables.parsing.dates import match_dates
from tillwise.tables.parsing.strings import convert_to_strings
from tillwise.tables.table import Table

CANCELLATION_REASONS = ("cancelled", "voided", "failed", "test orders")

# In order of precedence, for a line that several columns mark.
_KEYWORDS = {
    "test orders": "test(?:mode|bestellung|order|e)?|sandbox|prueba|prova|テスト",
    "voided": "void(?:ed)?|ungultig|無効|取消|取り消し",
    "cancelled": (
        "cancel(?:l?ed|l?ation|ad[oa]|acion|amento|lat[oa])?|trash(?:ed)?|deleted|storno"
        "|storniert|stornierung|stornat[oa]|abgebrochen|annul(?:ee?|ation|lat[oa]|lamento|ering)"
        "|anula(?:d[oa]|cion)|geannuleerd|キャンセル"
    ),
    "failed": (
        "fail(?:ed|ure)?|declined|denied|rejected|expired|(?:auto|checkout)?draft|abandoned"
        "|fehlgeschlagen|abgelehnt|abgelaufen|entwurf|echouee?|echec|refusee?|expiree?|brouillon"
        "|abandonnee?|fallid[oa]|rechazad[oa]|caducad[oa]|expirad[oa]|borrador|abandonad[oa]"
        "|falhou|falhad[oa]|malsucedido|recusad[oa]|rascunho|fallit[oa]|rifiutat[oa]|scadut[oa]"
        "|bozza|mislukt|geweigerd|verlopen|concept|失敗|期限切れ|下書き"
    ),
    "return": (
        "returns?|refunds?|credit(?:note|memo)|gutschrift|retoure?|ruckgabe|(?:ruck)?erstattung"
        "|avoir|remboursement|devolucion|reembolso|notad[ei]credito|devolucao|estorno|reso"
        "|rimborso|creditnota|creditfactuur|terugbetaling|返品|返金"
    ),
    "refunded": (
        "refunded|returned|(?:zu)?(?:ruck)?erstattet|retourniert|zuruckgegeben|remboursee?"
        "|retournee?|reembolsad[oa]|devuelt[oa]|devolvid[oa]|estornad[oa]|rimborsat[oa]"
        "|restituit[oa]|terugbetaald|geretourneerd|(?:返品|返金)(?:済み?|完了)"
    ),
}
_ORDER = (
    "orders?|sales?|transaction|trans|txn|invoice|receipt|document|doc|record|entry|event|line"
    "|bestell(?:ung)?s?|auftrags?|belegs?|transaktions?|rechnungs?|buchungs?|vorgangs?|commande"
    "|vente|facture|pedido|orden|venta|venda|transaccion|transacao|factura|fatura|documento"
    "|operation|operacion|operacao|operazione|movimiento|movimento|ordine|transazione|vendita"
    "|bestelling|transactie|factuur|注文|受注|取引|伝票|売上|処理"
)
_PAYMENT = "financial|payment|zahlungs?|paiement|pago|pagamento|betaal|betalings?|決済|支払い?"
_ITEM = "item|fulfill?ment|shipping|shipment|delivery|liefer|versand|livraison|envio|配送"
_FILLER = "de|del|dell|della|di|do|da|du|la|of|wc|post|current|name|の"
_STATUS = "status|state|statut|etat|estado|estatus|situacao|stato|ステータス|状態|状況"
_TYPE = "type|kind|typ|art|tipo|soort|区分|種別|種類"
_MODE = "mode|modus|modo|modalita|environment|モード"
_FLAG = "is|was|has|ist|est|es|flag|flg|ind|indicator|yn|mode|フラグ|済み?"
_DATE = "at|on|date|time|utc|am|datum|le|fecha|data|em|op|日時?"
_REASON = "reason|s?grund|motif|motivo|reden|理由"

_VALUE_PREFIX = f"wc|{_ORDER}|{_PAYMENT}|fully|customer|item"
_VALUE_SUFFIX = f"{_ORDER}|{_PAYMENT}|by[a-z]+|infull|済み?|しました"
_SALE_TYPE = (
    "sales?|sold|purchase|order|invoice|payment|charge|verkauf|rechnung|vente|facture|venta"
    "|factura|venda|fatura|vendita|fattura|verkoop|factuur|売上|販売|通常"
)
_NEUTRAL_VALUE = f"{_SALE_TYPE}|completed?|paid|pending|live|production|normal|regular"
# Values which show that a column describes customers, subscriptions or tickets.
_UNRELATED_VALUE = (
    "inactive|churned|lapsed|paused|trial(?:ing)?|(?:un)?subscribed|member|vip|gold|silver"
    "|married|single|oneway|inaktiv|inactif|inactivo|inativo|inattivo|inactief|退会"
)
_TRUE = "true|t|yes|y|1|x|ja|j|wahr|oui|vrai|si|s|sim|verdadero|verdadeiro|vero|waar|はい|有|あり"
_FALSE = (
    "false|f|no|n|0|nein|falsch|non|faux|nao|falso|nee|onwaar|いいえ|無|なし"
    "|not(?:applicable|cancell?ed|void(?:ed)?|returned|refunded)|na|nil|keine?|aucun|ninguno"
)
_SYNONYMOUS_KEYS = (("cancelled", "voided"), ("return", "refunded"))
_CHECK_MARKS = ("○", "〇", "✓", "✔")
_PLACEHOLDER_DATE = r"^(?:\d\d?[-/.]\d\d?[-/.])?(?:000[01]|1753|1899|1900|1970|9999)"
# Columns in which a negative number does not make the line a return.
_SIGNED_HEADER = (
    "disc|rabat|remise|descuento|desconto|sconto|korting|値引|割引|coupon|refund|erstatt|rembours"
    "|reembols|rimbors|返金|profit|margin|fee|balance|point"
)
_NEGATIVE_NUMBER = r"^\p{Sc}?\s?[-−▲△(]\s?\p{Sc}?[0.,]*[1-9][\d.,\s]*\)?\s?\p{Sc}?$|^[\d.,]+-$"

type Kind = Literal["status", "item status", "type", "mode", "flag", "reason", "live flag"]

_KEYS_BY_KIND = {
    "status": set(_KEYWORDS),
    # A failed delivery or an item of the type "Draft" is still a sale.
    "item status": {"voided", "cancelled", "return", "refunded"},
    "type": {"test orders", "voided", "cancelled", "return"},
    "mode": {"test orders", "voided", "return"},
}


@dataclass(frozen=True)
class StatusColumn:
    """A column that marks lines, and how to interpret its values."""

    header: str
    kind: Kind
    flag_key: str | None = None
    """The key that a true value of a flag stands for."""
    extra_values: tuple[tuple[str, str], ...] = ()
    """(value, key) pairs for values whose meaning depends on the rest of the column."""
    signed_keys: frozenset[str] = frozenset()
    """The keys to ignore, because negative lines already reverse those sales."""


def find_status_columns(sample: Table, headers: Iterable[str]) -> tuple[StatusColumn, ...]:
    """Return the columns among `headers` that can mark a line, even if none in `sample` is."""
    columns = (_match_header(header) for header in headers)
    return tuple(
        _fit_column(sample, column)
        for column in columns
        if column and _is_plausible(sample, column)
    )


def make_status_column(sample: Table, header: str) -> StatusColumn:
    """Interpret a column that the user named, or raise `InputError` if its values are unknown."""
    column = _match_header(header)
    if column and _is_plausible(sample, column):
        return _fit_column(sample, column)
    values = _get_distinct_values(sample, header)
    flag_key = next(filter(None, map(_classify_value, split_header(header))), None)
    if flag_key and _are_flag_values(values):
        return _fit_column(sample, StatusColumn(header, "flag", flag_key))
    texts = list(map(_join_words, values))
    if texts and not any(_classify_value(t) or re.fullmatch(_NEUTRAL_VALUE, t) for t in texts):
        raise InputError(
            f"{sample.name}: the column {header!r} has no known status, such as cancelled or "
            f"refunded. It has values like {', '.join(values.sort().head(8))}. "
            f"Select lines with {format_option('where')} instead."
        )
    return _fit_column(sample, StatusColumn(header, "status"))


def read_statuses(table: Table, columns: Sequence[StatusColumn]) -> dict[str, Array]:
    """Return disjoint line masks, of shape (n_rows,), for the keys that occur in `table`.

    A key is one of `CANCELLATION_REASONS`, "return" for a line that is negative whatever its
    sign, or "refunded" for a sale that was wholly refunded and nets to zero.
    """
    masks: dict[str, Array] = {}
    for column in columns:
        values, inverse = table.get_unique_values(column.header)
        keys = _classify_values(convert_to_strings(values), column)
        for key in set(keys.drop_nulls()) - column.signed_keys:
            masks[key] = masks.get(key, False) | keys.eq_missing(key).to_numpy()[inverse]
    disjoint_masks = {}
    is_marked = np.zeros(len(table), bool)
    for key in _KEYWORDS:
        if key in masks and (mask := masks[key] & ~is_marked).any():
            disjoint_masks[key] = mask
            is_marked |= mask
    return disjoint_masks


def _join_words(text: str) -> str:
    """Normalize `text` without separators, so that compounds match like separate words."""
    return "".join(split_header(text))


def _match_header(header: str) -> StatusColumn | None:
    """Return the column that `header` suggests. Any unknown word, such as "marital", rejects it."""
    text = _join_words(header)

    def matches(noun: str, qualifiers: str) -> bool:
        affix = f"(?:{qualifiers}|{_FILLER})*"
        return bool(re.fullmatch(f"{affix}(?:{noun}){affix}", text))

    if text in ("livemode", "islivemode"):
        return StatusColumn(header, "live flag", "test orders")
    for key, keyword in _KEYWORDS.items():
        is_cancellation = key in ("cancelled", "voided")
        if key == "failed":
            keyword = "failed|declined"
        if matches(keyword, f"{_ORDER}|item|payment|{_FLAG}"):
            return StatusColumn(header, "flag", key)
        if is_cancellation and matches(keyword, f"{_ORDER}|item|{_DATE}|{_STATUS}"):
            return StatusColumn(header, "flag", key)
        if is_cancellation and matches(keyword, f"{_ORDER}|item|{_REASON}"):
            return StatusColumn(header, "reason", key)
    if matches(_STATUS, "return|refund") and re.search("return|refund", text):
        return StatusColumn(header, "flag", "refunded")
    if matches(_STATUS, f"{_ORDER}|{_PAYMENT}"):
        return StatusColumn(header, "status")
    if matches(_STATUS, f"{_ORDER}|{_ITEM}"):
        return StatusColumn(header, "item status")
    if matches(_TYPE, f"{_ORDER}|lineitem"):
        return StatusColumn(header, "type")
    return StatusColumn(header, "mode") if matches(_MODE, _ORDER) else None


def _is_plausible(sample: Table, column: StatusColumn) -> bool:
    """Return whether the values in `sample` agree with what the header suggests."""
    dtype = sample.chunks[0].frame.schema.get(column.header, pl.String())
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration):
        return False
    values = _get_distinct_values(sample, column.header)
    if column.flag_key:
        return column.kind == "reason" or _are_flag_values(values)
    header = _join_words(column.header)
    if not re.fullmatch(f"{_STATUS}|{_TYPE}|{_MODE}", header):
        return True
    texts = set(map(_join_words, values))
    if (
        any(re.fullmatch(_UNRELATED_VALUE, text) for text in texts)
        or {"active", "expired"} <= texts
    ):
        return False
    # "State" may be a region and "Type" a product type, so they need a known value.
    return header in ("status", "statut", "ステータス") or any(
        _classify_value(text) in _KEYS_BY_KIND[column.kind] or re.fullmatch(_NEUTRAL_VALUE, text)
        for text in texts
    )


def _are_flag_values(values: pl.Series) -> bool:
    """Return whether `values` are booleans, dates or statuses, as opposed to amounts or groups."""
    others = values.filter(~match_dates(values)).str.strip_suffix(".0")
    if others.str.contains(r"\d[.,]\d\d|\d\d$|[2-9]|\p{Sc}").any():
        return False
    texts = list(map(_join_words, others))
    known_count = sum(
        bool(re.fullmatch(f"{_TRUE}|{_FALSE}|{_NEUTRAL_VALUE}|", text) or _classify_value(text))
        for text in texts
    )
    return not texts or 2 * known_count > len(texts)


def _fit_column(sample: Table, column: StatusColumn) -> StatusColumn:
    """Add to `column` the decisions that depend on other lines, so that all batches share them."""
    if not column.flag_key:
        texts = set(map(_join_words, _get_distinct_values(sample, column.header)))
        has_sale_type = any(re.fullmatch(_SALE_TYPE, text) for text in texts)
        if column.kind == "type" and has_sale_type and not texts & {"cash", "debit"}:
            column = replace(column, extra_values=(("credit", "return"),))
        elif column.kind != "type" and not has_sale_type:
            # Japanese uses the same noun for the type of a line and the status of an order.
            column = replace(column, extra_values=(("返品", "refunded"), ("返金", "refunded")))
    signed_keys = set()
    for key, mask in read_statuses(sample, [column]).items():
        if key == "refunded" and _get_negative_share(sample, mask) > 0:
            signed_keys.add(key)
        # A negative line of the type "Void" reverses a line that is still marked as a sale.
        is_reversal = column.kind == "type" and key in ("voided", "cancelled")
        if is_reversal and _get_negative_share(sample, mask) == 1:
            signed_keys.add(key)
    return replace(column, signed_keys=frozenset(signed_keys))


def _get_negative_share(sample: Table, mask: Array) -> float:
    """Return the largest share of `mask` that is negative in a column that is usually not."""
    largest_share = 0.0
    for header, dtype in sample.chunks[0].frame.schema.items():
        is_readable = dtype.is_numeric() or dtype == pl.String
        if not is_readable or re.search(_SIGNED_HEADER, _join_words(header)):
            continue
        is_negative = sample.parse_strings(header).str.contains(_NEGATIVE_NUMBER)
        negatives = is_negative.fill_null(False).to_numpy()
        share = float(negatives[mask].mean())
        if mask.all() or share > 2 * negatives[~mask].mean():
            largest_share = max(largest_share, share)
    return largest_share


def _get_distinct_values(table: Table, header: str) -> pl.Series:
    return normalize_strings(convert_to_strings(table.get_unique_values(header)[0])).drop_nulls()


def _classify_value(text: str) -> str | None:
    """Return the key of a normalized value such as "wccancelled", or None for a sale."""
    for key, keyword in _KEYWORDS.items():
        if re.fullmatch(f"(?:{_VALUE_PREFIX})*(?:{keyword})(?:{_VALUE_SUFFIX})?", text):
            return "refunded" if key == "return" and "済" in text else key
    return None


def _classify_values(values: pl.Series, column: StatusColumn) -> pl.Series:
    """Return the key of each of the distinct `values` of `column`, or null for a sale."""
    values = normalize_strings(values)
    is_date = match_dates(values).fill_null(False)
    # Timestamps are nearly all distinct, so they are not classified one at a time.
    texts = values.set(is_date, None)
    keys_by_text = {text: _classify_cell(text, column) for text in texts.drop_nulls().unique()}
    keys = pl.Series([keys_by_text.get(text) for text in texts], dtype=pl.String)
    if column.flag_key in ("cancelled", "voided"):
        is_placeholder = values.str.contains(_PLACEHOLDER_DATE).fill_null(False)
        keys = keys.set(is_date & ~is_placeholder, column.flag_key)
    return keys


def _classify_cell(value: str, column: StatusColumn) -> str | None:
    text = _join_words(value.removesuffix(".0"))
    key = dict(column.extra_values).get(text) or _classify_value(text)
    if not column.flag_key:
        if column.kind == "type" and key == "refunded":
            key = "return"
        return key if key in _KEYS_BY_KIND[column.kind] else None
    if column.kind == "live flag":
        is_set = bool(re.fullmatch(_FALSE, text))
    elif column.kind == "reason":
        is_set = bool(text) and not re.fullmatch(_FALSE, text)
    else:
        synonyms = next((keys for keys in _SYNONYMOUS_KEYS if column.flag_key in keys), ())
        is_true = value in _CHECK_MARKS or bool(re.fullmatch(_TRUE, text))
        is_set = is_true or key == column.flag_key or key in synonyms
    return column.flag_key if is_set else None
