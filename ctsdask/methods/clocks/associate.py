"""Testing clocks or cell fractions against a phenotype."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import provenance
from ctsdask.inputs.columns import recorded_age
from ctsdask.inputs.fingerprints import variant
from ctsdask.inputs.seen import seen_in
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.cohort import coords_table
from ctsdask.kinds.description import describe
from ctsdask.methods.cell_types.fractions import FractionsLike, resolve_fractions
from ctsdask.methods.clocks.ages import (
    against_age,
    age_values,
    ages_inputs,
    ages_label,
    ages_of,
    has_predictions,
    in_years,
    is_age,
)
from ctsdask.methods.clocks.options import SCORING, Clocks
from ctsdask.methods.clocks.own_fractions import designs_by_clock, own_fractions
from ctsdask.methods.phenotype_test import PhenotypeTest, Variables
from ctsdask.models.cox import hazard_ratios
from ctsdask.models.design import Design
from ctsdask.models.fitters import fit_outcomes

Designs = list[tuple[Positions, Design]]
"""Some of the outcomes, each set with its design."""


class _NothingTested(InputError):
    """No outcome has enough values that vary."""


def associate_scores(data: xr.Dataset, options: Options) -> xr.Dataset:
    """The work of ``associate``."""
    phenotype, clocks, fractions = options.phenotype, options.clocks, options.fractions
    scoring, terms = options.given(*SCORING), options.given(but=("phenotype", "clocks", "fractions", *SCORING))
    if clocks is not None or has_predictions(data):
        return _of_clocks(data, phenotype, clocks, fractions, terms, scoring)
    if fractions is None and ("fraction" not in data or "beta" in data):
        raise InputError("There is nothing to test. Give --clocks, or --fractions to test the cell fractions.")
    if scoring:
        raise InputError(f"{listing(scoring)} say how clocks are scored, and there are none. Give --clocks.")
    resolved = resolve_fractions(data, data if fractions is None else fractions, terms.pop("merge", None))
    test = PhenotypeTest(data, phenotype, None, **terms)
    variables = _tested(test, np.ascontiguousarray(resolved.table.T), "cell_type", resolved.table.columns)
    variables |= _hazard_ratios(test, variables)
    own_parameters = {"tested": resolved.name_options() or None, "subset": variant(data) if "beta" in data else None}
    coords = {"cell_type": list(resolved.table)}
    words = (resolved.label,)
    effects = test.effects(
        "associate", variables, coords, outcome="fraction", own_parameters=own_parameters, words=words
    )
    return _completed(effects, resolved.inputs(), panel=list(resolved.table))


def _of_clocks(
    data: xr.Dataset,
    phenotype: str | None,
    clocks: Clocks | None,
    fractions: FractionsLike | None,
    terms: dict[str, Any],
    scoring: dict[str, Any],
) -> xr.Dataset:
    measures = data.indexes.get("measure", [])
    if "ieaa" in measures and fractions is None:
        raise InputError("A test of ieaa has the cell fractions in its model. Give them as fractions.")
    test = PhenotypeTest(data, phenotype, fractions, **terms)
    context = {key: terms.get(key) for key in ("where", "by")} | {"fractions": test.fractions}
    ages = ages_of(data, clocks, context, **scoring)
    sheet, with_age = test.selection.sheet, test.model.age_model != "none"
    age = recorded_age(
        sheet, "A test of clocks, unless --age-model is none," if with_age and is_age(ages).any() else None
    )
    values, labels = age_values(ages, sheet.index), coords_table(ages, "clock")
    differences = in_years(ages)
    if "eeaa" in measures and "hannum" in labels.index:  # a score of its own, not the clock in another guise
        extrinsic = ages["acceleration"].sel(measure="eeaa", clock="hannum").values
        values, differences = np.vstack([values, extrinsic + age]), np.r_[differences, True]
        labels.loc["hannum-eeaa"] = labels.loc["hannum"]

    outcomes = np.where(_centred_away(ages, test, labels)[:, None], np.nan, values)
    seen = seen_in(ages, labels.index, sheet.index)
    left_out = _fitted_in_training(seen, ages, test)
    outcomes[left_out] = np.nan
    if not with_age and np.isfinite(age).any() and test.model.phenotype != "age" and differences.any():
        note("Without age in the model the test is of DNAm age − age, which anything that tracks age confounds.")
        outcomes = np.where(differences[:, None], outcomes - age, outcomes)
        if ageless := sum(int(np.isnan(age[group.samples]).sum()) for group in test.groups.values()):
            note(f"That leaves out {counted(ageless, 'sample')} without an age.")
    designs, intrinsic = None, []
    if not test.model.classic:
        extra = np.arange(ages.sizes["clock"], len(labels))
        designs = [[*designs_by_clock(ages, sheet, columns), (extra, columns)] for columns in test.groups.values()]
        intrinsic = [
            name for name, own in zip(labels.index, own_fractions(ages, sheet.index), strict=False) if own.size
        ]
    if intrinsic:
        note(f"The tests of {listing(intrinsic, 12)} are adjusted for the cell fractions that each was scored with.")
    try:
        variables = _tested(test, outcomes, "clock", labels.index, designs)
    except _NothingTested:
        if not left_out.any():
            raise
        raise InputError(
            f"{listing(labels.index[left_out.any(axis=1)])} was trained on these samples, or on all of one side of the "
            "test, which would then show the training and not the phenotype. Test it in other people."
        ) from None
    lines = [against_age(values[:, group.samples], age[group.samples]) for group in test.groups.values()]
    variables["slope"] = ("clock",), np.array([slope for slope, _ in lines])
    sd = np.array([pd.DataFrame(left.T).std(ddof=2) for _, left in lines])
    variables["sd"] = ("clock",), np.where(np.isnan(sd), variables["sd"][1], sd) if test.model.time else sd
    variables |= _hazard_ratios(test, variables)

    seen &= ~left_out
    if (trained := np.array([seen[:, group.samples].any(axis=1) for group in test.groups.values()])).any():
        variables["trained_on"] = ("clock",), trained.astype(np.int8)
    coords = {"clock": list(labels.index), **{name: ("clock", labels[name].tolist()) for name in ("unit", "relative")}}
    words = (ages_label(ages, test.selection),)
    outcome = "dnam_age" if is_age(ages).all() else "score"
    effects = test.effects("associate", variables, coords, outcome=outcome, own_parameters={}, words=words)
    return _completed(effects, ages_inputs(ages), own_fractions=intrinsic or ())


def _fitted_in_training(seen: Mask, ages: xr.Dataset, test: PhenotypeTest) -> Mask:
    """Of ``seen`` (clock × sample), what a test must leave out.

    There a score repeats its target. A clock follows age more closely there, so it would set them apart from the
    other samples; where there are no others, its test is merely drawn towards 0.
    """
    out, of_age = np.zeros_like(seen), is_age(ages)
    for row, name in enumerate(ages.indexes["clock"]):
        for group in test.groups.values():
            own = seen[row, group.samples]
            out[row, group.samples] = own & ~(of_age[row] & own.all())
        if out[row].any():
            note(f"{name} is not tested in the {counted(int(out[row].sum()), 'sample')} that it was trained on.")
    return out


def _hazard_ratios(test: PhenotypeTest, variables: Variables) -> Variables:
    if not test.model.time:
        return {}
    dims, sd = variables["sd"]
    estimate, se, df = (variables[name][1][..., 0] for name in ("estimate", "se", "df"))
    return {name: (dims, values) for name, values in hazard_ratios(estimate, se, df, sd).items()}


def _centred_away(ages: xr.Dataset, test: PhenotypeTest, labels: pd.DataFrame) -> Mask:
    """The clocks that have one mean in each level of the phenotype, since its levels were standardised apart."""
    sheet, relative = test.selection.sheet.iloc[test.selection.chosen], labels["relative"].to_numpy(dtype=bool)
    apart = [name for name in describe(ages).scored_apart if name in sheet]
    if not (apart and relative.any()) or sheet.groupby(apart, dropna=False)[test.model.phenotype].nunique().max() > 1:
        return np.zeros_like(relative)
    problem = (
        f"{listing(labels.index[relative])} cannot be tested against {test.model.phenotype!r}: an intrinsic clock has "
        f"the same mean in each {' and '.join(apart)}. Use a semi-intrinsic clock, or --scale training."
    )
    if relative.all():
        raise InputError(problem)
    note(problem)
    return relative


def _completed(effects: xr.Dataset, inputs: dict[str, Any], **facts: Any) -> xr.Dataset:
    """With more ``inputs`` in their provenance, and more ``facts`` in their description."""
    about = describe(effects)
    record = provenance("associate", about.parameters, about.inputs | inputs)
    return effects.assign_attrs(replace(about, provenance=record, **facts).to_attrs())


def _tested(
    test: PhenotypeTest, values: Floats, dim: str, names: pd.Index, designs: list[Designs] | None = None
) -> Variables:
    """``values`` is outcome × sample. Without ``designs`` for each group, all outcomes take the group's own."""
    shape, terms, cox = (len(test.groups), len(values)), len(test.model.terms), bool(test.model.time)
    arrays = {name: np.full((*shape, terms), np.nan) for name in ("estimate", "se", "t", "df", "p", "fdr")}
    arrays |= {name: np.full(shape, np.nan) for name in ("n", *["joint_p"] * (terms > 1), *["events", "sd"] * cox)}
    for group, shared in enumerate(test.groups.values()):
        for rows, columns in designs[group] if designs else [(np.arange(len(values)), shared)]:
            fit = fit_outcomes(values[rows], columns, test.model.classic)
            for name in arrays.keys() - {"fdr"}:
                found = getattr(fit, name)
                if arrays[name].ndim == 3:
                    found = test.by_term(columns, np.broadcast_to(found, fit.p.shape)).T
                arrays[name][group, rows] = found
    untested = np.isnan(arrays["p"]).all(axis=(0, 2))
    if untested.all():
        raise _NothingTested(
            f"Nothing can be tested: {listing(names)} have too few values, or do not vary. See the notes."
        )
    if untested.any():
        note(f"Not tested, having too few values or no variation: {listing(names[untested], 30)}.")
    for p in arrays.keys() & {"p", "joint_p"}:
        arrays[p.replace("p", "fdr")] = benjamini_hochberg(arrays[p].ravel()).reshape(arrays[p].shape)
    arrays |= {name: arrays[name].astype(np.int32) for name in arrays.keys() & {"n", "events"}}
    if (too_few := np.array([exposure(values)["too_few"] for exposure in test.exposures]) & ~untested).any():
        arrays["too_few"] = too_few.astype(np.int8)
    return {name: ((dim, "term")[: array.ndim - 1], array) for name, array in arrays.items()}
