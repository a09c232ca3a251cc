"""SQL types that Iceberg lacks. Such a column is a string whose doc ends in the declared type, as in "[VARIANT]"."""

import re

from pyiceberg.types import NestedField, StringType

VARIANT = "VARIANT"
_DECLARED = re.compile(r"(?s)(.*?) ?\[(VARIANT|VARCHAR\((\d+)\))\]")


def declaration(field: NestedField) -> re.Match[str] | None:
    """Its groups are the comment, the type and the length."""
    return _DECLARED.fullmatch(field.doc or "") if isinstance(field.field_type, StringType) else None


def is_variant(field: NestedField) -> bool:
    return (found := declaration(field)) is not None and found[2] == VARIANT
