"""How principal components are shown."""

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kinds.description import describe
from ctsdask.methods.components.plots import component_associations, component_scores, linked_columns
from ctsdask.report.section import Entry, Plot, Section, among, span, stacked

_NAMED = 3
_HEAT_MAP = "The share of each component that a column explains (adjusted R²). Numbers mark those beyond chance."
_SCATTER = "The samples in the first components, coloured by the column that goes with them most. Outliers are ringed."


def components(section: Section, entries: list[Entry]) -> None:
    results = {entry.cohort: entry.load() for entry in entries}
    outliers = stacked({name: _outliers(result) for name, result in results.items()})
    first = span((float(result["variance_share"][0]) for result in results.values()), ".0%")
    finding = f"The first principal component holds {first} of the variance {among(results)}"
    if len(results) == 1 and (linked := linked_columns(results[entries[0].cohort], "PC1")):
        finding += f", and goes with {joined(list(linked)[:_NAMED])}"
    section.findings.append(f"{finding}. Outliers: {counted(len(outliers), 'sample') if len(outliers) else 'none'}.")
    section.add_table(
        "The components, and the columns that go with each beyond chance, with their R².",
        stacked({name: _components(result) for name, result in results.items()}),
    )
    if len(outliers):
        caption = "Outliers. Isolation is the distance from the other samples, over that of the median sample."
        section.add_table(caption, outliers.sort_values("isolation", ascending=False), long=True)
    section.add_cohort_pictures([(entry, _figures(results[entry.cohort])) for entry in entries])
    cpgs = span(describe(result).parameters["cpgs"] for result in results.values())
    scale = "M-values" if describe(results[entries[0].cohort]).values == "m" else "β"
    section.methods.append(
        f"Principal components were taken of the {scale} of {cpgs} CpGs, centred and not scaled, and each was "
        "regressed on each column of the sample sheet."
    )


def _figures(result: xr.Dataset) -> dict[str, Plot]:
    return ({_HEAT_MAP: component_associations} if result.sizes["sheet_column"] else {}) | {_SCATTER: component_scores}


def _components(result: xr.Dataset) -> pd.DataFrame:
    names, shares = result.indexes["component"], result["variance_share"].values
    linked = (list(linked_columns(result, name).items())[:_NAMED] for name in names)
    return pd.DataFrame(
        {
            "component": names,
            "% of variance": 100 * shares,
            "cumulative %": 100 * np.cumsum(shares),
            "goes with": [", ".join(f"{column} ({r2:.2f})" for column, r2 in each) for each in linked],
        }
    )


def _outliers(result: xr.Dataset) -> pd.DataFrame:
    table = pd.DataFrame({name: result[name].values for name in ("sample", "isolation", "coverage")})
    return table[result["outlier"].values.astype(bool)]
