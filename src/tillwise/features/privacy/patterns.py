"""Regular expressions for contact details, in polars' syntax, without anchors or captures."""

# Unlike a Unicode word boundary, this one also matches beside Japanese text.
BOUNDARY = r"(?-u:\b)"
CAPITALIZED_WORD = r"\p{Lu}[\p{Latin}\p{Cyrillic}\p{Greek}\p{M}'’-]+[0-9]*"
NAME_PARTICLE = r"(?:van|von|der|den|de|del|da|di|du|dos|la|le|ter|\p{Lu}\.)"

EMAIL = r"[\p{Latin}0-9._%+'-]+@[\p{Latin}0-9-]+(?:\.[\p{Latin}0-9-]+)+"
IBAN = r"[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[0-9]{1,3})?"
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
IP_ADDRESS = r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}"
DATE = (
    r"(?:(?:19|20)[0-9]{2}[./-][01]?[0-9][./-][0-3]?[0-9]"
    r"|[0-3]?[0-9][./-][0-3]?[0-9][./-](?:19|20)?[0-9]{2})"
)

_HOUSE_NUMBER = rf"[0-9]{{1,5}}[a-zA-Z]?{BOUNDARY}"
STREET_ADDRESS = "|".join(
    [
        rf"{BOUNDARY}{_HOUSE_NUMBER},? (?:(?:{CAPITALIZED_WORD}|[0-9]+(?:st|nd|rd|th)|[NSEW])\.? )"
        r"{1,3}(?:(?i:street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|terrace|crescent)"
        rf"|Drive|Dr|Close|Court|Ct|Way|Place|Square|Gardens|Grove|Highway){BOUNDARY}",
        rf"{BOUNDARY}{_HOUSE_NUMBER} (?:[a-z]+ ){{1,2}}(?:street|road|avenue){BOUNDARY}",
        r"(?:\p{Lu}[\p{Latin}-]+(?:stra(?:ss|ß)e|str\.|weg|gasse|allee|platz|straat|laan|gracht"
        rf"|plein)|{CAPITALIZED_WORD}[ -](?:Stra(?:ss|ß)e|Str\.|Allee|Weg)) ?{_HOUSE_NUMBER}",
        rf"{BOUNDARY}{_HOUSE_NUMBER},? (?i:rue|avenue|boulevard|impasse|chemin|allée|quai) "
        rf"(?:(?:de|du|des|la) |[ld]['’])*[\p{{Latin}}-]+(?: {CAPITALIZED_WORD})*",
        rf"{BOUNDARY}(?:(?i:calle|avenida|paseo|rua|travessa|viale|piazza)|Via|Corso|Plaza|Av\.) "
        rf"(?:[a-z]{{2,5}} ){{0,2}}(?:{CAPITALIZED_WORD},? ){{1,3}}(?:n[º°.] ?)?{_HOUSE_NUMBER}",
        rf"(?i:p\.? ?o\.? box|postfach|postbus) {_HOUSE_NUMBER}",
        r"\p{Han}{1,8}[市区町村郡][\p{Han}\p{Katakana}ヶの]{0,10}[0-9]+(?:(?:丁目|番地?|-)[0-9]*)+号?",
    ]
)

# Frequent given names that are rarely other words. A column of names has many of them.
GIVEN_NAMES = """aaron adam ahmed alan albert alberto alejandro alessandro alex alexander ali alice
    amanda amy ana andre andrea andreas andrew angela anja ann anna anne anthony antonio ashley
    barbara ben benjamin betty bob brian bruno camille carlos carmen carol catherine charles chiara
    chloe chris christian christine christopher claire claudia daan daniel david deborah dennis
    diego donald donna edward elena elizabeth emily emma eric eva fatima felix fernando francesca
    francesco francisco frank gabriel gary george giovanni giulia giuseppe hannah hans heike helen
    henry hugo isabel isabelle jack jacob jacques james jan jane jason javier jean jeffrey jennifer
    jessica joao johan johannes john jonas jonathan jorge jose joseph joshua juan julia julie jurgen
    karen karl katharina kenneth kevin kimberly klaus laura lea lena linda lisa luca lucas lucia
    luis lukas manuel marco margaret maria marie mario mark marta martin mary matteo matthew melissa
    michael michel michelle miguel mohammed monika nancy nathalie nicholas nicolas nicole noah
    oliver olivia pablo paolo patricia patrick paul pedro peter petra philippe pierre pieter priya
    rachel rafael rebecca richard robert roberto ryan sabine samuel sandra sanne sara sarah scott
    sharon simon sofia sophie stefan stephanie stephen steven susan thomas timothy tom ursula wei
    willem william wolfgang""".split()  # noqa: SIM905
JAPANESE_SURNAME = (
    "(?:佐藤|鈴木|高橋|田中|伊藤|渡辺|山本|中村|小林|加藤"
    "|吉田|山田|佐々木|松本|井上|木村|斎藤|清水)"
)
