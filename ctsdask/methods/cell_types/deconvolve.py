"""Estimating the cell fractions of each sample from a reference."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.references import REFERENCES, Reference, Split, load_reference
from ctsdask.catalog.tissues import note_other_tissue
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, choose, counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.fingerprints import cohort_inputs, kept_fingerprint, variant
from ctsdask.inputs.probes import kept_rows
from ctsdask.inputs.samples import select
from ctsdask.kinds.cohort import beta_of
from ctsdask.kinds.description import Description
from ctsdask.kinds.scores import scores_of
from ctsdask.methods.cell_types.layers import Layer, fit_layers
from ctsdask.methods.cell_types.merging import merged, merges_of

ReferenceLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame


_LOW_COVERAGE = 0.5
_NO_WEIGHT = 5e-5  # what HiBED's rounding makes 0


def estimate_fractions(cohort: xr.Dataset, options: Options) -> xr.Dataset:
    """The work of ``deconvolve``."""
    beta_of(cohort)
    selection = select(cohort, options.where)
    loaded = _with_splits(load_reference(options.reference), options.split)
    method = options.method or loaded.method
    if options.sum_to_one and method != "cp":
        raise InputError(f"--sum-to-one is for --method cp; the fractions of {method} always sum to 1.")
    note_other_tissue(cohort, loaded.tissues, f"The reference {loaded.name}")
    kept = kept_rows(cohort, options.exclude)
    top, *lower = fit_layers(cohort, selection.chosen, kept, loaded, method, options.sum_to_one)
    table, even, reason = _combined(top, dict(zip(loaded.splits, lower, strict=True)), loaded)
    unmerged, table = table, merged(table, loaded.merge)
    merges = merges_of(options.merge, list(table))
    table = merged(table, merges)
    _note_quality(top, reason, even, loaded, selection.sheet.index[selection.chosen])

    finer: dict[Any, Any] = {"unmerged_type": list(unmerged)} if unmerged.shape != table.shape else {}
    variables = {
        "fraction": (("sample", "cell_type"), table.to_numpy()),
        "coverage": ("sample", top.coverage),
        "fit_error": ("sample", top.error),
        "reason": ("sample", reason),
        **({"unmerged_fraction": (("sample", "unmerged_type"), unmerged.to_numpy())} if finer else {}),
        **({"even_split": ("sample", even)} if loaded.splits else {}),
    }
    choices = {
        "method": None if method == loaded.method else method,
        "sum_to_one": options.sum_to_one or None,
        "merge": merges or None,
    }
    published = isinstance(options.reference, str) and loaded.name in REFERENCES and not options.split
    recipe = {"reference": loaded.name} | {key: value for key, value in choices.items() if value}
    rest = choices | {
        "where": selection.where,
        "markers": None if published else loaded.fingerprint,
        "kept_cpgs": kept_fingerprint(cohort, kept),
    }
    inputs = cohort_inputs(cohort, selection.sheet, selection.columns) | {"reference": loaded.fingerprint}
    about = Description(
        kind="fractions",
        name=default_name(["fractions", loaded.name], rest | {"subset": variant(cohort)}),
        provenance=provenance("deconvolve", rest | {"reference": loaded.name, "method": method}, inputs),
        reference=loaded.name,
        estimator=method,
        recipe=recipe if published else {},
    )
    return scores_of(cohort.isel(sample=selection.chosen), about, variables, {"cell_type": list(table), **finer})


def _with_splits(reference: Reference, split: Any) -> Reference:
    if not isinstance(split, Mapping):
        split = dict(rule.partition("=")[::2] for rule in as_list(split))
    splits = dict(reference.splits)
    for parent, source in split.items():
        if isinstance(source, str) and not source:
            raise InputError(f"Cannot read the split {parent!r}. Write TYPE=REFERENCE.")
        lower = load_reference(source)
        if lower.by_gene or lower.splits or lower.merge or reference.by_gene:
            raise InputError(f"{reference.name} cannot be split by {lower.name}: both must be one table of CpGs.")
        splits[choose(parent, reference.profiles.columns, "cell type")] = Split(lower.profiles, list(lower.profiles))
    types = pd.Index(
        [name for top in reference.profiles for name in (splits[top].children if top in splits else [top])]
    )
    if types.has_duplicates:
        raise InputError(f"Splitting gives {listing(types[types.duplicated()])} twice. Rename it in one reference.")
    return replace(reference, splits=splits)


def _combined(top: Layer, lower: dict[str, Layer], reference: Reference) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Each parent's fraction, shared among its children as their own fit says."""
    columns: dict[str, Any] = {}
    even, reason = np.zeros(len(top.reason), dtype=bool), top.reason.copy()
    reason[(reason == "") & ~(top.fractions.sum(axis=1) > 0)] = "looks like none of the reference's cell types"
    for parent, share in top.fractions.items():
        if parent not in lower:
            columns[parent] = share
            continue
        children = lower[parent].fractions[reference.splits[parent].children]
        reason = np.where(reason == "", lower[parent].reason, reason)
        total = children.sum(axis=1)
        undetermined = total < _NO_WEIGHT
        even |= (undetermined & (share >= _NO_WEIGHT)).to_numpy()
        for child, weight in children.items():
            columns[child] = share * (weight / total).mask(undetermined, 1 / children.shape[1])
    table = pd.DataFrame(columns)
    table[reason != ""] = np.nan
    return table, even & (reason == ""), reason


def _note_quality(top: Layer, reason: np.ndarray, even: np.ndarray, reference: Reference, ids: pd.Index) -> None:
    failed = reason != ""
    if failed.all():
        raise InputError(f"No sample can be fitted with the reference {reference.name}: {ids[0]!r} {reason[0]}.")
    if failed.any():
        note(f"No fractions for {listing(ids[failed])}: the first {reason[failed][0]}.")
    if even.any():
        note(f"In {counted(int(even.sum()), 'sample')}, undetermined subtypes are split evenly; see even_split.")
    if (coverage := np.median(top.coverage)) < _LOW_COVERAGE:
        note(f"The samples have only {coverage:.0%} of the markers of {reference.name}, so their fractions are rough.")
    if (explained := np.median(top.explained[~failed])) < reference.good_fit:
        note(
            f"The reference {reference.name} fits badly: it explains {explained:.0%} of the variance of a typical "
            "sample's markers. Is it for this tissue?"
        )
