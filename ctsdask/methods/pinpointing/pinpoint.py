"""From CellDMC's effects to those of ``pinpoint``, for each group and term apart."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, counted
from ctsdask.core.notes import note
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.engine.blocks import batches
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import on_threads
from ctsdask.inputs.effects import EffectsLike, effects_fingerprint, one_effects
from ctsdask.inputs.hits_only import refuse_hits_only
from ctsdask.kernels.pinpoint import Tests, learn, posterior, running_mean
from ctsdask.kernels.pinpoint.noise import MOST_INFLATION
from ctsdask.kinds.description import Description, describe, make_result
from ctsdask.kinds.effects import SIGNIFICANT

MOST_TYPES, LEAST_CPGS = 12, 100

_BLOCK = 8192
_CHANCE = 1e-4  # A component gives no CpG a smaller p than its own, so a weaker one makes no hit by itself.
_PANEL_CPGS = 1000  # So few are a chosen panel, whose main component is what they were chosen for.
_BY_TEST = ("estimate", "se", "lfsr", "fdr", "specific")
_LEARNED = ("changed", "fraction_error", "inflation")


def pinpoint_types(given: EffectsLike, result: Names, allow_component: bool) -> xr.Dataset:
    effects = one_effects(given, result, preferring=("celldmc", "meta"))
    about = describe(effects)
    _check(effects, about.known_as or "The input")
    if not allow_component:
        _check_components(about, effects.sizes["cpg"])
    apart = [dim for dim in ("cohort", "term") if dim in effects["estimate"].dims]
    shape, types = tuple(effects.sizes[dim] for dim in apart), effects.indexes["cell_type"]
    values = {name: np.full((*shape, effects.sizes["cpg"], len(types)), np.nan) for name in _BY_TEST}
    learned, patterns = np.full((*shape, len(_LEARNED)), np.nan), {}
    for index in np.ndindex(shape):
        part = effects.isel(dict(zip(apart, index, strict=True)))
        tests, correlation, tested = _tests_of(part)
        prefix = "".join(f"{part[dim].item()}: " for dim in apart if effects.sizes[dim] > 1)
        if problem := _too_little(tests):
            if not prefix:
                raise InputError(f"{problem} Use CellDMC's own test.")
            note(f"{prefix}{problem} It is left out.")
            continue
        if partly := int((np.isfinite(tests.se).any(axis=1) & ~tests.complete).sum()):
            note(f"{prefix}Left out, for want of a test in some cell type: {counted(partly, 'CpG')}.")
        own = {name: array[index] for name, array in values.items()}
        learned[index], patterns[index] = _fill(own, tests, correlation, tested)
        if learned[index][_LEARNED.index("inflation")] >= MOST_INFLATION:
            note(
                f"{prefix}Most of these CpGs change, so part of the signal counts as noise, and hits can be missed. "
                "If they were chosen for that, give every CpG of the array, or use CellDMC's own test."
            )
    if not patterns:
        raise InputError("No group has enough tests to learn from. Use CellDMC's own test.")

    codes = sorted(
        set().union(*(table.index for table in patterns.values())), key=lambda code: (code.bit_count(), code)
    )
    members = (np.array(codes)[:, None] >> np.arange(len(types)) & 1).astype(np.int8)
    share, found = np.zeros((*shape, len(codes))), np.zeros((*shape, len(codes)), np.int32)
    for index, table in patterns.items():
        share[index], found[index] = table.reindex(codes, fill_value=0).to_numpy().T
    variables: dict[str, Any] = {name: ((*apart, "cpg", "cell_type"), array) for name, array in values.items()}
    variables |= {"share": ((*apart, "pattern"), share), "found": ((*apart, "pattern"), found)}
    variables |= {"in_pattern": (("pattern", "cell_type"), members), "learned": ((*apart, "quantity"), learned)}
    kept = {*apart, "cpg", "cell_type"}
    coords = {name: each.variable for name, each in effects.coords.items() if each.ndim and set(each.dims) <= kept}
    coords |= {"pattern": [" + ".join(map(str, types[row == 1])) for row in members], "quantity": list(_LEARNED)}
    parameters: dict[str, Any] = {"of": about.name}
    parameters |= {dim: list(map(str, effects.indexes[dim])) for dim in (*apart, "cell_type")}
    # The figure of β by fraction finds the tested fractions by these.
    parameters |= {key: about.parameters[key] for key in ("fractions", "merge") if key in about.parameters}
    inputs = {key: about.inputs[key] for key in ("fractions", "results") if key in about.inputs}
    about = replace(
        about,
        kind="pinpointed",
        name=default_name(["pinpoint", about.name], {}),
        saved={},
        provenance=provenance("pinpoint", parameters, inputs | {"effects": effects_fingerprint(effects)}),
    )
    return make_result(about, variables, coords).transpose(..., "term", missing_dims="ignore")


def _check(effects: xr.Dataset, name: str) -> None:
    about, types = describe(effects), effects["estimate"].sizes.get("cell_type", 0)
    if not types or "cpg" not in effects["estimate"].dims:
        raise InputError(f"{name} is not by CpG and cell type. Give a result of celldmc, or of its meta.")
    if "correlation" not in effects:
        again = "celldmc in every cohort, with the same cell types, and then meta" if about.pooled else "celldmc"
        raise InputError(
            f"{name} lacks the correlation of the cell types' estimates, as do tables, and results from before version "
            f"0.4. Run {again} again, and give its store or summary file; meta keeps its result with --to STORE."
        )
    if types != effects.sizes["other_type"]:
        raise InputError(f"Some cell types were dropped from {name}. Give it whole, and choose among the results.")
    if types > MOST_TYPES:
        raise InputError(f"{name} has {types} cell types, and pinpoint takes {MOST_TYPES}. Run celldmc with --merge.")
    refuse_hits_only(effects, "pinpoint")


def _check_components(about: Description, cpgs: int) -> None:
    """Of β, that CellDMC found to go with the phenotype. One that is clear enough to make hits is refused."""
    for label, confounder in about.confounders.items():
        if confounder.get("may_be_ageing"):
            continue
        column = f"--covariates {confounder['column']!r} or " if "column" in confounder else ""
        problem = (
            f"In {about.known_as}{f' ({about.by} = {label})' * bool(label)}, a component of β that is not in the "
            f"model goes with {about.phenotype}. If it is a batch, pinpoint can take it for changes in the cell "
            f"types: run celldmc again with {column}--latent auto."
        )
        if confounder["p"] < _CHANCE and (column or cpgs > _PANEL_CPGS):
            raise InputError(f"{problem} If it is the phenotype's own effect, add --allow-component.")
        note(problem)


def _tests_of(effects: xr.Dataset) -> tuple[Tests, np.ndarray, np.ndarray]:
    """Of one group and term: the tests and their correlation, in the types that have any; and which those are."""
    pooled = "joint_estimate" in effects
    estimate, se = (effects[("joint_" if pooled else "") + name].transpose("cpg", ...) for name in ("estimate", "se"))
    df = xr.Variable((), np.inf) if pooled or "df" not in effects else effects["df"].variable.compute()
    widening = effects["joint_widening"].values if "joint_widening" in effects else None
    if "bulk_widening" in effects:
        of_bulk = effects["bulk_widening"].isel(cell_type=0, missing_dims="ignore").variable.compute().fillna(1).clip(1)
        se, widening = se * of_bulk**0.5, of_bulk.values
    tests = Tests(estimate.values, se.values, df.set_dims(estimate.sizes).values, widening)
    tested = np.asarray(np.isfinite(tests.se).any(axis=0))
    correlation = effects["correlation"].sel(other_type=effects.indexes["cell_type"].values).values
    return tests if tested.all() else tests.of(np.s_[:], tested), correlation[np.ix_(tested, tested)], tested


def _too_little(tests: Tests) -> str | None:
    types, cpgs = tests.se.shape[1], int(tests.complete.sum())
    if types < 2:
        return f"{counted(types, 'cell type')} could be tested, and a pattern takes two."
    if cpgs < LEAST_CPGS:
        return f"{counted(cpgs, 'CpG')} could be tested in every type, and it takes {LEAST_CPGS} to learn from."
    return None


def _fill(
    values: dict[str, np.ndarray], tests: Tests, correlation: np.ndarray, tested: np.ndarray
) -> tuple[list[float], pd.DataFrame]:
    """Fill the ``tested`` columns of ``values``. Return what was learned, and each pattern by the bits of its types."""
    learned, spans = learn(tests, correlation), batches(len(tests.se), _BLOCK)
    with progress("pinpoint", len(spans)) as advance:

        def fill_block(span: slice) -> None:
            for name, array in vars(posterior(learned, tests.of(span))).items():
                values[name][span, tested] = array
            advance(1)

        on_threads([partial(fill_block, span) for span in spans])
    values["fdr"].T[:] = on_threads([partial(running_mean, column) for column in values["lfsr"].T])
    bits = 1 << np.arange(len(tested))
    hits = (values["fdr"] < SIGNIFICANT) @ bits
    share, found = pd.Series(learned.shares, learned.patterns @ bits[tested]), pd.Series(hits[hits > 0]).value_counts()
    numbers = [learned.full.weights.changed, learned.fraction_error, learned.full.noise.inflation]
    return numbers, pd.DataFrame({"share": share, "found": found}).fillna(0)
