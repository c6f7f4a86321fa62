"""A place on a disk or in an object store: one file, or a folder with small files in and out by key."""

import json
import os
import posixpath
import secrets
import stat
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from ctsdask.core.errors import DamageError, StoreError
from ctsdask.files.documents import parse_json, with_checksum, without_checksum
from ctsdask.files.store_keys import FORMAT, PARTIAL, STORE_FOLDER

FilePath = str | os.PathLike[str]
StorePath = FilePath


class Entry(NamedTuple):
    size: int
    modified: float
    """In seconds since 1970."""


class Location(ABC):
    """A ``Disk`` or a ``cloud.Url``. Keys have "/" between their parts. ``str`` gives what ``of`` takes."""

    @staticmethod
    def as_given(path: FilePath) -> "Location":
        """In the user's own spelling, which messages repeat."""
        from ctsdask.files.cloud import Url, is_url

        return Url.parse(str(path)) if is_url(path) else Disk(Path(os.path.expanduser(path)))  # noqa: PTH111

    @staticmethod
    def of(path: FilePath) -> "Location":
        """In the one spelling that holds in any working directory, such as a worker's."""
        if not isinstance(path, str | os.PathLike):
            raise StoreError(f"Expected the path of a store, not this {type(path).__name__}.")
        given = Location.as_given(path)
        if isinstance(given, Disk) and str(path).lower().startswith(("s3:/", "gs:/", "az:/")):
            raise StoreError("A URL has two slashes after its colon. Give it as a string, since a Path drops one.")
        return given.resolved()

    @property
    def name(self) -> str:
        return Path(str(self)).name

    @abstractmethod
    def __truediv__(self, key: str) -> Self: ...

    @abstractmethod
    def entry(self) -> Entry | None:
        """The size and time of the file that is here, if there is one."""

    def identity(self) -> Hashable | None:
        """Equal for one file while it is unchanged, by whatever path it is reached; None if there is no file."""
        return (self, entry) if (entry := self.entry()) else None

    def is_file(self) -> bool:
        return self.entry() is not None

    @abstractmethod
    def exists(self) -> bool:
        """As a file or a folder."""

    def is_vacant(self) -> bool:
        """There is nothing here, or an empty folder."""
        return not self.exists()

    @abstractmethod
    def read(self, key: str = "") -> bytes | None: ...

    @abstractmethod
    def write(self, key: str, content: bytes) -> None:
        """Readers see all of ``content`` or none."""

    @abstractmethod
    def names(self, prefix: str = "") -> list[str]:
        """Of the files and folders just under ``prefix``, in order."""

    @abstractmethod
    def entries(self, prefix: str = "") -> dict[str, Entry]:
        """Every file under ``prefix``, by its key."""

    @abstractmethod
    def delete_files(self, keys: Iterable[str]) -> None:
        """One file, if it is there, or many from ``entries``. Nothing here deletes a folder with what it holds."""

    # An object store has no links, folders or permissions of its own.

    def resolved(self) -> Self:
        return self

    def is_folder(self) -> bool:
        return False

    def prune(self, prefix: str) -> None:
        """Delete a store's own folders, at and under ``prefix``, where they are empty."""
        return

    def make_folder(self, key: str) -> None:
        return

    def share(self, prefix: str) -> None:
        """Give everything under ``prefix`` the store's own permissions, whatever this user's umask."""
        return

    def read_json(self, key: str) -> Any:
        content = self.read(key)
        try:
            return None if content is None else parse_json(content)
        except ValueError as error:
            raise self.damage(f"{key} is not valid JSON") from error

    def write_group(self, prefix: str, record: dict[str, Any] | None = None) -> None:
        """Make ``prefix`` a Zarr group, in one write, with ``record`` as its ``ctsdask`` attribute."""
        attributes = {} if record is None else {"ctsdask": with_checksum(record)}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self.write(posixpath.join(prefix, "zarr.json"), json.dumps(group, indent=1, allow_nan=False).encode())

    def read_record(self, prefix: str) -> dict[str, Any] | None:
        """The record that ``write_group`` left at ``prefix``, if any."""
        group = self.read_json(key := posixpath.join(prefix, "zarr.json"))
        attributes = group.get("attributes") if isinstance(group, dict) else None
        record = attributes.get("ctsdask") if isinstance(attributes, dict) else None
        if not isinstance(record, dict):
            return None
        if record.get("format", FORMAT) != FORMAT:  # A later format may have other checksums.
            return record
        if (record := without_checksum(record)) is None:
            raise self.damage(f"{key} fails its checksum")
        return record

    def damage(self, what: str, remedy: str = "") -> DamageError:
        usual = "Restore it from a copy, or remove it and ingest again."
        if "results/" in what:
            usual = f"To see which result it is, and what to do: ctsdask verify {self}"
        error = DamageError(f"The store {self} is damaged: {what}. {remedy or usual}")
        error.what = f"{what}. {remedy}" if remedy else what
        return error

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


