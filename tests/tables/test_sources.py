"""Repeated reads, samples, directories and Delta Lake tables."""

import json
import pickle
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers import inputs
from tillwise.tables.readers.sources import SAMPLE_ROWS, open_source, read_batch, read_table
from tillwise.tables.writers.output_directory import write_output_directory

OPTIONS = ReadOptions()


def make_rows(start, stop):
    return pl.DataFrame({"id": range(start, stop)}).with_columns(product=pl.lit("tea"))


def write_rows(path, start, stop, method="write_csv"):
    path.parent.mkdir(parents=True, exist_ok=True)
    getattr(make_rows(start, stop), method)(path)
    return path


def get_ids(table):
    return table.parse_numbers("id").astype(int).tolist()


def read_chunks(batches):
    return [*read_batch(batch) for batch in batches]


class TestDataSource:
    def test_stream_is_read_repeatedly_with_stable_source_indices(self, use_small_batches):
        use_small_batches(100)
        stream = make_rows(0, 200).to_arrow().to_reader()
        source = open_source([stream, make_rows(200, 300)], OPTIONS)
        assert (source.source_count, get_ids(source.read_sample())) == (2, list(range(300)))
        chunks = source.process(read_chunks)
        assert len(chunks) > 2
        assert all(chunk.source_index == (chunk.frame["id"][0] >= 200) for chunk in chunks)
        chunks = source.process(read_chunks, whole_files=True)
        assert [(chunk.source_index, len(chunk.frame)) for chunk in chunks] == [(0, 200), (1, 100)]

    def test_workbook_is_parsed_once_and_only_when_read(self, tmp_path, monkeypatch):
        path = write_rows(tmp_path / "a.xlsx", 0, 5, "write_excel")
        read_workbook, paths = inputs.read_workbook, []

        def record_read(path, read_options):
            paths.append(path)
            return read_workbook(path, read_options)

        monkeypatch.setattr(inputs, "read_workbook", record_read)
        source = open_source(path, OPTIONS)
        source.process(pickle.dumps)
        assert paths == []
        source.read_sample()
        source.process(lambda batches: read_chunks(pickle.loads(pickle.dumps(batches))))
        assert paths == [path]

    def test_each_zip_member_is_a_source(self, tmp_path):
        with zipfile.ZipFile(tmp_path / "months.zip", "w") as archive:
            for index, name in enumerate(["1.csv", "11.csv"]):
                archive.writestr(name, make_rows(3 * index, 3 * index + 3).write_csv())
        write_rows(tmp_path / "z.csv", 6, 9)
        source = open_source(tmp_path, OPTIONS)
        assert (source.source_count, get_ids(source.read_all())) == (3, list(range(9)))
        for chunks in source.read_sample().chunks, source.process(read_chunks):
            assert [chunk.source_index for chunk in chunks] == [0, 1, 2]


class TestSample:
    def test_small_input_is_complete_in_any_number_of_files(self, tmp_path):
        write_rows(tmp_path / "00.csv", 0, SAMPLE_ROWS - 100)
        for index, start in enumerate(range(SAMPLE_ROWS - 100, SAMPLE_ROWS, 5), 1):
            write_rows(tmp_path / f"{index:02}.csv", start, start + 5)
        assert get_ids(open_source(tmp_path, OPTIONS).read_sample()) == list(range(SAMPLE_ROWS))

    @pytest.mark.parametrize("extension", ["parquet", "ndjson"])
    def test_windows_span_large_file_at_any_batch_size(
        self, tmp_path, use_small_batches, extension
    ):
        path = write_rows(tmp_path / f"a.{extension}", 0, 100_000, f"write_{extension}")
        sample = open_source(path, OPTIONS).read_sample()
        ids = get_ids(sample)
        assert (len(ids), ids[0], ids[-1], len(sample.chunks)) == (SAMPLE_ROWS, 0, 99_999, 8)
        assert all(chunk.get_line_number(0) == chunk.frame["id"][0] + 1 for chunk in sample.chunks)
        use_small_batches()
        assert get_ids(open_source(path, OPTIONS).read_sample()) == ids

    def test_large_input_includes_both_ends_and_files_with_extra_columns(self):
        frames = [make_rows(5000 * index, 5000 * (index + 1)) for index in range(30)]
        sample = open_source(frames, OPTIONS).read_sample()
        indices = sorted({chunk.source_index for chunk in sample.chunks})
        assert (len(sample), len(indices), indices[0], indices[-1]) == (SAMPLE_ROWS, 8, 0, 29)
        frames[1] = frames[1].with_columns(quantity=1)
        sample = open_source(frames, OPTIONS).read_sample()
        assert {header for _, header in sample.find_extra_columns()} == {"quantity"}

    def test_empty_input_is_an_error(self):
        with pytest.raises(InputError, match="the data is empty"):
            open_source([make_rows(0, 0)] * 2, OPTIONS).read_sample()


