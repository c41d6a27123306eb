"""`segment` on two worker processes of this machine: the client's memory, and one iteration."""

import json
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from distributed import Client, LocalCluster

import tillwise
from benchmarks.chain import write_chain
from benchmarks.timing import format_seconds, measure_peak_megabytes
from tillwise.runtime import progress

PEERS = ["distributed"]


def run(data_directory):
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        for stores, line_count in product((4, 200), (10_000_000, 40_000_000)):
            files = write_chain(
                Path(temporary_directory, f"{stores}-{line_count}"),
                line_count,
                line_count // 20,
                store_count=stores,
            )
            command = [sys.executable, "-m", "tillwise", "segment", str(files), "--group", "store"]
            subprocess.run(
                [*command, "--out", f"{temporary_directory}/local", "--quiet"], check=True
            )
            start = time.perf_counter()
            peak = measure_peak_megabytes(
                [
                    *command,
                    "--out",
                    f"{temporary_directory}/spread",
                    "--scheduler",
                    cluster.scheduler_address,
                ]
            )
            elapsed = time.perf_counter() - start
            local, distributed = (
                pl.read_csv(f"{temporary_directory}/{name}/customers.csv").sort("customer")[
                    "segment"
                ]
                for name in ("local", "spread")
            )
            step, sent = measure_iteration(files, client)
            summary = json.loads(Path(temporary_directory, "spread", "summary.json").read_text())
            yield {
                "stores": stores,
                "lines": f"{line_count:,}",
                "time": format_seconds(elapsed),
                "client's peak": f"{peak:,} MB",
                "same segment as on threads": f"{local.eq_missing(distributed).mean():.2%}",
                "iterations": summary["settings"]["iterations"],
                "an iteration": format_seconds(step),
                "its traffic": f"{sent / 1e6:.1f} MB",
            }


def measure_iteration(files, client):
    """The median time, and bytes over the loopback device, between one step and the next."""
    samples = []

    def record_sample(stage, _):
        if stage == "Fitting segments":
            samples.append(
                (time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent)
            )

    with progress.use_progress_callback(record_sample):
        tillwise.segment(files, group="store", offers=0, scheduler=client)
    return np.median(np.diff(samples, axis=0), axis=0)
