"""What the catalog holds, and a copy of its downloads."""

import os
import shutil
from pathlib import Path

import pandas as pd

from ctsdask.catalog.arrays import ARRAYS, array_files
from ctsdask.catalog.clocks import published_fields, published_names
from ctsdask.catalog.downloaded_clocks import DOWNLOADED
from ctsdask.catalog.downloads import fetch, fetch_path, registry
from ctsdask.catalog.references import REFERENCES
from ctsdask.core.errors import DownloadError
from ctsdask.core.notes import note
from ctsdask.files.paths import make_folder, replacing

_CLOCK_FIELDS = (
    "cpgs",
    "description",
    "target",
    "unit",
    "tissues",
    "training_ages",
    "array",
    "citation",
    "terms",
    "source",
    "is_age",
    "bundled",
)


def list_clocks() -> pd.DataFrame:
    """The published clocks and scores, by name. Those not ``bundled`` are downloaded on first use.

    Examples
    --------
    >>> int(cts.list_clocks().loc["horvath2013", "cpgs"])
    353
    """
    known = {name: published_fields(name) | {"bundled": name not in DOWNLOADED} for name in published_names()}
    rows = {name: {field: fields[field] for field in _CLOCK_FIELDS} for name, fields in known.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("clock")


def list_references() -> pd.DataFrame:
    """The published cell-type references, by name. Those not ``bundled`` are downloaded on first use.

    Examples
    --------
    >>> "hibed3" in cts.list_references().index
    True
    """
    fields = ("description", "tissues", "bundled", "citation")
    rows = {name: {field: getattr(entry, field) for field in fields} for name, entry in REFERENCES.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("reference")


def download_catalog(to: str | os.PathLike[str]) -> list[Path]:
    """Put every file that ctsdask can download into the folder ``to``, which ``CTSDASK_MIRROR`` can then name.

    An array whose annotation cannot be had is left out, with a note.

    Parameters
    ----------
    to
        A folder on this machine, which is made if need be.

    Examples
    --------
    >>> files = cts.download_catalog("mirror")
    """
    sources = {path: fetch(name) for name, (path, _) in registry().items()}
    for array in ARRAYS.values():
        try:
            sources |= {path: fetch_path(path, digest) for path, digest in array_files(array).items()}
        except DownloadError as error:
            note(f"The annotation of the {array.title} array is left out. {error}")
    copies = []
    for path, source in sources.items():
        copy = Path(to).expanduser() / path
        make_folder(copy.parent)
        with replacing(copy) as partial:
            shutil.copyfile(source, partial)
        copies.append(copy)
    return copies
