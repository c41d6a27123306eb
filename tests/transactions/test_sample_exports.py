"""Small files in the shapes that people export, each read with default options."""

import unicodedata
from pathlib import Path

import pytest

import tillwise

INPUT_DIRECTORY = Path(__file__).parents[1] / "inputs"
BASE_PERIOD = ["2026-03-13", "2026-03-24"]
BASE = {"net_sales": 630, "customers": 6, "products": 6, "period": BASE_PERIOD}
BASE_WITH_IDS = BASE | {"anonymous": 0, "C1 spend": 110, "C1 visits": 2}

EXPECTED_FIGURES = {
    "base.csv": BASE_WITH_IDS | {"lines": 24, "excluded": {}},
    "shopify_voided_refunded.csv": {"net_sales": 420, "customers": 5},
    "shopify_full.csv.gz": {"net_sales": 2700, "currency": "USD", "c0@example.com visits": None},
    "woocommerce_full.csv.gz": {"net_sales": 3600, "invalid lines": 360},
    "stripe_payments.csv.gz": {"net_sales": 3600, "currency": "USD", "has dates": True},
    "void_flag.csv": {"net_sales": 520, "excluded": {"voided": 4}},
    "return_type.csv": {"net_sales": 590, "excluded": {"returns": 2}},
    "discount_column.csv": {"net_sales": 504, "gross": 630},
    "unrecognised_quantity.csv": BASE_WITH_IDS,
    "order_amount_repeated.csv": BASE_WITH_IDS,
    "price_is_line_total.csv": BASE_WITH_IDS,
    "empty_amount.csv": BASE_WITH_IDS,
    "subtotal_rows.csv": BASE_WITH_IDS,
    "total_with_count.csv": BASE_WITH_IDS,
    "overlap": BASE_WITH_IDS | {"excluded": {"duplicate receipts": 8}},
    "order_fields_first_line.csv": BASE_WITH_IDS,
    "merged_cells.xlsx": BASE_WITH_IDS,
    "woocommerce_item_number.csv": BASE,
    "line_number_item_id.csv": BASE_WITH_IDS,
    "per_order_customer_id.csv": BASE_WITH_IDS,
    "cashier_user_column.csv": BASE_WITH_IDS,
    "card_last_digits.csv": BASE,
    "guest_not_available.csv": BASE | {"customers": 4},
    "formula_ids.csv": BASE | {"001 spend": 110},
    "inch_mark_in_title.csv": {"lines": 720},
    "two_digit_year_first.csv": BASE_WITH_IDS,
    "placeholder_date.csv": {"net_sales": 630, "undated": 2, "C2 recency": 4},
    "zero_date.csv": {"net_sales": 630, "undated": 2, "C2 recency": 4},
    "mixed_normal_forms.csv": BASE_WITH_IDS,
    "decomposed_accents.csv": BASE_WITH_IDS,
    "spanish_headers.csv": BASE_WITH_IDS,
    "german_headers.csv": BASE_WITH_IDS,
}
# These files may instead raise an InputError that names this option.
ALLOWED_QUESTIONS = {"price_is_line_total.csv": "amount", "two_digit_year_first.csv": "dates"}


def segment_sample(name, **options):
    path = INPUT_DIRECTORY / "sales" / name
    return tillwise.segment(path, **{"k": 1, "offers": 0, "shrinkage": 0} | options)


def collect_figures(result):
    """Return the input summary, with derived figures and keys such as "C1 spend"."""
    figures = dict(result.summary["input"])
    figures["products"] = result.products["product"].n_unique()
    figures["has dates"] = bool(figures["period"])
    figures["gross"] = (figures.get("bridge") or {}).get("gross")
    figures["invalid lines"] = sum(figures["excluded"].get(r, 0) for r in ("cancelled", "failed"))
    for row in result.customers.iter_rows(named=True):
        for column in ("spend", "visits", "recency"):
            figures[f"{row['customer']} {column}"] = row.get(column)
    return {
        key: round(value, 2) if isinstance(value, float) else value
        for key, value in figures.items()
    }


