"""Conversion and validation of option values, for every command."""

from dataclasses import fields
from datetime import date
from typing import Any

import numpy as np
import pytest

import tillwise
from tillwise import InputError
from tillwise.cli import main
from tillwise.commands.assign.options import AssignOptions
from tillwise.commands.cluster.options import ClusterOptions
from tillwise.commands.drivers.options import DriversOptions
from tillwise.commands.segment.options import SegmentOptions
from tillwise.commands.track.options import TrackOptions
from tillwise.datasets.campaign import make_campaign


@pytest.mark.parametrize(
    "options_class", [SegmentOptions, DriversOptions, ClusterOptions, AssignOptions, TrackOptions]
)
@pytest.mark.parametrize("value", [object(), [[1]], b"text", np.ones((2, 2))])
def test_wrong_type_error_names_option(options_class, value):
    for field in fields(options_class):
        if field.type is not Any:
            with pytest.raises(InputError, match=f"`{field.name}` must be"):
                options_class(**{field.name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [("k", "3"), ("k", True), ("k", 2.5), ("k", np.inf), ("seed", None), ("products", "no")],
)
def test_similar_type_is_rejected(name, value):
    with pytest.raises(InputError, match=f"`{name}` must be"):
        ClusterOptions(**{name: value})


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("seed", np.uint8(3), 3),
        ("k", np.int64(3), 3),
        ("threshold", np.float32(0.5), 0.5),
        ("products", np.True_, True),
        ("linkage", np.str_("ward"), "ward"),
        ("sheet", 2, "2"),
        ("until", date(2026, 1, 2), "2026-01-02"),
        ("until", np.datetime64("2026-01-02"), "2026-01-02"),
        ("exclude", np.array([7, 8]), ("7", "8")),
    ],
)
def test_value_becomes_builtin_type(name, value, expected):
    actual = getattr(ClusterOptions(**{name: value}), name)
    assert (actual, type(actual)) == (expected, type(expected))


def test_numpy_integers_give_same_result(transactions):
    options = {"seed": 3, "k": 3, "threads": 1}
    numpy_options = {name: np.int32(value) for name, value in options.items()}
    table = make_campaign(1000).table
    for command, data, other_options in (
        (tillwise.segment, transactions.lines, {}),
        (tillwise.drivers, table, {"outcome": "bought"}),
        (tillwise.cluster, table, {}),
    ):
        expected = command(data, **options, **other_options).summary
        assert command(data, **numpy_options, **other_options).summary == expected


def test_condition_accepts_header_that_contains_and():
    table = make_campaign(2000).table.rename({"age": "age and over"})
    fit = tillwise.drivers(
        table, outcome="bought", where="age and over>=25", split="age and over>40"
    )
    assert "age and over>40" in fit.attributes["attribute"]
    for result in (fit, tillwise.assign(fit, table)):
        assert result.rows["segment"].is_not_null().equals(table["age and over"] >= 25)


def test_help_has_no_double_negative(capsys):
    main(["segment", "--help"])
    help_text = capsys.readouterr().out
    assert "--no-header" in help_text
    assert "--no-no-" not in help_text
