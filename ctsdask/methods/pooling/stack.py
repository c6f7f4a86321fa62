"""The effects of many cohorts, lined up on the union of their CpGs and labels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import arrow_ids, ascends, places_in
from ctsdask.core.errors import InputError
from ctsdask.core.names import distinct_names, listing
from ctsdask.engine.source import Source, source_of
from ctsdask.inputs.effects import effects_fingerprint
from ctsdask.inputs.hits_only import cpgs_tested
from ctsdask.kinds.cohort import cohort_name
from ctsdask.kinds.description import Description, describe, plain_attributes
from ctsdask.methods.pooling.reading import NUMBERS, WIDENING, Input, Reader
from ctsdask.models.sampling import Sampled


@dataclass(frozen=True)
class Cohort:
    """What is known of one cohort's effects, apart from their values by CpG."""

    name: str
    sampled: Sampled
    small: xr.Dataset
    """Its variables and coordinates that do not run along ``cpg``."""
    has: frozenset[str]
    """Which of the numbers it gives."""
    one_term: bool = False
    """It compares two levels, where other cohorts have a term for each of several."""

    @property
    def about(self) -> Description:
        return self.sampled.about

    def label(self, column: str) -> str | None:
        """The value of a column or attribute that describes the whole cohort, in any letter case."""
        known: dict[Any, Any] = plain_attributes(self.small)
        known |= {self.about.by: self.sampled.label} if self.about.by and self.sampled.label else {}
        known |= self.sampled.group.get("shared", {})
        known |= {name: values.get(self.sampled.label) for name, values in self.about.labels.items()}
        known |= {name: coord.item() for name, coord in self.small.coords.items() if not coord.ndim}
        found = {str(name).casefold(): value for name, value in known.items()}.get(column.casefold())
        return None if found is None or pd.isna(found) else str(found)


