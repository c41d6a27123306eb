"""Time zones, UUIDs and categories in data frames, Arrow tables and Parquet files."""

import os
from datetime import UTC, date, datetime
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tillwise import InputError
from tillwise.options import ReadOptions
from tillwise.tables.readers.sources import read_table

CONTAINERS = ["arrow", "stream", "parquet", "pandas", "pandas_arrow"]


def read_in_container(table, container, tmp_path):
    path = tmp_path / "table.parquet"
    pq.write_table(table, path)
    create_source = {
        "arrow": lambda: table,
        "stream": table.to_reader,
        "parquet": lambda: path,
        "pandas": table.to_pandas,
        "pandas_arrow": lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
        "duckdb": lambda: duckdb.read_parquet(str(path)),
    }[container]
    return read_table(create_source(), ReadOptions())


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("time_zone", "utc_time", "expected_day"),
    [
        ("+05:30", (18, 30), 15),
        ("+05:30", (18, 29), 14),
        ("-03:30", (3, 29), 13),
        ("-03:00", (3, 0), 14),
        ("Asia/Tokyo", (15, 0), 15),
    ],
)
def test_time_zone_keeps_local_day(tmp_path, container, time_zone, utc_time, expected_day):
    times = [datetime(2026, 3, 14, *utc_time, tzinfo=UTC), None]
    table = pa.table({"time": pa.array(times, pa.timestamp("us", time_zone))})
    environment = dict(os.environ)
    days = read_in_container(table, container, tmp_path).parse_dates("time")
    assert days.tolist() == [date(2026, 3, expected_day), None]
    assert dict(os.environ) == environment


@pytest.mark.parametrize("container", [*CONTAINERS, "duckdb"])
def test_uuids_become_canonical_text(tmp_path, container):
    uuid = UUID("00112233-4455-4677-8899-aabbccddee00")
    table = pa.table({"id": pa.array([uuid.bytes, None], pa.uuid())})
    ids = read_in_container(table, container, tmp_path).parse_id_strings("id")
    assert ids.to_list() == [str(uuid), None]


def test_uuid_objects_in_polars_become_canonical_text():
    frame = pl.DataFrame(pl.Series("id", [UUID(int=7), None], pl.Object))
    ids = read_table(frame, ReadOptions()).parse_id_strings("id")
    assert ids.to_list() == [str(UUID(int=7)), None]


def test_other_binary_column_is_rejected():
    with pytest.raises(InputError, match="holds Binary"):
        read_table(pl.DataFrame({"id": [b"abc"]}), ReadOptions()).parse_ids("id")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"code": pd.Categorical([10, 2, None, 10])}),
        pd.DataFrame({"code": pd.Categorical([10.0, 2.0, None, 10.0])}),
        pd.DataFrame({"code": pd.Categorical(["10", "2", None, "10"])}),
        pl.DataFrame({"code": ["10", "2", None, "10"]}).cast(pl.Categorical),
        pl.DataFrame({"code": ["10", "2", None, "10"]}).cast(pl.Enum(["2", "10"])),
    ],
)
def test_categorical_digits_keep_their_dtype_and_parse_as_numbers(frame):
    table = read_table(frame, ReadOptions())
    assert table.chunks[0].get_column("code").dtype == pl.Categorical
    assert table.parse_numbers("code")[[0, 1, 3]].tolist() == [10, 2, 10]
    assert table.parse_categorical("code").to_series().to_list() == ["10", "2", None, "10"]
