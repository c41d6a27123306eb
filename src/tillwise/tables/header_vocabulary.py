"""The words of column headers, and the concepts that they stand for.

The languages are English, German, French, Spanish, Portuguese, Italian, Dutch and Japanese. Stems
are written as `split_header` returns words: in lower case, without accents.
"""

import re
from functools import lru_cache

from tillwise.tables.headers import split_header

UNKNOWN = "unknown"
_MAX_COMPOUND_LENGTH = 64

_STEMS_BY_CONCEPT = {
    "customer": """customer cust client member membership household hshd shopper loyalty loyaltycard
        buyer purchaser patron kunde kunden kundenkarte kundenkarten kaufer kaeufer mitglied
        mitglieds haushalt haushalts acheteur adherent membre foyer fidelite cliente comprador socio
        miembro hogar membro acquirente klant klanten klantenkaart koper lid
        会員 顧客 お客様 得意先 購入者 注文者""",
    "user": "user benutzer nutzer utilisateur usuario utilizador utente gebruiker ユーザー ユーザ",
    "card": "card karte karten carte tarjeta cartao carta tessera kaart pas カード",
    "account": "account konto compte cuenta conta アカウント",
    "email": "email mail courriel correo correio メール メールアドレス eメール",
    "product": """product prod item article artikel produkt ware waren produit producto articulo
        produto artigo prodotto articolo 商品 品目 製品 アイテム""",
    "variant": "variant variante stock",
    "sku": "sku asin 品番",
    "barcode": """barcode upc ean ean13 gtin plu jan isbn strichcode codebarre codebarres
        codigodebarras codiceabarre streepjescode バーコード""",
    "basket": """invoice receipt basket order transaction trans txn trx ticket bill bon beleg
        bestell bestellung bestellungs auftrag auftrags rechnung rechnungs kassenbon quittung
        transaktion transaktions warenkorb commande facture recu panier pedido orden factura recibo
        transaccion boleta fatura encomenda transacao cupomfiscal notafiscal ordine fattura
        scontrino ricevuta transazione bestelling bestel factuur kassabon transactie
        レシート 伝票 取引 注文 受注 会計""",
    "sale": """sale sales purchase verkauf verkaufs kauf einkauf einkaufs vente achat venta compra
        venda vendita acquisto verkoop aankoop 売上 購入 購買 販売""",
    "store": """store shop branch outlet location site filiale filial laden standort magasin
        boutique tienda sucursal loja negozio puntovendita winkel filiaal vestiging 店舗 店""",
    "id": """id no nr num number code key ref reference identifier uuid guid cd nbr nummer kennung
        numero identifiant codigo cod clave referencia nro codice 番号 コード""",
    "#": "#",
    "unique": "unique",
    "name": """name title naam titel nom titre libelle nombre titulo nome titolo 名 名称 名前
        氏名""",
    "product name": "品名",
    "description": """description desc descr bezeichnung beschreibung designation descripcion
        descricao descrizione omschrijving beschrijving 説明""",
    "date": "date dt datum fecha 日付 年月日",
    # These also have other meanings, so the values must be dates.
    "day": "day data tag jour dia giorno dag 日",
    "time": "time ts zeit uhrzeit heure hora ora tijd 時刻 時間",
    "timestamp": "timestamp datetime zeitstempel zeitpunkt horodatage tijdstip 日時",
    "created": "created creation erstellt cree creado creacion criado criacao aangemaakt 作成",
    "month": "month monat mois mes mese maand 月",
    "address": "address adresse direccion endereco indirizzo adres 住所",
    "line": "line position pos zeile ligne linea linha riga regel 明細 行",
    # A header with one of these describes a property of an entity, and does not identify it.
    "attribute": """type status state category cat subcategory class subclass group segment
        department dept family brand tier level method mode channel source priority count qty
        quantity total amount price cost value discount tax vat note notes comment zip postal
        postcode pin city country region phone age gender size color colour weight url image option
        length lenght first last last4 suffix digits
        credit debit gift coupon promo parent original previous
        cashier staff employee operator clerk manager rep agent seller vendor supplier terminal
        typ art gruppe gruppen kategorie klasse marke anzahl menge preis betrag plz kassierer
        mitarbeiter verkaufer lieferant lieferanten statut etat categorie groupe famille marque prix
        montant caissier vendeur fournisseur tipo estado categoria grupo familia marca precio
        importe cajero vendedor proveedor preco valor operador fornecedor stato gruppo prezzo
        importo cassiere fornitore soort groep merk aantal prijs bedrag medewerker leverancier
        区分 種別 分類 部門 カテゴリ ランク 状態 数 金額 単価 担当 郵便 電話""",
    # These do not change what a header means.
    "": """of the at on utc gmt local billing sold purchased ordered placed full am der de du des
        del la da do di della dell van op electronico eletronico""",
}
_CONCEPTS_BY_STEM = {
    stem: tuple(concepts.split())
    for concepts, stems in _STEMS_BY_CONCEPT.items()
    for stem in stems.split()
} | {"lineitem": ("product",)}

