"""Detect columns that identify people, from their headers and their values."""

import re

import numpy as np
import polars as pl

from tillwise.features.privacy import patterns
from tillwise.runtime.array_types import Array
from tillwise.tables.header_vocabulary import parse_concepts
from tillwise.tables.headers import split_header

_MAX_SAMPLE_SIZE = 500
_MAX_LOW_CARDINALITY = 20
# Without evidence from the header, a shape that categories can also have needs this many values.
_MIN_SHAPE_CARDINALITY = 50
_MIN_SHAPE_SHARE = 0.9
_MIN_GIVEN_NAME_SHARE = 0.15

# The header patterns match the words of a header, joined by spaces.
_PERSON = (
    r"(?:customer|cust|client|member|user|subscriber|patient|employee|student|respondent|guest"
    r"|person|contact|owner|holder|applicant|donor|visitor|recipient|buyer|shopper|passenger"
    r"|household|agent|cashier|manager|staff|rep|kunden?|mitglieds?|mitarbeiter|benutzer|abonne"
    r"|utilisateur|cliente|usuario|socio|utente|klant|gebruiker|顧客|会員|お客様|担当者)"
)
_NAME_WORD = r"(?:name|nom|nombre|nome|naam|名前|名)"
_NAME_HEADER = re.compile(
    rf"\b(?:first|last|full|given|family|middle|maiden|sur|fore|nick|vor|nach|familien|billing"
    rf"|shipping|[fl]|{_PERSON}) ?{_NAME_WORD}\b|\b{_NAME_WORD} (?:d\w+ )?(?:{_PERSON}|complet)"
    r"|\b(?:prenom|nom de famille|apellidos?|sobrenome|apelido|cognome|voornaam|achternaam|login)$"
    r"|氏名|フリガナ|ふりがな|お名前|^姓名?$"
)
_PHONE_HEADER = re.compile(
    r"phone|tele?fo|\b(?:tel|mobile?|cell|fax|msisdn|whats ?app|handy|portable|movil|celular"
    r"|cellulare|telemovel|mobiel)(?:n[a-z]+|\d)?\b|rufnummer|電話|携帯"
)
_ADDRESS_HEADER = re.compile(
    r"(?:address|addr|adresse|anschrift|street|strasse|\brue|direccion|domicilio|calle|endereco"
    r"|morada|indirizzo|adres|straat|住所)(?: ?line| name)?(?: ?\d)?$"
)
_PERSON_ID_HEADER = re.compile(
    rf"(?:\b{_PERSON}|account|acct|loyalty|card|device|session|cookie|policy) ?"
    rf"(?:id|no|nr|num|number|nummer|key|ref|code|番号)$|^(?:id|codigo|numero) (?:d\w+ )?{_PERSON}$"
    r"|\b(?:ssn|nino|passport|iban|dni|nif|cpf|bsn|codice fiscale|tax id|national id|uuid|guid)\b"
    r"|^u?id$"
)
_PERSON_HEADER = re.compile(rf"{_PERSON}|account|{_NAME_WORD}")
_ID_HEADER = re.compile(r"(?:\b(?:id|no|nr|number|ref|reference|identifier)|nummer|番号)$")
_CATEGORY_HEADER = re.compile(
    r"city|town|count(?:r?y)|state|region|provinc|district|zip|post(?:al| ?code)|\bplz|stadt"
    r"|\bort\b|ville|pays|ciudad|cidade|citta|pais|plaats|job|title|occupation|profes|role|beruf"
    r"|cargo|plan|tarif|brand|model|categor|kategor|type|campaign|department|company"
    r"|school|team|colou?r|市|県|郵便|職"
)
_MEASUREMENT_HEADER = re.compile(
    r"income|salary|balance|amount|price|revenue|sales|spen[dt]|value|total|cost|count\b|population"
    r"|bytes|views|volume|score|time|date|created|einkommen|gehalt|umsatz|betrag|saldo|revenu|solde"
    r"|montant|ingreso|importe|renda|valor|reddito|inkomen|bedrag|年収|収入|残高|金額|価格|売上"
)
_CATEGORY_CONCEPTS = frozenset({"product", "variant", "sku", "barcode", "store", "date", "month"})

