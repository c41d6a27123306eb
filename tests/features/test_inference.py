"""The error for a table that has no usable column."""

import pickle

import polars as pl
import pytest

import tillwise
from tillwise.errors import format_option
from tillwise.features.inference import NoUsableFeaturesError


@pytest.mark.parametrize(
    ("column", "has_free_text"),
    [
        ({"comment": [f"comment {letter}" for letter in "abcdefghijkl"]}, True),
        ({"free text": ["constant"] * 12}, False),
    ],
)
def test_no_usable_features_error_reports_free_text(column, has_free_text):
    table = pl.DataFrame({**column, "bought": ["yes", "no"] * 6})
    with pytest.raises(NoUsableFeaturesError, match="no column left") as error_info:
        tillwise.drivers(table, outcome="bought")
    assert error_info.value.has_free_text is has_free_text


def test_no_usable_features_error_survives_pickling():
    error = NoUsableFeaturesError(f"Set {format_option('text')}.", has_free_text=True)
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is NoUsableFeaturesError
    assert restored.has_free_text
    assert restored.cli_message == "Set --text."
