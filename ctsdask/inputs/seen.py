"""Which samples are of a cohort that a clock was trained on."""

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Mask
from ctsdask.inputs.people import people_by_member
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.description import describe


def people_hashes(cohort: xr.Dataset) -> list[str]:
    """What a clock file keeps, by which to recognise each of its training cohorts."""
    return [found for people, _ in people_by_member(cohort) if (found := people.hash_for_clocks())]


def seen_by(clock: Clock, cohort: xr.Dataset) -> Mask:
    """By sample: whether it is of a store, or of a list of people, that the clock was trained on."""
    record, seen = (clock.provenance or {}).get("trained_on"), np.zeros(cohort.sizes["sample"], bool)
    if record:
        stores = {each.get("cohort_id") for each in record.get("cohorts", [])}
        for people, samples in people_by_member(cohort):
            seen[samples] = people.hash_for_clocks() in record.get("people", []) or not stores.isdisjoint(people.stores)
    return seen


def seen_in(ages: xr.Dataset, clocks: pd.Index, samples: pd.Index) -> Mask:
    """Whether each clock was trained on each sample's cohort (clock × sample), as ``predict`` has recorded it."""
    about = describe(ages)
    seen = np.outer(clocks.isin(about.trained_here), np.ones(len(samples), bool))
    for clock, own in about.trained_samples.items():
        seen[clocks == clock] = samples.isin(own)
    return seen
