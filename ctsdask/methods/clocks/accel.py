"""Age acceleration: DNAm age relative to what a sample's age leads one to expect."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.columns import as_numbers, recorded_age
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.samples import Selection, select
from ctsdask.kernels.least_squares import factor, residuals
from ctsdask.kinds.cohort import STORED_COHORT, choose_column, cohort_column, sample_sheet
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.scores import scores_of
from ctsdask.methods.cell_types.fractions import Fractions, optional_fractions
from ctsdask.methods.clocks.ages import (
    against_age,
    age_values,
    ages_inputs,
    ages_label,
    ages_of,
    clock_coords,
    in_years,
    is_age,
    only_ageing,
    prediction_variables,
)
from ctsdask.methods.clocks.controls import Controls, MeanTest, find_controls
from ctsdask.methods.clocks.options import SCORING
from ctsdask.methods.clocks.own_fractions import OWN_FRACTIONS, designs_by_clock
from ctsdask.models.design import build_design, for_each_group
from ctsdask.models.terms import Model, specify

_NEEDS = {"control": "controls", "ieaa": "fractions", "eeaa": "immune"}
_HINTS = {
    "controls": "such as diagnosis=control, or another store",
    "fractions": "such as blood7",
    "immune": "the sheet's columns of naive CD8 T cells, exhausted CD8 T cells and plasmablasts",
}


def measure_acceleration(data: xr.Dataset, options: Options) -> xr.Dataset:
    """The work of ``accel``."""
    scoring, clocks, controls = options.given(*SCORING), options.clocks, options.controls
    measures = list(dict.fromkeys(options.measure or ["residual" if controls is None else "control"]))
    _check_needs(measures, vars(options))
    if options.covariates and set(measures) <= {"delta", "control"}:
        raise InputError(f"There are no covariates in {listing(measures)}. Use --measure residual, or leave them out.")
    resolved = optional_fractions(data, options.fractions, options.merge)
    ages = ages_of(data, clocks, {"where": options.where, "by": options.by, "fractions": resolved}, **scoring)
    ages = only_ageing(ages, clocks, "acceleration")
    selection = select(data, options.where, options.by or cohort_column(sample_sheet(data)))
    sheet = selection.sheet
    terms = options.given("covariates", "categorical", "age_model", "donor")
    age = recorded_age(sheet, "Acceleration")
    model = specify(
        sheet.iloc[selection.chosen].drop(columns=["cohort", STORED_COHORT], errors="ignore"), None, **terms
    )
    if model.age is None:
        raise InputError("Acceleration is relative to age, so --age-model must be spline or linear.")
    markers = [choose_column(sheet, name) for name in as_list(options.immune)]
    found = None if controls is None else find_controls(controls, selection, ages, clocks, scoring, options.donor)
    fits = _Accelerations(ages, age_values(ages, sheet.index), age, selection, model, resolved, markers, found)

    lenient = clocks is None or clocks == "all"
    values, formulas, means = zip(*(fits.measure(name, lenient) for name in measures), strict=True)
    if np.isnan(values).all():
        raise InputError(
            f"No sample has an acceleration by {listing(fits.clocks)}: there are too few DNAm ages, here or in "
            "any controls. The notes say why; choose clocks whose CpGs are measured."
        )
    parameters = {
        "covariates": list(model.covariates),
        "categorical": sorted(model.categorical),
        "age_model": model.age_model,
        "immune": markers,
        "controls": found and found.label,
        "fractions": resolved and [resolved.label, resolved.name_options()],
        "where": selection.where,
        "by": selection.by,
    }
    read = [*model.columns, *selection.columns, *markers, *(found.columns if found else [])]
    inputs = cohort_inputs(data, sheet, read) | (resolved.inputs() if resolved else {})
    inputs |= ages_inputs(ages) | {"controls": found and found.inputs}
    variables: dict[str, Any] = {
        "acceleration": (("sample", "clock", "measure"), np.array(values).T[selection.chosen]),
        **prediction_variables(fits.values.T[selection.chosen], is_age(ages)),
    }
    coords = clock_coords(ages) | {"measure": measures, "formula": ("measure", list(formulas))}
    if "own_fraction" in ages:
        used = ages["own_fraction"].reindex(sample=sheet.index[selection.chosen])
        variables["own_fraction"], coords["own_type"] = (used.dims, used.values), used["own_type"].values
    predicted = describe(ages)
    about = Description(
        kind="acceleration",
        name=default_name(
            ["accel", *measures, ages_label(ages, selection)],
            parameters | {"categorical": selection.coded(model.categorical)},
        ),
        provenance=provenance("accel", {"clocks": list(fits.clocks), "measure": measures, **parameters}, inputs),
        means=[record for records in means for record in records],
        trained_here=predicted.trained_here,
        trained_samples=predicted.trained_samples,
        scored_apart=predicted.scored_apart,
    )
    return scores_of(data.isel(sample=selection.chosen), about, variables, coords | selection.group_coords())


def _check_needs(measures: list[str], given: dict[str, Any]) -> None:
    for measure, option in _NEEDS.items():
        if measure in measures and given[option] is None:
            raise InputError(f"The measure {measure} needs --{option}: {_HINTS[option]}.")
        if measure not in measures and given[option] is not None and option != "fractions":
            raise InputError(f"--{option} is for the measure {measure}. Add it to --measure.")


@dataclass(frozen=True)
class _Accelerations:
    """What every measure of one call is computed from."""

    ages: xr.Dataset
    values: Floats
    """clock × sample, of all the sheet's samples."""
    age: Floats
    selection: Selection
    model: Model
    fractions: Fractions | None
    immune: list[str]
    controls: Controls | None

    @property
    def clocks(self) -> pd.Index:
        return self.ages.indexes["clock"]

    @property
    def subject(self) -> str:
        of_age = is_age(self.ages)
        return "DNAm age" if of_age.all() else "DNAm age or score" if of_age.any() else "score"

    def measure(self, name: str, lenient: bool) -> tuple[Floats, str, list[dict[str, Any]]]:
        """Its values (clock × sample), its formula, and the tests of its means."""
        suited = self._suited(name, lenient)
        result, formulas, means = np.full(self.values.shape, np.nan), [], []
        fitted = for_each_group(self.selection, lambda samples, prefix: self._of_group(name, samples, prefix))
        for label, (samples, values, formula, test) in fitted.items():
            result[np.ix_(suited, samples)] = values[suited]
            formulas.append(formula)
            if test is not None:
                about = {"cohort": label or describe(self.ages).cohort, "measure": name}
                means += [about | {"clock": self.clocks[row]} | test.record(row) for row in np.flatnonzero(suited)]
        return result, "; or ".join(dict.fromkeys(formulas)), [mean for mean in means if mean["n"]]

    def _suited(self, name: str, lenient: bool) -> Mask:
        suited, why = np.ones(len(self.clocks), dtype=bool), ""
        if name == "delta":
            suited = in_years(self.ages)
            why = "a clock that is relative to its cohort, or is not an age in years, cannot be held against age"
        elif name == "eeaa":
            suited, why = np.asarray(self.clocks == "hannum"), "it is built on the clock 'hannum' alone"
        elif name == "control" and self.controls and self.controls.external:
            suited = ~self.ages["relative"].values.astype(bool)
            why = "a clock that is relative to its cohort has another scale in the controls' cohort"
        if not suited.all():
            problem = f"There is no {name} for {listing(self.clocks[~suited], 12)}: {why}."
            if not (suited.any() and (lenient or name == "eeaa")):
                raise InputError(f"{problem} Use --measure residual.")
            note(problem)
        return suited

    def _of_group(self, name: str, samples: Positions, prefix: str) -> tuple[Positions, Floats, str, MeanTest | None]:
        sheet = self.selection.sheet
        if name == "delta":
            delta = self.values[:, samples] - self.age[samples]
            return samples, delta, "DNAm age − age", MeanTest.of(delta, sheet.iloc[samples], self.model.donor)
        if name == "control" and self.controls:
            values, test = self.controls.deviations(self.ages, sheet, samples, self.model.donor)
            own = f", and for an intrinsic clock {OWN_FRACTIONS}," * any(own.size for own in self.controls.fractions)
            formula = f"{self.subject} − its line on age{own} in the controls ({self.controls.label})"
            return samples, values, formula, test

        table = self.fractions.table if name == "ieaa" and self.fractions else None
        columns = build_design(self.model, sheet, samples, table, prefix=prefix)
        values, subject = self.values[:, columns.samples], self.subject
        if name == "eeaa":
            values = self._with_immune(values, columns.samples)
            subject = f"the Klemera–Doubal mean of DNAm age, {', '.join(self.immune)}"
        left, designs = np.empty_like(values), designs_by_clock(self.ages, sheet, columns)
        for clocks, design in designs:
            rest, fit = residuals(values[clocks], factor(design.matrix))
            left[clocks] = np.where((fit.n - fit.rank < 2)[:, None], np.nan, rest)
        age = "a natural spline of age" if columns.names.count(str(self.model.age)) > 1 else "age"
        terms = [age, *(term for term in self.model.covariates if term in columns.names)]
        terms += [] if table is None else [f"the fractions of {', '.join(table)}"]
        terms += [f"for an intrinsic clock {OWN_FRACTIONS}"] * any(OWN_FRACTIONS in each.names for _, each in designs)
        return columns.samples, left, f"residual of {subject} on {' + '.join(terms)}", None

    def _with_immune(self, values: Floats, samples: Positions) -> Floats:
        """Each measure tells an age through its own line; these are averaged with the weights (slope / sd)²."""
        if len(set(self.immune)) != 3:
            raise InputError(f"--immune names three columns: {_HINTS['immune']}.")
        age, sheet = self.age[samples], self.selection.sheet
        measures = np.array(
            [values[self.clocks.get_loc("hannum")], *(as_numbers(sheet[n]).to_numpy()[samples] for n in self.immune)]
        )
        slope, left = against_age(np.where(np.isfinite(measures).all(axis=0), measures, np.nan), age)
        variance = pd.DataFrame(left.T).var().to_numpy()
        if not (variance > 0).all():
            raise InputError(
                f"eeaa needs samples with numbers that vary in each of {listing(self.immune)}, and an age."
            )
        return np.broadcast_to(age + (slope / variance) @ left / (slope**2 / variance).sum(), values.shape)
