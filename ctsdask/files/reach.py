"""Whether another machine reaches the same files as this one."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ctsdask.core.errors import StoreError
from ctsdask.core.provenance import fingerprint
from ctsdask.files.cloud import is_url
from ctsdask.files.location import Disk, FilePath, Location
from ctsdask.files.paths import exists
from ctsdask.files.store_keys import PARTIAL


def in_full(path: FilePath) -> str:
    """A spelling that holds in any working directory. Links stay, since a file's name says what it is."""
    return str(path) if is_url(path) else os.path.join(Path.cwd(), os.path.expanduser(path))  # noqa: PTH111, PTH118


def with_full_paths(value: Any, found: dict[str, str], names_too: bool) -> Any:
    """``value`` with each path in it spelt in full, at any depth. ``found`` gets all that may be a path, and as typed.

    With ``names_too``, a word without a dot or a slash may be the name of something else, and so stays as it is.
    """
    if isinstance(value, os.PathLike):
        found[in_full(value)] = os.fspath(value)
        return Path(in_full(value))
    if isinstance(value, dict):
        return {key: with_full_paths(item, found, names_too) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_full_paths(item, found, names_too) for item in value)
    if not isinstance(value, str) or not value:
        return value
    is_word = not re.search(r"[./\\~]", value)
    if "," not in value if is_url(value) else exists(value):
        # In a list, the commas of a folder's own name would split it.
        spelt = value if names_too and (is_word or re.search("[,=]", str(Path.cwd()))) else in_full(value)
        found[spelt] = value
        return spelt
    if separator := next((each for each in ",=" if each in value), None):
        return separator.join(with_full_paths(part, found, names_too) for part in value.split(separator))
    if not is_word:
        found[value] = value  # It must be missing there too.
    return value


def appearance(place: Location) -> str:
    """Equal on two machines that see the same file, store or folder here."""
    if entry := place.entry():
        return fingerprint(entry)
    if entry := (place / "zarr.json").entry():
        return fingerprint([entry, place.names("tables/samples")])
    return fingerprint(place.entries())


@contextmanager
def marker_for(path: FilePath) -> Iterator[Location]:
    """A temporary file where ``path`` is to be written. Whoever can ``rewrite`` it writes where this machine does."""
    folder = Location.of(path)
    if isinstance(folder, Disk):
        folder = Disk(next(each for each in (folder.path, *folder.path.parents) if each.is_dir()))
    elif not (folder / "zarr.json").is_file():
        folder = folder / ".."
    name = f".ctsdask-{secrets.token_hex(8)}{PARTIAL}"
    with folder.writing():
        folder.write(name, name.encode())
    try:
        yield folder / name
    finally:
        with suppress(OSError, StoreError):
            folder.delete_files([name])


def rewrite(marker: Location) -> None:
    folder = (marker / "..").resolved()
    if (content := marker.read()) is None:
        raise StoreError(f"{folder} is missing there, or is another folder of the same name.")
    with folder.writing():
        folder.write(marker.name, content)
