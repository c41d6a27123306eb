"""The privacy rule of the report, the summary, the table of segments and the model.

They hold no identifier, no contact detail, and no value of a personal attribute that fewer than
`MIN_PEOPLE` people share.
"""

from tillwise.features.privacy.identifiers import find_identifier_kind
from tillwise.features.privacy.masking import mask_contact_details

__all__ = ["MIN_PEOPLE", "find_identifier_kind", "mask_contact_details"]

MIN_PEOPLE = 5
