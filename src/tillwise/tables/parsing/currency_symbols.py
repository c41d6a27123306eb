"""Currency codes, signs and names, and the patterns that find them beside an amount."""

# ISO 4217, without the codes that are more often units or words: ALL, CUP, KGS, SOS and TOP.
_CODES = """
AED AFN AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD
CDF CHF CLP CNY COP CRC CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ
GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KHR KMF KRW KWD KYD KZT LAK LBP LKR
LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB
PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SLE SRD SSP SYP SZL THB TJS TMT
TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
"""
CURRENCY_CODES = frozenset(_CODES.split())
MAJOR_CODES = frozenset(
    {"EUR", "USD", "GBP", "JPY", "CHF", "CAD", "AUD", "SEK", "NOK", "DKK", "PLN", "INR"}
)
"""The codes that are recognized in any letter case and position."""

_DOLLAR_AND_PESO_CODES = """
USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP BRL BBD BMD BND BSD BZD FJD GYD JMD KYD LRD NAD
SBD SRD TTD XCD
"""
AMBIGUOUS_SIGNS = {
    "$": frozenset(_DOLLAR_AND_PESO_CODES.split()),
    "¥": frozenset({"JPY", "CNY"}),
    "kr": frozenset({"SEK", "NOK", "DKK", "ISK"}),
    "Rs": frozenset({"INR", "PKR", "LKR", "NPR", "MUR", "SCR"}),
    "元": frozenset({"CNY", "TWD"}),
}
"""Maps a sign that several currencies share to their codes."""

_ALIASES = {
    "$": "dollar|dollars|ドル",
    # CP932 has the yen sign where ASCII has the backslash.
    "¥": "\\",
    "kr": "kr|krona|kronor|krone|kroner",
    "Rs": "rs|rupee|rupees",
    "EUR": "€|euro|euros|ユーロ",
    "GBP": "£|pound|pounds|sterling|pound sterling|british pound",
    "USD": "us$|u$|us dollar|us dollars|us-dollar|米ドル",
    "CAD": "ca$|c$|canadian dollar",
    "AUD": "a$|au$|australian dollar",
    "JPY": "円|jp¥|yen|japanese yen|日本円",
    "CNY": "cn¥|rmb|yuan|renminbi|人民元",
    "BRL": "r$|real|reais",
    "CHF": "fr|sfr|franken|swiss franc",
    "NZD": "nz$",
    "HKD": "hk$",
    "SGD": "s$|sg$",
    "TWD": "nt$",
    "MXN": "mx$",
    "DOP": "rd$",
    "PLN": "zł|zloty",
    "CZK": "kč",
    "INR": "₹",
    "KRW": "₩|won",
    "RUB": "₽",
    "TRY": "₺",
    "ILS": "₪",
    "THB": "฿",
    "VND": "₫",
    "PHP": "₱",
    "UAH": "₴",
    "NGN": "₦",
    "KZT": "₸",
}
CURRENCY_BY_ALIAS = {
    alias: currency for currency, aliases in _ALIASES.items() for alias in aliases.split("|")
}
"""Maps a lowercase sign or name to a code, or to one of `AMBIGUOUS_SIGNS`."""

SIGN_PATTERN = (
    rf"(?i:[a-z]{{0,2}}\p{{Sc}}|\\|円|元|zł|kč|(?:{'|'.join(sorted(MAJOR_CODES))}|kr|rs)\.?)"
)
_CODE_ALTERNATIVES = "|".join(sorted(CURRENCY_CODES))
# A leading code needs a space or a decimal mark after it, since PEN12 is a product code.
LEADING_CODE_PATTERN = rf"\b({_CODE_ALTERNATIVES})(\s|\p{{Sc}}|-?\d+[.,])"
TRAILING_CODE_PATTERN = rf"([\d\s)])({_CODE_ALTERNATIVES})\b"
