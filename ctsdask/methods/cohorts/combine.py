"""Several cohorts as one."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, distinct_names, listing
from ctsdask.core.notes import note
from ctsdask.core.provenance import fingerprint
from ctsdask.engine.joined import side_by_side
from ctsdask.inputs.cohorts import Cohorts, opened
from ctsdask.inputs.donors import names_donors
from ctsdask.inputs.people import people_by_member
from ctsdask.kinds.cohort import beta_of, cohort_name, coords_table, find_column, make_cohort, sample_sheet
from ctsdask.kinds.description import Description, describe
from ctsdask.readers.probes import plain_ids
from ctsdask.readers.samples.sheets import stacked


def combine(*cohorts: Cohorts) -> xr.Dataset:
    """Join cohorts lazily, on the CpGs that they all have. 450K, EPIC and EPIC v2 join by plain CpG id.

    Parameters
    ----------
    cohorts
        Cohorts or stores, or a list of them, or a dict that gives them other names.

    Returns
    -------
    A cohort with all their samples and sheet columns, and by sample ``cohort`` and, where known, ``tissue``.
    Its attribute ``members`` lists the members' ids. If a sample id occurs in two, all become ``cohort:id``.

    Examples
    --------
    >>> both = cts.combine({"first": cts.simulate(500, 40), "second": cts.simulate(500, 60, seed=1)})
    >>> both["beta"].shape
    (500, 100)
    """
    given = opened(cohorts)
    members = dict(zip(distinct_names(map(cohort_name, given)), given, strict=True))
    betas = [beta_of(member) for member in members.values()]
    cpgs, rows = _shared(members)
    annotation = pd.DataFrame(index=pd.Index(cpgs, dtype="str"))
    for member, own in zip(members.values(), rows, strict=True):
        known = coords_table(member.drop_vars(annotation.columns, errors="ignore"), "cpg")
        if len(known.columns):
            annotation = annotation.assign(**known.iloc[own].set_axis(annotation.index))
    sheet = _sheet(members)
    ids: list[str] = []
    member_ids: dict[str, list[str]] = {}
    for name, its in zip(members, map(describe, given), strict=True):
        ids += its.cohort_ids
        member_ids |= its.member_ids or {name: its.cohort_ids}
    about = Description(
        kind="cohort",
        cohort="+".join(members),
        cohort_id=fingerprint(ids),
        members=list(dict.fromkeys(ids)),
        member_ids=member_ids,
        tissue=sheet["tissue"].iloc[0] if "tissue" in sheet and sheet["tissue"].nunique(dropna=False) == 1 else None,
    )
    combined = make_cohort(side_by_side(betas, rows), annotation, sheet.drop(columns="cohort"), about.to_attrs())
    return combined.assign_coords(cohort=("sample", sheet["cohort"].to_numpy(object)))


def _shared(members: dict[str, xr.Dataset]) -> tuple[pa.Array, list[Positions]]:
    """The CpGs of all the members, sorted, and the row of each in each member."""
    lists: list[pa.Array] = []
    which = []
    for member in members.values():  # Cohorts of one array mostly have the same list.
        ids = arrow_ids(member.indexes["cpg"])
        which.append(next((at for at, known in enumerate(lists) if known.equals(ids)), len(lists)))
        lists += [ids] * (which[-1] == len(lists))
    coded = pa.concat_arrays(list(map(plain_ids, lists))).dictionary_encode()
    codes = np.split(coded.indices.to_numpy(), np.cumsum([len(ids) for ids in lists[:-1]]))
    shared = np.ones(len(coded.dictionary), bool)
    for name, at in zip(members, which, strict=True):
        counts = np.bincount(codes[at], minlength=len(shared))
        if counts.max() > 1:
            repeated = coded.dictionary.filter(counts > 1).to_pylist()
            raise InputError(f"{name!r} has CpGs more than once: {listing(repeated)}. Ingest it, which averages them.")
        shared &= counts > 0
        if not shared.any():
            raise InputError(f"{name!r} has none of the CpGs that the cohorts before it share. Leave it out.")
    chosen = np.flatnonzero(shared)
    chosen = chosen[pc.sort_indices(coded.dictionary.take(chosen)).to_numpy()]
    if not shared.all():
        note(f"The cohorts share {len(chosen):,} of their {counted(len(shared), 'CpG')}.")
    rows = []
    for own in codes:
        row_of = np.empty(len(shared), np.intp)
        row_of[own] = np.arange(len(own))
        rows.append(row_of[chosen])
    return coded.dictionary.take(chosen), [rows[at] for at in which]


def _check_apart(members: dict[str, xr.Dataset]) -> None:
    """Refuse a sample that is in two. Other samples of the same people, as of another tissue, may be combined."""
    parts = [(name, people) for name, member in members.items() for people, _ in people_by_member(member)]
    for (name, one), (other_name, other) in combinations(parts, 2):
        if name == other_name:
            continue
        if same := one.certainly_in(other):
            raise _counted_twice(same)
        if same := one.also_in(other):
            note(
                f"{listing(same, 3)} have the same ids and ages in {name!r} and {other_name!r}. If they are the same "
                "people, give both sheets a donor column, so that they count once."
            )


def _counted_twice(ids: Iterable[str]) -> InputError:
    return InputError(
        f"Samples are in more than one of the cohorts, and would count twice: {listing(ids)}. "
        "Give each cohort once, or leave them out of one with cohort.drop_sel(sample=[...])."
    )


def _sheet(members: dict[str, xr.Dataset]) -> pd.DataFrame:
    _check_apart(members)
    sheets = []
    for name, member in members.items():
        sheet = sample_sheet(member)
        sheet["cohort"] = sheet.get("cohort", name)
        column, tissue = find_column(sheet, "tissue"), describe(member).tissue
        if column or tissue:
            own = sheet.pop(column) if column else pd.Series(index=sheet.index, dtype="str")
            sheet["tissue"] = own.astype("str").fillna(tissue) if tissue else own
        sheets.append(sheet)
    joined = stacked(sheets).assign(cohort=np.concatenate([sheet["cohort"] for sheet in sheets]))
    ids = joined.index
    if ids.has_duplicates:
        labelled = pd.Index(joined["cohort"].astype("str").to_numpy(object) + ":" + ids)
        if labelled.has_duplicates:
            raise _counted_twice(ids[labelled.duplicated()].unique())
        note(f"Sample ids such as {ids[ids.duplicated()][0]!r} are in several cohorts, so all are now COHORT:ID.")
        joined.index = labelled
    for donor in filter(names_donors, joined):
        if joined.groupby(donor)["cohort"].nunique().max() > 1:
            note(f"Samples of different cohorts that have the same {donor!r} count as one person's.")
    return joined
