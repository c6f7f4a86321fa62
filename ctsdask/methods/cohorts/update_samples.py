"""Attaching or correcting a store's sample sheet."""

from collections.abc import Mapping, Sequence

import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, find_name, listing
from ctsdask.core.notes import collecting, note
from ctsdask.files.location import Location, StorePath
from ctsdask.kinds.cohort import opened_sheet
from ctsdask.readers.cells import as_text
from ctsdask.readers.samples.keys import plain_name
from ctsdask.readers.samples.sheets import SheetCells, SheetOptions, SheetSource, overlaid, read_sheet
from ctsdask.store import sheet as sheets
from ctsdask.store.cohort import open_cohort
from ctsdask.store.root import read_root


def update_samples(
    store: StorePath,
    samples: SheetSource | Sequence[SheetSource] | None = None,
    *,
    id_column: str | None = None,
    age_column: str | None = None,
    sex_column: str | None = None,
    sex_codes: str | Mapping[str, str] | None = None,
    quiet: bool = False,
) -> xr.Dataset:
    """Add or correct columns of the sample sheet, and open the cohort. β is not rewritten.

    Parameters
    ----------
    store
        The folder or URL of a store.
    samples
        A sheet, as for ``ingest``. Its cells replace the stored ones, and an empty cell makes a value missing.
        Samples and columns that it lacks stay as they are. Without it, the stored sheet is read again, with
        any of the options below.
    id_column, age_column, sex_column, sex_codes
        As for ``ingest``.
    quiet
        Show no notes.

    Returns
    -------
    The cohort, as from ``open_cohort``. Saved results that used a changed column show as stale in ``info``.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> import pandas as pd
    >>> sheet = pd.DataFrame({"sample": cohort.indexes["sample"], "smoker": ["yes", "no"] * 20})
    >>> "smoker" in cts.update_samples("cohort.zarr", sheet).coords
    True
    """
    location = Location.of(store)
    old = sheets.read_sheet(location, read_root(location))
    options = SheetOptions(id_column, age_column, sex_column, sex_codes)
    with collecting(quiet):
        if samples is None:
            table, readings = options.harmonise(old)
        else:
            read = read_sheet(SheetCells.read(samples), old.index, options, partial=True)
            table, readings = read.table, read.readings
        # An export has the columns under the names that they open as.
        stored = dict(zip(opened_sheet(old).columns, old.columns, strict=True))
        table = table.rename(columns=lambda name: stored.get(find_name(name, stored) or name, name))
        # Where the store has 'diagnosis:ch1', a correction reaches that as well as 'diagnosis'.
        decorated = [name for name in old if name not in table and plain_name(name) in table and samples is not None]
        table = table.assign(**{name: table[plain_name(name)] for name in decorated})
        columns = {name: _like(old.get(name), column) for name, column in table.items()}
        new = overlaid(old, pd.DataFrame(columns, table.index))
        added = [name for name in new if name not in old]
        changes = {name: said for name in old if (said := _change(old[name], new[name]))}
        readings += [f"Added {counted(len(added), 'column')}: {listing(added)}."] * bool(added) + [*changes.values()]
        if added or changes:
            sheets.revise_sheet(store, new[[*changes, *added]], readings, sources=[samples])
        else:
            readings.append("The store has all these values already.")
        for line in readings:
            note(line)
    return open_cohort(store)


def _like(old: pd.Series | None, new: pd.Series) -> pd.Series:
    """Text files have no types for truth values and dates; a stored column of those stays one where it can."""
    if old is None or old.dtype.kind not in "bM":
        return new
    if old.dtype.kind == "b":
        read = as_text(new).str.lower().map({"true": True, "false": False}).dropna().astype(bool)
    else:
        read = pd.to_datetime(as_text(new), format="ISO8601", errors="coerce", utc=True).dt.tz_convert(old.dt.tz)
    return read if read.count() == new.count() else new


def _change(old: pd.Series, new: pd.Series) -> str | None:
    before, after = as_text(old).fillna(""), as_text(new).fillna("")
    changed = new.index[before != after]
    if not len(changed):
        return None
    first = changed[0]
    example = f"{first!r} from {before[first] or 'missing'} to {after[first] or 'missing'}"
    return f"Changed {old.name!r} in {counted(len(changed), 'sample')}: {example}{', and so on' * (len(changed) > 1)}."
