"""The results of `assign`, importable without the engine of any kind of model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from tillwise.commands.assign import messages
from tillwise.commands.assign.summary import AssignCustomersSummary, AssignRowsSummary
from tillwise.commands.result import Result
from tillwise.tables.distributed import AnyTable


@dataclass(frozen=True, repr=False, kw_only=True)
class AssignedCustomers(Result[AssignCustomersSummary]):
    """The result of `assign` for a model of `segment`.

    Attributes
    ----------
    segments : polars.DataFrame
        One row per segment, describing the new data.
    customers : polars.DataFrame or DistributedTable
        One row per customer.
    offers : polars.DataFrame, DistributedTable or None
        The products recommended to each customer. None if ``offers=0``.
    """

    template = "segment/report.html"
    template_globals: ClassVar[Mapping[str, object]] = {"assign_messages": messages}

    segments: pl.DataFrame
    customers: AnyTable
    offers: AnyTable | None


@dataclass(frozen=True, repr=False, kw_only=True)
class AssignedRows(Result[AssignRowsSummary]):
    """The result of `assign` for a model of `drivers` or `cluster`.

    Attributes
    ----------
    segments : polars.DataFrame
        One row per segment, with its new and fitted shares.
    rows : polars.DataFrame
        One row per input row, text or product.
    """

    template = "assign/report.html"
    template_globals: ClassVar[Mapping[str, object]] = {"assign_messages": messages}

    segments: pl.DataFrame
    rows: pl.DataFrame
