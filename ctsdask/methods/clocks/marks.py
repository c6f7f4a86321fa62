"""What is said beside a clock wherever it is shown: its unit, and whether it was trained on these samples."""

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.kinds.description import describe

TRAINED = "trained on this cohort"


def units(result: xr.Dataset) -> pd.Series:
    """By clock."""
    return result["unit"].to_series() + np.where(result["relative"], ", relative to the cohort", "")


def remarked(table: pd.DataFrame, result: xr.Dataset) -> pd.DataFrame:
    """A table of ``result`` by clock, with a column ``remark`` if any row is of a clock in its training cohort."""
    if "trained_on" in table:
        trained = table["trained_on"] > 0
    else:
        trained = table["clock"].isin(describe(result).trained_here) if "clock" in table else pd.Series(dtype=bool)
    return table.assign(remark=np.where(trained, TRAINED, "")) if trained.any() else table


def untrained(table: pd.DataFrame) -> np.ndarray:
    """Which rows of tables from ``remarked`` may make a finding."""
    return (table["remark"] != TRAINED).to_numpy() if "remark" in table else np.ones(len(table), bool)
