"""Detection of each column's role, from the user's options or from common headers."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from tillwise.errors import InputError, format_option
from tillwise.tables.header_vocabulary import UNKNOWN, names_other_event, parse_concepts
from tillwise.tables.headers import normalize_header
from tillwise.tables.table import Table

# For each role, the concepts that a header may consist of, in any order, in decreasing priority.
# "|" separates alternatives of equal priority, and "?" marks an optional concept.
_ROLE_CONCEPTS = {
    "customer": [
        "customer unique id",
        "customer id",
        "user id",
        "customer? card id | customer? account id",
        "customer card? #?",
        "user #? | card #? | account #",
        "customer? user? email address? id?",
        "customer name",
        "user name",
    ],
    "product": [
        "product variant? id | variant id | product? variant? sku id? #?",
        "product? barcode id? #?",
        "product #",
        "product",
        "product name",
        "product? sku? description",
        "product? variant #?",
        "product? variant name | sku name",
        "variant description",
    ],
    "label": [
        "product name",
        "product",
        "product? sku? description",
        "product? variant name | sku name",
        "variant",
        "variant description",
    ],
    "basket": ["sale? basket id", "sale? basket #?", "sale id | sale #"],
    "date": [
        "basket sale? date time? | sale date time? | basket sale? timestamp | sale timestamp"
        " | basket sale? day | sale day",
        "date",
        "timestamp | date time | day time | basket? created date? day? time? timestamp?",
        "basket? sale? time",
        "day",
    ],
    "store": ["store id", "store #?", "store name"],
}
_ENTITIES_BY_ROLE = {
    "customer": {"customer", "user", "card", "account"},
    "product": {"product", "variant", "sku", "barcode"},
    "label": {"product", "variant", "sku"},
    "basket": {"basket", "sale"},
    "date": {"basket", "sale", "store"},
    "store": {"store"},
}
_ENTITIES = set().union(*_ENTITIES_BY_ROLE.values())
# Beside unknown words, an entity alone is not enough: "Customer Mood" is no customer.
_IDENTIFYING_CONCEPTS = {"id", "#", "name", "email", "sku", "barcode"}
_TEMPORAL_CONCEPTS = {"date", "day", "time", "timestamp", "created"}

_ID = "(id|no|nr|num|number|code|key|ref)"
_PRODUCT = "(product|prod|item|article|artikel|stock|lineitem|variant)"

# For the other roles, patterns for the output of `normalize_header`, in decreasing priority.
ROLE_PATTERNS = {
    "quantity": [
        f"{_PRODUCT}?(quantity|qty)(sold|ordered)?|units(sold)?|menge|quantité|cantidad|数量|点数",
        "(purchase|basket)?(count|cnt)|purchases|baskets|n|freq(uency)?|anzahl|個数",
    ],
    "price": [
        f"(unit|{_PRODUCT})price|priceeach|priceperunit|einzelpreis|単価",
        "price|preis|prix",
    ],
    "amount": [
        "net(sales|amount)|line(total|amount|value)|sales(value|amount)|売上金額",
        "amount|sales|revenue|spend|betrag|umsatz|montant|importe|金額|売上",
        "grosssales",
    ],
    # If there is also a price column, this is as likely to be the total of the whole order.
    "total": ["total(price|amount|sales)?"],
    "group": [f"group({_ID}|name)?"],
    "value": [
        "count|cnt|n|purchases|baskets|freq(uency)?",
        "value|weight|share|membership|size|len|total",
    ],
}


class HeaderRank(NamedTuple):
    """How well a header names a role. The lower of two ranks is the better."""

    has_extra_words: bool
    priority: int


@lru_cache(4096)
def rank_header(header: str, role: str) -> HeaderRank | None:
    """Return the rank of `header` for `role`, or None if it does not name that role."""
    if role in ROLE_PATTERNS:
        for priority, pattern in enumerate(ROLE_PATTERNS[role]):
            if re.fullmatch(pattern, normalize_header(header)):
                return HeaderRank(False, priority)
        return None
    ordered_concepts = parse_concepts(header)
    if describes_other_subject(header, role):
        return None
    concepts = set(ordered_concepts)
    if ordered_concepts.count("id") > 1:
        # "Customer Reference ID" must not tie with "Customer ID".
        concepts.add(UNKNOWN)
    identifying = _TEMPORAL_CONCEPTS if role == "date" else _IDENTIFYING_CONCEPTS
    ranks = []
    for priority, alternatives in enumerate(_ROLE_CONCEPTS[role]):
        for terms in map(str.split, alternatives.split("|")):
            required = {term for term in terms if not term.endswith("?")}
            has_extra_words = not concepts <= {term.rstrip("?") for term in terms}
            if required <= concepts and (not has_extra_words or required & identifying):
                ranks.append(HeaderRank(has_extra_words, priority))
    return min(ranks, default=None)


def describes_other_subject(header: str, role: str) -> bool:
    """Return whether the words of `header` rule out `role`, whatever the column's values."""
    concepts = parse_concepts(header)
    if "attribute" in concepts or (role == "date" and names_other_event(header)):
        return True
    if role == "basket" and "line" in concepts[1:]:
        return True
    entities = [concept for concept in concepts if concept in _ENTITIES]
    if not entities:
        return False
    # The head noun is last in "Customer Order ID", and first in "id_pedido_cliente".
    head = entities[0 if concepts[0] in ("id", "name", "date", "day") else -1]
    if role == "customer" and "email" in concepts and head == "basket":
        return False
    return head not in _ENTITIES_BY_ROLE[role]


