"""Batching and sharding of a large input must not change the result."""

import gzip
import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tillwise
from tillwise import InputError

EXACT_COLUMNS = ["customer", "purchases", "recency", "visits", "spend"]
HEADER = "customer;product;date;amount\n"


def assert_same_counts(actual, expected):
    assert actual.summary["input"] == expected.summary["input"]
    assert actual.summary["notes"] == expected.summary["notes"]
    assert_frame_equal(actual.customers[EXACT_COLUMNS], expected.customers[EXACT_COLUMNS])
    assert set(actual.products["product", "label"].rows()) == set(
        expected.products["product", "label"].rows()
    )


@pytest.mark.parametrize("source_type", ["csv", "csv.gz", "utf-16", "parquet", "frame", "shuffled"])
def test_batches_and_shards_give_the_same_segments(
    transactions, tmp_path, use_small_batches, source_type
):
    lines = transactions.lines.with_columns(pl.col("customer_id").fill_null("STAFF"))
    source = tmp_path / f"lines.{source_type}"
    if source_type == "parquet":
        lines.write_parquet(source)
    elif source_type in ("frame", "shuffled"):
        source = lines.sample(fraction=1, shuffle=source_type == "shuffled", seed=0)
    else:
        content = lines.write_csv().encode("utf-16" if source_type == "utf-16" else "utf-8")
        source.write_bytes(gzip.compress(content) if source_type == "csv.gz" else content)
    options = {
        "group": ["store", "age"],
        "attributes": transactions.attributes,
        "exclude": "milk",
        "k": 4,
    }
    unbatched = tillwise.segment(source, **options)
    use_small_batches(30_000 if source_type in ("parquet", "frame", "shuffled") else 300_000)
    batched = tillwise.segment(source, **options)
    assert_same_counts(batched, unbatched)
    assert (batched.customers["segment"] == unbatched.customers["segment"]).mean() > 0.995
    assert_frame_equal(batched.segments, unbatched.segments, abs_tol=0.01, rel_tol=0.02)


@pytest.mark.parametrize("is_gzipped", [False, True])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_format_inferred_in_one_batch_applies_to_all(
    write_file, use_small_batches, is_gzipped, is_reversed
):
    rows = ["a;tea;01/02/2026;1.000\n"] * 200 + ["b;jam;13/02/2026;2,5\n"]
    content = (HEADER + "".join(rows[::-1] if is_reversed else rows)).encode()
    path = write_file(gzip.compress(content), "t.csv.gz") if is_gzipped else write_file(content)
    use_small_batches(1000)
    input_summary = tillwise.segment(path).summary["input"]
    assert (input_summary["net_sales"], input_summary["period"]) == (
        200_002.5,
        ["2026-02-01", "2026-02-13"],
    )


def test_role_detection_uses_column_filled_only_in_later_batch(write_file, use_small_batches):
    path = write_file("Customer ID,Email,SKU,Item\n" + ",a@b.co,,tea\n" * 200 + "7,,99,jam\n")
    unbatched = tillwise.segment(path)
    use_small_batches(1000)
    assert_same_counts(tillwise.segment(path), unbatched)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("last_row", "pattern"),
    [
        ("b;jam;2026-01-01;two", "line 302, column 'amount': 'two' is not a number"),
        ("b;jam;2026-01-01;2,5", "line 302, column 'amount'.*decimal point"),
        ("b;jam;02/13/2026;1", "line 302, column 'date'.*not a day-first date"),
        ('b;"jam;2026-01-01;1\n' + "c;tea;2026-01-01;1\n" * 200, "line 302: a quote"),
        ("b;jam;2026-01-01;1;9", "line 302: 5 cells"),
    ],
)
def test_error_in_later_batch_reports_line_number(
    write_file, use_small_batches, encoding, last_row, pattern
):
    path = write_file(HEADER + "a;tea;13/02/2026;1.5\n" * 300 + last_row, encoding=encoding)
    use_small_batches(900)
    with pytest.raises(InputError, match=pattern):
        tillwise.segment(path)


def test_date_order_ambiguous_in_all_batches_raises(write_file, use_small_batches):
    use_small_batches(1000)
    with pytest.raises(InputError) as raised:
        tillwise.segment(write_file(HEADER + "a;tea;01/02/2026;1\n" * 300))
    assert re.search(r"line 2,.*--dates", raised.value.cli_message)


def test_multiline_cell_resembling_rows_is_not_split(write_file, use_small_batches):
    path = write_file('customer,product,note\na,tea,"' + "x,y,z\n" * 500 + '"\nb,jam,\n')
    use_small_batches(1000)
    assert tillwise.segment(path).summary["input"]["lines"] == 2


def test_excluding_name_excludes_unnamed_lines_of_its_code(write_file):
    path = write_file("customer,sku,item\na,P,Postage\nb,P,Postage\nb,P,\na,1,Tea\nb,1,Tea\n")
    assert set(tillwise.segment(path, exclude="postage").products["product"]) == {"1"}


def test_exclusion_extends_to_whole_code_for_name_but_not_category(write_file):
    rows = (
        "a,B,Bag,Sale\n" * 3
        + "b,B,Bag 10p,Home\n" * 2
        + "b,B,Bag 20p,Home\n" * 2
        + "a,1,Tea,Food\n"
    )
    path = write_file("customer,sku,item,category\n" + rows + "a,B,Bag 5p,Sale\n" * 2)
    for value, line_count in ("Bag", 9), ("Sale", 5):
        excluded = tillwise.segment(path, exclude=value).summary["input"]["excluded"]
        assert excluded == {"excluded products": line_count}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unlabeled_total_row_is_skipped_in_batched_file(write_file, use_small_batches, encoding):
    path = write_file(HEADER + "a;tea;2026-01-01;2\n" * 300 + ";;;600\n", encoding=encoding)
    use_small_batches(1000)
    assert tillwise.segment(path).summary["input"]["net_sales"] == 600


def test_quoted_delimiters_do_not_corrupt_batch_boundaries(write_file, use_small_batches):
    row = 'a,tea,"one\nx,y,z,w,v\nx,y,z,w,v\nlast"\n'
    path = write_file("customer,product,note\n" + row * 400)
    for batch_size in range(900, 910):
        use_small_batches(batch_size)
        assert tillwise.segment(path, threads=2).summary["input"]["lines"] == 400


def test_partitioned_parquet_includes_partition_column(transactions, segment_result, tmp_path):
    transactions.lines.to_pandas().to_parquet(tmp_path, partition_cols=["store"])
    actual = tillwise.segment(tmp_path, group="store", k=4)
    assert_frame_equal(actual.customers[EXACT_COLUMNS], segment_result.customers[EXACT_COLUMNS])
    assert actual.summary["groups"] == segment_result.summary["groups"]
    transactions.lines.write_csv(tmp_path / "all.csv")
    with pytest.raises(InputError, match="Name the files"):
        tillwise.segment(tmp_path)


def test_role_column_only_in_later_file_raises(write_file):
    files = [
        write_file("customer,product\na,b\n", "1.csv"),
        write_file("customer,product,qty\na,b,-1\n", "2.csv"),
    ]
    with pytest.raises(InputError, match="quantity='none'"):
        tillwise.segment(files)
