"""What a clock is trained and tried on: one cohort or several, their fractions, and the CpGs in play."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.analysis.combine import Member, combine
from ctsdask.analysis.fractions import Fractions, FractionsLike, resolve_fractions
from ctsdask.analysis.merging import Merge
from ctsdask.analysis.probes import Exclude, kept_rows
from ctsdask.catalog.annotation import probe_positions
from ctsdask.model.arrays import Positions
from ctsdask.model.cloud import is_url
from ctsdask.model.cohort import beta_of, locate
from ctsdask.model.errors import InputError
from ctsdask.model.files import exists, is_file, local
from ctsdask.model.names import as_list, counted, listing
from ctsdask.model.notes import note
from ctsdask.readers.probes import PROBE, plain_cpg_ids, read_probe_list
from ctsdask.store.cohort import open_cohort

Cohorts: TypeAlias = Member | Iterable[Member] | Mapping[str, Member]
"""A cohort or a store, several of them, or a dict that names them."""

Restriction: TypeAlias = Member | pd.Index | Iterable[Member | pd.Index] | None
"""``"450k"``, a store, a cohort, a file of probe ids, the ids, or several of those."""


def opened(cohorts: Cohorts) -> list[xr.Dataset]:
    if isinstance(cohorts, Mapping) and not isinstance(cohorts, xr.Dataset):
        return [each.assign_attrs(cohort=name) for name, cohort in cohorts.items() for each in opened(cohort)]
    if isinstance(cohorts, str | os.PathLike):
        return [open_cohort(cohorts)]
    if isinstance(cohorts, xr.Dataset | xr.DataArray | pd.DataFrame | np.ndarray) or not isinstance(cohorts, Iterable):
        beta_of(cohorts)  # type: ignore[arg-type]
        return [cohorts]  # type: ignore[list-item]
    return [each for cohort in cohorts for each in opened(cohort)]


def as_one(members: list[xr.Dataset]) -> xr.Dataset:
    return members[0] if len(members) == 1 else combine(members)


def joint_fractions(cohort: xr.Dataset, members: list[xr.Dataset], fractions: FractionsLike, merge: Merge) -> Fractions:
    """A name is looked up in each member, so that it can be that of a result saved in each store."""
    if len(members) == 1 or not isinstance(fractions, str):
        return resolve_fractions(cohort, fractions, merge)
    first, *others = (resolve_fractions(member, fractions, merge) for member in members)
    for member, other in zip(members[1:], others, strict=True):
        if set(other.table) != set(first.table):
            raise InputError(
                f"The fractions {fractions!r} are of {listing(first.table, 12)} in the first cohort, but of "
                f"{listing(other.table, 12)} in {member.attrs.get('cohort')!r}. Estimate them with one reference."
            )
    table = pd.concat([each.table for each in (first, *others)]).set_axis(cohort.indexes["sample"].astype(str))
    return replace(first, table=table, recipe=first.recipe if all(o.recipe == first.recipe for o in others) else None)


def restrictions(restrict_to: Restriction) -> list[Any]:
    """Each list that a CpG must be in. Loose ids make one list."""
    if isinstance(restrict_to, str) and (is_url(restrict_to) or not exists(restrict_to)):
        restrict_to = as_list(restrict_to)
    if isinstance(restrict_to, str | os.PathLike | xr.Dataset | pd.Index):
        return [restrict_to]
    items = [] if restrict_to is None else list(restrict_to)
    loose = [isinstance(item, str) and bool(re.fullmatch(PROBE, item, re.IGNORECASE)) for item in items]
    ids = [item for item, is_id in zip(items, loose, strict=True) if is_id]
    return [item for item, is_id in zip(items, loose, strict=True) if not is_id] + [pd.Index(ids)] * bool(ids)


def rows_in_play(cohort: xr.Dataset, exclude: Exclude, lists: list[Any]) -> Positions:
    """The rows that are not excluded, and are in all the ``lists``."""
    kept = kept_rows(cohort, exclude)
    rows = everywhere = np.arange(cohort.sizes["cpg"]) if kept is None else kept
    for listed in lists:
        everywhere = everywhere[np.isin(everywhere, locate(cohort, _ids(listed).unique()), kind="table")]
    if not everywhere.size:
        raise InputError(
            f"None of the {counted(len(rows), 'CpG')} is in all the cohorts and lists that the clock must suit. "
            "Check --restrict-to, and that the cohorts have the same kind of ids."
        )
    if len(everywhere) < len(rows):
        note(f"{len(everywhere):,} of {counted(len(rows), 'CpG')} are in all that the clock must suit.")
    return everywhere


def _ids(source: Any) -> pd.Index:
    if isinstance(source, xr.Dataset):
        return source.indexes["cpg"]
    if isinstance(source, pd.Index):
        return plain_cpg_ids(source).append(source.astype(str))
    if isinstance(source, str) and source.casefold() == "450k":
        return probe_positions().index
    if is_file(source):
        return read_probe_list(local(source))
    if not exists(source):
        raise InputError(
            "--restrict-to takes 450k, a store, or a file of probe ids such as an array's manifest; "
            f"{str(source)!r} is none of those."
        )
    return open_cohort(source).indexes["cpg"]
