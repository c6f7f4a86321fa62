"""Lists of probes: to leave out of an analysis (``exclude``), or to keep it to."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.arrays import ARRAYS, array_probes
from ctsdask.catalog.downloads import fetch
from ctsdask.catalog.typical import cohort_means
from ctsdask.core.arrays import Mask, Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted, joined
from ctsdask.core.notes import note
from ctsdask.core.options import Exclude
from ctsdask.files.paths import is_file
from ctsdask.inputs.annotation import Published, chromosomes, published
from ctsdask.readers.probes import are_probes, plain_cpg_ids, read_probe_list
from ctsdask.store.cohort import open_cohort
from ctsdask.store.root import is_store

PROBE_LISTS = {name: f"the {array.title} array" for name, array in ARRAYS.items()} | {
    "27k": "the probes that the 27K and 450K arrays share, as Horvath chose them",
    "full27k": "the whole 27K array",
}


def kept_rows(cohort: xr.Dataset, exclude: Exclude) -> Positions | None:
    """The rows that remain, or None where nothing is to be excluded."""
    if exclude is None:
        return None
    dropped = listed(cohort, exclude)
    if dropped.all():
        raise InputError(f"All {counted(len(dropped), 'CpG')} are excluded. --exclude lists the probes to leave out.")
    note(f"Excluded {dropped.sum():,} of {counted(len(dropped), 'CpG')}.")
    return np.flatnonzero(~dropped)


def listed(cohort: xr.Dataset, probes: Exclude) -> Mask:
    """Which of the cohort's CpGs are among ``probes``."""
    if isinstance(probes, os.PathLike) or (isinstance(probes, str) and is_file(probes)):
        probes = [probes]
    items = as_list(probes) if isinstance(probes, str | None) else [os.fspath(item) for item in probes]
    cpgs = cohort.indexes["cpg"]
    given = pd.Index(items, dtype=str)
    ids = are_probes(arrow_ids(given)) | given.isin(cpgs)
    marked = np.asarray(cpgs.isin(plain_cpg_ids(given[ids])))
    for item in given[~ids]:
        if item.casefold() == "sex":
            marked = marked | _on_x_or_y(cohort)
        elif item.casefold() == "masked":
            marked = marked | _masked(cpgs)
        else:
            marked = marked | cpgs.isin(read_probe_list(item))
    return marked


def probe_ids(source: Any, what: str) -> pd.Index:
    """The distinct ids of one of ``PROBE_LISTS``, a store, a Dataset, a file or a list. ``what`` names it in errors."""
    if is_store(source):
        return open_cohort(source).indexes["cpg"]
    if isinstance(source, xr.Dataset) and "cpg" in source.indexes:
        return source.indexes["cpg"].unique()
    if isinstance(source, str | os.PathLike):
        if is_file(source):
            return read_probe_list(source)
        if array := ARRAYS.get(str(source).casefold()):
            ids = array_probes(array).index
            return ids[~ids.str.startswith("ctl")]
        if str(source).casefold() == "full27k":
            return pd.Index(cohort_means("MethylationDataExample55.rda").index)
        if str(source).casefold() == "27k":
            return read_probe_list(fetch("probeAnnotation21kdatMethUsed.csv"))
    elif isinstance(source, Iterable) and not isinstance(source, pd.DataFrame | xr.Dataset):
        ids = pd.Index(source if isinstance(source, pd.Index | pd.Series | np.ndarray) else list(source)).dropna()
        if ids.empty:
            raise InputError(f"{what} is an empty list of CpGs.")
        return plain_cpg_ids(ids).unique()
    shown = repr(str(source)) if isinstance(source, str | os.PathLike) else f"this {type(source).__name__}"
    raise InputError(
        f"{what} must be a list of probe ids, a file of them such as an array's manifest, a store, or one of "
        f"{', '.join(ARRAYS)}; {shown} is none of those."
    )


def _on_x_or_y(cohort: xr.Dataset) -> Mask:
    found, known = chromosomes(cohort)
    if known is not None:
        _require(
            found.notna() | known.table["masked"].notna(),
            known,
            "The chromosome of {} is not known, so those on X and Y cannot all be found. Give --exclude a file of the "
            "X and Y probes, or attach your array's manifest: ctsdask annotation STORE MANIFEST",
        )
    return found.isin(["X", "Y"]).to_numpy()


def _masked(cpgs: pd.Index) -> Mask:
    known = published(cpgs, ["masked"])
    masked = known.table["masked"]
    _require(
        masked.notna(),
        known,
        "Whether {} are masked is not known. Give --exclude a file of the probes to leave out.",
    )
    note(f"The mask is the general one of {joined(known.arrays)}.")
    return masked.to_numpy(bool, na_value=False)


def _require(found: pd.Series, known: Published, message: str) -> None:
    """An exclusion that would miss many probes is refused."""
    unknown = np.count_nonzero(~found.to_numpy() & ~np.asarray(found.index.str.startswith(("rs", "ctl", "nv"))))
    if unknown > 0.01 * len(found):
        raise InputError(message.format(f"{unknown:,} of {counted(len(found), 'probe')}") + f"\n{known.missing}")
