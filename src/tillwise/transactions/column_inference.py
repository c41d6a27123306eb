"""Decide once, on a sample, how the lines are to be read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tillwise.errors import InputError, format_option
from tillwise.options import TransactionOptions
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.categorical import factorize_columns
from tillwise.tables.column_roles import find_column, is_product_name_column, matches_role
from tillwise.tables.role_questions import RoleQuestion, make_question_error
from tillwise.tables.table import Table
from tillwise.transactions.columns import (
    NO_COLUMN,
    FittedReadSettings,
    TransactionColumns,
    get_requested_headers,
)
from tillwise.transactions.known_exports import match_known_export
from tillwise.transactions.money.columns import MoneyColumns
from tillwise.transactions.money.evidence import MoneyEvidence
from tillwise.transactions.money.headers import WEAK, classify_money_headers
from tillwise.transactions.money.inference import infer_money_columns
from tillwise.transactions.order_fields import OrderLayout, detect_order_layout, fill_order_fields
from tillwise.transactions.roles.inference import infer_roles
from tillwise.transactions.statuses import StatusColumn, find_status_columns, make_status_column

type HeadersByRole = Mapping[str, str | None]

# An option for one of a set replaces what a model or a known export says about the whole set.
_LINKED_ROLES = (
    {"price", "amount"},
    {"discount", "order_discount"},
    {"refund", "refund_base", "order_refund"},
)


def infer_columns(
    sample: Table,
    options: TransactionOptions,
    other_headers: Sequence[str],
    fitted_settings: FittedReadSettings | None,
) -> TransactionColumns:
    """Resolve each role from `options`, a saved model, a known export, or else the sample.

    `other_headers` are the columns of groups and conditions, which may be fields of the order.
    Raise one `InputError` for all the roles that are missing or have two readings.
    """
    export = match_known_export(sample.headers)
    defaults = export.resolve(sample) if export else {}
    if fitted_settings:
        defaults = _override_roles(defaults, _resolve_fitted_headers(sample, fitted_settings))
    requested = _override_roles(defaults, _resolve_options(sample, options))
    # A requested price must not lose to an amount that is detected.
    if requested.get("price"):
        requested.setdefault("amount", None)

    statuses = _resolve_statuses(sample, requested)
    described = classify_money_headers(sample.headers)
    reserved = [
        *(candidate.header for candidate in described if candidate.rank != WEAK),
        *(status.header for status in statuses),
    ]
    roles, questions = infer_roles(sample, requested, reserved)
    customer, product = roles["customer"], roles["product"]
    if not (customer and product):
        raise _make_missing_roles_error(sample, roles, questions)
    if customer in (product, roles["label"]):
        raise InputError(f"{customer!r} cannot be both the customer and the product.")

    status_headers = [status.header for status in statuses]
    currencies = [candidate.header for candidate in described if candidate.kind == "currency"]
    order_headers = [*status_headers, *currencies, *other_headers]
    layout = _detect_layout(sample, roles, order_headers, export is not None)
    evidence = _collect_evidence(sample, roles, layout)
    free_headers = [h for h in sample.headers if h not in (*roles.values(), *status_headers)]
    money, money_questions = infer_money_columns(
        evidence, free_headers, requested, options.discount_unit
    )
    if questions or money_questions:
        raise make_question_error(sample.name, [*questions, *money_questions])
    if export and money.order_total:
        money = replace(money, order_charges=export.resolve_charges(sample))
    if len(sample.headers) == 3 and not money.quantity and "quantity" not in requested:
        money = _find_triplet_value(sample, money, [customer, product, roles["date"]])

    columns = TransactionColumns(
        customer=customer,
        product=product,
        has_product_names=is_product_name_column(product) and not _has_codes(sample, product),
        label=roles["label"],
        basket=roles["basket"],
        date=roles["date"],
        store=roles["store"],
        money=money,
        statuses=statuses,
        order_layout=layout,
        disabled_roles=frozenset(role for role, header in requested.items() if header is None),
    )
    check_extra_columns(sample, columns)
    _check_required_roles(sample, columns, options, fitted_settings)
    return columns


def check_extra_columns(table: Table, columns: TransactionColumns) -> None:
    """Raise `InputError` if only a later file has a column for a role that is vacant."""
    money = columns.money
    filled = {*columns.to_dict(), *columns.disabled_roles}
    if money.value_header:
        filled |= {"price", "amount"}
    if money.discounts or money.order_discount:
        filled.add("discount")
    for file_name, header in table.find_extra_columns():
        roles = [
            role for role in ("label", "basket", "date", "store") if matches_role(header, role)
        ]
        roles += [
            described.kind
            for described in classify_money_headers([header])
            if described.rank != WEAK and described.kind not in ("charge", "currency")
        ]
        chunks = [chunk for chunk in table.chunks if header in chunk.frame.columns]
        if find_status_columns(Table.from_chunks(chunks[:1], table.read_options), [header]):
            roles.append("status")
        for role in roles:
            if role not in filled:
                raise InputError(
                    f"{file_name} has the column {header!r}, and the first file lacks it. "
                    f"Add it there, or ignore it with {format_option(role, NO_COLUMN)}."
                )


def _resolve_options(sample: Table, options: TransactionOptions) -> HeadersByRole:
    """Return the header that each option names, or None for a role that it turns off."""
    headers: dict[str, str | None] = {}
    for role, value in get_requested_headers(options).items():
        if value is None:
            continue
        name = str(value)
        is_off = name.lower() in ("", NO_COLUMN) or (
            role == "label" and options.product_table is not None
        )
        if is_off and not sample.has_column(name):
            headers[role] = None
        else:
            headers[role] = sample.resolve_header(name, format_option(role))
    return headers


def _resolve_fitted_headers(sample: Table, fitted_settings: FittedReadSettings) -> HeadersByRole:
    return {
        role: None if name == NO_COLUMN else sample.resolve_header(name, "the model")
        for role, name in fitted_settings.columns.items()
        if name == NO_COLUMN or sample.has_column(name)
    }


def _override_roles(defaults: HeadersByRole, overrides: HeadersByRole) -> dict[str, str | None]:
    """Apply `overrides`, dropping each default that would conflict with one of them."""
    changed = {role for role in overrides if overrides[role] != defaults.get(role, "")}
    replaced = {*roles for roles in _LINKED_ROLES if roles & changed}
    used_headers = {overrides[role] for role in changed} - {None}
    kept = {
        role: header
        for role, header in defaults.items()
        if role not in replaced and header not in used_headers
    }
    return kept | dict(overrides)


def _resolve_statuses(sample: Table, requested: HeadersByRole) -> tuple[StatusColumn, ...]:
    if "status" not in requested:
        headers = [header for header in sample.headers if header not in requested.values()]
        return find_status_columns(sample, headers)
    header = requested["status"]
    return (make_status_column(sample, header),) if header else ()


def _detect_layout(
    sample: Table, roles: HeadersByRole, other_headers: Sequence[str], is_known_export: bool
) -> OrderLayout | None:
    """Look at the longest file first, since overlapping files state an order's fields twice."""
    row_counts = Counter[int]()
    for chunk in sample.chunks:
        row_counts[chunk.source_index] += chunk.frame.height
    if len(row_counts) > 1:
        longest = row_counts.most_common(1)[0][0]
        chunks = [chunk for chunk in sample.chunks if chunk.source_index == longest]
        if layout := detect_order_layout(
            sample.with_chunks(chunks), roles, other_headers, is_known_export
        ):
            return layout
    return detect_order_layout(sample, roles, other_headers, is_known_export)