class TestDirectory:
    @pytest.mark.parametrize(
        ("name", "method"),
        [
            ("b.parquet.gzip", "write_parquet"),
            ("b.snappy.parquet", "write_parquet"),
            ("b.parquet.snappy", "write_parquet"),
            ("b.json", "write_json"),
            ("b.json", "write_ndjson"),
            ("part-00000", "write_csv"),
            ("part-00000", "write_ndjson"),
            ("part-00000", "write_parquet"),
            ("_temperature.csv", "write_csv"),
        ],
    )
    def test_data_files_are_read_and_other_files_ignored(self, tmp_path, name, method):
        write_rows(tmp_path / "a.csv", 0, 3)
        write_rows(tmp_path / name, 3, 6, method)
        for ignored in [
            "~$a.xlsx",
            "_SUCCESS",
            ".a.crc",
            "Thumbs.db",
            "README.txt",
            "a.pdf",
            "a.PNG",
        ]:
            (tmp_path / ignored).write_text("x")
        (tmp_path / "part-00001").touch()
        assert sorted(get_ids(read_table(tmp_path, OPTIONS))) == list(range(6))

    @pytest.mark.parametrize("name", ["b.7z", "b.avro", "b.csv.bak", "february"])
    def test_file_of_unknown_format_is_named(self, tmp_path, name):
        write_rows(tmp_path / "a.csv", 0, 3)
        (tmp_path / name).write_text("x")
        with pytest.raises(InputError, match=f"unknown format.*{name}"):
            read_table(tmp_path, OPTIONS)

    @pytest.mark.parametrize("has_manifest", [True, False])
    def test_only_earlier_output_is_skipped(self, tmp_path, has_manifest):
        write_rows(tmp_path / "01" / "sales.csv", 0, 3)
        write_rows(tmp_path / "02" / "sales.csv", 3, 6)
        files = {"summary.json": b'{"command": "segment"}', "report.html": b""}
        for output_directory in tmp_path / "02", tmp_path / "out", tmp_path / "01" / "out":
            tables = {"customers": make_rows(90, 99)}
            write_output_directory(output_directory, tables, files, "csv", [])
            if not has_manifest:
                (output_directory / ".written.json").unlink()
        assert get_ids(read_table(tmp_path, OPTIONS)) == list(range(6))

    @pytest.mark.parametrize(
        ("marker", "expected"),
        [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
    )
    def test_versioned_table_is_refused(self, tmp_path, marker, expected):
        write_rows(tmp_path / "data" / "a.parquet", 0, 3, "write_parquet")
        write_rows(tmp_path / marker, 0, 1)
        for directory in tmp_path, tmp_path / "data":
            with pytest.raises(InputError, match=expected):
                read_table(directory, OPTIONS)


def write_commit(directory, version, *actions):
    path = directory / "_delta_log" / f"{version:020}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(action)}\n" for action in actions))


def make_addition(index, **fields):
    path = f"store=A%20B/{index}.parquet"
    return {"add": {"path": path, "partitionValues": {"store": "A B"}, **fields}}


class TestDeltaLake:
    @pytest.fixture
    def directory(self, tmp_path):
        for index in range(3):
            path = tmp_path / "store=A B" / f"{index}.parquet"
            write_rows(path, index, index + 1, "write_parquet")
        write_commit(tmp_path, 0, make_addition(0), make_addition(1))
        write_commit(tmp_path, 1, make_addition(2), {"remove": make_addition(0)["add"]})
        return tmp_path

    def test_removed_files_are_not_read(self, directory):
        for path in directory, directory / "store=A B":
            assert get_ids(read_table(path, OPTIONS)) == [1, 2]

    def test_checkpoint_replaces_expired_commits(self, directory):
        log_directory = directory / "_delta_log"
        (log_directory / f"{0:020}.json").unlink()
        with pytest.raises(InputError, match=r"lacks the entry 0+\.json"):
            read_table(directory, OPTIONS)
        fields = {"path": pa.string(), "partitionValues": pa.map_(pa.string(), pa.string())}
        additions = pa.array(
            [make_addition(0)["add"], make_addition(1)["add"], None], pa.struct(fields)
        )
        pq.write_table(pa.table({"add": additions}), log_directory / f"{0:020}.checkpoint.parquet")
        table = read_table(directory, OPTIONS)
        assert (get_ids(table), table.parse_strings("store").to_list()) == ([1, 2], ["A B"] * 2)

    @pytest.mark.parametrize(
        ("action", "expected_message"),
        [
            (make_addition(1, deletionVector={"cardinality": 1}), "deletion vectors"),
            ({"metaData": {"configuration": {"delta.columnMapping.mode": "id"}}}, "column mapping"),
            ({"protocol": {"readerFeatures": ["catalogManaged"]}}, "catalogManaged"),
            (make_addition(7), "7.parquet, which is not in the directory"),
            ({"add": {"size": 1}}, "malformed"),
        ],
    )
    def test_unsupported_table_is_refused(self, directory, action, expected_message):
        write_commit(directory, 2, action)
        with pytest.raises(InputError, match=expected_message):
            read_table(directory, OPTIONS)
