"""The shareable files of `cluster` and `drivers` hold no identifier or rare personal value."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tillwise

INPUT_DIRECTORY = Path(__file__).parents[2] / "inputs" / "tables"


def read_shareable_files(result, directory):
    result.save(directory)
    names = "report.html", "summary.json", "segments.csv", "model.tillwise"
    return b"".join((directory / name).read_bytes() for name in names).decode("latin-1").lower()


@pytest.mark.parametrize(
    ("command", "name", "options"),
    [
        (tillwise.cluster, "repeated_contacts", {}),
        (tillwise.cluster, "repeated_contacts", {"category": ["full_name", "mobile"]}),
        (tillwise.drivers, "repeated_contacts", {"outcome": "churn"}),
        (tillwise.drivers, "names_in_rules", {"outcome": "defaulted"}),
        (tillwise.cluster, "answers_with_contacts", {"text": "answer"}),
        (tillwise.cluster, "answers_with_contacts", {"text": "answer", "text_features": "words"}),
    ],
)
def test_contact_details_are_not_published(command, name, options, tmp_path):
    result = command(INPUT_DIRECTORY / f"{name}.csv.gz", **options)
    content = read_shareable_files(result, tmp_path)
    assert not re.findall(r"surname\d|07700 9|example road|user\d|example\.com", content)


def test_rows_keep_whole_texts_and_assign_repeats_the_fit():
    path = INPUT_DIRECTORY / "answers_with_contacts.csv.gz"
    result = tillwise.cluster(path, text="answer", k=3)
    assert result.rows["answer"].equals(pl.read_csv(path)["answer"])
    assert tillwise.assign(result.model, path).rows["segment"].equals(result.rows["segment"])


def test_numeric_identifiers_are_dropped():
    result = tillwise.cluster(INPUT_DIRECTORY / "numeric_identifiers.csv.gz")
    assert set(result.summary["input"]["set_aside"]) == {"phone", "customer_number"}


def test_category_name_is_true_of_most_rows():
    path = INPUT_DIRECTORY / "category_cluster_name.csv"
    rows = tillwise.cluster(path, k=3, carry=["region"]).rows
    for (name,), group in rows.group_by("name"):
        assert np.mean([region in name for region in group["region"]]) > 0.5


def test_categories_are_pooled_by_people_and_assigned_alike(tmp_path):
    table = pl.DataFrame(
        {
            "customer_id": np.repeat([f"C{index}" for index in range(40)], 6),
            "job": np.repeat(["astronaut", "falconer"] + ["nurse", "clerk"] * 19, 6),
        }
    )
    result = tillwise.cluster(table, k=3)
    assert not re.findall("astronaut|falconer", read_shareable_files(result, tmp_path))
    assigned = tillwise.assign(tmp_path / "model.tillwise", table)
    assert assigned.rows["segment"].equals(result.rows["segment"])


def test_tiny_table_clusters_without_publishing_its_values(tmp_path):
    table = pl.DataFrame({"job": ["astronaut", "falconer"] * 3})
    result = tillwise.cluster(table, k=2)
    assert not re.findall("astronaut|falconer", read_shareable_files(result, tmp_path))
    assigned = tillwise.assign(tmp_path / "model.tillwise", table)
    assert assigned.rows["segment"].equals(result.rows["segment"])


def test_outlier_is_neither_quoted_nor_stored(tmp_path):
    incomes = np.append(np.random.default_rng(0).normal(30_000, 3000, 99), 987_654)
    result = tillwise.cluster(pl.DataFrame({"income": incomes}), k=2)
    assert not re.findall("987,?654", read_shareable_files(result, tmp_path))
    vectors = result.model.encoder.column_encoders[0].transform(incomes)
    assert not np.isclose(result.model.subclusters.centroids, vectors[-1], rtol=1e-4).any()


def test_rare_word_is_not_in_the_vocabulary():
    texts = ["slow delivery"] * 30 + ["kind staff"] * 30 + ["kind zyxw", "slow zyxw"]
    result = tillwise.cluster(pl.DataFrame({"a": texts}), text="a", text_features="words", k=2)
    assert set(result.model.vectorizer.terms) == {"slow", "delivery", "kind", "staff"}