@pytest.mark.parametrize(("name", "expected"), EXPECTED_FIGURES.items(), ids=list(EXPECTED_FIGURES))
def test_sample_gives_expected_figures(name, expected):
    try:
        figures = collect_figures(segment_sample(name))
    except tillwise.InputError as error:
        if name in ALLOWED_QUESTIONS and f"`{ALLOWED_QUESTIONS[name]}" in str(error):
            return
        raise
    assert {key: figures.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    "name", ["base.csv", "shopify_voided_refunded.csv", "return_type.csv", "discount_column.csv"]
)
def test_bridge_leads_from_gross_to_net_sales(name):
    summary = segment_sample(name).summary["input"]
    bridge = summary["bridge"]
    assert bridge["net"] == pytest.approx(summary["net_sales"])
    assert bridge["gross"] - sum(bridge["deductions"].values()) == pytest.approx(bridge["net"])


@pytest.mark.parametrize(
    ("name", "patterns"),
    [
        ("mixed_currency_signs.csv", ["¥|JPY", r"\$|USD", "`currency"]),
        ("mixed_currency_column.csv", ["JPY", "USD", "`currency"]),
        ("long_numeric_ids.xlsx", ["Customer", "digits"]),
        ("error_cells.xlsx", ["Amount", r"(row|line) 2\b|\bE2\b", "#VALUE!"]),
        ("ragged_baskets.csv", [r"(?i)\b(one|each|every) row\b", "line"]),
    ],
)
def test_sample_raises_input_error_with_cause(name, patterns):
    with pytest.raises(tillwise.InputError) as error:
        segment_sample(name)
    for pattern in patterns:
        error.match(pattern)


def test_currency_option_selects_one_currency():
    summary = segment_sample("mixed_currency_column.csv", currency="USD").summary["input"]
    assert (summary["net_sales"], summary["currency"]) == (520, "USD")


def test_lines_without_amount_or_price_are_counted(write_file):
    text = (INPUT_DIRECTORY / "sales" / "base.csv").read_text(encoding="utf-8")
    path = write_file(text.replace("03-13,C1,Soap,2,30", "03-13,C1,Soap,2,"))
    summary = segment_sample(path).summary["input"]
    assert (summary["net_sales"], summary["without_amount"]) == (600, 1)


@pytest.mark.parametrize(
    ("name", "encoding", "column_index"),
    [
        ("encoding_gbk.csv", "gbk", 3),
        ("encoding_cp1251.csv", "cp1251", 3),
        ("mixed_normal_forms.csv", "utf-8", 3),
        ("decomposed_accents.csv", "utf-8", 4),
    ],
)
def test_product_labels_are_decoded_whole(name, encoding, column_index):
    rows = (INPUT_DIRECTORY / "sales" / name).read_text(encoding=encoding).splitlines()[1:]
    expected = {unicodedata.normalize("NFC", row.split(",")[column_index]) for row in rows}
    # Detecting these two legacy encodings would misread short Western files, so they are named.
    options = {} if encoding == "utf-8" else {"encoding": encoding}
    assert set(segment_sample(name, **options).products["label"]) == expected


def test_multiselect_codes_are_a_category():
    result = tillwise.drivers(INPUT_DIRECTORY / "tables/multiselect_codes.csv", outcome="bought")
    assert result.summary["input"]["categories"] == ["channels"]


def test_survey_header_rows_are_not_texts():
    result = tillwise.cluster(INPUT_DIRECTORY / "tables/survey_three_header_rows.csv", text="Q1")
    assert result.summary["input"]["rows"] == 45


def test_no_header_keeps_first_row():
    path = INPUT_DIRECTORY / "tables/outcome_no_header.csv"
    result = tillwise.drivers(path, no_header=True, outcome="column 4")
    assert result.summary["input"]["rows"] == 400
