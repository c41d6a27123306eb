"""Recognition of roles from headers alone."""

import pytest

from tillwise.tables.column_roles import is_product_name_column, matches_role, rank_header

HEADERS_BY_ROLE = {
    "customer": "Customer ID,Member No,household_key,会員番号,顧客ID,Card Number,Loyalty Card No,"
    "E-mail Address,Email (Billing),Customer Name,id_cliente,KundenID,Kundennummer,N° client,"
    "Código do cliente,Codice cliente,Klantnummer,CUSTOMERID,User,カード番号",
    "product": "SKU,StockCode,Product ID,商品コード,品番,JANコード,Bar Code,Item,Lineitem sku,"
    "Description,ProduktID,Artikelnummer,Référence produit,id_producto,Codice articolo,Variant",
    "label": "Product Name,商品名,品名,Item,Artikelbezeichnung,Nom du produit,Omschrijving",
    "basket": "InvoiceNo,Receipt,Order #,レシート番号,BestellID,Auftragsnummer,id_orden,"
    "Numéro de commande,Nº do pedido,Scontrino,Bestelnummer",
    "date": "InvoiceDate,売上日,購入日時,Date,Time Stamp,Created at,TRANSACTION_DT,Bestelldatum,"
    "order_purchase_timestamp,Created date (UTC),Fecha de venta,Data do pedido,Date (DD/MM/YY)",
    "store": "Store ID,Branch,Location,店舗名,Filialnummer,Magasin,id_tienda,Loja,Punto vendita",
}


@pytest.mark.parametrize("role", HEADERS_BY_ROLE)
def test_headers_match_their_role(role):
    headers = HEADERS_BY_ROLE[role].split(",")
    assert [header for header in headers if not matches_role(header, role)] == []


@pytest.mark.parametrize(
    ("role", "headers"),
    [
        ("customer", "Customer Note,customer_zip_code_prefix,Card Brand,Store Email,Kundengruppe"),
        ("customer", "Customer Order ID,Gift Card Number,会員ランク,Customers"),
        ("product", "PRODUCT_SUBCLASS,Product Category ID,Item Cost,Items,商品分類コード"),
        ("basket", "Transaction Type,Order Status,order_item_id,Order Line ID,order_dow"),
        ("date", "Birth Date,Wunschlieferdatum,Fecha de alta,生年月日,updated_at,Date (Shipped)"),
    ],
)
def test_headers_of_other_subjects_have_no_rank(role, headers):
    assert [header for header in headers.split(",") if rank_header(header, role)] == []


def test_product_name_columns_are_distinguished_from_codes():
    assert all(map(is_product_name_column, ["Product", "Lineitem name", "Description", "商品名"]))
    assert not any(map(is_product_name_column, ["SKU", "Item #", "ProduktID", "EAN", "column 2"]))
