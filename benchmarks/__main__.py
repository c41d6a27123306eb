"""Run suites, store their results, and rewrite their tables in docs/performance.md."""

import argparse
import json
import os
import platform
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

SUITES = [
    *("reading", "factorization", "segment_command", "held_out", "model_reuse", "assign_speed"),
    *("replication", "planted_segments"),
    *("linkage", "linkage_limits", "next_candidate", "text"),
    *("drivers_planted", "drivers_noise", "drivers_quality", "drivers_speed"),
    *("sweep", "national_chain", "on_dask", "machine_limits"),
]
RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--data", type=Path, help="the directory of public data; see the page")
    parser.add_argument("--record", action="store_true", help="store the results and the tables")
    arguments = parser.parse_args()
    for name in arguments.suites or SUITES:
        suite, rows = import_module(f"benchmarks.suites.{name}"), []
        for row in suite.run(arguments.data):
            print(*(value for name, value in row.items() if name[0] != "_"), sep=" | ", flush=True)
            rows.append(row)
        if arguments.record:
            peers = {package: version(package) for package in suite.PEERS}
            record_result(name, {"machine": describe_machine(), "peers": peers, "rows": rows})


def describe_machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def record_result(name, result):
    (RESULTS / f"{name}.json").write_text(json.dumps(result, indent=1) + "\n")
    # Fields that start with an underscore are detail for the results file alone.
    headers = [name for name in result["rows"][0] if name[0] != "_"]
    rows = [
        headers,
        ["---"] * len(headers),
        *([row[header] for header in headers] for row in result["rows"]),
    ]
    table = "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
    setup = "; ".join([result["machine"], *map(" ".join, result["peers"].items())])
    before, rest = PAGE.read_text(encoding="utf-8").split(f"<!-- {name} -->")
    after = rest.split("<!-- end -->", 1)[1]
    block = f"<!-- {name} -->\n{table}\n\n`python -m benchmarks {name}` on {setup}.\n<!-- end -->"
    PAGE.write_text(before + block + after, encoding="utf-8")


if __name__ == "__main__":
    main()
