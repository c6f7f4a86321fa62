"""What every test of a phenotype shares: its samples and designs, and the labels of its effects."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list
from ctsdask.core.notes import note
from ctsdask.core.options import Where
from ctsdask.core.outcomes import outcome_mistake
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.donors import donor_ids, group_codes, likely_donors
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.samples import Selection, select
from ctsdask.kinds.description import Description, make_result
from ctsdask.methods.cell_types.analyses import Merge
from ctsdask.methods.cell_types.fractions import FractionsLike, optional_fractions
from ctsdask.models.design import Design, build_design, for_each_group
from ctsdask.models.exposure import Exposure
from ctsdask.models.sampling import describe_samples
from ctsdask.models.terms import AWAITED, Model, specify

Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""By name, the dimensions and the values, whose first axis is the group and has no dimension."""


class PhenotypeTest:
    """The samples, model and designs of a test of one phenotype, and what its effects say of them."""

    def __init__(
        self,
        data: xr.Dataset,
        phenotype: str | None = None,
        fractions: FractionsLike | None = None,
        *,
        by_type: bool = False,
        merge: Merge = None,
        where: Where = None,
        by: str | None = None,
        classic: bool = False,
        event: str | None = None,
        **terms: Any,
    ) -> None:
        if mistake := outcome_mistake({"phenotype": phenotype, "event": event, **terms}):
            raise InputError(mistake)
        self.data = data
        self.selection: Selection = select(data, where, by)
        sheet = self.selection.sheet
        chosen = sheet.iloc[self.selection.chosen]
        if classic and terms.get("donor") is None:  # It has no use for donors, so it need not ask who they are.
            terms["donor"] = likely_donors(chosen, None)
        self.model: Model = specify(chosen, phenotype or event, by=self.selection.by, classic=classic, **terms)
        self._donor = self.model.donor or likely_donors(sheet, terms.get("donor"))
        self._asked = {key: sorted(as_list(terms.get(key))) for key in ("numeric", "batches")}
        self.fractions = optional_fractions(data, fractions, merge)
        table, unmerged = (None, None) if self.fractions is None else (self.fractions.table, self.fractions.unmerged)
        self.groups: dict[str | None, Design] = for_each_group(
            self.selection,
            lambda samples, prefix: build_design(
                self.model, sheet, samples, table, by_type=by_type, unmerged=unmerged, prefix=prefix
            ),
        )
        if classic and self.model.donor:
            note(f"The classic test takes all samples to be independent, although {self.model.donor!r} has repeats.")

    @cached_property
    def exposures(self) -> list[Exposure]:
        sheet = self.selection.sheet
        people = np.arange(len(sheet)) if self._donor is None else group_codes(donor_ids(sheet[self._donor]))
        return [Exposure(columns, people[columns.samples]) for columns in self.groups.values()]

    def by_term(self, design: Design, values: np.ndarray) -> np.ndarray:
        """``values``, whose first axis is the terms of one group's ``design``, with NaN for those that it lacks."""
        terms, own = list(self.model.terms), dict.fromkeys(contrast.term for contrast in design.contrasts)
        if len(own) == len(terms):
            return values
        whole = np.full((len(terms), *values.shape[1:]), np.nan)
        whole[[terms.index(term) for term in own]] = values
        return whole

    def effects(
        self,
        function: str,
        variables: Variables,
        coords: dict[Any, Any],
        *,
        outcome: str,
        own_parameters: dict[str, Any],
        words: tuple[str, ...] = (),
    ) -> xr.Dataset:
        """Label ``variables``. ``own_parameters`` has the function's own parameters.

        ``term`` is the last dimension of those that have it, and is dropped where the model has only one.
        """
        model, selection, fractions = self.model, self.selection, self.fractions
        if len(model.terms) > 1:
            coords = {**coords, "term": list(model.terms)}
        else:
            variables = {
                name: (dims[:-1], values[..., 0]) if "term" in dims else (dims, values)
                for name, (dims, values) in variables.items()
            }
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
        if model.interaction:
            options["interaction"] = model.interaction.name
            options["covariates"] = [name for name in model.covariates if name != model.interaction.name]
        columns = [*model.columns, *selection.columns, *(fractions.columns if fractions else [])]
        inputs = cohort_inputs(self.data, selection.sheet, columns) | (fractions.inputs() if fractions else {})
        baseline = model.baseline
        if model.follow_up:
            options["time"], baseline = model.time, model.follow_up.censored
        subject = {"event" if model.time else "phenotype": model.phenotype, "baseline": baseline}
        parameters = {**subject, **options, **own_parameters}
        parameters["classic"] = model.classic
        if fractions is not None:
            parameters |= {"fractions": fractions.label, "merge": fractions.merge}
        inputs["awaited"] = [] if model.classic else list(AWAITED)
        rest = options | own_parameters | {"fractions": fractions and fractions.name_options()}
        rest["categorical"] = selection.coded(
            {*model.categorical, *(each.name for each in model.factors if each.levels[1:])}
        )
        rest["baseline"] = baseline if model.chosen_baseline else None
        words = (*words, fractions.label if fractions else "", "classic" * model.classic)
        about = replace(
            self.description(outcome),
            name=default_name([function, model.phenotype, *words], rest),
            provenance=provenance(function, parameters, inputs),
        )
        return make_result(about, labelled, coords)

    def description(self, outcome: str) -> Description:
        """Of effects on ``outcome``: what they are of, what they were adjusted for, and who was in them."""
        model, selection, designs = self.model, self.selection, self.groups.values()

        def added(kind: str) -> list[str]:
            return list(dict.fromkeys(name for design in designs for name in design.added.get(kind, [])))

        fitted = {name for design in designs for name in design.names}
        batches = [name for name in added("batches") if name not in model.covariates]
        named = [name for name in (*model.covariates, *added("sex"), model.age) if name and name in fitted]
        is_amount = model.baseline is None and model.time is None
        exposures = dict(zip(self.groups, self.exposures, strict=True))
        return Description(
            kind="effects",
            outcome=outcome,
            phenotype=model.phenotype,
            level=model.level,
            baseline=model.baseline,
            contrast="log hazard ratio" if model.time else " × ".join(factor.contrast for factor in model.factors),
            phenotype_unit=model.factors[0].unit if is_amount else None,
            time=model.time,
            interaction=model.interaction.name if model.interaction else None,
            terms=model.terms if model.interaction or len(model.terms) > 1 else {},
            inference="classic" if model.classic else "calibrated",
            covariates=named + batches,
            batches=batches or (),
            clusters=added("clusters") or (),
            within_types=added("within_types") or (),
            within_levels=added("within_levels") or (),
            unmerged=added("unmerged") or (),
            donor=model.donor,
            panel=() if self.fractions is None else list(self.fractions.table),
            samples=sum(len(design.samples) for design in designs),
            where=selection.where,
            by=selection.by,
            groups_share_donors=self._groups_share_donors(),
            sampling=describe_samples(self.data, selection.sheet, exposures, self._donor),
        ).of(self.data)

    def _groups_share_donors(self) -> bool | None:
        if self.model.donor is None or self.selection.by is None:
            return None
        donors = as_levels(self.selection.sheet[self.model.donor])
        seen = [set(donors.iloc[columns.samples].dropna()) for columns in self.groups.values()]
        return sum(map(len, seen)) > len(set().union(*seen))
