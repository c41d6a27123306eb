"""Labels of things that are not products, and their effect on a segmentation."""

import polars as pl
import pytest

import tillwise
from tillwise.transactions.non_product_labels import is_non_product_label

NON_PRODUCTS = (
    "POSTAGE|DOTCOM POSTAGE|Manual|Discount|SAMPLES|Adjust bad debt|Next Day Carriage|Tip"
    "|CRUK Commission|Bank Charges|AMAZONFEE|Dotcomgiftshop Gift Voucher £10.00|Postage & Packing"
    "|Shipping (Royal Mail 48)|Discount: SUMMER10|10% off coupon|COUPONS/STORE & MFG|Rounding"
    "|Carrier bag charge 10p|BOTTLE DEPOSITS|E-Gift Card - $25|SHIPPING_FEE|Versandkosten"
    "|Pfand 0,25|Frais de port|Carte cadeau 50 €|Gastos de envío|Cartão presente|Frete"
    "|Spese di spedizione|Statiegeld|送料|代引手数料|ｷﾞﾌﾄｶｰﾄﾞ 3000円"
)
PRODUCTS = (
    "VINTAGE POSTAGE STAMP MUG|Gift card holder|Coffee|Toffee|Manual juicer|Filter tips|M|PG Tips"
    "|GASOLINE-REG UNLEADED|COUPON/MISC ITEMS|BLACK BAROQUE CARRIAGE CLOCK|Service manual|Fée"
    "|Mug with gift card|Portrait commission|Shipping box|Delivery van|Porto|Q-Tips|Baby carriage"
    "|Perfume samples|Carrier bag|Pfandflasche|送料無料 緑茶|ポテトチップ"
    "|85123A|Tea (free shipping)|Shipping bags|Royal carriage"
)


@pytest.mark.parametrize(("labels", "expected"), [(NON_PRODUCTS, True), (PRODUCTS, False)])
def test_labels_are_classified(labels, expected):
    labels = pl.Series(labels.split("|"))
    assert labels.filter(is_non_product_label(labels) != expected).to_list() == []


def test_terms_that_describe_goods_do_not_match_categories():
    categories = pl.Series(["Manual", "Samples", "Discount", "Shipping", None])
    assert is_non_product_label(categories, True).tolist() == [False, False, False, True, False]


def test_non_products_count_in_spend_but_not_in_visits_or_products():
    lines = pl.DataFrame(
        [
            ("A", "r1", "P1", "Tea", 3.0),
            ("A", "r1", "POST", "Postage", 2.0),
            ("A", "r2", "POST", "Postage", 2.0),
            ("B", "r3", "POST", "Postage", 2.0),
            ("B", "r3", "P2", "Mug", 5.0),
        ],
        ["customer", "receipt", "sku", "description", "amount"],
        orient="row",
    )
    result = tillwise.segment(lines)
    assert set(result.products["product"]) == {"P1", "P2"}
    assert result.customers.select("visits", "spend").rows() == [(1, 7.0), (1, 7.0)]
    assert "POST" in tillwise.segment(lines, keep_product="postage").products["product"]
