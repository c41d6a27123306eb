"""Typed records as JSON, under explicit keys, so that renaming a field changes no file."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints


@dataclass(frozen=True)
class Key:
    """The JSON key of a dataclass or named tuple field: ``Annotated[int, Key("rows")]``.

    A field with no key is not written. With `omit_none`, nor is one whose value is None.
    """

    name: str
    omit_none: bool = False


INLINE = Key("", omit_none=True)
"""Marks a nested record whose keys are written into its parent's object."""


def to_json(value: object) -> Any:
    """Convert records, mappings and sequences to the dictionaries and lists that `json` takes."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return [to_json(item) for item in value]
    document: dict[str, object] = {}
    for field_name, key in get_field_keys(type(value)).items():  # type: ignore[arg-type]
        item = to_json(getattr(value, field_name))
        if item is not None or not key.omit_none:
            document.update(item if key == INLINE else {key.name: item})
    return document


@cache
def get_field_keys(record_type: type) -> dict[str, Key]:
    keys = {
        field_name: annotation
        for field_name, hint in get_type_hints(record_type, include_extras=True).items()
        for annotation in getattr(hint, "__metadata__", ())
        if isinstance(annotation, Key)
    }
    if not keys:
        raise TypeError(f"{record_type.__name__} has no field annotated with a Key.")
    return keys
