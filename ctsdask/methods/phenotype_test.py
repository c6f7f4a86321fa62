"""What every test of a phenotype shares: its options, samples and designs, and the labels of its effects."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, listing
from ctsdask.core.notes import note
from ctsdask.core.provenance import default_name, provenance
from ctsdask.engine.scheduler import RunOptions
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.donors import donor_ids, group_codes, likely_donors
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.samples import Selection, Where, select
from ctsdask.kernels.sandwich import prepare
from ctsdask.kinds.cohort import identity
from ctsdask.kinds.effects import make_effects
from ctsdask.methods.cell_types.fractions import FractionsLike, optional_fractions
from ctsdask.methods.cell_types.merging import Merge
from ctsdask.models.adjustments import confounded
from ctsdask.models.design import Columns, NothingToFit, design_columns, for_each_group
from ctsdask.models.exposure import Exposure
from ctsdask.models.sampling import describe_samples
from ctsdask.models.terms import Model, specify


class ModelOptions(RunOptions, total=False):
    """The keywords of every test of a phenotype; ``celldmc`` describes them."""

    baseline: object
    covariates: Names
    categorical: Names
    numeric: Names
    age_model: str | None
    donor: str | None
    batches: Names
    classic: bool
    merge: Merge
    where: Where
    by: str | None


class PhenotypeTest:
    """The samples, model and designs of a test of one phenotype, and what its effects say of them."""

    def __init__(
        self,
        data: xr.Dataset,
        phenotype: str,
        fractions: FractionsLike | None,
        *,
        by_type: bool = False,
        merge: Merge = None,
        where: Where = None,
        by: str | None = None,
        classic: bool = False,
        **terms: Any,
    ) -> None:
        self.data = data
        self.selection: Selection = select(data, where, by)
        sheet = self.selection.sheet
        chosen = sheet.iloc[self.selection.chosen]
        if classic and terms.get("donor") is None:  # It has no use for donors, so it need not ask who they are.
            terms["donor"] = likely_donors(chosen, None)
        self.model: Model = specify(chosen, phenotype, by=self.selection.by, classic=classic, **terms)
        self._donor = self.model.donor or likely_donors(sheet, terms.get("donor"))
        self._asked = {key: sorted(as_list(terms.get(key))) for key in ("numeric", "batches")}
        self.fractions = optional_fractions(data, fractions, merge)
        self._by_type = by_type
        self.groups: dict[str | None, Columns] = for_each_group(self.selection, self._design)
        if classic and self.model.donor:
            note(f"The classic test takes all samples to be independent, although {self.model.donor!r} has repeats.")
        people = np.arange(len(sheet)) if self._donor is None else group_codes(donor_ids(sheet[self._donor]))
        self.exposures = [Exposure(columns, people[columns.samples]) for columns in self.groups.values()]

    def _design(self, samples: Positions, prefix: str) -> Columns:
        model, found = self.model, self.fractions
        table, unmerged = (None, None) if found is None else (found.table, found.unmerged)
        columns = design_columns(
            model, self.selection.sheet, samples, table, by_type=self._by_type, unmerged=unmerged, prefix=prefix
        )
        if model.classic:
            return columns
        unseen = np.isnan(prepare(columns.matrix, np.eye(columns.tested), columns.clusters).seen)
        why = f"rests on one {'donor' if model.donor else 'sample'}, whose own noise nothing shows"
        if unseen.all():
            technical = columns.added.get("clusters", []) + columns.added.get("batches", [])
            if technical and self._is_seen_without_batches(samples, table):
                raise InputError(confounded(str(model.phenotype), technical[0]))
            remedy = "merge cell types with --merge" if self._by_type else "drop a covariate"
            raise NothingToFit(f"The effect of {model.phenotype!r} {why}. Add samples, or {remedy}.")
        if unseen.any():
            names = np.array(columns.names[-columns.tested :])[unseen]
            note(f"{prefix}There is no test of {listing(names)}, which {why}. Merge that type into another.")
        return columns

    def _is_seen_without_batches(self, samples: Positions, fractions: pd.DataFrame | None) -> bool:
        model, sheet = replace(self.model, batches=()), self.selection.sheet
        columns = design_columns(model, sheet, samples, fractions, by_type=self._by_type)
        return bool(np.isfinite(prepare(columns.matrix, np.eye(columns.tested), columns.clusters).seen).any())

    def effects(
        self,
        function: str,
        variables: dict[str, tuple[tuple[str, ...], np.ndarray]],
        coords: dict[Any, Any],
        *,
        outcome: str,
        distinction: dict[str, Any],
        words: tuple[str, ...] = (),
    ) -> xr.Dataset:
        """Label ``variables``, whose first axis is the group. ``distinction`` has the function's own parameters."""
        model, selection, fractions = self.model, self.selection, self.fractions
        if selection.by is None:
            labelled = {name: (dims, values[0]) for name, (dims, values) in variables.items()}
        else:
            labelled = {name: (("cohort", *dims), values) for name, (dims, values) in variables.items()}
            coords = {"cohort": list(self.groups), **coords}
        options = {
            "covariates": list(model.covariates),
            "categorical": sorted(model.categorical),
            "age_model": model.age_model,
            "donor": model.donor,
            "where": selection.where,
            "by": selection.by,
            **self._asked,
        }
        columns = [*model.columns, *selection.columns, *(fractions.columns if fractions else [])]
        inputs = cohort_inputs(self.data, selection.sheet, columns) | (fractions.inputs() if fractions else {})
        parameters = {"phenotype": model.phenotype, "baseline": model.baseline, **options, **distinction}
        parameters["classic"] = model.classic
        if fractions is not None:
            parameters |= {"fractions": fractions.label, "merge": fractions.merge}
        fitted = {name for columns in self.groups.values() for name in columns.names}
        added = {
            kind: list(dict.fromkeys(name for columns in self.groups.values() for name in columns.added.get(kind, [])))
            for kind in ("batches", "clusters", "within_types", "unmerged")
        }
        added["batches"] = [name for name in added["batches"] if name not in model.covariates]
        about = {
            **identity(self.data),
            **model.about(),
            "covariates": [name for name in (*model.covariates, model.age) if name in fitted] + added["batches"],
            **{kind: names or None for kind, names in added.items()},
            "outcome": outcome,
            "panel": fractions and list(fractions.table),
            "samples": sum(len(columns.samples) for columns in self.groups.values()),
            "where": selection.where,
            "by": selection.by,
            "groups_share_donors": self._groups_share_donors(),
            "sampling": describe_samples(
                self.data, selection.sheet, dict(zip(self.groups, self.exposures, strict=True)), self._donor
            ),
        }
        rest = options | distinction | {"fractions": fractions and fractions.distinction()}
        rest["baseline"] = model.baseline if model.chosen_baseline else None
        words = (*words, fractions.label if fractions else "", "classic" * model.classic)
        name = default_name([function, model.phenotype, *words], rest)
        return make_effects(
            labelled, coords, about=about, name=name, provenance=provenance(function, parameters, inputs)
        )

    def _groups_share_donors(self) -> bool | None:
        if self.model.donor is None or self.selection.by is None:
            return None
        donors = as_levels(self.selection.sheet[self.model.donor])
        seen = [set(donors.iloc[columns.samples].dropna()) for columns in self.groups.values()]
        return sum(map(len, seen)) > len(set().union(*seen))


def split_options(options: ModelOptions) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for ``PhenotypeTest``, and those for ``running``."""
    unknown = options.keys() - ModelOptions.__annotations__.keys()
    if unknown:
        raise TypeError(f"Unexpected keyword argument {unknown.pop()!r}.")
    run = {key: value for key, value in options.items() if key in RunOptions.__annotations__}
    return {key: value for key, value in options.items() if key not in run}, run
