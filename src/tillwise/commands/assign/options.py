"""The options of `assign`. The docstrings are its help, so nothing slow is imported here."""

from dataclasses import dataclass

from tillwise.options import CustomerOptions


@dataclass(frozen=True, kw_only=True)
class AssignOptions(CustomerOptions):
    id: str | None = None
    """For rows and texts: a column to copy to the output. The model's if left out."""
    text: str | None = None
    """For texts: their column. The model's if left out."""
