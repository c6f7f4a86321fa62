"""What a clock is trained and tried on: one cohort or several, their fractions, and the CpGs in play."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.cpgs import locate
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted, listing
from ctsdask.core.notes import note
from ctsdask.core.options import Exclude
from ctsdask.files.cloud import is_url
from ctsdask.files.paths import exists
from ctsdask.inputs.cohorts import Member
from ctsdask.inputs.probes import kept_rows, probe_ids
from ctsdask.kinds.cohort import beta_of
from ctsdask.kinds.description import describe
from ctsdask.methods.cell_types.analyses import Merge
from ctsdask.methods.cell_types.fractions import Fractions, FractionsLike, resolve_fractions
from ctsdask.methods.cohorts.combine import combine
from ctsdask.readers.probes import is_probe

Restriction: TypeAlias = Member | pd.Index | Iterable[Member | pd.Index] | None
"""An array such as ``"450k"``, a store, a cohort, a file of probe ids, the ids, or several of those."""


def as_one(members: list[xr.Dataset]) -> xr.Dataset:
    beta_of(members[0])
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
                f"{listing(other.table, 12)} in {describe(member).cohort!r}. Estimate them with one reference."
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
    loose = [isinstance(item, str) and is_probe(item) for item in items]
    ids = [item for item, is_id in zip(items, loose, strict=True) if is_id]
    return [item for item, is_id in zip(items, loose, strict=True) if not is_id] + [pd.Index(ids)] * bool(ids)


def rows_in_play(cohort: xr.Dataset, exclude: Exclude, lists: list[Any]) -> Positions:
    """The rows that are not excluded, and are in all the ``lists``."""
    kept = kept_rows(cohort, exclude)
    rows = everywhere = np.arange(cohort.sizes["cpg"]) if kept is None else kept
    for listed in lists:
        everywhere = everywhere[np.isin(everywhere, locate(cohort, probe_ids(listed, "--restrict-to")), kind="table")]
    if not everywhere.size:
        raise InputError(
            f"None of the {counted(len(rows), 'CpG')} is in all the cohorts and lists that the clock must suit. "
            "Check --restrict-to, and that the cohorts have the same kind of ids."
        )
    if len(everywhere) < len(rows):
        note(f"{len(everywhere):,} of {counted(len(rows), 'CpG')} are in all that the clock must suit.")
    return everywhere
