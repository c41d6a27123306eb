import errno
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

import tillwise
from tillwise import InputError
from tillwise.cli import main
from tillwise.commands.segment import run as segment_run
from tillwise.datasets.campaign import make_campaign
from tillwise.persistence.loader import load_model
from tillwise.tables.distributed import DistributedTable
from tillwise.tables.writers import formats
from tillwise.tables.writers.output_directory import write_output_directory
from tillwise.tables.writers.staging import open_staging_area

KILLED_RUN_SCRIPT = """
import itertools, os, pathlib, sys
from tillwise.tables.writers.output_directory import write_output_directory
replace, calls = pathlib.Path.replace, itertools.count()
pathlib.Path.replace = lambda *paths: os._exit(9) if next(calls) == 7 else replace(*paths)
files = dict.fromkeys(["customers.csv", "segments.csv"], b"killed")
files["summary.json"] = b'{"command": "segment"}'
write_output_directory(pathlib.Path(sys.argv[1]), {}, files, "csv", [])
"""


def write_run(directory, seed, command="segment", file_format="csv", inputs=(), table=None):
    tables = dict.fromkeys(["customers", "segments"], table or pl.DataFrame({"seed": [seed]}))
    files = {"summary.json": json.dumps({"command": command, "seed": seed}).encode()}
    return write_output_directory(directory, tables, files, file_format, inputs)


def read_tree(directory):
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes()
        for path in directory.rglob("*")
    }


