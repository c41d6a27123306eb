"""The headers and cell values of an export, in eight languages."""

LANGUAGES = ("en", "ja", "de", "fr", "es", "pt", "it", "nl")

# One row per term, with one cell per language in the order of `LANGUAGES`.
_TERMS = """
order|Order ID|注文番号|Bestellnummer|Numéro de commande|Número de pedido|Número do pedido|Numero ordine|Bestelnummer
date|Order Date|注文日|Bestelldatum|Date de commande|Fecha|Data do pedido|Data ordine|Besteldatum
customer|Customer ID|顧客ID|Kundennummer|Code client|ID cliente|Código do cliente|Codice cliente|Klantnummer
product|Product|商品名|Artikel|Produit|Producto|Produto|Prodotto|Artikel
quantity|Quantity|数量|Menge|Quantité|Cantidad|Quantidade|Quantità|Aantal
price|Unit Price|単価|Einzelpreis|Prix unitaire|Precio unitario|Preço unitário|Prezzo unitario|Stukprijs
plain price|Price|価格|Preis|Prix|Precio|Preço|Prezzo|Prijs
amount|Amount|金額|Betrag|Montant|Importe|Valor|Importo|Bedrag
order total|Order Total|注文合計|Bestellsumme|Total commande|Total pedido|Total do pedido|Totale ordine|Ordertotaal
discount|Discount|値引額|Rabatt|Remise|Descuento|Desconto|Sconto|Korting
discount percent|Discount %|割引率|Rabatt %|Remise %|Descuento %|Desconto %|Sconto %|Korting %
order discount|Order Discount|注文値引額|Bestellrabatt|Remise commande|Descuento pedido|Desconto do pedido|Sconto ordine|Orderkorting
refund|Refunded Amount|返金額|Erstatteter Betrag|Montant remboursé|Importe reembolsado|Valor reembolsado|Importo rimborsato|Terugbetaald bedrag
status|Status|ステータス|Status|Statut|Estado|Status|Stato|Status
type|Transaction Type|取引区分|Belegart|Type de transaction|Tipo de transacción|Tipo de transação|Tipo transazione|Transactietype
cashier|User ID|担当者ID|Kassierer|Caissier|Cajero|Operador|Cassiere|Kassamedewerker
card brand|Card|カード種別|Karte|Carte|Tarjeta|Cartão|Carta|Kaart
line number|Item No|行番号|Position|Numéro de ligne|Línea|Item|Riga|Regelnummer
cost|Unit Cost|原価|Einkaufspreis|Prix d'achat|Precio de coste|Preço de custo|Prezzo di costo|Inkoopprijs
tax rate|Tax Rate|税率|MwSt-Satz|Taux de TVA|Tipo de IVA|Taxa de IVA|Aliquota IVA|Btw-tarief
birth date|Birth Date|生年月日|Geburtsdatum|Date de naissance|Fecha de nacimiento|Data de nascimento|Data di nascita|Geboortedatum
delivery date|Delivery Date|配送日|Lieferdatum|Date de livraison|Fecha de entrega|Data de entrega|Data di consegna|Leverdatum
completed|Completed|完了|Abgeschlossen|Terminée|Completado|Concluído|Completato|Afgerond
cancelled|Cancelled|キャンセル|Storniert|Annulée|Cancelado|Cancelado|Annullato|Geannuleerd
voided|Voided|取消|Storno|Annulé|Anulado|Anulado|Stornato|Geannuleerd
failed|Failed|失敗|Fehlgeschlagen|Échouée|Fallido|Falhou|Fallito|Mislukt
test|Test|テスト|Test|Test|Prueba|Teste|Test|Test
sale|Sale|売上|Verkauf|Vente|Venta|Venda|Vendita|Verkoop
return|Return|返品|Retoure|Retour|Devolución|Devolução|Reso|Retour
postage|Postage|送料|Versandkosten|Frais de port|Gastos de envío|Frete|Spese di spedizione|Verzendkosten
gift card|Gift card|ギフトカード|Geschenkkarte|Carte cadeau|Tarjeta regalo|Cartão presente|Carta regalo|Cadeaukaart
subtotal|Subtotal|小計|Zwischensumme|Sous-total|Subtotal|Subtotal|Subtotale|Subtotaal
total|Grand Total|合計|Gesamt|Total|Total|Total|Totale|Totaal
"""  # noqa: E501

_TRANSLATIONS = {
    term: dict(zip(LANGUAGES, cells, strict=True))
    for term, *cells in (row.split("|") for row in _TERMS.strip().splitlines())
}


def translate_term(term: str, language: str) -> str:
    """Return `term` in `language`. A term without a translation is returned unchanged."""
    return _TRANSLATIONS.get(term, {}).get(language, term)
