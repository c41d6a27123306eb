"""Replace the contact details in free text by tags such as ``[email]``."""

import polars as pl

from tillwise.features.privacy.patterns import (
    BOUNDARY,
    CAPITALIZED_WORD,
    DATE,
    EMAIL,
    GIVEN_NAMES,
    IBAN,
    IP_ADDRESS,
    JAPANESE_SURNAME,
    NAME_PARTICLE,
    STREET_ADDRESS,
    UUID,
)

_HALF_WIDTH_CHARACTERS = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}
_HALF_WIDTH_CHARACTERS |= dict.fromkeys("‐‑–−", "-") | dict.fromkeys("\u00a0\u202f\u3000", " ")
_NAME = rf"{CAPITALIZED_WORD}(?: (?:{NAME_PARTICLE} )*{CAPITALIZED_WORD}){{0,2}}"
_INTRODUCTION = (
    r"(?i:my name is|my name['’]s|mein name ist|ich hei(?:ß|ss)e|je m['’]appelle|mon nom est"
    r"|me llamo|mi nombre es|meu nome é|me chamo|mi chiamo|mijn naam is|ik heet)"
)
_TITLE = r"(?:Mrs?|Ms|Mx|Miss|Dr|Herrn?|Frau|Mme|Monsieur|Madame|Sra?|Señora?|Signora?|Dhr|Mevrouw)"
_SIGN_OFF = (
    r"(?i:regards|sincerely|best wishes|grüßen?|gruß|cordialement|saludos|atentamente"
    r"|atenciosamente|cumprimentos|saluti|groet(?:en)?)"
)
_GIVEN_NAME = "|".join(map(str.capitalize, GIVEN_NAMES))
_JAPANESE_NAME = r"[\p{Han}\p{Katakana}ー]{2,8}(?: \p{Han}{1,3})?"
_CURRENCY = r"(?:[$€£¥円]|(?i:eur|usd|gbp|yen|dollar|pound))"
_TIME = r"[0-2]?[0-9][:.][0-5][0-9]"
# Digit sequences that resemble phone numbers.
_ORDINARY_NUMBER = (
    rf"{BOUNDARY}(?:{DATE}|{_TIME} ?- ?{_TIME}|(?:19|20)[0-9]{{2}} ?- ?(?:19|20)[0-9]{{2}}"
    r"|[0-9]{1,7}[.,][0-9]{2})(?:[^0-9./-]|[./-](?:[^0-9]|$)|$)"
    rf"|{_CURRENCY} ?[0-9][0-9.,]*(?:-[0-9.,]+| [0-9]{{3}}{BOUNDARY})*"
    rf"|[0-9][0-9.,]*(?:-[0-9.,]+| [0-9]{{3}})* ?{_CURRENCY}"
)

# Each rule is (tag, pattern, exception). They apply in order, and group 1 of a pattern is kept.
_RULES = [
    ("link", r"()(?:https?://|www\.)[!-~]+[/?#][!-~]*[0-9A-Za-z/=]", None),
    ("email", f"(){EMAIL}", None),
    ("handle", r"(^|[^0-9A-Za-z])@[A-Za-z_][0-9A-Za-z_.]*[0-9A-Za-z_]", None),
    (
        "number",
        rf"(){BOUNDARY}(?:{UUID}|{IBAN}|[0-9]{{4}}(?:[ -]?[0-9]{{4}}){{3}}){BOUNDARY}",
        None,
    ),
    ("address", f"()(?:{STREET_ADDRESS})", None),
    (
        "postcode",
        rf"(){BOUNDARY}(?:[A-Z]{{1,2}}[0-9][A-Z0-9]? [0-9][A-Z]{{2}}"
        rf"|[A-Z][0-9][A-Z] [0-9][A-Z][0-9]){BOUNDARY}|〒 ?[0-9]{{3}}-?[0-9]{{4}}",
        None,
    ),
    (
        "postcode",
        rf"(\[address\],? (?:{CAPITALIZED_WORD},? ){{0,3}}|(?i:zip|post ?code|zip code|plz):? )"
        rf"[0-9]{{4,5}}(?:-[0-9]{{3,4}}| ?[A-Z]{{2}})?{BOUNDARY}",
        None,
    ),
    (
        "phone",
        rf"()(?:\+|\(|{BOUNDARY})(?:[0-9](?:[ ./-]|\) ?| ?\()?){{7,}}[0-9]{BOUNDARY}"
        rf"|{BOUNDARY}[0-9]{{3}}-[0-9]{{4}}{BOUNDARY}",
        _ORDINARY_NUMBER,
    ),
    (
        "number",
        rf"(){BOUNDARY}(?:{IP_ADDRESS}|[A-Za-z]+[_-]?[0-9]{{5,}}[0-9A-Za-z]*|[0-9]{{6,}}[0-9A-Za-z]*"
        rf"|(?:[A-Za-z]*[0-9]+[A-Za-z]+){{3,}}[0-9]*){BOUNDARY}",
        _ORDINARY_NUMBER,
    ),
    ("number", r"((?i:ending(?: in| with)?|account|number|nummer|no\.|nr\.):? |#)[0-9]{4,}", None),
    ("name", rf"({_INTRODUCTION}:? )(?:{_NAME}|\p{{Latin}}{{3,}})", None),
    ("name", rf"({BOUNDARY}(?:{_TITLE}\.? |{_SIGN_OFF}[,.:!]?\s+-? ?|[Nn]ame: ?)){_NAME}", None),
    ("name", rf"((?i:thanks|thank you|cheers),\s+){_NAME}\s*$", None),
    ("name", rf"(){BOUNDARY}(?:{_GIVEN_NAME}) (?:{NAME_PARTICLE} )*{_NAME}", None),
    (
        "name",
        rf"(){_JAPANESE_NAME} ?(?<suffix>様|さん|さま|と申します)",
        r"\p{Han}*(?:客|皆|奥|仕|同|多|模|店員|店長|担当者?|業者|屋|員|スタッフ|子供)(?:様|さん|さま)",
    ),
    ("name", rf"(){JAPANESE_SURNAME} ?\p{{Han}}{{0,3}}(?<suffix>です)", None),
]
# Noncharacters, which Unicode reserves for internal use.
_START, _STOP = "\ufdd0", "\ufdd1"


def mask_contact_details(strings: pl.Series) -> pl.Series:
    """Replace contact details, long numbers and cued names in `strings` by tags.

    Prices, dates and times are kept, and a string without a match is returned unchanged.
    """
    half_width = strings.str.replace_many(_HALF_WIDTH_CHARACTERS)
    masked = half_width
    for tag, pattern, exception in _RULES:
        masked = _replace_matches(masked, f"[{tag}]", pattern, exception)
    return masked.zip_with((masked != half_width).fill_null(False), strings)


def _replace_matches(
    strings: pl.Series, tag: str, pattern: str, exception: str | None
) -> pl.Series:
    """Replace `pattern` by `tag`, except where `exception` matches first."""
    if exception is None:
        return strings.str.replace_all(pattern, f"${{1}}{tag}${{suffix}}")
    # The engine has no lookaround, so both are matched, and only an exception leaves a capture.
    marked = strings.str.replace_all(
        f"(?<kept>{exception})|{pattern}", f"{_START}${{kept}}{_STOP}${{suffix}}"
    )
    return marked.str.replace_all(_START + _STOP, tag).str.replace_all(f"[{_START}{_STOP}]", "")
