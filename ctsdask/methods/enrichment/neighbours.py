"""Where the background's CpGs lie, so that neighbours count once."""

import os
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betainc

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import places_in
from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import counted
from ctsdask.core.notes import note
from ctsdask.engine.scheduler import on_threads
from ctsdask.files.paths import is_file
from ctsdask.inputs import annotation as annotations
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import HYPER, TESTED
from ctsdask.kernels.shared_regions import Shared, shared_regions
from ctsdask.methods.enrichment.genome import RUN_GAP, TableLike, genome_places
from ctsdask.methods.enrichment.query import Background
from ctsdask.methods.enrichment.sets import CpgSets
from ctsdask.store.cohort import open_cohort
from ctsdask.store.root import is_store

_LEAST_PLACED = 0.25  # Where only the 450K array's annotation is at hand, it has about half of EPIC's probes.
_REMEDY = "--annotation takes your array's manifest."


def find_places(
    hits: Hits, annotation: TableLike | None, effects: xr.Dataset | None, background: Background
) -> Positions | None:
    """Each CpG's place along the genome, or −1. None, with the reason in a note, where too few have one."""
    published = "so the classic test is used, in which many hits in one region overstate the evidence"
    try:
        own = _own_positions(hits.cpgs, effects, background) if annotation is None else None
        places = genome_places(annotations.places(hits.cpgs, annotation)) if own is None else own
    except DownloadError as error:
        note(f"The CpGs' positions are not at hand, {published}. {_REMEDY} {error}")
        return None

    tested, found = ((hits.states >= state).any(axis=1) for state in (TESTED, HYPER))
    total, placed = int(tested.sum()), int((tested & (places >= 0)).sum())
    if placed < max(_LEAST_PLACED * total, 1):
        few = f"Only {placed:,} of the background's {counted(total, 'CpG')} have a known position"
        if annotation is not None:
            raise InputError(f"{few} in --annotation. Give the manifest of their array, or add --classic.")
        note(f"{few}, {published}. {_REMEDY}")
        return None
    if placed < total:
        note(
            f"p leaves out {total - placed:,} of the background's {counted(total, 'CpG')}, with "
            f"{counted(int((found & (places < 0)).sum()), 'hit')} among them, whose neighbours are not known. {_REMEDY}"
        )
    return places


def annotated(effects: xr.Dataset | None, background: Any) -> xr.Dataset | None:
    """The background, or else the result, if it came with its CpGs' positions or genes."""
    sources = (open_cohort(background) if is_store(background) else background, effects)
    return next(
        (each for each in sources if isinstance(each, xr.Dataset) and {"position", "gene"} & {*each.coords}), None
    )


def _own_positions(cpgs: pd.Index, effects: xr.Dataset | None, background: Any) -> Positions | None:
    """The CpGs' places, if any came with the background or the result."""
    source = annotated(effects, background)
    if source is not None and {"chromosome", "position"} <= set(source.coords):
        return np.append(genome_places(annotations.places(source)), -1)[places_in(source.indexes["cpg"], cpgs)]
    if isinstance(background, str | os.PathLike) and is_file(background):
        with suppress(InputError):  # It is a plain list, and no manifest.
            return genome_places(annotations.places(cpgs, background))
    return None


def count_regions(hits: Hits, sets: CpgSets, places: Positions) -> Shared:
    """The overlap of each query with each set, counted in regions. Each field is query × set."""
    rows = np.flatnonzero(places >= 0)
    rows = rows[np.argsort(places[rows])]
    starts, ends = sets.spans(hits.cpgs)
    count = partial(shared_regions, places[rows], (starts[rows], ends[rows]), sets.members, len(sets.table))
    by_query = on_threads([partial(count, states[rows]) for states in hits.states.T])
    return Shared(*map(np.array, zip(*by_query, strict=True)))


def run_share_p(hits: Hits, sets: CpgSets, places: Positions, chance: Floats) -> Floats:
    """query × set: the greater p of two binomial tests, in which each run of hits counts by its share in the set.

    In one the runs weigh the same. In the other they weigh by their CpGs, and are as many trials as that is worth.
    """
    p = np.zeros(chance.shape)
    for query, states in enumerate(hits.states.T):
        rows = np.flatnonzero((states >= HYPER) & (places >= 0))
        rows = rows[np.argsort(places[rows])]
        run = np.cumsum(np.diff(places[rows], prepend=places[rows[:1]]) > RUN_GAP)
        sizes = np.bincount(run)
        worth = sizes.sum() / max((sizes**2).sum(), 1)
        for weights in (1 / sizes[run], np.full(len(run), worth)):
            trials, shares = weights.sum(), sets.totals(hits.cpgs[rows], weights)
            tail = betainc(shares, np.maximum(trials - shares, 0) + 1, chance[query])
            p[query] = np.maximum(p[query], np.where(shares > 0, tail, 1))
    return p
