"""Which samples a clock was trained on.

A clock file names nobody. It knows a training cohort by its store's id, or by a hash of its whole list of people. Where
only some of a cohort's samples were used, it also holds one bit for each, encrypted with a key that is made from all
that cohort's ids and some of its β. So only someone who has the cohort can read them.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Mask, Positions
from ctsdask.core.cpgs import locate
from ctsdask.core.errors import StoreError
from ctsdask.engine.blocks import read_rows
from ctsdask.inputs.fingerprints import is_as_stored
from ctsdask.inputs.people import people_by_member
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import beta_of
from ctsdask.kinds.description import describe
from ctsdask.store.cohort import open_cohort

_KEY_CPGS = 4  # the clock's first
_LEAST_KEY_VALUES = 20  # distinct ones; a key of fewer might be guessed
_TAG_BYTES = 16


def people_hashes(cohort: xr.Dataset) -> list[str]:
    """What a clock file keeps, by which to recognise each of its training cohorts."""
    return [found for people, _ in people_by_member(cohort) if (found := people.hash_for_clocks())]


def sealed_samples(clock: Clock, members: list[xr.Dataset], used: Positions) -> dict[str, Any]:
    """For the clock's record: which samples it learnt from. ``used`` counts through the ``members`` in turn."""
    starts = np.cumsum([0, *(member.sizes["sample"] for member in members)])
    trained: dict[str, tuple[Any, Any]] = {}
    for member, start in zip(members, starts, strict=False):
        own, whole = used[(used >= start) & (used < start + member.sizes["sample"])] - start, _whole(member)
        if len(own) < whole.sizes["sample"]:
            for tag, pad, ids in _keys(clock, whole):
                # Two members can be parts of one store.
                trained[tag] = pad, ids.isin(member.indexes["sample"][own]) | trained.get(tag, (pad, False))[1]
    sealed = {tag: (np.packbits(bits) ^ pad).tobytes().hex() for tag, (pad, bits) in trained.items()}
    return {"sealed_samples": sealed} if sealed else {}


def seen_by(clock: Clock, cohort: xr.Dataset) -> Mask:
    """By sample: whether the clock was trained on it; or where that cannot be read, on others of its cohort."""
    record, seen = (clock.provenance or {}).get("trained_on"), np.zeros(cohort.sizes["sample"], bool)
    if not record:
        return seen
    stores = {each.get("cohort_id") for each in record.get("cohorts", [])}
    for people, samples in people_by_member(cohort):
        seen[samples] = people.hash_for_clocks() in record.get("people", []) or not stores.isdisjoint(people.stores)
    sealed = record.get("sealed_samples")
    for tag, pad, ids in _keys(clock, _whole(cohort)) if sealed and seen.any() else ():
        with suppress(KeyError, TypeError, ValueError):  # It is of another cohort, or has been edited.
            bits = np.unpackbits(np.frombuffer(bytes.fromhex(sealed[tag]), np.uint8) ^ pad)
            places = ids.get_indexer(cohort.indexes["sample"])
            seen[places >= 0] = bits[places[places >= 0]]
    return seen


def _whole(cohort: xr.Dataset) -> xr.Dataset:
    """The stored cohort that this one was cut from, if that is at hand; else this one."""
    about = describe(cohort)
    if about.store and not is_as_stored(cohort):
        with suppress(StoreError):
            stored = open_cohort(about.store)
            has_all = cohort.indexes["sample"].isin(stored.indexes["sample"]).all()
            if describe(stored).cohort_id == about.cohort_id and has_all:
                return stored
    return cohort


def _keys(clock: Clock, cohort: xr.Dataset) -> Iterator[tuple[str, np.ndarray, pd.Index]]:
    """For each cohort that was combined: a tag to know it by, the bytes that hide its bits, and those bits' samples."""
    beta = read_rows(beta_of(cohort), locate(cohort, pd.Index(clock.cpgs[:_KEY_CPGS])))
    for people, samples in people_by_member(cohort):
        ids = np.array(list(people.ages))
        ordered = samples[ids.argsort()]
        values = np.nan_to_num(beta[:, ordered], nan=-1).astype("<f4")
        if len(np.unique(values)) >= _LEAST_KEY_VALUES:
            known = json.dumps([(clock.provenance or {}).get("fingerprint"), sorted(ids)]).encode()
            stream = hashlib.shake_256(known + values.tobytes()).digest(_TAG_BYTES + (len(ids) + 7) // 8)
            pad = np.frombuffer(stream[_TAG_BYTES:], np.uint8)
            yield stream[:_TAG_BYTES].hex(), pad, cohort.indexes["sample"][ordered]


def seen_in(ages: xr.Dataset, clocks: pd.Index, samples: pd.Index) -> Mask:
    """Whether each clock was trained on each sample (clock × sample), as ``predict`` has recorded it."""
    about = describe(ages)
    seen = np.outer(clocks.isin(about.trained_here), np.ones(len(samples), bool))
    for clock, own in about.trained_samples.items():
        seen[clocks == clock] = samples.isin(own)
    return seen