class Stack:
    def __init__(self, inputs: Iterable[xr.Dataset]) -> None:
        self.cohorts: list[Cohort] = []
        self.fingerprints: list[str] = []
        self.annotation: dict[Any, xr.Variable] = {}
        self.cpgs_tested = 0
        """The most in any cohort, with those that it has left out for their large p."""
        self._lists: list[tuple[pa.Array, xr.Dataset]] = []
        self._inputs: list[tuple[Input, int | None]] = []
        self._dims: list[str] = []
        self._df_by_test = False
        for effects in inputs:
            self._add(effects)
        if "term" in self._dims:
            self._label_single_terms()
        counts = Counter(cohort.name for cohort in self.cohorts)
        names = [_longer_name(cohort) if counts[cohort.name] > 1 else cohort.name for cohort in self.cohorts]
        self.cohorts = [
            replace(each, name=name) for each, name in zip(self.cohorts, distinct_names(names), strict=True)
        ]

    def _add(self, effects: xr.Dataset) -> None:
        called = cohort_name(effects)
        dims = sorted(
            (str(dim) for dim in effects["estimate"].dims if dim != "cohort"), key=lambda dim: (dim != "cpg", dim)
        )
        if self.cohorts and {*dims, "term"} != {*self._dims, "term"}:
            theirs, ours = (" and ".join(each) or "nothing" for each in (self._dims, dims))
            raise InputError(
                f"{self.cohorts[0].name!r} has effects by {theirs}, and {called!r} by {ours}. "
                "Give results of one analysis."
            )
        self._dims = max(self._dims, dims, key=len)
        for dim, index in effects.indexes.items():
            if dim != "cpg" and index.astype(str).str.casefold().has_duplicates:
                raise InputError(f"{called!r} has a {dim} twice. Keep one of each.")
        self.fingerprints.append(effects_fingerprint(effects))
        numbers = effects[[name for name in NUMBERS if name in effects]]
        if WIDENING in effects:  # A summary file repeats it for each type and term.
            numbers[WIDENING] = effects[WIDENING].isel(cell_type=0, term=0, missing_dims="ignore", drop=True)
        self.cpgs_tested = max(self.cpgs_tested, cpgs_tested(effects))
        which = None
        if "cpg" in dims:
            numbers, which = self._on_sorted_cpgs(numbers, called)
        sizes = {"cpg": 1} | {dim: numbers.sizes[dim] for dim in ("cpg", "cohort", *dims) if dim in numbers.dims}
        arrays: dict[str, Source | xr.Variable] = {}
        for name, array in numbers.items():
            by_test = name in ("estimate", "se") or bool({*array.dims} - {"cpg", "cohort"})
            self._df_by_test |= by_test and name in ("df", "n")
            own = {dim: size for dim, size in sizes.items() if by_test or dim in ("cpg", "cohort")}
            arrays[str(name)] = (array.dims == tuple(own) and source_of(array)) or array.variable.set_dims(own)

        small, about, first = effects.drop_dims("cpg", errors="ignore"), describe(effects), len(self.cohorts)
        for place, label in enumerate(map(str, effects.indexes.get("cohort", [""]))):
            one = small.isel(cohort=place, missing_dims="ignore")
            self.cohorts.append(Cohort(label or called, Sampled(about, label), one, frozenset(arrays)))
        self._inputs.append((Input(arrays, slice(first, len(self.cohorts))), which))

    def _label_single_terms(self) -> None:
        """A cohort that has only two of the levels gives the term of the one that is not the others' baseline."""
        several = next(cohort for cohort in self.cohorts if "term" in cohort.small.dims)
        baseline = several.sampled.contrast[-1].casefold() if several.sampled.contrast else None
        for place, cohort in enumerate(self.cohorts):
            if "term" not in cohort.small.dims:
                levels = cohort.sampled.contrast
                if len(levels) != 2 or len(several.sampled.contrast) != 2 or " × " in several.sampled.contrast[1]:
                    raise InputError(
                        f"{several.name!r} has several terms, and {cohort.name!r} has one effect. Code them alike."
                    )
                small = cohort.small.assign_coords(term=[levels[levels[0].casefold() == baseline]])
                self.cohorts[place] = replace(cohort, small=small, one_term=True)

    def _on_sorted_cpgs(self, numbers: xr.Dataset, called: str) -> tuple[xr.Dataset, int]:
        """``numbers`` sorted by CpG, and which list of CpGs they have. Cohorts of one array mostly share one."""
        ids = arrow_ids(numbers.indexes["cpg"])
        for which, (known, _) in enumerate(self._lists):
            if known.equals(ids):
                return numbers, which
        if not ascends(ids):
            order = pc.sort_indices(ids).to_numpy().astype(np.intp)
            ids = ids.take(order)
            if len(twice := ids[1:].filter(pc.equal(ids[:-1], ids[1:]))):
                raise InputError(
                    f"{called!r} has CpGs more than once: {listing(twice.unique().to_pylist())}. Keep one of each."
                )
            return self._on_sorted_cpgs(numbers.isel(cpg=order), called)
        annotation = xr.Dataset(coords={name: c.variable for name, c in numbers.coords.items() if c.dims == ("cpg",)})
        self._lists.append((ids, annotation if not self._lists else xr.Dataset()))
        return numbers, len(self._lists) - 1

    @cached_property
    def cpgs(self) -> xr.Dataset:
        """The sorted ids of all, as a coordinate; with the first cohort's annotation, if it has them all."""
        if not self._lists:
            return xr.Dataset()
        (union, annotation), *others = self._lists
        for ids, _ in others:
            union = pa.concat_arrays([union, ids.filter(places_in(union, ids) < 0)])
        if len(union) == annotation.sizes["cpg"]:
            return annotation
        return xr.Dataset(coords={"cpg": pd.Index(union.sort(), dtype="str")})

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """Along each other dimension, in the order and letter case in which they first come."""
        found: dict[str, dict[str, str]] = {dim: {} for dim in self._dims if dim != "cpg"}
        for cohort in self.cohorts:
            for dim, known in found.items():
                for label in map(str, cohort.small.indexes[dim]):
                    known.setdefault(label.casefold(), label)
        return {dim: list(known.values()) for dim, known in found.items()}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """How many labels each dimension has, other than ``cpg`` and ``cohort``."""
        return tuple(map(len, self.labels.values()))

    def columns(self, cohort: Cohort) -> Positions:
        """The places of a cohort's labels among all."""
        places = [
            pd.Index(labels).str.casefold().get_indexer(cohort.small.indexes[dim].astype(str).str.casefold())
            for dim, labels in self.labels.items()
        ]
        return np.arange(int(np.prod(self.shape))).reshape(self.shape)[np.ix_(*places)].ravel()

    def by_cohort(self, name: str, dtype: Any = float) -> np.ndarray:
        """A variable or coordinate that is not by CpG, as cohort × label; NaN where a cohort lacks it."""
        values = np.full((len(self.cohorts), int(np.prod(self.shape))), np.nan, dtype)
        for row, cohort in zip(values, self.cohorts, strict=True):
            if name in cohort.small:
                sizes = {dim: cohort.small.sizes[dim] for dim in self.labels}
                row[self.columns(cohort)] = cohort.small[name].variable.set_dims(sizes).values.ravel()
        return values

    def reader(self, factors: Floats) -> Reader:
        count, width = self.cpgs.sizes.get("cpg", 1), factors.shape[1]
        present = [
            None if len(ids) == count else np.packbits(places_in(ids, self.cpgs.indexes["cpg"]) >= 0)
            for ids, _ in self._lists
        ]
        inputs = []
        for each, which in self._inputs:
            columns = self.columns(self.cohorts[each.cohorts.start])
            in_order = np.array_equal(columns, np.arange(width))
            inputs.append(
                replace(each, present=None if which is None else present[which], columns=None if in_order else columns)
            )
        widened = any(WIDENING in cohort.has for cohort in self.cohorts)
        return Reader(inputs, factors, width if self._df_by_test else 1, widened)


def _longer_name(cohort: Cohort) -> str:
    if cohort.sampled.label:
        return f"{cohort.about.cohort or 'cohort'}: {cohort.name}"
    return f"{cohort.name}: {', '.join(cohort.about.where)}" if cohort.about.where else cohort.name
