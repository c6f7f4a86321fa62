"""A user's own reference: the β of each marker in each cell type."""

import numpy as np
import pandas as pd

from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.cells import as_text, typed
from ctsdask.readers.matrices.layouts import is_aside
from ctsdask.readers.probes import are_probes, has_probes, plain_cpg_ids
from ctsdask.readers.tables import flattened, read_cells

_LAYOUT = "It needs a row for each marker: its CpG id, then its β in each of two or more cell types."


def read_profiles(source: FilePath | pd.DataFrame) -> pd.DataFrame:
    """marker × cell type. Columns of annotation and rows that are not probes are left out."""
    where = "The reference" if isinstance(source, pd.DataFrame) else str(source)
    if isinstance(source, pd.DataFrame) and source.columns.has_duplicates:
        raise InputError(f"{where} names a cell type twice. {_LAYOUT}")
    table = _by_marker(flattened(source) if isinstance(source, pd.DataFrame) else read_cells(source, has_probes), where)
    profiles = table.apply(pd.to_numeric, errors="coerce").astype(float)
    rows, columns = np.nonzero(profiles.isna().to_numpy() & table.notna().to_numpy())
    if rows.size:
        marker, kind, cell = table.index[rows[0]], table.columns[columns[0]], table.iat[rows[0], columns[0]]
        raise InputError(f"{where}: {kind!r} of {marker} is {cell!r}, not a number. Correct it.")
    complete = profiles.dropna()
    if profiles.shape[1] < 2 or len(complete) <= profiles.shape[1]:
        found = f"{counted(len(complete), 'complete marker')} and {counted(profiles.shape[1], 'cell type')}"
        raise InputError(f"{where} has {found}. {_LAYOUT}")
    if gaps := len(profiles) - len(complete):
        note(f"Left out {counted(gaps, 'marker')} without a value for every cell type.")
    profiles = complete.groupby(level=0, sort=False).mean()
    if (profiles.max() > 2).all() and profiles.stack().between(0, 100).all():
        note("The reference is in percent.")
        profiles = profiles / 100
    outside = profiles.columns[(profiles.min() < -0.1) | (profiles.max() > 1.1)]
    if len(outside):
        raise InputError(f"{where}: the values of {listing(outside)} are not β, which lies in [0, 1]. {_LAYOUT}")
    return profiles


def _by_marker(table: pd.DataFrame, where: str) -> pd.DataFrame:
    texts = {at: as_text(column).fillna("") for at, (_, column) in enumerate(table.items()) if not _has_beta(column)}
    probes = {at: are_probes(arrow_ids(text)) for at, text in texts.items()}
    ids = next((at for at, found in probes.items() if 2 * found.sum() > len(found)), None)
    if ids is None:
        raise InputError(f"{where} has no column of CpG ids. {_LAYOUT}")
    rows = probes[ids]
    if not rows.all():
        note(f"Left out the reference's rows that are not probes: {listing(texts[ids][~rows])}.")
    aside = []
    for at, text in texts.items():
        name, cells = table.columns[at], text[rows]
        # Numbers with a unit are a cell type's, and a fault to report.
        if at != ids and is_aside(name, cells.tolist(), at < ids) and not cells.str.contains(r"\b0[.,]\d").any():
            aside.append(name)
    kept = typed(table[rows].drop(columns=[table.columns[ids], *aside])).dropna(axis=1, how="all")
    if left_out := [name for at, name in enumerate(table.columns) if at > ids and name not in kept]:
        note(f"Left out the reference's columns without β: {listing(left_out)}.")
    return kept.set_axis(plain_cpg_ids(texts[ids][rows]))


def _has_beta(column: pd.Series) -> bool:
    """Numbers already, some between 0 and 1: a cell type's, whatever its name."""
    return column.dtype == float and bool(((values := column.to_numpy()) * (1 - values) > 0).any())
