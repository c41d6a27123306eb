import json

import pytest

import tillwise
from tillwise import InputError
from tillwise.tables.writers import formats as writers


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name[0] != "."}


def test_save_writes_every_file(segment_result, tmp_path):
    segment_result.save(tmp_path)
    tables = {f"{name}.csv" for name in ("segments", "customers", "products", "groups", "offers")}
    assert set(read_files(tmp_path)) == {"report.html", "summary.json", "model.tillwise", *tables}
    assert json.loads((tmp_path / "summary.json").read_text()) == segment_result.summary


def test_report_is_offline_and_holds_no_customer_id(segment_result):
    page = segment_result.report
    assert not any(word in page for word in ("<script", "http:", "https:", "src="))
    assert not any(customer in page for customer in segment_result.customers["customer"])
    assert all(name in page for name in segment_result.segments["name"])


@pytest.mark.parametrize(
    ("failure", "expected"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, InputError)]
)
def test_failed_save_leaves_previous_output_intact(
    segment_result, transactions, tmp_path, monkeypatch, failure, expected
):
    segment_result.save(tmp_path)
    before = read_files(tmp_path)

    def write_then_fail(table, path):
        table.write_csv(path)
        if path.stem == "groups":
            raise failure

    monkeypatch.setitem(writers.WRITERS, "csv", write_then_fail)
    with pytest.raises(expected):
        tillwise.segment(transactions.lines, k=2).save(tmp_path)
    assert read_files(tmp_path) == before


def test_save_never_overwrites_user_files(write_file, tmp_path, segment_result):
    path = write_file("customer,product\na,b\n", "customers.csv")
    with pytest.raises(InputError, match="is an input"):
        tillwise.segment(path).save(tmp_path)
    with pytest.raises(InputError, match="not from an earlier run"):
        segment_result.save(tmp_path)
    assert set(read_files(tmp_path)) == {"customers.csv"}


def test_save_removes_stale_tables_unless_modified(segment_result, transactions, tmp_path):
    segment_result.save(tmp_path)
    segment_result.save(tmp_path, "parquet")
    assert {"offers.csv", "offers.parquet"} <= set(read_files(tmp_path))
    (tmp_path / "groups.csv").write_text("my notes")
    tillwise.segment(transactions.lines, k=2, offers=0).save(tmp_path, "parquet")
    assert [name for name in read_files(tmp_path) if "offers" in name or ".csv" in name] == [
        "groups.csv"
    ]
