"""How a clock behaves in a cohort, after El Khoury et al. 2019 (Genome Biology)."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.cpgs import locate
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.core.notes import collecting
from ctsdask.core.options import Exclude
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import ids_fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.engine.blocks import map_blocks
from ctsdask.inputs.columns import recorded_age
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.probes import listed
from ctsdask.kernels.least_squares import Factored, factor, fit_block
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import beta_of, sample_sheet
from ctsdask.kinds.description import Description, describe, make_result
from ctsdask.methods.clocks.ages import (
    against_age,
    age_values,
    ages_inputs,
    ages_label,
    ages_of,
    clock_coords,
    far_from_age,
    in_years,
    is_age,
    only_ageing,
    prediction_variables,
)
from ctsdask.methods.clocks.analyses import (
    associate,
)
from ctsdask.methods.clocks.options import SCORING
from ctsdask.methods.clocks.predict import load_clocks

_NEAR_EDGE = 0.1
_BAND_YEARS = 10
_LEAST_SAMPLES = 5


def diagnose_clocks(cohort: xr.Dataset, options: Options) -> xr.Dataset:
    """The work of ``diagnose``."""
    clocks, phenotype, probes = options.clocks, options.phenotype, options.probes
    scoring, context = options.given(*SCORING), options.given("where", "merge", "fractions")
    terms = options.given(but=("clocks", "phenotype", "probes", *scoring, *context))
    if "by" in terms:
        raise InputError("diagnose takes one group of samples. Choose it with --where.")
    if terms and phenotype is None:
        raise InputError(f"{listing(terms)} belong to a test. Give --phenotype.")
    beta_of(cohort)
    ages = only_ageing(ages_of(cohort, clocks, context, **scoring), clocks, "diagnosis against age")
    samples = ages.indexes["sample"]
    age, values = recorded_age(sample_sheet(ages), "diagnose"), age_values(ages, samples)
    if np.isfinite(age).sum() < _LEAST_SAMPLES or np.nanmin(age) == np.nanmax(age):
        raise InputError(f"diagnose needs {_LEAST_SAMPLES} or more samples of different ages. Check --where.")
    if np.isnan(values).all():
        raise InputError("No sample has a DNAm age; the notes say why. Choose clocks whose CpGs are measured.")
    variables, coords = _of_samples(ages, values, age)
    falling = (ages["unit"].values != "years") & (variables["r"][1] < 0)
    columns = cohort.indexes["sample"].get_indexer(samples)
    examined = [clock for clock in load_clocks(clocks)[0] if clock.name in ages.indexes["clock"]]
    more, coords["cpg"] = _of_cpgs(cohort, examined, falling, columns, age, probes)
    variables |= more
    tested = Description()
    parameters = {"probes": None if probes is None else ids_fingerprint(coords["cpg"][more["listed"][1]])}
    if phenotype is not None:
        adjusted = associate(ages, phenotype=phenotype, **terms)
        if "term" in adjusted.dims:
            about = describe(adjusted)
            raise InputError(
                f"diagnose compares two levels, and {about.phenotype!r} has more. Choose them: "
                f'--where "{about.phenotype}={about.baseline},{next(iter(about.terms))}". associate tests them all.'
            )
        with collecting(quiet=True):
            crude = associate(ages, phenotype=phenotype, **{**terms, "age_model": "none"})
        coords["model"] = ["without age", "with age"]
        for name in ("estimate", "se", "p"):
            variables[name] = ("clock", "model"), np.column_stack([crude[name], adjusted[name]])
        tested = describe(adjusted)
    name = default_name(["diagnose", (tested.name or ages_label(ages)).removeprefix("associate-")], parameters)
    parameters |= tested.parameters
    used = ["age", *tested.inputs.get("columns", [])]
    inputs, predicted = cohort_inputs(cohort, sample_sheet(cohort), used) | ages_inputs(ages), describe(ages)
    about = Description(
        kind="diagnostics",
        name=name,
        provenance=provenance("diagnose", {"clocks": inputs["clocks"], **parameters}, inputs),
        phenotype=tested.phenotype,
        comparison=tested.contrast,
        inference=tested.inference,
        trained_here=predicted.trained_here,
        trained_samples=predicted.trained_samples,
    )
    return make_result(about.of(cohort), variables, coords)


def _of_samples(ages: xr.Dataset, values: Floats, age: Floats) -> tuple[dict[str, Any], dict[Any, Any]]:
    """``values`` is clock × sample."""
    table, years = pd.DataFrame(values.T), pd.Series(age)
    slope, left = against_age(values, age)
    error = table.sub(years, axis=0) * np.where(in_years(ages), 1, np.nan)
    bands = error.groupby(years // _BAND_YEARS * _BAND_YEARS)
    # A relative clock's years are its cohort's own, and still show a sample that is far out of line.
    judged = (ages["unit"].values == "years") & (ages["target"].values == "age") & is_age(ages)
    far = np.column_stack([far_from_age(table[column], years)[0] & judged[column] for column in table])
    by_clock = {
        "n": table[years.notna()].count().astype(np.int32),
        "slope": slope,
        "r": table.assign(age=years).corr()["age"].drop("age"),
        "rmse": np.sqrt((error**2).mean()),
        "median_error": error.abs().quantile(0.5),
        "bias": error.mean(),
        "lower_limit": error.mean() - 1.96 * error.std(),
        "upper_limit": error.mean() + 1.96 * error.std(),
        "far_samples": far.sum(axis=0),
    }
    variables: dict[str, Any] = {name: ("clock", np.asarray(array)) for name, array in by_clock.items()}
    variables |= {
        "band_bias": (("age_band", "clock"), bands.mean().to_numpy()),
        "band_n": (("age_band", "clock"), bands.count().to_numpy()),
        **prediction_variables(values.T, is_age(ages)),
        "far": (("sample", "clock"), far),
        "correlation": (("clock", "other_clock"), pd.DataFrame(left.T).corr().to_numpy()),
    }
    coords = clock_coords(ages) | {"other_clock": list(ages.indexes["clock"]), "sample": ages.indexes["sample"]}
    coords["age"] = "sample", age
    coords["age_band"] = [f"{start:g} to {start + _BAND_YEARS - 1:g}" for start in bands.size().index]
    return variables, coords


def _of_cpgs(
    cohort: xr.Dataset, clocks: list[Clock], falling: Mask, columns: Positions, age: Floats, probes: Exclude
) -> tuple[dict[str, Any], pd.Index]:
    """``falling`` marks the clocks that go down with age, such as telomere length."""
    table = pd.DataFrame({clock.name: pd.Series(clock.weights, clock.cpgs) for clock in clocks}).sort_index()
    cpgs, weight = table.index.astype(str), table.to_numpy()
    rows, known = locate(cohort, cpgs), np.isfinite(age)
    present = np.flatnonzero(rows >= 0)
    present = present[np.argsort(rows[present])]
    design = factor(np.column_stack([np.ones(known.sum()), age[known]]), 1, columns[known])
    kernel = partial(_block_summary, design, age[known] >= np.quantile(age[known], 2 / 3))
    found = np.full((len(cpgs), 5), np.nan)
    if present.size:
        found[present] = np.concatenate(map_blocks(kernel, beta_of(cohort), rows=rows[present], label="diagnose"))
    mean, variation, oldest, slope, p = found.T

    expected = np.sign(weight) * np.where(falling, -1, 1)
    saturated = (expected < 0) & (oldest < _NEAR_EDGE)[:, None] | (expected > 0) & (oldest > 1 - _NEAR_EDGE)[:, None]
    discordant = expected * slope[:, None] < 0
    measured = (np.isfinite(weight) & np.isfinite(slope)[:, None]).sum(axis=0)
    variables: dict[str, Any] = {
        "weight": (("cpg", "clock"), weight),
        "influence": (("cpg", "clock"), np.abs(weight) / variation[:, None]),
        "mean_beta": ("cpg", mean),
        "variation": ("cpg", variation),
        "age_slope": ("cpg", slope),
        "age_p": ("cpg", p),
    }
    for name, flags in (("saturated", saturated), ("discordant", discordant)):
        variables[name] = ("cpg", "clock"), flags
        variables[f"{name}_share"] = "clock", flags.sum(axis=0) / np.where(measured, measured, np.nan)
    if probes is not None:
        marked = listed(xr.Dataset(coords={"cpg": cpgs}), probes)
        variables["listed"] = "cpg", marked
        variables["listed_share"] = "clock", (table[marked].count() / table.count()).to_numpy()
    return variables, cpgs


def _block_summary(design: Factored, oldest: Mask, block: np.ndarray, span: slice) -> Floats:
    fit, values = fit_block(block, design), pd.DataFrame(block[:, design.samples].T, dtype=float)
    mean, spread = values.mean(), values.std()
    variation = (spread / mean).where((mean > 0) & (spread > 0))
    return np.column_stack([mean, variation, values[oldest].mean(), fit.estimate[0], fit.p[0]])
