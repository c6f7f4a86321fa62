"""What is known of each CpG: from a manifest, from the cohort itself, or from its array's published annotation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.annotation import hg19_positions
from ctsdask.catalog.arrays import ARRAYS, BUILD, Array, array_probes
from ctsdask.core.cpgs import arrow_ids, places_in, plain_chromosomes
from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import counted, joined
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.annotation import read_annotation
from ctsdask.readers.probes import plain_cpg_ids

Manifest: TypeAlias = FilePath | pd.DataFrame
Cpgs: TypeAlias = xr.Dataset | pd.Index
"""Anything by CpG, or plain ids."""

COLUMNS = {
    "chromosome": "str",
    "position": "Int32",
    "gene": "str",
    "tss_distance": "Int32",
    "island": "str",
    "state": "str",
    "masked": "boolean",
}
PLACE = ["chromosome", "position"]
GIVE_MANIFEST = "Give your array's manifest as --annotation, or attach it: ctsdask annotation STORE MANIFEST"

_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Published:
    """The arrays' own annotation of some CpGs."""

    table: pd.DataFrame
    arrays: list[str] = field(default_factory=list)
    """The titles of those that it came from, the main one first."""
    missing: str = ""
    """Where over 1% of the CpGs have none: how many, and why."""
    failure: DownloadError | None = None
    """Why one of the arrays that may have them could not be looked at."""


def annotate(cpgs: xr.Dataset | Iterable[str], *, annotation: Manifest | None = None) -> pd.DataFrame:
    """Where CpGs lie and what is there, for the 450K, EPIC, EPIC v2 and MSA arrays.

    The array is recognised by the ids, and its annotation is downloaded once. What cannot be had is left missing,
    with a note.

    Parameters
    ----------
    cpgs
        A cohort, a result by CpG, or ids. Any positions and genes that came with a cohort or a result are kept.
    annotation
        A manifest, whose positions and genes take the place of all others.

    Returns
    -------
    A row for each CpG, in their order: ``chromosome``, ``position``, ``gene``, ``tss_distance`` (in bp; negative
    before the gene's start), ``island``, ``state`` (of the chromatin) and ``masked``. Its ``attrs`` has the
    positions' ``build`` (None if it is not known), the ``arrays`` that were used, and a sentence on what is
    ``missing``, which may be empty.

    Examples
    --------
    >>> cts.annotate(["cg16867657", "cg05575921"])["gene"].tolist()
    ['ELOVL2', 'AHRR']
    """
    if not isinstance(cpgs, xr.Dataset):
        cpgs = plain_cpg_ids([cpgs] if isinstance(cpgs, str) else cpgs)
    own = given_annotation(cpgs, annotation)
    known = published(own.index, COLUMNS)
    table, build = known.table.copy(deep=False), BUILD if known.arrays else None
    if "position" in own and "chromosome" in own:
        build = build_of(own, known.table)
        table[PLACE] = own[PLACE]
    elif "chromosome" in own:
        table["position"] = table["position"].where(table["chromosome"] == own["chromosome"])
        table["chromosome"] = own["chromosome"]
    if "gene" in own:
        # The distance is to our gene, so it holds only where theirs starts with that one.
        same = own["gene"].isna() | (own["gene"].str.replace(";.*", "", regex=True) == table["gene"])
        table = table.assign(gene=own["gene"].fillna(table["gene"]), tss_distance=table["tss_distance"].where(same))
    if known.missing and (known.arrays or known.failure or own.empty):
        note(known.missing)
    if "position" in own and known.arrays and build != BUILD:
        note(f"The positions are the manifest's, in {build or 'a genome build that is not known'}.")
    table.attrs = {"build": build, "arrays": known.arrays, "missing": known.missing}
    return table


def places(cpgs: Cpgs, annotation: Manifest | None = None) -> pd.DataFrame:
    """Each CpG's ``chromosome`` and ``position``, all from one source, and so in one genome build.

    It is a ``DownloadError`` if none has a position for want of a download.
    """
    own = given_annotation(cpgs, annotation)
    if set(PLACE) <= set(own):
        return own[PLACE]
    if annotation is not None:
        raise InputError("--annotation needs each probe's chromosome and position. Give the array's manifest.")
    known = published(own.index, PLACE)
    if known.failure and not known.arrays:
        raise known.failure
    return known.table[PLACE]


def chromosomes(cpgs: Cpgs) -> tuple[pd.Series, Published | None]:
    """Each CpG's chromosome, which is the same in every build; and the published annotation, if that was needed."""
    own = given_annotation(cpgs, None).reindex(columns=["chromosome"])["chromosome"].astype("str")
    if own.notna().mean() >= _NEARLY_ALL:
        return own, None
    known = published(own.index, ["chromosome", "masked"])
    return own.where(own.notna(), known.table["chromosome"]), known


