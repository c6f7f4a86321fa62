"""The CpGs to look into, and the background that they were chosen from."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.cpgs import places_in
from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import Names, counted, listing
from ctsdask.core.notes import note
from ctsdask.core.provenance import ids_fingerprint
from ctsdask.files.paths import exists
from ctsdask.inputs.effects import EffectsLike, one_effects
from ctsdask.inputs.hits import Hits, hits_of
from ctsdask.inputs.probes import PROBE_LISTS, probe_ids
from ctsdask.kernels.overlaps import HYPER, HYPO, TESTED, UNTESTED
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.description import describe
from ctsdask.methods.enrichment.sets import as_clock
from ctsdask.readers.columns import table_name
from ctsdask.readers.effects import has_effects
from ctsdask.store.root import is_store

QueryLike: TypeAlias = EffectsLike | Clock | Iterable[str]
Background: TypeAlias = str | os.PathLike[str] | xr.Dataset | Iterable[str] | None

_REMEDY = "Give --background: a store, a list or manifest of probes, or 450k, epic, epicv2 or msa."


@dataclass(frozen=True)
class Query:
    hits: Hits
    name: str
    signed: bool = True
    clock: Clock | None = None
    effects: xr.Dataset | None = None


def open_query(query: QueryLike, result: str | None, cell_type: Names, fdr: float) -> Query:
    given: Any = query
    is_file = isinstance(given, str | os.PathLike | pd.DataFrame) and not is_store(given)
    clock = as_clock(given)
    if is_store(given) or isinstance(given, xr.Dataset) or (is_file and not clock and has_effects(given)):
        effects = one_effects(given, result, for_hits=True)
        name = describe(effects).known_as or "effects"
        return Query(hits_of(effects, fdr, cell_type), name, effects=effects)
    if result or cell_type:
        raise InputError("--result and --cell-type choose among a result's hits, and the query is a clock or a list.")
    if clock is not None:
        weights = np.array(clock.weights)
        states = np.where(weights > 0, HYPER, HYPO).astype(np.int8)[weights != 0, None]
        return Query(Hits(pd.Index(clock.cpgs, dtype="str")[weights != 0], states, {}), clock.name, clock=clock)
    cpgs, name = probe_ids(given, "The query"), table_name(given) if is_file else "list"
    note(f"The query is a list of {counted(len(cpgs), 'CpG')}.")
    return Query(Hits(cpgs, np.full((len(cpgs), 1), HYPER, np.int8), {}), name, signed=False)


def on_background(query: Query, background: Background) -> Hits:
    """The query among all the CpGs that could have been in it."""
    hits, clock = query.hits, query.clock
    if background is None and query.effects is not None:
        if not describe(query.effects).outcome:
            note(
                f"The background is the {counted(len(hits.cpgs), 'CpG')} of {query.name}, which must be all that "
                "were tested."
            )
        return hits
    if background is None and clock is None:
        raise InputError(
            f"A list does not say which CpGs it was chosen from, and the result depends on that. {_REMEDY}"
        )
    cpgs = _trainable(clock) if background is None and clock is not None else _background(background)
    trained_on = (clock.provenance or {}).get("trained_on") if clock else None
    if trained_on and trained_on["cpg_hash"] != ids_fingerprint(cpgs):
        note(
            f"{query.name} was chosen from {counted(trained_on['cpgs'], 'CpG')}, which are not the background's "
            f"{len(cpgs):,}."
        )

    inside, any_hit = places_in(cpgs, hits.cpgs) >= 0, (hits.states >= HYPER).any(axis=1)
    if any_hit.any() and not (any_hit & inside).any():
        raise InputError(
            f"None of the query's CpGs, such as {listing(hits.cpgs[any_hit], 3)}, is in the background. {_REMEDY}"
        )
    if lost := int((any_hit & ~inside).sum()):
        note(f"Left out {lost:,} of the query's {counted(int(any_hit.sum()), 'CpG')}, which the background lacks.")
    if query.effects is not None and describe(query.effects).outcome:
        return replace(hits, states=np.where(inside[:, None], hits.states, np.int8(UNTESTED)))
    # A table from elsewhere may hold only the hits, so there the background stands for what was tested.
    rows = places_in(hits.cpgs, cpgs)
    states = np.vstack([hits.states, np.full((1, hits.states.shape[1]), TESTED, np.int8)])[rows]
    return replace(hits, cpgs=cpgs, states=np.maximum(states, TESTED))


def _trainable(clock: Clock) -> pd.Index:
    if trained_on := (clock.provenance or {}).get("trained_on"):
        cohorts = listing(each.get("cohort") for each in trained_on["cohorts"])
        raise InputError(f"{clock.name} was chosen from the CpGs of {cohorts}. Give that store as --background.")
    origin = f"was chosen from the {clock.array} array" if clock.array else "does not say what it was chosen from"
    needed = f"{clock.name} {origin}. Give --background that array's manifest, or a store of it."
    if (array := str(clock.array).casefold().replace(" ", "")) not in PROBE_LISTS:
        raise InputError(needed)
    try:
        return _background(array)
    except DownloadError as error:
        raise InputError(f"{needed}\n{error}") from error


def _background(source: Any) -> pd.Index:
    if isinstance(source, str) and source.casefold() in PROBE_LISTS and not exists(source):
        note(f"The background is {PROBE_LISTS[source.casefold()]}.")
    return probe_ids(source, "--background")
