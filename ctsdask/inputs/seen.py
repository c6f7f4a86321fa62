"""Which samples are of a cohort that a clock was trained on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Mask, Positions
from ctsdask.core.provenance import fingerprint
from ctsdask.inputs.columns import recorded_age
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import STORED_COHORT, cohort_ids, sample_sheet

LEAST_AGES = 4
"""Distinct ones, which ids such as S1 must have in common to be the same people."""


def people_hashes(cohort: xr.Dataset) -> list[str]:
    """Of each member's whole list of ids and ages, which stays the same when its files are ingested again."""
    return [people for _, people, _ in _members(cohort) if people]


def seen_by(clock: Clock, cohort: xr.Dataset) -> Mask:
    record, seen = (clock.provenance or {}).get("trained_on"), np.zeros(cohort.sizes["sample"], bool)
    if record:
        stores = {each.get("cohort_id") for each in record.get("cohorts", [])}
        for ids, people, samples in _members(cohort):
            seen[samples] = people in record.get("people", []) or not stores.isdisjoint(ids)
    return seen


def seen_in(ages: xr.Dataset, clocks: pd.Index, samples: pd.Index) -> Mask:
    """clock × sample, from the attributes that ``predict`` leaves."""
    seen = np.outer(clocks.isin(ages.attrs.get("trained_here", [])), np.ones(len(samples), bool))
    for clock, own in ages.attrs.get("trained_samples", {}).items():
        seen[clocks == clock] = samples.isin(own)
    return seen


def _members(cohort: xr.Dataset) -> Iterator[tuple[list[str], str | None, Positions]]:
    """The store ids, hash of people and samples of each cohort that was combined, or else of the whole."""
    sheet, known = sample_sheet(cohort), cohort.attrs.get("member_ids", {})
    column = next((name for name in ("cohort", STORED_COHORT) if name in sheet), None)
    groups = sheet.groupby(column).indices if column else {"": np.arange(len(sheet))}
    ages = recorded_age(sheet)
    for label, samples in groups.items():
        aged = samples[np.isfinite(ages[samples])]
        people = sorted(zip(sheet.index[aged].str.removeprefix(f"{label}:"), ages[aged].tolist(), strict=True))
        telling = len(set(ages[aged])) >= LEAST_AGES
        yield known.get(label, cohort_ids(cohort.attrs)), fingerprint(people) if telling else None, samples
