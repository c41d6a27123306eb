"""Detection of identifier columns, and masking of contact details."""

import numpy as np
import polars as pl
import pytest

from tillwise.features.privacy.rule import find_identifier_kind, mask_contact_details


def make_values(template, count=120):
    return [template.format(index) for index in range(count)]


def draw_integers(low, high):
    return list(map(str, np.unique(np.random.default_rng(0).integers(low, high, 200))))


@pytest.mark.parametrize(
    ("header", "values", "expected"),
    [
        ("x", make_values("user{}@example.com", 3), "an email address"),
        ("x", make_values("07700 900{:03}"), "a phone number"),
        ("x", make_values("(202) 555-0{:03}"), "a phone number"),
        ("Telefonnummer", make_values("4477009{:05}"), "a phone number"),
        ("x", make_values("{} Example Road"), "an address"),
        ("x", make_values("Musterstraße {}"), "an address"),
        ("住所", make_values("見本{}"), "an address"),
        ("x", make_values("DE89 3704 0044 0532 0{:03} 00"), "an account number"),
        ("x", make_values("123e4567-e89b-12d3-a456-{:012}"), "an id"),
        ("x", make_values("SUB-{:05}"), "an id"),
        ("x", draw_integers(4_000_000, 5_000_000), "an id"),
        ("Kundennummer", make_values("{}", 6), "an id"),
        ("x", make_values("Person{0} Surname{0}"), "a name"),
        ("cognome", ["a", "b"], "a name"),
        ("city", make_values("Little Town{}"), None),
        ("product", make_values("SKU{:05}"), None),
        ("x", make_values("Senior Role{}"), None),
        ("plan_name", ["Gold Plus", "Basic"], None),
        ("customer", ["new", "returning"], None),
        ("phone", ["yes", "no"], None),
        ("address", ["urban", "rural"], None),
        ("number of customers", make_values("{}"), None),
        ("income", draw_integers(1_000_000, 9_000_000), None),
        ("x", draw_integers(20_000, 3_000_000), None),
        ("x", draw_integers(1_700_000_000, 1_800_000_000), None),
        ("x", make_values("01.02.19{:02}", 99), None),
        ("x", make_values("0.123456{:03}"), None),
    ],
)
def test_identifier_kind(header, values, expected):
    assert find_identifier_kind(header, pl.Series(values), np.full(len(values), 6)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("write to a.b@example.com.", "write to [email]."),
        ("call 07700 900123 or +1 (202) 555-0100", "call [phone] or [phone]"),
        ("au 06.39.98.12.34", "au [phone]"),
        ("電話は０９０－１２３４－５６７８です", "電話は[phone]です"),
        ("card 4111 1111 1111 1111, order AB123456", "card [number], order [number]"),
        ("IBAN DE89 3704 0044 0532 0130 00", "IBAN [number]"),
        ("see https://example.com/r?t=abc or @someone", "see [link] or [handle]"),
        ("at 12 Example Road, AB1 2CD", "at [address], [postcode]"),
        ("Musterstraße 5, 12345 Musterstadt", "[address], [postcode] Musterstadt"),
        ("My name is Given Family and Mr Other knows", "My name is [name] and Mr [name] knows"),
        ("Late. Regards, Given", "Late. Regards, [name]"),
        ("見本様とお客様", "[name]様とお客様"),
    ],
)
def test_contact_details_are_masked(text, expected):
    assert mask_contact_details(pl.Series([text, None])).to_list() == [expected, None]


@pytest.mark.parametrize(
    "text",
    [
        "paid £1,299.99 on 2026-03-01 12:30, and 1 250 000 € on 01.03.2026",
        "open 09.00-17.30 in 2024-2025 for 150000円",
        "2 items @ 4.50, 3 days on the way",
        "仕様が同様で、店員さんも親切！",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert mask_contact_details(pl.Series([text])).item() == text
