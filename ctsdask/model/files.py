"""Writing a user's file without ever leaving half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsdask.model.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> Path:
    """So that a mistyped path is found before the work, not after it."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}. Make it first.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {target}: you have no permission there. Choose another folder.")
    return target


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another.") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of ``path`` only if all goes well."""
    target = check_writable(path)
    partial = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Check the disk's free space.") from error
    finally:
        partial.unlink(missing_ok=True)
