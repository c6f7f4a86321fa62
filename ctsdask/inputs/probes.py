"""Lists of probes: to leave out of an analysis (``exclude``), or to keep it to."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.annotation import probe_positions
from ctsdask.catalog.downloads import fetch
from ctsdask.core.arrays import Mask, Positions
from ctsdask.core.cpgs import arrow_ids, places_in, plain_chromosomes
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted
from ctsdask.core.notes import note
from ctsdask.core.options import Exclude
from ctsdask.files.paths import is_file
from ctsdask.readers.probes import are_probes, plain_cpg_ids, read_probe_list
from ctsdask.store.cohort import open_cohort
from ctsdask.store.root import is_store

ARRAYS = {"450k": "the 450K array", "27k": "the probes that the 27K and 450K arrays share, as Horvath chose them"}

_UNPLACED = 0.01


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
            marked = marked | chromosomes(cohort).isin(["X", "Y"]).to_numpy()
        else:
            marked = marked | cpgs.isin(read_probe_list(item))
    return marked


def probe_ids(source: Any, what: str) -> pd.Index:
    """The distinct ids of one of ``ARRAYS``, a store, a Dataset, a file or a list. ``what`` names it in errors."""
    if is_store(source):
        return open_cohort(source).indexes["cpg"]
    if isinstance(source, xr.Dataset) and "cpg" in source.indexes:
        return source.indexes["cpg"].unique()
    if isinstance(source, str | os.PathLike):
        if is_file(source):
            return read_probe_list(source)
        if str(source).casefold() == "450k":
            return probe_positions().index
        if str(source).casefold() == "27k":
            return read_probe_list(fetch("probeAnnotation21kdatMethUsed.csv"))
    elif isinstance(source, Iterable) and not isinstance(source, pd.DataFrame | xr.Dataset):
        ids = pd.Index(source if isinstance(source, pd.Index | pd.Series | np.ndarray) else list(source)).dropna()
        if ids.empty:
            raise InputError(f"{what} is an empty list of CpGs.")
        return plain_cpg_ids(ids).unique()
    shown = repr(str(source)) if isinstance(source, str | os.PathLike) else f"this {type(source).__name__}"
    raise InputError(
        f"{what} must be a list of probe ids, a file of them such as an array's manifest, a store or 450k; "
        f"{shown} is none of those."
    )


def places(cohort: xr.Dataset) -> pd.DataFrame:
    """Each CpG's ``chromosome`` and ``position``: from the cohort's own annotation, or else the 450K array's."""
    cpgs = cohort.indexes["cpg"]
    if "chromosome" not in cohort.coords:
        known = probe_positions()
        return known.reset_index(drop=True).reindex(places_in(known.index, cpgs)).set_axis(cpgs)
    codes, names = pd.factorize(cohort["chromosome"].values)
    chromosome = plain_chromosomes(pd.Series(names, dtype=str)).array.take(codes, allow_fill=True)
    position = cohort["position"].values if "position" in cohort.coords else np.nan
    return pd.DataFrame({"chromosome": chromosome, "position": position}, cpgs)


def chromosomes(cohort: xr.Dataset) -> pd.Series:
    cpgs, found = cohort.indexes["cpg"], places(cohort)["chromosome"]
    unplaced = int((found.isna().to_numpy() & ~np.asarray(cpgs.str.startswith(("rs", "ctl")))).sum())
    if unplaced > _UNPLACED * len(cpgs):
        raise InputError(
            f"The chromosome of {unplaced:,} of {counted(len(cpgs), 'probe')} is not known, so those on X and Y "
            "cannot all be found; the built-in annotation is of the 450K array. Give --exclude a file of the "
            "X and Y probes, or ingest with your array's manifest as --annotation."
        )
    return found
