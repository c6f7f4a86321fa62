"""A user's files, on a disk or at a URL: reading one, and writing one without ever leaving half of it."""

import atexit
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ctsdask.core.errors import InputError
from ctsdask.files.cloud import Url, is_url
from ctsdask.files.location import Disk, Entry, FilePath, Location
from ctsdask.files.overwriting import check_replaceable, mark_read, mark_written
from ctsdask.files.store_keys import PARTIAL

_copies: dict[Url, tuple[Entry, Path, ExitStack]] = {}
_copying: dict[Url, threading.Lock] = defaultdict(threading.Lock)


def absolute(path: FilePath) -> str:
    """One spelling for each place, which holds in any working directory."""
    return str(Location.as_given(path).resolved())


def place_of(path: FilePath) -> Location:
    """Of the file that ``path`` names, or names a worksheet of."""
    return Location.as_given(split_worksheet(path)[0])


def split_worksheet(path: FilePath) -> tuple[FilePath, str | None]:
    """``book.xlsx#Ages`` is the worksheet Ages of ``book.xlsx``, and ``all.rda#pheno`` one object of ``all.rda``.

    What follows the name of a clock's table, such as ``#transform=horvath``, is part of neither.
    """
    plain = re.sub(r"(?i)(#(weights|transform|input|unit|target)=[^#]*)+$", "", text := os.fspath(path))
    found = re.fullmatch(r"(?is)(.+?\.(?:xls[xmb]?|ods|rds|rda|rdata))#([^/\\]+)", plain)
    if found:
        return found[1], found[2]
    return path if plain == text else plain, None


def is_file(path: FilePath) -> bool:
    return place_of(path).is_file()


def exists(path: FilePath) -> bool:
    """As a file or a folder."""
    return place_of(path).exists()


def files_under(path: FilePath) -> list[FilePath] | None:
    """All but hidden files, at any depth and in order; None if ``path`` is not a folder."""
    if isinstance(top := Location.as_given(path), Disk):
        return [file for file in sorted(top.path.rglob("[!.]*")) if file.is_file()] if top.is_folder() else None
    files = [] if is_file(path) else [top / key for key in sorted(top.entries())]
    return [str(file) for file in files if not file.name.startswith(".")] or None


def local(path: FilePath, scratch: Path | None = None) -> Path:
    """The file to open for ``path``. That of a URL is a temporary copy, made again only if the object changes."""
    url = place_of(path)
    if not isinstance(url, Url):
        mark_read(url)
        return Path(str(url))
    if (entry := url.entry()) is None:
        raise InputError(f"There is no file {url}. Check the URL.")
    with _copying[url]:
        if url not in _copies or _copies[url][0] != entry:
            _forget(url)
            try:
                with ExitStack() as stack:
                    folder = stack.enter_context(_temporary_folder(scratch))
                    url.download(copy := Path(folder, url.name))
                    os.utime(copy, (entry.modified, entry.modified))  # So that the copies of all machines are alike.
                    _copies[url] = entry, copy, stack.pop_all()
            except OSError as error:
                raise InputError(
                    f"Cannot keep a copy of {url}: {error.strerror}. Check --scratch or TMPDIR."
                ) from error
        mark_read(url, (url, entry))
        return _copies[url][1]


def start_of(path: FilePath) -> bytes:
    """The first megabyte of a file that is about to be replaced, and so is not an input."""
    if not isinstance(place := place_of(path), Disk):
        return (place.read() or b"")[: 2**20]
    try:
        with place.path.open("rb") as file:
            return file.read(2**20)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


@atexit.register
def _forget(*urls: Url) -> None:
    """Delete the copies of these, or of all."""
    for url in urls or list(_copies):
        if known := _copies.pop(url, None):
            known[2].close()


@contextmanager
def copied(paths: Iterable[FilePath], scratch: Path) -> Iterator[None]:
    """For large inputs: the copies that ``local`` gives are kept in ``scratch``, and only during the block."""
    urls = [url for url in map(place_of, paths) if isinstance(url, Url)]
    try:
        for url in urls:
            local(str(url), scratch)
        yield
    finally:
        for url in urls:
            _forget(url)


def check_writable(path: FilePath, content: str | None = None) -> Path:
    """So that a mistyped path is found before the work, not after it. Of a URL, it gives just the name."""
    if not isinstance(place := Location.as_given(path), Disk):
        check_replaceable(place, content)  # Also fails where the service cannot be reached.
        return Path(place.name)
    target = place.path
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}. Make it first.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {target}: you have no permission there. Choose another folder.")
    check_replaceable(place, content)
    return target


def make_folder(path: FilePath) -> None:
    """An object store needs none."""
    try:
        if not is_url(path):
            Path(path).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another.") from error


@contextmanager
def replacing(path: FilePath, content: str = "") -> Iterator[Path]:
    """Gives a path to write to, which takes the place of ``path`` only if all goes well.

    Every output is written through here, and so none replaces a file that ``overwriting`` guards. ``content`` says
    what kind of thing is written.
    """
    target = check_writable(path, content)
    try:
        with _temporary_folder(None if is_url(path) else target.parent) as folder:
            yield (partial := Path(folder, target.name))
            if is_url(path):
                Url.parse(str(path)).write("", partial)
            else:
                partial.replace(target)
        mark_written(place_of(path), content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Check the disk's free space.") from error


def _temporary_folder(parent: Path | None) -> TemporaryDirectory[str]:
    """Named so that ``clean`` knows it, should the process be killed."""
    return TemporaryDirectory(PARTIAL, ".ctsdask-", parent)
