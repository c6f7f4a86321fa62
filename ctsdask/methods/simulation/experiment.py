"""Tong's experiment: intrinsic against semi-intrinsic clocks of lymphocytes, in four simulated scenarios."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.choices import CLOCK_KINDS
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, choose
from ctsdask.core.notes import note
from ctsdask.core.provenance import provenance
from ctsdask.engine.blocks import map_each, read_rows
from ctsdask.engine.scheduler import running
from ctsdask.kinds.description import Description, make_result
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.cell_types.analyses import deconvolve
from ctsdask.methods.clocks.analyses import predict
from ctsdask.methods.differential.analyses import celldmc
from ctsdask.methods.simulation.scenarios import SCENARIOS, TYPES, measured_reference
from ctsdask.methods.simulation.simulate import simulate, true_reference
from ctsdask.methods.training.accuracy import correlation
from ctsdask.methods.training.analyses import train
from ctsdask.methods.training.tuning import NoSkill

_MEASURES = ("rmse", "r", "bias", "cpgs", "dmcts")


def simulate_experiment(
    *,
    runs: int = 50,
    scenarios: Names = None,
    cpgs: int = 10_000,
    samples: int = 200,
    seed: int = 0,
    scheduler: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> xr.Dataset:
    """Repeat the simulation of Tong et al. 2024, with each run as one task.

    A run draws a training set, a validation set and a reference; estimates the fractions; finds the lymphocytes'
    age-DMCTs; trains both kinds of clock on them (α = 0.5, 10 folds); and scores those in the validation set.

    Parameters
    ----------
    runs
        How often each scenario is repeated.
    scenarios
        Some of ``"i"``, ``"ii"``, ``"iii"`` and ``"iv"``; by default all.
    cpgs, samples
        The size of each simulated cohort.
    seed
        The same seed gives the same runs.
    scheduler, workers, quiet
        Where the work runs, and whether it shows progress and notes; see ``running``.

    Returns
    -------
    By scenario, run and kind: the validation ``rmse``, Pearson ``r`` and mean error ``bias``, the clock's count of
    ``cpgs``, and the ``dmcts`` that it chose from. A run that gives no clock has NaN for the first three.

    Examples
    --------
    >>> cts.simulate_experiment(runs=1, scenarios="i", cpgs=2000, samples=100)["rmse"].dims
    ('scenario', 'run', 'kind')
    """
    names = list(dict.fromkeys(choose(name, SCENARIOS, "scenario") for name in as_list(scenarios) or SCENARIOS))
    if runs < 1:
        raise InputError(f"--runs must be 1 or more, not {runs}.")
    simulate(cpgs, samples, seed=seed, scenario=names[0])  # so that a wrong size is said once, and here
    with running(scheduler, workers, quiet):
        results = map_each(partial(_run, cpgs, samples, seed), product(names, range(runs)), label="experiment")
        values = np.reshape(results, (len(names), runs, len(CLOCK_KINDS), len(_MEASURES)))
        if failed := int(np.isnan(values).any(axis=(2, 3)).sum()):
            note(f"{failed:,} of the runs lack a clock, for want of DMCTs that predict age.")
        parameters = {"runs": runs, "scenarios": names, "cpgs": cpgs, "samples": samples, "seed": seed}
        return make_result(
            Description(name="experiment", provenance=provenance("simulate_experiment", parameters, {})),
            {name: (("scenario", "run", "kind"), values[..., place]) for place, name in enumerate(_MEASURES)},
            {"scenario": names, "run": np.arange(1, runs + 1), "kind": list(CLOCK_KINDS)},
        )


def _run(cpgs: int, samples: int, seed: int, which: tuple[str, int]) -> Floats:
    """One run of a scenario: the measures of each kind of clock (kind × measure)."""
    scenario, number = which
    random = np.random.default_rng([seed, list(SCENARIOS).index(scenario), number])
    tissue, *people = random.integers(2**31, size=3).tolist()
    with running(quiet=True):
        training, validation = (
            _loaded(simulate(cpgs, samples, scenario=scenario, seed=each, tissue_seed=tissue)) for each in people
        )
        reference = measured_reference(true_reference(training), samples, random)
        own, theirs = (deconvolve(each, reference=reference) for each in (training, validation))
        fdr = celldmc(training, phenotype="age", fractions=own)["fdr"].sel(cell_type=TYPES[-1])
        dmcts = training.isel(cpg=fdr.values < SIGNIFICANT)
        results = np.tile([np.nan, np.nan, np.nan, 0, dmcts.sizes["cpg"]], (len(CLOCK_KINDS), 1))
        for kind, row in zip(CLOCK_KINDS, results, strict=True) if dmcts.sizes["cpg"] else ():
            try:
                clock = train(dmcts, features="all", kind=kind, fractions=own, seed=number)
            except NoSkill:
                continue
            ages = predict(validation, clocks=clock, fractions=theirs)["dnam_age"].values[:, 0]
            truth = validation["age"].values
            errors = ages - truth
            row[:4] = np.sqrt((errors**2).mean()), correlation(ages, truth), errors.mean(), len(clock.cpgs)
        return results


def _loaded(cohort: xr.Dataset) -> xr.Dataset:
    """Through the engine, which knows where this runs; ``compute`` would look for a cluster."""
    return cohort.assign(beta=(("cpg", "sample"), read_rows(cohort["beta"], np.arange(cohort.sizes["cpg"]))))
