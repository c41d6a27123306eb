"""Reading of compressed delimited files and zip archives."""

import bz2
import gzip
import lzma
import zipfile
from compression import zstd

import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.csv import sample_csv, split_csv
from tillwise.tables.readers.sources import read_table

CONTENT = b"customer,product\n" + b"c1,tea\n" * 1000


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("extension", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("ZST", zstd)]
)
def test_compressed_file_is_read_and_sampled(write_file, use_small_batches, extension, module):
    use_small_batches(500)
    path = write_file(module.compress(CONTENT), f"t.csv.{extension}")
    assert len(read_table(path, ReadOptions())) == 1000
    (head,) = sample_csv(path, ReadOptions(), 100)
    assert 100 <= head.frame.height < 110


@pytest.mark.parametrize("extension", ["bz2", "xz", "zst", "zip"])
def test_corrupt_file_error_gives_file_name(write_file, extension):
    with pytest.raises(InputError, match=f"t.csv.{extension} cannot be read"):
        read_table(write_file(CONTENT, f"t.csv.{extension}"), ReadOptions())


def test_zip_has_one_batch_for_each_member(tmp_path):
    members = {"b.csv": CONTENT, "x/a.tsv": CONTENT.replace(b",", b"\t"), "__MACOSX/._b.csv": b"\0"}
    path = write_archive(tmp_path / "t.zip", members)
    batches = split_csv(path, ReadOptions(), single_block=False)
    assert [batch.member for batch in batches] == ["b.csv", "x/a.tsv"]
    assert [chunk.name for chunk in batches[1].read_chunks()] == ["t.zip/x/a.tsv"]
    assert len(read_table(path, ReadOptions())) == 2000


def test_zip_error_names_member_that_is_not_delimited_text(tmp_path):
    path = write_archive(tmp_path / "t.zip", {"a.csv": CONTENT, "b.xlsx": b"PK"})
    with pytest.raises(InputError, match=r"t\.zip contains b\.xlsx"):
        read_table(path, ReadOptions())
