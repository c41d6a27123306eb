"""Detection of header, title and total rows."""

import gzip
import random

import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table

HEADER = "order,date,customer,product,quantity,amount\n"
SALES = "".join(f"{100 + index},2026-03-01,C{index},Tea,1,10\n" for index in range(30))


@pytest.fixture
def read_text(write_file):
    return lambda text, **options: read_table(write_file(text), ReadOptions(**options))


@pytest.mark.parametrize("block_size", [300, 1 << 20])
@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize(
    "prefix",
    [
        ",,{} Total,",
        ",,,Total {}",
        "Sous-total,,,",
        ",,{} Ergebnis,",
        ",,{} 集計,",
        ",,{},Totaal",
        ",Totale {},,",
        ",,,Total",
    ],
)
def test_subtotals_are_dropped(write_file, use_small_batches, prefix, is_compressed, block_size):
    use_small_batches(block_size)
    rng, text, amounts = random.Random(0), HEADER, []
    for customer in range(12):
        group = [rng.randint(1, 99) for _ in range(rng.randint(1, 5))]
        text += "".join(f"{customer},2026-03-01,C{customer},Tea,1,{amount}\n" for amount in group)
        text += f"{prefix.format(f'C{customer}')},{len(group)},{sum(group)}\n"
        amounts += group
    content = f"{text}Total (all lines),,,,{len(amounts)},{sum(amounts)}\nPrinted 3 May\n".encode()
    path = write_file(gzip.compress(content), "t.csv.gz") if is_compressed else write_file(content)
    table = read_table(path, ReadOptions())
    assert table.parse_numbers("amount").tolist() == amounts
    assert table.notes == [f"{path.name}: 13 rows are totals, and were not read as data."]


@pytest.mark.parametrize("block_size", [300, 1 << 20])
@pytest.mark.parametrize("product", ["Total", "Total Yogurt", "Colgate Total", "腕時計"])
@pytest.mark.parametrize("order_fields", ["200,2026-03-02,", ",,"])
@pytest.mark.parametrize("later_rows", ["", ",,,Jam,1,5\n", SALES], ids=["last", "one", "many"])
def test_product_named_total_is_kept(
    read_text, use_small_batches, block_size, product, order_fields, later_rows
):
    use_small_batches(block_size)
    text = f"{HEADER}{SALES}{order_fields},{product},1,10\n{later_rows}"
    table = read_text(text)
    assert (len(table), table.notes) == (text.count("\n") - 1, [])


@pytest.mark.parametrize("seed", range(10))
def test_sparse_table_has_no_totals(read_text, use_small_batches, seed):
    use_small_batches(500)
    rng = random.Random(seed)
    answers = ["", "", "Total", "total waste", "good"]
    rows = [
        f"{index},{rng.choice(answers)},{rng.choice(['', 0, 1])},{rng.choice(['', '', 2, 900])}\n"
        for index in range(100)
    ]
    assert len(read_text("id,answer,flag,income\n" + "".join(rows))) == 100


def test_no_header_keeps_rows_equal_to_first(read_text):
    table = read_text("\ufeff71,basic,no\n44,gold,yes\n71,basic,no\n", no_header=True)
    assert table.headers == ["column 1", "column 2", "column 3"]
    assert table.parse_numbers("column 1").tolist() == [71, 44, 71]


def test_qualtrics_header_rows_are_skipped(read_text):
    import_ids = '"{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}"'
    table = read_text(f'ResponseId,Q1\nResponse ID,"Why?\nExplain."\n{import_ids}\nR_1,price\n')
    assert (table.headers, len(table)) == (["ResponseId", "Q1"], 1)


def test_surveymonkey_header_rows_are_joined(read_text):
    table = read_text("Respondent ID,Why?,Rate,\n,Open-Ended Response,Price,Staff\n1,cheap,4,5\n")
    assert table.headers == ["Respondent ID", "Why?", "Rate - Price", "Rate - Staff"]
    assert len(table) == 1


def test_inch_mark_in_title_loses_no_rows(read_text):
    assert len(read_text(f'Sales of 12" trays\n{HEADER}{SALES}1,,C1,9" pan,1,5\n{SALES}')) == 61


def test_basket_list_error_describes_expected_layout(read_text):
    with pytest.raises(InputError, match="One row must be one line of a purchase"):
        read_text("Tea,Mug\nJam\nTea,Soap,Pen\nCap,Mug\n" * 6)


@pytest.mark.parametrize("product", ["Total", "Total Yogurt"])
def test_continuation_line_equal_to_first_line_is_kept(read_text, product):
    assert len(read_text(f"{HEADER}1,2026-03-01,C1,Tea,1,10\n,,,{product},1,10\n{SALES}")) == 32


def test_subtotal_is_dropped_among_many_anonymous_sales(read_text):
    sales = "1,2026-03-01,,Total Yogurt,1,10\n" * 1500
    assert len(read_text(f"{HEADER}{sales},,North Total,,1500,15000\n{sales}")) == 3000
