"""Mask the contact details in product and group labels, such as "Gift for" and an email address."""

from collections.abc import Iterable

import polars as pl

from tillwise.features.privacy.rule import mask_contact_details
from tillwise.tables.categorical import Categorical

# Goods have brand names and article numbers that resemble people and phone numbers, and masking
# those would merge products. A label is masked only if it has a cue and the tag that goes with it.
_PHONE_CUE = (
    r"\+[0-9]|\b0[0-9]{1,4}\)?[ /-][0-9 -]{6}|\s0[0-9]{9,10}\b"
    r"|\b[0-9]{3}\)?[ .-][0-9]{3}[.-][0-9]{4}\b"
)
_RECIPIENT_CUE = r"(?i)\b(?:for|to|from|für|pour|para|voor):? "
_TAGS_BY_CUE = {
    "[@＠]": r"\[email\]",
    _PHONE_CUE: r"\[phone\]",
    _RECIPIENT_CUE: rf"{_RECIPIENT_CUE}(?:\w+\.? )?\[(?:name|address)\]",
}
_CODE_PATTERN = r"^[\w./-]*$"


def mask_labels(labels: pl.Series) -> pl.Series:
    """Mask the contact details in `labels`. Plain codes are returned unchanged."""
    has_cue = labels.str.contains("|".join(f"(?:{cue})" for cue in _TAGS_BY_CUE))
    indices = (has_cue & ~labels.str.contains(_CODE_PATTERN)).arg_true()
    if indices.is_empty():
        return labels
    candidates = labels.gather(indices)
    masked = mask_contact_details(candidates)
    is_personal = pl.select(
        pl.any_horizontal(
            candidates.str.contains(cue) & masked.str.contains(tag)
            for cue, tag in _TAGS_BY_CUE.items()
        )
    ).to_series()
    return labels.clone().scatter(indices, masked.zip_with(is_personal, candidates))


def mask_product_list(names: Iterable[str]) -> list[str]:
    """Return the distinct masked `names`, keeping their order."""
    masked = mask_labels(pl.Series(list(names), dtype=pl.String))
    return masked.unique(maintain_order=True).to_list()


def mask_product_keys(keys: Categorical, known_keys: pl.Series | None) -> Categorical:
    """Mask `keys`, so that those which differ only in a contact detail become one product.

    `known_keys` are a saved model's. They are kept, because format 1 stored them unmasked.
    """
    masked = mask_labels(keys.categories)
    if masked.equals(keys.categories):
        return keys
    if known_keys is not None:
        masked = keys.categories.zip_with(keys.categories.is_in(known_keys.implode()), masked)
    return keys.rename_categories(masked)
