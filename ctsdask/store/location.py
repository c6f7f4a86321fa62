"""The folder that holds a store: small files in and out by key."""

import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zarr.storage import LocalStore

from ctsdask.model.errors import DamageError, StoreError

StorePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    path: Path

    @classmethod
    def of(cls, store: StorePath) -> "Location":
        if not isinstance(store, str | os.PathLike):
            raise StoreError(f"Expected the path of a store, not this {type(store).__name__}.")
        if "://" in os.fspath(store):
            raise StoreError("A store must be a folder on a disk, not a URL. Copy or mount it first.")
        # Absolute, because workers have working directories of their own.
        return cls(Path(store).expanduser().resolve())

    def __str__(self) -> str:
        return str(self.path)

    def zarr_store(self) -> LocalStore:
        return LocalStore(self.path)

    def read(self, key: str) -> bytes | None:
        try:
            return (self.path / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StoreError(f"Cannot read {self.path / key}: {error.strerror}.") from error

    def write(self, key: str, content: bytes) -> None:
        """Readers see all of ``content`` or none, as they do in an object store."""
        target = self.path / key
        self.make_folder(str(Path(key).parent))
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            partial.write_bytes(content)
            self._share(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def names(self, prefix: str = "") -> list[str]:
        folder = self.path / prefix
        names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
        return sorted(name for name in names if not name.endswith(".partial"))

    def delete(self, key: str) -> None:
        target = self.path / key
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)

    def make_folder(self, key: str) -> None:
        folder = self.path / key
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            self._share(folder)

    def share(self, prefix: str) -> None:
        """Give everything under ``prefix`` the store's own permissions, whatever this user's umask."""
        for path in [self.path / prefix, *(self.path / prefix).rglob("*")]:
            self._share(path)

    def _share(self, path: Path) -> None:
        root = self.path.stat()
        try:
            path.chmod(stat.S_IMODE(root.st_mode) & (0o2777 if path.is_dir() else 0o666))
            if path.stat().st_gid != root.st_gid:
                os.chown(path, -1, root.st_gid)
        except PermissionError:
            pass  # Some network disks have no permissions, and the writer need not be in the store's group.

    def read_json(self, key: str) -> Any:
        content = self.read(key)
        try:
            return None if content is None else json.loads(content)
        except ValueError as error:
            raise self.damage(f"{key} is not valid JSON") from error

    def write_group(self, prefix: str, record: dict[str, Any] | None = None) -> None:
        """Make ``prefix`` a Zarr group, in one write, with ``record`` as its ``ctsdask`` attribute."""
        attributes = {} if record is None else {"ctsdask": record}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self.write(str(Path(prefix, "zarr.json")), json.dumps(group, indent=1, allow_nan=False).encode())

    def read_record(self, prefix: str) -> dict[str, Any] | None:
        """The record that ``write_group`` left at ``prefix``, if any."""
        group = self.read_json(str(Path(prefix, "zarr.json")))
        return group.get("attributes", {}).get("ctsdask") if isinstance(group, dict) else None

    def damage(self, what: str) -> DamageError:
        return DamageError(
            f"The store {self} is damaged: {what}. Restore it from a copy, or remove it and ingest again."
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Words a full disk or a lack of permission for the user."""
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self}: {error.strerror or error}. "
                "Check the disk's free space and your permissions there."
            ) from error
