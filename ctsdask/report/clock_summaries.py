"""The few lines that ``accel`` and ``diagnose`` print."""

import pandas as pd
import xarray as xr

from ctsdask.model.names import counted, listing
from ctsdask.report.summary import aligned, units


def acceleration_summary(result: xr.Dataset) -> str:
    parts = []
    for measure in result.indexes["measure"]:
        table = pd.DataFrame(result["acceleration"].sel(measure=measure).to_pandas()).dropna(axis=1, how="all")
        rows = [(name, a.count(), round(a.mean(), 2) + 0, a.std(), units(result)[name]) for name, a in table.items()]
        lines = [f"{measure}: {result['formula'].sel(measure=measure).item()}"]
        lines.append(aligned(["clock", "samples", "mean", "sd", "unit"], rows))
        if means := [mean for mean in result.attrs["means"] if mean["measure"] == measure]:
            header = ["cohort", "clock", "n", "mean", "se", "p"]
            lines.append(
                "Against 0, in the samples that are not controls:"
                if measure == "control"
                else "Against 0 (a clock's own offset, or a slope under 1, moves it too):"
            )
            lines.append(aligned(header, [[mean[key] for key in header] for mean in means]))
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def diagnostics_summary(result: xr.Dataset) -> str:
    shown = ["n", "slope", "r", "rmse", "median_error", "bias", "saturated_share", "discordant_share", "listed_share"]
    table = result[[name for name in shown if name in result]].reset_coords(drop=True).to_pandas()
    header = [name.removesuffix("_share").replace("_", " ") for name in table]
    parts = [aligned(["clock", *header], table.itertuples())]
    if result["relative"].any():
        parts[0] += "\nA clock that is relative to its cohort has no error or bias."
    if result["band_n"].any():
        bands = pd.DataFrame(result["band_bias"].to_pandas()).T.dropna(how="all").round(1)
        parts.append("Mean DNAm age − age, by age:\n" + aligned(["clock", *bands], bands.itertuples()))
    if 1 < result.sizes["clock"] <= 10:
        pairs = result["correlation"].to_pandas().round(2)
        parts.append("Correlations of the accelerations:\n" + aligned(["", *pairs], pairs.itertuples()))
    far = result.indexes["sample"][result["far"].any("clock").values]
    if len(far):
        parts.append(f"{counted(len(far), 'sample')} far from the recorded age, perhaps swapped: {listing(far, 10)}.")
    if "model" in result.dims:
        estimate, p = (result[name].transpose("clock", "model").values for name in ("estimate", "p"))
        rows = zip(result.indexes["clock"], estimate[:, 0], p[:, 0], estimate[:, 1], p[:, 1], strict=True)
        parts.append(
            f"Effect of {result.attrs['phenotype']} ({result.attrs['comparison']}); one that goes when age "
            f"is added is age's own:\n{aligned(['clock', 'without age', 'p', 'with age', 'p'], rows)}"
        )
    return "\n\n".join(parts)
