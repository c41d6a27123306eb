"""Every feature through every interface, on a tiny, a usual and a ten-times input."""

import json
import os
import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import tillwise
from benchmarks.chain import write_chain
from benchmarks.problems import make_points
from benchmarks.timing import STAGES, format_ratio, format_seconds, measure_stages
from tillwise.datasets.campaign import make_campaign

PEERS = []
SCALES = (0.01, 1, 10)

# Name, input, its usual size, and the command's words or (interface, name, keywords).
CASES = [
    ("segment", "lines.csv", 1_000_000, "segment {} --group store"),
    ("segment, function", "lines", 1_000_000, ("function", "segment", {"group": "store"})),
    ("JointNMF", "lines", 1_000_000, ("estimator", "JointNMF", {"random_state": 0})),
    ("segment, gzip in", "lines.csv.gz", 500_000, "segment {}"),
    ("segment, xlsx in and out", "lines.xlsx", 50_000, "segment {} --format xlsx"),
    ("segment, Euclidean", "lines", 1_000_000, "segment {} --group store --loss euclidean"),
    ("segment, 2,000 stores × 50,000 products", "stores", 1_000_000, "segment {} --group store"),
    ("segment -k 3", "lines", 1_000_000, "segment {} -k 3"),
    ("segment -k 100", "lines", 1_000_000, "segment {} -k 100"),
    ("segment -k auto", "lines", 1_000_000, "segment {} -k auto"),
    ("segment --start-from", "lines", 1_000_000, "segment {} --start-from {segment}"),
    ("assign", "lines.csv", 1_000_000, "assign {segment} {}"),
    ("assign, function", "lines", 1_000_000, ("function", "assign", {})),
    ("track", "lines.csv", 1_000_000, "track {segment} {}"),
    ("track, function", "lines", 1_000_000, ("function", "track", {})),
    ("drivers", "campaign.csv", 100_000, "drivers {} --outcome bought"),
    ("drivers, function", "campaign", 100_000, ("function", "drivers", {"outcome": "bought"})),
    ("OutcomeClustering", "campaign", 100_000, ("estimator", "OutcomeClustering", {})),
    ("drivers, 500 columns", "wide.csv", 10_000, "drivers {} --outcome bought"),
    ("assign, rows", "campaign.csv", 100_000, "assign {drivers} {}"),
    ("cluster, rows", "campaign.csv", 10_000, "cluster {}"),
    ("cluster, function", "campaign", 10_000, ("function", "cluster", {})),
    (
        "AgglomerativeClustering, 4 columns",
        "points",
        50_000,
        ("estimator", "AgglomerativeClustering", {}),
    ),
    ("linkage, 4 columns", "points", 50_000, ("estimator", "linkage", {"method": "ward"})),
    ("cluster --text", "answers.csv", 5_000, "cluster {} --text text"),
    ("cluster --text, 1,000 words each", "documents.csv", 1_000, "cluster {} --text text"),
    ("assign, texts", "answers.csv", 20_000, "assign {texts} {}"),
    ("cluster --products", "lines", 1_000_000, "cluster {} --products"),
]


def run(data_directory):
    pattern = os.environ.get("CASES", "")
    with tempfile.TemporaryDirectory() as temporary_directory:
        inputs = Inputs(Path(temporary_directory))
        for name, kind, base_size, invocation in (
            case for case in CASES if re.search(pattern, case[0])
        ):
            jobs = [
                build_job(invocation, inputs, kind, max(100, round(base_size * scale)))
                for scale in SCALES
            ]
            runs = [measure_stages(job) for job in jobs]
            totals = [sum(stage_times.values()) - stage_times["MB"] for stage_times in runs]
            yield {
                "feature": name,
                "usual size": f"{base_size:,}",
                **dict(
                    zip(["tiny", "usual", "ten times"], map(format_seconds, totals), strict=True)
                ),
                "growth": format_ratio(totals[2] / totals[1]),
                "its " + ", ".join(STAGES): ", ".join(f"{runs[2].get(s, 0):.1f}" for s in STAGES),
                "its peak": f"{runs[2]['MB']:,} MB",
                "_runs": json.loads(
                    json.dumps(runs), parse_float=lambda text: round(float(text), 3)
                ),
            }


def build_job(invocation, inputs, kind, size):
    path = str(inputs.file(kind, size))
    if isinstance(invocation, str):
        words = [
            inputs.model(word[1:-1]) if re.fullmatch(r"{\w+}", word) else word
            for word in invocation.split()
        ]
        name, *arguments = (path if word == "{}" else word for word in words)
        out = ["--out", tempfile.mkdtemp(dir=inputs.directory)]
        return {"interface": "command", "name": name, "arguments": arguments + out}
    interface, name, options = invocation
    arguments = [inputs.model("segment")] if name in ("assign", "track") else []
    return {
        "interface": interface,
        "name": name,
        "frame": path,
        "arguments": arguments,
        "options": options,
    }


class Inputs:
    """None of these shapes was used in choosing a default."""

    def __init__(self, directory):
        self.directory, self.file, self.model = (
            directory,
            cache(self._write_file),
            cache(self._fit_model),
        )

    def _write_file(self, kind, size):
        stem, _, suffix = kind.partition(".")
        table, path = (
            self._make_table(stem, size),
            self.directory / f"{stem}-{size}.{suffix or 'parquet'}",
        )
        if suffix == "xlsx":
            table.write_excel(path)
        elif suffix:
            table.write_csv(path, compression="gzip" if suffix.endswith("gz") else "uncompressed")
        else:
            table.write_parquet(path)
        return path

    def _make_table(self, stem, size):
        rng = np.random.default_rng(7)
        if stem in ("lines", "stores"):
            shape = (
                {"product_count": 50_000, "store_count": 2000}
                if stem == "stores"
                else {"product_count": 9000, "store_count": 30}
            )
            return pl.read_parquet(
                write_chain(self.directory / f"{stem}{size}", size, size // 60, seed=7, **shape)
            )
        if stem == "points":
            return pl.DataFrame(make_points("clustered", size, 4, seed=7))
        if stem in ("answers", "documents"):
            letters = rng.choice(list("aeioubcdfgklmnprst"), (30_000, 7))
            words = pl.Series(
                ["".join(word[: 3 + index % 5]) for index, word in enumerate(letters)]
            )
            picks = (30_000 * rng.random((size, 12 if stem == "answers" else 1000)) ** 5).astype(
                int
            )
            picks[:, ::3] = 1000 * rng.integers(1, 20, (size, 1)) + picks[:, ::3] % 300
            return pl.DataFrame(
                {"text": words.gather(picks.ravel()).reshape(picks.shape).arr.join(" ")}
            )
        table = make_campaign(size, seed=7).table
        return (
            table.hstack(pl.DataFrame(rng.normal(size=(size, 480)).round(2)))
            if stem == "wide"
            else table
        )

    def _fit_model(self, kind):
        fits = {
            "segment": lambda: tillwise.segment(self.file("lines", 1_000_000)),
            "drivers": lambda: tillwise.drivers(self.file("campaign", 100_000), outcome="bought"),
            "texts": lambda: tillwise.cluster(self.file("answers", 5000), text="text"),
        }
        return str(fits[kind]().save(self.directory / kind).parent)
