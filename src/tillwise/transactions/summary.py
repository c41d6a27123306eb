"""The `input` section of the summary of a command that reads transaction lines."""

from dataclasses import dataclass
from typing import Annotated

from tillwise.options import Count, DiscountUnit
from tillwise.serialization import Key
from tillwise.transactions.money.bridge import SalesBridge
from tillwise.transactions.non_products import NonProduct


@dataclass(frozen=True, kw_only=True)
class TransactionSummary:
    """What was read. The identified, anonymous and excluded lines sum to `line_count`."""

    files: Annotated[list[str], Key("files")]
    columns: Annotated[dict[str, str], Key("columns")]
    """The header of each role that has a column."""
    count_unit: Annotated[Count, Key("counted")]
    line_count: Annotated[int, Key("lines")]
    identified_line_count: Annotated[int, Key("identified")]
    anonymous_line_count: Annotated[int, Key("anonymous")]
    excluded_line_counts: Annotated[dict[str, int], Key("excluded")]
    """Keyed by exclusion reason."""
    net_sales: Annotated[float | None, Key("net_sales")]
    bridge: Annotated[SalesBridge | None, Key("bridge")]
    currency: Annotated[str | None, Key("currency")]
    discount_unit: Annotated[DiscountUnit | None, Key("discount_unit")]
    unvalued_line_count: Annotated[int, Key("without_amount")]
    undated_line_count: Annotated[int, Key("undated")]
    non_products: Annotated[list[NonProduct], Key("not_products")]
    """Postage, fees and the like, which count in sales but not in segments."""
    period: Annotated[list[str] | None, Key("period")]
    """The first and last day, as YYYY-MM-DD."""
    customer_count: Annotated[int, Key("customers")]
    anonymous_ids: Annotated[list[str], Key("ids_taken_as_anonymous")]
    """The placeholder ids that were detected."""
    cashier_card_count: Annotated[int, Key("cashier_cards")]
    """The number of ids that were detected as cashier cards. They are never listed."""
