"""Receipts: a second trace of each result and each revision of the sample sheet, by which its loss shows.

One is written after the thing itself, and deleted before it. So a killed run never leaves a receipt for nothing.
"""

import json
import re
from contextlib import suppress
from typing import Any

from ctsdask.core.errors import DamageError
from ctsdask.files.documents import with_checksum, without_checksum
from ctsdask.files.location import Location


def receipt_key(name: str) -> str:
    return f"tables/receipts/{name}.json"


def write_receipt(location: Location, name: str, /, **facts: Any) -> None:
    location.write(receipt_key(name), json.dumps(with_checksum(facts)).encode())


def receipts(location: Location, pattern: re.Pattern[str]) -> set[str]:
    """The names of that pattern that have one. List them before the things themselves, which writers may be adding."""
    return set(filter(pattern.fullmatch, (name.removesuffix(".json") for name in location.names("tables/receipts"))))


def read_receipt(location: Location, name: str) -> dict[str, Any] | None:
    """Its facts, which are none if it is damaged itself; None if there is no such receipt."""
    with suppress(DamageError):
        facts = location.read_json(receipt_key(name))
        if facts is None:
            return None
        if isinstance(facts, dict):
            return without_checksum(facts) or {}
    return {}
