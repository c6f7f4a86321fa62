"""Fetching a series from GEO's file server: ``series/GSE41nnn/GSE41169/matrix/`` and ``suppl/``."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ctsdask.catalog.downloads import cache_folder
from ctsdask.engine.progress import progress
from ctsdask.model.cloud import without_secrets
from ctsdask.model.errors import DownloadError, InputError
from ctsdask.model.names import listing
from ctsdask.model.notes import note
from ctsdask.readers.samples.series import has_values

HOME = "https://ftp.ncbi.nlm.nih.gov/geo"
ACCESSION = re.compile(r"(?i)(GSE\d+)(-GPL\d+)?")

_TIMEOUTS = (5, 60)  # seconds to connect, and between bytes
# Illumina's 27K, 450K, EPIC and EPIC v2 arrays.
_PLATFORMS = re.compile(r"-GPL(8490|13534|16304|21145|23976|33022)_")
_TABLE = re.compile(r"(?i)\.(txt|csv|tsv|rds|rda|rdata|xlsx)(\.(gz|bz2|xz|zip))?$")
_NOT_VALUES = re.compile(r"(?i)filelist|readme|manifest|annot|pheno|sample_?sheet|metadata|GPL\d+_Human")
_SIGNALS = re.compile(r"(?i)signal|intensit|un_?meth|raw|(non|un)[_-]?normali")
_PROCESSED = re.compile(r"(?i)(?<!un)process|beta|(?<!un)(?<!non)(?<!non[_-])normali|matrix")


def fetch_series(accession: str) -> list[Path]:
    """The series matrices and, where their tables are empty, the supplementary files with the values.

    They are kept in the cache, and a series that is there needs no network.
    """
    accession = accession.upper()
    series, _, platform = accession.partition("-")
    base = os.environ.get("CTSDASK_GEO_URL", HOME).rstrip("/")
    url = f"{base}/series/GSE{series[3:-3]}nnn/{series}"
    folder = cache_folder() / "geo" / accession
    record = folder / "files"
    if record.exists():
        files = [folder / name for name in record.read_text().splitlines()]
        if files and all(map(Path.exists, files)):
            return files

    names = [name for name in _listing(f"{url}/matrix/", series) if name.endswith("_series_matrix.txt.gz")]
    if platform:
        chosen = [name for name in names if name.startswith(f"{accession}_")]
    else:
        chosen = list(filter(_PLATFORMS.search, names)) or names
    if not chosen:
        raise InputError(f"GEO has no series matrix for {accession}; it has {listing(names) or 'none'}.")
    files = [_download(f"{url}/matrix/", folder / name, series) for name in chosen]
    if not all(map(has_values, files)):
        if any(map(has_values, files)):
            raise InputError(
                f"Only some platforms of {series} have their values in the series matrix. Ingest them one by "
                f"one, and combine the stores: {listing(name.partition('_')[0] for name in chosen)}."
            )
        supplements = _with_values(_listing(f"{url}/suppl/", series), files[0], series)
        files += [_download(f"{url}/suppl/", folder / name, series) for name in supplements]
    record.write_text("\n".join(file.name for file in files))
    return files


def _with_values(names: list[str], sheet: Path, series: str) -> list[str]:
    """The processed matrix or else the signals: one file, or the numbered parts of one."""
    tables = [name for name in names if _TABLE.search(name) and not _NOT_VALUES.search(name)]
    tables = [name for name in tables if not re.search(r"(?i)det\w*p|p_?val", name) or "beta" in name.lower()]
    signals = [name for name in tables if _SIGNALS.search(name) and "beta" not in name.lower()]
    chosen = [name for name in tables if _PROCESSED.search(name) and name not in signals] or signals or tables
    if len({re.sub(r"\d+", "", name) for name in chosen}) != 1:
        raise InputError(
            f"The series matrix of {series} has no values, and it is not clear that one supplementary file "
            f"does: GEO has {listing(names, 20) or 'none'}. Download the one with β values or signals, and "
            f"ingest it with --samples {sheet}\nIDAT files (in _RAW.tar) need sesame, minfi or pylluminator first."
        )
    return chosen


def _listing(url: str, series: str) -> list[str]:
    """The files that a folder's page links to; a name cannot lead out of the cache."""
    with _get(url, series) as response:
        links = map(unquote, re.findall(r'href="([^"]+)"', response.text))
    return sorted({name for name in links if re.fullmatch(r"\w[\w .+(),-]*", name)})


@contextmanager
def _get(url: str, series: str) -> Iterator[Any]:
    import requests

    shown = without_secrets(url)
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUTS, headers={"Accept-Encoding": "identity"}) as response:
            if not response.ok:
                status = response.status_code
                advice = "Check the accession, and that the series is public." if status == 404 else "Try again later."
                raise DownloadError(f"Cannot get {series}: {shown} answers {status}. {advice}")
            yield response
    except requests.RequestException as error:
        raise DownloadError(
            f"Cannot get {series}: the connection to {shown} failed. Try again, or download the files on a "
            "machine with a network and ingest those."
        ) from error
    except OSError as error:
        raise DownloadError(
            f"Cannot save {series} in {cache_folder()}: {error.strerror}. CTSDASK_CACHE names another folder."
        ) from error


def _download(folder_url: str, path: Path, series: str) -> Path:
    if path.exists():
        return path
    note(f"Downloading {path.name} from GEO into {path.parent}.")
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    with _get(folder_url + quote(path.name), series) as response:
        path.parent.mkdir(parents=True, exist_ok=True)
        size = int(response.headers.get("Content-Length", 0)) or None
        try:
            with partial.open("wb") as file, progress(path.name, size) as advance:
                for piece in response.iter_content(2**20):
                    advance(file.write(piece))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path
