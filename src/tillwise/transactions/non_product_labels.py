"""Recognize the labels of postage, fees, adjustments, coupons and gift cards.

A label matches only if all of it is explained: one head term, and otherwise only modifiers,
amounts and, after a separator, a detail. So "Gift card holder" and "Filter tips" do not match.
The terms are English, German, French, Spanish, Portuguese, Italian, Dutch and Japanese, in
lowercase and without accents.
"""

import polars as pl

from tillwise.runtime.array_types import Array
from tillwise.tables.parsing.common import normalize_unicode
from tillwise.transactions.spellings import fold_names

# Terms that may follow a brand, as in "Amazon gift card".
_BRANDED_TERMS = (
    "e? ?gift ?(?:card|voucher|certificate)s?|surcharges?"
    "|geschenk ?(?:gutscheine?|karten?)|(?:carte|cheque|bon)s? cadeaux?"
    "|(?:tarjeta|cheque|vale)s? (?:de )?regalo|(?:cartao|vale) (?:de )?(?:presente|oferta)"
    "|(?:carta|buono) regalo|(?:cadeau|kado) ?(?:bon|bonnen|kaart)"
)
_CERTAIN_TERMS = (
    "postage|p p|shipping|carriage|freight|fees?|charges|commissions?|(?:re ?)?adjustments?"
    "|manual (?:adjustment|discount|correction)s?"
    "|bad debts?|write offs?|coupons?|vouchers?|promo(?:tion|tional)? code|gratuity|gratuities"
    "|rounding|round off|levy|store credit|(?:amazon|ebay|paypal)fees?"
    "|(?:delivery|service|bank|packing|packaging|handling|card|cover) (?:charge|cost)s?"
    "|(?:bottle|can|container|crate|keg|crv|security) deposits?|discount code"
    "|(?:(?:carrier|plastic|paper|shopping) )?bag (?:charge|fee|levy|tax)"
    "|versand(?:kosten)?(?:pauschale|anteil)?|(?:standard|express)versand|liefer(?:kosten|gebuhr)"
    "|(?:bearbeitungs|service|bank|nachnahme|versand|zahlungs|transaktions)?gebuhr(?:en)?"
    "|portokosten|fracht(?:kosten)?|(?:mindermengen)?zuschlag|(?:wert|rabatt)?gutscheine?"
    "|trinkgeld|rundung(?:sdifferenz)?|(?:flaschen|einweg|mehrweg|dosen|kisten)?pfand|leergut"
    "|frais (?:de |d )?(?:port|livraison|expedition|envoi|service|dossier|gestion|bancaires?)"
    "|bons? (?:de reduction|d achat)|pourboires?|arrondis?|ajustements?"
    "|(?:gastos?|costes?|costos?) de (?:envio|gestion)|portes (?:de envio|pagados)|comision(?:es)?"
    "|recargo|descuentos?|cupon(?:es)?|propinas?|redondeo"
    "|fretes?|taxas? de (?:entrega|servico|envio)|comissao|descontos?|cupom|cupao|gorjetas?"
    "|arredondamento"
    "|(?:spese|costi|costo) (?:di )?(?:spedizione|trasporto|consegna|incasso)|spese bancarie"
    "|spedizione|commission[ei]|buono sconto|arrotondament[oi]|cauzione"
    "|(?:verzend|bezorg|porto|administratie|transactie|service|bank)kosten|verzending|toeslag"
    "|kortings(?:bon|code)|waardebon|fooi|afronding|statiegeld"
)
# Terms that are also the names of categories of goods.
_AMBIGUOUS_TERMS = (
    "discounts?|deposits?|delivery|adjust"
    "|rabatte?|nachlass|lieferung|korrektur|anzahlung|provision"
    "|livraison|remises?|reduction|consignes?|acompte|envio|ajustes?|entrega|caucao"
    "|scont[oi]|mancia|consegna|rettifica|acconto|korting|bezorging|correctie|borg"
)
# Terms that take no modifier: a "Service manual" and "Extra tips" are goods.
_BARE_TERMS = (
    "manual(?: entry| sale| charge)?|manuell|samples|(?:(?:staff|driver|card|cash) )?tips?"
    "|correction|custom amount|porto (?:und )?(?:verpackung|versand)|portes"
)
_MODIFIERS = (
    "and|of|for|to|on|standard|express|expedited|priority|economy|next|same|day|overnight|ground"
    "|first|second|st|nd|class|tracked|signed|recorded|special|free|flat|rate|local|home|domestic"
    "|international|overseas|worldwide|uk|us|eu|europe|royal mail|mail|ups|usps|fedex|dhl|dpd|gls"
    "|dotcom|online|web|amazon|ebay|etsy|paypal|stripe|shopify|marketplace|bank|credit|debit|card"
    "|payment|transaction|processing|service|handling|packing|packaging|admin|booking|convenience"
    "|late|cancellation|restocking|return|refund|extra|additional|small|minimum|order|cost|costs"
    "|charge|cash|price|stock|inventory|balance|sales|entry|staff|employee|member|loyalty|customer"
    "|driver|store|mfg|manufacturer|vendor|vendors|promo|promotional"
    "|electronic|digital|activation|reload|redemption|off|percent|p|eur|euro|euros|usd|gbp|chf"
    "|und|verpackung|inland|ausland|kostenloser|de|et|gratuite|offerte|domicile|y|e|a|gratis"
    "|estandar|urgente|domicilio|expresso|gratuita|gratuito|en|standaard"
)
# Japanese has no spaces, so the modifiers are part of the terms.
_JAPANESE_TERMS = (
    "[^ ]{0,6}(?:手数料|値引き?|ギフトカード|ギフト券|商品券)|(?:通常|追加|国際|クール便?)?"
    "(?:配?送料金?|配達料|運賃)|(?:会員|社員|クーポン|ポイント)?割引き?|クーポン券?(?:利用)?"
    "|ポイント利用|端数(?:調整|処理)?|調整[金額]|サービス料|レジ袋代|袋代|容器保証金|デポジット"
)
# These words attach a term to goods: "Mug with gift card", "Portrait commission".
_GOODS_PATTERN = (
    r"\b(?:with|incl?|includes|including|plus|mit|inkl|fur|avec|pour|con|para|com|met|voor|holder"
    r"|box|tin|envelopes?|wallet|sleeve|blank|art|portrait|painting|custom|pet)\b|\+|無料|込|付き"
)
# As in "Shipping (Royal Mail)" and "Discount: SUMMER10".
_DETAIL_PATTERN = r"(?:[:(\[]| [-–—|] ).*$"


