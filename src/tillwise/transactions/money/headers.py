"""What a header says about a column of money or units, in eight languages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from tillwise.tables.headers import split_header

type MoneyKind = Literal["currency", "refund", "discount", "charge", "quantity", "price", "amount"]

# Ranks within a kind. A lower one is preferred.
NET, SPECIFIC, PLAIN, TOTAL, GROSS, WEAK = range(6)


def _compile_words(words: str, stems: str = "") -> re.Pattern[str]:
    """Match any of `words` whole, or any of `stems` inside a compound or unspaced text."""
    patterns = [rf"\b(?:{words})\b", *([rf"\w*(?:{stems})\w*"] if stems else [])]
    return re.compile("|".join(patterns))


_CURRENCY = re.compile(
    r"(?:(?:order|transaction|sales?|payment|code|codigo|iso) )?"
    r"(?:currency|ccy|curr|wa?e?hrung(?:scode)?|devise|mo(?:n|)eda|valuta|divisa|通貨(?:コード)?)"
    r"(?: code| iso| id)?"
)
_REFUND = _compile_words(
    "refunds?|refunded|returns|returned|return", "erstatt|rembours|reembols|rimbors|terugbet|返金"
)
_DISCOUNT = _compile_words(
    "discounts?|disc|dsc|dto|markdown|savings?|rebate|remises?|reduction|descuentos?|descontos?"
    "|scont[oi]|(?:coupon|promo|voucher) (?:amount|amt|value)",
    "rabatt|nachlass|korting|値引|割引",
)
_TAX = "tax(?:es)?|vat|gst|mwst|ust|iva|tva|btw|impuestos?|impostos?"
_CHARGE = _compile_words(
    f"{_TAX}|shipping|freight|delivery|postage|envio|frete|spedizione|livraison",
    "steuer|versand|verzend|消費税|税額|送料",
)
_QUANTITY = _compile_words(
    "quantity|quantities|qty|qnty|quant|qte|qta|qtde?|units|pieces|pcs|stk|quantite|cantidad|cant"
    "|unidades|uds|quantidade|quantita|pezzi|(?:no|num|number) (?:of )?(?:items|units)|items sold",
    "menge|stuckzahl|stueckzahl|aantal|hoeveelheid|数量|点数",
)
_COUNT = re.compile(
    "(?:purchase |basket |item )?(?:count|cnt)|purchases|baskets|n|freq(?:uency)?|anzahl|個数"
)
_PRICE = _compile_words(
    "price|prix|precio|preco|prezzo|pvp|unit (?:amount|value|rate)|(?:valor|importe) unitario",
    "preis|prijs|単価|価格|売価|unitprice|itemprice",
)
_AMOUNT = _compile_words(
    "amount|amt|sales|revenue|spend|spent|turnover|takings|value|totals?|subtotal|net|gross|montant"
    "|ventes|chiffre d affaires|importe|monto|ventas?|valor|vendas?|montante|importo|valore"
    "|totale|ricavo|vendite|netto|brutto|linetotal|netsales|salesvalue|totalamount|salesamount",
    "betrag|umsatz|summe|gesamt|bedrag|omzet|totaal|金額|売上|合計|小計",
)
_TOTAL = _compile_words(
    "totals?|subtotal|totale|extended|ext|totalamount|totalprice",
    "gesamt|summe|totaal|合計|小計",
)
_UNIT = _compile_words("unit|each|per|unitaire|unitario|unitprice", "einzel|stuck|stuk|単価")
_LINE = _compile_words("line|lineitem|item|row|ligne|linea|riga|linetotal", "position|regel|明細")
_ORDER = _compile_words(
    "order|invoice|receipt|basket|cart|transaction|bill|ticket|grand|bon|commande|facture|pedido"
    "|factura|fatura|ordine|fattura|scontrino",
    "bestell|rechnung|auftrag|factuur|注文|伝票|レシート|取引",
)
_NET = _compile_words(
    f"net|nett|neto|netto|liquido|ht|netsales|discounted|final|after discounts?"
    f"|(?:ex|excl|excluding|before|ohne|sin|sem|hors) (?:{_TAX})",
    "netto|税抜",
)
_GROSS = _compile_words(
    f"gross|brut|bruto|lordo|ttc|list|regular|original|before discounts?"
    f"|(?:inc|incl|including|with|inkl|con|com) (?:{_TAX})",
    "brutto|税込",
)
_SALES = _compile_words("sales?|selling|sold|purchased?|ordered|paid|vente|venta|venda|vendita")
_PERCENT = _compile_words("percent|percentage|pct|perc|rate|prozent|taux|porcentaje|tasa", "率")
# With one of these, a header describes something other than this line's money or units.
_UNRELATED = _compile_words(
    "id|code|key|date|time|day|month|year|name|type|status|reason|method|flag|channel|region|rep"
    "|person|group|band|class|category|rank|score|weight|kg|points|cost|costs|cogs|margin|profit"
    "|fees?|tips?|commission|balance|due|tendered|change|compare|msrp|rrp|average|avg|lifetime|ytd"
    "|cumulative|running|customer|stock|inventory|hand|available|orders|visits|count|number|no",
    "kosten|einkauf|inkoop|achat|costo|coste|custo|acquisto|gewicht|bestand|datum|nummer|原価|在庫|番号|コード|区分|ポイント|累計|売上日",
)
_NEUTRAL = _compile_words(
    "of|de|du|da|do|di|del|in|the|product|article|eur|usd|gbp|jpy|chf|cad|aud|brl|mxn|local|円"
)
_KNOWN_WORDS = (
    *(_NET, _GROSS, _QUANTITY, _PRICE, _AMOUNT, _TOTAL),
    *(_UNIT, _LINE, _ORDER, _SALES, _NEUTRAL),
)


@dataclass(frozen=True)
class MoneyHeader:
    header: str
    kind: MoneyKind
    rank: int = PLAIN
    names_order: bool = False
    names_unit: bool = False
    names_percentage: bool = False
    is_subtotal: bool = False


def classify_money_headers(headers: Iterable[str]) -> list[MoneyHeader]:
    """Return a description of each of `headers` that names money or units."""
    return [described for header in headers if (described := _classify_header(header))]


def _classify_header(header: str) -> MoneyHeader | None:
    # A repeated header ends in its number, and still competes with the first.
    text = " ".join(split_header(re.sub(r" \(\d+\)$", "", header)))
    kind = _find_kind(text)
    if kind is None:
        return None
    return MoneyHeader(
        header,
        kind,
        _rank_header(text, kind),
        names_order=bool(_ORDER.search(text)) and not _LINE.search(text),
        names_unit=bool(_UNIT.search(text) or (kind == "refund" and _QUANTITY.search(text))),
        names_percentage="%" in header or bool(_PERCENT.search(text)),
        is_subtotal=bool(re.search("sub ?total|zwischensumme|sous total|subtotaal|小計", text)),
    )


def _find_kind(text: str) -> MoneyKind | None:
    if _CURRENCY.fullmatch(text):
        return "currency"
    if _COUNT.fullmatch(text):
        return "quantity"
    if _UNRELATED.search(_QUANTITY.sub("", text)):
        return None
    # "Price after discount" is a price, and "Amount incl. VAT" an amount.
    core = _GROSS.sub("", _NET.sub("", text))
    if _CHARGE.search(core):
        is_other = _PERCENT.search(core) or _DISCOUNT.search(core) or _REFUND.search(core)
        return None if is_other else "charge"
    if _REFUND.search(core):
        return "refund"
    if _DISCOUNT.search(core):
        return "discount"
    if _PERCENT.search(core) and not _PRICE.search(core):
        return None
    if _QUANTITY.search(core) and not _PRICE.search(core):
        return "quantity"
    if _PRICE.search(text):
        is_extended = _TOTAL.search(text) or re.search(r"\bline price", text)
        return "amount" if is_extended and not _UNIT.search(text) else "price"
    return "amount" if _AMOUNT.search(text) else None


def _rank_header(text: str, kind: MoneyKind) -> int:
    if kind not in ("quantity", "price", "amount"):
        return PLAIN
    if _COUNT.fullmatch(text):
        return TOTAL
    unknown_words = text
    for pattern in _KNOWN_WORDS:
        unknown_words = pattern.sub("", unknown_words)
    if unknown_words.strip() or text in ("value", "valore"):
        return WEAK
    if _NET.search(text):
        return NET
    if _GROSS.search(text):
        return GROSS
    if kind == "price":
        return SPECIFIC if _UNIT.search(text) or _LINE.search(text) else PLAIN
    if kind == "amount" and (
        _LINE.search(text) or re.search("sales ?(value|amount)|売上金額", text)
    ):
        return SPECIFIC
    return TOTAL if _TOTAL.search(text) or _ORDER.search(text) else PLAIN
