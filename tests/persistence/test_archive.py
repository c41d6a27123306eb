"""Model files of every released format load, and malformed files are rejected safely."""

import io
import json
import pickle
import random
import tracemalloc
import zipfile
from operator import methodcaller
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tillwise
from tillwise import InputError
from tillwise.persistence.archive import FORMAT_VERSION
from tillwise.persistence.loader import load_model

# Never regenerate these fixtures: they represent the files that users have saved.
FORMAT_1_DIRECTORY = Path(__file__).parent / "format-1"
FORMAT_2_DIRECTORY = Path(__file__).parent / "format-2"
MODEL_KINDS = ["segment", "products", "drivers", "rows", "letters", "words"]


def read_members(kind):
    with zipfile.ZipFile(FORMAT_1_DIRECTORY / f"{kind}.tillwise") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def build_zip(members, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def edit_document(members, edit):
    document = json.loads(members["model.json"])
    edit(document)
    return build_zip(members | {"model.json": json.dumps(document)})


def get_data_path(kind):
    tables = {"segment": "lines", "products": "lines", "drivers": "campaign", "rows": "campaign"}
    return FORMAT_1_DIRECTORY / f"{tables.get(kind, 'answers')}.csv"


@pytest.mark.parametrize("directory", [FORMAT_1_DIRECTORY, FORMAT_2_DIRECTORY], ids=["1", "2"])
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_saved_model_reproduces_recorded_assignments(directory, kind):
    result = tillwise.assign(directory / f"{kind}.tillwise", get_data_path(kind))
    names = (result.customers if kind == "segment" else result.rows)["name"]
    assert list(names) == json.loads((directory / "answers.json").read_text("utf-8"))[kind]


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_save_and_load_round_trip_preserves_model(kind, tmp_path):
    model = load_model(FORMAT_1_DIRECTORY / f"{kind}.tillwise")
    model.save(tmp_path / "copy")
    assert load_model(tmp_path / "copy").to_bytes() == model.to_bytes()
    assert set(zipfile.ZipFile(tmp_path / "copy").namelist()) == set(read_members(kind))


class FailOnUnpickle:
    def __reduce__(self):
        return pytest.fail, ("code in a model file was run",)


@pytest.mark.parametrize(
    ("make_content", "expected_message"),
    [
        (lambda members: b"", "not a tillwise model"),
        (lambda members: b"customer,product\n", "The model comes first"),
        (lambda members: pickle.dumps(FailOnUnpickle()), "not a tillwise model"),
        (lambda members: build_zip({"xl/workbook.xml": "<a/>"}), "not a tillwise model"),
        (lambda members: build_zip(members)[:-200], "cut short"),
        (lambda members: build_zip(members).replace(b"Baby", b"Bebe"), "damaged"),
        (
            lambda members: edit_document(
                members, lambda document: document.update(format=FORMAT_VERSION + 1)
            ),
            "Upgrade tillwise",
        ),
        (
            lambda members: edit_document(
                members, lambda document: document.update(kind="os.system")
            ),
            "damaged",
        ),
        (
            lambda members: edit_document(
                members, lambda document: document["arrays"]["prior"].update(type="|O")
            ),
            "damaged",
        ),
        (
            lambda members: edit_document(
                members, lambda document: document["arrays"]["weights"].update(shape=[10**9, 3])
            ),
            "damaged",
        ),
        (
            lambda members: build_zip(
                members | {"reach.bin": bytes(30_000_000)}, zipfile.ZIP_DEFLATED
            ),
            "damaged",
        ),
        (lambda members: build_zip(members | {"model.json": "[" * 100_000}), "damaged"),
    ],
)
def test_malformed_file_is_rejected_without_large_allocation(
    write_file, make_content, expected_message
):
    path = write_file(make_content(read_members("segment")), "model.tillwise")
    load_model(FORMAT_1_DIRECTORY / "segment.tillwise")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=expected_message):
            load_model(path)
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", MODEL_KINDS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mutated_model_assigns_or_raises_input_error(kind, write_file):
    rng, members, n_rejected = random.Random(0), read_members(kind), 0
    document = json.loads(members["model.json"])
    for attempt in range(80):
        if attempt % 2:
            name = rng.choice(list(document))
            value = rng.choice([None, -1, 2.5, "x", [], [[]], {}, ["a"]])
            content = edit_document(members, methodcaller("update", {name: value}))
        else:
            name = rng.choice(
                [name for name, header in document["arrays"].items() if all(header["shape"])]
            )
            array = np.frombuffer(members[f"{name}.bin"], document["arrays"][name]["type"]).copy()
            array[rng.randrange(len(array))] = rng.choice([-2, -1, 0, 1, 30_000])
            content = build_zip(members | {f"{name}.bin": array.tobytes()})
        try:
            result = tillwise.assign(write_file(content, "model.tillwise"), get_data_path(kind))
        except InputError:
            n_rejected += 1
        else:
            assert result.segments["segment"].max() == len(document["names"])
    assert n_rejected > 20


def test_model_file_contains_no_customer_id(transactions, segment_result):
    identified_lines = (
        transactions.lines.drop_nulls().head(3000).with_columns(big=pl.col("unit_price") > 3)
    )
    models = [
        segment_result.model,
        tillwise.segment(transactions.lines, keep_id="C0000002", k=2).model,
        tillwise.cluster(transactions.lines, products=True, k=4).model,
        tillwise.drivers(identified_lines, outcome="big").model,
        tillwise.cluster(identified_lines, k=3).model,
        tillwise.cluster(
            identified_lines.select("date", to=pl.col("customer_id") + "@x.example"), k=3
        ).model,
    ]
    assert not any(b"C000" in model.to_bytes() for model in models)