def is_non_product_label(labels: pl.Series, are_categories: bool = False) -> Array:
    """Return the mask of the `labels` that are not products. A null label is a product's.

    If `are_categories`, terms that also describe goods do not match.
    """
    candidates = labels.filter(labels.str.contains(r"[^0-9]{2}")).unique()
    folded = fold_names(candidates)
    text = _strip_accents(folded)
    certain_terms = f"{_BRANDED_TERMS}|{_CERTAIN_TERMS}|{_JAPANESE_TERMS}"
    all_terms = f"{certain_terms}|{_AMBIGUOUS_TERMS}"
    words = _extract_words(text)
    pattern = _build_pattern(certain_terms if are_categories else all_terms, all_terms)
    is_match = words.str.contains(pattern)
    if not are_categories:
        is_match |= words.str.contains(f"^(?:{_BARE_TERMS})$")
    head_words = _extract_words(text.str.replace(_DETAIL_PATTERN, ""))
    has_term = head_words.str.contains(pattern)
    has_term |= head_words.str.contains(
        f"^(?:[^ ]+ ){{1,2}}(?:{_BRANDED_TERMS})(?: (?:activat[^ ]*|refresh|reload))?$"
        "|^[^ ]+ commission$"
    )
    is_match |= has_term & ~text.str.contains(_GOODS_PATTERN)
    # Only its accent tells the French for a fairy from a fee.
    is_match &= ~folded.str.contains(r"\bfées?\b")
    mask: Array = labels.is_in(candidates.filter(is_match).to_list()).fill_null(False).to_numpy()
    return mask


def _build_pattern(required_terms: str, other_terms: str) -> str:
    """Return the pattern of one of `required_terms` among modifiers and `other_terms`."""
    other = f"(?:{_MODIFIERS}|{other_terms})"
    return f"^(?:{other} )*(?:{required_terms})(?: {other})*$"


def _strip_accents(text: pl.Series) -> pl.Series:
    """Remove Latin diacritics. The voicing marks of kana remain."""
    stripped = normalize_unicode(text, "NFD").str.replace_all("[\u0300-\u036f]", "")
    return normalize_unicode(stripped, "NFC")


def _extract_words(text: pl.Series) -> pl.Series:
    """Replace amounts and punctuation by single spaces."""
    return text.str.replace_all(r"[\P{L}円]+", " ").str.strip_chars()
