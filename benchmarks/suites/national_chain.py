"""From Parquet to report for a made-up chain, and for one a tenth of its size."""

import tempfile
from pathlib import Path

from benchmarks.chain import write_chain
from benchmarks.timing import STAGES, format_ratio, format_seconds, measure_stages

PEERS = []


def run(data_directory):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, previous_times = Path(temporary_directory), {}
        for line_count in (1_000_000, 10_000_000, 100_000_000):
            files, fit = (
                str(write_chain(directory / str(line_count), line_count, line_count // 20)),
                f"{temporary_directory}/fit",
            )
            commands = {
                "segment": [files, "--group", "store", "--out", fit],
                "assign": [fit, files, "--out", f"{temporary_directory}/assign"],
                "track": [
                    fit,
                    files,
                    "--period",
                    "quarter",
                    "--out",
                    f"{temporary_directory}/track",
                ],
            }
            for name, arguments in commands.items():
                result = measure_stages(
                    {"interface": "command", "name": name, "arguments": arguments}
                )
                total = sum(result.get(stage, 0) for stage in STAGES)
                # The smallest only warms the caches.
                if line_count > 1_000_000:
                    yield {
                        "command": name,
                        "lines": f"{line_count:,}",
                        "customers": f"{line_count // 20:,}",
                        "time": format_seconds(total),
                        ", ".join(STAGES): ", ".join(f"{result.get(s, 0):.1f}" for s in STAGES),
                        "peak": f"{result['MB']:,} MB",
                        "growth": format_ratio(total / previous_times[name])
                        if line_count > 10_000_000
                        else "",
                    }
                previous_times[name] = total
