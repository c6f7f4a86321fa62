"""Effects from wherever the user has them: Datasets, results in stores, summary files and tables."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError, within
from ctsdask.core.names import Names, as_list, listing, suggestion
from ctsdask.core.provenance import fingerprint
from ctsdask.engine.scheduler import on_threads, thread_count
from ctsdask.engine.source import source_of, values_token
from ctsdask.files.location import Location
from ctsdask.files.paths import absolute
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.effects import with_chosen_dimensions
from ctsdask.store.records import Record, current_records, find_record
from ctsdask.store.results import open_result
from ctsdask.store.root import is_store, read_root

EffectsLike: TypeAlias = xr.Dataset | pd.DataFrame | str | os.PathLike[str]
SeveralEffects: TypeAlias = EffectsLike | Iterable[EffectsLike] | Mapping[str, EffectsLike]
"""A dict gives the cohorts other names."""


def _named_items(given: Any) -> list[tuple[str | None, Any]]:
    """One input, a list or a dict of them, each with any name that the user gave it."""
    if isinstance(given, xr.Dataset | pd.DataFrame | str | os.PathLike) or not isinstance(given, Iterable):
        return [(None, given)]
    items = (
        [(str(name), item) for name, item in given.items()]
        if isinstance(given, Mapping)
        else [(None, item) for item in given]
    )
    if not items:
        raise InputError("The list of inputs is empty. Give results, stores or tables.")
    return items  # type: ignore[return-value]


def open_effects(
    given: SeveralEffects,
    result: Names = None,
    label: str | None = None,
    *,
    for_hits: bool = False,
    preferring: tuple[str, ...] = (),
) -> Iterator[xr.Dataset]:
    """A few at a time, so that the caller need not hold every cohort's list of CpGs.

    ``result`` names what to take from the stores, and ``label`` a column to keep from the tables. With no name, a
    store's one result is taken, or its one result of the functions in ``preferring``. A caller that is only after
    hits takes results of ``pinpoint`` too.
    """
    items = _named_items(given)
    places = [absolute(item) if isinstance(item, str | os.PathLike) else id(item) for _, item in items]
    if twice := [items[at] for at, place in enumerate(places) if place in places[:at]]:
        what = Path(twice[0][1]).name if isinstance(twice[0][1], str | os.PathLike) else "One input"
        raise InputError(
            f"{what} is given twice, so its samples would count twice. Give it once; "
            "--result A,B takes two results from one store."
        )
    results = _result_names([item for _, item in items if is_store(item)], as_list(result), for_hits, preferring)
    jobs = [
        partial(copy_context().run, _opened, name, item, saved, label)
        for name, item in items
        for saved in (results[item] if is_store(item) else [None])
    ]
    for start in range(0, len(jobs), step := min(thread_count(), 4)):
        for effects in on_threads(list(jobs[start : start + step])):
            about = describe(effects)
            if not for_hits and about.kind == "pinpointed":
                raise InputError(
                    f"{about.known_as} is a result of pinpoint, whose effects have already borrowed from each other. "
                    "Give the result of celldmc that it was made from, and run pinpoint last."
                )
            if about.kind == "regions":
                raise InputError(
                    f"{about.known_as} is a result of regions, which differ from one cohort to the next. Give the "
                    "result by CpG that it was made from, and run regions last."
                )
            yield effects


def one_effects(given: EffectsLike, result: Names = None, **choice: Any) -> xr.Dataset:
    first, *others = open_effects(given, result, **choice)
    if others:
        raise InputError("This takes one result at a time. Give one.")
    return first


def effects_fingerprint(effects: xr.Dataset) -> str:
    """Attributes survive subsetting and masking, so the provenance stands for a result only as it was stored."""
    about = describe(effects)
    if about.saved and about.fingerprint and source_of(effects["estimate"]):
        return about.fingerprint
    labels = {str(dim): list(map(str, index)) for dim, index in effects.indexes.items() if dim != "cpg"}
    return fingerprint([labels, *(values_token(effects[name]) for name in ("estimate", "se", "df") if name in effects)])


def common_name(results: list[Description]) -> str | None:
    """For default names: that of the analysis which all the results are of; or else their phenotype, with a hash."""
    ours = [about for about in results if about.outcome]
    if not ours or (ours[0].name and all(about.name == ours[0].name for about in ours)):
        return ours[0].name if ours else None
    models = [[about.name, about.outcome, about.covariates, about.panel] for about in ours]
    return f"{ours[0].phenotype}-{fingerprint(models)[:6]}"


def _result_names(
    stores: list[Any], wanted: list[str], for_hits: bool, preferring: tuple[str, ...]
) -> dict[Any, list[str]]:
    saved: dict[Any, dict[str, Record]] = {}
    kinds = ("effects", "pinpointed") if for_hits or wanted else ("effects",)
    for store in stores:
        read_root(location := Location.of(store))
        saved[store] = {
            name: record for name, record in current_records(location).items() if record["attrs"].get("kind") in kinds
        }
        if not saved[store]:
            raise InputError(f"{Location.of(store)} has no saved effects. Run celldmc, ewas or associate on it first.")
    if not wanted:
        found = {store: _made_by(records, preferring) or list(records) for store, records in saved.items()}
        for store, names in found.items():
            if len(names) > 1:
                raise InputError(
                    f"{Location.of(store)} has several results: {listing(sorted(names), 12)}. Choose one with --result."
                )
        return found
    if not stores:
        raise InputError("--result names a result in a store, and no input is a store. Leave it out.")
    matches = {}
    for store, records in saved.items():
        with within(str(Location.of(store))):
            matches[store] = {name: find_record(records, name) for name in wanted}
    missed = [(stores[0], name) for name in wanted if not any(each[name] for each in matches.values())]
    missed += [(store, wanted[0]) for store, each in matches.items() if not any(each.values())]
    if missed:
        store, name = missed[0]
        raise InputError(f"{Location.of(store)} has no result {name!r}. {suggestion(name, sorted(saved[store]))}")
    return {store: list(dict.fromkeys(r["name"] for r in each.values() if r)) for store, each in matches.items()}


def _made_by(records: dict[str, Record], functions: tuple[str, ...]) -> list[str]:
    return [name for name, each in records.items() if each["attrs"].get("provenance", {}).get("function") in functions]


def _opened(name: str | None, item: Any, saved: str | None, label: str | None) -> xr.Dataset:
    if saved is not None:
        effects = open_result(item, saved)
        if sampling := describe(effects).sampling:  # The store may have moved.
            effects = effects.assign_attrs(sampling=sampling | {"store": os.fspath(item)})
    elif isinstance(item, pd.DataFrame | str | os.PathLike):
        from ctsdask.readers.effects import read_effects
        from ctsdask.readers.summaries import is_summary, read_summary

        summary = not isinstance(item, pd.DataFrame) and is_summary(item)
        effects = read_summary(item) if summary else read_effects(item, label)
    elif isinstance(item, xr.Dataset) and "estimate" in item and "se" in item:
        effects = item.copy()
    else:
        raise InputError(
            f"Expected effects (from celldmc, ewas or associate), a store or a table, not this {type(item).__name__}"
            f"{' without estimate and se' if isinstance(item, xr.Dataset) else ''}."
        )
    if "subgroup" in effects["estimate"].dims:
        effects = effects.isel(subgroup=0, drop=True)  # all the cohorts
    if "cohort" in effects.dims and "cohort" not in effects["estimate"].dims:
        effects = effects.drop_dims("cohort")  # those that were pooled
    effects = with_chosen_dimensions(effects)
    if unlabelled := [dim for dim in effects["estimate"].dims if dim not in effects.indexes or not effects.sizes[dim]]:
        raise InputError(
            f"The effects are empty along {listing(unlabelled)}, or have no labels there. Check how they were made."
        )
    return effects if name is None else effects.assign_attrs(cohort=name)
