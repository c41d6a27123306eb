"""Choose the customer, product, label, basket, date and store columns of a sample of lines.

Headers nominate and rank the candidates for each role, and values eliminate some of them. The best
remaining rank wins. A tie between columns that would give different results is a question.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from tillwise.tables.column_roles import describes_other_subject, matches_role, rank_header
from tillwise.tables.header_vocabulary import parse_concepts
from tillwise.tables.parsing.strings import EMAIL_PATTERN
from tillwise.tables.role_questions import RoleQuestion
from tillwise.tables.table import Table
from tillwise.transactions.roles.baskets import filter_baskets
from tillwise.transactions.roles.customers import filter_customers
from tillwise.transactions.roles.dates import filter_dates
from tillwise.transactions.roles.products import filter_products
from tillwise.transactions.roles.profiles import ColumnProfile, are_equivalent

_ROLES = ("customer", "product", "label", "basket", "date", "store")


def infer_roles(
    sample: Table, requested: Mapping[str, str | None], money_headers: Collection[str]
) -> tuple[dict[str, str | None], list[RoleQuestion]]:
    """Infer which column has each role other than quantity and money.

    Parameters
    ----------
    sample : Table
        Any subset of the lines, in any order.
    requested : mapping
        The roles that are already decided: an exact header, or None for a disabled role.
    money_headers : collection of str
        The columns of money or units, which are not candidates.

    Returns
    -------
    headers : dict
        The header, or None, of customer, product, label, basket, date and store. A role that has
        a question holds its likeliest header.
    questions : list of RoleQuestion
        The roles for which two readings remain.
    """
    selection = _RoleSelection(sample, requested, money_headers)
    # The checks of the customer and of the basket need each other, so start from a provisional one.
    orders = filter_baskets(selection.find_candidates("basket"))
    order = selection.get_column("basket") or next(iter(orders), None)
    if selection.is_undecided("customer"):
        selection.choose("customer", _find_customers(selection, order))
    customer = selection.get_column("customer")

    selection.choose("store", selection.find_candidates("store")[:1])
    if selection.is_undecided("date"):
        named, unnamed = selection.find_candidates("date"), selection.iterate_unnamed("date")
        selection.choose("date", filter_dates(named, unnamed, sample.headers, customer, order))
    date, store = selection.get_column("date"), selection.get_column("store")

    baskets = filter_baskets(selection.find_candidates("basket"), customer, date, store)
    selection.choose("basket", baskets, scope_roles=("customer", "date", "store"))
    products = selection.find_candidates("product")
    selection.choose("product", filter_products(products, selection.get_column("basket")))
    labels = list(filter(_can_hold_labels, selection.find_candidates("label")))
    selection.choose("label", labels[:1])
    return {role: selection.headers.get(role) for role in _ROLES}, selection.questions


class _RoleSelection:
    """The roles decided so far, and the columns that were read to decide them."""

    def __init__(
        self, sample: Table, requested: Mapping[str, str | None], money_headers: Collection[str]
    ) -> None:
        self.headers = dict(requested)
        self.questions: list[RoleQuestion] = []
        self._sample = sample
        self._money_headers = money_headers
        self._profiles: dict[str, ColumnProfile] = {}

    def is_undecided(self, role: str) -> bool:
        return role not in self.headers

    def get_column(self, role: str) -> ColumnProfile | None:
        header = self.headers.get(role)
        return None if header is None else self._load_profile(header)

    def find_candidates(self, role: str, *, keep_empty: bool = False) -> list[ColumnProfile]:
        """Return the unused columns whose headers name an undecided `role`, best rank first."""
        if not self.is_undecided(role):
            return []
        headers = self._get_unused_headers()
        ranks = {header: rank for header in headers if (rank := rank_header(header, role))}
        columns = map(self._load_profile, sorted(ranks, key=ranks.__getitem__))
        return [column for column in columns if keep_empty or not column.is_empty]

    def iterate_unnamed(self, role: str, header_pattern: str = "") -> Iterator[ColumnProfile]:
        """Yield the unused columns whose headers neither name `role` nor rule it out."""
        for header in self._get_unused_headers():
            if re.match(header_pattern, header) and not (
                rank_header(header, role)
                or describes_other_subject(header, role)
                or "id" in parse_concepts(header)
                or any(matches_role(header, other_role) for other_role in _ROLES)
            ):
                yield self._load_profile(header)

    def choose(
        self, role: str, columns: Sequence[ColumnProfile], scope_roles: Sequence[str] = ()
    ) -> None:
        """Give `role` to the first of `columns`, and record a question if it ties with another.

        Two columns are compared within each combination of the columns of `scope_roles`.
        """
        if not columns:
            return
        best, *others = columns
        self.headers[role] = best.header
        rank = rank_header(best.header, role)
        tied_headers = [
            other.header
            for other in others
            if rank_header(other.header, role) == rank
            and not are_equivalent(
                best.days if role == "date" else best,
                other.days if role == "date" else other,
                [column.days for column in map(self.get_column, scope_roles) if column],
            )
        ]
        if tied_headers:
            self.questions.append(RoleQuestion.from_headers(role, [best.header, *tied_headers]))

    def _get_unused_headers(self) -> list[str]:
        used_headers = {*self.headers.values(), *self._money_headers}
        return [header for header in self._sample.headers if header not in used_headers]

    def _load_profile(self, header: str) -> ColumnProfile:
        if header not in self._profiles:
            self._profiles[header] = ColumnProfile.from_table(self._sample, header)
        return self._profiles[header]


def _find_customers(selection: _RoleSelection, order: ColumnProfile | None) -> list[ColumnProfile]:
    if customers := filter_customers(selection.find_candidates("customer"), order):
        return customers
    # The customers may all be outside the sample.
    named = selection.find_candidates("customer", keep_empty=True)
    if empty_columns := [column for column in named if column.is_empty]:
        return empty_columns[:1]
    unnamed = selection.iterate_unnamed("customer", r"column \d+$")
    return filter_customers([column for column in unnamed if column.matches(EMAIL_PATTERN)], order)


def _can_hold_labels(column: ColumnProfile) -> bool:
    """Return whether `column` holds names. Under "Item", digits are codes or line numbers."""
    return "name" in parse_concepts(column.header) or not column.matches("^[0-9]+$")
