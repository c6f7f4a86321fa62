"""The small JSON documents that describe stores and studies, and the checksums in them."""

import json
from typing import Any

from ctsdask.core.provenance import fingerprint

DEEPEST = 100
"""No real document comes near this, and Python's own stack ends not far beyond it."""


def parse_json(content: bytes) -> Any:
    """Raises ``ValueError`` for whatever is not JSON of a sane depth."""
    try:
        document = json.loads(content)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if is_too_deep(document):
        raise ValueError("it is nested too deeply")
    return document


def is_too_deep(document: object, deepest: int = DEEPEST) -> bool:
    level = [document]
    for _ in range(deepest):
        inside = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [item for items in inside for item in items]):
            return False
    return True


def with_checksum(record: dict[str, Any]) -> dict[str, Any]:
    """In plain JSON types, and with the field ``checksum``, which is of all its other fields."""
    plain = json.loads(json.dumps(record, default=lambda value: value.tolist()))
    return plain | {"checksum": fingerprint(plain)}


def without_checksum(record: dict[str, Any]) -> dict[str, Any] | None:
    """None if it fails its checksum. Records of releases before 0.3 have none, and pass."""
    rest = {field: value for field, value in record.items() if field != "checksum"}
    return rest if "checksum" not in record or record["checksum"] == fingerprint(rest) else None
