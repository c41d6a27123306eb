"""The options of `track`. The docstrings are its help, so nothing slow is imported here."""

from dataclasses import dataclass

from tillwise.options import Period, RunOptions, TransactionOptions


@dataclass(frozen=True, kw_only=True)
class TrackOptions(RunOptions, TransactionOptions):
    period: Period = "month"
    """How to divide time. Each period should hold several baskets of a typical customer."""
