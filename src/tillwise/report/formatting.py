"""Format numbers for reports and terminal output."""


def format_percent(share: float | None) -> str:
    """Format a fraction as a percentage, with one decimal near 0% and 100%."""
    if share is None:
        return "–"
    if 0 < share < 0.001:
        return "<0.1%"
    needs_decimal = 0 < share < 0.0095 or 0.995 <= share < 0.9995
    return f"{share:.1%}" if needs_decimal else f"{share:.0%}"


def format_number(value: float | None) -> str:
    """Format with thousands separators, and one decimal for a non-integer below 100."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.1f}"


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, pluralized unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_ratio(numerator: float, denominator: float) -> str:
    """Format a quotient as a percentage, or as a dash if `denominator` is 0."""
    return format_percent(numerator / denominator if denominator else None)


def format_money(value: float, currency: str | None = None) -> str:
    """Format `value` with two decimals, after a currency sign or before a currency code."""
    if not currency:
        return f"{value:,.2f}"
    return f"{value:,.2f} {currency}" if currency.isalpha() else f"{currency}{value:,.2f}"