def given_annotation(cpgs: Cpgs, annotation: Manifest | None) -> pd.DataFrame:
    """Those of ``chromosome``, ``position`` and ``gene`` that the manifest has, or else the Dataset."""
    ids = _ids(cpgs)
    if annotation is not None:
        table, said = read_annotation(annotation)
        rows = places_in(table.index, ids)
        if len(ids) and not (rows >= 0).any():
            raise InputError(f"{said} It has none of these probes. Give the manifest of their array.")
        table = _rows(table, rows, ids)
    else:
        coords = cpgs.coords if isinstance(cpgs, xr.Dataset) else {}
        given = [name for name in (*PLACE, "gene") if name in coords and coords[name].dims == ("cpg",)]
        table = pd.DataFrame({name: coords[name].values for name in given}, ids)
        if "chromosome" in table:
            codes, names = pd.factorize(table["chromosome"])
            table["chromosome"] = plain_chromosomes(pd.Series(names, dtype=str)).array.take(codes, allow_fill=True)
    return table.astype({name: "Int64" if name == "position" else "str" for name in table})


def published(ids: pd.Index, columns: Iterable[str]) -> Published:
    """From the first array that has nearly all the ids. Failing that each CpG's is that of the fullest that has it."""
    found: list[tuple[Array, np.ndarray]] = []
    lacking: dict[str, DownloadError] = {}
    wanted = max(len(ids) - int(ids.str.startswith(("rs", "ctl", "nv")).sum()), 0)
    for array in _likely_arrays(ids) if wanted else []:
        try:
            rows = _look_up(array_probes(array).index, ids)
        except DownloadError as error:
            lacking[array.title] = error
            continue
        found.append((array, rows))
        if np.count_nonzero(rows >= 0) >= _NEARLY_ALL * wanted:
            break
    table, titles, unknown = None, [], np.ones(len(ids), bool)
    for array, rows in sorted(found, key=lambda each: -np.count_nonzero(each[1] >= 0)):
        if (new := unknown & (rows >= 0)).any():
            part = _rows(array_probes(array)[list(columns)], rows, ids)
            table = part if table is None else table.mask(pd.Series(new, ids), part, axis=0)
            titles.append(array.title)
            unknown &= ~new
    if table is None:
        table = _rows(
            pd.DataFrame({name: pd.array([], COLUMNS.get(name, "str")) for name in columns}), np.full(len(ids), -1), ids
        )
    absent = wanted - np.count_nonzero(~unknown)
    if absent <= (1 - _NEARLY_ALL) * wanted:
        return Published(table, titles)
    failure = next(iter(lacking.values()), None)
    why = f"That of {joined(list(lacking))} is not at hand. {failure}" if failure else "They are on no known array."
    return Published(
        table, titles, f"{absent:,} of {counted(wanted, 'CpG')} have no published annotation. {why}", failure
    )


def build_of(positions: pd.DataFrame, hg38: pd.DataFrame | None = None) -> str | None:
    """A manifest's genome build, by where it puts the probes that we know. ``hg38`` has the same rows."""
    if _agrees(positions, published(positions.index, PLACE).table if hg38 is None else hg38):
        return BUILD
    if not _likely_arrays(positions.index):
        return None
    try:
        hg19 = hg19_positions()
    except DownloadError:
        return None
    return "hg19" if _agrees(positions, _rows(hg19, _look_up(hg19.index, positions.index), positions.index)) else None


def _agrees(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    first, second = (table["position"].to_numpy(float, na_value=np.nan) for table in (one, other))
    gaps = np.abs(first - second)
    return bool(np.count_nonzero(gaps <= 2) > 0.9 * np.count_nonzero(~np.isnan(gaps)))


def _likely_arrays(ids: pd.Index) -> list[Array]:
    """Those of about the right size first, which spares downloads. There is none for made-up ids."""
    some = ids[:: max(len(ids) // 1000, 1)]
    if not some.str.startswith(("cg", "ch.")).any():
        return []
    # A simulation numbers its CpGs from 0. An array has one number in 30, and none under 29.
    numbers = some[some.str.fullmatch(r"cg\d{1,9}")].str.slice(2).astype(int)
    if len(numbers) and numbers.max() < 10 * len(ids):
        return []
    return sorted(ARRAYS.values(), key=lambda array: not 0.75 * array.probes <= len(ids) <= 1.01 * array.probes)


def _ids(cpgs: Cpgs) -> pd.Index:
    if isinstance(cpgs, xr.Dataset) and "cpg" not in cpgs.indexes:
        raise InputError("This result is not by CpG, so there is nothing to annotate.")
    return pd.Index(arrow_ids(cpgs.indexes["cpg"] if isinstance(cpgs, xr.Dataset) else cpgs), dtype="str", name="cpg")


def _look_up(probes: pd.Index, ids: pd.Index) -> np.ndarray:
    """Where each of ``ids`` is among an array's ``probes``, or −1. Hashing is most of the cost, so it is spared."""
    if arrow_ids(probes).equals(arrow_ids(ids)):
        return np.arange(len(ids))
    if 3 * len(ids) > len(probes):
        return places_in(probes, ids)
    rows = np.full(len(ids) + 1, -1)
    rows[places_in(ids, probes)] = np.arange(len(probes))
    return rows[places_in(ids, ids)]


def _rows(table: pd.DataFrame, rows: np.ndarray, ids: pd.Index) -> pd.DataFrame:
    """With missing values where a row is −1."""
    return pd.DataFrame({name: column.array.take(rows, allow_fill=True) for name, column in table.items()}, ids)
