"""Associations between features and segments, as a data frame."""

import polars as pl

from tillwise.profiling.association import Association
from tillwise.serialization import to_json

_SCHEMA = {
    "attribute": pl.String,
    "chi2": pl.Float64,
    "dof": pl.Int64,
    "p_value": pl.Float64,
    "cramers_v": pl.Float64,
    "cramers_v_corrected": pl.Float64,
}


def build_association_table(associations: list[Association]) -> pl.DataFrame:
    """Build a table with a row for each association."""
    return pl.DataFrame(to_json(associations), _SCHEMA)
