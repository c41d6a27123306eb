"""Programs read these files, so every key and column is pinned in output_schema.json."""

import io
import json
import zipfile
from pathlib import Path

import polars as pl
import pytest

import tillwise
from tillwise.datasets.campaign import make_campaign
from tillwise.datasets.survey import make_answers

EXPECTED = json.loads(Path(__file__).with_name("output_schema.json").read_text("utf-8"))


def list_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, f"{prefix}[]")}
    if not isinstance(value, dict):
        return set()
    children = {f"{prefix}.{key}".removeprefix("."): item for key, item in value.items()}
    return set(children).union(*(list_key_paths(item, path) for path, item in children.items()))


def describe_schema(result):
    schema = {"summary": sorted(list_key_paths(result.summary))}
    for name, table in result.tables.items():
        schema[f"{name} table"] = [f"{column}: {dtype}" for column, dtype in table.schema.items()]
    if result.model:
        archive = zipfile.ZipFile(io.BytesIO(result.model.to_bytes()))
        schema["model.json"] = sorted(list_key_paths(json.loads(archive.read("model.json"))))
        schema["model entries"] = sorted(archive.namelist())
    return schema


def run_commands(transactions, segment_result):
    campaign, answers = make_campaign(1500).table, make_answers()
    fits = {
        "drivers": (campaign, tillwise.drivers(campaign, outcome="bought", like=1)),
        "cluster rows": (campaign, tillwise.cluster(campaign)),
        "cluster letters": (answers, tillwise.cluster(answers, text="answer")),
        "cluster words": (
            answers,
            tillwise.cluster(answers, text="answer", text_features="words", k=4),
        ),
        "cluster products": (
            transactions.lines,
            tillwise.cluster(transactions.lines, products=True, k=4),
        ),
        "segment": (transactions.lines, segment_result),
    }
    noise = campaign.with_columns(pl.col("bought").shuffle(0))
    return {
        **{name: result for name, (_, result) in fits.items()},
        **{f"assign {name}": tillwise.assign(fit, data) for name, (data, fit) in fits.items()},
        "drivers noise": tillwise.drivers(noise, outcome="bought"),
        "segment auto": tillwise.segment(transactions.lines, k="auto"),
        "segment refit": tillwise.segment(transactions.lines, start_from=segment_result),
        "track": tillwise.track(segment_result, transactions.lines, period="half"),
    }


@pytest.fixture(scope="module")
def results(transactions, segment_result):
    return run_commands(transactions, segment_result)


def test_every_case_is_pinned(results):
    assert results.keys() == EXPECTED.keys()


@pytest.mark.parametrize("case", EXPECTED)
def test_keys_and_columns_match_pinned_schema(results, case):
    assert describe_schema(results[case]) == EXPECTED[case]