def _collect_evidence(
    sample: Table, roles: HeadersByRole, layout: OrderLayout | None
) -> MoneyEvidence:
    if layout:
        windows = (sample.with_chunks([chunk]) for chunk in sample.chunks)
        chunks = [fill_order_fields(window, layout).chunks[0] for window in windows]
        sample = sample.with_chunks(chunks)

    def get_codes(role: str) -> Array:
        header = roles[role]
        return sample.parse_categorical(header).codes if header else np.full(len(sample), NO_INDEX)

    keys = [get_codes(role) for role in ("basket", "date", "customer", "store")]
    is_known = keys[0] != NO_INDEX if roles["basket"] else np.minimum(keys[1], keys[2]) != NO_INDEX
    order_codes = np.where(is_known, factorize_columns(keys)[0], NO_INDEX)
    return MoneyEvidence(sample, get_codes("product"), order_codes, bool(roles["basket"]))


def _find_triplet_value(
    sample: Table, money: MoneyColumns, taken: Sequence[str | None]
) -> MoneyColumns:
    """Read the third column of a table of (customer, product, value) as the quantity."""
    header = find_column(sample, "value", None, taken)
    is_vague = header and all(c.rank == WEAK for c in classify_money_headers([header]))
    return MoneyColumns(quantity=header) if is_vague else money


def _check_required_roles(
    sample: Table,
    columns: TransactionColumns,
    options: TransactionOptions,
    fitted_settings: FittedReadSettings | None,
) -> None:
    def make_error(role: str, option: str) -> InputError:
        return InputError(
            f"{option} needs a column of the {role}, which {sample.name} seems to lack. "
            f"{sample.format_columns()} Name it with {format_option(role)}."
        )

    if options.count == "quantity" and not columns.money.quantity:
        raise make_error("quantity", format_option("count", "quantity"))
    if options.count == "amount" and not columns.money.value_header:
        raise make_error("amount", format_option("count", "amount"))
    if (options.since or options.until) and not columns.date:
        raise make_error("date", f"{format_option('since')} or {format_option('until')}")
    needs_baskets = fitted_settings and fitted_settings.needs_baskets
    if needs_baskets and columns.resolve_count_unit(options.count) == "quantity":
        raise InputError(
            f"The model counts baskets, and {sample.name} has no receipts or dates. Name them "
            f"with {format_option('basket')} or {format_option('date')} or, if "
            f"{columns.money.quantity!r} counts baskets, add {format_option('count', 'quantity')}."
        )


def _make_missing_roles_error(
    sample: Table, roles: HeadersByRole, questions: Sequence[RoleQuestion]
) -> InputError:
    missing = [role for role in ("customer", "product") if not roles[role]]
    message = (
        f"{sample.name} has {' and '.join(f'no {role} column' for role in missing)}. "
        f"{sample.format_columns()} Name {'it' if len(missing) == 1 else 'them'} with "
        f"{' and '.join(map(format_option, missing))}."
    )
    if questions:
        message += f" Also in {make_question_error(sample.name, questions).template}"
    return InputError(message)


def _has_codes(sample: Table, header: str) -> bool:
    """Return whether nine in ten of a column's distinct values are one word with a digit."""
    values = sample.get_unique_values(header)[0].drop_nulls().cast(pl.String).str.strip_chars()
    return bool(values.str.contains(r"^[!-~]*[0-9][!-~]*$").sum() > 0.9 * len(values))
