"""How much of a clock's accuracy is ageing within cells, and how much is change in their mixture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.names import distinct_names, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.cohorts import Cohorts, opened
from ctsdask.inputs.samples import select
from ctsdask.kinds.cohort import cohort_name
from ctsdask.kinds.description import Description, make_result
from ctsdask.methods.training.analyses import (
    train,
)
from ctsdask.methods.training.cohorts import as_one, joint_fractions, restrictions
from ctsdask.methods.training.held_out import HeldOutCohort
from ctsdask.methods.training.target import Target

_RESAMPLES = 2000
_LEVEL = (0.025, 0.975)
_WEAK = 0.1  # an R² under which a ratio to it is mostly noise


def decompose_accuracy(cohort: Cohorts, options: Options) -> xr.Dataset:
    """The work of ``decompose``."""
    fractions, merge = options.fractions, options.merge
    members, others = opened(cohort), opened(options.validation)
    data = as_one(members)
    named = isinstance(fractions, Mapping) and not isinstance(fractions, xr.Dataset)
    sources: dict[Any, Any] = dict(fractions) if named else {None: fractions}
    if not sources or fractions is None:
        raise InputError("decompose needs --fractions.")
    given = {name: joint_fractions(data, members, source, merge) for name, source in sources.items()}
    selection = select(data, options.where)
    names = distinct_names(map(cohort_name, others))
    trained_on = data.isel(sample=selection.chosen)
    held_out = [
        HeldOutCohort(f"the validation cohort {name}", [other], options.controls, Target("age"), trained_on)
        for name, other in zip(names, others, strict=True)
    ]
    there = [[other.fractions(given[name], sources[name], merge) for name in sources] for other in held_out]

    # Every clock learns from the same samples, so that only the adjustment differs.
    known = np.all([each.table.notna().all(axis=1) for each in given.values()], axis=0)
    known |= ~np.isin(np.arange(len(known)), selection.chosen)
    if not known.all():
        note(f"Left out of training, without fractions: {listing(selection.sheet.index[~known])}.")
        data = data.isel(sample=known)
    fitting = options.given(but=("validation", "fractions", "merge", "controls"))
    fitting |= {"features": "all", "kind": "intrinsic", "restrict_to": [*restrictions(options.restrict_to), *others]}
    plain = train(data, name="The unadjusted clock", **fitting)
    adjusted = [train(data, fractions=f.table[known], name="The adjusted clock", **fitting) for f in given.values()]

    random, results = np.random.default_rng([options.seed, 1]), []
    for other, panels in zip(held_out, there, strict=True):
        scored = [other.predictions([c], f) for c, f in zip([plain, *adjusted], [None, *panels], strict=True)]
        complete = other.complete(predictions := np.concatenate(scored))
        results.append(_resampled(predictions[:, complete], other.values[complete], random))
    r2, sizes = np.stack([r2 for r2, _ in results], axis=-1), [size for _, size in results]
    if weak := [name for name, value in zip(names, r2[0, 0], strict=True) if value < _WEAK]:
        note(f"The unadjusted clock hardly predicts age in {listing(weak)}, so the share there means little.")

    panel = [each.label if name is None else str(name) for name, each in given.items()]
    records = [clock.provenance or {} for clock in (plain, *adjusted)]
    used = records[0]["parameters"]["covariates"]
    inputs = {
        "clocks": [record["fingerprint"] for record in records],
        "validation": [other.inputs([*panels], used) for other, panels in zip(held_out, there, strict=True)],
    }
    parameters = {"panels": panel, "validation": names, "controls": held_out[0].selection.where, "seed": options.seed}
    record = provenance("decompose", parameters, inputs)
    name = default_name(["decompose", *panel], {"work": record["fingerprint"]})
    about = Description(kind="decomposition", name=name, provenance=record).of(data)
    return make_result(about, _shares(r2, random) | {"n": ("cohort", sizes)}, {"panel": panel, "cohort": names})


def _resampled(predictions: Floats, ages: Floats, random: np.random.Generator) -> tuple[Floats, int]:
    """R² as draw × clock, where the first draw is the samples as they are; and the number of samples."""
    even = np.full(len(ages), 1 / len(ages))
    shares = np.vstack([even, random.multinomial(len(ages), even, _RESAMPLES) / len(ages)])
    x, y = (predictions - predictions.mean(axis=1, keepdims=True)).T, (ages - ages.mean())[:, None]

    def covariance(a: Floats, b: Floats) -> Floats:
        return shares @ (a * b) - (shares @ a) * (shares @ b)

    with np.errstate(divide="ignore", invalid="ignore"):
        return covariance(x, y) ** 2 / (covariance(x, x) * covariance(y, y)), len(ages)


def _shares(r2: Floats, random: np.random.Generator) -> dict[str, Any]:
    """``r2`` is draw × clock × cohort, with the unadjusted clock first."""
    share, cohorts = r2[:, 1:] / r2[:, :1], r2.shape[2]
    drawn = random.integers(1, len(r2), (_RESAMPLES, cohorts)), random.integers(cohorts, size=(_RESAMPLES, cohorts))
    low, high = np.nanquantile(share[1:], _LEVEL, axis=0)
    mean_low, mean_high = np.nanquantile(share[drawn[0], :, drawn[1]].mean(axis=1), _LEVEL, axis=0)
    both, mean = ("panel", "cohort"), share[0].mean(axis=1)
    return {
        "intrinsic": (both, share[0]),
        "low": (both, low),
        "high": (both, high),
        "extrinsic": (both, 1 - share[0]),
        "r2_adjusted": (both, r2[0, 1:]),
        "r2_unadjusted": ("cohort", r2[0, 0]),
        "mean_intrinsic": ("panel", mean),
        "mean_low": ("panel", mean_low),
        "mean_high": ("panel", mean_high),
        "mean_extrinsic": ("panel", 1 - mean),
    }