_FULL_NAME = (
    rf"^{patterns.CAPITALIZED_WORD},?"
    rf"(?: (?:{patterns.NAME_PARTICLE} )*{patterns.CAPITALIZED_WORD}){{1,2}}$"
)
_CATEGORY_WORD = (
    r"(?i)\b(?:manager|engineer|analyst|director|assistant|officer|specialist|senior|san|new|north"
    r"|south|east|west|port|lake|city|ltd|inc|gmbh|plan|set|box|bag|red|blue|large|small|organic)\b"
)
_PHONE = r"^(?:\+|\(?0)(?:[ ()./-]*[0-9]){8,15}$|^\(?[0-9]{3}\)?[ .-]?[0-9]{3}[.-][0-9]{4}\b"
_LONG_NUMBER = (
    rf"^(?:{patterns.IBAN}|[0-9*Xx]{{4}}(?:[ -][0-9*Xx]{{4}}){{3}}|\d{{3}}-\d\d-\d{{4}})$"
)
_SERIAL = (
    r"^(?:[A-Za-z]{1,12}[_#-]?[0-9]{3,}[A-Za-z]?|[0-9]{4,}-[A-Z]{4,}|[a-z]+_[0-9A-Za-z]{14,})$"
)
_TOKEN = rf"^(?:{patterns.UUID}|{patterns.IP_ADDRESS}|[0-9a-f]*[a-f][0-9a-f]{{12,}})$"


