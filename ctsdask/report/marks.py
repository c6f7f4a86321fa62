"""What must be said wherever a result is shown: its method, and which of its clocks were trained on its samples."""

import numpy as np
import pandas as pd
import xarray as xr

TRAINED = "trained on this cohort"

_METHODS = {"calibrated": "calibrated tests", "classic": "classic tests, as published"}


def method_of(result: xr.Dataset) -> str:
    """A result that names no method is from a release that had only the classic one."""
    return _METHODS[result.attrs.get("inference", "classic")]


def trained_clocks(scores: xr.Dataset) -> list[str]:
    """Of the result of ``predict``, ``accel`` or ``diagnose``: those trained on any of its samples."""
    return list(scores.attrs.get("trained_here") or [])


def remarked(table: pd.DataFrame, result: xr.Dataset) -> pd.DataFrame:
    """A table of ``result`` by clock, with a column ``remark`` if any row is of a clock in its training cohort."""
    if "trained_on" in table:
        trained = table["trained_on"] > 0
    else:
        trained = table["clock"].isin(trained_clocks(result)) if "clock" in table else pd.Series(dtype=bool)
    return table.assign(remark=np.where(trained, TRAINED, "")) if trained.any() else table


def untrained(table: pd.DataFrame) -> np.ndarray:
    """Which rows of tables from ``remarked`` may make a finding."""
    return (table["remark"] != TRAINED).to_numpy() if "remark" in table else np.ones(len(table), bool)


def training_remarks(pooled: xr.Dataset) -> dict[str, str]:
    """By clock, of the result of ``meta``: whether the cohorts that it was trained on are pooled."""
    if "trained_on" not in pooled:
        return {}
    trained = pooled["trained_on"] > 0
    cohorts, remarks = pooled.indexes["cohort"], {}
    for clock in pooled.indexes["clock"][trained.any("cohort").values]:
        own = trained.sel(clock=clock).values
        used = pooled["cohort_estimate"].sel(clock=clock).notnull().values[own].any()
        remarks[clock] = f"{'with' if used else 'without'} {', '.join(cohorts[own])}, which it was trained on"
    return remarks
