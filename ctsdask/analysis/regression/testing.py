"""What every test of a phenotype shares: its options, samples and designs, and the labels of its effects."""

from typing import Any

import numpy as np
import xarray as xr

from ctsdask.analysis.cell_types.fractions import FractionsLike, optional_fractions
from ctsdask.analysis.cell_types.merging import Merge
from ctsdask.analysis.inputs.columns import as_levels, donor_column
from ctsdask.analysis.inputs.fingerprints import cohort_inputs
from ctsdask.analysis.inputs.samples import Selection, Where, select
from ctsdask.analysis.regression.design import Columns, design_columns, for_each_group
from ctsdask.analysis.regression.sampling import describe_samples
from ctsdask.analysis.regression.terms import Model, specify
from ctsdask.engine.scheduler import RunOptions
from ctsdask.kernels.least_squares import Design
from ctsdask.model.cohort import identity
from ctsdask.model.effects import make_effects
from ctsdask.model.names import Names
from ctsdask.model.provenance import default_name, provenance


class ModelOptions(RunOptions, total=False):
    """The keywords of every test of a phenotype; ``celldmc`` describes them."""

    baseline: object
    covariates: Names
    categorical: Names
    age_model: str | None
    donor: str | None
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
        **terms: Any,
    ) -> None:
        self.data = data
        self.selection: Selection = select(data, where, by)
        sheet = self.selection.sheet
        self.model: Model = specify(sheet.iloc[self.selection.chosen], phenotype, by=self.selection.by, **terms)
        self._donor = donor_column(sheet, terms.get("donor"))
        self.fractions = optional_fractions(data, fractions, merge)
        table = None if self.fractions is None else self.fractions.table
        self.groups: dict[str | None, Columns] = for_each_group(
            self.selection,
            lambda samples, prefix: design_columns(self.model, sheet, samples, table, by_type=by_type, prefix=prefix),
        )
        self.designs: list[Design] = [columns.factored(sheet) for columns in self.groups.values()]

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
        }
        columns = [*model.columns, *selection.columns, *(fractions.columns if fractions else [])]
        inputs = cohort_inputs(self.data, selection.sheet, columns) | (fractions.inputs() if fractions else {})
        parameters = {"phenotype": model.phenotype, "baseline": model.baseline, **options, **distinction}
        if fractions is not None:
            parameters |= {"fractions": fractions.label, "merge": fractions.merge}
        fitted = {name for columns in self.groups.values() for name in columns.names}
        about = {
            **identity(self.data),
            **model.about(),
            "covariates": [name for name in (*model.covariates, model.age) if name in fitted],
            "outcome": outcome,
            "panel": fractions and list(fractions.table),
            "samples": sum(len(columns.samples) for columns in self.groups.values()),
            "where": selection.where,
            "by": selection.by,
            "groups_share_donors": self._groups_share_donors(),
            "sampling": describe_samples(
                self.data, selection.sheet, {label: each.samples for label, each in self.groups.items()}, self._donor
            ),
        }
        rest = options | distinction | {"fractions": fractions and fractions.distinction()}
        rest["baseline"] = model.baseline if model.chosen_baseline else None
        name = default_name([function, model.phenotype, *words, fractions.label if fractions else None], rest)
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