def find_identifier_kind(header: str, values: pl.Series, counts: Array) -> str | None:
    """Return what kind of identifier a column holds, such as "a name", or None if it holds none.

    Parameters
    ----------
    header : str
    values : Series of shape (n_values,)
        The distinct values, as strings.
    counts : ndarray of shape (n_values,)
        The number of rows that have each value.
    """
    is_used = (counts > 0) & values.is_not_null().to_numpy()
    values = values.filter(is_used)
    if values.is_empty():
        return None
    sample = values.sort().gather_every(1 + len(values) // _MAX_SAMPLE_SIZE).str.strip_chars()
    # A category has few values, and each of them repeats.
    is_diverse = len(values) > min(_MAX_LOW_CARDINALITY, max(2, counts[is_used].sum() / 2))
    words = " ".join(split_header(header))
    if kind := _match_header(header, words, sample, is_diverse) or _match_contact_values(sample):
        return kind
    if _CATEGORY_HEADER.search(words) or _CATEGORY_CONCEPTS.intersection(parse_concepts(header)):
        return None
    if _match_phones(sample):
        return "a phone number"
    if _compute_match_share(sample, patterns.STREET_ADDRESS) > 0.5:
        return "an address"
    if _match_names(sample, len(values)):
        return "a name"
    return "an id" if _match_ids(words, sample, len(values)) else None


def _match_header(header: str, words: str, sample: pl.Series, is_diverse: bool) -> str | None:
    """Return the kind that the header states, unless the values are flags or measurements."""
    has_letters = _compute_match_share(sample, r"\p{L}") > 0.5
    has_long_numbers = _compute_match_share(sample, r"^\+?(?:[ ()/-]*[0-9]){7,}(?:\.0)?$") > 0.5
    if _PHONE_HEADER.search(words) and has_long_numbers and not _MEASUREMENT_HEADER.search(words):
        return "a phone number"
    is_flag = _compute_match_share(sample, r"(?i)^(?:yes|no|true|false|y|n|[01](?:\.0)?)$") == 1
    if is_flag:
        return None
    if _NAME_HEADER.search(words) and has_letters:
        return "a name"
    is_coded = _compute_match_share(sample, r"[0-9]") > 0.5
    if _ADDRESS_HEADER.search(words) and has_letters and (is_diverse or is_coded):
        return "an email address" if _compute_match_share(sample, "@") > 0.5 else "an address"
    concepts = set(parse_concepts(header))
    is_person_id = "id" in concepts and concepts - {"id"} in ({"customer"}, {"user"}, {"account"})
    if (is_person_id or _PERSON_ID_HEADER.search(words)) and (is_diverse or is_coded):
        # "Number of customers" is a count.
        return None if re.match(r"(?:number|num|no|nr) of\b", words) else "an id"
    if _PERSON_HEADER.fullmatch(words) or concepts == {"customer"}:
        if is_diverse and has_letters:
            return "an id" if is_coded else "a name"
        if _compute_match_share(sample, r"^(?:[0-9]{4,}|[A-Za-z]+[_-]?[0-9]+)$") > _MIN_SHAPE_SHARE:
            return "an id"
    return None


def _match_contact_values(sample: pl.Series) -> str | None:
    """Return the kind of values whose format no category has."""
    if _compute_match_share(sample, rf"^(?:[^<]*<)?{patterns.EMAIL}>?$") >= 0.5:
        return "an email address"
    if _compute_match_share(sample, _LONG_NUMBER) > 0.5:
        return "an account number"
    return None


def _match_phones(sample: pl.Series) -> bool:
    others = rf"^(?:{patterns.DATE}(?: |$)|[+-]?[0-9]+\.[0-9]+$)"
    return bool(
        (sample.str.contains(_PHONE) & ~sample.str.contains(others)).to_numpy().mean() > 0.5
    )


def _match_names(sample: pl.Series, value_count: int) -> bool:
    if value_count < 3 or _compute_match_share(sample, r"\p{L}") < 0.5:
        return False
    if _compute_match_share(sample, rf"^{patterns.JAPANESE_SURNAME} ?\w{{1,4}}$") > 0.2:
        return True
    if _compute_match_share(sample, _CATEGORY_WORD) > 0.1:
        return False
    words = sample.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()
    given_name = rf"^(?:\S+, |\w+\. )?(?:{'|'.join(patterns.GIVEN_NAMES)})(?: \S+){{0,3}}$"
    min_share = _MIN_GIVEN_NAME_SHARE if value_count > _MAX_LOW_CARDINALITY else 0.5
    return _compute_match_share(words, given_name) > min_share or (
        value_count > _MIN_SHAPE_CARDINALITY
        and _compute_match_share(sample, _FULL_NAME) > _MIN_SHAPE_SHARE
    )


def _match_ids(words: str, sample: pl.Series, value_count: int) -> bool:
    if _compute_match_share(sample, _TOKEN) > 0.5:
        return True
    if value_count <= _MAX_LOW_CARDINALITY:
        return False
    if _compute_match_share(sample, _SERIAL) > 0.5:
        return True
    if _MEASUREMENT_HEADER.search(words) or _compute_match_share(sample, r"^\d+(?:\.0)?$") < 1:
        return False
    digits = sample.str.strip_suffix(".0")
    lengths = digits.str.len_chars().to_numpy()
    length = np.median(lengths)
    if _ID_HEADER.search(words):
        return bool(length >= 4)
    # Unlike an id, a measurement varies in length, is rounded, or is a date or a Unix time.
    timestamp = r"^(?:(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?|1\d{9}(?:\d{3})?)$"
    return bool(
        length >= 7
        and value_count > _MIN_SHAPE_CARDINALITY
        and np.mean(lengths == length) > 0.98
        and _compute_match_share(digits, "0$") < 0.5
        and _compute_match_share(digits, timestamp) < _MIN_SHAPE_SHARE
    )


def _compute_match_share(sample: pl.Series, pattern: str) -> float:
    return float(sample.str.contains(pattern).to_numpy().mean())
