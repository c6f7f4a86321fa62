"""The result of ``diagnose`` as a folder of figures and tables."""

import polars as pl
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.files.paths import check_writable, is_file, make_folder, start_of
from ctsdask.methods.clocks.plots import diagnostic_figures
from ctsdask.report.files import write_frames, write_table
from ctsdask.report.style import save_figure
from ctsdask.report.tables import result_frames

# Each table, with the columns by which an earlier one is known.
_TABLES = {"cpgs.csv": {b"cpg", b"weight", b"influence"}, "samples.csv": {b"sample", b"clock", b"far"}}


def write_diagnostics(result: xr.Dataset, folder: str) -> list[str]:
    """Returns the files' names."""
    make_folder(folder)
    figures = {f"{name}.png": figure for name, figure in diagnostic_figures(result).items()}
    _check_own(folder, list(figures))
    by_cpg = result[[name for name, array in result.items() if "cpg" in array.dims]]
    write_frames(
        (frame.filter(pl.col("weight").is_not_null()) for frame in result_frames(by_cpg)), f"{folder}/cpgs.csv"
    )
    write_table(
        result[[name for name in ("dnam_age", "score", "far") if name in result]], f"{folder}/samples.csv", details=True
    )
    for name, figure in figures.items():
        save_figure(figure, f"{folder}/{name}")
    return [*figures, *_TABLES]


def _check_own(folder: str, figures: list[str]) -> None:
    """The user has not chosen these names, so only what an earlier ``diagnose`` wrote is replaced."""
    there = [name for name in [*_TABLES, *figures] if is_file(f"{folder}/{name}")]
    own = [
        name
        for name in there
        if name in _TABLES and _TABLES[name] <= set(start_of(f"{folder}/{name}").partition(b"\n")[0].split(b","))
    ]
    for name in there:
        if name not in own and (name in _TABLES or not own):
            raise InputError(f"--figures would overwrite {folder}/{name}, which is not its own. Give another folder.")
        check_writable(f"{folder}/{name}")