# Events other than the sale. These match inside compounds, as in "Wunschlieferdatum".
_OTHER_EVENT_PATTERN = re.compile(
    r"birth|\bdob\b|\bborn\b|geburt|naissance|nacimiento|nascim|nascita|geboorte|生年|誕生"
    r"|sign(ed)? ?up|\bjoin|regist(ered|rat|rier|ro|raz)|enrol|since|anmeld|beitritt|\bseit\b"
    r"|inscri|adhesion|\balta\b|cadastro|iscrizione|inschrij|aanmeld|入会|登録"
    r"|ship|deliver|dispatch|fulfil|liefer|versand|livr|expedi|entrega|envio|consegna|spedizione"
    r"|lever|bezorg|verzend|配送|配達|発送|出荷|納品|届け"
    r"|cancel|void|refund|return|storn|annul|anula|rembours|reembols|devoluc|rimbors|retour"
    r"|キャンセル|取消|返品|返金"
    r"|updat|modif|export|import(ed)?\b|sync|geae?ndert|nderung|aktualis|mise a jour|\bmaj\b"
    r"|actualiz|atualiz|aggiorn|wijzig|bijgewerkt|更新"
    r"|expir|\bdue\b|review|launch|release|fae?llig|ablauf|echeance|vencim|caduc|validade|scadenza"
    r"|verval|期限"
)


@lru_cache(4096)
def parse_concepts(header: str) -> tuple[str, ...]:
    """Return the concepts of `header` in order, with `UNKNOWN` for each word that has none."""
    # A suffix with no known word is a unit, a format or the number of a duplicate header.
    if suffix := re.fullmatch(r"(.+?) ?\(([^()]*)\)", header):
        qualifiers = parse_concepts(suffix[2])
        return parse_concepts(suffix[1]) + (() if set(qualifiers) == {UNKNOWN} else qualifiers)
    words = split_header(re.sub(r"(?i)\bn ?°", "no ", header))
    # Joining the words first finds stems that are written apart, such as "E-Mail" and "Bar Code".
    concepts = _split_compound("".join(words))
    if concepts is None:
        concepts = tuple(concept for word in words for concept in _parse_word(word))
    return (*concepts, "#") if "#" in header and "id" not in concepts else concepts


def names_other_event(header: str) -> bool:
    """Return whether `header` names an event other than the sale, such as a birth or delivery."""
    return bool(_OTHER_EVENT_PATTERN.search(" ".join(split_header(header))))


def _parse_word(word: str) -> tuple[str, ...]:
    concepts = _split_compound(word)
    if concepts is not None:
        return concepts
    return (UNKNOWN, "date") if word.endswith(("datum", "date")) else (UNKNOWN,)


@lru_cache(4096)
def _split_compound(text: str) -> tuple[str, ...] | None:
    """Return the concepts of the stems that cover `text`, longest first, or None if none do."""
    if not text:
        return ()
    if len(text) > _MAX_COMPOUND_LENGTH:
        return None
    for length in range(len(text), 0, -1):
        concepts = _CONCEPTS_BY_STEM.get(text[:length])
        if concepts is not None and (remainder := _split_compound(text[length:])) is not None:
            return concepts + remainder
    # Japanese has no spaces to delimit an unknown word.
    if text[0] >= "\u3040" and (remainder := _split_compound(text[1:])) is not None:
        return (UNKNOWN, *remainder)
    return None
