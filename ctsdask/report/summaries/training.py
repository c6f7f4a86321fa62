"""What ``train``, ``decompose`` and the simulation print."""

import pandas as pd
import xarray as xr

from ctsdask.core.names import counted
from ctsdask.kinds.clock import Clock
from ctsdask.methods.simulation.scenarios import SCENARIOS
from ctsdask.report.summaries.text import aligned


def clock_summary(clock: Clock) -> str:
    """Of a clock from ``train``."""
    accuracy, record = clock.accuracy or {}, clock.provenance or {}
    data, parameters, path = record["trained_on"], record["parameters"], accuracy["path"]["lambda"]
    lines = [
        f"{clock.name}: {counted(len(clock.cpgs), 'CpG')} of {data['cpgs']:,}, from "
        f"{counted(data['samples'], 'sample')}. {clock.description}."
    ]
    if "selection" in record:
        *folds, whole = record["selection"]["hits"]
        spread = f", and {min(folds):,} to {max(folds):,} by fold" if folds else ""
        hits = f"At FDR < {parameters['fdr']}: {whole:,} with all the samples{spread}. " if parameters["fdr"] else ""
        lines.append(f"{hits}The elastic net was given the best {record['selection']['used']:,}.")
    lines += [
        f"α = {parameters['alpha']:g}; λ = {accuracy['lambda']:.3g}, no. {path.index(accuracy['lambda']) + 1} of "
        f"{len(path)}, by {accuracy['method']}.",
        f"Tuning error: RMSE {accuracy['rmse']:.3g} years ({accuracy['baseline_rmse']:.3g} with no CpG), mean absolute "
        f"error {accuracy['mae']:.3g}, r = {accuracy['r']:.3f}.",
        "It chose λ, so it is a little optimistic: only another cohort gives a test error.",
    ]
    return "\n".join(lines)


def decomposition_summary(result: xr.Dataset) -> str:
    rows = []
    for panel in result.indexes["panel"]:
        one = result.sel(panel=panel, drop=True)
        for name, row in one.to_dataframe().iterrows():
            shares = _shares(row["intrinsic"], row["low"], row["high"])
            rows.append((panel, name, int(row["n"]), row["r2_unadjusted"], row["r2_adjusted"], *shares))
        shares = _shares(*(float(one[f"mean_{name}"]) for name in ("intrinsic", "low", "high")))
        rows.append((panel, "mean", int(one["n"].sum()), float("nan"), float("nan"), *shares))
    header = ["panel", "cohort", "n", "R² unadjusted", "R² adjusted", "intrinsic", "95% interval", "extrinsic"]
    return f"Shares of the accuracy of a clock on all CpGs\n{aligned(header, rows)}"


def _shares(intrinsic: float, low: float, high: float) -> tuple[str, str, str]:
    return f"{intrinsic:.1%}", f"{low:.1%} to {high:.1%}", f"{1 - intrinsic:.1%}"


def experiment_summary(result: xr.Dataset) -> str:
    rows = []
    for name in result.indexes["scenario"]:
        one, scenario = result.sel(scenario=name), SCENARIOS[name]
        rmse, r = (pd.DataFrame(one[measure].to_pandas()) for measure in ("rmse", "r"))
        both = rmse.dropna()
        rows.append(
            (
                name,
                "markers" if scenario.dmcts_are_markers else "non-markers",
                "rises" if scenario.fraction_rises else "steady",
                int(one["dmcts"].median()),
                *(f"{rmse[kind].mean():.2f} ± {rmse[kind].std():.2f}, {r[kind].mean():.3f}" for kind in rmse),
                f"{(both['intrinsic'] < both['semi-intrinsic']).sum()} of {len(both)}",
            )
        )
    header = ["scenario", "DMCTs are", "lymphocyte share", "DMCTs found", *result.indexes["kind"], "intrinsic wins"]
    heading = f"Validation RMSE in years (mean ± sd) and mean r, over {counted(result.sizes['run'], 'run')}"
    return f"{heading}\n{aligned(header, rows)}"
