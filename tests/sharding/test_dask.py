"""The Dask backend, on a local cluster of two worker processes."""

import os
import re
import signal
import socket
import subprocess
import sys
from importlib import import_module

import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

import tillwise
from tillwise import InputError
from tillwise.cli import main
from tillwise.datasets.transactions import make_transactions
from tillwise.runtime import progress
from tillwise.runtime.memory import estimate_size
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.sharding.dask import DaskBackend, DaskShards
from tillwise.tables.distributed import DistributedTable


@pytest.fixture(scope="module")
def client():
    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **cluster_options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def input_files(transactions, tmp_path, use_small_batches):
    use_small_batches(30_000)
    (input_directory := tmp_path / "lines").mkdir()
    midpoint = transactions.lines.height // 2
    transactions.lines[:midpoint].write_parquet(input_directory / "a.parquet")
    transactions.lines[midpoint:][:3000].write_csv(input_directory / "b.csv")
    transactions.lines[midpoint:][3000:].write_csv(input_directory / "c.csv.gz", compression="gzip")
    return input_directory


def assert_results_equal(distributed, local):
    assert isinstance(distributed.customers, DistributedTable)
    for name, table in distributed.tables.items():
        collected = table.collect() if isinstance(table, DistributedTable) else table
        assert_frame_equal(collected, local.tables[name], check_exact=True)
    assert distributed.summary == local.summary


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
def test_distributed_result_matches_local_result(client, input_files, transactions, loss):
    options = {"group": "store", "attributes": transactions.attributes, "k": 4, "loss": loss}
    local = tillwise.segment(input_files, **options)
    assert_results_equal(tillwise.segment(input_files, scheduler=client, **options), local)
    assert_results_equal(
        tillwise.assign(local, input_files, scheduler=client), tillwise.assign(local, input_files)
    )


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_distributed_cli_output_matches_local_output(client, input_files, tmp_path, file_format):
    for name, scheduler_args in (
        ("local", []),
        ("distributed", ["--scheduler", client.scheduler.address]),
    ):
        output_args = ["--out", str(tmp_path / name), "--format", file_format, "--quiet"]
        assert main(["segment", str(input_files), "-k", "4", *output_args, *scheduler_args]) == 0
    read_file = getattr(pl, f"read_{file_format}")
    assert {path.name for path in (tmp_path / "distributed").iterdir()} == {
        path.name for path in (tmp_path / "local").iterdir()
    }
    for table in ("customers", "offers"):
        distributed, local = (
            read_file(tmp_path / name / f"{table}.{file_format}")
            for name in ("distributed", "local")
        )
        assert_frame_equal(distributed.sort("customer"), local)


def test_fetched_size_does_not_grow_with_line_count(client, use_small_batches, monkeypatch):
    use_small_batches(200_000)
    monkeypatch.setattr("tillwise.commands.segment.tuning_sample.MAX_SAMPLE_LINES", 5_000)
    fetch_results, max_bytes = DaskShards._fetch_results, {}

    def fetch_and_record_size(*arguments):
        results = fetch_results(*arguments)
        max_bytes[n_customers] = max(max_bytes.get(n_customers, 0), estimate_size(results))
        return results

    monkeypatch.setattr(DaskShards, "_fetch_results", fetch_and_record_size)
    for n_customers in (600, 4800):
        tillwise.segment(make_transactions(n_customers, 4).lines, k=4, scheduler=client)
    assert max_bytes[4800] < 1.5 * max_bytes[600]


def test_result_is_unchanged_after_worker_is_killed(client, input_files):
    local, killed_pids = tillwise.segment(input_files, k=4), []

    def kill_one_worker(stage, fraction):
        if stage == "Fitting segments" and fraction > 0.02 and not killed_pids:
            killed_pids.append(min(client.run(os.getpid).items())[1])
            os.kill(killed_pids[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    with progress.use_progress_callback(kill_one_worker):
        distributed = tillwise.segment(input_files, k=4, scheduler=client)
    assert killed_pids
    assert_results_equal(distributed, local)


def test_input_error_on_worker_propagates_to_client(client, write_file):
    with pytest.raises(InputError, match="line 3, column 'qty'"):
        tillwise.segment(write_file("customer,product,qty\na,b,1\na,b,two\n"), scheduler=client)


@pytest.mark.parametrize("package", ["tillwise", "polars", "numpy", "numba"])
def test_version_difference_raises_input_error(client, package):
    def set_version(version):
        import_module(package).__version__ = version

    client.wait_for_workers(2)
    backend = DaskBackend.from_scheduler(client, ThreadPool(1))
    address, version = min(client.nthreads()), import_module(package).__version__
    message = re.escape(f"{package} is {version} on the client and 0.0.1 on worker ")
    try:
        client.run(set_version, "0.0.1", workers=[address])
        with pytest.raises(InputError, match=message + re.escape(f"{address}.")):
            DaskBackend.from_scheduler(client, ThreadPool(1))
        # Tasks repeat the check, for a worker that joins after the connection.
        client.run(set_version, "0.0.1")
        with pytest.raises(InputError, match=message):
            backend.scatter([[1]]).gather(len)
    finally:
        client.run(set_version, version)


def test_unreachable_scheduler_raises_input_error(transactions, monkeypatch):
    monkeypatch.setattr("tillwise.sharding.dask._CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            tillwise.segment(
                transactions.lines, scheduler="tcp://{}:{}".format(*bound_socket.getsockname())
            )


MISSING_DASK_SCRIPT = """
import sys
sys.modules["distributed"] = None
from tillwise import InputError
from tillwise.sharding.backend import create_backend
try:
    create_backend("", None)
except InputError as error:
    print(error.cli_message)
"""


def test_scheduler_without_dask_raises_input_error():
    stdout = subprocess.check_output([sys.executable, "-c", MISSING_DASK_SCRIPT], text=True)
    assert stdout.startswith("--scheduler needs Dask, and distributed is not installed.")
