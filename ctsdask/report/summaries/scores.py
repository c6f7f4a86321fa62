"""What the commands that score samples print."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, listing
from ctsdask.report.marks import method_of, remarked
from ctsdask.report.summaries.text import aligned, whole


def fractions_summary(result: xr.Dataset) -> str:
    table = pd.DataFrame(result["fraction"].to_pandas()).dropna()
    heading = (
        f"Fractions of {counted(len(table), 'sample')} by {result.attrs['reference']} ({result.attrs['method']}); "
        f"median marker coverage {float(result['coverage'].median()):.0%}, "
        f"fit error {float(result['fit_error'].median()):.3f}"
    )
    rows = [(name, *np.round([f.mean(), f.std(), f.min(), f.max()], 3)) for name, f in table.items()]
    return f"{heading}\n{aligned(['cell type', 'mean', 'sd', 'min', 'max'], rows)}"


def units(result: xr.Dataset) -> pd.Series:
    """By clock."""
    return result["unit"].to_series() + np.where(result["relative"], ", relative to the cohort", "")


def clock_accuracy(result: xr.Dataset) -> pd.DataFrame:
    """A row for each clock of ``predict``'s result."""
    known = "age" in result.coords and result["age"].dtype.kind in "fi"
    age = result["age"].to_series().astype(float) if known else pd.Series(np.nan, result.indexes["sample"])
    rows = []
    for name in result.indexes["clock"]:
        one = result.sel(clock=name)
        predicted = one["dnam_age"].to_series()
        both = pd.concat([predicted, age], axis=1).dropna()
        r = both.corr().iloc[0, 1] if len(both) > 2 else np.nan
        comparable = not one["relative"] and (one["target"].item(), one["unit"].item()) == ("age", "years")
        error = (predicted - age).abs().dropna().median() if comparable else np.nan
        coverage = one["coverage"].to_series().dropna().median()
        rows.append((name, predicted.count(), coverage, predicted.mean(), r, error, units(result)[name]))
    columns = ["clock", "scored", "coverage", "mean", "r with age", "median error", "unit"]
    return remarked(pd.DataFrame(rows, columns=columns), result)


def ages_summary(result: xr.Dataset) -> str:
    return f"DNAm ages of {counted(result.sizes['sample'], 'sample')}\n{whole(clock_accuracy(result))}"


def _by_clock(header: list[str], rows: Iterable[Sequence[object]], result: xr.Dataset) -> str:
    table = remarked(pd.DataFrame(list(rows), columns=header), result)
    return aligned(list(table), table.itertuples(index=False))


def acceleration_summary(result: xr.Dataset) -> str:
    parts = []
    for measure in result.indexes["measure"]:
        table = pd.DataFrame(result["acceleration"].sel(measure=measure).to_pandas()).dropna(axis=1, how="all")
        rows = [(name, a.count(), round(a.mean(), 2) + 0, a.std(), units(result)[name]) for name, a in table.items()]
        lines = [f"{measure}: {result['formula'].sel(measure=measure).item()}"]
        lines.append(_by_clock(["clock", "samples", "mean", "sd", "unit"], rows, result))
        if means := [mean for mean in result.attrs["means"] if mean["measure"] == measure]:
            header = ["cohort", "clock", "n", "mean", "se", "p"]
            lines.append(
                "Against 0, in the samples that are not controls:"
                if measure == "control"
                else "Against 0 (a clock's own offset, or a slope under 1, moves it too):"
            )
            lines.append(_by_clock(header, [[mean[key] for key in header] for mean in means], result))
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def diagnostics_summary(result: xr.Dataset) -> str:
    shown = ["n", "slope", "r", "rmse", "median_error", "bias", "saturated_share", "discordant_share", "listed_share"]
    table = result[[name for name in shown if name in result]].reset_coords(drop=True).to_pandas()
    header = [name.removesuffix("_share").replace("_", " ") for name in table]
    parts = [_by_clock(["clock", *header], table.itertuples(name=None), result)]
    if result["relative"].any():
        parts[0] += "\nA clock that is relative to its cohort has no error or bias."
    if result["band_n"].any():
        bands = pd.DataFrame(result["band_bias"].to_pandas()).T.dropna(how="all").round(1)
        parts.append(
            "Mean DNAm age − age, by age:\n" + _by_clock(["clock", *bands], bands.itertuples(name=None), result)
        )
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
            f"Effect of {result.attrs['phenotype']} ({result.attrs['comparison']}), by {method_of(result)}; one that "
            "goes when age is added is age's own:\n"
            + _by_clock(["clock", "without age", "p", "with age", "p"], rows, result)
        )
    return "\n\n".join(parts)
