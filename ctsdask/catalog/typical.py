"""The typical β of CpGs in a tissue, to fill those that a cohort lacks."""

from importlib.resources import as_file, files
from pathlib import Path

import pandas as pd

from ctsdask.catalog.downloads import derived_table

COHORTS = {
    "brain": {
        "Murphy's cortex": "MurphyGSE88890.rda",
        "Pai's neurons": "PaiGSE112179.rda",
        "Horvath's cortex": "MethylationDataExample55.rda",
    },
    "liver": {"CTSclocks' liver": "ExampleData_Liver.rda"},
}
"""By tissue, the published cohorts whose means are typical of it. They are downloaded, as most are under the GPL."""


def blood_values(cpgs: list[str]) -> pd.Series:
    """The typical β of each CpG in blood; NaN for those that are not on the 450K array."""
    with as_file(files(__package__) / "data" / "typical.parquet") as file:
        table = pd.read_parquet(file, filters=[("cpg", "in", cpgs)])
    return table.set_index("cpg")["percent"].reindex(cpgs) / 100


def cohort_means(file: str) -> pd.Series:
    """The mean β of each CpG in one of ``COHORTS``."""
    return derived_table(file, 1, _means).set_index("cpg")["mean"]


def _means(path: Path) -> pd.DataFrame:
    from ctsdask.readers.r import read_r, tables_in

    beta = max(tables_in(read_r(path)).values(), key=len)
    if "ProbeID" in beta:
        beta = beta.set_index("ProbeID")
    return pd.DataFrame({"cpg": beta.index.astype(str), "mean": beta.mean(axis=1).to_numpy(float)})