def is_product_name_column(header: str) -> bool:
    """Return whether a product column with `header` holds names, as opposed to codes."""
    concepts = set(parse_concepts(header))
    if concepts & {"name", "description"}:
        return not concepts & {"id", "#"}
    return matches_role(header, "label")


def find_column(
    table: Table, role: str, requested: str | None = None, excluded: Collection[str | None] = ()
) -> str | None:
    """Find the column that has a role.

    Parameters
    ----------
    table : Table
        The table to search.
    role : str
        A key of `_ROLE_CONCEPTS` or `ROLE_PATTERNS`.
    requested : str, optional
        The column that the user specified. "none" or "" disables the role.
    excluded : collection of str
        Headers that detection skips because they have another role.

    Returns
    -------
    str or None
        The requested header, or else the non-empty column whose header has the best rank.

    Raises
    ------
    InputError
        If `requested` is not a column, or several columns match equally well.
    """
    if requested is not None:
        is_disabled = str(requested).lower() in ("", "none") and not table.has_column(requested)
        return None if is_disabled else table.resolve_header(requested, format_option(role))
    # A duplicate header has a suffix such as " (2)", and must still tie with the original.
    ranks = {
        header: rank_header(name, role)
        for header in table.headers
        if header not in excluded and matches_role(name := re.sub(r" ?\(.*\)$", "", header), role)
    }
    empty_match = None
    for rank in sorted(set(filter(None, ranks.values()))):
        matches = [header for header in ranks if ranks[header] == rank]
        non_empty_matches = [header for header in matches if not table.is_empty(header)]
        if len(non_empty_matches) > 1:
            raise InputError(
                f"{table.name}: {' and '.join(map(repr, non_empty_matches))} could each be the "
                f"{role}. Which is it? {_format_hint(role)}"
            )
        if non_empty_matches:
            return non_empty_matches[0]
        empty_match = empty_match or matches[0]
    # An empty customer column is reported later as empty; "no such column" would mislead.
    return empty_match if role == "customer" else None


def require_column(
    table: Table, role: str, requested: str | None = None, excluded: Collection[str | None] = ()
) -> str:
    """Call `find_column`, and raise an `InputError` if no column has the role."""
    if header := find_column(table, role, requested, excluded):
        return header
    raise InputError(
        f"{table.name} has no {role} column. {table.format_columns()} {_format_hint(role)}"
    )


def matches_role(header: str, role: str) -> bool:
    """Return whether `header` names `role` so clearly that its values need no check."""
    rank = rank_header(header, role)
    if rank is None or rank.has_extra_words:
        return False
    concepts = set(parse_concepts(header))
    # "Time" may be a time of day, and "Day" a weekday.
    return role != "date" or not (concepts == {"day"} or concepts <= {"basket", "sale", "time"})


def is_customer_id(header: str) -> bool:
    """Return whether `header` is a common name for a customer identifier."""
    return matches_role(header, "customer") or normalize_header(header) == "account"


def _format_hint(role: str) -> str:
    if role in ("group", "value"):
        return f"Give the right column the header {role!r}."
    return f"Name it with {format_option('amount' if role == 'total' else role)}."
