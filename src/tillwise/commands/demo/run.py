"""Write the demo's synthetic input files."""

import json
from pathlib import Path

from tillwise.datasets.campaign import make_campaign
from tillwise.datasets.survey import make_answers
from tillwise.datasets.transactions import make_transactions
from tillwise.tables.writers.output_directory import (
    SUMMARY_FILE_NAME,
    Backup,
    write_output_directory,
)


def write_demo_files(directory: Path, seed: int) -> Backup | None:
    transactions = make_transactions(seed=seed)
    tables = {
        "lines": transactions.lines,
        "customers": transactions.attributes,
        "campaign": make_campaign(5000, seed=seed).table,
        "answers": make_answers(seed=seed).drop("theme"),
    }
    summary = json.dumps({"command": "demo", "seed": seed})
    return write_output_directory(
        directory, tables, {SUMMARY_FILE_NAME: summary.encode()}, "csv", inputs=[]
    )
