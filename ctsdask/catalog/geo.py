"""Fetching a series from GEO's file server: ``series/GSE41nnn/GSE41169/matrix/`` and ``suppl/``."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from ctsdask.catalog.downloads import cache_folder
from ctsdask.catalog.geo_files import Platform, are_parts, likeliest
from ctsdask.catalog.resumable import download, get_text
from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import counted, listing

HOME = "https://ftp.ncbi.nlm.nih.gov/geo"
ACCESSION = re.compile(r"(?i)(?P<accession>GSE\d+(-GPL\d+)?)(#(?P<words>[^/\\]{1,80}))?")
"""A series, or one platform of it, and any words in the names of the supplementary files to take."""


def fetch_series(accession: str, words: str | None = None) -> tuple[list[Path], list[str]]:
    """The series matrices and any supplementary files with their values, and what was taken and left out.

    They are kept in the cache, and a series that is there needs no network.
    """
    folder = cache_folder() / "geo" / accession
    record = folder / f"chosen-{quote(words or '', safe='')}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        known = json.loads(record.read_bytes())
        files = [folder / name for name in known["files"]]
        if files and all(map(Path.exists, files)):
            return files, list(known["readings"])
    try:
        files, readings = _fetched(accession, words, folder)
        record.write_text(json.dumps({"files": [file.name for file in files], "readings": readings}))
    except OSError as error:
        raise DownloadError(
            f"Cannot save {accession} in {cache_folder()}: {error.strerror}. CTSDASK_CACHE names another folder."
        ) from error
    return files, readings


def _fetched(accession: str, words: str | None, folder: Path) -> tuple[list[Path], list[str]]:
    series = accession.partition("-")[0]
    base = os.environ.get("CTSDASK_GEO_URL", HOME).rstrip("/")
    url = f"{base}/series/GSE{series[3:-3]}nnn/{series}"

    def fetch(kind: str, name: str) -> Path:
        download(f"{url}/{kind}/{quote(name)}", folder / name)
        return folder / name

    names = [name for name in _listing(f"{url}/matrix/") if "_series_matrix" in name]
    wanted = [name for name in names if accession == series or name.startswith(f"{accession}_")]
    if not wanted:
        raise InputError(f"GEO has no series matrix for {accession}; it has {listing(names) or 'none'}.")
    platforms = [Platform.of(fetch("matrix", name)) for name in wanted]
    taken = [platform for platform in platforms if not platform.why_not] or platforms
    readings = [
        f"Left out the {counted(each.samples, 'sample')} of {each.accession}: {each.why_not}."
        for each in platforms
        if each not in taken
    ]
    files = [platform.path for platform in taken]
    if all(platform.has_values for platform in taken) and not words:
        return files, readings
    if valued := [platform.accession for platform in taken if platform.has_values]:
        raise InputError(
            f"The series matrix of {listing(valued)} has its own values. Leave out #{words}, or download the "
            f"supplementary file and ingest it with --samples {files[0]}"
            if words
            else f"Only some platforms of {series} have their values in the series matrix. Ingest them one by "
            f"one, and combine the stores: {listing(platform.accession for platform in taken)}."
        )
    supplements = _listing(f"{url}/suppl/")
    others = [name.partition("_")[0].partition("-")[2] for name in names if folder / name not in files]
    chosen = _with_values(supplements, words, list(filter(None, others)), accession, files[0])
    readings.append(f"The values are from GEO's supplementary {listing(chosen, 20)}.")
    if rest := [name for name in supplements if name not in chosen and name != "filelist.txt"]:
        readings.append(f"Left out its other supplementary files: {listing(rest, 20)}.")
    return files + [fetch("suppl", name) for name in chosen], readings


def _with_values(
    names: list[str], words: str | None, other_platforms: list[str], series: str, sheet: Path
) -> list[str]:
    if words:
        chosen = [name for name in names if words.casefold() in name.casefold()]
        if not chosen:
            raise InputError(f"No supplementary file of {series} has {words!r} in its name: {listing(names, 30)}.")
        return chosen
    chosen = likeliest([name for name in names if not set(re.findall(r"GPL\d+", name)) & set(other_platforms)])
    if not chosen:
        raise InputError(
            f"The series matrix of {series} has no values, and no supplementary file seems to: GEO has "
            f"{listing(names, 30) or 'none'}. If one does, name it, as '{series}#WORDS' with words from its name.\n"
            f"IDAT files (in _RAW.tar) need sesame, minfi or pylluminator first; then ingest with --samples {sheet}"
        )
    if not are_parts(chosen):
        raise InputError(
            f"The series matrix of {series} has no values, and they could be in {listing(chosen, 30)}. Say which, "
            f"as '{series}#{chosen[0].partition('_')[2] or chosen[0]}'. All files whose names have the words after "
            "# are taken, as parts of one cohort."
        )
    return chosen


def _listing(url: str) -> list[str]:
    """The files that a folder's page links to; a name cannot lead out of the cache."""
    links = map(unquote, re.findall(r'href="([^"]+)"', get_text(url)))
    return sorted({name for name in links if re.fullmatch(r"\w[\w .+(),-]*", name)})