@dataclass(frozen=True)
class Disk(Location):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, key: str) -> Self:
        return type(self)(self.path / key)

    def resolved(self) -> Self:
        return type(self)(Path(os.path.realpath(self.path)))

    def _status(self) -> os.stat_result | None:
        try:
            return self.path.stat()
        except (OSError, ValueError):  # Also for words that cannot be a path, such as a long list of names.
            return None

    def entry(self) -> Entry | None:
        status = self._status()
        return Entry(status.st_size, status.st_mtime) if status and stat.S_ISREG(status.st_mode) else None

    def identity(self) -> Hashable | None:
        # Some network disks number no files, and any gives a deleted file's number to the next.
        status = self._status()
        return status and (status.st_dev, status.st_ino or self.resolved(), status.st_size, status.st_mtime_ns)

    def exists(self) -> bool:
        return self._status() is not None

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def is_vacant(self) -> bool:
        return not (self.is_file() or self.names())

    def read(self, key: str = "") -> bytes | None:
        try:
            return (self.path / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StoreError(f"Cannot read {self.path / key}: {error.strerror}.") from error

    def write(self, key: str, content: bytes) -> None:
        target = self.path / key
        self.make_folder(str(Path(key).parent))
        partial = target.with_name(f".ctsdask-{secrets.token_hex(8)}{PARTIAL}")
        try:
            partial.write_bytes(content)
            self._share(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def names(self, prefix: str = "") -> list[str]:
        folder = self.path / prefix
        try:
            names = [entry.name for entry in folder.iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise StoreError(f"Cannot list {folder}: {error.strerror}.") from error
        return sorted(name for name in names if not name.endswith(PARTIAL))

    def entries(self, prefix: str = "") -> dict[str, Entry]:
        found = {}
        for folder, _, names in os.walk(self.path / prefix):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):  # A writer has just renamed it.
                    status = path.lstat()
                    found[path.relative_to(self.path).as_posix()] = Entry(status.st_size, status.st_mtime)
        return found

    def delete_files(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.path / key).unlink(missing_ok=True)

    def prune(self, prefix: str) -> None:
        for folder, _, _ in os.walk(self.path / prefix, topdown=False):
            key = Path(folder).relative_to(self.path).as_posix()
            if key == "." or STORE_FOLDER.fullmatch(key):
                with suppress(OSError):
                    Path(folder).rmdir()

    def make_folder(self, key: str) -> None:
        folder = self.path / key
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            self._share(folder)

    def share(self, prefix: str) -> None:
        for path in [self.path / prefix, *(self.path / prefix).rglob("*")]:
            with suppress(FileNotFoundError):  # Another writer's temporary file.
                self._share(path)

    def _share(self, path: Path) -> None:
        root = self.path.stat()
        try:
            path.chmod(stat.S_IMODE(root.st_mode) & (0o2777 if path.is_dir() else 0o666))
            if path.stat().st_gid != root.st_gid:
                os.chown(path, -1, root.st_gid)
        except PermissionError:
            pass  # Some network disks have no permissions, and the writer need not be in the store's group.
