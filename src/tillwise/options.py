"""The options that commands share: `--some-name` on the command line, `some_name=` in Python.

Each command's own are in `tillwise.commands.NAME.options`, and `help(tillwise.segment)` lists all
of one command's. The docstrings are the help, so nothing slow is imported here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

from cyclopts import Parameter

from tillwise.errors import InputError, format_option

Count = Literal["baskets", "lines", "quantity", "amount"]
DiscountUnit = Literal["line", "unit", "percent", "fraction"]
LeadingZeros = Literal["keep", "ignore"]
Period = Literal["week", "month", "quarter", "half", "year"]
Format = Literal["csv", "parquet", "xlsx"]
Linkage = Literal["ward", "single", "complete", "average", "weighted", "centroid", "median"]
# A path on the command line. In Python also a data frame, or a list of either.
Source = Any
# A model file or its directory. In Python also a result or a model.
ModelSource = Any

MAX_SEGMENTS, MAX_OFFERS = 256, 100

_TYPE_DESCRIPTIONS = {bool: "True or False", int: "an integer", float: "a number", str: "a string"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Normalizes and validates the fields once, so that no later stage has to.

    A repeatable option, given one value or several, becomes a tuple of strings. A NumPy scalar
    becomes a Python one, and a value that does not match its annotation raises `InputError`.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type == Sequence[str]:
                value = tuple(_convert_value(field.name, item, str) for item in ensure_list(value))
            elif field.type is not Any:
                value = _convert_value(field.name, value, field.type)
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    encoding: str | None = None
    """The files' text encoding, such as cp1252. Detected if left out."""
    sheet: str | None = None
    """The sheet to read from a workbook, by name or by number from 1."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, where a column such as 1.234 could be read either way."""
    dates: Literal["day-first", "month-first", "year-first"] | None = None
    """The order in dates, where a column such as 01/02/2026 could be read either way."""
    no_header: Annotated[bool, Parameter(negative=())] = False
    """The first row is data. The columns are then named 'column 1', 'column 2' and so on."""


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    seed: int = 0
    """The same seed gives the same result."""
    threads: int | None = None
    """How many threads fit the model. Every core if left out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed < 0:
            raise InputError(
                f"{format_option('seed')} must be an integer of at least 0, got {self.seed!r}."
            )


@dataclass(frozen=True, kw_only=True)
class TransactionOptions(ReadOptions):
    customer: str | None = None
    """The column of customer ids. Lines without one are anonymous."""
    product: str | None = None
    """The column of product codes or names."""
    label: str | None = None
    """The column of product names, in the lines or in the product table."""
    basket: str | None = None
    """The column of receipt or order numbers. Like any optional column, 'none' turns it off."""
    date: str | None = None
    """The column of dates."""
    store: str | None = None
    """The column of stores, which tells apart receipts with the same number."""
    quantity: str | None = None
    """The column of units. Negative ones are returns."""
    price: str | None = None
    """The column of prices for one unit."""
    amount: str | None = None
    """The column of amounts for the whole line."""
    discount: str | None = None
    """The column of discounts to deduct, by line or by order."""
    discount_unit: DiscountUnit | None = None
    """What that column holds: money for the line or for each unit, a percentage or a fraction."""
    refund: str | None = None
    """The column of amounts that were refunded later, by line or by order."""
    order_total: str | None = None
    """The column of amounts for the whole order."""
    status: str | None = None
    """The column that marks cancelled, voided, failed, test and returned lines."""
    currency: str | None = None
    """The currency to analyse, such as EUR, where the lines have several."""
    leading_zeros: LeadingZeros | None = None
    """Whether 007 and 7 are different ids or the same, where files differ in that."""
    count: Count | None = None
    """What to count for a customer and a product. Baskets if left out, or what the model counts."""
    since: str | None = None
    """The first day to use, as YYYY-MM-DD."""
    until: str | None = None
    """The last day to use, as YYYY-MM-DD."""
    where: Sequence[str] = ()
    """Use only the lines that meet a condition, such as 'store=North'. Repeat for more."""
    exclude: Sequence[str] = ()
    """A product code, name or category to leave out. Repeat for more."""
    keep_product: Sequence[str] = ()
    """A code or name that would be taken for postage, a fee or a gift card. Repeat for more."""
    anonymous: Sequence[str] = ()
    """A customer id that stands for no customer. Repeat for more."""
    keep_id: Sequence[str] = ()
    """A real customer id that would be taken for a placeholder, such as 0. Repeat for more."""
    product_table: Source = None
    """A table with a row for each product, with names or categories."""
    level: str | None = None
    """A category column, in the lines or in the product table, to analyse in place of products."""


@dataclass(frozen=True, kw_only=True)
class CustomerOptions(RunOptions, TransactionOptions):
    group: Sequence[str] = ()
    """A column that is known for anonymous sales too, such as the store. Repeats are crossed."""
    attributes: Source = None
    """A table with a row for each customer, such as demographics, to describe the segments by."""
    carry: Sequence[str] = ()
    """A column to copy to the output, such as an email address. For till lines, of --attributes."""
    offers: int = 3
    """How many products to offer each customer next. 0 leaves that table out."""
    scheduler: Any = None
    """The address of a Dask scheduler to run on, such as tcp://HOST:8786."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.offers not in range(MAX_OFFERS + 1):
            raise InputError(
                f"{format_option('offers')} must be from 0 to {MAX_OFFERS}, got {self.offers!r}."
            )


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    id: str | None = None
    """A column that identifies each row. It is copied to the output, and not learned from."""
    ignore: Sequence[str] = ()
    """A column to leave out. Repeat for more."""
    carry: Sequence[str] = ()
    """A column to copy to the table of rows. Repeat for more."""
    category: Sequence[str] = ()
    """A column whose numbers are codes, not amounts. Repeat for more."""


def project_options[Group: Options](options: Options, group: type[Group]) -> Group:
    """Return the fields of `options` that belong to `group`, for a stage that needs no others."""
    return group(
        **{
            field.name: getattr(options, field.name)
            for field in fields(group)
            if hasattr(options, field.name)
        }
    )


def strip_annotated(annotation: Any) -> Any:
    """Return the type of an option without its command-line metadata."""
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _convert_value(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` as a built-in type that `annotation` allows, or raise `InputError`."""
    annotation = strip_annotated(annotation)
    members = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    choices = [choice for member in members for choice in get_args(member)]
    # This recognizes NumPy scalars without importing NumPy.
    if getattr(value, "ndim", None) == 0:
        value = str(value) if value.dtype.kind == "M" else value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if type(value) in members or (isinstance(value, str) and value in choices):
        return value
    if is_number and float in members:
        return int(value) if isinstance(value, Integral) else float(value)
    if is_number and int in members and value % 1 == 0:
        return int(value)
    # Headers, ids, class labels and days need not be strings in a data frame.
    if str in members and isinstance(value, str | Real | Decimal | date | UUID):
        return str(value)
    expected = [_TYPE_DESCRIPTIONS[member] for member in members if member in _TYPE_DESCRIPTIONS]
    if choices:
        expected.append(f"one of {', '.join(choices)}" if len(choices) > 1 else choices[0])
    raise InputError(f"{format_option(name)} must be {' or '.join(expected)}, got {value!r:.80}.")


def ensure_list(value: Any) -> list[Any]:
    """Return a list from None, one value or an iterable of values."""
    if value is None:
        return []
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return list(value) if isinstance(value, Iterable) and not is_scalar else [value]
