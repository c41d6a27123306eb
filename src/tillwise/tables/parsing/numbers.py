"""A locale-aware number parser that infers one decimal mark for a whole column."""

import polars as pl

from tillwise.errors import format_option
from tillwise.tables.parsing.common import (
    FormatResolver,
    ParseError,
    normalize_strings,
    raise_if_any,
    resolve_locally,
)
from tillwise.tables.parsing.currency_symbols import (
    LEADING_CODE_PATTERN,
    SIGN_PATTERN,
    TRAILING_CODE_PATTERN,
)

# The fast path for most columns: no symbols, and no point that could separate thousands.
_SIMPLE_NUMBER_PATTERN = r"^-?[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?$"
_NEGATIVE_PATTERN = r"^[-−–▲△](.+)$|^(.+)-$|^\((.+)\)$"
_SPACE_GROUPED_PATTERN = r"^\+?[1-9]\d{0,2}(?:[\s'’]\d{3})+(?:[.,]\d*)?$"
# Such as #DIV/0!, #NAME? and #¡VALOR!, the #### of a narrow column, and LibreOffice's Err:502.
_ERROR_CELL_PATTERN = r"^(?:#[¡¿]?\p{Lu}[\p{Lu}/0_.]+[!?]|#{3,}|Err:\d{3})$"


def match_error_cells(strings: pl.Series) -> pl.Series:
    """Return whether each string is a spreadsheet's error value."""
    return strings.str.contains(_ERROR_CELL_PATTERN)


def is_code_list_column(strings: pl.Series) -> bool:
    """Return whether the unique `strings` of a column are lists of option codes, such as 1,3.

    Pairs also parse with a decimal comma. They are lists only if they ascend, are not all halves,
    and consist of codes that also occur alone.
    """
    if not strings.str.contains(",", literal=True).any():
        return False
    strings = normalize_strings(strings).drop_nulls()
    if not strings.str.contains(r"^[1-9]?[0-9](?:, ?[1-9]?[0-9])*$").all():
        return False
    code_lists = [[int(code) for code in string.split(",")] for string in strings]
    if any(len(codes) > 2 for codes in code_lists):
        return True
    single_codes = {codes[0] for codes in code_lists if len(codes) == 1}
    pairs = [codes for codes in code_lists if len(codes) == 2]
    return any(second != 5 for _, second in pairs) and all(
        first < second and {first, second} <= single_codes for first, second in pairs
    )


def match_numbers(strings: pl.Series) -> pl.Series:
    """Return whether each string is a number with either decimal mark; null for a null token."""
    if (is_simple := strings.str.contains(_SIMPLE_NUMBER_PATTERN)).all():
        return is_simple
    _, magnitudes = _split_sign(strings)
    matches = _match_decimal_marks(magnitudes)
    return matches["point"] | matches["comma"]


def parse_numbers(
    strings: pl.Series,
    decimal: str | None,
    default_decimal: str | None,
    resolve: FormatResolver = resolve_locally,
) -> pl.Series:
    """Parse numbers that may have currency symbols, thousands separators and accounting signs.

    Parameters
    ----------
    strings : polars.Series
        A column, or one batch of it.
    decimal : {"point", "comma"} or None
        The mark that the user specified. It applies only if the values fit both marks.
    default_decimal : {"point", "comma"} or None
        The fallback if `decimal` is None.
    resolve : FormatResolver
        Reconciles the mark with the column's other batches.

    Returns
    -------
    polars.Series of Float64
        The numbers, with null for a null token.

    Raises
    ------
    ParseError
        If a value is not a number, or the decimal mark is ambiguous or inconsistent.
    """
    if strings.str.contains(_SIMPLE_NUMBER_PATTERN).all() and (
        not strings.str.contains(".", literal=True).any() or resolve("point", None) == "point"
    ):
        return strings.cast(pl.Float64)
    is_negative, magnitudes = _split_sign(strings)
    matches = _match_decimal_marks(magnitudes)
    is_invalid = ~(matches["point"] | matches["comma"])
    if is_invalid.any():
        index = is_invalid.arg_true()[0]
        suffix = " but a spreadsheet error" if match_error_cells(strings)[index] else ""
        raise ParseError(index, f"is not a number{suffix}")

    has_separator = magnitudes.str.contains("[.,]")
    if has_separator.any():
        mark = resolve(_infer_decimal_mark(matches), decimal or default_decimal)
        if not mark:
            raise ParseError(
                has_separator.arg_true()[0],
                "could have decimals or thousands. Say which with "
                f"{format_option('decimal', 'point')} or {format_option('decimal', 'comma')}",
            )
        raise_if_any(
            ~matches[mark], f"does not have the decimal {mark} that others in the column have"
        )
        if mark == "comma":
            magnitudes = magnitudes.str.replace_all(".", "", literal=True).str.replace(",", ".")

    signs = 1 - 2 * is_negative.cast(pl.Int8)
    return magnitudes.str.replace_all(",", "").cast(pl.Float64) * signs


def _split_sign(strings: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return whether each value is negative, and its magnitude without symbols or spaces."""
    if strings.str.contains("[A-Z]{3}").any():
        strings = strings.str.replace(LEADING_CODE_PATTERN, "${2}")
        strings = strings.str.replace(TRAILING_CODE_PATTERN, "${1}")
    stripped = (
        normalize_strings(strings)
        .str.replace_all(SIGN_PATTERN, " ")
        .str.replace_all(r"^'|%$", "")
        .str.replace_all(r"\s*([-+−–▲△()])\s*", "${1}")
        .str.strip_chars()
        # In 12.- and 12,- the dash stands for zero cents.
        .str.replace(r"(\d)[.,][-–]{1,2}$", "${1}")
    )
    # Accounting formats write zero as a currency symbol and a dash.
    magnitudes = stripped.str.replace(_NEGATIVE_PATTERN, "${1}${2}${3}").replace("-", "0")
    is_grouped = magnitudes.str.contains(_SPACE_GROUPED_PATTERN)
    if is_grouped.any():
        magnitudes = magnitudes.str.replace_all(r"[\s'’]", "").zip_with(is_grouped, magnitudes)
    return stripped.str.contains(_NEGATIVE_PATTERN), magnitudes


def _match_decimal_marks(magnitudes: pl.Series) -> dict[str, pl.Series]:
    """Return, for each decimal mark, the mask of the values that are valid with it."""
    return {
        "point": magnitudes.str.contains(_build_number_pattern(",", r"\.")),
        "comma": magnitudes.str.contains(_build_number_pattern(r"\.", ",")),
    }


def _infer_decimal_mark(matches: dict[str, pl.Series]) -> str | None:
    """Return the mark that fits the most values, or None if both marks fit all of them."""
    if all(mask.all() for mask in matches.values()):
        return None
    return max(matches, key=lambda mark: matches[mark].sum())


def _build_number_pattern(thousands: str, decimal: str) -> str:
    # Indian digit grouping has groups of two before the last: 1,23,456.
    integer = rf"\d+|[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}}"
    return rf"^\+?(?:(?:{integer})(?:{decimal}\d*)?|{decimal}\d+)(?:e[-+]?\d+)?$"
