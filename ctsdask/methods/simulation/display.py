"""What the simulation experiment prints."""

import pandas as pd
import xarray as xr

from ctsdask.core.names import counted
from ctsdask.methods.simulation.scenarios import SCENARIOS
from ctsdask.report.text import aligned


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
