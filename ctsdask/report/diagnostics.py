"""The result of ``diagnose`` as a folder of figures and tables."""

import polars as pl
import xarray as xr

from ctsdask.model.files import make_folder
from ctsdask.report.files import write_frames, write_table
from ctsdask.report.plots.clocks import diagnostic_figures
from ctsdask.report.plots.style import save_figure
from ctsdask.report.tables import result_frames


def write_diagnostics(result: xr.Dataset, folder: str) -> list[str]:
    """Returns the files' names."""
    make_folder(folder)
    figures = {f"{name}.png": figure for name, figure in diagnostic_figures(result).items()}
    for name, figure in figures.items():
        save_figure(figure, f"{folder}/{name}")
    by_cpg = result[[name for name, array in result.items() if "cpg" in array.dims]]
    write_frames(
        (frame.filter(pl.col("weight").is_not_null()) for frame in result_frames(by_cpg)), f"{folder}/cpgs.csv"
    )
    write_table(result[["dnam_age", "far"]], f"{folder}/samples.csv", details=True)
    return [*figures, "cpgs.csv", "samples.csv"]