@pytest.fixture
def segment_arguments(transactions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transactions.lines.write_csv("lines.csv")
    return ["segment", "lines.csv", "-k", "4"]


@pytest.mark.parametrize("summary", ["{}", '{"command": "segment"}'])
def test_summary_does_not_make_foreign_files_replaceable(tmp_path, summary):
    (tmp_path / "summary.json").write_text(summary)
    expected = read_tree(tmp_path)
    with pytest.raises(InputError, match="not from an earlier run"):
        write_run(tmp_path, 1)
    assert read_tree(tmp_path) == expected


def test_touched_copy_is_replaced(tmp_path):
    write_run(tmp_path / "out", 1)
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    os.utime(tmp_path / "copy" / "segments.csv", (0, 0))
    assert write_run(tmp_path / "copy", 2) is None


def test_size_and_mtime_manifest_is_recognized(tmp_path):
    write_run(tmp_path, 1)
    manifest = {
        path.name: [path.stat().st_size, path.stat().st_mtime_ns] for path in tmp_path.glob("[cs]*")
    }
    (tmp_path / ".written.json").write_text(json.dumps(manifest))
    assert write_run(tmp_path, 2) is None


def test_edit_with_same_size_and_mtime_is_backed_up(tmp_path):
    write_run(tmp_path, 1)
    path = tmp_path / "segments.csv"
    status = path.stat()
    path.write_text("seed\n7\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    expected = read_tree(tmp_path)
    assert read_tree(write_run(tmp_path, 2).directory) == expected


def test_backups_do_not_collide_and_inputs_stay(tmp_path):
    for command in "segment", "drivers", "segment":
        write_run(tmp_path, 1, command)
    expected, path = read_tree(tmp_path / "previous-segment-1"), tmp_path / "customers.csv"
    backup = write_run(tmp_path, 2, "drivers", "parquet", [path])
    assert backup.directory.name == "previous-segment-2"
    assert read_tree(backup.directory) == expected
    assert path.read_bytes() == expected["customers.csv"]


def test_drivers_moves_segment_output(segment_arguments, segment_result, capsys):
    segment_result.save("out")
    expected = read_tree(Path("out"))
    make_campaign(400, seed=0).table.write_csv("campaign.csv")
    assert main(["drivers", "campaign.csv", "--outcome", "bought"]) == 0
    assert "previous-segment-1" in capsys.readouterr().out
    assert read_tree(Path("out/previous-segment-1")) == expected
    with pytest.warns(UserWarning, match="previous-drivers-1"):
        segment_result.save("out")


def test_rename_assign_and_refit_in_place(segment_arguments, segment_result):
    segment_result.save("out")
    assert main(["rename", "out", "1=Families"]) == 0
    expected = Path("out/model.tillwise").read_bytes()
    for command in "assign", "track":
        assert main([command, "out", "lines.csv", "--out", "out"]) == 2
    assert main(["assign", "out", "lines.csv"]) == 0
    assert main([*segment_arguments, "--start-from", "out"]) == 0
    assert load_model("out").names[0] == "Families"
    assert Path("out/previous-segment-1/model.tillwise").read_bytes() == expected
    tillwise.rename("out", {2: "Bakers"})
    with pytest.warns(UserWarning, match="previous-segment-2"):
        segment_result.save("out")
    assert load_model("out/previous-segment-2").names[:2] == ["Families", "Bakers"]


def test_model_does_not_overwrite_foreign_file(segment_result, write_file):
    with pytest.raises(InputError, match="not a tillwise model"):
        segment_result.model.save(write_file("a,b\n"))


@pytest.mark.parametrize(
    ("directory", "expected"), [(".", "not from an earlier run"), ("offers.csv/a", "Cannot write")]
)
def test_destination_is_checked_before_reading(tmp_path, write_file, capsys, directory, expected):
    write_file("notes", "offers.csv")
    arguments = ["segment", "missing.csv", "--offers", "3", "--out", str(tmp_path / directory)]
    assert main(arguments) == 2
    assert expected in capsys.readouterr().err


def test_row_limit_is_checked_before_fit(segment_arguments, monkeypatch, capsys):
    monkeypatch.setattr(formats, "_MAX_SHEET_ROWS", 10)
    monkeypatch.setattr(segment_run, "build_nmf_config", None)
    assert main([*segment_arguments, "--format", "xlsx"]) == 2
    assert "a sheet holds 10" in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("file_format", formats.WRITERS)
def test_full_disk_keeps_earlier_output(tmp_path, monkeypatch, file_format):
    write_run(tmp_path, 1)
    expected, write = read_tree(tmp_path), formats.WRITERS[file_format]

    def write_to_full_device(table, path):
        path.symlink_to("/dev/full")
        write(table, path)

    monkeypatch.setitem(formats.WRITERS, file_format, write_to_full_device)
    with pytest.raises(InputError, match=r"Cannot write.*No space left on device\. "):
        write_run(tmp_path, 2, file_format=file_format)
    assert read_tree(tmp_path) == expected


@pytest.mark.parametrize("command", ["segment", "drivers"])
@pytest.mark.parametrize("failing_index", range(8))
def test_failed_rename_is_rolled_back(tmp_path, monkeypatch, command, failing_index):
    write_run(tmp_path, 1)
    expected, replace, indices = read_tree(tmp_path), Path.replace, iter(range(8))

    def replace_or_fail(source, target):
        if next(indices) == failing_index:
            raise PermissionError(errno.EACCES, "Permission denied", str(source))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(InputError, match="Cannot write"):
        write_run(tmp_path, 2, command)
    assert read_tree(tmp_path) == expected


def test_killed_run_is_rolled_back_and_later_edit_is_kept(tmp_path):
    write_run(tmp_path, 1)
    expected = read_tree(tmp_path)
    assert subprocess.call([sys.executable, "-c", KILLED_RUN_SCRIPT, tmp_path]) == 9
    (tmp_path / "segments.csv").write_text("edited")
    with open_staging_area(tmp_path):
        pass
    assert (tmp_path / "previous-interrupted-1" / "segments.csv").read_text() == "edited"
    shutil.rmtree(tmp_path / "previous-interrupted-1")
    assert read_tree(tmp_path) == expected


def test_concurrent_runs_leave_one_output(tmp_path):
    (tmp_path / ".writing-abandoned").mkdir()
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda seed: write_run(tmp_path, seed), range(20)))
    files = read_tree(tmp_path)
    assert len(files) == 4
    assert files["customers.csv"] == files["segments.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_modes_are_kept_and_workers_can_write(tmp_path):
    def get_mode(path):
        return stat.S_IMODE(path.stat().st_mode)

    def gather(function, directory, file_format):
        path = function(pl.DataFrame({"seed": [1]}), directory, file_format)
        assert list(map(get_mode, [path, *path.parents[:3]])) == [0o644, 0o1733, 0o711, 0o711]
        return [path]

    table = DistributedTable(SimpleNamespace(gather=gather, map_reduce=lambda _: 1), "seed")
    previous_umask = os.umask(0o027)
    try:
        write_run(tmp_path, 1, table=table)
        (tmp_path / "customers.csv").chmod(0o600)
        write_run(tmp_path, 2, table=table)
    finally:
        os.umask(previous_umask)
    assert get_mode(tmp_path / "customers.csv") == 0o600
    assert get_mode(tmp_path / "segments.csv") == 0o640
