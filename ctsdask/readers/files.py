"""Opening a user's file: what kind it is, by its content, and its bytes and text."""

import codecs
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Literal

from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath, files_under, local
from ctsdask.readers.other_formats import IDAT_ADVICE, refuse_other_format

Kind = Literal["text", "parquet", "arrow", "excel", "r"]

EXTENSIONS = (
    r"(?i)(?:\.(?:txt|csv|tsv|tab|dat|gmt|bed|parquet|feather|arrows?|xlsx?|rds|rda|rdata|idat|gz|bz2|xz|zst|zip))+$"
)

_WIDE_TEXT = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)
_UNPACKERS = {
    "isal.isal_zlib": "error",
    "zlib_ng.zlib_ng": "error",
    "backports.zstd": "ZstdError",
    "compression.zstd": "ZstdError",
}
_R_STARTS = (b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n", b"X\n\0\0\0", b"A\n2\n", b"A\n3\n")


def find_files(source: FilePath | Iterable[FilePath]) -> list[FilePath]:
    """The files given, and the tables anywhere in the folders given."""
    files: list[FilePath] = []
    for path in source if isinstance(source, Iterable) and not isinstance(source, str) else [source]:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected paths, a DataFrame, an array or a cohort, not this {type(path).__name__}.")
        if (inside := files_under(path)) is None:
            files.append(path)
            continue
        found = [file for file in inside if re.search(EXTENSIONS, Path(file).name)]
        if inside and not found:
            kind_of(inside[0])  # Names a format that we do not read.
        if others := sorted({Path(file).name for file in set(inside) - set(found)}):
            note(f"In {path}, left out the files that are not named as tables are: {listing(others)}.")
        # GDC's downloads come with these two.
        files += [file for file in found if Path(file).name.lower() not in ("manifest.txt", "annotations.txt")]
    if not files:
        raise InputError(f"There are no files to ingest in {source}. Give a matrix, or a folder of them.")
    if idat := [path for path in files if str(path).lower().endswith((".idat", ".idat.gz"))]:
        raise InputError(f"{idat[0]} is an IDAT file. {IDAT_ADVICE}")
    return files


def open_file(path: FilePath) -> IO[bytes]:
    with reading(path):
        if (file := local(path)).is_fifo():
            raise InputError(f"{path} is a pipe, which can be read only once. Save it as a file first.")
        return file.open("rb", buffering=0)


@contextmanager
def unpacked(file: IO[bytes], path: FilePath) -> Iterator[IO[bytes]]:
    """The file's content, out of any gzip, bzip2, xz, Zstandard or zip."""
    from xopen import xopen

    with ExitStack() as stack:
        with reading(path, RuntimeError):  # An encrypted zip, or one of an unknown method.
            zipped = file.read(4) == b"PK\x03\x04"
            file.seek(0)
            if zipped:
                archive = stack.enter_context(zipfile.ZipFile(file))
                stream = stack.enter_context(archive.open(_only_member(archive, path)))
            else:
                # Without a name to go by, xopen goes by the content.
                nameless = stack.enter_context(open(file.fileno(), "rb", closefd=False))
                stream = stack.enter_context(xopen(nameless, "rb", threads=0))
        yield stream


@contextmanager
def open_bytes(path: FilePath) -> Iterator[IO[bytes]]:
    with open_file(path) as file, unpacked(file, path) as stream:
        yield stream


def _only_member(archive: zipfile.ZipFile, path: FilePath) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise InputError(f"{path} holds {listing(names)}, not one file. Unpack it, and give the files.")
    return names[0]


@contextmanager
def reading(path: FilePath, *errors: type[Exception]) -> Iterator[None]:
    """Words a failure to read for the user. ``errors`` are those by which a library reports damage."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}. Check the path.") from error
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except _damage(errors) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise InputError(f"{path} is truncated or corrupt ({cause}). Download or save it again.") from error


def _damage(others: tuple[type[Exception], ...]) -> tuple[type[Exception], ...]:
    """Which libraries xopen unpacks with depends on the platform; one that it has not loaded has raised nothing."""
    loaded = [getattr(sys.modules[module], name) for module, name in _UNPACKERS.items() if module in sys.modules]
    return (OSError, UnicodeError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, *loaded, *others)


def kind_of(path: FilePath) -> Kind:
    with open_file(path) as file, reading(path):
        start = file.read(4)
        if start == b"PAR1":
            return "parquet"
        if start == b"\xff\xff\xff\xff" or (start == b"ARRO" and file.read(2) == b"W1"):
            return "arrow"
        if start == b"\xd0\xcf\x11\xe0":
            return "excel"
        if start == b"PK\x03\x04" and {"[Content_Types].xml", "mimetype"} & set(zipfile.ZipFile(file).namelist()):
            return "excel"
    with open_bytes(path) as stream, reading(path):
        start = stream.read(512)
    if start in (b"", codecs.BOM_UTF8, *_WIDE_TEXT):
        raise InputError(f"{path} is empty. Download or save it again.")
    refuse_other_format(path, start)
    if start.startswith(_R_STARTS):
        return "r"
    if re.search(rb"[\0-\x08]", start.rstrip(b"\0")) and not start.startswith(_WIDE_TEXT):
        raise InputError(
            f"{path} is not text, Parquet, Feather, Excel or an R file. If it is text, save it again as UTF-8."
        )
    return "text"


def decode(content: bytes) -> str:
    """As UTF-8, or as Windows saves text."""
    from bs4.dammit import UnicodeDammit

    if not content:  # bs4 warns of damage when given empty input.
        return ""
    return str(UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup)
